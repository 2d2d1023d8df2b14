"""Cuts an outing into laps at the course's line, and gives each lap's rows their places on the course.

It takes the file's marks from `marks` and the places from `locate`. An outing is cut by its position where it
and the course both have one, and otherwise at its marks or where its speed matches the course's line.
"""

from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np

from sports import InputError
from sports.racing.laps.course import (
    CELLS,
    CONFIRMING,
    ELSEWHERE,
    MAX_OFF_CIRCUIT,
    SURELY_WHOLE,
    Course,
    ends_at_start_speed,
)
from sports.racing.laps.locate import SAME_CIRCUIT_ELSEWHERE, Match, Trajectory, cells_of, follow, match
from sports.racing.laps.marks import Marks, crossings, repaired
from sports.racing.laps.outing import (
    FRACTION,
    FURTHEST_LINE,
    LENGTH_TOLERANCE,
    MIN_LAP_LENGTH,
    SAME_LINE,
    SLACK,
    TRACK_WIDTH,
    UNSURE,
    Outing,
    Placing,
    Span,
    Stretch,
    completion_note,
    max_missing_length,
)
from sports.signals import Array, median

MIN_STUB = 0.5  # s of a neighbouring lap that are worth listing
STATED_TIME = 1.5  # samples by which a lap may differ from the time that the file states for it

FURTHEST_FIX = 150.0  # m from the line, over which speed alone still tells when it was crossed
MIN_CLOSING_ERROR = 1.5  # m by which a lap's two ends may differ in place, besides what its jitter explains
JITTER_MULTIPLE = 25

EXACT = 0.001  # of a lap: how closely an exact distance channel repeats the circuit's length
WHOLE = 0.003  # of a lap, that a match may miss a whole one by
CLOSE_MATCH = 0.9  # a similarity at which a match is surer than a mark


def cut(outing: Outing, marks: Marks, course: Course, best_time: float | None) -> list[Stretch]:
    """Divide an outing into stretches, in order: its laps and the parts before, between and after them.

    Raises InputError if none is a whole lap.
    """
    laps = None
    if outing.position is not None and course.points is not None:
        laps = _cut_by_position(outing, marks, course)
    if laps is None:
        laps = _cut_by_matching(outing, marks, course)
    if not any(lap.placing for lap in laps):
        faults = [one.reason.format(into=f"{one.start:.0f}") for one in outing.breaks[:1]]
        faults += [lap.fault for lap in laps if lap.fault][:1] or [_no_lap(outing, marks, course)]
        raise InputError(" ".join(faults))
    if best_time and not marks.timed:
        laps = _with_stated_time(outing, laps, best_time)
    return _with_the_rest(outing, laps)


def _no_lap(outing: Outing, marks: Marks, course: Course) -> str:
    driven = outing.driven(outing.with_ends(marks.moments))
    return (
        f"The file holds no whole lap: its longest covers {(driven[1:] - driven[:-1]).max():.0f} m, and a "
        f"lap of this context is {course.length:.0f} m. Send a whole lap, from start line to "
        f"{'start' if course.closed else 'finish'} line. If it is one, it is from another circuit and needs "
        "its own context, or its speed is in another unit."
    )


def _with_stated_time(outing: Outing, laps: list[Stretch], seconds: float) -> list[Stretch]:
    """Set a lap's duration to the lap time in the file's header, if the two agree to about a sample.

    An export often stops one sample before the lap ends.
    """
    best = min((lap for lap in laps if lap.placing), key=lambda lap: abs(lap.end - lap.start - seconds))
    if abs(best.end - best.start - seconds) > STATED_TIME * outing.interval:
        return laps
    return [replace(lap, end=lap.start + seconds) if lap is best else lap for lap in laps]


def _with_the_rest(outing: Outing, laps: list[Stretch]) -> list[Stretch]:
    """Return the laps in order, with a `Stretch` added for any driving before, between or after them."""
    first, last = outing.ends
    stretches, reached, stub = [], first, max(1.5 * outing.interval, MIN_STUB)
    for lap in laps:
        between = outing.metres(reached, lap.start) > MIN_LAP_LENGTH
        if between or (reached == first and lap.start > first + stub):
            stretches.append(Stretch(reached, lap.start))
        stretches.append(lap)
        reached = lap.end
    return [*stretches, Stretch(reached, last)] if reached < last - stub else stretches


