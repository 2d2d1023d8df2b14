"""What trackers do to a recording. Each function damages markers (Z up) in place, in a slice of frames."""

import numpy as np
from scipy.interpolate import CubicSpline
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


# What a camera and a pose estimator do to a whole recording. Each function takes markers at `rate`, and
# returns the damaged markers and the rate that their file would state.


def filmed(markers, rate, moments):
    time = np.arange(len(markers["LHip"])) / rate
    return {name: CubicSpline(time, path)(moments[moments <= time[-1]]) for name, path in markers.items()}


def _moments(markers, rate, camera):
    return np.arange(0, len(markers["LHip"]) / rate, 1 / camera)


def jitter(markers, rate, random, size=None):
    size, camera = size or random.uniform(0.002, 0.012), int(random.choice([60, 100, 120]))
    markers = filmed(markers, rate, _moments(markers, rate, camera))
    return {name: path + random.normal(0, size, path.shape) for name, path in markers.items()}, camera


def repeat_frames(markers, rate, random):
    """The video is converted to a higher rate, by showing some frames twice."""
    camera, shown = [(50, 60), (48, 60), (30, 60), (60, 100), (100, 120)][random.integers(5)]
    moments = np.floor(_moments(markers, rate, shown) * camera + 1e-6) / camera
    return filmed(markers, rate, moments), shown


def hold_frames(markers, rate, random):
    """Now and then the last pose is written again, and the next is on time."""
    moments = _moments(markers, rate, 60)
    return filmed(markers, rate, np.maximum.accumulate(moments * (random.random(len(moments)) > 0.1))), 60


def drop_frames(markers, rate, random):
    """Frames are lost without a trace. The file states the camera's rate, or the average."""
    moments = _moments(markers, rate, 60)
    kept = moments[random.random(len(moments)) > random.uniform(0.02, 0.15)]
    return filmed(markers, rate, kept), 60 if random.random() < 0.5 else (len(kept) - 1) / float(np.ptp(kept))


def _camera(random):
    return Rotation.from_euler("z", random.uniform(0, 360), degrees=True)


def scale_depth(markers, rate, random):
    turn, depth = _camera(random), random.choice([0.5, 0.7, 0.85, 1.2, 1.5, 2, 3])
    return {name: turn.apply(path) * [1, depth, 1] for name, path in markers.items()}, rate


def flatten(markers, rate, random):
    turn = _camera(random)
    return {
        n: turn.apply(path) * [1, 0, 1] + [0, random.normal(0, 0.1), 0] for n, path in markers.items()
    }, rate


def slow_down(markers, rate, random):
    return markers, rate / random.choice([2, 4])


VIDEO_DAMAGES = (jitter, repeat_frames, hold_frames, drop_frames, scale_depth, flatten, slow_down)
