"""Splitting a table's rows into cells, a block at a time, so that unwanted columns take no memory."""

import re
from collections.abc import Iterator
from itertools import islice

import pyarrow as pa
import pyarrow.csv

from sports.errors import InputError
from sports.formats.errors import truncated
from sports.formats.limits import MAX_LINE_LENGTH, MAX_ROWS, MAX_SAMPLES, check_limit
from sports.formats.tables.table import Table, is_comment, split_line
from sports.formats.text import open_text

BLOCK_LENGTH = 2**21
LAST_ROWS = 100  # against which the very last is judged
_NUMERIC = re.compile(r"[-+]?[.,]?\d")


def parse_rows(table: Table, columns: list[int]) -> Iterator[list[pa.Array]]:
    """Blocks of the given columns' text, with one row for each line."""
    stream = open_text(table.data)
    rows, previous = 0, ""
    for _ in islice(stream, table.start):
        pass
    while block := stream.read(BLOCK_LENGTH) + stream.readline(MAX_LINE_LENGTH):
        if not block.endswith("\n"):
            _check_last_row(table, (previous + block).split("\n")[-LAST_ROWS:])
            block += "\n"
        lines = block.count("\n")
        check_limit(rows + lines, MAX_ROWS, "rows")
        check_limit((rows + lines) * len(columns), MAX_SAMPLES, "samples in its channels")
        yield _parse_even(table, block, lines, columns) or _parse_ragged(table, block, rows, columns)
        rows, previous = rows + lines, block


def _check_last_row(table: Table, lines: list[str]) -> None:
    check_limit(len(lines[-1]) + 1, MAX_LINE_LENGTH, "characters in a line")
    *before, last = (_cells(table, line) for line in lines)
    shortest = min(filter(None, map(len, before)), default=len(table.names))
    if last and ((len(last) < shortest and not table.uneven) or lines[-1].count('"') % 2):
        raise truncated("its last row stops part way")


def _parse_even(table: Table, block: str, lines: int, columns: list[int]) -> list[pa.Array] | None:
    """The usual case, at native speed and without holding up other threads: every line is a full row."""
    aligned_by_spaces = table.delimiter == " " and (block.startswith(" ") or "  " in block)
    if (
        aligned_by_spaces
        or "\n#" in block
        or len(_cells(table, block[: block.index("\n")])) != len(table.names)
    ):
        return None
    wanted = [f"f{column}" for column in columns]
    try:
        parsed = pyarrow.csv.read_csv(
            pa.py_buffer(block.encode()),
            pyarrow.csv.ReadOptions(autogenerate_column_names=True, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=table.delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                include_columns=wanted,
                column_types=dict.fromkeys(wanted, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowException:
        return None
    return [parsed[name].combine_chunks() for name in wanted] if parsed.num_rows == lines else None


def _parse_ragged(table: Table, block: str, rows_above: int, columns: list[int]) -> list[pa.Array]:
    """Among comments and notes, or where rows leave off their empty last cells."""
    text: list[list[str | None]] = [[] for _ in columns]
    for number, line in enumerate(block.split("\n")[:-1], table.start + rows_above + 1):
        cells = _cells(table, line)
        if len(cells) > len(table.names) and not table.uneven:
            raise InputError(
                f"Line {number} has {len(cells)} cells but the header has {len(table.names)}. Name every "
                "column, and with decimal commas part the cells by semicolons."
            )
        for column, kept in zip(columns, text, strict=True):
            kept.append(cells[column] or None if column < len(cells) else None)
    return [pa.array(kept, pa.string()) for kept in text]


def _cells(table: Table, line: str) -> list[str]:
    """Without padding or remarks past the last column. A comment or a note has none."""
    cells = split_line(line, table.delimiter)
    if not any(map(_NUMERIC.match, cells)) or is_comment(cells):
        return []
    return cells if any(map(_NUMERIC.match, cells[len(table.names) :])) else cells[: len(table.names)]
