from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from app.http.fields import Input, Last, Time, Version, Wait
from app.http.limits import MAX_PAGE
from app.http.pages import Cursor, Page

Format = Literal["json", "csv", "npz"]
Group = Annotated[
    str | None, Field(description="That of the trials it rests on. Embeddings compare only within one.")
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


class Columns(BaseModel):
    model: int
    dimensions: list[str] = Field(description="A name for each coordinate of an embedding.")


class PersonEmbeddings(Page[PersonEmbedding], Columns):
    pass


class TrialEmbeddings(Page[TrialRow], Columns):
    pass
