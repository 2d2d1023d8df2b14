"""The queries and rows of the cohort, trial, embedding and lesson tables."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from app.http.messages import MAX_PAGE, Cursor, Input, Last, Page, PageQuery, Time, Version, Wait
from app.lessons.schemas import LessonItemAnswer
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
    """One participant's scores. Only the name is filled in if the model can use none of their data."""

    participant: str
    group: str | None = Field(None, description="Percentiles and ranks compare only within one group.")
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


Format = Literal["json", "csv", "npz"]
Group = Annotated[
    str | None, Field(description="The trials' group. Embeddings compare only within one group.")
]
Stale = Annotated[bool, Field(description="Pending work could change this row. `wait` waits for it.")]


class EmbeddingsQuery(Input):
    model: Version = Field(description="Required, since embeddings compare only within one version.")
    last: Last | None = Field(None, description="The domain's window, unless given.")
    until: Time | None = Field(None, description="Use nothing that was recorded or measured later.")
    format: Format = "json"
    limit: int | None = Field(None, ge=1, le=MAX_PAGE, description="People on a page. All, unless given.")
    cursor: Cursor | None = None
    wait: Wait = 0


class LessonRowsQuery(Input):
    model: Version | None = Field(None, description="The current model, if there is one, unless given.")
    last: Last | None = Field(None, description="The domain's window, unless given.")
    format: Format = "json"
    limit: int | None = Field(None, ge=1, le=MAX_PAGE, description="Lessons on a page. All, unless given.")
    cursor: Cursor | None = None
    wait: Wait = 0


class PersonEmbedding(BaseModel):
    participant: str
    trials: int = Field(description="How many trials the embedding rests on.")
    group: Group
    stale: Stale
    embedding: list[float]


class TrialRow(BaseModel):
    participant: str
    trial: int
    context: str
    recorded_at: datetime
    trials: int = Field(description="How many earlier trials the embedding rests on.")
    seen_in_training: bool = Field(
        description="The model learned from this trial: keep it out of a test set."
    )
    group: Group
    stale: Stale
    embedding: list[float]


class LessonHeading(BaseModel):
    lesson: int
    participant: str
    context: str = Field(examples=["cota"])
    given_at: datetime
    coach: str | None


class LessonRow(LessonItemAnswer, LessonHeading):
    trials: int = Field(0, description="How many trials from before the lesson the embedding rests on.")
    seen_in_training: bool = Field(
        False, description="The model learned from this person's later trials: keep it out of a test set."
    )
    group: Group = None
    stale: Stale = False
    embedding: list[float] | None = Field(None, description="Null without a model, or an earlier trial.")


class EmbeddingColumns(BaseModel):
    model: int
    dimensions: list[str] = Field(description="A name for each coordinate of an embedding.")


class PersonEmbeddings(Page[PersonEmbedding], EmbeddingColumns):
    pass


class TrialEmbeddings(Page[TrialRow], EmbeddingColumns):
    pass


class LessonRows(Page[LessonRow]):
    model: int | None
    dimensions: list[str] = Field(description="A name for each coordinate of an embedding.")
