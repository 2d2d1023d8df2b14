"""Finds the swings in a recording's motion, and tells them from bunts, steps, waggles and recoils.

It takes the speeds from `motion` and gives each swing's channels, mirrored to one side, to `sport`.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy
from scipy.ndimage import maximum_filter1d

from sports.baseball.metrics import Peaks
from sports.baseball.motion import Motion
from sports.trial import Array, Channels

MIN_TORSO_SPEED = 200.0  # deg/s
MIN_HAND_SPEED = 2.5  # m/s
MIN_SPEEDS = {"torso_speed": MIN_TORSO_SPEED, "pelvis_speed": MIN_TORSO_SPEED, "hand_speed": MIN_HAND_SPEED}
HIDDEN_SHARE = 0.6  # of the speed in the swings that were seen
USUAL = 2.5  # times those least speeds, which stands for them where none was seen
HIDDEN_SECONDS = 0.2  # from a gap
MIN_APART = 1.0  # s between swings
RECOIL_SECONDS = 2.0
RECOIL_SHARE = 0.5  # a turn this much slower than one nearby is its backswing or its recoil
KEPT_SECONDS = 0.8  # on each side of the peak, as are the next two
SHAPE_SECONDS = 0.35
NEAR_SECONDS = 0.1
MIN_SWEEP = 145.0  # deg that the hands travel round the body. Squaring to bunt takes about 125
MIN_TURN = 95.0  # deg that the torso turns. Squaring to bunt takes about 85
FULL_TURN_SPEED = 300.0  # deg/s
COMPACT_TURN, COMPACT_SPEED = 60.0, 400.0  # deg and deg/s: enough where the pelvis leads, as in no bunt
MIN_RELEASE = 10.0  # deg that the torso or the hands gain on the pelvis
PARTIAL_SHARE = 0.7  # of the sweep and the turn, where part of the swing was not recorded


@dataclass(frozen=True)
class Swing:
    side: str
    event: float
    """The centre of the torso's fastest turning, in seconds into the recording."""
    time: Array
    channels: Channels
    """Mirrored, so that the swing turns in the positive direction."""
    replicas: list[Channels]
    """The same channels in each of the motion's replicas, if it is noisy."""
    maybe_recoil: bool = False
    """Whether it may be the backswing or the recoil of a faster swing that a gap hides."""


def find_swings(motion: Motion) -> list[Swing]:
    """Return a swing for each of the torso's fastest turns that has a swing's shape."""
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
    """Return the moments of swings that a gap hides: what is seen near it moves as fast as in a swing."""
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
    """Return whether the hands or the torso go far round and past the pelvis, as they do not in a bunt."""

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
