"""A table with one column a channel: any that no logger claims, and what the loggers' own build on."""

from collections.abc import Mapping, Sequence

import pyarrow.compute as pc

from sports.errors import InputError
from sports.formats.errors import listing
from sports.formats.log import TABLE, Column, Log
from sports.formats.names import key
from sports.formats.tables.cells import NUMBER, Cells, read_cells
from sports.formats.tables.clock import Clock, read_clock, time_columns
from sports.formats.tables.table import Table
from sports.formats.tables.unchanged import carried_forward, is_written_on_change
from sports.formats.vocabulary import Vocabulary

IDENTITIES = {
    *("vehicle", "vehicleid", "vehiclenumber", "car", "carid", "carnumber"),
    *("driver", "driverid", "drivernumber", "drivername", "participant", "participantid", "athlete"),
}


def read(table: Table, vocabulary: Vocabulary) -> Log:
    return log_of(TABLE, *read_plain(table, vocabulary), vocabulary)


def wanted_columns(table: Table, vocabulary: Vocabulary) -> list[str]:
    return [name for name in table.names if vocabulary.wants(name)]


def read_timed(table: Table, vocabulary: Vocabulary, also: Sequence[str] = ()) -> tuple[Cells, Clock]:
    cells = timed_cells(table, vocabulary, also)
    return cells, read_clock(cells, vocabulary)


def read_plain(
    table: Table, vocabulary: Vocabulary, also: Sequence[str] = (), ordered: bool = True
) -> tuple[Cells, Clock]:
    """As `read_timed`, for a table that may have been put together from several people's data."""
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
    format: str, cells: Cells, clock: Clock, vocabulary: Vocabulary, meanings: Mapping[str, str] | None = None
) -> Log:
    """`meanings` gives our names for the columns whose meaning the format fixes."""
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
    )


def timed_cells(table: Table, vocabulary: Vocabulary, also: Sequence[str]) -> Cells:
    """Those of the time columns, the wanted ones and `also`."""
    times = time_columns(table, vocabulary)
    if not times:
        raise InputError(
            f"No time column was found among: {listing(table.names)}. "
            "State which column holds time, or export the file with one."
        )
    cells = read_cells(table, [*times, *wanted_columns(table, vocabulary), *also])
    if times[0] in cells.plain:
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
    return Cells(table, text)
