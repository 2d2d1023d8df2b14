"""A domain as the service keeps it, through the functions that its jobs and endpoints call."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from assessment.answers import ChangeOverTime, Counterfactual, Estimate, Recommendations, Skill
from assessment.change import change
from assessment.extension import extend
from assessment.fitting import Fit, fit
from assessment.model import Model
from assessment.records import Context, Person
from assessment.reference import People
from assessment.skill import estimates, predict, skill
from assessment.training import TrainingSettings, train
from assessment.what_if import Change, recommend, what_if
from sports.racing.spec import RACING
from sports.signals import Array


@dataclass(frozen=True)
class Club:
    model: Model
    people: Mapping[str, Person]
    contexts: Sequence[Context]

    @classmethod
    def trained(cls, contexts: Sequence[Context], people: Sequence[Person]) -> "Club":
        model = train(RACING, contexts, people, TrainingSettings()).model
        return cls(model, {person.name: person for person in people}, contexts)

    def after(self, contexts: Sequence[Context], uploads: Iterable[Person]) -> "Club":
        """Once these people's records are as given, and the jobs that follow are done. Nothing trains."""
        people = {**self.people, **{person.name: person for person in uploads}}
        known = {context.key: context for context in (*self.contexts, *contexts)}
        model = extend(self.model, list(known.values()), list(people.values()))
        return Club(model, people, list(known.values()))

    def fit(self, person: Person, last: int | None = None) -> Fit:
        return fit(self.model, person, last)

    def skill(self, person: Person, last: int | None = None) -> Skill:
        return skill(self.model, self.fit(person, last))

    def position(self, person: Person, last: int | None = None) -> Estimate:
        """The unclamped percentile."""
        return estimates(self.model, self.fit(person, last))[-1]

    def positions(self, people: Iterable[Person], last: int | None = None) -> Array:
        return np.array([self.position(person, last).value for person in people])

    def next_trial(self, person: Person, context: Context) -> Estimate:
        return predict(self.model, self.fit(person), context).performance

    def what_if(self, person: Person, context: Context, changes: Mapping[str, Change]) -> Counterfactual:
        return what_if(self.model, self.fit(person), context, changes)

    def recommend(self, person: Person, context: Context) -> Recommendations:
        return recommend(self.model, self.fit(person), context)

    def change(self, person: Person, before: datetime) -> ChangeOverTime:
        after, people = person.trials[-1].recorded_at, {**self.people, person.name: person}.values()

        def field(key: int) -> People:
            here = (own for p in people if (own := [t for t in p.until(after).trials if t.context == key]))
            return dict(enumerate(here))

        return change(self.model, person, before, after, first_day_field=field)
