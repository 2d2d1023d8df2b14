"""Webhooks, and the deliveries that events call for."""

from sqlalchemy import Connection, select

from app.storage.columns import Lists
from app.storage.tables.operations import webhooks


def unsubscribe_domain(connection: Connection, domain: str) -> None:
    """A later domain of the same name is another's. A webhook that was for no other domain is deleted."""
    following = select(webhooks).where(Lists(webhooks.c.domains, domain)).with_for_update()
    for webhook in connection.execute(following).all():
        left = [name for name in webhook.domains if name != domain]
        change = webhooks.update().values(domains=left) if left else webhooks.delete()
        connection.execute(change.filter_by(id=webhook.id))
