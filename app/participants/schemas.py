from datetime import datetime

from pydantic import BaseModel, Field

from app.http.fields import Label
from app.http.pages import PageQuery
from assessment.answers import Estimate, Evidence, Percentile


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
    trials: int = Field(description="Those that count.")
    last_recorded_at: datetime | None
    last_context: str | None = Field(description="That of their latest trial.")
    contexts: dict[str, int] = Field(description="Trials that count, by context.", examples=[{"cota": 4}])
    skill: SkillSummary | None = Field(description="Under the current model. Null until their first fit.")


class ParticipantsQuery(PageQuery):
    search: Label | None = Field(None, description="Only people whose id contains this, in any letter case.")
