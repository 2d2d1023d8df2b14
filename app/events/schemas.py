from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from app.events.store import EventType
from app.http.fields import Slug, Wait
from app.http.pages import Page, PageQuery
from app.storage.database import Record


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
