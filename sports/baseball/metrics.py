"""A swing's metrics. Times here are seconds from the centre of the torso's fastest turning."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from sports.spec import DURATION, TIME
from sports.trial import Array, Channels

STEP = 0.0025
GRID = np.arange(-200, 121) * STEP
CORE = (-0.15, 0.08)  # a channel must be seen throughout this to be measured
TOP_SHARE = 0.7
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
NEEDS = {
    **dict.fromkeys(("trunk_stretch", "torso_lag", "pelvis_pause"), ("pelvis_speed",)),
    **dict.fromkeys(("hand_speed", "hand_lag"), ("hand_speed",)),
    "thigh_pause": ("thigh_speed",),
    "bat_speed": ("bat_speed",),
}


@dataclass(frozen=True)
class _Curve:
    """A speed on GRID. Beyond what was seen, it stays at its nearest value."""

    values: Array
    seen: tuple[float, float]

    def within(self, span: tuple[float, float]) -> Array:
        return self.values[_index(span[0]) : _index(span[1]) + 1]

    def peak(self, span: tuple[float, float]) -> float:
        return float(self.within(span).max())

    def mean(self, span: tuple[float, float], origin: float = 0.0) -> float:
        return float(np.interp(np.linspace(*span, 41) + origin, GRID, self.values).mean())

    def shows(self, start: float, end: float) -> bool:
        return self.seen[0] <= start + UNSEEN[0] and self.seen[1] >= end - UNSEEN[1]

    def reaches(self, shares: tuple[float, float], span: tuple[float, float]) -> float:
        """When it first passes each share of its peak in a range, on average. What follows plays no part."""
        best = np.maximum.accumulate(self.within(span)) / self.peak(span)
        return span[1] - STEP * float(np.clip((best - shares[0]) / (shares[1] - shares[0]), 0, 1).sum())


def centre(time: Array, speed: Array) -> float:
    """The middle of the time spent near top speed. Unlike the peak, it holds still when the top is flat."""
    speed = np.nan_to_num(speed)
    peak = int(speed.argmax())
    # Falling outward from the peak, so that a second burst in the follow-through does not pull it.
    rise, fall = np.minimum.accumulate(speed[peak::-1])[::-1], np.minimum.accumulate(speed[peak:])
    excess = np.maximum(np.append(rise[:-1], fall) - TOP_SHARE * speed[peak], 0)
    return float(time @ excess / excess.sum())


def measure(samples: Channels) -> dict[str, float]:
    time = samples[TIME]
    metrics = {DURATION: float(time[-1] - time[0])}
    if "torso_speed" not in samples or not (samples["torso_speed"] > 0).any():
        return metrics
    time = time - centre(time, samples["torso_speed"])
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
    return metrics


def _index(time: float) -> int:
    return round(float(time - GRID[0]) / STEP)


def _curve(time: Array, values: Array | None) -> _Curve | None:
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
    """False where the recording stops while the speed still rises, so that its top is unknown."""
    end = curve.seen[1]
    return end > HITTING[1] or curve.peak(HITTING) < LEVEL * curve.peak((HITTING[0], end - LEVELLING))


def _gain(first: _Curve, second: _Curve, sizes: tuple[float, float] = (1.0, 1.0)) -> float:
    """The most ground that one segment gains on another in one go, with each speed divided by its size."""
    span = (max(STRETCHING[0], first.seen[0], second.seen[0]), STRETCHING[1])
    ahead = np.cumsum(first.within(span) / sizes[0] - second.within(span) / sizes[1]) * STEP
    return float(np.max(ahead - np.minimum.accumulate(ahead)))


def _pause(pelvis: _Curve, top: float) -> float:
    """Timed from the pelvis's own top, so that an early pelvis is not taken for one that pauses. Set
    against the run-up, so that a quick one is not either."""
    forward = replace(pelvis, values=np.maximum(pelvis.values, 1e-6))
    before, after = forward.mean(BEFORE_TOP, top), forward.mean(AFTER_TOP, top)
    return 100 * before / (before + after)
