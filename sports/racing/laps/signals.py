"""Operations on sampled signals that know nothing of racing."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solveh_banded
from scipy.signal import correlate

from sports.trial import Array, Channels

Mask = NDArray[np.bool_]
Points = NDArray[np.complex128]
"""Places on a map: metres east, plus 1j times metres north."""

KNOT_STEP = 0.1  # s
LONGEST_BRIDGE = 12.0  # s; longer gaps are shortened, so that cost follows the samples and not the clock
LEAST_OUTLIER = 3.0  # m
NOISE_STEP = 0.25  # s; closer samples are often interpolated, and hide their noise
MOST_NOISE = 5.0  # m
ROUNDS = 5
_OTHERS = np.array([np.delete(np.arange(5), index) for index in range(5)])


@dataclass(frozen=True)
class Curve:
    time: Array
    values: NDArray[Any]

    def at(self, time: Array) -> NDArray[Any]:
        return np.asarray(np.interp(time, self.time, self.values))

    def slope(self) -> "Curve":
        return Curve(self.time, np.gradient(self.values) / np.gradient(self.time))


def smooth(time: Array, metres: NDArray[Any], order: int, agility: float, least_noise: float) -> Curve:
    """A penalised spline that ignores outliers, and smooths only as much as the samples' own noise asks.

    `agility` is the spectral density of the true curve's derivative of that `order`, as in a Kalman smoother.
    """
    steps = np.minimum(time[1:] - time[:-1], LONGEST_BRIDGE)
    clock, usual = running_sum(steps), median(steps)
    count = max(order + 1, int(clock[-1] / max(KNOT_STEP, usual / 4)) + 1)
    step = clock[-1] / (count - 1)
    knots = step * np.arange(count)
    left = np.minimum((clock / step).astype(int), count - 2)
    share = clock / step - left

    stencil = np.array([(-1) ** i * math.comb(order, i) for i in range(order + 1)], float)
    penalty, ones = np.zeros((order + 1, count)), np.ones(count - order) / (agility * step ** (2 * order - 1))
    for band in range(order + 1):
        penalty[band, : count - band] = np.convolve(ones, stencil[band:] * stencil[: order + 1 - band])

    def gather(on_left: Array, on_right: Array) -> Array:
        return np.asarray(np.bincount(left, on_left, count) + np.bincount(left + 1, on_right, count))

    centre = metres.mean()
    parts = [(metres - centre).real, (metres - centre).imag] if np.iscomplexobj(metres) else [metres - centre]
    noise, spiky = _noise(time, metres, usual)
    noise, weight = max(noise, least_noise), np.ones(len(time))
    # Only a stiff curve shows the spikes, so it loosens as they lose their weight.
    for stiffness in np.geomspace(max(noise, LEAST_OUTLIER), noise, ROUNDS) if spiky else [noise]:
        lower, upper = weight * (1 - share), weight * share
        bands = penalty * stiffness**2
        bands[0] += gather(lower * (1 - share), upper * share) + 1e-12 * bands[0].max()
        bands[1] += np.bincount(left, lower * share, count)
        targets = np.array([gather(lower * part, upper * part) for part in parts]).T
        solved = solveh_banded(bands, targets, lower=True, check_finite=False)
        fitted = (solved[:, 0] + 1j * solved[:, 1] if len(parts) > 1 else solved[:, 0]) + centre
        if spiky:
            error = np.abs(metres - np.interp(clock, knots, fitted))
            weight = np.maximum((1 + (error / max(6 * median(error), LEAST_OUTLIER)) ** 2) ** -2, 1e-9)
    return Curve(np.interp(knots, clock, time), fitted)


def _noise(time: Array, metres: NDArray[Any], step: float) -> tuple[float, bool]:
    """How far samples lie from a cubic through their neighbours, and whether any is a spike."""
    apart = int(min(max(NOISE_STEP / step, 1), len(time) // 5))
    rows = np.arange(len(time) - 4 * apart) + apart * np.arange(5)[:, None]
    times = time[rows]
    weights = 1 / (times[:, None] - times[_OTHERS]).prod(axis=1)
    misses = np.abs((weights * metres[rows]).sum(axis=0)) / np.sqrt((weights**2).sum(axis=0))
    noise = 1.5 * median(misses)
    return min(noise, MOST_NOISE), bool(misses.max() > max(LEAST_OUTLIER, 6 * noise))


def median(values: Array) -> float:
    """Of finite values. On the few hundred of a lap, `np.median` spends most of its time on checks."""
    ordered = np.sort(values)
    return float(ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2


def running_sum(steps: Array) -> Array:
    """From zero, along the last axis."""
    sums = np.zeros((*steps.shape[:-1], steps.shape[-1] + 1))
    np.cumsum(steps, axis=-1, out=sums[..., 1:])
    return sums


def integral(over: Array, values: Array) -> Array:
    return running_sum((over[1:] - over[:-1]) * (values[1:] + values[:-1]) / 2)


def rising(values: Array) -> Array:
    """The running maximum, made to rise strictly so that it can be inverted."""
    return np.asarray(np.maximum.accumulate(values) + 1e-7 * np.arange(len(values)))


def bridged(over: Array, values: NDArray[Any]) -> NDArray[Any]:
    """The values with straight lines in place of NaN."""
    seen = np.isfinite(values)
    return values if seen.all() or not seen.any() else np.interp(over, over[seen], values[seen])


def cell_means(over: Array, channels: Channels, edges: Array) -> Channels:
    """Each channel's mean between each two edges, or NaN where less than half of that stretch was seen."""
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
    """Mean 0 and deviation 1, with 0 for NaN and for a constant."""
    seen = np.isfinite(values)
    count = max(np.count_nonzero(seen), 1)
    mean = values.sum(where=seen) / count
    centred = np.where(seen, values - mean, 0)
    spread = math.sqrt(centred @ centred / count)
    return np.asarray(centred / spread if spread > 1e-9 * abs(mean) else 0 * centred)


def correlation(first: Array, second: Array) -> float:
    if not (both := np.isfinite(first + second)).all():
        first, second = first[both], second[both]
    return float(standardised(first) @ standardised(second) / max(len(first), 1))


def sliding_correlation(trace: Array, template: Array) -> Array:
    """Of the template with each stretch of the trace that is as long."""
    count = len(template)
    sums, squares = (one[count:] - one[:-count] for one in running_sum(np.array([trace, trace**2])))
    spread = np.sqrt(np.maximum(count * squares - sums**2, 0)) + 1e-6 * count
    return np.asarray(correlate(trace, standardised(template), "valid") / spread)


def summit(values: Array, index: int) -> float:
    """The index at the top of a parabola through a peak and its neighbours."""
    if not 0 < index < len(values) - 1:
        return index
    before, peak, after = values[index - 1 : index + 2]
    return float(index + (after - before) / (2 * (2 * peak - before - after) + 1e-12))


def runs(mask: Mask) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The first and the last index of each run of True."""
    changes = np.flatnonzero(np.diff(np.concatenate([[False], mask, [False]])))
    return changes[::2], changes[1::2] - 1
