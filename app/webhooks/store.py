"""Webhooks, and the deliveries that events call for."""

import random
from collections.abc import Sequence

from sqlalchemy import Connection, exists, select

from app.events.store import EVENTS
from app.storage.columns import Clock, Lists
from app.storage.database import Database, Record
from app.storage.tables.operations import deliveries, events, webhooks
from app.webhooks.schemas import Attempt

# Seconds before each retry: a little over three days in all.
RETRY_SECONDS = (1, 5, 15, 60, 300, 900, 3600, 2 * 3600, 6 * 3600, 12 * 3600, 24 * 3600, 30 * 3600)
_AT_ONCE = 8
_JITTER = 0.1

_DUE = deliveries.c.due <= select(Clock()).scalar_subquery()  # read once, so that the index serves
HAS_DUE = exists().where(deliveries.c.webhook_id == webhooks.c.id, _DUE)


def claim_deliveries(database: Database, webhook: int, seconds: float) -> Sequence[Record]:
    """A few that are due, with their events. They fall due again after `seconds`, in case we die."""
    due = select(deliveries.c.id).where(deliveries.c.webhook_id == webhook, _DUE)
    due = due.order_by(deliveries.c.due).limit(_AT_ONCE).with_for_update(skip_locked=True)
    whole = EVENTS.add_columns(*deliveries.c["id", "attempts"], *webhooks.c["url", "secret"])
    whole = whole.join(deliveries, deliveries.c.event_id == events.c.id).join(webhooks)
    with database.writing() as connection:
        taken = deliveries.c.id.in_(connection.scalars(due).all())
        connection.execute(deliveries.update().where(taken).values(due=Clock() + seconds))
        return connection.execute(whole.where(taken).order_by(events.c.position)).all()


def record_attempts(database: Database, claimed: Sequence[Record], made: Sequence[Attempt]) -> None:
    with database.writing() as connection:
        pending = select(deliveries.c.id).where(deliveries.c.id.in_(row.id for row in claimed))
        # One that is locked is being erased, and waiting for it could deadlock.
        free = set(connection.scalars(pending.filter_by(state="pending").with_for_update(skip_locked=True)))
        for delivery, attempt in zip(claimed, made, strict=True):
            if delivery.id in free:
                log = [*delivery.attempts, attempt.model_dump(mode="json")]
                outcome = _outcome(attempt, len(delivery.attempts))
                connection.execute(
                    deliveries.update().filter_by(id=delivery.id).values(attempts=log, **outcome)
                )


def _outcome(attempt: Attempt, earlier: int) -> dict[str, object]:
    if attempt.error and earlier < len(RETRY_SECONDS):
        return {"due": Clock() + RETRY_SECONDS[earlier] * random.uniform(1, 1 + _JITTER)}
    return {"due": None, "state": "failed" if attempt.error else "delivered"}


def unsubscribe_domain(connection: Connection, domain: str) -> None:
    """A later domain of the same name is another's. A webhook that was for no other domain is deleted."""
    following = select(webhooks).where(Lists(webhooks.c.domains, domain)).with_for_update()
    for webhook in connection.execute(following).all():
        left = [name for name in webhook.domains if name != domain]
        change = webhooks.update().values(domains=left) if left else webhooks.delete()
        connection.execute(change.filter_by(id=webhook.id))
