import io
import json
import zipfile
from dataclasses import replace
from datetime import timedelta

import pytest

from app.debrief.schemas import DebriefAnswer
from sports.simulator import PlantedFault
from tests.app.modes import distributed_only, embedded_only
from tests.harness import rowing
from tests.harness.cohorts import DRIVERS, HOME, SIMULATOR, START, Cohort, ok, refused
from tests.harness.commands import CommandLine, environment
from tests.harness.deployment import eventually

ADVICE = (
    "SELECT source FROM lessons JOIN contexts ON contexts.id = context_id "
    "JOIN domains ON domains.id = domain_id WHERE domains.name = :name"
)
PLACE = 2
FAULTY = replace(DRIVERS[1], faults=(PlantedFault("early_brake", HOME, PLACE, 1.5),))


def drive(cohort, who, driver, day=0, laps=4, first=0):
    ids = []
    for n in range(first, first + laps):
        moment = (START + timedelta(days=day, minutes=2 * n)).isoformat()
        answer = ok(
            cohort.upload(who, SIMULATOR.trial(driver, HOME, 100 * abs(day) + n), recorded_at=moment), 201
        )
        ids.append(answer["trials"][0]["id"])
    ok(cohort.get(f"contexts/{HOME}", wait=60))
    return ids


def debrief(cohort, who, **params):
    return cohort.get(f"participants/{who}/debrief", **{"context": HOME} | params)


def as_own_key(cohort, who):
    body = {"name": "phone", "scope": "read", "domains": [cohort.name], "participants": [who]}
    key = ok(cohort.deployment.http.post("/v1/keys", json=body), 201)["key"]

    def get(path, **params):
        headers = {"Authorization": f"Bearer {key}"}
        return cohort.request("GET", f"participants/{who}/{path}", params=params, headers=headers)

    return get


@embedded_only
def test_a_fault_is_found_and_its_cure_seen_as_the_club_grows(cohort):
    first = drive(cohort, "ann", FAULTY)
    alone = ok(debrief(cohort, "ann"))
    assert (alone["against"], alone["trials"], alone["model"], alone["follow_up"]) == ("best", 4, None, [])
    assert [trial["trial_id"] for trial in alone["outing"]] == first
    assert "no expert" in refused(debrief(cohort, "ann", against="expert"), 409)

    drive(cohort, "bob", DRIVERS[1], day=-5)
    told = ok(debrief(cohort, "ann"))
    focus, apex = told["focus"][0], SIMULATOR.corners(HOME)[PLACE].apex
    [corner] = [each for each in told["segments"] if each["start"] <= apex < each["end"]]
    assert (told["against"], focus["segment"], focus["cause"]) == ("expert", corner["name"], "brake_point")
    point = corner["facts"]["brake_point"]
    assert focus["advice"].startswith("Brake 10 m later")
    assert f"{point['reference'] - point['own']:.0f} m later" in focus["why"]
    assert point["reference"] - point["own"] == pytest.approx(45, abs=15)
    assert ok(debrief(cohort, "ann", other="bob"))["focus"][0]["loss"] == focus["loss"]

    drive(cohort, "ann", DRIVERS[1], day=1)
    later = ok(debrief(cohort, "ann"))
    assert DebriefAnswer.model_validate(later).model_fields_set == DebriefAnswer.model_fields.keys()
    then = ok(debrief(cohort, "ann", until=later["previous"]["ended_at"]))
    assert [item["advice"] for item in later["follow_up"]] == [item["advice"] for item in then["focus"]]
    assert later["follow_up"][0]["changed"]
    assert [each["ended_at"] for each in later["outings"]] == [then["ended_at"], later["ended_at"]]
    assert (then["outing"], then["focus"][0]["segment"]) == (told["outing"], focus["segment"])


def test_a_follow_up_reports_on_what_was_really_said(cohort):
    drive(cohort, "bob", DRIVERS[1], day=-5)
    drive(cohort, "ann", FAULTY)
    told = ok(debrief(cohort, "ann"))["focus"]
    assert ok(debrief(cohort, "ann", against="best"))["focus"] != told
    eventually(lambda: len(cohort.deployment.sql(ADVICE, name=cohort.name)) == 2)
    assert cohort.delete("participants/bob").is_success
    ok(cohort.put(f"contexts/{HOME}", {"segment_names": {told[0]["segment"]: "Hairpin"}}))

    drive(cohort, "ann", DRIVERS[1], day=1)
    later = ok(debrief(cohort, "ann"))
    assert [item["advice"] for item in later["follow_up"]] == [item["advice"] for item in told]
    first = later["follow_up"][0]
    assert (later["advice_source"], first["segment"], first["changed"]) == ("debrief", "Hairpin", True)
    assert ok(debrief(cohort, "ann", until=later["previous"]["ended_at"]))["focus"] != told

    assert cohort.delete("participants/ann").is_success
    assert cohort.deployment.sql(ADVICE, name=cohort.name) == []


