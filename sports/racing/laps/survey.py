"""A course's layout, from the sketches of its uploads. The order in which they came plays no part."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sports.layout import Axis, ContextSettings, Layout, Sketch, surveyed
from sports.racing.laps.averaging import SAME_EXTENT, Registered, mean_lap, place_of, register
from sports.racing.laps.corners import find_corners
from sports.racing.laps.course import SURELY_WHOLE, Course
from sports.racing.laps.outing import LENGTH_TOLERANCE, SAME_LINE, SLACK, never_near, to_degrees
from sports.signals import sliding_correlation
from sports.spec import DISTANCE, DomainSpec

PART = 0.8  # the least correlation of speed between part of a lap and that part of another
SAME_SPEED = 0.08  # by which one driver's speed differs at one place from lap to lap
SAME_SCALE = 0.02  # by which two loggers' metres differ
CERTAIN = 0.98  # the share of a lap on an outline that leaves no room for another chicane


def survey(
    sketches: Sequence[Sketch], spec: DomainSpec, settings: ContextSettings, previous: Layout | None
) -> Layout:
    """Raises InputError if the stated start line is on none of the sketches."""
    held = None if previous is None else Course.of_layout(previous)
    kept = previous is not None and previous.fixed_segments
    sketched = [Course.of_sketch(sketch) for sketch in surveyed(sketches)]
    laps = _most_shown(_as_stated(sketched, settings), held)
    line = settings.start_line
    if kept and held and not line and all(one.lap.guessed_line for one in laps):
        # Segments that a user knows were laid out from that line, so no new guess moves it.
        course = replace(mean_lap(laps, held.line), guessed_line=True)
    else:
        course = mean_lap(laps, line)
    course = replace(course, length=settings.length or round(course.length, 1))
    points, finish = course.points, None
    if not course.closed and points is not None and course.line is not None:
        finish = settings.finish_line or to_degrees(complex(points[-1]), course.line)
    layout = Layout(
        axis=Axis(name=DISTANCE, unit="m", values=course.axis.tolist()),
        segments=find_corners(course),
        start_line=course.line,
        finish_line=finish,
        outline=None if points is None else [(point.real, point.imag) for point in points.round(2).tolist()],
        reference={name: values.round(3).tolist() for name, values in course.traces.items()},
        closed=course.closed,
        confirmed=course.wholeness == SURELY_WHOLE,
        guessed_line=course.guessed_line,
        fixed_segments=False,
    )
    return layout.with_segments(_carried_over(previous, course)) if previous and kept else layout


def agree(held: Layout, later: Layout) -> bool:
    """Whether laps would be cut at the same place, to the same length, and by no better means."""
    ours, theirs = Course.of_layout(held), Course.of_layout(later)
    gains = (ours.points is None and theirs.points is not None) or (not ours.line and theirs.line)
    if gains or ours.closed != theirs.closed or abs(theirs.length / ours.length - 1) > SAME_SCALE:
        return False
    if (found := register(theirs, ours)) is None:
        return False
    shift = (found.place[0] + ours.length / 2) % ours.length - ours.length / 2
    same_line = theirs.guessed_line or abs(shift) < SAME_LINE
    return bool(same_line and abs(found.covered - ours.length) < max(SLACK, 0.003 * ours.length))


def lies_on(sketch: Sketch, layout: Layout) -> bool:
    """Only position is certain: two circuits can be alike in length and in speed."""
    lap, course = Course.of_sketch(sketch), Course.of_layout(layout)
    if lap.points is None or course.points is None:
        return False
    found = register(lap, course)
    return found is not None and found.on_outline >= CERTAIN and abs(lap.length / course.length - 1) < 0.04


def _as_stated(laps: list[Course], settings: ContextSettings) -> list[Course]:
    if length := settings.length:
        laps = [lap for lap in laps if abs(lap.length / length - 1) <= LENGTH_TOLERANCE] or laps
    if line := settings.start_line:
        laps = [
            lap
            for lap in laps
            if lap.points is None or lap.line is None or place_of(line, lap.points, lap.line) is not None
        ]
    if not laps:
        raise never_near("start")
    return laps


def _most_shown(laps: list[Course], held: Course | None) -> list[Registered]:
    """The laps of the course that most uploads show, registered to the most typical of them."""
    groups: list[list[Registered]] = []
    while len(laps) >= max(map(len, groups), default=1):
        first = _typical(laps)
        found = [(lap, register(lap, first)) for lap in laps if lap is not first]
        groups.append([Registered.itself(first), *(one for _, one in found if one)])
        laps = [lap for lap, one in found if one is None]
    largest = [group for group in groups if len(group) == max(map(len, groups))]

    def claim(group: list[Registered]) -> tuple[bool, bool]:
        lap = group[0].lap
        whole = all(_more_whole(lap, other[0].lap) is not False for other in largest)
        return whole, held is not None and register(lap, held) is not None

    return largest[0] if len(largest) == 1 else max(largest, key=claim)


def _typical(laps: list[Course]) -> Course:
    """One with a map, of the extent that has most behind it. Of two that tie, the shorter was cut short."""

    def merit(lap: Course) -> tuple[bool, bool, float, float]:
        alike = [other.wholeness for other in laps if abs(other.length / lap.length - 1) < SAME_EXTENT]
        return lap.line is not None, lap.points is not None, round(sum(alike), 3), lap.length

    return max(laps, key=merit)


def _more_whole(lap: Course, other: Course) -> bool | None:
    """Where one holds the other: whether this is the lap, and the other is cut short or runs on."""
    short, long = sorted([lap, other], key=lambda one: one.length)
    if short.length > (1 - SAME_SCALE) * long.length:
        return None
    part = np.interp(np.arange(0, short.length, long.axis[1]), short.axis, short.traces["speed"])
    speed = long.cells["speed"]
    similarity = sliding_correlation(speed, part)
    if similarity.max() < PART:
        return None
    # What the longer holds besides is either the same lap again or the rest of the circuit.
    rest = np.arange(len(speed)) - np.argmax(similarity)
    outside = (rest < 0) | (rest >= len(part))
    repeats = np.abs(speed / part[rest % len(part)] - 1)[outside].mean() < SAME_SPEED
    return (lap is short) == bool(repeats or short.wholeness == SURELY_WHOLE)


def _carried_over(previous: Layout, course: Course) -> list[tuple[str, float]]:
    """The names and starts of its segments, at the same places of the track if the line has moved."""
    held = Course.of_layout(previous)
    names = [one.name for one in previous.segments]
    starts = np.array([one.start for one in previous.segments])
    if (found := register(held, course)) is not None:
        moved = np.interp(starts, held.axis, found.place)
        if np.abs((moved - starts + course.length / 2) % course.length - course.length / 2).max() > SAME_LINE:
            starts = (moved % course.length if course.closed else np.maximum(moved, 0)).round()
            # The line now parts one segment, whose name goes with the longer part.
            if course.closed and starts.min() > course.length - starts.max():
                starts[np.argmax(starts)] = 0
    by_start = {
        float(start): name for name, start in zip(names, starts, strict=True) if start < course.length
    }
    return [(name, start) for start, name in sorted(by_start.items())]
