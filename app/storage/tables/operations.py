"""What runs the service: keys, jobs and workers."""

from sqlalchemy import Boolean, Column, Double, Index, Integer, Table, Text

from app.storage.columns import Json, Moment, Prose
from app.storage.tables.base import metadata, owner, required, table

keys = table(
    "keys",
    required("name", Text),
    required("digest", Text, unique=True),
    required("scope", Text),
    Column("domains", Json),  # null: all of them
    Column("revoked_at", Moment),
)

jobs = table(
    "jobs",
    owner("domain"),
    owner("participant", nullable=True, index=True),
    required("kind", Text),
    required("queue", Text),
    required("priority", Integer, default=0),  # the lowest runs first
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
    Index(None, "state", "queue", "priority", "id"),
)

workers = Table(
    "workers",
    metadata,
    Column("name", Text, primary_key=True),
    required("queue", Text),
    required("seen_at", Double),
)