def test_a_lesson_is_followed_up_listed_exported_and_deleted(cohort):
    drive(cohort, "bob", DRIVERS[1], day=-5)
    drive(cohort, "ann", FAULTY)
    told, lessons = ok(debrief(cohort, "ann")), "participants/ann/lessons"
    body = {"context": HOME, "given_at": (START + timedelta(hours=1)).isoformat(), "coach": "head coach"}
    default = ok(cohort.post(lessons, body), 201)
    assert [item["advice"] for item in default["items"]] == [item["advice"] for item in told["focus"]]
    assert ok(cohort.post(lessons, body)) == default

    faulty, sound = told["focus"][0]["segment"], told["segments"][-1]["name"]
    items = [
        {"segment": faulty, "cause": "brake_point", "drill": "markers"},
        {"segment": sound, "cause": "eyes", "note": "Look up."},
    ]
    own = ok(cohort.post(lessons, body | {"items": items}), 201)
    assert faulty in refused(cohort.post(lessons, body | {"items": [{"segment": "T99"}]}), 422)
    assert "no context" in refused(cohort.post(lessons, {"context": "nowhere", "items": items}), 404)
    assert ok(cohort.get(lessons))["items"] == [default, own]

    drive(cohort, "ann", DRIVERS[1], day=1)
    later = ok(debrief(cohort, "ann"))
    said = [(item["segment"], item["advice"], item["changed"]) for item in later["follow_up"]]
    assert (later["advice_source"], said) == (
        "lesson",
        [(faulty, "markers", True), (sound, "Look up.", False)],
    )
    outcomes = [item["outcome"]["gain"] for item in ok(cohort.get(lessons))["items"][1]["items"]]
    assert outcomes == [item["gain"] for item in later["follow_up"]]
    with zipfile.ZipFile(io.BytesIO(cohort.get("participants/ann/export").content)) as archive:
        exported = json.loads(archive.read("participant.json"))["lessons"]
    assert [row["source"] for row in exported][:3] == ["debrief", "lesson", "lesson"]

    for lesson in (own, default):
        ok(cohort.delete(f"{lessons}/{lesson['id']}"), 204)
    refused(cohort.delete(f"{lessons}/{own['id']}"), 404)
    assert ok(debrief(cohort, "ann"))["advice_source"] == "debrief"
    asked = {"domain": cohort.name, "type": ["lessons.added", "lessons.removed"]}
    eventually(lambda: len(ok(cohort.deployment.http.get("/v1/events", params=asked))["items"]) == 4)


@embedded_only
def test_a_brief_holds_its_cue_until_the_fault_is_cured(cohort):
    def lap(driver, number):
        drive(cohort, "ann", driver, laps=1, first=number)
        answer = cohort.get("participants/ann/brief", context=HOME)
        assert len(answer.content) <= 2500
        return ok(answer)["segment"], ok(answer)["cue"]

    drive(cohort, "bob", DRIVERS[1], day=-5)
    drive(cohort, "ann", FAULTY, laps=2)
    cues = [lap(FAULTY, number) for number in range(2, 5)]
    corner, cue = cues[0]
    assert cues == [(corner, cue)] * 3
    assert cue.startswith("Brake 10 m later")
    cured = [lap(DRIVERS[1], number) for number in range(5, 9)]
    assert cured[0] == (corner, cue), "one good lap may be chance"
    assert cured[-1] != (corner, cue)


def row(cohort, who, minute, power=0.0, **params):
    """Upload one rowing piece to the lake, this many minutes after the start."""
    moment = (START + timedelta(minutes=minute)).isoformat()
    sent = cohort.upload(who, rowing.piece(minute, power), "lake", recorded_at=moment, **params)
    return ok(sent, 201)["trials"][0]["id"]


def test_the_largest_comparable_set_is_reviewed_unless_the_caller_chooses(embedded_service):
    conditions = {"water": {"values": ["flat", "rough"]}, "wind": {"unit": "m/s"}}
    cohort = Cohort(embedded_service, rowing.SPEC | {"conditions": conditions})
    rough = [row(cohort, "ann", 3 * n, -4, condition="water=rough") for n in range(5)]
    flat = [row(cohort, "ann", 20 + 3 * n) for n in range(2)]

    def reviewed(**params):
        answer = ok(debrief(cohort, "ann", context="lake", **params))
        assert answer["condition_sets"] == [
            {"conditions": {"water": "rough"}, "trials": 5},
            {"conditions": {"water": "flat"}, "trials": 2},
        ]
        return [trial["trial_id"] for trial in answer["outing"] if trial["used"]], answer["conditions"]

    assert reviewed() == (rough, {"water": "rough"})
    assert reviewed(condition="water=Flat") == (flat, {})
    early = (START + timedelta(minutes=15)).isoformat()
    detail = refused(debrief(cohort, "ann", context="lake", condition="water=flat", until=early), 409)
    assert "It has: water=rough" in detail
    assert "flat, rough" in refused(debrief(cohort, "ann", context="lake", condition="water=icy"), 422)
    assert "named values" in refused(debrief(cohort, "ann", context="lake", condition="wind=3"), 422)


