"""Implements `Simulator` for racing: draws drivers, logs their laps through noisy sensors, and scores drills.

`driver` supplies each lap's true channels. The result is the JSON that a client would upload.
"""

import zlib
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import orjson
from scipy.special import expit, logit

from sports.racing.simulator.driver import CAUSES, WEAK_CORNER, Corner, Driver, corners_of
from sports.racing.simulator.physics import CARS, circuit_named
from sports.racing.spec import RACING
from sports.signals import Channels
from sports.simulator import PlantedFault, SimulatedPerson
from sports.spec import Conditions

_PERIOD = 0.1  # s
_DECIMALS = 3
_SENSOR_NOISE = {
    "speed": 0.06,
    "throttle": 0.3,
    "brake": 0.3,
    "steering": 0.3,
    "lateral_accel": 0.45,
    "longitudinal_accel": 0.35,
    "lateral_offset": 0.03,
    "x": 0.1,
    "y": 0.1,
    "gaze_yaw": 0.7,
    "gaze_pitch": 0.7,
}


def _logged_lap(lap: Channels, rng: np.random.Generator) -> bytes:
    """Sample a true lap at 10 Hz, add sensor noise, and return it as the JSON body of a trial."""
    closed = {name: np.append(values, values[0]) for name, values in lap.items()}
    speed, lengths = closed["speed"], lap["distance"]
    elapsed = np.concatenate([[0.0], np.cumsum(2 * lengths / (speed[1:] + speed[:-1]))])
    time = np.append(np.arange(0, elapsed[-1] - _PERIOD / 2, _PERIOD), elapsed[-1])
    channels = {"time": time, "distance": np.interp(time, elapsed, np.append(0.0, np.cumsum(lengths)))}
    units = {"time": "s", "distance": "m"}
    # One row is drawn for each sample, so that a longer lap starts with the same noise.
    noise = rng.standard_normal((len(time), len(_SENSOR_NOISE)))
    for (name, size), error in zip(_SENSOR_NOISE.items(), noise.T, strict=True):
        spec = RACING.channels[name]
        values = np.interp(time, elapsed, closed[name]) + size * error
        channels[name] = np.clip(values, spec.minimum, spec.maximum)
        units[name] = spec.unit
    body = {"channels": {name: values.round(_DECIMALS) for name, values in channels.items()}, "units": units}
    return orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)


_CORRELATION = 0.45  # between any two subskills
_RELIABILITY = 0.7  # the share of a drill's variance that is skill
_EXPERT, _WEAK = 1.5, -1.0  # standard deviations of skill
_PEOPLE, _LAPS, _DRILLS = range(1, 4)  # seeds of separate random streams


class _Drill(NamedTuple):
    subskill: str
    average: float
    maximum: float  # results lie strictly between 0 and this
    slope: float  # log-odds of that range for each standard deviation


_DRILL_SCALES = {
    "skidpad_g": _Drill("vehicle_handling", 1.15, 1.45, 0.3),
    "fixation_share": _Drill("gaze_control", 62.0, 100.0, 0.5),
    "written_test": _Drill("know_how", 68.0, 100.0, 0.6),
    "tracking_error": _Drill("control_inputs", 9.0, 40.0, -0.3),
    "grip_strength": _Drill("physical_ability", 44.0, 90.0, 0.35),
    "neck_endurance": _Drill("physical_ability", 60.0, 180.0, 0.4),
    "reaction_time": _Drill("perceptual_ability", 0.27, 0.8, -0.18),
    "occlusion_error": _Drill("perceptual_ability", 7.0, 30.0, -0.35),
}


class LapSimulator:
    """Simulates drivers with known subskills, and their laps and drill results.

    Any context name generates a circuit, and a suffix such as `.gt` picks the car.
    """

    contexts = ("sim-ridge", "sim-harbour", "sim-forest", "sim-dunes", "sim-valley", "sim-quarry")
    traceless = ("physical_ability",)
    cars = tuple(CARS)

    def people(self, count: int, seed: int) -> list[SimulatedPerson]:
        """Return drivers with correlated subskills. With one seed, a larger cohort begins with the same
        people.
        """
        rng = np.random.default_rng([_PEOPLE, seed])
        people = []
        for number in range(1, count + 1):
            shared, own = rng.standard_normal(), rng.standard_normal(len(RACING.subskills))
            levels = np.sqrt(_CORRELATION) * shared + np.sqrt(1 - _CORRELATION) * own
            skills = dict(zip(RACING.subskills, levels.tolist(), strict=True))
            people.append(SimulatedPerson(f"sim-{number:02}", skills, habits=int(rng.integers(2**31))))
        return people

    def specialist(self, person: SimulatedPerson, weak: str) -> SimulatedPerson:
        """Return the person as an expert at everything but one subskill, in which they are below average."""
        return replace(person, skills=dict.fromkeys(person.skills, _EXPERT) | {weak: _WEAK})

    def corners(self, context: str) -> list[Corner]:
        """Return the corners that need braking, which are the same in every car. `PlantedFault.place`
        indexes them.
        """
        return corners_of(_circuit_and_car(context)[0])

    def faults(self, context: str) -> list[PlantedFault]:
        """Return the faults that a random driver may be given: each common mistake at each corner.

        Other kinds of fault, such as slides, are simulated only if a caller asks for them by name.
        """
        places = range(len(self.corners(context)))
        return [PlantedFault(cause, context, place) for place in places for cause in (*CAUSES, WEAK_CORNER)]

    def trial(
        self, person: SimulatedPerson, context: str, seed: int, conditions: Conditions | None = None
    ) -> bytes:
        name, car = _circuit_and_car(context)
        circuit = circuit_named(name)
        here = replace(
            person, faults=tuple(f for f in person.faults if _circuit_and_car(f.context)[0] == name)
        )
        rng = np.random.default_rng([_LAPS, person.habits, zlib.crc32(context.encode()), seed])
        return _logged_lap(
            Driver(here, circuit, CARS[car], RACING.read_conditions(conditions or {}), rng).lap(), rng
        )

    def drills(self, person: SimulatedPerson, seed: int) -> dict[str, float]:
        rng = np.random.default_rng([_DRILLS, person.habits, seed])
        results = {}
        for name, drill in _DRILL_SCALES.items():
            shown = person.skills[drill.subskill] + np.sqrt(1 / _RELIABILITY - 1) * rng.standard_normal()
            share = expit(logit(drill.average / drill.maximum) + drill.slope * shown)
            results[name] = round(float(drill.maximum * share), 3)
        return results


def _circuit_and_car(context: str) -> tuple[str, str]:
    """Split a context's name into the names of its circuit and its car."""
    circuit, _, car = context.rpartition(".")
    return (circuit, car) if car in CARS else (context, "sports")
