"""Records events, numbers them in commit order, and manages the webhooks that subscribe to them.

An event is written in the transaction that causes it, without any lock. Its row id cannot serve as a cursor,
because a transaction may take an id and commit after a later one was read. So one transaction at a time gives
positions to the committed events, and queues the deliveries that `app.events.delivery` then sends.
"""

import random
import secrets
import time
from base64 import b64encode
from collections.abc import Sequence
from datetime import datetime
from http import HTTPStatus
from typing import Any

from sqlalchemy import Connection, Select, bindparam, case, exists, func, select

from app.errors import ConflictError, NotFoundError
from app.events.schemas import (
    Attempt,
    DeliveriesQuery,
    Delivery,
    Event,
    EventPage,
    EventsQuery,
    EventType,
    NewWebhook,
    Webhook,
    WebhookRequest,
)
from app.http.access import Caller
from app.http.messages import Page, read_page
from app.storage.database import Database, Record, upsert
from app.storage.tables import (
    Clock,
    JsonContains,
    counters,
    deliveries,
    domains,
    events,
    now,
    participants,
    webhooks,
)

PARTICIPANT_NAME = func.coalesce(participants.c.name, events.c.erased)
EVENTS = select(
    *events.c["position", "type", "created_at", "data"],
    domains.c.name.label("domain"),
    PARTICIPANT_NAME.label("participant"),
).select_from(events.join(domains).outerjoin(participants, participants.c.id == events.c.participant_id))


def record_event(
    connection: Connection,
    kind: EventType,
    domain_id: int,
    participant_id: int | None = None,
    /,
    **data: object,
) -> None:
    """Add an event to the feed that clients and webhooks follow, in the caller's transaction.

    `data` must not name anyone, because an erasure deletes the participant's own events and redacts no
    others.
    """
    values = {"type": kind, "domain_id": domain_id, "participant_id": participant_id, "data": data}
    connection.execute(events.insert(), values)


def record_erasure(connection: Connection, domain_id: int, name: str) -> None:
    """Add the event that names an erased participant, so that clients can erase their own copies too."""
    connection.execute(events.delete().filter_by(participant_id=None, domain_id=domain_id, erased=name))
    notice = {"type": "participant.erased", "domain_id": domain_id, "erased": name, "data": {}}
    connection.execute(events.insert(), notice)


_BATCH = 5000
_LAST, _PRUNED = "last_event", "last_pruned_event"

_UNNUMBERED = select(events.c.id).where(events.c.position.is_(None))
ANY_UNNUMBERED = _UNNUMBERED.exists()
_NUMBER = events.update().where(events.c.id == bindparam("event")).values(position=bindparam("number"))
_WANTED = (webhooks.c.types.is_(None) | JsonContains(webhooks.c.types, events.c.type)) & (
    webhooks.c.domains.is_(None) | JsonContains(webhooks.c.domains, domains.c.name)
)


def number_events(connection: Connection) -> None:
    """Give newly committed events their sequence numbers in the feed, and queue their webhook deliveries."""
    if not connection.scalar(select(ANY_UNNUMBERED)):
        return
    first = last = _lock_counter(connection, _LAST)
    has_webhooks = connection.execute(select(webhooks.c.id).with_for_update(read=True, key_share=True)).all()
    # A locked event is being deleted. If that is rolled back, it gets a later position.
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


def position_range(connection: Connection) -> tuple[int, int]:
    """Return the sequence numbers of the last event that was pruned and of the newest event in the feed."""
    values = {row.name: row.value for row in connection.execute(select(counters))}
    return values.get(_PRUNED, 0), values.get(_LAST, 0)


def prune_events(connection: Connection, before: datetime) -> None:
    """Delete the oldest events, up to the first that was created at or after `before`.

    Only a prefix of the list is deleted, so one position tells a client whether it has missed any.
    """
    _, last = position_range(connection)
    kept = select(events.c.position).where(events.c.position > 0, events.c.created_at >= before)
    first_kept = connection.scalar(kept.order_by(events.c.position).limit(1)) or last + 1
    if end := connection.scalar(select(func.max(events.c.position)).where(events.c.position < first_kept)):
        pruned = max(end, _lock_counter(connection, _PRUNED))
        connection.execute(events.delete().where(events.c.position <= pruned))
        connection.execute(counters.update().filter_by(name=_PRUNED).values(value=pruned))


def _lock_counter(connection: Connection, name: str) -> int:
    """Lock a named counter until the transaction ends, creating it if necessary, and return its value."""
    insert = upsert(connection, counters).values(name=name, value=0)
    touch = insert.on_conflict_do_update(index_elements=["name"], set_={"value": counters.c.value})
    return int(connection.execute(touch.returning(counters.c.value)).scalar_one())


