"""Faults on PostgreSQL, Redis and Celery workers. One deployment suffers them all, one after another."""

import json
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
import pytest

from tests.faults.ledger import Ledger
from tests.harness.cohorts import day, ok, refused
from tests.harness.commands import environment, run
from tests.harness.deployment import ROOT, Deployment, eventually
from tests.harness.own_servers import Postgres, Redis, own_server
from tests.harness.processes import family, frozen, have_ended

QUEUES = ("fit", "fit", "train")


@pytest.fixture(scope="module")
def postgres():
    with own_server(Postgres) as server:
        yield server


@pytest.fixture(scope="module")
def broker():
    with own_server(Redis) as server:
        yield server


@pytest.fixture(scope="module")
def ledger(postgres, broker, tmp_path_factory):
    # No lease runs out, and no frozen worker is replaced, until a test says so.
    settings = {
        "database_url": postgres.url,
        "broker_url": broker.url,
        "lease_seconds": 600,
        "lock_seconds": 4,
    }
    with Deployment(tmp_path_factory.mktemp("faults"), max_queued_jobs=2, **settings) as service:
        service.start_api()
        service.supervisor = service.start_workers(*QUEUES)
        service.wait_until("ready")
        yield Ledger(service)


@pytest.fixture
def caught(ledger, postgres):
    """Holds a job in the middle of its reading, by locking a table that it needs. Gives its id and worker."""

    @contextmanager
    def catch(kind, who="r0"):
        with psycopg.connect(postgres.url) as gate:
            gate.execute("LOCK TABLE drills")
            ledger.send(who) if kind == "fit" else ok(ledger.cohort.post("models"), 202)
            eventually(lambda: ledger.service.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
            running = "SELECT id, worker FROM jobs WHERE state = 'running' AND kind = :kind ORDER BY id"
            job, worker = ledger.service.sql(running, kind=kind)[0]
            yield job, int(worker.rpartition(":")[2]), gate.rollback

    return catch


def outcomes(ledger, job):
    lines = (line for line in ledger.service.log_lines() if line.get("job") == job)
    return {line["attempt"]: line["outcome"] for line in lines if "outcome" in line}


def await_listeners(broker):
    """Every worker is listening to Redis again, and not merely finding its jobs by polling."""
    eventually(lambda: broker.ask("INFO", "clients")["blocked_clients"] == len(QUEUES))


def test_celery_s_own_tools_show_a_named_task_with_its_job_s_id(ledger, broker, caught):
    await_listeners(broker)
    with caught("train") as (job, _, _):
        command = ("-A", "worker.monitor", "inspect", "active", "--json", "--timeout", 2)
        shown = run("celery", *command, cwd=ROOT, env=environment(broker_url=broker.url)).stdout
    active = [(task["name"], task["args"]) for tasks in json.loads(shown).values() for task in tasks]
    assert active == [("subskill.train", [job])]
    ledger.check()


@pytest.mark.parametrize("kind", ["train", "fit"])
def test_a_worker_is_killed_in_the_middle_of_a_job(ledger, broker, caught, kind):
    with caught(kind) as (job, worker, _):
        os.kill(worker, signal.SIGKILL)
    await_listeners(broker)
    ledger.check()
    assert [ledger.job(job)[name] for name in ("kind", "state", "attempt")] == [kind, "succeeded", 2]


def test_a_frozen_worker_wakes_after_its_fit_was_taken_over_and_overtaken(ledger, caught):
    with caught("fit") as (job, worker, release), frozen(worker):
        release()
        ledger.service.sql("UPDATE jobs SET lease_until = 0 WHERE id = :id", id=job)
        eventually(lambda: ledger.job(job)["state"] == "succeeded")
        ledger.send("r0")
        eventually(ledger.cohort.is_idle)
    eventually(lambda: 1 in outcomes(ledger, job))
    assert outcomes(ledger, job)[1] != outcomes(ledger, job)[2] == "succeeded"
    ledger.check()


def test_a_change_during_a_slow_fit_is_left_to_the_job_that_follows_it(ledger, caught):
    with caught("fit") as (job, worker, release), frozen(worker):
        release()
        ledger.send("r0")
        assert ledger.cohort.skill("r0", wait=0)["stale"]
    ledger.check()
    assert outcomes(ledger, job) == {1: "succeeded"}


def test_a_worker_freezes_while_it_holds_the_domain_s_lock(ledger, postgres, caught):
    with caught("train") as (job, worker, release), psycopg.connect(postgres.url) as gate:
        gate.execute("SELECT 1 FROM domains FOR NO KEY UPDATE")
        release()
        eventually(lambda: ledger.service.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        with frozen(worker):
            gate.rollback()
            ledger.send("r1")  # once PostgreSQL has ended the frozen transaction
    ledger.check()
    assert ledger.job(job)["attempt"] == 2


@pytest.mark.parametrize("fault", ["stopped", "frozen"])
def test_everything_keeps_working_while_redis_is_down(ledger, broker, fault):
    cohort = ledger.cohort
    with getattr(broker, fault)():
        readiness = ok(ledger.service.http.get("/readyz"))
        assert [readiness[name] for name in ("status", "database", "broker")] == ["degraded", True, False]
        ledger.send("r2")
        skill = cohort.skill("r2")
        assert (skill["stale"], skill["trials"]) == (False, len(ledger.acknowledged["r2"]))
        ok(
            cohort.post(
                "participants/r2/counterfactuals", {"context": "lake", "changes": {"power": {"by": 9}}}
            )
        )
        cohort.train()
    check_redis_is_used_again(ledger, broker)


def test_redis_is_flushed_with_messages_in_it(ledger, broker):
    eventually(ledger.cohort.is_idle)
    with frozen(ledger.service.supervisor.pid):
        # A frozen worker that is still waiting on the queue would be handed the domain's one message.
        eventually(lambda: not broker.ask("INFO", "clients")["blocked_clients"])
        for person in range(4):
            ledger.send(f"r{person}")
        messages = eventually(lambda: broker.ask("LRANGE", "subskill:fit", 0, -1))
        assert {json.loads(message)["headers"]["task"] for message in messages} == {"subskill.fit"}
        broker.ask("FLUSHALL")
    check_redis_is_used_again(ledger, broker)


def check_redis_is_used_again(ledger, broker):
    ledger.check()
    await_listeners(broker)
    broker.ask("CONFIG", "RESETSTAT")
    ledger.send("r3")
    eventually(lambda: "cmdstat_lpush" in broker.ask("INFO", "commandstats"))
    eventually(lambda: not broker.ask("LLEN", "subskill:fit"))
    eventually(ledger.cohort.is_idle)


def test_postgres_crashes_under_uploads_and_a_training(ledger, postgres):
    http = ledger.service.http
    with ledger.traffic("r4") as statuses:
        ok(ledger.cohort.post("models"), 202)
        with postgres.stopped():
            eventually(lambda: 503 in statuses)
            assert ok(http.get("/readyz"), 503)["database"] is False
            assert "try again" in refused(ledger.cohort.get("participants/r4/skill"), 503)
            ok(http.get("/healthz"))
    assert set(statuses) <= {200, 201, 503}
    ledger.check()


def test_readiness_keeps_answering_while_postgres_hangs(ledger, postgres):
    probes = 40  # more than any pool of threads
    with postgres.frozen(), ThreadPoolExecutor(probes) as pool:
        answers = list(pool.map(ledger.service.http.get, ["/readyz"] * probes))
        answers.append(ledger.service.http.get("/readyz"))
    assert {ok(answer, 503)["status"] for answer in answers} == {"unavailable"}
    assert answers[-1].json()["broker"]
    ledger.check()


def test_the_api_is_killed_while_one_upload_arrives_and_another_is_being_stored(ledger, postgres):
    service, bodies = ledger.service, [ledger.piece("r5"), ledger.piece("r8")]
    ledger.send("r5")
    eventually(ledger.cohort.is_idle)
    head = (
        f"POST {ledger.cohort.path}/participants/r5/trials?context=lake HTTP/1.1\r\nHost: t\r\n"
        f"Authorization: Bearer {service.key}\r\nContent-Length: {len(bodies[0])}\r\n\r\n"
    )
    with (
        socket.create_connection(("127.0.0.1", service.port)) as arriving,
        ThreadPoolExecutor(1) as pool,
        psycopg.connect(postgres.url) as gate,
    ):
        arriving.sendall(head.encode() + bodies[0][:1000])
        gate.execute("LOCK TABLE trials IN SHARE MODE")  # its person and its file are written by then
        storing = pool.submit(ledger.offer, "r8", bodies[1])
        eventually(lambda: service.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        processes = family(service.api.pid)
        service.api.kill()
        assert storing.result() is None
    eventually(lambda: have_ended(processes))
    service.start_api()
    ledger.check()
    assert [ledger.offer("r5", bodies[0]), ledger.offer("r8", bodies[1])] == [201, 201]
    ledger.check()


def test_a_job_that_always_crashes_ends_and_holds_up_nobody(ledger):
    sql, trial = ledger.service.sql, min(ledger.acknowledged["r6"])
    [(sound,)] = sql("SELECT aligned FROM trials WHERE id = :id", id=trial)
    sql("UPDATE trials SET aligned = :damaged WHERE id = :id", id=trial, damaged=b"damaged")
    drill = ok(ledger.cohort.post("participants/r6/metrics", {"values": {"erg_watts": 300}}), 201)
    result = {"values": {"erg_watts": 330}, "measured_at": day(0)}
    ok(ledger.cohort.post("participants/r7/metrics", result), 201)
    assert not ledger.cohort.skill("r7")["stale"]
    eventually(ledger.cohort.is_idle)
    failed = ledger.cohort.jobs(state="failed", kind="fit")
    assert {(job["attempt"], "log has the cause" in job["error"]) for job in failed} == {(1, True)}
    gauge = f'subskill_jobs{{kind="fit",state="failed"}} {len(failed)}.0'
    assert gauge in ledger.service.http.get("/metrics").text
    ledger.may_fail.update(job["id"] for job in failed)
    sql("UPDATE trials SET aligned = :sound WHERE id = :id", id=trial, sound=sound)
    ok(ledger.cohort.delete(f"participants/r6/metrics/{drill['id']}"), 204)
    ledger.check()


def test_another_model_is_made_current_while_a_fit_runs(ledger, caught):
    version = ledger.cohort.train(seed=1)
    with caught("fit") as (job, _, _):
        ok(ledger.cohort.put("models/current", {"model": version}))
    ledger.check()
    assert ledger.job(job)["result"]["model"] != version == ledger.cohort.skill("r0")["model"]


@pytest.mark.parametrize("kind", ["fit", "train"])
def test_a_person_is_erased_while_a_job_holds_their_trials(ledger, caught, kind):
    ledger.send("r9")
    eventually(ledger.cohort.is_idle)
    [(person,)] = ledger.service.sql("SELECT id FROM participants WHERE name = 'r9'")
    with caught(kind, "r9") as (job, worker, release), frozen(worker):
        release()
        assert ok(ledger.cohort.delete("participants/r9"))["trained_on"] == []
        del ledger.acknowledged["r9"]
    eventually(lambda: outcomes(ledger, job).get(1))
    ledger.check()
    for table in ("fits", "extension_inputs", "model_trials"):
        assert ledger.service.sql(f"SELECT 1 FROM {table} WHERE participant_id = :id", id=person) == []
    if kind == "train":
        assert outcomes(ledger, job)[1] != "succeeded"
        model = ok(ledger.cohort.get(f"models/{ledger.job(job)['result']['model']}"))
        assert model["report"]["participants"] == len(ledger.acknowledged)


def test_uploads_for_one_person_come_at_once(ledger):
    bodies = [ledger.piece("r10") for _ in range(4)]
    with ThreadPoolExecutor(8) as pool:
        statuses = list(pool.map(lambda body: ledger.offer("r10", body), bodies * 2))
    assert sorted(statuses) == [200] * 4 + [201] * 4
    ledger.check()


def test_training_does_not_starve_fits(ledger):
    running, waiting = (ok(ledger.cohort.post("models", {"recipe": "paper"}), 202)["id"] for _ in range(2))
    eventually(lambda: ledger.job(running)["state"] == "running")
    ledger.send("r7")
    assert not ledger.cohort.skill("r7")["stale"]
    assert [ledger.job(job)["state"] for job in (running, waiting)] == ["running", "queued"]
    cancel(ledger, waiting, running)
    ledger.check()


def cancel(ledger, *jobs):
    for job in jobs:
        assert ok(ledger.service.http.post(f"/v1/jobs/{job}/cancel"))["state"] == "cancelled"
        ledger.may_fail.add(job)


def test_everything_stops_cleanly_and_work_waits_for_its_workers_without_piling_up(ledger):
    service, cohort = ledger.service, ledger.cohort
    long = ok(cohort.post("models", {"recipe": "paper"}), 202)["id"]
    eventually(lambda: ledger.job(long)["progress"] > 0)
    processes = family(service.supervisor.pid)
    service.stop(service.supervisor)
    assert service.supervisor.returncode == 0
    eventually(lambda: have_ended(processes))
    assert service.sql("SELECT state, failures FROM jobs WHERE id = :id", id=long) == [("queued", 0)]
    eventually(lambda: ok(service.http.get("/readyz"))["workers"] == {"fit": 0, "train": 0})
    assert service.status() == "degraded"

    second, full = cohort.post("models"), cohort.post("models")
    assert ("limit" in refused(full, 429), full.headers["Retry-After"]) == (True, "30")
    cancel(ledger, long)
    before = len(ledger.acknowledged["r0"])
    for number in range(6):
        ledger.send(f"r{number % 2}")
    waiting = cohort.jobs(state="queued", kind="fit")
    assert len(waiting) == 1, "one for the domain, not for each upload"
    refused(service.http.post(f"/v1/jobs/{waiting[0]['id']}/cancel"), 409)
    assert [cohort.skill("r0", wait=0.1)[name] for name in ("stale", "trials")] == [True, before]
    assert cohort.skill("r0", last=100, wait=0)["trials"] == before + 3
    gauges = dict(line.rsplit(" ", 1) for line in service.http.get("/metrics").text.splitlines())
    depths = [float(gauges[f'subskill_queue_depth{{queue="{queue}"}}']) for queue in ("fit", "train")]
    assert depths == [1, 1]
    assert float(gauges['subskill_queue_age_seconds{queue="fit"}']) > 0

    with ThreadPoolExecutor(1) as pool:
        held = pool.submit(cohort.skill, "r0")
        polled = "SELECT 1 FROM pg_stat_activity WHERE query LIKE '%AS fresh%' AND query_start > :since"
        [(since,)] = service.sql("SELECT now()")
        eventually(lambda: service.sql(f"{polled} AND pid != pg_backend_pid()", since=since))
        service.stop(service.api)
        assert (held.result()["stale"], service.api.returncode) == (True, 0), "a wait ends with an answer"
    service.start_api()
    service.supervisor = service.start_workers(*QUEUES)
    ledger.check()
    assert service.finished(second)["state"] == "succeeded"
    refused(service.http.post(f"{second.headers['Location']}/cancel"), 409)
