"""Defines a trial, the recording that it is cut from, and how its declared metrics are measured.

`formats` reads a file into a `Recording`. The domain's `Sport` cuts that into `ParsedTrial`s and returns them
in a `Reading`, which the service stores. `measure` then computes the metrics that the spec declares as a
statistic of a channel, such as a mean or a range, in the same way for every sport.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from statistics import mode
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from sports.layout import Layout, Sketch, StartLine
from sports.signals import Array, Channels, Series, at_shares, average
from sports.spec import DURATION, TIME, ChannelEvent, Conditions, DomainSpec, MetricSpec, Statistic


class ReadOptions(BaseModel):
    """The caller's options for reading an upload: column names, units, sample rate and a sidecar file."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    columns: dict[str, str] = Field(default_factory=dict)  # our channel or marker -> its name in the file
    units: dict[str, str] = Field(default_factory=dict)  # our channel, or its name in the file -> unit
    rate: float | None = None  # samples a second, where the file has no clock or a wrong one
    sidecar: str | None = None  # the text of the file that the logger saved beside it, such as MoTeC's .ldx


class RecognisedColumn(BaseModel):
    column: str
    channel: str
    unit: str


@dataclass(frozen=True)
class ParsedTrial:
    """One lap, swing or repetition that has been cut from an uploaded file, and is not yet stored."""

    samples: Channels
    """The channels at the recording's own sample rate. `time` starts at 0 and is never missing."""
    aligned: Channels
    """The modelled channels, resampled onto the layout's axis.

    If trials are stretched to fit the axis, this includes `time`, the seconds elapsed at each point. It is
    empty for a skipped trial that cannot be restored.
    """
    metrics: dict[str, float]
    """The trial's metrics, which always include `duration`. A metric that cannot be measured is omitted."""
    offset: float = 0.0
    """The seconds from the start of the file to the start of the trial."""
    skipped: str | None = None
    """Why the trial does not count toward skill, or None if it counts."""
    signature: float = 0.0
    """A number that agrees within 0.5% between exports of one trial, used to look up likely duplicates."""
    tags: dict[str, str] = field(default_factory=dict)
    """Labels that the upload's answer reports for the trial, such as the side of a swing."""
    conditions: Conditions = field(default_factory=dict)
    """The trial's conditions, such as a wet surface, as far as the file itself records them."""


@dataclass(frozen=True)
class Reading:
    """The result of parsing one uploaded file: its trials, their layout, and notes on how it was read."""

    format: str
    trials: list[ParsedTrial]
    """All trials in time order, including those that were skipped."""
    layout: Layout | None
    """The layout that the trials are aligned to, or None if the file has no usable trial."""
    columns: list[RecognisedColumn] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    recorded_at: datetime | None = None
    vehicle: str | None = None
    notes: list[str] = field(default_factory=list)
    """One sentence for each thing that was dropped, repaired or assumed while the file was read."""
    identity: str | None = None
    """A hash of a JSON trial for finding duplicates. It ignores spacing, key order, units and conditions."""
    stated_metrics: list[str] = field(default_factory=list)
    """The names of the metrics whose values the upload supplies, as opposed to those that were measured."""
    sketch: Sketch | None = None
    """This file's own estimate of the course, which is stored so that the layout can be estimated again."""
    sketch_deferred: bool = False
    """Whether `sketch` was omitted to save time. Reading the file again `with_sketch` computes it."""


@dataclass(frozen=True)
class Condition:
    """The time series of one condition, such as track temperature, in a file. Values hold until the next."""

    time: Array
    values: Array  # numbers in the domain's unit, or positions in `labels`
    labels: Sequence[str] = ()

    @classmethod
    def constant(cls, value: str | float) -> "Condition":
        zero = np.zeros(1)
        return cls(zero, zero, [value]) if isinstance(value, str) else cls(zero, zero + value)

    def during(self, start: float, end: float) -> str | float | None:
        """Return the condition's median number or most common label between two times.

        Returns None if the file's first value for it comes after `end`.
        """
        rows = np.searchsorted(self.time, np.linspace(start, end, 101), "right") - 1
        if not len(values := self.values[rows[rows >= 0]]):
            return None
        return self.labels[int(mode(values))] if self.labels else round(float(np.median(values)), 6)


@dataclass(frozen=True, kw_only=True)
class Statements:
    """The metadata that an uploaded file holds besides its samples, such as its date and lap markers."""

    metrics: dict[str, float] = field(default_factory=dict)
    conditions: dict[str, Condition] = field(default_factory=dict)
    recorded_at: datetime | None = None
    vehicle: str | None = None
    notes: list[str] = field(default_factory=list)  # what was dropped, repaired or assumed
    identity: str | None = None  # as in `Reading`
    beacons: list[float] = field(default_factory=list)  # times of line crossings, unverified
    rewinds: list[float] = field(default_factory=list)  # when a game set the file's clock back
    best_lap_time: float | None = None  # as the header claims
    start_line: StartLine | None = None
    finish_line: StartLine | None = None
    single_trial: bool = False  # the format holds exactly one trial: JSON, Garage61

    def statements(self) -> dict[str, Any]:
        """Return the metadata as keyword arguments, for copying it from a log to a recording."""
        return {part.name: getattr(self, part.name) for part in fields(Statements)}


@dataclass(frozen=True)
class Recording(Statements):
    """A whole file's channels under the domain's names and units, each at its own sample rate."""

    format: str
    channels: dict[str, Series]  # by our name, in our unit
    columns: list[RecognisedColumn] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    end: float = 0.0  # the time of the file's last row, even if all its samples are missing
    metric_columns: dict[str, Series] = field(default_factory=dict)  # in a declared sport's table

    def reading(self, trials: list[ParsedTrial], layout: Layout | None, notes: Sequence[str] = ()) -> Reading:
        """Build this file's `Reading`, giving each trial the conditions that the file records during it."""
        return Reading(
            self.format,
            [self._with_conditions(trial) for trial in trials],
            layout,
            self.columns,
            self.ignored,
            self.recorded_at,
            self.vehicle,
            [*self.notes, *notes],
            self.identity,
            list(self.metrics),
        )

    def _with_conditions(self, trial: ParsedTrial) -> ParsedTrial:
        end = trial.offset + trial.metrics[DURATION]
        stated = {name: condition.during(trial.offset, end) for name, condition in self.conditions.items()}
        return replace(trial, conditions={name: value for name, value in stated.items() if value is not None})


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
    """Compute the metrics that the spec defines as a statistic of a channel, for one trial.

    A metric with too little data is omitted. Metrics are computed from the raw `samples`, and `aligned` only
    supplies the time at each point of the axis.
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
    """Return the time in a trial of an event such as a channel's peak, or NaN if the channel is missing."""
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
