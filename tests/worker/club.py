"""A simulated rowing club on a service whose jobs run only when a test says so."""

import itertools
import json
from contextlib import suppress

from sqlalchemy import select

from app.domains.service import find_domain
from app.http.messages import render
from app.storage.tables import events, models, participants
from app.trials.courses import load_contexts
from app.trials.store import load_people
from assessment.extension import extend
from assessment.fitting import fit
from assessment.model import Model
from assessment.records import NotReadyError
from assessment.skill import skill
from tests.harness import rowing
from tests.harness.cohorts import Cohort, day, ok
from worker.runner import Runner

SPEC = rowing.SPEC | {"conditions": {"water": {"values": ["flat", "rough"]}}}
MINUTE = 1 / 1440
MAX_JOBS = 30
"""More jobs than any one operation here can need."""


class Club(Cohort):
    """Rowers r0, r1 and so on, whose true level follows from their number."""

    def __init__(self, service, spec=SPEC):
        super().__init__(service, spec)
        self._seeds, self._last_event = itertools.count(), None
        self._runners = [Runner(service.settings, service.database, queue) for queue in ("train", "fit")]

    def row(self, person, when, context="lake", slower=0.0, **params):
        """Upload one piece, `slower` than usual by so many standard deviations between people."""
        body = rowing.piece(next(self._seeds), 3 * (person % 10) / 10 - 1.5 - slower, person % 3 - 1)
        return ok(self.upload(f"r{person}", body, context, recorded_at=day(when), **params), 201)

    def outing(self, people, when, pieces=2, **options):
        """Have these people row together, a piece every ten minutes from nine o'clock on that day."""
        for piece, person in itertools.product(range(pieces), people):
            self.row(person, when + (540 + 10 * piece + person / 100) * MINUTE, **options)

    def work(self, jobs=1):
        """Run at most so many jobs, and return how many there were."""
        for count in range(jobs):
            if not any(runner._run_next() for runner in self._runners):
                return count
        return jobs

    def rest(self):
        """Run jobs until there is none, and return how many participants they fitted."""
        last = max((job["id"] for job in self.jobs() if job["ended_at"]), default=0)
        assert self.work(MAX_JOBS) < MAX_JOBS, "the jobs do not come to rest"
        ran = [job for job in self.jobs(kind="fit") if job["id"] > last]
        assert [job["error"] for job in ran if job["state"] != "succeeded"] == []
        return sum(job["result"]["fits"] for job in ran)

    def train(self, **settings):
        version = super().train(**settings)
        self.rest()
        self.updated()
        return version

    def skill(self, who, **params):
        return super().skill(who, **{"wait": 0} | params)

    def position(self, who, **params):
        return self.skill(who, **params)["percentile"]["position"]

    def updated(self):
        """Return the participant of each `skill.updated` event since the last call."""
        query = select(events.c.id, participants.c.name).join_from(events, participants)
        with self.deployment.database.reading() as connection:
            domain = find_domain(connection, self.name)
            query = query.where(events.c.type == "skill.updated", events.c.domain_id == domain.id)
            rows = connection.execute(query.where(events.c.id > (self._last_event or 0))).all()
        self._last_event = max((row.id for row in rows), default=self._last_event)
        return sorted(row.name for row in rows)

    def computed_afresh(self, version):
        """Return everyone's skill from the model's weights and all trials, using no other stored row."""
        with self.deployment.database.reading() as connection:
            domain = find_domain(connection, self.name)
            weights = connection.scalar(
                select(models.c.weights).filter_by(domain_id=domain.id, version=version)
            )
            people = list(load_people(connection, participants.c.domain_id == domain.id).values())
            contexts = load_contexts(connection, domain.id)
        model, answers = extend(Model.from_bytes(weights), contexts, people), {}
        for person in people:
            with suppress(NotReadyError):
                answers[person.name] = json.loads(
                    render(skill(model, fit(model, person, domain.spec.window)))
                )
        return answers

    def skill_answers(self, **params):
        """Return the skill of everyone who has any."""
        served = {who: self.get(f"participants/{who}/skill", **params) for who in self.people()}
        return {who: ok(answer) for who, answer in served.items() if answer.status_code != 409}

    def check_stored_answers(self, version):
        heading = {"model": version, "stale": False}
        assert self.skill_answers(model=version) == {
            who: answer | heading | {"participant": who}
            for who, answer in self.computed_afresh(version).items()
        }
