"""Surveys a course: sketches it from each outing, and averages the sketches into a layout.

A sketch is the mean of one outing's quickest laps, and depends on no other outing. A survey registers the
sketches to each other, takes the course that most of them show, and averages those. The order in which the
sketches are given plays no part. Laps are then cut by the layout and aligned to it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.ndimage import gaussian_filter1d

from sports import InputError
from sports.layout import Axis, ContextSettings, Layout, Sketch, StartLine, surveyed
from sports.racing.laps.course import (
    CELLS,
    CONFIRMING,
    LIKELY_WHOLE,
    MAYBE_WHOLE,
    MIN_GAIN,
    OFF_CIRCUIT,
    SURELY_WHOLE,
    TRACES,
    Course,
    Departure,
    Projection,
    departure,
    ends_at_start_speed,
    find_corners,
    flipped,
    is_skipped_bend,
    length_outliers,
    missed_corner,
)
from sports.racing.laps.locate import match
from sports.racing.laps.marks import Marks, usual_length
from sports.racing.laps.outing import (
    FRACTION,
    FURTHEST_LINE,
    LENGTH_TOLERANCE,
    MIN_LAP_LENGTH,
    SAME_LINE,
    SLACK,
    STANDSTILL,
    Outing,
    Span,
    max_missing_length,
    never_near,
    returns,
    runs_between,
    to_degrees,
    to_metres,
)
from sports.signals import (
    Array,
    Channels,
    Points,
    at_shares,
    bridged,
    cell_means,
    median,
    sliding_correlation,
)
from sports.spec import DISTANCE, DomainSpec
from sports.trial import Recording

PART = 0.8  # the least correlation of speed between part of a lap and that part of another
SAME_SPEED = 0.08  # by which one driver's speed differs at one place from lap to lap
SAME_SCALE = 0.02  # by which two loggers' metres differ
CERTAIN = 0.98  # the share of a lap on an outline that leaves no room for another chicane
SAME_EXTENT = 0.005  # of a lap, within which two are both whole or both cut short
ON_OUTLINE = 0.9  # the least share of a lap that lies on the outline of its course
MOST_OF_LAP = 0.8  # the least share of its course that a lap with a cut still covers
AVERAGED = 5  # laps
ON_PACE = 1.04  # of the quickest lap's pace
QUICKEST_LAP = 8.0  # s
LEAST_POSITION = 0.85  # of a lap, for it to show the outline
OFF_PACE = 1.18  # of the median pace: a slower lap may have come through the pit lane
LEAST_HONEST = 0.2  # of an outing's laps, for their longer way to show that the others cut the course
SAME_POINT = 5.0  # m between a start and a finish line that are one
FOR_A_RUN = (
    "If the course ends elsewhere than it starts, as a hill climb does, give the context a start and a "
    "finish line, or its length if the file is just one run."
)


@dataclass(frozen=True)
class Registered:
    lap: Course
    place: Array  # of each of its points, along the lap that it was registered to
    points: Points | None  # on that lap's map, less `bias`
    bias: complex = 0
    on_outline: float = 0.0

    @classmethod
    def itself(cls, lap: Course) -> "Registered":
        return cls(lap, lap.axis, lap.points, on_outline=1.0)

    @property
    def covered(self) -> float:
        return float(self.place[-1] - self.place[0])


def survey(
    sketches: Sequence[Sketch], spec: DomainSpec, settings: ContextSettings, previous: Layout | None
) -> Layout:
    """Average several files' estimates of a course (`sketches`) into one layout, and return it.

    Only the sketches that show the same course as the majority are used. The `previous` layout breaks a tie
    between two courses, and its start line is kept if the sketches only guess one. Raises InputError if no
    sketch passes the start line in `settings`.
    """
    held = None if previous is None else Course.of_layout(previous)
    sketched = [Course.of_sketch(sketch) for sketch in surveyed(sketches)]
    laps = _majority_course(_as_stated(sketched, settings), held)
    line = settings.start_line
    if held and not line and all(one.lap.guessed_line for one in laps):
        course = replace(mean_lap(laps, held.line), guessed_line=True)
    else:
        course = mean_lap(laps, line)
    course = replace(course, length=settings.length or round(course.length, 1))
    points, finish = course.points, None
    if not course.closed and points is not None and course.line is not None:
        finish = settings.finish_line or to_degrees(complex(points[-1]), course.line)
    return Layout(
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


def agree(held: Layout, later: Layout) -> bool:
    """Whether the layout in use, `held`, can be kept because a `later` survey has the same line and length.

    It is also False if only the later one has an outline or a start line's coordinates, which cut laps
    better.
    """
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
    """Whether a sketch's positions lie on the layout's outline. False if either has no positions, because two
    circuits can be alike in length and speed.
    """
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


def _majority_course(laps: list[Course], held: Course | None) -> list[Registered]:
    """Group the laps by the course that they show, and return the largest group.

    Each lap of the group is aligned to the group's most typical lap, which comes first. The course in use,
    `held`, helps to break a tie.
    """
    groups: list[list[Registered]] = []
    while len(laps) >= max(map(len, groups), default=1):
        first = _typical(laps)
        found = [(lap, register(lap, first)) for lap in laps if lap is not first]
        groups.append([Registered.itself(first), *(one for _, one in found if one)])
        laps = [lap for lap, one in found if one is None]
    largest = [group for group in groups if len(group) == max(map(len, groups))]

    def claim(group: list[Registered]) -> tuple[bool, bool, bool]:
        lap = group[0].lap
        whole = all(_more_whole(lap, other[0].lap) is not False for other in largest)
        # A path that only one lap takes may be a cut, so of two on one circuit the longer is the course.
        rivals = [other[0].lap for other in largest if other is not group]
        lone = sum(one.lap.laps for one in group) == 1 and any(_cuts(lap, rival) for rival in rivals)
        return not lone, whole, held is not None and register(lap, held) is not None

    return largest[0] if len(largest) == 1 else max(largest, key=claim)


def _cuts(lap: Course, other: Course) -> bool:
    """Whether `lap` is on the same circuit as `other`, but takes a shorter route."""
    if lap.points is None or other.points is None or not MOST_OF_LAP < lap.length / other.length < 1:
        return False
    return lap.closed and other.closed and bool(_projected(lap, other)[1].on.mean() > MOST_OF_LAP)


def _projected(lap: Course, onto: Course) -> tuple[Points, Projection]:
    """Return `lap`'s points in the map coordinates of `onto`, and their projection onto its outline."""
    assert lap.points is not None
    if lap.line is not None and onto.line is not None:
        points = lap.points + to_metres(lap.line.latitude, lap.line.longitude, onto.line)
    else:
        points = onto.outline.mapping(lap.points, np.gradient(lap.points), lap.points[:-1])(lap.points)
    return points, onto.outline.project(points, np.gradient(points))


