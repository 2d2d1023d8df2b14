"""Checking a skeleton's joints against each other: what no body can do is undone, or becomes a gap."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from sports.baseball.filtering import MAX_GAP, MIN_RATE, longest_step
from sports.baseball.skeleton import SIDES, Skeleton
from sports.baseball.tracking import held_until_snap, repeated, stalled, without_jumps
from sports.formats.decoding import listing
from sports.signals import Mask, median, runs
from sports.trial import Array, Channels

# Each pair of joints, and the pair that it must lie the same way round as. Wrists may cross on a bat.
PAIRS = {"shoulder": None, "hip": "shoulder", "knee": "hip", "elbow": "shoulder", "wrist": None}
GIRDLES = ("shoulder", "hip")
BONES = {"knee": "hip", "elbow": "shoulder", "wrist": "elbow"}
RIGID = (0.55, 1.45)  # of its usual length, between which a width or a bone stays
PLAY = 0.1  # of that length: skin moves this much
SWAP_COST = 0.5  # of the distance that two markers would have to move if they had not changed places
LEAST_SWAP = 0.05  # m
CROSSED = -0.2  # the mean cosine between two pairs that lie opposite ways round
LEAST_TURNING = 60.0  # deg/s
LEAST_MOVING = 0.3  # m/s
UPRIGHT = 0.8  # the cosine between a body and the laboratory's vertical

SWAPPED = "Left and right were swapped, and have been put back"
STRETCHED = "Places that the body's own size rules out were read as gaps"
FROZEN = "Frames in which tracking froze were read as gaps"
JUMPED = "Jumps were taken out, so that they do not count as speed"
BRIDGED = "Short gaps were bridged"


@dataclass
class Repairs:
    """Where each kind of fault was found, and when first."""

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


def repaired(skeleton: Skeleton) -> tuple[Channels, Repairs]:
    time, paths, repairs = skeleton.time, {n: path.copy() for n, path in skeleton.joints.items()}, Repairs()

    def blank(fault: str, frames: Mask, *joints: str) -> None:
        for joint in joints if frames.any() else ():
            repairs.add(fault, joint, time[frames])
            paths[joint][frames] = np.nan

    for joint, path in paths.items():
        blank(FROZEN, repeated(path), joint)
    for pair in GIRDLES:
        blank(STRETCHED, _collapsed(time, _line(paths, pair)), *_sides(pair))
    for pair, above in PAIRS.items():
        left, right = (paths[joint] for joint in _sides(pair))
        swapped = _swapped(time, left, right, _line(paths, above) if above else None, quick=pair == "wrist")
        left[swapped], right[swapped] = right[swapped], left[swapped]
        repairs.add(SWAPPED, f"the {pair}s", time[swapped])
    for pair in GIRDLES:
        turns = _turning(_line(paths, pair), _up(paths))
        frozen = stalled(time, turns, LEAST_TURNING) | held_until_snap(time, turns, LEAST_TURNING)
        blank(FROZEN, frozen, *_sides(pair))
    for joint, path in paths.items():
        blank(FROZEN, stalled(time, np.linalg.norm(np.diff(path, axis=0), axis=1), LEAST_MOVING), joint)
        paths[joint], jumped = without_jumps(time, paths[joint])
        repairs.add(JUMPED, joint, time[jumped])
    for pair in GIRDLES:
        blank(STRETCHED, _is_stretched(_line(paths, pair)), *_sides(pair))
    for end, start in (
        (f"{side}_{end}", f"{side}_{start}") for end, start in BONES.items() for side in SIDES
    ):
        blank(STRETCHED, _is_stretched(paths[end] - paths[start]), end)
    for joint, path in paths.items():
        repairs.add_short_gaps(joint, time[np.isfinite(path[:, 0])], median(np.diff(time)))
    return paths, repairs


def _sides(pair: str) -> list[str]:
    return [f"{side}_{pair}" for side in SIDES]


def _line(paths: Channels, pair: str) -> Array:
    return paths[f"left_{pair}"] - paths[f"right_{pair}"]


def _length_ratio(line: Array) -> Array:
    lengths = np.linalg.norm(line, axis=1)
    return np.asarray(lengths / median(lengths[lengths > 0])) if (lengths > 0).any() else lengths


def _is_stretched(line: Array) -> Mask:
    ratio = _length_ratio(line)
    return (ratio < RIGID[0]) | (ratio > RIGID[1])


def _collapsed(time: Array, line: Array) -> Mask:
    """A swap that was smoothed passes through a body with no width, and spoils the frames around it too."""
    ratio = _length_ratio(line)
    impossible, collapsed = ratio < RIGID[0], ratio < RIGID[0]
    for run in runs(ratio < 1 - PLAY):
        if 0 < impossible[run].sum() < run.stop - run.start:
            start, end = np.searchsorted(time, time[run][[0, -1]] + np.array([-MAX_GAP, MAX_GAP]) / 2)
            collapsed[start:end] = True
    return collapsed


def _swapped(time: Array, left: Array, right: Array, above: Array | None, quick: bool) -> Mask:
    """The frames in which two markers have each other's names: the line between them turns over at once.

    A `quick` pair can truly turn over within a short gap.
    """
    swapped = np.zeros(len(time), bool)
    seen = np.flatnonzero(np.isfinite(left + right).all(axis=1))
    line = (left - right)[seen]
    kept, turned = (np.linalg.norm(line[1:] + sign * line[:-1], axis=1) for sign in (-1, 1))
    flips = np.append(False, (turned < SWAP_COST * kept) & (kept > 2 * LEAST_SWAP))
    if quick:
        flips[1:] &= np.diff(time[seen]) * MIN_RATE < 1.05
    breaks = np.flatnonzero(np.diff(time[seen]) > MAX_GAP) + 1
    for rows in np.split(np.arange(len(seen)), breaks) if len(seen) else []:
        odd = np.cumsum(flips[rows]) % 2 == 1
        odd ^= odd.mean() > 0.5
        if above is not None:
            ours, theirs = np.where(odd[:, None], -line[rows], line[rows]), above[seen[rows]]
            sizes = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
            odd ^= np.nansum(ours * theirs) < CROSSED * np.nansum(sizes)
        swapped[seen[rows]] = odd
    return swapped


def _up(paths: Channels) -> Array:
    """The laboratory's vertical, if one of its axes is that, else the body's mean long axis."""
    body = np.nansum(
        paths["left_shoulder"] - paths["left_knee"] + paths["right_shoulder"] - paths["right_knee"], 0
    )
    body /= max(np.linalg.norm(body), 1e-9)
    return np.asarray(np.eye(3)[np.abs(body).argmax()] if np.abs(body).max() > UPRIGHT else body)


def _turning(line: Array, up: Array) -> Array:
    """Degrees about `up` from each frame to the next."""
    level = line - np.outer(line @ up, up)
    sine, cosine = np.cross(level[:-1], level[1:]) @ up, np.sum(level[:-1] * level[1:], axis=1)
    return np.asarray(np.degrees(np.arctan2(sine, cosine)))
