"""Cut an outing at the course's line, and place each lap's rows on the course."""

from dataclasses import replace

from sports.errors import InputError
from sports.racing.laps.by_matching import cut_by_matching
from sports.racing.laps.by_position import cut_by_position
from sports.racing.laps.course import Course
from sports.racing.laps.marks import Marks
from sports.racing.laps.outing import Outing
from sports.racing.laps.stretch import SHORTEST_LAP, Stretch

SHORTEST_STUB = 0.5  # s of a neighbouring lap that are worth listing
STATED_TIME = 1.5  # samples by which a lap may differ from the time that the file states for it


def cut(outing: Outing, marks: Marks, course: Course, best_time: float | None) -> list[Stretch]:
    """Every stretch of the outing, in order. Raises InputError if none is a whole lap of this course."""
    laps = None
    if outing.position is not None and course.points is not None:
        laps = cut_by_position(outing, marks, course)
    if laps is None:
        laps = cut_by_matching(outing, marks, course)
    if not any(lap.placing for lap in laps):
        raise InputError(next((lap.fault for lap in laps if lap.fault), _no_lap(outing, marks, course)))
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
    """An export often stops a sample short of the lap time in its header."""
    best = min((lap for lap in laps if lap.placing), key=lambda lap: abs(lap.end - lap.start - seconds))
    if abs(best.end - best.start - seconds) > STATED_TIME * outing.interval:
        return laps
    return [replace(lap, end=lap.start + seconds) if lap is best else lap for lap in laps]


def _with_the_rest(outing: Outing, laps: list[Stretch]) -> list[Stretch]:
    """The laps, and what lies before, between and after them."""
    first, last = outing.ends
    stretches, reached, stub = [], first, max(1.5 * outing.interval, SHORTEST_STUB)
    for lap in laps:
        between = outing.metres(reached, lap.start) > SHORTEST_LAP
        if between or (reached == first and lap.start > first + stub):
            stretches.append(Stretch(reached, lap.start))
        stretches.append(lap)
        reached = lap.end
    return [*stretches, Stretch(reached, last)] if reached < last - stub else stretches