def _typical(laps: list[Course]) -> Course:
    """Return the lap that is best suited as the reference to which the other laps are aligned.

    A lap with positions is preferred, then one whose length the most others share, and then the longest.
    """

    def merit(lap: Course) -> tuple[bool, bool, float, float]:
        alike = [other.wholeness for other in laps if abs(other.length / lap.length - 1) < SAME_EXTENT]
        return lap.line is not None, lap.points is not None, round(sum(alike), 3), lap.length

    return max(laps, key=merit)


def _more_whole(lap: Course, other: Course) -> bool | None:
    """Of two estimates of a course that differ in length, return whether `lap` is the one of exactly one lap.

    The wrong one is either truncated or runs on into the next lap. Returns None unless the shorter one's
    speed trace is part of the longer one's.
    """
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


def carry_segments(anchor: Layout, layout: Layout) -> Layout | None:
    """Return `layout` with the segments of an older layout, `anchor`, at the same places on the track.

    The two may have different start lines. Returns None if they are of different courses. An automatic name,
    such as "Corner at 420 m", is updated to the corner's new distance.
    """
    held, course = Course.of_layout(anchor), Course.of_layout(layout)
    if (found := _register_anchor(held, course)) is None:
        return None
    names = [segment.name for segment in anchor.segments]
    saved = np.array([segment.start for segment in anchor.segments])
    starts = np.interp(saved, held.axis, found.place).round()
    if np.abs((starts - saved + course.length / 2) % course.length - course.length / 2).max() < SLACK:
        # No place is known better than that, so the user's own numbers stay.
        return layout.with_spaced_segments(list(zip(names, saved, strict=True)))
    for index, name in enumerate(names):
        if automatic := re.fullmatch(r"Corner at (\d+(\.\d)?) m", name):
            apex = np.interp(float(automatic[1]), held.axis, found.place) % course.length
            renamed = [f"Corner at {round(apex, -1):.0f} m", f"Corner at {apex:.1f} m"]
            names[index] = next((new for new in renamed if new not in names), name)
    if course.closed:
        starts %= course.length
        # The line divides one segment, whose name goes with the part that holds more of its corner.
        slowness = course.traces["speed"].max() - course.traces["speed"]
        if slowness[course.axis < starts.min()].sum() > slowness[course.axis >= starts.max()].sum():
            starts[np.argmax(starts)] = 0
    order = np.argsort(starts, kind="stable")
    return layout.with_spaced_segments([(names[index], starts[index]) for index in order])


