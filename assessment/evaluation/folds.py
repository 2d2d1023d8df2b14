"""Splits a domain into folds that hold out participants."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from assessment.arrays import Columns
from assessment.errors import NotReadyError
from assessment.model import MIN_PEOPLE_IN_CONTEXT
from assessment.periods import periods
from assessment.records import Context, Person, count_visitors
from assessment.training import MIN_PEOPLE
from models.baselines.plain import Reader
from models.cohort import Cohort
from models.summary import Frame


@dataclass(frozen=True)
class Fold:
    """Every method gets the same people, trials and contexts."""

    columns: Columns
    trained: list[Context]
    untrained: Context | None  # methods meet it only once they are frozen, in the trials of `known`
    known: list[Person]
    held_out: list[Person]
    seed: int

    @classmethod
    def of(
        cls,
        columns: Columns,
        contexts: Sequence[Context],
        untrained: Context | None,
        known: Sequence[Person],
        held_out: Sequence[Person],
        seed: int,
    ) -> "Fold":
        """Keeps contexts that enough of `known` have been in, and people with a trial in a trained one."""
        visitors = count_visitors(known)
        shared = [context for context in contexts if visitors[context.key] >= MIN_PEOPLE_IN_CONTEXT]
        trained = [context for context in shared if context != untrained]
        known, held_out = (
            [within(person, shared) for person in people if within(person, trained).trials]
            for people in (known, held_out)
        )
        if untrained and count_visitors(known)[untrained.key] < MIN_PEOPLE_IN_CONTEXT:
            untrained = None
        return cls(columns, trained, untrained, known, held_out, seed)

    @cached_property
    def training(self) -> list[Person]:
        return [within(person, self.trained) for person in self.known]

    @cached_property
    def training_cohort(self) -> Cohort:
        return self.columns.cohort(periods(self.columns, self.training))

    @cached_property
    def known_cohort(self) -> Cohort:
        return self.columns.cohort(periods(self.columns, self.known))

    @cached_property
    def frames(self) -> dict[int, Frame]:
        return {key: Frame.of(trials) for key, trials in self.known_cohort.contexts.items()}

    @cached_property
    def reader(self) -> Reader:
        return Reader(self.training_cohort)

    def shown(self, people: Sequence[Person], trials: slice) -> list[Person]:
        """Some of each person's trials in trained contexts. No drills: they are what scores are tested on."""
        return [Person(person.name, within(person, self.trained).trials[trials]) for person in people]


def within(person: Person, contexts: Collection[Context]) -> Person:
    keys = {context.key for context in contexts}
    return Person(person.name, [trial for trial in person.trials if trial.context in keys], person.drills)


def split(
    columns: Columns, contexts: Sequence[Context], people: Sequence[Person], count: int, seed: int
) -> list[Fold]:
    """The second fullest context is left out of training, if enough people remain without it."""
    people = sorted((person for person in people if person.trials), key=lambda person: person.name)
    visitors = count_visitors(people)
    contexts = sorted(contexts, key=lambda context: (-visitors[context.key], context.key))
    turns = np.random.default_rng(seed).permutation(len(people)) % count
    for untrained in [*contexts[1:2], None]:
        folds = []
        for turn in np.unique(turns):
            known, held_out = (
                [people[i] for i in np.flatnonzero(side)] for side in (turns != turn, turns == turn)
            )
            folds.append(Fold.of(columns, contexts, untrained, known, held_out, seed))
        enough = folds and min(len(fold.known) for fold in folds) >= MIN_PEOPLE
        if enough and (untrained is None or any(fold.untrained for fold in folds)):
            return [fold for fold in folds if fold.held_out]
    raise NotReadyError(
        f"Each of {count} folds must leave {MIN_PEOPLE} participants to train on, in contexts that at least "
        f"{MIN_PEOPLE_IN_CONTEXT} of them share, and {len(people)} have trials. Add participants or folds."
    )
