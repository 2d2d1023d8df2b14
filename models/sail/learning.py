"""Models how a participant's performance level rises with practice, as a state-space model.

Training estimates it from the cohort. A fit then adds to each of a person's earlier trials the gain that is
expected since, and downweights the trial by that gain's variance. For successive blocks b of a few trials:

    rate[b]        = practice * trials between + rest * (1 - exp(-days between / NIGHT)) + calendar * days
    expected[b]    = (1 - exp(-rate[b])) * (ceiling - level[b - 1])
    level[b]       = level[b - 1] + expected[b] * (1 + SCATTER * normal) + drift
    performance[b] = level[b] + the day's form + noise - now and then a setback

People differ in `practice`, `rest`, `calendar`, `ceiling` and `form`. Each takes one of a few values, and
training estimates the share of the cohort at each value. A combination of values is a "learner type", and
there are R of them. No share is ever zero, so one quick learner is detected even in a cohort that does not
learn. Performance here is in standard deviations between people.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise, product
from math import isfinite, nan, pi
from statistics import fmean, median

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax
from torch import Tensor

Array = NDArray[np.float64]

TRAITS = {  # each trait's possible values, with their prior probabilities
    "practice": {0: 0.9, 0.003: 0.025, 0.01: 0.02, 0.03: 0.02, 0.1: 0.02, 0.3: 0.01, 0.9: 0.005},
    "rest": {0: 0.85, 0.03: 0.05, 0.1: 0.04, 0.3: 0.04, 0.9: 0.02},
    "calendar": {0: 0.7, 0.001: 0.2, 0.004: 0.1},
    "ceiling": {1.0: 0.25, 2.5: 0.5, 6.0: 0.25},
    "form": {0.01: 0.6, 0.05: 0.3, 0.25: 0.1},
}
PRIOR_PEOPLE = 3.0
"""The weight, in people, of the Dirichlet prior that the probabilities in `TRAITS` define."""
MEMORY = 365.0
"""Days in which drift alone brings the correlation with a person's past down to 1/e."""
NIGHT = 0.5
"""The time constant, in days, with which a break comes to count as a full night's rest."""
SCATTER = 0.5
"""The standard deviation of a person's actual gain, as a share of their expected gain."""
SETBACKS, SETBACK_SIZE = 0.05, 2.0
"""The probability and half-Cauchy scale of a setback, such as a spin, which leaves the level unchanged."""
START = 2.0
"""The prior standard deviation of the first level, which is wide because a learner starts low."""
TRIMMED = 0.1
"""The probability that is trimmed from each tail of a person's posterior over learner types."""
MIN_HEADROOM = 0.1
MAX_EXPONENT = 600.0
"""The cap on the exponent of a block's normal density, which keeps the density from underflowing to 0."""
BLOCK, BREAK = 4, 45 / 1440
"""A block has at most BLOCK trials, all in one context and with no gap longer than BREAK days."""
MAX_BLOCKS, MAX_PEOPLE, EM_STEPS = 32, 40, 30


