"""The small tables that people keep in a spreadsheet: index.csv, drill results, ratings and groups."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TypeVar

import typer

from subskill_client import UsageError

Value = TypeVar("Value")

_DELIMITERS = ",;\t|"
_MAX_BYTES = 2**25
_HEAD_ROWS = 50  # of titles and notes above the header
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d{1,2})?", re.IGNORECASE)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Row:
    place: str
    cells: dict[str, str]

    def value(self, column: str, parse: Callable[[str], Value]) -> Value:
        if not self.cells.get(column):
            raise UsageError(f"{self.place} has no {column}: fill it in, or delete the row.")
        try:
            return parse(self.cells[column])
        except typer.BadParameter as error:
            raise UsageError(f"{self.place}, {column}: {error.message}") from None


def column_name(text: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", text.casefold()))


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text.replace("\N{MINUS SIGN}", "-")))


def parse_number(text: str) -> float:
    plain = text.replace("\N{MINUS SIGN}", "-")
    if not is_number(plain) or _GROUPED.fullmatch(plain):
        raise typer.BadParameter(f"{text!r} is not plainly a number: write it as 1234.5.")
    return float(plain.replace(",", "."))


def read_text(path: Path) -> str:
    from sports.errors import InputError
    from sports.formats.decoding import decode  # loads an encoding detector, which most commands do without

    if path.stat().st_size > _MAX_BYTES:
        raise UsageError(f"{path} is over {_MAX_BYTES // 2**20} MiB: split it.")
    try:
        return decode(path.read_bytes())
    except InputError:
        raise UsageError(f"{path} is not text: save a sheet as CSV, and a spec as JSON.") from None


def read_sheet(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> list[Row]:
    """The rows under the first one that names the `required` columns."""
    text = read_text(path)
    for delimiter in _DELIMITERS:
        for position, (_, cells) in enumerate(islice(_lines(path, text, delimiter), _HEAD_ROWS), 1):
            if set(required) <= set(names := [column_name(cell) for cell in cells]):
                # Strictly, now that the delimiter is known: a stray quote would swallow the rows after it.
                body = islice(_lines(path, text, delimiter, strict=True), position, None)
                return _rows(path, body, names, [*required, *optional])
    raise UsageError(f"{path} has no header with the columns {', '.join(required)}: add one.")


def _lines(path: Path, text: str, delimiter: str, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield line, stripped
            line = reader.line_num + 1
    except csv.Error as error:
        raise UsageError(f"{path}, line {line}, cannot be read ({error}): check its quotes.") from None


def _rows(path: Path, lines: Iterator[tuple[int, list[str]]], names: list[str], used: list[str]) -> list[Row]:
    if twice := [name for name in used if names.count(name) > 1]:
        raise UsageError(f"{path} has two columns called {twice[0]}: rename one.")
    rows = []
    for line, cells in lines:
        place = f"{path}, line {line}"
        if any(cells[len(names) :]):
            raise UsageError(f"{place} has more cells than the header: quote any that holds a separator.")
        is_comment = cells[0].startswith("#") and (cells[0][1:2] == " " or not any(cells[1:]))
        if not is_comment and [column_name(cell) for cell in cells] != names:
            rows.append(Row(place, dict(zip(names, cells, strict=False))))
    if not rows:
        raise UsageError(f"{path} has no rows under its header: add some.")
    return rows


def by_participant(path: Path, column: str, parse: Callable[[str], Value]) -> dict[str, Value]:
    """One value for each participant who has one. They may be listed again, but not with another."""
    column = column_name(column)
    values: dict[str, Value] = {}
    for row in read_sheet(path, ["participant", column]):
        if row.cells.get(column):
            who, value = row.value("participant", str), row.value(column, parse)
            if values.setdefault(who, value) != value:
                raise UsageError(f"{row.place} gives {who} a second {column}: keep one.")
    return values
