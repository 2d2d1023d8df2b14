from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from app.http.fields import Time, Version, Wait
from app.http.pages import Page, PageQuery
from app.participants.schemas import SubskillSummary
from assessment.answers import Percentile
from sports.spec import Conditions

MAX_ROWS = 200_000


class TableQuery(PageQuery):
    since: Time | None = Field(
        None, description="Only rows that changed from then on: pass the last `as_of`."
    )
    format: Literal["json", "csv"] = "json"
    limit: int = Field(MAX_ROWS, ge=1, le=MAX_ROWS, description="Rows on a page.")


class CohortQuery(TableQuery):
    model: Version | None = Field(None, description="The current model, unless given.")
    wait: Wait = 0


class PersonRow(BaseModel):
    """All but the name is empty for someone who has nothing that the model can use."""

    participant: str
    group: str | None = Field(None, description="Percentiles and ranks compare only within one.")
    trials: int = Field(0, description="How many trials the row rests on.")
    percentile: Percentile | None = None
    cohort_rank: float | None = None
    unusual: bool = False
    subskills: dict[str, SubskillSummary] = Field(default_factory=dict)
    stale: bool = Field(description="Pending work could change this row. `wait` waits for it.")


class TrialTableRow(BaseModel):
    id: int
    participant: str
    context: str
    recorded_at: datetime
    counts: bool = Field(description="False if it was skipped or excluded.")
    metrics: dict[str, float]
    conditions: Conditions


class Snapshot(BaseModel):
    as_of: datetime = Field(description="Every change before this moment is in the table.")


class CohortTable(Page[PersonRow], Snapshot):
    model: int


class TrialTable(Page[TrialTableRow], Snapshot):
    pass
