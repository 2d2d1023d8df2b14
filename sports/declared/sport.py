"""Implements `Sport` for a domain that only its spec describes: surveys a layout and aligns each trial to it.

`reading` has read the recording and cut it into repetitions. A trial is aligned by distance, by its events or
by dynamic time warping onto a template. The layout holds the typical trial's extent, events and shape, with
its phases as segments.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from statistics import median_high

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sports import InputError
from sports.declared.reading import Cut, cut, read_recording
from sports.formats.decoding import MAX_SAMPLES, check_limit
from sports.layout import (
    SURVEYED,
    Axis,
    ContextSettings,
    Layout,
    Sketch,
    stretch_segments,
    stretch_spans,
    surveyed,
)
from sports.signals import Array, Channels, at_shares, compatible, convert, integral, resample
from sports.spec import DISTANCE, DURATION, TIME, ChannelEvent, DomainSpec, Warp
from sports.trial import ParsedTrial, Reading, ReadOptions, Recording, moment_of, seen

EVENTS = "events"  # the key in `Layout.reference` of each event's position, as a fraction of the axis
TEMPLATE = "template."  # the prefix of the keys of the traces that trials are warped onto
MIN_SEEN = 0.5  # the fraction of the axis that a trial's most complete channel must cover
MIN_EXTENT = 1e-3  # seconds or metres
LENGTH_TOLERANCE = 0.15
MAX_RETREAT = 0.05  # the fraction of the length by which a noisy distance may decrease


def progress_of(samples: Channels, spec: DomainSpec) -> Array:
    """Return the non-decreasing position of each sample along the domain's axis, in seconds or metres."""
    progress = _distance(samples, spec) if spec.axis == DISTANCE else samples[TIME]
    if progress[-1] < MIN_EXTENT:
        raise InputError(f"The trial covers next to no {spec.axis}. Send a whole trial, and check its units.")
    return progress


def events_of(spec: DomainSpec) -> list[ChannelEvent]:
    """Return the spec's events: those that start phases, in order, then any that trials are aligned on."""
    return [event for event in (*spec.phases.values(), spec.alignment) if isinstance(event, ChannelEvent)]


def event_shares(samples: Channels, spec: DomainSpec, progress: Array) -> Array:
    """Return the position of each of the spec's events in a trial, as a fraction of the trial's length."""
    events = events_of(spec)
    moments = np.array([moment_of(event, samples) for event in events])
    if np.isnan(moments).any():
        channel = events[int(np.isnan(moments).argmax())].channel
        raise InputError(f"This domain finds its events by {channel}, which the trial lacks. Add it.")
    phases = [name for name, start in spec.phases.items() if isinstance(start, ChannelEvent)]
    if (early := np.flatnonzero(np.diff(moments[: len(phases)]) <= 0)).size:
        raise InputError(
            f"The phase {phases[early[0] + 1]} starts no later than {phases[early[0]]} in this trial. "
            "Check that it is one whole trial, and the events that start the domain's phases."
        )
    return np.asarray(np.interp(moments, samples[TIME], progress) / progress[-1])


def shape_of(samples: Channels, spec: DomainSpec, points: int) -> Channels:
    """Return the channels that dynamic time warping matches, resampled to `points` evenly spaced times."""
    if not isinstance(spec.alignment, Warp):
        return {}
    time = np.linspace(0, samples[TIME][-1], points)
    present = {name: series for name in spec.alignment.warp if (series := seen(samples, name))}
    if not present:
        names = ", ".join(spec.alignment.warp)
        raise InputError(f"This domain aligns trials by {names}, which the trial lacks. Add one of them.")
    return {name: np.interp(time, series.time, series.values) for name, series in present.items()}


def align(trial: ParsedTrial, spec: DomainSpec, layout: Layout) -> Channels:
    """Resample a trial's modelled channels onto the layout's axis, and add the time elapsed at each point."""
    samples = trial.samples
    time = _time_at_places(samples, spec, layout)
    aligned = {
        name: resample(series, time, hold=spec.channels[name].interpolation == "hold")
        for name in spec.modelled_channels
        if (series := seen(samples, name))
    }
    if not any(np.isfinite(values).mean() >= MIN_SEEN for values in aligned.values()):
        raise InputError(
            f"None of the channels {', '.join(spec.modelled_channels)} covers half of the trial. "
            "Send a trial that holds at least one of them, with fewer gaps."
        )
    duration = samples[TIME][-1]
    elapsed = np.r_[0, time[1:-1].clip(0, duration), duration]
    # A duration that the caller stated is the better one, and the segments' times must add up to it.
    return aligned | {TIME: elapsed * (trial.metrics[DURATION] / duration)}


