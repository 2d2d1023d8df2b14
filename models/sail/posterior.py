"""The fit: one person's trials and drill results in, the posterior of their latent vector out.

Trials are reduced to one observation an outing, as under usual conditions and at the person's present level.
The model is linear and Gaussian in the latent vector, so its posterior is one Cholesky solve. The latent
vector drifts as an Ornstein-Uhlenbeck process whose stationary distribution is the cohort, and whose clock
runs with the calendar and with what the person has learned. An outing that no known people witnessed may
have met a day effect, which makes the posterior a mixture of two components.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from math import exp, log

import torch
from torch import Tensor

from models.cohort import Cohort
from models.sail.bases import ContextModel, Shared
from models.sail.conditions import ADVERSE_PRIOR, TrialShift
from models.sail.learning import MEMORY, PerformanceSeries
from models.sail.likelihood import BIAS, PLAUSIBLE
from models.sail.variance import downweighted

DAY_FORM = 0.01
"""The share of a person's variance that is new each day."""
ADVERSE = 4.0
"""What bad conditions cost, in standard deviations of the cohort's trials."""
POSSIBLE, PROBABLE = 0.25, 0.95
"""The probabilities of bad conditions at which the interval allows for them, and the estimate does."""
GROSS = 10.0
"""Standard deviations past which a feature is a fault, such as a wrong unit, unless performance is too."""
MAX_OUTINGS = 32
FLAT = 1e3
"""A multiple of a variance that makes a prior say nothing."""


@dataclass(frozen=True)
class MeanResidual:
    """The mean reconstruction error, at a latent vector of 0, of one outing's trials or one day's drills."""

    source: Hashable  # the context, or None for drills
    day: float
    learned: float  # the drift that learning has added since, in units of MEMORY
    residual: Tensor  # [F], at the present level
    gained: Tensor  # [F], the part of that which is expected learning, and was not observed
    counts: Tensor  # [F], 0 for what was not seen
    loadings: Tensor  # [F, L]
    persistent: Tensor  # [F, F], the covariance of what every outing from this source shares
    noise: Tensor  # [F, F], of one trial
    adverse: float = 0  # the prior probability that it met bad conditions which are not allowed for
    weather: int = -1  # the column of the main condition's value, if that is declared and not the usual one


@dataclass(frozen=True)
class OutingEvidence:
    key: int
    observation: MeanResidual
    trajectories: Tensor  # [n, T, D], as under usual conditions
    gains: Tensor  # [n], in performance, that the person is expected to have made since each trial
    next_gain: float  # and to make by their next trial
    weights: Tensor  # [n]
    faults: int


@dataclass(frozen=True)
class ContextTrials:
    """One period's n trials in one context, as under usual conditions."""

    key: int
    trajectories: Tensor  # [n, T, D]
    features: Tensor  # [n, P]
    weights: Tensor  # [n]
    days: Tensor  # [n]
    weather: list[int]  # the column of each trial's value for the main condition, or -1
    shifts: list[TrialShift | None]  # each trial's day effect


def visits(
    contexts: Mapping[int, ContextModel], cohort: Cohort, shifts: Mapping[int, list[TrialShift | None]]
) -> list[list[ContextTrials]]:
    """Return each period's trials, read as features. `shifts` are each context's trials' day effects."""
    found: list[list[ContextTrials]] = [[] for _ in range(cohort.periods)]
    for key, trials in cohort.contexts.items():
        features, weights, trajectories = contexts[key].residuals(trials, shifts[key])
        declared = torch.nn.functional.pad((trials.conditions == 1) & cohort.design.main, (1, 0))
        weather, start = (declared.int().argmax(1) - 1).tolist(), 0
        periods, counts = trials.period.unique_consecutive(return_counts=True)
        for period, count in zip(periods.tolist(), counts.tolist(), strict=True):
            rows = slice(start, start := start + count)
            arrays = trajectories[rows], features[rows], weights[rows], trials.days[rows]
            found[period].append(ContextTrials(key, *arrays, weather[rows], shifts[key][rows]))
    return found


