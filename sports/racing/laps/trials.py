"""The way from a recording to its trials."""

from dataclasses import replace

import numpy as np

from sports.layout import ContextSettings, Layout
from sports.racing.laps.clean import clean
from sports.racing.laps.course import CORNERING, CURVATURE, SURELY_WHOLE, Course, flipped
from sports.racing.laps.cut import cut
from sports.racing.laps.marks import Marks, find_marks
from sports.racing.laps.outing import SLACK, STANDSTILL, Outing, Stretch, most_missing
from sports.racing.laps.survey import SAME_SCALE, sketch_of, survey
from sports.racing.laps.validate import judge
from sports.racing.metrics import measure
from sports.recording import Condition, Recording
from sports.signals import cell_means
from sports.spec import DISTANCE, DURATION, TIME, DomainSpec
from sports.trial import Array, Channels, Reading, Trial

OFFSET = "lateral_offset"


def read_laps(
    recording: Recording, spec: DomainSpec, settings: ContextSettings, given: Layout | None
) -> Reading:
    outing, layout, sketch = clean(recording, spec), given, None
    if layout is None:
        sketch = sketch_of(recording, outing, find_marks(recording, outing, settings.length), settings)
        layout = survey([sketch], spec, settings, None)
    course = Course.of_layout(layout)
    marks = find_marks(recording, outing, course.length)
    laps = cut(outing, marks, course, recording.best_lap_time)
    trials, repairs = to_trials(outing, laps, course, spec, recording.conditions.get("surface"))
    notes = [*outing.notes, *marks.notes, *repairs, *_assumptions(outing, marks, laps, course)]
    usable = any(trial.skipped is None for trial in trials)
    reading = recording.reading(trials, layout if usable else given, notes)
    return replace(reading, sketch=sketch, sketch_deferred=given is not None)


def _assumptions(outing: Outing, marks: Marks, laps: list[Stretch], course: Course) -> list[str]:
    notes = []
    if marks.guessed and outing.position is None:
        notes.append("The file marks no line, so its laps were found by how its speed repeats.")
    if course.guessed_line and len(laps) > 1:
        remedy = " Set the context's start line to correct that." if course.line else ""
        notes.append(
            "Nothing shows where the start line is, so laps run from a place of our choosing, and their "
            f"times differ a little from the official ones.{remedy}"
        )
    if course.wholeness < SURELY_WHOLE:
        driven = next(outing.metres(lap.start, lap.end) for lap in laps if lap.placing)
        if abs(driven / course.length - 1) > SAME_SCALE:
            notes.append(
                f"By its own speed the file's lap is {driven:.0f} m long, and the context's is "
                f"{course.length:.0f} m. It is taken as whole until more uploads show which is right."
            )
    return notes


def to_trials(
    outing: Outing, laps: list[Stretch], course: Course, spec: DomainSpec, surface: Condition | None
) -> tuple[list[Trial], list[str]]:
    """One trial a stretch, and notes on what was done to those that count."""
    aligned = [_aligned(outing, lap, course, spec) for lap in laps]
    faults = [_fault(outing, lap, index, len(laps), course.closed) for index, lap in enumerate(laps)]
    durations = [float(lap.end - lap.start) for lap in laps]
    # Rain slows a lap as a safety car does, so each is held against those on the same surface.
    surfaces, reasons = [surface and surface.during(lap.start, lap.end) for lap in laps], faults
    for kind in dict.fromkeys(surfaces):
        speeds = [one.get("speed") if on == kind else None for one, on in zip(aligned, surfaces, strict=True)]
        reasons = judge(speeds, durations, reasons, course, 2 * outing.shortest_stop)
    counted = [index for index, reason in enumerate(reasons) if reason is None]
    notes = [f"The lap from {max(laps[i].start, 0):.0f} s {laps[i].note}." for i in counted if laps[i].note]

    # One logger recorded them all, and its quickest lap shows best which way it counts.
    best = min(counted or [i for i, one in enumerate(aligned) if one], key=durations.__getitem__)
    if mirrored := flipped(aligned[best], _signed_reference(course)):
        notes.append(f"Left and right were swapped to match the course's other laps: {', '.join(mirrored)}.")
    derived = course.derives_offset and OFFSET in spec.modelled_channels

    trials = []
    for lap, channels, duration, reason in zip(laps, aligned, durations, reasons, strict=True):
        rows = _inside(outing, lap)
        samples = {TIME: outing.time[rows], DISTANCE: outing.odometer[rows]}
        samples = {name: values - values[0] for name, values in samples.items()}
        samples |= {name: values[rows] for name, values in outing.channels.items()}
        measured = measure(samples) if channels else {}
        signed = {name: -values if name in mirrored else values for name, values in channels.items()}
        if derived and lap.placing and lap.placing.side is not None:
            # After measuring: it is taken from the usual line, not from the track's middle.
            side = np.interp(outing.time[rows], outing.time[lap.placing.rows], lap.placing.side)
            samples.setdefault(OFFSET, side)
            signed |= {OFFSET: channels[OFFSET]} if OFFSET in channels else {}
        metrics = {name: measured[name] for name in measured if name in spec.metrics} | {DURATION: duration}
        offset = max(float(lap.start), 0.0)
        trials.append(Trial(samples, signed, metrics, offset=offset, skipped=reason, signature=duration))
    return trials, notes


