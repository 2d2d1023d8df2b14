"""What a model learns after training moves to rows of its own, and one `fit` job serves a whole domain.

What earlier releases learned stays in `bases`, with the trials that it covers, so no stored answer changes.
"""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "006"
down_revision = "005"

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


def _owner(table: str, name: str) -> sa.Column[int]:
    key = sa.ForeignKey(f"{name}s.id", name=f"fk_{table}_{name}_id", ondelete="CASCADE")
    return sa.Column(f"{name}_id", ID, key, nullable=False)


def _index(table: str, *columns: str) -> None:
    op.create_index(f"ix_{table}_{'_'.join(columns)}", table, list(columns))


def upgrade() -> None:
    _create_tables()
    _describe_models()
    _hand_over_pending_work()
    op.execute("UPDATE fits SET skill = NULL")  # the service renders them again from the stored fits


def _create_tables() -> None:
    _create(
        "extensions",
        _owner("extensions", "model"),
        _owner("extensions", "layout"),
        sa.Column("kind", sa.Integer(), nullable=False),
        sa.Column("moment", TIME, nullable=False),
        sa.Column("reads_until", TIME, nullable=False),
        sa.Column("outdated", sa.Boolean(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("weights", sa.LargeBinary()),
        sa.UniqueConstraint(
            "model_id", "kind", "moment", "layout_id", name="uq_extensions_model_id_kind_moment_layout_id"
        ),
    )
    op.create_table(
        "extension_inputs",
        _owner("extension_inputs", "extension"),
        _owner("extension_inputs", "participant"),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("extension_id", "participant_id", name="pk_extension_inputs"),
    )
    _create(
        "changes",
        _owner("changes", "model"),
        _owner("changes", "participant"),
        sa.Column("since", TIME, nullable=False),
    )
    _index("extensions", "layout_id")
    _index("extension_inputs", "participant_id")
    _index("changes", "model_id")
    _index("changes", "participant_id")
    _index("trials", "context_id", "recorded_at")


def _describe_models() -> None:
    op.add_column("models", sa.Column("trained_at", TIME))
    op.add_column("models", sa.Column("imported", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("models", sa.Column("last_absorbed_trial", ID))
    op.execute(
        "UPDATE models SET last_absorbed_trial = (SELECT max(id) FROM trials), imported = NOT EXISTS "
        "(SELECT 1 FROM model_trials WHERE model_id = models.id AND role = 'trained')"
    )
    op.execute("UPDATE models SET trained_at = created_at WHERE NOT imported")


def _hand_over_pending_work() -> None:
    """Record the contexts that still lack bases. The service queues the job for them when it starts."""
    op.execute("DELETE FROM jobs WHERE kind IN ('fit', 'bases') AND state IN ('queued', 'running')")
    op.drop_index("ix_jobs_participant_id")
    op.drop_index("ix_jobs_state_queue_priority_id")
    with op.batch_alter_table("jobs", table_kwargs={"sqlite_autoincrement": True}) as jobs:
        jobs.drop_column("participant_id")
        jobs.drop_column("priority")
    _index("jobs", "state", "queue", "id")
    lacking_bases = sa.text(
        "INSERT INTO changes (created_at, model_id, participant_id, since) "
        "SELECT DISTINCT models.created_at, models.id, trials.participant_id, :since FROM models "
        "JOIN contexts ON contexts.domain_id = models.domain_id "
        "JOIN layouts ON layouts.context_id = contexts.id JOIN trials ON trials.context_id = contexts.id "
        "WHERE NOT EXISTS (SELECT 1 FROM bases WHERE model_id = models.id AND layout_id = layouts.id)"
    )
    op.execute(lacking_bases.bindparams(sa.bindparam("since", datetime(1000, 1, 1, tzinfo=UTC), TIME)))
