"""Conditions, ratings and labels that a caller gives."""

import json

import pytest

from tests.app.modes import distributed_only
from tests.harness import rowing
from tests.harness.cohorts import HOME, Cohort, lap, ok, outing, refused

RATED = rowing.SPEC | {
    "metrics": rowing.SPEC["metrics"] | {"rating": {"better": "higher", "minimum": 1, "maximum": 5}},
    "conditions": {"water": {"values": ["flat", "rough"]}, "wind": {"unit": "m/s"}},
}


@pytest.fixture
def crew(service):
    return Cohort(service, RATED)


def test_conditions_are_given_to_a_file_or_a_trial_and_the_latest_word_holds(service):
    cohort = Cohort(service, {"preset": "racing", "conditions": RATED["conditions"]})
    body = outing([lap(), lap()])
    answer = ok(cohort.upload("p", body, condition=["water=Rough", "wind=3"], label="monday.csv"), 201)
    first, upload = answer["trials"][0]["id"], f"participants/p/uploads/{answer['upload_id']}"

    def conditions():
        return [trial["conditions"] for trial in cohort.trials("p")]

    assert conditions() == [{"water": "rough", "wind": 3}] * 2
    ok(cohort.patch(f"participants/p/trials/{first}", {"conditions": {"water": "flat", "wind": None}}))
    assert service.finished(cohort.post(f"contexts/{HOME}/reset", {"length": 3100}))["state"] == "succeeded"
    ok(cohort.upload("p", body))
    assert conditions() == [{"water": "flat"}, {"water": "rough", "wind": 3}]
    kept = ok(cohort.patch(upload, {"conditions": {"water": None}}))
    assert (kept["label"], kept["conditions"], conditions()) == ("monday.csv", {"wind": 3}, [{}, {"wind": 3}])
    ok(cohort.upload("p", body, condition="wind=5"))
    assert conditions() == [{"wind": 5}] * 2


def test_a_rating_outlasts_a_resend_a_reset_and_a_move(crew):
    body = rowing.piece()
    [trial] = ok(crew.upload("r", body, "lake", metric="rating=3.5"), 201)["trials"]
    assert trial["metrics"]["rating"] == 3.5
    ok(crew.patch(f"participants/r/trials/{trial['id']}", {"metrics": {"rating": 4, "erg_watts": None}}))
    ok(crew.upload("r", body, "lake", unit="blade_angle=rad"))
    crew.deployment.finished(crew.post("contexts/lake/reset", {"length": 510}))
    moved = ok(crew.patch(f"participants/r/trials/{trial['id']}", {"participant": "s", "context": "river"}))
    assert (moved["metrics"]["rating"], set(moved["metrics"])) == (4, {"rating", "catch_slip", "duration"})


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"condition": "water=choppy"}, "flat, rough"),
        ({"condition": "tide=high"}, "no condition tide"),
        ({"condition": ["wind=1", "wind=2"]}, "two values"),
        ({"unit": ["speed=mph", "speed=km/h"]}, "two values"),
        ({"metric": "rating=good"}, "a number"),
        ({"metric": "rating=nan"}, "a number"),
        ({"metric": "rating=6"}, "the most is 5"),
        ({"metric": "duration=60"}, "its own clock"),
    ],
)
def test_a_value_that_cannot_be_is_refused_and_nothing_is_stored(embedded_service, given, cause):
    crew = Cohort(embedded_service, RATED)
    assert cause in refused(crew.upload("r", rowing.piece(), "lake", **given), 422)
    assert crew.people() == []


def test_one_rating_is_not_spread_over_several_trials(embedded_service):
    cohort = Cohort(embedded_service, {"preset": "racing", "metrics": {"rating": {"better": "higher"}}})
    assert "2 trials" in refused(cohort.upload("p", outing([lap(), lap()]), metric="rating=3"), 422)


def test_an_impossible_result_is_refused_in_a_drill_and_in_a_json_trial(embedded_service):
    crew, body = Cohort(embedded_service, RATED), json.loads(rowing.piece())
    assert "the most is 5" in refused(crew.post("participants/r/metrics", {"values": {"rating": 50}}), 422)
    assert "the least is 1" in refused(
        crew.upload("r", json.dumps(body | {"metrics": {"rating": 0}}), "lake"), 422
    )
    drills = "/v1/domains/racing/participants/nobody/metrics"
    assert "cannot be" in refused(embedded_service.http.post(drills, json={"values": {"skidpad_g": 92}}), 422)


def test_a_json_trial_sent_again_with_other_conditions_is_the_same_trial(embedded_service):
    crew, body = Cohort(embedded_service, RATED), json.loads(rowing.piece())
    for water, status in (("flat", 201), ("rough", 200)):
        ok(crew.upload("r", json.dumps(body | {"conditions": {"water": water}}), "lake"), status)
        assert [trial["conditions"] for trial in crew.trials("r")] == [{"water": water}]


@distributed_only
def test_a_condition_below_its_minimum_is_refused_wherever_it_is_given(trained):
    person, trial = "participants/p0", trained.trials("p0")[0]
    fuel, body = {"conditions": {"fuel": -5}}, lap()
    what_if = {"context": HOME, "changes": {"control_inputs": {"by": 5}}}
    for answer in (
        trained.get(f"{person}/prediction", context=HOME, condition="fuel=-5"),
        trained.get(f"{person}/recommendations", context=HOME, condition="tyre_age=-1"),
        trained.post(f"{person}/counterfactuals", what_if | fuel),
        trained.upload("p0", body, condition="fuel=-5"),
        trained.upload("p0", json.dumps(json.loads(body) | fuel)),
        trained.patch(f"{person}/trials/{trial['id']}", fuel),
        trained.patch(f"{person}/uploads/{trial['upload_id']}", fuel),
    ):
        assert "0 or more" in refused(answer, 422)
    cold = ok(trained.get(f"{person}/prediction", context=HOME, condition=["fuel=0", "track_temp=-5"]))
    assert (cold["conditions"]["fuel"], cold["conditions"]["track_temp"]) == (0, -5)


def test_a_file_s_own_condition_below_its_minimum_is_left_out_and_noted(embedded_service):
    crew = Cohort(embedded_service, RATED | {"conditions": {"load": {"unit": "kg", "minimum": 0}}})
    channels = json.loads(rowing.piece())["channels"]
    rows = [",".join(map(str, (*row, -5))) for row in zip(*channels.values(), strict=True)]
    answer = ok(crew.upload("r", "\n".join([",".join([*channels, "load"]), *rows]), "lake"), 201)
    assert answer["trials"][0]["conditions"] == {}
    assert "reaches -5 kg" in str(answer)
    swings = ok(embedded_service.http.get("/v1/domains/baseball"))
    assert swings["conditions"]["pitch_speed"]["minimum"] == 0
