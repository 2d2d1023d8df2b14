"""Provides the operations on sampled signals that the formats and the sports share.

They come in three parts: statistics and calculus on arrays, resampling a channel that has its own clock, and
converting values from a file's units to a domain's. This is the lowest layer of `sports`.
"""

import math
import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from sports import InputError

Array = NDArray[np.float64]
Channels = dict[str, Array]
"""Equally long arrays in the domain's units, with NaN for a missing sample."""
Mask = NDArray[np.bool_]
Indexes = NDArray[np.intp]
Points = NDArray[np.complex128]
"""Positions on a map, as complex numbers: metres east, plus 1j times metres north."""

MAD_TO_SD = 1.4826  # converts a median absolute deviation to a normal distribution's standard deviation


def median(values: Array) -> float:
    """Return the median of an array that holds no NaN. This is faster than `np.median` on short arrays."""
    ordered = np.sort(values)
    return float(ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2


def average(values: Array, axis: int = 0) -> Array:
    """Return the mean of the finite values, or NaN if there are none. `np.nanmean` warns, and is slower."""
    known = np.isfinite(values)
    count = known.sum(axis)
    return np.asarray(np.where(known, values, 0).sum(axis) / np.where(count, count, np.nan))


def robust_sd(deviations: Array) -> float:
    """Estimate a standard deviation from the median absolute deviation, so that outliers do not inflate it.

    `deviations` are values minus their centre, such as their median or a fitted curve. NaN is ignored, and
    the result is NaN if nothing remains. To find outliers, compare the deviations with a multiple of this.
    """
    known = np.abs(deviations[np.isfinite(deviations)])
    return MAD_TO_SD * median(known) if len(known) else np.nan


def quantile(values: Array, share: float) -> float:
    """Return the value below which the fraction `share` of the values lies, without interpolating."""
    return float(np.sort(values)[int(share * len(values))])


def running_sum(steps: Array) -> Array:
    """Return the cumulative sum along the last axis, with a leading zero."""
    sums = np.zeros((*steps.shape[:-1], steps.shape[-1] + 1))
    np.cumsum(steps, axis=-1, out=sums[..., 1:])
    return sums


def integral(over: Array, values: Array) -> Array:
    """Return the cumulative trapezoidal integral of `values` with respect to `over`, starting at zero."""
    return running_sum((over[1:] - over[:-1]) * (values[1:] + values[:-1]) / 2)


def rising(values: Array) -> Array:
    """Return the running maximum plus a tiny slope, so that the result is strictly increasing."""
    return np.asarray(np.maximum.accumulate(values) + 1e-7 * np.arange(len(values)))


def bridged(over: Array, values: NDArray[Any]) -> NDArray[Any]:
    """Return the values with each NaN filled by linear interpolation along `over`."""
    seen = np.isfinite(values)
    return values if seen.all() or not seen.any() else np.interp(over, over[seen], values[seen])


def at_shares(values: NDArray[Any], shares: Array | float) -> NDArray[Any]:
    """Interpolate evenly spaced values at fractional positions, where 0 is the first value and 1 the last."""
    return np.asarray(np.interp(shares, np.linspace(0, 1, len(values)), values))


def cell_means(over: Array, channels: Channels, edges: Array) -> Channels:
    """Return each channel's mean between consecutive edges, or NaN where over half of the bin is missing."""
    values, widths = np.array(list(channels.values())), (over[1:] - over[:-1])[None]
    row = np.minimum(np.maximum(np.searchsorted(over, edges) - 1, 0), len(over) - 2)
    share = np.minimum(np.maximum((edges - over[row]) / np.maximum(widths[0, row], 1e-9), 0), 1)
    if not (seen := np.isfinite(values)).all():
        values, widths = np.where(seen, values, 0), widths * (seen[:, 1:] & seen[:, :-1])
    before, after, part = values.take(row, 1), values.take(row + 1, 1), widths.take(row, 1) * share
    areas = running_sum(widths * (values[:, 1:] + values[:, :-1])).take(row, 1) / 2
    area = np.diff(areas + part * (before + share / 2 * (after - before)))
    width = np.diff(running_sum(widths).take(row, 1) + part)
    return dict(zip(channels, area / np.where(width >= np.diff(edges) / 2, width, np.nan), strict=True))


def standardised(values: Array) -> Array:
    """Scale values to mean 0 and standard deviation 1. NaN and constant signals become 0."""
    seen = np.isfinite(values)
    count = max(np.count_nonzero(seen), 1)
    mean = values.sum(where=seen) / count
    centred = np.where(seen, values - mean, 0)
    spread = math.sqrt(centred @ centred / count)
    return np.asarray(centred / spread if spread > 1e-9 * abs(mean) else 0 * centred)


def correlation(first: Array, second: Array) -> float:
    """Return the Pearson correlation over the samples where both signals are finite."""
    if not (both := np.isfinite(first + second)).all():
        first, second = first[both], second[both]
    return float(standardised(first) @ standardised(second) / max(len(first), 1))


def sliding_correlation(trace: Array, template: Array) -> Array:
    """Return the Pearson correlation of the template with each window of the trace of equal length."""
    count = len(template)
    sums, squares = (one[count:] - one[:-count] for one in running_sum(np.array([trace, trace**2])))
    spread = np.sqrt(np.maximum(count * squares - sums**2, 0)) + 1e-6 * count
    return np.asarray(scipy.signal.correlate(trace, standardised(template), "valid") / spread)


def parabolic_peak(values: Array, index: int) -> float:
    """Refine a peak's index to a fraction of a sample, by fitting a parabola to it and its neighbours."""
    if not 0 < index < len(values) - 1:
        return index
    before, peak, after = values[index - 1 : index + 2]
    return float(index + (after - before) / (2 * (2 * peak - before - after) + 1e-12))


def runs(mask: Mask) -> list[slice]:
    """Return a slice for each run of consecutive True values."""
    padded = np.concatenate([[False], mask, [False]])
    edges = (padded[1:] != padded[:-1]).nonzero()[0].tolist()
    return list(map(slice, edges[::2], edges[1::2]))


GAP_STEPS = 4.0  # an interval this many times the channel's median interval is a gap


@dataclass(frozen=True)
class Series:
    """One channel's samples and their times. Values are finite, and times rise from the start of the file."""

    time: Array
    values: Array


def resample(series: Series, time: Array, hold: bool = False) -> Array:
    """Interpolate a channel at the given times, linearly or, with `hold`, by repeating the last value.

    The result is NaN inside gaps, and more than one typical sample interval beyond either end.
    """
    steps = np.diff(series.time)
    usual = median(steps) if len(steps) else 0.0
    before = np.clip(np.searchsorted(series.time, time, side="right") - 1, 0, len(steps))
    in_gap = (np.append(steps, 0)[before] > GAP_STEPS * usual) & (time > series.time[before])
    outside = (time < series.time[0] - usual) | (time > series.time[-1] + usual)
    values = series.values[before] if hold else np.interp(time, series.time, series.values)
    return np.where(in_gap | outside, np.nan, values)


GRAVITY = 9.80665
METRES_PER_DEGREE = 111_195.0  # of latitude
DEGREES_PER_RADIAN = 180 / math.pi

# Units are grouped by physical quantity, so that the target unit settles an ambiguous spelling: `g` is
# gravity when converted to m/s^2, and a gram when converted to kg.
# Each key lists one unit's spellings, normalised by `_spelling`. Messages show the first.
_QUANTITIES: dict[str, dict[str, float]] = {
    "time": {
        "s sec secs second seconds": 1,
        "ms msec millis milliseconds": 1e-3,
        "us μs usec microseconds": 1e-6,
        "ns nanoseconds": 1e-9,
        "min minutes": 60,
        "h hr hours": 3600,
    },
    "length": {
        "m meter meters metre metres": 1,
        "km kilometers kilometres": 1000,
        "dm": 0.1,
        "cm": 0.01,
        "mm": 0.001,
        "ft feet": 0.3048,
        "in inch inches": 0.0254,
        "yd yards": 0.9144,
        "mi mile miles": 1609.344,
    },
    "speed": {
        "m/s mps ms ms-1 m/sec meters/second metres/second": 1,
        "km/h kmh kph kmph km/hr kmh-1": 1 / 3.6,
        "mph mi/h miles/hour": 0.44704,
        "knots kn kt kts knot": 1852 / 3600,
        "ft/s fps": 0.3048,
        "cm/s": 0.01,
        "mm/s": 0.001,
    },
    "acceleration": {"m/s2 m/s/s ms2 mps2 ms-2 m/sec2": 1, "g gs": GRAVITY, "ft/s2 ft/s/s": 0.3048},
    "angle": {"deg ° o degree degrees degs": 1, "rad radian radians": DEGREES_PER_RADIAN, "arcmin": 1 / 60},
    "angular speed": {"deg/s °/s dps deg/sec degrees/s": 1, "rad/s rad/sec": DEGREES_PER_RADIAN, "rpm": 6},
    "share": {"% percent pct 0-100": 1, "fraction ratio 0-1 01 1": 100, "0-255": 100 / 255},
    "pressure": {"bar bars": 1, "psi": 0.0689475729, "kpa": 0.01, "mpa": 10, "pa": 1e-5, "mbar hpa": 1e-3},
    "force": {"n newton newtons": 1, "kn": 1000, "lbf": 4.44822162, "kgf": GRAVITY},
    "torque": {"nm n·m": 1, "lbft ftlb lbfft": 1.35581795},
    "mass": {"kg": 1, "g": 0.001, "lb lbs": 0.45359237},
    "power": {"w watt watts": 1, "kw": 1000, "hp": 745.699872},
    "energy": {"j": 1, "kj": 1000, "kcal": 4184},
    "frequency": {"hz 1/s": 1, "1/min /min bpm spm rpm": 1 / 60},
    "voltage": {"v volt volts": 1, "mv": 0.001},
    "volume": {"l ltr liter liters litre litres": 1, "ml": 0.001, "gal gallon gallons": 3.785411784},
    "temperature": {"degc °c c celsius": 1, "degf °f f fahrenheit": 5 / 9, "k kelvin": 1},
    "pixels": {"px pixel pixels": 1},
    "laps": {"laps lap": 1},
}
_FREEZING = dict.fromkeys(("degf", "°f", "f", "fahrenheit"), 32.0) | {"k": 273.15, "kelvin": 273.15}
_FACTORS = [
    {spelling: factor for spellings, factor in units.items() for spelling in spellings.split()}
    for units in _QUANTITIES.values()
]
# In a column's name these spellings usually mean front, left and so on, so `is_unit` rejects them.
_AMBIGUOUS = {"c", "f", "k", "l", "lap", "laps"}
_SPELLINGS = {spelling for table in _FACTORS for spelling in table} - _AMBIGUOUS


@lru_cache(maxsize=1024)
def _spelling(unit: str) -> str:
    return re.sub(r"[\s^*.]", "", unicodedata.normalize("NFKC", unit).casefold())


def _factor(unit: str, to: str) -> float | None:
    unit, to = _spelling(unit), _spelling(to)
    if unit == to:
        return 1.0
    return next((table[unit] / table[to] for table in _FACTORS if unit in table and to in table), None)


def is_unit(text: str) -> bool:
    return _spelling(text[:40]) in _SPELLINGS


def compatible(unit: str, to: str) -> bool:
    return _factor(unit, to) is not None


def alternatives(unit: str) -> str:
    """Return the units that can be converted to `unit`, joined by commas for an error message."""
    for units, table in zip(_QUANTITIES.values(), _FACTORS, strict=True):
        if _spelling(unit) in table:
            return ", ".join(spellings.split()[0] for spellings in units)
    return unit or "none"


def convert(values: Array, unit: str, to: str) -> Array:
    """Convert values from `unit` to the unit `to`. Raises InputError if the two units are incompatible."""
    factor = _factor(unit, to)
    if factor is None:
        cause = f"cannot be converted to {to!r}" if is_unit(unit) else "is unknown"
        raise InputError(f"The unit {unit[:40]!r} {cause}. Use one of: {alternatives(to)}.")
    zero, new_zero = (_FREEZING.get(_spelling(name), 0.0) for name in (unit, to))
    return values * factor + (new_zero - zero * factor)
