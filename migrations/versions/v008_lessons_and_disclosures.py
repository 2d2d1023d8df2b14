"""The advice that people were given, and the ledgers of what personal keys have been shown."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "008"
down_revision = "006"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TIME = sa.DateTime(timezone=True)


def _owner(table: str, name: str) -> sa.Column[int]:
    key = sa.ForeignKey(f"{name}s.id", name=f"fk_{table}_{name}_id", ondelete="CASCADE")
    return sa.Column(f"{name}_id", ID, key, nullable=False)


def _create_for_context(name: str, *columns: Any) -> None:
    op.create_table(
        name,
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        _owner(name, "context"),
        *columns,
        sa.PrimaryKeyConstraint("id", name=f"pk_{name}"),
        sqlite_autoincrement=True,
    )
    op.create_index(f"ix_{name}_context_id", name, ["context_id"])


def upgrade() -> None:
    op.add_column("contexts", sa.Column("line_moved", sa.Boolean()))
    op.add_column("contexts", sa.Column("displaced_segments", sa.Text()))
    _create_for_context(
        "lessons",
        _owner("lessons", "participant"),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("given_at", TIME, nullable=False),
        sa.Column("coach", sa.Text()),
        sa.Column("items", sa.JSON(), nullable=False),
        sa.Column("anchor", sa.Text()),
    )
    by_time = ["participant_id", "context_id", "given_at"]
    op.create_index(f"ix_lessons_{'_'.join(by_time)}", "lessons", by_time)
    _create_for_context(
        "expert_pools",
        sa.Column("conditions", sa.JSON(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("newest_trial", ID, nullable=False),
    )
    op.create_table(
        "pooled_trials",
        _owner("pooled_trials", "trial"),
        _owner("pooled_trials", "expert_pool"),
        sa.Column("participant_id", ID, nullable=False),
        sa.Column("metrics", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("trial_id", name="pk_pooled_trials"),
    )
    op.create_index("ix_pooled_trials_expert_pool_id", "pooled_trials", ["expert_pool_id"])
    _create_for_context(
        "shown_bases",
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("contributions", sa.JSON(), nullable=False),
    )
