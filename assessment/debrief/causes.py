"""Traces each loss back to the fact that goes wrong first, and chooses what to fix."""

from dataclasses import dataclass

import numpy as np

from assessment.debrief.losses import Losses
from assessment.statistics import lower_median, median_ratio, robust_sd
from sports.trial import Array

MOST_FIXES, MOST_PERSONAL = 3, 2
_COMPARABLE = 0.5  # of the largest fault in a segment: an earlier one of this size is taken as its cause
_SHOWN = 0.25  # of the loss that a segment causes, which the clock must show there or in the next
_UNUSUAL = 4.0  # times the least worth a word: a fact one standard deviation from people of the same level


@dataclass(frozen=True)
class Fault:
    segment: int
    cause: int | None  # the index of a quantity
    personal: bool  # it costs more than the person's general pace explains


def find_faults(losses: Losses) -> list[Fault]:
    """One for each segment that clearly causes a loss, the costliest first."""
    caused, excess, sensitivity = losses.caused, losses.excess, losses.costs.sensitivity
    personal = excess > (robust_sd(excess) if losses.costs.timed else 0)
    stage_of = np.array([quantity.stage for quantity in losses.costs.facts.quantities.values()])
    sizes, stages = _sizes(losses), np.nan_to_num(losses.stages)
    # What someone does in every segment does not explain why one of them stands out.
    habit = lower_median(sizes)
    sizes = np.where(losses.differs, np.nan_to_num(sizes), 0)
    unusual_sizes = sizes - np.fmin(habit, sizes)
    if (residuals := losses.residuals) is not None:
        unusual_sizes = _UNUSUAL * np.nan_to_num(residuals)
    unusual_stages = stages - np.outer(sensitivity, [median_ratio(stage, sensitivity) for stage in stages.T])

    # Wasting a quick arrival is a loss too, but nobody can be told so while the clock shows none.
    shown = losses.shown.value
    borne_out = losses.ahead | (np.fmax(shown, 0) + np.fmax(np.roll(shown, -1), 0) > _SHOWN * caused.value)
    faults = []
    for segment in np.flatnonzero(caused.clear & (caused.value > 0) & borne_out).tolist():
        cause = None
        if personal[segment]:
            cause = _cause(unusual_stages[segment], unusual_sizes[segment] * (sizes[segment] >= 1), stage_of)
        if cause is None:
            cause = _cause(stages[segment], sizes[segment], stage_of)
        faults.append(Fault(segment, cause, bool(personal[segment])))
    return sorted(faults, key=lambda fault: -caused.value[fault.segment])


def choose(losses: Losses, faults: list[Fault]) -> list[Fault]:
    """The costliest, and those that are most the person's own: the slow lose most wherever anyone would."""
    excess = losses.excess
    own = sorted((f for f in faults if f.personal), key=lambda fault: -excess[fault.segment])[:MOST_PERSONAL]
    if own and not losses.costs.timed:
        # Estimates rank by what each fact is worth to anyone, so everyone would be told the same.
        return [fault for fault in faults if fault in own]
    # A small loss with no known cause gives nobody anything to do.
    top = losses.caused.value[faults[0].segment] if faults else 0
    faults = [f for f in faults if f.cause is not None or losses.caused.value[f.segment] > _COMPARABLE * top]
    own = [fault for fault in own if fault in faults]
    chosen = [*own, *(fault for fault in faults if fault not in own)][:MOST_FIXES]
    return [fault for fault in faults if fault in chosen]


def _cause(stages: Array, sizes: Array, stage_of: Array) -> int | None:
    """In the first stage that has a fair part of the loss, the first fact that is well off."""
    for stage in np.flatnonzero((stages >= _COMPARABLE * stages.max()) | (stages == stages.max())):
        here = np.where(stage_of == stage, sizes, 0)
        if len(large := np.flatnonzero(here >= max(_COMPARABLE * here.max(), 1))):
            return int(large[0])
    return None


def _sizes(losses: Losses) -> Array:
    """[S, Q]: how much worse than the reference's each fact is, where 1 is the least worth a word."""
    quantities, own, reference = losses.costs.facts.quantities.values(), losses.own, losses.reference
    change = np.abs(reference - own) / [quantity.least for quantity in quantities]
    if regression := losses.costs.regression:
        facts = losses.costs.facts
        cost = regression.fact_costs(facts, own) - regression.fact_costs(facts, reference)
        cost = np.where(losses.differs & (change >= 1) & (cost > 0), cost, np.nan)
        return np.asarray(cost / np.fmin.reduce(cost, axis=None))
    worse = np.array([q.improvement(own[:, i], reference[:, i]) for i, q in enumerate(quantities)]).T
    undeclared = [q.better == 0 and q.near is None for q in quantities]
    return np.asarray(change * np.where(undeclared, 1, np.sign(worse)) * [q.cause for q in quantities])
