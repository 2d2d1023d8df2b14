"""The queries and answers of the job endpoints."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from app.http.messages import Input, Label, PageQuery, Slug, Wait

State = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class Job(BaseModel):
    id: int
    domain: str
    kind: str = Field(examples=["train"])
    state: State
    progress: float = Field(ge=0, le=1)
    result: dict[str, Any] | None = Field(examples=[{"model": 1}])
    error: str | None = Field(description="Why the job failed, or why its last attempt did.")
    attempt: int = Field(description="How often a worker has taken it up.")
    request_id: str | None = Field(description="Of the request that caused it. Its log lines carry the same.")
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None


class JobsQuery(PageQuery):
    domain: Slug | None = None
    kind: Label | None = None
    state: State | None = None


class JobQuery(Input):
    wait: Wait = 0
