"""When an outing crosses its own start line: by the file's signals, else by position, else by speed."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from sports.racing.laps.course import CELLS
from sports.racing.laps.marks import Marks, stated_marks, within
from sports.racing.laps.matching import cells_of
from sports.racing.laps.outing import Outing
from sports.racing.laps.passes import GATE, returns
from sports.racing.laps.position import STANDSTILL
from sports.racing.laps.reconciling import reconciled, repaired
from sports.racing.laps.repeats import QUICKEST_REPEAT, crossings, fastest, period
from sports.racing.laps.stretch import LENGTH_TOLERANCE, SHORTEST_LAP, SLACK, most_missing
from sports.recording import Recording
from sports.signals import bridged
from sports.trial import Array

BEFORE_TOP_SPEED = 3.0  # s: where a line is guessed, on the fastest straight and clear of the braking
RETURN_PACE = 0.6  # of a run's mean speed, which the way to its start and from its finish stays under
MOSTLY = 0.6  # of the stretches between passes of a good line are laps of one length
ANCHORS = 12
NONE = Marks(np.empty(0))


def find_marks(recording: Recording, outing: Outing, length: float | None) -> Marks:
    """Crossings of the file's own line, or of any one point of the circuit where the file knows no line."""
    own = stated_marks(recording, outing)
    counts = [_regular_laps(marks.moments, outing, length) for marks in own]
    if any(counts):
        # One that lacks a mark or two may still be the one that is right.
        ranked = sorted(zip(counts, own, strict=True), key=lambda pair: -pair[0])
        best = [marks for count, marks in ranked if count > max(counts) / 2]
        return reconciled(best, outing, length or usual_length(np.diff(outing.driven(best[0].moments))))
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
    """The length that most laps share, and the longest of those that tie. 0 if none is a lap's."""
    lengths = np.sort(lengths[lengths >= SHORTEST_LAP])
    if not lengths.size:
        return 0.0
    low, high = np.searchsorted(lengths, np.outer([0.97, 1.03], lengths))
    best = np.argmax((high - low) + np.arange(len(lengths)) / (2 * len(lengths)))
    return float(lengths[(low[best] + high[best]) // 2])


def _regular_laps(moments: Array, outing: Outing, length: float | None) -> int:
    if len(moments) < 2:
        return 0
    lengths = np.diff(outing.driven(moments))
    if outing.position is not None:
        places = np.interp(moments, outing.time, bridged(outing.time, outing.position))
        unseen = np.isnan(np.interp(moments, outing.time, outing.position))
        closes = np.abs(np.diff(places)) < 2 * GATE + LENGTH_TOLERANCE * lengths / 2
        lengths = lengths[closes | unseen[1:] | unseen[:-1]]
    usual = length or usual_length(lengths)
    return int(np.sum(np.abs(lengths / usual - 1) < LENGTH_TOLERANCE)) if usual else 0


def _holds_a_run(moments: Array, outing: Outing) -> bool:
    """Whether the car races between two marks only. Between a circuit's split times it races throughout."""
    bounds = outing.with_ends(moments)
    lengths = np.diff(outing.driven(bounds))
    paces = np.pad(lengths / np.diff(bounds) * (lengths > 3 * SHORTEST_LAP), 1)
    return any(
        start in moments
        and end in moments
        and max(paces[index], paces[index + 2]) < RETURN_PACE * paces[index + 1]
        for index, (start, end) in enumerate(pairwise(bounds))
    )


def _by_position(outing: Outing) -> Marks:
    assert outing.position is not None
    first, last = outing.ends
    moving = np.isfinite(outing.position) & (outing.speed > STANDSTILL)
    again, _ = returns(outing, float(outing.time[np.argmax(moving)]))
    again = again[np.diff(outing.driven(again), prepend=-np.inf) >= SHORTEST_LAP]
    if len(again) > 1 and outing.speed[0] > STANDSTILL:
        reach = most_missing(outing.metres(*again[-2:]), outing.stride(last))
        # No chance makes a file end where it starts, so it was cut at the line.
        if abs(outing.metres(again[-1], last)) < (reach if len(again) == 2 else SLACK + outing.stride(last)):
            return Marks(again)
    fast = np.flatnonzero(moving & (outing.speed >= np.quantile(outing.speed[moving], 0.99)))
    straight = max(outing.time[fast[len(fast) // 2]] - BEFORE_TOP_SPEED, first)
    found = within(returns(outing, straight)[0], outing)
    if _regular_laps(found, outing, None) < max(len(found) - 1, 1) * MOSTLY:
        # A poor receiver shows some parts of a circuit better than others.
        anchors = outing.when(outing.driven(straight) + np.arange(1, ANCHORS) * SHORTEST_LAP)
        others = [again, *(within(returns(outing, anchor)[0], outing) for anchor in anchors)]
        found = max([found, *others], key=lambda one: (_regular_laps(one, outing, None), -len(one)))
        found = found if len(found) > 1 else again
    return Marks(found, guessed=True)


def _by_speed(outing: Outing, length: float | None, best_time: float | None) -> Marks:
    (first, last), total = outing.ends, float(outing.odometer[-1])
    stated = None
    if best_time and QUICKEST_REPEAT < best_time < last - first - 1:
        stated = _lap_of(outing, best_time)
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
    """That lap's two ends, and those of the laps like it."""
    first, last = outing.driven(lap)
    found = crossings(outing, cells_of(outing, first, last, CELLS), metres)
    return repaired(found, outing, metres) if len(found.moments) > 2 else Marks(lap, guessed=True)


def _lap_of(outing: Outing, seconds: float) -> Array:
    """The lap of a stated best time: in no such time does the car go much further."""
    starts = outing.time[outing.time <= outing.time[-1] - seconds - 1]
    best = starts[np.argmax(outing.driven(starts + seconds) - outing.driven(starts))]
    return np.array([best, best + seconds])
