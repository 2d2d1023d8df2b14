"""Disks that fill up. Each is a small file system in memory, mounted for the test."""

import io
import os
import shutil
import sqlite3
import subprocess
import tempfile
import zipfile
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path

import psycopg
import pytest

from app.settings import Settings
from tests.harness import rowing
from tests.harness.cohorts import Cohort, ok, refused, rowers
from tests.harness.deployment import distributed, embedded, eventually
from tests.harness.in_process import in_process
from tests.harness.own_servers import Postgres, own_server
from tests.harness.processes import frozen


@pytest.fixture
def disk():
    with tempfile.TemporaryDirectory() as folder:  # pytest's folders are closed to the user postgres
        if subprocess.run(
            ["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", folder], check=False
        ).returncode:
            pytest.skip("needs to mount a small file system: run it as root, on Linux")
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled(disk):
    filler = disk / "filler"
    with suppress(OSError), filler.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(2**20))
    try:
        yield
    finally:
        filler.unlink()


def readiness(service):
    answer = service.http.get("/readyz")
    return answer.status_code, answer.json()["status"], answer.json()["disks_full"]


def test_a_full_temporary_folder_is_named_and_loses_nothing(disk, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(disk))
    with embedded(tmp_path) as service:
        cohort = Cohort(service, rowing.SPEC)
        ok(cohort.upload("r", rowing.piece(), "lake"), 201)
        path, large = f"{cohort.path}/participants/r", os.urandom(3 * 2**20)
        with filled(disk):
            answers = [
                service.http.post(f"{path}/trials?context=lake", content=large),
                service.http.post(f"{path}/trials?context=lake", files={"file": large}),
                service.http.get(f"{path}/export"),
            ]
            assert all("temporary folder is full" in refused(answer, 503) for answer in answers)
            assert readiness(service) == (200, "degraded", ["temporary"])
        assert readiness(service) == (200, "ready", [])
        assert (
            "participant.json"
            in zipfile.ZipFile(io.BytesIO(service.http.get(f"{path}/export").content)).namelist()
        )


@pytest.fixture(params=["sqlite", "postgres"])
def on_disk(request, disk, tmp_path):
    """A service whose tables are on the small disk. A job fails for good after one failed attempt."""
    if request.param == "sqlite":
        with embedded(tmp_path, data_dir=disk, max_attempts=1) as service:
            yield service
        return
    if Postgres.user:
        shutil.chown(disk, Postgres.user)
    with own_server(Postgres) as server:
        with psycopg.connect(server.url, autocommit=True) as connection:
            connection.execute(f"CREATE TABLESPACE small LOCATION '{disk}'")
            connection.execute("CREATE DATABASE club TABLESPACE small")
        url = server.url.removesuffix("postgres") + "club"
        with distributed(tmp_path, database_url=url, max_attempts=1) as service:
            yield service


def test_a_full_database_is_named_and_its_jobs_wait_for_room(on_disk, disk):
    cohort = rowers(on_disk, pieces=3)
    eventually(cohort.is_idle)
    is_postgres = "database_url" in on_disk.settings
    with ExitStack() as full:
        with frozen(on_disk.worker_pids("train")[0]) if is_postgres else nullcontext():
            training = cohort.post("models")
            full.enter_context(filled(disk))
        if is_postgres:  # SQLite may have no room even to start the job
            eventually(lambda: any(line.get("outcome") == "postponed" for line in on_disk.log_lines()))
        seeds = iter(range(1000, 3000))
        refusal = eventually(
            lambda: (answer := cohort.upload("late", rowing.piece(next(seeds)), "lake")).is_error and answer
        )
        assert "database's disk is full" in refused(refusal, 503)
        assert readiness(on_disk) == (503, "unavailable", ["database"])
        ok(cohort.get("participants"))
    assert on_disk.finished(training)["state"] == "succeeded"
    eventually(cohort.is_idle)
    assert cohort.jobs(state="failed") == []
    eventually(lambda: readiness(on_disk) == (200, "ready", []))


def test_an_erasure_that_was_committed_is_reported_though_the_log_cannot_be_emptied(disk, monkeypatch):
    monkeypatch.setattr("app.storage.database._SCRUB_SECONDS", 0)
    with in_process(Settings(data_dir=disk, database_url=None, broker_url=None)) as service:
        cohort = Cohort(service, rowing.SPEC)
        ok(cohort.upload("r", rowing.piece(), "lake"), 201)
        spare = disk / "spare"
        spare.write_bytes(bytes(2**18))
        with closing(sqlite3.connect(disk / "subskill.db", isolation_level=None)) as database:
            database.execute("PRAGMA wal_autocheckpoint=0")
            database.execute("CREATE TABLE ballast AS SELECT randomblob(1000000)")  # only in the log so far
            with filled(disk):
                spare.unlink()  # room for the log to grow, but not for the file to take it in
                assert "disk is full" in ok(cohort.delete("participants/r"), 202)["notes"][-1]