def _time_at_places(samples: Channels, spec: DomainSpec, layout: Layout) -> Array:
    progress, length = progress_of(samples, spec), layout.axis.values[-1]
    shares, events = np.linspace(0, 1, len(layout.axis.values)), event_shares(samples, spec, progress)
    if spec.axis == DISTANCE:
        if abs(progress[-1] / length - 1) > LENGTH_TOLERANCE:
            raise InputError(
                f"The trial covers {progress[-1]:.5g} m, but this context's trials cover {length:.5g} m. "
                "Send one whole trial, check its units, or post it to a context of its own length."
            )
        time = np.interp(shares * progress[-1], progress, samples[TIME])
        return np.append(0.0, time[1:])  # a wait before moving off is part of the trial
    if isinstance(spec.alignment, ChannelEvent):
        return np.asarray(events[-1] * progress[-1] + (shares - layout.reference[EVENTS][-1]) * length)
    if isinstance(spec.alignment, Warp):
        shape = shape_of(samples, spec, 4 * len(shares))
        template = {n: np.array(trace) for n in shape if (trace := layout.reference.get(TEMPLATE + n))}
        if not template:
            raise InputError(f"This context's other trials lack {', '.join(shape)}: send what they have.")
        return np.asarray(warp(shape, template) * progress[-1])
    # Landmark registration: each phase is stretched by itself. With no events, that is equal shares.
    places = [0, *layout.reference.get(EVENTS, []), 1]
    return np.asarray(np.interp(shares, places, [0, *events, 1]) * progress[-1])


def _distance(samples: Channels, spec: DomainSpec) -> Array:
    source = DISTANCE if DISTANCE in samples else "speed"
    series = seen(samples, source)
    if series is None or (source == "speed" and not compatible(spec.channels[source].unit, "m/s")):
        raise InputError(
            "This domain's axis is distance, but the trial has no channel distance, and no channel speed in "
            "a unit of speed. Add one of them."
        )
    distance = np.interp(samples[TIME], series.time, series.values)
    if source == "speed":
        distance = integral(samples[TIME], convert(distance, spec.channels[source].unit, "m/s"))
    furthest = np.maximum.accumulate(distance - distance[0])
    if (retreat := furthest - (distance - distance[0])).max() > MAX_RETREAT * furthest[-1]:
        raise InputError(
            f"The distance falls back by {retreat.max():.4g} m. Send one trial an upload, "
            "with a distance that rises from its start to its end."
        )
    return furthest


FINENESS = 4
"""Time warping tries this many times for each template point, and allows this ratio of pace either way."""
STIFFNESS = 0.001  # the cost of doubling or halving the pace, as a squared mismatch in shares of the range
ROUNDS = 2


def warp(shape: Channels, template: Channels) -> Array:
    """Align a trial to a template by dynamic time warping, ignoring each channel's scale and offset.

    The result gives, for each point of the template, the fraction of the trial's duration at which the trial
    reaches it. Both are evenly spaced in time, and must have a channel in common.
    """
    points = len(next(iter(template.values())))
    shares = np.linspace(0, 1, FINENESS * (points - 1) + 1)
    mismatch = np.mean(
        [
            (_normalised(template[name])[:, None] - _normalised(at_shares(shape[name], shares))) ** 2
            for name in sorted(shape.keys() & template.keys())
        ],
        axis=0,
    )
    steps = np.arange(FINENESS**2, 0, -1)
    penalty = STIFFNESS * np.log2(steps / FINENESS) ** 2
    costs = np.full((points, len(steps) + len(shares)), np.inf)
    costs[0, len(steps)] = 0
    earlier = sliding_window_view(costs, len(shares), axis=1)[:, :-1]  # [point, step, moment]
    for point in range(1, points):
        costs[point, len(steps) :] = (earlier[point - 1] + penalty[:, None]).min(0) + mismatch[point]
    path = [len(shares) - 1]
    for point in range(points - 2, -1, -1):
        path.append(path[-1] - int(steps[(earlier[point, :, path[-1]] + penalty).argmin()]))
    return shares[path[::-1]]


