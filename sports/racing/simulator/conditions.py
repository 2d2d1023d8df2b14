"""What weather, tyres and fuel do to a car."""

from dataclasses import replace

import numpy as np

from sports.errors import InputError
from sports.racing.simulator.car import Car
from sports.racing.simulator.circuit import Circuit
from sports.spec import Conditions
from sports.trial import Array

_WETNESS = {"dry": 0.0, "damp": 0.5, "wet": 1.0}
# Grip on a dry and on a wet track, as a share of a medium slick's in the dry.
_TYRES = {
    "soft": (1.02, 0.5),
    "medium": (1.0, 0.48),
    "slick": (1.0, 0.48),
    "hard": (0.985, 0.46),
    "intermediate": (0.92, 0.64),
    "wet": (0.86, 0.66),
    "road": (0.8, 0.58),
}
_RIGHT_TYRES = (1.0, 0.66)  # where none is named
_RANGES = {"fuel": (0, 200), "tyre_age": (0, 100), "track_temp": (-10, 70)}
_WEAR = 0.0015  # log of grip, each lap
_BEST_TEMPERATURE, _TEMPERATURE_RANGE = 30.0, 90.0  # degC: 20 either way costs 5% of grip
_USUAL_FUEL = 30.0  # kg
_LOAD_SENSITIVITY = 0.15  # a tyre's grip grows more slowly than its load
_PUDDLES, _PUDDLE_REACH = 0.06, 80.0  # log of grip, and m
_PUDDLE_STREAM = 4


def wetness(conditions: Conditions) -> float:
    return _WETNESS[str(conditions.get("surface", "dry"))]


def prepared(car: Car, conditions: Conditions) -> Car:
    """The car as it is on the day."""
    for name, (least, most) in _RANGES.items():
        if not least <= float(conditions.get(name, least)) <= most:
            raise InputError(f"The simulator takes {name} from {least} to {most}.")
    tyre = _TYRES[str(conditions["tyre"])] if "tyre" in conditions else _RIGHT_TYRES
    off_best = (
        float(conditions.get("track_temp", _BEST_TEMPERATURE)) - _BEST_TEMPERATURE
    ) / _TEMPERATURE_RANGE
    weight = 1 + (float(conditions.get("fuel", _USUAL_FUEL)) - _USUAL_FUEL) / car.mass
    grip = np.interp(wetness(conditions), (0, 1), tyre) * weight**-_LOAD_SENSITIVITY
    grip *= np.exp(-_WEAR * float(conditions.get("tyre_age", 0)) - off_best**2)
    return replace(
        car,
        grip=car.grip * float(grip),
        power=car.power / weight,
        low_gear_push=car.low_gear_push / weight,
        air_drag=car.air_drag / weight,
    )


def puddles(circuit: Circuit, conditions: Conditions) -> Array:
    """Grip along the lap as a multiple of the usual. Water stands in the same places for everyone."""
    field = circuit.field(np.random.default_rng([_PUDDLE_STREAM, circuit.seed]), _PUDDLE_REACH)
    return np.asarray(np.exp(_PUDDLES * wetness(conditions) * field))
