"""Defines the domain spec: a sport's channels, metrics, conditions and subskills.

A user supplies a spec, or names a preset, to create a domain. Every later step, from reading a file to
wording advice, takes what it knows of the sport from the spec.
"""

from collections.abc import Mapping
from typing import Annotated, Literal, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, StringConstraints, model_validator

from sports import InputError

Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,63}$")]
Unit = Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f]*$", max_length=24)]
Description = Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f]*$", max_length=300)]
Label = Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f]*$", min_length=1, max_length=64)]
Better = Literal["higher", "lower"]
Conditions = dict[str, str | float]
Number = Annotated[float, Field(ge=-1e9, le=1e9)]
Share = Annotated[float, Field(ge=0, le=1)]
Statistic = Literal[
    "mean",
    "median",
    "min",
    "max",
    "range",
    "sd",
    "variation",
    "mean_abs",
    "max_abs",
    "rms",
    "roughness",
    "change",
]
Values = TypeVar("Values", float, NDArray[np.float64])

TIME = "time"
DISTANCE = "distance"
DURATION = "duration"
LARGEST_CONDITION = 1e9


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class ChannelSpec(_Part):
    unit: Unit
    interpolation: Literal["linear", "hold"] = "linear"
    minimum: FiniteFloat | None = Field(None, description="Predictions never go below this.")
    maximum: FiniteFloat | None = Field(None, description="Predictions never go above this.")
    modelled: bool = Field(True, description="False for a channel that is only kept, such as latitude.")
    rate_of: Name | None = Field(None, description="It is how fast that channel changes, in what-ifs too.")
    opposes: Name | None = Field(None, description="What-ifs do not make it overlap more with that channel.")
    angle: tuple[Label, Label, Label] | None = Field(
        None, description="Derive it from three keypoints, as the angle at the middle one."
    )
    distance: tuple[Label, Label] | None = Field(None, description="Derive it from two keypoints.")
    speed: Label | None = Field(None, description="Derive it as the speed of this keypoint.")
    relative_to: tuple[Label, Label] | None = Field(
        None, description="Divide the distance or the speed by the usual distance between these keypoints."
    )
    description: Description = ""

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.minimum is not None and self.maximum is not None and self.minimum >= self.maximum:
            raise ValueError("minimum must be below maximum")
        return self

    @model_validator(mode="after")
    def _check_keypoints(self) -> Self:
        if sum(map(bool, (self.angle, self.distance, self.speed))) > 1:
            raise ValueError("a channel is one of an angle, a distance and a speed")
        if self.angle and not self.unit.casefold().startswith(("deg", "rad", "°")):
            raise ValueError("an angle is in deg or rad")
        if self.relative_to and not (self.distance or self.speed):
            raise ValueError("only a distance or a speed can be relative_to two keypoints")
        for points in (self.angle, self.distance, self.relative_to):
            if points and len(set(points)) < len(points):
                raise ValueError(f"name different keypoints, not {', '.join(points)}")
        return self

    @property
    def keypoints(self) -> tuple[str, ...]:
        """The keypoints that the channel is derived from. Empty for a channel that is only read."""
        measured = self.angle or self.distance or ((self.speed,) if self.speed else ())
        return (*measured, *(self.relative_to or ()))


class Near(_Part):
    near: Number


class MetricSpec(_Part):
    better: Better | Near
    unit: Unit = ""
    minimum: Number | None = Field(None, description="A result below this is refused as impossible.")
    maximum: Number | None = Field(None, description="A result above this is refused as impossible.")
    drill: bool = Field(False, description="It is the result of a drill or a test, and no trial shows it.")
    channel: Name | None = Field(None, description="Measure it on every trial, from this channel.")
    statistic: Statistic | None = None
    part: Name | tuple[Share, Share] | None = Field(
        None, description="Only within this phase, or between these shares of the axis."
    )
    description: Description = ""

    @model_validator(mode="after")
    def _check_statistic(self) -> Self:
        if (self.channel is None) != (self.statistic is None) or (self.part and not self.channel):
            raise ValueError("a metric that is measured on trials needs both a channel and a statistic")
        if self.minimum is not None and self.maximum is not None and self.minimum >= self.maximum:
            raise ValueError("minimum must be below maximum")
        if isinstance(self.part, tuple) and self.part[0] >= self.part[1]:
            raise ValueError("a part must start before it ends")
        return self

    def merit(self, value: Values) -> Values:
        """Transform a value of this metric so that higher is always better."""
        if isinstance(self.better, Near):
            return -abs(value - self.better.near)
        return value if self.better == "higher" else -value


class ChannelEvent(_Part):
    """A moment in every trial, defined by a channel's maximum, minimum, fastest rise or fastest fall."""

    channel: Name
    at: Literal["max", "min", "rise", "fall"] = "max"


class Warp(_Part):
    warp: list[Name] = Field(min_length=1, max_length=8, description="The channels whose shapes must match.")


