"""Which laps show what a driver can do. Each is judged against the driver's own laps where there are any."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import uniform_filter1d

from sports.racing.laps.course import Course
from sports.racing.laps.matching import is_flat
from sports.racing.laps.signals import bridged, correlation, median, runs
from sports.trial import Array

CRAWL = 0.55  # of the driver's own speed at that place
CRAWL_ALONE = 0.42  # of the layout's speed, once that is scaled to the driver's pace
CRAWL_TIME = 2.0  # s
PIT_ZONE = 0.02  # of a lap, either side of the line
NEIGHBOURS = 3
SLOWER_THAN_BEFORE = 1.18
SLOWER_THAN_AFTER = 1.32  # more, as a novice improves quickly
SLOW = 1.08
FALLING_BACK = 1.12  # times one of the laps just before
OWN_RHYTHM = 0.8  # the least correlation of speed between two laps that one driver drives freely
CLOSE_RHYTHM = 0.88  # the same, for a lap that is FALLING_BACK: improvement does not explain that
ANY_RHYTHM = 0.4  # and between any two drivers' laps
EASING = 1.12  # of the time that a stretch takes at the pace of the lap's best quarter
EASING_SPAN = 0.1  # of a lap, over which that is measured
SLOW_PERIOD = 0.08  # of a lap's time, lost in one go
SHARE_OF_PERIOD = 0.025  # of a lap's time: what it may lose to a slow period and still count


def judge(
    speeds: list[Array | None], durations: list[float], faults: list[str | None], course: Course
) -> list[str | None]:
    """Why each stretch of an outing does not count, from its aligned speed, its time and any fault."""
    known = {
        index: np.maximum(bridged(course.axis, speed), 0.1)
        for index, speed in enumerate(speeds)
        if speed is not None and faults[index] is None
    }
    reasons = list(faults)
    if not known:
        return reasons
    best = min(durations[index] for index in known)
    fastest = sorted(known, key=durations.__getitem__)[:NEIGHBOURS]
    peers = [known[index] for index in fastest if durations[index] < SLOW * best]
    own = np.median(peers, axis=0) if len(peers) > 1 else peers[0]
    verdicts = _judged(list(known.values()), [durations[index] for index in known], own, course)
    lost = _lost_to_slow_periods(known, own, course) if len(known) > 1 else {}
    for index, verdict in zip(known, verdicts, strict=True):
        if not verdict and lost.get(index, 0) > SHARE_OF_PERIOD * best and durations[index] > best:
            verdict = (
                f"Safety-car, warm-up or cool-down lap: it loses {lost[index]:.1f} s in a stretch driven far "
                "off the driver's own pace. Restore it if it was driven in earnest."
            )
        reasons[index] = verdict
    return reasons


def _lost_to_slow_periods(speeds: dict[int, Array], own: Array, course: Course) -> dict[int, float]:
    """The seconds that each lap loses to them. A period runs on from lap to lap, wherever the line falls."""
    usual, width = course.axis[1] / own[:-1], round(EASING_SPAN * len(own))
    lost: dict[int, float] = {}
    indices = np.array(list(speeds))
    for stint in np.split(indices, np.flatnonzero((np.diff(indices) > 1) | (not course.closed)) + 1):
        seconds = np.array([course.axis[1] / speeds[index][:-1] for index in stint])
        taken, due = (uniform_filter1d(one.ravel(), width) for one in (seconds, np.tile(usual, len(stint))))
        slowness = (taken / due).reshape(seconds.shape)
        pace = _pace_shown(np.maximum(np.quantile(slowness, 0.25, axis=1), 1))[:, None]
        losses, counted = (seconds - pace * usual).ravel(), np.zeros(seconds.size)
        for first, last in zip(*runs((slowness > EASING * pace).ravel()), strict=True):
            if losses[first : last + 1].sum() > SLOW_PERIOD * usual.sum():
                counted[first : last + 1] = losses[first : last + 1]
        lost |= dict(zip(stint.tolist(), counted.reshape(seconds.shape).sum(axis=1).tolist(), strict=True))
    return lost


def _pace_shown(quarters: Array) -> Array:
    """Each lap's own, unless the laps around it show that the driver was not trying in any part of it."""
    around = sliding_window_view(np.pad(quarters, NEIGHBOURS, "edge"), 2 * NEIGHBOURS + 1)
    before, after = around[:, :NEIGHBOURS].min(axis=1), around[:, -NEIGHBOURS:].min(axis=1)
    shown = np.minimum(before * SLOWER_THAN_BEFORE, after * SLOWER_THAN_AFTER) / EASING
    return np.asarray(np.minimum(quarters, shown))


def _judged(speeds: list[Array], durations: list[float], own: Array, course: Course) -> list[str | None]:
    """Why each of the uninterrupted laps does not count, as a whole."""
    axis, reference = course.axis, np.maximum(course.traces["speed"], 0.1)
    reasons: list[str | None] = []
    for index, (speed, duration) in enumerate(zip(speeds, durations, strict=True)):
        alone = speed is own
        usual = reference if alone else own
        slower = float(np.mean(1 / speed) / np.mean(1 / usual))
        fell_back = duration > FALLING_BACK * min(durations[max(index - NEIGHBOURS, 0) : index + 1])
        rhythm = ANY_RHYTHM if alone else CLOSE_RHYTHM if fell_back else OWN_RHYTHM
        held_up = slower > SLOW and not is_flat(usual) and correlation(speed, usual) < rhythm
        if held_up and alone:
            reasons.append(
                "Safety-car or cool-down lap: it is slow, and its speed does not follow the corners."
            )
        else:
            crawl = _crawl(speed, usual, axis, CRAWL_ALONE if alone else CRAWL)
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
        f"driver's own {own:.1f} s in this outing. Restore it if it was driven in earnest."
    )


def _crawl(speed: Array, usual: Array, axis: Array, limit: float) -> str | None:
    """A stretch far slower than the rest of the lap would have it: the pit lane, or a spin."""
    ratio = speed / usual
    for first, last in zip(*runs(ratio < limit * median(ratio)), strict=True):
        stretch = slice(first, last + 1)
        found = f"{ratio[stretch].min():.0%} of the usual speed"
        if axis[first] <= PIT_ZONE * axis[-1]:
            return f"Out-lap: it begins at {found}, as from the pit lane. Only flying laps count."
        if axis[last] >= (1 - PIT_ZONE) * axis[-1]:
            return f"In-lap: it ends at {found}, as in the pit lane or behind a safety car."
        if np.sum(axis[1] / speed[stretch]) >= CRAWL_TIME:
            return (
                f"Spin or off: the car falls to {found} at {axis[first]:.0f} m. "
                "Restore the lap if it was driven in earnest."
            )
    return None
