"""Finds the table in a text file, and splits its rows into cells.

This is the first step for every text table. It finds the delimiter, header, units and first row. Rows are
then split one block at a time, so that unwanted columns take no memory, and `cells` interprets them.
"""

import csv
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import compress, islice, repeat
from typing import NamedTuple

import pyarrow as pa
import pyarrow.csv

from sports import InputError
from sports.formats.decoding import (
    MAX_COLUMNS,
    MAX_LINE_LENGTH,
    MAX_ROWS,
    MAX_SAMPLES,
    check_limit,
    foreign,
    listing,
    open_text,
    printable,
    truncated,
)
from sports.formats.log import key, unique_names
from sports.signals import is_unit

DELIMITERS = ",;\t| "
BLANK = f"{DELIMITERS}\n"
HEAD_LENGTH = 4 * MAX_LINE_LENGTH
HEAD_LINES = 300  # that are not blank
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's #N/A or #VALUE!
WORD = re.compile(r"[^\W\d_eETZ]")
_LABELLED = re.compile(r"[#\s]*([^:=]{1,60}?)\s*[:=]\s*(.*)")


@dataclass(frozen=True)
class TextTable:
    """The structure of a table in a text file: its delimiter, header, units and first row of data."""

    data: bytes
    delimiter: str
    preamble: list[list[str]]  # the rows above the header
    names: list[str]
    units: list[str]  # one for each name, empty where no row of units gives it
    start: int  # lines above the first row of data
    clock: str | None = None  # the column of time, where the format fixes that
    uneven: bool = False  # a row may stop before the last name, or go on past it

    def field(self, label: str) -> list[str]:
        """Return the cells that follow a label in the rows above the header, or an empty list."""
        for row in self.preamble:
            if key(label) in (keys := [key(cell) for cell in row]):
                return row[keys.index(key(label)) + 1 :]
        return []

    def value(self, label: str) -> str:
        return next(iter(self.field(label)), "")

    def labelled(self) -> list[tuple[str, str]]:
        """Return the possible (label, value) pairs in the rows above the header.

        A pair may be written as "label: value", in adjacent cells, or with the value under its label.
        """
        pairs = []
        rows = [row for row in self.preamble if any(row)]
        for row, below in zip(rows, [*rows[1:], []], strict=False):
            if said := labelled_line(" ".join(row)):
                pairs.append(said)
            if len(row) == len(below) > 2 and all(map(WORD.search, row)):
                pairs += zip(row, below, strict=True)
            pairs.append((row[0], " ".join(row[1:3]).strip()))
        return [(printable(label), printable(value)) for label, value in pairs if label and value]


def labelled_line(line: str) -> tuple[str, str] | None:
    found = _LABELLED.fullmatch(line.strip()[:200])
    return (found[1], found[2]) if found else None


def split_line(line: str, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line.strip(" \n")], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error as error:
        raise foreign(f"it is not a table ({error})") from None
    return [cell.strip() for cell in cells]


def head_lines(data: bytes) -> dict[int, str]:
    """Return the file's first non-blank lines, keyed by their line index."""
    head = open_text(data).read(HEAD_LENGTH)
    if "\0" in head.rstrip("\0"):
        raise foreign("it is not text")
    lines = head.split("\n")
    return dict(islice(compress(enumerate(lines), map(str.strip, lines, repeat(BLANK))), HEAD_LINES))


def is_comment(row: list[str]) -> bool:
    return bool(row) and _COMMENT.match(row[0]) is not None


_NUMERIC_ROW = f"0123456789.-{DELIMITERS}"
_UNIT_APART = re.compile(r" (?=[\[(])")
_NUMBER = re.compile(r"[-+]?[.,]?\d[-+\d.,:/eETZ ]*")


class _Header(NamedTuple):
    names_channels: bool
    rows_below: float
    known: int
    uncommented: bool
    width: int
    line: int
    delimiter: str
    names: list[str]


def find_table(data: bytes, channel_of: Callable[[str], str | None]) -> TextTable:
    """Find a text file's delimiter, header, units and first row of data, or raise InputError.

    Every delimiter is tried. The header is the row that names known channels and has the most data under it.
    """
    lines = head_lines(data)
    header = max(_with_rows_below(list(_headers(lines, channel_of)), lines), key=_merit, default=None)
    if header is None:
        raise foreign("it has no row of column names")
    check_limit(len(header.names), MAX_COLUMNS, "columns")
    rows: dict[int, list[str]] = {}
    for start, line in lines.items():
        rows[start] = split_line(line, header.delimiter)
        if start > header.line and _is_data(rows[start]):
            break
    else:
        raise (truncated if header.names_channels else foreign)("it has no rows of numbers under a header")
    if not header.known:
        raise InputError(
            f"The file is in no format that is read here, and none of its columns is recognised: "
            f"{listing(header.names)}. State which columns hold time and the domain's channels."
        )
    if header.delimiter == " " and len(rows[start]) != len(header.names):
        raise foreign("its columns are parted by spaces, and its names do not match them one for one")
    units = max((row for at, row in rows.items() if header.line < at < start), key=_count_units, default=[])
    units = [printable(cell).strip("[]()") for cell in units] if _count_units(units) else []
    preamble, width = [row for at, row in rows.items() if at < header.line], len(header.names)
    return TextTable(data, header.delimiter, preamble, header.names, (units + [""] * width)[:width], start)


