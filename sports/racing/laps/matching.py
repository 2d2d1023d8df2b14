"""Where a lap without position is on the circuit, from how its speed and cornering match the layout's."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from sports.racing.laps.course import CORNERING, CURVATURE, Course
from sports.racing.laps.outing import Outing
from sports.racing.laps.outline import curvature
from sports.signals import bridged, cell_means, correlation, median, standardised
from sports.trial import Array, Channels

KNOTS = 9
LINE_ERROR = 8.0  # m by which a file's ends usually miss the line
SCALE_ERROR = 0.004  # of a distance that comes from wheel speed
WANDER = 0.1  # m that distance wanders, for each square root of a metre driven
ALIKE_CELLS = 12  # how many neighbouring cells differ from the reference for one and the same reason
HABIT = 1500  # and how fast that grows with the mismatch in speed: a habit repeats in every corner
NEAR = 0.03  # of a lap: a line that is further off than this is another line
SAME_CIRCUIT = 0.7  # the least similarity, where the lap starts at the line
SAME_CIRCUIT_ELSEWHERE = 0.85  # and where it does not: among all shifts, one matches well by chance
REVERSED = 0.08  # by which the mirrored lap must match better, as an oval is much the same both ways
FLAT = 0.03  # speed that varies less than this share tells no circuit from another
CONVERGED = 0.2  # m: a step of the warp that is not worth another


@dataclass(frozen=True)
class Match:
    place: Array  # metres past the course's line, at knots evenly spaced over the lap
    similarity: float
    fits: bool
    backwards: bool
    gain: float  # how many times less the mismatch is than without any shift or warp

    def at(self, shares: Array) -> Array:
        """The place at these shares of the lap, also a little outside it."""
        knots, covered = np.linspace(0, 1, len(self.place)), self.place[-1] - self.place[0]
        return np.asarray(shares * covered + np.interp(shares, knots, self.place - knots * covered))


def match(cells: Channels, driven: float, course: Course) -> Match:
    """Of a lap that is `driven` metres long, given in as many cells as the course has."""
    length, ours, theirs = course.length, features(cells), features(course.cells)
    theirs, ours = theirs[: len(ours)], ours[: len(theirs)]
    knots, count = np.linspace(0, 1, KNOTS), ours.shape[1]
    if len(ours) == 1 and is_flat(course.traces["speed"]):
        return Match(knots * length, 1, fits=True, backwards=False, gain=1)

    plain, mirrored = (similarity_of(_cross_correlations(one, theirs)) for one in (ours, ours[:, ::-1]))
    span, shift = max(_best_shift(ours, theirs, span) for span in (1, driven / length))[1:]
    if len(ours) > 1:
        ours[1] *= np.sign(correlation(ours[1], _around(theirs[1], shift + span * np.arange(count) / count)))
    near = abs(shift) < NEAR or abs(shift + span - 1) < NEAR
    place, similarity = _warp(ours, theirs, (shift + span * knots) * length, driven, length)
    backwards = mirrored.max() > max(similarity + REVERSED, SAME_CIRCUIT)
    least = SAME_CIRCUIT if near else SAME_CIRCUIT_ELSEWHERE if course.closed else np.inf
    gain = (1.01 - plain[0]) / (1.01 - similarity)
    return Match(place, similarity, similarity >= least and not backwards, backwards, gain)


def is_flat(speed: Array) -> bool:
    return bool(speed.std() < FLAT * speed.mean())


def cells_of(outing: Outing, first: float, last: float, count: int) -> Channels:
    """What there is to match between two readings of the odometer."""
    step = (last - first) / count
    edges = first + step * (np.arange(count + 1) - 0.5)
    rows, centres = outing.rows(*outing.when(edges[[0, -1]])), edges[:-1] + step / 2
    driven = outing.odometer[rows]
    known = {name: outing.channels[name][rows] for name in CORNERING if name in outing.channels}
    means = cell_means(driven, known | {"speed": outing.speed[rows]}, edges)
    cells = {name: bridged(centres, values) for name, values in means.items()}
    if outing.position is not None and np.isfinite(outing.position[rows]).mean() > 0.9:
        points = np.interp(centres, driven, bridged(driven, outing.position[rows]))
        cells[CURVATURE] = curvature(points, closed=False)
    return cells


def features(cells: Channels) -> Array:
    """Slowness, which stresses apexes over the driver's own braking points, and how the road bends."""
    speed = np.maximum(cells["speed"], median(cells["speed"]) / 4 + 0.1)
    bends = (cells.get("lateral_accel", 0 * speed) / speed**2, cells.get(CURVATURE), cells.get("steering"))
    known = (standardised(bend) for bend in bends if bend is not None)
    rows = [1 / speed, *next(([bend] for bend in known if bend.any()), [])]
    return np.array([standardised(row) for row in gaussian_filter1d(rows, 1, mode="wrap")])


