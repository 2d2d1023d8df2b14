"""Implements `Sport` for racing, and is the place to start reading this package.

`reading` turns an upload into a recording, and `read_laps` takes that through the modules of `laps`:

    recording -> clean -> marks -> cut (with locate) -> align -> validate -> measure -> trials

A recording that comes with no layout is first sketched, and read against the survey of its own sketch.
An outing's whole laps are aligned together, laid end to end in one array.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from sports import InputError
from sports.layout import ContextSettings, Layout
from sports.racing.facts.reader import brief_movements
from sports.racing.laps.clean import bias_differs, clean
from sports.racing.laps.course import CORNERING, CURVATURE, OFF_CIRCUIT, SURELY_WHOLE, Course, flipped
from sports.racing.laps.cut import cut
from sports.racing.laps.marks import Marks, find_marks
from sports.racing.laps.outing import SLACK, STANDSTILL, Outing, Placing, Stretch, max_missing_length
from sports.racing.laps.survey import (
    SAME_SCALE,
    agree,
    carry_segments,
    lies_on,
    locate_spans,
    sketch_of,
    survey,
)
from sports.racing.laps.validate import Lap, clock_drifts, same_lap, validate
from sports.racing.metrics import QUICK_MOVEMENTS, measure, measure_laps
from sports.racing.reading import read_recording
from sports.signals import Array, Channels, Indexes, bridged, cell_means
from sports.spec import DISTANCE, DURATION, TIME, DomainSpec
from sports.trial import Condition, ParsedTrial, Reading, ReadOptions, Recording, seen

TIMING_TOLERANCE = 0.05
"""The fraction by which a stated lap time, which may be the official one, may differ from the logger's."""
SAME_DURATION = 2e-4  # s: stored samples are rounded

OFFSET = "lateral_offset"
GEAR = "gear"
# Aligned for `validate` alone, and named so that no channel of a domain can collide with them.
ROLLED, SIDE = " rolled", " side"


class Racing:
    survey = staticmethod(survey)
    agree = staticmethod(agree)
    lies_on = staticmethod(lies_on)
    carry_segments = staticmethod(carry_segments)
    locate_spans = staticmethod(locate_spans)
    measure = staticmethod(measure)
    same = staticmethod(same_lap)

    def read(
        self,
        data: bytes,
        spec: DomainSpec,
        settings: ContextSettings,
        layout: Layout | None,
        options: ReadOptions,
        with_sketch: bool = False,
    ) -> Reading:
        recording = read_recording(data, spec, options)
        reading = read_laps(recording, spec, settings, layout, with_sketch)
        return replace(
            reading, trials=[_with_stated_metrics(trial, recording.metrics) for trial in reading.trials]
        )

    def realign(
        self, trials: Sequence[ParsedTrial], recorded: Collection[str], spec: DomainSpec, layout: Layout
    ) -> list[Channels] | None:
        """Align a stored lap to a new layout from its samples, and return its channels in a list of one.

        This works only for a file that holds exactly one lap. Otherwise it returns None, and the caller cuts
        the file again, because finding the new start line needs the rows on both sides of it.
        """
        lap, *others = trials
        duration = lap.samples[TIME][-1]
        if others or abs(lap.metrics[DURATION] - duration) > SAME_DURATION:
            return None
        channels = {name: series for name in {*recorded} - {TIME} if (series := seen(lap.samples, name))}
        recording = Recording("stored", channels, end=duration, single_trial=True)
        again, *others = read_laps(recording, spec, ContextSettings(), layout).trials
        is_same = again.skipped == lap.skipped and abs(again.metrics[DURATION] - duration) < SAME_DURATION
        return [again.aligned] if is_same and not others else None


def _with_stated_metrics(trial: ParsedTrial, given: dict[str, float]) -> ParsedTrial:
    """Add the upload's own metrics to a lap. Raises InputError if its stated duration contradicts
    the clock.
    """
    measured = trial.metrics[DURATION]
    if not trial.skipped and abs(given.get(DURATION, measured) - measured) > TIMING_TOLERANCE * measured:
        raise InputError(
            f"The metric duration is {given[DURATION]:g} s, but the lap's own clock says {measured:.3f} s. "
            "Give it in seconds, or leave it out."
        )
    return replace(trial, metrics=trial.metrics | given)


