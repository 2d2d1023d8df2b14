"""Day effects: what conditions that the model does not know did to everyone in one context on one day.

`estimate_day` runs after training, on each trial's departure from what was expected of its participant. Its
result is stored beside the frozen model, and a fit subtracts it through a `Timeline`.

    departure[i, t] = day[t] + error of the expectation[i] + noise
    day[t]          = 0 with probability 1 - ADVERSE_PRIOR, and otherwise minus a half-Cauchy variable

The prior is one-sided because conditions slow everyone, whereas a class can improve together. The effect is
constant within a spell, and a day has several spells if a track dries. Trials are read in order of time and
each estimate records when it became known, so a later trial never changes what was known earlier.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from math import inf, log, log1p, pi

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from models.sail.statistics import MAD, average

Array = NDArray[np.float64]
Indices = NDArray[np.int64]

NO_CONDITION = -1
QUORUM = 3
"""The fewest known participants who can show an effect. With fewer, it is confounded with their own form."""
BASELINE_TRIALS = 3
"""Someone with no past is known from this many trials, so that a change later in their first day shows."""
ADVERSE_PRIOR = 0.1
"""The prior probability that undeclared conditions are bad."""
MIN_ODDS = 4.0
"""The posterior odds at which an effect is subtracted. Below them the day is exactly neutral."""
ORDINARY_VARIATION = 0.05
"""How much ordinary days differ for everyone at once, in standard deviations between people."""
ROUND, HORIZON = 30 / 1440, 90 / 1440
"""In days: how long a round of trials lasts at most, and how far an estimate reaches beyond its evidence."""


@dataclass(frozen=True)
class DayEffect:
    """The S estimates of one day, in the order in which they became known. A later one overrides an earlier.

    An estimate with an infinite `start` is the lasting effect of a declared value that training never met.
    """

    known: Tensor  # [S], the time of the last trial that it rests on, in days
    start: Tensor  # [S], it applies to trials from this time
    end: Tensor  # [S]
    condition: Tensor  # [S], the unknown declared value of the trials that it applies to, or NO_CONDITION
    variance: Tensor  # [S], that it adds to a participant's mean trial, in units of one trial's
    values: Tensor  # [S, T * D + M], on the trajectory and then on the transformed metrics

    @cached_property
    def latest_first(self) -> list[tuple[float, float, float, int, "TrialShift"]]:
        """The same estimates as plain values, because a fit looks up every trial in them."""
        shifts = (
            TrialShift(*pair, witnessed=True)
            for pair in zip(self.values, self.variance.tolist(), strict=True)
        )
        columns = self.known, self.start, self.end, self.condition
        return list(zip(*(column.tolist() for column in columns), shifts, strict=True))[::-1]


@dataclass(frozen=True)
class TrialShift:
    """The effect on one trial."""

    values: Tensor  # [T * D + M]
    variance: float
    witnessed: bool  # known participants were there at the time, so the conditions are not in doubt


@dataclass(frozen=True)
class Timeline:
    """One context's day effects, as far as they were known at the time `now`."""

    days: Mapping[int, DayEffect]
    now: float = inf

    @cached_property
    def lasting(self) -> dict[int, tuple[int, TrialShift]]:
        """For each declared value that training never met, the first day that showed its effect, and that."""
        found: dict[int, tuple[int, TrialShift]] = {}
        for day, effect in sorted(self.days.items(), reverse=True):
            for known, start, _, condition, shift in reversed(effect.latest_first):
                if start == inf and known <= self.now:
                    found[condition] = day, replace(shift, witnessed=False)
        return found

    def shift(self, time: float, condition: int) -> TrialShift | None:
        """Return the effect on a trial made at `time` under that unknown declared value, if there is one."""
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
    """One day's N trials, in order of time, against what was expected of them. Units are performance's."""

    time: Array  # [N]
    person: Indices  # [N]
    condition: Indices  # [N], the declared value that training never met, or NO_CONDITION
    performance: Array  # [N], NaN where nothing was known of the participant beforehand
    uncertainty: Array  # [N], the variance of the participant's expected level
    shared: Array  # [N], the part of that which comes from the context's difficulty, and is everyone's
    newcomer: NDArray[np.bool_]  # [N], known only from their first trials that day, in the same conditions
    doubtful: NDArray[np.bool_]  # [N], a newcomer's trial so poor that it may be put down to conditions
    noise: float  # the variance of one trial
    spread: float  # the standard deviation between people


