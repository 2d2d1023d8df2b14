"""Reads the files of motion capture systems into captures: C3D, TRC, Nexus CSV, Qualisys TSV and BVH.

Each format has a function that recognises it and one that reads it. The module `reading` chooses among them.
"""

import io
import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import scipy

from sports import InputError
from sports.formats.decoding import (
    MAX_COLUMNS,
    MAX_LINE_LENGTH,
    MAX_SAMPLES,
    check_limit,
    decode,
    load_library,
    open_text,
    printable,
    truncated,
)
from sports.formats.markers.capture import (
    BVH,
    MAX_COORDINATE,
    MAX_MARKERS,
    Capture,
    by_marker,
    check_complete,
    frame_times,
    header_number,
    is_rising,
    stamped_times,
)
from sports.formats.tables.cells import read_cells
from sports.formats.tables.table import HEAD_LENGTH, HEAD_LINES, TextTable, split_line
from sports.signals import Array

C3D_SIGNATURE = 0x50
C3D_BLOCK = 512
C3D_PROCESSORS = (b"T", b"U", b"V")  # Intel, DEC and MIPS
C3D_RESIDUAL = 3  # the column that is negative where a marker was not seen
C3D_LABELS = ("POINT:LABELS", "POINT:LABELS2", "POINT:LABELS3")  # 255 to a parameter
MAX_C3D_FRAMES = 500_000
QUALISYS_TIME_COLUMNS = 2
_NUMBER = re.compile(r"[-+]?[.,]?\d")
_NEXUS_SECTION = re.compile(
    r'(?im)^"?(Trajectories|Devices|Model Outputs|Events|Joints|Segments)[",;\t ]*\n[",;\t \n]{0,4096}\d'
)


def _open_c3d(data: bytes) -> Any:
    """Open a C3D file with the `c3d` library, tolerating metadata errors that do not affect the markers.

    Unmodified, the library refuses a file whose header miscounts its analog channels or repeats a parameter.
    """

    class TolerantReader(load_library("c3d", "C3D").Reader):  # type: ignore[misc]
        def _check_metadata(self) -> None:
            if self.header.point_count != self.point_used:
                raise ValueError("the header and the parameters disagree on the number of markers")

        def add_group(self, *arguments: Any, **options: Any) -> Any:
            group = super().add_group(*arguments, **options)
            add = group.add_param
            group.add_param = lambda name, **fields: group.get(name) or add(name, **fields)
            return group

        def get_analog_transform(self) -> tuple[float, float]:
            return 1.0, 0.0

        # Analog samples are only skipped, so they are declared as one block of the right size a frame.
        analog_per_frame = 1

        @cached_property
        def analog_used(self) -> int:
            """The number of analog values in each frame.

            It is the header's count if that agrees with the file's size, and otherwise the count that the
            parameter section gives.
            """
            word = 4 if self.point_scale < 0 else 2
            frame = word * (4 * int(self.point_used) + int(self.header.analog_count))
            size = (int(self.header.data_block) - 1) * C3D_BLOCK + frame * int(self.frame_count)
            if 0 <= len(data) - size <= 2 * C3D_BLOCK:
                return int(self.header.analog_count)
            return int(super().analog_used) * round(float(self.analog_rate / self.point_rate))

    return TolerantReader(io.BytesIO(data))


def is_c3d(data: bytes) -> bool:
    if len(data) < 2 or data[1] != C3D_SIGNATURE:
        return False
    processor = data[(data[0] - 1) * C3D_BLOCK + 3 :][:1]
    return data[0] == 2 or (b"\0" in data[:C3D_BLOCK] and processor in C3D_PROCESSORS)


def read_c3d(data: bytes) -> Capture:
    try:
        with warnings.catch_warnings(action="ignore"):
            reader = _open_c3d(data)
            count, claimed, rate = int(reader.point_used), int(reader.frame_count), float(reader.point_rate)
            if not count:
                raise InputError("The C3D file holds no markers. Export it again with its 3D trajectories.")
            check_limit(claimed, MAX_C3D_FRAMES, "frames")
            check_limit(3 * count * claimed, MAX_SAMPLES, "samples in its markers")
            frames = [points for _, points, _ in reader.read_frames()]
            labels = (reader.get(part) for part in C3D_LABELS)
            names = [str(name) for part in labels if part is not None for name in part.string_array][:count]
            unit = stated.string_value if (stated := reader.get("POINT:UNITS")) else ""
    except InputError:
        raise
    except Exception as error:  # the library meets damage with whatever error its next line raises
        raise truncated(f"its C3D header or parameters cannot be read ({printable(str(error))})") from None
    check_complete(claimed, len(frames))  # the library stops without an error where a truncated file ends
    time = frame_times(np.arange(len(frames), dtype=np.float64), rate)
    points = np.array(frames, dtype=np.float64)[:, : len(names)]
    paths = np.where(points[:, :, C3D_RESIDUAL, None] < 0, np.nan, points[:, :, :3])
    return Capture("C3D", time=time, markers=by_marker(names, paths), unit=printable(unit) or None)


