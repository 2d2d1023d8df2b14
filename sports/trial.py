"""What reading an upload gives: trials, cut and checked, with an account of what was recognised."""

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
    samples: Channels
    """At the recording's own rate. `time` starts at 0 and is never missing."""
    aligned: Channels
    """The modelled channels on the layout's axis. Where trials are stretched to fit the axis, it also holds
    `time`, the seconds elapsed at each point. Empty for a skipped trial that cannot be restored."""
    metrics: dict[str, float]
    """Finite values only, `duration` among them. A metric that the trial cannot show is left out."""
    offset: float = 0.0
    """Seconds from the start of the file."""
    skipped: str | None = None
    """Why the trial does not count toward skill."""
    signature: float = 0.0
    """Within 0.5% for two exports of one trial, so that likely copies can be looked up."""
    tags: dict[str, str] = field(default_factory=dict)
    """Facts to report, such as the side of a swing."""
    conditions: Conditions = field(default_factory=dict)
    """Those that the file itself states, as `DomainSpec.read_conditions` gives them."""


@dataclass(frozen=True)
class Reading:
    format: str
    trials: list[Trial]
    """In time order, skipped ones included."""
    layout: Layout | None
    """The one that was given, or a new one. None if nothing is usable."""
    columns: list[RecognisedColumn] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    recorded_at: datetime | None = None
    vehicle: str | None = None
    notes: list[str] = field(default_factory=list)
    """What was dropped, repaired or assumed on the way, a sentence each."""
    identity: str | None = None
    """Of a JSON trial: a digest that its spacing, order of keys, units and conditions do not change."""
    stated_metrics: list[str] = field(default_factory=list)
    """Those that the upload gives, rather than leaves to be measured."""
    sketch: Sketch | None = None
    """What the upload shows of its course."""
    sketch_deferred: bool = False
    """Whether the sketch was left out to save time. Reading the upload with no layout gives it."""