@dataclass(frozen=True)
class PerformanceSeries:
    """The performance of one participant on each of N trials, in order of time."""

    days: Tensor  # [N]
    context: Tensor  # [N]
    visit: Tensor  # [N], a label that is shared by one period's trials in one context
    performance: Tensor  # [N], net of the context and the conditions. NaN where it is not known
    weights: Tensor  # [N], 1 for a trial under usual conditions, and less under a large effect
    noise: float  # the variance of one trial
    context_variance: Tensor  # [N], of the person's own effect in the trial's context

    @cached_property
    def block(self) -> list[int]:
        """The index of each trial's block, which is a run of up to BLOCK consecutive trials in one context.

        Blocks are formed backward from the latest trial, so that the latest block is as full as possible.
        """
        days, context, sizes = self.days.tolist(), self.context.tolist(), [1]
        for later, earlier in pairwise(range(len(days) - 1, -1, -1)):
            apart = days[later] - days[earlier] > BREAK or context[later] != context[earlier]
            if apart or sizes[-1] == BLOCK:
                sizes.append(0)
            sizes[-1] += 1
        return [block for block, size in enumerate(reversed(sizes)) for _ in range(size)]

    @cached_property
    def blocks(self) -> Array:
        """The Kalman filter's input [B, 7], with one row for each block of trials.

        The columns are the block's median performance, that median's noise variance, its trials' mean weight,
        the index of its predecessor, the trials and the days since the predecessor, and the variance that a
        change of context adds.

        The predecessor is the previous block in the same context, so that moving to a context which suits the
        person is not taken for learning. In a new context it is the block just before.
        """
        days, context, switch_variance = (
            self.days.tolist(),
            self.context.tolist(),
            self.context_variance.tolist(),
        )
        performance, weights = self.performance.tolist(), self.weights.tolist()
        rows, spans, latest = [], list[list[int]](), dict[int, int]()
        for block, group in groupby(range(len(days)), self.block.__getitem__):
            spans.append(own := list(group))
            here = context[own[0]]
            follows = latest.get(here, max(block - 1, 0))
            earlier, rated = spans[follows], [trial for trial in own if isfinite(performance[trial])]
            rows.append(
                [
                    median(performance[trial] for trial in rated) if rated else nan,
                    self.noise / sum(weights[trial] for trial in rated or own),
                    fmean(weights[trial] for trial in own),
                    follows,
                    fmean(own) - fmean(earlier),
                    max(days[own[0]] - days[earlier[-1]], 0),
                    (switch_variance[own[0]] + switch_variance[earlier[0]]) * (here != context[earlier[0]]),
                ]
            )
            latest[here] = block
        return np.array(rows)


@dataclass(frozen=True)
class Learning:
    """The cohort's distribution of learning traits, from which one person's gains are estimated."""

    # the cohort's share at each value of each of the TRAITS. Empty in a model of release 0.2.0
    shares: Tensor

    @staticmethod
    def estimate(people: Sequence[PerformanceSeries]) -> "Learning":
        """Estimate the share of the cohort at each value of each learning trait in `TRAITS`.

        The method is EM on everyone's performance over time, with the default shares as a prior.
        """
        shares = prior = np.array([share for trait in TRAITS.values() for share in trait.values()])
        if blocks := [series.blocks[:MAX_BLOCKS] for series in people if len(series.blocks) > 1]:
            log_likelihood = np.array([_filter(own)[0] for own in blocks])
            for _ in range(EM_STEPS):
                counts = softmax(log_likelihood + _HAS_VALUE @ np.log(shares), axis=1).sum(0) @ _HAS_VALUE
                shares = (counts + PRIOR_PEOPLE * prior) / (len(blocks) + PRIOR_PEOPLE)
        return Learning(torch.tensor(shares))

    def unexplained_share(self, people: Sequence[PerformanceSeries]) -> float:
        """Return the share of performance's trial-to-trial variance that learning does not explain.

        The variance is measured within each period and context. The result is at least 1/4.
        """
        squares = torch.full((2,), 1e-9, dtype=torch.float64)
        for series in (series for series in people[:MAX_PEOPLE] if series.block[-1]):
            both = series.performance + torch.stack([0 * series.days, self.progress(series).gains])
            for visit in series.visit.unique():
                own = both[:, series.visit == visit]
                squares += (own - own.nanmean(1, keepdim=True)).square().nansum(1)
        return float((squares[1] / squares[0]).clamp(1 / 4, 1))

    @cached_property
    def log_prior(self) -> Array:
        """The log prior probability [R] of each learner type, which is one combination of trait values."""
        return np.asarray(_HAS_VALUE @ np.log(self.shares.tolist()))

    def progress(self, series: PerformanceSeries) -> "ExpectedGains":
        """Return how much a person's performance is expected to have improved since each of their trials.

        The gains are a trimmed mean over the person's posterior of learner types.
        """
        # One block says nothing of a person's type, and the trimmed mean below leaves out rare types.
        if not len(self.shares) or (not series.block[-1] and self.shares[0] >= 1 - TRIMMED):
            return ExpectedGains(torch.zeros_like(series.days), torch.zeros_like(series.days), 0.0)
        last = series.block[-1]
        next_trial = [nan, 1, float(series.weights[-1]), last, (series.block.count(last) + 1) / 2, 0, 0]
        blocks = np.vstack([series.blocks, next_trial])
        log_likelihood, expected = _filter(blocks)
        # A trimmed mean, so that the remote chance of a very quick learner does not move a steady person.
        order = expected.sum(0).argsort(kind="stable")
        weights = softmax(log_likelihood + self.log_prior)[order].cumsum().clip(TRIMMED, 1 - TRIMMED)
        weights = np.diff(weights, prepend=TRIMMED) / (1 - 2 * TRIMMED)
        means, squares = expected[:, order] @ weights, expected[:, order] ** 2 @ weights
        so_far = np.column_stack([means, (1 + SCATTER**2) * squares - means**2])
        for block, follows in enumerate(blocks[1:-1, 3].astype(int), start=1):
            so_far[block] += so_far[follows]
        gains, variances = series.days.new_tensor((so_far[last] - so_far[series.block]).clip(min=0).T)
        return ExpectedGains(gains, variances, float(means[-1]))


