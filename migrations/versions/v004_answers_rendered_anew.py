"""Clears the stored skill answers, which lack new fields, so that the service rebuilds them from the fits."""

from alembic import op

revision = "004"
down_revision = "003"


def upgrade() -> None:
    op.execute("UPDATE fits SET skill = NULL")
