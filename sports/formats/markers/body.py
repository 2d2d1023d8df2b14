"""Checks a person's joints against each other, and undoes what no body can do, knowing nothing of the sport.

Baseball and declared sports call these functions between finding a capture's joints and measuring them.
`cleaning` judges each path by its smoothness. Here the evidence is anatomy: a bone keeps its length, and
left stays left. Each function uses those of the joints that it is given.
"""

import numpy as np
from scipy.ndimage import uniform_filter1d

from sports import InputError
from sports.formats.markers.capture import MARKERS, SIDES
from sports.formats.markers.cleaning import MAX_GAP, MIN_FRAMES, find_jumps, lengths
from sports.signals import Array, Channels, Mask

GIRDLES = {pair: (f"left_{pair}", f"right_{pair}") for pair in ("shoulder", "hip")}
BONES = [
    (f"{side}_{end}", f"{side}_{start}")
    for end, start in (("knee", "hip"), ("elbow", "shoulder"), ("wrist", "elbow"))
    for side in SIDES
]
# Each pair of joints, and the pair that it must lie the same way round as. Wrists may cross on a bat.
PAIRS = {"shoulder": None, "hip": "shoulder", "knee": "hip", "elbow": "shoulder", "wrist": None}

MIN_BONES = 4  # to tell the axes' scales by
SCALE_ERRORS = (1.07, 4.0)  # between the axes: the least that is corrected, and the most that can be
MIN_EXPLAINED = 0.5  # of the variance in the bones' lengths, for wrong scales to be its cause
SWAP_COST = 0.5  # of the distance that two markers would have to move if they had not changed places
LEAST_SWAP = 0.1  # m
CROSSED = -0.2  # the mean cosine between two pairs that lie opposite ways round
QUICK_TURN = 0.035  # s. Within a longer step, the line between two hands or feet can truly turn over
LEAST_CUT = 0.15  # m by which most joints move in one frame
PICTURE = (-0.1, 1.1)  # the range of coordinates that are shares of a picture's width and height

SWAPPED = "Left and right were swapped, and have been put back"
HOW_TO_STATE_UNIT = f"as in unit={MARKERS}=mm, or in a JSON file's units under the name {MARKERS}"


def check_not_in_picture(joints: Channels) -> None:
    """Refuse joints of no stated unit that lie between 0 and 1 with y pointing down, as a picture's do."""
    if not joints.keys() >= {"left_shoulder", "left_knee"}:
        return
    points = np.concatenate([path[:, :2] for path in joints.values()])
    inside = ((points > PICTURE[0]) & (points < PICTURE[1])).all(axis=1).sum()
    down = np.nansum(joints["left_knee"] - joints["left_shoulder"], axis=0)
    if inside > 0.99 * np.isfinite(points[:, 0]).sum() and down[1] > np.abs(down).max() / 2:
        raise InputError(
            "The keypoints run from 0 to 1 across the picture, as MediaPipe's image landmarks do, so they "
            "give no true distance or speed. Send its world landmarks (pose_world_landmarks) instead. "
            f"If these are lengths after all, state their unit {HOW_TO_STATE_UNIT}."
        )


