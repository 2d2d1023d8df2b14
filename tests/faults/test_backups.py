"""Backups of a running service, restored to either kind of database."""

import io
import sqlite3
import stat
import subprocess
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest

from app.settings import Settings
from app.storage.maintenance import StorageError, back_up, migrate, restore
from sports.catalogue import PRESETS
from tests.harness import rowing
from tests.harness.answers import answers
from tests.harness.cohorts import Cohort, ok, rowers
from tests.harness.commands import CommandLine, environment
from tests.harness.deployment import eventually
from tests.harness.in_process import in_process
from tests.harness.own_servers import program
from tests.harness.servers import own_database


def everything(http, domain):
    export = zipfile.ZipFile(io.BytesIO(http.get(f"/v1/domains/{domain}/participants/r0/export").content))
    return (
        answers(http, domain, "r0", "lake", "power"),
        ok(http.get("/v1/jobs", params={"domain": domain})),
        {name: export.read(name) for name in export.namelist()},
    )


@pytest.fixture(scope="module")
def source(service, tmp_path_factory):
    cohort, folder = rowers(service), tmp_path_factory.mktemp("backup")
    ok(cohort.post("participants/r0/metrics", {"values": {"erg_watts": 251.123456789}}), 201)
    cohort.train()
    [deleted] = ok(cohort.upload("r1", rowing.piece(100), "lake"), 201)["trials"]
    ok(cohort.delete(f"participants/r1/trials/{deleted['id']}"), 204)
    key = ok(service.http.post("/v1/keys", json={"name": "kept"}), 201)["key"]
    eventually(cohort.is_idle)
    CommandLine(folder, environment(**service.settings))("backup", "copy.db")
    said = everything(service.http, cohort.name)
    return SimpleNamespace(file=folder / "copy.db", domain=cohort.name, key=key, deleted=deleted, said=said)


def check_restored(settings, source):
    with in_process(settings) as service:
        http = service.http
        assert everything(http, source.domain) == source.said
        ok(http.get("/v1/keys/current", headers={"Authorization": f"Bearer {source.key}"}))
        path = f"/v1/domains/{source.domain}/participants/r1/trials?context=lake"
        [trial] = ok(http.post(path, content=rowing.piece(101)), 201)["trials"]
        assert trial["id"] > source.deleted["id"], "a model may still refer to a deleted trial's id"
        return ok(http.get("/readyz"))


def test_a_backup_restores_to_identical_answers_on_either_database(source, empty_database, tmp_path):
    assert stat.S_IMODE(source.file.stat().st_mode) == 0o600
    assert [file.name for file in source.file.parent.iterdir()] == ["copy.db"]
    with in_process(empty_database):  # a first start, as Compose makes, is no obstacle
        pass
    url = empty_database.database_url and empty_database.database_url.get_secret_value()
    subskill = CommandLine(tmp_path, environment(data_dir=tmp_path, database_url=url))
    subskill("restore", source.file)
    with pytest.raises(StorageError, match="in use"):
        restore(source.file, empty_database.database, PRESETS)
    assert check_restored(empty_database, source)["workers"] == {"fit": 0, "train": 0}


def test_each_database_s_own_files_serve_too(service, source, tmp_path):
    """Embedded mode's live file moves straight to PostgreSQL, and pg_dump is a whole backup."""
    with own_database() as url:
        settings = Settings(data_dir=tmp_path, database_url=url, broker_url=None)
        if origin := service.settings.get("database_url"):
            dump = tmp_path / "dump"
            subprocess.run([program("pg_dump"), "--format=custom", "--file", dump, origin], check=True)
            subprocess.run([program("pg_restore"), "--dbname", url, dump], check=True)
        else:
            restore(service.settings["data_dir"] / "subskill.db", settings.database, PRESETS)
        check_restored(settings, source)


def test_a_file_that_is_no_whole_backup_is_refused_and_changes_nothing(tmp_path):
    origin, target = (Settings(data_dir=tmp_path / name, database_url=None).database for name in "ab")
    with pytest.raises(StorageError, match="no Subskill data"):
        back_up(origin, tmp_path / "good")
    migrate(origin)
    back_up(origin, tmp_path / "good")
    with pytest.raises(StorageError, match="name a new file"):
        back_up(origin, tmp_path / "good")
    good = (tmp_path / "good").read_bytes()
    for name, content in {
        "empty": b"",
        "text": b"a,b\n" * 999,
        "half": good[:8192],
        "nearly": good[:-9],
    }.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(StorageError, match=f"{name} .*(no Subskill data|not whole)"):
            restore(tmp_path / name, target, PRESETS)
    with closing(sqlite3.connect(tmp_path / "good")) as later, later:
        later.execute("UPDATE alembic_version SET version_num = '999'")
    subskill = CommandLine(tmp_path, environment(data_dir=tmp_path / "b"))
    assert "later release" in subskill("restore", "good", status=1).stderr
    assert list((tmp_path / "b").iterdir()) == []


def test_a_database_in_use_is_replaced_only_when_asked_and_only_by_a_whole_backup(empty_database, tmp_path):
    def names():
        return [key["name"] for key in ok(service.http.get("/v1/keys"))["items"]]

    url, good, cut = empty_database.database, tmp_path / "good", tmp_path / "cut"
    with in_process(empty_database) as service:
        ok(service.http.post("/v1/keys", json={"name": "before"}), 201)
        back_up(url, good)
        after = ok(service.http.post("/v1/keys", json={"name": "after"}), 201)
        cut.write_bytes(good.read_bytes()[:-9])
        with pytest.raises(StorageError, match="not whole"):
            restore(cut, url, PRESETS, replace=True)
        assert names() == ["before", "after"]
    restore(good, url, PRESETS, replace=True)
    with in_process(empty_database) as service:
        assert names() == ["before"]
        assert ok(service.http.post("/v1/keys", json={"name": "new"}), 201)["id"] > after["id"]


@pytest.mark.parametrize("outlasts_the_request", [False, True])
def test_an_erasure_during_a_backup_blocks_no_write_and_says_if_it_is_unfinished(
    tmp_path, monkeypatch, outlasts_the_request
):
    settings, mark = Settings(data_dir=tmp_path / "data", database_url=None, broker_url=None), "only-theirs"
    monkeypatch.setattr("app.storage.database._SCRUB_SECONDS", 0.3 if outlasts_the_request else 60)
    copying, resumed = threading.Event(), threading.Event()

    def is_on_disk():  # asked of another process: closing the file in this one would drop SQLite's locks
        return subprocess.run(["grep", "-rq", mark, settings.data_dir]).returncode == 0

    with in_process(settings) as service, ThreadPoolExecutor(2) as pool:
        cohort = Cohort(service, rowing.SPEC)
        ok(cohort.upload("gone", rowing.piece(), "lake", label=mark), 201)
        backup = pool.submit(
            back_up, settings.database, tmp_path / "copy", lambda _: copying.set() or resumed.wait(60)
        )
        assert copying.wait(60)
        erasure = pool.submit(cohort.delete, "participants/gone")
        eventually(lambda: not cohort.people())
        for seed in range(1, 4):
            ok(cohort.upload("kept", rowing.piece(seed), "lake"), 201)
        assert is_on_disk()
        if outlasts_the_request:
            assert "backup" in ok(erasure.result(), 202)["notes"][-1]
        assert erasure.done() == outlasts_the_request
        resumed.set()
        backup.result()
        if outlasts_the_request:
            eventually(lambda: not is_on_disk())
        else:
            ok(erasure.result())
            assert not is_on_disk()
