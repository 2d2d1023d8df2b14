"""Reads the channels of a sport that only a spec defines, and cuts them into repetitions for `sport`.

A channel is a column of the file, or is derived from keypoints as an angle, a distance or a speed. Tracking
glitches are left out, so that they become neither a repetition nor a metric. A repetition, such as a stroke
or a lift, is one excursion of a chosen channel from its resting level.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import scipy
from scipy.ndimage import median_filter, uniform_filter1d

from sports import InputError
from sports.formats.decoding import check_limit, listing, tally
from sports.formats.log import Column, Vocabulary
from sports.formats.markers import cleaning
from sports.formats.markers.capture import (
    MARKERS,
    SIDES,
    SUBJECT,
    THIGH_LENGTHS,
    Capture,
    find_joints,
    joint_paths,
    recognised_markers,
    thigh_length,
    unit_from_thigh,
)
from sports.formats.markers.cleaning import lengths, noise_level
from sports.formats.markers.reading import read_capture
from sports.formats.reading import open_upload, read_file, recognise
from sports.signals import (
    Array,
    Channels,
    Indexes,
    Mask,
    Series,
    compatible,
    convert,
    median,
    resample,
    runs,
    standardised,
)
from sports.spec import ChannelSpec, DomainSpec, Repetitions
from sports.trial import ReadOptions, Recording

POSITION_UNITS = ("deg", "m", "px")  # a channel in a unit like these cannot truly jump and jump back
LEAST_SCALE_ERROR = 1.2  # higher than the default, since a brief trial can falsely show a small scale error
USUAL_BONE = 0.4  # the typical length of the longest limb bone, in metres
CUTOFF_STEP, LOWEST_CUTOFF = 0.7, 1.5  # each try multiplies the cutoff by the step, down to 1.5 Hz
ONLY_NOISE = 2.0  # scales the largest change, about five standard deviations, that removing noise can make
GLITCHES = "Samples that jump away and back, as tracking glitches do, were left out of"


def read_recording(data: bytes, spec: DomainSpec, options: ReadOptions) -> Recording:
    """Parse an upload into the domain's channels, deriving any from keypoints and removing glitches."""
    data, notes = open_upload(data)
    keypoints = {point for channel in spec.channels.values() for point in channel.keypoints}
    # What the caller states about keypoints is not about the domain's channels.
    of_keypoints = {*keypoints, SUBJECT, MARKERS} - spec.channels.keys() if keypoints else set()
    columns, units = (
        {n: v for n, v in o.items() if n not in of_keypoints} for o in (options.columns, options.units)
    )
    vocabulary = Vocabulary(spec, options.model_copy(update={"columns": columns, "units": units}))
    capture = read_capture(data, vocabulary) if keypoints else None
    recording = (
        _with_derived_channels(capture, vocabulary, options) if capture else read_file(data, vocabulary)
    )
    return _without_glitches(replace(recording, notes=[*notes, *recording.notes]), spec)


def _with_derived_channels(capture: Capture, vocabulary: Vocabulary, options: ReadOptions) -> Recording:
    """Build a recording from a keypoint file, computing each declared channel that it has no column for."""
    given = {found[0] for column in capture.columns if (found := vocabulary.lookup(column.name))}
    given |= options.columns.keys()
    wanted = {
        name: part for name, part in vocabulary.spec.channels.items() if part.keypoints and name not in given
    }
    needed = list(dict.fromkeys(point for channel in wanted.values() for point in channel.keypoints))
    sources = find_joints(capture, needed, options.columns)
    derivable = {name: channel for name, channel in wanted.items() if sources.keys() >= {*channel.keypoints}}
    notes = list(capture.notes)
    if missing := [point for point in needed if point not in sources]:
        lost = listing([name for name in wanted if name not in derivable])
        cause = (
            f"The keypoints {listing(missing)} are missing or empty, so {lost} "
            f"could not be derived. Map each in columns to one of: {listing(list(capture.markers))}."
        )
        if not derivable and not capture.columns:
            raise InputError(cause)
        notes.append(cause)
    columns, unit = [], options.units.get(MARKERS, capture.unit)
    if derivable:
        moving = {channel.speed for channel in derivable.values() if channel.speed}
        time, joints, remarks = _cleaned_joints(capture, sources, moving, options)
        notes += remarks
        absolute = [c for c in derivable.values() if not c.angle and not c.relative_to]
        if absolute and not unit:
            unit = _unstated_unit(capture, absolute[0], options)
            notes.append(f"The file states no unit for its keypoints. They were taken to be in {unit}.")
        columns = [_derive(name, channel, time, joints, unit or "") for name, channel in derivable.items()]
    log = replace(capture, columns=capture.columns + columns, names=[*capture.names, *derivable], notes=notes)
    recording, used = recognise(log, vocabulary), recognised_markers(sources, unit or "")
    unused = [name for name in capture.markers if all(name != marker.column for marker in used)]
    return replace(recording, columns=recording.columns + used, ignored=recording.ignored + unused)


