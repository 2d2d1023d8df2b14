"""Creates the initial schema."""

import sqlalchemy as sa
from alembic import op

revision = "001"
down_revision = None

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "domains",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("spec", sa.JSON(), nullable=False),
        sa.Column("last_version", sa.Integer(), nullable=False),
        sa.Column("current_version", sa.Integer()),
        sa.PrimaryKeyConstraint("id", name="pk_domains"),
        sa.UniqueConstraint("name", name="uq_domains_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "keys",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("domains", sa.JSON()),
        sa.Column("revoked_at", TIME),
        sa.PrimaryKeyConstraint("id", name="pk_keys"),
        sa.UniqueConstraint("digest", name="uq_keys_digest"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "workers",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("queue", sa.Text(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_workers"),
    )
    op.create_table(
        "contexts",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("domain_id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("settings", sa.JSON(), nullable=False),
        sa.Column("vehicle", sa.Text()),
        sa.ForeignKeyConstraint(
            ["domain_id"], ["domains.id"], name="fk_contexts_domain_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_contexts"),
        sa.UniqueConstraint("domain_id", "name", name="uq_contexts_domain_id_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "models",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("domain_id", ID, nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("settings", sa.JSON(), nullable=False),
        sa.Column("report", sa.JSON(), nullable=False),
        sa.Column("reference_gap", sa.JSON(), nullable=False),
        sa.Column("weights", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["domain_id"], ["domains.id"], name="fk_models_domain_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_models"),
        sa.UniqueConstraint("domain_id", "version", name="uq_models_domain_id_version"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "participants",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("domain_id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["domain_id"], ["domains.id"], name="fk_participants_domain_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_participants"),
        sa.UniqueConstraint("domain_id", "name", name="uq_participants_domain_id_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "bases",
        sa.Column("model_id", ID, nullable=False),
        sa.Column("layout_id", ID, nullable=False),
        sa.Column("weights", sa.LargeBinary()),
        sa.ForeignKeyConstraint(["model_id"], ["models.id"], name="fk_bases_model_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("model_id", "layout_id", name="pk_bases"),
    )
    op.create_table(
        "drills",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("participant_id", ID, nullable=False),
        sa.Column("measured_at", TIME, nullable=False),
        sa.Column("results", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["participant_id"], ["participants.id"], name="fk_drills_participant_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_drills"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_drills_participant_id", "drills", ["participant_id"])
    op.create_table(
        "fits",
        sa.Column("participant_id", ID, nullable=False),
        sa.Column("model_id", ID, nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("skill", sa.LargeBinary()),
        sa.Column("fit", sa.LargeBinary()),
        sa.ForeignKeyConstraint(["model_id"], ["models.id"], name="fk_fits_model_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(
            ["participant_id"], ["participants.id"], name="fk_fits_participant_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("participant_id", "model_id", name="pk_fits"),
    )
    op.create_table(
        "jobs",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("domain_id", ID, nullable=False),
        sa.Column("participant_id", ID),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("queue", sa.Text(), nullable=False),
        sa.Column("priority", sa.Integer(), nullable=False),
        sa.Column("requested", sa.Boolean(), nullable=False),
        sa.Column("params", sa.JSON(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("progress", sa.Double(), nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("worker", sa.Text()),
        sa.Column("lease_until", sa.Double()),
        sa.Column("request_id", sa.Text()),
        sa.Column("started_at", TIME),
        sa.Column("ended_at", TIME),
        sa.Column("error", sa.Text()),
        sa.Column("result", sa.JSON()),
        sa.ForeignKeyConstraint(["domain_id"], ["domains.id"], name="fk_jobs_domain_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(
            ["participant_id"], ["participants.id"], name="fk_jobs_participant_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_jobs"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_jobs_ended_at", "jobs", ["ended_at"])
    op.create_index("ix_jobs_participant_id", "jobs", ["participant_id"])
    op.create_index("ix_jobs_state_queue_priority_id", "jobs", ["state", "queue", "priority", "id"])
    op.create_table(
        "layouts",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("context_id", ID, nullable=False),
        sa.Column("sources", sa.JSON(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("layout", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["context_id"], ["contexts.id"], name="fk_layouts_context_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_layouts"),
        sa.UniqueConstraint("context_id", name="uq_layouts_context_id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "model_trials",
        sa.Column("model_id", ID, nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("trial_id", ID, nullable=False),
        sa.Column("participant_id", ID, nullable=False),
        sa.ForeignKeyConstraint(
            ["model_id"], ["models.id"], name="fk_model_trials_model_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["participant_id"], ["participants.id"], name="fk_model_trials_participant_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("model_id", "role", "trial_id", name="pk_model_trials"),
    )
    op.create_index("ix_model_trials_participant_id", "model_trials", ["participant_id"])
    op.create_table(
        "uploads",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("domain_id", ID, nullable=False),
        sa.Column("participant_id", ID, nullable=False),
        sa.Column("context_id", ID, nullable=False),
        sa.Column("identity", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("options", sa.JSON(), nullable=False),
        sa.Column("format", sa.Text(), nullable=False),
        sa.Column("size", ID, nullable=False),
        sa.Column("recorded_at", TIME, nullable=False),
        sa.Column("removed", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["context_id"], ["contexts.id"], name="fk_uploads_context_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["domain_id"], ["domains.id"], name="fk_uploads_domain_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["participant_id"], ["participants.id"], name="fk_uploads_participant_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_uploads"),
        sa.UniqueConstraint("domain_id", "identity", name="uq_uploads_domain_id_identity"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_uploads_context_id", "uploads", ["context_id"])
    op.create_index("ix_uploads_participant_id", "uploads", ["participant_id"])
    op.create_table(
        "files",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("upload_id", ID),
        sa.ForeignKeyConstraint(["upload_id"], ["uploads.id"], name="fk_files_upload_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_files"),
        sa.UniqueConstraint("upload_id", name="uq_files_upload_id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "parts",
        sa.Column("file_id", ID, nullable=False),
        sa.Column("start", ID, nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["file_id"], ["files.id"], name="fk_parts_file_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("file_id", "start", name="pk_parts"),
    )
    if (
        op.get_bind().dialect.name == "postgresql"
    ):  # trying to compress gzip again doubles the time to store it
        op.execute("ALTER TABLE parts ALTER content SET STORAGE EXTERNAL")
    op.create_table(
        "trials",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("upload_id", ID, nullable=False),
        sa.Column("participant_id", ID, nullable=False),
        sa.Column("context_id", ID, nullable=False),
        sa.Column("recorded_at", TIME, nullable=False),
        sa.Column("start", sa.Double(), nullable=False),
        sa.Column("duration", sa.Double(), nullable=False),
        sa.Column("signature", sa.Double(), nullable=False),
        sa.Column("counts", sa.Boolean(), nullable=False),
        sa.Column("restorable", sa.Boolean(), nullable=False),
        sa.Column("skipped", sa.Text()),
        sa.Column("excluded", sa.Boolean()),
        sa.Column("channels", sa.JSON(), nullable=False),
        sa.Column("metrics", sa.JSON(), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("aligned", sa.LargeBinary(), nullable=False),
        sa.Column("samples", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["context_id"], ["contexts.id"], name="fk_trials_context_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["participant_id"], ["participants.id"], name="fk_trials_participant_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["upload_id"], ["uploads.id"], name="fk_trials_upload_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_trials"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_trials_context_id_signature", "trials", ["context_id", "signature"])
    op.create_index(
        "ix_trials_participant_id_recorded_at_id", "trials", ["participant_id", "recorded_at", "id"]
    )
    op.create_index("ix_trials_upload_id", "trials", ["upload_id"])