class Repetitions(_Part):
    """How to cut a recording into repetitions: each is one excursion of a channel from its resting level."""

    channel: Name
    at: Literal["max", "min"] = Field("max", description="Whether the excursion is a peak or a trough.")
    prominence: Number | None = Field(
        None,
        gt=0,
        description="The least that counts. By default a third of the channel's range, and 10 deg or more.",
    )


class ShownUnit(_Part):
    unit: Unit
    factor: Number = Field(gt=0, description="From the declared unit to this one.")


class Display(_Part):
    """The words and units that the page and the advice use for a sport, such as "lap" and km/h."""

    trial: Label = "trial"
    segment: Label = "segment"
    duration: Label = "time"
    context: Description = "one task in one setting"
    equipment: Label | None = Field(
        None, description="What a file may name that it was recorded with, and a context may fix."
    )
    units: dict[Unit, ShownUnit] = Field(default_factory=dict, max_length=16)
    sequence: bool = Field(False, description="The channels are speeds of a chain, and their order matters.")


class ConditionSpec(_Part):
    """A condition, such as a wet surface, that affects trials but is not skill. It is a label or a number."""

    values: list[Label] | None = Field(None, min_length=1, max_length=32)
    unit: Unit = ""
    minimum: Number | None = Field(None, description="A number below this is refused as impossible.")
    low_grip: list[Label] = Field(
        default_factory=list,
        max_length=32,
        description="The values under which advice to go faster needs three trials on each side.",
    )
    description: Description = ""

    @model_validator(mode="after")
    def _check_values_or_unit(self) -> Self:
        if self.values and self.unit:
            raise ValueError("a condition has values or a unit, not both")
        if self.values and self.minimum is not None:
            raise ValueError("a condition has values or a minimum, not both")
        if self.values and len({value.casefold() for value in self.values}) < len(self.values):
            raise ValueError("a condition's values must differ by more than letter case")
        return self

    def read(self, given: str | float) -> str | float | None:
        """Return a condition's value as its declared label or as a float, or None if the value is invalid."""
        if self.values:
            return next((v for v in self.values if v.casefold() == str(given).strip().casefold()), None)
        try:
            number = float(given)
        except ValueError:
            return None
        return number if self.allows(number) else None

    def allows(self, numbers: float | NDArray[np.float64]) -> bool | NDArray[np.bool_]:
        least = -LARGEST_CONDITION if self.minimum is None else self.minimum
        return (numbers >= least) & (numbers <= LARGEST_CONDITION)


class SubskillSpec(_Part):
    label: Description = Field("", description="Its name as people read it, where that differs.")
    metrics: list[Name] = Field(default_factory=list, max_length=64)
    drills: list[Description] = Field(
        default_factory=list, max_length=16, description="Ways to practise it, which a debrief suggests."
    )
    description: Description = ""


class FactSpec(_Part):
    """How the debrief words its advice about one fact (a measurement in a segment, such as a brake point)."""

    step: Number | None = Field(
        None, gt=0, description="The largest change that is asked for at once, in the fact's unit."
    )
    cue: Description = Field("", description="How to improve it. Without a step, this is the whole advice.")


class PerformanceSpec(_Part):
    metric: Name = DURATION
    better: Better = "lower"


_DURATIONS = {better: MetricSpec(better=better, unit="s") for better in ("higher", "lower")}


