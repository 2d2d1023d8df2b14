"""Positions as metres on a local map, cleaned of what GPS receivers do to them."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter

from sports.layout import StartLine
from sports.racing.laps.smoothing import Curve, smoothing_spline
from sports.recording import Series
from sports.signals import Mask, Points, median
from sports.trial import Array
from sports.units import METRES_PER_DEGREE

JERK = 3.0  # m²/s⁵: how freely a car changes its acceleration
SPARSE = 0.25  # s between fixes, beyond which much of what looks like noise is cornering
SPIKE = 60.0  # m from the neighbouring fixes, beyond what the car's own movement explains
STANDSTILL = 2.0  # m/s
FEWEST_FIXES = 10


@dataclass(frozen=True)
class Path:
    curve: Curve
    fixes: Array  # when the position was really seen
    speed: Array  # at the fixes
    origin: StartLine | None  # None for x and y, whose map is unknown
    spikes: int  # how many fixes were dropped as impossible


def to_metres(latitude: Array | float, longitude: Array | float, origin: StartLine) -> Points:
    east = ((np.asarray(longitude) - origin.longitude + 180) % 360 - 180) * _cos_latitude(origin)
    return np.asarray(METRES_PER_DEGREE * (east + 1j * (np.asarray(latitude) - origin.latitude)))


def to_degrees(point: complex, origin: StartLine) -> StartLine:
    longitude = origin.longitude + point.real / METRES_PER_DEGREE / _cos_latitude(origin)
    latitude = origin.latitude + point.imag / METRES_PER_DEGREE
    return StartLine(latitude=min(max(latitude, -90), 90), longitude=(longitude + 180) % 360 - 180)


def find_path(channels: dict[str, Series]) -> Path | None:
    """None if the recording has no position, or one that never moves."""
    origin = None
    if "latitude" in channels and "longitude" in channels:
        time, north, east = _paired(channels["latitude"], channels["longitude"])
        if not len(time):
            return None
        origin = StartLine(latitude=median(north), longitude=median(east))
        points = to_metres(north, east, origin)
    elif "x" in channels and "y" in channels:
        time, east, north = _paired(channels["x"], channels["y"])
        points = east + 1j * north
    else:
        return None
    if len(time) >= FEWEST_FIXES:
        time, points = _fresh(time, points, channels.get("speed"))
    if len(time) < FEWEST_FIXES:
        return None
    step = median(np.diff(time))
    inliers = _inliers(points, step)
    time, points = time[inliers], points[inliers]
    if len(time) < FEWEST_FIXES or np.abs(points - points[0]).max() < SPIKE / 2:
        return None
    curve = smoothing_spline(time, points, 3, JERK * max(1, step / SPARSE), least_noise=0.05)
    return Path(curve, time, np.abs(curve.slope().at(time)), origin, len(inliers) - len(time))


def _cos_latitude(origin: StartLine) -> float:
    return float(np.cos(np.radians(origin.latitude)))


def _paired(first: Series, second: Series) -> tuple[Array, Array, Array]:
    """Both coordinates at the first one's moments, where the second was seen about then."""
    if np.array_equal(first.time, second.time):
        return first.time, first.values, second.values
    after = np.clip(np.searchsorted(second.time, first.time), 1, len(second.time) - 1)
    since, until = first.time - second.time[after - 1], second.time[after] - first.time
    usual = np.median(np.diff(second.time))
    near = (since == 0) | (until == 0) | ((since > 0) & (until > 0) & (since + until < 4 * usual))
    return first.time[near], first.values[near], np.interp(first.time[near], second.time, second.values)


def _fresh(time: Array, points: Points, speed: Series | None) -> tuple[Array, Points]:
    """Without the fixes that a logger repeats while the car moves on."""
    if (fresh := np.append(True, points[1:] != points[:-1])).all():
        return time, points
    moved = np.abs(np.diff(points[fresh])) / np.diff(time[fresh])
    moving = np.r_[moved > STANDSTILL / 2, False][np.cumsum(fresh) - 1]
    moving |= time - time[fresh][np.cumsum(fresh) - 1] < 1
    if speed is not None:
        moving |= np.interp(time, speed.time, speed.values) > STANDSTILL
    return time[fresh | ~moving], points[fresh | ~moving]


def _inliers(points: Points, step: float) -> Mask:
    """False for the spikes that are so far out that they would drag a smoother along."""
    reach = max(3, round(1 / max(step, 0.01)))
    strides = np.abs(np.diff(points))
    if strides.max() < SPIKE / 3:
        return np.ones(len(points), bool)
    width = 2 * reach + 1
    east, north = (median_filter(part, width, mode="mirror") for part in (points.real, points.imag))
    stride = median_filter(np.abs(np.gradient(points)), 3 * width, mode="mirror")
    return np.asarray(np.abs(points - east - 1j * north) < SPIKE + stride * width / 3)
