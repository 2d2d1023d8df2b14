"""Defines the `Course`, a layout or a sketch as arrays, compares laps' paths with it, and finds its corners.

`locate` places laps on a course, `survey` averages sketches into one, and both `survey` and `validate` ask
here whether a lap keeps to the path that most laps take.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from threading import Lock
from typing import NamedTuple

import numpy as np
import scipy
from cachetools import LRUCache, cached
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from sports.layout import Layout, Segment, Sketch, StartLine
from sports.racing.laps.outing import SLACK, TRACK_WIDTH
from sports.signals import (
    Array,
    Channels,
    Mask,
    Points,
    correlation,
    median,
    quantile,
    robust_sd,
    running_sum,
    runs,
    standardised,
)

OFF_CIRCUIT = 25.0  # m from the outline
HEADING_WEIGHT = 20.0  # m that a radian of heading counts for, which tells neighbouring stretches apart
FINE = 6  # points of the searched outline between two of the layout's
SAME_MAP = 0.9  # of the positions that lie on the outline as they are
PROBES = 60  # positions that are enough to tell whether a file lies on the outline

MIN_DEPARTURE = 7.0  # m from the outline: about half a track's width
LINE_MULTIPLE = 3.0  # times what the rest of the lap shows, by which a departure stands out
NOISE_MULTIPLE = 2.0  # times what nine in ten stretches on the path gain
MIN_GAIN = 12.0  # m by which a departure is shorter or longer than the usual path
MIN_SAVED = 0.6  # s that a cut saves, if it gains less than that
MISSED_CORNER_SPEED = 1.6  # times the usual speed at a corner, where no position shows the cut
SAME_LENGTH = 0.005  # of a lap, by which one driver's lines differ in length
LENGTH_SDS = 2.7  # robust standard deviations of an outing's lengths, beyond which a lap is another way
MAX_OFF_CIRCUIT = 0.1  # of a lap
STRAIGHT = 0.15  # of the metres that a bend adds to its chord: a path that adds less goes straight across
EARNEST_LOAD = 0.7  # of the sideways load in the usual lap's hardest corners
EARNEST_SPEED = 0.5  # of the speed in its slowest

CELLS = 300
CORNERING = ("steering", "lateral_accel")
SIDEWAYS = ("lateral_offset", "gaze_yaw")
TRACES = ("speed", *CORNERING, *SIDEWAYS)
CURVATURE = "curvature"
ELSEWHERE = "Post it to that circuit's own context."

# How much a sketch's extent counts, by what shows it to be one whole lap.
MAYBE_WHOLE = 0.4  # nothing: it ends at another speed than it starts with
LIKELY_WHOLE = 1.0  # it ends at the speed that it starts with
SURELY_WHOLE = 2.5  # it ends at the place where it starts, or runs between two marks
CONFIRMING = 3  # laps of one extent, which prove it as well
SPEED_AT_LINE = 0.05  # of the speed at the line, by which two flying laps differ there

# Lines and glances differ so much between drivers that they alone must mirror this well to be flipped.
MIRRORED = 0.8


def curvature(points: Points, closed: bool) -> Array:
    """Return the curvature per metre, positive to the left. If `closed`, the points form a loop."""
    steps = np.diff(np.concatenate([points[-1:], points, points[:1]]))
    turns, steps = np.angle(steps[1:] * steps[:-1].conj()), steps[1:]
    if not closed:
        turns[[0, -1]] = 0
    return np.asarray(gaussian_filter1d(turns, 1, mode="wrap") / (np.abs(steps[:-1]).mean() + 1e-9))


class Projection(NamedTuple):
    """Positions projected onto a course's outline: each one's distance along it and offset to its left."""

    along: Array  # metres past the line
    left: Array
    normal: Points
    on: Mask

    def bias(self) -> complex:
        """Return the constant offset of all the positions from the outline, in metres east + 1j * north.

        GPS is often off by a few metres in the same direction for minutes on end.
        """
        return _bias(self.normal[self.on], self.left[self.on])

    def unbiased_along(self) -> Array:
        return np.asarray(self.along + (self.bias() * self.normal.conj()).imag)


class Outline:
    """A course's path on the map, indexed to find the nearest point that has a similar heading."""

    def __init__(self, coarse: Points, length: float, closed: bool) -> None:
        self.length, self.closed, self.coarse = length, closed, coarse[:-1]
        ends = np.append(coarse[:-1], coarse[0] if closed else coarse[-1])
        spline = scipy.interpolate.CubicSpline(
            np.linspace(0, length, len(coarse)), ends, bc_type="periodic" if closed else "natural"
        )
        self.places = np.linspace(0, length, FINE * len(self.coarse), endpoint=False)
        self.points, self.slopes = spline(self.places), spline(self.places, 1)
        self.tangents = _unit(self.slopes)
        self.tree = scipy.spatial.KDTree(_with_heading(self.points, self.tangents), balanced_tree=False)

    def project(self, points: Points, heading: Points, reach: float = OFF_CIRCUIT) -> Projection:
        gap, nearest = self.tree.query(
            _with_heading(points, _unit(heading)), eps=0.3, distance_upper_bound=1.3 * reach
        )
        nearest %= len(self.points)
        tangent = self.tangents[nearest]
        local = (points - self.points[nearest]) * tangent.conj()
        along = self.places[nearest] + local.real / np.maximum(np.abs(self.slopes[nearest]), 1e-3)
        return Projection(along, local.imag, 1j * tangent, np.isfinite(gap) & (np.abs(local.imag) < reach))

    def unbiased(self, place: Array, side: Array) -> Array:
        """Return one lap's lateral offsets from the outline, corrected for a constant shift on the map."""
        normal = 1j * self.tangents[(place / self.places[1]).astype(int) % len(self.points)]
        seen = np.abs(side) < TRACK_WIDTH
        return np.asarray(side - (_bias(normal[seen], side[seen]) * normal.conj()).real)

    def mapping(self, points: Points, heading: Points, loop: Points) -> Callable[[Points], Points]:
        """Return a function that converts a file's x and y positions to the outline's coordinates.

        The file's map may be shifted, rotated or mirrored. `points` and `heading` are its positions and
        directions of travel, and `loop` is one lap of those positions, spaced as the layout's points are.
        """
        every = max(len(points) // PROBES, 1)
        points, heading = points[::every], heading[::every]

        def share(move: Callable[[Points], Points]) -> float:
            return float(self.project(move(points), move(points + heading) - move(points)).on.mean())

        if (plain := share(np.asarray)) > SAME_MAP or self.project(points, -heading).on.mean() > SAME_MAP:
            return np.asarray
        fits = (self._rigid_fit(loop, view) for view in (np.asarray, np.conj))
        _, move = max(fits, key=lambda fit: fit[0])
        return move if share(move) > plain else np.asarray

    def _rigid_fit(
        self, loop: Points, view: Callable[[Points], Points]
    ) -> tuple[float, Callable[[Points], Points]]:
        """Find the rotation and shift that best map a loop onto the outline, trying every starting point.

        Returns a score, which is higher for a better fit, and the function that applies the mapping.
        """
        ours, centre = view(loop), self.coarse.mean()
        overlap = np.fft.ifft(np.fft.fft(self.coarse - centre) * np.fft.fft(ours - ours.mean()).conj())
        best = overlap[np.argmax(np.abs(overlap)) if self.closed else 0]
        return abs(best), lambda points: (view(points) - ours.mean()) * np.exp(1j * np.angle(best)) + centre


def _bias(normal: Points, left: Array) -> complex:
    """Estimate the constant map shift (east + 1j * north) that best explains a lap's lateral offsets.

    `left` holds the offsets from the outline, and `normal` the outline's unit normal at each. The estimate is
    a ridge regression in complex form.
    """
    count, squares, pull = len(normal) + 2, normal @ normal, 2 * (normal @ left)
    return complex((count * pull - squares * pull.conjugate()) / (count**2 - abs(squares) ** 2))


def _unit(vectors: Points) -> Points:
    return np.asarray(vectors / (np.abs(vectors) + 1e-12))


def _with_heading(points: Points, direction: Points) -> Array:
    return np.column_stack([points, HEADING_WEIGHT * direction]).view(np.float64)


@dataclass(frozen=True)
class Course:
    """A course as arrays: its start line, its length, and the traces and path of its reference lap."""

    length: float
    traces: Channels  # evenly spaced, both ends included
    points: Points | None = None  # the same
    line: StartLine | None = None  # the origin of `points`, if they are on the globe
    closed: bool = True
    wholeness: float = LIKELY_WHOLE
    guessed_line: bool = False
    laps: int = 1  # that a sketch was chosen from
    layout: Layout | None = None  # that it was made of, whose id it thereby keeps from being reused

    @staticmethod
    @cached(LRUCache(16), key=id, lock=Lock())
    def of_layout(layout: Layout) -> "Course":
        """Return a layout as a `Course`, cached because an import reads many laps against one layout."""
        points = None if layout.outline is None else np.fromiter(chain(*layout.outline), float).view(complex)
        return Course(
            layout.axis.values[-1],
            {name: np.fromiter(values, float) for name, values in layout.reference.items()},
            points,
            layout.start_line,
            layout.closed,
            SURELY_WHOLE if layout.confirmed or (layout.closed and points is not None) else LIKELY_WHOLE,
            layout.guessed_line,
            layout=layout,
        )

    @classmethod
    def of_sketch(cls, sketch: Sketch) -> "Course":
        traces = {name: np.array(values) for name, values in sketch.traces.items()}
        points = traces.pop("x") + 1j * traces.pop("y") if "x" in traces else None
        closed, wholeness, guessed = (sketch.facts[name] for name in ("closed", "wholeness", "guessed_line"))
        line, laps = sketch.start_line, sketch.trials
        return cls(sketch.extent, traces, points, line, bool(closed), wholeness, bool(guessed), laps)

    def sketch(self, laps: int) -> Sketch:
        traces = self.traces | ({} if self.points is None else {"x": self.points.real, "y": self.points.imag})
        return Sketch.model_construct(
            extent=round(self.length, 1),
            trials=laps,
            traces={name: values.round(3).tolist() for name, values in traces.items()},
            start_line=self.line,
            facts={
                "closed": float(self.closed),
                "wholeness": self.wholeness,
                "guessed_line": float(self.guessed_line),
            },
        )

    @cached_property
    def axis(self) -> Array:
        return np.linspace(0, self.length, len(self.traces["speed"]))

    @cached_property
    def cells(self) -> Channels:
        """The reference lap's channels and the outline's curvature, at equal steps of distance.

        The axis's last point is left out, because on a circuit it repeats the first.
        """
        cells = {name: values[:-1] for name, values in self.traces.items()}
        return cells if self.points is None else cells | {CURVATURE: curvature(self.points[:-1], self.closed)}

    @cached_property
    def features(self) -> Array:
        return features(self.cells)

    @property
    def derives_offset(self) -> bool:
        """Whether laps' lateral offset is computed from position, as their distance from the outline.

        That is so if the course has an outline but no recorded `lateral_offset`. The outline is a driven
        line, so such an offset says nothing about the track's edges.
        """
        return self.points is not None and "lateral_offset" not in self.traces

    @cached_property
    def outline(self) -> Outline:
        assert self.points is not None
        return Outline(self.points, self.length, self.closed)


def features(cells: Channels) -> Array:
    """Return the standardised traces by which laps are matched: 1 / speed, and a measure of curvature.

    The inverse of speed gives most weight to the apexes.
    """
    speed = np.maximum(cells["speed"], median(cells["speed"]) / 4 + 0.1)
    bends = (cells.get("lateral_accel", 0 * speed) / speed**2, cells.get(CURVATURE), cells.get("steering"))
    known = (standardised(bend) for bend in bends if bend is not None)
    rows = [1 / speed, *next(([bend] for bend in known if bend.any()), [])]
    return np.array([standardised(row) for row in gaussian_filter1d(rows, 1, mode="wrap")])


class Departure(NamedTuple):
    """A part of a lap that is off the course's usual path, as in a short cut: its place and its size."""

    place: float
    offset: float  # m to the side, at most
    gain: float  # m by which the way is shorter
    points: slice  # those of the lap that lie beside the path


def departure(
    place: Array, side: Array, rolled: Array, speed: Array, usual_speed: Array, either_way: bool = False
) -> Departure | None:
    """Return the first part of a lap that is off the course's path, as in a short cut, or None.

    The arrays hold, at evenly spaced points, the distance along the course (`place`), the lateral offset
    (`side`), the distance driven (`rolled`), and the lap's and the reference's speeds.

    Drivers' lines differ, and GPS drifts. So the lateral offset must be larger than at the lap's other
    corners, and the speed must confirm it, by showing a shorter or longer distance driven or a saving of
    time. With `either_way`, it also detects that the course's own path takes a short cut that the lap does
    not.
    """
    aside = np.abs(side)
    if not (seen := aside[np.isfinite(aside)]).size or seen.max() < MIN_DEPARTURE:
        return None
    # The metres and the seconds that the lap gains from point to point, beyond what it gains anywhere.
    steps = np.diff(place)
    gains, slowness = steps - np.diff(rolled), usual_speed / speed
    savings = steps * ((median(slowness) - slowness) / usual_speed)[1:]
    # A position that jitters along the course is no surer across it.
    jitter = quantile(np.abs(np.diff(gains)), 0.75)
    limit = max(MIN_DEPARTURE + jitter, LINE_MULTIPLE * quantile(seen, 0.75))
    # The two halves of a chicane are one departure, though the car crosses the path between them.
    is_beside = maximum_filter1d(aside > limit / 2, 5)
    *leads, beside = running_sum(np.array([gains - median(gains), savings, is_beside[1:]]))
    aside = np.nan_to_num(aside)
    for run in runs(is_beside):
        first, last = run.start, run.stop - 1
        if (offset := float(aside[run].max())) < limit or first == last:
            continue
        gain, saved = (lead[last] - lead[first] for lead in leads)
        # Stretches as long gain something on the path too, by the driver's line and by noise.
        on_path = beside[last - first :] == beside[: first - last]
        changes = (np.abs(lead[last - first :] - lead[: first - last])[on_path] for lead in leads)
        usual = [NOISE_MULTIPLE * quantile(np.append(change, 0), 0.9) for change in changes]
        # From the racing line, the track's far edge is a whole width away on the outside of a corner.
        if gain < 0 and (either_way or offset > TRACK_WIDTH):
            saved = -saved if either_way else 0
        elif gain < 0 or (offset < OFF_CIRCUIT and gain > 3 * offset):  # no bend gains that: the fixes slip
            continue
        is_far = np.count_nonzero(aside[run] >= OFF_CIRCUIT) > MAX_OFF_CIRCUIT * len(aside)
        if is_far or abs(gain) > max(MIN_GAIN, usual[0]) or saved > max(MIN_SAVED, usual[1]):
            return Departure(float(place[run][np.argmax(aside[run])]), offset, float(gain), run)
    return None


def is_skipped_bend(lap: Course, usual: Course, place: Array, departed: Departure) -> bool:
    """Whether two laps' paths differ because `lap` follows a bend that the `usual` lap cuts straight across.

    `departed` is where they differ, and `place` is the distance along the usual lap of each of `lap`'s
    points. Two other causes are ruled out. A car that runs wide departs where the usual path bends too. A car
    that spins or pits is slow, corners gently, or is off the path as it passes the start line.
    """
    assert lap.points is not None
    assert usual.points is not None
    aside = departed.points
    if departed.gain >= 0 or aside.start == 0 or aside.stop >= len(place):
        return False
    across = np.interp(place[aside], usual.axis, usual.points, period=usual.length)
    short, long = (np.abs(np.diff(way)).sum() - abs(way[-1] - way[0]) for way in (across, lap.points[aside]))
    load, usual_load = (
        one.cells["speed"] ** 2 * np.abs(gaussian_filter1d(one.cells[CURVATURE], 1)) for one in (lap, usual)
    )
    return bool(
        short < STRAIGHT * long
        and load[aside].max() > EARNEST_LOAD * quantile(usual_load, 0.95)
        and lap.cells["speed"].min() > EARNEST_SPEED * usual.cells["speed"].min()
    )


def missed_corner(speed: Array, usual: Array) -> int | None:
    """Return the index at which a lap is far too fast for a corner, and so must have cut it, or None.

    `speed` and `usual` are the lap's and a typical lap's speeds, at the same points of the course.
    """
    ratio = speed / usual
    missed = (ratio > MISSED_CORNER_SPEED * max(median(ratio), 0.8)) & (usual < median(usual))
    # The usual lap may have had a rolling start, or have ended behind a flag.
    missed[: len(missed) // 20] = missed[-len(missed) // 20 :] = False
    return int(np.argmax(ratio * missed)) if np.count_nonzero(missed) > 1 else None


def length_outliers(lengths: Array, stride: float) -> Array:
    """Return each lap's length minus the median length, in metres, if the lap is an outlier, and else 0.

    A difference that the choice of racing line could explain is no outlier. `stride` is the metres by which a
    lap's ends may be off. With only two laps, the longer serves as the median.
    """
    if not len(lengths):
        return lengths
    usual = quantile(lengths, 0.5)
    spread = robust_sd(lengths - usual) if len(lengths) > CONFIRMING else 0
    limit = max(max(SLACK, SAME_LENGTH * usual) + stride, LENGTH_SDS * spread)
    # A driver who runs wide adds more to a lap than any legal line takes off it.
    return np.where((lengths < usual - limit) | (lengths > usual + 1.5 * limit), lengths - usual, 0)


def ends_at_start_speed(speed: Array) -> bool:
    """Whether a lap ends at about the speed that it starts with, as a whole flying lap does."""
    return bool(abs(speed[-1] - speed[0]) < SPEED_AT_LINE * speed[0])


def flipped(lap: Channels, reference: Channels) -> list[str]:
    """Return the names of the lap's left/right channels whose sign is opposite to the reference's.

    Loggers disagree on whether left or right is positive, as in steering and lateral acceleration.
    """
    bend = next((reference[name] for name in (*CORNERING, CURVATURE) if name in reference), None)
    agreement = {}
    for name in (name for name in CORNERING if name in lap):
        known = reference.get(name, bend)
        # With nothing to hold it against, the way that the circuit turns on the whole is positive.
        turn = lap[name] if name == "steering" else lap[name] / np.maximum(lap["speed"], 1) ** 2
        agreement[name] = float(np.nansum(turn)) if known is None else correlation(lap[name], known)
    habit = -MIRRORED if agreement and max(agreement.values()) < 0 else MIRRORED
    for name in (name for name in SIDEWAYS if name in lap):
        agreement[name] = habit + (correlation(lap[name], reference[name]) if name in reference else 0)
    return [name for name, value in agreement.items() if value < 0]


LEAST_TURN = np.radians(18)
LEAST_GRIP = 0.3  # of the lap's highest sideways acceleration: anything gentler is a kink in a straight
LEAST_DIP = 0.04  # of the speed at the apex
OPENING = 1.8  # a bend is two corners only where it opens to this many times the radius between them
USUAL_GRIP = 12.0  # m/s², which gives steering a scale where nothing else does
SAME_BENDS = 0.7  # the least correlation between two channels that both show how the road bends
EARLY_BRAKING = 1.5  # s by which a segment begins before the usual driver brakes, as others brake sooner
FEWEST_CELLS = 3


def find_corners(course: Course) -> list[Segment]:
    """Divide a course into one segment for each corner, holding its braking zone and the straight after it.

    Corners are named by distance, as in "Corner at 420 m", so that the names are not mistaken for official
    ones.
    """
    axis, mode = course.axis, "wrap" if course.closed else "nearest"
    speed = np.maximum(gaussian_filter1d(course.cells["speed"], 1, mode=mode), 1)
    bends = _curvature(course, speed, mode)
    apexes = [] if bends is None else _bends(bends, speed, axis[1], course.closed)
    # Where drivers slow down there is a corner, however little the road bends.
    tops = _peaks(np.log(speed), LEAST_DIP, course.closed)
    dips = _peaks(-np.log(speed), LEAST_DIP, course.closed)
    taken = np.searchsorted(tops, apexes)
    apexes = sorted(apexes + [dip for dip in dips if np.searchsorted(tops, dip) not in taken])
    bounds, named = [0], apexes[:1]
    for before, after in pairwise(apexes):
        top = before + int(np.argmax(speed[before : after + 1]))
        middle = (before + after + 1) // 2
        bound = max(top - round(EARLY_BRAKING * speed[top] / axis[1]), min(top, middle))
        bound = bound if before + 1 < top < after - 1 else middle
        if bounds[-1] + FEWEST_CELLS <= bound <= len(speed) - FEWEST_CELLS:
            bounds.append(bound)
            named.append(after)
    digits = -1 if axis[1] * FEWEST_CELLS >= 20 else 0
    names = [f"Corner at {round(axis[apex], digits):.0f} m" for apex in named] or ["Whole lap"]
    if len(set(names)) < len(names):
        names = [f"Corner at {axis[apex]:.1f} m" for apex in named]
    return [
        Segment(name=name, start=axis[first], end=axis[last])
        for name, (first, last) in zip(names, pairwise([*bounds, len(speed)]), strict=True)
    ]


def _curvature(course: Course, speed: Array, mode: str) -> Array | None:
    """Return the curvature along a course, averaged over the estimates from position, acceleration and
    steering.
    """
    cells = course.cells
    shown = [cells[CURVATURE]] if CURVATURE in cells else []
    if "lateral_accel" in cells:
        shown.append(gaussian_filter1d(cells["lateral_accel"] / speed**2, 1, mode=mode))
    if "steering" in cells:
        steering = gaussian_filter1d(cells["steering"], 1, mode=mode)
        shown.append(steering * USUAL_GRIP / (np.quantile(np.abs(steering) * speed**2, 0.95) + 1e-9))
    if not (shown := [one for one in shown if one.any()]):
        return None
    first, *others = shown
    alike = [one * (one @ first) / (one @ one) for one in others if abs(correlation(one, first)) > SAME_BENDS]
    return np.asarray(np.mean([first, *alike], axis=0))


def _peaks(values: Array, prominence: float, closed: bool) -> list[int]:
    peaks, _ = scipy.signal.find_peaks(np.tile(values, 3) if closed else values, prominence=prominence)
    peaks -= closed * len(values)
    return [int(peak) for peak in peaks if 0 <= peak < len(values)]


def _bends(curvature: Array, speed: Array, step: float, closed: bool) -> list[int]:
    grip = np.abs(curvature) * speed**2
    least_grip, apexes = LEAST_GRIP * np.quantile(grip, 0.95), []
    for side in (1, -1):
        bend = np.maximum(side * curvature, np.abs(curvature).max() / 50 + 1e-9)
        for peak in _peaks(np.log(bend), np.log(OPENING), closed):
            around = np.roll(bend, -peak)
            within = around > around[0] / 3
            cells = np.r_[: np.argmin(within), -np.argmin(within[::-1]) : 0]
            if around[cells].sum() * step >= LEAST_TURN and grip[peak] >= least_grip:
                apexes.append(peak)
    # A bend that only tightens while the car slows for the next apex is the entry to that corner.
    apexes.sort()
    entries = [
        one
        for one, next_ in pairwise(apexes)
        if (curvature[one:next_] * curvature[next_] > 0).all() and (np.diff(speed[one:next_]) < 0).all()
    ]
    return [apex for apex in apexes if apex not in entries]
