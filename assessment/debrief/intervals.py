"""How sure each segment's loss is, and whether it is more than noise."""

from dataclasses import dataclass, replace
from math import isnan
from typing import Self

import numpy as np
from scipy.special import ndtri

from assessment.answers import Estimate
from assessment.debrief.costs import Costs
from assessment.statistics import (
    ALPHA,
    MAD_TO_SD,
    Difference,
    Sample,
    benjamini_hochberg,
    median_ratio,
    robust_sd,
)
from sports.facts import DECIMALS, average
from sports.signals import Mask
from sports.trial import Array

_FEWEST = 3  # trials that show a variance, or segments that show a scatter
_WHOLE = 0.5  # of the risk of a false finding, which is spent on the sum of a segment's stages
_THIRD, _THIRD_ERROR = 1.09, 0.9
"""In standard deviations: how far a normal sample's best third is from its mean, and that distance's own
deviation times the root of the sample's size."""


@dataclass(frozen=True)
class Estimates:
    """[S] each, with a 90% interval."""

    value: Array
    low: Array
    high: Array
    clear: Mask

    def at(self, segment: int) -> Estimate | None:
        value, low, high = (
            round(float(each[segment]), DECIMALS) for each in (self.value, self.low, self.high)
        )
        return None if isnan(value + low + high) else Estimate(value=value, low=low, high=high)

    def beyond(self, least: float) -> Self:
        return replace(self, clear=self.clear & (np.abs(self.value) > least))

    def widened(self, error: float) -> Self:
        """By the relative error of a scale. That leaves the loss's sign as sure as it was."""
        ends = np.array([self.low, self.high])[..., None] * np.exp(ndtri([ALPHA, 1 - ALPHA]) * error)
        return replace(self, low=ends[0].min(-1), high=ends[1].max(-1))


def to_others(
    gap: Difference, sensitivity: Array, lead: float = 0.0, stages: Difference | None = None
) -> Estimates:
    """A fault often lies in one of the `stages` [S, K], and stands out there before it does in their sum."""
    gap = replace(gap, value=gap.value - lead * sensitivity)
    if np.isnan(gap.error).all() and (known := np.isfinite(gap.value).sum()) >= _FEWEST:
        # One trial a side shows no noise, but it can be no more than the segments differ among themselves.
        # Where there is more to lose there is more noise, so flat-out kinks must not set it for the corners.
        excess = gap.value - median_ratio(gap.value, sensitivity) * sensitivity
        in_proportion = MAD_TO_SD * median_ratio(np.abs(excess), sensitivity) * sensitivity
        noise = np.maximum(robust_sd(excess), in_proportion)
        gap = Difference(gap.value, noise, np.full(len(sensitivity), known - 1))
    margin = gap.margin()
    p_values = gap.p_value()
    if stages and (count := stages.value.shape[1]) > 1:
        least = np.where(
            stages.value * gap.value[:, None] > 0, np.nan_to_num(stages.p_value(), nan=1), 1
        ).min(1)
        p_values = np.where(
            p_values < ALPHA, np.minimum(p_values / _WHOLE, least * count / (1 - _WHOLE)), p_values
        )
    return Estimates(gap.value, gap.value - margin, gap.value + margin, benjamini_hochberg(p_values))


def to_best(used: Array, pool: Array, earlier: Array, costs: Costs, *, single: bool) -> Estimates:
    """To the `single` best or else the best third of `pool`, whose part from last time is `earlier` [N, S].

    The best of several is ahead by luck alone. So a timed loss is clear only if it exceeds what luck gives at
    the person's ordinary variation and a second trial bears it out, or if they were clearly better last time.
    """
    own, whole, ranked = Sample.of(used), Sample.of(pool), np.sort(pool, 0)
    value = np.where(
        whole.count > 1, own.mean - average(ranked[: 1 if single else max(len(pool) // 3, 1)]), np.nan
    )
    variance = np.where(own.count >= _FEWEST, own.variance, whole.variance)
    error = np.sqrt(variance / np.maximum(own.count, 1))
    chance = margin = Difference(value, error, np.maximum(whole.df, 1)).margin()
    sensitivity = costs.sensitivity
    if costs.timed:
        third = _THIRD + ndtri(1 - 2 * ALPHA / len(sensitivity)) * _THIRD_ERROR / np.sqrt(len(pool))
        # A straight causes little, but its time still varies.
        ordinary = np.maximum(*(median_ratio(np.sqrt(variance), w) * w for w in (sensitivity, costs.sizes)))
        chance = ordinary * (ndtri(1 - ALPHA / len(pool)) if single else third)
    low = np.minimum(value - chance, own.mean - ranked[min(1, len(pool) - 1)])
    if len(earlier) and costs.timed:
        since = Difference.between(own, Sample.of(earlier))
        since = replace(
            since, value=since.value - max(median_ratio(since.value, sensitivity), 0) * sensitivity
        )
        worse = benjamini_hochberg(since.p_value()) & (since.value > 0)
        low = np.where(worse, np.maximum(low, np.minimum(since.value - since.margin(), value)), low)
    return Estimates(value, low, value + margin, low > 0)
