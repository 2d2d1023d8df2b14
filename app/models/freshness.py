"""Says whose answers pending work could still change."""

from datetime import datetime

from sqlalchemy import Connection, exists, select

from app.jobs.store import ACTIVE
from app.models.library import Library
from app.services import Services
from app.storage.tables.cohort import domains
from app.storage.tables.operations import jobs

_LEARNING = jobs.c.kind == "bases", jobs.c.state.in_(ACTIVE)


def is_stale(
    connection: Connection,
    library: Library,
    domain_id: int,
    person: int,
    model_id: int | None,
    until: datetime | None = None,
) -> bool:
    """Return whether pending work could change an answer that is computed now from this person's trials."""
    return bool(connection.scalar(select(exists().where(jobs.c.domain_id == domain_id, *_LEARNING))))


async def wait_until_fresh(
    services: Services,
    domain: str,
    participant: str,
    version: int | None,
    until: datetime | None = None,
    seconds: float = 0,
) -> bool:
    """Wait up to `seconds` for that work to end, and return whether the answer is still stale."""
    busy = select(jobs.c.id).join(domains).where(domains.c.name == domain, *_LEARNING)
    async for _ in services.polls(seconds):
        if not await services.database.first(busy):
            return False
    return True