def locate_spans(anchor: Layout, layout: Layout, spans: Sequence[tuple[float, float]]) -> list[float] | None:
    """Return the distance on `layout` of the corner within each span of `anchor`, an earlier layout.

    Returns None if the layouts are of different courses. A span also holds a straight, which a later survey
    may give to another corner, so the corner is found as a mean that gives slower points more weight.
    """
    held, course = Course.of_layout(anchor), Course.of_layout(layout)
    if (found := _register_anchor(held, course)) is None:
        return None
    corners = []
    for start, end in spans:
        points = np.linspace(start, end, 41)[1:-1]
        speed = np.interp(points, held.axis, held.traces["speed"])
        corners.append(np.average(points, weights=(speed.max() - speed) ** 2 + 1))
    places = np.interp(corners, held.axis, found.place)
    return list((places % course.length if course.closed else places).tolist())


def _register_anchor(held: Course, course: Course) -> Registered | None:
    """Align an earlier layout, `held`, to a later one, `course`. Return None if they do not match.

    A failed match is tried again with the later length, because the earlier one may have been in the wrong
    unit.
    """
    return register(held, course) or register(replace(held, length=course.length), course)


def register(lap: Course, onto: Course) -> Registered | None:
    """Align `lap` to `onto`, and return the distance along `onto` of each of its points.

    Returns None if they are of different circuits, or if either takes a short cut that the other does not.
    """
    found, departed = _compared(lap, onto)
    return None if departed else found


