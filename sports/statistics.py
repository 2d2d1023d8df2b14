"""Measures the metrics that a spec declares as a statistic of a channel, such as a mean or a range.

It works on one trial that has been cut and aligned, in any sport, and also finds the trial's events and
phases.
"""

from collections.abc import Callable

import numpy as np

from sports.facts import average
from sports.recording import Series
from sports.signals import at_shares
from sports.spec import TIME, ChannelEvent, DomainSpec, MetricSpec, Statistic
from sports.trial import Array, Channels

MIN_SEEN = 0.5
"""The share of a metric's time span that must have samples for the metric to be measured."""


def _sd(values: Array) -> Array:
    return np.sqrt(average(np.square(values - average(values, -1)[..., None]), -1))


def _median(values: Array) -> Array:
    ordered, count = np.sort(values), np.isfinite(values).sum(-1, keepdims=True)
    return np.asarray(
        np.take_along_axis(ordered, np.concatenate([(count - 1) // 2, count // 2], -1), -1).mean(-1)
    )


# Each function reduces the last axis, and ignores NaN.
_STATISTICS: dict[Statistic, Callable[[Array], Array]] = {
    "mean": lambda values: average(values, -1),
    "median": _median,
    "min": lambda values: np.fmin.reduce(values, -1),
    "max": lambda values: np.fmax.reduce(values, -1),
    "range": lambda values: np.fmax.reduce(values, -1) - np.fmin.reduce(values, -1),
    "sd": _sd,
    "variation": lambda values: _sd(values) / np.abs(average(values, -1)),
    "mean_abs": lambda values: average(np.abs(values), -1),
    "max_abs": lambda values: np.fmax.reduce(np.abs(values), -1),
    "rms": lambda values: np.sqrt(average(np.square(values), -1)),
    "roughness": lambda values: np.nansum(np.abs(np.diff(values)), -1),
    "change": lambda values: np.nansum(np.diff(values), -1),
}


def statistic_of(name: Statistic, values: Array, seconds: Array | float) -> Array:
    """Compute the named statistic along the last axis, which spans `seconds`. It is NaN where undefined."""
    with np.errstate(all="ignore"):
        result = _STATISTICS[name](values) / (seconds if name == "roughness" else 1)
    return np.where(np.isfinite(result), result, np.nan)


def measure(spec: DomainSpec, samples: Channels, aligned: Channels) -> dict[str, float]:
    """Return the spec's channel statistics for one trial, leaving out those with too little data.

    They are computed from the raw samples. `aligned` only supplies the time at each point of the axis.
    """
    elapsed = elapsed_at_places(samples, aligned)
    measured = {}
    for name, metric in spec.metrics.items():
        if metric.statistic and (series := seen(samples, metric.channel)):
            start, end = _stretch(spec, metric, samples, elapsed)
            inside = (series.time >= start) & (series.time <= end)
            time, values = series.time[inside], series.values[inside]
            if len(time) > 1 and time[-1] - time[0] >= MIN_SEEN * (end - start):
                measured[name] = float(statistic_of(metric.statistic, values, time[-1] - time[0]))
    return {name: value for name, value in measured.items() if np.isfinite(value)}


def seen(samples: Channels, channel: str | None) -> Series | None:
    """Return a channel without its missing samples, or None if fewer than two samples remain."""
    if channel not in samples or (present := np.isfinite(samples[channel])).sum() < 2:
        return None
    return Series(samples[TIME][present], samples[channel][present])


def elapsed_at_places(samples: Channels, aligned: Channels) -> Array:
    """Return the time, on the samples' clock, at which the trial reaches each point of the axis."""
    elapsed = aligned.get(TIME, np.array([0.0, 1.0]))
    places = np.flatnonzero(np.isfinite(elapsed))
    whole = np.interp(np.arange(len(elapsed)), places, elapsed[places])
    return np.asarray(whole * samples[TIME][-1] / whole[-1])


def moment_of(event: ChannelEvent, samples: Channels) -> float:
    """Return the time of an event in a trial, or NaN if its channel is missing. A tie gives the
    middle time.
    """
    if (series := seen(samples, event.channel)) is None:
        return np.nan
    values = np.gradient(series.values, series.time) if event.at in ("rise", "fall") else series.values
    values = values if event.at in ("max", "rise") else -values
    top = np.flatnonzero(values == values.max())
    return float(series.time[top[len(top) // 2]])


def phase_starts(spec: DomainSpec, samples: Channels, elapsed: Array) -> list[float]:
    """Return the time in seconds at which each of the spec's phases starts in this trial."""
    return [
        moment_of(start, samples) if isinstance(start, ChannelEvent) else _reached(start, elapsed)
        for start in spec.phases.values()
    ]


def _reached(share: float, elapsed: Array) -> float:
    return float(at_shares(elapsed, share))


def _stretch(spec: DomainSpec, metric: MetricSpec, samples: Channels, elapsed: Array) -> tuple[float, float]:
    if metric.part is None:
        return 0.0, samples[TIME][-1]
    if isinstance(metric.part, tuple):
        return _reached(metric.part[0], elapsed), _reached(metric.part[1], elapsed)
    edges = [*phase_starts(spec, samples, elapsed), samples[TIME][-1]]
    index = list(spec.phases).index(metric.part)
    return edges[index], edges[index + 1]
