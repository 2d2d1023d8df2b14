"""The baseball preset over HTTP."""

import csv

import pytest

from sports.baseball.spec import BASEBALL
from tests.harness.cohorts import Cohort, ok, refused

HELD_OUT = "p11"


@pytest.fixture
def hitters(embedded_service):
    return Cohort(embedded_service, {"preset": "baseball"})


def test_real_swings_are_stored_once_and_bunts_are_refused(hitters, real_data):
    def upload(file):
        return hitters.upload("p1", (real_data / "swings/baseball" / file).read_bytes(), "tee")

    stored = ok(upload("two-swings.trc"), 201)["trials"]
    assert [t["metrics"]["pelvis_peak_speed"] for t in stored] == pytest.approx([490, 460], rel=0.05)
    assert [t["id"] for t in ok(upload("two-swings-z-up.c3d"))["trials"]] == [t["id"] for t in stored]
    assert "No swing" in refused(upload("bunts-only.trc"), 422)


def test_real_tennis_trains_and_a_held_out_player_gets_skill_and_a_what_if(hitters, real_data):
    folder = real_data / "swings/tennis"
    rows = list(csv.DictReader((folder / "index.csv").read_text().splitlines()))

    def upload(row):
        response = hitters.upload(row["participant"], (folder / row["file"]).read_bytes(), row["context"])
        return len(ok(response, 201)["trials"])

    found = sum(upload(row) for row in rows if row["participant"] != HELD_OUT)
    hitters.train()
    found += sum(upload(row) for row in rows if row["participant"] == HELD_OUT)
    assert found == pytest.approx(sum(int(row["swings_found"]) for row in rows), rel=0.15)

    skill = hitters.skill(HELD_OUT)
    assert skill["percentile"]["low"] < skill["percentile"]["high"]
    assert skill["subskills"].keys() == BASEBALL.subskills.keys()

    body = {"context": "forehand", "changes": {"pelvis_pausing": {"by": 20}}}
    what_if = ok(hitters.post(f"participants/{HELD_OUT}/counterfactuals", body))
    pause = what_if["metrics"]["pelvis_pause"]
    assert pause["counterfactual"] > pause["current"], what_if["notes"]
    assert what_if["counterfactual"]["pelvis_speed"] != what_if["current"]["pelvis_speed"]
    phases = [segment["name"] for segment in what_if["segments"]]
    assert phases == ["stride", "hip turn", "shoulder turn", "contact", "follow-through"]


def test_a_stated_rate_is_kept_with_the_file_and_a_corrected_one_replaces_its_swings(hitters, real_data):
    content = (real_data / "reported/mediapipe-frames.csv").read_bytes()
    assert "rate=HZ" in refused(hitters.upload("p1", content, "tee"), 422)
    assert "rate" in refused(hitters.upload("p1", content, "tee", rate=0), 422)
    ok(hitters.upload("p1", content, "tee", rate=50), 201)
    hitters.upload("p1", content, "tee", rate=60).raise_for_status()
    (upload,) = ok(hitters.get("participants/p1/uploads"))["items"]
    assert upload["options"]["rate"] == 60
    # Moving a file cuts it again, from what is stored.
    ok(hitters.request("PATCH", f"participants/p1/uploads/{upload['id']}", json={"context": "machine-pitch"}))
    speeds = [trial["metrics"]["pelvis_peak_speed"] for trial in hitters.trials("p1")]
    assert speeds == pytest.approx([507, 465], rel=0.02)
