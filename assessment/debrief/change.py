"""Whether a segment that was chosen as the worst got better, by more than it would have anyway."""

from collections.abc import Sequence

import numpy as np

from assessment.debrief.losses import Losses, priced
from assessment.debrief.samples import Gap, Sample, common_factor, scatter
from sports.trial import Array

_FEWEST_CONTROLS = 3
_DAY = 0.1  # of the variance between trials, taken for that between days where no other segment shows it


def gains(before: Losses, now: Losses, chosen: Sequence[int]) -> Gap:
    """[S], positive where `now` is better."""
    cost = now.cost
    if before.prices:
        # At the prices that the advice was given at.
        names = list(now.facts.quantities)
        columns = [names.index(name) if name in names else -1 for name in before.facts.quantities]
        shown = np.dstack([now.used, np.full(now.used.shape[:2], np.nan)])[..., columns]
        cost = Sample.of(priced(before.prices, before.facts, shown))
    gap = Gap.between(before.cost, cost)
    controls = np.isfinite(gap.value)
    controls[list(chosen)] = False
    value, variance, freedom = gap.value, gap.error**2, gap.freedom

    if before.timed and controls.sum() >= _FEWEST_CONTROLS:
        # Grip, fuel and tyres change every segment. What the others did is the day's, as is their scatter.
        exposure = before.exposure
        value = value - common_factor(value[controls], exposure[controls]) * exposure
        size = np.sqrt(exposure / exposure.mean())
        between_days = scatter((value / size)[controls]) * size
        freedom = np.where(between_days**2 > np.nan_to_num(variance), controls.sum() + 1, freedom)
        variance = np.fmax(variance, between_days**2) * (1 + exposure**2 / (exposure[controls] ** 2).sum())
    else:
        variance = variance + _DAY * (before.cost.variance + cost.variance)
    return Gap(value - _luck(before, variance), np.sqrt(variance), freedom)


def _luck(before: Losses, variance: Array) -> Array:
    """Regression to the mean: the part of each segment's excess that was noise, and would not have recurred.

    It is the empirical Bayes share of noise in the variance between segments.
    """
    excess, sample = before.excess, before.cost
    noise = np.where(sample.count > 2, sample.variance / np.maximum(sample.count, 1), variance / 2)
    total = np.nansum(excess**2) / max(np.isfinite(excess).sum() - 1, 1)
    persistent = max(total - np.nansum(noise) / max(np.isfinite(noise).sum(), 1), 0)
    return np.asarray(np.maximum(excess, 0) * noise / np.maximum(noise + persistent, 1e-18))