@dataclass(frozen=True)
class SpellEstimate:
    """A row of `DayEffect`, with the weights that average its trials in place of its values."""

    known: float
    start: float
    end: float
    condition: int
    pool: "PooledDeparture | None"  # None where the trials show no more than was expected


@dataclass(frozen=True, eq=False)
class PooledDeparture:
    """The common departure of some trials, robust to any one participant's (Student's t, 4 degrees)."""

    rows: list[int]
    weights: Array  # of those rows
    people: int
    mean: float
    error: float  # the standard error of the mean
    added: float  # `DayEffect.variance`
    fallen: Indices  # the participants who fell far below the others, on more than one trial

    @staticmethod
    def of(departures: Departures, rows: list[int]) -> "PooledDeparture":
        people, person, counts = np.unique(departures.person[rows], return_inverse=True, return_counts=True)
        means = np.bincount(person, departures.performance[rows]) / counts
        variances = (np.bincount(person, departures.uncertainty[rows]) + departures.noise) / counts
        middle = np.median(means)
        # Rain does not cost everyone alike, even where a queue on the track hides that.
        unequal = max((MAD * np.median(np.abs(means - middle))) ** 2 - np.median(variances), 0.0)
        variances += unequal
        surprises = (means - middle) / np.sqrt(variances)
        weights = 5 / (4 + surprises**2) / variances
        mean = float(weights @ means / weights.sum())
        error = 1 / weights.sum() + departures.shared[rows].mean()
        error += (ORDINARY_VARIATION * departures.spread) ** 2
        added = (unequal + error + min((mean / 10) ** 2, departures.noise)) / departures.noise
        fallen = people[(surprises < -4) & (counts > 1)]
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
    """Return the day's estimates, or none for an ordinary day.

    `lasting` holds the effect on performance of the unknown declared values that earlier days showed.
    """
    found: list[SpellEstimate] = []
    for condition in np.unique(departures.condition).tolist():
        expected = 0.0 if condition == NO_CONDITION else lasting.get(condition)
        found += _estimates(departures, condition, expected)
    return sorted(found, key=lambda estimate: estimate.known)


def final_spells(departures: Departures) -> Iterator[tuple[PooledDeparture, list[int]]]:
    """Yield each effect as it is known once the day is over, with a run of trials that it applies to."""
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
    """Yield an estimate whenever the trials under one declared value say something new.

    Every estimate makes the service refit those who were there, so a small change in the evidence gives none.
    """
    time, own = departures.time, departures.condition == condition
    evidence = own & np.isfinite(departures.performance)
    # Newcomers show only a change since their own first trials, so they count until others make a quorum.
    established = evidence & ~departures.newcomer
    arrivals = np.sort(time[established][np.unique(departures.person[established], return_index=True)[1]])
    quorate = arrivals[QUORUM - 1] if len(arrivals) >= QUORUM else inf
    evidence = established | (evidence & (time < quorate) & (expected is not None))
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
        news = has_effect
        if last and last.pool:
            news = not has_effect or start != last.start or end > last.end + ROUND
            news |= abs(pool.mean - last.pool.mean) > pool.error / 2 or pool.people >= 1.5 * last.pool.people
        elif not has_effect and quorate <= time[pool.rows[-1]] and now <= end:
            # An ordinary spell clears a poor trial of doubt as it arrives, and never anyone's earlier trials.
            poor = departures.doubtful | np.isin(departures.person, pool.fallen)
            if (own & poor & (time == now)).any():
                yield SpellEstimate(now, now, now, condition, None)
        if news:
            yield (last := SpellEstimate(now, start, end, condition, pool if has_effect else None))
            if expected is None:
                so_far = np.flatnonzero(evidence & (time <= now)).tolist()
                yield SpellEstimate(now, inf, inf, condition, PooledDeparture.of(departures, so_far))


def _spells(
    departures: Departures, chosen: NDArray[np.bool_], evidence: NDArray[np.bool_]
) -> Iterator[tuple[float, PooledDeparture]]:
    """Yield each moment of the `chosen` trials with the spell that is then under way, once it has a quorum.

    A round is a quorum's trials until someone repeats, such as one lap of a race. It joins the spell before
    it if they agree, and otherwise begins a new one.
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
    """Return the row to store, given each trial's whole departure `values` [N, T * D + M].

    It repeats the `lasting` effects that the day's trials rely on, so that it changes when they do.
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
