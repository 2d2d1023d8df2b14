"""Cuts a declared sport's recording into repetitions, such as strokes, lifts or strides.

Every excursion of the spec's channel that stands clear of its noise is a candidate. A candidate is a
repetition if it resembles the recording's typical one in size, length and shape. `sport` makes the trials.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import scipy
from scipy.ndimage import median_filter, uniform_filter1d

from sports.errors import InputError
from sports.formats.decoding import check_limit
from sports.formats.markers.cleaning import noise_level
from sports.recording import Series, resample
from sports.signals import Indexes, Mask, median, standardised
from sports.spec import DomainSpec, Repetitions
from sports.trial import Array
from sports.units import compatible, convert

MAX_REPETITIONS = 2000
PROMINENCE = 1 / 3  # of the channel's range
CLEAR_OF_NOISE = 9.0  # standard deviations: more than noise alone spans in any recording
SWAY = 10.0  # degrees by which a joint moves in someone who stands still
MIN_TO_TELL_NOISE = 4  # excursions
SAME_LEVEL = 0.09  # of their size, as a standard deviation
NEAR_NORMAL = 0.08  # as the Kolmogorov-Smirnov distance
MAX_SMOOTHING = 0.15  # s
SIZE_RATIO, LENGTH_RATIO, MIN_CORRELATION = 1.5, 3.0, 0.7  # within which two excursions resemble each other
SHAPE_POINTS = 21
AT_REST = 0.1  # of an excursion's height
MARGIN = 0.15  # of its width at that level: how far it is followed down toward rest
LONG_GAP = 0.25  # of a repetition
MIN_RECORDED = 2 / 3  # of a cycle, where repetitions are whole cycles
STARTS_PARTWAY = "The recording starts partway through this repetition."
ENDS_PARTWAY = "The recording ends partway through this repetition."


@dataclass(frozen=True)
class Cut:
    start: float
    end: float
    skipped: str | None = None


def cut(channels: Mapping[str, Series], rule: Repetitions, spec: DomainSpec) -> list[Cut]:
    """Return the recording's repetitions, and the other excursions with the reason for skipping each."""
    if (series := channels.get(rule.channel)) is None:
        raise InputError(f"This domain finds repetitions by {rule.channel}, which the upload lacks. Add it.")
    time, values = series.time, series.values if rule.at == "max" else -series.values
    # One stray sample is no measure of the repetitions' size.
    extent, noise = float(np.ptp(median_filter(values, 3, mode="nearest"))), noise_level(values)
    # Averaged over enough samples to tell where an excursion comes to rest, but only briefly.
    wanted = (2 * CLEAR_OF_NOISE * noise / (AT_REST * extent or 1)) ** 2
    width = int(min(wanted, MAX_SMOOTHING / median(np.diff(time))) // 2) * 2 + 1
    values, noise = uniform_filter1d(values, width, mode="nearest"), noise / np.sqrt(width)
    unit = spec.channels[rule.channel].unit
    sway = float(convert(np.array(SWAY), "deg", unit)) if compatible(unit, "deg") else 0.0
    least = max(rule.prominence or max(PROMINENCE * extent, sway), CLEAR_OF_NOISE * noise)
    # Padded, so that an excursion which the recording cuts off is found, and reported. Tilted, since
    # between two equal peaks any dip would make both prominent.
    padded = np.pad(values + np.linspace(0, 1e-9 * least, len(values)), 1, constant_values=values.min())
    peaks, found = scipy.signal.find_peaks(padded, prominence=least or np.inf, width=0)
    if not len(peaks):
        raise _no_repetition(rule)
    check_limit(len(peaks), MAX_REPETITIONS, "repetitions")
    peaks, sizes = peaks - 1, found["prominences"]
    starts, ends = (
        np.interp(found[side] - 1, np.arange(len(time)), time) for side in ("left_ips", "right_ips")
    )
    cuts = _excursions(time, values, peaks)
    whole = np.array([part.skipped is None for part in cuts])
    unlike = _differences(Series(time, values), np.array([starts, time[peaks], ends]), sizes, whole, extent)
    alike = np.array([reason is None for reason in unlike])
    tested = alike | (alike.sum() < MIN_TO_TELL_NOISE)
    if not rule.prominence and _is_smooth_noise(values, peaks[tested], median(sizes[tested])):
        raise _no_repetition(rule)
    # Where a lesser excursion comes between most repetitions, as in an acceleration, it is part of them.
    if alike.sum() > 2 and (np.diff(np.flatnonzero(alike)) > 1).mean() > 0.5:
        cuts = _cycles(time, time[peaks[alike]])
    else:
        cuts = [
            replace(part, skipped=part.skipped or reason) for part, reason in zip(cuts, unlike, strict=True)
        ]
    return _with_gaps_skipped(cuts, series, rule)


def _no_repetition(rule: Repetitions) -> InputError:
    way = "rises and falls" if rule.at == "max" else "falls and rises"
    return InputError(
        f"The upload holds no repetition: {rule.channel} never {way} far enough, or by more than its "
        "noise. Check its column and unit, or state a lower repetitions.prominence in the domain."
    )


def _is_smooth_noise(values: Array, peaks: Indexes, size: float) -> bool:
    """Return whether the excursions are those of noise that a pose estimator has smoothed.

    Repetitions return to one level or reach one level. Noise does neither, and is normally distributed.
    """
    if len(peaks) < MIN_TO_TELL_NOISE:
        return False
    troughs = np.minimum.reduceat(values, peaks)[:-1]
    if min(np.std(troughs, ddof=1), np.std(values[peaks], ddof=1)) < SAME_LEVEL * size:
        return False
    return bool(scipy.stats.kstest(standardised(values), "norm", method="asymp").statistic < NEAR_NORMAL)


def _differences(
    series: Series, moments: Array, sizes: Array, whole: Mask, extent: float
) -> list[str | None]:
    """Say how each excursion differs from the typical one, or None if it resembles it.

    `moments` is [3, excursions]: when each is halfway up, at its peak and halfway down. The typical excursion
    is the one that most others resemble, with large ones counting for more, as the steps around a set are
    smaller than its repetitions.
    """
    start, peak, end = moments
    knots = np.array([2 * start - peak, peak, 2 * end - peak])
    places = scipy.interpolate.make_interp_spline([0, 0.5, 1], knots, 1)(np.linspace(0, 1, SHAPE_POINTS))
    shapes = np.array([standardised(np.interp(own, series.time, series.values)) for own in places.T])
    lengths = np.maximum(end - start, 1e-9)
    size, length, correlation = (
        sizes[:, None] / sizes,
        lengths[:, None] / lengths,
        shapes @ shapes.T / SHAPE_POINTS,
    )
    differs = {
        "size": np.maximum(size, 1 / size) > SIZE_RATIO,
        "length": np.maximum(length, 1 / length) > LENGTH_RATIO,
        "shape": (correlation < MIN_CORRELATION) & ~np.eye(len(sizes), dtype=bool),
    }
    resembles = ~np.any(list(differs.values()), axis=0)
    support = (np.minimum(sizes, extent) ** 2 * np.where(whole, 1, 0.01)) @ resembles
    # Among those that are equally typical, take the one of middling size and length.
    distance = np.sum(resembles * (np.abs(np.log(size)) + np.abs(np.log(length))), axis=0)
    typical = np.lexsort((distance, -support.round(9)))[0]
    return [
        f"This movement is unlike the recording's repetitions in {' and '.join(ways)}: it is "
        f"{size[i, typical]:.0%} of their size, and lasts {length[i, typical]:.0%} as long."
        if (ways := [way for way, different in differs.items() if different[i, typical]])
        else None
        for i in range(len(sizes))
    ]


def _excursions(time: Array, values: Array, peaks: Indexes) -> list[Cut]:
    """Follow each peak down to rest. Those that follow without a rest meet at the trough between them."""
    troughs = [a + int(values[a : b + 1].argmin()) for a, b in pairwise([0, *peaks, len(values) - 1])]
    cuts = []
    for peak, (before, after) in zip(peaks, pairwise(troughs), strict=True):
        first = peak - _descent(values[before : peak + 1][::-1])
        last = peak + _descent(values[peak : after + 1])
        margin = MARGIN * (time[last] - time[first])
        start, end = max(time[first] - margin, time[before]), min(time[last] + margin, time[after])
        imbalance = (values[before] - values[after]) / (values[peak] - values[[before, after]].min())
        skipped = None
        if peak == peaks[0] and time[first] - margin < time[0] and imbalance > AT_REST:
            skipped = STARTS_PARTWAY
        elif peak == peaks[-1] and time[last] + margin > time[-1] and -imbalance > AT_REST:
            skipped = ENDS_PARTWAY
        cuts.append(Cut(float(start), float(end), skipped))
    return cuts


def _descent(values: Array) -> int:
    """Return how many samples it takes to come to rest from the peak, which is the first."""
    return int((values <= values[-1] + AT_REST * (values[0] - values[-1])).argmax())


def _cycles(time: Array, peaks: Array) -> list[Cut]:
    """Cut one usual period around each peak, or up to halfway to its neighbour."""
    period, halfway = median(np.diff(peaks)), (peaks[1:] + peaks[:-1]) / 2
    starts = np.maximum(peaks - period / 2, np.append(time[0], halfway))
    ends = np.minimum(peaks + period / 2, np.append(halfway, time[-1]))
    cuts = [Cut(float(start), float(end)) for start, end in zip(starts, ends, strict=True)]
    for index, reason in ((0, STARTS_PARTWAY), (-1, ENDS_PARTWAY)):
        if ends[index] - starts[index] < MIN_RECORDED * period:
            cuts[index] = replace(cuts[index], skipped=reason)
    return cuts


def _with_gaps_skipped(cuts: list[Cut], series: Series, rule: Repetitions) -> list[Cut]:
    """Skip repetitions with a long gap, which may hide a turning point and so join two or shorten one."""
    moments = np.linspace([part.start for part in cuts], [part.end for part in cuts], 101, axis=1)
    missing = np.isnan(resample(series, moments.ravel())).reshape(moments.shape).mean(1)
    reason = f"A gap in {rule.channel} hides where this repetition starts or ends."
    return [
        replace(part, skipped=reason) if share > LONG_GAP else part
        for part, share in zip(cuts, missing, strict=True)
    ]
