"""Vicon Nexus CSV: sections parted by empty lines, of which Trajectories holds the markers."""

import re

from sports.errors import InputError
from sports.formats.decoding import decode, printable, truncated
from sports.formats.markers.capture import Capture, by_marker, frame_times
from sports.formats.markers.rows import Sheet, header_number

_SECTION = re.compile(
    r'(?im)^"?(Trajectories|Devices|Model Outputs|Events|Joints|Segments)[",;\t ]*\n[",;\t \n]{0,4096}\d'
)


def matches(head: str) -> bool:
    return _SECTION.search(head) is not None and re.search(r"(?i)Sub Frame", head) is not None


def read(data: bytes) -> Capture:
    sheet = Sheet.of(_trajectories(decode(data)).encode(), "Frame")
    axes_row = sheet.find("Sub Frame")
    above = [row for row in sheet.head[:axes_row] if any(row)]
    axes = [cell.upper() for cell in sheet.head[axes_row]]
    # Speeds and accelerations may stand between the markers, under X' and X''.
    firsts = [i for i, name in enumerate(above[-1]) if name and axes[i : i + 3] == ["X", "Y", "Z"]]
    if len(above) < 3 or not firsts:
        raise truncated("its Trajectories section names no markers")
    start = sheet.first_frame(axes_row)
    width = max(i for i, axis in enumerate(axes) if axis) + 1
    rows = sheet.numbers(start, width, [0, *(first + axis for first in firsts for axis in range(3))])
    units = [cell for row in sheet.head[axes_row + 1 : start] for cell in row if cell]
    return Capture(
        "Vicon Nexus CSV",
        frame_times(rows[:, 0], header_number(above[1][0], "the frame rate")),
        by_marker([above[-1][first] for first in firsts], rows[:, 1:]),
        printable(units[0]) if units else None,
    )


def _trajectories(text: str) -> str:
    sections = list(_SECTION.finditer(text))
    ends = [section.start() for section in sections[1:]] + [len(text)]
    for section, end in zip(sections, ends, strict=False):
        if section[1].casefold() == "trajectories":
            return text[section.start() : end]
    raise InputError("The Nexus file has no Trajectories section. Export it again with trajectories on.")
