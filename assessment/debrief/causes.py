"""Traces each loss back to the fact that goes wrong first, and chooses what to fix."""

from dataclasses import dataclass

import numpy as np

from assessment.debrief.losses import Losses
from assessment.debrief.samples import scatter
from sports.trial import Array

MOST_FIXES = 3
_COMPARABLE = 0.6  # of the largest fault in a segment: an earlier one of this size is taken as its cause
_INHERITED = 0.5  # the share of a loss that must come from the segment before for the cause to lie there
_STANDS_OUT = 1.0  # standard deviations of the person's other segments


@dataclass(frozen=True)
class Fault:
    """Indexes of segments, and of a quantity."""

    segment: int  # whose loss is reported
    origin: int
    cause: int | None
    affected: list[int]  # the segments with a clear loss that comes of it
    personal: bool  # it costs more than the person's general pace explains


def find_faults(losses: Losses, closed: bool) -> list[Fault]:
    """One for each segment in which clear losses begin, the costliest first."""
    groups: dict[int, list[int]] = {}
    for segment in np.flatnonzero(losses.clear & (losses.value > 0)).tolist():
        groups.setdefault(_origin(losses, segment, closed), []).append(segment)
    sizes, excess = _sizes(losses), losses.excess
    # What they do in every segment does not explain why one stands out.
    ordered = np.sort(sizes, 0)
    habit = np.take_along_axis(ordered, np.isfinite(sizes).sum(0)[None] // 2, 0)[0] if len(sizes) > 2 else 0
    sizes = np.where(losses.differs, np.nan_to_num(sizes), 0)
    unusual = sizes - np.fmax(habit, 0)
    onward = np.array([quantity.onward for quantity in losses.facts.quantities.values()])
    faults, usual_excess = [], scatter(excess)
    for origin, affected in groups.items():
        personal = losses.timed and bool(excess[affected].sum() > _STANDS_OUT * usual_excess)
        possible = onward | (origin in affected)
        cause = _first(unusual[origin] * possible) if personal else None
        cause = _first(sizes[origin] * possible) if cause is None else cause
        faults.append(Fault(origin if origin in affected else affected[0], origin, cause, affected, personal))
    return sorted(faults, key=lambda fault: -losses.value[fault.affected].sum())


def choose(losses: Losses, faults: list[Fault]) -> list[Fault]:
    """The costliest. A slow driver loses most wherever anyone would, so the fault that is most their own
    always has a place."""
    excess = losses.excess
    own = sorted((f for f in faults if f.personal), key=lambda fault: -excess[fault.affected].sum())[:1]
    chosen = [*own, *(fault for fault in faults if fault not in own)][:MOST_FIXES]
    return sorted(chosen, key=lambda fault: -losses.value[fault.segment])


def _origin(losses: Losses, segment: int, closed: bool) -> int:
    for _ in range(len(losses.value) - 1):
        if not (losses.carried[segment] > _INHERITED * losses.value[segment] > 0 and (segment or closed)):
            break
        segment = (segment - 1) % len(losses.value)
    return segment


def _sizes(losses: Losses) -> Array:
    """[S, Q]: how much worse than the reference's each fact is, where 1 is the least worth a word."""
    quantities = losses.facts.quantities.values()
    own, reference = losses.own.mean, losses.reference
    change = np.abs(reference - own) / [quantity.least for quantity in quantities]
    if losses.prices:
        cost = losses.prices.costs(losses.facts, own) - losses.prices.costs(losses.facts, reference)
        cost = np.where(losses.differs & (change >= 1) & (cost > 0), cost, np.nan)
        return np.asarray(cost / np.fmin.reduce(cost, axis=None))
    worse = np.array([q.improvement(own[:, i], reference[:, i]) for i, q in enumerate(quantities)]).T
    undeclared = [q.better == 0 and q.near is None for q in quantities]
    return np.asarray(change * np.where(undeclared, 1, np.sign(worse)) * [q.cause for q in quantities])


def _first(sizes: Array) -> int | None:
    large = np.flatnonzero(sizes >= max(_COMPARABLE * sizes.max(), 1))
    return int(large[0]) if len(large) else None
