"""What follows a change once there is a model: whom the `fit` job refits, and what is stale until then."""

import csv
import io
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from sqlalchemy import select

from app.domains.service import find_domain
from app.settings import Settings
from app.storage.tables import extensions, models
from tests.harness.cohorts import day, ok, rowers
from tests.harness.deployment import eventually
from tests.harness.in_process import in_process
from tests.worker.club import MINUTE, Club

EVERYONE = [f"r{person}" for person in range(10)]


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """On SQLite alone, since test_any_history.py runs the same paths on both databases."""
    settings = Settings(data_dir=tmp_path_factory.mktemp("fit"), database_url=None, broker_url=None)
    with in_process(settings) as service:
        yield service


@pytest.fixture
def club(service, monkeypatch):
    """Ten rowers, who rowed on the lake and the river before model 1 was trained."""
    monkeypatch.setattr("worker.jobs.fit.EXTENDING_SECONDS", 60)  # so that load cannot split a job in two
    club = Club(service)
    club.outing(range(10), 0, context="lake")
    club.outing(range(10), 1, context="river")
    club.train()
    return club


def stale_rows(club, path, **params):
    return sorted({row["participant"] for row in ok(club.get(path, **params))["items"] if row["stale"]})


def test_two_new_contexts_on_one_course_come_to_rest(club):
    for context in ("single", "double"):
        ok(club.put(f"contexts/{context}", {"course": "canal"}), 201)
    for person in range(10):
        for number, context in enumerate(("single", "double")):
            club.outing([person], 5 + number, context=context)
        club.rest()
    assert len(club.jobs(kind="fit")) == 1 + 10
    assert set(ok(club.get("models/1"))["contexts"]) == {"lake", "river", "single", "double"}
    assert ok(club.get("contexts/single"))["modelled"]
    club.check_stored_answers(1)


@pytest.mark.parametrize("change", ["reset", "join"])
def test_stored_skill_follows_a_trained_context_that_gets_a_new_layout(club, change):
    before = club.skill("r3")
    if change == "reset":
        ok(club.post("contexts/river/reset", {"length": 550}), 202)  # too far from 500 to keep the layout
    else:
        ok(club.put("contexts/river", {"course": "lake"}))
    assert club.skill("r3")["stale"]
    club.rest()
    assert club.skill("r3") != before
    club.check_stored_answers(1)


def test_a_bad_day_is_stale_everywhere_until_it_has_been_allowed_for(club):
    there, before = EVERYONE[:6], [club.position(who) for who in EVERYONE[:6]]
    club.outing(range(6), 5, pieces=4, slower=1.5)

    assert [who for who in EVERYONE if club.skill(who, last=4)["stale"]] == there
    assert [row["id"] for row in ok(club.get("participants"))["items"] if row["skill"]["stale"]] == there
    for path in ("cohort", "embeddings", "embeddings/trials"):
        assert stale_rows(club, path, model=1) == there
    sheet = csv.DictReader(io.StringIO(club.get("cohort", format="csv").text))
    assert [row["participant"] for row in sheet if row["stale"].lower() == "true"] == there
    assert stale_rows(club, "embeddings", model=1, until=day(4)) == []
    change = {"before": day(4), "after": day(6)}
    assert ok(club.get("participants/r0/change", **change))["stale"]
    assert ok(club.get("participants/r0/history"))["stale"]

    with ThreadPoolExecutor(3) as pool:
        held = [pool.submit(club.get, path, wait=60) for path in ("participants/r0/skill", "cohort")]
        assert not club.skill("r9", wait=60)["stale"], "someone who was not there does not wait"
        assert not wait(held, timeout=0.3).done
        assert club.rest() == len(there)
        skill, table = (ok(answer.result()) for answer in held)
    assert not any(answer["stale"] for answer in (skill, *table["items"]))
    assert club.updated() == there, "one event each, and none with a value that is later withdrawn"
    assert [club.position(who) for who in there] == pytest.approx(before, abs=10)
    assert not ok(club.get("participants/r0/change", **change))["changed"]


