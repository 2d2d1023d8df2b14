"""Giving committed events their positions in the list.

A row's id cannot serve as a cursor: a transaction may take one and commit after a later one was read. So
positions are given afterwards, by one transaction at a time, to the events that it can see."""

from datetime import datetime

from sqlalchemy import Connection, bindparam, case, func, select

from app.storage.columns import Clock, Lists
from app.storage.database import upsert
from app.storage.tables.cohort import domains
from app.storage.tables.operations import counters, deliveries, events, webhooks

_BATCH = 5000
_LAST, _PRUNED = "last_event", "last_pruned_event"

_UNNUMBERED = select(events.c.id).where(events.c.position.is_(None))
ANY_UNNUMBERED = _UNNUMBERED.exists()
_NUMBER = events.update().where(events.c.id == bindparam("event")).values(position=bindparam("number"))
_WANTED = (webhooks.c.types.is_(None) | Lists(webhooks.c.types, events.c.type)) & (
    webhooks.c.domains.is_(None) | Lists(webhooks.c.domains, domains.c.name)
)


def number_events(connection: Connection) -> None:
    """Also queues each for the webhooks that want it."""
    if not connection.scalar(select(ANY_UNNUMBERED)):
        return
    first = last = _locked(connection, _LAST)
    has_webhooks = connection.execute(select(webhooks.c.id).with_for_update(read=True, key_share=True)).all()
    # One that is locked is being deleted. If that is undone, it gets a later position.
    batch = _UNNUMBERED.order_by(events.c.id).limit(_BATCH).with_for_update(skip_locked=True)
    while waiting := connection.scalars(batch).all():
        connection.execute(_NUMBER, [{"event": row, "number": n} for n, row in enumerate(waiting, last + 1)])
        last += len(waiting)
        if len(waiting) < _BATCH:
            break
    connection.execute(counters.update().filter_by(name=_LAST).values(value=last))
    if has_webhooks:
        # A disabled webhook's deliveries are logged as failed, so that they can be resent once it is enabled.
        enabled = webhooks.c.disabled_at.is_(None)
        start = case((enabled, Clock())), case((enabled, "pending"), else_="failed")
        pairs = select(webhooks.c.id, events.c.id, *start).join_from(events, domains).join(webhooks, _WANTED)
        pairs = pairs.where(events.c.position > first).order_by(events.c.position)
        connection.execute(deliveries.insert().from_select(["webhook_id", "event_id", "due", "state"], pairs))


def extent(connection: Connection) -> tuple[int, int]:
    """The position of the last event that was pruned, and of the last that was numbered."""
    values = {row.name: row.value for row in connection.execute(select(counters))}
    return values.get(_PRUNED, 0), values.get(_LAST, 0)


def prune_events(connection: Connection, before: datetime) -> None:
    """From the start of the list, so that one position tells a client whether it has missed any."""
    _, last = extent(connection)
    kept = select(events.c.position).where(events.c.position > 0, events.c.created_at >= before)
    first_kept = connection.scalar(kept.order_by(events.c.position).limit(1)) or last + 1
    if end := connection.scalar(select(func.max(events.c.position)).where(events.c.position < first_kept)):
        pruned = max(end, _locked(connection, _PRUNED))
        connection.execute(events.delete().where(events.c.position <= pruned))
        connection.execute(counters.update().filter_by(name=_PRUNED).values(value=pruned))


def _locked(connection: Connection, name: str) -> int:
    insert = upsert(connection, counters).values(name=name, value=0)
    touch = insert.on_conflict_do_update(index_elements=["name"], set_={"value": counters.c.value})
    return int(connection.execute(touch.returning(counters.c.value)).scalar_one())
