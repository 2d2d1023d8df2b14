"""Turns a capture into a skeleton: the joints that a swing needs, in metres, checked against each other.

This is the step between reading markers and computing speeds in `motion`. What no body can do is undone,
becomes a gap or refuses the file, and every repair is reported.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from sports import InputError
from sports.formats.decoding import listing
from sports.formats.markers import body, cleaning
from sports.formats.markers.body import BONES, GIRDLES, HOW_TO_STATE_UNIT, SWAPPED
from sports.formats.markers.capture import (
    MARKERS,
    SIDES,
    SUBJECT,
    Capture,
    find_joints,
    joint_paths,
    recognised_markers,
    thigh_length,
    unit_from_thigh,
)
from sports.formats.markers.cleaning import MAX_GAP, MIN_FRAMES, lengths, noise_level
from sports.signals import Array, Channels, Mask, compatible, convert, median, runs
from sports.trial import ReadOptions, RecognisedColumn

JOINTS = tuple(f"{side}_{joint}" for joint in ("hip", "knee", "shoulder", "elbow", "wrist") for side in SIDES)

BAT = "bat"
BAT_NAMES = re.compile(r"(?<![a-z])bat(?!ter)|barrel|^marker_?\d+$", re.IGNORECASE)
BAT_REACH = (0.35, 1.1)  # m from the hands
BAT_PLAY = 0.25  # m. A marker whose distance from the hands varies more is not on the bat

MIN_RATE = 30  # Hz
MAX_QUICK_GAP = 0.06  # s, in the hands and the bat. A spline across 0.1 s can miss a tenth of their peak
MIN_DEPTH = 0.02  # of the movement along its main direction. With less across some plane, a pose is flat
MAX_STRETCH = 0.45  # of a bone's usual length, besides noise
SKIN_PLAY = 0.1  # of that length
LEAST_TURNING = 60.0  # deg/s, from which a segment cannot stop within a frame
LEAST_MOVING = 0.3  # m/s, the same for a joint
UPRIGHT = 0.8  # the cosine between a body and the laboratory's vertical

STRETCHED = "Places that the body's own size rules out were read as gaps"
FROZEN = "Frames in which tracking froze were read as gaps"
JUMPED = "Jumps were taken out, so that they do not count as speed"
BRIDGED = "Short gaps were bridged"
TWO_DIMENSIONAL = (
    "The pose is two-dimensional: {}. How fast the body turns cannot be measured without depth. Send 3D "
    "keypoints, such as MediaPipe's world landmarks, or points triangulated from two cameras."
)


@dataclass(frozen=True)
class Skeleton:
    time: Array
    joints: Channels  # every one of JOINTS, and the bat if there is one: [frames, 3] in metres
    noise: dict[str, float]  # each joint's standard deviation in each coordinate, in metres
    columns: list[RecognisedColumn]
    ignored: list[str]
    notes: list[str]


@dataclass
class Repairs:
    """For each kind of fault, the joints or sensors that had it, and when each first did."""

    found: dict[str, dict[str, float]] = field(default_factory=lambda: defaultdict(dict))

    def add(self, fault: str, source: str, moments: Array) -> None:
        if len(moments):
            self.found[fault][source] = min(moments[0], self.found[fault].get(source, np.inf))

    def add_short_gaps(self, source: str, seen: Array, frame: float) -> None:
        waits = np.diff(seen)
        self.add(BRIDGED, source, seen[:-1][(waits > 1.75 * frame) & (waits <= longest_step(source, frame))])

    def notes(self) -> list[str]:
        return [
            f"{fault}, in {listing(list(sources))} (first at {min(sources.values()):.2f} s)."
            for fault, sources in self.found.items()
        ]


def longest_step(source: str, frame: float) -> float:
    """Return the longest wait between two samples of a joint or a sensor that can be bridged."""
    is_quick = any(word in source for word in ("wrist", "hand", BAT))
    return (MAX_QUICK_GAP if is_quick else MAX_GAP) + 1.5 * frame


def check_frames(time: Array, remarks: str = "") -> None:
    """Refuse a recording that is too short or too slow for a swing. `remarks` may explain its rate."""
    if len(time) < MIN_FRAMES:
        raise InputError(f"The recording has only {len(time)} frames. Upload a whole swing.")
    if (step := median(np.diff(time))) * MIN_RATE > 1.05:
        raise InputError(
            f"The recording has {1 / step:.3g} frames a second, and a swing needs at least {MIN_RATE}. "
            f"{remarks}Export it at its full rate, with time in seconds, or state its true rate with rate=HZ."
        )


def skeleton_of(capture: Capture, options: ReadOptions) -> Skeleton:
    """Find, scale, time and repair a swing's joints. Raises InputError if they cannot show a swing."""
    if unknown := sorted(set(options.columns) - {*JOINTS, BAT, SUBJECT, "time"}):
        raise InputError(
            f"A marker cannot be mapped to {unknown[0]}. Map to {', '.join(JOINTS)}, {BAT} or {SUBJECT}."
        )
    sources = find_joints(capture, [*JOINTS, *{BAT} & options.columns.keys()], options.columns)
    if missing := [joint for joint in JOINTS if joint not in sources]:
        listed = ", ".join(f"{j} ({j[0].upper()}{j.split('_')[1].title()})" for j in missing)
        raise InputError(
            f"A swing needs markers that are missing or empty: {listed}. Export them, or if they have other "
            f"names, map each in columns, such as {missing[0]} to its name in the file."
        )
    joints = joint_paths(capture, sources)
    check_frames(capture.time)
    _check_depth(joints)
    if not (stated := options.units.get(MARKERS, capture.unit)):
        body.check_not_in_picture(joints)
    correction, notes = body.scale_correction(joints)
    thigh = thigh_length({joint: path @ correction for joint, path in joints.items()})
    unit = _unit(thigh, stated)
    if not stated:
        notes.append(f"The file states no unit. The thigh's length shows that it is {unit}.")
    metres = float(convert(np.ones(1), unit, "m")[0])
    if BAT not in joints and (bat := _find_bat(capture.markers, joints, metres)):
        sources[BAT], joints[BAT] = [bat], capture.markers[bat]
    if np.nansum(np.abs(joints["left_hip"] + joints["right_hip"])) < 0.02 * thigh * len(capture.time):
        notes.append("The pose is centred on the hips, so hand speed leaves out the body's own travel.")

    timing = cleaning.frame_timing(capture.time, joints)
    check_frames(timing.time, "".join(f"{note} " for note in timing.notes))
    joints = {joint: path[timing.frames] @ (metres * correction) for joint, path in joints.items()}
    noise = _noise_levels(timing.time, joints)
    repairs = _repair(timing.time, joints, noise)
    used = {name for names in sources.values() for name in names}
    ignored = [name for name in capture.markers if name not in used]
    notes = [*notes, *timing.notes, *repairs.notes()]
    return Skeleton(timing.time, joints, noise, recognised_markers(sources, unit), ignored, notes)