@dataclass(frozen=True)
class HeadedText:
    """A text file with a few header rows, and then a row of numbers for each frame."""

    data: bytes
    delimiter: str
    head: list[list[str]]  # the first rows, as cells

    @classmethod
    def of(cls, data: bytes, label: str) -> "HeadedText":
        """Open a text file, taking the character after the header cell `label` as its delimiter."""
        text = open_text(data).read(HEAD_LENGTH)
        match = re.search(rf'(?i){label}"? *([\t,;]| )', text)
        if match is None:
            raise truncated(f"its header has no {label}")
        return cls(data, match[1], [split_line(line, match[1]) for line in text.split("\n")[:HEAD_LINES]])

    def find(self, label: str) -> int:
        """Return the index of the first row that has the label as a cell."""
        for index, row in enumerate(self.head):
            if label.casefold() in map(str.casefold, row):
                return index
        raise truncated(f"its header has no {label}")

    def first_frame(self, after: int) -> int:
        """Return the index of the first row of numbers below a header row."""
        for index in range(after + 1, len(self.head)):
            if any(map(_NUMBER.match, self.head[index][:3])):
                return index
        raise truncated("it has a header but no frames")

    def numbers(self, start: int, width: int, positions: list[int], uneven: bool = False) -> Array:
        """Return the columns at `positions` of every row from `start` on that is not empty."""
        check_limit(width, MAX_COLUMNS, "columns")
        names = [f"number {position + 1}" for position in range(width)]
        wanted = [names[position] for position in positions]
        table = TextTable(self.data, self.delimiter, [], names, [""] * width, start, uneven=uneven)
        cells = read_cells(table, wanted)
        values = np.column_stack([cells.numbers(name) for name in wanted])
        return np.asarray(values[~np.isnan(values).all(axis=1)])


def is_trc(head: str) -> bool:
    return re.search(r"(?im)^\W{0,8}(PathFileType|DataRate\W{1,8}CameraRate)", head) is not None


def read_trc(data: bytes) -> Capture:
    """Read TRC, as Motion Analysis, OpenSim, OpenCap and Pose2Sim write it."""
    text = HeadedText.of(data, "DataRate")
    labels, *below = (row for row in text.head[text.find("DataRate") :] if any(row))
    header = dict(zip(map(str.casefold, labels), below[0] if below else [], strict=False))
    names_row = text.find("Frame#")
    names = [name for name in text.head[names_row][2:] if name]
    if not names:
        raise truncated("its header names no markers")
    width = 2 + 3 * len(names)
    # Rows leave off the last markers where they were not seen, and unlabelled ones may follow the named.
    rows = text.numbers(text.first_frame(names_row), width, list(range(width)), uneven=True)
    if np.isfinite(rows[-1:, 2:]).sum() % 3:
        raise truncated("its last row stops part way")
    check_complete(header_number(header.get("numframes", ""), "NumFrames"), len(rows))
    if is_rising(rows[:, 1]):
        time = stamped_times(rows[:, 1])
    else:  # the times are rounded more coarsely than the frames come
        time = frame_times(rows[:, 0], header_number(header.get("datarate", ""), "DataRate"))
    unit = printable(header.get("units", "")) or None
    return Capture("TRC", time=time, markers=by_marker(names, rows[:, 2:]), unit=unit)


def is_nexus(head: str) -> bool:
    return _NEXUS_SECTION.search(head) is not None and re.search(r"(?i)Sub Frame", head) is not None


