"""Measures the service's health for the readiness and metrics endpoints.

Job metrics are read from the database at each scrape, so that workers need no port of their own.
"""

import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy import func, select
from sqlalchemy.exc import DBAPIError

from app.health.schemas import Disk
from app.jobs.service import live_workers
from app.storage.database import DATABASE_FULL, Database, is_database_full
from app.storage.tables import files, jobs, now, parts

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
