"""Closed circuits generated from their names, each with its racing line."""

import zlib
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.linalg import solveh_banded
from scipy.ndimage import gaussian_filter1d

from sports.signals import Points
from sports.trial import Array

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
    """The point after the last is the first, which is the start line."""

    name: str
    seed: int
    centre: Points
    left: Points  # unit vectors across the track
    racing_line: Array  # metres left of the centre, using the whole track
    timid_line: Array  # the same for someone who keeps near the middle

    def field(self, rng: np.random.Generator, reach: float) -> Array:
        """Smooth noise around the lap with unit variance, which changes over about `reach` metres."""
        width = reach / STEP
        blurred = gaussian_filter1d(rng.standard_normal(len(self.centre)), width, mode="wrap")
        return np.asarray(blurred * np.sqrt(2 * np.sqrt(np.pi) * width))

    def ahead(self, values: Array, metres: Array | float) -> Array:
        """What `values` will be that much further round."""
        index = np.arange(len(values), dtype=float)
        return np.asarray(np.interp(index + metres / STEP, index, values, period=len(values)))


def geometry(path: Points) -> tuple[Array, Array]:
    """The length of each step along a closed path, and its curvature there, positive to the left."""
    steps = np.roll(path, -1) - path
    lengths = np.abs(steps)
    return lengths, np.angle(steps / np.roll(steps, 1)) / lengths


@lru_cache(maxsize=32)
def circuit_named(name: str) -> Circuit:
    seed = zlib.crc32(name.encode())
    rng = np.random.default_rng(seed)
    centre = _rounded(_polygon(rng), rng)
    along = np.roll(centre, -1) - np.roll(centre, 1)
    left = 1j * along / np.abs(along)
    racing, timid = (_line_within(centre, left, room) for room in (_HALF_WIDTH, _TIMID_HALF_WIDTH))
    return Circuit(name, seed, centre, left, racing, timid)


def _polygon(rng: np.random.Generator) -> Points:
    """Corner points in order around a middle, so that sides never cross. The longest side comes first."""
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
    """Evenly spaced points along the sides, with an arc in place of each corner."""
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
    """The least curved line, held on the track by springs that stiffen wherever it goes over the edge."""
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
    """The x for which D(weights * D(x)) + springs * x = target, where D is the second difference."""
    count, before, after = len(weights), np.roll(weights, 1), np.roll(weights, -1)
    # Numbered alternately from its two ends, a loop's matrix is banded.
    rank = np.minimum(2 * np.arange(count), 2 * np.arange(count)[::-1] + 1)
    bands = np.zeros((5, count))
    for apart, values in enumerate((before + 4 * weights + after + springs, -2 * (weights + after), after)):
        other = np.roll(rank, -apart)
        bands[np.abs(rank - other), np.minimum(rank, other)] = values
    return np.asarray(solveh_banded(bands, target[rank.argsort()], lower=True)[rank])
