"""When each of a file's own lap signals says that the car crossed the line."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter

from sports.racing.laps.outing import FRACTION, LONGEST_GAP, Outing
from sports.racing.laps.position import STANDSTILL
from sports.racing.laps.stretch import SHORTEST_LAP
from sports.recording import Recording, Series
from sports.signals import median
from sports.spec import DISTANCE
from sports.trial import Array

OVERHANG = 0.5  # s outside a file within which its line may lie
HIGHEST_COUNT = 5000
SHORTEST_COUNT = 10.0  # s for which a counter must hold a value that it then takes back
LEAST_RESTART = 5.0  # s by which a lap timer falls at the line


@dataclass(frozen=True)
class Marks:
    moments: Array
    signal: str | None = None  # the file's own that gave them, in a driver's words
    timed: bool = False  # to the thousandth, so better than any position that agrees with them
    guessed: bool = False  # a lap apart, but at a place of our own choosing
    closed: bool = True  # else they are the starts and finishes of runs
    unsure: tuple[float, ...] = ()  # those of the moments that other signals dispute and cannot mend
    notes: tuple[str, ...] = ()


def stated_marks(recording: Recording, outing: Outing) -> list[Marks]:
    """Those that mark anything, the more exact first."""
    channels = recording.channels
    found = [("beacons", np.array(recording.beacons), True)]
    if "lap_timer" in channels:
        found.append(("lap timer", _timer_zeros(channels["lap_timer"]), True))
    if FRACTION in channels:
        found.append(("lap fraction", _fraction_wraps(channels[FRACTION]), True))
    if DISTANCE in channels:
        found += [
            ("lap distance", moments, False) for moments in _distance_resets(channels[DISTANCE], outing)
        ]
    if "lap" in channels:
        found.append(("lap counter", _counter_steps(channels["lap"]), False))
    marks = [
        Marks(within(moments, outing), signal, timed) for signal, moments, timed in found if moments.size
    ]
    return [one for one in marks if one.moments.size]


def within(moments: Array, outing: Outing) -> Array:
    """Those inside the recording, and at least a short lap after the one before."""
    slack = max(2 * outing.interval, OVERHANG)
    moments = np.sort(moments[(moments >= outing.time[0] - slack) & (moments <= outing.time[-1] + slack)])
    return np.asarray(moments[np.diff(outing.driven(moments), prepend=-np.inf) >= SHORTEST_LAP])


def _timer_zeros(timer: Series) -> Array:
    """When a running lap timer last read zero. One that shows the last lap's time gives no such moment."""
    restarts = np.flatnonzero(np.diff(timer.values) < -LEAST_RESTART) + 1
    found = []
    for time, values in zip(np.split(timer.time, restarts), np.split(timer.values, restarts), strict=True):
        running = np.append(values[0] < LEAST_RESTART and len(values) < 3, np.diff(values) > 0)
        zeros = np.sort((time - values)[running])
        constant = len(zeros) and zeros[3 * len(zeros) // 4] - zeros[len(zeros) // 4] < 1
        if constant and len(zeros) >= min(len(values) / 2, 5):
            found.append(median(zeros))
    # Many timers start with the file, wherever the car is.
    return np.array([zero for zero in found if not -0.02 < zero - timer.time[0] < 1])


def _distance_resets(distance: Series, outing: Outing) -> tuple[Array, ...]:
    """A distance that resets to above zero either counts from there or was reset late: a reading for each."""
    time, values = distance.time, distance.values
    after = np.flatnonzero((np.diff(values) < -SHORTEST_LAP) & (values[1:] < values[:-1] / 2)) + 1
    if not after.size:
        return ()
    # A dropout to zero comes back, and is no reset.
    later = np.minimum(np.searchsorted(time, time[after] + 2), len(time) - 1)
    earlier = np.maximum(np.searchsorted(time, time[after] - 2) - 1, 0)
    after = after[values[later] < values[earlier] - SHORTEST_LAP / 2]
    speed = np.maximum(np.interp(time[after], outing.time, outing.speed), STANDSTILL)
    zeros, step = time[after] - values[after] / speed, time[after] - time[after - 1]
    # Nor can it be followed far back into a gap.
    early = zeros < time[after] - np.minimum(1.5 * step, LONGEST_GAP)
    return (np.where(early, time[after] - step / 2, zeros), zeros) if early.any() else (zeros,)


def _fraction_wraps(fraction: Series) -> Array:
    """Where the fraction passes a whole number, also just before the first row or after the last."""
    valid = (fraction.values > -0.1) & (fraction.values < 1.1)
    time, laps = fraction.time[valid], np.unwrap(fraction.values[valid], period=1)
    if len(time) < 10:
        return np.empty(0)
    laps = np.maximum.accumulate(median_filter(laps, 3, mode="nearest"))
    time, laps = (np.r_[3 * one[0] - 2 * one[9], one, 3 * one[-1] - 2 * one[-10]] for one in (time, laps))
    return np.asarray(np.interp(np.arange(np.ceil(laps[0]), laps[-1]), laps, time))


def _counter_steps(counter: Series) -> Array:
    valid = (counter.values >= 0) & (counter.values < HIGHEST_COUNT)
    time, count = counter.time[valid], counter.values[valid]
    first = np.flatnonzero(np.diff(count, prepend=np.nan) != 0)
    around = np.r_[np.nan, count[first], np.nan]
    first = first[(around[:-2] != around[2:]) | (np.diff(time[first], append=np.inf) > SHORTEST_COUNT)]
    after = first[1:][np.diff(count[first]) != 0]
    # A step that comes after a long gap may lie anywhere in it.
    return np.asarray(time[after][time[after] - time[after - 1] <= LONGEST_GAP])