def read_laps(
    recording: Recording,
    spec: DomainSpec,
    settings: ContextSettings,
    given: Layout | None,
    with_sketch: bool = False,
) -> Reading:
    """Cut a recording into validated and measured laps that are aligned to the layout `given`.

    If `given` is None, a layout is surveyed from this recording. Raises InputError if there is no whole lap.
    """
    outing, layout, sketch = clean(recording, spec), given, None
    marks = find_marks(recording, outing, settings.length if given is None else given.axis.values[-1])
    if layout is None:
        sketch = sketch_of(recording, outing, marks, settings)
        layout = survey([sketch], spec, settings, None)
        marks = find_marks(recording, outing, layout.axis.values[-1])
    elif with_sketch:
        with suppress(InputError):  # the layout may find laps that the file alone does not show
            sketch = sketch_of(recording, outing, find_marks(recording, outing, settings.length), settings)
    course = Course.of_layout(layout)
    stretches = cut(outing, marks, course, recording.best_lap_time)
    trials, repairs = _to_trials(outing, stretches, course, spec, recording.conditions.get("surface"))
    notes = [*outing.notes, *marks.notes, *repairs, *_assumptions(outing, marks, stretches, course)]
    usable = any(trial.skipped is None for trial in trials)
    reading = recording.reading(trials, layout if usable else given, notes)
    return replace(reading, sketch=sketch, sketch_deferred=given is not None)


def _assumptions(outing: Outing, marks: Marks, stretches: list[Stretch], course: Course) -> list[str]:
    """Return a note for each thing that the file does not show, and that had to be assumed or left out."""
    notes = [
        f"{QUICK_MOVEMENTS[name][0]} was left out: {name} is logged too slowly to show quick movements."
        for name in outing.undersampled
    ]
    if marks.guessed and outing.position is None:
        notes.append("The file marks no line, so its laps were found by how its speed repeats.")
    if course.guessed_line and len(stretches) > 1:
        remedy = " Set the context's start line to correct that." if course.line else ""
        notes.append(
            "Nothing shows where the start line is, so laps run from a place of our choosing, and their "
            f"times differ a little from the official ones.{remedy}"
        )
    if course.wholeness < SURELY_WHOLE:
        driven = next(outing.metres(lap.start, lap.end) for lap in stretches if lap.placing)
        if abs(driven / course.length - 1) > SAME_SCALE:
            notes.append(
                f"By its own speed the file's lap is {driven:.0f} m long, and the context's is "
                f"{course.length:.0f} m. It is taken as whole until more uploads show which is right."
            )
    return notes


def _to_trials(
    outing: Outing, stretches: list[Stretch], course: Course, spec: DomainSpec, surface: Condition | None
) -> tuple[list[ParsedTrial], list[str]]:
    """Align, validate and measure an outing's laps and partial laps. Return a trial for each, and notes.

    The notes report repairs and assumptions. A stretch that does not count becomes a skipped trial.
    """
    whole = {index: one for index, one in enumerate(stretches) if one.placing}
    aligned = dict(zip(whole, _align(outing, list(whole.values()), course, spec), strict=True))
    drifts = clock_drifts(outing, stretches)
    reasons = [_fault(outing, one, i, len(stretches), course, drifts[i]) for i, one in enumerate(stretches)]
    laps = [
        Lap(
            index,
            one.end - one.start,
            surface and surface.during(one.start, one.end),
            np.maximum(bridged(course.axis, aligned[index]["speed"]), 0.1),
            aligned[index].pop(ROLLED),
            aligned[index].pop(SIDE, None),
            outing.rolled_between(one.start, one.end),
            reasons[index],
        )
        for index, one in whole.items()
        if "speed" in aligned[index]
    ]
    notes = validate(laps, course, outing.stride(stretches[-1].start), 2 * outing.shortest_stop)
    for lap in laps:
        reasons[lap.index] = lap.skipped
    counted = [index for index in whole if reasons[index] is None]
    notes += [
        f"The lap from {max(whole[i].start, 0):.0f} s {whole[i].note}." for i in counted if whole[i].note
    ]
    if outing.position is None and bias_differs([aligned[index] for index in counted]):
        kept = {name: values for name, values in outing.channels.items() if name != "lateral_accel"}
        outing = replace(outing, channels=kept)
        for traces in aligned.values():
            traces.pop("lateral_accel", None)
        notes.append(
            "lateral_accel was left out: its zero changes during the outing, as when the logger shifts, and "
            "without position nothing shows which zero is right."
        )

    # One logger recorded them all, and its quickest lap shows best which way it counts.
    best = min(counted or whole, key=lambda index: whole[index].end - whole[index].start)
    if mirrored := flipped(aligned[best], _signed_reference(course)):
        notes.append(f"Left and right were swapped to match the course's other laps: {', '.join(mirrored)}.")
    derives_offset = course.derives_offset and OFFSET in spec.modelled_channels
    rows = [_inside(outing, one) for one in stretches]
    measured = measure_laps(outing.time, outing.channels, [rows[i] for i in whole], outing.undersampled)
    metrics_of = dict(zip(whole, measured, strict=True))

    trials = []
    for index, (one, own, reason) in enumerate(zip(stretches, rows, reasons, strict=True)):
        time, driven, duration = outing.time[own], outing.odometer[own], float(one.end - one.start)
        samples = {TIME: time - time[0], DISTANCE: driven - driven[0]}
        samples |= {name: values[own] for name, values in outing.channels.items()}
        if derives_offset and one.placing and (offsets := _offsets(one.placing)) is not None:
            # No metric reads it: it is taken from the usual line, and not from the track's middle.
            samples.setdefault(OFFSET, np.interp(time, outing.time[one.placing.rows], offsets).round(3))
        channels = {
            name: -values if name in mirrored and not (name == OFFSET and derives_offset) else values
            for name, values in aligned.get(index, {}).items()
            if name not in (ROLLED, SIDE)
        }
        metrics = {name: value for name, value in metrics_of.get(index, {}).items() if name in spec.metrics}
        metrics[DURATION] = duration
        offset = max(float(one.start), 0.0)
        trials.append(
            ParsedTrial(samples, channels, metrics, offset=offset, skipped=reason, signature=duration)
        )
    return trials, notes


