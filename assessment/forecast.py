"""How well a rating or an outcome is foretold for people who have none, beside two plain ways of doing it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from assessment.fitting import fit_all
from assessment.model import Model
from assessment.records import Person
from sports.spec import DURATION, DomainSpec
from sports.trial import Array

MIN_PEOPLE = 4


@dataclass(frozen=True)
class Forecast:
    truth: float  # the person's mean
    guesses: dict[str, float]  # by method


def forecasts(model: Model, trained_on: Sequence[Person], held_out: Sequence[Person]) -> Iterator[Forecast]:
    """None where every trial gives its own performance.

    The plain ways are lines through the training people.
    """
    spec, measure = model.spec, model.spec.performance.metric
    if measure == DURATION or spec.metric(measure).channel:
        return
    names = [DURATION, *(name for name in spec.metrics if name not in (measure, DURATION)), measure]
    known, new = (np.array([_means(spec, p, names) for p in people]) for people in (trained_on, held_out))
    agreement, guesses = np.zeros(len(names) - 1), np.full((len(new), len(names) - 1), np.nan)
    for index in range(len(agreement)):
        pairs = known[np.isfinite(known[:, [index, -1]]).all(1)][:, [index, -1]]
        if len(pairs) >= MIN_PEOPLE and (np.ptp(pairs, axis=0) > 1e-6 * np.abs(pairs).max(0)).all():
            agreement[index] = abs(rank_correlation(*pairs.T))
            guesses[:, index] = np.polyval(np.polyfit(pairs[:, 0], pairs[:, 1], 1), new[:, index])
    rows, offsets = model.readout
    fits = fit_all(model, (_without(person, measure) for person in held_out), spec.window)
    for fitted, truth, own in zip(fits, new[:, -1], guesses, strict=True):
        if fitted.trials:
            position = float(rows[-1] @ fitted.mean + offsets[-1]) if rows[-1].any() else np.nan
            yield Forecast(
                truth, {"model": position, DURATION: own[0], "best_metric": own[agreement.argmax()]}
            )


def rank_correlation(first: Array, second: Array) -> float:
    """Spearman's."""
    ranks = []
    for values in (first, second):
        ordered = np.sort(values)
        ranks.append(np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right"))
    return float(np.corrcoef(ranks)[0, 1])


def _means(spec: DomainSpec, person: Person, names: Sequence[str]) -> list[float]:
    rows = [trial.metrics for trial in person.trials] + [drill.values for drill in person.drills]
    values = ([spec.metric(name).merit(row[name]) for row in rows if name in row] for name in names)
    return [float(np.mean(own)) if own else np.nan for own in values]


def _without(person: Person, measure: str) -> Person:
    trials = [replace(t, metrics={n: v for n, v in t.metrics.items() if n != measure}) for t in person.trials]
    drills = [replace(d, values={n: v for n, v in d.values.items() if n != measure}) for d in person.drills]
    return Person(person.name, trials, drills)
