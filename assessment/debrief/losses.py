"""One outing against its reference, in numbers: what each segment loses, and how each fact differs."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from assessment.debrief.outings import sign, values
from assessment.debrief.prices import Prices, learn
from assessment.debrief.samples import RISK, Gap, Mask, Sample, common_factor, discoveries, scatter
from assessment.debrief.selection import Selection, everyones
from sports.catalogue import facts_of
from sports.facts import Facts, average, segment_times, stacked
from sports.layout import Layout
from sports.spec import DURATION, TIME, DomainSpec
from sports.trial import Array

_LEAST_LOSS = 0.003  # of a segment's time: finer than a logger places its boundaries
_EVEN_SHARE = 0.15  # of a general loss that falls on all time alike
_GOES_WITH = 0.3  # the correlation with a segment's cost that makes a fact of its best trial worth copying


@dataclass(frozen=True)
class Losses:
    """Arrays are [S] or [S, Q], and NaN where nothing is known."""

    facts: Facts  # of the outing's trials first
    used: Array  # [N, S, Q]
    costs: Array  # [N, S], of all the outing's trials: seconds, or an estimate in the measure's unit
    cost: Sample  # of the used trials
    own: Sample
    reference: Array
    differs: Mask
    value: Array
    low: Array
    high: Array
    clear: Mask
    exposure: Array  # the share of a general lack of pace that falls on each segment
    carried: Array  # the part of each loss that comes of how the segment is reached
    prices: Prices | None
    timed: bool

    @property
    def excess(self) -> Array:
        """The loss beyond what the person's general pace explains."""
        return self.value - common_factor(self.value, self.exposure) * self.exposure


def find_losses(spec: DomainSpec, layout: Layout, selection: Selection) -> Losses:
    references, field = everyones(selection.reference), everyones(selection.field)
    distinct = {trial.id: trial for trial in (*selection.outing, *references)}
    rows = {key: row for row, key in enumerate(distinct)}
    channels = stacked([trial.aligned for trial in (*distinct.values(), *field)])
    facts = facts_of(spec).read(spec, layout, channels)
    mine, theirs = [rows[t.id] for t in selection.used], [rows[t.id] for t in references]

    prices, timed = None, spec.performance.metric == DURATION and TIME in channels
    costs, exposure = np.full(facts.values.shape[:2], np.nan), np.ones(len(layout.segments))
    if timed:
        times = segment_times(layout, channels[TIME])
        costs, exposure = -sign(spec) * times, np.nan_to_num(average(times))
    elif field:
        people = np.repeat(np.arange(len(selection.field)), [len(t) for t in selection.field.values()])
        prices = learn(facts, slice(len(rows), None), sign(spec) * np.array(values(spec, field)), people)
    if prices:
        costs = priced(prices, facts, facts.values)
    least = _LEAST_LOSS * exposure if timed else 0
    exposure = exposure / exposure.sum()
    if facts.exposure is not None:
        exposure = _EVEN_SHARE * exposure + (1 - _EVEN_SHARE) * facts.exposure / facts.exposure.sum()

    carried = np.zeros_like(costs) if facts.carried is None else facts.carried
    table = np.dstack([facts.values, carried, costs])
    own = Sample.of(table[mine])
    if selection.against == "best":
        reference, differs, low, high = _against_best(table[theirs], own, exposure, timed)
        clear = low > least
    else:
        reference, differs, low, high, clear = _against_others(Sample.of(table[theirs]), own, exposure)
    gap = own.mean - reference
    if prices:
        # How much a fact is worth is in doubt too. Which way it works is not.
        times_over = np.exp(ndtri(1 - RISK) * prices.error)
        low, high = (
            np.minimum(low * times_over, low / times_over),
            np.maximum(high * times_over, high / times_over),
        )
    return Losses(
        facts,
        facts.values[mine],
        costs[: len(selection.outing)],
        Sample(own.mean[:, -1], own.variance[:, -1], own.count[:, -1]),
        Sample(own.mean[:, :-2], own.variance[:, :-2], own.count[:, :-2]),
        reference[:, :-2],
        differs[:, :-2],
        gap[:, -1],
        low,
        high,
        clear & (np.abs(gap[:, -1]) > least),
        exposure,
        np.nan_to_num(gap[:, -2]),
        prices,
        timed,
    )


def priced(prices: Prices, facts: Facts, trials: Array) -> Array:
    """[N, S, Q] -> [N, S]. NaN where no fact has a price. A missing fact counts as usual."""
    parts = prices.costs(facts, np.where(np.isnan(trials), average(facts.values), trials))
    has_price = (np.isfinite(facts.values).any(0) & (prices.slopes != 0)).any(-1)
    return np.where(has_price, np.nansum(parts, -1), np.nan)


def _against_others(theirs: Sample, own: Sample, exposure: Array) -> tuple[Array, Mask, Array, Array, Mask]:
    gap = Gap.between(own, theirs)
    differs = gap.tail() < RISK
    loss = Gap(gap.value[:, -1], gap.error[:, -1], gap.freedom[:, -1])
    if np.isnan(loss.error).all() and (known := np.isfinite(loss.value).sum()) > 2:
        # One trial a side shows no noise, but it can be no more than the segments differ among themselves.
        noise = scatter(loss.value - common_factor(loss.value, exposure) * exposure)
        loss = Gap(loss.value, np.full(len(exposure), noise), np.full(len(exposure), known - 1))
        differs = np.isfinite(gap.value)
    return (
        theirs.mean,
        differs,
        loss.value - loss.reach(),
        loss.value + loss.reach(),
        discoveries(loss.tail()),
    )


def _against_best(pool: Array, own: Sample, exposure: Array, timed: bool) -> tuple[Array, Mask, Array, Array]:
    """The best of several is ahead by luck alone, so a loss has to exceed what ordinary variation gives."""
    if len(pool) < 2:
        nothing = np.full(len(exposure), np.nan)
        return np.full_like(own.mean, np.nan), np.zeros(own.mean.shape, bool), nothing, nothing
    costs = pool[..., -1]
    ranked = np.take_along_axis(pool, costs.argsort(0)[..., None], 0)
    # A clock picks out the best trial. An estimate is too rough for that, so there it is the best third.
    best = average(ranked[: 1 if timed else max(len(pool) // 3, 1)])
    best[np.isnan(best[:, -1])] = np.nan
    loss, whole = own.mean[:, -1] - best[:, -1], Sample.of(costs)
    variance = np.where(own.count[:, -1] > 2, own.variance[:, -1], whole.variance)
    error = Gap(
        loss, np.sqrt(variance / np.maximum(own.count[:, -1], 1)), np.maximum(whole.freedom, 1)
    ).reach()
    luck = (
        ndtri(1 - RISK / len(pool)) * common_factor(np.sqrt(variance), exposure) * exposure
        if timed
        else error
    )
    repeated = own.mean[:, -1] - ranked[1, :, -1]

    centred = np.nan_to_num(pool - average(pool))
    together = (centred * centred[..., -1:]).sum(0)
    sizes = np.sqrt((centred**2).sum(0))
    differs = together * np.sign(own.mean - best) > _GOES_WITH * sizes * sizes[:, -1:]
    return best, differs, np.minimum(loss - luck, repeated), loss + error
