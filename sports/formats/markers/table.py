"""A table with a time column and three columns a marker: `LHip_X`, `LHip X (mm)` or `LHip[0]`."""

import re

import numpy as np

from sports.errors import InputError
from sports.formats.decoding import listing
from sports.formats.markers.capture import Capture, by_marker, coordinate, stamped_times, triplets
from sports.formats.tables.cells import is_time, read_cells, read_clock, time_columns
from sports.formats.tables.table import Table, find_table
from sports.formats.vocabulary import Vocabulary, split_unit
from sports.spec import TIME
from sports.units import compatible

MIN_MARKERS = 4  # fewer are the axes of a sensor's accelerometer, gyroscope and compass
_LOOKS_LIKE = re.compile(r"[zZ]\W|\[2\]")


def find(data: bytes, head: str, vocabulary: Vocabulary) -> Table | None:
    """None for a table that holds the domain's own channels, or no markers."""
    if len(_LOOKS_LIKE.findall(head)) < MIN_MARKERS:
        return None

    def channel_of(name: str) -> str | None:
        return TIME if is_time(name) else name if coordinate(name) or vocabulary.lookup(name) else None

    table = find_table(data, channel_of)
    has_markers = len(triplets(table.names)) >= MIN_MARKERS
    return table if has_markers and not any(map(vocabulary.lookup, table.names)) else None


def read(table: Table, vocabulary: Vocabulary) -> Capture:
    if not (times := time_columns(table, vocabulary)):
        raise InputError(
            f"No time column was found among: {listing(table.names)}. Export the markers with their times."
        )
    markers = triplets(table.names)
    positions = [position for axes in markers.values() for position in axes]
    cells = read_cells(table, [*times, *(table.names[position] for position in positions)])
    clock = read_clock(cells, vocabulary)
    if not np.diff(clock.time).all():
        raise InputError("Several rows have one time. Export the file with more decimals in its times.")
    values = np.column_stack([cells.numbers(table.names[position])[clock.rows] for position in positions])
    written = (table.units[position] or split_unit(table.names[position])[1] for position in positions)
    units = {unit for unit in written if compatible(unit, "m")}
    if len(units) > 1:
        raise InputError(f"The markers are in several units: {listing(sorted(units))}. Use one.")
    others = [
        name for name in table.names if name and name not in times and not name.startswith(tuple(markers))
    ]
    notes = list(clock.notes)
    if others:
        notes.append(f"Columns that are no marker's were not read: {listing(others)}.")
    return Capture(
        "marker table",
        stamped_times(clock.time),
        by_marker(list(markers), values),
        units.pop() if units else None,
        recorded_at=clock.recorded_at,
        notes=notes,
    )