def _merit(header: _Header) -> tuple[float, ...]:
    return header.names_channels, header.rows_below, header.known, header.uncommented, header.width


def _headers(lines: dict[int, str], channel_of: Callable[[str], str | None]) -> Iterator[_Header]:
    worded: dict[str, int] = {}  # without the repeats of a header
    for at, line in lines.items():
        if not worded or (line.strip(_NUMERIC_ROW) and WORD.search(line)):
            worded.setdefault(line, at)
    for delimiter in DELIMITERS:
        for line, at in worded.items():
            # A table that is read at a stated rate may have one column. It then has no delimiter.
            is_lone = delimiter == ";" and at == min(lines) and channel_of(line) not in (None, "time")
            if delimiter not in line and not is_lone:
                continue
            text = _UNIT_APART.sub("", line) if delimiter == " " else line
            row = split_line(text.lstrip("#"), delimiter)[: MAX_COLUMNS + 1]
            while row and not row[-1]:
                row.pop()
            if (
                len(row) < 2 - is_lone
                or sum(_NUMBER.fullmatch(cell) is not None for cell in row) > len(row) / 2
            ):
                continue
            names = unique_names(_plain_name(cell) for cell in row)
            known = len({channel_of(name) for name in names} - {None})
            # Spaces also part the words of a title or a name, so they count only where nothing else does.
            parted = delimiter != " "
            yield _Header(
                known > 1 and parted, 0, known, line[0] != "#", len(row) * parted, at, delimiter, names
            )


def _with_rows_below(headers: list[_Header], lines: dict[int, str]) -> list[_Header]:
    """Count the data rows under each candidate header, up to the next candidate.

    This keeps a small table of laps or settings above the samples from being chosen.
    """
    rivals = [header for header in headers if header.names_channels]
    if len(rivals) < 2:
        return headers
    numbered = [at for at, line in lines.items() if _is_data(split_line(line, rivals[-1].delimiter))]
    counted = []
    for header in rivals:
        below = [at for at in numbered if at > header.line]
        later = [
            r.line for r in rivals if below and r.line >= below[0] and r.uncommented and r.line not in below
        ]
        goes_on = not later and bool(below) and len(lines) == HEAD_LINES
        count = sum(at < min(later) for at in below) if later else len(below)
        counted.append(header._replace(rows_below=math.inf if goes_on else count))
    return counted


def _plain_name(cell: str) -> str:
    """Rewrite RaceCapture's heading `"Speed"|"MPH"|0|150|10` as `Speed [MPH]`. Others are unchanged."""
    name, *rest = cell.replace('"', "").split("|")
    if len(rest) < 2 or not _NUMBER.fullmatch(rest[-1]):
        return cell
    return f"{name} [{rest[0]}]" if rest[0] else name


def _is_data(row: list[str]) -> bool:
    return any(map(_NUMBER.fullmatch, row)) and not is_comment(row) and not _count_units(row[:1])


def _count_units(row: list[str]) -> int:
    return sum(is_unit(cell.strip("[]()")) and not _NUMBER.fullmatch(cell) for cell in row)


BLOCK_LENGTH = 2**21
LAST_ROWS = 100  # against which the very last is judged
_NUMERIC = re.compile(r"[-+]?[.,]?\d")


def parse_rows(table: TextTable, columns: list[int]) -> Iterator[list[pa.Array]]:
    """Yield the text of the given columns in blocks, with one row for each line of the file."""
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


def _check_last_row(table: TextTable, lines: list[str]) -> None:
    *before, last = (_cells(table, line) for line in lines)
    shortest = min(filter(None, map(len, before)), default=len(table.names))
    if last and ((len(last) < shortest and not table.uneven) or lines[-1].count('"') % 2):
        raise truncated("its last row stops part way")


def _parse_even(table: TextTable, block: str, lines: int, columns: list[int]) -> list[pa.Array] | None:
    """Parse a block with pyarrow, which is fast, if every line is a full row. Otherwise return None."""
    aligned_by_spaces = table.delimiter == " " and (block.startswith(" ") or "  " in block)
    if (
        aligned_by_spaces
        or ("#" in block and "\n#" in block)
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


def _parse_ragged(table: TextTable, block: str, rows_above: int, columns: list[int]) -> list[pa.Array]:
    """Parse a block line by line, which allows for comments, notes and rows that omit their last cells."""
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


def _cells(table: TextTable, line: str) -> list[str]:
    """Split a line into cells, dropping text past the last column. A comment or a note gives an
    empty list.
    """
    cells = split_line(line, table.delimiter)
    if not any(map(_NUMERIC.match, cells)) or is_comment(cells):
        return []
    return cells if any(map(_NUMERIC.match, cells[len(table.names) :])) else cells[: len(table.names)]
