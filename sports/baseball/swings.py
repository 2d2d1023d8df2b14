"""Finds the swings in a recording's motion, and measures each: peak speeds, their order and the pauses.

It takes the speeds from `motion`, tells swings from bunts, steps, waggles and recoils, and gives `sport` each
swing's channels, mirrored to one side, and its metrics.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy
from scipy.ndimage import maximum_filter1d

from sports.baseball.motion import Motion
from sports.signals import Array, Channels
from sports.spec import DURATION, TIME

# Times and spans are in seconds, from the moment of the torso's top speed.
STEP = 0.0025
GRID = np.asarray(np.arange(-200, 121) * STEP, dtype=np.float64)
CORE = (-0.15, 0.08)  # a channel is measured only if it has no gap in this span
TOP_SHARE = 0.7  # a peak's time is the centroid of the speeds above this fraction of it
MOVING_SHARE = 0.5  # a segment starts and stops as its speed crosses this fraction of its peak
TURNING = (-0.25, 0.1)  # where the pelvis and the torso peak
HITTING = (-0.25, 0.2)  # where the hands and the bat peak
LEVELLING, LEVEL = 0.04, 1.03  # a speed has peaked if it rose by less than LEVEL in LEVELLING seconds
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
    """The size and timing of the highest speed peak in each of N swings, as [N] arrays with NaN in gaps."""

    def __init__(self, axis: Array, speeds: Array, span: tuple[float, float] = (-np.inf, np.inf)):
        inside = within(axis, span)
        self._axis, self._speeds = axis, speeds
        self._top = inside.start + np.nan_to_num(speeds[:, inside]).argmax(1)
        highest = speeds[np.arange(len(speeds)), self._top]
        self.speed: Array = np.where(highest > 0, highest, np.nan)

    @property
    def time(self) -> Array:
        """The time of each peak: the centroid of its upper part, which is stable even on a flat top."""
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
        """The rising and falling sides of each peak, as fractions of its height and made monotonic."""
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
    """One body segment's speed during a swing, on `GRID`. It is constant outside the recorded span."""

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
        """Return when the speed first reaches a fraction of its peak, averaged over the range `shares`."""
        best = np.maximum.accumulate(self.within(span)) / self.peak(span)
        return span[1] - STEP * float(np.clip((best - shares[0]) / (shares[1] - shares[0]), 0, 1).sum())


def measure(samples: Channels) -> dict[str, float]:
    """Compute one swing's metrics from its speeds. A metric is omitted if its time span was not recorded."""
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
    """Resample the gap-free stretch around the torso's peak onto `GRID`. Return None if it is too short."""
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
    """Return the largest angle by which the first body segment turns ahead of the second early in a swing.

    Each segment's speed is first divided by its entry in `sizes`.
    """
    span = (max(STRETCHING[0], first.seen[0], second.seen[0]), STRETCHING[1])
    ahead = np.cumsum(first.within(span) / sizes[0] - second.within(span) / sizes[1]) * STEP
    return float(np.max(ahead - np.minimum.accumulate(ahead)))


def _pause(pelvis: _Curve, top: float) -> float:
    """Measure how fully the pelvis stops after its peak speed: 100 * before / (before + after).

    `before` and `after` are its mean speeds on either side of the peak. They are timed from the pelvis's own
    peak and form a ratio, so an early or a fast pelvis does not score higher.
    """
    forward = replace(pelvis, values=np.maximum(pelvis.values, 1e-6))
    before, after = forward.mean(BEFORE_TOP, top), forward.mean(AFTER_TOP, top)
    return 100 * before / (before + after)


MIN_TORSO_SPEED = 200.0  # deg/s
MIN_HAND_SPEED = 2.5  # m/s
MIN_SPEEDS = {"torso_speed": MIN_TORSO_SPEED, "pelvis_speed": MIN_TORSO_SPEED, "hand_speed": MIN_HAND_SPEED}
HIDDEN_SHARE = 0.6  # speed near a gap suggests a swing above this fraction of the other swings' peaks
USUAL = 2.5  # if no swing was seen, a typical peak is taken as this multiple of MIN_SPEEDS
HIDDEN_SECONDS = 0.2  # how near to a gap that speed must be
MIN_APART = 1.0  # s between swings
RECOIL_SECONDS = 2.0
RECOIL_SHARE = 0.5  # a turn this much slower than one nearby is its backswing or its recoil
KEPT_SECONDS = 0.8  # this span and the next two lie on each side of the torso's peak
SHAPE_SECONDS = 0.35
NEAR_SECONDS = 0.1
MIN_SWEEP = 145.0  # deg that the hands travel round the body. Squaring to bunt takes about 125
MIN_TURN = 95.0  # deg that the torso turns. Squaring to bunt takes about 85
FULL_TURN_SPEED = 300.0  # deg/s
# A shorter turn (deg) this fast (deg/s) is a swing if the hips lead.
COMPACT_TURN, COMPACT_SPEED = 60.0, 400.0
MIN_RELEASE = 10.0  # deg that the torso or the hands gain on the pelvis
PARTIAL_SHARE = 0.7  # scales MIN_SWEEP and MIN_TURN if part of the swing was not recorded


@dataclass(frozen=True)
class Swing:
    side: str
    event: float
    """The time of the torso's peak rotation speed, in seconds from the start of the recording."""
    time: Array
    channels: Channels
    """The swing's speeds, mirrored for a left-hander so that every swing turns in the positive direction."""
    replicas: list[Channels]
    """Copies of `channels` with fresh simulated noise, for estimating errors. Empty unless data is noisy."""
    maybe_recoil: bool = False
    """Whether this may be only the backswing or recoil of a faster swing that fell in a gap in the data."""


