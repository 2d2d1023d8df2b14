"""Cut an outing that has no position to follow: at its own marks, or where it matches the course's line."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from sports.errors import InputError
from sports.racing.laps.course import CELLS, CONFIRMING, ELSEWHERE, SURELY_WHOLE, Course, ends_at_start_speed
from sports.racing.laps.marks import Marks
from sports.racing.laps.matching import SAME_CIRCUIT_ELSEWHERE, Match, cells_of, match
from sports.racing.laps.outing import FRACTION, Outing
from sports.racing.laps.reconciling import repaired
from sports.racing.laps.repeats import crossings
from sports.racing.laps.stretch import (
    LENGTH_TOLERANCE,
    SAME_LINE,
    SLACK,
    UNSURE,
    Placing,
    Span,
    Stretch,
    completed,
    most_missing,
)
from sports.signals import median

EXACT = 0.001  # of a lap: how closely an exact distance channel repeats the circuit's length
WHOLE = 0.003  # of a lap, that a match may miss a whole one by
CLOSE_MATCH = 0.9  # a similarity at which a match is surer than a mark


def cut_by_matching(outing: Outing, marks: Marks, course: Course) -> list[Stretch]:
    """The laps. Raises InputError if the outing is from another circuit."""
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
    """The laps between two marks that the match shows to be longer or shorter than a lap."""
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
    """The metres by which a lap's nearer end misses the line."""
    return float(min(found.place[0], found.place[-1] - course.length, key=abs))


def _lap(outing: Outing, span: Span, found: Match | None, marks: Marks, course: Course) -> Stretch:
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
    missing, reach = length - (found.place[-1] - found.place[0]), most_missing(length, outing.stride(end))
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
        lap, start=float(moved[0]) if at_start else start, end=float(moved[1]), note=completed(missing)
    )
