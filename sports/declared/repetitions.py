"""Cuts a recording into repetitions: strokes, lifts, strides."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy
from scipy.ndimage import median_filter

from sports.errors import InputError
from sports.formats.decoding import check_limit
from sports.recording import Series
from sports.resampling import resample
from sports.spec import Repetitions
from sports.trial import Array

MAX_REPETITIONS = 2000
PROMINENCE = 1 / 3  # of the channel's range
AT_REST = 0.1  # of an excursion's height
MARGIN = 0.15  # of its width at that level: how far it is followed down toward rest
LONG_GAP = 0.25  # of a repetition


@dataclass(frozen=True)
class Cut:
    start: float
    end: float
    skipped: str | None = None


def cut(series: Series | None, rule: Repetitions) -> list[Cut]:
    """One for each excursion. Those that follow without a rest meet at the turning point between them."""
    if series is None:
        raise InputError(f"This domain finds repetitions by {rule.channel}, which the upload lacks. Add it.")
    time = series.time
    # One stray sample is neither a repetition nor a measure of their size.
    values = median_filter(series.values if rule.at == "max" else -series.values, 3, mode="nearest")
    least = rule.prominence or PROMINENCE * np.ptp(values)
    # Padded, so that an excursion which the recording cuts off is found, and reported. Tilted, since
    # between two equal peaks any dip would make both prominent.
    padded = np.pad(values + np.linspace(0, 1e-9 * least, len(values)), 1, constant_values=values.min())
    peaks = scipy.signal.find_peaks(padded, prominence=least)[0] - 1 if least else []
    if not len(peaks):
        way = "rises and falls" if rule.at == "max" else "falls and rises"
        raise InputError(
            f"The upload holds no repetition: {rule.channel} never {way} far enough. Check its column and "
            "unit, or lower the domain's repetitions.prominence."
        )
    check_limit(len(peaks), MAX_REPETITIONS, "repetitions")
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
            skipped = "The recording starts partway through this repetition."
        elif peak == peaks[-1] and time[last] + margin > time[-1] and -imbalance > AT_REST:
            skipped = "The recording ends partway through this repetition."
        cuts.append(Cut(float(start), float(end), skipped))
    return _without_gaps(cuts, series, rule)


def _descent(values: Array) -> int:
    """How many samples it takes to come to rest from the peak, which is the first."""
    return int((values <= values[-1] + AT_REST * (values[0] - values[-1])).argmax())


def _without_gaps(cuts: list[Cut], series: Series, rule: Repetitions) -> list[Cut]:
    """A long gap may hide a turning point, and so join two repetitions or shorten one."""
    moments = np.linspace([part.start for part in cuts], [part.end for part in cuts], 101, axis=1)
    missing = np.isnan(resample(series, moments.ravel())).reshape(moments.shape).mean(1)
    reason = f"A gap in {rule.channel} hides where this repetition starts or ends."
    return [
        Cut(part.start, part.end, reason) if share > LONG_GAP else part
        for part, share in zip(cuts, missing, strict=True)
    ]
