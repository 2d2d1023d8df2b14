"""A robust smoothing spline, for noisy positions and distances."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solveh_banded

from sports.signals import median, running_sum
from sports.trial import Array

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


def smoothing_spline(
    time: Array, metres: NDArray[Any], order: int, process_noise: float, least_noise: float
) -> Curve:
    """A penalised spline that ignores outliers, and smooths only as much as the samples' own noise asks.

    `process_noise` is the spectral density of its derivative of that `order`, as in a Kalman smoother.
    """
    steps = np.minimum(time[1:] - time[:-1], LONGEST_BRIDGE)
    clock, usual = running_sum(steps), median(steps)
    count = max(order + 1, int(clock[-1] / max(KNOT_STEP, usual / 4)) + 1)
    step = clock[-1] / (count - 1)
    knots = step * np.arange(count)
    left = np.minimum((clock / step).astype(int), count - 2)
    share = clock / step - left

    stencil = np.array([(-1) ** i * math.comb(order, i) for i in range(order + 1)], float)
    penalty, ones = (
        np.zeros((order + 1, count)),
        np.ones(count - order) / (process_noise * step ** (2 * order - 1)),
    )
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