def _cut_by_position(outing: Outing, marks: Marks, course: Course) -> list[Stretch] | None:
    """Cut an outing into laps where its position crosses the start line, and return the laps.

    Returns None if the outing has too few positions.
    """
    trajectories = follow(outing, marks.moments, course)
    if trajectories is None:
        return None
    return [lap for trajectory in trajectories for lap in _Cutter(outing, marks, course, trajectory).laps()]


class _Cutter:
    """Cuts one trajectory into laps."""

    def __init__(self, outing: Outing, marks: Marks, course: Course, trajectory: Trajectory) -> None:
        self.outing, self.marks, self.course, self.trajectory = outing, marks, course, trajectory
        self.driven = outing.odometer[trajectory.first :][: len(trajectory.place)]
        self.lead = trajectory.place - self.driven
        self.moment_at = cache(self._moment_at)  # the end of one lap is the start of the next
        self.reach = max_missing_length(course.length, outing.stride(outing.ends[1]))
        own = marks.moments if marks.signal else np.empty(0)
        self.claims = outing.with_ends(own)  # where the file itself begins and ends laps
        self.claimed = self.place_at(self.claims)

    def place_at(self, moments: Array | Span) -> Array:
        driven = self.outing.driven(moments)
        return np.asarray(driven + np.interp(driven, self.driven, self.lead))

    def _moment_at(self, place: float) -> float:
        return float(self.outing.when(place - np.interp(place, self.trajectory.place, self.lead)))

    def laps(self) -> list[Stretch]:
        length, (first, last) = self.course.length, self.trajectory.place[[0, -1]]
        lines = np.arange(np.ceil((first - self.reach) / length), (last + self.reach) // length)
        laps = [
            self._lap(line * length)
            for line in (lines if self.course.closed else lines[lines == 0])
            if max(first - line * length, 0) + max((line + 1) * length - last, 0) <= self.reach
        ]
        if laps or not self.course.closed:
            return laps
        # One lap between the file's own marks is whole, though it begins elsewhere on the circuit.
        whole = np.flatnonzero(np.abs(np.diff(self.claimed) - length) < self.reach)
        return [self._claimed(int(index), self.claimed[index] // length * length) for index in whole]

    def _lap(self, line: float) -> Stretch:
        """Return the lap that starts where the car's cumulative distance along the course equals `line`.

        The lap ends one course length later. The logger's own start and end times are used if they agree.
        """
        ends = np.array([line, line + self.course.length])
        unseen = not np.diff(
            self.trajectory.fixes.searchsorted(ends[:, None] + FURTHEST_FIX * np.array([-1, 1]))
        ).all()
        index, after = np.abs(self.claimed - ends[:, None]).argmin(axis=1)
        claim, marks = self.claims[[index, after]], self.marks
        miss = np.abs(self.claimed[[index, after]] - ends).max()
        if after == index + 1 and miss < max(self.reach, FURTHEST_LINE):
            marked = [marks.signal and end in marks.moments and end not in marks.unsure for end in claim]
            if all(marked) and (marks.timed or unseen or not self.course.closed):
                # The logger's line is the course's, so its lap time stands: the driver saw that one.
                return self._placed((claim[0], claim[1]), line, marked=True)
            if len(self.claims) == 2 and not unseen:
                return self._claimed(int(index), line)
        lap = self._placed((self.moment_at(line), self.moment_at(line + self.course.length)), line)
        return replace(lap, fault=lap.fault or UNSURE) if unseen else lap

    def _claimed(self, index: int, line: float) -> Stretch:
        """Return the lap that the file itself delimits, from `claims[index]` to the next of those times.

        The claims are the file's line crossings and its two ends. If the interval is not quite one course
        length, it is extended or trimmed to that, with a note.
        """
        (start, end), (first, last) = self.claims[index : index + 2], self.claimed[index : index + 2]
        missing = self.course.length - (last - first)
        if abs(missing) < min(MIN_CLOSING_ERROR + JITTER_MULTIPLE * self.trajectory.jitter, self.reach / 2):
            return self._placed((start, end), line)
        if abs(first - line) < self.reach:
            start, end = self.moment_at(line), self.moment_at(line + self.course.length)
        else:
            end = self.moment_at(first + self.course.length)
        return replace(self._placed((start, end), line), note=completion_note(missing))

    def _placed(self, span: Span, line: float, marked: bool = False) -> Stretch:
        outing, trajectory, length = self.outing, self.trajectory, self.course.length
        start, end = span if self.course.closed else (outing.start_of_run(span[0], marked), span[1])
        rows = outing.rows(min(start, self.moment_at(line)), max(end, self.moment_at(line + length)))
        own = slice(max(rows.start - trajectory.first, 0), rows.stop - trajectory.first)
        place, side, steps = trajectory.place[own] - line, trajectory.side[own], np.diff(self.driven[own])
        rows = slice(trajectory.first + own.start, trajectory.first + own.start + len(place))
        unseen = steps[np.isnan(side[1:])].sum()
        driven, covered = outing.metres(*span), float(np.ptp(self.place_at(span)))
        allowed = LENGTH_TOLERANCE * (2 if unseen < length / 2 else 0.5)
        if abs(driven - covered) > allowed * covered:
            fault = (
                f"Off course: the car drives {driven:.0f} m for a lap of {length:.0f} m. If this is another "
                "layout, post it to a context of its own."
            )
            return Stretch(start, end, fault=fault)
        side = self.course.outline.unbiased(place, side)
        # Offsets that are often wider than a track show the receiver, not the line.
        shows_line = int(np.count_nonzero(np.abs(side) > TRACK_WIDTH)) < MAX_OFF_CIRCUIT * len(side)
        note = None
        if unseen > MAX_OFF_CIRCUIT * length:
            note = f"has no position for {unseen:.0f} m, where it was placed by its speed"
        return Stretch(
            start, end, Placing(rows, place, side, trajectory.residual[own], shows_line), note=note
        )


def _cut_by_matching(outing: Outing, marks: Marks, course: Course) -> list[Stretch]:
    """Cut an outing that has no position into laps, by matching its speed and cornering to the course's.

    Raises InputError if the outing is from another circuit.
    """
    matches = _matches(outing, marks, course)
    shifts = [_shift(one, course) for one in matches.values() if one.fits]
    spare = outing.odometer[-1] > (1 + LENGTH_TOLERANCE) * course.length
    if spare and not (shifts and median(np.abs(shifts)) < SAME_LINE):
        lengths = [outing.metres(*span) for span, one in matches.items() if one.fits]
        length = median(np.array(lengths or [course.length]))
        moved = crossings(outing, course.cells, length, course.closed)
        moved = repaired(moved, outing, length) if course.closed else moved
        found = _matches(outing, moved, course) if moved.moments.size else {}
        if any(one.similarity > SAME_CIRCUIT_ELSEWHERE and one.fits for one in found.values()):
            marks, matches = moved, found
    if matches and not any(one.fits for one in matches.values()):
        if any(one.backwards for one in matches.values()):
            raise InputError(
                "The file's corners come in the opposite order to this context's, as if the circuit were "
                "driven backwards. Post it to a context of its own."
            )
        raise InputError(
            "The file's corners are in other places than this context's, "
            f"so it seems to be from another circuit. {ELSEWHERE} "
            "A lap with a spin can look like that too, and would not count."
        )
    spans = list(pairwise(outing.with_ends(marks.moments).tolist()))
    laps = [_lap(outing, span, matches.get(span), marks, course) for span in spans]
    disputed = _disputed(matches, marks, course)
    return [
        replace(lap, fault=UNSURE) if lap.placing and (span in disputed or {*span} & {*marks.unsure}) else lap
        for span, lap in zip(spans, laps, strict=True)
    ]


def _disputed(matches: dict[Span, Match], marks: Marks, course: Course) -> list[Span]:
    """Return the (start, end) times between line crossings that cover clearly more or less than one lap.

    The distance that each covers is found by matching its speed and cornering to the course.
    """
    covered = {
        span: float(one.place[-1] - one.place[0])
        for span, one in matches.items()
        if one.similarity > CLOSE_MATCH and {*span} <= {*marks.moments.tolist()}
    }
    if len(covered) < CONFIRMING and course.wholeness < SURELY_WHOLE:
        return []
    usual = course.length if len(covered) < CONFIRMING else median(np.array(list(covered.values())))
    return [span for span in covered if abs(covered[span] - usual) > 2 * max(SLACK, WHOLE * course.length)]


def _matches(outing: Outing, marks: Marks, course: Course) -> dict[Span, Match]:
    bounds = outing.with_ends(marks.moments)
    return {
        span: match(cells_of(outing, first, last, CELLS), last - first, course)
        for span, (first, last) in zip(
            pairwise(bounds.tolist()), pairwise(outing.driven(bounds)), strict=True
        )
        if abs((last - first) / course.length - 1) < LENGTH_TOLERANCE
    }


def _shift(found: Match, course: Course) -> float:
    """Return how many metres past the start line a matched lap starts or ends, whichever is nearer to 0."""
    return float(min(found.place[0], found.place[-1] - course.length, key=abs))


def _lap(outing: Outing, span: Span, found: Match | None, marks: Marks, course: Course) -> Stretch:
    """Return the part of an outing between the two times in `span`, as a `Stretch`.

    If its match to the course, `found`, shows a whole lap or nearly, the stretch also gets a `Placing`, which
    gives each row's distance along the course. Otherwise it has none, and is not a lap.
    """
    start, end = span
    marked = start in marks.moments and end in marks.moments
    if found is None or not (found.fits or (marked and course.closed)):
        return Stretch(start, end)
    length, (first, last) = course.length, outing.driven(span)
    rows = outing.rows(*outing.when(np.array([first - 2 * SAME_LINE, last + 2 * SAME_LINE])))
    shares = (outing.odometer[rows] - first) / (last - first)
    if not course.closed:
        start = outing.start_of_run(start, marked)

    misplaced = abs(found.place[0]) > SAME_LINE and found.gain > 2
    exact = abs(last - first - length) < EXACT * length + 2 * outing.stride(end)
    # A lap that fits no better while others of the outing do was driven oddly, as behind a safety car.
    if not found.fits or (outing.distance_channel == FRACTION and marked and not misplaced):
        return Stretch(start, end, Placing(rows, shares * length))
    if outing.distance_channel and exact and not misplaced:
        return Stretch(start, end, Placing(rows, shares * (last - first)))

    lap = Stretch(start, end, Placing(rows, found.at(shares)))
    missing, reach = (
        length - (found.place[-1] - found.place[0]),
        max_missing_length(length, outing.stride(end)),
    )
    certain = course.wholeness == SURELY_WHOLE
    if marked:
        part = abs(missing) > LENGTH_TOLERANCE / 2 * length and (certain or missing > 0)
        return Stretch(start, end) if part else lap
    if -2 * max(SLACK, WHOLE * length) < missing < max(SLACK, WHOLE * length):
        return lap
    if missing < 0 and not certain:
        # The layout may be the one that is cut short, so it takes nothing off a lap's own time.
        runs_on = ends_at_start_speed(course.traces["speed"]) and not ends_at_start_speed(
            outing.speed[outing.rows(*span)]
        )
        return Stretch(start, end) if runs_on and -missing > reach else lap
    if missing > reach:
        return Stretch(start, end)
    # What is missing or spare lies at the end that is further from the line.
    at_start = abs(found.place[0]) > abs(found.place[-1] - length) and abs(found.place[0]) < length / 10
    moved = outing.when(np.array([first - missing * at_start, last + missing * (not at_start)]))
    return replace(
        lap, start=float(moved[0]) if at_start else start, end=float(moved[1]), note=completion_note(missing)
    )
