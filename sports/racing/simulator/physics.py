"""Simulates the car, the circuit and the weather, on which `driver` drives a lap.

The car is a point mass with a friction circle, an engine of fixed power, and drag. A circuit and its racing
line are generated from the circuit's name. Conditions change the car's grip and weight.
"""

import math
import zlib
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.linalg import solveh_banded
from scipy.ndimage import gaussian_filter1d

from sports import InputError
from sports.signals import Array, Points
from sports.spec import Conditions

GRAVITY = 9.81
_ROLLING_DRAG = 0.25  # m/s^2
_ENGINE_BRAKING = 0.5  # m/s^2 with the throttle shut
_LIGHTEST_BRAKING = 0.5  # m/s^2; for less, the foot only hovers
_TOP_SPEED = 80.0  # m/s, above anything that an engine reaches
_WHEELBASE = 2.6  # m
_UNDERSTEER = 0.0018  # radians at the tyres for each m/s^2


@dataclass(frozen=True)
class Demands:
    """How much of the car's grip and power the driver uses at each point of the path."""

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
        """Return the highest squared speed at each point from which the car can still brake for
        every corner.
        """
        load = np.abs(curvature) / demands.cornering
        ceiling = (1 / np.maximum(load, _TOP_SPEED**-2)).tolist()
        loads, steps = load.tolist(), lengths.tolist()
        braking, blending = demands.braking.tolist(), demands.blending.tolist()
        slowest = int(load.argmax())
        squared, air = ceiling[slowest], self.air_drag * demands.drag
        for i in range(slowest - 1, slowest - len(ceiling), -1):
            drag = air * squared + _ROLLING_DRAG + _ENGINE_BRAKING
            squared += 2 * (braking[i] * _remaining_grip(squared * loads[i], blending[i]) + drag) * steps[i]
            squared = ceiling[i] = squared if squared < ceiling[i] else ceiling[i]
        return np.array(ceiling)

    def squared_speeds(self, lengths: Array, curvature: Array, ceiling: Array, demands: Demands) -> Array:
        """Return the squared speed at each point, accelerating as hard as possible under the
        braking ceiling.
        """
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
            traction = grip[i] * _remaining_grip(squared * loads[i], blending[i]) + drag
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
        """Return the throttle and brake positions, from 0 to 1, that produce this acceleration."""
        push = acceleration + self.air_drag * drag * speed**2 + _ROLLING_DRAG + _ENGINE_BRAKING
        full = np.minimum(self.low_gear_push, self.power / speed) + _ENGINE_BRAKING
        return np.clip(push / full, 0, 1), np.clip(-push / self.brakes, 0, 1)

    def steering(self, speed: Array, curvature: Array) -> Array:
        """Return the steering wheel's angle in degrees for a path's curvature, including understeer."""
        return np.asarray(np.degrees(self.steering_ratio * curvature * (_WHEELBASE + _UNDERSTEER * speed**2)))


CARS = {
    "sports": Car(1100.0, 1.35 * GRAVITY, 1.35 * GRAVITY, 125.0, 5.0, 4.6e-4, 13.5),
    "hatch": Car(1200.0, 1.1 * GRAVITY, 1.2 * GRAVITY, 85.0, 3.8, 4.0e-4, 15.5),
    "gt": Car(1300.0, 1.6 * GRAVITY, 1.7 * GRAVITY, 230.0, 7.0, 5.5e-4, 12.0),
}


def _remaining_grip(used: float, exponent: float) -> float:
    """Return the share of grip left for braking or accelerating when cornering takes the share `used`."""
    return math.pow(1 - used**exponent, 1 / exponent) if used < 1 else 0.0


# Circuits: a random polygon with rounded corners, and the least curved line around it.

STEP = 3.0  # m between points of the centre line
_HALF_WIDTH = 5.0  # m that the middle of the car can go to either side
_LENGTHS = (2600.0, 3800.0)  # m, before the corners are rounded
_CORNERS = (9, 14)
_RADII = (16.0, 110.0)  # m
_TURNS = np.radians([25.0, 150.0])
_SHORTEST_SIDE = 110.0  # m
_EASING = 9.0  # m over which a straight bends into an arc
_TIMID_HALF_WIDTH = 1.5  # m
_CORNER_REACH = 40.0  # m
_STRAIGHT = 1 / 1000  # the curvature of a bend that is taken flat out
_LINE_ROUNDS = 50


@dataclass(frozen=True)
class Circuit:
    """A closed circuit as evenly spaced points. The first point is on the start line."""

    name: str
    seed: int
    centre: Points
    left: Points  # unit vectors across the track
    racing_line: Array  # metres left of the centre, using the whole track
    timid_line: Array  # the same for someone who keeps near the middle

    def field(self, rng: np.random.Generator, reach: float) -> Array:
        """Draw smooth noise around the lap with unit variance, correlated over about `reach` metres."""
        width = reach / STEP
        blurred = gaussian_filter1d(rng.standard_normal(len(self.centre)), width, mode="wrap")
        return np.asarray(blurred * np.sqrt(2 * np.sqrt(np.pi) * width))

    def ahead(self, values: Array, metres: Array | float) -> Array:
        """Return, for each point, the value of `values` at the given distance further around the lap."""
        index = np.arange(len(values), dtype=float)
        return np.asarray(np.interp(index + metres / STEP, index, values, period=len(values)))


def geometry(path: Points) -> tuple[Array, Array]:
    """Return the length of each step along a closed path, and its curvature there, positive to the left."""
    steps = np.roll(path, -1) - path
    lengths = np.abs(steps)
    return lengths, np.angle(steps / np.roll(steps, 1)) / lengths


