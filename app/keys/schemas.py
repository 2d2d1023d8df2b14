"""The request and response bodies of the key endpoints."""

from datetime import datetime
from typing import Self

from pydantic import Field, model_validator

from app.http.access import Caller, Scope
from app.http.messages import Input, Label, Slug, Time
from app.storage.tables import now


class KeyRequest(Input):
    name: Label = Field(description="What the key is for.", examples=["pit-wall tablet"])
    scope: Scope = "read"
    domains: list[Slug] | None = Field(None, min_length=1, max_length=100, examples=[["racing"]])
    participants: list[Slug] | None = Field(
        None,
        min_length=1,
        max_length=1000,
        description="The only people whom it reads and uploads for, in one domain. They need not exist yet.",
    )
    expires_at: Time | None = None

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.participants and len(self.domains or []) != 1:
            raise ValueError("a key for participants is for one domain: name exactly one in domains")
        if self.participants and self.scope == "admin":
            raise ValueError("a key for participants cannot be an admin's: give it the scope read or write")
        if self.expires_at and self.expires_at <= now():
            raise ValueError("expires_at has passed: give a time in the future")
        return self


class Key(Caller):
    id: int
    created_at: datetime
    revoked_at: datetime | None


class NewKey(Key):
    key: str = Field(description="The secret. It is shown this once, and only its hash is kept.")