@dataclass(frozen=True)
class ExpectedGains:
    """One person's expected improvement in performance, in standard deviations between people."""

    gains: Tensor  # [N], from each trial to the latest
    variances: Tensor  # [N], of those gains
    next_gain: float  # from the latest trials to the next one, with no rest between


_LEARNER_TYPES = np.array(list(product(*TRAITS.values()))).T.copy()
"""Every combination of the traits' values [traits, R]. Each column is one learner type."""
_HAS_VALUE = np.hstack([trait[:, None] == np.unique(trait) for trait in _LEARNER_TYPES]).astype(float)
"""A 0/1 matrix [R, values] that marks the value of each trait that each learner type has."""


def _filter(blocks: Array) -> tuple[Array, Array]:
    """Run a Kalman filter over one person's `blocks` [B, 7] for each of the R learner types.

    It returns the log marginal likelihood [R], and the gain that was expected before each block [B, R]. The
    steps are many and small, which NumPy does more quickly than PyTorch.
    """
    practice, rest, calendar, ceiling, form = _LEARNER_TYPES
    performance, noise, weight, follows, trials, days, switch_variance = blocks.T[..., None]
    rested = -np.expm1(-days / NIGHT)
    # A day effect absorbs what everyone gained, so no learning is assumed where it cannot be checked.
    closed = -np.expm1(-weight * (practice * trials + rest * rested + calendar * days))
    drift = 2 * np.minimum(days / MEMORY, 1) + switch_variance
    noise = noise + form * np.maximum(rested, np.roll(rested, -1))

    levels, variances = np.zeros_like(closed), np.full_like(closed, START**2)
    log_likelihood, expected = np.zeros_like(form), np.empty_like(closed)
    for b, earlier in enumerate(follows[:, 0].astype(int)):
        before = levels[earlier].copy()
        expected[b] = closed[b] * np.maximum(ceiling - before, MIN_HEADROOM)
        variances[b] = variances[earlier] + (SCATTER * expected[b]) ** 2 + drift[b]
        levels[b] = before + expected[b]
        if isfinite(performance[b, 0]):
            fall = (performance[b] - before) / SETBACK_SIZE
            setback = (fall < 0) * (SETBACKS * 2 / (pi * SETBACK_SIZE)) / (1 + fall**2)
            error, total = performance[b] - levels[b], variances[b] + noise[b]
            ordinary = np.exp(-np.minimum(error**2 / total / 2, MAX_EXPONENT)) / np.sqrt(2 * pi * total)
            log_likelihood += np.log(ordinary + setback)
            gain = ordinary / (ordinary + setback) * variances[b] / total
            levels[b], variances[b] = levels[b] + gain * error, variances[b] * (1 - gain)
    return log_likelihood, expected