def mean_shape(shapes: Sequence[Channels]) -> tuple[Channels, list[Array]]:
    """Average several trials' traces after time warping them. Return that template and each trial's warp."""
    fullest = max(shapes, key=len)
    even = np.linspace(0, 1, len(next(iter(fullest.values()))))
    # A plain mean would be blurred, so the nearest real shape starts in its place.
    blurred = _mean(shapes, [even] * len(shapes))
    template = min((s for s in shapes if len(s) == len(fullest)), key=lambda s: _mismatch(s, blurred))
    warps = [even]
    for _ in range(ROUNDS if len(shapes) > 1 else 0):
        warps = [warp(shape, template) if shape.keys() & template.keys() else even for shape in shapes]
        pace = np.mean(warps, axis=0)
        warps = [np.interp(even, pace, shares) for shares in warps]
        template = _mean(shapes, warps)
    return template, warps


def _mean(shapes: Sequence[Channels], warps: Sequence[Array]) -> Channels:
    pairs = list(zip(shapes, warps, strict=True))
    return {
        name: np.mean([at_shares(shape[name], shares) for shape, shares in pairs if name in shape], axis=0)
        for name in sorted({name for shape in shapes for name in shape})
    }


def _mismatch(shape: Channels, other: Mapping[str, Array]) -> float:
    return float(sum(np.square(_normalised(shape[name]) - _normalised(other[name])).sum() for name in shape))


def _normalised(values: Array) -> Array:
    """Scale a trace by its range, which unlike its variance does not depend on where time was spent."""
    low, high = np.quantile(values, [0.01, 0.99])
    return np.asarray((values - low) / ((high - low) or 1))


POINTS = 161
SEGMENTS = 8


def sketch_of(samples: Channels, spec: DomainSpec) -> Sketch:
    """Summarise one trial for estimating the layout: its length, its events' positions and its traces."""
    progress = progress_of(samples, spec)
    shape = shape_of(samples, spec, POINTS)
    return _sketch(progress[-1], event_shares(samples, spec, progress), shape, 1)


def merged(sketches: Sequence[Sketch], spec: DomainSpec) -> Sketch:
    """Combine several trials' sketches into a typical one: median length and events, and mean traces."""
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
    """Return whether the layout in use is close enough in length to a later survey's to be kept.

    On a time axis with no events any length will do, because trials are then stretched to fit.
    """
    ratio = held.axis.values[-1] / later.axis.values[-1]
    if held.axis.name == DISTANCE:
        return abs(ratio - 1) < LENGTH_TOLERANCE / 2
    return EVENTS not in held.reference or 1 / 2 < ratio < 2


def realign(
    trials: Sequence[ParsedTrial], recorded: Collection[str], spec: DomainSpec, layout: Layout
) -> list[Channels] | None:
    """Align stored trials to a new layout. The file need not be cut again, since cuts ignore the layout."""
    return [align(trial, spec, layout) if trial.aligned else {} for trial in trials]


def _sketch(extent: float, events: Array, shape: Channels, trials: int) -> Sketch:
    return Sketch(
        extent=extent,
        trials=trials,
        traces={name: [float(f"{value:.5g}") for value in values] for name, values in shape.items()},
        facts={str(index): float(share) for index, share in enumerate(events)},
    )


MIN_SAMPLES = 5
COPY_TOLERANCE = 3e-4  # of a channel's range: rounding on export and in storage, which nobody can match