def _whole_body(capture: Capture, names: Iterable[str], options: ReadOptions) -> dict[str, list[str]]:
    """Map the body's main left and right joints to the names of their markers in the capture.

    Any left or right keypoint in `names` is included too, together with its counterpart on the other side.
    """
    parts = [part for side, _, part in (name.partition("_") for name in names) if side in SIDES]
    sources: dict[str, list[str]] = {}
    for part in dict.fromkeys([*cleaning.PAIRS, "ankle", *parts]):
        with suppress(InputError):  # a joint that no channel needs may be ambiguous
            sources |= find_joints(capture, [f"{side}_{part}" for side in SIDES], options.columns)
    return sources


def _cleaned_joints(
    capture: Capture, sources: dict[str, list[str]], moving: set[str], options: ReadOptions
) -> tuple[Array, Channels, list[str]]:
    """Repair, resample and smooth keypoint paths. Return their evenly spaced times, the paths and notes.

    `moving` names the keypoints whose speed is wanted. For those, even small jumps are removed.
    """
    whole = _whole_body(capture, sources, options)
    # A spec may call a joint by the file's own name.
    names = {name: next((j for j in whole if whole[j] == own), name) for name, own in sources.items()}
    time, joints = capture.time, joint_paths(capture, whole | {names[n]: own for n, own in sources.items()})
    notes: list[str] = []
    has_depth = all(path.shape[1] == 3 for path in joints.values()) and any(
        np.nanstd(path[:, 2]) > 0 for path in joints.values() if np.isfinite(path).any()
    )
    if has_depth:
        correction, notes = cleaning.scale_correction(joints, LEAST_SCALE_ERROR)
        joints = {joint: path @ correction for joint, path in joints.items()}
    metres = _rough_metres(joints, options.units.get(MARKERS, capture.unit))
    timing = cleaning.frame_timing(time, joints, needs_speeds=bool(moving))
    joints = {joint: path[timing.frames] * (metres or 1) for joint, path in joints.items()}
    # In a picture, limbs truly cross. There a swap is left out like any other glitch.
    swaps = cleaning.undo_swaps(timing.time, joints) if has_depth and metres else {}
    if swapped := [f"the {pair}s" for pair, frames in swaps.items() if frames.any()]:
        notes.append(f"{cleaning.SWAPPED}, in {listing(swapped)}.")
    # The duration may be the performance measure, so the file's own is kept.
    taken = timing.time * time[timing.frames[-1]] / timing.time[-1]
    even = np.linspace(0, time[-1], min(round(time[-1] / median(np.diff(taken))), 10 * len(time)) + 1)
    even, time = time if len(even) == len(time) and np.allclose(even, time) else even, taken
    rate, cleaned, glitches, breaks, noises, cutoffs = 1 / (even[1] - even[0]), {}, 0, 0, [], []
    cuts = cleaning.find_cuts(time, joints) & bool(metres)
    for joint, name in names.items():
        spikes = cleaning.find_spikes(time, joints[name])
        jumps = cuts & ~spikes
        if metres and joint in moving:
            jumps |= cleaning.find_jumps(time, np.where(spikes[:, None], np.nan, joints[name]))
        path, breaks = joints[name] / (metres or 1), breaks + int(jumps.sum())
        kept, glitches = np.isfinite(path[:, 0]) & ~spikes, glitches + int(spikes.sum())
        if kept.sum() < 2:
            cleaned[joint] = np.full((len(even), path.shape[1]), np.nan)
            continue
        noises.append(cleaning.noise_level(np.where(kept[:, None], path, np.nan)))
        path = np.column_stack([np.interp(even, time[kept], axis) for axis in path[kept].T])
        waits = np.diff(time[kept], prepend=-np.inf, append=np.inf)
        first, last = (np.searchsorted(time[kept], even + slack / rate) for slack in (-0.5, 0.5))
        path[(first == last) & (waits[first] > cleaning.MAX_GAP + 1.5 / rate)] = np.nan  # in a long gap
        # A gap at each jump keeps it out of the smoothing and the speed, and moves neither side of it.
        path[np.append(jumps[kept], False)[first] | np.append(jumps[kept], False)[last]] = np.nan
        cleaned[joint], cutoff = _smoothed(path, rate, noises[-1])
        cutoffs.append(cutoff)
    notes += timing.notes + tally(f"{GLITCHES} the keypoints", glitches)
    notes += tally("Jumps of a keypoint, as at a camera cut, were left out so that they do not count", breaks)
    if cutoffs:
        notes.append(
            f"The keypoints' noise is about {np.median(noises):.2g} in the file's unit. They were "
            f"smoothed at about {np.median(cutoffs):.2g} Hz."
        )
    return even, cleaned, notes


