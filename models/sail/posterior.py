"""Fits one person: it computes the posterior of their latent vector from their trials and drill results.

`Sail.fit` calls `visits`, `outings`, `observations` and `mixture`, in that order. Trials are corrected to
usual conditions and for learning since, and averaged into one observation for each outing. The model is
linear and Gaussian in the latent vector, so the posterior is one Cholesky solve.

The latent vector drifts as an Ornstein-Uhlenbeck process whose stationary distribution is the cohort's, and
it drifts further with both elapsed time and learning. If too few known people were at an outing to estimate
its day effect, conditions may have been bad, and the posterior is a mixture of two components.

In tensor shapes here, F is the length of one observation: the P features, or the drills that were taken.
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
"""The variance of a person's day-to-day fluctuation, as a share of the variance between people."""
ADVERSE = 4.0
"""The prior scale of performance lost to bad conditions, in standard deviations of the cohort's trials."""
POSSIBLE, PROBABLE = 0.25, 0.95
"""Thresholds on the probability that an outing had bad conditions.

Above POSSIBLE, intervals allow for bad conditions. Above PROBABLE, the estimate discounts the outing.
"""
GROSS = 10.0
"""An outing's mean feature beyond this many standard deviations is ignored as a fault, such as a wrong unit.

The limit is wider if the outing's performance is also far from the mean.
"""
MAX_OUTINGS = 32
FLAT = 1e3
"""The factor by which a variance is multiplied to make it uninformative."""


@dataclass(frozen=True)
class MeanResidual:
    """One observation of a fit: an outing's mean features, or a day's mean drill results.

    The values are residuals from what the model predicts for an average person, whose latent vector is 0.
    """

    source: Hashable  # the context, or None for drills
    day: float
    learned: float  # the drift that learning has added since `day`, as a time in units of MEMORY
    residual: Tensor  # [F], with the learning that is expected since `day` added
    gained: Tensor  # [F], the part of `residual` that is expected learning, and was not observed
    counts: Tensor  # [F], the effective number of values in each mean, or 0 if it is missing
    loadings: Tensor  # [F, L]
    persistent: Tensor  # [F, F], the covariance of what every outing from this source shares
    noise: Tensor  # [F, F], of one trial
    adverse: float = 0  # the prior probability of bad conditions that no estimated effect corrects for
    weather: int = -1  # the column of the declared weather, or -1 if it is undeclared or usual


@dataclass(frozen=True)
class OutingEvidence:
    """One outing's observation for the fit, with the n trials that it averages."""

    key: int
    observation: MeanResidual
    trajectories: Tensor  # [n, T, D], corrected to usual conditions
    gains: Tensor  # [n], in performance, that the person is expected to have made since each trial
    next_gain: float  # the further gain that is expected by their next trial
    weights: Tensor  # [n]
    faults: int  # how many features were ignored as grossly wrong


@dataclass(frozen=True)
class ContextTrials:
    """One period's n trials in one context, corrected to usual conditions. The code calls this a visit."""

    key: int
    trajectories: Tensor  # [n, T, D]
    features: Tensor  # [n, P]
    weights: Tensor  # [n]
    days: Tensor  # [n]
    weather: list[int]  # the column of each trial's declared weather, or -1
    shifts: list[TrialShift | None]  # each trial's day effect


def visits(
    contexts: Mapping[int, ContextModel], cohort: Cohort, shifts: Mapping[int, list[TrialShift | None]]
) -> list[list[ContextTrials]]:
    """Return, for each period, its trials in each context, with conditions removed and features computed.

    `shifts` holds the day effect on each trial, by context.
    """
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
    """Merge one person's trials from all contexts into a time series of performance, for the learning model.

    The second result is the permutation [N] that sorts the concatenated trials of `own` by time.
    """
    variance, people = shared.variance, shared.variance.person[0, 0]
    days, order = torch.cat([visit.days for visit in own]).sort(stable=True)
    features = torch.cat([visit.features for visit in own])[order]
    performance = features[:, 0]
    if variance.forecast.any():  # a trial that nobody rated
        performance = performance.where(performance.isfinite(), features.nan_to_num() @ variance.forecast)
    visit = torch.repeat_interleave(torch.tensor([len(visit.days) for visit in own]))[order]
    weights, noise = torch.cat([visit.weights for visit in own])[order], float(variance.trial[0, 0] / people)
    context_variance = torch.stack([contexts[visit.key].persistent[0, 0] for visit in own]) / people
    context = torch.tensor([visit.key for visit in own])[visit]
    return PerformanceSeries(
        days, context, visit, performance / people.sqrt(), weights, noise, context_variance[visit]
    ), order