class Declared:
    survey = staticmethod(survey)
    agree = staticmethod(agree)
    carry_segments = staticmethod(stretch_segments)
    locate_spans = staticmethod(stretch_spans)
    realign = staticmethod(realign)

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
        trials, sketches = _trials(recording, spec), []
        for index, trial in enumerate(trials):
            with _skipping(trials, index, spec):
                if not trial.skipped:
                    _check(trial)
                    sketches.append(sketch_of(trial.samples, spec))
        if not sketches:
            return recording.reading(trials, layout)
        sketch = merged(sketches, spec)
        layout = layout or self.survey([sketch], spec, settings, None)
        for index, trial in enumerate(trials):
            with _skipping(trials, index, spec):
                if not trial.skipped:
                    trials[index] = replace(trial, aligned=align(trial, spec, layout))
        stated = [*recording.metrics, *recording.metric_columns]
        return replace(recording.reading(trials, layout), sketch=sketch, stated_metrics=stated)

    def lies_on(self, sketch: Sketch, layout: Layout) -> bool:
        return False

    def measure(self, samples: Channels) -> dict[str, float]:
        return {DURATION: float(samples[TIME][-1])}

    def same(self, first: Channels, second: Channels) -> bool:
        """Return whether two aligned trials are duplicates, because all their shared samples agree."""
        agreeing = set()
        for name in first.keys() & second.keys():
            if (seen := np.isfinite(first[name] + second[name])).any():
                one, other = first[name][seen], second[name][seen]
                if not np.allclose(one, other, rtol=1e-6, atol=COPY_TOLERANCE * np.ptp(one)):
                    return False
                agreeing.add(name)
        return bool(agreeing - {TIME})


@contextmanager
def _skipping(trials: list[ParsedTrial], index: int, spec: DomainSpec) -> Iterator[None]:
    """Catch an InputError in the `with` block, and mark `trials[index]` as skipped with that message.

    The error is raised again if the spec does not cut files into repetitions.
    """
    try:
        yield
    except InputError as error:
        if not spec.repetitions:
            raise
        trials[index] = replace(trials[index], skipped=str(error))


def _check(trial: ParsedTrial) -> None:
    if (count := len(trial.samples[TIME])) < MIN_SAMPLES:
        raise InputError(f"The trial has {count} samples. Send a whole trial.")
    if trial.metrics[DURATION] <= 0:
        raise InputError("The metric duration is not above 0. Correct it, or leave it out to use the time.")


def _trials(recording: Recording, spec: DomainSpec) -> list[ParsedTrial]:
    """Cut the recording into trials, which are not yet aligned."""
    samples = _samples(recording)
    time, cuts = samples[TIME], [Cut(0.0, samples[TIME][-1])]
    if spec.repetitions:
        cuts = cut(recording.channels, spec.repetitions, spec)
    if len(cuts) > 1 and DURATION in recording.metrics:
        raise InputError(f"The upload holds {len(cuts)} repetitions, and one duration. Leave that out.")
    trials = []
    for part, stated in zip(cuts, _column_metrics(recording, cuts), strict=True):
        rows = slice(np.searchsorted(time, part.start), np.searchsorted(time, part.end, "right"))
        own = {name: values[rows] for name, values in samples.items()} | {TIME: time[rows] - time[rows][0]}
        metrics = {DURATION: float(own[TIME][-1])} | stated | recording.metrics
        trials.append(ParsedTrial(own, {}, metrics, float(time[rows][0]), part.skipped, metrics[DURATION]))
    return trials


def _samples(recording: Recording) -> Channels:
    """Put all channels on the union of their times, with NaN where a channel has no sample."""
    times = [series.time for series in recording.channels.values()]
    time = np.unique(np.concatenate([[0, recording.end], *times]))
    check_limit(len(time) * len(recording.channels), MAX_SAMPLES, "samples in its channels")
    samples = {TIME: time}
    for name, series in recording.channels.items():
        samples[name] = np.full(len(time), np.nan)
        samples[name][np.searchsorted(time, series.time)] = series.values
    return samples


def _column_metrics(recording: Recording, cuts: list[Cut]) -> list[dict[str, float]]:
    """Return each repetition's metrics from the file's metric columns: the median of the rows nearest to it.

    A column with a single value gives that value to every repetition.
    """
    between = [(first.end + second.start) / 2 for first, second in pairwise(cuts)]
    metrics: list[dict[str, float]] = [{} for _ in cuts]
    for name, series in recording.metric_columns.items():
        cells = np.split(series.values, np.searchsorted(series.time, between))
        if len(series.values) == 1:
            cells = [series.values] * len(cuts)
        for own, values in zip(metrics, cells, strict=True):
            if len(values):
                own[name] = float(np.median(values))
    return metrics
