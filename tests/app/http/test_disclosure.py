"""No sequence of answers to a person's key gives another person's trial."""

import json

import numpy as np
import pytest

from tests.app.modes import embedded_only
from tests.harness import rowing
from tests.harness.cohorts import Cohort, day, ok, refused
from tests.harness.deployment import eventually

SPEC = rowing.SPEC | {"conditions": {"water": {"values": ["flat", "rough"]}}}
NOISE = 2.0
"""The standard deviation of the noise in a blade angle, which makes each trial unlike every other."""


class Club:
    """Rowers r0, r1 and so on, each faster than the last."""

    def __init__(self, service, people, pieces=1):
        self.cohort, self.trials = Cohort(service, SPEC), {}
        for _ in range(pieces):
            for person in range(people):
                self.row(person)

    def row(self, person, context="lake", faster=0.0, **params):
        """Upload one piece, a day after the last, and return its id."""
        number = len(self.trials)
        body = rowing.piece(number, power=person / 3 - 1 + faster, catch=person % 3 - 1)
        sent = self.cohort.upload(f"r{person}", body, context, recorded_at=day(number), **params)
        key = ok(sent, 201)["trials"][0]["id"]
        self.trials[key] = person
        return key

    def key(self, *people):
        """Return a function that asks about the first of these people, with a key for them all."""
        body = {"name": "phone", "domains": [self.cohort.name], "participants": [f"r{n}" for n in people]}
        secret = ok(self.cohort.deployment.http.post("/v1/keys", json=body), 201)["key"]

        def get(path, **params):
            headers = {"Authorization": f"Bearer {secret}"}
            return self.cohort.request(
                "GET", f"participants/r{people[0]}/{path}", params=params, headers=headers
            )

        return get

    def comparison(self, person):
        return f"trials/{next(key for key, who in self.trials.items() if who == person)}/comparison"

    def trace(self, key):
        """Return a trial's own aligned trace, as an admin sees it."""
        path = f"participants/r{self.trials[key]}/trials/{key}/comparison"
        return np.array(ok(self.cohort.get(path, against_trial=key))["trial"]["blade_angle"])


def distance_from_span(target, known):
    """Return how far a trace lies from every linear combination of the known ones, as a root mean square."""
    basis = np.array(known).T
    return np.std(target - basis @ np.linalg.lstsq(basis, target, rcond=1e-5)[0])


def test_no_combination_of_experts_gives_a_stranger_s_trial(service):
    club = Club(service, 8, pieces=2)
    keys = {people: club.key(*people) for people in ((0,), (7,), (7, 6), (0, 5))}
    seen = {people: [] for people in keys}

    def ask(**params):
        for people, get in keys.items():
            if (answer := get(club.comparison(people[0]), against="expert", **params)).is_success:
                seen[people].append(np.array(answer.json()["reference"]["blade_angle"]))

    def change(key, **body):
        ok(club.cohort.patch(f"participants/r{club.trials[key]}/trials/{key}", body))
        ask()

    ask()
    for person in (7, 6, 5, 4, 3) * 2:
        club.row(person, faster=2)
        ask()
    for number in (7, 12, 17):
        ask(until=day(number))
    fifths = [key for key, person in club.trials.items() if person == 5]
    change(fifths[-1], excluded=True)
    change(fifths[0], conditions={"water": "rough"})
    change(fifths[-1], excluded=False)

    traces = {key: club.trace(key) for key in club.trials}
    assert len({each.tobytes() for each in seen[0,]}) >= 2, "the expert must have changed"
    for people, experts in seen.items():
        assert experts, people
        known = experts + [traces[key] for key, person in club.trials.items() if person in people]
        strangers = (traces[key] for key, person in club.trials.items() if person not in people)
        assert min(distance_from_span(trace, known) for trace in strangers) > NOISE / 2


@embedded_only
def test_the_same_subtraction_works_on_an_unrestricted_key_s_expert(service):
    """This shows that the attack above would notice a leak."""
    club = Club(service, 8)

    def expert():
        answer = ok(club.cohort.get(f"participants/r0/{club.comparison(0)}", against="expert"))
        return np.array(answer["reference"]["blade_angle"])

    before, new = expert(), club.row(7)
    assert distance_from_span(club.trace(new), [before, expert()]) < 0.01