def series(
    shared: Shared, contexts: Mapping[int, ContextModel], own: Sequence[ContextTrials]
) -> tuple[PerformanceSeries, Tensor]:
    """Return one person's performance through time, and the order [N] that sorts their visits' trials so."""
    variance, people = shared.variance, shared.variance.person[0, 0]
    days, order = torch.cat([visit.days for visit in own]).sort(stable=True)
    features = torch.cat([visit.features for visit in own])[order]
    performance = features[:, 0]
    if variance.forecast.any():  # a trial that nobody rated
        performance = performance.where(performance.isfinite(), features.nan_to_num() @ variance.forecast)
    visit = torch.repeat_interleave(torch.tensor([len(visit.days) for visit in own]))[order]
    weights, noise = torch.cat([visit.weights for visit in own])[order], float(variance.trial[0, 0] / people)
    unfamiliar = torch.stack([contexts[visit.key].persistent[0, 0] for visit in own]) / people
    context = torch.tensor([visit.key for visit in own])[visit]
    return PerformanceSeries(
        days, context, visit, performance / people.sqrt(), weights, noise, unfamiliar[visit]
    ), order


def outings(
    shared: Shared, contexts: Mapping[int, ContextModel], own: Sequence[ContextTrials]
) -> list[OutingEvidence]:
    """Return one person's outings, oldest first, with every trial brought forward to their present level."""
    if not own:
        return []
    variance, (through_time, order) = shared.variance, series(shared, contexts, own)
    progress, spread = shared.learning.progress(through_time), float(variance.person[0, 0]) ** 0.5
    gains, learned = (
        spread * progress.gains[order.argsort()],
        (progress.variances[order.argsort()] / 2).tolist(),
    )
    next_gain = spread * progress.next_gain
    parts = zip(own, gains.split([len(visit.days) for visit in own]), strict=True)
    every = torch.cat([v.features + gain[:, None] * contexts[v.key].improvement for v, gain in parts])
    now, noise, found, start = float(through_time.days[-1]), variance.trial.diagonal(), [], 0
    for visit in own:
        context, when = contexts[visit.key], visit.days.tolist()
        for part in _together(when, now):
            day, rows = when[part.stop - 1], slice(start + part.start, start + part.stop)
            if part.stop - part.start > 2 or part.stop - part.start == len(every):
                features, trust = downweighted(every[rows], noise.sqrt())
            else:
                # So few cannot tell which of them is wild, but the person's other trials can.
                drift = 2 * (1 - correlation(through_time.days.median() - day)) * variance.person.diagonal()
                judged = downweighted(every, (noise + context.persistent.diagonal() + drift).sqrt())
                features, trust = (each[rows] for each in judged)
            trust = trust * visit.weights[part]
            counts = trust @ (~features.isnan()).double()
            mean = (trust @ features.nan_to_num() / counts).nan_to_num_()
            sound = mean.abs() < GROSS + 3 * abs(float(mean[0]))
            adverse, weather = _weather(context, day, visit.weather[part], visit.shifts[part.stop - 1])
            seen = MeanResidual(
                source=visit.key,
                day=day,
                learned=learned[rows.stop - 1],
                residual=mean,
                gained=gains[rows].mean() * context.improvement,
                counts=counts * sound,
                loadings=context.loadings,
                persistent=context.persistent,
                noise=variance.trial,
                adverse=adverse,
                weather=weather,
            )
            faults = len(sound) - int(sound.sum())
            found.append(
                OutingEvidence(
                    visit.key, seen, visit.trajectories[part], gains[rows], next_gain, trust, faults
                )
            )
        start += len(when)
    return sorted(found, key=lambda outing: outing.observation.day)[-MAX_OUTINGS:]


def _weather(
    context: ContextModel, day: float, declared: Sequence[int], shift: TrialShift | None
) -> tuple[float, int]:
    """Return `MeanResidual.adverse` and `weather`, from what an outing's trials declare and who was there."""
    unusual = [column for column in declared if column >= 0 and not context.shared.transfer.usual[column]]
    if (
        day // 1 in context.accounted_days
        or (shift and shift.witnessed)
        or (min(declared) >= 0 and not unusual)
    ):
        probability = 0.0
    else:
        unknown = not shift and any(context.unknown[column] for column in unusual)
        probability = 1 - ADVERSE_PRIOR if unknown else ADVERSE_PRIOR
    return probability, unusual[-1] if unusual else -1