def _unit(thigh: float, stated: str | None) -> str:
    """Return the stated unit if it gives a human body, else the one unit that does."""
    if stated and not compatible(stated, "m"):
        raise InputError(
            f"The markers are in {stated[:40]}, which is no unit of length. Send them in metres."
        )
    if unit := unit_from_thigh(thigh, [stated]) if stated else unit_from_thigh(thigh):
        return unit
    raise InputError(
        f"The thigh is {thigh:.3g} {stated or 'units'} long, which fits no person. Check the hip and knee "
        f"markers, or state their true unit {HOW_TO_STATE_UNIT}."
    )


def _find_bat(markers: Channels, joints: Channels, metres: float) -> str | None:
    """Return the bat's marker that is farthest from the hands."""
    hands = (joints["left_wrist"] + joints["right_wrist"]) / 2
    reach = {}
    for name in filter(BAT_NAMES.search, markers):
        if np.isfinite(distances := lengths(markers[name] - hands) * metres).any():
            near, middle, far = np.nanpercentile(distances, [25, 50, 75])
            if BAT_REACH[0] <= middle <= BAT_REACH[1] and far - near < BAT_PLAY:
                reach[name] = middle
    return max(reach, key=reach.__getitem__, default=None)


def _check_depth(joints: Channels) -> None:
    """Refuse a pose whose joints all move in parallel planes, as those from one camera's picture do."""
    if joints["left_hip"].shape[1] < 3:
        raise InputError(TWO_DIMENSIONAL.format("its keypoints have only x and y"))
    moves = np.concatenate([path - np.nanmean(path, axis=0) for path in joints.values()])
    seen = moves[np.isfinite(moves[:, 0])]
    variances, directions = np.linalg.eigh(seen.T @ seen / len(seen))
    # Noise is no depth, as long as there is clear movement in the other directions.
    noise = min(2 * noise_level(moves @ directions[:, 0]) ** 2, variances[1] / 10)
    if variances[0] - noise < MIN_DEPTH**2 * variances[1]:
        raise InputError(TWO_DIMENSIONAL.format("no marker's depth ever changes"))


