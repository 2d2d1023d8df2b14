"""The endpoints that list events, and those that manage webhooks and their deliveries."""

from typing import Annotated

from fastapi import Depends, Query
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import select

from app.events import service
from app.events.delivery import AddressGuard
from app.events.schemas import (
    DeliveriesQuery,
    Delivery,
    EventPage,
    EventsQuery,
    NewWebhook,
    Resending,
    Resent,
    SecretRotation,
    Webhook,
    WebhookChange,
    WebhookRequest,
)
from app.http.access import ADMIN, Authenticated, Service, guarded_router
from app.http.messages import Page, Paging, RowId, read_page
from app.storage.tables import events, webhooks

router = guarded_router("/v1/events", "events")


@router.get("")
async def list_events(
    query: Annotated[EventsQuery, Query()], caller: Authenticated, services: Service
) -> EventPage:
    """List events, oldest first. With `wait`, the response is delayed until an event exists.

    A client that passes each answer's `resume` as the next `cursor` never skips an event.
    """
    database, chosen = services.database, service.select_events(query, caller)
    page = await run_in_threadpool(service.read_events, database, chosen, query)
    if page.items or page.missed or not query.wait:
        return page
    news = chosen.where(events.c.position.is_(None) | (events.c.position > int(page.resume))).limit(1)
    async for _ in services.polls(query.wait):
        if await database.first(news):
            return await run_in_threadpool(service.read_events, database, chosen, query)
    return page


async def _require_all_domains(caller: Authenticated) -> None:
    caller.require_all_domains()


webhooks_router = guarded_router("/v1/webhooks", "webhooks")
webhooks_router.dependencies.append(Depends(_require_all_domains))


@webhooks_router.post("", status_code=201)
def create_webhook(body: WebhookRequest, services: Service) -> NewWebhook:
    """Create a webhook that receives future events. The key must not be limited to some domains."""
    AddressGuard(services.settings.webhook_private_hosts).check_literal(body.url)
    with services.database.writing() as connection:
        return service.add_webhook(connection, body)


@webhooks_router.get("", openapi_extra=ADMIN)
def list_webhooks(page: Paging, services: Service) -> Page[Webhook]:
    """List every webhook, without its secret."""
    with services.database.reading() as connection:
        rows, cursor = read_page(connection, select(webhooks), page, webhooks.c.id)
    return Page(items=[Webhook(**row._asdict()) for row in rows], next=cursor)


@webhooks_router.patch("/{webhook}")
def update_webhook(webhook: RowId, body: WebhookChange, services: Service) -> Webhook:
    """Enable or disable a webhook. A webhook is also disabled when its receiver answers 410."""
    with services.database.writing() as connection:
        return service.set_enabled(connection, webhook, body.enabled)


@webhooks_router.post("/{webhook}/secret")
def rotate_webhook_secret(
    webhook: RowId, services: Service, body: SecretRotation | None = None
) -> NewWebhook:
    """Replace the signing secret. During the overlap, deliveries are signed with the old one too."""
    with services.database.writing() as connection:
        return service.rotate_secret(connection, webhook, (body or SecretRotation()).overlap_hours)


@webhooks_router.get("/{webhook}/deliveries", openapi_extra=ADMIN)
def list_deliveries(
    webhook: RowId, query: Annotated[DeliveriesQuery, Query()], services: Service
) -> Page[Delivery]:
    """List a webhook's deliveries, newest first, with their attempts. They are pruned with their events."""
    with services.database.reading() as connection:
        return service.read_deliveries(connection, webhook, query)


@webhooks_router.post("/{webhook}/resend")
def resend_deliveries(webhook: RowId, services: Service, body: Resending | None = None) -> Resent:
    """Queue the webhook's failed deliveries again."""
    with services.database.writing() as connection:
        return Resent(resent=service.resend_failed(connection, webhook, body.deliveries if body else None))


@webhooks_router.delete("/{webhook}", status_code=204)
def delete_webhook(webhook: RowId, services: Service) -> None:
    """Delete a webhook, with its log and whatever it has not yet been sent."""
    with services.database.writing() as connection:
        service.find_webhook(connection, webhook)
        connection.execute(webhooks.delete().filter_by(id=webhook))
