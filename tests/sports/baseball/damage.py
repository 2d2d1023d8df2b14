"""What trackers do to a recording. Each function damages markers (Z up) in place, in a slice of frames."""

import numpy as np
from scipy.spatial.transform import Rotation

JOINTS = ("Hip", "Knee", "Shoulder", "Elbow", "Wrist")
LIMBS = (("Hip", "Knee"), ("Knee",), ("Shoulder", "Elbow", "Wrist"), ("Elbow", "Wrist"), JOINTS)
# How far a metric may move before it is wrong.
TOLERANCE = {
    "hand_speed": 0.4,
    "bat_speed": 2,
    "pelvis_peak_speed": 40,
    "torso_peak_speed": 50,
    "trunk_stretch": 4,
    "torso_lag": 8,
    "hand_lag": 12,
    "pelvis_pause": 7,
    "thigh_pause": 8,
}


def _some(markers, random):
    names = [side + joint for joint in JOINTS for side in "LR"]
    return [markers[name] for name in (names if random.random() < 0.2 else [random.choice(names)])]


def gap(markers, frames, random):
    for path in _some(markers, random):
        path[frames] = np.nan


def freeze(markers, frames, random):
    for path in _some(markers, random):
        path[frames] = path[frames.start - 1]


def swap(markers, frames, random):
    for joint in LIMBS[random.integers(len(LIMBS))]:
        left, right = markers["L" + joint], markers["R" + joint]
        left[frames], right[frames] = right[frames].copy(), left[frames].copy()


def freeze_heading(markers, frames, random):
    """The pelvis or the torso moves on without turning, then leaps to its true heading or catches up."""
    joint = random.choice(["Hip", "Shoulder"])
    left, right = markers["L" + joint], markers["R" + joint]
    middle, half = (left + right) / 2, (left - right) / 2
    heading = np.unwrap(np.arctan2(half[:, 1], half[:, 0]))
    behind = np.zeros(len(heading))
    behind[frames] = heading[frames.start - 1] - heading[frames]
    if random.random() < 0.5:
        fading = np.linspace(behind[frames][-1], 0, frames.stop - frames.start)
        behind[frames.stop : frames.stop + len(fading)] = fading[: len(behind[frames.stop :])]
    half = Rotation.from_euler("z", behind[:, None]).apply(half)
    left[:], right[:] = middle + half, middle - half


DAMAGES = (gap, freeze, swap, freeze_heading)


def damaged(markers, harm, frames, random):
    """A damaged copy, rounded as a file would be."""
    markers = {name: path.copy() for name, path in markers.items()}
    harm(markers, frames, random)
    return {name: path.round(4) for name, path in markers.items()}


def wrong(metrics, true):
    return [
        name
        for name in TOLERANCE.keys() & metrics.keys()
        if abs(metrics[name] - true[name]) > TOLERANCE[name]
    ]
