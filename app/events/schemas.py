"""The request and response bodies of the event and webhook endpoints."""

import re
from datetime import datetime
from typing import Any, Literal

import httpx
from pydantic import BaseModel, ConfigDict, Field, field_validator

from app.http.messages import Input, Page, PageQuery, RowId, Slug, Wait
from app.storage.database import Record

EventType = Literal[
    "trials.added",
    "trials.changed",
    "trials.removed",
    "drills.added",
    "drills.removed",
    "lessons.added",
    "lessons.removed",
    "skill.updated",
    "model.trained",
    "model.imported",
    "model.activated",
    "job.failed",
    "participant.erased",
]


class Event(BaseModel):
    id: int = Field(description="Rises along the list. As a `cursor`, it gives the events after this one.")
    type: EventType
    domain: str = Field(examples=["racing"])
    participant: str | None = Field(examples=["sim-07"])
    created_at: datetime
    timestamp: datetime = Field(description="The same time, under the name that Standard Webhooks gives it.")
    data: dict[str, Any] = Field(examples=[{"context": "cota", "upload_id": 5, "trials": [41, 42]}])

    @classmethod
    def of(cls, row: Record) -> "Event":
        return cls(**row._asdict() | {"id": row.position, "timestamp": row.created_at})


class EventPage(Page[Event]):
    resume: str = Field(description="The `cursor` to ask with next, even when `next` is null.")
    missed: bool = Field(description="Events after the cursor that was given have been pruned.")


class EventsQuery(PageQuery):
    domain: Slug | None = None
    participant: Slug | None = None
    type: list[EventType] = Field(default_factory=list, max_length=20, description="Any of these.")
    wait: Wait = 0


State = Literal["pending", "delivered", "failed"]
_HOST = re.compile(rb"[\w.:-]+")


class WebhookRequest(Input):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"url": "https://coach.example/hooks", "types": ["skill.updated"]}]}
    )

    url: str = Field(pattern=r"^[Hh][Tt][Tt][Pp][Ss]?://[^\x00-\x20\x7f]+$", max_length=2000)
    types: list[EventType] | None = Field(None, min_length=1, max_length=20, description="All, unless given.")
    domains: list[Slug] | None = Field(None, min_length=1, max_length=100, description="All, unless given.")

    @field_validator("url")
    @classmethod
    def _whole(cls, text: str) -> str:
        try:
            url = httpx.URL(text)
            is_whole = _HOST.fullmatch(url.raw_host) and url.host.strip(".") and 0 < (url.port or 1) < 2**16
        except (httpx.InvalidURL, UnicodeError):
            is_whole = False
        if not is_whole:
            raise ValueError("give a whole address, such as https://coach.example/hooks")
        return text


class Webhook(BaseModel):
    id: int
    url: str
    types: list[EventType] | None
    domains: list[str] | None
    created_at: datetime
    disabled_at: datetime | None = Field(description="While this is set, nothing is sent.")


class WebhookChange(Input):
    enabled: bool


class SecretRotation(Input):
    overlap_hours: float = Field(24, ge=0, le=720, description="How long earlier secrets go on signing.")


class Resending(Input):
    deliveries: list[RowId] | None = Field(
        None, max_length=1000, description="All that failed, unless given."
    )


class Resent(BaseModel):
    resent: int = Field(description="How many failed deliveries were queued again.")


class NewWebhook(Webhook):
    secret: str = Field(description="Verifies deliveries. It is shown this once.", examples=["whsec_..."])


class Attempt(BaseModel):
    at: datetime
    status: int | None = Field(description="The receiver's HTTP status, if it answered.")
    error: str | None = Field(description="Null if the receiver took the event.")
    retry_after: float | None = Field(None, description="Seconds that the receiver asked us to wait.")


class Delivery(BaseModel):
    id: int
    event: int
    type: EventType
    state: State
    attempts: list[Attempt]
    next_attempt_at: datetime | None


class DeliveriesQuery(PageQuery):
    state: State | None = None
