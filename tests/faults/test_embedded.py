"""Faults in embedded mode."""

import os
import signal
import sqlite3
from contextlib import closing, contextmanager

import pytest

from tests.faults.ledger import Ledger
from tests.harness.cohorts import ok
from tests.harness.deployment import embedded, eventually
from tests.harness.processes import family, have_ended


@pytest.fixture(scope="module")
def ledger(tmp_path_factory):
    with embedded(tmp_path_factory.mktemp("faults"), lease_seconds=5) as service:
        yield Ledger(service)


@contextmanager
def training_caught(ledger):
    """Gives a running job and its worker, and holds the only write lock, so that the job cannot end."""
    path = ledger.service.settings["data_dir"] / "subskill.db"
    with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as gate:

        def running():
            gate.execute("BEGIN IMMEDIATE")
            query = "SELECT id, worker, state FROM jobs WHERE kind = 'train' AND ended_at IS NULL"
            job = gate.execute(query).fetchone()
            if job and job[2] == "running":
                return job[0], int(job[1].rpartition(":")[2])
            gate.execute("ROLLBACK")
            if not job:  # none yet, or it ran between two looks
                ok(ledger.cohort.post("models"), 202)
            return None

        yield eventually(running)


def test_the_server_is_killed_in_the_middle_of_training_and_of_uploads(ledger):
    service = ledger.service
    processes = family(service.api.pid)
    with ledger.traffic("r0") as statuses:
        with training_caught(ledger) as (job, _):
            service.api.kill()
            eventually(lambda: have_ended(processes))
        eventually(lambda: None in statuses)
        service.start_api()
    ledger.check()
    assert [ledger.job(job)[name] for name in ("state", "attempt")] == ["succeeded", 2]


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_a_worker_that_is_killed_or_frozen_is_replaced(ledger, fault):
    with training_caught(ledger) as (job, worker):
        processes = family(worker)
        os.kill(worker, fault)
    eventually(lambda: have_ended(processes))
    ledger.send("r1")
    assert not ledger.cohort.skill("r1")["stale"]
    ledger.check()
    assert ledger.job(job)["attempt"] == 2


def test_training_does_not_starve_fits_and_a_stop_leaves_nothing_behind(ledger):
    service = ledger.service
    job = ok(ledger.cohort.post("models", {"recipe": "paper"}), 202)["id"]
    eventually(lambda: ledger.job(job)["progress"] > 0)
    ledger.send("r2")
    assert (ledger.cohort.skill("r2")["stale"], ledger.job(job)["state"]) == (False, "running")

    processes = family(service.api.pid)
    service.stop(service.api)
    assert service.api.returncode == 0
    eventually(lambda: have_ended(processes))
    assert service.sql("SELECT state, failures FROM jobs WHERE id = :id", id=job) == [("queued", 0)]
    present = {*service.worker_pids("fit"), *service.worker_pids("train")}
    assert not present & {process.pid for process in processes}, "readiness would still count them"
