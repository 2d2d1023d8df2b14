"""Builds the FastAPI application and serves it, together with its background maintenance.

This is the API process's entry point. It collects the routers of every resource, and runs webhook delivery
and the sweeper beside them. The sweeper does the periodic work that must not depend on Redis: it requeues
jobs whose leases have expired, numbers new events, deletes old rows and wipes erased data from SQLite's log.
"""

import asyncio
import gc
import itertools
import logging
import pkgutil
import signal
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from importlib import import_module
from importlib.util import find_spec
from operator import attrgetter
from socket import socket
from types import FrameType

import torch
import uvicorn
from fastapi import APIRouter, FastAPI
from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError

import app as resources
from app import health
from app.assistant import AssistantServer
from app.debrief.service import Diagnoses, ServedDebriefs
from app.domains.service import create_presets, find_domain
from app.errors import NotFoundError
from app.events.delivery import WebhookSender
from app.events.service import ANY_UNNUMBERED, number_events, prune_events
from app.http.access import Authenticator, BoundedProtocol, RateLimit, RequestLogger
from app.http.messages import handle_problems
from app.jobs.service import ANY_EXPIRED, ensure_fit_job, expire_leases, forget_dead
from app.lessons.effects import ComparedOutings
from app.models.freshness import NEEDS_FIT_JOB
from app.models.service import Library
from app.openapi import EXAMPLES, complete_openapi
from app.services import Services
from app.settings import Settings
from app.skill.references import LoadedChannels
from app.skill.service import RecentFits, render_dropped_answers
from app.storage.database import Database
from app.storage.tables import domains, jobs, now
from app.trials.readers import ReaderPool
from app.trials.store import drop_abandoned_files

log = logging.getLogger(__name__)

_SWEEP_SECONDS = 1
_SWEEPS_PER_PRUNING = 600
_WORK = select(ANY_EXPIRED, ANY_UNNUMBERED)


async def keep_sweeping(database: Database, settings: Settings) -> None:
    """Run the periodic maintenance every second, and the pruning every ten minutes, until cancelled."""
    for count in itertools.count():
        try:
            await asyncio.to_thread(sweep, database, settings)
            if count % _SWEEPS_PER_PRUNING == 0:
                await asyncio.to_thread(resume_fits, database)
                await asyncio.to_thread(prune, database, settings)
        except SQLAlchemyError as error:
            log.warning("sweep failed", extra={"fields": {"error": str(error).partition("\n")[0]}})
            # Workers cannot renew leases during an outage, so give them time before expiring any.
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
    """Requeue jobs whose leases have expired, order new events, and wipe erased data from SQLite's log."""
    with database.reading() as connection:  # so that an idle service writes nothing
        any_expired, any_unnumbered = connection.execute(_WORK).one()
    if any_expired:
        with database.writing() as connection:
            log.warning(
                "leases ran out", extra={"fields": {"jobs": expire_leases(connection, settings.max_attempts)}}
            )
    if any_unnumbered:
        with database.writing() as connection:
            number_events(connection)
    if database.needs_scrub:
        database.scrub(wait=False)


def prune(database: Database, settings: Settings) -> None:
    """Delete old jobs and events, the rows of dead workers, and files whose upload never finished."""
    with database.writing() as connection:
        connection.execute(jobs.delete().where(jobs.c.ended_at < now() - timedelta(settings.keep_jobs_days)))
        prune_events(connection, now() - timedelta(settings.keep_events_days))
        forget_dead(connection)
        drop_abandoned_files(connection)


def resume_fits(database: Database) -> None:
    """Queue a `fit` job for each domain that has out-of-date fits and no job, as after an upgrade."""
    with database.reading() as connection:
        behind = connection.scalars(select(domains.c.id).where(NEEDS_FIT_JOB)).all()
    for domain_id in behind:
        with suppress(NotFoundError), database.writing() as connection:
            ensure_fit_job(connection, find_domain(connection, domain_id, lock=True).id)


_BUSIEST = ("skill", "trials", "jobs")  # routes are tried in order


def _routers() -> Iterator[APIRouter]:
    """Yield every router that is defined in a resource's `endpoints.py`, the busiest resources first."""
    folders = [module.name for module in pkgutil.iter_modules(resources.__path__) if module.ispkg]
    for name in (f"app.{folder}.endpoints" for folder in dict.fromkeys([*_BUSIEST, *folders])):
        if find_spec(name):
            yield from (part for part in vars(import_module(name)).values() if isinstance(part, APIRouter))


def create_app(services: Services) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        torch.set_num_threads(1)  # a request's work is too small to share, and workers need the cores
        settings, database = services.settings, services.database
        readers = ReaderPool(settings.large_readers)
        services.add(
            Authenticator(settings, database), RateLimit(settings.rate_limit), Library(database), readers
        )
        services.add(LoadedChannels(), RecentFits(), Diagnoses(), ServedDebriefs(), ComparedOutings())
        readers.warm()
        create_presets(database)
        render_dropped_answers(database, services.part(Library))
        upkeep = asyncio.gather(keep_sweeping(database, settings), WebhookSender(database, settings).run())
        async with assistant.session_manager.run():
            yield
        upkeep.cancel()
        with suppress(asyncio.CancelledError):
            await upkeep
        readers.close()
        await database.close()

    app = FastAPI(
        title="Subskill",
        summary="How good a person is, at what, how sure that is, and what improving one thing would gain.",
        version="1",
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        separate_input_output_schemas=False,
        generate_unique_id_function=attrgetter("name"),
    )
    app.state.services = services
    app.add_middleware(RequestLogger)
    handle_problems(app)
    complete_openapi(app, EXAMPLES)
    for router in (*_routers(), health.probes, health.router):
        app.include_router(router)
    assistant = AssistantServer(app)
    return app


_DRAIN_SECONDS = 5
_KEEP_ALIVE_SECONDS = 75  # longer than clients and proxies keep theirs, so that they are the ones to close


def run_server(settings: Settings, host: str, port: int) -> None:
    """Serve the API until SIGINT or SIGTERM, and then give running requests a few seconds to finish."""
    services = Services(settings)

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket] | None = None) -> None:
            await super().startup(sockets)
            if self.started:
                log.info("serving", extra={"fields": {"host": host, "port": port}})

        def handle_exit(self, sig: int, frame: FrameType | None) -> None:
            services.closing = True  # requests that are waiting answer now
            super().handle_exit(sig, frame)

    config = uvicorn.Config(
        create_app(services),
        host=host,
        port=port,
        http=BoundedProtocol,
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )
    server = Server(config)
    # uvicorn raises the signal again when it has stopped, which would end us before our caller's cleanup.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
    import_module("scipy.signal")  # or the first debrief or what-if would wait half a second for it
    gc.freeze()  # or every full collection walks torch's modules while requests wait
    server.run()
