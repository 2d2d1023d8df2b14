"""Time that a driver loses by not trying. Both measures look past a lap's ends, so its line plays no part."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import uniform_filter1d

from sports.racing.laps.course import Course
from sports.signals import median, runs
from sports.trial import Array

NEIGHBOURS = 3  # laps
SLOWER_THAN_BEFORE = 1.18
SLOWER_THAN_AFTER = 1.32  # more, as a novice improves quickly
EASING = 1.12  # of the time that a stretch takes at the pace of the lap's best quarter
EASING_SPAN = 0.1  # of a lap, over which that is measured
SLOW_PERIOD = 0.08  # of a lap's time, lost in one go
AROUND = 9  # laps that show whether a driver has settled to a pace
SETTLED = 0.03  # of their median, within which most of them then are


def settled_pace(durations: list[float], index: int) -> float | None:
    """The lap time that the driver keeps to around that lap. None for one who is erratic or improving."""
    first = max(min(index - AROUND // 2, len(durations) - AROUND), 0)
    around = np.array(durations[first : first + AROUND])
    usual = median(around)
    alike = np.count_nonzero(np.abs(around / usual - 1) < SETTLED)
    return usual if alike > max(NEIGHBOURS, len(around) / 2) else None


def lost_to_slow_periods(speeds: dict[int, Array], own: Array, course: Course) -> dict[int, float]:
    """The seconds that each lap loses to long stretches far off the driver's `own` speed."""
    usual, width = course.axis[1] / own[:-1], round(EASING_SPAN * len(own))
    lost: dict[int, float] = {}
    indices = np.array(list(speeds))
    for stint in np.split(indices, np.flatnonzero((np.diff(indices) > 1) | (not course.closed)) + 1):
        seconds = np.array([course.axis[1] / speeds[index][:-1] for index in stint])
        taken, due = (uniform_filter1d(one.ravel(), width) for one in (seconds, np.tile(usual, len(stint))))
        slowness = (taken / due).reshape(seconds.shape)
        pace = _pace_shown(np.maximum(np.quantile(slowness, 0.25, axis=1), 1))[:, None]
        losses, counted = (seconds - pace * usual).ravel(), np.zeros(seconds.size)
        for period in runs((slowness > EASING * pace).ravel()):
            if losses[period].sum() > SLOW_PERIOD * usual.sum():
                counted[period] = losses[period]
        lost |= dict(zip(stint.tolist(), counted.reshape(seconds.shape).sum(axis=1).tolist(), strict=True))
    return lost


def _pace_shown(quarters: Array) -> Array:
    """Each lap's own, unless the laps around it show that the driver was not trying in any part of it."""
    around = sliding_window_view(np.pad(quarters, NEIGHBOURS, "edge"), 2 * NEIGHBOURS + 1)
    before, after = around[:, :NEIGHBOURS].min(axis=1), around[:, -NEIGHBOURS:].min(axis=1)
    shown = np.minimum(before * SLOWER_THAN_BEFORE, after * SLOWER_THAN_AFTER) / EASING
    return np.asarray(np.minimum(quarters, shown))
