"""Adds events, webhooks, and API keys that are limited to some participants."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "003"
down_revision = "002"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TIME = sa.DateTime(timezone=True)


def _create(name: str, *columns: Any) -> None:
    op.create_table(
        name,
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        *columns,
        sa.PrimaryKeyConstraint("id", name=f"pk_{name}"),
        sqlite_autoincrement=True,
    )


def _owner(table: str, name: str, nullable: bool = False) -> sa.Column[int]:
    key = sa.ForeignKey(f"{name}s.id", name=f"fk_{table}_{name}_id", ondelete="CASCADE")
    return sa.Column(f"{name}_id", ID, key, nullable=nullable)


def _index(table: str, *columns: str) -> None:
    op.create_index(f"ix_{table}_{'_'.join(columns)}", table, list(columns))


def upgrade() -> None:
    op.add_column("keys", sa.Column("participants", sa.JSON()))
    op.add_column("keys", sa.Column("expires_at", TIME))
    _create(
        "events",
        _owner("events", "domain"),
        _owner("events", "participant", nullable=True),
        sa.Column("position", ID),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("erased", sa.Text()),
        sa.Column("data", sa.JSON(), nullable=False),
    )
    _index("events", "position")
    _index("events", "participant_id")
    op.create_table(
        "counters",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", ID, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_counters"),
    )
    _create(
        "webhooks",
        sa.Column("url", sa.Text(), nullable=False),
        sa.Column("types", sa.JSON()),
        sa.Column("domains", sa.JSON()),
        sa.Column("secret", sa.Text(), nullable=False),
    )
    _create(
        "deliveries",
        _owner("deliveries", "webhook"),
        _owner("deliveries", "event"),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("due", sa.Double()),
        sa.Column("attempts", sa.JSON(), nullable=False),
    )
    _index("deliveries", "event_id")
    _index("deliveries", "webhook_id", "due")
