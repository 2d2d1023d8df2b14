"""What 0.1.0 left unrecorded about uploads, and what 0.2.0 kept only in a layout, is converted once."""

import json
import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import MetaData, select

from app.settings import Settings
from app.storage.maintenance import rebuilding, restore, upgrade
from app.storage.tables import now
from sports.catalogue import PRESETS
from tests.harness.cohorts import HOME, Cohort, day, lap, ok, outing, refused
from tests.harness.in_process import in_process

COPY, DELETED = [0.0, 90.0], [180.0, 270.0]
LAPS = [lap(seed=seed) for seed in range(8)]
HALF, WHOLE, LOST, SURVIVOR = outing(LAPS[:2]), outing(LAPS[:4]), outing(LAPS[4:6]), outing(LAPS[4:])
SEGMENTS = [{"name": "Start", "start": 0}, {"name": "La Source", "start": 1200}]


def test_copies_are_told_from_deletions_and_a_moved_trial_s_owner_shaped_its_layout(empty_database):
    with rebuilding(empty_database.database) as connection:
        upgrade(connection, "001")
        old = MetaData()
        old.reflect(connection)

        def add(table, **values):
            """With any value at all for what does not matter."""
            fillers = {"JSON": {}, "TEXT": str(values["id"]), "BLOB": b"", "BYTEA": b"", "BOOLEAN": True}
            required = (column for column in old.tables[table].c if not column.nullable)
            row = {c.name: now() if c.name.endswith("_at") else fillers.get(str(c.type), 1) for c in required}
            connection.execute(old.tables[table].insert(), row | values)

        for table, key in (("domains", 1), ("participants", 1), ("participants", 2), ("contexts", 1)):
            add(table, id=key)
        add("layouts", id=1, sources=[1], layout={"axis": {"values": [0, 900]}, "outline": [[0, 0]] * 2})
        add("uploads", id=1, removed=[])
        add("uploads", id=2, removed=[COPY, DELETED])
        for key, upload, person in ((1, 1, 2), (2, 2, 1), (4, 2, 1)):
            add("trials", id=key, upload_id=upload, participant_id=person)

        upgrade(connection, "002")

        new = MetaData()
        new.reflect(connection)
        uploads, layouts = new.tables["uploads"], new.tables["layouts"]

        spans = connection.execute(select(uploads.c.removed, uploads.c.unlinked).order_by(uploads.c.id)).all()
        assert spans == [([], None), ([COPY, DELETED], [COPY])]
        assert connection.execute(select(*layouts.c["sources", "mapped_length"])).one() == ([1, 2], 900)


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """A database in 0.2.0's schema, with uploads as that release's migration left those of 0.1.0.

    Its files overlap, and the second of each pair lists the shared laps only as spans to leave out. One
    pair's first file was deleted, which lost those laps. One lap was deleted and one redated on purpose.
    """
    folder = tmp_path_factory.mktemp("released")
    with in_process(Settings(data_dir=folder, database_url=None, broker_url=None)) as service:
        cohort = Cohort(service)
        half, whole, lost, survivor = (
            ok(cohort.upload("p", body, recorded_at=day(date)), 201)
            for body, date in ((HALF, 0), (WHOLE, 0), (LOST, 1), (SURVIVOR, 1))
        )
        ok(cohort.delete(f"participants/p/trials/{survivor['trials'][3]['id']}"), 204)
        ok(cohort.patch(f"participants/p/trials/{whole['trials'][3]['id']}", {"recorded_at": day(7)}))
        ok(cohort.put(f"contexts/{HOME}", {"segments": SEGMENTS}))
    file = folder / "released.db"
    with rebuilding(Settings(database_url=f"sqlite:///{file}").database) as connection:
        upgrade(connection, "004")
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("ATTACH ? AS new", [str(folder / "subskill.db")])
        for table in (
            "domains",
            "participants",
            "contexts",
            "layouts",
            "uploads",
            "files",
            "parts",
            "trials",
        ):
            old, new = (
                {row[1] for row in database.execute(f"PRAGMA {s}.table_info({table})")}
                for s in ("main", "new")
            )
            columns = ", ".join(f'"{name}"' for name in old & new)
            database.execute(f"INSERT INTO main.{table} ({columns}) SELECT {columns} FROM new.{table}")
        for upload in (whole["upload_id"], survivor["upload_id"]):
            held = "SELECT start, start + duration FROM new.copies WHERE upload_id = ?"
            spans = [list(span) for span in database.execute(held, [upload])]
            [[deleted]] = database.execute("SELECT removed FROM uploads WHERE id = ?", [upload])
            values = [json.dumps(spans + json.loads(deleted)), json.dumps(spans), upload]
            database.execute("UPDATE uploads SET removed = ?, unlinked = ? WHERE id = ?", values)
        database.execute("UPDATE uploads SET rank = NULL, sketch = NULL")
        database.execute("UPDATE trials SET fingerprint = NULL, attached = '{}'")
        database.execute("DELETE FROM trials WHERE upload_id = ?", [lost["upload_id"]])
        database.execute(
            "DELETE FROM parts WHERE file_id IN (SELECT id FROM files WHERE upload_id = ?)",
            [lost["upload_id"]],
        )
        database.execute("DELETE FROM files WHERE upload_id = ?", [lost["upload_id"]])
        database.execute("DELETE FROM uploads WHERE id = ?", [lost["upload_id"]])
    return file, cohort, half, whole


def test_old_copies_dates_and_segments_behave_like_new_ones(released, empty_database):
    file, cohort, half, whole = released
    restore(file, empty_database.database, PRESETS)
    with in_process(empty_database) as service:
        cohort.deployment = service
        refused(cohort.upload("q", LAPS[3]), 409)
        ok(cohort.delete(f"participants/p/uploads/{half['upload_id']}"), 204)
        assert {trial["id"] for trial in whole["trials"]} < {trial["id"] for trial in cohort.trials("p")}
        assert [ok(cohort.upload("p", SURVIVOR))["added"] for _ in range(2)] == [2, 0]
        dates = [
            trial["recorded_at"][:10] for trial in ok(cohort.upload("p", WHOLE, recorded_at=day(3)))["trials"]
        ]
        assert dates == [day(3)[:10]] * 3 + [day(7)[:10]]
        for upload in ok(cohort.get("participants/p/uploads"))["items"]:
            ok(cohort.delete(f"participants/p/uploads/{upload['id']}"), 204)
        assert ok(cohort.get(f"contexts/{HOME}"))["unplaced_segments"] == ["Start", "La Source"]
