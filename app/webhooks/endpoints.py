from typing import Annotated

from fastapi import Query
from sqlalchemy import Connection, func, select

from app.errors import ConflictError, NotFoundError
from app.events.sequence import number_events
from app.http.fields import RowId
from app.http.pages import Page, Paging, read_page
from app.http.routes import ADMIN, Authenticated, Service, guarded_router
from app.storage.tables.operations import deliveries, events, webhooks
from app.webhooks.addresses import AddressGuard
from app.webhooks.schemas import DeliveriesQuery, Delivery, NewWebhook, Webhook, WebhookRequest
from app.webhooks.signing import new_signing_secret

router = guarded_router("/v1/webhooks", "webhooks")

MAX_WEBHOOKS = 50


def _require(connection: Connection, webhook: int) -> None:
    if not connection.scalar(select(webhooks.c.id).filter_by(id=webhook)):
        raise NotFoundError(f"There is no webhook {webhook}: GET /v1/webhooks lists them.")


@router.post("", status_code=201)
def create_webhook(body: WebhookRequest, caller: Authenticated, services: Service) -> NewWebhook:
    """Have events from now on sent to an address. Only a key that is not limited to domains may."""
    caller.require_all_domains()
    AddressGuard(services.settings.webhook_private_hosts).check_literal(body.url)
    with services.database.writing() as connection:
        if connection.execute(select(func.count()).select_from(webhooks)).scalar_one() >= MAX_WEBHOOKS:
            raise ConflictError(f"There are {MAX_WEBHOOKS} webhooks, which is the limit: delete one.")
        number_events(connection)  # so that it is sent none from before
        insert = webhooks.insert().values(secret=new_signing_secret(), **body.model_dump())
        return NewWebhook(**connection.execute(insert.returning(webhooks)).one()._asdict())


@router.get("", openapi_extra=ADMIN)
def list_webhooks(page: Paging, caller: Authenticated, services: Service) -> Page[Webhook]:
    """Every webhook, without its secret."""
    caller.require_all_domains()
    with services.database.reading() as connection:
        rows, cursor = read_page(connection, select(webhooks), page, webhooks.c.id)
    return Page(items=[Webhook(**row._asdict()) for row in rows], next=cursor)


@router.get("/{webhook}/deliveries", openapi_extra=ADMIN)
def list_deliveries(
    webhook: RowId, query: Annotated[DeliveriesQuery, Query()], caller: Authenticated, services: Service
) -> Page[Delivery]:
    """A webhook's deliveries, newest first, each with its attempts. They are pruned with their events."""
    caller.require_all_domains()
    log = select(deliveries, events.c.position.label("event"), events.c.type).join(events)
    log = log.where(deliveries.c.webhook_id == webhook)
    with services.database.reading() as connection:
        _require(connection, webhook)
        chosen = log.where(deliveries.c.state == query.state) if query.state else log
        rows, cursor = read_page(connection, chosen, query, deliveries.c.id, newest_first=True)
    return Page(items=[Delivery(next_attempt_at=row.due, **row._asdict()) for row in rows], next=cursor)


@router.delete("/{webhook}", status_code=204)
def delete_webhook(webhook: RowId, caller: Authenticated, services: Service) -> None:
    """Delete a webhook, with its log and whatever it has not yet been sent."""
    caller.require_all_domains()
    with services.database.writing() as connection:
        _require(connection, webhook)
        connection.execute(webhooks.delete().filter_by(id=webhook))