def _together(days: Sequence[float], now: float) -> Iterator[slice]:
    """Yield runs of sorted `days` within half a day, or so long ago that the time between matters little."""
    end = len(days)
    for index in range(len(days) - 1, -1, -1):
        if not index or days[end - 1] - days[index - 1] > max(1 / 2, (now - days[end - 1]) / 4):
            yield slice(index, end)
            end = index


def observations(
    shared: Shared, cohort: Cohort, period: int, own: Sequence[OutingEvidence]
) -> list[MeanResidual]:
    """Return the outings' observations with the drills', oldest first.

    A drill shows the skill of the outing before it, or of the first outing if it came before them all.
    """
    found, results, drills = [outing.observation for outing in own], cohort.results, shared.drills
    if not len(results.period) or not (rows := results.period == period).any():
        return found
    days = results.days[rows].clamp_max(found[-1].day if found else torch.inf)
    values = (results.values[rows] - drills.centre) / drills.spread
    values = values.where(values.abs() < PLAUSIBLE, torch.nan)
    (taken,) = (drills.loadings.any(1) & ~values.isnan().all(0)).nonzero(as_tuple=True)
    values, loadings, noise = values[:, taken], drills.loadings[taken], drills.noise[taken].diag()
    for part in list(_together(days.tolist(), float(days[-1])))[:MAX_OUTINGS] if len(taken) else ():
        counts, mean = (~values[part].isnan()).sum(0).double(), values[part].nanmean(0).nan_to_num()
        day, learned, gained = float(days[part.stop - 1]), 0.0, torch.zeros_like(mean)
        if earlier := [outing for outing in own if outing.observation.day <= day] or own[:1]:
            gained = earlier[-1].gains[-1] * (loadings @ shared.slices.improvement)
            learned = earlier[-1].observation.learned
        found.append(
            MeanResidual(
                None, day, learned, mean + gained, gained, counts, loadings, BIAS * noise, (1 - BIAS) * noise
            )
        )
    return sorted(found, key=lambda part: (part.day, part.source is not None))


def correlation(days: Tensor, learned: Tensor | float = 0.0) -> Tensor:
    """Return the correlation of a latent vector with itself, so many days and so much learning apart."""
    days = days.abs()
    return (-days / MEMORY - torch.as_tensor(learned).abs()).exp() * (1 - DAY_FORM * (2 * days).clamp_max(1))