def outings(
    shared: Shared, contexts: Mapping[int, ContextModel], own: Sequence[ContextTrials]
) -> list[OutingEvidence]:
    """Group one person's trials into outings, and return the evidence of the latest ones, oldest first.

    Each trial's features are raised by the learning that is expected since, and outliers are downweighted.
    """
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
        for part in _time_groups(when, now):
            day, rows = when[part.stop - 1], slice(start + part.start, start + part.stop)
            if part.stop - part.start > 2 or part.stop - part.start == len(every):
                features, trial_weights = downweighted(every[rows], noise.sqrt())
            else:
                # One or two trials cannot reveal an outlier, so they are compared with all of the person's.
                drift = 2 * (1 - correlation(through_time.days.median() - day)) * variance.person.diagonal()
                judged = downweighted(every, (noise + context.persistent.diagonal() + drift).sqrt())
                features, trial_weights = (each[rows] for each in judged)
            trial_weights = trial_weights * visit.weights[part]
            counts = trial_weights @ (~features.isnan()).double()
            mean = (trial_weights @ features.nan_to_num() / counts).nan_to_num_()
            plausible = mean.abs() < GROSS + 3 * abs(float(mean[0]))
            adverse, weather = _adverse_prior_and_weather(
                context, day, visit.weather[part], visit.shifts[part.stop - 1]
            )
            seen = MeanResidual(
                source=visit.key,
                day=day,
                learned=learned[rows.stop - 1],
                residual=mean,
                gained=gains[rows].mean() * context.improvement,
                counts=counts * plausible,
                loadings=context.loadings,
                persistent=context.persistent,
                noise=variance.trial,
                adverse=adverse,
                weather=weather,
            )
            faults = len(plausible) - int(plausible.sum())
            found.append(
                OutingEvidence(
                    visit.key, seen, visit.trajectories[part], gains[rows], next_gain, trial_weights, faults
                )
            )
        start += len(when)
    return sorted(found, key=lambda outing: outing.observation.day)[-MAX_OUTINGS:]


def _adverse_prior_and_weather(
    context: ContextModel, day: float, declared: Sequence[int], shift: TrialShift | None
) -> tuple[float, int]:
    """Return the prior probability that an outing had uncorrected bad conditions, and its unusual weather.

    The weather is a column of the conditions, or -1. The probability is 0 if the day's conditions were
    estimated or the usual weather was declared, and is high if the declared weather's effect is unknown.
    """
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


def _time_groups(days: Sequence[float], now: float) -> Iterator[slice]:
    """Split sorted `days` into groups that each count as one observation, and yield the latest group first.

    A group spans at most half a day, or a quarter of its age at `now` if that is longer.
    """
    end = len(days)
    for index in range(len(days) - 1, -1, -1):
        if not index or days[end - 1] - days[index - 1] > max(1 / 2, (now - days[end - 1]) / 4):
            yield slice(index, end)
            end = index


def observations(
    shared: Shared, cohort: Cohort, period: int, own: Sequence[OutingEvidence]
) -> list[MeanResidual]:
    """Return all of one period's observations, oldest first: those of its outings and its drill results.

    A drill result is adjusted for the same learning as the outing before it, or as the first outing if none
    came before.
    """
    found, results, drills = [outing.observation for outing in own], cohort.results, shared.drills
    if not len(results.period) or not (rows := results.period == period).any():
        return found
    days = results.days[rows].clamp_max(found[-1].day if found else torch.inf)
    values = (results.values[rows] - drills.centre) / drills.spread
    values = values.where(values.abs() < PLAUSIBLE, torch.nan)
    (taken,) = (drills.loadings.any(1) & ~values.isnan().all(0)).nonzero(as_tuple=True)
    values, loadings, noise = values[:, taken], drills.loadings[taken], drills.noise[taken].diag()
    for part in list(_time_groups(days.tolist(), float(days[-1])))[:MAX_OUTINGS] if len(taken) else ():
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
    """Return the correlation between one person's latent vectors at two times that are `days` apart.

    It decays exponentially with `days`, and with `learned`, which is the drift that learning added between.
    """
    days = days.abs()
    return (-days / MEMORY - torch.as_tensor(learned).abs()).exp() * (1 - DAY_FORM * (2 * days).clamp_max(1))


