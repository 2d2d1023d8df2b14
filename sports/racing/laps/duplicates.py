"""Whether two aligned laps are one lap, exported twice.

Exports differ by rounding and resampling, which is small and changes sign from point to point. Two laps,
however alike, differ smoothly: one is a little faster through a whole corner.
"""

from collections.abc import Callable

import numpy as np
import scipy

from sports.spec import TIME
from sports.trial import Array, Channels

SPEED_TOLERANCE = 0.02  # m/s, in the median
CHANNEL_TOLERANCE = 0.03  # of a channel's standard deviation, in the median
NEGLIGIBLE = 1e-5  # m/s
SMOOTH = 0.6  # the correlation of a difference's sign with itself a few cells on
LAG = 3  # cells
SAME_PATH = 0.05  # m, in the median: six decimals of a degree are 0.1 m
SAME_TIME = 0.01  # s, in the median
OTHER_SENSOR = 0.05  # m/s, in the median
PLAINLY_OTHER = 0.2  # m/s, in the median: OTHER_SENSOR, and room for the error of straight lines

_Curve = Callable[[Array], Array]


def same_lap(first: Channels, second: Channels) -> bool:
    if not all("speed" in lap and TIME in lap for lap in (first, second)):
        return False
    if len(first[TIME]) != len(second[TIME]) or (apart := _typical(first[TIME] - second[TIME])) > 1:
        return False
    # Every upload is compared with a dozen laps of nearly its time, so most must be told apart cheaply.
    rough = _curve(second, "speed", _straight)
    if apart >= SAME_TIME and _typical(first["speed"] - rough(_synchronised(first, rough))) > PLAINLY_OTHER:
        return False
    # By time and not by place, which depends on the channels that an export kept.
    curves = {name: _curve(second, name, _cubic) for name in first.keys() & second.keys() - {TIME}}
    moments = _synchronised(first, curves["speed"])
    gaps = {name: first[name] - curve(moments) for name, curve in curves.items()}
    speed, offset = gaps.pop("speed"), gaps.pop("lateral_offset", None)
    if offset is not None and _typical(offset) > SAME_PATH:
        return False
    if any(
        _typical(gap) > CHANNEL_TOLERANCE * np.nanstd(first[name]) + NEGLIGIBLE for name, gap in gaps.items()
    ):
        return False
    if offset is None and _typical(speed) > SPEED_TOLERANCE:
        return False
    if _typical(speed) > OTHER_SENSOR:
        # One export lacks speed, which then comes from the position that both hold.
        return apart < SAME_TIME
    signs = np.where(np.abs(speed) > NEGLIGIBLE, np.sign(speed), 0)
    return bool(signs[LAG:] @ signs[:-LAG] <= SMOOTH * signs @ signs)


def _typical(gap: Array) -> float:
    seen = np.abs(gap[np.isfinite(gap)])
    return float(np.median(seen)) if seen.size else 0.0


def _straight(time: Array, values: Array) -> _Curve:
    return lambda moments: np.interp(moments, time, values, left=np.nan, right=np.nan)


def _cubic(time: Array, values: Array) -> _Curve:
    curve: _Curve = scipy.interpolate.CubicSpline(time, values, extrapolate=False)
    return curve


def _curve(lap: Channels, name: str, through: Callable[[Array, Array], _Curve]) -> _Curve:
    """A channel's values at moments near those of the lap's own points."""
    seen = np.isfinite(lap[TIME]) & np.isfinite(lap[name])
    seen[[0, -1]] = False  # half cells, whose means are off their points
    if seen.sum() < 2:
        return lambda moments: np.full(len(moments), np.nan)
    curve = through(lap[TIME][seen], lap[name][seen])
    return lambda moments: np.where(seen, curve(moments), np.nan)


def _synchronised(first: Channels, speed: _Curve) -> Array:
    """The first lap's moments on the clock of `speed`: exports may be cut a sample apart at either end."""
    time = moments = first[TIME]
    for _ in range(3):
        gap = first["speed"] - speed(moments)
        slope = (speed(moments + 0.05) - speed(moments - 0.05)) / 0.1
        seen = np.isfinite(gap + slope)
        design = np.column_stack([slope, slope * time])[seen]
        offset, rate = np.linalg.lstsq(design, gap[seen])[0]
        moments = moments + offset + rate * time
    return moments