class Posterior:
    """Of one person, given their observations in order of time. Those `discounted` met bad conditions."""

    def __init__(self, observations: Sequence[MeanResidual], prior: Tensor, discounted: Sequence[int] = ()):
        self.observations, self.prior, self.discounted = observations, prior, discounted
        self._in_context: dict[int, tuple[Tensor, Tensor]] = {}
        ends = accumulate((len(part.residual) for part in observations), initial=0)
        self.rows = [slice(*pair) for pair in pairwise(ends)]
        self.seen = torch.cat([part.counts for part in observations]) > 0
        self.residuals = torch.cat([part.residual for part in observations])
        self.loadings = torch.cat([part.loadings for part in observations])
        self.cross = self.loadings @ prior
        self.signal = self.cross @ self.loadings.T
        self.noise = torch.zeros_like(self.signal)
        for index, (part, rows) in enumerate(zip(observations, self.rows, strict=True)):
            root = part.counts.clamp_min(1e-6).rsqrt()
            self.noise[rows, rows] = part.noise * root.outer(root)
            if index in discounted:
                self.noise[rows, rows] += FLAT * (self.signal[rows, rows] + part.noise)
            for other, columns in zip(observations, self.rows, strict=True):
                if other.source == part.source:
                    self.noise[rows, columns] += part.persistent

    @cached_property
    def _clock(self) -> tuple[Tensor, Tensor, Tensor]:
        """Each observation's day and learning since, and the observation that each row belongs to."""
        days, learned = self.prior.new_tensor([[part.day, part.learned] for part in self.observations]).T
        return (
            days,
            learned,
            torch.repeat_interleave(torch.tensor([len(part.residual) for part in self.observations])),
        )

    @cached_property
    def _solved(self) -> tuple[Tensor, Tensor, Tensor]:
        """The Cholesky factor, the standardised innovations, and what each says of the present."""
        signal, cross = self.signal, self.cross
        if len(self.observations) > 1:
            days, learned, owner = self._clock
            kernel = correlation(days[:, None] - days, learned[:, None] - learned)
            signal, cross = signal * kernel[owner][:, owner], cross * kernel[owner, -1:]
        factor = torch.linalg.cholesky(self._seen_part(signal + self.noise))
        both = torch.cat([self.residuals[:, None], cross], dim=1)[self.seen]
        whitened = torch.linalg.solve_triangular(factor, both, upper=False)
        return factor, whitened[:, 0], whitened[:, 1:]

    def _seen_part(self, matrix: Tensor) -> Tensor:
        return matrix if self.seen.all() else matrix[self.seen][:, self.seen]

    @cached_property
    def mean(self) -> Tensor:
        return self._solved[1] @ self._solved[2]

    @cached_property
    def covariance(self) -> Tensor:
        return torch.addmm(self.prior, self._solved[2].T, self._solved[2], alpha=-1)

    @property
    def misfit(self) -> float:
        return float(self._solved[1].square().mean().nan_to_num())

    def adverse(self) -> dict[int, float]:
        """Return, by observation, the probability that a day effect which nobody witnessed made it worse."""
        factor, innovations, _ = self._solved
        probabilities = {}
        for index, (part, rows) in enumerate(zip(self.observations, self.rows, strict=True)):
            if not part.adverse or not self.seen[rows.start]:
                continue
            start, end = (int(self.seen[:edge].sum()) for edge in (rows.start, rows.stop))
            surprise = min(float(innovations[start]), 0)  # performance is the first feature
            if surprise or part.adverse > 1 / 2:
                usual = float(factor[start, start]) ** 2
                bad = ADVERSE**2 * float(self.signal[rows.start, rows.start] + part.noise[0, 0])
                odds = log(2 * part.adverse / (1 - part.adverse)) + log(usual / (usual + bad)) / 2
                odds += surprise**2 / 2 * bad / (usual + bad)
                # An expert in the rain is slow in a way that no novice is.
                odds += max(float(innovations[start:end].square().mean()) - 2, 0)
                probabilities[index] = 1 / (1 + exp(-odds))
        return probabilities

    def in_context(self, source: int, loadings: Tensor) -> tuple[Tensor, Tensor]:
        """Return the person's random effect [F] in a context, and the variance of their level there."""
        if source not in self._in_context:
            self._in_context[source] = self._effect(source, loadings)
        return self._in_context[source]

    def _effect(self, source: int, loadings: Tensor) -> tuple[Tensor, Tensor]:
        factor, innovations, present = self._solved
        own = next(part.persistent for part in self.observations if part.source == source)
        cross = own.new_zeros(len(self.seen), len(own))
        for part, rows in zip(self.observations, self.rows, strict=True):
            if part.source == source:
                cross[rows] = own
        cross = cross[self.seen]
        weights = torch.linalg.solve_triangular(factor.T, innovations[:, None], upper=True)[:, 0]
        level = torch.linalg.solve_triangular(factor, cross[:, :1], upper=False)[:, 0]
        explained = (level + present @ loadings[0]).square().sum()
        return weights @ cross, loadings[0] @ self.prior @ loadings[0] + own[0, 0] - explained

    def own_mean(self, source: int) -> Tensor:
        """Return the person's mean features [F] in a context with no prior, or NaN for one never seen.

        Each outing is weighed by its noise and by the drift since.
        """
        sums = weights = torch.zeros(())
        for index, part in enumerate(self.observations):
            if part.source == source and index not in self.discounted:
                age, rows = torch.tensor(self.observations[-1].day - part.day), self.rows[index]
                drift = 2 * (1 - correlation(age, part.learned)) * self.signal[rows.start, rows.start]
                weight = part.counts / (part.noise[0, 0] + drift * part.counts)
                sums, weights = sums + weight * part.residual, weights + weight
        return sums / weights

    def step(self, first: int) -> tuple[Tensor, Tensor]:
        """Return how the latent vector changed after the `first` observations, and its null covariance.

        The change [2, L] comes with the learning that was expected within each side, and then without it.
        Where the person began has a flat prior, so that fewer trials on one side do not look like a change.
        """
        days, learned, owner = self._clock
        later, days = owner >= first, days[owner]
        age = (torch.where(later, days[-1], self.observations[first - 1].day) - days) / MEMORY + learned[
            owner
        ]
        same_side = later == later[:, None]
        drift = 2 * torch.minimum(age, age[:, None]) * same_side
        same_day = ((days[:, None] - days).abs() < 1 / 2) & same_side
        unchanged = self._seen_part(self.noise + DAY_FORM * self.signal * same_day)
        changing = self._seen_part(self.signal * (FLAT + drift + later.outer(later)))
        weights = torch.linalg.solve(unchanged + changing, (self.cross * later[:, None])[self.seen])
        observed = self.residuals - torch.cat([part.gained for part in self.observations])
        return torch.stack([self.residuals, observed])[
            :, self.seen
        ] @ weights, weights.T @ unchanged @ weights


