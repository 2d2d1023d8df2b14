"""Reads the movements of the wheel that catch a slide, from a recording's own samples.

A slide can be over in half a second, which is less than one cell of the course's axis in a slow corner, so a
cell's mean hides it. Alignment therefore keeps each cell's largest movements, which `reader` then reads.
"""

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter, minimum_filter1d, uniform_filter1d

from sports.signals import Array, Channels

# Named so that no channel of a domain can collide with them.
OPPOSITE_LOCK, CORRECTION = " opposite lock", " correction"

LOADED = 0.4  # of the lap's hard cornering: the car is well into a turn
STRAIGHT = 0.15  # of the same: it is going straight
_SMOOTHING = 0.5  # s
_HELD = 1.1  # s for which the load must stay on one side, because the wheel leads a change of direction
_STEADY = 1.5  # s: a movement of the wheel that is over in less than half of this is a correction
_GLITCH = 3  # samples, of which one alone is not believed


def hard(trace: Array) -> float:
    """Return the size that a sideways trace reaches in the hardest turns: its 95th percentile."""
    return float(np.sort(np.abs(np.nan_to_num(trace)))[len(trace) * 19 // 20])


def catches(time: Array, channels: Channels) -> Channels:
    """Return the degrees of opposite lock and of correction at each sample, or nothing without steering.

    Both are 0 unless the car is well into a turn, and neither depends on which way the logger counts.
    """
    if "steering" not in channels or not (seen := np.isfinite(channels["steering"])).any():
        return {}
    interval = float(np.median(np.diff(time)))

    def samples(seconds: float) -> int:
        return 2 * round(seconds / interval / 2) + 1

    wheel = median_filter(np.nan_to_num(channels["steering"]), _GLITCH)
    steady = median_filter(wheel, samples(_STEADY))
    load = uniform_filter1d(np.nan_to_num(channels.get("lateral_accel", steady)), samples(_SMOOTHING))
    most = hard(load)
    straight = seen & (np.abs(load) <= STRAIGHT * most)
    centre = wheel[straight].mean() if straight.any() else 0
    side = (minimum_filter1d(load, samples(_HELD)) > STRAIGHT * most).astype(float)
    side -= maximum_filter1d(load, samples(_HELD)) < -STRAIGHT * most
    side *= seen & (np.abs(load) > LOADED * most)
    side *= np.sign((wheel - centre) @ side)
    return {
        OPPOSITE_LOCK: np.maximum((centre - wheel) * side, 0),
        CORRECTION: np.maximum((steady - wheel) * side, 0),
    }
