"""Which laps show what a driver can do. Each is judged against the driver's own laps where there are any."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import uniform_filter1d

from sports.racing.laps.course import Course
from sports.racing.laps.locate import is_flat
from sports.signals import bridged, correlation, median, runs
from sports.trial import Array

CRAWL = 0.55  # of the driver's own speed at that place
CRAWL_ALONE = 0.42  # of the layout's speed, once that is scaled to the driver's pace
CRAWL_TIME = 2.0  # s
PIT_ZONE = 0.02  # of a lap, either side of the line
SLOW = 1.08
FALLING_BACK = 1.12  # times one of the laps just before
OWN_CORRELATION = 0.8  # the least correlation of speed between two laps that one driver drives freely
CLOSE_CORRELATION = 0.88  # the same, for a lap that is FALLING_BACK: improvement does not explain that
ANY_CORRELATION = 0.4  # and between any two drivers' laps
SHARE_OF_PERIOD = 0.025  # of a lap's time: what it may lose to a slow period and still count


NEIGHBOURS = 3  # laps
SLOWER_THAN_BEFORE = 1.18
SLOWER_THAN_AFTER = 1.32  # more, as a novice improves quickly
EASING = 1.12  # of the time that a stretch takes at the pace of the lap's best quarter
EASING_SPAN = 0.1  # of a lap, over which that is measured
SLOW_PERIOD = 0.08  # of a lap's time, lost in one go
AROUND = 9  # laps that show whether a driver has settled to a pace
SETTLED = 0.03  # of their median, within which most of them then are


def judge(
    speeds: list[Array | None],
    durations: list[float],
    faults: list[str | None],
    course: Course,
    crawl_time: float,
) -> list[str | None]:
    """Why each stretch of an outing does not count, from its aligned speed, its time and any fault.

    `crawl_time` is how many seconds the logger may make a car seem to crawl.
    """
    whole = {i: np.maximum(bridged(course.axis, one), 0.1) for i, one in enumerate(speeds) if one is not None}
    flying, reasons = [index for index in whole if faults[index] is None], list(faults)
    if not flying:
        return reasons
    times = [durations[index] for index in flying]
    fastest = sorted(flying, key=durations.__getitem__)[:NEIGHBOURS]
    peers = [whole[index] for index in fastest if durations[index] < SLOW * min(times)]
    own = np.median(peers, axis=0) if len(peers) > 1 else peers[0]
    verdicts = _judged([whole[index] for index in flying], times, own, course, max(CRAWL_TIME, crawl_time))
    lost = lost_to_slow_periods(whole, own, course) if len(flying) > 1 else {}
    for order, (index, verdict) in enumerate(zip(flying, verdicts, strict=True)):
        reasons[index] = verdict
        if verdict or index == fastest[0]:
            continue
        if (usual := settled_pace(times, order)) and durations[index] > SLOW * usual:
            reasons[index] = _slow(durations[index], usual)
        elif lost[index] > SHARE_OF_PERIOD * min(times):
            reasons[index] = (
                f"Safety-car, warm-up or cool-down lap: it loses {lost[index]:.1f} s in a stretch driven "
                "far off the driver's own pace. Restore it if it was driven in earnest."
            )
    return reasons


def _judged(
    speeds: list[Array], durations: list[float], own: Array, course: Course, crawl_time: float
) -> list[str | None]:
    """Why each of the uninterrupted laps does not count, as a whole."""
    axis, reference = course.axis, np.maximum(course.traces["speed"], 0.1)
    reasons: list[str | None] = []
    for index, (speed, duration) in enumerate(zip(speeds, durations, strict=True)):
        alone = speed is own
        usual = reference if alone else own
        slower = float(np.mean(1 / speed) / np.mean(1 / usual))
        fell_back = duration > FALLING_BACK * min(durations[max(index - NEIGHBOURS, 0) : index + 1])
        least = ANY_CORRELATION if alone else CLOSE_CORRELATION if fell_back else OWN_CORRELATION
        held_up = slower > SLOW and not is_flat(usual) and correlation(speed, usual) < least
        if held_up and alone:
            reasons.append(
                "Safety-car or cool-down lap: it is slow, and its speed does not follow the corners."
            )
        else:
            crawl = _crawl(speed, usual, axis, CRAWL_ALONE if alone else CRAWL, crawl_time)
            slow = _slow(duration, min(durations)) if held_up else None
            reasons.append(slow if slow and median(speed / usual) < 1 / SLOW else crawl or slow)

    for order, limit in ((1, SLOWER_THAN_BEFORE), (-1, SLOWER_THAN_AFTER)):
        recent: list[float] = []
        for index in range(len(durations))[::order]:
            if reasons[index] is None and recent and durations[index] > limit * min(recent[-NEIGHBOURS:]):
                reasons[index] = _slow(durations[index], min(recent[-NEIGHBOURS:]))
            if reasons[index] is None:
                recent.append(durations[index])
    return reasons


def _slow(duration: float, own: float) -> str:
    return (
        f"Safety-car, warm-up or cool-down lap: {duration:.1f} s is {duration / own - 1:.0%} slower than the "
        f"driver's own {own:.1f} s in this outing. Restore it if it was driven in earnest, as in rain."
    )


def _crawl(speed: Array, usual: Array, axis: Array, limit: float, seconds: float) -> str | None:
    """A stretch far slower than the rest of the lap would have it: the pit lane, or a spin."""
    ratio = speed / usual
    for stretch in runs(ratio < limit * median(ratio)):
        first, last = stretch.start, stretch.stop - 1
        found = f"{ratio[stretch].min():.0%} of the usual speed"
        if axis[first] <= PIT_ZONE * axis[-1]:
            return f"Out-lap: it begins at {found}, as from the pit lane. Only flying laps count."
        if axis[last] >= (1 - PIT_ZONE) * axis[-1]:
            return f"In-lap: it ends at {found}, as in the pit lane or behind a safety car."
        if np.sum(axis[1] / speed[stretch]) >= seconds:
            return (
                f"Spin or off: the car falls to {found} at {axis[first]:.0f} m. "
                "Restore the lap if it was driven in earnest."
            )
    return None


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
