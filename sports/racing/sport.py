"""Racing as a sport: an upload becomes laps."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sports.errors import InputError
from sports.layout import Axis, ContextSettings, Layout, Segment, Sketch, surveyed
from sports.racing.differences import differences
from sports.racing.laps.copies import same_lap
from sports.racing.laps.corners import find_corners
from sports.racing.laps.cutting import cut
from sports.racing.laps.marks import find_marks
from sports.racing.laps.outing import clean
from sports.racing.laps.outline import curvature
from sports.racing.laps.position import to_metres
from sports.racing.laps.survey import survey
from sports.racing.laps.trials import to_trials
from sports.racing.metrics import measure
from sports.racing.reading import read_recording
from sports.spec import DURATION, DomainSpec
from sports.trial import Channels, Reading, ReadOptions, Trial

TIMING_TOLERANCE = 0.05
"""A stated lap time may be the official one, which differs a little from the logger's."""


class Racing:
    def read(
        self,
        data: bytes,
        spec: DomainSpec,
        settings: ContextSettings,
        layout: Layout | None,
        options: ReadOptions,
    ) -> Reading:
        recording = read_recording(data, spec, options)
        outing = clean(recording, spec)
        marks = find_marks(recording, outing, layout.axis.values[-1] if layout else settings.length)
        circuit = layout or survey(outing, marks, settings, None if marks.timed else recording.start_line)
        had_outline = circuit.outline is not None
        trials, circuit = to_trials(outing, cut(outing, marks, circuit), circuit, spec)
        if circuit.outline is not None and not had_outline:
            # Position cuts more exactly than speed, now that there is an outline to follow.
            trials, circuit = to_trials(outing, cut(outing, marks, circuit), circuit, spec)
        usable = any(trial.skipped is None for trial in trials)
        trials = [_with_given(trial, recording.metrics) for trial in trials]
        reading = recording.reading(trials, circuit if usable else layout)
        try:
            own = survey(outing, find_marks(recording, outing, settings.length), settings, None)
        except InputError:
            return reading
        return replace(reading, sketch=_sketch(own))

    def survey(
        self, sketches: Sequence[Sketch], spec: DomainSpec, settings: ContextSettings, previous: Layout | None
    ) -> Layout:
        ordered = sorted(surveyed(sketches), key=lambda sketch: sketch.extent)
        middle = ordered[len(ordered) // 2]
        traces, axis = dict(middle.traces), np.linspace(0, middle.extent, len(middle.traces["speed"]))
        outline = list(zip(traces.pop("x"), traces.pop("y"), strict=True)) if "x" in traces else None
        bends = curvature(np.array(outline)[:-1] @ np.array([1, 1j])) if outline else None
        layout = Layout(
            axis=Axis(name="distance", unit="m", values=axis.tolist()),
            segments=find_corners(axis, np.array(traces["speed"]), bends),
            start_line=middle.start_line,
            outline=outline,
            reference=traces,
            fixed_segments=False,
        )
        if previous and previous.fixed_segments:
            return layout.with_segments([(s.name, s.start) for s in previous.segments if s.start < axis[-1]])
        return layout

    def agree(self, held: Layout, surveyed: Layout) -> bool:
        return abs(held.axis.values[-1] / surveyed.axis.values[-1] - 1) < 0.005

    def lies_on(self, sketch: Sketch, layout: Layout) -> bool:
        ours, theirs = sketch.start_line, layout.start_line
        if ours is None or theirs is None or abs(sketch.extent / layout.axis.values[-1] - 1) > 0.02:
            return False
        return bool(abs(to_metres(ours.latitude, ours.longitude, theirs)) < sketch.extent / 2)

    def measure(self, samples: Channels) -> dict[str, float]:
        return measure(samples)

    def same(self, first: Channels, second: Channels) -> bool:
        return same_lap(first, second)

    def differences(
        self,
        spec: DomainSpec,
        layout: Layout,
        segments: Sequence[Segment],
        current: Channels,
        changed: Channels,
    ) -> list[list[str]]:
        return differences(spec, layout, segments, current, changed)


def _sketch(own: Layout) -> Sketch:
    outline = dict(zip("xy", np.transpose(own.outline).tolist(), strict=True)) if own.outline else {}
    return Sketch(extent=own.axis.values[-1], traces=own.reference | outline, start_line=own.start_line)


def _with_given(trial: Trial, given: dict[str, float]) -> Trial:
    measured = trial.metrics[DURATION]
    if not trial.skipped and abs(given.get(DURATION, measured) - measured) > TIMING_TOLERANCE * measured:
        raise InputError(
            f"The metric duration is {given[DURATION]:g} s, but the lap's own clock says {measured:.3f} s. "
            "Give it in seconds, or leave it out."
        )
    return replace(trial, metrics=trial.metrics | given)
