"""Reads a table that is in no logger's own layout into a log.

A wide table has one column for each channel. A long table has one row for each channel and moment, in any
order. The readers in `loggers` build on the functions for wide tables.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sports import InputError
from sports.formats.decoding import MAX_COLUMNS, check_limit, listing, printable
from sports.formats.log import LONG_TABLE, TABLE, Column, Log, Vocabulary, key
from sports.formats.tables.cells import (
    NUMBER,
    TableCells,
    TableClock,
    clock_columns,
    date_columns,
    read_cells,
    read_clock,
)
from sports.formats.tables.table import TextTable
from sports.signals import GAP_STEPS, Array, quantile

IDENTITIES = {
    *("vehicle", "vehicleid", "vehiclenumber", "car", "carid", "carnumber"),
    *("driver", "driverid", "drivernumber", "drivername", "participant", "participantid", "athlete"),
}


def read_wide(table: TextTable, vocabulary: Vocabulary) -> Log:
    return log_of(TABLE, *read_plain(table, vocabulary), vocabulary)


def wanted_columns(table: TextTable, vocabulary: Vocabulary) -> list[str]:
    return [name for name in table.names if vocabulary.wants(name)]


def read_timed(
    table: TextTable, vocabulary: Vocabulary, also: Sequence[str] = ()
) -> tuple[TableCells, TableClock]:
    cells = timed_cells(table, vocabulary, also)
    return cells, read_clock(cells, vocabulary)


def read_plain(
    table: TextTable, vocabulary: Vocabulary, also: Sequence[str] = (), ordered: bool = True
) -> tuple[TableCells, TableClock]:
    """Return a generic table's cells and clock. Raises InputError if it mixes several people or cars."""
    identities = [name for name in table.names if key(name) in IDENTITIES and not vocabulary.lookup(name)]
    cells = timed_cells(table, vocabulary, [*identities, *also])
    for name in identities:
        if len(found := pc.unique(cells.text[name]).drop_null()) > 1:
            raise InputError(
                f"The table holds several cars or people: its column {name!r} has "
                f"{listing(found[:1000].to_pylist(), 8)}. Split it, and post each one's rows alone."
            )
    return cells, read_clock(cells, vocabulary, ordered)


def log_of(
    format: str,
    cells: TableCells,
    clock: TableClock,
    vocabulary: Vocabulary,
    meanings: Mapping[str, str] | None = None,
) -> Log:
    """Build a log from a table's cells and clock. `meanings` maps columns to channels where a format fixes
    them.
    """
    table, meanings, columns = cells.table, meanings or {}, []
    filled: list[str] = []
    for name in dict.fromkeys([*wanted_columns(table, vocabulary), *meanings]):
        if vocabulary.holds_words(name):
            values, labels = cells.words(name)
            columns.append(Column(name, "", clock.time, values[clock.rows], labels))
        elif cells.is_numeric(name) and (clock.column is None or name != clock.column.column):
            values = cells.numbers(name)[clock.rows]
            if vocabulary.lookup(name) and is_written_on_change(clock.time, values):
                values, filled = carried_forward(values), [*filled, name]
            unit = table.units[table.names.index(name)]
            columns.append(Column(name, unit, clock.time, values, meaning=meanings.get(name, "")))
    notes = list(clock.notes)
    if filled:
        notes.append(f"An empty cell was read as an unchanged value in: {listing(filled)}.")
    return Log(
        format,
        columns,
        table.names,
        clock.column,
        header=table.labelled(),
        recorded_at=clock.recorded_at,
        notes=notes,
        rewinds=list(clock.rewinds),
    )


def timed_cells(table: TextTable, vocabulary: Vocabulary, also: Sequence[str]) -> TableCells:
    """Return the cells of a table's time, date and recognised columns, and of the columns in `also`.

    In a row of notes or totals, which has words in the time column, that cell is set to null.
    """
    times = clock_columns(table, vocabulary)
    cells = read_cells(table, [*times, *date_columns(table), *wanted_columns(table, vocabulary), *also])
    if not times or times[0] in cells.plain:
        return cells
    # Notes, totals and repeats of the header have words where a sample has its time.
    timed = pc.fill_null(pc.match_substring_regex(cells.text[times[0]], r"^[-+.,]?\d"), True)
    if pc.all(timed).as_py():
        return cells
    # Their numbers are kept without a time, so that they are counted among the rows left out.
    text = {}
    for name, column in cells.text.items():
        kept = timed if name in times else pc.or_kleene(timed, pc.match_substring_regex(column, NUMBER))
        text[name] = pc.if_else(kept, column, None)
    return TableCells(table, text)


