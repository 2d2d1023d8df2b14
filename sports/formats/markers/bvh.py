"""BVH, an animation skeleton: a tree of joints, then each joint's rotations for every frame."""

import io
import re
import warnings
from dataclasses import dataclass, field

import numpy as np
import scipy

from sports.errors import InputError
from sports.formats.decoding import MAX_LINE_LENGTH, MAX_SAMPLES, check_limit, decode, printable, truncated
from sports.formats.markers.capture import (
    MAX_COORDINATE,
    MAX_MARKERS,
    Capture,
    by_marker,
    check_complete,
    frame_times,
)
from sports.formats.markers.rows import header_number
from sports.trial import Array

FORMAT = "BVH"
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
    text = decode(data)
    if (motion := _MOTION.search(text, 0, 4 * MAX_LINE_LENGTH)) is None:
        raise truncated("it has no MOTION section with Frames and Frame Time")
    joints, width = _hierarchy(text[: motion.start()])
    claimed, step = header_number(motion[1], "Frames"), header_number(motion[2], "Frame Time")
    frames = _frames(text[motion.end() :], width, len(joints))
    check_complete(claimed, len(frames))
    time = frame_times(np.arange(len(frames), dtype=np.float64), 1 / step if step else 0)
    return Capture(FORMAT, time, by_marker([joint.name for joint in joints], _paths(joints, frames)), None)


def _hierarchy(text: str) -> tuple[list[_Joint], int]:
    """The joints, parents first, and how many numbers a frame has."""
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


def _frames(text: str, width: int, joints: int) -> Array:
    check_limit(text.count("\n") * max(width, 3 * joints), MAX_SAMPLES, "samples in its joints")
    check_limit(len(text), 20 * MAX_SAMPLES, "characters")
    try:
        with warnings.catch_warnings(action="ignore"):
            frames = np.loadtxt(io.StringIO(text.replace(",", ".")), ndmin=2)
    except ValueError as error:
        raise truncated(f"its frames cannot be read ({printable(str(error).partition(';')[0])})") from None
    if len(frames) and frames.shape[1] != width:
        raise InputError(
            f"The hierarchy lists {width} channels, but each frame has {frames.shape[1]}. Export it again."
        )
    return frames


def _paths(joints: list[_Joint], frames: Array) -> Array:
    """Forward kinematics: (frames, joints, 3)."""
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
