"""Sends the deliveries that are due, from the API's event loop. No worker takes part, so no receiver can
delay a job, and each webhook has a task of its own, so none can delay another."""

import asyncio
import logging
from contextlib import suppress

from sqlalchemy import func, select
from sqlalchemy.exc import SQLAlchemyError

from app.events.sequence import ANY_UNNUMBERED, number_events
from app.settings import Settings
from app.storage.database import Database
from app.storage.tables.operations import webhooks
from app.webhooks.addresses import AddressGuard
from app.webhooks.sending import attempt, new_client
from app.webhooks.store import HAS_DUE, claim_deliveries, record_attempts

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.25
_REST_SECONDS = 1  # after a round that all failed, so that a dead receiver's backlog costs little
_SPARE_SECONDS = 10  # to record an attempt in, before another process takes it to have been lost
_ANY_WORK = select(func.count()).select_from(webhooks).where(ANY_UNNUMBERED | HAS_DUE)


class Courier:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._seconds = database, settings.webhook_seconds
        self._guard = AddressGuard(settings.webhook_private_hosts)
        self._busy: set[int] = set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                with suppress(SQLAlchemyError):  # the sweeper reports a database that is away
                    if (work := await self._database.first(_ANY_WORK)) and work[0]:
                        for webhook in await asyncio.to_thread(self._waiting) - self._busy:
                            self._busy.add(webhook)
                            tasks.create_task(self._serve(webhook))
                await asyncio.sleep(_LOOK_SECONDS)

    def _waiting(self) -> set[int]:
        with self._database.writing() as connection:
            number_events(connection)
            return set(connection.scalars(select(webhooks.c.id).where(HAS_DUE)))

    async def _serve(self, webhook: int) -> None:
        database, lease = self._database, self._seconds + _SPARE_SECONDS
        try:
            async with new_client() as client:
                while due := await asyncio.to_thread(claim_deliveries, database, webhook, lease):
                    made = await asyncio.gather(
                        *(attempt(client, self._guard, row, self._seconds) for row in due)
                    )
                    await asyncio.to_thread(record_attempts, database, due, made)
                    if all(each.error for each in made):
                        await asyncio.sleep(_REST_SECONDS)
        except Exception:  # what it had claimed falls due again
            log.exception("delivery failed", extra={"fields": {"webhook": webhook}})
        finally:
            self._busy.discard(webhook)