MAX_REPEATS = 0.02  # of the values: a change may be too small to show once it is rounded
MIN_WAITS = 3
MIN_AGREEING = 0.8  # of the waits


def is_written_on_change(time: Array, values: Array) -> bool:
    """Whether a column's empty cells mean "unchanged" rather than "missing".

    Such a column almost never repeats a value. After a long run of empty cells, it resumes close to its last
    value or moves off its minimum or maximum.
    """
    written = np.isfinite(values)
    if written.all() or written.sum() <= MIN_WAITS:
        return False
    values, waits, empty_cells = values[written], np.diff(time[written]), np.diff(np.flatnonzero(written)) > 1
    if ((jumps := np.abs(np.diff(values))) == 0).mean() > MAX_REPEATS:
        return False
    at_stop = (values[:-1] == values.min()) | (values[:-1] == values.max())
    if at_stop.all():
        return True  # a switch
    long = empty_cells & (waits > GAP_STEPS * quantile(waits, 0.1))
    if long.sum() < MIN_WAITS:
        return False
    return bool((at_stop | (jumps <= np.quantile(jumps[~long], 0.99)))[long].mean() >= MIN_AGREEING)


def carried_forward(values: Array) -> Array:
    return values[np.maximum.accumulate(np.where(np.isfinite(values), np.arange(len(values)), 0))]


NAME_COLUMNS = (
    "telemetryname channel channelname signal signalname variable parameter pid name sensor metric key"
)
VALUE_COLUMNS = "telemetryvalue value val reading"
UNIT_COLUMNS = "unit units"


def is_long(table: TextTable) -> bool:
    return bool(_find(table, VALUE_COLUMNS) and _find(table, NAME_COLUMNS))


def read_long(table: TextTable, vocabulary: Vocabulary) -> Log:
    (name,), (value,), unit = (_find(table, keys) for keys in (NAME_COLUMNS, VALUE_COLUMNS, UNIT_COLUMNS))
    cells, clock = read_plain(table, vocabulary, also=[name, value, *unit], ordered=False)
    labels = pc.unique(cells.text[name]).drop_null()
    check_limit(len(labels), MAX_COLUMNS, "channels")
    names = {label: printable(label) for label in labels.to_pylist()}
    wanted = pa.array([label for label in names if vocabulary.wants(names[label])], pa.string())
    channel = pc.index_in(cells.text[name], wanted)
    worded = pa.array([label for label in names if vocabulary.holds_words(names[label])], pa.string())
    in_words = pc.is_in(cells.text[name], worded)
    # Other channels may hold text.
    numbers = cells.only(pc.and_not(pc.is_valid(channel), in_words)).numbers(value)
    positions, words = cells.only(in_words).words(value) if len(worded) else (numbers, [])
    channel_by_time = pc.fill_null(channel, -1).to_numpy()[clock.rows]
    order = np.argsort(channel_by_time, kind="stable")
    edges = np.searchsorted(channel_by_time[order], np.arange(len(wanted) + 1))
    columns = []
    for index, label in enumerate(wanted.to_pylist()):
        moments = order[edges[index] : edges[index + 1]]
        rows = clock.rows[moments]
        units = pc.unique(cells.text[unit[0]].take(rows)).drop_null().to_pylist() if unit else []
        if len(units) > 1:
            raise InputError(f"The channel {names[label]!r} has several units: {listing(units)}. Use one.")
        values, said = (positions, words) if vocabulary.holds_words(names[label]) else (numbers, [])
        columns.append(
            Column(names[label], printable("".join(units)), clock.time[moments], values[rows], said)
        )
    log = log_of(LONG_TABLE, cells, clock, vocabulary)  # such as a lap counter on every row
    others = [column for column in table.names if column not in (name, value, *unit)]
    return replace(log, columns=columns + log.columns, names=[*names.values(), *others])


def _find(table: TextTable, keys: str) -> list[str]:
    names = {key(name): name for name in reversed(table.names)}
    return [names[wanted] for wanted in keys.split() if wanted in names][:1]
