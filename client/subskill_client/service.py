"""The shapes of keys, events and webhooks."""

from typing import Literal, NotRequired, TypedDict

from subskill_client.answers import Json

Scope = Literal["read", "write", "admin"]


class Key(TypedDict):
    id: int | None
    name: str
    scope: Scope
    domains: list[str] | None
    participants: list[str] | None
    expires_at: str | None
    created_at: NotRequired[str]
    revoked_at: NotRequired[str | None]


class NewKey(Key):
    key: str


class Event(TypedDict):
    id: int
    type: str
    domain: str
    participant: str | None
    created_at: str
    timestamp: str
    data: Json


class Webhook(TypedDict):
    id: int
    url: str
    types: list[str] | None
    domains: list[str] | None
    created_at: str
    disabled_at: str | None


class NewWebhook(Webhook):
    secret: str


class Attempt(TypedDict):
    at: str
    status: int | None
    error: str | None
    retry_after: float | None


class Delivery(TypedDict):
    id: int
    event: int
    type: str
    state: Literal["pending", "delivered", "failed"]
    attempts: list[Attempt]
    next_attempt_at: str | None
