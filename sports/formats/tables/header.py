"""Finding the table in a text file: its delimiter, header, units and first row."""

import math
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from sports.errors import InputError
from sports.formats.errors import foreign, listing, printable, truncated
from sports.formats.limits import MAX_COLUMNS, check_limit
from sports.formats.log import unique_names
from sports.formats.tables.table import (
    DELIMITERS,
    HEAD_LINES,
    WORD,
    Table,
    head_lines,
    is_comment,
    split_line,
)
from sports.units import is_unit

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


def find_table(data: bytes, channel_of: Callable[[str], str | None]) -> Table:
    """The header is the row that names channels above the most rows of numbers, under any delimiter."""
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
    return Table(data, header.delimiter, preamble, header.names, (units + [""] * width)[:width], start)


def _merit(header: _Header) -> tuple[float, ...]:
    return header.names_channels, header.rows_below, header.known, header.uncommented, header.width


def _headers(lines: dict[int, str], channel_of: Callable[[str], str | None]) -> Iterator[_Header]:
    worded: dict[str, int] = {}  # without the repeats of a header
    for at, line in lines.items():
        if not worded or WORD.search(line):
            worded.setdefault(line, at)
    for delimiter in DELIMITERS:
        for line, at in worded.items():
            if delimiter not in line:
                continue
            text = _UNIT_APART.sub("", line) if delimiter == " " else line
            row = split_line(text.lstrip("#"), delimiter)[: MAX_COLUMNS + 1]
            while row and not row[-1]:
                row.pop()
            if len(row) < 2 or sum(_NUMBER.fullmatch(cell) is not None for cell in row) > len(row) / 2:
                continue
            names = unique_names(_plain_name(cell) for cell in row)
            known = len({channel_of(name) for name in names} - {None})
            # Spaces also part the words of a title or a name, so they count only where nothing else does.
            parted = delimiter != " "
            yield _Header(
                known > 1 and parted, 0, known, line[0] != "#", len(row) * parted, at, delimiter, names
            )


def _with_rows_below(headers: list[_Header], lines: dict[int, str]) -> list[_Header]:
    """A table of laps or settings may stand above the samples. It ends where another header begins."""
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
    """RaceCapture's `"Speed"|"MPH"|0|150|10` is a name, a unit, a range and a rate."""
    name, *rest = cell.replace('"', "").split("|")
    if len(rest) < 2 or not _NUMBER.fullmatch(rest[-1]):
        return cell
    return f"{name} [{rest[0]}]" if rest[0] else name


def _is_data(row: list[str]) -> bool:
    return any(map(_NUMBER.fullmatch, row)) and not is_comment(row) and not _count_units(row[:1])


def _count_units(row: list[str]) -> int:
    return sum(is_unit(cell.strip("[]()")) and not _NUMBER.fullmatch(cell) for cell in row)