def scale_correction(joints: Channels, least: float = SCALE_ERRORS[0]) -> tuple[Array, list[str]]:
    """Return the matrix that gives all axes one scale, as an estimated depth often needs, and a note of it.

    A bone has one length whichever way it points. If one axis is stretched, the logarithm of a bone's length
    is instead close to a quadratic form in its direction, which least squares finds. An error
    by less than the factor `least` is left alone.
    """
    ends = [pair for pair in [*BONES, *GIRDLES.values()] if joints.keys() >= {*pair}]
    if len(ends) < MIN_BONES:
        return np.eye(3), []
    bones = np.array([joints[end] - joints[start] for end, start in ends])
    bones = bones[:, np.isfinite(bones).all(axis=(0, 2))]
    correction, upper, before = np.eye(3), np.triu_indices(3), 0.0
    if bones.shape[1] < MIN_FRAMES:
        return correction, []
    bones = bones[:, :: -(-bones.shape[1] // 600)]
    for step in range(6):
        sizes = lengths(bones @ correction)
        directions = bones @ correction / sizes[:, :, None]
        terms = directions[:, :, upper[0]] * directions[:, :, upper[1]]
        terms = (terms - terms.mean(axis=1, keepdims=True)).reshape(-1, 6)
        excess = np.log(sizes / np.median(sizes, axis=1, keepdims=True)).clip(-1, 1)
        excess -= excess.mean(axis=1, keepdims=True)
        variance = float(uniform_filter1d(excess, MIN_FRAMES).var())  # averaged, to leave out most noise
        before = before or variance
        # The ridge leaves alone any direction in which the bones hardly turn.
        form = np.zeros((3, 3))
        form[upper] = np.linalg.solve(
            terms.T @ terms + 1e-3 * len(terms) * np.eye(6), terms.T @ excess.ravel()
        )
        values, vectors = np.linalg.eigh((form + form.T) / 2)
        if step == 0 and np.ptp(values) < np.log(least) / 2:
            return np.eye(3), []
        correction = correction @ vectors * np.exp(-values) @ vectors.T
    axes, scales, _ = np.linalg.svd(correction)
    ratio = scales[0] / scales[2]
    if ratio < least or variance > (1 - MIN_EXPLAINED) * before:
        return np.eye(3), []
    if ratio > SCALE_ERRORS[1]:
        raise InputError(
            "The pose is close to two-dimensional: its bones change length as they turn, so its depth is too "
            "wrong to correct. Send MediaPipe's world landmarks, or points triangulated from two cameras."
        )
    return axes * (scales / scales[1]) @ axes.T, [
        f"The bones change length with their direction, which shows that one axis, usually the depth, is at "
        f"the wrong scale by a factor of {ratio:.2f}. The scale was corrected."
    ]


def find_cuts(time: Array, joints: Channels) -> Mask:
    """Mark the frames in which most joints, in metres, jump far at once, as they do at a camera cut."""
    points = np.stack(list(joints.values()), axis=1)
    steps = lengths(np.diff(points, axis=0, prepend=points[:1]))
    far, seen = steps > LEAST_CUT, np.isfinite(steps).sum(axis=1)
    if (2 * far.sum(axis=1) > seen).any():
        far &= np.column_stack([find_jumps(time, path) for path in joints.values()])
    return np.asarray(2 * far.sum(axis=1) > seen)


def undo_swaps(time: Array, joints: Channels) -> dict[str, Mask]:
    """Put left and right back in place, among 3D joints in metres. Return each pair's swapped frames."""
    others = [name.removeprefix("left_") for name in joints if name.startswith("left_")]
    lines: Channels = {}
    found = {}
    for pair, above in (PAIRS | {pair: PAIRS.get(pair) for pair in others}).items():
        if joints.keys() >= {f"left_{pair}", f"right_{pair}"}:
            left, right = joints[f"left_{pair}"], joints[f"right_{pair}"]
            quick = above is None and pair not in GIRDLES
            swapped = found[pair] = _swapped(time, left - right, lines.get(above or ""), quick)
            left[swapped], right[swapped] = right[swapped], left[swapped]
            lines[pair] = left - right
    return found


def _swapped(time: Array, line: Array, above: Array | None, quick: bool) -> Mask:
    """Mark the frames in which two markers have each other's names: the line between them turns over at once.

    `above` is the line that this one must lie the same way round as. A `quick` pair can truly turn over
    within a short gap.
    """
    swapped = np.zeros(len(time), bool)
    seen = np.flatnonzero(np.isfinite(line).all(axis=1))
    line = line[seen]
    kept, turned = lengths(line[1:] - line[:-1]), lengths(line[1:] + line[:-1])
    flips = np.append(False, (turned < SWAP_COST * kept) & (kept > LEAST_SWAP))
    if quick:
        flips[1:] &= np.diff(time[seen]) < QUICK_TURN
    breaks = np.flatnonzero(np.diff(time[seen]) > MAX_GAP) + 1
    for rows in np.split(np.arange(len(seen)), breaks) if len(seen) else []:
        odd = np.cumsum(flips[rows]) % 2 == 1
        odd ^= odd.mean() > 0.5
        if above is not None:
            ours, theirs = np.where(odd[:, None], -line[rows], line[rows]), above[seen[rows]]
            odd ^= np.nansum(ours * theirs) < CROSSED * np.nansum(lengths(ours) * lengths(theirs))
        swapped[seen[rows]] = odd
    return swapped
