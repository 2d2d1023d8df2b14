"""Converts values from the units that files use to those of a domain.

Units are grouped by physical quantity, so that the target unit settles an ambiguous spelling: `g` is gravity
when converted to m/s^2, and a gram when converted to kg.
"""

import math
import re
import unicodedata
from functools import lru_cache

from sports.errors import InputError
from sports.trial import Array

GRAVITY = 9.80665
METRES_PER_DEGREE = 111_195.0  # of latitude
DEGREES_PER_RADIAN = 180 / math.pi

# Spellings are as `_spelling` leaves them. The first of each entry is the one that messages show.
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
# Beside a name these more often stand for front, left and the like, so only a conversion takes them as units.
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
    """Return the units that can be converted to this one, as a list for an error message."""
    for units, table in zip(_QUANTITIES.values(), _FACTORS, strict=True):
        if _spelling(unit) in table:
            return ", ".join(spellings.split()[0] for spellings in units)
    return unit or "none"


def convert(values: Array, unit: str, to: str) -> Array:
    """Convert values between units, or raise InputError. An unknown unit converts only to itself."""
    factor = _factor(unit, to)
    if factor is None:
        cause = f"cannot be converted to {to!r}" if is_unit(unit) else "is unknown"
        raise InputError(f"The unit {unit[:40]!r} {cause}. Use one of: {alternatives(to)}.")
    zero, new_zero = (_FREEZING.get(_spelling(name), 0.0) for name in (unit, to))
    return values * factor + (new_zero - zero * factor)
