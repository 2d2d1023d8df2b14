"""What each fact is worth, where no clock says what a segment cost: learned from trials with a performance.

It is a partial least squares fit with one component. A fact is weighted by the part of its correlation with
performance that chance does not explain, and one regression turns the weighted sum into the measure's unit.
A full regression would share the credit among facts that go together differently for every few trials.
"""

from dataclasses import dataclass

import numpy as np

from sports.facts import Facts, average
from sports.signals import Indexes
from sports.trial import Array

FEWEST_TRIALS = 6
_KNOWN, _UNKNOWN = 1.65, 2.6  # standard errors for chance, where the better direction is declared or is not


@dataclass(frozen=True)
class Regression:
    slopes: dict[str, float]  # the performance that a unit of each fact brings, over a whole trial
    error: float  # of their common scale, as a share of it
    spread: float  # the standard deviation of the performance

    def fact_costs(self, facts: Facts, values: Array) -> Array:
        """[..., S, Q]: what each fact in each segment takes from the performance, up to a constant."""
        slopes = np.array([self.slopes.get(name, np.nan) for name in facts.quantities])
        shown_in = np.maximum(np.isfinite(facts.values).any(0).sum(0), 1)
        return np.asarray(-slopes * _merits(facts, values) / shown_in)

    def segment_costs(self, facts: Facts) -> Array:
        """[N, S]. NaN where no fact has a slope. A fact that one trial lacks counts as usual."""
        parts = self.fact_costs(facts, np.where(np.isnan(facts.values), average(facts.values), facts.values))
        return np.where(np.isfinite(parts).any(-1), np.nansum(parts, -1), np.nan)


def regress(facts: Facts, rows: slice, performance: Array, people: Indexes) -> Regression | None:
    """From the trials in `rows`, whose performance is turned so that higher is better."""
    if len(performance) < FEWEST_TRIALS or not np.ptp(performance):
        return None
    merits = _merits(facts, facts.values[rows])
    features = average(merits - average(merits), 1)  # centred first, since a trial may lack some segments
    features -= average(features)
    sizes = np.sqrt(average(features**2))
    sizes = np.where(sizes > 1e-12, sizes, np.inf)
    features, outcome = np.nan_to_num(features / sizes), performance - performance.mean()

    correlations = (outcome @ features / len(outcome) / outcome.std()).clip(-0.999, 0.999)
    # One person's trials resemble each other, so they count for fewer (Moulton's design effect).
    per_person = np.bincount(people)
    shared = _between(features, people) * _between(outcome[:, None], people)
    counts = len(outcome) / (1 + (per_person @ per_person / len(outcome) - 1) * shared)
    declared = np.array([1 if q.near is not None else q.better for q in facts.quantities.values()])
    advisable = np.array([quantity.cause for quantity in facts.quantities.values()])
    chance = np.where(declared, _KNOWN, _UNKNOWN) / np.sqrt(np.maximum(counts - 3, 0.1))
    weights = np.sign(correlations) * np.tanh(np.maximum(np.arctanh(np.abs(correlations)) - chance, 0))
    weights *= advisable & (declared * correlations >= 0)
    if not weights.any():
        return None

    composite = features @ weights
    slope = composite @ outcome / (composite @ composite)
    explained = slope**2 * composite.var() / outcome.var()
    error = np.sqrt(max(1 - explained, 0) / explained / max(counts[weights != 0].min() - 2, 1))
    slopes = zip(facts.quantities, (slope * weights / sizes).tolist(), strict=True)
    return Regression({name: each for name, each in slopes if each}, float(error), float(outcome.std()))


def by_level(values: Array, level: Array) -> tuple[Array, Array]:
    """Each column's regression slope on a trial's overall level, and what that leaves of the column."""
    centred, level = values - average(values), (level - level.mean()).reshape(-1, *[1] * (values.ndim - 1))
    slopes = average(centred * level) / max(level.var(), 1e-18)
    return slopes, centred - slopes * level


def _merits(facts: Facts, values: Array) -> Array:
    """A fact that is best near a value counts by how near it is."""
    targets = np.array([np.nan if q.near is None else q.near for q in facts.quantities.values()])
    return np.where(np.isnan(targets), values, -np.abs(values - targets))


def _between(centred: Array, people: Indexes) -> Array:
    """The share of each column's variance that lies between people."""
    members = np.arange(people.max() + 1)[:, None] == people
    between = ((members @ centred) ** 2 / members.sum(1)[:, None]).sum(0)
    return np.asarray(between / np.maximum((centred**2).sum(0), 1e-12))
