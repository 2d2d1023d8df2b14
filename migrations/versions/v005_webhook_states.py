"""Adds what webhooks need to be disabled, paused and rotated, and repairs some keys and vehicle names."""

from contextlib import suppress
from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

revision = "005"
down_revision = "004"

TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.add_column("webhooks", sa.Column("old_secrets", sa.JSON()))
    op.add_column("webhooks", sa.Column("disabled_at", TIME))
    op.add_column("webhooks", sa.Column("paused_until", sa.Double()))
    op.add_column("deliveries", sa.Column("resent_after", sa.Integer()))
    _withdraw_removed_participants(op.get_bind())
    _repair_vehicle_names(op.get_bind())


def _repair_vehicle_names(connection: sa.Connection) -> None:
    """Release 0.2.0 read iRacing's UTF-8 as Latin-1. The next file would seem to name another vehicle."""
    contexts = sa.table("contexts", sa.column("id"), sa.column("vehicle"))
    for key, vehicle in connection.execute(sa.select(contexts).where(contexts.c.vehicle.is_not(None))).all():
        with suppress(UnicodeError):
            repaired = vehicle.encode("latin-1").decode("utf-8")
            connection.execute(contexts.update().where(contexts.c.id == key).values(vehicle=repaired))


def _withdraw_removed_participants(connection: sa.Connection) -> None:
    """Release 0.2.0 left a person's name on keys when it removed them as empty. The event of that removal
    shows which keys were made before it."""
    tables = sa.MetaData()
    keys, events, domains = (
        sa.Table(name, tables, autoload_with=connection) for name in ("keys", "events", "domains")
    )
    removals = (
        sa.select(domains.c.name, events.c.erased, sa.func.max(events.c.created_at))
        .join_from(events, domains)
        .where(events.c.erased.is_not(None))
        .group_by(domains.c.name, events.c.erased)
    )
    removed_at = {(domain, name): moment for domain, name, moment in connection.execute(removals)}
    for key in connection.execute(sa.select(keys)).all():
        if not (key.participants and key.domains):
            continue
        moments = [removed_at.get((key.domains[0], name), key.created_at) for name in key.participants]
        left = [name for name, at in zip(key.participants, moments, strict=True) if at <= key.created_at]
        if left != key.participants:
            revoked_at = key.revoked_at or (None if left else datetime.now(UTC))
            values = {"participants": left, "name": "(erased)", "revoked_at": revoked_at}
            connection.execute(keys.update().where(keys.c.id == key.id), values)
