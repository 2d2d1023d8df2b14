"""The circuit's shape, and where an outing is on it."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d
from scipy.signal import resample
from scipy.spatial import KDTree

from sports.errors import InputError
from sports.layout import Layout
from sports.racing.laps.outing import SLIP, Outing
from sports.racing.laps.position import STANDING, to_metres
from sports.racing.laps.signals import Mask, Points, bridged, smooth
from sports.trial import Array

OFF_CIRCUIT = 25.0  # m from the outline, and twice that for a phone's receiver
HEADING_WEIGHT = 20.0  # m that a radian of heading counts for, which tells neighbouring stretches apart
FINE = 8  # points of the searched outline between two of the layout's
FIX_STEP = 0.2  # s
WOBBLE_TIME = 4.0  # s
ELSEWHERE = (
    "Post it to that circuit's own context. If this context's first upload was wrong or only part of a lap, "
    "delete that upload and the context, or reset the context with its length."
)


def points_of(layout: Layout) -> Points:
    """The outline without its last point, which repeats the first."""
    return np.asarray(np.array(layout.outline)[:-1] @ np.array([1, 1j]))


def derives_offset(layout: Layout) -> bool:
    """Whether `lateral_offset` is measured from the outline: a driven line, which shows no track width."""
    return layout.outline is not None and "lateral_offset" not in layout.reference


def curvature(loop: Points) -> Array:
    """Per metre, positive to the left."""
    steps = np.roll(loop, -1) - loop
    turns = np.angle(steps * np.roll(steps, 1).conj())
    return np.asarray(gaussian_filter1d(turns, 1, mode="wrap") / np.abs(steps).mean())


class Outline:
    def __init__(self, layout: Layout, phone: bool) -> None:
        self.layout = layout
        self.reach = OFF_CIRCUIT * (2 if phone else 1)
        self.length = layout.axis.values[-1]
        coarse = points_of(layout)
        self.points = resample(coarse, FINE * len(coarse))
        self.strides = (np.roll(self.points, -1) - np.roll(self.points, 1)) / 2
        self.tree = KDTree(_with_heading(self.points, self.strides), balanced_tree=False)

    def follow(self, outing: Outing, marks: Array) -> tuple[Array, Array]:
        """At every row, the metres along the outline, counting on from lap to lap, and those left of it.

        The latter are NaN without a position, and infinite off the circuit.
        """
        assert outing.position is not None
        usable = np.flatnonzero(np.isfinite(outing.position) & (outing.speed > STANDING))
        rows = usable[np.unique(outing.time[usable] // FIX_STEP, return_index=True)[1]]
        points = self._on_our_map(outing, rows, marks)
        heading = np.gradient(bridged(outing.time, points))[rows]
        along, left, normal, on = self._project(points[rows], heading)
        if on.mean() < 0.5 and self._project(points[rows], -heading)[3].mean() > 0.8:
            raise InputError(
                "The file goes round this context's circuit in the opposite direction. "
                "Post it to a context of its own."
            )
        if on.sum() < 10 or (
            on.mean() < 0.7 and on.sum() * np.median(np.diff(outing.odometer[rows])) < self.length
        ):
            raise InputError(f"The file's positions trace another circuit than this context's. {ELSEWHERE}")

        along = along + (_bias(normal[on], left[on]) * normal.conj()).imag
        ahead = np.unwrap((along - outing.odometer[rows])[on], period=self.length)
        # Lines gain or lose under a metre within seconds. Where position wobbles more, speed knows better.
        wobble = np.median(np.abs(ahead - gaussian_filter1d(ahead, WOBBLE_TIME / FIX_STEP, mode="nearest")))
        slip = smooth(outing.time[rows][on], ahead, 2, SLIP, least_noise=min(0.2 + 2 * wobble**2, 5))
        place = outing.odometer + slip.at(outing.time)
        side = np.interp(outing.time, outing.time[rows], np.where(on, left, 0))
        side[np.interp(outing.time, outing.time[rows], on) < 0.5] = np.inf
        side[np.isnan(points)] = np.nan
        return np.maximum.accumulate(place) + 1e-7 * np.arange(len(place)), side

    def unbiased(self, place: Array, side: Array) -> Array:
        """One lap's offsets, less what a shift of the whole lap on the map explains."""
        strides = self.strides[(place / self.length * len(self.points)).astype(int) % len(self.points)]
        normal, seen = 1j * np.exp(1j * np.angle(strides)), np.isfinite(side)
        return np.asarray(side - (_bias(normal[seen], side[seen]) * normal.conj()).real)

    def _project(self, points: Points, heading: Points) -> tuple[Array, Array, Points, Mask]:
        gap, nearest = self.tree.query(_with_heading(points, heading), distance_upper_bound=1.3 * self.reach)
        nearest %= len(self.points)
        stride = self.strides[nearest]
        tangent = np.exp(1j * np.angle(stride))
        local = (points - self.points[nearest]) / tangent
        along = (nearest + local.real / np.maximum(np.abs(stride), 1e-3)) * self.length / len(self.points)
        return along, local.imag, 1j * tangent, np.isfinite(gap) & (np.abs(local.imag) < self.reach)

    def _on_our_map(self, outing: Outing, rows: NDArray[np.intp], marks: Array) -> Points:
        """The outing's positions on the outline's map. Maps of x and y may be moved, turned or mirrored."""
        assert outing.position is not None
        points, line = outing.position, self.layout.start_line
        if outing.origin is not None and line is not None:
            moved = to_metres(outing.origin.latitude, outing.origin.longitude, line)
            if np.abs(points[rows] + moved).min() > self.length:
                raise InputError(
                    f"The file is from another circuit, {abs(moved) / 1000:.0f} km from this context's. "
                    f"{ELSEWHERE}"
                )
            return np.asarray(points + moved)
        heading = np.gradient(bridged(outing.time, points))[rows]
        shares = [self._project(points[rows][::4], way * heading[::4])[3].mean() for way in (1, -1)]
        if max(shares) > 0.9:
            return points
        driven = outing.driven(marks)
        index = np.argmin(np.abs(np.diff(driven) - self.length))
        grid = np.linspace(driven[index], driven[index + 1], len(self.points), endpoint=False)
        loop = np.interp(grid, outing.odometer, bridged(outing.time, points))
        target = np.fft.fft(self.points - self.points.mean())
        options = []
        for view, lap in ((points, loop), (points.conj(), loop.conj())):
            overlap = np.fft.ifft(target * np.fft.fft(lap - lap.mean()).conj())
            best = overlap[np.argmax(np.abs(overlap))]
            options.append(
                (abs(best), (view - lap.mean()) * np.exp(1j * np.angle(best)) + self.points.mean())
            )
        fitted = max(options, key=lambda option: option[0])[1]
        heading = np.gradient(bridged(outing.time, fitted))[rows]
        return fitted if self._project(fitted[rows], heading)[3].mean() > max(shares) else points


def _bias(normal: Points, left: Array) -> complex:
    """GPS is off by a few metres, the same way for minutes on end, and by another few the next day."""
    directions = np.column_stack([normal.real, normal.imag])
    return complex(*np.linalg.solve(directions.T @ directions + np.eye(2), directions.T @ left))


def _with_heading(points: Points, heading: Points) -> Array:
    direction = HEADING_WEIGHT * np.exp(1j * np.angle(heading))
    return np.column_stack([points.real, points.imag, direction.real, direction.imag])
