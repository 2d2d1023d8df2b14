"""Which laps show what a driver can do. Each is judged against the driver's own laps where there are any."""

import numpy as np

from sports.racing.laps.course import Course
from sports.racing.laps.matching import is_flat
from sports.racing.laps.pace import (
    NEIGHBOURS,
    SLOWER_THAN_AFTER,
    SLOWER_THAN_BEFORE,
    lost_to_slow_periods,
    settled_pace,
)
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