@embedded_only
def test_a_person_s_expert_is_the_mean_of_three_or_more_others_who_weigh_equally(service):
    club = Club(service, 3)
    alone, pair = club.key(0), club.key(0, 1)
    assert ok(alone("debrief", context="lake"))["against"] == "best"
    refused(alone(club.comparison(0), against="expert"), 409)

    bare = json.loads(rowing.piece(99, power=1))
    del bare["channels"]["blade_angle"], bare["metrics"]["catch_slip"]
    for seed in range(4):
        bare["channels"]["speed"][0] += seed
        bare["channels"]["time"] = [moment * 1.002 for moment in bare["channels"]["time"]]
        ok(club.cohort.upload("r3", json.dumps(bare), "lake", recorded_at=day(9 + seed)), 201)
    refused(pair(club.comparison(0), against="expert"), 409)
    answer = ok(alone(club.comparison(0), against="expert"))
    times = [np.mean([trial["duration"] for trial in club.cohort.trials(f"r{n}")]) for n in (1, 2, 3)]
    assert answer["metrics"]["duration"][1] == pytest.approx(np.mean(times))
    assert answer["reference_trials"] == 2 + len(club.cohort.trials("r3")) > 3
    assert "blade_angle" not in answer["reference"]
    assert "catch_slip" not in answer["metrics"]
    assert ok(alone("debrief", context="lake"))["reference"]["value"] == pytest.approx(np.mean(times))


def test_a_model_s_traces_never_change_by_one_stranger_s_trials(service):
    club = Club(service, 8, pieces=3)
    club.cohort.train()
    get = club.key(0)
    first = ok(get("prediction", context="lake", wait=60))

    club.row(7)
    ok(club.cohort.put("models/current", {"model": club.cohort.train()}))
    assert ok(club.cohort.get("participants/r0/prediction", context="lake"))["model"] == 2
    assert ok(get("prediction", context="lake", wait=60)) == first
    assert "give away" in refused(get("prediction", context="lake", model=2), 409)
    debrief, advised = (ok(get(path, context="lake")) for path in ("debrief", "recommendations"))
    assert (debrief["model"], advised["model"]) == (1, 1)
    assert ok(club.key(7)("prediction", context="lake"))["model"] == 2, "the difference is their own"

    for person in (1, 2, 3):
        club.row(person)
    ok(club.cohort.put("models/current", {"model": club.cohort.train()}))
    assert ok(get("prediction", context="lake"))["model"] == 3


@embedded_only
def test_what_one_stranger_did_in_a_context_or_a_condition_is_not_predicted(service):
    club = Club(service, 8, pieces=3)
    club.row(7, faster=-4, condition="water=rough")
    club.cohort.train()
    get = club.key(0)
    rough, flat = (ok(get("prediction", context="lake", condition=f"water={w}")) for w in ("rough", "flat"))
    assert (rough["channels"], rough["conditions"]) == (flat["channels"], {"water": "flat"})
    assert "water=rough" in rough["notes"][-1]

    club.row(7, "river")
    eventually(club.cohort.is_idle)
    assert ok(club.key(7)("prediction", context="river", wait=60))["channels"]
    club.row(0, "river")
    for ask in (get, club.key(1)):
        for question in ("prediction", "recommendations"):
            assert "give away" in refused(ask(question, context="river", wait=60), 409)
    assert ok(get("debrief", context="river"))["model"] is None

    ok(club.cohort.put("models/current", {"model": club.cohort.train()}))
    ok(club.cohort.delete("models/1"), 204)
    assert club.cohort.delete("participants/r7").is_success
    assert "give away" in refused(get("prediction", context="river"), 409), "the bases still hold r7's trial"


def test_a_course_that_one_stranger_has_mapped_shows_no_position(embedded_service, real_data):
    club = Club(embedded_service, 0)
    club.cohort = cohort = Cohort(embedded_service)
    files = iter(sorted((real_data / "laps/barber-gps").glob("car*")))

    def maps(person):
        get = club.key(person)
        [listed] = ok(get("../../contexts"))["items"]
        answer = ok(get("../../contexts/barber"))
        return {each is not None for each in (answer["outline"], answer["start_line"], listed["start_line"])}

    def upload(person):
        ok(cohort.upload(f"r{person}", next(files).read_bytes(), "barber"), 201)

    upload(1)
    assert (maps(0), maps(1)) == ({False}, {True})
    upload(0)
    upload(2)
    assert maps(0) == {False}
    upload(3)
    assert maps(0) == {True}
