"""How sure each segment's loss is, and whether it is more than noise."""

from dataclasses import dataclass, replace
from math import isnan
from typing import Self

import numpy as np
from scipy.special import ndtri

from assessment.answers import Estimate
from assessment.debrief.samples import RISK, Gap, Mask, Sample, common_factor, discoveries, scatter
from sports.facts import DECIMALS, average
from sports.trial import Array

_FEWEST = 3  # trials that show a variance, or segments that show a scatter
_THIRD, _THIRD_ERROR = 1.09, 0.8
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


def to_others(gap: Gap, exposure: Array, lead: float = 0.0) -> Loss:
    gap = replace(gap, value=gap.value - lead * exposure)
    if np.isnan(gap.error).all() and (known := np.isfinite(gap.value).sum()) >= _FEWEST:
        # One trial a side shows no noise, but it can be no more than the segments differ among themselves.
        noise = scatter(gap.value - common_factor(gap.value, exposure) * exposure)
        gap = Gap(gap.value, np.full(len(exposure), noise), np.full(len(exposure), known - 1))
    reach = gap.reach()
    return Loss(gap.value, gap.value - reach, gap.value + reach, discoveries(gap.tail()))


def to_best(used: Array, pool: Array, earlier: Array, exposure: Array | None, *, single: bool) -> Loss:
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
    if exposure is not None:
        third = _THIRD + ndtri(1 - RISK / len(exposure)) * _THIRD_ERROR / np.sqrt(len(pool))
        ordinary = common_factor(np.sqrt(variance), exposure) * exposure
        luck = ordinary * (ndtri(1 - RISK / len(pool)) if single else third)
    low = np.minimum(value - luck, own.mean - ranked[min(1, len(pool) - 1)])
    if len(earlier) and exposure is not None:
        since = Gap.between(own, Sample.of(earlier))
        since = replace(since, value=since.value - max(common_factor(since.value, exposure), 0) * exposure)
        worse = discoveries(since.tail()) & (since.value > 0)
        low = np.where(worse, np.maximum(low, np.minimum(since.value - since.reach(), value)), low)
    return Loss(value, low, value + reach, low > 0)
