"""How fast each segment moves through a whole recording, whatever the laboratory's axes are."""

from dataclasses import dataclass, field

import numpy as np

from sports.baseball.filtering import TimeGrid
from sports.baseball.repair import repaired
from sports.baseball.skeleton import BAT, SIDES, Skeleton
from sports.trial import Array, Channels

AXIS_SECONDS = 0.6
MAX_BEHIND = 0.05  # m. Hands farther behind the chest than this, on average, mean mirrored coordinates
GRIP = 0.35  # m. Wrists closer than this hold one bat


@dataclass(frozen=True)
class Motion:
    """Turns are positive in the direction of a right-handed swing."""

    grid: TimeGrid
    channels: Channels
    """Those of the domain's channels that do not depend on which side leads."""
    sources: Channels
    """What they were computed from, by joint or sensor, with NaN in gaps that were too long to bridge."""
    notes: list[str]
    """What was repaired."""
    limbs: Channels = field(default_factory=dict)
    """From markers only: each side's thigh, arm and hand speed and its hand's turn, and the grip's width."""

    def unseen(self, start: float, end: float) -> list[str]:
        inside = slice(*np.searchsorted(self.grid.time, [start, end]))
        return [name for name, values in self.sources.items() if np.isnan(values[inside]).any()]

    def fastest_hand(self) -> Array | None:
        """Unlike the channel, this is known while either wrist is seen."""
        if not self.limbs:
            return self.channels.get("hand_speed")
        return np.asarray(np.fmax(self.limbs["left_hand"], self.limbs["right_hand"]))

    def limb_channels(self, lead: str, near: slice) -> Channels:
        """The lead thigh, and the arm that swings: the lead one, unless one hand swings alone."""
        if not self.limbs:
            return {}
        arm = lead
        if np.mean(self.limbs["grip"][near]) > GRIP:
            arm = max(SIDES, key=lambda side: float(np.mean(self.limbs[f"{side}_hand"][near])))
        return {
            "thigh_speed": self.limbs[f"{lead}_thigh"],
            "arm_speed": self.limbs[f"{arm}_arm"],
            "hand_turn": self.limbs[f"{arm}_hand_turn"],
        }


def marker_motion(skeleton: Skeleton) -> Motion:
    grid = TimeGrid.covering(skeleton.time)
    paths, repairs = repaired(skeleton)
    at = grid.low_passed(skeleton.time, paths)
    middle = {
        joint: (at[f"left_{joint}"] + at[f"right_{joint}"]) / 2 for joint in ("knee", "shoulder", "wrist")
    }
    shoulders = at["left_shoulder"] - at["right_shoulder"]

    # The body's own long axis stands in for "up".
    axis = grid.moving_mean(middle["shoulder"] - middle["knee"], AXIS_SECONDS)
    axis /= _length(axis)[:, None]
    ahead = _dot(np.cross(shoulders, axis), middle["wrist"] - middle["shoulder"]) / _length(shoulders)
    if np.nansum(ahead + MAX_BEHIND) < 0:
        axis = -axis

    limbs = {"grip": _length(at["left_wrist"] - at["right_wrist"])}
    for side in SIDES:
        limbs[f"{side}_thigh"] = _swing_speed(grid, at[f"{side}_knee"] - at[f"{side}_hip"])
        limbs[f"{side}_arm"] = _swing_speed(grid, at[f"{side}_elbow"] - at[f"{side}_shoulder"])
        limbs[f"{side}_hand"] = _length(grid.slope(at[f"{side}_wrist"]))
        limbs[f"{side}_hand_turn"] = _turn_speed(grid, at[f"{side}_wrist"] - middle["shoulder"], axis)
    channels = {
        "pelvis_speed": _turn_speed(grid, at["left_hip"] - at["right_hip"], axis),
        "torso_speed": _turn_speed(grid, shoulders, axis),
        "hand_speed": np.maximum(limbs["left_hand"], limbs["right_hand"]),
    }
    if BAT in at:
        channels["bat_speed"] = _length(grid.slope(at[BAT]))
    return Motion(grid, channels, at, repairs.notes(), limbs)


def _dot(first: Array, second: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", first, second))


def _length(vectors: Array) -> Array:
    """Never quite zero, so that markers which coincide cause no division by zero."""
    return np.sqrt(np.maximum(_dot(vectors, vectors), 1e-18))


def _swing_speed(grid: TimeGrid, line: Array) -> Array:
    """How fast a line changes direction, in degrees a second."""
    return np.degrees(_length(grid.slope(line / _length(line)[:, None])))


def _turn_speed(grid: TimeGrid, line: Array, axis: Array) -> Array:
    """How fast a line turns about an axis, in degrees a second."""
    across = line - _dot(line, axis)[:, None] * axis
    return np.degrees(_dot(np.cross(across, grid.slope(line)), axis) / _length(across) ** 2)
