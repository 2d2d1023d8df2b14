import gzip
import hashlib
import io
import json
import random
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import numpy as np
import pytest

from tests.app.modes import embedded_only
from tests.harness import rowing
from tests.harness.cohorts import HOME, Cohort, day, lap, ok, outing, refused


def ids(answer):
    return [trial["id"] for trial in answer["trials"]]


def test_the_first_upload_makes_the_person_and_the_context_and_says_so(cohort):
    body = lap()
    first, second = ok(cohort.upload("p", body), 201), ok(cohort.upload("p", lap()), 201)
    assert first["created"] == {"participant": True, "context": True}
    assert second["created"] == {"participant": False, "context": False}
    sent = json.loads(body)["channels"]
    trial = ok(cohort.get(f"participants/p/trials/{ids(first)[0]}"))
    assert trial["duration"] == pytest.approx(sent["time"][-1], abs=0.01)
    assert trial["samples"]["throttle"] == pytest.approx(sent["throttle"])
    kept = ok(cohort.get("participants/p/uploads"))["items"][0]
    assert (kept["size"], kept["digest"]) == (len(body), hashlib.sha256(body).hexdigest())


@embedded_only
def test_an_outing_is_cut_into_dated_laps_and_its_stubs_are_explained(cohort):
    laps = [lap(), lap(), lap()]
    answer = ok(cohort.upload("p", outing(laps), recorded_at=day(0)), 201)
    times = [json.loads(body)["channels"]["time"][-1] for body in laps]
    assert [trial["duration"] for trial in answer["trials"]] == pytest.approx(times, abs=0.1)
    first, second, _ = (datetime.fromisoformat(trial["recorded_at"]) for trial in answer["trials"])
    assert (second - first).total_seconds() == pytest.approx(times[0], abs=0.1)
    assert len(answer["skipped"]) == 2
    assert all(trial["reason"] for trial in answer["skipped"])
    assert [len(cohort.trials("p", status=status)) for status in ("counted", "skipped", "all")] == [3, 2, 5]


def test_the_same_content_counts_once_however_it_is_sent(cohort):
    body = outing([lap(), lap()])
    first = ok(cohort.upload("p", body), 201)
    as_form = cohort.request("POST", "participants/p/trials", params={"context": HOME}, files={"file": body})
    assert ids(ok(as_form)) == ids(ok(cohort.upload("p", body))) == ids(first)
    assert ids(ok(cohort.upload("p", gzip.compress(body)))) == ids(first)
    assert "participant p" in refused(cohort.upload("q", body), 409)
    assert HOME in refused(cohort.upload("p", body, "other"), 409)
    assert (len(cohort.trials("p")), cohort.people()) == (2, ["p"])


def test_a_lap_exported_in_two_formats_counts_once(cohort):
    shared, extra = lap(), lap()
    [first] = ids(ok(cohort.upload("p", shared, recorded_at=day(0)), 201))
    assert ids(ok(cohort.upload("p", outing([shared])))) == [first]
    refused(cohort.upload("q", outing([shared, extra])), 409)
    both = ok(cohort.upload("p", outing([shared, extra])), 201)
    assert ids(both)[0] == first
    assert ids(ok(cohort.upload("p", outing([shared, extra])))) == ids(both)
    assert cohort.deployment.finished(cohort.post(f"contexts/{HOME}/reset"))["state"] == "succeeded"
    assert [trial["id"] for trial in cohort.trials("p")] == ids(both)


def test_other_units_replace_the_trial(service):
    cohort, body = Cohort(service, rowing.SPEC), json.loads(rowing.piece())

    def first_angle(**params):
        answer = cohort.upload("r", json.dumps(body), "lake", **params)
        [trial] = cohort.trials("r")
        return answer.status_code, ok(cohort.get(f"participants/r/trials/{trial['id']}"))["samples"][
            "blade_angle"
        ][0]

    sent = body["channels"]["blade_angle"][0]
    assert first_angle() == (201, pytest.approx(sent))
    assert first_angle(unit="blade_angle=rad") == (200, pytest.approx(sent * 57.29578, abs=1e-3))
    body["units"] = {"blade_angle": "deg"}
    assert first_angle() == (200, pytest.approx(sent))


def test_equal_traces_with_other_results_are_two_trials(service):
    cohort, body = Cohort(service, rowing.SPEC), json.loads(rowing.piece())
    for watts in (300, 310):
        ok(cohort.upload("r", json.dumps(body | {"metrics": {"erg_watts": watts}}), "lake"), 201)
    assert len(cohort.trials("r")) == 2


