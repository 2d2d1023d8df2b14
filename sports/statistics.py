"""The metrics that a spec declares as a statistic of a channel, in any sport."""

from collections.abc import Callable

import numpy as np

from sports.recording import Series
from sports.spec import TIME, DomainSpec, Event, MetricSpec, Statistic
from sports.trial import Array, Channels

_STATISTICS: dict[Statistic, Callable[[Array, Array], np.floating]] = {
    "mean": lambda _, values: values.mean(),
    "median": lambda _, values: np.median(values),
    "min": lambda _, values: values.min(),
    "max": lambda _, values: values.max(),
    "range": lambda _, values: np.ptp(values),
    "sd": lambda _, values: values.std(),
    "variation": lambda _, values: values.std() / abs(values.mean()),
    "mean_abs": lambda _, values: np.abs(values).mean(),
    "max_abs": lambda _, values: np.abs(values).max(),
    "rms": lambda _, values: np.sqrt(np.square(values).mean()),
    "roughness": lambda time, values: np.abs(np.diff(values)).sum() / (time[-1] - time[0]),
    "change": lambda _, values: values[-1] - values[0],
}
MIN_SEEN = 0.5
"""Of the stretch that a metric is about. A statistic of less would be of something else."""


def measure(spec: DomainSpec, samples: Channels, aligned: Channels) -> dict[str, float]:
    """Those that this trial can show. `aligned` is only asked when the trial reached each place."""
    elapsed = elapsed_at_places(samples, aligned)
    measured = {}
    for name, metric in spec.metrics.items():
        if metric.statistic and (series := seen(samples, metric.channel)):
            start, end = _stretch(spec, metric, samples, elapsed)
            inside = (series.time >= start) & (series.time <= end)
            time, values = series.time[inside], series.values[inside]
            if len(time) > 1 and time[-1] - time[0] >= MIN_SEEN * (end - start):
                with np.errstate(all="ignore"):
                    measured[name] = float(_STATISTICS[metric.statistic](time, values))
    return {name: value for name, value in measured.items() if np.isfinite(value)}


def seen(samples: Channels, channel: str | None) -> Series | None:
    """A channel without its missing samples, if two are left."""
    if channel not in samples or (present := np.isfinite(samples[channel])).sum() < 2:
        return None
    return Series(samples[TIME][present], samples[channel][present])


def elapsed_at_places(samples: Channels, aligned: Channels) -> Array:
    """The time on the samples' own clock at evenly spaced places on the axis."""
    elapsed = aligned.get(TIME, np.array([0.0, 1.0]))
    places = np.flatnonzero(np.isfinite(elapsed))
    whole = np.interp(np.arange(len(elapsed)), places, elapsed[places])
    return np.asarray(whole * samples[TIME][-1] / whole[-1])


def moment_of(event: Event, samples: Channels) -> float:
    """NaN if the trial lacks the channel. A flat top's moment is its middle."""
    if (series := seen(samples, event.channel)) is None:
        return np.nan
    values = np.gradient(series.values, series.time) if event.at in ("rise", "fall") else series.values
    values = values if event.at in ("max", "rise") else -values
    top = np.flatnonzero(values == values.max())
    return float(series.time[top[len(top) // 2]])


def phase_starts(spec: DomainSpec, samples: Channels, elapsed: Array) -> list[float]:
    """In seconds, on this trial."""
    return [
        moment_of(start, samples) if isinstance(start, Event) else _reached(start, elapsed)
        for start in spec.phases.values()
    ]


def _reached(share: float, elapsed: Array) -> float:
    return float(np.interp(share, np.linspace(0, 1, len(elapsed)), elapsed))


def _stretch(spec: DomainSpec, metric: MetricSpec, samples: Channels, elapsed: Array) -> tuple[float, float]:
    if metric.part is None:
        return 0.0, samples[TIME][-1]
    if isinstance(metric.part, tuple):
        return _reached(metric.part[0], elapsed), _reached(metric.part[1], elapsed)
    edges, index = (
        [*phase_starts(spec, samples, elapsed), samples[TIME][-1]],
        list(spec.phases).index(metric.part),
    )
    return edges[index], edges[index + 1]