MAX_WEBHOOKS = 50
MAX_OLD_SECRETS = 4
# Seconds before each retry: a little over three days in all.
RETRY_SECONDS = (1, 5, 15, 60, 300, 900, 3600, 2 * 3600, 6 * 3600, 12 * 3600, 24 * 3600, 30 * 3600)
_BATCH_SIZE = 8
_JITTER = 0.1

_NOW = select(Clock()).scalar_subquery()  # evaluated once, so that the index on `due` can be used
_IS_DUE = (deliveries.c.due <= _NOW) & (func.coalesce(webhooks.c.paused_until, 0) <= _NOW)
HAS_DUE = exists().where(deliveries.c.webhook_id == webhooks.c.id, _IS_DUE)


def find_webhook(connection: Connection, webhook: int, *, lock: bool = False) -> Record:
    query = select(webhooks).filter_by(id=webhook)
    if row := connection.execute(query.with_for_update(key_share=True) if lock else query).first():
        return row
    raise NotFoundError(f"There is no webhook {webhook}: GET /v1/webhooks lists them.")


def add_webhook(connection: Connection, request: WebhookRequest) -> NewWebhook:
    if connection.execute(select(func.count()).select_from(webhooks)).scalar_one() >= MAX_WEBHOOKS:
        raise ConflictError(f"There are {MAX_WEBHOOKS} webhooks, which is the limit: delete one.")
    number_events(connection)  # so that earlier events are not queued for the new webhook
    insert = webhooks.insert().values(secret=_new_secret(), **request.model_dump())
    return NewWebhook(**connection.execute(insert.returning(webhooks)).one()._asdict())


def set_enabled(connection: Connection, webhook: int, enabled: bool) -> Webhook:
    """Enable or disable a webhook. Disabling fails its pending deliveries, which can be resent later."""
    disabled_at = None if enabled else find_webhook(connection, webhook, lock=True).disabled_at or now()
    connection.execute(webhooks.update().filter_by(id=webhook), {"disabled_at": disabled_at})
    if not enabled:
        pending = select(deliveries.c.id).filter_by(webhook_id=webhook, state="pending")
        # A locked delivery is being erased, and waiting for it could deadlock.
        unlocked = deliveries.c.id.in_(pending.with_for_update(skip_locked=True))
        connection.execute(deliveries.update().where(unlocked).values(state="failed", due=None))
    return Webhook(**find_webhook(connection, webhook)._asdict())


def rotate_secret(connection: Connection, webhook: int, overlap_hours: float) -> NewWebhook:
    """Give a webhook a new signing secret. The old secrets also sign for up to `overlap_hours`."""
    row, end = find_webhook(connection, webhook, lock=True), time.time() + overlap_hours * 3600
    earlier = {secret: min(until, end) for secret, until in (row.old_secrets or {}).items()}
    old = {secret: until for secret, until in (earlier | {row.secret: end}).items() if until > time.time()}
    if len(old) > MAX_OLD_SECRETS:
        raise ConflictError(
            f"{MAX_OLD_SECRETS} earlier secrets still sign its deliveries: wait, or give overlap_hours 0."
        )
    update = webhooks.update().filter_by(id=webhook).values(secret=_new_secret(), old_secrets=old)
    return NewWebhook(**connection.execute(update.returning(webhooks)).one()._asdict())


def signing_secrets(webhook: Record) -> list[str]:
    """Return the secrets that sign a webhook's deliveries: the current one, and old ones not yet expired."""
    old = webhook.old_secrets or {}
    return [webhook.secret, *(secret for secret, until in old.items() if until > time.time())]


def _new_secret() -> str:
    return f"whsec_{b64encode(secrets.token_bytes(32)).decode()}"


def unsubscribe_domain(connection: Connection, domain: str) -> None:
    """Take a deleted domain off every webhook, so that none follows a later domain of the same name.

    A webhook that was for no other domain is deleted.
    """
    following = select(webhooks).where(JsonContains(webhooks.c.domains, domain)).with_for_update()
    for webhook in connection.execute(following).all():
        left = [name for name in webhook.domains if name != domain]
        change = webhooks.update().values(domains=left) if left else webhooks.delete()
        connection.execute(change.filter_by(id=webhook.id))


def read_deliveries(connection: Connection, webhook: int, query: DeliveriesQuery) -> Page[Delivery]:
    paused_until = find_webhook(connection, webhook).paused_until or 0
    log = select(deliveries, events.c.position.label("event"), events.c.type).join(events)
    log = log.where(deliveries.c.webhook_id == webhook)
    chosen = log.where(deliveries.c.state == query.state) if query.state else log
    rows, cursor = read_page(connection, chosen, query, deliveries.c.id, newest_first=True)
    items = [
        Delivery(next_attempt_at=None if row.due is None else max(row.due, paused_until), **row._asdict())
        for row in rows
    ]
    return Page(items=items, next=cursor)


