"""What one outing shows of its course, whatever other outings show: the mean of its quickest laps."""

from itertools import pairwise

import numpy as np

from sports.errors import InputError
from sports.layout import ContextSettings, Sketch, StartLine
from sports.racing.laps.averaging import Registered, mean_lap, register
from sports.racing.laps.course import (
    CELLS,
    LIKELY_WHOLE,
    MAYBE_WHOLE,
    SURELY_WHOLE,
    TRACES,
    Course,
    ends_at_start_speed,
)
from sports.racing.laps.marks import Marks, usual_length
from sports.racing.laps.outing import (
    FRACTION,
    LENGTH_TOLERANCE,
    SHORTEST_LAP,
    STANDSTILL,
    Outing,
    Span,
    most_missing,
    returns,
    runs_between,
    to_degrees,
    to_metres,
)
from sports.recording import Recording
from sports.signals import Points, bridged, cell_means

AVERAGED = 5  # laps
ON_PACE = 1.04  # of the quickest lap's pace
QUICKEST_LAP = 8.0  # s
LEAST_POSITION = 0.85  # of a lap, for it to show the outline
SAME_POINT = 5.0  # m between a start and a finish line that are one
FOR_A_RUN = (
    "If the course ends elsewhere than it starts, as a hill climb does, give the context a start and a "
    "finish line, or its length if the file is just one run."
)


def sketch_of(recording: Recording, outing: Outing, marks: Marks, settings: ContextSettings) -> Sketch:
    """Raises InputError if the outing holds no whole lap or run."""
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
        span for span in spans if outing.metres(*span) >= SHORTEST_LAP and span[1] - span[0] >= QUICKEST_LAP
    ]
    if closed and outing.position is not None:
        spans = [whole for span in spans if (whole := _closed(outing, span, marks))]
    if not spans:
        raise InputError(
            f"The file holds no whole lap: in {np.ptp(outing.time):.0f} s and {outing.odometer[-1]:.0f} m "
            "the car does not go from the start line round to it again. Send a file with at least one whole "
            f"lap. {FOR_A_RUN}"
        )
    spans = _usual(outing, spans, settings.length, closed)
    quickest = [span for span in spans if _pace(outing, span) < ON_PACE * _pace(outing, spans[0])]
    laps = [_lap(outing, span, closed, marked, marks.guessed) for span in quickest[:AVERAGED]]
    first, *others = sorted(laps, key=lambda lap: lap.points is None)
    if others or (start and first.line):
        alike = [found for lap in others if (found := register(lap, first))]
        first = mean_lap([Registered.itself(first), *alike], start)
    return first.sketch(len(spans))


def _spans(outing: Outing, marks: Marks, length: float | None) -> list[Span]:
    if len(marks.moments) > 1:
        return list(pairwise(marks.moments.tolist()))
    spans = list(pairwise(outing.with_ends(marks.moments).tolist()))
    shortest, *_, longest = sorted(2 * [outing.metres(*span) for span in spans])
    # Either side of a lone mark, only a lap and a stub or two equal laps are whole.
    whole = length or not 0.03 < shortest / longest < 0.99
    return spans if whole and outing.distance_channel != FRACTION else []


def _is_a_run(outing: Outing, spans: list[Span], marks: Marks, length: float | None) -> bool:
    """Whether a course ends elsewhere than it starts, where no finish line says so."""
    if outing.position is None:
        launched = [
            span for span in spans if outing.speed_at(span[0]) <= STANDSTILL < outing.speed_at(span[1])
        ]
        return bool(marks.signal and len(marks.moments) > 1 and launched) and all(
            outing.interruption(*span) for span in spans
        )
    if not length or any(_closed(outing, span, marks) for span in spans):
        return False
    # Part of a lap is none: the way from its end to its start makes up the stated length.
    points = bridged(outing.time, outing.position)
    gaps = [abs(np.diff(np.interp(span, outing.time, points))[0]) for span in spans]
    misses = [outing.metres(*span) - length for span in spans]
    return any(abs(miss) < abs(miss + gap) for miss, gap in zip(misses, gaps, strict=True))


def _closed(outing: Outing, span: Span, marks: Marks) -> Span | None:
    """The span up to where the car is back at its start. None if position shows that it is not."""
    assert outing.position is not None
    if marks.signal is None and len(marks.moments) > 1:
        return span  # position gave the marks
    reach = most_missing(outing.metres(*span), outing.stride(span[1]))
    again, _ = returns(
        outing, span[0], outing.rows(span[0], float(outing.when(outing.driven(span[1]) + reach)))
    )
    misses = np.abs(outing.driven(again) - outing.driven(span[1]))
    if misses.size and misses.min() < reach:
        return span[0], float(again[np.argmin(misses)])
    return span if np.isnan(np.interp(span, outing.time, outing.position)).any() else None


def _usual(outing: Outing, spans: list[Span], length: float | None, closed: bool) -> list[Span]:
    """The uninterrupted spans that have the course's length, the quickest first."""
    spans = spans if closed else [(outing.launch(start), end) for start, end in spans]
    faults = [outing.interruption(*span, flying=closed) for span in spans]
    whole = [span for span, fault in zip(spans, faults, strict=True) if fault is None]
    if not whole:
        remedy = f" {FOR_A_RUN}" if closed else ""
        raise InputError(f"No lap of the file can show this new context's circuit. {faults[0]}{remedy}")
    whole.sort(key=lambda span: _pace(outing, span))
    lengths = np.array([outing.metres(*span) for span in whole])
    usual = usual_length(lengths) if closed else lengths[0]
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
