"""Conditions, new contexts and groups, through the API and the jobs that follow an upload."""

import csv
import io
import json

import numpy as np
import pytest

from tests.harness import rowing
from tests.harness.cohorts import Cohort, day, ok, refused

PEOPLE = 8


def row(cohort, person, number, context="lake", slower=0.0, **params):
    body = rowing.piece(100 * person + number, 3 * person / PEOPLE - 1.5 - slower, person % 3 - 1)
    ok(cohort.upload(f"r{person}", body, context, recorded_at=day(number), **params), 201)


@pytest.fixture(scope="module")
def club(embedded_service):
    cohort = Cohort(embedded_service, rowing.SPEC | {"conditions": {"water": {"values": ["flat", "rough"]}}})
    for person in range(PEOPLE):
        for number in range(3):
            row(cohort, person, number)
    cohort.train()
    return cohort


def test_a_rough_day_moves_nobody_and_predictions_take_conditions(club):
    before = [club.skill(f"r{person}")["percentile"]["position"] for person in range(4)]
    for person in range(4):
        row(club, person, 9, slower=5, condition="water=rough")
    after = [club.skill(f"r{person}", last=1)["percentile"]["position"] for person in range(4)]
    assert after == pytest.approx(before, abs=15)

    latest, flat = (
        ok(club.get("participants/r0/prediction", context="lake", **asked))
        for asked in ({}, {"condition": "water=flat"})
    )
    assert (latest["conditions"], flat["conditions"]) == ({"water": "rough"}, {"water": "flat"})
    assert latest["performance"]["value"] > 1.2 * flat["performance"]["value"]
    body = {"context": "lake", "changes": {"power": {"by": 10}}, "conditions": {"water": "flat"}}
    assert ok(club.post("participants/r0/counterfactuals", body))["current"] == flat["channels"]
    assert "flat, rough" in refused(
        club.get("participants/r0/recommendations", context="lake", condition="water=icy"), 422
    )


def test_one_known_person_is_advised_in_a_new_context_and_a_stranger_is_not_compared(club):
    row(club, 6, 20, "river")
    answer = club.skill("r6")
    assert (answer["trials"], answer["unused_trials"], answer["group"]) == (4, 0, "lake")
    assert ok(club.get("participants/r6/recommendations", context="river"))["items"]

    ok(club.upload("stranger", rowing.piece(999), "canal", recorded_at=day(21)), 201)
    assert club.skill("stranger")["group"] == "canal"
    assert "Nothing links" in refused(club.get("participants/stranger/prediction", context="lake"), 409)

    ok(club.upload("stranger", rowing.piece(998), "canal", recorded_at=day(22)), 201)
    ok(club.upload("stranger", rowing.piece(997), "canal", recorded_at=day(23)), 201)
    for path in ("embeddings", "embeddings/trials"):
        arrays = np.load(io.BytesIO(club.get(path, model=1, format="npz").content))
        sheet = csv.DictReader(io.StringIO(club.get(path, model=1, format="csv").text))
        listed = [(each["participant"], each["group"]) for each in ok(club.get(path, model=1))["items"]]
        assert {(who == "stranger", group) for who, group in listed} == {(False, "lake"), (True, "canal")}
        assert list(zip(arrays["participant"], arrays["group"], strict=True)) == listed
        assert [(each["participant"], each["group"]) for each in sheet] == listed


def test_needs_name_a_performance_measure_that_no_trial_has(service):
    spec = rowing.SPEC | {"performance": {"metric": "erg_watts", "better": "higher"}}
    cohort = Cohort(service, spec)
    for person in range(PEOPLE):
        body = json.loads(rowing.piece(person)) | {"metrics": {"erg_watts": 300} if person < 5 else {}}
        ok(cohort.upload(f"r{person}", json.dumps(body).encode(), "lake"), 201)
    ok(cohort.post("participants/r7/metrics", {"values": {"erg_watts": 280}}), 201)
    (need,) = ok(cohort.get())["needs"]
    assert "erg_watts, and has 6" in need
