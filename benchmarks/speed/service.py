"""The real service, on PostgreSQL and Redis servers of its own, filled with a simulated cohort."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import true

from app.domains.service import find_domain
from app.settings import Settings
from app.storage.database import Database
from app.trials.courses import load_contexts
from app.trials.store import load_people
from assessment.model import Model
from assessment.records import Context, Person
from benchmarks.speed import cohort
from tests.harness.cohorts import Cohort, ok
from tests.harness.deployment import Deployment, distributed
from tests.harness.own_servers import Postgres, Redis, own_server

IMPORTERS = 2


def peak_memory(pid: int) -> float:
    """The process's peak resident set so far, in GB."""
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 / 1e9


class Service:
    """One API process, one fit worker and one training worker, with a domain of this many drivers."""

    def __init__(self, deployment: Deployment, drivers: int) -> None:
        self.deployment, self.domain, self.drivers = deployment, Cohort(deployment), cohort.drivers(drivers)
        self.laps = cohort.laps(drivers)
        self.track_day: Counter[str] = Counter()  # the laps that `freshness` has added, by driver
        self.import_seconds = self._import()
        self.train_seconds = self.train()
        self.train_memory = peak_memory(deployment.worker_pids("train")[0])
        self.settle()

    def _import(self) -> float:
        folders = [self.deployment.folder / f"{self.domain.name}-{share}" for share in range(IMPORTERS)]
        for share, folder in enumerate(folders):
            names = {driver.name for driver in self.drivers[share::IMPORTERS]}
            cohort.write_index(folder, [lap for lap in self.laps if lap.participant in names])
        for driver in self.drivers:
            drills = {"values": cohort.SIMULATOR.drills(driver, 0), "measured_at": cohort.START.isoformat()}
            ok(self.domain.post(f"participants/{driver.name}/metrics", drills), 201)
        started, options = time.perf_counter(), ("--domain", self.domain.name, "--url", self.deployment.url)
        for importer in [self.deployment.start("import", str(folder), *options) for folder in folders]:
            importer.wait()
        seconds = time.perf_counter() - started
        self.trials = ok(self.domain.get())["trials"]
        assert self.trials > 0.99 * len(self.laps), self.deployment.log.read_text()[-3000:]
        return seconds

    def train(self) -> float:
        """Seconds from the request until the model is stored."""
        started = time.perf_counter()
        self.domain.train()
        return time.perf_counter() - started

    def settle(self) -> None:
        while any(self.domain.jobs(state=state, limit=1) for state in ("queued", "running")):
            time.sleep(0.1)  # seldom, to leave the cores to the workers

    @cached_property
    def read_key(self) -> str:
        """A stored key, which takes longer to check than the server's own."""
        return ok(self.deployment.http.post("/v1/keys", json={"name": "speed", "scope": "read"}), 201)["key"]

    def paths(self, resource: str) -> list[str]:
        return [f"{self.domain.path}/participants/{driver.name}/{resource}" for driver in self.drivers]

    @cached_property
    def database(self) -> Database:
        return Database(Settings(database_url=self.deployment.settings["database_url"]).database)

    def records(self) -> tuple[list[Context], list[Person]]:
        """As a training job loads them."""
        with self.database.reading() as connection:
            contexts = load_contexts(connection, find_domain(connection, self.domain.name).id)
            return contexts, list(load_people(connection, true()).values())

    def model(self, version: int) -> Model:
        [(weights,)] = self.deployment.sql("SELECT weights FROM models WHERE version = :v", v=version)
        return Model.from_bytes(weights)


def refit(*services: Service) -> float:
    """Seconds from the start of the first fit to the end of the last, when everyone in these needs one."""
    deployment = services[0].deployment
    [(before,)] = deployment.sql("SELECT max(id) FROM jobs")
    domains = [ok(service.domain.get()) for service in services]
    for service, domain in zip(services, domains, strict=True):
        ok(service.domain.put("", {"preset": "racing", "window": domain["window"] ^ 1}))  # 16 and 17 in turn
    for service in services:
        service.settle()
    [(fits, took)] = deployment.sql(
        "SELECT sum(CAST(result ->> 'fits' AS INTEGER)), max(ended_at) - min(started_at) FROM jobs"
        " WHERE id > :id AND state = 'succeeded'",
        id=before,
    )
    assert fits == sum(domain["participants"] for domain in domains), f"{fits} fits succeeded"
    return took.total_seconds()


@contextmanager
def serving(drivers: int) -> Iterator[Service]:
    with (
        TemporaryDirectory() as folder,
        own_server(Postgres) as postgres,
        own_server(Redis) as redis,
        distributed(folder, forked=False, database_url=postgres.url, broker_url=redis.url) as deployment,
    ):
        yield Service(deployment, drivers)


class Services(ExitStack):
    """Each starts when a row first asks for it, and is shared with later rows."""

    def __init__(self, drivers: int = cohort.PAPER_DRIVERS, baseline: Path | None = None) -> None:
        super().__init__()
        self.drivers, self.baseline = drivers, baseline

    def scaled(self, size: int) -> int:
        """Shrink a row's size as much as the cohort is shrunk."""
        return max(size * self.drivers // cohort.PAPER_DRIVERS, 1)

    @cached_property
    def paper(self) -> Service:
        return self.enter_context(serving(self.drivers))

    @cached_property
    def tenfold(self) -> Service:
        return self.enter_context(serving(10 * self.drivers))
