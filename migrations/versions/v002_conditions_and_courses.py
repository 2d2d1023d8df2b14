"""Conditions, attached values and times of change."""

import time
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "002"
down_revision = "001"


def upgrade() -> None:
    op.add_column("participants", _changed_at())
    op.add_column("uploads", sa.Column("label", sa.Text()))
    op.add_column("uploads", _mapping("conditions"))
    _add_to_trials(_changed_at(), _mapping("conditions"), _mapping("attached"))


def _changed_at() -> sa.Column[Any]:
    return sa.Column("changed_at", sa.Double(), nullable=False, server_default=str(time.time()))


def _mapping(name: str) -> sa.Column[Any]:
    return sa.Column(name, sa.JSON(), nullable=False, server_default="{}")


def _add_to_trials(*columns: sa.Column[Any]) -> None:
    """On SQLite they go before the arrays, so that it can read them without reading those."""
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    with op.batch_alter_table(
        "trials", recreate="always" if is_sqlite else "never", table_kwargs={"sqlite_autoincrement": True}
    ) as table:
        for column in columns:
            table.add_column(column, insert_before="aligned" if is_sqlite else None)