def read_nexus(data: bytes) -> Capture:
    """Read Vicon Nexus CSV. It has several sections, of which Trajectories holds the markers."""
    text = HeadedText.of(_nexus_trajectories(decode(data)).encode(), "Frame")
    axes_row = text.find("Sub Frame")
    above = [row for row in text.head[:axes_row] if any(row)]
    axes = [cell.upper() for cell in text.head[axes_row]]
    # Speeds and accelerations may stand between the markers, under X' and X''.
    firsts = [i for i, name in enumerate(above[-1]) if name and axes[i : i + 3] == ["X", "Y", "Z"]]
    if len(above) < 3 or not firsts:
        raise truncated("its Trajectories section names no markers")
    start = text.first_frame(axes_row)
    width = max(i for i, axis in enumerate(axes) if axis) + 1
    rows = text.numbers(start, width, [0, *(first + axis for first in firsts for axis in range(3))])
    units = [cell for row in text.head[axes_row + 1 : start] for cell in row if cell]
    return Capture(
        "Vicon Nexus CSV",
        time=frame_times(rows[:, 0], header_number(above[1][0], "the frame rate")),
        markers=by_marker([above[-1][first] for first in firsts], rows[:, 1:]),
        unit=printable(units[0]) if units else None,
    )


def _nexus_trajectories(text: str) -> str:
    sections = list(_NEXUS_SECTION.finditer(text))
    ends = [section.start() for section in sections[1:]] + [len(text)]
    for section, end in zip(sections, ends, strict=False):
        if section[1].casefold() == "trajectories":
            return text[section.start() : end]
    raise InputError("The Nexus file has no Trajectories section. Export it again with trajectories on.")


def is_qualisys(head: str) -> bool:
    return re.search(r"(?im)^\W{0,8}NO_OF_FRAMES", head) is not None


def read_qualisys(data: bytes) -> Capture:
    """Read Qualisys Track Manager's TSV of 3D data, with or without its time columns and column header."""
    text = HeadedText.of(data, "NO_OF_FRAMES")

    def field(label: str) -> list[str]:
        return [cell for cell in text.head[text.find(label)] if cell][1:] or [""]

    names = field("MARKER_NAMES")
    start = text.first_frame(text.find("MARKER_NAMES"))
    header = next(row for row in reversed(text.head[:start]) if any(row))
    # The column header, if there is one, has "LHip X", "LHip Y" and "LHip Z", and perhaps other columns.
    if firsts := [i for i, cell in enumerate(header[:-2]) if cell.upper().endswith(" X")]:
        names, width = [header[i][:-2] for i in firsts], max(i for i, cell in enumerate(header) if cell) + 1
    else:
        skipped = QUALISYS_TIME_COLUMNS * (len(text.head[start]) >= 3 * len(names) + QUALISYS_TIME_COLUMNS)
        width = skipped + 3 * len(names)
        firsts = list(range(skipped, width, 3))
    numbered = firsts[0] > 0
    rows = text.numbers(start, width, [0] * numbered + [i + axis for i in firsts for axis in range(3)])
    check_complete(header_number(field("NO_OF_FRAMES")[0], "NO_OF_FRAMES"), len(rows))
    frames = rows[:, 0] if numbered else np.arange(len(rows), dtype=np.float64)
    recorded_at = None
    with suppress(ValueError):
        stamp = re.findall(r"\d+", " ".join(field("TIME_STAMP")))[:6]
        recorded_at = datetime.strptime(" ".join(stamp), "%Y %m %d %H %M %S").replace(tzinfo=UTC)
    return Capture(
        "Qualisys TSV",
        time=frame_times(frames, header_number(field("FREQUENCY")[0], "FREQUENCY")),
        markers=by_marker(names, rows[:, int(numbered) :]),
        recorded_at=recorded_at,
    )


# BVH, the format of animation skeletons.

_MOTION = re.compile(r"\bMOTION\s+Frames\s*:\s*(\S+)\s+Frame\s+Time\s*:\s*(\S+)", re.IGNORECASE)
_CHANNEL = re.compile(r"([XYZ])(POSITION|ROTATION)")


@dataclass
class _Joint:
    name: str
    parent: int | None
    offset: list[float] = field(default_factory=lambda: [0.0, 0.0, 0.0])
    positions: dict[str, int] = field(default_factory=dict)  # each axis's column, in the file's order
    rotations: dict[str, int] = field(default_factory=dict)


def is_bvh(head: str) -> bool:
    return re.search(r"(?i)\bHIERARCHY\s+ROOT\b", head) is not None


def read_bvh(data: bytes) -> Capture:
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
    """Parse a BVH file's HIERARCHY section into its joints, parents first, and the values in each frame."""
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
    """Parse a BVH file's frames into an array line by line, so that the text is never all in memory."""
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
