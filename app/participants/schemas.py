"""The request and response bodies of the participant, drill and erasure endpoints."""

from datetime import datetime

from pydantic import BaseModel, Field

from app.http.messages import Input, Label, Number, PageQuery, Time
from assessment.answers import Estimate, Evidence, Percentile
from sports.spec import Name


class SubskillSummary(BaseModel):
    evidence: Evidence
    score: Estimate | None


class SkillSummary(BaseModel):
    model: int
    stale: bool
    trials: int
    percentile: Percentile | None
    cohort_rank: float | None
    group: str | None = None
    unusual: bool
    subskills: dict[str, SubskillSummary]


class Participant(BaseModel):
    id: str = Field(examples=["sim-07"])
    created_at: datetime
    trials: int = Field(description="The number of trials that count.")
    last_recorded_at: datetime | None
    last_context: str | None = Field(description="The context of their latest trial.")
    contexts: dict[str, int] = Field(description="Trials that count, by context.", examples=[{"cota": 4}])
    skill: SkillSummary | None = Field(description="Under the current model. Null until their first fit.")


class ParticipantsQuery(PageQuery):
    search: Label | None = Field(None, description="Only people whose id contains this, in any letter case.")


class DrillRequest(Input):
    values: dict[Name, Number] = Field(min_length=1, examples=[{"skidpad_g": 0.92}])
    measured_at: Time | None = Field(None, description="Now, unless given.")


class DrillResults(BaseModel):
    id: int
    measured_at: datetime
    values: dict[str, float]


class Erasure(BaseModel):
    participant: str
    models: list[int] = Field(description="Versions whose bases hold the person's movement.")
    trained_on: list[int] = Field(description="Versions that learned from their trials in any way.")
    contexts: list[str] = Field(description="Contexts whose layout was made from the person's upload.")
    notes: list[str]
