"""Provides the numerical operations on sampled signals that the formats and the sports share."""

import math
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from sports.trial import Array, Channels

Mask = NDArray[np.bool_]
Indexes = NDArray[np.intp]
Points = NDArray[np.complex128]
"""Positions on a map, as complex numbers: metres east, plus 1j times metres north."""

MAD_TO_SD = 1.4826  # converts a median absolute deviation to a normal distribution's standard deviation


def median(values: Array) -> float:
    """Return the median of values that are all finite. It is faster than `np.median` on short arrays."""
    ordered = np.sort(values)
    return float(ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2


def quantile(values: Array, share: float) -> float:
    """Return the value that this share of the values lies below, without `np.quantile`'s overhead."""
    return float(np.sort(values)[int(share * len(values))])


def running_sum(steps: Array) -> Array:
    """Return the cumulative sum along the last axis, with a leading zero."""
    sums = np.zeros((*steps.shape[:-1], steps.shape[-1] + 1))
    np.cumsum(steps, axis=-1, out=sums[..., 1:])
    return sums


def integral(over: Array, values: Array) -> Array:
    """Return the cumulative trapezoidal integral of `values` with respect to `over`, starting at zero."""
    return running_sum((over[1:] - over[:-1]) * (values[1:] + values[:-1]) / 2)


def rising(values: Array) -> Array:
    """Return the running maximum, plus a tiny slope that makes it strictly increasing and so invertible."""
    return np.asarray(np.maximum.accumulate(values) + 1e-7 * np.arange(len(values)))


def bridged(over: Array, values: NDArray[Any]) -> NDArray[Any]:
    """Return the values with each NaN filled by linear interpolation along `over`."""
    seen = np.isfinite(values)
    return values if seen.all() or not seen.any() else np.interp(over, over[seen], values[seen])


def at_shares(values: NDArray[Any], shares: Array | float) -> NDArray[Any]:
    """Interpolate evenly spaced values at fractions of their extent, where 0 is the first and 1 the last."""
    return np.asarray(np.interp(shares, np.linspace(0, 1, len(values)), values))


def cell_means(over: Array, channels: Channels, edges: Array) -> Channels:
    """Return each channel's mean between consecutive edges, or NaN where over half of the bin is missing."""
    values, widths = np.array(list(channels.values())), (over[1:] - over[:-1])[None]
    row = np.minimum(np.maximum(np.searchsorted(over, edges) - 1, 0), len(over) - 2)
    share = np.minimum(np.maximum((edges - over[row]) / np.maximum(widths[0, row], 1e-9), 0), 1)
    if not (seen := np.isfinite(values)).all():
        values, widths = np.where(seen, values, 0), widths * (seen[:, 1:] & seen[:, :-1])
    before, after, part = values.take(row, 1), values.take(row + 1, 1), widths.take(row, 1) * share
    areas = running_sum(widths * (values[:, 1:] + values[:, :-1])).take(row, 1) / 2
    area = np.diff(areas + part * (before + share / 2 * (after - before)))
    width = np.diff(running_sum(widths).take(row, 1) + part)
    return dict(zip(channels, area / np.where(width >= np.diff(edges) / 2, width, np.nan), strict=True))


def standardised(values: Array) -> Array:
    """Scale values to mean 0 and standard deviation 1. NaN and constant signals become 0."""
    seen = np.isfinite(values)
    count = max(np.count_nonzero(seen), 1)
    mean = values.sum(where=seen) / count
    centred = np.where(seen, values - mean, 0)
    spread = math.sqrt(centred @ centred / count)
    return np.asarray(centred / spread if spread > 1e-9 * abs(mean) else 0 * centred)


def correlation(first: Array, second: Array) -> float:
    """Return the Pearson correlation over the samples where both signals are finite."""
    if not (both := np.isfinite(first + second)).all():
        first, second = first[both], second[both]
    return float(standardised(first) @ standardised(second) / max(len(first), 1))


def sliding_correlation(trace: Array, template: Array) -> Array:
    """Return the Pearson correlation of the template with each window of the trace of equal length."""
    count = len(template)
    sums, squares = (one[count:] - one[:-count] for one in running_sum(np.array([trace, trace**2])))
    spread = np.sqrt(np.maximum(count * squares - sums**2, 0)) + 1e-6 * count
    return np.asarray(scipy.signal.correlate(trace, standardised(template), "valid") / spread)


def parabolic_peak(values: Array, index: int) -> float:
    """Refine a peak's index to a fraction of a sample, by fitting a parabola to it and its neighbours."""
    if not 0 < index < len(values) - 1:
        return index
    before, peak, after = values[index - 1 : index + 2]
    return float(index + (after - before) / (2 * (2 * peak - before - after) + 1e-12))


def runs(mask: Mask) -> list[slice]:
    """Return a slice for each run of consecutive True values."""
    padded = np.concatenate([[False], mask, [False]])
    edges = (padded[1:] != padded[:-1]).nonzero()[0].tolist()
    return list(map(slice, edges[::2], edges[1::2]))
