"""Measures how much each segment of an outing loses to its reference, with an interval for each loss.

Where the performance is a time, a segment's cost is the time that it takes. Elsewhere a regression of the
performance on the facts estimates it. A loss is a difference in cost. Arrays are over N trials, S segments, Q
kinds of fact and K stages of a segment, with NaN where nothing is known. `causes` explains the losses.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import isnan
from typing import Self

import numpy as np
from scipy.special import ndtri

from assessment.answers import Estimate
from assessment.reference import People, Selection, Trials, all_trials, is_timed, sign, values
from assessment.segments import SegmentComparison
from assessment.statistics import (
    ALPHA,
    MeanDifference,
    Sample,
    benjamini_hochberg,
    lower_median,
    median_ratio,
)
from sports.catalogue import facts_of
from sports.facts import DECIMALS, Facts, Occurrence, segment_times, stacked
from sports.layout import Layout
from sports.signals import MAD_TO_SD, Array, Indexes, Mask, average, robust_sd
from sports.spec import TIME, DomainSpec

MIN_TRIALS = 3  # the fewest trials, or segments, from which a variance is estimated
_MIN_TIME = 0.0007  # of a trial's time: a smaller loss is not reported
_MIN_ESTIMATE = 0.1  # the same without a clock, in standard deviations of the performance
_LEANING = 0.15  # the p-value below which a segment's loss can be confirmed by one of its stages
_PLAIN = 2.0  # times the smallest loss that is reported
_CARRIED = 1.3  # times the loss that the clock shows in a segment: a good part of what it causes comes later
_MIN_RATED = 6  # trials with a performance that a regression needs
_DECLARED, _UNDECLARED = 1.65, 2.6  # standard errors put down to chance, by whether a better side is declared


@dataclass(frozen=True)
class Regression:
    """A linear regression of performance on facts, which gives segments a cost in sports without a clock."""

    slopes: dict[str, float]  # the change in performance for one unit of each fact, over a whole trial
    error: float  # the relative standard error of the scale that all the slopes share
    spread: float  # the standard deviation of the performance

    def fact_costs(self, facts: Facts, of: Array) -> Array:
        """Return the performance that each fact value in `of` [..., S, Q] costs, up to a constant."""
        slopes = np.array([self.slopes.get(name, np.nan) for name in facts.quantities])
        return np.asarray(
            -slopes * _merits(facts, of) / np.maximum(np.isfinite(facts.values).any(0).sum(0), 1)
        )


def _regress(facts: Facts, performance: Array, people: Indexes) -> Regression | None:
    """Return the regression of `performance` on the last trials of `facts`, or None if nothing correlates.

    Higher performance must be better, and `people` numbers the person of each trial. The method is partial
    least squares with one component, in which a fact is weighted by the part of its correlation with
    performance that chance does not explain. Ordinary least squares would be unstable with so many correlated
    facts and so few trials.
    """
    if len(performance) < _MIN_RATED or not np.ptp(performance):
        return None
    merits = _merits(facts, facts.values[-len(performance) :])
    features = average(merits - average(merits), 1)  # centred first, since a trial may lack some segments
    features -= average(features)
    sizes = np.sqrt(average(features**2))
    sizes = np.where(sizes > 1e-12, sizes, np.inf)
    features, outcome = np.nan_to_num(features / sizes), performance - performance.mean()
    correlations = (outcome @ features / len(outcome) / outcome.std()).clip(-0.999, 0.999)

    # One person's trials resemble each other, so they count for fewer (Moulton's design effect).
    members, both = np.arange(people.max() + 1)[:, None] == people, np.column_stack([features, outcome])
    per_person = members.sum(1)
    between = ((members @ both) ** 2 / per_person[:, None]).sum(0) / np.maximum((both**2).sum(0), 1e-12)
    counts = len(outcome) / (1 + (per_person @ per_person / len(outcome) - 1) * between[:-1] * between[-1])
    declared = np.array([1 if q.near is not None else q.better for q in facts.quantities.values()])
    chance = np.where(declared, _DECLARED, _UNDECLARED) / np.sqrt(np.maximum(counts - 3, 0.1))
    weights = np.sign(correlations) * np.tanh(np.maximum(np.arctanh(np.abs(correlations)) - chance, 0))
    weights *= np.array([q.cause for q in facts.quantities.values()]) & (declared * correlations >= 0)
    if not weights.any():
        return None

    composite = features @ weights
    slope = composite @ outcome / (composite @ composite)
    explained = slope**2 * composite.var() / outcome.var()
    error = np.sqrt(max(1 - explained, 0) / explained / max(counts[weights != 0].min() - 2, 1))
    slopes = zip(facts.quantities, (slope * weights / sizes).tolist(), strict=True)
    return Regression({name: each for name, each in slopes if each}, float(error), float(outcome.std()))


def _merits(facts: Facts, of: Array) -> Array:
    """Return the fact values `of`. One that has an ideal value becomes minus its distance from that."""
    targets = np.array([np.nan if q.near is None else q.near for q in facts.quantities.values()])
    return np.where(np.isnan(targets), of, -np.abs(of - targets))


@dataclass(frozen=True)
class Costs:
    """The time that each trial spent in each segment, or the performance that it is estimated to lose there.

    This is called the segment's cost. It is known only up to a constant for each segment, so only differences
    between trials are meaningful.
    """

    facts: Facts
    shown: Array  # [N, S]: the cost that accrues within each segment
    stages: Array  # [N, S, K]: the cost that each stage causes, even if it accrues in a later segment
    sizes: Array  # [S]: each segment's share of a whole trial's cost
    sensitivity: Array  # [S]: each segment's share of the loss of someone who is weaker all round
    min_loss: float  # the smallest loss that is reported
    timed: bool = False
    regression: Regression | None = None
    residuals: Array | None = None  # [N, S, Q]: standard deviations above what trials of the same level show


def find_costs(
    spec: DomainSpec,
    layout: Layout,
    trials: Trials,
    rated: People,
    regression: Regression | None = None,
    *,
    with_facts: bool = True,
) -> Costs:
    """Return the cost of each segment of the trials, from the clock or else from a regression.

    If a regression is needed and none is given, it is fitted to the `rated` trials, whose rows follow the
    others'. With `with_facts` false, facts that the costs do not need may be left out, which is quicker.
    """
    channels = stacked([trial.aligned for trial in (*trials, *all_trials(rated))])
    has_clock = is_timed(spec) and TIME in channels
    facts = facts_of(spec).read(spec, layout, channels, times_only=has_clock and not with_facts)
    if has_clock:
        times = segment_times(layout, channels[TIME])
        shown, sizes = -sign(spec) * times, np.nan_to_num(average(times))
        stages, sensitivity = facts.attribution() if facts.attribution else (shown[..., None], sizes)
        min_loss = max(
            _MIN_TIME * sizes.sum(),
            facts.quantities[TIME].min_reported_difference if TIME in facts.quantities else 0,
        )
        return Costs(facts, shown, stages, _shares(sizes), _shares(sensitivity), min_loss, timed=True)

    performance = sign(spec) * np.array(values(spec, all_trials(rated)))
    people = np.repeat(np.arange(len(rated)), [len(own) for own in rated.values()])
    if (regression := regression or _regress(facts, performance, people)) is None:
        even, unknown = _shares(np.ones(len(layout.segments))), np.full(facts.values.shape[:2], np.nan)
        return Costs(facts, unknown, unknown[..., None], even, even, 0)
    # A fact that one trial lacks counts as usual.
    parts = regression.fact_costs(
        facts, np.where(np.isnan(facts.values), average(facts.values), facts.values)
    )
    shown = np.where(np.isfinite(parts).any(-1), np.nansum(parts, -1), np.nan)
    level = np.nansum(shown, 1)
    sizes, left = _shares(_by_level(shown, level)[0]), _by_level(facts.values, level)[1]
    residuals = left / np.maximum(np.sqrt(average(left**2)), 1e-12)
    min_loss = _MIN_ESTIMATE * regression.spread
    return Costs(facts, shown, shown[..., None], sizes, sizes, min_loss, False, regression, residuals)


def _by_level(columns: Array, level: Array) -> tuple[Array, Array]:
    """Regress each column on the trials' total cost, `level`, and return the slopes and the residuals."""
    centred, level = columns - average(columns), (level - level.mean()).reshape(-1, *[1] * (columns.ndim - 1))
    slopes = average(centred * level) / max(level.var(), 1e-18)
    return slopes, centred - slopes * level


