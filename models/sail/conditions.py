"""Estimates what changes trials besides skill: declared conditions, and day effects that slow everyone.

Training removes both first, and stores them with each context as `Effects`. After training, `estimate_day`
works from each trial's departure, which is its performance minus the model's prediction for that participant.
The result is stored beside the frozen model, and a fit subtracts it through a `Timeline`.

    departure[i, t] = day[t] + error of the prediction[i] + noise
    day[t]          = 0 with probability 1 - ADVERSE_PRIOR, and otherwise minus a half-Cauchy variable

The prior is one-sided because conditions slow everyone, whereas a class can improve together. A spell is a
part of a day in which the effect is constant, and a day has several if a track dries. Trials are read in
order of time and each estimate records when it became known, so a later trial never changes what was known
earlier. An "unknown value" is a declared value, such as `surface=wet`, whose effect training did not
estimate.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import groupby
from math import inf, log, log1p, nan, pi

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from models.cohort import Design, Trials
from models.sail.features import MAD, TINY, average, group_means

Array = NDArray[np.float64]
Indices = NDArray[np.int64]

NO_CONDITION = -1
QUORUM = 3
"""The fewest participants with a known baseline from whom a day effect is estimated.

With fewer, the effect is confounded with those people's own good or bad day.
"""
BASELINE_TRIALS = 3
"""For a participant with no earlier trials, how many of the day's first trials serve as their baseline."""
ADVERSE_PRIOR = 0.1
"""The prior probability that undeclared conditions are bad."""
MIN_ODDS = 4.0
"""The posterior odds of a day effect above which it is subtracted. Below them the effect is exactly 0."""
ORDINARY_VARIATION = 0.05
"""The standard deviation of everyone's common shift on ordinary days, relative to that between people."""
ROUND, HORIZON = 30 / 1440, 90 / 1440
"""In days: the longest round of trials in `_spells`, and how far an estimate applies beyond its trials."""


@dataclass(frozen=True)
class DayEffect:
    """The S successive estimates of the day effect in one context on one day, in the order they were made.

    A later estimate overrides an earlier one. An estimate with an infinite `start` is the effect of a
    declared value that training never met, and is kept for later days.
    """

    known: Tensor  # [S], the time of the last trial that the estimate uses, in days
    start: Tensor  # [S], the estimate applies to trials from this time until `end`
    end: Tensor  # [S]
    condition: Tensor  # [S], the column of the unknown value that it applies to, or NO_CONDITION
    variance: Tensor  # [S], the error that subtracting it adds, as a multiple of one trial's variance
    values: Tensor  # [S, T * D + M], on the trajectory and then on the transformed metrics

    @cached_property
    def latest_first(self) -> list[tuple[float, float, float, int, "TrialShift"]]:
        """The estimates as (known, start, end, condition, shift) tuples, latest first, for fast lookup."""
        shifts = (
            TrialShift(*pair, witnessed=True)
            for pair in zip(self.values, self.variance.tolist(), strict=True)
        )
        columns = self.known, self.start, self.end, self.condition
        return list(zip(*(column.tolist() for column in columns), shifts, strict=True))[::-1]


@dataclass(frozen=True)
class TrialShift:
    """The day effect on one trial, which a fit subtracts from the trial's trajectory and metrics."""

    values: Tensor  # [T * D + M]
    variance: float  # the error that subtracting it adds, as a multiple of one trial's variance
    witnessed: bool  # it was measured from people there at the time, and not carried over from another day


