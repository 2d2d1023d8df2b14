import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import select

from app.jobs.service import check_in, claim_job, expire_leases, live_workers
from app.main import prune, sweep
from app.storage.tables import events, files, jobs, now, participants, workers
from assessment.records import RefusedError
from worker.runner import Runner


@pytest.fixture
def drain(empty_database, database):
    return lambda **settings: Runner(empty_database.model_copy(update=settings), database, "train").drain()


def storing(name):
    def store(connection, domain):
        connection.execute(participants.insert().values(domain_id=domain.id, name=name))
        return {"stored": name}

    return store


def stored(database):
    with database.reading() as connection:
        return list(connection.scalars(select(participants.c.name)))


def announced(database):
    with database.reading() as connection:
        return connection.execute(select(events.c.type, events.c.data)).all()


def update_jobs(database, **values):
    with database.writing() as connection:
        connection.execute(jobs.update().values(**values))


def test_a_job_that_always_crashes_is_tried_three_times_and_leaks_nothing(queued, drain):
    def run(_):
        raise KeyError("private")

    row = queued(run)
    drain()
    assert (row().state, row().attempt) == ("failed", 3)
    assert "KeyError" in row().error
    assert "private" not in row().error


def test_a_task_runs_its_job_and_those_ahead_of_it_and_none_behind(empty_database, database, queued):
    lost, named, later = (queued(lambda job: storing(str(job.row.id))) for _ in range(3))
    runner = Runner(empty_database, database, "train")
    assert [runner.run(named().id) for _ in range(2)] == ["succeeded", "not waiting"]
    assert [row().state for row in (lost, named, later)] == ["succeeded", "succeeded", "queued"]


def test_a_refusal_is_not_tried_again(database, queued, drain):
    def run(_):
        raise RefusedError("Add trials.")

    row = queued(run)
    drain()
    assert (row().state, row().attempt, row().error) == ("failed", 1, "Add trials.")
    assert announced(database) == [("job.failed", {"job": row().id, "kind": "probe"})]


def test_a_worker_that_was_given_up_for_dead_stores_nothing(database, queued, drain):
    def run(job):
        if job.row.attempt == 1:
            with database.writing() as connection:
                connection.execute(jobs.update().values(lease_until=0))
                assert expire_leases(connection, 3) == 1
            drain()
        return storing(f"attempt {job.row.attempt}")

    row = queued(run)
    drain()
    assert (row().state, row().result, stored(database)) == (
        "succeeded",
        {"stored": "attempt 2"},
        ["attempt 2"],
    )


def test_a_job_whose_workers_keep_dying_ends(empty_database, database, queued):
    row = queued(None)
    for _ in range(3):
        assert claim_job(database, "train", "doomed", seconds=-1)
        sweep(database, empty_database)
    assert (row().state, claim_job(database, "train", "next", 1)) == ("failed", None)
    assert [kind for kind, _ in announced(database)] == ["job.failed"], "once, and not for each attempt"


def test_a_cancelled_job_stores_nothing_even_if_its_work_was_done(database, queued, drain):
    def run(_):
        update_jobs(database, state="cancelled")
        return storing("late")

    row = queued(run)
    drain()
    assert (row().state, stored(database)) == ("cancelled", [])


def test_long_work_renews_its_lease_shows_progress_and_stops_at_its_limit(queued, drain):
    leases_seen = set()

    def run(job):
        while True:
            leases_seen.add(row().lease_until)
            job.progress(0.5)
            time.sleep(0.05)

    row = queued(run)
    drain(train_seconds=2)
    assert (row().state, row().attempt, row().progress) == ("failed", 1, 0.5)
    assert "SUBSKILL_TRAIN_SECONDS" in row().error
    assert len(leases_seen) > 1


def test_a_stopping_worker_hands_its_job_back_without_using_up_an_attempt(queued, drain):
    def run(job):
        job.stopping.set()
        job.progress(0.5)

    row = queued(run)
    drain()
    assert (row().state, row().failures) == ("queued", 0)


def test_racing_workers_run_each_job_once(database, queued, drain):
    rows = [queued(lambda job: storing(str(job.row.id))) for _ in range(20)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: drain(), range(4)))
    assert {(row().state, row().attempt) for row in rows} == {("succeeded", 1)}
    assert len(stored(database)) == 20


def test_a_worker_counts_as_live_only_while_it_reports(database):
    with database.writing() as connection:
        for name in ("a_1:7", "ab1:7", "silent:7"):
            check_in(connection, name, "fit")
        connection.execute(workers.update().filter_by(name="silent:7").values(seen_at=0))
        assert live_workers(connection) == {"fit": 2, "train": 0}
        assert [live_workers(connection, host)["fit"] for host in ("a_1", "a", "silent")] == [
            1,
            0,
            0,
        ]


def test_a_file_that_a_killed_server_left_is_pruned_but_not_one_being_written(empty_database, database):
    with database.writing() as connection:
        connection.execute(files.insert(), [{"created_at": now() - timedelta(hours=h)} for h in (2, 0)])
    prune(database, empty_database)
    with database.reading() as connection:
        assert list(connection.scalars(select(files.c.id))) == [2]


def test_only_jobs_that_ended_long_ago_are_pruned(empty_database, database, queued):
    queued(None)
    update_jobs(database, state="failed", ended_at=now() - timedelta(days=8))
    waiting = queued(None)
    update_jobs(database, created_at=now() - timedelta(days=30))
    prune(database, empty_database)
    with database.reading() as connection:
        assert list(connection.scalars(select(jobs.c.id))) == [waiting().id]
