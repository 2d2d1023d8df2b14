"""How sure each segment's loss is, and whether it is more than noise."""

from dataclasses import dataclass, replace
from math import isnan
from typing import Self

import numpy as np
from scipy.special import ndtri

from assessment.answers import Estimate
from assessment.debrief.costs import Costs
from assessment.debrief.samples import RISK, Gap, Sample, common_factor, discoveries, scatter
from sports.facts import DECIMALS, average
from sports.signals import Mask
from sports.trial import Array

_FEWEST = 3  # trials that show a variance, or segments that show a scatter
_WHOLE = 0.5  # of the risk of a false finding, which is spent on the sum of a segment's stages
_THIRD, _THIRD_ERROR = 1.09, 0.9
"""In standard deviations: how far a normal sample's best third is from its mean, and that distance's own
deviation times the root of the sample's size."""


@dataclass(frozen=True)
class Loss:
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
        ends = np.array([self.low, self.high])[..., None] * np.exp(ndtri([RISK, 1 - RISK]) * error)
        return replace(self, low=ends[0].min(-1), high=ends[1].max(-1))


def to_others(gap: Gap, exposure: Array, lead: float = 0.0, stages: Gap | None = None) -> Loss:
    """A fault often lies in one of the `stages` [S, K], and stands out there before it does in their sum."""
    gap = replace(gap, value=gap.value - lead * exposure)
    if np.isnan(gap.error).all() and (known := np.isfinite(gap.value).sum()) >= _FEWEST:
        # One trial a side shows no noise, but it can be no more than the segments differ among themselves.
        noise = scatter(gap.value - common_factor(gap.value, exposure) * exposure)
        gap = Gap(gap.value, np.full(len(exposure), noise), np.full(len(exposure), known - 1))
    reach = gap.reach()
    tails = gap.tail()
    if stages and (count := stages.value.shape[1]) > 1:
        least = np.where(stages.value * gap.value[:, None] > 0, np.nan_to_num(stages.tail(), nan=1), 1).min(1)
        tails = np.where(tails < RISK, np.minimum(tails / _WHOLE, least * count / (1 - _WHOLE)), tails)
    return Loss(gap.value, gap.value - reach, gap.value + reach, discoveries(tails))


def to_best(used: Array, pool: Array, earlier: Array, costs: Costs, *, single: bool) -> Loss:
    """To the `single` best or else the best third of `pool`, whose part from last time is `earlier` [N, S].

    The best of several is ahead by luck alone. So a timed loss is clear only if it exceeds what luck gives at
    the person's ordinary variation and a second trial bears it out, or if they were clearly better last time.
    """
    own, whole, ranked = Sample.of(used), Sample.of(pool), np.sort(pool, 0)
    value = np.where(
        whole.count > 1, own.mean - average(ranked[: 1 if single else max(len(pool) // 3, 1)]), np.nan
    )
    variance = np.where(own.count >= _FEWEST, own.variance, whole.variance)
    luck = reach = Gap(
        value, np.sqrt(variance / np.maximum(own.count, 1)), np.maximum(whole.freedom, 1)
    ).reach()
    exposure = costs.exposure
    if costs.timed:
        third = _THIRD + ndtri(1 - 2 * RISK / len(exposure)) * _THIRD_ERROR / np.sqrt(len(pool))
        # A straight causes little, but its time still varies.
        ordinary = np.maximum(*(common_factor(np.sqrt(variance), w) * w for w in (exposure, costs.sizes)))
        luck = ordinary * (ndtri(1 - RISK / len(pool)) if single else third)
    low = np.minimum(value - luck, own.mean - ranked[min(1, len(pool) - 1)])
    if len(earlier) and costs.timed:
        since = Gap.between(own, Sample.of(earlier))
        since = replace(since, value=since.value - max(common_factor(since.value, exposure), 0) * exposure)
        worse = discoveries(since.tail()) & (since.value > 0)
        low = np.where(worse, np.maximum(low, np.minimum(since.value - since.reach(), value)), low)
    return Loss(value, low, value + reach, low > 0)
