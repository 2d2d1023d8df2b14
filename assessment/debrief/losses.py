"""One outing against its reference, in numbers: what each segment loses, and how each fact differs."""

from dataclasses import dataclass

import numpy as np

from assessment.debrief.costs import Costs, find_costs
from assessment.debrief.intervals import Estimates, to_best, to_others
from assessment.reference import Selection, everyones
from assessment.statistics import ALPHA, Difference, Sample, median_ratio
from sports.facts import average
from sports.layout import Layout
from sports.signals import Mask
from sports.spec import TIME, DomainSpec
from sports.trial import Array

_GOES_WITH = 0.3  # the correlation with a segment's cost that makes a fact of its best trials worth copying
_CAUSED, _SHOWN = -2, -1  # the last columns of a table of facts, stages and costs


@dataclass(frozen=True)
class Losses:
    """In S segments, with Q quantities and K stages. NaN where nothing is known."""

    costs: Costs  # of the outing's trials first
    used: list[int]  # rows of those
    own: Array  # [S, Q]
    reference: Array
    differs: Mask
    shown: Estimates  # where the clock shows it
    caused: Estimates  # where it began
    stages: Array  # [S, K]
    ahead: bool  # of the reference all round, so that what is caused is measured from that lead

    @property
    def values(self) -> Array:
        """[N, S, Q]: the facts of the trials that are used."""
        return self.costs.facts.values[self.used]

    @property
    def excess(self) -> Array:
        """The loss that a segment causes beyond what the person's general level explains."""
        value, sensitivity = self.caused.value, self.costs.sensitivity
        return value - sensitivity * (
            median_ratio(value, sensitivity) if self.costs.timed else np.nansum(value)
        )

    @property
    def residuals(self) -> Array | None:
        """[S, Q], without a clock: how many standard deviations each fact is off for someone of their level,
        on the side on which it differs from the reference."""
        residuals = self.costs.residuals
        return (
            None if residuals is None else average(residuals[self.used]) * np.sign(self.own - self.reference)
        )


def find_losses(spec: DomainSpec, layout: Layout, selection: Selection) -> Losses:
    references = everyones(selection.reference)
    distinct = {trial.id: trial for trial in (*selection.outing, *references)}
    rows = {key: row for row, key in enumerate(distinct)}
    mine, theirs = [rows[t.id] for t in selection.used], np.array([rows[t.id] for t in references])
    costs = find_costs(spec, layout, list(distinct.values()), selection.rated)
    table = np.dstack([costs.facts.values, costs.stages, costs.stages.sum(-1), costs.shown])
    own, lead, keys = Sample.of(table[mine]), 0.0, list(costs.facts.quantities)

    if selection.against == "best":
        reference, differs = _best_third(table[theirs], own.mean)
        earlier = theirs[theirs >= len(selection.outing)]
        caused, shown = (
            to_best(cost[mine], cost[theirs], cost[earlier], costs, single=single)
            for cost, single in ((table[..., _CAUSED], False), (table[..., _SHOWN], costs.timed))
        )
        if costs.timed and TIME in keys:
            reference[:, keys.index(TIME)] = np.abs(own.mean[:, _SHOWN] - shown.value)
    else:
        gap = Difference.between(own, other := Sample.of(table[theirs]))
        reference, differs = other.mean, ~(gap.p_value() >= ALPHA) & np.isfinite(gap.value)
        # For someone who is ahead all round, the question is where they fall short of their own lead.
        margin = np.sqrt(np.nansum(gap.column(_CAUSED).margin() ** 2))
        lead = min(median_ratio(gap.value[:, _CAUSED], costs.sensitivity) + margin, 0) * costs.timed
        caused = to_others(
            gap.column(_CAUSED), costs.sensitivity, lead, gap.column(slice(len(keys), _CAUSED))
        )
        shown = to_others(gap.column(_SHOWN), np.maximum(costs.sensitivity, costs.sizes))

    error, count = costs.regression.error if costs.regression else 0, len(keys)
    return Losses(
        costs=costs,
        used=mine,
        own=own.mean[:, :count],
        reference=reference[:, :count],
        differs=differs[:, :count],
        shown=shown.beyond(costs.least).widened(error),
        caused=caused.beyond(costs.least).widened(error),
        stages=(own.mean - reference)[:, count:_CAUSED],
        ahead=bool(lead < -costs.least),
    )


def _best_third(pool: Array, own: Array) -> tuple[Array, Mask]:
    """What the best trials of each segment did, and which of that goes with its cost over all the trials.

    The single best would mostly show its sensors' noise.
    """
    cost = pool[..., _CAUSED, None]
    best = average(np.take_along_axis(pool, cost.argsort(0), 0)[: max(len(pool) // 3, 1)])
    best[np.isnan(best[:, _CAUSED]) | (len(pool) < 2)] = np.nan
    centred = np.nan_to_num(pool - average(pool))
    together, sizes = (centred * centred[..., _CAUSED, None]).sum(0), np.sqrt((centred**2).sum(0))
    return best, together * np.sign(own - best) > _GOES_WITH * sizes * sizes[:, _CAUSED, None]
