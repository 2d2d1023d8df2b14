"""Beacons from a list of lap times, which says how far apart they are and not when the first one was."""

import numpy as np

from sports.trial import Array
from sports.units import METRES_PER_DEGREE

MIN_LAPS = 3  # fewer fit almost anywhere
STEP = 0.02  # s
MAX_TRIALS = 5_000_000
MAX_SCATTER = 3.0  # m along the track
MIN_SPEED = 2.0  # m/s


def place_laps(lap_times: list[float], time: Array, latitude: Array, longitude: Array) -> list[float]:
    """The moments, so far apart, at which the car is at one place. Empty if there are no such moments."""
    fixed = (np.abs(latitude) <= 90) & (np.abs(longitude) <= 180) & (latitude != 0)
    time, latitude, longitude = time[fixed], latitude[fixed], longitude[fixed]
    since_first = np.append(0, np.cumsum(lap_times))
    slack = np.ptp(time) - since_first[-1] if len(time) else 0
    if len(lap_times) < MIN_LAPS or slack <= 0:
        return []
    step = max(STEP, slack * len(since_first) / MAX_TRIALS)
    moments = np.arange(time[0], time[0] + slack, step)[:, None] + since_first
    path = METRES_PER_DEGREE * (longitude * np.cos(np.radians(latitude[0])) + 1j * latitude)
    here, ahead, behind = (np.interp(moments + shift, time, path) for shift in (0, 0.5, -0.5))
    heading = (ahead - behind).mean(axis=1, keepdims=True)
    speed = np.maximum(np.abs(heading), 1e-9)
    # Lines differ sideways from lap to lap, so only the scatter along the track counts.
    scatter = (here * np.conj(heading) / speed).real.std(axis=1)
    scatter[speed[:, 0] < MIN_SPEED] = np.inf
    best = int((scatter / speed[:, 0]).argmin())
    return moments[best].tolist() if scatter[best] < MAX_SCATTER else []
