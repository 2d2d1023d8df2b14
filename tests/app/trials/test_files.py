"""Looking after a person's kept files."""

import io
import json
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import NullPool, create_engine, text

from app.settings import Settings
from tests.harness import rowing
from tests.harness.cohorts import AWAY, HOME, Cohort, lap, ok, outing, refused
from tests.harness.deployment import eventually


def events(cohort, kind):
    listed = ok(cohort.deployment.http.get("/v1/events", params={"domain": cohort.name, "type": kind}))
    return [(event["participant"], event["data"].get("trials")) for event in listed["items"]]


def test_a_file_moves_to_another_person_and_the_empty_one_is_removed(cohort):
    answer = ok(cohort.upload("typo", outing([lap(), lap()])), 201)
    laps = [trial["id"] for trial in answer["trials"]]
    assert "still has trials" in refused(cohort.delete("participants/typo/if-empty"), 409)
    assert (
        ok(cohort.patch(f"participants/typo/uploads/{answer['upload_id']}", {"participant": "p"}))["trials"]
        == 2
    )
    assert (events(cohort, "trials.added"), events(cohort, "trials.removed")) == (
        [("typo", laps), ("p", laps)],
        [("typo", laps)],
    )
    ok(cohort.delete("participants/typo/if-empty"), 204)
    assert (cohort.people(), [trial["id"] for trial in cohort.trials("p")]) == (["p"], laps)
    assert ok(cohort.delete("participants/p"))["contexts"] == []


def test_a_file_moves_to_a_context_that_it_fits_and_the_emptied_one_forgets_its_vehicle(cohort):
    cohort.add_laps("q", 1)
    cohort.add_laps("q", 1, context=AWAY)
    answer = ok(cohort.upload("p", outing([lap(), lap()], vehicle="GT3"), "typo"), 201)
    path = f"participants/p/uploads/{answer['upload_id']}"
    assert cohort.patch(path, {"context": AWAY}).status_code in (409, 422)
    assert ok(cohort.patch(path, {"context": HOME}))["context"] == HOME
    assert [t["id"] for t in cohort.trials("p", context=HOME)] == [t["id"] for t in answer["trials"]]
    assert [ok(cohort.get("contexts/typo"))[name] for name in ("vehicle", "axis")] == [None, None]
    ok(cohort.put(f"contexts/{AWAY}", {"vehicle": "Kart"}))
    ok(cohort.delete("participants/q"))
    assert ok(cohort.get(f"contexts/{AWAY}"))["vehicle"] == "Kart"


def test_a_sidecar_is_read_and_kept_with_its_file(embedded_service, real_data):
    cohort, log = Cohort(embedded_service), (real_data / "laps/formats/motec.ld").read_bytes()
    markers = "".join(f'<Marker ClassName="BCN" Time="{moment}"/>' for moment in (24324000, 190167000))
    sidecar = f'<LDXFile><Layers><Layer><MarkerBlock><MarkerGroup Name="Beacons">{markers}</MarkerGroup>'
    sidecar += "</MarkerBlock></Layer></Layers></LDXFile>"

    def send(**files):
        return cohort.request("POST", "participants/p/trials", params={"context": HOME}, files=files)

    upload = ok(send(file=log, sidecar=sidecar.encode()), 201)["upload_id"]
    ok(send(file=log))
    embedded_service.finished(cohort.post(f"contexts/{HOME}/reset"))
    assert [trial["duration"] for trial in cohort.trials("p")] == [pytest.approx(165.843, abs=0.002)]
    assert ok(cohort.get("participants/p/uploads"))["items"][0]["options"]["sidecar"] is True
    archive = zipfile.ZipFile(io.BytesIO(cohort.get("participants/p/export").content))
    assert archive.read(f"uploads/{upload}.sidecar").decode() == sidecar
    assert "second file" in refused(send(file=log, other=b"x"), 422)


