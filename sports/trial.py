"""Defines the result of reading an upload: its trials, and a report of what was recognised.

A `Sport` takes `ReadOptions` and returns a `Reading`, which the service stores.
"""

from dataclasses import dataclass, field
from datetime import datetime

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from sports.layout import Layout, Sketch
from sports.spec import Conditions

Array = NDArray[np.float64]
Channels = dict[str, Array]
"""Equally long arrays in the domain's units, with NaN for a missing sample."""


class ReadOptions(BaseModel):
    """What a caller states about an upload, where the file does not."""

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
class Trial:
    """One lap, swing or repetition, as a sport cut it from an upload."""

    samples: Channels
    """The channels at the recording's own sample rate. `time` starts at 0 and is never missing."""
    aligned: Channels
    """The modelled channels on the layout's axis. Where trials are stretched to fit the axis, it also holds
    `time`, the seconds elapsed at each point. Empty for a skipped trial that cannot be restored."""
    metrics: dict[str, float]
    """The trial's metrics, always including `duration`. One that cannot be measured is left out, never NaN.
    """
    offset: float = 0.0
    """The seconds from the start of the file to the start of the trial."""
    skipped: str | None = None
    """Why the trial does not count toward skill, or None if it counts."""
    signature: float = 0.0
    """A number that agrees within 0.5% between exports of one trial, used to look up likely duplicates."""
    tags: dict[str, str] = field(default_factory=dict)
    """Facts to report, such as the side of a swing."""
    conditions: Conditions = field(default_factory=dict)
    """The conditions that the file itself states, in their stored form."""


@dataclass(frozen=True)
class Reading:
    """Everything that was read from one upload."""

    format: str
    trials: list[Trial]
    """All trials in time order, including those that were skipped."""
    layout: Layout | None
    """The layout that the trials are aligned to, whether given or newly surveyed. None if no trial is usable.
    """
    columns: list[RecognisedColumn] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    recorded_at: datetime | None = None
    vehicle: str | None = None
    notes: list[str] = field(default_factory=list)
    """What was dropped, repaired or assumed on the way, a sentence each."""
    identity: str | None = None
    """For a JSON trial, a hash that identifies duplicates. It ignores spacing, key order, units and
    conditions.
    """
    stated_metrics: list[str] = field(default_factory=list)
    """The names of the metrics whose values the upload supplies, as opposed to those that were measured."""
    sketch: Sketch | None = None
    """This upload's own estimate of its course, for later surveys."""
    sketch_deferred: bool = False
    """Whether the sketch was left out to save time. Reading the upload with no layout gives it."""
