"""Channels of different rates on the moments of the fastest."""

import numpy as np

from sports.recording import Series
from sports.signals import Mask
from sports.trial import Array

SHORTEST_GAP = 0.7  # s; anything shorter is interpolated
SLOWEST_RATE = 2.0  # s between samples


def timeline(clocks: list[Array]) -> Array:
    """The fastest channel's moments, the others' where it is silent, and one moment inside each gap."""
    time, *others = sorted(clocks, key=len, reverse=True)
    for other in others:
        if not _same(other, time):
            extra = other[~covered(time, other) | (other < time[0]) | (other > time[-1])]
            time = np.union1d(time, extra) if extra.size else time
    gaps = np.flatnonzero(np.diff(time) > _longest_step(time))
    return np.insert(time, gaps + 1, (time[gaps] + time[gaps + 1]) / 2) if gaps.size else time


def on_timeline(series: Series, time: Array, hold: bool) -> Array:
    """NaN in the channel's gaps."""
    if _same(series.time, time):
        return series.values
    if hold:
        values = series.values[np.maximum(np.searchsorted(series.time, time, "right") - 1, 0)]
    else:
        values = np.interp(time, series.time, series.values)
    return np.where(covered(series.time, time), values, np.nan)


def covered(samples: Array, time: Array) -> Mask:
    """Which moments lie outside the gaps between samples, and no more than a step beyond their ends."""
    if _same(samples, time):
        return np.ones(len(time), bool)
    longest = _longest_step(samples)
    bounds = np.concatenate([[-np.inf], samples, [np.inf]])
    after = np.searchsorted(bounds, time)
    inside = (bounds[after] - bounds[after - 1] <= longest) | (bounds[after] == time)
    beyond = np.maximum(samples[0] - time, time - samples[-1])
    return np.asarray(inside | ((beyond > 0) & (beyond <= longest)))


def _same(first: Array, second: Array) -> bool:
    return first is second or (len(first) == len(second) and bool((first == second).all()))


def _longest_step(time: Array) -> float:
    """The longest time between two samples that is not a gap."""
    steps = np.sort(time[1:] - time[:-1])
    return max(SHORTEST_GAP, 1.9 * min(float(steps[int(0.9 * len(steps))]), SLOWEST_RATE))
