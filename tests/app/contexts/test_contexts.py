import csv

import pytest

from tests.harness import rowing
from tests.harness.cohorts import HOME, Cohort, lap, ok, outing, refused, rowers
from tests.harness.deployment import eventually

PATH = f"contexts/{HOME}"
LINE = {"latitude": 33.532623, "longitude": -86.619583}


@pytest.fixture(scope="module")
def club(service):
    cohort = rowers(service)
    cohort.train()
    return cohort


def test_settings_stay_until_changed_and_are_fixed_once_there_are_trials(cohort):
    assert ok(cohort.put(PATH, {"start_line": LINE}), 201)["start_line"] == LINE
    assert ok(cohort.put(PATH, {"vehicle": "GT3"}))["start_line"] == LINE
    assert ok(cohort.put(PATH, {"start_line": None}))["vehicle"] == "GT3"
    cohort.add_laps("p", 0)
    assert "reset" in refused(cohort.put(PATH, {"length": 3000}), 409)
    context = ok(cohort.get(PATH))
    assert len(context["outline"]) == len(context["axis"]["values"])
    assert context["length"] == pytest.approx(3075, rel=0.02)


def test_segments_are_renamed_in_every_answer(club):
    def names():
        answer = ok(club.post("participants/r0/counterfactuals", {"context": "lake", "changes": {}}))
        return [segment["name"] for segment in answer["segments"]]

    first, second, *rest = names()
    for _ in range(2):
        ok(club.put("contexts/lake", {"segment_names": {first: "Start"}}))
    assert names() == ["Start", second, *rest]
    refused(club.put("contexts/lake", {"segment_names": {second: "Start"}}), 422)
    refused(club.put("contexts/lake", {"segment_names": {"T99": "Finish"}}), 422)


def test_a_reset_keeps_ids_exclusions_moves_and_deletions(cohort):
    laps = ok(cohort.upload("p", outing([lap() for _ in range(4)])), 201)["trials"]
    kept, excluded, moved, deleted = (trial["id"] for trial in laps)
    ok(cohort.patch(f"participants/p/trials/{excluded}", {"excluded": True}))
    ok(cohort.patch(f"participants/p/trials/{moved}", {"participant": "q"}))
    ok(cohort.delete(f"participants/p/trials/{deleted}"), 204)
    job = cohort.deployment.finished(cohort.post(f"{PATH}/reset", {"length": 3100}))
    assert job["result"] == {"context": HOME, "uploads": 1, "unusable_uploads": []}
    assert ok(cohort.get(PATH))["axis"]["values"][-1] == pytest.approx(3100)
    assert [[trial["id"] for trial in cohort.trials(who)] for who in "pq"] == [[kept], [moved]]
    assert excluded in [trial["id"] for trial in cohort.trials("p", status="skipped")]


def test_a_reset_that_fits_no_upload_changes_nothing(cohort):
    cohort.add_laps("p", 0)
    before = ok(cohort.get(PATH)), cohort.trials("p")
    job = cohort.deployment.finished(cohort.post(f"{PATH}/reset", {"length": 9000}))
    assert (job["state"], job["attempt"]) == ("failed", 1)
    assert "nothing was changed" in job["error"]
    assert (ok(cohort.get(PATH)), cohort.trials("p")) == before


def test_an_upload_that_a_reset_cannot_use_comes_back_with_the_next(service):
    cohort = Cohort(service, rowing.SPEC)
    ok(cohort.upload("r", rowing.piece(0), "lake"), 201)
    short = ok(cohort.upload("r", rowing.piece(1, length=440), "lake"), 201)["upload_id"]
    job = service.finished(cohort.post("contexts/lake/reset", {"length": 550}))
    assert (job["result"]["unusable_uploads"], len(cohort.trials("r"))) == ([short], 1)
    service.finished(cohort.post("contexts/lake/reset", {}))
    assert len(cohort.trials("r")) == 2


def test_a_new_context_gets_bases_with_its_first_person_and_again_after_a_reset(service, club):
    ok(club.upload("r0", rowing.piece(100, length=1000), "river"), 201)
    eventually(club.is_idle)
    assert [club.skill("r0")[name] for name in ("model", "trials", "unused_trials")] == [1, 3, 0]
    assert ok(club.get("participants/r7/prediction", context="river"))["axis"]["values"][-1] == 1000
    service.finished(club.post("contexts/river/reset", {"length": 1010}))
    eventually(club.is_idle)
    assert ok(club.get("contexts/river"))["modelled"]
    assert ok(club.get("participants/r7/prediction", context="river"))["axis"]["values"][-1] == 1010


def test_a_real_race_is_cut_again_at_the_official_line(embedded_service, real_data):
    cohort, folder = Cohort(embedded_service), real_data / "laps/barber-gps"
    with (folder / "index.csv").open() as index:
        row = next(csv.DictReader(index))
    before = ok(cohort.upload("p", (folder / row["file"]).read_bytes()), 201)["trials"]
    excluded = before[10]
    ok(cohort.patch(f"participants/p/trials/{excluded['id']}", {"excluded": True}))
    assert (
        embedded_service.finished(cohort.post(f"{PATH}/reset", {"start_line": LINE}))["state"] == "succeeded"
    )
    assert ok(cohort.get(PATH))["start_line"] == LINE
    after = ok(cohort.get(f"participants/p/trials/{excluded['id']}"))
    assert not after["counts"]
    assert 0 < abs(after["start"] - excluded["start"]) < excluded["duration"] / 2
    assert abs(len(cohort.trials("p")) - len(before)) <= 3
