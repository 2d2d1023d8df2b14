"""TRC, as Motion Analysis, OpenSim and OpenCap write it."""

import re

import numpy as np

from sports.formats.decoding import printable, truncated
from sports.formats.markers.capture import (
    Capture,
    by_marker,
    check_complete,
    frame_times,
    is_rising,
    stamped_times,
)
from sports.formats.markers.rows import Sheet, header_number


def matches(head: str) -> bool:
    return re.search(r"(?im)^\W{0,8}(PathFileType|DataRate\W{1,8}CameraRate)", head) is not None


def read(data: bytes) -> Capture:
    sheet = Sheet.of(data, "DataRate")
    labels, *below = (row for row in sheet.head[sheet.find("DataRate") :] if any(row))
    header = dict(zip(map(str.casefold, labels), below[0] if below else [], strict=False))
    names_row = sheet.find("Frame#")
    names = [name for name in sheet.head[names_row][2:] if name]
    if not names:
        raise truncated("its header names no markers")
    start = sheet.first_frame(names_row)
    width = 2 + 3 * len(names)
    # Rows leave off the last markers where they were not seen, and unlabelled ones may follow the named.
    rows = sheet.numbers(start, width, list(range(width)), uneven=True)
    if np.isfinite(rows[-1:, 2:]).sum() % 3:
        raise truncated("its last row stops part way")
    check_complete(header_number(header.get("numframes", ""), "NumFrames"), len(rows))
    if is_rising(rows[:, 1]):
        time = stamped_times(rows[:, 1])
    else:  # times rounded more coarsely than the frames come
        time = frame_times(rows[:, 0], header_number(header.get("datarate", ""), "DataRate"))
    return Capture("TRC", time, by_marker(names, rows[:, 2:]), printable(header.get("units", "")) or None)
