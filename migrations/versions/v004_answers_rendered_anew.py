"""Skill answers have new fields. The service renders them again from the stored fits when it starts."""

from alembic import op

revision = "004"
down_revision = "003"


def upgrade() -> None:
    op.execute("UPDATE fits SET skill = NULL")
