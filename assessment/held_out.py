"""Tries a model on people whom it did not train on: their first trials are given, and the rest foretold."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from assessment.fitting import fit, fit_all, step, window_of
from assessment.model import Model
from assessment.prediction import typical
from assessment.records import Context, Person, TrialRecord, count_visitors
from assessment.skill import Z90
from models.baselines import plain
from models.cohort import Cohort
from models.recipe import Outcome
from models.summary import Frame
from sports.spec import Conditions
from sports.trial import Array

FOLDS = 4
ENOUGH_PEOPLE = 200
"""Folds stop once they hold this many people between them."""
CONTEXTS_REBUILT = 400
"""Or before they would build bases for more contexts than this, as each fold builds them all again."""
COMPARED = 12
"""The fullest contexts, in which plain methods foretell trials beside the model."""
GIVEN, LATER = 4, 8


@dataclass(frozen=True)
class Retest:
    first: Array  # [K + 1], scores and position from the first trials alone
    later: Array  # [K + 1], and from the later ones
    change: Array  # [K + 1], from one to the other, in the standard deviations that the model claims
    errors: dict[str, list[float]]  # by method, the mean squared error in each context
    surprises: list[float]  # how far each later trial's performance was from foretold, in standard deviations
    first_performance: float  # the median, in standard deviations of the context
    later_performance: float


@dataclass(frozen=True)
class HeldOut:
    scores: Array  # [K + 1], from all their trials and no drill
    observed: np.ndarray  # [K]
    drills: Array  # [M]
    misfit: float
    retest: Retest | None  # None for someone with one trial


def folds(periods: Sequence[Person], seed: int) -> list[set[str]]:
    names = np.random.default_rng(seed).permutation(sorted({period.name for period in periods})).tolist()
    parts = [set(names[start::FOLDS]) for start in range(FOLDS)]
    affordable = max(CONTEXTS_REBUILT // len(count_visitors(periods)), 1)
    return parts[: min(-(-ENOUGH_PEOPLE // len(parts[0])), affordable)]


def try_on(
    model: Model, contexts: Sequence[Context], trained_on: Sequence[Person], held_out: Sequence[Person]
) -> Iterator[HeldOut]:
    # One period a person, so that each counts once.
    longest = {period.name: period for period in sorted(held_out, key=lambda period: len(period.trials))}
    people = [window_of(model, period, GIVEN + LATER) for period in longest.values()]
    people = [person for person in people if person.trials]
    repeaters = [Person(person.name, person.trials) for person in people if len(person.trials) > 1]
    retests = (
        dict(_retests(model, contexts, model.columns.cohort(trained_on), repeaters)) if repeaters else {}
    )
    rows, offsets = model.readout
    undrilled = [Person(person.name, person.trials) for person in people]
    for person, whole in zip(people, fit_all(model, undrilled, model.spec.window), strict=True):
        drills = model.columns.cohort([Person(person.name, [], person.drills)]).drills[0].numpy()
        yield HeldOut(
            rows @ whole.mean + offsets, whole.observed, drills, whole.misfit, retests.get(person.name)
        )


def _retests(
    model: Model, contexts: Sequence[Context], training: Cohort, people: Sequence[Person]
) -> Iterator[tuple[str, Retest]]:
    counts = [min(GIVEN, len(person.trials) // 2) for person in people]
    firsts = [Person(p.name, p.trials[:count]) for p, count in zip(people, counts, strict=True)]
    laters = [Person(p.name, p.trials[count:]) for p, count in zip(people, counts, strict=True)]
    given, rest = model.columns.cohort(firsts), model.columns.cohort(laters)
    fits = [fit(model, first, GIVEN) for first in firsts]
    errors: list[dict[str, list[float]]] = [defaultdict(list) for _ in people]
    surprises: list[list[float]] = [[] for _ in people]
    fullest = sorted(rest.contexts, key=lambda key: -len(training.contexts[key].period))[:COMPARED]
    taught, shown = training.within(fullest), given.within(fullest)
    for context in (context for context in contexts if context.key in rest.contexts):
        trials, frame = rest.contexts[context.key], Frame.of(training.contexts[context.key])
        predictors = plain.PREDICTORS if context.key in fullest else {}
        rivals = {name: predictor(taught, shown, context.key) for name, predictor in predictors.items()}
        for row in trials.period.unique().tolist():
            own = trials.period == row
            here = [trial for trial in laters[row].trials if trial.context == context.key]
            foretold = typical(model, fits[row], context, _declared(model, here[0]))
            guesses = {name: guess[row] for name, guess in rivals.items()}
            if guesses:
                guesses["model"] = torch.from_numpy(model.columns.trajectories([foretold.channels])[0])
            for name, guess in guesses.items():
                misses = frame.deviations(trials.trajectories[own]) - frame.deviations(guess[None])
                errors[row][name].append(float(misses.square().nanmean()))
            same = torch.tensor([trial.conditions == here[0].conditions for trial in here])
            surprises[row] += _surprises(foretold.outcome, trials.metrics[own, -1][same])

    rows, offsets = model.readout
    medians = zip(*(plain.median_performance(training, half).tolist() for half in (given, rest)), strict=True)
    for row, (first, later, performances) in enumerate(
        zip(fits, fit_all(model, laters, GIVEN + LATER), medians, strict=True)
    ):
        moved = step(model, firsts[row], laters[row])
        halves = rows @ first.mean + offsets, rows @ later.mean + offsets
        yield (
            people[row].name,
            Retest(*halves, moved.values / moved.deviations, errors[row], surprises[row], *performances),
        )


def _declared(model: Model, trial: TrialRecord) -> Conditions:
    return {name: value for name, value in trial.conditions.items() if name in model.spec.conditions}


def _surprises(foretold: Outcome, performances: torch.Tensor) -> list[float]:
    middle, (low, high) = foretold.metrics[-1], foretold.performance_range
    misses = performances - middle
    return (Z90 * misses / torch.where(misses > 0, high - middle, low - middle)).tolist()
