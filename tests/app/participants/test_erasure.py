import gzip
import io
import json
import uuid
import zipfile

import pytest

from app.storage.tables import metadata
from tests.harness import rowing
from tests.harness.cohorts import HOME, Cohort, lap, ok, outing, refused, rowers
from tests.harness.deployment import eventually
from tests.sports.declared.test_cutting_and_aligning import SQUATS, squats
from tests.sports.formats.outing import table


def mentions(service, name):
    """The tables, and the files of embedded mode, that hold `name` in any form."""

    def holds(value):
        return name.encode() in (value if isinstance(value, bytes) else str(value).encode())

    tables = [
        table
        for table in metadata.tables
        if any(holds(v) for row in service.sql(f"SELECT * FROM {table}") for v in row)
    ]
    files = [service.log, *(service.folder / "data").glob("*")]
    notice = b"participant.erased" + name.encode()  # as SQLite lays out the one row that may stay
    return tables + [file.name for file in files if holds(file.read_bytes().replace(notice, b""))]


def test_an_erased_person_is_mentioned_nowhere_and_their_model_is_named(service):
    prefix = uuid.uuid4().hex
    cohort, name = rowers(service, people=9, prefix=prefix), f"{prefix}0"
    ok(cohort.post(f"participants/{name}/metrics", {"values": {"erg_watts": 250}}), 201)
    cohort.train(novices=[name])
    eventually(cohort.is_idle)
    # A deleted trial is still in the model's bases.
    for trial in cohort.trials(name)[1:]:
        ok(cohort.delete(f"participants/{name}/trials/{trial['id']}"), 204)
    job = cohort.jobs(kind="train")[0]["id"]
    service.sql(
        "UPDATE jobs SET error = :error WHERE id = :id", error=f"{name} cannot be a reference.", id=job
    )
    [(person,)] = service.sql("SELECT id FROM participants WHERE name = :name", name=name)
    assert "participants" in mentions(service, name)

    answer = ok(cohort.delete(f"participants/{name}"))

    assert (answer["models"], answer["trained_on"], answer["contexts"]) == ([1], [1], ["lake"])
    assert mentions(service, name) == ["events"]
    notices = service.sql("SELECT type FROM events WHERE erased = :name", name=name)
    assert notices == [("participant.erased",)]
    for held in (one.name for one in metadata.tables.values() if "participant_id" in one.c):
        assert service.sql(f"SELECT 1 FROM {held} WHERE participant_id = :id", id=person) == [], held
    [(params,)] = service.sql("SELECT CAST(params AS TEXT) FROM jobs WHERE id = :id", id=job)
    assert json.loads(params)["novices"] == []
    shapers = service.sql("SELECT CAST(sources AS TEXT) FROM layouts")
    assert not any(person in json.loads(sources) for (sources,) in shapers)
    refused(cohort.get(f"participants/{name}/skill"), 404)
    assert cohort.skill(f"{prefix}1")["model"] == 1
    ok(cohort.put("models/current", {"model": cohort.train()}))
    ok(cohort.delete("models/1"), 204)


def test_someone_whom_no_model_has_seen_leaves_nothing_to_retrain(trained):
    trained.add_laps("passing", 14)
    answer = ok(trained.delete("participants/passing"))
    assert answer == {"participant": "passing", "models": [], "trained_on": [], "contexts": [], "notes": []}


def test_erasing_one_driver_of_a_shared_file_keeps_the_other_s_laps(cohort):
    answer = ok(cohort.upload("first", outing([lap(), lap(1)])), 201)
    moved = ok(
        cohort.patch(f"participants/first/trials/{answer['trials'][1]['id']}", {"participant": "second"})
    )
    assert "uploads/" not in str(
        zipfile.ZipFile(io.BytesIO(cohort.get("participants/first/export").content)).namelist()
    )
    ok(cohort.delete("participants/first"))
    assert cohort.deployment.sql("SELECT 1 FROM uploads WHERE id = :id", id=answer["upload_id"]) == []
    assert (
        cohort.deployment.finished(cohort.post(f"contexts/{HOME}/reset"))["result"]["unusable_uploads"] == []
    )
    [kept] = cohort.trials("second")
    assert (kept["id"], kept["recorded_at"]) == (moved["id"], moved["recorded_at"])
    assert kept["metrics"] == pytest.approx(moved["metrics"])


def test_repetitions_and_swings_of_a_shared_file_outlast_its_sender_too(embedded_service, real_data):
    lifts = table(squats([2, 2.5, 3], rest=1)).encode()
    swings = (real_data / "swings/baseball/two-swings.trc").read_bytes()
    for spec, body in ((SQUATS.model_dump(exclude_defaults=True), lifts), ({"preset": "baseball"}, swings)):
        cohort = Cohort(embedded_service, spec)
        trial = ok(cohort.upload("first", body), 201)["trials"][1]
        ok(cohort.patch(f"participants/first/trials/{trial['id']}", {"participant": "second"}))
        ok(cohort.delete("participants/first"))
        assert embedded_service.finished(cohort.post(f"contexts/{HOME}/reset"))["state"] == "succeeded"
        [kept] = cohort.trials("second")
        assert (kept["id"], kept["metrics"]) == (trial["id"], pytest.approx(trial["metrics"]))


def test_an_erasure_names_a_layout_whose_trial_was_moved_to_the_person_and_a_reset_replaces_it(
    embedded_service,
):
    cohort = rowers(embedded_service)
    cohort.train()
    ok(cohort.patch(f"participants/r0/trials/{cohort.trials('r0')[0]['id']}", {"participant": "other"}))
    assert ok(cohort.delete("participants/other"))["contexts"] == ["lake"]
    disowned = "SELECT 1 FROM layouts, contexts c, domains d WHERE disowned"
    disowned += " AND (context_id, domain_id, d.name) = (c.id, d.id, :name)"
    assert embedded_service.sql(disowned, name=cohort.name)
    embedded_service.finished(cohort.post("contexts/lake/reset"))
    assert not embedded_service.sql(disowned, name=cohort.name)


def test_an_export_holds_the_files_as_they_were_sent(service):
    cohort, body = rowers(service, people=1, pieces=1), rowing.piece(50)
    answer = ok(cohort.upload("mine", body, "lake"), 201)
    drill = ok(cohort.post("participants/mine/metrics", {"values": {"erg_watts": 250}}), 201)
    archive = zipfile.ZipFile(io.BytesIO(cohort.get("participants/mine/export").content))
    summary = json.loads(archive.read("participant.json"))
    assert (summary["trials"], summary["metrics"]) == (answer["trials"], [drill])
    assert gzip.decompress(archive.read(f"uploads/{answer['upload_id']}.gz")) == body
    samples = json.loads(archive.read(f"trials/{answer['trials'][0]['id']}.json"))
    assert samples["channels"] == json.loads(body)["channels"]
    assert len(archive.namelist()) == 3