@lru_cache(maxsize=32)
def circuit_named(name: str) -> Circuit:
    """Generate a circuit, using its name as the random seed."""
    seed = zlib.crc32(name.encode())
    rng = np.random.default_rng(seed)
    centre = _rounded(_polygon(rng), rng)
    along = np.roll(centre, -1) - np.roll(centre, 1)
    left = 1j * along / np.abs(along)
    racing, timid = (_line_within(centre, left, room) for room in (_HALF_WIDTH, _TIMID_HALF_WIDTH))
    return Circuit(name, seed, centre, left, racing, timid)


def _polygon(rng: np.random.Generator) -> Points:
    """Return random corner points for a circuit, ordered around its centre so that no two sides cross.

    The longest side comes first.
    """
    count = rng.integers(*_CORNERS)
    length, direction = rng.uniform(*_LENGTHS), rng.choice([-1, 1])
    while True:
        bearings = direction * 2 * np.pi * (np.arange(count) + rng.uniform(-0.4, 0.4, count)) / count
        points = rng.uniform(0.3, 1.0, count) * (1.8 * np.cos(bearings) + 1j * np.sin(bearings))
        points *= length / geometry(points)[0].sum()
        sides, curvature = geometry(points)
        turns = np.abs(curvature * sides)
        if sides.min() > _SHORTEST_SIDE and turns.min() > _TURNS[0] and turns.max() < _TURNS[1]:
            return np.asarray(np.roll(points, -sides.argmax()))


def _rounded(points: Points, rng: np.random.Generator) -> Points:
    """Return evenly spaced points around a polygon, with each corner replaced by an arc of random radius."""
    sides, curvature = geometry(points)
    turns = curvature * sides
    cut_per_radius = np.tan(np.abs(turns) / 2)
    room = 0.42 * np.minimum(sides, np.roll(sides, 1))
    tightest, widest = np.log(_RADII)
    radii = np.minimum(np.exp(rng.uniform(tightest, widest, len(points))), room / cut_per_radius)
    cuts = radii * cut_per_radius
    straights = sides - cuts - np.roll(cuts, -1)

    # The heading holds along each straight, and turns evenly through the arc that follows it.
    pieces = np.column_stack([straights, np.roll(radii * np.abs(turns), -1)]).ravel()
    turning = np.column_stack([np.zeros(len(points)), np.roll(turns, -1)]).ravel()
    middles = np.arange(STEP / 2, pieces.sum(), STEP)
    heading = np.interp(middles, np.cumsum(pieces), np.cumsum(turning))
    steps = STEP * np.exp(1j * heading)
    steps -= steps.mean()  # closes the loop exactly
    centre = gaussian_filter1d(np.cumsum(steps), _EASING / STEP, mode="wrap")
    centre = np.roll(centre, -round(straights[0] / 2 / STEP))
    return np.asarray(centre - centre[0])


def _line_within(centre: Points, left: Points, half_width: float) -> Array:
    """Return the lateral offsets of the least curved line that stays within `half_width` of the centre.

    The limit is enforced by a quadratic penalty, whose weight is raised wherever the line exceeds it.
    """
    count = len(centre)
    # Bending costs more where the car is fast, which keeps straights straight.
    nearby = gaussian_filter1d(np.abs(geometry(centre)[1]), _CORNER_REACH / STEP, mode="wrap")
    offsets, springs, peaks = np.zeros(count), np.full(count, 1e-6), np.ones(count)
    for _ in range(_LINE_ROUNDS):
        lengths, curvature = geometry(centre + offsets * left)
        # Peaks cost more too, so that a corner is one long arc.
        around = gaussian_filter1d(np.abs(curvature), _CORNER_REACH / STEP, mode="wrap")
        peaks += 0.2 * (np.maximum(np.abs(curvature) / (around + _STRAIGHT), 0.7) ** 3 - peaks)
        weights = peaks * _STRAIGHT / (nearby + _STRAIGHT) / lengths**4
        target = _second_difference(weights * (_second_difference(offsets) - curvature * lengths**2))
        best = _solve_bending(weights, springs, target)
        springs = np.maximum(springs * np.abs(best) / half_width, 1e-10)
        offsets = np.clip(best, -1.5 * half_width, 1.5 * half_width)
    return offsets


def _second_difference(loop: Array) -> Array:
    return np.asarray(np.roll(loop, 1) - 2 * loop + np.roll(loop, -1))


def _solve_bending(weights: Array, springs: Array, target: Array) -> Array:
    """Solve D(weights * D(x)) + springs * x = target for x, where D is the circular second difference."""
    count, before, after = len(weights), np.roll(weights, 1), np.roll(weights, -1)
    # Numbered alternately from its two ends, a loop's matrix is banded.
    rank = np.minimum(2 * np.arange(count), 2 * np.arange(count)[::-1] + 1)
    bands = np.zeros((5, count))
    for apart, values in enumerate((before + 4 * weights + after + springs, -2 * (weights + after), after)):
        other = np.roll(rank, -apart)
        bands[np.abs(rank - other), np.minimum(rank, other)] = values
    return np.asarray(solveh_banded(bands, target[rank.argsort()], lower=True)[rank])


# Conditions: the effects of weather, tyres and fuel.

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
    """Return the car with its grip, power and drag adjusted for the surface, tyres, fuel and temperature."""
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
    """Return a multiplier of grip at each point. On a wet track, the puddles are the same for
    every driver.
    """
    field = circuit.field(np.random.default_rng([_PUDDLE_STREAM, circuit.seed]), _PUDDLE_REACH)
    return np.asarray(np.exp(_PUDDLES * wetness(conditions) * field))