def _around(values: Array, shares: Array) -> Array:
    """The values of a loop, along the last axis, at these shares of it."""
    cells = shares * values.shape[-1]
    before = np.floor(cells).astype(int)
    low, high = values.take(before, -1, mode="wrap"), values.take(before + 1, -1, mode="wrap")
    return np.asarray(low + (cells - before) * (high - low))


def _cross_correlations(ours: Array, theirs: Array) -> Array:
    """Each feature's correlation at every shift."""
    cells = ours.shape[1]
    return np.asarray(np.fft.irfft(np.fft.rfft(theirs) * np.fft.rfft(ours).conj(), cells) / cells)


def similarity_of(correlations: Array) -> Array:
    """Loggers disagree on the sign of a bend, and one feature that matches closely outweighs a dead one."""
    if len(correlations) == 1:
        return np.asarray(correlations[0])
    slowness, bend = correlations[0], np.abs(correlations[1])
    return np.asarray(np.maximum((slowness + bend) / 2, np.maximum(slowness, bend) - 0.2))


def _best_shift(ours: Array, theirs: Array, span: float) -> tuple[float, float, float]:
    """The similarity, span and shift, in laps, of a lap that is taken to cover `span`."""
    cells = np.arange(ours.shape[1])
    stretched = np.array([np.interp(cells / span, cells, row, right=0) for row in ours])
    shifts = np.fft.fftfreq(len(cells))
    similarity = (
        similarity_of(_cross_correlations(stretched, theirs))
        - 0.1 * np.minimum(np.abs(shifts) / NEAR / 2, 1) ** 2
    )
    return float(similarity.max()), span, float(shifts[np.argmax(similarity)])


def _warp(ours: Array, theirs: Array, place: Array, driven: float, length: float) -> tuple[Array, float]:
    """The most probable place of each knot, by Gauss-Newton.

    The less the lap resembles the reference, the less it is moved: a novice's early braking stays early.
    """
    cells, knots = ours.shape[1], np.linspace(0, 1, KNOTS)
    basis = np.maximum(1 - np.abs(np.arange(cells)[:, None] / cells - knots) * (KNOTS - 1), 0)
    slopes = (np.roll(theirs, -1, axis=1) - np.roll(theirs, 1, axis=1)) * cells / length / 2
    unit = np.eye(KNOTS)
    ends = np.array([unit[0], unit[-1], unit[-1] - unit[0]])
    expected, spread = np.array([0, length, driven]), np.array([LINE_ERROR, LINE_ERROR, SCALE_ERROR * length])
    wander = np.diff(unit, axis=0) - ends[2] / (KNOTS - 1)
    stiffness = wander.T @ wander / (WANDER**2 * length / (KNOTS - 1))
    reference, habits = np.array([theirs, slopes]), np.array([HABIT, 0])[: len(ours)]
    for _ in range(8):
        (values, slope), miss = _around(reference, basis @ place / length), ends @ place - expected
        residuals = ours - values
        mismatch = (residuals**2).sum(axis=1) / cells + 1e-3
        precision = 1 / (mismatch * (ALIKE_CELLS + habits * mismatch))
        # Heavy tails: most files are cut close to the line, and a few nowhere near it.
        weight = 1.5 / (2 * spread**2 + miss**2)
        hessian = stiffness + ends.T * weight @ ends + basis.T * (precision @ slope**2) @ basis
        gradient = precision @ (slope * residuals) @ basis - stiffness @ place - ends.T @ (weight * miss)
        place = place + (step := np.linalg.solve(hessian, gradient))
        if np.abs(step).max() < CONVERGED:
            break
    pairs = zip(ours, _around(theirs, basis @ place / length), strict=True)
    return place, float(similarity_of(np.array([correlation(*pair) for pair in pairs])))
