"""A declared sport's layout: the typical trial's extent, events and shape, and its phases as segments."""

from collections.abc import Collection, Sequence
from statistics import median_high

import numpy as np

from sports.declared.alignment import (
    EVENTS,
    LENGTH_TOLERANCE,
    TEMPLATE,
    align,
    event_shares,
    events_of,
    mean_shape,
    progress_of,
    shape_of,
)
from sports.layout import SURVEYED, Axis, ContextSettings, Layout, Sketch, surveyed
from sports.spec import DISTANCE, DURATION, TIME, ChannelEvent, DomainSpec, Warp
from sports.trial import Array, Channels, Trial

POINTS = 161
SEGMENTS = 8


def sketch_of(samples: Channels, spec: DomainSpec) -> Sketch:
    """Of one trial. Raises InputError if it lacks what the spec aligns by."""
    progress = progress_of(samples, spec)
    shape = shape_of(samples, spec, POINTS)
    return _sketch(progress[-1], event_shares(samples, spec, progress), shape, 1)


def merged(sketches: Sequence[Sketch], spec: DomainSpec) -> Sketch:
    """The typical trial of several."""
    trials = sum(sketch.trials for sketch in sketches)
    sketches = sketches[:: -(-len(sketches) // SURVEYED)]
    extent = median_high(sketch.extent for sketch in sketches)
    shape: Channels = {}
    events = np.array([[sketch.facts[str(i)] for i in range(len(events_of(spec)))] for sketch in sketches])
    if isinstance(spec.alignment, Warp):
        shape, warps = mean_shape([{name: np.array(v) for name, v in s.traces.items()} for s in sketches])
        even = np.linspace(0, 1, POINTS)
        events = np.array([np.interp(own, shares, even) for own, shares in zip(events, warps, strict=True)])
    elif isinstance(spec.alignment, ChannelEvent):
        extents = np.array([sketch.extent for sketch in sketches])
        since = (events - events[:, -1:]) * extents[:, None]
        before, after = np.median(events[:, -1] * extents), np.median((1 - events[:, -1]) * extents)
        extent = float(before + after) or extent
        events = ((before + since) / extent).clip(0, 1)
    return _sketch(extent, np.median(events, axis=0), shape, trials)


def survey(
    sketches: Sequence[Sketch], spec: DomainSpec, settings: ContextSettings, previous: Layout | None
) -> Layout:
    typical = merged(surveyed(sketches), spec)
    extent = (spec.axis == DISTANCE and settings.length) or float(f"{typical.extent:.4g}")
    values = np.linspace(0, extent, POINTS)
    # Every phase has a point of the axis at its start, and so at least one step of its own.
    places = [round(share * (POINTS - 1)) for share in typical.facts.values()]
    reference = {TEMPLATE + name: trace for name, trace in typical.traces.items()}
    if places:
        reference[EVENTS] = [place / (POINTS - 1) for place in places]
    axis = Axis(name=spec.axis, unit="m" if spec.axis == DISTANCE else "s", values=values.tolist())
    layout = Layout(axis=axis, segments=[], reference=reference, closed=False)
    phases = spec.phases or {f"S{i + 1}": i / SEGMENTS for i in range(SEGMENTS)}
    found = iter(places)
    starts = [
        next(found) if isinstance(s, ChannelEvent) else round(s * (POINTS - 1)) for s in phases.values()
    ]
    order = np.arange(len(starts))
    apart = np.maximum.accumulate(starts - order).clip(0, POINTS - 1 - len(starts)) + order
    return layout.with_segments(list(zip(phases, values[apart].tolist(), strict=True)), fixed=False)


def agree(held: Layout, later: Layout) -> bool:
    """Trials that are stretched in time fit any extent. Metres and unstretched seconds must be near."""
    ratio = held.axis.values[-1] / later.axis.values[-1]
    if held.axis.name == DISTANCE:
        return abs(ratio - 1) < LENGTH_TOLERANCE / 2
    return EVENTS not in held.reference or 1 / 2 < ratio < 2


def realign(
    trials: Sequence[Trial], recorded: Collection[str], spec: DomainSpec, layout: Layout
) -> list[Channels] | None:
    """Return stored trials' channels on a new layout. No layout decides where a declared trial is cut."""
    realigned = []
    for trial in trials:
        aligned = align(trial.samples, spec, layout) if trial.aligned else {}
        if aligned:
            aligned[TIME] *= trial.metrics[DURATION] / trial.samples[TIME][-1]
        realigned.append(aligned)
    return realigned


def _sketch(extent: float, events: Array, shape: Channels, trials: int) -> Sketch:
    return Sketch(
        extent=extent,
        trials=trials,
        traces={name: [float(f"{value:.5g}") for value in values] for name, values in shape.items()},
        facts={str(index): float(share) for index, share in enumerate(events)},
    )