def _noise_levels(time: Array, joints: Channels) -> dict[str, float]:
    """Estimate each joint's noise from its own path, and from how the bones' lengths flicker.

    The second estimate finds noise that the pose estimator has smoothed, which a path alone does not show.
    """
    lag = max(round(0.06 / median(np.diff(time))), 1)
    flicker = [noise_level(lengths(joints[end] - joints[start]), lag) for end, start in BONES]
    return {
        joint: max(noise_level(path), median(np.array(flicker)) / 2**0.5) for joint, path in joints.items()
    }


def _repair(time: Array, joints: Channels, noise: dict[str, float]) -> Repairs:
    """Undo swaps and jumps, and blank freezes and impossible places, in place."""
    repairs = Repairs()

    def blank(fault: str, frames: Mask, *names: str) -> None:
        for name in names if frames.any() else ():
            repairs.add(fault, name, time[frames])
            joints[name][frames] = np.nan

    def line(pair: str) -> Array:
        return joints[f"left_{pair}"] - joints[f"right_{pair}"]

    def stretch(end: str, start: str) -> Array:
        """Return how far a bone's length is off, beyond what noise explains, as a share of its usual one."""
        sizes = lengths(joints[end] - joints[start])
        usual, slack = (
            median(np.append(sizes[np.isfinite(sizes)], 1e-9)),
            3 * np.hypot(noise[end], noise[start]),
        )
        return np.asarray((sizes - sizes.clip(usual - slack, usual + slack)) / usual)

    for ends in GIRDLES.values():
        blank(STRETCHED, _collapsed(time, stretch(*ends)), *ends)
    for pair, swapped in body.undo_swaps(time, joints).items():
        repairs.add(SWAPPED, f"the {pair}s", time[swapped])
    up = _vertical(joints)
    for pair, ends in GIRDLES.items():
        blank(FROZEN, cleaning.find_freezes(time, _turns(line(pair), up), LEAST_TURNING), *ends)
    for joint, path in joints.items():
        blank(FROZEN, cleaning.find_freezes(time, np.diff(path, axis=0), LEAST_MOVING), joint)
        joints[joint], jumped = cleaning.without_jumps(time, path)
        repairs.add(JUMPED, joint, time[jumped])
    for ends in GIRDLES.values():
        blank(STRETCHED, np.abs(stretch(*ends)) > MAX_STRETCH, *ends)
    for end, start in BONES:
        blank(STRETCHED, np.abs(stretch(end, start)) > MAX_STRETCH, end)
    for joint, path in joints.items():
        repairs.add_short_gaps(joint, time[np.isfinite(path[:, 0])], median(np.diff(time)))
    return repairs


def _collapsed(time: Array, stretch: Array) -> Mask:
    """Mark where a girdle has no width. A swap that was smoothed does that, and spoils nearby frames too."""
    impossible, collapsed = stretch < -MAX_STRETCH, stretch < -MAX_STRETCH
    for run in runs(stretch < -SKIN_PLAY) if impossible.any() else ():
        if 0 < impossible[run].sum() < run.stop - run.start:
            start, end = np.searchsorted(time, time[run][[0, -1]] + np.array([-MAX_GAP, MAX_GAP]) / 2)
            collapsed[start:end] = True
    return collapsed


def _vertical(joints: Channels) -> Array:
    """Return the up direction: the coordinate axis along the body if there is one, else the body's
    mean axis.
    """
    body = np.nansum(sum(joints[f"{side}_shoulder"] - joints[f"{side}_knee"] for side in SIDES), axis=0)
    body /= lengths(body)
    return np.asarray(np.eye(3)[np.abs(body).argmax()] if np.abs(body).max() > UPRIGHT else body)


def _turns(line: Array, up: Array) -> Array:
    """Return the degrees that a line turns about `up` from each frame to the next."""
    level = line - np.outer(line @ up, up)
    sine, cosine = np.cross(level[:-1], level[1:]) @ up, np.sum(level[:-1] * level[1:], axis=1)
    return np.asarray(np.degrees(np.arctan2(sine, cosine)))
