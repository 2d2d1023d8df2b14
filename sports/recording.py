"""Defines the recording: a file's contents once `formats` has recognised its columns, and before a sport cuts
it into trials.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from statistics import mode
from typing import Any

import numpy as np

from sports.layout import Layout, StartLine
from sports.signals import median
from sports.spec import DURATION
from sports.trial import Array, Reading, RecognisedColumn, Trial

GAP_STEPS = 4.0  # an interval this many times the channel's median interval is a gap


@dataclass(frozen=True)
class Series:
    """One channel at its own rate: finite values at strictly rising seconds from the start of the file."""

    time: Array
    values: Array


def resample(series: Series, time: Array, hold: bool = False) -> Array:
    """Interpolate a channel at the given times, linearly or, with `hold`, by repeating the last value.

    The result is NaN inside gaps, and more than one typical sample interval beyond either end.
    """
    steps = np.diff(series.time)
    usual = median(steps) if len(steps) else 0.0
    before = np.clip(np.searchsorted(series.time, time, side="right") - 1, 0, len(steps))
    in_gap = (np.append(steps, 0)[before] > GAP_STEPS * usual) & (time > series.time[before])
    outside = (time < series.time[0] - usual) | (time > series.time[-1] + usual)
    values = series.values[before] if hold else np.interp(time, series.time, series.values)
    return np.where(in_gap | outside, np.nan, values)


@dataclass(frozen=True)
class Condition:
    """A condition as it changes through a file. Each value holds until the next."""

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
    """The metadata that an upload holds besides its samples. It is shared by logs and recordings."""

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

    def reading(self, trials: list[Trial], layout: Layout | None, notes: Sequence[str] = ()) -> Reading:
        """Return the `Reading` of these trials, giving each the conditions that the file states for
        its span.
        """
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

    def _with_conditions(self, trial: Trial) -> Trial:
        end = trial.offset + trial.metrics[DURATION]
        stated = {name: condition.during(trial.offset, end) for name, condition in self.conditions.items()}
        return replace(trial, conditions={name: value for name, value in stated.items() if value is not None})
