"""A circuit's corners, and what a driver can do wrong at one of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

import numpy as np
import scipy
from scipy.ndimage import gaussian_filter1d

from sports.racing.simulator.car import CARS, Demands
from sports.racing.simulator.circuit import STEP, Circuit, circuit_named, geometry
from sports.signals import Indexes
from sports.simulator import Fault
from sports.trial import Array

CAUSES = ("early_brake", "soft_brake", "slow_apex", "late_throttle", "coasting")
WEAK_CORNER = "weak_corner"  # no one cause: every subskill is lower there

# What a fault of size 1 is.
_WEAKNESS = 2.0  # standard deviations of every subskill
_EARLY_BRAKE = 30.0  # m sooner, as hard as ever, and so down to the corner's speed too soon
_SOFT_BRAKE = 0.6  # log of the deceleration, which takes an earlier start
_SLOW_APEX = 0.18  # log of the sideways grip used
_LATE_THROTTLE = 1.0  # s for which the speed is only held, from where they would have driven out
_COASTING = 2.5  # s on neither pedal before braking

_SLOWING = 5.0  # m/s that a bend must cost to be a corner
_PICKED_UP = 1.02  # times the slowest speed: the car is on its way out
_BLUR = 9.0  # m over which a fault sets in


@dataclass(frozen=True)
class Corner:
    """Metres from the line. Each starts on the straight before it, and ends where the next starts."""

    start: float
    apex: float
    end: float


@lru_cache(maxsize=32)
def _corner_points(name: str) -> Indexes:
    """[corners, 3] The points at each start, apex and end, as a flawless driver finds them in the dry.

    A corner that the line crosses has points below 0 or past the last.
    """
    circuit, car = circuit_named(name), CARS["sports"]
    lengths, curvature = geometry(circuit.centre + circuit.racing_line * circuit.left)
    count, ones = len(lengths), np.ones(len(lengths))
    grip = car.grip * ones
    demands = Demands(grip, grip, grip, ones, blending=2 * ones, pause=0 * ones, squeeze=0.7, drag=1.0)
    ceiling = car.braking_ceiling(lengths, curvature, demands)
    speed = np.tile(np.sqrt(car.squared_speeds(lengths, curvature, ceiling, demands)), 4)
    apexes = scipy.signal.find_peaks(-speed, prominence=_SLOWING)[0]
    starts = [a + speed[a:b].argmax() // 2 for a, b in pairwise(apexes)]
    marks = np.column_stack([starts[:-1], apexes[1:-1], starts[1:]]) - count
    return np.asarray(marks[(marks[:, 1] >= 0) & (marks[:, 1] < count)])


def corners_of(name: str) -> list[Corner]:
    circuit = circuit_named(name)
    lengths, _ = geometry(circuit.centre + circuit.racing_line * circuit.left)
    along = np.cumsum(lengths) - lengths
    return [Corner(*along[marks % len(along)].tolist()) for marks in _corner_points(name)]


class Faults:
    """One driver's faults on one circuit."""

    def __init__(self, faults: Sequence[Fault], circuit: Circuit) -> None:
        if unknown := {fault.cause for fault in faults} - {*CAUSES, WEAK_CORNER}:
            raise ValueError(f"A driver cannot have the fault {min(unknown)}.")
        self._count = len(circuit.centre)
        self._faults = [(fault, _corner_points(circuit.name)[fault.place]) for fault in faults]

    def weakness(self) -> Array:
        return _WEAKNESS * self._sizes(WEAK_CORNER)

    def margin(self) -> Array:
        return _EARLY_BRAKE * self._sizes("early_brake")

    def on_grip(self, demands: Demands) -> Demands:
        return replace(
            demands,
            braking=demands.braking * np.exp(-_SOFT_BRAKE * self._sizes("soft_brake")),
            cornering=demands.cornering * np.exp(-_SLOW_APEX * self._sizes("slow_apex")),
        )

    @property
    def are_on_throttle(self) -> bool:
        return any(fault.cause in ("late_throttle", "coasting") for fault, _ in self._faults)

    def on_throttle(self, squared: Array, ceiling: Array, demands: Demands) -> tuple[Array, Demands]:
        """A lower ceiling and less throttle, timed by the squared speeds of the lap without them."""
        ceiling, throttle = ceiling.copy(), demands.throttle.copy()
        for fault, (start, apex, end) in self._faults:
            near = np.arange((start + apex) // 2, (apex + end) // 2)
            slowest = near[squared[near % self._count].argmin()]
            if fault.cause == "late_throttle":
                leaving = np.arange(slowest, end) % self._count
                pick_up = leaving[(squared[leaving] > _PICKED_UP**2 * squared[leaving[0]]).argmax()]
                held = pick_up + np.arange(self._points(squared, pick_up, _LATE_THROTTLE * fault.size))
                held %= self._count
                ceiling[held] = np.minimum(ceiling[held], squared[pick_up])
            elif fault.cause == "coasting":
                brake = start + squared[np.arange(start, slowest) % self._count].argmax()
                lift = max(brake - self._points(squared, brake, _COASTING * fault.size), start)
                throttle[np.arange(lift, (brake + slowest) // 2) % self._count] = 0
        return ceiling, replace(demands, throttle=throttle)

    def _points(self, squared: Array, at: int, seconds: float) -> int:
        return int(np.sqrt(squared[at % self._count]) * seconds / STEP)

    def _sizes(self, cause: str) -> Array:
        sizes = np.zeros(self._count)
        for fault, (start, _, end) in self._faults:
            if fault.cause == cause:
                sizes[np.arange(start, end) % self._count] += fault.size
        return np.asarray(gaussian_filter1d(sizes, _BLUR / STEP, mode="wrap")) if sizes.any() else sizes