def mixture(seen: Sequence[MeanResidual], prior: Tensor) -> tuple[Posterior, Posterior | None]:
    """Return the posterior that gives the estimate, and the other component if bad conditions are possible.

    Outings that probably had adverse conditions are discounted, unless the participant has no others.
    """
    plain = Posterior(seen, prior)
    probabilities = plain.adverse()
    possible = [index for index, probability in probabilities.items() if probability > POSSIBLE]
    if not possible:
        return plain, None
    probable = [index for index in possible if probabilities[index] > PROBABLE]
    if 0 < len(probable) < sum(part.source is not None for part in seen):
        return Posterior(seen, prior, probable), plain
    return plain, Posterior(seen, prior, possible)


def steps(
    first: Sequence[MeanResidual], second: Sequence[MeanResidual], prior: Tensor, suspect: Sequence[int]
) -> list[tuple[Tensor, Tensor]]:
    """Return the change from the `first` observations to the `second`, and its covariance if there was none.

    If some probably met bad conditions, as the `suspect` ones did, the change with them counted comes second.
    """
    both = [*first, *second]
    # A first outing has no past to have fallen from, so only what it declares can discount it.
    bad = {
        index
        for index, probability in Posterior(both, prior).adverse().items()
        if probability > PROBABLE and (index >= len(first) or both[index].adverse > 1 / 2)
    }
    bad.update(suspect)
    # Other weather suits other people, as another context does.
    both = [replace(part, source=(part.source, part.weather)) for part in both]
    return [Posterior(both, prior, each).step(len(first)) for each in ([sorted(bad), []] if bad else [[]])]


def weighted_trials(own: Sequence[OutingEvidence], slope: Tensor, variance: float) -> tuple[Tensor, Tensor]:
    """Return the trials [n, T, D] of some outings in one context at the present level, and their weights.

    `slope` [T, D] is how a trial changes as its performance improves. Old trials count for less, by how far
    people drift: `variance` is that between people over that of one trial.
    """
    days, learned = slope.new_tensor([[o.observation.day, o.observation.learned] for o in own]).T
    drift = 2 * (1 - correlation(days[-1] - days, learned - learned[-1]))
    faded = 1 / (1 + drift * variance * sum(len(outing.weights) for outing in own))
    weights = torch.cat([outing.weights * share for outing, share in zip(own, faded, strict=True)])
    gains = torch.cat([outing.gains for outing in own])[:, None, None]
    return torch.cat([outing.trajectories for outing in own]) + gains * slope, weights