def test_someone_else_s_late_upload_makes_stale_those_who_were_there_and_those_they_met_later(club):
    club.outing([0, 1], 5, slower=4)
    club.outing([1, 4, 5], 6)
    club.outing([7, 8, 9], 7, context="river")
    club.rest()
    low = club.position("r0", last=2)
    club.outing([2], 5, slower=4)
    assert stale_rows(club, "cohort") == ["r0", "r1", "r2", "r4", "r5"]
    club.rest()
    assert club.position("r0", last=2) >= low
    club.check_stored_answers(1)


def test_a_bad_day_is_remembered_and_later_trials_move_no_past_row(club):
    def past():
        rows = ok(club.get("embeddings/trials", model=1))["items"]
        moments = (day(5 + 545 * MINUTE), day(5 + 565 * MINUTE))
        return (
            [row for row in rows if row["recorded_at"] <= moments[1]],
            [club.skill("r1", until=moment) for moment in moments],
            ok(club.get("participants/r1/history", limit=7))["items"],
        )

    usual = club.position("r1")
    club.outing(range(4), 5, pieces=3, slower=4)
    club.outing(range(2), 4, context="canal")
    club.rest()
    then = past()
    assert then[1][1]["percentile"]["position"] == pytest.approx(usual, abs=10)
    for person in range(3, 10):  # later that same day, when the water is calmer
        club.row(person, 5 + (570 + person) * MINUTE, slower=2)
    for number in range(6, 10):
        club.outing(
            range(number - 6, number), number, context=("lake", "canal")[number % 2], slower=number % 3
        )
    club.rest()
    assert past() == then


def test_later_trials_on_a_crowded_day_refit_only_their_own_participants(club):
    club.outing(range(40), 5, pieces=1)
    club.rest()
    club.updated()
    for person in range(3):
        club.row(person, 5 + (600 + person) * MINUTE)
    assert (club.rest(), club.updated()) == (3, EVERYONE[:3])

    club.outing(range(3, 6), 5.25, slower=4)  # the water turns bad six hours later
    assert (club.rest(), club.updated()) == (3, EVERYONE[3:6])
    club.check_stored_answers(1)

    ok(club.put("models/current", {"model": club.train()}))
    assert club.rest() == 40
    assert club.jobs(kind="fit")[0]["result"]["fits"] == 40, "in one job"


def test_a_change_that_leaves_an_answer_as_it_was_sends_no_event(club):
    trial = f"participants/r0/trials/{club.trials('r0')[0]['id']}"
    ok(club.patch(trial, {"excluded": True}))
    ok(club.patch(trial, {"excluded": False}))
    assert (club.rest(), club.updated()) == (1, [])


def test_erasure_removes_at_once_what_was_learned_from_the_person_after_training(club):
    def learned():
        with club.deployment.database.reading() as connection:
            own = (
                select(extensions.c.weights)
                .join(models)
                .filter_by(domain_id=find_domain(connection, club.name).id)
            )
            return {hash(weights) for weights in connection.scalars(own) if weights}

    club.outing([20], 2)
    club.rest()
    without = learned()
    club.row(20, 5 + 535 * MINUTE, slower=4)
    club.outing([0, 1, 2], 5, slower=4)
    club.outing([3, 4], 4, context="canal", pieces=1)
    club.row(20, 3, "canal")
    club.rest()
    theirs = learned() - without
    assert len(theirs) > 1

    answer = ok(club.delete("participants/r20"))

    assert (answer["models"], answer["trained_on"]) == ([1], [1])
    assert ["since training: 1" in note for note in answer["notes"] if "models" in note] == [True]
    assert not theirs & learned()
    assert stale_rows(club, "cohort") == EVERYONE[:5]
    club.rest()
    assert not theirs & learned()
    club.check_stored_answers(1)


def test_switching_back_to_a_model_announces_everyone_s_answer(embedded_service):
    cohort = rowers(embedded_service)
    cohort.train()
    eventually(cohort.is_idle)
    cohort.train()
    for version in (2, 1):
        ok(cohort.put("models/current", {"model": version}))
        eventually(cohort.is_idle)
    events = ok(embedded_service.http.get("/v1/events", params={"domain": cohort.name, "limit": 1000}))[
        "items"
    ]
    switch = max(index for index, event in enumerate(events) if event["type"] == "model.activated")
    announced = [event["participant"] for event in events[switch:] if event["type"] == "skill.updated"]
    assert sorted(announced) == sorted(row["participant"] for row in ok(cohort.get("cohort"))["items"])
