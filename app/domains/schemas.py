"""The request and response bodies of the domain endpoints."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from app.http.messages import Input
from sports.formats.sheets import IndexEntry
from sports.spec import (
    ChannelEvent,
    ChannelSpec,
    ConditionSpec,
    Display,
    DomainSpec,
    FactSpec,
    MetricSpec,
    Name,
    PerformanceSpec,
    Repetitions,
    Share,
    SubskillSpec,
    Warp,
)


class DomainRequest(Input):
    """A domain's spec: either a complete one, or the name of a built-in sport and any additions to it."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"preset": "racing"},
                {
                    "axis": "distance",
                    "channels": {"speed": {"unit": "m/s"}, "blade_angle": {"unit": "deg"}},
                    "metrics": {"erg_watts": {"better": "higher"}, "catch_slip": {"better": "lower"}},
                    "subskills": {"power": {"metrics": ["erg_watts"]}, "catch": {"metrics": ["catch_slip"]}},
                    "performance": {"metric": "duration", "better": "lower"},
                },
            ]
        }
    )

    preset: Name | None = None
    axis: Literal["distance", "time"] | None = None
    channels: dict[Name, ChannelSpec] = Field(default_factory=dict)
    metrics: dict[Name, MetricSpec] = Field(default_factory=dict)
    subskills: dict[Name, SubskillSpec] = Field(default_factory=dict)
    conditions: dict[Name, ConditionSpec] = Field(default_factory=dict)
    facts: dict[Name, FactSpec] = Field(default_factory=dict)
    performance: PerformanceSpec | None = None
    window: int | None = Field(None, description="How many recent trials make up present skill.")
    repetitions: Repetitions | None = None
    alignment: ChannelEvent | Warp | None = None
    phases: dict[Name, Share | ChannelEvent] = Field(default_factory=dict)
    display: Display | None = None


class DomainAnswer(DomainSpec):
    model_config = ConfigDict(extra="ignore")

    id: str = Field(examples=["racing"])
    created_at: datetime
    current_model: int | None
    ratings: list[str] = Field(description="The metrics that nothing measures: people attach them to trials.")
    participants: int = Field(description="The number of participants with a trial that counts.")
    trials: int = Field(description="The number of trials that count.")
    needs: list[str] = Field(description="What is still needed before training can start.")


class Index(BaseModel):
    items: list[IndexEntry] = Field(description="One for each row. An empty participant or context is null.")
    notes: list[str]