def find_swings(motion: Motion) -> list[Swing]:
    """Find the swings in a recording: the peaks of torso rotation speed that have a full swing's shape."""
    rate = motion.grid.rate
    speed = np.nan_to_num(np.abs(motion.channels["torso_speed"]))
    near, far = (maximum_filter1d(speed, 2 * round(s * rate) + 1) for s in (KEPT_SECONDS, RECOIL_SECONDS))
    least = np.maximum(np.maximum(near, RECOIL_SHARE * far), MIN_TORSO_SPEED)
    peaks, _ = scipy.signal.find_peaks(speed, height=least, distance=MIN_APART * rate)
    swings = {int(peak): swing for peak in peaks if (swing := _swing_at(motion, int(peak)))}
    unseen = np.isnan(motion.channels["torso_speed"])
    near_gap = maximum_filter1d(unseen, 2 * round(RECOIL_SECONDS * rate) + 1)
    usual = np.median([speed[peak] for peak in swings if not near_gap[peak]] or USUAL * MIN_TORSO_SPEED)
    return [
        replace(swing, maybe_recoil=bool(near_gap[peak] and speed[peak] < HIDDEN_SHARE * usual))
        for peak, swing in swings.items()
    ]


def find_hidden(motion: Motion, swings: list[Swing]) -> list[float]:
    """Return the times of probable swings lost in gaps in the data, judged by fast movement near a gap."""
    evidence = np.zeros(len(motion.grid.time))
    hands = {"hand_speed": motion.fastest_hand()}
    for name, least in MIN_SPEEDS.items():
        if (speed := (motion.channels | hands)[name]) is not None:
            peaks = [np.nan_to_num(swing.channels.get(name, 0.0)).max() for swing in swings]
            least = max(least, HIDDEN_SHARE * float(np.median(peaks or USUAL * least)))
            evidence = np.maximum(evidence, np.nan_to_num(np.abs(speed)) / least)
    unseen = np.isnan(sum(motion.channels[name] for name in MIN_SPEEDS if name in motion.channels))
    near_gap = maximum_filter1d(unseen, 2 * round(HIDDEN_SECONDS * motion.grid.rate) + 1)
    torso = np.nan_to_num(np.abs(motion.channels["torso_speed"]), nan=np.inf)
    near_gap &= maximum_filter1d(torso, 2 * round(SHAPE_SECONDS * motion.grid.rate) + 1) >= MIN_TORSO_SPEED
    peaks, _ = scipy.signal.find_peaks(evidence, height=1, distance=RECOIL_SECONDS * motion.grid.rate)
    moments = motion.grid.time[peaks[near_gap[peaks]]]
    events = np.array([swing.event for swing in swings])
    return [float(moment) for moment in moments if not (np.abs(events - moment) < MIN_APART).any()]


def _swing_at(motion: Motion, peak: int) -> Swing | None:
    def around(seconds: float) -> slice:
        reach = round(seconds * motion.grid.rate)
        return slice(max(peak - reach, 0), peak + reach + 1)

    near, kept = around(NEAR_SECONDS), around(KEPT_SECONDS)
    side, lead = ("right", "left") if motion.channels["torso_speed"][peak] > 0 else ("left", "right")
    channels = motion.channels | motion.limb_channels(lead, near)
    # A sensor's sign depends on how it was strapped on, so each channel is mirrored by its own direction.
    sign = {name: -1.0 if np.nansum(values[near]) < 0 else 1.0 for name, values in channels.items()}
    shape = {name: sign[name] * values[around(SHAPE_SECONDS)] for name, values in channels.items()}
    if not _is_swing(shape, motion.grid.rate):
        return None
    time = motion.grid.time[kept]
    mirrored, *replicas = (
        {name: sign[name] * values[kept] for name, values in version.items() if name != "hand_turn"}
        for version in (channels, *(one.channels | one.limb_channels(lead, near) for one in motion.replicas))
    )
    return Swing(side, float(Peaks(time, mirrored["torso_speed"][None]).time[0]), time, mirrored, replicas)


def _is_swing(shape: Channels, rate: float) -> bool:
    """Return whether the speeds around a peak of torso rotation show a full swing, and not a bunt or step.

    In a swing, the hands or the torso rotate through a large angle, and further than the pelvis does.
    """

    def angle(speed: Array) -> float:
        turned = np.nancumsum(speed) / rate
        return float(np.max(turned - np.minimum.accumulate(turned)))

    torso = shape["torso_speed"]
    hands = shape.get("hand_turn", torso)
    if "hand_speed" in shape and shape["hand_speed"].max() < MIN_HAND_SPEED:
        return False
    if max(angle(torso - shape["pelvis_speed"]), angle(hands - shape["pelvis_speed"])) < MIN_RELEASE:
        return False
    share = 1.0 if np.isfinite(torso).sum() > 1.75 * SHAPE_SECONDS * rate else PARTIAL_SHARE
    if np.nanmax(torso) < FULL_TURN_SPEED:
        return angle(hands) >= MIN_SWEEP
    if np.nanmax(torso) >= COMPACT_SPEED and angle(torso) >= COMPACT_TURN:
        pelvis_peak, torso_peak = (np.nan_to_num(speed).argmax() for speed in (shape["pelvis_speed"], torso))
        if pelvis_peak < torso_peak:
            return True
    return angle(hands) >= share * MIN_SWEEP or angle(torso) >= share * MIN_TURN
