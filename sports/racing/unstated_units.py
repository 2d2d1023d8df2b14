"""The unit of a racing column that states none, where its range or another channel makes it certain."""

from collections.abc import Mapping

import numpy as np

from sports.formats.log import Column
from sports.formats.vocabulary import key
from sports.recording import Series
from sports.resampling import resample
from sports.trial import Array
from sports.units import GRAVITY, METRES_PER_DEGREE, convert

STEP = 1.0  # seconds over which channels are compared
MOVING = 5.0  # m/s
MIN_STEPS = 10
TOLERANCE = 0.05  # the nearest two units of speed, knots and mph, are 15% apart
ACCELERATION_TOLERANCE = 0.6  # g and m/s^2 are ten times apart
FULL_FRACTION = 1.05
FULL_PERCENT = (99.5, 100.5)
MAX_RADIANS = 15.0  # more than two turns of the wheel
MAX_G, MIN_PEAK_MS2 = 6.5, 2.5  # no car pulls more, and no lap is driven with less
PATH_SPREAD, PATH_SCALE = 0.5, 2.0
# Names that carry their unit: those of iRacing and of the GR Cup's data, and those that end in it.
NAMED_UNITS = {
    "steeringwheelangle": "rad",
    "lataccel": "m/s^2",
    "lapdist": "m",
    "laptriggerlapdistdls": "m",
    "pbrakef": "bar",
    **dict.fromkeys(("accxcan", "accycan", "latg", "longg", "lateralg", "longitudinalg"), "g"),
    **dict.fromkeys(("speedkmh", "speedkph", "kph", "kmh"), "km/h"),
    **dict.fromkeys(("speedmph", "mph"), "mph"),
    "speedms": "m/s",
}


def certain_unit(
    channel: str, column: Column, known: Mapping[str, Series], default: str | None
) -> str | None:
    """`default` is the unit that the format promises where it states none."""
    peak = float(np.quantile(np.abs(column.values), 0.99))
    if channel in ("throttle", "brake", "brake_on", "lap_fraction"):
        return _share_unit(channel, column.name, float(column.values.max()), default)
    if channel == "lap":
        return ""
    found = default or _shown_unit(channel, Series(column.time, column.values), peak, known)
    return found or NAMED_UNITS.get(key(column.name))


def is_path(known: Mapping[str, Series]) -> bool:
    """Whether x and y move in step with the car's speed, nearly all the time."""
    if "speed" not in known:
        return True
    grid = _grid(known["x"])
    speed = _between(known["speed"], grid)
    seen = np.isfinite(resample(known["x"], grid))
    moving = (speed > MOVING) & seen[:-1] & seen[1:]
    ratios = (_travelled(known["x"], known["y"], grid) / STEP)[moving] / speed[moving]
    if len(ratios) < MIN_STEPS:
        return False
    low, usual, high = np.quantile(ratios, (0.1, 0.5, 0.9))
    return bool(high - low < PATH_SPREAD * usual and 1 / PATH_SCALE < usual < PATH_SCALE)


def is_in_g(acceleration: Series, speed: Series) -> bool:
    return _acceleration_unit(acceleration, speed) == "g"


def _shown_unit(channel: str, series: Series, peak: float, known: Mapping[str, Series]) -> str | None:
    match channel:
        case "latitude" | "longitude":
            return "deg"
        case "x" | "y" if "speed" in known:
            return "m"  # `is_path` checks it
        case "steering" if peak > MAX_RADIANS:
            return "deg"
        case "lateral_accel" | "longitudinal_accel" if peak > MAX_G:
            return "m/s^2"
        case "lateral_accel" if peak < MIN_PEAK_MS2:
            return "g"
        case "longitudinal_accel" if "speed" in known:
            return _acceleration_unit(series, known["speed"])
        case "speed":
            return _speed_unit(series, known)
        case "distance" if "speed" in known:
            grid = _grid(series)
            rate = np.diff(_at(series, grid)) / STEP
            return _agreeing(rate, _between(known["speed"], grid), ("m", "km", "ft", "mi"))
        case "lap_timer":
            return _unit_of(np.diff(_at(series, _grid(series))) / STEP, ("s", "ms"))
    return None


def _share_unit(channel: str, name: str, peak: float, default: str | None) -> str | None:
    if peak <= FULL_FRACTION:
        return "fraction"
    # A column called just "Brake" that peaks at 80 is as likely to be in bar.
    travel = any(word in key(name) for word in ("pos", "pedal", "input", "pct", "percent"))
    return "%" if channel != "brake" or travel or FULL_PERCENT[0] <= peak <= FULL_PERCENT[1] else default


def _speed_unit(speed: Series, known: Mapping[str, Series]) -> str | None:
    grid = _grid(speed)
    if "latitude" in known and "longitude" in known:
        north, east = _at(known["latitude"], grid), _at(known["longitude"], grid)
        travelled = METRES_PER_DEGREE * np.hypot(
            np.diff(north), np.diff(east) * np.cos(np.radians(north[1:]))
        )
    elif "distance" in known:
        travelled = np.diff(_at(known["distance"], grid))
    elif "x" in known and "y" in known:
        travelled = _travelled(known["x"], known["y"], grid)
    else:
        return None
    return _agreeing(_between(speed, grid), travelled / STEP, ("m/s", "km/h", "mph", "knots"))


def _acceleration_unit(acceleration: Series, speed: Series) -> str | None:
    grid = _grid(acceleration)
    if len(grid) < MIN_STEPS:
        return None
    measured, expected = np.std(_between(acceleration, grid)), np.std(np.diff(_at(speed, grid)) / STEP)
    scales = (("m/s^2", 1.0), ("g", GRAVITY))
    return next(
        (u for u, scale in scales if abs(measured * scale - expected) < ACCELERATION_TOLERANCE * expected),
        None,
    )


def _agreeing(values: Array, speed: Array, units: tuple[str, ...]) -> str | None:
    """The unit in which the values equal the speed, while the car moves."""
    return _unit_of(values[speed > MOVING] / speed[speed > MOVING], units)


def _unit_of(ratios: Array, units: tuple[str, ...]) -> str | None:
    """The unit that brings the ratios to 1 of the first unit."""
    if len(ratios) < MIN_STEPS:
        return None
    return next((u for u in units if abs(np.median(convert(ratios, u, units[0])) - 1) < TOLERANCE), None)


def _travelled(x: Series, y: Series, grid: Array) -> Array:
    return np.hypot(np.diff(_at(x, grid)), np.diff(_at(y, grid)))


def _grid(series: Series) -> Array:
    return np.arange(series.time[0], series.time[-1], STEP)


def _at(series: Series, time: Array) -> Array:
    return np.interp(time, series.time, series.values)


def _between(series: Series, grid: Array) -> Array:
    return _at(series, grid[:-1] + STEP / 2)
