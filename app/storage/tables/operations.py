"""What runs the service: keys, jobs, workers, events and webhooks."""

from sqlalchemy import Boolean, Column, Double, Index, Integer, Table, Text

from app.storage.columns import Id, Json, Moment, Prose
from app.storage.tables.base import metadata, owner, required, table

keys = table(
    "keys",
    required("name", Text),
    required("digest", Text, unique=True),
    required("scope", Text),
    Column("domains", Json),  # null: all of them
    Column("revoked_at", Moment),
    Column("participants", Json),  # by name, since a key may come before their first upload; null: everyone
    Column("expires_at", Moment),
)

jobs = table(
    "jobs",
    owner("domain"),
    required("kind", Text),
    required("queue", Text),
    required("requested", Boolean, default=False),  # by a caller, as against the service's own upkeep
    required("params", Json, default={}),
    required("state", Text, default="queued"),
    required("progress", Double, default=0.0),
    required("attempt", Integer, default=0),
    required("failures", Integer, default=0),
    Column("worker", Text),
    Column("lease_until", Double),
    Column("request_id", Text),
    Column("started_at", Moment),
    Column("ended_at", Moment, index=True),
    Column("error", Prose),
    Column("result", Json),
    Index(None, "state", "queue", "id"),
)

workers = Table(
    "workers",
    metadata,
    Column("name", Text, primary_key=True),
    required("queue", Text),
    required("seen_at", Double),
)

events = table(
    "events",
    owner("domain"),
    owner("participant", nullable=True, index=True),
    Column("position", Id, index=True),  # the id that clients see; given after the event has committed
    required("type", Text),
    Column("erased", Text),  # the participant's name, in the notice of their erasure
    required("data", Json),
)

counters = Table("counters", metadata, Column("name", Text, primary_key=True), required("value", Id))

webhooks = table(
    "webhooks",
    required("url", Text),
    Column("types", Json),  # null: all of them
    Column("domains", Json),
    required("secret", Text),
    Column("old_secrets", Json),  # rotated secrets, each with the Unix time until which it still signs
    Column("disabled_at", Moment),
    Column("paused_until", Double),  # on the database's clock, as the receiver asked with Retry-After
)

deliveries = table(
    "deliveries",
    owner("webhook"),
    owner("event", index=True),
    required("state", Text, default="pending"),
    Column("due", Double),  # on the database's clock; null once it has ended
    required("attempts", Json, default=[]),
    Column("resent_after", Integer),  # how many attempts had been made when it was last resent
    Index(None, "webhook_id", "due"),
)
