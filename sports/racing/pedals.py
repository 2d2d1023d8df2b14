"""A pedal's real travel. Its sensor seldom reads 0 at rest and 100 at the floor: OBD gives 14 to 86%."""

from dataclasses import replace

import numpy as np

from sports.formats.log import JSON
from sports.recording import Recording, Series
from sports.trial import Array

ALLOWANCE = 3.0  # a stop this near 0 or 100 is taken as it is
HIGHEST_REST, LOWEST_FULL = 35.0, 55.0
AT_STOP = 0.03  # of the travel
LEAST_DWELL = {"throttle": 0.04, "brake": 0.3, "brake_pressure": 0.3}  # of the time, for a level to be a stop
LEAST_VISITS = 2
STRAY = 0.005  # of the samples may lie beyond a stop
LEAST_TRAVEL = 15.0


def with_real_travel(recording: Recording) -> Recording:
    """A stop is a level that the pedal comes back to and stays at, and does not pass."""
    channels, notes = dict(recording.channels), []
    for name in [name for name in LEAST_DWELL if name in channels]:
        time, values = channels[name].time, channels[name].values
        stray = int(STRAY * len(values))
        low, high = np.sort(values)[[stray, -1 - stray]]
        if high - low < LEAST_TRAVEL:
            continue
        rest = _stop(values, low, high, LEAST_DWELL[name]) if ALLOWANCE < low < HIGHEST_REST else None
        full = None
        # No driver brakes to the end of the travel, and JSON promises a share of it unless its zero is off.
        if name == "throttle" and (rest or recording.format != JSON) and LOWEST_FULL < high < 100 - ALLOWANCE:
            full = _stop(values, high, low, LEAST_DWELL[name])
        if name == "throttle" and rest and not full:
            # A driver who never holds it down does not show its end. Sensors leave a like margin at both.
            full = max(100 - rest, min(float(values.max()), 100))
        if rest is None and full is None:
            continue
        if name == "brake_pressure":
            channels[name] = Series(time, np.maximum(values - (rest or 0), 0))
            notes.append(f"The brake pressure rests at {rest:.0f} bar, which was taken as none.")
        else:
            ends = (rest or 0, full or 100)
            channels[name] = Series(time, np.interp(values, ends, (0, 100)))
            notes.append(
                f"The {name} moves between {ends[0]:.0f} and {ends[1]:.0f}%, taken as its full travel."
            )
    return replace(recording, channels=channels, notes=recording.notes + notes)


def _stop(values: Array, end: float, other_end: float, least_dwell: float) -> float | None:
    away = (values - end) / (other_end - end)
    there = np.abs(away) <= AT_STOP
    visits = np.diff(there[there | (away > 0.25)].astype(int), prepend=0) > 0
    if there.mean() < least_dwell or visits.sum() < LEAST_VISITS:
        return None
    return float(end + np.quantile(away[there], 0.9) * (other_end - end))  # so that its noise reads as none
