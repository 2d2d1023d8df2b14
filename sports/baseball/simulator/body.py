"""A right-handed hitter's joints, in metres, with Z up and the pitcher along X."""

import numpy as np
import scipy

from sports.baseball.simulator.chain import STEP, TIME, Attempt, Habits, Speeds
from sports.trial import Array

UP = np.array([0.0, 0.0, 1.0])
TO_PITCHER = np.array([1.0, 0.0, 0.0])
FACING_PLATE = -90.0  # deg from X
HIP_HEIGHT, HIP_HALF_WIDTH, THIGH = 0.88, 0.09, 0.43
TRUNK, SHOULDER_HALF_WIDTH = 0.5, 0.19
ARM_BONE = 0.31  # the upper arm and the forearm alike
HALF_GRIP, BAT = 0.045, 0.72


def joint_paths(speeds: Speeds, habits: Habits, attempt: Attempt, frames: Array) -> dict[str, Array]:
    def travelled(speed: Array) -> Array:
        return np.asarray(
            np.interp(frames, TIME, scipy.integrate.cumulative_trapezoid(speed, dx=STEP, initial=0))
        )

    pelvis = FACING_PLATE - 12 + travelled(speeds.pelvis)
    torso = FACING_PLATE - 20 + travelled(speeds.torso)
    across = travelled(speeds.arms) - 40  # the hands start by the rear shoulder
    through = np.exp(-0.5 * ((frames - 0.08) / 0.13) ** 2)  # 1 at contact

    hips = HIP_HEIGHT * UP + np.outer(travelled(speeds.slide), TO_PITCHER)
    chest = hips + TRUNK * _direction(FACING_PLATE - 25 * through, 90 - 18 * habits.lean)
    hip_line = HIP_HALF_WIDTH * _direction(pelvis + 90, 4 * through)
    shoulder_line = SHOULDER_HALF_WIDTH * _direction(torso + 90, 20 * through - 6)
    reach = habits.reach * (0.28 + 0.07 * through)
    hands = chest + reach[:, None] * _direction(torso + across, 0)
    hands += np.outer((attempt.ball_height - 0.22) * through - 0.06, UP)
    bat = _direction(torso + across - 95 + travelled(speeds.wrists), 50 - 72 * through)

    joints = {
        "LHip": hips + hip_line,
        "RHip": hips - hip_line,
        "LKnee": hips + hip_line + THIGH * _direction(-20, travelled(speeds.thigh) - 48),
        "RKnee": hips - hip_line + THIGH * _direction(pelvis - 30, -68 - 8 * through),
        "LShoulder": chest + shoulder_line,
        "RShoulder": chest - shoulder_line,
        "LWrist": hands - HALF_GRIP * bat,
        "RWrist": hands + HALF_GRIP * bat,
        "BatTip": hands + BAT * bat,
    }
    for side, outward in (("L", shoulder_line), ("R", -shoulder_line)):
        joints[f"{side}Elbow"] = _elbow(joints[f"{side}Shoulder"], joints[f"{side}Wrist"], 3 * outward - UP)
    return {name: habits.size * path for name, path in joints.items()}


def _direction(heading: Array | float, elevation: Array | float) -> Array:
    round_, up = np.broadcast_arrays(np.radians(heading), np.radians(elevation))
    return np.stack([np.cos(round_) * np.cos(up), np.sin(round_) * np.cos(up), np.sin(up)], axis=-1)


def _elbow(shoulder: Array, wrist: Array, toward: Array) -> Array:
    """Where two equal bones meet, bending `toward` one side. The arm never locks quite straight."""
    line = wrist - shoulder
    length = np.linalg.norm(line, axis=1, keepdims=True)
    sideways = toward - np.sum(toward * line, axis=1, keepdims=True) * line / length**2
    bend = np.sqrt(np.logaddexp(0, 200 * (ARM_BONE**2 - length**2 / 4)) / 200)
    return np.asarray(shoulder + line / 2 + bend * sideways / np.linalg.norm(sideways, axis=1, keepdims=True))
