"""Qualisys Track Manager's TSV of 3D data, with or without its optional time columns and column header."""

import re
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np

from sports.formats.decoding import truncated
from sports.formats.markers.capture import Capture, by_marker, check_complete, frame_times, triplets
from sports.formats.markers.rows import Sheet, header_number

TIME_COLUMNS = 2


def matches(head: str) -> bool:
    return re.search(r"(?im)^\W{0,8}NO_OF_FRAMES", head) is not None


def read(data: bytes) -> Capture:
    sheet = Sheet.of(data, "NO_OF_FRAMES")

    def field(label: str) -> list[str]:
        return [cell for cell in sheet.head[sheet.find(label)] if cell][1:] or [""]

    names = field("MARKER_NAMES")
    start = sheet.first_frame(sheet.find("MARKER_NAMES"))
    header = next(row for row in reversed(sheet.head[:start]) if any(row))
    if columns := triplets(header):
        names, positions = list(columns), [position for axes in columns.values() for position in axes]
        width = max(i for i, cell in enumerate(header) if cell) + 1
    else:
        timed = len(sheet.head[start]) >= 3 * len(names) + TIME_COLUMNS
        width = 3 * len(names) + TIME_COLUMNS * timed
        positions = list(range(width - 3 * len(names), width))
    if width < 3:
        raise truncated("its header names no markers")
    timed = min(positions) > 0
    rows = sheet.numbers(start, width, [0] * timed + positions)
    check_complete(header_number(field("NO_OF_FRAMES")[0], "NO_OF_FRAMES"), len(rows))
    frames = rows[:, 0] if timed else np.arange(len(rows), dtype=np.float64)
    recorded_at = None
    with suppress(ValueError):
        stamp = re.findall(r"\d+", " ".join(field("TIME_STAMP")))[:6]
        recorded_at = datetime.strptime(" ".join(stamp), "%Y %m %d %H %M %S").replace(tzinfo=UTC)
    return Capture(
        "Qualisys TSV",
        frame_times(frames, header_number(field("FREQUENCY")[0], "FREQUENCY")),
        by_marker(names, rows[:, int(timed) :]),
        None,
        recorded_at=recorded_at,
    )