class DomainSpec(_Part):
    preset: Name | None = Field(None, description="The built-in sport that reads this domain's uploads.")
    axis: Literal["distance", "time"]
    channels: dict[Name, ChannelSpec] = Field(min_length=1, max_length=48)
    metrics: dict[Name, MetricSpec] = Field(default_factory=dict, max_length=128)
    subskills: dict[Name, SubskillSpec] = Field(min_length=1, max_length=16)
    conditions: dict[Name, ConditionSpec] = Field(default_factory=dict, max_length=16)
    facts: dict[Name, FactSpec] = Field(default_factory=dict, max_length=128)
    performance: PerformanceSpec = PerformanceSpec()
    window: int = Field(16, ge=1, le=200, description="How many recent trials make up present skill.")
    repetitions: Repetitions | None = Field(None, description="How to cut a recording into several trials.")
    alignment: ChannelEvent | Warp | None = Field(
        None,
        description="On a time axis: line trials up on an event, or by a time warp, not by equal shares.",
    )
    phases: dict[Name, Share | ChannelEvent] = Field(
        default_factory=dict,
        max_length=32,
        description="The segments in order, each with its start: a share of the axis, or an event.",
    )
    display: Display = Display()

    @model_validator(mode="after")
    def _check_metrics_and_channels(self) -> Self:
        owners: dict[str, str] = {}
        for subskill, part in self.subskills.items():
            for metric in part.metrics:
                if metric not in self.metrics and metric != DURATION:
                    raise ValueError(f"subskill {subskill} uses the metric {metric}: declare it in metrics")
                if metric in owners:
                    raise ValueError(
                        f"the metric {metric} is listed under {owners[metric]} and again under {subskill}: "
                        "list it once"
                    )
                owners[metric] = subskill
        measure = self.performance.metric
        if measure not in self.metrics and measure != DURATION:
            raise ValueError(f"performance uses the metric {measure}: declare it in metrics")
        if measure in self.metrics and isinstance(self.metrics[measure].better, Near):
            raise ValueError(f"{measure} is best near a value: choose a performance that is higher or lower")
        if measure in self.metrics and self.metrics[measure].better != self.performance.better:
            raise ValueError(
                f"performance and metrics disagree on which way {measure} is better: set both alike"
            )
        for name, unit in ((TIME, "s"), (DISTANCE, "m")):
            if name in self.channels and self.channels[name].unit != unit:
                raise ValueError(f"the channel {name} is always in {unit}: leave it out of channels")
        if not self.modelled_channels:
            raise ValueError("declare at least one modelled channel besides time and distance")
        return self

    @model_validator(mode="after")
    def _check_cutting_and_alignment(self) -> Self:
        if self.preset and (self.repetitions or self.alignment or self.phases):
            raise ValueError(
                "a preset cuts and aligns its own trials: leave out repetitions, alignment and phases"
            )
        if self.preset and any(channel.keypoints for channel in self.channels.values()):
            raise ValueError("a preset reads its own channels: leave out angle, distance and speed")
        if self.alignment and self.axis != TIME:
            raise ValueError("on a distance axis trials are aligned by place: leave out alignment")
        starts = list(self.phases.values())
        shares = [start for start in starts if not isinstance(start, ChannelEvent)]
        if starts and (starts[0] != 0 or 1 in shares or shares != sorted(set(shares))):
            raise ValueError("the first phase starts at 0, and each other after the one before and below 1")
        for name, metric in self.metrics.items():
            if isinstance(metric.part, str) and metric.part not in self.phases:
                raise ValueError(f"the metric {name} is measured in {metric.part}: declare it in phases")
        users = [self.repetitions, self.alignment, *starts, *self.metrics.values()]
        used = {user.channel for user in users if isinstance(user, ChannelEvent | Repetitions | MetricSpec)}
        used |= set(self.alignment.warp) if isinstance(self.alignment, Warp) else set()
        used |= {n for c in self.channels.values() for n in (c.rate_of, c.opposes) if n != DISTANCE}
        if unknown := sorted(name for name in used if name and name not in self.channels):
            raise ValueError(f"the channel {unknown[0]} is used: declare it in channels")
        return self

    @property
    def modelled_channels(self) -> list[str]:
        return [n for n, c in self.channels.items() if c.modelled and n not in (TIME, DISTANCE)]

    @property
    def peak_of(self) -> str | None:
        """The channel whose maximum is the performance metric, or None if that metric is not a maximum."""
        if self.preset and self.performance.metric in self.channels:
            return self.performance.metric
        measure = self.metric(self.performance.metric)
        return measure.channel if measure.statistic == "max" and not measure.part else None

    def metric(self, name: str) -> MetricSpec:
        """Return a metric's spec. `duration` has a default one, so it need not be declared."""
        if name == DURATION and name not in self.metrics:
            better = self.performance.better if self.performance.metric == DURATION else "lower"
            return _DURATIONS[better]
        return self.metrics[name]

    def read_conditions(self, given: Mapping[str, str | float]) -> Conditions:
        """Check conditions against the spec and normalise them. Raises InputError if one is invalid."""
        conditions = {}
        for name, stated in given.items():
            if name not in self.conditions:
                known = ", ".join(self.conditions) or "none"
                raise InputError(f"There is no condition {name}. This domain declares: {known}.")
            condition = self.conditions[name]
            if (value := condition.read(stated)) is None:
                if str(stated).strip().casefold() == "unknown":
                    continue
                number = f"a number in {condition.unit}" if condition.unit else "a number"
                number += "" if condition.minimum is None else f", {condition.minimum:g} or more"
                takes = f"one of {', '.join(condition.values)}" if condition.values else number
                raise InputError(f"The condition {name} cannot be {stated}: give {takes}.")
            conditions[name] = value
        return conditions

    def check_metrics(self, given: Mapping[str, float]) -> None:
        """Raise InputError if a metric is not declared, or its value is outside the declared range."""
        for name, value in given.items():
            if name not in self.metrics and name != DURATION:
                known = ", ".join(self.metrics) or "none"
                raise InputError(f"There is no metric {name}. Declare it in the domain, or use: {known}.")
            metric = self.metric(name)
            stated = f"{name} cannot be {value:g} {metric.unit}".strip()
            if metric.minimum is not None and value < metric.minimum:
                raise InputError(f"{stated}: the least is {metric.minimum:g}. Check the number and its unit.")
            if metric.maximum is not None and value > metric.maximum:
                raise InputError(f"{stated}: the most is {metric.maximum:g}. Check the number and its unit.")
