"""The API process's periodic upkeep, which must not depend on Redis.

It requeues lapsed leases and left-over fits, numbers new events, deletes old rows and finishes a scrub.
"""

import asyncio
import itertools
import logging
from contextlib import suppress
from datetime import timedelta

from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError

from app.domains.store import find_domain
from app.errors import NotFoundError
from app.events.sequence import ANY_UNNUMBERED, number_events, prune_events
from app.jobs.leases import ANY_LAPSED, expire
from app.jobs.presence import forget_dead
from app.jobs.store import ensure_fit_job
from app.models.freshness import NEEDS_FIT_JOB
from app.settings import Settings
from app.storage.columns import now
from app.storage.database import Database
from app.storage.tables.cohort import domains
from app.storage.tables.operations import jobs
from app.trials.files import drop_abandoned_files

log = logging.getLogger(__name__)

_SWEEP_SECONDS = 1
_SWEEPS_A_PRUNING = 600
_WORK = select(ANY_LAPSED, ANY_UNNUMBERED)


async def keep_sweeping(database: Database, settings: Settings) -> None:
    for count in itertools.count():
        try:
            await asyncio.to_thread(sweep, database, settings)
            if count % _SWEEPS_A_PRUNING == 0:
                await asyncio.to_thread(resume_fits, database)
                await asyncio.to_thread(prune, database, settings)
        except SQLAlchemyError as error:
            log.warning("sweep failed", extra={"fields": {"error": str(error).partition("\n")[0]}})
            # While the database is away nobody can renew a lease, so give them time before judging any.
            await _wait_for(database)
            await asyncio.sleep(settings.lease_seconds)
        await asyncio.sleep(_SWEEP_SECONDS)


async def _wait_for(database: Database) -> None:
    while True:
        with suppress(SQLAlchemyError):
            await database.first(select(1))
            return
        await asyncio.sleep(_SWEEP_SECONDS)


def sweep(database: Database, settings: Settings) -> None:
    with database.reading() as connection:  # so that an idle service writes nothing
        any_lapsed, any_unnumbered = connection.execute(_WORK).one()
    if any_lapsed:
        with database.writing() as connection:
            log.warning(
                "leases ran out", extra={"fields": {"jobs": expire(connection, settings.max_attempts)}}
            )
    if any_unnumbered:
        with database.writing() as connection:
            number_events(connection)
    if database.needs_scrub:
        database.scrub(wait=False)


def prune(database: Database, settings: Settings) -> None:
    with database.writing() as connection:
        connection.execute(jobs.delete().where(jobs.c.ended_at < now() - timedelta(settings.keep_jobs_days)))
        prune_events(connection, now() - timedelta(settings.keep_events_days))
        forget_dead(connection)
        drop_abandoned_files(connection)


def resume_fits(database: Database) -> None:
    """Queue a `fit` job wherever work is left without one, as it is after an upgrade or a failed job."""
    with database.reading() as connection:
        behind = connection.scalars(select(domains.c.id).where(NEEDS_FIT_JOB)).all()
    for domain_id in behind:
        with suppress(NotFoundError), database.writing() as connection:
            ensure_fit_job(connection, find_domain(connection, domain_id, lock=True).id)
