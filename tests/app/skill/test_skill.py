import csv
import io
import uuid

import numpy as np
import pytest

from tests.app.modes import distributed_only
from tests.harness.cohorts import AWAY, HOME, day, ok, refused
from tests.harness.deployment import eventually


@pytest.fixture
def newcomer(trained):
    """Someone whom the model has not seen, with four laps at home on days 0 to 3."""
    who = uuid.uuid4().hex
    trained.add_laps(who, 12, 4)
    eventually(trained.is_idle)
    return who


def test_a_new_person_gets_skill_and_answers_where_they_have_never_been(trained, newcomer):
    skill = trained.skill(newcomer)
    assert [skill[name] for name in ("participant", "model", "trials", "stale")] == [newcomer, 1, 4, False]
    assert skill["percentile"]["low"] <= skill["percentile"]["value"] <= skill["percentile"]["high"]
    assert skill["embedding"] == [value for part in skill["subskills"].values() for value in part["slice"]]
    prediction = ok(trained.get(f"participants/{newcomer}/prediction", context=AWAY))
    assert len(prediction["channels"]["speed"]) == len(prediction["axis"]["values"])
    gains = [
        item["potential"]["value"]
        for item in ok(trained.get(f"participants/{newcomer}/recommendations", context=AWAY))["items"]
    ]
    assert gains == sorted(gains, reverse=True) != []


def test_the_stored_answer_is_the_one_that_a_fit_in_the_request_gives(trained):
    stored, fitted = trained.skill("p3"), trained.skill("p3", until=day(99))
    assert stored == fitted
    path = "participants/p3/prediction"
    assert ok(trained.get(path, context=HOME)) == ok(trained.get(path, context=HOME, until=day(99)))


def test_nothing_recorded_or_measured_later_changes_an_earlier_answer(trained, newcomer):
    def earlier():
        rows = ok(trained.get("embeddings/trials", model=1, last=2))["items"]
        mine = [row for row in rows if row["participant"] == newcomer][:3]
        return trained.skill(newcomer, last=2, until=day(2)), mine

    before, now = earlier(), trained.skill(newcomer)
    assert (before[0]["trials"], [row["trials"] for row in before[1]]) == (2, [1, 2, 2])
    trained.add_laps(newcomer, 7, 2, first_day=10)
    ok(
        trained.post(
            f"participants/{newcomer}/metrics", {"values": {"skidpad_g": 0.4}, "measured_at": day(4)}
        ),
        201,
    )
    eventually(trained.is_idle)
    assert earlier() == before
    assert trained.skill(newcomer)["embedding"] != now["embedding"]


def test_skill_follows_exclusion_and_deletion(trained, newcomer):
    first, *rest = (f"participants/{newcomer}/trials/{trial['id']}" for trial in trained.trials(newcomer))
    ok(trained.patch(first, {"excluded": True}))
    assert trained.skill(newcomer)["trials"] == 3
    for path in rest:
        ok(trained.delete(path), 204)
    assert "no trial" in refused(trained.get(f"participants/{newcomer}/skill", wait=60), 409)


def test_skill_in_one_context_uses_only_its_trials(trained):
    assert (trained.skill("p0")["trials"], trained.skill("p0", context=AWAY)["trials"]) == (6, 3)
    assert "no context" in refused(trained.get("participants/p0/skill", context="monza"), 404)


@distributed_only
def test_counterfactuals_add_up_and_refuse_what_cannot_be_changed(trained):
    def what_if(changes):
        return trained.post("participants/p7/counterfactuals", {"context": HOME, "changes": changes})

    better = ok(what_if({"vehicle_handling": {"by": 30}, "control_inputs": {"to": 90}}))
    assert sum(part["gain"] for part in better["segments"]) == pytest.approx(
        better["gain"]["value"], abs=1e-3
    )
    assert better["gain"]["value"] > 0
    swapped = ok(what_if({"vehicle_handling": {"donor": "p1"}}))["scores"]["vehicle_handling"]
    donor = trained.skill("p1")["subskills"]["vehicle_handling"]["score"]["value"]
    assert swapped["counterfactual"] == pytest.approx(donor, abs=0.1)
    assert "no participant" in refused(what_if({"vehicle_handling": {"donor": "nobody"}}), 404)
    for changes in ({"physical_ability": {"by": 5}}, {"luck": {"by": 5}}, {"know_how": {"by": 5, "to": 5}}):
        refused(what_if(changes), 422)