def _signed_reference(course: Course) -> Channels:
    """Return the course's traces, adding its curvature if no other trace shows the direction of its turns."""
    if course.points is None or any(name in course.traces for name in CORNERING):
        return course.traces
    return course.traces | {CURVATURE: np.resize(course.cells[CURVATURE], len(course.axis))}


def _fault(
    outing: Outing, stretch: Stretch, index: int, count: int, course: Course, drift: str | None
) -> str | None:
    """Return the reason to skip a stretch, such as an out-lap, a pause or a drifting clock, or else None.

    Only checks that need no comparison with other laps are made here.
    """
    start, end = stretch.start, stretch.end
    if stretch.placing is not None:
        return outing.interruption(start, end, flying=course.closed) or drift or stretch.fault
    if not course.closed:
        return stretch.fault or "Not a run: the car is on its way to the start or from the finish."
    if index == 0 and not stretch.fault:
        return "Out-lap or part of a lap: the file begins away from the start line. Only whole laps count."
    if index == count - 1 and not stretch.fault:
        return "In-lap or part of a lap: the file ends away from the start line. Only whole laps count."
    return (
        outing.interruption(start, end)
        or drift
        or stretch.fault
        or f"Not a whole lap: {outing.metres(start, end):.0f} m lie between two crossings of the line. "
        "Only whole laps count."
    )


def _inside(outing: Outing, stretch: Stretch) -> slice:
    """Return the slice of the outing's rows from a stretch's start to its end. It has at least one row."""
    first, last = outing.time.searchsorted([stretch.start - 1e-6, stretch.end + 1e-6]).tolist()
    first = min(first, len(outing.time) - 1)
    return slice(first, max(last, first + 1))


def _offsets(placing: Placing) -> Array | None:
    """Return a lap's lateral offsets, in metres left of the course's outline, with NaN where it is far off.

    Returns None if the position is too imprecise to show the driver's line.
    """
    if placing.side is None or not placing.shows_line:
        return None
    return np.where(np.isinf(placing.side), np.nan, placing.side)


# Alignment