def _rough_metres(joints: Channels, unit: str | None) -> float | None:
    """Return the approximate size in metres of the keypoints' unit, or None if it cannot be estimated.

    If the unit is unknown or is not a length, such as pixels, the size is estimated from the longest bone.
    """
    if unit and compatible(unit, "m"):
        return float(convert(np.ones(1), unit, "m")[0])
    sizes = [lengths(joints[a] - joints[b]) for a, b in cleaning.BONES if joints.keys() >= {a, b}]
    longest = max((median(size[np.isfinite(size)]) for size in sizes if np.isfinite(size).any()), default=0)
    return USUAL_BONE / longest if longest > 1e-6 else None


def _smoothed(path: Array, rate: float, noise: float) -> tuple[Array, float]:
    """Low-pass filter a path, and return it with the cutoff that was used.

    The cutoff starts high enough for a fast movement, and is lowered for as long as that removes only noise.
    """
    cutoff = min(cleaning.cutoff_for(path, rate, noise), 0.45 * rate)
    smooth = cleaning.low_pass(path, rate, cutoff)
    while (lower := CUTOFF_STEP * cutoff) > LOWEST_CUTOFF:
        smoother = cleaning.low_pass(path, rate, lower)
        if np.nan_to_num(lengths(smoother - smooth)).max() > ONLY_NOISE * noise * np.sqrt(cutoff / rate):
            break
        smooth, cutoff = smoother, lower
    return smooth, cutoff


def _unstated_unit(capture: Capture, channel: ChannelSpec, options: ReadOptions) -> str:
    """Return the unit to assume for keypoint coordinates when the file states none.

    For 3D keypoints, it is the unit that gives the thigh a human length. Otherwise it follows from the
    channel's unit in the spec.
    """
    own = channel.unit.removesuffix("/s")
    own = own if channel.distance or not compatible(channel.unit, "m/s") or compatible(own, "m") else "m"
    if not compatible(own, "m"):
        return own
    joints = joint_paths(capture, _whole_body(capture, [], options))
    cleaning.check_not_in_picture(joints)
    thigh, is_flat = thigh_length(joints), any(path.shape[1] < 3 for path in joints.values())
    if not is_flat and (unit := unit_from_thigh(thigh)):
        return unit
    if convert(np.array(thigh), own, "m") > THIGH_LENGTHS[1]:
        raise InputError(
            f"The keypoints state no unit, and a thigh of {thigh:.3g} is not in {own}. State their unit "
            f"{cleaning.HOW_TO_STATE_UNIT}, or make the domain's distances and speeds relative_to a bone."
        )
    return own


def _derive(name: str, channel: ChannelSpec, time: Array, joints: Channels, unit: str) -> Column:
    points = [joints[point] for point in channel.keypoints]
    if channel.angle:
        first, second = points[0] - points[1], points[2] - points[1]
        cosine = np.einsum("ij,ij->i", first, second) / (lengths(first) * lengths(second))
        # Two keypoints at one place, as a foreshortened limb gives in 2D, make no angle.
        cosine[~(first.any(axis=1) & second.any(axis=1))] = np.nan
        return Column(name, "deg", time, np.degrees(np.arccos(cosine.clip(-1, 1))))
    values = lengths(points[0] - points[1] if channel.distance else np.gradient(points[0], time, axis=0))
    if channel.relative_to:
        sizes = np.linalg.norm(points[-2] - points[-1], axis=1)
        values, unit = values / (median(sizes[sizes > 0]) if (sizes > 0).any() else np.nan), "1"
    elif compatible(unit, "m") and compatible(channel.unit, "m" if channel.distance else "m/s"):
        values, unit = convert(values, unit, "m"), "m"
    unit += "" if channel.distance else "/s"
    if not compatible(unit, channel.unit) and not channel.relative_to:
        raise InputError(
            f"The keypoints give {name} in {unit}, which cannot be converted to {channel.unit}. Declare it "
            f"in {unit} or relative_to a bone, or state their true unit {cleaning.HOW_TO_STATE_UNIT}."
        )
    # A relative channel's unit may be a mere name, such as "torsos".
    return Column(name, unit if compatible(unit, channel.unit) else channel.unit, time, values)