def test_different_people_s_uploads_commit_side_by_side(distributed_service):
    cohort = Cohort(distributed_service, rowing.SPEC)
    for number in range(4):
        ok(cohort.upload("held", rowing.piece(number), "lake"), 201)
    url = Settings(database_url=distributed_service.settings["database_url"]).database
    ok(cohort.get("contexts/lake", wait=60))
    eventually(cohort.is_idle)
    with ThreadPoolExecutor(1) as pool, create_engine(url, poolclass=NullPool).begin() as connection:
        connection.execute(text("SELECT 1 FROM participants WHERE name = 'held' FOR UPDATE"))
        stuck = pool.submit(cohort.upload, "held", rowing.piece(4), "lake")
        waiting = (
            "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
        )
        eventually(lambda: distributed_service.sql(waiting))
        ok(cohort.upload("free", rowing.piece(5), "lake"), 201)
        assert not stuck.done()
    ok(stuck.result(), 201)


def test_a_metric_that_is_added_later_is_measured_on_stored_trials(service):
    cohort, bodies = Cohort(service, rowing.SPEC), [rowing.piece(0), rowing.piece(1)]
    ok(cohort.upload("r", bodies[0], "lake"), 201)
    top = {"top_speed": {"better": "higher", "channel": "speed", "statistic": "max"}}
    ok(cohort.put("", rowing.SPEC | {"metrics": rowing.SPEC["metrics"] | top}))
    eventually(cohort.is_idle)
    ok(cohort.upload("r", bodies[1], "lake"), 201)
    highest = [max(json.loads(body)["channels"]["speed"]) for body in bodies]
    assert [trial["metrics"]["top_speed"] for trial in cohort.trials("r")] == pytest.approx(highest)


@pytest.mark.parametrize("moved", ["uploads", "trials"])
def test_a_move_gets_the_same_vehicle_check_as_an_upload(embedded_service, moved):
    cohort = Cohort(embedded_service)
    ok(cohort.upload("q", outing([lap()], vehicle="Kart"), "karts"), 201)
    [trial] = ok(cohort.upload("p", outing([lap()], vehicle="GT3")), 201)["trials"]
    path = f"participants/p/{moved}/{trial['id' if moved == 'trials' else 'upload_id']}"
    assert ok(cohort.patch(path, {"context": "karts"}), 409)["code"] == "vehicle"
    assert ok(cohort.patch(path, {"context": "new"}))["context"] == "new"
    assert ok(cohort.patch(path, {"context": "karts", "any_vehicle": True}))["context"] == "karts"
    assert ok(cohort.get("contexts/karts"))["vehicle"] == "Kart"


def test_a_person_s_key_cannot_relabel_a_file_that_holds_another_s_trial(embedded_service):
    cohort, body = Cohort(embedded_service), outing([lap(), lap()])
    first, _ = ok(cohort.upload("p", body, label="monday.csv"), 201)["trials"]
    assert [(trial["file"], trial["number"]) for trial in cohort.trials("p")] == [
        ("monday.csv", 1),
        ("monday.csv", 2),
    ]
    assert ok(cohort.patch(f"participants/p/trials/{first['id']}", {"participant": "q"}))["file"] is None
    limits = {"name": "phone", "scope": "write", "domains": [cohort.name], "participants": ["p"]}
    with embedded_service.client(
        ok(embedded_service.http.post("/v1/keys", json=limits), 201)["key"]
    ) as phone:
        for label, status in (("monday.csv", 200), ("mine.csv", 403)):
            query = {"context": HOME, "label": label}
            ok(phone.post(f"{cohort.path}/participants/p/trials", content=body, params=query), status)
    assert ok(cohort.get("participants/p/uploads"))["items"][0]["label"] == "monday.csv"


def test_a_refused_file_s_columns_are_offered_and_can_be_named_in_any_case(embedded_service):
    cohort, body = Cohort(embedded_service), outing([lap()], speed="Pace").replace(b"Time,", b"Uhr1,")
    assert ok(cohort.upload("p", body), 422)["columns"] == ["Uhr1", "Lap", "Distance", "Pace", "Throttle"]
    ok(cohort.upload("p", body, column=["Time=uhr1", "SPEED=pace"]), 201)
    again = ok(cohort.upload("p", body, column=["time=uhr1", "speed=pace"]))
    assert "nothing was added" in " ".join(again["notes"])