def _align(outing: Outing, laps: list[Stretch], course: Course, spec: DomainSpec) -> list[Channels]:
    """Resample each lap's channels onto the course's distance axis, and add the elapsed time at each point.

    A channel's value at a point is normally its mean over the interval of distance around that point.
    """
    axis, length = course.axis, course.length
    parts = [_in_course_order(outing, lap, course) for lap in laps]
    sizes = np.array([len(rows) for rows, _ in parts])
    rows = np.concatenate([rows for rows, _ in parts])
    joined = {name: np.concatenate([columns[name] for _, columns in parts]) for name in parts[0][1]}
    # Each lap has a stretch of one long axis to itself, and rows of NaN part it from its neighbours.
    shifts = 10 * length * np.arange(len(laps))[:, None]
    place = joined[DISTANCE] + np.repeat(shifts, sizes)
    lasts = np.cumsum(sizes) - 1
    firsts = lasts - sizes + 1
    channels = {
        name: outing.channels[name][rows] for name in spec.modelled_channels if name in outing.channels
    }
    if course.derives_offset:
        # This course measures offset from its outline, and one from the track's middle would not compare.
        channels[OFFSET] = joined[OFFSET]
    channels["speed"] = outing.channels["speed"][rows]
    for values in channels.values():
        values[firsts[1:]] = values[lasts[:-1]] = np.nan
    edges = np.concatenate([[0], (axis[1:] + axis[:-1]) / 2, [length]]) + shifts
    aligned = {
        name: np.append(means, 0).reshape(edges.shape)[:, :-1]
        for name, means in cell_means(place, channels, edges.ravel()).items()
    }
    recorded = {name: values for name, values in outing.channels.items() if name in aligned}
    for name, values in brief_movements(outing.time, recorded).items():
        # Each cell keeps its largest value, since its mean would hide a brief slide or stab at the brake.
        peaks = np.maximum.reduceat(np.append(values[rows], 0), place.searchsorted(edges.ravel()))
        aligned[name] = peaks.reshape(edges.shape)[:, :-1] + 0 * aligned["speed"]

    speed, points = np.maximum(outing.speed[rows], STANDSTILL), axis + shifts
    inside = np.minimum(np.maximum(points, place[firsts, None]), place[lasts, None])
    moments = _moments(place, joined[TIME], speed, inside)
    moments += (points - inside) / np.where(axis < length / 2, speed[firsts, None], speed[lasts, None])
    starts, ends = np.array([(lap.start, lap.end) for lap in laps]).T[..., None]
    if not course.closed:
        # A car may wait at the start for any time, and its run begins when it pulls away.
        moments[:, :1] = np.minimum(starts, moments[:, 1:2] - 1e-3)
    elapsed = (moments - moments[:, :1]) * (ends - starts) / (moments[:, -1:] - moments[:, :1])
    slack = np.maximum(SLACK, 2 * outing.interval * speed[lasts, None])
    unseen = np.where(points == inside, np.isnan(aligned["speed"]), np.abs(points - inside) > slack)
    aligned[TIME] = np.where(unseen, np.nan, elapsed)
    if GEAR in outing.channels:
        aligned[GEAR] = outing.channels[GEAR][rows[np.minimum(place.searchsorted(inside), lasts[:, None])]]
    aligned[ROLLED] = np.interp(inside, place, joined[ROLLED]) + points - inside
    aligned[SIDE] = np.interp(inside, place, joined[SIDE])
    present = {name: np.isfinite(values).sum(axis=1).tolist() for name, values in aligned.items()}
    return [{name: aligned[name][lap] for name in aligned if present[name][lap]} for lap in range(len(laps))]


def _in_course_order(outing: Outing, lap: Stretch, course: Course) -> tuple[Indexes, Channels]:
    """Return a lap's rows sorted by distance along the course, and each row's distance, time and offset.

    Both ends are padded with extra rows, for interpolation.
    """
    assert lap.placing is not None
    own, place, length = lap.placing.rows, lap.placing.place, course.length
    order, turns = np.arange(-1, len(place) + 1), np.zeros(1)
    order[[0, -1]] = 0, len(place) - 1
    if course.closed and max(place[0], length - place[-1]) > max_missing_length(
        length, outing.stride(lap.end)
    ):
        # A whole lap that begins elsewhere on the circuit: its end goes before its beginning.
        time = outing.time[own]
        first = np.interp(lap.start, time, place)
        inside = np.flatnonzero((place >= first) & (place < first + length) & (time <= lap.end))
        order = inside[np.argsort(place[inside] % length)]
        order, beyond = np.r_[order[[-1, -1]], order, order[[0, 0]]], np.r_[-1, -1, 0 * order, 1, 1]
        turns = beyond - place[order] // length
    unknown, offsets = np.full(len(order), np.nan), _offsets(lap.placing)
    side = unknown if lap.placing.side is None else lap.placing.side[order]
    residual = 0 if lap.placing.residual is None else lap.placing.residual[order]
    rows = own.start + order
    return rows, {
        DISTANCE: place[order] + turns * length,
        TIME: outing.time[rows] + turns * (lap.end - lap.start),
        ROLLED: outing.rolled[rows] + turns * length - residual,
        OFFSET: unknown if offsets is None else offsets[order],
        SIDE: np.minimum(side, OFF_CIRCUIT),
    }


def _moments(place: Array, time: Array, speed: Array, at: Array) -> Array:
    """Return when the car reaches the distances `at`, assuming constant acceleration between rows."""
    row = np.minimum(np.maximum(np.searchsorted(place, at) - 1, 0), len(place) - 2)
    share = (at - place[row]) / np.maximum(place[row + 1] - place[row], 1e-9)
    before, after = speed[row], speed[row + 1]
    there = np.sqrt(np.maximum(before**2 + share * (after**2 - before**2), 0))
    return np.asarray(time[row] + (time[row + 1] - time[row]) * share * (before + after) / (before + there))
