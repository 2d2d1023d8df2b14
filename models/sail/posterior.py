"""The solver. The loss is quadratic in the latent vector, so one Newton step ends at its minimum.

A latent vector drifts, as an Ornstein-Uhlenbeck process whose stationary distribution is the cohort. So the
prior for an outing is the cohort, or the person's past widened by the time since.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from math import log

import torch
from torch import Tensor

MEMORY = 365.0
"""Days in which the correlation with a person's past falls to 1/e."""
DAY_FORM = 0.01
"""The share of a person's variance that is new each day."""
ADVERSE = 4.0
"""What bad conditions cost, in standard deviations of the cohort's trials."""
FLAT = 1e3


@dataclass(frozen=True)
class Observation:
    """The mean reconstruction error, at a latent vector of 0, of one outing's trials or one day's drills."""

    source: Hashable  # the context, or None for drills
    day: float
    residual: Tensor  # [F]
    counts: Tensor  # [F], 0 for what was not seen
    loadings: Tensor  # [F, L]
    persistent: Tensor  # [F, F], the covariance of what every outing from this source shares
    noise: Tensor  # [F, F], of one trial
    adverse: float = 0  # the prior chance that it met bad conditions which are not allowed for
    weather: int = -1  # the column of the main condition's value, if that is declared and not the usual one


class Posterior:
    """Of one person, given their observations in order of time. Those `discounted` met bad conditions."""

    def __init__(self, observations: Sequence[Observation], prior: Tensor, discounted: Sequence[int] = ()):
        self.observations, self.prior = observations, prior
        ends = accumulate((len(part.residual) for part in observations), initial=0)
        self.rows = [slice(*pair) for pair in pairwise(ends)]
        self.seen = self._stacked("counts") > 0
        self.loadings = self._stacked("loadings")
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

    def _stacked(self, name: str) -> Tensor:
        parts = [getattr(part, name) for part in self.observations]
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    @cached_property
    def days(self) -> Tensor:
        return torch.cat([torch.full_like(part.residual, part.day) for part in self.observations])

    @cached_property
    def _solved(self) -> tuple[Tensor, Tensor, Tensor]:
        """The Cholesky factor, the standardised innovations, and what each says of the present."""
        signal, cross, now = self.signal, self.cross, self.observations[-1].day
        if self.observations[0].day < now:
            signal = signal * correlation(self.days[:, None] - self.days)
            cross = cross * correlation(now - self.days)[:, None]
        factor = torch.linalg.cholesky((signal + self.noise)[self.seen][:, self.seen])
        both = torch.cat([self._stacked("residual")[:, None], cross], dim=1)[self.seen]
        whitened = torch.linalg.solve_triangular(factor, both, upper=False)
        return factor, whitened[:, 0], whitened[:, 1:]

    @property
    def mean(self) -> Tensor:
        return self._solved[1] @ self._solved[2]

    @property
    def covariance(self) -> Tensor:
        return torch.addmm(self.prior, self._solved[2].T, self._solved[2], alpha=-1)

    @property
    def misfit(self) -> float:
        return float(self._solved[1].square().mean().nan_to_num())

    def adverse(self) -> dict[int, float]:
        """By observation, the chance that conditions which nobody can vouch for made it so much worse."""
        factor, innovations, _ = self._solved
        chances = {}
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
                chances[index] = float(torch.tensor(odds).sigmoid())
        return chances

    def in_context(self, source: int, loadings: Tensor) -> tuple[Tensor, Tensor]:
        """The person's random effect [F] in a context of theirs, and the variance of their level there."""
        factor, innovations, present = self._solved
        own = next(part.persistent for part in self.observations if part.source == source)
        zeros = [own.new_zeros(len(part.residual), len(own)) for part in self.observations]
        pairs = zip(self.observations, zeros, strict=True)
        cross = torch.cat([own if part.source == source else none for part, none in pairs])[self.seen]
        whitened = torch.linalg.solve_triangular(factor, cross, upper=False)
        explained = (whitened[:, 0] + present @ loadings[0]).square().sum()
        return innovations @ whitened, loadings[0] @ self.prior @ loadings[0] + own[0, 0] - explained

    def step(self, first: int) -> tuple[Tensor, Tensor]:
        """How the latent vector changed after the `first` observations, and its covariance if nothing did.

        Where the person began has a flat prior, so that fewer trials on one side do not look like a change.
        """
        later = torch.arange(len(self.seen)) >= self.rows[first].start
        age = torch.where(later, self.observations[-1].day, self.observations[first - 1].day) - self.days
        drift = 2 * torch.minimum(age, age[:, None]) / MEMORY * (later == later[:, None])
        same_day = ((self.days[:, None] - self.days).abs() < 1 / 2) & (later == later[:, None])
        unchanged = (self.noise + DAY_FORM * self.signal * same_day)[self.seen][:, self.seen]
        changing = (self.signal * (FLAT + drift + later.outer(later)))[self.seen][:, self.seen]
        weights = torch.linalg.solve(unchanged + changing, (self.cross * later[:, None])[self.seen])
        return self._stacked("residual")[self.seen] @ weights, weights.T @ unchanged @ weights


def correlation(days: Tensor) -> Tensor:
    """Of a person's latent vector with itself, so many days apart."""
    days = days.abs()
    return (-days / MEMORY).exp() * (1 - DAY_FORM * (2 * days).clamp_max(1))