class Posterior:
    """The Gaussian posterior of one person's present latent vector, given their observations in time order.

    `discounted` lists the indices of observations that had bad conditions, which get almost no weight.
    """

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
    def _times(self) -> tuple[Tensor, Tensor, Tensor]:
        """Each observation's time in days, its drift from learning, and which residuals belong to it."""
        days, learned = self.prior.new_tensor([[part.day, part.learned] for part in self.observations]).T
        return (
            days,
            learned,
            torch.repeat_interleave(torch.tensor([len(part.residual) for part in self.observations])),
        )

    @cached_property
    def _solved(self) -> tuple[Tensor, Tensor, Tensor]:
        """The Cholesky factor of the observations' covariance, and two arrays that are whitened by it.

        Those are the residuals (the innovations), and their covariance with the present latent vector.
        """
        signal, cross = self.signal, self.cross
        if len(self.observations) > 1:
            days, learned, owner = self._times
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
        """Return the posterior probability that each outing had bad conditions, keyed by observation index.

        An outing is omitted if its conditions are known, or if nothing suggests that they were bad.
        """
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
                # Misfit in all features adds evidence: an expert in the rain does not resemble a novice.
                odds += max(float(innovations[start:end].square().mean()) - 2, 0)
                probabilities[index] = 1 / (1 + exp(-odds))
        return probabilities

    def in_context(self, source: int, loadings: Tensor) -> tuple[Tensor, Tensor]:
        """Return the person's random effect [F] in context `source`, and their performance's variance there.

        The variance is the posterior variance of their expected performance, without trial noise.
        """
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
        """Return the person's unshrunk mean features [F] in context `source`, or NaN for a missing feature.

        An outing has less weight the noisier it is, and the more the person may have drifted since.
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
        """Estimate the change in the latent vector between the `first` observations and the remaining ones.

        The result is the change [2, L], and its covariance if nothing truly changed. The first row includes
        the learning that was expected within each side, and the second does not. The starting level has a
        flat prior, so that unequal shrinkage of the two sides does not look like a change.
        """
        days, learned, owner = self._times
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
    """Return a person's main posterior, and an alternative one if some outings may have had bad conditions.

    One of the two discounts those outings, and the other does not. The main posterior discounts them only if
    bad conditions are probable and the person has other outings.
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
    first: Sequence[MeanResidual], second: Sequence[MeanResidual], prior: Tensor
) -> list[tuple[Tensor, Tensor]]:
    """Estimate the change in a person's latent vector from the `first` observations to the `second`.

    Each item is a pair from `Posterior.step`: the change, and its covariance if nothing truly changed. The
    first item discounts the outings that probably had bad conditions. If there are any, a second item counts
    them in full.
    """
    both = [*first, *second]
    # An outing on the earlier side has no baseline, so it is discounted only for its declared weather.
    bad = {
        index
        for index, probability in Posterior(both, prior).adverse().items()
        if probability > PROBABLE and (index >= len(first) or both[index].adverse > 1 / 2)
    }
    # Each weather gets its own random effect, as a context does, because it suits some people more.
    both = [replace(part, source=(part.source, part.weather)) for part in both]
    return [Posterior(both, prior, each).step(len(first)) for each in ([sorted(bad), []] if bad else [[]])]


def weighted_trials(own: Sequence[OutingEvidence], slope: Tensor, variance: float) -> tuple[Tensor, Tensor]:
    """Return one person's trials [n, T, D] in one context, adjusted for learning since, and their weights.

    `slope` [T, D] is the change in a trial for each unit of performance gained. Older trials get less weight,
    because people drift. `variance` is the ratio of between-person variance to trial variance.
    """
    days, learned = slope.new_tensor([[o.observation.day, o.observation.learned] for o in own]).T
    drift = 2 * (1 - correlation(days[-1] - days, learned - learned[-1]))
    faded = 1 / (1 + drift * variance * sum(len(outing.weights) for outing in own))
    weights = torch.cat([outing.weights * share for outing, share in zip(own, faded, strict=True)])
    gains = torch.cat([outing.gains for outing in own])[:, None, None]
    return torch.cat([outing.trajectories for outing in own]) + gains * slope, weights