def _without_glitches(recording: Recording, spec: DomainSpec) -> Recording:
    """Remove tracking spikes from a recording's channels.

    All spikes are removed from a position or an angle. In other channels a spike may be real, such as an
    impact, so spikes are removed only if most repetitions have none.
    """
    channels, notes = dict(recording.channels), list(recording.notes)
    for name, series in recording.channels.items():
        if (channel := spec.channels.get(name)) is None or channel.interpolation == "hold":
            continue
        is_position = any(compatible(channel.unit, unit) for unit in POSITION_UNITS)
        if not (is_position or spec.repetitions):
            continue
        spikes, repetitions = cleaning.find_spikes(series.time, series.values, is_position), 0
        if spikes.any() and not is_position and spec.repetitions:
            with suppress(InputError):
                found = cut(channels, spec.repetitions, spec)
                repetitions = sum(not repetition.skipped for repetition in found)
        if spikes.any() and (is_position or 2 * len(runs(spikes)) <= repetitions):
            channels[name] = Series(series.time[~spikes], series.values[~spikes])
            notes += tally(f"{GLITCHES} {name}", int(spikes.sum()))
    return replace(recording, channels=channels, notes=notes)


MAX_REPETITIONS = 2000
PROMINENCE = 1 / 3  # the smallest repetition, as a fraction of the channel's range
CLEAR_OF_NOISE = 9.0  # standard deviations: more than noise alone spans in any recording
SWAY = 10.0  # degrees by which a joint moves in someone who stands still
MIN_TO_TELL_NOISE = 4  # the fewest excursions that can be tested for being noise
SAME_LEVEL = 0.09  # peaks share a level if their standard deviation is below this fraction of their size
NEAR_NORMAL = 0.08  # values are normal if their Kolmogorov-Smirnov distance is below this
MAX_SMOOTHING = 0.15  # s
SIZE_RATIO, LENGTH_RATIO, MIN_CORRELATION = 1.5, 3.0, 0.7  # within which two excursions resemble each other
MAX_LINGERING = 5.0  # a paused repetition may last this many times the typical one
BRIEF = 0.6  # an excursion narrower than these seconds at half height may be a step
STEP_BEND = 60.0  # a joint that bends less than these degrees may be taking a step
RIVAL = 0.2  # large excursions are candidates if they have this fraction of the small ones' variance
SHAPE_POINTS = 21
AT_REST = 0.1  # a channel is at rest below this fraction of the excursion's height
MARGIN = 0.15  # a repetition is extended at each end by this fraction of its width
LONG_GAP = 0.25  # a repetition is skipped if more than this fraction of it is missing
MIN_RECORDED = 2 / 3  # the fraction of a first or last cycle that must have been recorded
STARTS_PARTWAY = "The recording starts partway through this repetition."
ENDS_PARTWAY = "The recording ends partway through this repetition."
TWO_KINDS = (
    "The recording holds smaller movements, such as steps, and larger ones, and either kind could be its "
    "repetitions. Restore those that are, trim the recording, or state repetitions.prominence in the domain."
)


@dataclass(frozen=True)
class Cut:
    start: float
    end: float
    skipped: str | None = None


