"""Finds where on the course each row of an outing lies, for `cut` to divide it at the line.

An outing with position is followed along the course's outline. A lap without position is matched to the
reference lap by its speed and cornering.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter1d

from sports import InputError
from sports.racing.laps.clean import DRIFT, smoothing_spline
from sports.racing.laps.course import (
    CELLS,
    CORNERING,
    CURVATURE,
    ELSEWHERE,
    MIN_DEPARTURE,
    OFF_CIRCUIT,
    SAME_MAP,
    Course,
    curvature,
    features,
)
from sports.racing.laps.outing import SAME_LINE, STANDSTILL, Outing, to_metres
from sports.signals import (
    Array,
    Channels,
    Indexes,
    Points,
    bridged,
    cell_means,
    correlation,
    median,
    rising,
    running_sum,
)

PHONE_INTERVAL = 0.8  # s between fixes, of a receiver that strays twice as far
FIX_STEP = 0.25  # s
DOUBT_TIME = 1.0  # s around a false position, over which smoothing spreads it
JITTER_TIME = 4.0  # s
MIN_SEEN = 0.6  # of a lap; with less position than that, speed places it better

KNOTS = 9  # of the piecewise linear warp from a lap's distance to its place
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
CONVERGED = 0.5  # m: a step of the warp that is not worth another
# The same words whether the file is near or far, so that a refusal does not tell where a private course is.
_OTHER_CIRCUIT = f"The file's positions trace another circuit than this context's. {ELSEWHERE}"


@dataclass(frozen=True)
class Trajectory:
    """The car's distance along the course, and its lateral offset, at each row of a recording.

    On a circuit it covers the whole outing, and on a point-to-point course it covers one run.
    """

    first: int  # the row of the outing at which it starts
    place: Array  # metres along the outline at each row, counting on from lap to lap
    side: Array  # metres left of it: NaN without a position, and infinite off the course
    residual: Array  # metres by which position alone puts the car ahead of `place`
    fixes: Array  # the places at which the car was seen on the course
    jitter: float  # m by which position and speed usually disagree


def follow(outing: Outing, marks: Array, course: Course) -> list[Trajectory] | None:
    """Project an outing's positions onto the course's outline, and return the resulting trajectories.

    Returns None if the outing has too few positions. Raises InputError if it is from another course.
    """
    assert outing.position is not None
    usable = np.flatnonzero(np.isfinite(outing.position) & (outing.speed > STANDSTILL))
    rows = usable[np.diff(np.floor(outing.time[usable] / FIX_STEP), prepend=-np.inf) > 0]
    steps = np.diff(outing.odometer[rows])
    if len(rows) < 10 or len(rows) * median(steps) < MIN_SEEN * min(course.length, outing.odometer[-1]):
        return None
    points, located = _on_the_map(outing, rows, course)
    heading = np.gradient(bridged(outing.time, points))[rows]
    reach = OFF_CIRCUIT * (2 if outing.fix_interval > PHONE_INTERVAL else 1)
    seen = course.outline.project(points[rows], heading, reach)
    if not located and seen.on.mean() < SAME_MAP:
        move = course.outline.mapping(points[rows], heading, _one_lap(outing, marks, course.length))
        points, heading = move(points), move(points[rows] + heading) - move(points[rows])
        seen = course.outline.project(points[rows], heading, reach)
    on = seen.on
    if on.sum() < 10 or (on.mean() < 0.7 and steps[on[1:]].sum() < 0.9 * course.length):
        if course.outline.project(points[rows], -heading, reach).on.mean() > 0.8:
            raise InputError(
                "The file goes along this context's course in the opposite direction. "
                "Post it to a context of its own."
            )
        raise InputError(_OTHER_CIRCUIT)

    side = np.interp(outing.time, outing.time[rows], np.where(on, seen.left, 0))
    side[np.interp(outing.time, outing.time[rows], on) < 0.5] = np.inf
    # A position that contradicts the speed shows the receiver's error, and not that the car left the course.
    near_doubt = np.diff(
        outing.doubtful.searchsorted([outing.time - DOUBT_TIME, outing.time + DOUBT_TIME]), axis=0
    )
    side[np.isnan(points) | ((near_doubt[0] > 0) & (np.abs(side) > MIN_DEPARTURE / 2))] = np.nan
    rows, ahead = rows[on], (seen.unbiased_along() - outing.odometer[rows])[on]
    if course.closed:
        return [
            _trajectory(outing, rows, _unwrapped(outing, rows, ahead, course.length), side, slice(0, None))
        ]
    # Within a run, place keeps pace with the odometer.
    jumps = np.flatnonzero(np.abs(np.diff(ahead)) > SAME_LINE + 0.05 * course.length) + 1
    return [
        _trajectory(
            outing, run, lead, side, outing.rows(*outing.when(outing.odometer[run[[0, -1]]] + [-200, 200]))
        )
        for run, lead in zip(np.split(rows, jumps), np.split(ahead, jumps), strict=True)
        if len(run) >= 10 and np.ptp(outing.odometer[run]) > course.length / 2
    ]


def _unwrapped(outing: Outing, rows: Indexes, ahead: Array, length: float) -> Array:
    """Return `ahead`, the course position minus the odometer, without its jump of one lap at each crossing.

    The odometer is unreliable across a break such as a rewind. The car is then taken to stay in its lap,
    unless it lands more than half a lap before where it was.
    """
    laps = -np.round(np.diff(ahead) / length)
    along = (ahead + outing.odometer[rows]) % length
    for one in outing.breaks:
        first, last = outing.time[rows].searchsorted([one.start, one.end]) + np.array([-1, 1])
        if 0 <= first < last < len(rows):
            turns = (ahead + outing.odometer[rows])[[first, last]] // length
            laps[first:last] = 0
            laps[first] = (along[last] < along[first] - length / 2) + turns[0] - turns[1]
            ahead[first + 1 : last] = ahead[last]
    return np.asarray(ahead + length * running_sum(laps))


def _trajectory(outing: Outing, rows: Indexes, ahead: Array, side: Array, within: slice) -> Trajectory:
    """Estimate the car's distance along the course: the odometer, plus a smoothed correction
    from position.
    """
    # Lines gain or lose under a metre within seconds. Where position jitters more, speed knows better.
    time, driven = outing.time[rows], outing.odometer[rows]
    seconds = max(FIX_STEP, outing.fix_interval)
    jitter = median(np.abs(ahead - gaussian_filter1d(ahead, JITTER_TIME / seconds, mode="nearest")))
    smooth = smoothing_spline(time, ahead, 2, DRIFT, min(0.2 + 2 * jitter**2, 5), outing.breaks).at(time)
    place = rising(outing.odometer[within] + np.interp(outing.odometer[within], driven, smooth))
    residual = np.interp(outing.odometer[within], driven, ahead - smooth)
    return Trajectory(within.start, place, side[within], residual, place[rows - within.start], jitter)


def _on_the_map(outing: Outing, rows: Indexes, course: Course) -> tuple[Points, bool]:
    """Return an outing's positions in the course's map coordinates, and whether they could be converted.

    That needs GPS coordinates for both the outing and the course. Without them, the positions are returned
    unchanged. Raises InputError if the converted positions are far from the course.
    """
    assert outing.position is not None
    if outing.origin is None or course.line is None:
        return outing.position, False
    moved = to_metres(outing.origin.latitude, outing.origin.longitude, course.line)
    if np.abs(outing.position[rows] + moved).min() > course.length:
        raise InputError(_OTHER_CIRCUIT)
    return np.asarray(outing.position + moved), True


def _one_lap(outing: Outing, marks: Array, length: float) -> Points:
    """Return about one lap of an outing's positions, resampled at equal steps of distance.

    Of the intervals between line crossings (`marks`) and the file's ends, the one closest to `length` metres
    is used.
    """
    assert outing.position is not None
    driven = outing.driven(outing.with_ends(marks))
    index = np.argmin(np.abs(np.diff(driven) - length))
    grid = np.linspace(driven[index], driven[index + 1], CELLS, endpoint=False)
    return np.asarray(np.interp(grid, outing.odometer, bridged(outing.time, outing.position)))


@dataclass(frozen=True)
class Match:
    """The alignment of a lap to the course by speed and cornering alone, and the quality of that fit."""

    place: Array  # metres past the course's line, at knots evenly spaced over the lap
    similarity: float
    fits: bool
    backwards: bool
    gain: float  # how many times less the mismatch is than without any shift or warp

    def at(self, shares: Array) -> Array:
        """Return the metres past the start line at these fractions of the lap.

        A fraction may be a little outside 0 to 1.
        """
        knots, covered = np.linspace(0, 1, len(self.place)), self.place[-1] - self.place[0]
        return np.asarray(shares * covered + np.interp(shares, knots, self.place - knots * covered))


def match(cells: Channels, driven: float, course: Course) -> Match:
    """Align a lap to the course's reference lap by its speed and cornering, without using position.

    The lap is `driven` metres long, and `cells` has as many steps of distance as the course has.
    """
    length, ours, theirs = course.length, features(cells), course.features
    theirs, ours = theirs[: len(ours)], ours[: len(theirs)]
    knots, count = np.linspace(0, 1, KNOTS), ours.shape[1]
    if len(ours) == 1 and is_flat(course.traces["speed"]):
        return Match(knots * length, 1, fits=True, backwards=False, gain=1)

    # A lap that is short or long may cover less or more of the circuit, or its logger's scale is off.
    spans = [1.0, driven / length] if abs(driven / length - 1) > SCALE_ERROR else [1.0]
    _, span, shift = max(_best_shift(ours, theirs, span) for span in spans)
    plain = float(similarity_of((ours * theirs).mean(axis=1)))
    if len(ours) > 1:
        ours[1] *= np.sign(correlation(ours[1], _around(theirs[1], shift + span * np.arange(count) / count)))
    near = abs(shift) < NEAR or abs(shift + span - 1) < NEAR
    place, similarity = _warp(ours, theirs, (shift + span * knots) * length, driven, length)
    needed = max(similarity + REVERSED, SAME_CIRCUIT)
    backwards = needed < 1 and similarity_of(_cross_correlations(ours[:, ::-1], theirs)).max() > needed
    least = SAME_CIRCUIT if near else SAME_CIRCUIT_ELSEWHERE if course.closed else np.inf
    gain = (1.01 - plain) / (1.01 - similarity)
    return Match(place, similarity, similarity >= least and not backwards, backwards, gain)


def is_flat(speed: Array) -> bool:
    return bool(speed.std() < FLAT * speed.mean())


def cells_of(outing: Outing, first: float, last: float, count: int) -> Channels:
    """Return an outing's speed and cornering channels, averaged over `count` equal steps of distance.

    The steps run from `first` to `last`, in metres driven since the recording began.
    """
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


def _around(values: Array, shares: Array) -> Array:
    """Interpolate a periodic trace, along its last axis, at these fractions of its period."""
    cells = shares * values.shape[-1]
    before = np.floor(cells).astype(int)
    low, high = values.take(before, -1, mode="wrap"), values.take(before + 1, -1, mode="wrap")
    return np.asarray(low + (cells - before) * (high - low))


def _cross_correlations(ours: Array, theirs: Array) -> Array:
    """Return the circular cross-correlation of each row of `ours` with the same row of `theirs`.

    The rows are standardised traces of two laps, and the result has one column for each shift.
    """
    cells = ours.shape[1]
    return np.asarray(np.fft.irfft(np.fft.rfft(theirs) * np.fft.rfft(ours).conj(), cells) / cells)


def similarity_of(correlations: Array) -> Array:
    """Combine two laps' correlations in 1 / speed and in curvature into one similarity score.

    The sign of the curvature's correlation is ignored, because loggers disagree on which way is positive. One
    high correlation is nearly enough, because the other channel's sensor may be dead.
    """
    if len(correlations) == 1:
        return np.asarray(correlations[0])
    slowness, bend = correlations[0], np.abs(correlations[1])
    return np.asarray(np.maximum((slowness + bend) / 2, np.maximum(slowness, bend) - 0.2))


def _best_shift(ours: Array, theirs: Array, span: float) -> tuple[float, float, float]:
    """Find the circular shift at which a lap's features best correlate with the course's.

    The lap is assumed to cover `span` laps of the course. Returns the similarity, `span`, and the shift in
    laps.
    """
    cells = np.arange(ours.shape[1])
    stretched = np.array([np.interp(cells / span, cells, row, right=0) for row in ours])
    shifts = np.fft.fftfreq(len(cells))
    similarity = (
        similarity_of(_cross_correlations(stretched, theirs))
        - 0.1 * np.minimum(np.abs(shifts) / NEAR / 2, 1) ** 2
    )
    return float(similarity.max()), span, float(shifts[np.argmax(similarity)])


def _warp(ours: Array, theirs: Array, place: Array, driven: float, length: float) -> tuple[Array, float]:
    """Fit a piecewise linear warp of a lap onto the course by Gauss-Newton.

    Returns the most probable place of each knot, and the similarity after warping. The less the lap resembles
    the reference, the less it is warped, so that a novice's early braking stays early.
    """
    cells = ours.shape[1]
    basis, ends, wander = _warp_matrices(cells)
    around = np.concatenate([theirs[:, -1:], theirs, theirs[:, :1]], axis=1)
    slopes = (around[:, 2:] - around[:, :-2]) * (cells / length / 2)
    expected, spread = np.array([0, length, driven]), np.array([LINE_ERROR, LINE_ERROR, SCALE_ERROR * length])
    stiffness = wander / (WANDER**2 * length / (KNOTS - 1))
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


@cache
def _warp_matrices(cells: int) -> tuple[Array, Array, Array]:
    """Return the constant matrices for fitting a piecewise linear warp.

    They map its knots to the cells, map its knots to its start, end and extent, and penalise uneven knots.
    """
    unit, knots = np.eye(KNOTS), np.linspace(0, 1, KNOTS)
    basis = np.maximum(1 - np.abs(np.arange(cells)[:, None] / cells - knots) * (KNOTS - 1), 0)
    ends = np.array([unit[0], unit[-1], unit[-1] - unit[0]])
    wander = np.diff(unit, axis=0) - ends[2] / (KNOTS - 1)
    return basis, ends, wander.T @ wander
