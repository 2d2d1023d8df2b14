"""A school's effects, the drill that its debriefs then suggest, and its table of lessons."""

import csv
import io
import json
from datetime import timedelta

import numpy as np
import pytest

from subskill_client import Client
from tests.app.modes import embedded_only
from tests.harness.cohorts import START, Cohort, day, ok, refused, rowers
from tests.harness.commands import CommandLine, environment
from tests.harness.deployment import eventually
from tests.harness.rowing import piece

SPEC = {
    "axis": "distance",
    "channels": {"speed": {"unit": "m/s"}},
    "metrics": {"score": {"better": "higher"}},
    "subskills": {"power": {"metrics": ["score"]}},
    "performance": {"metric": "duration", "better": "lower"},
}
PUPILS, CURE, PLACEBO = 12, "=pause drill", "pep talk"
DISTANCE = np.linspace(0, 500, 201)


def row(cohort, who, on_day, pace, slow_in=None):
    """Upload an outing of three pieces. A fault takes a tenth off the speed in one segment."""
    for number in range(3):
        rng = np.random.default_rng([on_day, number, *who.encode()])
        speed = pace + rng.normal(0, 0.02) + rng.normal(0, 0.1, len(DISTANCE))
        if slow_in:
            speed[(slow_in["start"] < DISTANCE) & (slow_in["end"] >= DISTANCE)] *= 0.9
        time = np.r_[0, np.cumsum(np.diff(DISTANCE) / speed[1:])]
        channels = {"time": time.tolist(), "distance": DISTANCE.tolist(), "speed": speed.tolist()}
        body = json.dumps({"channels": channels, "metrics": {"score": speed.mean() + rng.normal(0, 0.005)}})
        moment = START + timedelta(days=on_day, minutes=3 * number)
        ok(cohort.upload(who, body, "lake", recorded_at=moment.isoformat()), 201)


def debrief(cohort, who="new", **params):
    return ok(cohort.get(f"participants/{who}/debrief", context="lake", **params))


def new_school(service, spec):
    """Return a school with experts, and a newcomer who has a fault."""
    cohort = Cohort(service, spec)
    for number in range(3):
        row(cohort, f"expert{number}", 0, 4.6)
    cohort.segments = ok(cohort.get("contexts/lake"))["segments"]
    row(cohort, "new", 1, 4.5, cohort.segments[1])
    return cohort


