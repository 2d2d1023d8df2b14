"""An outing's laps as trials: aligned, judged and measured."""

import numpy as np

from sports.racing.laps.alignment import align
from sports.racing.laps.course import CORNERING, CURVATURE, Course
from sports.racing.laps.judging import judge
from sports.racing.laps.outing import Outing
from sports.racing.laps.signs import flipped
from sports.racing.laps.stretch import Stretch
from sports.racing.metrics import measure
from sports.recording import Condition
from sports.spec import DISTANCE, DURATION, TIME, DomainSpec
from sports.trial import Channels, Trial

OFFSET = "lateral_offset"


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
