"""Provides robust means, standard errors, significance tests and rank correlation for small samples.

The segment comparison, the advice and the training report are built on these. One trial among a few may hold
a spin or a lost marker, so means are winsorised, and the means and medians ignore NaN.
"""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy  # loads `scipy.stats` on first use, which keeps it out of the API's start-up
from scipy.special import stdtr, stdtrit

from sports.signals import Array, Mask

ALPHA = 0.05  # in each tail of a 90% interval
_WINSORISED = 6  # at each end of a sample, one value in this many is clipped to its neighbour
_PRIOR_DF = 3  # the weight, in degrees of freedom, of the pooled variance in each sample's variance


@dataclass(frozen=True)
class Sample:
    """The winsorised mean and variance (Tukey and McLaughlin) of each column, leaving out NaN."""

    mean: Array
    variance: Array  # 0 where there is one value
    count: Array

    @classmethod
    def of(cls, values: Array) -> Self:
        known = np.isfinite(values)
        count = known.sum(0)
        cut = count // _WINSORISED
        if len(values) >= _WINSORISED:
            low, high = np.take_along_axis(np.sort(values, 0), np.array([cut, count - 1 - cut]), 0)
            values = np.minimum(np.maximum(values, low), high)
        mean = np.where(known, values, 0).sum(0) / np.where(count, count, np.nan)
        squares = np.square(np.where(known, values - mean, 0)).sum(0)
        return cls(mean, squares * np.maximum(count - 1, 0) / np.maximum(count - 2 * cut - 1, 1) ** 2, count)

    @cached_property
    def df(self) -> Array:
        return np.asarray(np.maximum(self.count - 2 * (self.count // _WINSORISED) - 1, 0))


@dataclass(frozen=True)
class MeanDifference:
    """One sample's mean minus another's, with its standard error and degrees of freedom."""

    value: Array
    error: Array  # NaN where neither sample has two values
    df: Array

    @classmethod
    def between(cls, one: Sample, other: Sample) -> Self:
        df = one.df + other.df
        pooled = (one.df * one.variance + other.df * other.variance) / np.where(df, df, np.nan)
        parts = [
            (side.df * side.variance + _PRIOR_DF * pooled) / (side.df + _PRIOR_DF) / np.maximum(side.count, 1)
            for side in (one, other)
        ]
        # Welch and Satterthwaite's degrees of freedom
        spread = parts[0] ** 2 / (one.df + _PRIOR_DF) + parts[1] ** 2 / (other.df + _PRIOR_DF)
        welch = (parts[0] + parts[1]) ** 2 / np.where(spread > 0, spread, np.nan)
        return cls(one.mean - other.mean, np.sqrt(parts[0] + parts[1]), np.maximum(np.fmin(welch, df), 1))

    def column(self, index: int | slice) -> "MeanDifference":
        return MeanDifference(self.value[:, index], self.error[:, index], self.df[:, index])

    def margin(self) -> Array:
        """Return half the width of the 90% interval."""
        return np.asarray(self.error * stdtrit(self.df, 1 - ALPHA))

    def p_value(self) -> Array:
        """Return the one-sided p-value of Welch's test."""
        return np.asarray(stdtr(self.df, -np.abs(self.value) / np.maximum(self.error, 1e-12)))


def benjamini_hochberg(p_values: Array) -> Mask:
    """Return a mask of the p-values that are significant at a false discovery rate of `ALPHA`."""
    ordered = np.sort(p_values[np.isfinite(p_values)])
    passed = ordered[ordered <= ALPHA * np.arange(1, len(ordered) + 1) / max(len(ordered), 1)]
    return np.asarray(p_values <= passed.max(initial=-1))


def median_ratio(values: Array, weights: Array) -> float:
    """Return the median of values / weights, weighted by `weights`: a robust slope through the origin."""
    known = np.isfinite(values) & (weights > 0)
    if not known.any():
        return 0.0
    ratios, weights = values[known] / weights[known], weights[known]
    order = ratios.argsort()
    middles = weights[order].cumsum() - weights[order] / 2
    return float(np.interp(weights.sum() / 2, middles, ratios[order]))


def lower_median(values: Array) -> Array:
    """Return the lower median of each column, leaving out NaN."""
    rank = np.maximum(np.isfinite(values).sum(0) - 1, 0) // 2
    return np.asarray(np.take_along_axis(np.sort(values, 0), rank[None], 0)[0])


def spearman(first: Array, second: Array) -> Array:
    """Return Spearman's rank correlation along the last axis, or 0 where either side is constant."""
    ranks = (scipy.stats.rankdata(values, axis=-1) for values in (first, second))
    with warnings.catch_warnings(action="ignore", category=scipy.stats.ConstantInputWarning):
        found = scipy.stats.pearsonr(*ranks, axis=-1).statistic
    return np.where((np.ptp(first, axis=-1) == 0) | (np.ptp(second, axis=-1) == 0), 0.0, found)