def test_history_is_paged_and_ends_at_present_skill(trained):
    first = ok(trained.get("participants/p2/history", limit=4))
    second = ok(trained.get("participants/p2/history", limit=4, cursor=first["next"]))
    points = first["items"] + second["items"]
    assert ([point["trial"] for point in points], second["next"]) == (
        [t["id"] for t in trained.trials("p2")],
        None,
    )
    assert points[-1]["percentile"] == pytest.approx(trained.skill("p2")["percentile"], abs=0.02)
    change = ok(trained.get("participants/p2/change", before=day(2), after=day(9)))
    assert (change["trials_before"], change["trials_after"]) == (3, 3)
    assert "earlier" in refused(trained.get("participants/p2/change", before=day(9), after=day(2)), 422)


def test_the_cohort_table_and_the_expert_come_from_the_current_model(trained):
    row = ok(trained.get("participants", limit=1))["items"][0]
    assert (row["id"], row["contexts"], row["last_recorded_at"]) == ("p0", {HOME: 3, AWAY: 3}, day(5))
    assert row["last_context"] == AWAY
    assert row["skill"]["percentile"] == trained.skill("p0")["percentile"]
    trial = trained.trials("p7")[0]["id"]
    assert ok(trained.get(f"participants/p7/trials/{trial}/comparison", against="expert"))["model"] == 1


@distributed_only
def test_embeddings_agree_in_every_format_and_a_name_is_never_a_formula(trained):
    trained.add_laps("=1+1;=2", 13)
    eventually(trained.is_idle)
    answer = ok(trained.get("embeddings", model=1))
    names, matrix = ([row[name] for row in answer["items"]] for name in ("participant", "embedding"))
    assert matrix[0] == trained.skill("p0")["embedding"]
    arrays = np.load(io.BytesIO(trained.get("embeddings", model=1, format="npz").content))
    assert (arrays["participant"].tolist(), arrays["embedding"].tolist()) == (names, matrix)
    rows = list(csv.DictReader(io.StringIO(trained.get("embeddings", model=1, format="csv").text)))
    assert [[float(row[name]) for name in answer["dimensions"]] for row in rows] == matrix
    assert rows[names.index("=1+1;=2")]["participant"] == "'=1+1;=2"
    first = trained.get("embeddings", model=1, limit=3)
    following = trained.deployment.http.get(first.url.join(first.links["next"]["url"]))
    assert [row["participant"] for page in (first, following) for row in ok(page)["items"]] == names[:6]


def test_trial_rows_say_what_the_model_has_seen(trained, newcomer):
    arrays = np.load(io.BytesIO(trained.get("embeddings/trials", model=1, last=4, format="npz").content))
    assert arrays["seen_in_training"][arrays["participant"] == "p0"].tolist() == [True] * 5
    assert arrays["seen_in_training"][arrays["participant"] == newcomer].tolist() == [False] * 3


def test_an_etag_holds_until_the_embeddings_change(trained, newcomer):
    def status(tag, **params):
        return trained.request(
            "GET", "embeddings", params={"model": 1, **params}, headers={"If-None-Match": tag}
        ).status_code

    tag = trained.get("embeddings", model=1).headers["ETag"]
    assert (status(tag), status(tag, last=1), status(tag, format="csv")) == (304, 200, 200)
    assert (status("*"), status(f'"other", W/{tag}'), status('"*"')) == (304, 304, 200)
    trained.add_laps(newcomer, 12)
    assert status(tag) == 200