def test_a_file_of_several_parts_is_kept_whole_once_and_goes_with_its_upload(service):
    def kept():
        return service.sql("SELECT count(*) FROM parts")[0][0]

    cohort, before = Cohort(service), kept()
    header, units, *rows = outing([lap()]).splitlines()
    noise, width = random.Random(0), 5 * 2**20 // len(rows)
    padded = [b"%s,x%s" % (row, noise.randbytes(width).hex().encode()) for row in rows]
    body = b"\n".join([header + b",Notes", units + b",", *padded])
    answer = ok(cohort.upload("p", body), 201)
    assert ids(ok(cohort.upload("p", body))) == ids(answer)
    refused(cohort.upload("q", body), 409)
    assert kept() == before + 2
    archive = zipfile.ZipFile(io.BytesIO(cohort.get("participants/p/export").content))
    assert gzip.decompress(archive.read(f"uploads/{answer['upload_id']}.gz")) == body
    ok(cohort.delete(f"participants/p/uploads/{answer['upload_id']}"), 204)
    assert kept() == before


def test_a_dry_run_shows_stated_columns_and_stores_nothing(cohort):
    body = outing([lap()], speed="Ch7", unit="")
    answer = ok(cohort.upload("p", body, dry_run=True, column="speed=Ch7", unit="speed=km/h"))
    assert {"column": "Ch7", "channel": "speed", "unit": "km/h"} in answer["columns"]
    assert ids(answer) == [None]
    assert cohort.people() == ok(cohort.get("contexts"))["items"] == []


def test_a_file_from_another_vehicle_is_refused_unless_the_caller_insists(cohort):
    ok(cohort.upload("p", outing([lap()], vehicle="GT3 Cup")), 201)
    ok(cohort.upload("p", outing([lap()], vehicle="gt3-cup")), 201)
    kart = outing([lap()], vehicle="Kart")
    assert "any_vehicle" in refused(cohort.upload("p", kart), 409)
    ok(cohort.upload("p", kart, any_vehicle=True), 201)
    assert ok(cohort.get(f"contexts/{HOME}"))["vehicle"] == "GT3 Cup"


@embedded_only
def test_a_form_field_that_would_be_ignored_is_refused(cohort):
    form = {"files": {"file": lap()}, "data": {"recorded_at": day(0)}, "params": {"context": HOME}}
    assert "URL" in refused(cohort.request("POST", "participants/p/trials", **form), 422)


def test_uploads_at_the_same_moment_are_each_stored_once(cohort):
    same, others = lap(), [lap() for _ in range(3)]
    with ThreadPoolExecutor(7) as pool:
        answers = list(pool.map(lambda body: cohort.upload("p", body), [same, *others, same, same, same]))
    assert sorted(answer.status_code for answer in answers) == [200] * 3 + [201] * 4
    assert sum(answer.json()["created"]["context"] for answer in answers) == 1
    assert len(cohort.trials("p")) == 4


def test_drill_results_are_listed_counted_once_and_deleted(cohort):
    path, later = "participants/p/metrics", {"values": {"skidpad_g": 0.9}, "measured_at": day(2)}
    stored = ok(cohort.post(path, later), 201)
    assert ok(cohort.post(path, later)) == stored
    earlier = ok(cohort.post(path, later | {"measured_at": day(1)}), 201)
    assert ok(cohort.get(path))["items"] == [earlier, stored]
    ok(cohort.post("participants/q/metrics", later), 201)
    refused(cohort.delete(f"participants/q/metrics/{stored['id']}"), 404)
    ok(cohort.delete(f"{path}/{stored['id']}"), 204)
    assert ok(cohort.get(path))["items"] == [earlier]


def test_a_refusal_does_not_offer_to_restore_what_was_not_stored(embedded_service):
    cohort = Cohort(embedded_service)
    ok(cohort.upload("p", lap()), 201)
    channels = json.loads(lap())["channels"]
    time, speed = np.array(channels["time"]), np.array(channels["speed"])
    slowing = np.interp(time, [30, 32, 34, 36], [1, 0.2, 0.2, 1])
    spin = {"time": np.cumsum(np.diff(time, prepend=0) / slowing), "speed": speed * slowing}
    body = {name: channels[name] for name in "xy"} | {name: values.tolist() for name, values in spin.items()}
    detail = refused(cohort.upload("p", json.dumps({"channels": body})), 422)
    assert "Spin or off" in detail
    assert "Restore" not in detail
