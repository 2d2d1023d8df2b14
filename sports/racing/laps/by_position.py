"""Cut an outing where its position crosses the course's line."""

from dataclasses import replace

import numpy as np

from sports.racing.laps.course import Course
from sports.racing.laps.following import Trajectory, follow
from sports.racing.laps.marks import Marks
from sports.racing.laps.outing import Outing
from sports.racing.laps.passes import FURTHEST_LINE, TRACK_WIDTH
from sports.racing.laps.stretch import (
    LENGTH_TOLERANCE,
    UNSURE,
    Placing,
    Span,
    Stretch,
    completed,
    most_missing,
)
from sports.trial import Array

MOST_OFF_CIRCUIT = 0.1  # of a lap's distance
FURTHEST_FIX = 150.0  # m from the line, over which speed alone still tells when it was crossed
LEAST_ERROR = 1.5  # m by which a lap's two ends may differ in place, besides what its jitter explains
JITTERS = 25


def cut_by_position(outing: Outing, marks: Marks, course: Course) -> list[Stretch] | None:
    """The laps. None if the outing has too little position."""
    trajectories = follow(outing, marks, course)
    if trajectories is None:
        return None
    return [lap for trajectory in trajectories for lap in _Cutter(outing, marks, course, trajectory).laps()]


class _Cutter:
    def __init__(self, outing: Outing, marks: Marks, course: Course, trajectory: Trajectory) -> None:
        self.outing, self.marks, self.course, self.trajectory = outing, marks, course, trajectory
        self.driven = outing.odometer[trajectory.first :][: len(trajectory.place)]
        self.lead = trajectory.place - self.driven
        self.reach = most_missing(course.length, outing.stride(outing.ends[1]))
        own = marks.moments if marks.signal else np.empty(0)
        self.claims = outing.with_ends(own)  # where the file itself begins and ends laps
        self.claimed = self.place_at(self.claims)

    def place_at(self, moments: Array | Span) -> Array:
        driven = self.outing.driven(moments)
        return np.asarray(driven + np.interp(driven, self.driven, self.lead))

    def moment_at(self, place: float) -> float:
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
        """From the line at that place to the next."""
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
        lap = self._placed((self.moment_at(ends[0]), self.moment_at(ends[1])), line)
        return replace(lap, fault=lap.fault or UNSURE) if unseen else lap

    def _claimed(self, index: int, line: float) -> Stretch:
        """A lap from one of the file's ends or marks to the next, made up or trimmed to be just one."""
        (start, end), (first, last) = self.claims[index : index + 2], self.claimed[index : index + 2]
        missing = self.course.length - (last - first)
        if abs(missing) < min(LEAST_ERROR + JITTERS * self.trajectory.jitter, self.reach / 2):
            return self._placed((start, end), line)
        if abs(first - line) < self.reach:
            start, end = self.moment_at(line), self.moment_at(line + self.course.length)
        else:
            end = self.moment_at(first + self.course.length)
        return replace(self._placed((start, end), line), note=completed(missing))

    def _placed(self, span: Span, line: float, marked: bool = False) -> Stretch:
        outing, trajectory, length = self.outing, self.trajectory, self.course.length
        start, end = span if self.course.closed else (outing.start_of_run(span[0], marked), span[1])
        rows = outing.rows(min(start, self.moment_at(line)), max(end, self.moment_at(line + length)))
        own = slice(max(rows.start - trajectory.first, 0), rows.stop - trajectory.first)
        place, side, steps = trajectory.place[own] - line, trajectory.side[own], np.diff(self.driven[own])
        rows = slice(trajectory.first + own.start, trajectory.first + own.start + len(place))
        off, unseen = steps[np.isinf(side[1:])].sum(), steps[np.isnan(side[1:])].sum()
        driven, covered = outing.metres(*span), float(np.ptp(self.place_at(span)))
        allowed = LENGTH_TOLERANCE * (2 if unseen < length / 2 else 0.5)
        if off > MOST_OFF_CIRCUIT * length or abs(driven - covered) > allowed * covered:
            fault = (
                f"The car left this context's circuit: it drove {driven:.0f} m for a lap of {length:.0f} m, "
                f"{off:.0f} m of them off the outline. If this is another layout, post it to its own context."
            )
            return Stretch(start, end, fault=fault)
        side = self.course.outline.unbiased(place, np.where(np.isfinite(side), side, np.nan))
        # Offsets that are often wider than a track show the receiver, not the line.
        sound = np.count_nonzero(np.abs(side) > TRACK_WIDTH) < MOST_OFF_CIRCUIT * len(side)
        note = None
        if unseen > MOST_OFF_CIRCUIT * length:
            note = f"has no position for {unseen:.0f} m, where it was placed by its speed"
        return Stretch(start, end, Placing(rows, place, side if sound else None), note=note)
