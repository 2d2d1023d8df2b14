"""Reads BVH, the format of animation skeletons, into a capture.

A BVH file holds a tree of joints, and then each joint's rotations for every frame. The joints' positions
follow from those by forward kinematics.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
import scipy

from sports.errors import InputError
from sports.formats.decoding import MAX_LINE_LENGTH, MAX_SAMPLES, check_limit, open_text, printable, truncated
from sports.formats.markers.capture import (
    BVH,
    MAX_COORDINATE,
    MAX_MARKERS,
    Capture,
    by_marker,
    check_complete,
    frame_times,
    header_number,
)
from sports.trial import Array

_MOTION = re.compile(r"\bMOTION\s+Frames\s*:\s*(\S+)\s+Frame\s+Time\s*:\s*(\S+)", re.IGNORECASE)
_CHANNEL = re.compile(r"([XYZ])(POSITION|ROTATION)")


@dataclass
class _Joint:
    name: str
    parent: int | None
    offset: list[float] = field(default_factory=lambda: [0.0, 0.0, 0.0])
    positions: dict[str, int] = field(default_factory=dict)  # each axis's column, in the file's order
    rotations: dict[str, int] = field(default_factory=dict)


def matches(head: str) -> bool:
    return re.search(r"(?i)\bHIERARCHY\s+ROOT\b", head) is not None


def read(data: bytes) -> Capture:
    stream = open_text(data)
    text = stream.read(4 * MAX_LINE_LENGTH) + stream.readline()
    if (motion := _MOTION.search(text)) is None:
        raise truncated("it has no MOTION section with Frames and Frame Time")
    joints, width = _hierarchy(text[: motion.start()])
    claimed, step = header_number(motion[1], "Frames"), header_number(motion[2], "Frame Time")
    rows = max(data.count(b"\n"), data.count(b"\r"))
    check_limit(rows * max(width, 3 * len(joints)), MAX_SAMPLES, "samples in its joints")
    frames = _frames(chain(text[motion.end() :].splitlines(), stream), width)
    check_complete(claimed, len(frames))
    time = frame_times(np.arange(len(frames), dtype=np.float64), 1 / step if step else 0)
    markers = by_marker([joint.name for joint in joints], _paths(joints, frames))
    return Capture(BVH, time=time, markers=markers)


def _hierarchy(text: str) -> tuple[list[_Joint], int]:
    """Return the joints, parents first, and how many numbers a frame has."""
    joints: list[_Joint] = []
    open_joints: list[int] = []
    width = 0
    for line in text.replace("{", "\n").replace("}", "\n}\n").split("\n"):
        word, *rest = line.split() or [""]
        word = word.upper()
        if word in ("ROOT", "JOINT", "END"):
            parent = open_joints[-1] if open_joints else None
            name = f"{joints[parent].name} end" if word == "END" and parent is not None else " ".join(rest)
            open_joints.append(len(joints))
            joints.append(_Joint(name[:100], parent))
            check_limit(len(joints), MAX_MARKERS, "joints")
        elif word in ("}", "OFFSET", "CHANNELS") and not open_joints:
            raise truncated("the braces of its hierarchy do not match")
        elif word == "}":
            open_joints.pop()
        elif word == "OFFSET":
            joint = joints[open_joints[-1]]
            joint.offset = [header_number(number, "an offset") for number in [*rest, "", "", ""][:3]]
        elif word == "CHANNELS":
            for name in rest[1:]:
                if found := _CHANNEL.fullmatch(name.upper()):
                    joint = joints[open_joints[-1]]
                    (joint.positions if found[2] == "POSITION" else joint.rotations)[found[1]] = width
                elif not name.upper().endswith("SCALE"):
                    raise truncated(f"its hierarchy has the unknown channel {printable(name, 40)!r}")
                width += 1
    if open_joints or not width:
        raise truncated("its hierarchy is not whole")
    return joints, width


def _frames(lines: Iterable[str], width: int) -> Array:
    """Parse the frames a line at a time, so that a file never takes more memory than its numbers."""
    rows = (line.replace(",", ".") for line in lines if not line.isspace() and line)
    first = next(rows, "0 " * width)
    if (found := len(first.split())) != width:
        raise InputError(f"The hierarchy lists {width} channels, but a frame has {found}. Export it again.")
    try:
        return np.loadtxt(chain([first], rows), ndmin=2)
    except ValueError as error:
        raise truncated(f"its frames cannot be read ({printable(str(error).partition(';')[0])})") from None


def _paths(joints: list[_Joint], frames: Array) -> Array:
    """Return every joint's position by forward kinematics, as [frames, joints, 3]."""
    places: list[Array] = []
    turns: list[scipy.spatial.transform.Rotation] = []
    unseen = np.asarray(~(np.abs(frames) < MAX_COORDINATE).all(axis=1))
    frames = np.where(unseen[:, None], 0, frames)
    for joint in joints:
        place = np.tile(joint.offset, (len(frames), 1))
        for axis, column in joint.positions.items():
            place[:, "XYZ".index(axis)] = frames[:, column]
        turn = scipy.spatial.transform.Rotation.identity(len(frames))
        if joint.rotations:  # capitals make the rotations intrinsic, as BVH's are
            turn = scipy.spatial.transform.Rotation.from_euler(
                "".join(joint.rotations), frames[:, [*joint.rotations.values()]], degrees=True
            )
        if joint.parent is not None:
            place, turn = places[joint.parent] + turns[joint.parent].apply(place), turns[joint.parent] * turn
        places.append(place)
        turns.append(turn)
    return np.where(unseen[:, None, None], np.nan, np.stack(places, axis=1))
