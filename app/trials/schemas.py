from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, StrictBool

from app.http.fields import Input, Label, Number, Slug, Time
from app.http.pages import PageQuery
from assessment.answers import Traces
from sports.spec import Conditions, Name


class Trial(BaseModel):
    id: int | None = Field(description="Null in a dry run.")
    upload_id: int | None
    participant: str
    context: str
    recorded_at: datetime
    start: float = Field(description="Seconds into the upload.")
    duration: float = Field(examples=[148.62])
    channels: list[str] = Field(examples=[["distance", "speed", "time"]])
    metrics: dict[str, float]
    conditions: Conditions
    tags: dict[str, str]
    counts: bool = Field(description="It counts toward skill.")
    reason: str | None = Field(description="Why it does not count.")
    restorable: bool = Field(description="It is whole, so a caller can make it count.")


class TrialWithSamples(Trial):
    samples: Traces = Field(description="By channel, in the domain's units, with null for a missing sample.")


class TrialsQuery(PageQuery):
    context: Slug | None = None
    status: Literal["counted", "skipped", "all"] = "counted"


class TrialChange(Input):
    """Whatever is left out stays as it is."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"excluded": True}, {"participant": "sim-08"}]})

    excluded: StrictBool | None = Field(
        None, description="True excludes it. False restores it, even if skipped."
    )
    participant: Slug | None = Field(None, description="Move it to this person.")
    context: Slug | None = Field(None, description="Move it to this context, aligning it anew.")
    recorded_at: Time | None = None
    metrics: dict[Name, Number | None] = Field(
        default_factory=dict, description="Ratings or outcomes to attach. Null removes one."
    )
    conditions: dict[Name, Label | Number | None] = Field(
        default_factory=dict, description="Null removes one."
    )