def _shares(sizes: Array) -> Array:
    sizes = np.fmax(sizes, 1e-9)
    return np.asarray(sizes / sizes.sum())


@dataclass(frozen=True)
class Estimates:
    """A value for each segment, with its 90% interval and whether it is beyond noise."""

    value: Array
    low: Array
    high: Array
    clear: Mask

    def at(self, segment: int) -> Estimate | None:
        value, low, high = (
            round(float(each[segment]), DECIMALS) for each in (self.value, self.low, self.high)
        )
        return None if isnan(value + low + high) else Estimate(value=value, low=low, high=high)

    def reported(self, costs: Costs) -> Self:
        """Return the estimates as a debrief reports them.

        If the costs come from a regression, the intervals are widened by its error. A loss that is too small
        to report is never marked `clear`.
        """
        error = costs.regression.error if costs.regression else 0
        ends = np.array([self.low, self.high])[..., None] * np.exp(ndtri([ALPHA, 1 - ALPHA]) * error)
        clear = self.clear & (np.abs(self.value) > costs.min_loss)
        return replace(self, low=ends[0].min(-1), high=ends[1].max(-1), clear=clear)


@dataclass(frozen=True)
class Losses:
    """The time or performance that an outing loses to its reference in each segment.

    Each loss is given twice. A slow exit from a corner is `caused` in that corner, but much of it is `shown`
    on the straight that follows.
    """

    trials: Trials  # the outing's, and then the reference's
    costs: Costs  # with a row for each of those
    used: list[int]  # the rows of the trials that are reviewed
    compared: SegmentComparison
    shown: Estimates  # the loss that accrues within each segment
    caused: Estimates  # the loss that each segment causes, wherever it accrues
    stages: Array  # [S, K]: the caused loss by stage
    best_rows: Indexes | None  # [M, S], against their own best: each segment's best trials, the best first
    ahead: bool  # whether the person leads in most segments, so that `caused` is relative to that lead
    closed: bool  # whether the first segment follows the last

    @cached_property
    def stage_of(self) -> Indexes:
        """[Q]: for each fact, the part of a segment (entry, apex or exit) whose lost time it can explain."""
        return np.array([quantity.stage for quantity in self.compared.quantities.values()])

    @cached_property
    def occurrences(self) -> dict[int, Occurrence]:
        """The person's incident (a loss of control, such as a slide) in each segment that has one."""
        own, reference = self.compared.own_trials, self.compared.reference_trials
        # The scatter about each side's median, which the incidents themselves hardly widen.
        residuals = np.concatenate([side - lower_median(side) for side in (own, reference)])
        scatter = MAD_TO_SD * np.nan_to_num(lower_median(np.abs(residuals)))
        return self.costs.facts.occurrences(
            own, self.compared.own.mean, self.compared.reference.mean, scatter
        )

    @cached_property
    def carried_into(self) -> dict[int, int]:
        """The segments whose loss runs on into the next segment, each mapped to that next segment's index.

        For example, a slow exit from a corner goes on losing time down the straight that follows it.
        """
        shown, least = self.shown.value, self.costs.min_loss
        later = (self.caused.value > np.maximum(_CARRIED * shown, least)) & (np.roll(shown, -1) > least)
        later[-1] &= self.closed
        segments = np.flatnonzero(later).tolist() if self.costs.facts.attribution else []
        return {segment: (segment + 1) % len(shown) for segment in segments}

    @cached_property
    def held_back(self) -> dict[int, int]:
        """Maps each segment where advice to go faster is withheld to the segment whose incident is why.

        Advice is withheld in a segment with an incident, such as a slide, even if it is only suspected. It is
        also withheld in a corner that runs into or out of one with a confirmed incident, and in the corner
        that such an incident's loss is carried into, where the driver may still be recovering. A suspected
        incident does not affect its neighbours, because slowing for the next corner can itself look like one.
        """
        named = {segment for segment, each in self.occurrences.items() if not each.incident.suspected}
        linked = (way for pair in self.costs.facts.linked for way in (pair, pair[::-1]))
        pairs = (*linked, *self.carried_into.items())
        return {here: there for there, here in pairs if there in named} | {n: n for n in self.occurrences}

    @cached_property
    def spreads(self) -> Array:
        """[S]: how much the person varies from trial to trial in each segment, as a standard deviation.

        It is that of the segment's time over the reviewed trials. In a sport that is not timed, it is that of
        the segment's estimated effect on performance.
        """
        return deviations(self.costs.shown[self.used])

    @cached_property
    def typical(self) -> Mask:
        """[S, Q]: True where at least half of the person's trials and half of the reference's have the fact.

        If most of the reference's laps only lift in a corner, the braking of the few others is not to be
        copied.
        """
        own, theirs = self.compared.own.count, self.compared.reference.count
        return np.asarray((2 * own >= own.max(1)[:, None]) & (2 * theirs >= theirs.max(1)[:, None]))

    @cached_property
    def excess(self) -> Array:
        """The loss that each segment causes, minus what someone equally weak everywhere would lose there."""
        value, sensitivity = self.caused.value, self.costs.sensitivity
        return value - sensitivity * (
            median_ratio(value, sensitivity) if self.costs.timed else np.nansum(value)
        )

    @cached_property
    def unusual(self) -> Array | None:
        """[S, Q]: how far each fact is from that of people of the same level, in standard deviations.

        It is positive in the direction in which the person differs from the reference. It is None with a
        clock.
        """
        residuals, side = self.costs.residuals, np.sign(self.compared.difference.value)
        return None if residuals is None else average(residuals[self.used]) * side