def test_the_command_line_chooses_conditions_gives_a_brief_and_keeps_lessons(embedded_service, tmp_path):
    cohort = Cohort(embedded_service, rowing.SPEC | {"conditions": {"water": {"values": ["flat", "rough"]}}})
    for minute, water in enumerate(("flat", "flat", "rough")):
        row(cohort, "ann", 3 * minute, condition=f"water={water}")
    cli = CommandLine(tmp_path, environment(**embedded_service.settings))

    def printed(*arguments):
        return cli(*arguments, "--domain", cohort.name).stdout

    chosen = json.loads(printed("debrief", "ann", "--condition", "water=rough", "--wait", "5", "--json"))
    assert [trial["used"] for trial in chosen["outing"]] == [False, False, True]
    assert "nothing clear to change" in printed("brief", "ann")
    lesson = json.loads(printed("lessons", "add", "ann", "--segment", "S2", "--drill", "pauses", "--json"))
    assert "pauses" in printed("lessons", "list", "ann")
    printed("lessons", "delete", "ann", str(lesson["id"]))
    assert ok(cohort.get("participants/ann/lessons"))["items"] == []


def test_a_past_debrief_uses_nothing_that_anyone_recorded_later(service):
    cohort = Cohort(service, rowing.SPEC)
    for person in range(8):
        trial = [row(cohort, f"r{person}", 10 * person + 3 * n, 1 - person / 4) for n in range(3)][-1]
    past = {"until": (START + timedelta(hours=2)).isoformat()}

    def answers():
        ok(debrief(cohort, "r7", context="lake", wait=60))
        comparison = f"participants/r7/trials/{trial}/comparison"
        return [
            *(ok(debrief(cohort, "r7", context="lake", **past, **asked)) for asked in ({}, {"other": "r0"})),
            *(ok(cohort.get(comparison, against=against, **past)) for against in ("expert", "best", "usual")),
        ]

    before = answers()
    for person in range(8):
        row(cohort, f"r{person}", 1000 + person, 2 + person)
    assert answers() == before
    cohort.train()
    hindsight = answers()
    assert [each["reference"] for each in hindsight] == [each["reference"] for each in before]


def test_a_kept_answer_does_not_outlive_what_it_rests_on(cohort):
    [trial, _] = drive(cohort, "ann", DRIVERS[0], laps=2)
    drive(cohort, "bob", DRIVERS[0], day=1, laps=1)
    before = ok(debrief(cohort, "ann"))
    ok(cohort.put(f"contexts/{HOME}", {"segment_names": {before["segments"][0]["name"]: "Hairpin"}}))
    assert ok(debrief(cohort, "ann"))["segments"][0]["name"] == "Hairpin"
    ok(cohort.put("", {"preset": "racing", "display": {"trial": "run"}}))
    assert ok(debrief(cohort, "ann"))["summary"].startswith("2 runs")
    ok(cohort.patch(f"participants/ann/trials/{trial}", {"excluded": True}))
    assert ok(debrief(cohort, "ann"))["trials"] == 1
    assert cohort.delete("participants/bob").is_success
    assert (before["against"], ok(debrief(cohort, "ann"))["against"]) == ("expert", "best")


@embedded_only
def test_kept_channels_and_diagnoses_follow_a_new_cut_and_an_experts_conditions(cohort):
    def answers(domain, trial):
        traces = ok(domain.get(f"participants/ann/trials/{trial}/comparison", against="expert"))
        review = ok(debrief(domain, "ann", against="expert"))
        return traces["trial"], traces["reference"], review["segments"], review["notes"]

    unasked = Cohort(cohort.deployment)
    (own, bobs), (twin, _) = [
        (drive(each, "ann", FAULTY, laps=2)[0], drive(each, "bob", DRIVERS[0], day=-1, laps=1)[0])
        for each in (cohort, unasked)
    ]
    before = answers(cohort, own)
    for each in (cohort, unasked):
        assert each.deployment.finished(each.post(f"contexts/{HOME}/reset", {"length": 3100}))["result"]
    assert before != answers(cohort, own) == answers(unasked, twin)
    ok(cohort.patch(f"participants/bob/trials/{bobs}", {"conditions": {"surface": "wet"}}))
    assert "another surface" in " ".join(answers(cohort, own)[-1])


