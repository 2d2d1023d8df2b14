"""The domain spec: what is recorded, what is measured, and which subskills the measures show."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, StringConstraints, model_validator

from sports.errors import InputError

Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,63}$")]
Unit = Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f]*$", max_length=24)]
Description = Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f]*$", max_length=300)]
Label = Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f]*$", min_length=1, max_length=64)]
Better = Literal["higher", "lower"]
Conditions = dict[str, str | float]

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
    description: Description = ""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.minimum is not None and self.maximum is not None and self.minimum >= self.maximum:
            raise ValueError("minimum must be below maximum")
        return self


class MetricSpec(_Part):
    better: Better
    unit: Unit = ""
    description: Description = ""


class ConditionSpec(_Part):
    """Something that changes a trial without being skill: one of `values`, or else a number in `unit`."""

    values: list[Label] | None = Field(None, min_length=1, max_length=32)
    unit: Unit = ""
    description: Description = ""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.values and self.unit:
            raise ValueError("a condition has values or a unit, not both")
        if self.values and len({value.casefold() for value in self.values}) < len(self.values):
            raise ValueError("a condition's values must differ by more than letter case")
        return self

    def read(self, given: str | float) -> str | float | None:
        """The value as it is stored, or None if this condition cannot take it."""
        if self.values:
            return next((v for v in self.values if v.casefold() == str(given).strip().casefold()), None)
        try:
            number = float(given)
        except ValueError:
            return None
        return number if abs(number) <= LARGEST_CONDITION else None


class SubskillSpec(_Part):
    metrics: list[Name] = Field(default_factory=list, max_length=64)
    drills: list[Description] = Field(
        default_factory=list, max_length=16, description="Ways to practise it, which a debrief suggests."
    )
    description: Description = ""


class PerformanceSpec(_Part):
    metric: Name = DURATION
    better: Better = "lower"


class DomainSpec(_Part):
    preset: Name | None = Field(None, description="The built-in sport that reads this domain's uploads.")
    axis: Literal["distance", "time"]
    channels: dict[Name, ChannelSpec] = Field(min_length=1, max_length=48)
    metrics: dict[Name, MetricSpec] = Field(default_factory=dict, max_length=128)
    subskills: dict[Name, SubskillSpec] = Field(min_length=1, max_length=16)
    conditions: dict[Name, ConditionSpec] = Field(default_factory=dict, max_length=16)
    performance: PerformanceSpec = PerformanceSpec()
    window: int = Field(16, ge=1, le=200, description="How many recent trials make up present skill.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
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

    @property
    def modelled_channels(self) -> list[str]:
        return [n for n, c in self.channels.items() if c.modelled and n not in (TIME, DISTANCE)]

    def metric(self, name: str) -> MetricSpec:
        """A declared metric, or `duration`, which needs no declaring."""
        if name == DURATION and name not in self.metrics:
            better = self.performance.better if self.performance.metric == DURATION else "lower"
            return MetricSpec(better=better, unit="s")
        return self.metrics[name]

    def read_conditions(self, given: Mapping[str, str | float]) -> Conditions:
        """Conditions as they are stored, from what a caller or a file states. Raises InputError."""
        conditions = {}
        for name, stated in given.items():
            if name not in self.conditions:
                known = ", ".join(self.conditions) or "none"
                raise InputError(f"There is no condition {name}. This domain declares: {known}.")
            condition = self.conditions[name]
            if (value := condition.read(stated)) is None:
                number = f"a number in {condition.unit}" if condition.unit else "a number"
                takes = f"one of {', '.join(condition.values)}" if condition.values else number
                raise InputError(f"The condition {name} cannot be {stated}: give {takes}.")
            conditions[name] = value
        return conditions