def deviations(trials: Array) -> Array:
    """Return the standard deviations over the trials, with NaN where under two values are known."""
    count = np.isfinite(trials).sum(0)
    variances = average((trials - average(trials)) ** 2) * count / np.maximum(count - 1, 1)
    return np.where(count < 2, np.nan, np.sqrt(variances))


def find_losses(spec: DomainSpec, layout: Layout, selection: Selection) -> Losses:
    """Return the losses of the selection's reviewed trials to its reference."""
    references = all_trials(selection.reference)
    trials = list({trial.id: trial for trial in (*selection.outing, *references)}.values())
    rows = {trial.id: row for row, trial in enumerate(trials)}
    mine, theirs = [rows[t.id] for t in selection.used], np.array([rows[t.id] for t in references])
    costs = find_costs(spec, layout, trials, selection.rated)
    facts, total, lead, best_rows = costs.facts, costs.stages.sum(-1), 0.0, None

    if selection.against == "best":
        # Facts come from each segment's best third, because one trial mostly shows its sensors' noise.
        best_rows = theirs[total[theirs].argsort(0)[: max(len(theirs) // 3, 1)]]
        segments, comparable = np.arange(total.shape[1]), np.isfinite(total[theirs]).sum(0) > 1
        best = np.where(comparable[:, None], facts.values[best_rows, segments], np.nan)
        compared = SegmentComparison(spec, facts, facts.values[mine], best)
        stages = Sample.of(costs.stages[mine]).mean - average(costs.stages[best_rows, segments])
        caused = _to_best(total[mine], total[theirs], costs, len(best_rows))
        shown = _to_best(costs.shown[mine], costs.shown[theirs], costs, 1 if costs.timed else len(best_rows))
        if len(earlier := theirs[theirs >= len(selection.outing)]):
            # Only a decline since the last outing, beyond what the day did to every segment, is proven.
            since = _to_trials(costs, mine, earlier, net=True)
            shown, caused = (
                replace(best, clear=decline.clear & (decline.value > 0))
                for best, decline in zip((shown, caused), since[:2], strict=True)
            )
    else:
        compared = SegmentComparison(spec, facts, facts.values[mine], facts.values[theirs])
        shown, caused, stages, lead = _to_trials(costs, mine, theirs)
    ahead = bool(lead < -costs.min_loss)
    shown, caused = shown.reported(costs), caused.reported(costs)
    return Losses(trials, costs, mine, compared, shown, caused, stages, best_rows, ahead, layout.closed)


def _to_trials(
    costs: Costs, mine: list[int], theirs: Indexes, net: bool = False
) -> tuple[Estimates, Estimates, Array, float]:
    """Return how much the trials in rows `mine` of `costs` lose to those in rows `theirs`, by segment.

    The four results are the loss that accrues in each segment, the loss that each causes, the latter split by
    stage, and the overall gap that was subtracted. If the trials `mine` are better overall, their overall
    advantage is subtracted from the caused losses, so that weaker segments stand out. With `net`, the overall
    gap is subtracted from both kinds of loss, whichever side is better.
    """
    table = np.dstack([costs.shown, costs.stages.sum(-1), costs.stages])
    gaps = MeanDifference.between(Sample.of(table[mine]), Sample.of(table[theirs]))
    shown, caused, stages = gaps.column(0), gaps.column(1), gaps.column(slice(2, None))
    overall = median_ratio(caused.value, costs.sensitivity) * costs.timed
    lead = overall if net else min(overall + np.sqrt(np.nansum(caused.margin() ** 2)) / 2, 0)
    caused = replace(caused, value=caused.value - lead * costs.sensitivity)
    shown = replace(shown, value=shown.value - net * lead * costs.sensitivity)
    tested = _tested(caused, costs.sensitivity, stages)
    on_the_clock = _tested(shown, np.maximum(costs.sensitivity, costs.sizes))
    # A large fault that comes and goes is too variable for the test, but its interval's low end shows it.
    # Where the clock already shows a clear loss, that end need only rule out that all of it was inherited.
    needed = np.where(on_the_clock.clear & (on_the_clock.value > 0), 0, _PLAIN * costs.min_loss)
    tested = replace(tested, clear=tested.clear | (costs.timed & (tested.low > needed)))
    return on_the_clock, tested, stages.value, lead


def _tested(gap: MeanDifference, sensitivity: Array, stages: MeanDifference | None = None) -> Estimates:
    """Return each segment's gap with its interval, and whether it is significant by Benjamini-Hochberg.

    If the gaps of the segments' `stages` are given, a significant stage can confirm a nearly significant
    segment.
    """
    if np.isnan(gap.error).all() and (known := np.isfinite(gap.value).sum()) >= MIN_TRIALS:
        # One trial a side shows no noise, but it can be no more than the segments differ among themselves.
        # Where there is more to lose there is more noise, so flat-out kinks must not set it for the corners.
        excess = gap.value - median_ratio(gap.value, sensitivity) * sensitivity
        in_proportion = MAD_TO_SD * median_ratio(np.abs(excess), sensitivity) * sensitivity
        noise = np.maximum(robust_sd(excess), in_proportion)
        gap = MeanDifference(gap.value, noise, np.full(len(sensitivity), known - 1))
    margin, p_values = gap.margin(), gap.p_value()
    if stages and (count := stages.value.shape[1]) > 1:
        # A fault often stands out in one stage before it does in their sum. Each test gets half of the risk.
        same_way = stages.value * gap.value[:, None] > 0
        plainest = np.where(same_way, np.nan_to_num(stages.p_value(), nan=1), 1).min(1)
        p_values = np.where(p_values < _LEANING, 2 * np.minimum(p_values, plainest * count), p_values)
    return Estimates(gap.value, gap.value - margin, gap.value + margin, benjamini_hochberg(p_values))


def _to_best(used: Array, pool: Array, costs: Costs, count: int) -> Estimates:
    """Return how much the person's usual trial loses to their own best trials in each segment.

    The loss is the mean of the costs `used` [N, S], minus the mean of the segment's `count` lowest costs in
    `pool` [M, S].

    The best of several trials is ahead by luck alone, so no loss is marked clear. The interval's low end is
    reduced by the advantage that luck would give at the person's ordinary variation.
    """
    own, whole, sensitivity = Sample.of(used), Sample.of(pool), costs.sensitivity
    value = np.where(whole.count > 1, own.mean - average(np.sort(pool, 0)[:count]), np.nan)
    deviation = np.sqrt(np.where(own.count >= MIN_TRIALS, own.variance, whole.variance))
    margin = MeanDifference(
        value, deviation / np.sqrt(np.maximum(own.count, 1)), np.maximum(whole.df, 1)
    ).margin()
    # A straight causes little, but its time still varies.
    ordinary = np.maximum(
        *(median_ratio(deviation, shares) * shares for shares in (sensitivity, costs.sizes))
    )
    luck = ordinary * ndtri(1 - count / 2 / max(len(pool), 2))
    low = np.minimum(np.maximum(value - margin - luck, 0), value)
    return Estimates(value, low, value + margin, np.zeros(len(value), bool))