@dataclass(frozen=True)
class Timeline:
    """Looks up the day effect on a trial in one context, using only the estimates known by the time `now`."""

    days: Mapping[int, DayEffect]
    now: float = inf

    @cached_property
    def lasting(self) -> dict[int, tuple[int, TrialShift]]:
        """The effects of declared values that training never met, which later days reuse.

        It maps the value's column to the first day on which its effect was estimated, and that effect.
        """
        found: dict[int, tuple[int, TrialShift]] = {}
        for day, effect in sorted(self.days.items(), reverse=True):
            for known, start, _, condition, shift in reversed(effect.latest_first):
                if start == inf and known <= self.now:
                    found[condition] = day, replace(shift, witnessed=False)
        return found

    def shift(self, time: float, condition: int) -> TrialShift | None:
        """Return the day effect on a trial made at `time`, or None if there is none.

        `condition` is the column of the trial's declared value that training never met, or NO_CONDITION.
        """
        if effect := self.days.get(int(time // 1)):
            for known, start, end, under, shift in effect.latest_first:
                if known <= self.now and start <= time <= end and under == condition:
                    return shift
        if condition == NO_CONDITION or condition not in self.lasting:
            return None
        first_day, shift = self.lasting[condition]
        return shift if first_day <= time else None


@dataclass(frozen=True)
class Departures:
    """The input for estimating a day effect: one day's N trials, as actual minus expected performance.

    The trials are in order of time, and all variances are in the same units as `performance`.
    """

    time: Array  # [N]
    person: Indices  # [N]
    condition: Indices  # [N], the declared value that training never met, or NO_CONDITION
    performance: Array  # [N], actual minus expected. NaN if the participant has no baseline
    uncertainty: Array  # [N], the variance of the participant's expected level
    shared: Array  # [N], the error variance of the context's difficulty, which is common to everyone
    newcomer: NDArray[np.bool_]  # [N], the participant's baseline is their first trials that day
    doubtful: NDArray[np.bool_]  # [N], a newcomer's trial so poor that it may be put down to conditions
    noise: float  # the variance of one trial
    spread: float  # the standard deviation between people


@dataclass(frozen=True)
class SpellEstimate:
    """One estimate of a day effect, before `day_effect_from` turns it into a row of `DayEffect`.

    It holds the trials and weights that give the effect, and not yet the effect on trajectories and metrics.
    """

    known: float
    start: float
    end: float
    condition: int
    pool: "PooledDeparture | None"  # None if the estimate is that conditions were ordinary


@dataclass(frozen=True, eq=False)
class PooledDeparture:
    """A robust mean, over participants, of how far some trials' performance departed from expectation.

    Participants are weighted as under Student's t with 4 degrees of freedom, so no one of them dominates.
    """

    rows: list[int]
    weights: Array  # of those rows
    people: int
    mean: float
    error: float  # the standard error of the mean
    added: float  # the variance that subtracting the mean adds, which becomes `DayEffect.variance`
    fallen: Indices  # the participants who fell far below the others, on more than one trial

    @staticmethod
    def of(departures: Departures, rows: list[int]) -> "PooledDeparture":
        people, person, counts = np.unique(departures.person[rows], return_inverse=True, return_counts=True)
        means = np.bincount(person, departures.performance[rows]) / counts
        variances = (np.bincount(person, departures.uncertainty[rows]) + departures.noise) / counts
        middle = np.median(means)
        # Bad conditions cost some people more than others, so any excess variance between people is added.
        excess_variance = max((MAD * np.median(np.abs(means - middle))) ** 2 - np.median(variances), 0.0)
        variances += excess_variance
        z_scores = (means - middle) / np.sqrt(variances)
        weights = 5 / (4 + z_scores**2) / variances
        mean = float(weights @ means / weights.sum())
        error = 1 / weights.sum() + departures.shared[rows].mean()
        error += (ORDINARY_VARIATION * departures.spread) ** 2
        added = (excess_variance + error + min((mean / 10) ** 2, departures.noise)) / departures.noise
        fallen = people[(z_scores < -4) & (counts > 1)]
        return PooledDeparture(rows, (weights / counts)[person], len(counts), mean, error**0.5, added, fallen)

    def odds_of_effect(self, expected: float, spread: float, two_sided: bool) -> float:
        """Return the log posterior odds that the common departure is other than `expected`."""
        if self.mean >= expected and not two_sided:
            return -inf
        size, freedom = self.mean - expected, self.people + QUORUM
        slab = 2 / (pi * spread * (1 + (size / spread) ** 2))
        against_neutral = (freedom + 1) / 2 * log1p((size / self.error) ** 2 / freedom)
        prior = ADVERSE_PRIOR / (1 - ADVERSE_PRIOR)
        return log(prior * slab * self.error * (2 * pi) ** 0.5) + against_neutral

    def agrees_with(self, other: "PooledDeparture") -> bool:
        return (self.mean - other.mean) ** 2 < 2**2 * (self.error**2 + other.error**2)


def estimate_day(departures: Departures, lasting: Mapping[int, float]) -> list[SpellEstimate]:
    """Return the successive estimates of one day's effect, in order of time. An ordinary day has none.

    `lasting` maps the column of a declared value that training never met to its effect on performance, as
    estimated on an earlier day.
    """
    found: list[SpellEstimate] = []
    for condition in np.unique(departures.condition).tolist():
        expected = 0.0 if condition == NO_CONDITION else lasting.get(condition)
        found += _estimates(departures, condition, expected)
    return sorted(found, key=lambda estimate: estimate.known)


def final_spells(departures: Departures) -> Iterator[tuple[PooledDeparture, list[int]]]:
    """Yield each of a day's effects as finally estimated, with the indices of the trials that it covers."""
    latest_first = estimate_day(departures, {})[::-1]

    def pool_of(row: int) -> PooledDeparture | None:
        time, condition = departures.time[row], departures.condition[row]
        return next(
            (e.pool for e in latest_first if e.start <= time <= e.end and e.condition == condition), None
        )

    for pool, rows in groupby(range(len(departures.time)), pool_of):
        if pool:
            yield pool, list(rows)


def _estimates(departures: Departures, condition: int, expected: float | None) -> Iterator[SpellEstimate]:
    """Yield successive estimates of the day effect on the trials whose unknown declared value is `condition`.

    `expected` is the effect under the null hypothesis, or None for a value that has never been estimated.
    Every estimate makes the service refit those who were there, so one is yielded only for a material change.
    """
    time, own = departures.time, departures.condition == condition
    evidence = own & np.isfinite(departures.performance)
    # A newcomer's baseline is from the same day, so newcomers count only until QUORUM others have arrived.
    established = evidence & ~departures.newcomer
    arrivals = np.sort(time[established][np.unique(departures.person[established], return_index=True)[1]])
    quorum_time = arrivals[QUORUM - 1] if len(arrivals) >= QUORUM else inf
    evidence = established | (evidence & (time < quorum_time) & (expected is not None))
    two_sided = expected is None or expected < -departures.spread  # a wet day may be less wet than the first
    last: SpellEstimate | None = None
    for now, pool in _spells(departures, own, evidence):
        has_effect = expected is None or pool.odds_of_effect(expected, departures.spread, two_sided) > log(
            MIN_ODDS
        )
        rows = np.array(pool.rows)
        if has_effect:  # it began with the first trial that shows it
            performance = departures.performance[rows]
            shown = rows[np.abs(performance - pool.mean) <= np.abs(performance - (expected or 0.0))]
            rows = shown if len(shown) else rows
        earlier = time[evidence & (time < time[rows[0]])]
        start = max(time[rows[0]] - HORIZON, np.nextafter(earlier.max(initial=-inf), inf))
        end = time[pool.rows[-1]] + HORIZON
        has_changed = has_effect
        if last and last.pool:
            has_changed = not has_effect or start != last.start or end > last.end + ROUND
            has_changed |= (
                abs(pool.mean - last.pool.mean) > pool.error / 2 or pool.people >= 1.5 * last.pool.people
            )
        elif not has_effect and quorum_time <= time[pool.rows[-1]] and now <= end:
            # Others show that conditions are ordinary, so a zero effect is recorded for a poor trial made
            # now, which makes a fit take it for skill. Earlier trials are not covered.
            poor = departures.doubtful | np.isin(departures.person, pool.fallen)
            if (own & poor & (time == now)).any():
                yield SpellEstimate(now, now, now, condition, None)
        if has_changed:
            yield (last := SpellEstimate(now, start, end, condition, pool if has_effect else None))
            if expected is None:
                so_far = np.flatnonzero(evidence & (time <= now)).tolist()
                yield SpellEstimate(now, inf, inf, condition, PooledDeparture.of(departures, so_far))


def _spells(
    departures: Departures, chosen: NDArray[np.bool_], evidence: NDArray[np.bool_]
) -> Iterator[tuple[float, PooledDeparture]]:
    """Yield the time of each `chosen` trial, with the pooled departure of the spell that is then under way.

    A spell is a stretch of constant conditions, and is yielded only once it has QUORUM people. Trials marked
    as `evidence` are grouped into rounds, such as one lap of a race: a round with a quorum ends when someone
    repeats or ROUND has passed. A round joins the spell before it if their means agree, and otherwise begins
    a new one.
    """
    time, person = departures.time.tolist(), departures.person.tolist()
    spell: PooledDeparture | None = None
    current: PooledDeparture | None = None
    rows: list[int] = []
    for now, group in groupby(np.flatnonzero(chosen).tolist(), time.__getitem__):
        if arrived := [row for row in group if evidence[row]]:
            present = {person[row] for row in rows}
            repeats = not present.isdisjoint(person[row] for row in arrived)
            if len(present) >= QUORUM and (repeats or now - time[rows[0]] > ROUND):
                spell, rows = current, []
            rows = rows + arrived
            current = PooledDeparture.of(departures, rows)
            if spell and current.agrees_with(spell):
                current = PooledDeparture.of(departures, spell.rows + rows)
        if current and current.people >= QUORUM:
            yield now, current


def day_effect_from(
    estimates: list[SpellEstimate], values: Tensor, lasting: Mapping[int, TrialShift], day: int
) -> DayEffect:
    """Return the `DayEffect` to store, by averaging the trials' residuals with each estimate's weights.

    `values` [N, T * D + M] are the residuals of the trajectories and metrics. The `lasting` effects from
    earlier days that these trials rely on are copied in, so that the stored row changes when they do.
    """
    neutral = TrialShift(torch.zeros(values.shape[1]), 0.0, witnessed=True)
    estimates = [SpellEstimate(day, inf, inf, condition, None) for condition in sorted(lasting)] + estimates
    shifts = [
        TrialShift(average(values[pool.rows], torch.from_numpy(pool.weights)).nan_to_num(), pool.added, True)
        if (pool := estimate.pool)
        else lasting.get(estimate.condition, neutral)
        for estimate in estimates
    ]
    times = torch.tensor([[e.known, e.start, e.end] for e in estimates], dtype=torch.float64)
    return DayEffect(
        known=times[:, 0],
        start=times[:, 1],
        end=times[:, 2],
        condition=torch.tensor([estimate.condition for estimate in estimates]),
        variance=torch.tensor([shift.variance for shift in shifts], dtype=torch.float64),
        values=torch.stack([shift.values for shift in shifts]),
    )


PAST = 16
"""How many of a person's latest earlier trials form their baseline, when training looks for day effects."""
MAX_MOMENTS = 200
"""Training rounds a day's trial times to about this many distinct values, to bound the search for spells."""
BETWEEN_PEOPLE = 4.0
"""The assumed ratio of the variance between people to the variance between one person's trials."""


@dataclass(frozen=True)
class Effects:
    """The E effects that training estimates, one per row: those of declared conditions, and day effects.

    A day effect's row is called a spell, and applies to the trials from its `start` to its `end`.
    """

    column: Tensor  # [E], of `Trials.conditions`, or -1 for a spell
    centre: Tensor  # [E], the value at which a condition has no effect
    scale: Tensor  # [E]
    implied: Tensor  # [E, J], the value imputed for a trial that omits the condition, given its weather
    start: Tensor  # [E], the day of the first trial that it was learned from
    end: Tensor  # [E]
    variance: Tensor  # [E], the error that subtracting it adds, as a multiple of one trial's variance
    values: Tensor  # [E, T * D + M], on the trajectory and then on the transformed metrics

    def __len__(self) -> int:
        return len(self.column)

    def __getitem__(self, rows: Tensor) -> "Effects":
        return Effects(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __add__(self, other: "Effects") -> "Effects":
        return Effects(*(torch.cat([getattr(self, f.name), getattr(other, f.name)]) for f in fields(self)))

    def design(self, conditions: Tensor, days: Tensor) -> Tensor:
        """Return the design matrix [N, E]: how much of each effect each trial has."""
        declared = torch.nn.functional.pad(conditions, (0, 1))[:, self.column]
        declared = ((declared - self.centre) / self.scale).clamp(-5, 5)
        declared = declared.where(~declared.isnan(), conditions.nan_to_num() @ self.implied.T)
        during = (self.start <= days[:, None]) & (days[:, None] <= self.end)
        return torch.where(self.column < 0, during.double(), declared)

    def among_people(self, noise: float) -> "Effects":
        """Return the effects with variance added for how they differ between people, by about a tenth.

        The added variance is at most that of one trial, `noise`.
        """
        interaction = (self.values[:, -1].double() / 10) ** 2 / noise
        return replace(self, variance=self.variance + interaction.nan_to_num().clamp_max(1))


def usual_values(conditions: Tensor, first: Tensor) -> Tensor:
    """Return a mask [J] of the value that is assumed for each categorical condition if a trial omits it.

    It is the value that most trials declare or, if over a fifth declare none, the spec's first listed value.
    """
    undeclared = conditions.isnan().double().mean(0) > 1 / 5
    return torch.where(undeclared, first == 1, conditions.nan_to_num().mean(0) > 1 / 2) & ~first.isnan()


def candidates(conditions: Tensor, days: Tensor, design: Design, usual: Tensor) -> Effects:
    """Return an `Effects` with a row to estimate for each column of `conditions` that varies.

    The `usual` values [J] are the baseline, and get no row. The rows' values are still empty.
    """
    numeric = design.first_values.isnan()
    centre = conditions.nanmedian(0).values.where(numeric, 0)
    spread = (conditions - centre).square().nanmean(0).sqrt()
    (column,) = ((spread > 0) & ~usual).nonzero(as_tuple=True)
    start = days[:, None].where((conditions - centre).nan_to_num() != 0, torch.inf).amin(0)[column]
    centre, scale = centre[column], spread.where(numeric, 1)[column]
    # In unusual weather, an omitted condition (tyres, say) is imputed from the other trials in that weather.
    amounts, weather = (conditions[:, column] - centre).T / scale[:, None], conditions.nan_to_num()
    implied = amounts.nan_to_num() @ weather / ((~amounts.isnan()).double() @ weather)
    implied = implied.nan_to_num().where(design.main & ~usual, 0)
    return Effects(column, centre, scale, implied, start, start, 0 * start, torch.zeros(len(column), 0))


def contrasts(design: Tensor, person: Tensor) -> Tensor:
    """Return the generalised least squares weights [N, E] for a `design` matrix with random person effects.

    Comparisons within a person get more weight than comparisons between people.
    """
    _, row, counts = person.unique(return_inverse=True, return_counts=True)
    means, _ = group_means(design, row, len(counts), torch.ones(len(row)))
    share = 1 / (1 + BETWEEN_PEOPLE * counts.double())
    weights: Tensor = design - means[row] + (share[:, None] * (means - average(means, share * counts)))[row]
    return weights


def identified(gram: Tensor) -> Tensor:
    """Return a mask [E] of the effects that have enough data to estimate, given their Gram matrix.

    The minimum is the information in one person's two trials, one with the condition and one without.
    """
    return gram.diagonal() >= 1 / 2


def with_day_effects(conditions: Effects, values: Tensor, trials: Trials, person: Tensor) -> Effects:
    """Find the day effects in one context's training trials, and return `conditions` with a row for each.

    There is no model yet, so a person's expected performance is the median of their earlier trials here. The
    last column of `values` [N, X] is performance. All effects are subtracted from `values` in place.
    """
    design = conditions.design(trials.conditions, trials.days).float()
    values.addmm_(design, conditions.values, alpha=-1)
    declared, performance = design @ conditions.values[:, -1], values[:, -1]
    order = [row for row in trials.days.argsort(stable=True).tolist() if performance[row].isfinite()]
    when, who = trials.days.tolist(), person.tolist()
    noise = max(_noise(performance.tolist(), who, order), TINY)
    spread, found = (BETWEEN_PEOPLE * noise) ** 0.5, conditions.among_people(noise)
    pasts = defaultdict[int, list[int]](list)
    for _, group in groupby(order, key=lambda row: when[row] // 1):
        rows = list(group)
        newcomers = {who[row] for row in rows if not pasts[who[row]]}
        baselines = {one: pasts[one][-PAST:] for one in {who[row] for row in rows}}
        for row in rows:
            pasts[who[row]].append(row)
        baselines |= {one: pasts[one][:BASELINE_TRIALS] for one in newcomers}
        if len(baselines) < QUORUM:
            continue
        usual = {one: float(performance[own].quantile(0.5)) for one, own in baselines.items()}
        expected = [nan if row in baselines[who[row]] else usual[who[row]] for row in rows]
        time = trials.days[rows].cpu().numpy()
        moments = time[:: len(rows) // MAX_MOMENTS + 1]
        departures = Departures(
            time=moments[np.searchsorted(moments, time, side="right") - 1],
            person=person[rows].cpu().numpy(),
            # A large declared effect was estimated from these same trials, so the remainder may have either
            # sign. Marking the trials as an unknown value (0) turns off the prior.
            condition=np.full(len(rows), 0 if declared[rows].median() < -spread else NO_CONDITION),
            performance=performance[rows].double().cpu().numpy() - expected,
            uncertainty=np.array([noise / len(baselines[who[row]]) for row in rows]),
            shared=np.zeros(len(rows)),
            newcomer=np.array([who[row] in newcomers for row in rows]),
            doubtful=np.zeros(len(rows), bool),
            noise=noise,
            spread=spread,
        )
        spells = []
        for pool, covered in final_spells(departures):
            evidence = [rows[index] for index in pool.rows]
            means = {one: values[baselines[one]].nanmean(0) for one in {who[row] for row in evidence}}
            missed = values[evidence] - torch.stack([means[who[row]] for row in evidence])
            effect = average(missed, missed.new_tensor(pool.weights)).nan_to_num()
            spells.append(([rows[index] for index in covered], pool.added, effect))
        for covered, added, effect in spells:
            values[covered] -= effect
            centre, scale, start, end, variance = trials.days.new_tensor(
                [[0, 1, when[covered[0]], when[covered[-1]], added]]
            ).T
            column, implied = person.new_tensor([-1]), torch.zeros_like(trials.conditions[:1])
            found += Effects(column, centre, scale, implied, start, end, variance, effect[None])
    return found


def _noise(performance: list[float], who: list[int], order: list[int]) -> float:
    """Return a robust estimate of trial variance, from the differences between a person's successive trials.

    Successive trials mostly share their conditions, so day effects barely inflate it.
    """
    last: dict[int, float] = {}
    steps = []
    for row in order:
        steps.append(abs(performance[row] - last.get(who[row], torch.nan)))
        last[who[row]] = performance[row]
    sizes = torch.tensor(steps, dtype=torch.float64)
    return float(((MAD * sizes.nanmedian()) ** 2).maximum(sizes.nanmean() ** 2 / 4).nan_to_num() / 2)
