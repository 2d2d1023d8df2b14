"""Measures one swing: its peak speeds, the order of its chain and how its segments pause.

`sport` calls `measure` on each swing's samples, and `facts` finds peaks with the same `Peaks`. Times here are
seconds from the centre of the torso's fastest turning.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from sports.spec import DURATION, TIME
from sports.trial import Array, Channels

STEP = 0.0025
GRID = np.asarray(np.arange(-200, 121) * STEP, dtype=np.float64)
CORE = (-0.15, 0.08)  # a channel must be seen throughout this to be measured
TOP_SHARE = 0.7  # of a peak: the speeds above this decide when it is
MOVING_SHARE = 0.5  # of a peak: a segment starts as it passes this, and stops as it falls below it again
TURNING = (-0.25, 0.1)  # where the pelvis and the torso peak
HITTING = (-0.25, 0.2)  # where the hands and the bat peak
LEVELLING, LEVEL = 0.04, 1.03  # a speed that rose by less than this factor in so long has peaked
STRETCHING = (-0.3, 0.0)
RISING = (0.4, 0.95)  # shares of the peak
TOPPING = (0.8, 1.0)
BEFORE_TOP = (-0.15, 0.0)
AFTER_TOP = (0.08, 0.2)
THIGH_MOVING = (-0.15, 0.16)
THIGH_BRACED = (0.04, 0.16)
UNSEEN = (0.03, 0.08)  # seconds that may be missing from the start and the end of what a metric spans
PEAK_SPANS = {
    "thigh": THIGH_MOVING,
    "pelvis": TURNING,
    "torso": TURNING,
    "arm": TURNING,  # the arm often has a second burst in the follow-through
    "hand": HITTING,
    "bat": HITTING,
}
# The channel that each optional metric needs.
NEEDS = {
    **dict.fromkeys(("trunk_stretch", "torso_lag", "pelvis_pause"), "pelvis_speed"),
    **dict.fromkeys(("hand_speed", "hand_lag"), "hand_speed"),
    "thigh_pause": "thigh_speed",
    "bat_speed": "bat_speed",
}


class Peaks:
    """The highest burst of speed within a span, in each of N swings. Each result is [N], NaN if unseen."""

    def __init__(self, axis: Array, speeds: Array, span: tuple[float, float] = (-np.inf, np.inf)):
        inside = within(axis, span)
        self._axis, self._speeds = axis, speeds
        self._top = inside.start + np.nan_to_num(speeds[:, inside]).argmax(1)
        highest = speeds[np.arange(len(speeds)), self._top]
        self.speed: Array = np.where(highest > 0, highest, np.nan)

    @property
    def time(self) -> Array:
        """The middle of the time spent near top speed, which unlike the maximum is stable on a flat top."""
        high = np.fmax(np.minimum(*self._flanks) - TOP_SHARE, 0)
        return np.asarray(high @ self._axis / np.where(high.any(1), high.sum(1), np.nan))

    @property
    def start(self) -> Array:
        return -self._passing(-self._axis[::-1], self._flanks[0][:, ::-1])

    @property
    def stop(self) -> Array:
        return self._passing(self._axis, self._flanks[1])

    @cached_property
    def _flanks(self) -> tuple[Array, Array]:
        """The rise and the fall as shares of the peak. Each only falls outward, to ignore other bursts."""
        share, later = self._speeds / self.speed[:, None], np.arange(len(self._axis)) >= self._top[:, None]
        rise = np.minimum.accumulate(np.where(later, 1, share)[:, ::-1], 1)[:, ::-1]
        return rise, np.minimum.accumulate(np.where(later, share, 1), 1)

    @staticmethod
    def _passing(axis: Array, falling: Array) -> Array:
        after = (falling < MOVING_SHARE).argmax(1)
        above, below = np.take_along_axis(falling, np.column_stack([after - 1, after]), 1).T
        overshoot = (MOVING_SHARE - below) / np.where(after, above - below, np.nan)
        return np.asarray(axis[after] - (axis[1] - axis[0]) * overshoot)


def within(axis: Array, span: tuple[float, float]) -> slice:
    return slice(*np.searchsorted(axis, [span[0] - 1e-9, span[1] + 1e-9]))


@dataclass(frozen=True)
class _Curve:
    """A speed on GRID. Before and after the times that were `seen`, it stays at its nearest value."""

    values: Array
    seen: tuple[float, float]

    def within(self, span: tuple[float, float]) -> Array:
        return self.values[_index(span[0]) : _index(span[1]) + 1]

    def peak(self, span: tuple[float, float]) -> float:
        return float(Peaks(GRID, self.values[None], span).speed[0])

    def mean(self, span: tuple[float, float], origin: float = 0.0) -> float:
        return float(np.interp(np.linspace(*span, 41) + origin, GRID, self.values).mean())

    def shows(self, start: float, end: float) -> bool:
        return self.seen[0] <= start + UNSEEN[0] and self.seen[1] >= end - UNSEEN[1]

    def reaches(self, shares: tuple[float, float], span: tuple[float, float]) -> float:
        """Return when the speed first passes each share of its peak in a range of shares, on average."""
        best = np.maximum.accumulate(self.within(span)) / self.peak(span)
        return span[1] - STEP * float(np.clip((best - shares[0]) / (shares[1] - shares[0]), 0, 1).sum())


def measure(samples: Channels) -> dict[str, float]:
    """Return the metrics of one swing. A metric whose span was not seen is left out."""
    time = samples[TIME]
    metrics = {DURATION: float(time[-1] - time[0])}
    if "torso_speed" not in samples or not (samples["torso_speed"] > 0).any():
        return metrics
    time = time - float(Peaks(time, samples["torso_speed"][None]).time[0])
    pelvis, torso, thigh, hand, bat = (
        _curve(time, samples.get(f"{name}_speed")) for name in ("pelvis", "torso", "thigh", "hand", "bat")
    )
    for name, curve in (("hand_speed", hand), ("bat_speed", bat)):
        if curve and _has_peaked(curve):
            metrics[name] = curve.peak(HITTING)
    if torso:
        metrics["torso_peak_speed"] = torso.peak(TURNING)
    if pelvis:
        metrics["pelvis_peak_speed"] = pelvis.peak(TURNING)
        top = pelvis.reaches(TOPPING, TURNING)
        if pelvis.shows(top + BEFORE_TOP[0], top + AFTER_TOP[1]):
            metrics["pelvis_pause"] = _pause(pelvis, top)
    if pelvis and torso and pelvis.shows(*STRETCHING) and torso.shows(*STRETCHING):
        metrics["trunk_stretch"] = _gain(pelvis, torso)
        metrics["torso_lag"] = 1000 * _gain(pelvis, torso, (pelvis.peak(TURNING), torso.peak(TURNING)))
    if pelvis and hand and "hand_speed" in metrics:
        metrics["hand_lag"] = 1000 * (hand.reaches(RISING, HITTING) - pelvis.reaches(RISING, TURNING))
    if thigh and thigh.shows(*THIGH_MOVING):
        metrics["thigh_pause"] = 100 * (1 - thigh.mean(THIGH_BRACED) / thigh.peak(THIGH_MOVING))
    return {name: value for name, value in metrics.items() if np.isfinite(value)}


def _index(time: float) -> int:
    return round(float(time - GRID[0]) / STEP)


def _curve(time: Array, values: Array | None) -> _Curve | None:
    """Resample the unbroken stretch around time 0, or return None if it does not cover the core."""
    if values is None:
        return None
    missing = time[np.isnan(values)]
    inside = (time > missing[missing <= 0].max(initial=-np.inf)) & (
        time < missing[missing >= 0].min(initial=np.inf)
    )
    time, values = time[inside], values[inside]
    if len(time) < 2 or time[0] > CORE[0] or time[-1] < CORE[1]:
        return None
    curve = _Curve(
        scipy.interpolate.CubicSpline(time, values)(np.clip(GRID, time[0], time[-1])), (time[0], time[-1])
    )
    return curve if curve.peak(CORE) > 1e-6 else None


def _has_peaked(curve: _Curve) -> bool:
    """Return False if the recording stops while the speed still rises, so that its peak is unknown."""
    end = curve.seen[1]
    return end > HITTING[1] or curve.peak(HITTING) < LEVEL * curve.peak((HITTING[0], end - LEVELLING))


def _gain(first: _Curve, second: _Curve, sizes: tuple[float, float] = (1.0, 1.0)) -> float:
    """Return the most that one segment turns ahead of another, with each speed divided by its size."""
    span = (max(STRETCHING[0], first.seen[0], second.seen[0]), STRETCHING[1])
    ahead = np.cumsum(first.within(span) / sizes[0] - second.within(span) / sizes[1]) * STEP
    return float(np.max(ahead - np.minimum.accumulate(ahead)))


def _pause(pelvis: _Curve, top: float) -> float:
    """Return the pelvis's speed before its peak, as a percentage of that before and after.

    It is timed from the pelvis's own peak and is a ratio, so that neither an early nor a fast pelvis is
    taken for one that pauses.
    """
    forward = replace(pelvis, values=np.maximum(pelvis.values, 1e-6))
    before, after = forward.mean(BEFORE_TOP, top), forward.mean(AFTER_TOP, top)
    return 100 * before / (before + after)
