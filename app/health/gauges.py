"""Metrics on jobs, read from the database at each scrape, so that workers need no port of their own."""

from collections.abc import Iterable

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy import func, select

from app.jobs.presence import live_workers
from app.storage.columns import now
from app.storage.database import Database
from app.storage.tables.operations import jobs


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
