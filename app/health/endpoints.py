"""The endpoints that tell an operator how the service is: liveness, readiness and Prometheus metrics."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest
from sqlalchemy.exc import SQLAlchemyError

from app.health.schemas import Disk, Readiness
from app.health.service import JobGauges, full_disks
from app.http.access import Authenticated, Service, guarded_router
from app.jobs.service import live_workers
from app.storage.database import Database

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
    """Prometheus metrics: latency, queue depth and age, job outcomes and live workers."""
    caller.require_all_domains()
    return generate_latest() + generate_latest(JobGauges(services.database))