def resend_failed(connection: Connection, webhook: int, chosen: Sequence[int] | None) -> int:
    """Queue a webhook's failed deliveries again with fresh retries, and return how many there were."""
    if find_webhook(connection, webhook, lock=True).disabled_at:
        raise ConflictError(f'Webhook {webhook} is disabled: first PATCH it with {{"enabled": true}}.')
    failed = deliveries.update().filter_by(webhook_id=webhook, state="failed")
    if chosen is not None:
        failed = failed.where(deliveries.c.id.in_(chosen))
    earlier = func.json_array_length(deliveries.c.attempts)
    return connection.execute(failed.values(state="pending", due=Clock(), resent_after=earlier)).rowcount


def claim_deliveries(database: Database, webhook: int, seconds: float) -> Sequence[Record]:
    """Lease a few due webhook deliveries to this process, and return them with their events.

    They fall due again after `seconds`, in case this process dies before it has recorded the attempts.
    """
    due = select(deliveries.c.id).join(webhooks).where(deliveries.c.webhook_id == webhook, _IS_DUE)
    due = due.order_by(deliveries.c.due).limit(_BATCH_SIZE).with_for_update(of=deliveries, skip_locked=True)
    whole = EVENTS.add_columns(
        *deliveries.c["id", "attempts", "resent_after"], *webhooks.c["url", "secret", "old_secrets"]
    )
    whole = whole.join(deliveries, deliveries.c.event_id == events.c.id).join(webhooks)
    with database.writing() as connection:
        taken = deliveries.c.id.in_(connection.scalars(due).all())
        connection.execute(deliveries.update().where(taken).values(due=Clock() + seconds))
        return connection.execute(whole.where(taken).order_by(events.c.position)).all()


def record_attempts(
    database: Database, webhook: int, claimed: Sequence[Record], made: Sequence[Attempt]
) -> None:
    """Store the outcome of webhook delivery attempts, and schedule retries for those that failed.

    The status 410 disables the webhook, and a Retry-After header pauses it.
    """
    with database.writing() as connection:
        hook = select(webhooks.c.disabled_at).filter_by(id=webhook).with_for_update(key_share=True)
        if (state := connection.execute(hook).first()) is None:
            return
        waiting = select(deliveries.c.id).where(
            deliveries.c.id.in_(row.id for row in claimed), deliveries.c.state != "delivered"
        )
        # A locked delivery is being erased, and waiting for it could deadlock.
        unlocked = set(connection.scalars(waiting.with_for_update(skip_locked=True)))
        for delivery, attempt in zip(claimed, made, strict=True):
            if delivery.id in unlocked:
                log = [*delivery.attempts, attempt.model_dump(mode="json")]
                outcome = _outcome(attempt, len(delivery.attempts) - (delivery.resent_after or 0))
                connection.execute(
                    deliveries.update().filter_by(id=delivery.id).values(attempts=log, **outcome)
                )
        if pause := min(max(attempt.retry_after or 0 for attempt in made), RETRY_SECONDS[-1]):
            connection.execute(webhooks.update().filter_by(id=webhook).values(paused_until=Clock() + pause))
        if state.disabled_at or any(attempt.status == HTTPStatus.GONE for attempt in made):
            set_enabled(connection, webhook, False)


def _outcome(attempt: Attempt, earlier_attempts: int) -> dict[str, object]:
    if attempt.error and earlier_attempts < len(RETRY_SECONDS):
        pause = RETRY_SECONDS[earlier_attempts] * random.uniform(1, 1 + _JITTER)
        return {"due": Clock() + pause, "state": "pending"}
    return {"due": None, "state": "failed" if attempt.error else "delivered"}


def select_events(query: EventsQuery, caller: Caller) -> Select[*tuple[Any, ...]]:
    """Return the query for the events that match the filters and that the caller may see."""
    filters = ((domains.c.name, query.domain), (PARTICIPANT_NAME, query.participant))
    return EVENTS.where(
        caller.sees_domain(domains.c.name),
        caller.sees_participant(PARTICIPANT_NAME) | events.c.type.startswith("model."),
        *(column == value for column, value in filters if value),
        *([events.c.type.in_(query.type)] if query.type else []),
    )


def read_events(database: Database, chosen: Select[*tuple[Any, ...]], query: EventsQuery) -> EventPage:
    """Return one page of the event feed, after numbering any events that have been committed since."""
    with database.reading() as connection:
        is_behind = connection.scalar(select(ANY_UNNUMBERED))
    if is_behind:
        with database.writing() as connection:
            number_events(connection)
    with database.reading() as connection:
        rows, cursor = read_page(connection, chosen.where(events.c.position > 0), query, events.c.position)
        pruned, last = position_range(connection)
    # A cursor past the end is from before a backup was restored.
    missed = query.cursor is not None and not pruned <= int(query.cursor) <= last
    return EventPage(items=list(map(Event.of, rows)), next=cursor, resume=cursor or str(last), missed=missed)
