"""Random sequences of ordinary operations, against a computation that stores nothing.

After each operation the test notes a sample of the answers, runs the jobs, and checks that:

- the jobs come to rest;
- everyone's skill equals what is computed afresh from the model's weights and all trials;
- no answer that was marked fresh has changed;
- an event was sent for exactly those whose stored answer changed;
- if the operation only added later trials, no answer about the past has moved.

SUBSKILL_TEST_SEEDS=1,2,3 runs other sequences.
"""

import os
import random
from functools import partial

import pytest

from tests.harness.cohorts import day, ok
from tests.harness.in_process import in_process
from tests.worker.club import MINUTE, Club

SEEDS = [int(seed) for seed in os.environ.get("SUBSKILL_TEST_SEEDS", "0").split(",")]
TRAINED, CONTEXTS = ("lake", "river"), ("lake", "river", "canal", "harbour")
PEOPLE = 10


class Operations:
    """Each public method is one operation. Those in `ONLY_LATER` add trials after all others."""

    ONLY_LATER = ("upload", "ordinary_day", "bad_day", "rough_day", "more_that_day")

    def __init__(self, club, rng):
        self._club, self._rng = club, rng
        self.now, self._last_place = 4.0, "lake"

    def upload(self):
        self.now += self._rng.choice([5 * MINUTE, 0.3, 1])
        self._club.row(self._rng.randrange(PEOPLE), self.now, self._rng.choice(CONTEXTS))

    def ordinary_day(self, **options):
        start, self._last_place = self.now // 1 + 1, self._rng.choice(CONTEXTS)
        self._club.outing(self._some_people(), start, context=self._last_place, **options)
        self.now = start + 0.4

    def bad_day(self):
        self.ordinary_day(slower=self._rng.choice([1.5, 4]))

    def rough_day(self):
        self.ordinary_day(slower=3, condition="water=rough")

    def more_that_day(self):
        for person in self._some_people():
            self.now += MINUTE
            self._club.row(person, self.now, self._last_place, slower=3)

    def late_bad_day(self):
        self._club.outing(self._some_people(), self._some_day(), context=self._rng.choice(TRAINED), slower=4)

    def drill(self):
        result = {"values": {"erg_watts": self._rng.uniform(260, 340)}, "measured_at": day(self._some_day())}
        ok(self._club.post(f"participants/{self._rng.choice(self._club.people())}/metrics", result), 201)

    def move(self):
        ok(self._club.patch(self._some_trial(), {"participant": f"r{self._rng.randrange(PEOPLE)}"}))

    def move_to_context(self):
        known = [context["id"] for context in ok(self._club.get("contexts"))["items"]]
        ok(self._club.patch(self._some_trial(), {"context": self._rng.choice(known)}))

    def redate(self):
        ok(self._club.patch(self._some_trial(), {"recorded_at": day(self._some_day() + 545 * MINUTE)}))

    def exclude(self):
        ok(self._club.patch(self._some_trial(), {"excluded": True}))

    def delete(self):
        ok(self._club.delete(self._some_trial()), 204)

    def reset(self):
        body = {"length": self._rng.choice([499, 500, 501])}
        ok(self._club.post(f"contexts/{self._some_context()}/reset", body), 202)

    def join(self):
        answer = self._club.put(f"contexts/{self._some_context()}", {"course": self._some_context()})
        assert answer.status_code in (200, 409), answer.text

    def train(self):
        assert self._club.post("models").status_code in (202, 409)

    def switch(self):
        ok(self._club.put("models/current", {"model": self._rng.choice(versions(self._club))}))

    def erase(self):
        ok(self._club.delete(f"participants/{self._rng.choice(self._club.people())}"))

    def _some_people(self):
        return self._rng.sample(range(PEOPLE), self._rng.randint(3, 5))

    def _some_day(self):
        return self._rng.randrange(int(self.now))

    def _some_context(self):
        return self._rng.choice(
            [each["id"] for each in ok(self._club.get("contexts"))["items"] if each["trials"]]
        )

    def _some_trial(self):
        """Choose among the later trials, which are those that extensions rest on."""
        rows = sorted(ok(self._club.get("trials"))["items"], key=lambda row: row["recorded_at"])
        row = self._rng.choice(rows[-len(rows) // 2 :])
        return f"participants/{row['participant']}/trials/{row['id']}"


def versions(club):
    return [model["model"] for model in ok(club.get("models"))["items"]]


def stored_answers(club):
    return {row["id"]: row["skill"] for row in ok(club.get("participants"))["items"]}


def present_answers(club, version, watched):
    """Return a sample of every kind of answer that says whether it is stale, by what was asked."""
    answers = {("summary", who): answer for who, answer in stored_answers(club).items() if answer}
    for table in ("cohort", "embeddings"):
        answers |= {(table, row["participant"]): row for row in ok(club.get(table, model=version))["items"]}
    asked = {"skill": {}, "history": {}, "change": {"before": day(2), "after": day(400)}}
    for path, params in asked.items():
        response = club.get(f"participants/{watched}/{path}", model=version, **params)
        if response.status_code not in (404, 409):
            answers[path, watched] = ok(response)
    return answers


def past_answers(club, version, watched, moments):
    """Return the rows for the first few people's trials, and one person's skill at some past moments."""
    rows = ok(club.get("embeddings/trials", model=version, limit=2))["items"]
    answers = {("trial", row["trial"]): row for row in rows}
    for moment in moments:
        response = club.get(f"participants/{watched}/skill", model=version, until=day(moment))
        if response.status_code not in (404, 409):
            answers["until", moment] = ok(response)
    return answers


def plan(rng):
    """Return every operation in random order, after two days for the others to disturb."""
    names = [name for name in vars(Operations) if not name.startswith("_") and name.islower()]
    rng.shuffle(names)
    names.remove("switch")
    names.insert(rng.randint(names.index("train") + 1, len(names)), "switch")
    return ["ordinary_day", "bad_day", *names]


@pytest.mark.parametrize("seed", SEEDS)
def test_answers_follow_from_the_trials_whatever_happened(seed, empty_database, monkeypatch):
    rng = random.Random(2 * seed + (empty_database.database_url is not None))
    with in_process(empty_database) as service:
        club = Club(service)
        for number, context in enumerate(TRAINED):
            club.outing(range(9), number, context=context)
        club.train()
        operations, served = Operations(club, rng), club.skill_answers()
        for name in plan(rng):
            print(name)  # shown if the test fails
            version, watched = rng.choice(versions(club)), rng.choice(club.people())
            moments = [operations.now, operations.now // 1 + 545 * MINUTE - 1]
            read_past = partial(past_answers, club, version, watched, moments)
            read = rng.choice([read_past, partial(present_answers, club, version, watched)])
            past = read_past() if name in operations.ONLY_LATER else {}

            getattr(operations, name)()
            monkeypatch.setattr("worker.jobs.fit.EXTENDING_SECONDS", 0)  # one extension a job
            club.work(rng.choice([0, 0, 1, 2]))
            monkeypatch.setattr("worker.jobs.fit.EXTENDING_SECONDS", 60)
            early = read()
            club.rest()

            late = read() | (read_past() if past and read is not read_past else {})
            assert not [asked for asked, answer in late.items() if answer["stale"]]
            fresh = {asked: answer for asked, answer in early.items() if not answer["stale"]}
            assert {asked: late.get(asked) for asked in fresh} == fresh
            assert {asked: late.get(asked) for asked in past} == past
            if rng.random() < 1 / 3:  # it is the dearest check, and a wrong stored row stays wrong
                club.check_stored_answers(version)
            updated, before, served = club.updated(), served, club.skill_answers()
            if name != "switch":
                changed = {who for who in served | before if served.get(who) != before.get(who)}
                assert set(updated) <= changed
                assert changed & served.keys() <= set(updated)
        for version in versions(club):
            club.check_stored_answers(version)
