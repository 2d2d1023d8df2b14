"""Tells an operator how the service is running: liveness, readiness and Prometheus metrics.

Job metrics are read from the database at each scrape, so that workers need no port of their own.
"""

import asyncio
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal, TypeVar

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from pydantic import BaseModel, Field
from sqlalchemy import func, select
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from app.http.access import Authenticated, Service, guarded_router
from app.jobs.service import live_workers
from app.storage.database import DATABASE_FULL, Database, is_database_full
from app.storage.tables import files, jobs, now, parts

Disk = Literal["database", "temporary"]


class Readiness(BaseModel):
    status: Literal["ready", "degraded", "unavailable"] = Field(
        description="Degraded: the broker is down, a queue has no worker or the temporary folder is full. "
        "Unavailable: the database does not answer, or its disk is full."
    )
    database: bool
    broker: bool | None = Field(description="Null in embedded mode.")
    workers: dict[str, int] = Field(description="Live workers, by queue.", examples=[{"fit": 1, "train": 1}])
    disks_full: list[Disk] = Field([], description="The disks that have no room.")


_MIN_FREE_BYTES = 2**20
_ANY_POSTPONED = select(select(jobs).filter_by(state="queued", error=DATABASE_FULL).exists())


def full_disks(database: Database) -> list[Disk]:
    """Return the disks that have no room for an upload."""
    full: list[Disk] = [] if _database_has_room(database) else ["database"]
    return full if _temporary_folder_has_room() else [*full, "temporary"]


def _temporary_folder_has_room() -> bool:
    try:
        return shutil.disk_usage(tempfile.gettempdir()).free >= _MIN_FREE_BYTES
    except OSError:
        return False


def _database_has_room(database: Database) -> bool:
    """Return whether the database's disk has room for an upload.

    PostgreSQL does not report its free space. So once a write or a job has met a full disk, each call stores
    and deletes a test file, until that succeeds.
    """
    path = database.engine.url.database if database.is_sqlite else None
    if path and shutil.disk_usage(Path(path).parent).free < _MIN_FREE_BYTES:
        return False
    with database.reading() as connection:
        if not (database.was_full or connection.scalar(_ANY_POSTPONED)):
            return True
    try:
        with database.writing() as connection:
            file_id = connection.execute(files.insert().returning(files.c.id)).scalar_one()
            content = os.urandom(_MIN_FREE_BYTES)  # random, so that it cannot be compressed
            connection.execute(parts.insert(), {"file_id": file_id, "start": 0, "content": content})
            connection.execute(files.delete().filter_by(id=file_id))
    except DBAPIError as error:
        if is_database_full(error):
            return False
        raise
    database.was_full = False
    return True


class JobGauges(Collector):
    """A Prometheus collector of queue depth and age, job outcomes and live workers."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def collect(self) -> Iterable[Metric]:
        alive = GaugeMetricFamily("subskill_workers", "Live workers.", labels=["queue"])
        depth = GaugeMetricFamily("subskill_queue_depth", "Jobs that wait.", labels=["queue"])
        age = GaugeMetricFamily("subskill_queue_age_seconds", "Of the oldest waiting job.", labels=["queue"])
        states = GaugeMetricFamily("subskill_jobs", "Jobs that are not yet pruned.", labels=["kind", "state"])
        waiting = select(func.count(), func.min(jobs.c.created_at)).where(jobs.c.state == "queued")
        outcomes = select(jobs.c.kind, jobs.c.state, func.count()).group_by(jobs.c.kind, jobs.c.state)
        with self._database.reading() as connection:
            for queue, workers in live_workers(connection).items():
                count, oldest = connection.execute(waiting.where(jobs.c.queue == queue)).one()
                alive.add_metric([queue], workers)
                depth.add_metric([queue], count)
                age.add_metric([queue], (now() - oldest).total_seconds() if oldest else 0)
            for kind, state, count in connection.execute(outcomes):
                states.add_metric([kind, state], count)
        return alive, depth, age, states


probes = APIRouter(tags=["health"])
router = guarded_router("", "health")

Result = TypeVar("Result")

_PROBE_TIMEOUT_SECONDS = 3
# A thread each, so that probes of a server that hangs do not pile up or hold up those of the other.
_DATABASE_PROBE, _BROKER_PROBE = ThreadPoolExecutor(1), ThreadPoolExecutor(1)


@probes.get("/healthz")
async def get_health() -> dict[str, str]:
    """Report that the API process is alive, without checking its dependencies."""
    return {"status": "ok"}


@probes.get("/readyz", responses={503: {"model": Readiness}})
async def get_readiness(response: Response, services: Service) -> Readiness:
    """Report the state of the database, broker, workers and disks. Gives 503 if requests cannot be served."""
    state, reachable = await asyncio.gather(
        _probe(_DATABASE_PROBE, lambda: _workers_and_disks(services.database)),
        _probe(_BROKER_PROBE, lambda: services.broker and services.broker.reachable()),
    )
    broker = bool(reachable) if services.broker else None
    if state is None:
        response.status_code = 503
        return Readiness(status="unavailable", database=False, broker=broker, workers={})
    workers, full = state
    readiness = Readiness(status="ready", database=True, broker=broker, workers=workers, disks_full=full)
    if "database" in full:
        response.status_code, readiness.status = 503, "unavailable"
    elif full or broker is False or not all(workers.values()):
        readiness.status = "degraded"
    return readiness


async def _probe(thread: ThreadPoolExecutor, look: Callable[[], Result]) -> Result | None:
    try:
        return await asyncio.wait_for(asyncio.wrap_future(thread.submit(look)), _PROBE_TIMEOUT_SECONDS)
    except (SQLAlchemyError, TimeoutError):
        return None


def _workers_and_disks(database: Database) -> tuple[dict[str, int], list[Disk]]:
    with database.reading() as connection:
        workers = live_workers(connection)
    return workers, full_disks(database)


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(caller: Authenticated, services: Service) -> bytes:
    """Get Prometheus metrics: latency, queue depth and age, job outcomes and live workers."""
    caller.require_all_domains()
    return generate_latest() + generate_latest(JobGauges(services.database))