def test_a_key_for_one_person_never_reads_one_other_person_s_lap(embedded_service):
    cohort = Cohort(embedded_service)
    [own], [bobs] = (drive(cohort, who, DRIVERS[0], day, 1) for day, who in enumerate(("ann", "bob")))
    get, comparison = as_own_key(cohort, "ann"), f"trials/{own}/comparison"
    assert ok(debrief(cohort, "ann"))["against"] == "expert"
    assert ok(get("debrief", context=HOME))["against"] == "best"
    refused(get(comparison, against="expert"), 409)
    refused(get("debrief", context=HOME, other="bob"), 403)
    unknown = refused(get(comparison, against_trial=10**9), 404)
    assert refused(get(comparison, against_trial=bobs), 404) == unknown.replace(str(10**9), str(bobs))


def test_any_two_laps_can_be_overlaid_and_the_slower_gives_no_orders(embedded_service):
    cohort = Cohort(embedded_service)
    drive(cohort, "ann", DRIVERS[0], laps=3)
    best, middle, worst = sorted(cohort.trials("ann"), key=lambda trial: trial["duration"])

    def compared(trial, **params):
        return cohort.get(f"participants/ann/trials/{trial['id']}/comparison", **params)

    behind, ahead = ok(compared(worst, against="best")), ok(compared(best, against_trial=worst["id"]))
    assert (behind["against_trial"], ahead["against"]) == (best["id"], "trial")
    assert ok(compared(best, against="best"))["against_trial"] == middle["id"]
    assert behind["running_gap"] == pytest.approx([-gap for gap in ahead["running_gap"]])
    assert behind["running_gap"][-1] == pytest.approx(worst["duration"] - best["duration"], abs=1e-3)
    won = [phrase for each in ahead["segments"] if each["gap"] < 0 for phrase in each["differences"]]
    assert won
    assert all(phrase.startswith("the reference ") for phrase in won)
    assert "no expert" in refused(compared(best, against="expert"), 409)
    refused(compared(best, against="best", against_trial=worst["id"]), 422)


@distributed_only
def test_the_priority_is_the_first_recommendation_and_what_is_wrong_with_a_question_is_said(trained):
    answers = [ok(debrief(trained, f"p{n}")) for n in range(10)]
    focus = [item for answer in answers for item in answer["focus"] if item["cause"]]
    assert {answer["model"] for answer in answers} == {1}
    assert focus
    for person, answer in enumerate(answers):
        advised = ok(trained.get(f"participants/p{person}/recommendations", context=HOME))
        assert answer["priority"] == advised["items"][0]["subskill"]
    assert all(item["subskill"] for item in focus)
    assert "no model 9" in refused(debrief(trained, "p0", model=9), 404)
    assert "no context" in refused(debrief(trained, "p0", context="nowhere"), 404)
    assert "no participant" in refused(debrief(trained, "p0", other="nobody"), 404)
    assert "later `until`" in refused(debrief(trained, "p0", until="2001-01-01T00:00:00Z"), 409)
    assert "against=best" in refused(debrief(trained, "p0", other="p0"), 422)
    refused(debrief(trained, "p0", against="best", other="p1"), 422)


def test_one_real_file_gets_a_debrief(embedded_service, real_data):
    cohort = Cohort(embedded_service)
    ok(cohort.upload("ann", (real_data / "laps/formats/aim.xrk").read_bytes()), 201)
    answer = ok(debrief(cohort, "ann"))
    assert (answer["trials"], answer["against"], answer["best"]["personal_best"]) == (9, "best", True)
    assert answer["best"]["value"] == pytest.approx(49.779, abs=1e-3)
    assert 49 < answer["ideal"] < 49.7
    assert "no brake channel" in answer["measured"]["perceptual_ability"]


def test_the_width_of_two_real_lines_does_not_follow_upload_order(embedded_service, real_data):
    widths = []
    for order in ("ab", "ba"):
        cohort = Cohort(embedded_service)
        for who in order:
            ok(cohort.upload(who, (real_data / f"laps/formats/garage61-{who}.csv").read_bytes()), 201)
        ok(cohort.get(f"contexts/{HOME}", wait=60))
        answer = ok(cohort.get(f"participants/b/trials/{cohort.trials('b')[0]['id']}/comparison", other="a"))
        facts = [each["facts"]["line_width"] for each in answer["segments"] if "line_width" in each["facts"]]
        widths.append([fact["reference"] - fact["own"] for fact in facts])
    assert len(widths[0]) > 5
    assert widths[0] == pytest.approx(widths[1], abs=0.75)
