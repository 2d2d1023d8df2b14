"""What happens between a job's reading and its storing, stepped through by hand."""

import threading
from importlib import import_module

import pytest

from app.domains.service import find_domain
from app.errors import OutdatedError
from app.jobs.service import claim_job, queue_fit_job
from app.models.service import Library
from tests.harness import rowing
from tests.harness.cohorts import ok, rowers
from tests.harness.in_process import in_process
from tests.worker.club import Club
from worker.jobs import reset, train
from worker.runner import JobAttempt, Runner


def begin(service, queue, kind):
    """Do the next job's work, and return a function that stores it."""
    database = service.database
    row = claim_job(database, queue, "test", 600)
    store = kind.run(JobAttempt(row, service.settings, database, Library(database), threading.Event()))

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


def test_a_fit_job_that_was_overtaken_stores_nothing_out_of_date(stepper, monkeypatch):
    club = Club(stepper)
    club.outing(range(9), 0)
    club.train()

    def during(computation, interruption):
        """Run the jobs, with an interruption between the first such computation's reading and its storing."""
        module, _, name = computation.rpartition(".")
        original = getattr(import_module(module), name)

        def interrupted(*arguments):
            monkeypatch.setattr(computation, original)
            interruption()
            return original(*arguments)

        monkeypatch.setattr(computation, interrupted)
        club.rest()
        assert getattr(import_module(module), name) is original, "the interruption took place"
        club.check_stored_answers(1)

    def another_job_goes_further():
        club.outing(range(4), 3, slower=1)
        with stepper.database.writing() as connection:
            queue_fit_job(connection, find_domain(connection, club.name).id)
        Runner(stepper.settings, stepper.database, "fit").drain()

    club.row(0, 1)
    during("worker.jobs.fit.fit_many", lambda: club.row(0, 2))
    assert club.updated() == ["r0"]
    club.row(8, 2)
    during("worker.jobs.fit.fit_many", lambda: ok(club.delete("participants/r8")))
    club.outing(range(4), 3, slower=4)
    during("worker.jobs.fit.day_effect", another_job_goes_further)
    club.outing(range(4), 4, slower=4)
    during("worker.jobs.fit.day_effect", lambda: ok(club.delete("participants/r3")))
