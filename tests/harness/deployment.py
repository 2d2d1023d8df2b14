"""The service as real processes, started by its own commands, on a free port."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
from sqlalchemy import NullPool, create_engine, text

from app.settings import Settings
from tests.harness.forked import Forked
from tests.harness.servers import REDIS_URL, free_port, own_database, own_prefix

ROOT = Path(__file__).parents[2]
KEY = "test-admin-key"
PATIENCE = float(os.environ.get("SUBSKILL_TEST_PATIENCE", 180))


def eventually(check, seconds=PATIENCE):
    """The first true value of `check()`."""
    deadline, pause = time.monotonic() + seconds, 0.01
    while not (value := check()):
        assert time.monotonic() < deadline, f"{check} was still false after {seconds} s"
        time.sleep(pause)
        pause = min(pause * 1.3, 0.2)  # a long wait must leave the cores to what it waits for
    return value


class Deployment:
    """`settings` are the service's own, in lower case and without their prefix. Nothing starts by itself.
    Unless `forked`, processes start slowly, and take only the memory that they would for a user."""

    def __init__(self, folder, *, forked=True, **settings):
        self.folder, self.port, self.key = Path(folder), free_port(), KEY
        self.url = f"http://127.0.0.1:{self.port}"
        self.settings = {"data_dir": self.folder / "data", "api_key": KEY, **settings}
        self.log = self.folder / "service.log"
        self.http = self.client(KEY)
        self.api, self._forked = None, forked
        self.processes = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()
        self.stop(*self.processes)

    @property
    def environment(self):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("SUBSKILL_")}
        return inherited | {f"SUBSKILL_{name.upper()}": str(value) for name, value in self.settings.items()}

    def client(self, key):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        # It speaks plain HTTP, and loading certificates is most of what a new client costs.
        return httpx.Client(
            base_url=self.url, headers=headers, timeout=PATIENCE, trust_env=False, verify=False
        )

    def start(self, *arguments):
        """Run `subskill ARGUMENTS` in the background, with its output in the log."""
        place = {"cwd": ROOT, "env": self.environment}
        with self.log.open("ab") as log:
            self.processes.append(
                Forked(arguments, **place, stdout=self.log, stderr=self.log)
                if self._forked
                else subprocess.Popen(
                    [sys.executable, "-m", "subskill", *arguments], **place, stdout=log, stderr=log
                )
            )
        return self.processes[-1]

    def start_api(self):
        self.api = self.start("serve", "--port", str(self.port))
        return self.api

    def start_workers(self, *queues):
        return self.start("worker", *(word for queue in queues for word in ("--queue", queue)))

    def stop(self, *processes):
        for process in processes:
            process.terminate()
        for process in processes:
            try:
                process.wait(20)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    def status(self):
        """What /readyz says, or None while nothing listens."""
        assert self.api.poll() is None, f"the API ended:\n{self.log.read_text()[-3000:]}"
        try:
            return self.http.get("/readyz").json()["status"]
        except httpx.TransportError:
            return None

    def wait_until(self, status="ready"):
        eventually(lambda: self.status() == status)

    def finished(self, response):
        """The job that a 202 announced, once it has ended."""
        assert response.status_code == 202, response.text

        def ended():
            job = self.http.get(response.headers["Location"], params={"wait": 30}).json()
            return job["state"] not in ("queued", "running") and job

        return eventually(ended)

    def sql(self, statement, **values):
        """Run one statement on the service's database, and return its rows."""
        url = Settings(
            data_dir=self.settings["data_dir"], database_url=self.settings.get("database_url")
        ).database
        with create_engine(url, poolclass=NullPool).begin() as connection:
            result = connection.execute(text(statement), values)
            return result.all() if result.returns_rows else []

    def worker_pids(self, queue):
        names = self.sql("SELECT name FROM workers WHERE queue = :queue ORDER BY seen_at DESC", queue=queue)
        return [int(name.rpartition(":")[2]) for (name,) in names]

    def log_lines(self):
        *whole, _ = self.log.read_text().split("\n")  # the last may be half written
        return [json.loads(line) for line in whole if line.startswith("{")]


@contextmanager
def embedded(folder, **settings):
    """SQLite, and the workers that the API starts."""
    with Deployment(folder, **settings) as deployment:
        deployment.start_api()
        deployment.wait_until("ready")
        yield deployment


@contextmanager
def distributed(folder, *, workers=True, **settings):
    """PostgreSQL, Redis and Celery workers. `database_url` and `broker_url` name servers of your own."""
    with ExitStack() as stack:
        if "database_url" not in settings:
            settings["database_url"] = stack.enter_context(own_database())
        if "broker_url" not in settings:
            settings |= {"broker_url": REDIS_URL, "broker_prefix": stack.enter_context(own_prefix())}
        deployment = stack.enter_context(Deployment(folder, **settings))
        deployment.start_api()
        if workers:
            deployment.start_workers()
        deployment.wait_until("ready" if workers else "degraded")
        yield deployment
