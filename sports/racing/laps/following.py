"""Follow an outing along a course's outline."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from sports.errors import InputError
from sports.racing.laps.cleaning import DRIFT
from sports.racing.laps.course import CELLS, ELSEWHERE, Course
from sports.racing.laps.marks import Marks
from sports.racing.laps.outing import Outing
from sports.racing.laps.outline import OFF_CIRCUIT, SAME_MAP
from sports.racing.laps.position import STANDSTILL, to_metres
from sports.racing.laps.smoothing import smoothing_spline
from sports.racing.laps.stretch import SAME_LINE
from sports.signals import Indexes, Points, bridged, median, rising
from sports.trial import Array

PHONE = 0.8  # s between fixes, of a receiver that strays twice as far
FIX_STEP = 0.2  # s
JITTER_TIME = 4.0  # s
LEAST_SEEN = 0.6  # of a lap; with less position than that, speed places it better


@dataclass(frozen=True)
class Trajectory:
    """All of an outing on a circuit, or one run of it on a course that does not close."""

    first: int  # the row of the outing at which it starts
    place: Array  # metres along the outline at each row, counting on from lap to lap
    side: Array  # metres left of it: NaN without a position, and infinite off the course
    fixes: Array  # the places at which the car was seen on the course
    jitter: float  # m by which position and speed usually disagree


def follow(outing: Outing, marks: Marks, course: Course) -> list[Trajectory] | None:
    """None if there is too little position. Raises InputError if it is from another course."""
    assert outing.position is not None
    usable = np.flatnonzero(np.isfinite(outing.position) & (outing.speed > STANDSTILL))
    rows = usable[np.diff(outing.time[usable] // FIX_STEP, prepend=-np.inf) > 0]
    steps = np.diff(outing.odometer[rows])
    if len(rows) < 10 or len(rows) * median(steps) < LEAST_SEEN * min(course.length, outing.odometer[-1]):
        return None
    points, located = _on_the_map(outing, rows, course)
    heading = np.gradient(bridged(outing.time, points))[rows]
    reach = OFF_CIRCUIT * (2 if outing.fix_interval > PHONE else 1)
    seen = course.outline.project(points[rows], heading, reach)
    if not located and seen.on.mean() < SAME_MAP:
        move = course.outline.mapping(points[rows], heading, _one_lap(outing, marks, course.length))
        points, heading = move(points), move(points[rows] + heading) - move(points[rows])
        seen = course.outline.project(points[rows], heading, reach)
    on = seen.on
    if on.sum() < 10 or (on.mean() < 0.7 and steps[on[1:]].sum() < 0.9 * course.length):
        if course.outline.project(points[rows], -heading, reach).on.mean() > 0.8:
            raise InputError(
                "The file goes along this context's course in the opposite direction. "
                "Post it to a context of its own."
            )
        raise InputError(f"The file's positions trace another circuit than this context's. {ELSEWHERE}")

    side = np.interp(outing.time, outing.time[rows], np.where(on, seen.left, 0))
    side[np.interp(outing.time, outing.time[rows], on) < 0.5] = np.inf
    side[np.isnan(points)] = np.nan
    rows, ahead = rows[on], (seen.unbiased_along() - outing.odometer[rows])[on]
    if course.closed:
        return [_trajectory(outing, rows, np.unwrap(ahead, period=course.length), side, slice(0, None))]
    # Within a run, place keeps pace with the odometer.
    jumps = np.flatnonzero(np.abs(np.diff(ahead)) > SAME_LINE + 0.05 * course.length) + 1
    return [
        _trajectory(
            outing, run, lead, side, outing.rows(*outing.when(outing.odometer[run[[0, -1]]] + [-200, 200]))
        )
        for run, lead in zip(np.split(rows, jumps), np.split(ahead, jumps), strict=True)
        if len(run) >= 10 and np.ptp(outing.odometer[run]) > course.length / 2
    ]


def _trajectory(outing: Outing, rows: Indexes, ahead: Array, side: Array, within: slice) -> Trajectory:
    # Lines gain or lose under a metre within seconds. Where position jitters more, speed knows better.
    time, driven = outing.time[rows], outing.odometer[rows]
    seconds = max(FIX_STEP, outing.fix_interval)
    jitter = median(np.abs(ahead - gaussian_filter1d(ahead, JITTER_TIME / seconds, mode="nearest")))
    ahead = smoothing_spline(time, ahead, 2, DRIFT, least_noise=min(0.2 + 2 * jitter**2, 5)).at(time)
    place = rising(outing.odometer[within] + np.interp(outing.odometer[within], driven, ahead))
    return Trajectory(within.start, place, side[within], place[rows - within.start], jitter)


def _on_the_map(outing: Outing, rows: Indexes, course: Course) -> tuple[Points, bool]:
    """The positions, and whether they are known to be on the outline's map."""
    assert outing.position is not None
    if outing.origin is None or course.line is None:
        return outing.position, False
    moved = to_metres(outing.origin.latitude, outing.origin.longitude, course.line)
    if np.abs(outing.position[rows] + moved).min() > course.length:
        raise InputError(
            f"The file is from another circuit, {abs(moved) / 1000:.0f} km from this context's. {ELSEWHERE}"
        )
    return np.asarray(outing.position + moved), True


def _one_lap(outing: Outing, marks: Marks, length: float) -> Points:
    assert outing.position is not None
    driven = outing.driven(outing.with_ends(marks.moments))
    index = np.argmin(np.abs(np.diff(driven) - length))
    grid = np.linspace(driven[index], driven[index + 1], CELLS, endpoint=False)
    return np.asarray(np.interp(grid, outing.odometer, bridged(outing.time, outing.position)))
