"""Finds the marks of an outing: the moments at which it crosses its own start line. `cut` and `survey` use
them.

Marks come from the file's own lap signals, which are checked against its position or against the driving
itself. A file without such signals is marked where its position returns, or else where its speed repeats.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import scipy
from scipy.ndimage import median_filter

from sports.racing.laps.course import CELLS, features
from sports.racing.laps.locate import SAME_CIRCUIT, cells_of, similarity_of
from sports.racing.laps.outing import (
    FRACTION,
    GATE,
    JITTER_SDS,
    LENGTH_TOLERANCE,
    MAX_GAP,
    MIN_LAP_LENGTH,
    SLACK,
    STANDSTILL,
    TRACK_WIDTH,
    Outing,
    max_missing_length,
    returns,
)
from sports.racing.laps.periodicity import (
    MIN_REPEAT_TIME,
    SEARCH,
    aligned_marks,
    fastest,
    feature_traces,
    period,
)
from sports.signals import (
    Array,
    Channels,
    Indexes,
    Mask,
    Series,
    bridged,
    median,
    parabolic_peak,
    quantile,
    robust_sd,
    sliding_correlation,
)
from sports.spec import DISTANCE
from sports.trial import Recording

# The file's own signals
OVERHANG = 0.5  # s outside a file within which its line may lie
MAX_COUNT = 5000
MIN_COUNT_TIME = 10.0  # s for which a counter must hold a value that it then takes back
MIN_TIMER_DROP = 5.0  # s by which a lap timer falls at the line
MAX_CREEP = 0.05  # s by which its zero may move, besides its jitter

# Guessing a line
BEFORE_TOP_SPEED = 3.0  # s: where a line is guessed, on the fastest straight and clear of the braking
RETURN_PACE = 0.6  # of a run's mean speed, which the way to its start and from its finish stays under
REGULAR_SHARE = 0.6  # of the stretches between passes of a good line are laps of one length
ANCHORS = 12  # other places that are tried as the line

# Checking marks
POSITION_ERROR = 1.5  # m from lap to lap, besides what lies between two fixes
SLOW_RECEIVER = 5.0  # m more for each second between fixes, as such receivers are poor ones
DRIVING_ERROR = 4.0  # m, where the driving around two marks is just alike
UNLIKE_ERROR = 60.0  # m more, for each unit of correlation that it lacks
ODOMETER_ERROR = 0.0015  # of a lap, by which a driver's lines differ in length
ALIKE = 0.8  # the least correlation that checks a mark
ODD_CORNER = 2.5  # times those errors that one lone mark may be off, as after running wide
MAX_MARK_ERROR = 0.25  # s within which the driving must show a mark, to stand in for it
DISPUTE = 0.5  # s between two signals' lap times
BETTER = 1.5  # times as near to the check that a second signal must be, if it passes
FAR_BETTER = 3.0  # and if it fails too

# Matching a known lap
TEMPLATE_OVERHANG = 0.02  # of a lap that may lie outside the file


@dataclass(frozen=True)
class Marks:
    """The times at which the car crosses a start line in one outing, with their source and reliability."""

    moments: Array
    signal: str | None = None  # the file's own that gave them, in a driver's words
    timed: bool = False  # to the thousandth, so better than any position that agrees with them
    guessed: bool = False  # a lap apart, but at a place of our own choosing
    closed: bool = True  # else they are the starts and finishes of runs
    unsure: tuple[float, ...] = ()  # those of the moments that other signals dispute and cannot mend
    notes: tuple[str, ...] = ()


NONE = Marks(np.empty(0))


def stated_marks(recording: Recording, outing: Outing) -> list[Marks]:
    """Return the start-line crossing times that the file itself records, as one `Marks` for each signal.

    The signals are beacons, the lap timer, lap fraction, lap distance and the lap counter, in that order,
    which puts the most precise first. A signal that shows no crossing is left out.
    """
    channels = recording.channels
    found = [("beacons", np.array(recording.beacons), True)]
    if "lap_timer" in channels:
        found.append(("lap timer", _timer_zeros(channels["lap_timer"]), True))
    if FRACTION in channels:
        found.append(("lap fraction", _fraction_wraps(channels[FRACTION]), True))
    if DISTANCE in channels:
        found += [
            ("lap distance", moments, False) for moments in _distance_resets(channels[DISTANCE], outing)
        ]
    if "lap" in channels:
        found.append(("lap counter", _counter_steps(channels["lap"]), False))
    marks = [
        Marks(within(moments, outing), signal, timed) for signal, moments, timed in found if moments.size
    ]
    return [one for one in marks if one.moments.size]


def within(moments: Array, outing: Outing) -> Array:
    """Filter candidate line-crossing times, and return the plausible ones in order.

    A time is dropped if it is outside the recording, or if the car has driven less than `MIN_LAP_LENGTH`
    since the previous one.
    """
    slack = max(2 * outing.interval, OVERHANG)
    moments = np.sort(moments[(moments >= outing.time[0] - slack) & (moments <= outing.time[-1] + slack)])
    return np.asarray(moments[np.diff(outing.driven(moments), prepend=-np.inf) >= MIN_LAP_LENGTH])


def _timer_zeros(timer: Series) -> Array:
    """Return the times at which a running lap timer read zero. Empty if it only shows the last lap's time."""
    restarts = 1 + np.flatnonzero(
        timer.values[1:] < np.minimum(timer.values / 2, timer.values - MIN_TIMER_DROP)[:-1]
    )
    found = []
    for time, values in zip(np.split(timer.time, restarts), np.split(timer.values, restarts), strict=True):
        # Only the start of a lap shows its zero: a pause or a rewind shifts all that follows.
        early = max(int(time.searchsorted(time[0] + 2 * MIN_TIMER_DROP)), 10)
        time, values = time[:early], values[:early]
        running = np.append(values[0] < MIN_TIMER_DROP and len(values) < 3, np.diff(values) > 0)
        zeros = np.sort((time - values)[running])
        constant = len(zeros) and zeros[3 * len(zeros) // 4] - zeros[len(zeros) // 4] < 1
        if constant and len(zeros) >= min(len(values) / 2, 5):
            # Where rows are lost a few at a time, the zero creeps, and only the first readings show it.
            first = median((time - values)[running][:3])
            creeps = abs(first - median(zeros)) > MAX_CREEP + JITTER_SDS * robust_sd(np.diff(time - values))
            found.append(first if creeps else median(zeros))
    # Many timers start with the file, wherever the car is.
    return np.array([zero for zero in found if not -0.02 < zero - timer.time[0] < 1])


def _distance_resets(distance: Series, outing: Outing) -> tuple[Array, ...]:
    """Return the times at which a lap distance channel resets, as one or two alternative arrays.

    A reset to well above zero may have been logged late. Then the first array has the times of the drops, and
    the second has the times extrapolated back to zero distance.
    """
    time, values = distance.time, distance.values
    after = np.flatnonzero((np.diff(values) < -MIN_LAP_LENGTH) & (values[1:] < values[:-1] / 2)) + 1
    if not after.size:
        return ()
    # A dropout to zero comes back, and is no reset.
    later = np.minimum(np.searchsorted(time, time[after] + 2), len(time) - 1)
    earlier = np.maximum(np.searchsorted(time, time[after] - 2) - 1, 0)
    after = after[values[later] < values[earlier] - MIN_LAP_LENGTH / 2]
    speed = np.maximum(np.interp(time[after], outing.time, outing.speed), STANDSTILL)
    zeros, step = time[after] - values[after] / speed, time[after] - time[after - 1]
    # Nor can it be followed far back into a gap.
    early = zeros < time[after] - np.minimum(1.5 * step, MAX_GAP)
    return (np.where(early, time[after] - step / 2, zeros), zeros) if early.any() else (zeros,)


def _fraction_wraps(fraction: Series) -> Array:
    """Return the times at which a lap fraction channel wraps from 1 to 0, which are line crossings.

    The channel is extrapolated a little, to find a crossing just before the first row or after the last.
    """
    valid = (fraction.values > -0.1) & (fraction.values < 1.1)
    time, laps = fraction.time[valid], np.unwrap(fraction.values[valid], period=1)
    if len(time) < 10:
        return np.empty(0)
    laps = np.maximum.accumulate(median_filter(laps, 3, mode="nearest"))
    time, laps = (np.r_[3 * one[0] - 2 * one[9], one, 3 * one[-1] - 2 * one[-10]] for one in (time, laps))
    return np.asarray(np.interp(np.arange(np.ceil(laps[0]), laps[-1]), laps, time))


def _counter_steps(counter: Series) -> Array:
    """Return the times at which a lap counter changes, ignoring brief changes that it then reverses."""
    valid = (counter.values >= 0) & (counter.values < MAX_COUNT)
    time, count = counter.time[valid], counter.values[valid]
    first = np.flatnonzero(np.diff(count, prepend=np.nan) != 0)
    around = np.r_[np.nan, count[first], np.nan]
    first = first[(around[:-2] != around[2:]) | (np.diff(time[first], append=np.inf) > MIN_COUNT_TIME)]
    after = first[1:][np.diff(count[first]) != 0]
    # A step that comes after a long gap may lie anywhere in it.
    return np.asarray(time[after][time[after] - time[after - 1] <= MAX_GAP])


def find_marks(recording: Recording, outing: Outing, length: float | None) -> Marks:
    """Return the times at which the car crosses the start line, which divide an outing into laps.

    They come from the file's own lap signals if those give regular laps. Otherwise they are inferred from
    position or from the repeating speed trace, and the line may then be an arbitrary point of the circuit.
    `length` is the lap's length in metres, if it is known.
    """
    own = stated_marks(recording, outing)
    counts = [_regular_laps(marks.moments, outing, length) for marks in own]
    if any(counts):
        # One that lacks a mark or two may still be the one that is right.
        ranked = sorted(zip(counts, own, strict=True), key=lambda pair: -pair[0])
        best = [marks for count, marks in ranked if count > max(counts) / 2]
        lengths = np.diff(outing.driven(best[0].moments))[outing.unbroken(best[0].moments)]
        return reconciled(best, outing, length or usual_length(lengths))
    if outing.position is not None and (runs := [one for one in own if _holds_a_run(one.moments, outing)]):
        return replace(runs[0], closed=False)
    if length and outing.odometer[-1] < (1 + LENGTH_TOLERANCE) * length:
        found = NONE
    elif outing.position is not None:
        found = _by_position(outing)
    else:
        found = NONE if recording.single_trial else _by_speed(outing, length, recording.best_lap_time)
    # A file that is one lap keeps its own mark at either end, which is more exact than ours.
    if own and (len(found.moments) < 2 or len(outing.with_ends(own[0].moments)) == len(found.moments) == 2):
        return own[0]
    return found


def usual_length(lengths: Array) -> float:
    """Return the most common lap length to within 3%, preferring the longer in a tie.

    Lengths below `MIN_LAP_LENGTH` are ignored, and the result is 0 if none remains.
    """
    lengths = np.sort(lengths[lengths >= MIN_LAP_LENGTH])
    if not lengths.size:
        return 0.0
    low, high = np.searchsorted(lengths, np.outer([0.97, 1.03], lengths))
    best = np.argmax((high - low) + np.arange(len(lengths)) / (2 * len(lengths)))
    return float(lengths[(low[best] + high[best]) // 2])


def _regular_laps(moments: Array, outing: Outing, length: float | None) -> int:
    """Count the intervals between consecutive line-crossing times that look like whole laps.

    Such an interval has no pause or rewind, has the usual length, and ends where it began.
    """
    if len(moments) < 2:
        return 0
    lengths = np.diff(outing.driven(moments)) * outing.unbroken(moments)
    if outing.position is not None:
        places = np.interp(moments, outing.time, bridged(outing.time, outing.position))
        unseen = np.isnan(np.interp(moments, outing.time, outing.position))
        closes = np.abs(np.diff(places)) < 2 * GATE + LENGTH_TOLERANCE * lengths / 2
        lengths = lengths[closes | unseen[1:] | unseen[:-1]]
    usual = length or usual_length(lengths)
    return int(np.sum(np.abs(lengths / usual - 1) < LENGTH_TOLERANCE)) if usual else 0


def _holds_a_run(moments: Array, outing: Outing) -> bool:
    """Whether two of the crossing times in `moments` are the start and finish of a point-to-point run.

    The car must be fast between the two, and slow before and after. That tells a run from a circuit's split
    times, around which the car is fast throughout.
    """
    bounds = outing.with_ends(moments)
    lengths = np.diff(outing.driven(bounds))
    paces = np.pad(lengths / np.diff(bounds) * (lengths > 3 * MIN_LAP_LENGTH), 1)
    return any(
        start in moments
        and end in moments
        and max(paces[index], paces[index + 2]) < RETURN_PACE * paces[index + 1]
        for index, (start, end) in enumerate(pairwise(bounds))
    )


def _by_position(outing: Outing) -> Marks:
    """Infer lap boundaries from position alone, as the times at which the car passes one point.

    The point is where the file starts if it also ends there, and otherwise a guess on the fastest straight.
    """
    assert outing.position is not None
    first, last = outing.ends
    moving = np.isfinite(outing.position) & (outing.speed > STANDSTILL)
    again, _ = returns(outing, float(outing.time[np.argmax(moving)]))
    again = again[np.diff(outing.driven(again), prepend=-np.inf) >= MIN_LAP_LENGTH]
    if len(again) > 1 and outing.speed[0] > STANDSTILL:
        reach = max_missing_length(outing.metres(*again[-2:]), outing.stride(last))
        # No chance makes a file end where it starts, so it was cut at the line.
        if abs(outing.metres(again[-1], last)) < (reach if len(again) == 2 else SLACK + outing.stride(last)):
            return Marks(again)
    fast = np.flatnonzero(moving & (outing.speed >= quantile(outing.speed[moving], 0.99)))
    straight = max(outing.time[fast[len(fast) // 2]] - BEFORE_TOP_SPEED, first)
    found = within(returns(outing, straight)[0], outing)
    if _regular_laps(found, outing, None) < max(len(found) - 1, 1) * REGULAR_SHARE:
        # A poor receiver shows some parts of a circuit better than others.
        anchors = outing.when(outing.driven(straight) + np.arange(1, ANCHORS) * MIN_LAP_LENGTH)
        others = [again, *(within(returns(outing, anchor)[0], outing) for anchor in anchors)]
        found = max([found, *others], key=lambda one: (_regular_laps(one, outing, None), -len(one)))
        found = found if len(found) > 1 else again
    return Marks(found, guessed=True)


def _by_speed(outing: Outing, length: float | None, best_time: float | None) -> Marks:
    """Infer lap boundaries from the way that speed repeats, for an outing with no position or lap signal.

    `length` and `best_time` are the lap's length and the file's best lap time, if they are known.
    """
    (first, last), total = outing.ends, float(outing.odometer[-1])
    stated = None
    if best_time and MIN_REPEAT_TIME < best_time < last - first - 1:
        stated = _locate_best_lap(outing, best_time)
    metres = period(outing, length) or (0.0 if stated is None else outing.metres(*stated))
    if not metres and length:
        return _by_template(outing, fastest(outing, length), length)
    if not metres:
        return NONE
    laps = round(total / metres)
    if outing.speed[0] > STANDSTILL and abs(total - laps * metres) < SLACK + 0.001 * total:
        return reconciled([Marks(outing.when(np.linspace(0, total, laps + 1)))], outing, metres)
    lap = fastest(outing, metres) if stated is None else stated
    if stated is None and total > 3 * metres:
        rows = outing.rows(*lap)
        line = outing.driven(outing.time[rows][np.argmax(outing.speed[rows])] - BEFORE_TOP_SPEED)
        lap = outing.when(line + np.array([0, metres] if line + metres < total else [-metres, 0]))
    elif stated is None and last - outing.when(total - metres) < 1.01 * np.ptp(lap):
        lap = outing.when(np.array([total - metres, total]))  # a simulator ends its file at the line
    return _by_template(outing, lap, metres)


def _by_template(outing: Outing, lap: Array, metres: float) -> Marks:
    """Infer lap boundaries by finding every part of an outing that resembles one example lap.

    `lap` holds the example's start and end times, and `metres` is its length.
    """
    first, last = outing.driven(lap)
    found = crossings(outing, cells_of(outing, first, last, CELLS), metres)
    if len(found.moments) < outing.odometer[-1] / metres / 2:
        # The quickest lap may be so by a cut or a jump, and is then like no other.
        shift = metres if first < outing.odometer[-1] - last else -metres
        other = crossings(outing, cells_of(outing, first + 1.5 * shift, last + 1.5 * shift, CELLS), metres)
        found = max(found, other, key=lambda marks: len(marks.moments))
    return repaired(found, outing, metres) if len(found.moments) > 2 else Marks(lap, guessed=True)


def _locate_best_lap(outing: Outing, seconds: float) -> Array:
    """Return the start and end of the best lap, given only its time: the window that covers most distance."""
    starts = outing.time[outing.time <= outing.time[-1] - seconds - 1]
    best = starts[np.argmax(outing.driven(starts + seconds) - outing.driven(starts))]
    return np.array([best, best + seconds])


def reconciled(signals: list[Marks], outing: Outing, length: float) -> Marks:
    """Return the most reliable of the file's sets of line-crossing times, with wrong times corrected.

    Each of `signals` comes from one lap signal, such as beacons, and is checked against the outing's position
    or speed trace. The first is used unless another fits clearly better.
    """
    first = repaired(signals[0], outing, length)
    found, error = _independent_crossings(first.moments, outing, length)
    checked = np.isfinite(error)
    if np.count_nonzero(checked) < 2:
        rivals = [one for one in signals[1:] if len(one.moments) >= len(signals[0].moments)]
        return _unsure_if_contradicted(first, rivals, outing)
    against = "speed trace" if outing.position is None else "position"
    misses = _misses(first, found, outing)
    # It takes more to overrule a mark than the check's own error.
    allowed = error + (not first.timed) * outing.interval * np.interp(found, outing.time, outing.speed)
    allowed += ODOMETER_ERROR * length * (outing.position is None)
    usual, guesses = median(misses[checked]), np.isin(first.moments, first.unsure)
    wrong, erratic = _overruled_marks(misses, allowed, guesses, outing)
    if outing.position is None:
        # Corners are taken early or late, but a lap's length hardly varies.
        sure = checked & ~guesses
        if BETTER * _length_spread(misses, found, sure, outing) < _length_spread(
            0 * misses, found, sure, outing
        ):
            wrong, erratic = np.zeros_like(wrong), False

    for other in (repaired(one, outing, length) for one in signals[1:]):
        theirs = _misses(other, found, outing)
        both = checked & (np.abs(theirs) < SEARCH * length)
        if np.count_nonzero(both) < 2:
            continue
        passes = not _overruled_marks(theirs[both], allowed[both], guesses[both], outing)[0].any()
        worst = [_worst_miss(one[both], allowed[both]) for one in (misses, theirs)]
        is_nearer = wrong.any() and worst[0] > worst[1] * (BETTER if passes else FAR_BETTER)
        spreads = [_length_spread(one, found, both & ~guesses, outing) for one in (misses, theirs)]
        is_evener = spreads[0] > FAR_BETTER * spreads[1] + ODOMETER_ERROR * length
        if is_nearer or (is_evener and outing.position is None and other.signal != "lap counter"):
            note = (
                f"The file's {first.signal} and its {against} disagree, so its {other.signal} cut the laps."
            )
            return replace(other, notes=(*other.notes, note)) if other.signal != first.signal else other
    if not (wrong | guesses).any():
        return first

    replaced = wrong | guesses | erratic
    moments = np.where(checked & replaced, outing.when(outing.driven(found) + usual), first.moments)
    notes = first.notes
    if wrong.any() and first.signal:
        worst = np.abs(moments - first.moments)[wrong].max()
        notes += (
            f"The file's {first.signal} and its {against} disagree by up to {worst:.1f} s on when the line "
            f"is crossed. Laps were cut by the {against} there.",
        )
    if outing.position is None and first.signal:
        checked = error < MAX_MARK_ERROR * np.interp(moments, outing.time, outing.speed)
    unsure = tuple(moments[replaced & ~checked])
    return replace(first, moments=moments, timed=first.timed and not erratic, unsure=unsure, notes=notes)


def _overruled_marks(misses: Array, allowed: Array, guesses: Mask, outing: Outing) -> tuple[Mask, bool]:
    """Return a mask of the logged line crossings that are wrong, and whether the whole signal is unreliable.

    `misses` holds each crossing's distance in metres from an independent estimate of it, and `allowed` the
    tolerance for each. The signal is unreliable if over a third of its checked crossings are wrong.
    """
    checked = np.isfinite(allowed)
    off = np.abs(misses - median(misses[checked]))
    wrong = (off > allowed / 2) & ~guesses & (_worst_miss(misses[checked], allowed[checked]) > 1)
    erratic = bool(np.count_nonzero(wrong) > max(np.count_nonzero(checked) / 3, 1))
    if outing.position is None and not erratic:
        wrong &= off > ODD_CORNER * allowed
    return wrong, erratic


def _length_spread(misses: Array, found: Array, sure: Mask, outing: Outing) -> float:
    """Return the mean absolute deviation of the lap lengths that a set of line crossings would give.

    Each crossing lies `misses` metres past the car's place at the time `found`. Only laps whose two ends are
    both `sure` are used.
    """
    lengths = np.diff(outing.driven(found) + misses)[sure[1:] & sure[:-1]]
    return float(np.abs(lengths - median(lengths)).mean()) if lengths.size else 0.0


def _worst_miss(misses: Array, allowed: Array) -> float:
    """Return the largest error in any lap's length, as a multiple of the allowed error.

    `misses` holds each line crossing's error in metres. A lap's error is the difference between those at its
    two ends, so that a slow drift of GPS does not count.
    """
    return float((np.abs(np.diff(misses)) / np.maximum(allowed[1:], allowed[:-1])).max())


def repaired(marks: Marks, outing: Outing, length: float) -> Marks:
    """Return the line crossings with spurious ones removed and missing ones added, given the lap's length.

    A crossing is spurious if it falls partway through a lap. Added crossings are flagged as `unsure`.
    """
    moments, driven = marks.moments, outing.driven(marks.moments)
    kept, added, index = list(moments[:1]), list[float](), 0
    while index < len(moments) - 1:
        after = min(max(int(driven.searchsorted(driven[index] + length)), index + 1), len(moments) - 1)
        nearest = min(max(after - 1, index + 1), after, key=lambda i: abs(driven[i] - driven[index] - length))
        if abs((driven[nearest] - driven[index]) / length - 1) > LENGTH_TOLERANCE:
            nearest = index + 1
        laps = (driven[nearest] - driven[index]) / length
        if 1.5 < laps < nearest - index + 4 and abs(laps - round(laps)) < LENGTH_TOLERANCE:
            added.extend(outing.when(np.linspace(driven[index], driven[nearest], round(laps) + 1)[1:-1]))
        kept.append(moments[nearest])
        index = nearest
    notes = marks.notes
    if marks.signal and (added or len(kept) < len(moments)):
        notes += (
            f"Repaired the file's {marks.signal}: {len(moments) - len(kept)} of its marks fell inside a lap, "
            f"and it missed {len(added)}.",
        )
    return replace(marks, moments=np.sort(kept + added), unsure=(*marks.unsure, *added), notes=notes)


def _independent_crossings(moments: Array, outing: Outing, length: float) -> tuple[Array, Array]:
    """Estimate each mark's crossing time again from position or the speed trace, to check the lap signal.

    Returns the times, and each one's uncertainty in metres, which is infinite where there is no estimate.
    """
    unchecked = np.full(len(moments), np.inf)
    if outing.position is None:
        if outing.odometer[-1] < 1.2 * length:
            return moments, unchecked
        found, similarity = aligned_marks(outing, moments, length)
        error = (DRIVING_ERROR + UNLIKE_ERROR * (1 - similarity)) * max(1, length / 4000)
        return found, np.where(similarity > ALIKE, error, np.inf)
    # The quickest laps start on the track, and not in the pit lane.
    starts = moments[np.argsort(np.diff(moments) / np.diff(outing.driven(moments)))]
    found, aside = max((returns(outing, start) for start in starts[:3]), key=lambda passes: len(passes[0]))
    if not found.size:
        return moments, unchecked
    nearest = _nearest(found, moments)
    found, aside = found[nearest], aside[nearest]
    near = np.abs(outing.driven(found) - outing.driven(moments)) < SEARCH * length
    # A pass that is further to the side than a driver's line explains is as far off along the track.
    error = POSITION_ERROR + np.maximum(aside - TRACK_WIDTH / 3, 0)
    error += outing.fix_interval * (SLOW_RECEIVER + 0.6 * np.interp(found, outing.time, outing.speed))
    return np.where(near, found, moments), np.where(near, error, np.inf)


def _misses(marks: Marks, found: Array, outing: Outing) -> Array:
    """Return the metres driven from each estimated crossing time in `found` to the nearest of `marks`.

    A value is positive if the mark comes after the estimate.
    """
    return np.asarray(outing.driven(marks.moments[_nearest(marks.moments, found)]) - outing.driven(found))


def _unsure_if_contradicted(first: Marks, others: list[Marks], outing: Outing) -> Marks:
    """Return the crossings `first`, all flagged as unsure if the `others` give different lap times.

    Beacons are never flagged. This is used only where neither position nor the speed trace can check the
    file's lap signals.
    """
    rivals = [one for one in others if one.signal not in (first.signal, "lap counter")]
    gaps = [
        np.abs(np.diff(one.moments[_nearest(one.moments, first.moments)] - first.moments)).max()
        for one in rivals
    ]
    if first.signal != "beacons" and gaps and min(gaps) > DISPUTE + 2 * outing.interval:
        return replace(first, unsure=tuple(first.moments))
    return first


def _nearest(moments: Array, targets: Array) -> Indexes:
    return np.asarray(np.searchsorted((moments[1:] + moments[:-1]) / 2, targets))


def crossings(outing: Outing, template: Channels, length: float, closed: bool = True) -> Marks:
    """Find laps by sliding one lap's traces along an outing, and return their start and end times.

    `template` holds that lap's channels at equal steps of distance, and `length` is its length in metres.
    """
    ours, theirs = feature_traces(outing, length), features(template)
    margin = round(TEMPLATE_OVERHANG * CELLS)
    ours = np.pad(ours, ((0, 0), (margin, margin)), "edge")
    if ours.shape[1] < CELLS:
        return Marks(np.empty(0), guessed=True)
    similarity = similarity_of(
        np.array([sliding_correlation(*pair) for pair in zip(ours, theirs, strict=False)])
    )
    peaks = scipy.signal.find_peaks(np.pad(similarity, 1), height=SAME_CIRCUIT, distance=0.85 * CELLS)[0] - 1
    starts = np.array([parabolic_peak(similarity, peak) - margin for peak in peaks])
    ends = np.sort(np.concatenate([starts, starts + CELLS]))
    if not ends.size or not closed:
        return Marks(outing.when(ends * length / CELLS), guessed=True)
    # The end of one lap and the start of the next are one crossing.
    groups = np.split(ends, np.flatnonzero(np.diff(ends) > 0.15 * CELLS) + 1)
    rough = outing.when(np.array([group.mean() for group in groups]) * length / CELLS)
    moments, similarity = aligned_marks(outing, rough, length)
    moments = np.where(sure := similarity > SAME_CIRCUIT, moments, rough)
    return Marks(within(moments, outing), guessed=True, unsure=tuple(moments[~sure]) if sure.any() else ())
