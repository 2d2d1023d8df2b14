"""A table with one row for each channel and moment, in any order."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sports.errors import InputError
from sports.formats.errors import listing, printable
from sports.formats.limits import MAX_COLUMNS, check_limit
from sports.formats.log import LONG_TABLE, Column, Log
from sports.formats.names import key
from sports.formats.tables import wide
from sports.formats.tables.table import Table
from sports.formats.vocabulary import Vocabulary

NAME_COLUMNS = (
    "telemetryname channel channelname signal signalname variable parameter pid name sensor metric key"
)
VALUE_COLUMNS = "telemetryvalue value val reading"
UNIT_COLUMNS = "unit units"


def matches(table: Table) -> bool:
    return bool(_find(table, NAME_COLUMNS) and _find(table, VALUE_COLUMNS))


def read(table: Table, vocabulary: Vocabulary) -> Log:
    (name,), (value,), unit = (_find(table, keys) for keys in (NAME_COLUMNS, VALUE_COLUMNS, UNIT_COLUMNS))
    cells, clock = wide.read_plain(table, vocabulary, also=[name, value, *unit], ordered=False)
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
    log = wide.log_of(LONG_TABLE, cells, clock, vocabulary)  # such as a lap counter on every row
    others = [column for column in table.names if column not in (name, value, *unit)]
    return replace(log, columns=columns + log.columns, names=[*names.values(), *others])


def _find(table: Table, keys: str) -> list[str]:
    return [name for wanted in keys.split() for name in table.names if key(name) == wanted][:1]