def teach(cohort, cause):
    """Add pupils who all get quicker, and give half of them the drill that cures their fault."""
    for number in range(PUPILS):
        who, fault = f"pupil{number}", cohort.segments[number // 2 % len(cohort.segments)]
        drill, coach = (CURE, "head") if number % 2 else (PLACEBO, "assistant")
        row(cohort, who, 2, 4.4, fault)
        items = [{"segment": fault["name"], "cause": cause, "drill": drill}]
        lesson = {"context": "lake", "given_at": day(3), "coach": coach, "items": items}
        ok(cohort.post(f"participants/{who}/lessons", lesson), 201)
        row(cohort, who, 4, 4.45, None if drill == CURE else fault)


@pytest.fixture(scope="module")
def school(service):
    cohort = new_school(service, SPEC)
    assert ok(cohort.get("effects"))["items"] == []
    cohort.usual = debrief(cohort)["focus"][0]
    teach(cohort, cohort.usual["cause"])
    cohort.truth = 500 / len(cohort.segments) / 4.45 * (1 / 0.9 - 1)
    return cohort


def test_the_drill_that_cures_is_found_and_ordinary_learning_is_not(school):
    answer = ok(school.get("effects", by="drill"))
    cure, placebo = answer["items"]
    assert (cure["name"], cure["lessons"], cure["participants"], cure["clear"]) == (CURE, 6, 6, True)
    assert cure["effect"]["value"] == pytest.approx(school.truth * 6 / 7, rel=0.1)
    assert (placebo["name"], placebo["clear"]) == (PLACEBO, False)
    assert abs(placebo["effect"]["value"]) < placebo["before_and_after"] / 2
    assert "not assigned at random" in answer["notes"][0]
    assert [item["name"] for item in ok(school.get("effects", by="coach"))["items"]] == ["head", "assistant"]
    assert [item["lessons"] for item in ok(school.get("effects", by="cause"))["items"]] == [PUPILS]

    waiting = ok(school.get("effects", until=day(3)))
    assert waiting["items"] == []
    assert waiting["notes"][-1].startswith("Not listed, because no lesson has an outing before it and one")
    assert (CURE in waiting["notes"][-1], PLACEBO in waiting["notes"][-1]) == (True, True)
    assert "no context" in refused(school.get("effects", context="sea"), 404)


def test_a_debrief_suggests_the_proven_drill_from_when_it_was_proven(school):
    item, cure = debrief(school)["focus"][0], ok(school.get("effects"))["items"][0]
    assert (item["drill"], item["drill_effect"]["gain"]) == (CURE, cure["effect"])
    earlier = debrief(school, until=day(3))["focus"][0]
    assert (earlier["drill"], earlier["drill_effect"]) == (school.usual["drill"], None)
    lesson = ok(school.post("participants/new/lessons", {"context": "lake"}), 201)
    assert lesson["items"][0]["drill"] == CURE
    ok(school.delete(f"participants/new/lessons/{lesson['id']}"), 204)


@embedded_only
def test_a_personal_key_gets_a_round_figure_that_rests_on_five_other_pupils(school):
    def told(*people):
        body = {"name": "phone", "scope": "read", "domains": [school.name], "participants": people}
        with school.deployment.client(
            ok(school.deployment.http.post("/v1/keys", json=body), 201)["key"]
        ) as phone:
            answer = ok(phone.get(f"{school.path}/participants/new/debrief", params={"context": "lake"}))
        return answer["focus"][0]["drill_effect"]

    gain = told("new")["gain"]
    assert all(float(f"{value:.1g}") == value for value in gain.values())
    assert told("new", "pupil1")["gain"]["value"] == gain["value"]
    assert told("new", "pupil1", "pupil3") is None


@embedded_only
def test_the_command_line_prints_effects_and_the_table_needs_no_model(school, tmp_path):
    cli = CommandLine(tmp_path, environment(**school.deployment.settings))
    assert PLACEBO in cli("lessons", "effects", "--domain", school.name).stdout
    rows = list(csv.DictReader(io.StringIO(cli("lessons", "table", "--domain", school.name).stdout)))
    assert [row["changed"] for row in rows if row["drill"] == f"'{CURE}"] == ["true"] * 6


def test_effects_follow_exclusion_and_erasure(school):
    for trial in school.trials("pupil1")[3:]:
        ok(school.patch(f"participants/pupil1/trials/{trial['id']}", {"excluded": True}))
    assert ok(school.get("effects"))["items"][0]["participants"] == 5
    ok(school.delete("participants/pupil3"))
    cure = ok(school.get("effects"))["items"][0]
    assert (cure["participants"], cure["clear"], debrief(school)["focus"][0]["drill_effect"]) == (
        4,
        False,
        None,
    )


def test_effects_are_estimated_where_no_clock_gives_them(embedded_service):
    cohort = new_school(embedded_service, SPEC | {"performance": {"metric": "score", "better": "higher"}})
    teach(cohort, None)
    cure, placebo = ok(cohort.get("effects"))["items"]
    assert (cure["name"], cure["clear"], placebo["clear"]) == (CURE, True, False)
    assert cure["effect"]["low"] < 0.445 / len(cohort.segments) < cure["effect"]["high"]


def test_a_name_that_is_not_listed_is_given_with_its_reason(embedded_service):
    cohort = new_school(embedded_service, SPEC)
    first, *others = (segment["name"] for segment in cohort.segments)
    taught = [(first, "blades"), (first, "legs"), *((name, "everything") for name in others)]
    items = [{"segment": segment, "drill": drill} for segment, drill in taught]
    ok(cohort.post("participants/new/lessons", {"context": "lake", "given_at": day(2), "items": items}), 201)
    row(cohort, "new", 3, 4.5)
    assert ok(cohort.get("effects"))["notes"][-2:] == [
        "Not listed, because another drill was always named for the same segment between the same outings: "
        "blades, legs.",
        "Not listed, because there are too few untaught segments or outings to compare with: everything.",
    ]


def test_a_lessons_row_has_the_embedding_from_before_it_and_nothing_later(service):
    cohort = rowers(service, pieces=3)
    cohort.train()
    for who, moment in (("r0", day(-1)), ("r0", day(0.5)), ("r1", day(5))):
        items = [{"segment": "S1", "drill": "pauses"}, {"segment": "S2", "note": "Long."}]
        ok(
            cohort.post(
                f"participants/{who}/lessons", {"context": "lake", "given_at": moment, "items": items}
            ),
            201,
        )
    eventually(cohort.is_idle)
    rows = ok(cohort.get("lessons", last=2))["items"]
    said = [(row["trials"], row["seen_in_training"], bool(row["outcome"])) for row in rows[::2]]
    assert said == [(0, True, False), (1, True, True), (2, False, False)]
    assert rows[0]["embedding"] is None
    assert rows[2]["embedding"] == pytest.approx(
        cohort.skill("r0", until=day(0.5), last=2)["embedding"], abs=1e-5
    )
    assert rows[3]["outcome"] == ok(cohort.get("participants/r0/lessons"))["items"][1]["items"][1]["outcome"]

    ok(cohort.upload("r1", piece(99, power=3), "lake", recorded_at=day(6)), 201)
    ok(cohort.post("participants/r1/metrics", {"values": {"erg_watts": 390}, "measured_at": day(6)}), 201)
    with Client(service.url, service.key) as client:
        columns = client.domain(cohort.name).lesson_rows(last=2)
    assert columns["embedding"][2:].tolist() == [row["embedding"] for row in rows[2:]]
    assert np.isnan(columns["embedding"][0]).all()
    assert np.isfinite(columns["gain"]).tolist() == [False] * 2 + [True] * 4
    first = ok(cohort.get("lessons", limit=2))
    assert (len(first["items"]), len(ok(cohort.get("lessons", cursor=first["next"]))["items"])) == (4, 2)
