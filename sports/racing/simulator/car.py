"""A car as a point mass: tyres with a friction circle, an engine of fixed power, and drag."""

import math
from dataclasses import dataclass

import numpy as np

from sports.trial import Array

GRAVITY = 9.81
_ROLLING_DRAG = 0.25  # m/s^2
_ENGINE_BRAKING = 0.5  # m/s^2 with the throttle shut
_LIGHTEST_BRAKING = 0.5  # m/s^2; for less, the foot only hovers
_TOP_SPEED = 80.0  # m/s, above anything that an engine reaches
_WHEELBASE = 2.6  # m
_UNDERSTEER = 0.0018  # radians at the tyres for each m/s^2


@dataclass(frozen=True)
class Demands:
    """How much of the car the driver uses, at each point of the path."""

    traction: Array  # m/s^2 that the track offers
    cornering: Array  # m/s^2 sideways
    braking: Array  # m/s^2 in a straight line
    throttle: Array  # the most that they press, 0 to 1
    blending: Array  # exponent of the friction circle: 2 uses all of it, 1 only a diamond inside it
    pause: Array  # s from leaving the brake to touching the throttle
    squeeze: float  # s from there to full throttle
    drag: float  # the air's drag as a multiple of the usual: wind and tow


@dataclass(frozen=True)
class Car:
    mass: float  # kg
    grip: float  # m/s^2 in any direction
    brakes: float  # m/s^2 that full pedal asks for
    power: float  # W/kg at the wheels
    low_gear_push: float  # m/s^2
    air_drag: float  # m/s^2 for each (m/s)^2
    steering_ratio: float

    def braking_ceiling(self, lengths: Array, curvature: Array, demands: Demands) -> Array:
        """The highest squared speed at each point from which the driver still makes every corner ahead."""
        load = np.abs(curvature) / demands.cornering
        ceiling = (1 / np.maximum(load, _TOP_SPEED**-2)).tolist()
        loads, steps = load.tolist(), lengths.tolist()
        braking, blending = demands.braking.tolist(), demands.blending.tolist()
        slowest = int(load.argmax())
        squared, air = ceiling[slowest], self.air_drag * demands.drag
        for i in range(slowest - 1, slowest - len(ceiling), -1):
            drag = air * squared + _ROLLING_DRAG + _ENGINE_BRAKING
            squared += 2 * (braking[i] * _spare(squared * loads[i], blending[i]) + drag) * steps[i]
            squared = ceiling[i] = squared if squared < ceiling[i] else ceiling[i]
        return np.array(ceiling)

    def squared_speeds(self, lengths: Array, curvature: Array, ceiling: Array, demands: Demands) -> Array:
        """Accelerate as power, traction and the driver's foot allow, staying under the ceiling."""
        loads = (np.abs(curvature) / demands.cornering).tolist()
        speeds, steps, most = ceiling.tolist(), lengths.tolist(), demands.throttle.tolist()
        grip, blending = demands.traction.tolist(), demands.blending.tolist()
        slowest = int(ceiling.argmin())
        squared = speeds[slowest]
        # Below 0 the foot is still on its way over from the brake.
        on_brake = (-demands.pause / demands.squeeze).tolist()
        foot, air = on_brake[slowest], self.air_drag * demands.drag
        # Comparisons stand in for `min` and `max`, which would take half of this loop's time.
        for i in range(slowest - len(speeds), slowest):
            speed, drag = math.sqrt(squared), air * squared + _ROLLING_DRAG + _ENGINE_BRAKING
            full = self.power / speed if self.power / speed < self.low_gear_push else self.low_gear_push
            foot += steps[i] / speed / demands.squeeze
            foot = foot if foot < most[i] else most[i]
            engine = foot * (full + _ENGINE_BRAKING) if foot > 0 else 0.0
            traction = grip[i] * _spare(squared * loads[i], blending[i]) + drag
            push = (engine if engine < traction else traction) - drag
            allowed = (speeds[i + 1] - squared) / (2 * steps[i])
            if allowed < push:
                push = allowed
                needed = push + drag
                if needed < 0:
                    foot = min(foot, on_brake[i] * min(-needed / _LIGHTEST_BRAKING, 1.0))
                else:
                    foot = needed / (full + _ENGINE_BRAKING)
            squared = speeds[i + 1] = squared + 2 * push * steps[i]
        return np.array(speeds)

    def pedals(self, speed: Array, acceleration: Array, drag: float) -> tuple[Array, Array]:
        """The throttle and brake, 0 to 1, that give this acceleration."""
        push = acceleration + self.air_drag * drag * speed**2 + _ROLLING_DRAG + _ENGINE_BRAKING
        full = np.minimum(self.low_gear_push, self.power / speed) + _ENGINE_BRAKING
        return np.clip(push / full, 0, 1), np.clip(-push / self.brakes, 0, 1)

    def steering(self, speed: Array, curvature: Array) -> Array:
        """The steering wheel's angle in degrees."""
        return np.asarray(np.degrees(self.steering_ratio * curvature * (_WHEELBASE + _UNDERSTEER * speed**2)))


CARS = {
    "sports": Car(1100.0, 1.35 * GRAVITY, 1.35 * GRAVITY, 125.0, 5.0, 4.6e-4, 13.5),
    "hatch": Car(1200.0, 1.1 * GRAVITY, 1.2 * GRAVITY, 85.0, 3.8, 4.0e-4, 15.5),
    "gt": Car(1300.0, 1.6 * GRAVITY, 1.7 * GRAVITY, 230.0, 7.0, 5.5e-4, 12.0),
}


def _spare(used: float, exponent: float) -> float:
    """The share of grip left for the pedals when cornering takes `used`."""
    return math.pow(1 - used**exponent, 1 / exponent) if used < 1 else 0.0