def _compared(lap: Course, onto: Course) -> tuple[Registered | None, Departure | None]:
    """Return `lap` aligned to `onto`, or None for another circuit, and where their paths diverge, or None."""
    if abs(lap.length / onto.length - 1) > LENGTH_TOLERANCE:
        return None, None
    shares = lap.axis / lap.length
    if lap.points is None or onto.points is None:
        found = match(lap.cells, lap.length, onto)
        return Registered(lap, found.at(shares), None) if found.fits else None, None
    points, seen = _projected(lap, onto)
    if lap.closed != onto.closed or seen.on.mean() < ON_OUTLINE:
        return None, None
    ahead = (seen.unbiased_along() - shares * onto.length)[seen.on]
    ahead = np.interp(shares, shares[seen.on], np.unwrap(ahead, period=onto.length) if onto.closed else ahead)
    if onto.closed:
        ahead = gaussian_filter1d(ahead[:-1], 2, mode="wrap")[np.arange(len(ahead)) % (len(ahead) - 1)]
    elif np.abs(ahead[[0, -1]]).max() > FURTHEST_LINE:
        return None, None
    place = np.maximum.accumulate(shares * onto.length + ahead)
    bias = seen.bias()
    side = np.where(seen.on, seen.left - (bias * seen.normal.conj()).real, OFF_CIRCUIT)
    # The lap's own points serve as the axis, so that it does not matter where on the course it starts.
    usual = np.interp(place, onto.axis, onto.traces["speed"], period=onto.length if onto.closed else None)
    speed, usual = np.maximum([lap.traces["speed"], usual], 0.1)
    departed = departure(place, side, lap.axis, speed, usual, either_way=True)
    return Registered(lap, place, points - bias, bias, float(seen.on.mean())), departed


