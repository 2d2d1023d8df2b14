"""A course's corners, as segments that each hold the braking before one and the straight after it."""

from itertools import pairwise

import numpy as np
import scipy
from scipy.ndimage import gaussian_filter1d

from sports.layout import Segment
from sports.racing.laps.course import CURVATURE, Course
from sports.signals import correlation
from sports.trial import Array

LEAST_TURN = np.radians(18)
LEAST_GRIP = 0.3  # of the lap's highest sideways acceleration: anything gentler is a kink in a straight
LEAST_DIP = 0.04  # of the speed at the apex
OPENING = 1.8  # a bend is two corners only where it opens to this many times the radius between them
USUAL_GRIP = 12.0  # m/s², which gives steering a scale where nothing else does
SAME_BENDS = 0.7  # the least correlation between two channels that both show how the road bends
EARLY_BRAKING = 1.5  # s by which a segment begins before the usual driver brakes, as others brake sooner
FEWEST_CELLS = 3


def find_corners(course: Course) -> list[Segment]:
    """Named by where they are, so that nobody takes a name for the circuit's own."""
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
    """The mean of what position, sideways acceleration and steering show, on the scale of the first."""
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
