"""A lap's channels on one even clock, so that no metric depends on the logger's rate."""

import math
from collections import defaultdict
from functools import cache

import numpy as np

from sports.signals import parabolic_peak
from sports.trial import Array, Channels
from sports.units import METRES_PER_DEGREE

STEP = 0.1  # s
_LONGEST_BRIDGE = 2.0  # s; a longer hole stays unknown
_LEAST_SEEN = 0.8  # the share of a lap that a mean must cover
_QUICK = 0.3  # s
_LEADS = np.arange(-10, 41)  # ticks
_LEAST_MATCH = 0.3  # a correlation


def at_10_hz(samples: Channels) -> Channels:
    """Each channel's mean over every tick, NaN inside gaps. Latitude and longitude become x and y.

    A channel that never changes is a dead sensor, and is left out.
    """
    time = samples["time"]
    edges = np.arange(time[0], time[-1], STEP)
    alike: dict[bytes, list[str]] = defaultdict(list)  # channels that were sampled at the same moments
    for name, values in samples.items():
        if np.fmax.reduce(values) > np.fmin.reduce(values):
            alike[np.isfinite(values).tobytes()].append(name)
    lap: Channels = {}
    for pattern, names in alike.items():
        seen = np.frombuffer(pattern, bool)
        means = _tick_means(time[seen], np.array([samples[name][seen] for name in names]), edges)
        lap.update(zip(names, means, strict=True))
    if "latitude" in lap and "longitude" in lap and not ("x" in lap and "y" in lap):
        lap["x"] = METRES_PER_DEGREE * np.cos(np.radians(np.nanmean(samples["latitude"]))) * lap["longitude"]
        lap["y"] = METRES_PER_DEGREE * lap["latitude"]
    return lap


def _tick_means(time: Array, values: Array, edges: Array) -> Array:
    # Averaging, where picking samples would fold a fast logger's vibration into slow wobbles.
    spans = np.diff(time)
    areas = np.zeros_like(values)
    np.cumsum(spans * (values[:, 1:] + values[:, :-1]) / 2, axis=1, out=areas[:, 1:])
    at = np.clip(np.searchsorted(time, edges, side="right") - 1, 0, len(spans) - 1)
    past, first = edges - time[at], values[:, at]
    integral = areas[:, at] + past * (first + (values[:, at + 1] - first) * (past / spans[at] / 2))
    integral[:, (spans[at] > _LONGEST_BRIDGE) | (edges < time[0]) | (edges > time[-1])] = np.nan
    return np.asarray(np.diff(integral) / STEP)


def blurred(values: Array, seconds: float) -> Array:
    """A Gaussian blur with that standard deviation."""
    kernel = _gaussian(seconds)
    reach = len(kernel) // 2
    return np.convolve(values.take(np.arange(-reach, len(values) + reach), mode="clip"), kernel, "valid")


@cache
def _gaussian(seconds: float) -> Array:
    reach = int(3 * seconds / STEP + 0.5)
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) * STEP / seconds) ** 2)
    return np.asarray(kernel / kernel.sum())


def rate(values: Array, seconds: float) -> Array:
    """The change a second, blurred."""
    return blurred(np.gradient(values, STEP), seconds)


def band_passed(values: Array) -> Array:
    """The movements of about 0.7 to 2.5 a second: faster than any corner, slower than a sensor's noise."""
    rest = values - blurred(values, _QUICK)
    return blurred(rest - blurred(rest, _QUICK), STEP)


def mean(values: Array, weights: Array | None = None) -> float:
    """NaN where too little of the lap was seen, or nothing in it has any weight."""
    weights = np.ones(len(values)) if weights is None else weights
    if math.isfinite(weighted := values @ weights):
        return float(weighted / total) if (total := weights.sum()) > 0 else math.nan
    seen = np.isfinite(values) & np.isfinite(weights)
    total = weights[seen].sum()
    if seen.mean() < _LEAST_SEEN or total <= 0:
        return math.nan
    return float(values[seen] @ weights[seen] / total)


def lead(first: Array, second: Array) -> float:
    """Seconds by which `second` follows `first`, whichever way each is signed. NaN if it does not follow."""
    first, second = (np.nan_to_num(values - mean(values)) for values in (first, second))
    around = second.take(np.arange(_LEADS[0], len(second) + _LEADS[-1]), mode="wrap")
    match = np.abs(np.correlate(around, first))
    best = int(match.argmax())
    perfect = np.linalg.norm(first) * np.linalg.norm(second)
    if not 0 < best < len(match) - 1 or match[best] <= _LEAST_MATCH * perfect:
        return math.nan
    return float(STEP * (_LEADS[0] + parabolic_peak(match, best)))