def mean_lap(laps: list[Registered], line: StartLine | None) -> Course:
    """Return the `Course` whose path and traces are the average of several aligned laps.

    All the laps are aligned to the first. The course starts at `line` if that is on its path, and otherwise
    where most of the laps start.
    """
    first = laps[0].lap
    whole = [one for one in laps if abs(one.covered - first.length) < max(SAME_EXTENT * first.length, SLACK)]
    # Of two that differ, the shorter is more likely cut short than the longer is to overlap itself.
    covered = sorted(one.covered for one in whole if one.points is not None or first.points is None)
    period = covered[len(covered) // 2]
    start, guessed = _usual_start(whole, period)
    shares = first.axis / first.length

    def along(one: Registered, values: Array) -> Array:
        places, margin = start + shares * period, period / len(shares)
        if first.closed:
            outside = (places < one.place[0] - 1e-6) | (places > one.place[-1] + 1e-6)
            places = np.where(outside, one.place[0] + (places - one.place[0]) % period, places)
        inside = (places > one.place[0] - margin) & (places < one.place[-1] + margin)
        return np.where(inside, np.interp(places, one.place, values), np.nan)

    def outline() -> Points:
        mapped = [(along(one, one.points), one.bias) for one in laps if one.points is not None]  # type: ignore[arg-type]
        tracks = np.array([points for points, _ in mapped])
        north = np.where(np.isnan(tracks), np.nan, tracks.imag)
        mean = _trimmed_mean(tracks.real) + 1j * _trimmed_mean(north)
        return np.asarray(mean + np.mean([bias for _, bias in mapped]))

    points, origin = None if first.points is None else outline(), first.line
    if points is not None and origin is not None:
        if line is not None and (past := place_of(line, points, origin)) is not None:
            start, guessed = start + past * period * first.closed, False
            points = outline()
        else:
            line = to_degrees(complex(points[0]), origin)
        points, origin = points - to_metres(line.latitude, line.longitude, origin), line
    traces = _mean_traces(
        [{name: along(one, values) for name, values in one.lap.traces.items()} for one in laps]
    )
    scale = median(np.array([one.lap.length / one.covered for one in whole]))
    wholeness = SURELY_WHOLE if len(whole) >= CONFIRMING else max(one.lap.wholeness for one in whole)
    return replace(
        first,
        length=period * scale,
        traces=traces,
        points=points,
        line=origin,
        wholeness=wholeness,
        guessed_line=guessed,
    )


def place_of(line: StartLine, points: Points, origin: StartLine) -> float | None:
    """Return the fraction of the way along an outline at which it passes a line, or None if it does not."""
    fine = np.linspace(0, 1, 100 * len(points))
    track = at_shares(points, fine)
    gaps = np.abs(track - to_metres(line.latitude, line.longitude, origin))
    return float(fine[np.argmin(gaps)]) if gaps.min() < FURTHEST_LINE else None


def _usual_start(laps: list[Registered], period: float) -> tuple[float, bool]:
    """Return the position at which most laps start, and whether it is a guess.

    Laps whose start line was guessed are used only if no lap has a known one.
    """
    known = [one for one in laps if not one.lap.guessed_line]
    starts = np.array([one.place[0] for one in known or laps])
    apart = (starts - starts[:, None] + period / 2) % period - period / 2
    near = np.abs(apart) < SAME_LINE
    best = int(np.argmax(near.sum(axis=1)))
    return float(starts[best]) + median(apart[best, near[best]]), not known


def _mean_traces(laps: list[Channels]) -> Channels:
    """Average the laps' traces, using the majority's sign for left and right.

    A channel that only one of several laps has is left out.
    """
    reference = {name: values for lap in reversed(laps) for name, values in lap.items()}
    flips = [flipped(lap, reference) for lap in laps]
    means = {}
    for name in TRACES:
        having = [
            (lap[name], -1 if name in flip else 1)
            for lap, flip in zip(laps, flips, strict=True)
            if name in lap
        ]
        if len(having) >= min(len(laps), 2) and (name != "lateral_offset" or 2 * len(having) >= len(laps)):
            usual = -1 if sum(sign for _, sign in having) < 0 else 1
            means[name] = usual * _trimmed_mean(np.array([sign * values for values, sign in having]))
    return means


def _trimmed_mean(rows: Array) -> Array:
    """Return the mean of the middle half of the rows at each point. Unlike a median, it blends
    several laps.
    """
    ordered, counts = np.sort(rows, axis=0), np.isfinite(rows).sum(axis=0)
    ranks = np.arange(len(rows))[:, None]
    middle = (ranks >= counts // 4) & (ranks < counts - counts // 4)
    means = ordered.sum(axis=0, where=middle) / np.where(counts, middle.sum(axis=0), np.nan)
    return bridged(np.arange(len(means), dtype=float), means)


def sketch_of(recording: Recording, outing: Outing, marks: Marks, settings: ContextSettings) -> Sketch:
    """Estimate the course from one outing by averaging its quickest laps, and return that `Sketch`.

    Raises InputError if the outing has no whole lap or point-to-point run.
    """
    start = settings.start_line or (None if marks.timed and marks.closed else recording.start_line)
    finish = settings.finish_line or recording.finish_line
    if start and finish and abs(to_metres(finish.latitude, finish.longitude, start)) < SAME_POINT:
        finish = None
    if start and finish and outing.origin is not None:
        spans, marked, closed = runs_between(outing, start, finish), True, False
    else:
        spans, marked = _spans(outing, marks, settings.length), len(marks.moments) > 1
        stated_finish = finish and settings.finish_line
        closed = marks.closed and not stated_finish and not _is_a_run(outing, spans, marks, settings.length)
    spans = [
        span for span in spans if outing.metres(*span) >= MIN_LAP_LENGTH and span[1] - span[0] >= QUICKEST_LAP
    ]
    if closed and outing.position is not None:
        spans = [whole for span in spans if (whole := _ended_at_start(outing, span, marks))]
    if not spans:
        raise InputError(
            f"The file holds no whole lap: in {np.ptp(outing.time):.0f} s and {outing.odometer[-1]:.0f} m "
            "the car does not go from the start line round to it again. Send a file with at least one whole "
            f"lap. {FOR_A_RUN}"
        )
    unmarked = closed and outing.position is None and not marks.moments.size
    if unmarked and (fault := outing.interruption(*spans[0])):
        raise InputError(
            "The file has no position and marks no line, and its speed, at "
            f"{1 / outing.interval:.0f} Hz, does not repeat closely enough to show laps. Nor is it one lap. "
            f"{fault} Export it with position or a lap counter. {FOR_A_RUN}"
        )
    every, spans = spans, _usable_spans(outing, spans, settings.length, closed)
    laps = [_lap(outing, span, closed, marked, marks.guessed) for span in spans[: 2 * AVERAGED - 1]]
    laps = _on_usual_path(outing, spans[: len(laps)], laps)
    if closed and laps[0].points is not None:
        sound = [span for span in (spans if settings.length else every) if not outing.interruption(*span)]
        longer = [span for span in sound if outing.metres(*span) > laps[0].length + MIN_GAIN]
        longer = sorted(longer, key=lambda span: _pace(outing, span))[: 2 * AVERAGED - 1]
        rivals = {span: _lap(outing, span, closed, marked, marks.guessed) for span in longer}
        honest = [span for span, lap in rivals.items() if _drives_skipped_bend(lap, laps[0])]
        if len(honest) >= min(LEAST_HONEST * len(sound), AVERAGED):
            spans, laps = honest, _on_usual_path(outing, honest, [rivals[span] for span in honest])
    first, *others = sorted(laps, key=lambda lap: lap.points is None)
    if others or (start and first.line):
        alike = [found for lap in others if (found := register(lap, first))]
        first = mean_lap([Registered.itself(first), *alike], start)
    return first.sketch(len(spans))


def _on_usual_path(outing: Outing, spans: list[Span], laps: list[Course]) -> list[Course]:
    """Return the few quickest laps that follow the same path as the lap of median length.

    `laps` is sorted with the quickest first. The path is checked because a lap may be quick only through
    cutting the course.
    """
    lengths = np.array([outing.rolled_between(*span) for span in spans])
    typical = laps[np.argsort(lengths)[len(laps) // 2]]
    speed = np.maximum(np.median([lap.traces["speed"] for lap in laps], axis=0), 0.1)

    def is_usual(lap: Course, excess: float) -> bool:
        if lap.points is not None and typical.points is not None:
            return lap is typical or register(lap, typical) is not None
        return not excess and (len(laps) < CONFIRMING or missed_corner(lap.traces["speed"], speed) is None)

    judged = zip(spans, laps, length_outliers(lengths, outing.stride(spans[0][0])), strict=True)
    usual = [(_pace(outing, span), lap) for span, lap, excess in judged if is_usual(lap, excess)]
    return [lap for pace, lap in usual if pace < ON_PACE * usual[0][0]][:AVERAGED] or [typical]


def _drives_skipped_bend(lap: Course, usual: Course) -> bool:
    """Whether `lap` corners at racing speed through a bend that the `usual` lap cuts straight across."""
    found, departed = _compared(lap, usual)
    return bool(found and departed and is_skipped_bend(lap, usual, found.place, departed))


def _spans(outing: Outing, marks: Marks, length: float | None) -> list[Span]:
    if len(marks.moments) > 1:
        return list(pairwise(marks.moments.tolist()))
    spans = list(pairwise(outing.with_ends(marks.moments).tolist()))
    shortest, *_, longest = sorted(2 * [outing.metres(*span) for span in spans])
    # Either side of a lone mark, only a lap and a stub or two equal laps are whole.
    whole = length or not 0.03 < shortest / longest < 0.99
    return spans if whole and outing.distance_channel != FRACTION else []


def _is_a_run(outing: Outing, spans: list[Span], marks: Marks, length: float | None) -> bool:
    """Whether an outing is on a point-to-point course, such as a hill climb, although no finish is stated."""
    if outing.position is None:
        launched = [
            span for span in spans if outing.speed_at(span[0]) <= STANDSTILL < outing.speed_at(span[1])
        ]
        return bool(marks.signal and len(marks.moments) > 1 and launched) and all(
            outing.interruption(*span) for span in spans
        )
    if not length or any(_ended_at_start(outing, span, marks) for span in spans):
        return False
    # Part of a lap is none: the way from its end to its start makes up the stated length.
    points = bridged(outing.time, outing.position)
    gaps = [abs(np.diff(np.interp(span, outing.time, points))[0]) for span in spans]
    misses = [outing.metres(*span) - length for span in spans]
    return any(abs(miss) < abs(miss + gap) for miss, gap in zip(misses, gaps, strict=True))


def _ended_at_start(outing: Outing, span: Span, marks: Marks) -> Span | None:
    """Return a lap's (start, end) times, with the end moved to when the car is back at its start position.

    Returns None if the car's position shows that it does not get back there.
    """
    assert outing.position is not None
    if marks.signal is None and len(marks.moments) > 1:
        return span  # position gave the marks
    reach = max_missing_length(outing.metres(*span), outing.stride(span[1]))
    again, _ = returns(
        outing, span[0], outing.rows(span[0], float(outing.when(outing.driven(span[1]) + reach)))
    )
    misses = np.abs(outing.driven(again) - outing.driven(span[1]))
    if misses.size and misses.min() < reach:
        return span[0], float(again[np.argmin(misses)])
    return span if np.isnan(np.interp(span, outing.time, outing.position)).any() else None


def _usable_spans(outing: Outing, spans: list[Span], length: float | None, closed: bool) -> list[Span]:
    """Return the uninterrupted spans that have the course's length, the quickest first."""
    spans = spans if closed else [(outing.launch(start), end) for start, end in spans]
    faults = [outing.interruption(*span, flying=closed) for span in spans]
    whole = [span for span, fault in zip(spans, faults, strict=True) if fault is None]
    if not whole:
        remedy = f" {FOR_A_RUN}" if closed else ""
        raise InputError(f"No lap of the file can show this new context's circuit. {faults[0]}{remedy}")
    whole.sort(key=lambda span: _pace(outing, span))
    lengths = np.array([outing.metres(*span) for span in whole])
    paces = np.array([_pace(outing, span) for span in whole])
    usual = usual_length(lengths[paces < OFF_PACE * median(paces)]) if closed else lengths[0]
    misses = np.abs(lengths / (length or usual) - 1)
    if misses.min() > LENGTH_TOLERANCE:
        raise InputError(
            f"The file's laps are {usual:.0f} m long, and this context's length is set to {length:.0f} m. "
            "Send whole laps of this circuit, or correct the context's length."
        )
    return [span for span, miss in zip(whole, misses, strict=True) if miss < misses.min() + 0.015]


def _pace(outing: Outing, span: Span) -> float:
    return (span[1] - span[0]) / outing.metres(*span)


def _lap(outing: Outing, span: Span, closed: bool, marked: bool, guessed: bool) -> Course:
    rows, (first, last) = outing.rows(*span), outing.driven(span)
    place, length = outing.odometer[rows] - first, float(last - first)
    axis = np.arange(CELLS + 1) * length / CELLS
    known = {name: outing.channels[name][rows] for name in TRACES if name in outing.channels}
    means = cell_means(place, known | {"speed": outing.speed[rows]}, np.r_[0, axis[1:] - axis[1] / 2, length])
    traces = {name: bridged(axis, one) for name, one in means.items() if np.isfinite(one).mean() > 0.5}
    points: Points | None = None
    line: StartLine | None = None
    if outing.position is not None and (seen := np.isfinite(outing.position[rows])).mean() > LEAST_POSITION:
        place, track = place[seen], outing.position[rows][seen]
        if closed:
            inside = place < place[0] + length - 1
            place = np.concatenate([[place[inside][-1] - length], place[inside], [place[0] + length]])
            track = np.concatenate([track[inside][-1:], track[inside], track[:1]])
        points = np.interp(axis, place, track)
        if outing.origin is not None:
            line, points = to_degrees(complex(points[0]), outing.origin), points - points[0]
    proven = marked or (closed and points is not None)
    wholeness = (
        SURELY_WHOLE
        if proven
        else LIKELY_WHOLE
        if closed and ends_at_start_speed(outing.speed[rows])
        else MAYBE_WHOLE
    )
    return Course(length, traces, points, line, closed, wholeness, guessed)