def cut(channels: Mapping[str, Series], rule: Repetitions, spec: DomainSpec) -> list[Cut]:
    """Cut a recording into repetitions at the peaks of one channel.

    Excursions that are not repetitions are returned too, each with the reason for skipping it.
    """
    if (series := channels.get(rule.channel)) is None:
        raise InputError(f"This domain finds repetitions by {rule.channel}, which the upload lacks. Add it.")
    time, values = series.time, series.values if rule.at == "max" else -series.values
    # The median filter keeps one stray sample from inflating the range.
    extent, noise = float(np.ptp(median_filter(values, 3, mode="nearest"))), noise_level(values)
    # Smooth just enough to find where an excursion comes to rest, and over MAX_SMOOTHING at most.
    wanted = (2 * CLEAR_OF_NOISE * noise / (AT_REST * extent or 1)) ** 2
    width = int(min(wanted, MAX_SMOOTHING / median(np.diff(time))) // 2) * 2 + 1
    values, noise = uniform_filter1d(values, width, mode="nearest"), noise / np.sqrt(width)
    unit = spec.channels[rule.channel].unit
    sway = float(convert(np.array(SWAY), "deg", unit)) if compatible(unit, "deg") else 0.0
    least = max(rule.prominence or max(PROMINENCE * extent, sway), CLEAR_OF_NOISE * noise)
    # Padding lets an excursion at the edge of the recording be found and reported. The slight tilt breaks
    # ties, because any dip between two equal peaks would make both prominent.
    padded = np.pad(values + np.linspace(0, 1e-9 * least, len(values)), 1, constant_values=values.min())
    peaks, found = scipy.signal.find_peaks(padded, prominence=least or np.inf)
    if not len(peaks):
        raise _no_repetition(rule)
    check_limit(len(peaks), MAX_REPETITIONS, "repetitions")
    peaks, sizes = peaks - 1, found["prominences"]
    # When each excursion passes a quarter, half and three quarters of its height, on its way out and back.
    passes = [scipy.signal.peak_widths(padded, peaks + 1, 1 - share)[2:] for share in (0.25, 0.5, 0.75)]
    low, (starts, ends), high = np.interp(np.array(passes) - 1, np.arange(len(time)), time)
    cuts = _excursions(time, values, peaks)
    whole = np.array([part.skipped is None for part in cuts])
    moments = np.array([starts, time[peaks], ends])
    shallow = sizes < sway * STEP_BEND / SWAY  # never true of a channel that is no angle
    unlike = _differences(Series(time, values), moments, np.abs(high - low), sizes, whole, shallow, extent)
    alike = np.array([reason is None for reason in unlike])
    # Among many excursions, a few are alike by chance.
    tested = alike | (alike.sum() < max(MIN_TO_TELL_NOISE, len(alike) / 4))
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
    """Return whether a channel's peaks are only smoothed noise, and not real repetitions.

    Real repetitions return to a common level or reach a common level. Noise does neither, and is normally
    distributed.
    """
    if len(peaks) < MIN_TO_TELL_NOISE:
        return False
    troughs = np.minimum.reduceat(values, peaks)[:-1]
    if min(np.std(troughs, ddof=1), np.std(values[peaks], ddof=1)) < SAME_LEVEL * size:
        return False
    return bool(scipy.stats.kstest(standardised(values), "norm", method="asymp").statistic < NEAR_NORMAL)


def _differences(
    series: Series, moments: Array, flanks: Array, sizes: Array, whole: Mask, shallow: Mask, extent: float
) -> list[str | None]:
    """Return, for each excursion, a sentence on how it differs from a typical one, or None if it does not.

    `moments` is [3, excursions]: the times at half height rising, at the peak and at half height falling.
    `flanks` is [2, excursions]: the durations of the rise and the fall. `shallow` marks the excursions that
    bend a joint no more than a walking step does. The typical excursion is the one that most others resemble.
    Large ones count for more, because the steps around a set are smaller than its repetitions.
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
    # A repetition that is paused or ground out still goes one way at the usual pace.
    paces = np.abs(np.log((flanks[:, :, None] + 1e-9) / (flanks[:, None] + 1e-9))).min(axis=0)
    longest = np.where(paces < np.log(SIZE_RATIO), MAX_LINGERING, LENGTH_RATIO)
    differs = {
        "size": np.maximum(size, 1 / size) > SIZE_RATIO,
        "length": (length > longest) | (length < 1 / LENGTH_RATIO),
        "shape": (correlation < MIN_CORRELATION) & ~np.eye(len(sizes), dtype=bool),
    }
    resembles = ~np.any(list(differs.values()), axis=0)
    support = (np.minimum(sizes, extent) ** 2 * np.where(whole, 1, 0.01)) @ resembles
    # Among those that are equally typical, take the one of middling size and length.
    distance = np.sum(resembles * (np.abs(np.log(size)) + np.abs(np.log(length))), axis=0)
    ranking = np.lexsort((distance, -support.round(9)))
    typical = ranking[0]
    # Steps may be as slow as the lift, so a rival to shallow movements need not be slower than they are.
    lasts = length[:, typical] > (1 / LENGTH_RATIO if shallow[typical] else SIZE_RATIO)
    larger = whole & lasts & (size[:, typical] > SIZE_RATIO) & (sizes < SIZE_RATIO * extent)
    if larger.any():
        rival = ranking[larger[ranking]][0]
        kinds = resembles[:, typical], resembles[:, rival] & larger
        if (are_larger := _larger_are_repetitions(*kinds, sizes, lengths, shallow[typical])) is None:
            return [TWO_KINDS] * len(sizes)
        typical = rival if are_larger else typical
    return [
        f"This movement is unlike the recording's repetitions in {' and '.join(ways)}: it is "
        f"{size[i, typical]:.0%} of their size, and lasts {length[i, typical]:.0%} as long."
        if (ways := [way for way, different in differs.items() if different[i, typical]])
        else None
        for i in range(len(sizes))
    ]


def _larger_are_repetitions(
    small: Mask, large: Mask, sizes: Array, lengths: Array, are_shallow: bool
) -> bool | None:
    """Return whether a few large excursions, and not the more numerous small ones, are the repetitions.

    Small excursions may be walking steps around a lift, and large ones may be picking up and putting down a
    weight around a set. The result is None if the recording does not show which.
    """
    weight = (sizes**2 * lengths)[large].sum() / (sizes**2 * lengths)[small].sum()
    (small_first, small_last), (first, last) = (np.flatnonzero(kind)[[0, -1]] for kind in (small, large))
    usual = median(lengths[small])
    is_set, are_brief = (large[1:] & large[:-1]).any(), usual < BRIEF
    is_amid, are_slower = (
        small_first < first == last < small_last,
        median(lengths[large]) > SIZE_RATIO * usual,
    )
    if weight < RIVAL or not (is_set or is_amid or are_brief or are_shallow):
        return False
    if not is_set and first < small_first < last:
        return False
    if are_brief and are_slower and weight > 1 and (is_set or is_amid):
        return True
    return None


def _excursions(time: Array, values: Array, peaks: Indexes) -> list[Cut]:
    """Return a `Cut` (a start and an end time) for the repetition around each peak of a channel.

    Each extends to where the channel is at rest, or at most to the trough before the next peak. A repetition
    that the recording starts or ends partway through is marked as skipped.
    """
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
    """Return how many samples the values take to fall from a peak at index 0 to near their resting level."""
    return int((values <= values[-1] + AT_REST * (values[0] - values[-1])).argmax())


def _cycles(time: Array, peaks: Array) -> list[Cut]:
    """Cut a cyclic movement into one typical period around each peak, or up to halfway to the next peak."""
    period, halfway = median(np.diff(peaks)), (peaks[1:] + peaks[:-1]) / 2
    starts = np.maximum(peaks - period / 2, np.append(time[0], halfway))
    ends = np.minimum(peaks + period / 2, np.append(halfway, time[-1]))
    cuts = [Cut(float(start), float(end)) for start, end in zip(starts, ends, strict=True)]
    for index, reason in ((0, STARTS_PARTWAY), (-1, ENDS_PARTWAY)):
        if ends[index] - starts[index] < MIN_RECORDED * period:
            cuts[index] = replace(cuts[index], skipped=reason)
    return cuts


def _with_gaps_skipped(cuts: list[Cut], series: Series, rule: Repetitions) -> list[Cut]:
    """Mark as skipped any repetition with a gap in its data that could hide its start, end or peak."""
    moments = np.linspace([part.start for part in cuts], [part.end for part in cuts], 101, axis=1)
    missing = np.isnan(resample(series, moments.ravel())).reshape(moments.shape).mean(1)
    time, values = series.time, series.values if rule.at == "max" else -series.values
    is_long = np.diff(time) > cleaning.MAX_GAP + 2 * median(np.diff(time))
    at_gap = np.append(is_long, False) | np.append(False, is_long)
    checked = []
    for part, share in zip(cuts, missing, strict=True):
        rows = slice(np.searchsorted(time, part.start), np.searchsorted(time, part.end, "right"))
        own, reason = values[rows], part.skipped
        if share > LONG_GAP:
            reason = f"A gap in {rule.channel} hides where this repetition starts or ends."
        elif at_gap[rows].any() and own[at_gap[rows]].max() > own.max() - AT_REST * np.ptp(own):
            reason = f"A gap in {rule.channel} hides how far this repetition goes."
        checked.append(replace(part, skipped=reason))
    return checked
