"""What happens between a job's reading and its storing, stepped through by hand."""

import threading

import pytest

from app.domains.store import find_domain
from app.errors import OutdatedError
from app.jobs import leases
from app.models.library import Library
from tests.harness import rowing
from tests.harness.cohorts import ok, rowers
from tests.harness.in_process import in_process
from worker.attempt import Attempt
from worker.jobs import fit, reset, train


def begin(service, queue, kind):
    """Do the next job's work, and return a function that stores it."""
    database = service.database
    row = leases.claim(database, queue, "test", 600)
    store = kind.run(Attempt(row, service.settings, database, Library(database), threading.Event()))

    def finish():
        with database.writing() as connection:
            return store(connection, find_domain(connection, row.domain_id, lock=True))

    return finish


@pytest.fixture
def stepper(empty_database):
    with in_process(empty_database) as service:
        yield service


def test_work_that_was_overtaken_is_not_stored(stepper):
    cohort = rowers(stepper, people=9)
    stepper.drain()

    ok(cohort.post("models"), 202)
    training = begin(stepper, "train", train)
    ok(cohort.delete("participants/r8"))
    with pytest.raises(OutdatedError, match="erased"):
        training()
    stepper.drain()
    assert ok(cohort.get("models/1"))["report"]["participants"] == 8

    ok(cohort.post("contexts/lake/reset"), 202)
    cutting = begin(stepper, "train", reset)
    ok(cohort.upload("r1", rowing.piece(100), "lake"), 201)
    with pytest.raises(OutdatedError, match="kept changing"):
        cutting()

    stepper.drain()
    ok(cohort.upload("r0", rowing.piece(101), "lake"), 201)
    older = begin(stepper, "fit", fit)
    ok(cohort.upload("r0", rowing.piece(102), "lake"), 201)
    stepper.drain()
    older()
    summary = ok(cohort.get("participants/r0"))["skill"]
    assert (summary["trials"], summary["stale"]) == (4, False)

    ok(cohort.upload("r2", rowing.piece(103), "lake"), 201)
    orphaned = begin(stepper, "fit", fit)
    ok(cohort.delete("participants/r2"))
    orphaned()
    assert "r2" not in cohort.people()