def _signed_reference(course: Course) -> Channels:
    if course.points is None or any(name in course.traces for name in CORNERING):
        return course.traces
    return course.traces | {CURVATURE: np.resize(course.cells[CURVATURE], len(course.axis))}


def _aligned(outing: Outing, lap: Stretch, course: Course, spec: DomainSpec) -> Channels:
    if lap.placing is None:
        return {}
    rows, modelled = lap.placing.rows, spec.modelled_channels
    channels = {name: outing.channels[name][rows] for name in modelled if name in outing.channels}
    if course.derives_offset:
        # This course measures offset from its outline, and one from the track's middle would not compare.
        channels.pop(OFFSET, None)
        if lap.placing.side is not None:
            channels[OFFSET] = lap.placing.side
    return align(outing, lap, channels, course)


def _fault(outing: Outing, lap: Stretch, index: int, count: int, closed: bool) -> str | None:
    if lap.placing is not None:
        return outing.interruption(lap.start, lap.end, flying=closed) or lap.fault
    if not closed:
        return lap.fault or "Not a run: the car is on its way to the start or from the finish."
    if index == 0 and not lap.fault:
        return "Out-lap or part of a lap: the file begins away from the start line. Only whole laps count."
    if index == count - 1 and not lap.fault:
        return "In-lap or part of a lap: the file ends away from the start line. Only whole laps count."
    return (
        outing.interruption(lap.start, lap.end)
        or lap.fault
        or f"Not a whole lap: {outing.metres(lap.start, lap.end):.0f} m lie between two crossings of the "
        "line. Only whole laps count."
    )


def _inside(outing: Outing, lap: Stretch) -> slice:
    """The rows between the lap's start and its end, and at least one."""
    first, last = outing.time.searchsorted([lap.start - 1e-6, lap.end + 1e-6])
    first = min(first, len(outing.time) - 1)
    return slice(first, max(last, first + 1))


def align(outing: Outing, lap: Stretch, channels: Channels, course: Course) -> Channels:
    """The channels, given at the rows of the lap's placing, as means over each cell of the axis."""
    assert lap.placing is not None
    rows, place, axis, length = lap.placing.rows, lap.placing.place, course.axis, course.length
    time, speed, duration = outing.time[rows], np.maximum(outing.speed[rows], STANDSTILL), lap.end - lap.start
    slack = max(SLACK, 2 * outing.interval * speed[-1])
    channels = channels | {TIME: outing.channels["speed"][rows]}
    if course.closed and max(place[0], length - place[-1]) > most_missing(length, slack / 2):
        # A whole lap that begins elsewhere on the circuit: its end goes before its beginning.
        first = np.interp(lap.start, time, place)
        inside = np.flatnonzero((place >= first) & (place < first + length) & (time <= lap.end))
        order = inside[np.argsort(place[inside] % length)]
        order, beyond = np.r_[order[-1], order, order[0]], np.r_[-1, np.zeros(len(order)), 1]
        turns = beyond - place[order] // length
        time, place, speed = time[order] + turns * duration, place[order] + turns * length, speed[order]
        channels = {name: values[order] for name, values in channels.items()}

    aligned = cell_means(place, channels, np.concatenate([[0], (axis[1:] + axis[:-1]) / 2, [length]]))
    inside_lap = np.minimum(np.maximum(axis, place[0]), place[-1])
    elapsed = _moments(place, time, speed, inside_lap)
    elapsed += (axis - inside_lap) / np.where(axis < length / 2, speed[0], speed[-1])
    if not course.closed:
        # A car may wait at the start for any time, and its run begins when it pulls away.
        elapsed[0] = min(lap.start, elapsed[1] - 1e-3)
    elapsed = (elapsed - elapsed[0]) * duration / (elapsed[-1] - elapsed[0])
    unseen = np.where(axis == inside_lap, np.isnan(aligned[TIME]), np.abs(axis - inside_lap) > slack)
    aligned[TIME] = np.where(unseen, np.nan, elapsed)
    return {name: one for name, one in aligned.items() if np.isfinite(one).any()}


def _moments(place: Array, time: Array, speed: Array, at: Array) -> Array:
    """When the car is at these places, as if it gains speed evenly between two rows."""
    row = np.minimum(np.maximum(np.searchsorted(place, at) - 1, 0), len(place) - 2)
    share = (at - place[row]) / np.maximum(place[row + 1] - place[row], 1e-9)
    before, after = speed[row], speed[row + 1]
    there = np.sqrt(before**2 + share * (after**2 - before**2))
    return np.asarray(time[row] + (time[row + 1] - time[row]) * share * (before + after) / (before + there))
