import json

import pytest

from tests.app.modes import embedded_only
from tests.harness import rowing
from tests.harness.cohorts import AWAY, HOME, Cohort, day, lap, ok, outing, refused


def listed(cohort, who, **params):
    return [trial["id"] for trial in cohort.trials(who, **params)]


def test_pages_follow_recorded_time_and_ties_keep_the_order_of_upload(service):
    cohort = Cohort(service, rowing.SPEC)
    days = [2, 1, 1, 1, 0]
    sent = [
        ok(cohort.upload("r", rowing.piece(n), "lake", recorded_at=day(d)), 201) for n, d in enumerate(days)
    ]
    seen, page = [], {"next": None}
    while not seen or page["next"]:
        page = ok(cohort.get("participants/r/trials", limit=2, **{"cursor": page["next"]} if seen else {}))
        seen += [trial["id"] for trial in page["items"]]
    assert seen == [sent[index]["trials"][0]["id"] for index in (4, 1, 2, 3, 0)]


def test_a_lap_is_excluded_and_restored_but_a_stub_cannot_be(cohort):
    answer = ok(cohort.upload("p", outing([lap(), lap()])), 201)
    first, second = (trial["id"] for trial in answer["trials"])
    assert "excluded" in ok(cohort.patch(f"participants/p/trials/{first}", {"excluded": True}))["reason"]
    assert listed(cohort, "p") == [second]
    assert ok(cohort.patch(f"participants/p/trials/{first}", {"excluded": False}))["counts"]
    stub = answer["skipped"][0]["id"]
    assert "not whole" in refused(cohort.patch(f"participants/p/trials/{stub}", {"excluded": False}), 409)
    assert listed(cohort, "p") == [first, second]


def test_a_file_follows_its_trials_to_another_person(cohort):
    body = outing([lap(), lap()])
    laps = [trial["id"] for trial in ok(cohort.upload("wrong", body), 201)["trials"]]
    for trial in laps:
        assert (
            ok(cohort.patch(f"participants/wrong/trials/{trial}", {"participant": "p"}))["participant"] == "p"
        )
    assert listed(cohort, "wrong", status="all") == []
    refused(cohort.get(f"participants/wrong/trials/{laps[0]}"), 404)
    ok(cohort.delete("participants/wrong"))
    assert [trial["id"] for trial in ok(cohort.upload("p", body))["trials"]] == laps


def test_a_trial_moves_only_to_a_context_that_it_fits(cohort):
    cohort.add_laps("p", 0)
    cohort.add_laps("p", 0, context=AWAY)
    [trial] = ok(cohort.upload("p", lap(), "typo"), 201)["trials"]
    path = f"participants/p/trials/{trial['id']}"
    assert cohort.patch(path, {"context": AWAY}).status_code in (409, 422)
    refused(cohort.delete("contexts/typo"), 409)
    moved = ok(cohort.patch(path, {"context": HOME}))
    assert (moved["context"], moved["duration"]) == (HOME, pytest.approx(trial["duration"], abs=0.05))
    ok(cohort.delete("contexts/typo"), 204)
    assert trial["id"] in listed(cohort, "p", context=HOME)


def test_deleting_a_first_lap_from_the_wrong_circuit_frees_the_context(cohort):
    body = lap(context=AWAY)
    [trial] = ok(cohort.upload("p", body, HOME), 201)["trials"]
    ok(cohort.delete(f"participants/p/trials/{trial['id']}"), 204)
    assert cohort.add_laps("p", 0)[0] > trial["id"]
    ok(cohort.upload("p", body, AWAY), 201)


def test_deleting_an_upload_deletes_its_trials(cohort):
    upload = ok(cohort.upload("p", outing([lap(), lap()])), 201)["upload_id"]
    kept = cohort.add_laps("p", 0)
    ok(cohort.delete(f"participants/p/uploads/{upload}"), 204)
    assert listed(cohort, "p", status="all") == kept


@embedded_only
def test_a_trial_is_compared_without_a_model_and_the_gaps_add_up(cohort):
    fast, slow = sorted((lap(1), lap(7)), key=lambda body: json.loads(body)["channels"]["time"][-1])
    [trial] = ok(cohort.upload("slow", slow), 201)["trials"]
    path = f"participants/slow/trials/{trial['id']}/comparison"
    assert "no other trial" in refused(cohort.get(path), 409)
    ok(cohort.upload("fast", fast), 201)
    against = ok(cohort.get(path, other="fast"))
    durations = [cohort.trials(who)[0]["duration"] for who in ("slow", "fast")]
    assert against["gap"] == pytest.approx(durations[0] - durations[1], abs=1e-3)
    assert sum(segment["gap"] for segment in against["segments"]) == pytest.approx(against["gap"], abs=1e-3)
    assert ok(cohort.get(path, against="expert"))["gap"] == against["gap"] > 0
    cohort.add_laps("slow", 7, 2)
    assert ok(cohort.get(path))["reference_trials"] == 2
    refused(cohort.get(path, against="expert", other="fast"), 422)
