"""Reads Excel workbooks, and the small sheets that people keep by hand: indexes, drills, ratings and groups.

A workbook's worksheets are turned into CSV, both for `reading` and for the sheets here. The command line
reads its sheets with this module, and the coach's page sends an index to an endpoint that does, so both
accept the same files. Every refusal of a sheet names the line and the remedy.
"""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import dateutil.parser

from sports import InputError, TooLargeError
from sports.formats.decoding import (
    MAX_COLUMNS,
    MAX_SAMPLES,
    MAX_UNPACKED_BYTES,
    check_limit,
    decode,
    foreign,
    listing,
    load_library,
    printable,
    truncated,
)
from sports.formats.isolation import run_isolated

_ZIP, _OLE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_PARSE_SECONDS = 30.0  # and five more for each megabyte
_SAMPLED_ROWS = 400
_MINOR_SHARE = 0.2  # a worksheet with less than this share of the largest one's numbers holds notes or totals


class Worksheet(NamedTuple):
    name: str
    content: bytes  # as CSV, with one line for each row from the first
    numbers: int  # how many of its cells begin with a digit


def is_workbook(data: bytes) -> bool:
    return data.startswith((_ZIP, _OLE))


def read_worksheets(data: bytes) -> list[Worksheet]:
    """Return each visible, non-empty worksheet of a workbook, converted to CSV."""
    if data.startswith(_ZIP):
        try:
            parts = zipfile.ZipFile(io.BytesIO(data)).infolist()
        except (zipfile.BadZipFile, ValueError, NotImplementedError):
            raise truncated("it begins as a workbook or zip archive, but cannot be unpacked") from None
        check_limit(sum(part.file_size for part in parts), MAX_UNPACKED_BYTES, "bytes once unpacked")
        if _WORKBOOK_PARTS.isdisjoint(part.filename for part in parts):
            raise foreign("it is a zip archive and not a workbook, so unpack it first")
    worksheets = run_isolated(_parse_workbook, data, _PARSE_SECONDS + 5 * len(data) / 1e6)
    if not worksheets:
        raise InputError("The workbook is empty. Save it again with its table in a visible worksheet.")
    return worksheets


def samples_as_csv(data: bytes) -> tuple[bytes, list[str]]:
    """Return, as CSV, the worksheet that holds a recording's samples, and a note naming any others."""
    largest, *others = sorted(read_worksheets(data), key=lambda worksheet: -worksheet.numbers)
    if rivals := [other.name for other in others if other.numbers > _MINOR_SHARE * largest.numbers]:
        raise InputError(
            f"The workbook has samples in several worksheets: {listing([largest.name, *rivals])}. "
            "Save each recording as a file of its own."
        )
    left_out = listing([other.name for other in others])
    return largest.content, [f"The worksheet {largest.name} was read, and not: {left_out}."] if others else []


def _parse_workbook(data: bytes) -> list[Worksheet]:
    calamine = load_library("python_calamine", "workbooks")
    try:
        workbook = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
    except calamine.PasswordError:
        raise InputError("The workbook is protected by a password. Save a copy without one.") from None
    worksheets, cells = [], 0
    for about in workbook.sheets_metadata:
        if (
            about.typ != calamine.SheetTypeEnum.WorkSheet
            or about.visible != calamine.SheetVisibleEnum.Visible
        ):
            continue
        sheet = workbook.get_sheet_by_name(about.name, load_merged_cells=False)
        if sheet.start is None:
            continue
        cells += sheet.height * sheet.width
        check_limit(sheet.width, MAX_COLUMNS, "columns")
        check_limit(cells, MAX_SAMPLES, "cells")
        text, numbers = io.StringIO(), 0
        writer = csv.writer(text, lineterminator="\n")
        first_rows = islice(sheet.iter_rows(), _SAMPLED_ROWS)
        timestamps = {at for row in first_rows for at, cell in enumerate(row) if isinstance(cell, datetime)}
        for row in sheet.iter_rows():
            written = [_as_text(cell, at in timestamps) for at, cell in enumerate(row)]
            numbers += sum(cell.lstrip("-")[:1].isdigit() for cell in written)
            writer.writerow(written)
        worksheets.append(Worksheet(printable(about.name), text.getvalue().encode(), numbers))
    return worksheets


def _as_text(cell: object, among_timestamps: bool) -> str:
    match cell:
        case float():
            return repr(cell).removesuffix(".0")
        case datetime():
            return cell.isoformat(" ")
        case date() if among_timestamps:  # the library gives a timestamp at midnight as a date
            return f"{cell} 00:00:00"
        case timedelta():
            minutes, seconds = divmod(cell.total_seconds(), 60)
            return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return " ".join(str(getattr(cell, "value", cell)).splitlines())  # an error's value is such as #N/A


Value = TypeVar("Value")

MAX_SHEET_BYTES = 2**25
MAX_SHEET_ROWS = 100_000
_DELIMITERS = ",;\t|"
_MAX_TITLE_ROWS = 50  # above the header
_MISSING = ("", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "?", "na", "n/a", "#n/a", "nan", "null", "unknown")
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff\xad"))
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d{1,2})?", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_YEAR_FIRST = re.compile(r"\d{4}")
_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d\d?)([-./])(\d\d?)\2\d{2,4}")
_ZONE_WITH_OFFSET = re.compile(r"(GMT|UTC)\s*(?=[-+]\d)")  # dateutil would reverse the sign, as POSIX does
# If a text leaves out part of a date, parsing it with each of these defaults gives different results.
_DEFAULT_DATES = (datetime(2000, 1, 1), datetime(2004, 3, 2))  # noqa: DTZ001
_TIME_REMEDY = "write the year first, in the form 2026-12-31T14:30:00Z"
_INDEX_COLUMNS = ("file", "participant", "context", "recorded_at", "rate")


def column_name(text: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", text.casefold()))


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text.replace("\N{MINUS SIGN}", "-")))


def parse_number(text: str) -> float:
    plain = text.replace("\N{MINUS SIGN}", "-")
    if not is_number(plain) or _MAYBE_THOUSANDS.fullmatch(plain) or len(plain) > 100:
        raise InputError(f"{printable(text)!r} is not plainly a number: write it as 1234.5.")
    return float(plain.replace(",", "."))


def parse_time(text: str, day_first: bool | None = None) -> datetime:
    """Parse a time as people and spreadsheets write it. Without an offset it is UTC, as a logger's date is.

    A date such as 03/04/2025 is refused unless `day_first` says which way to read it.
    """
    plain = _ZONE_WITH_OFFSET.sub("", text.strip()[:100])
    orders = [False] if _YEAR_FIRST.match(plain) else [False, True] if day_first is None else [day_first]
    parse = partial(dateutil.parser.parse, plain)
    try:
        with warnings.catch_warnings(action="error"):  # such as for an unknown time zone
            readings = [parse(default=_DEFAULT_DATES[0], dayfirst=order) for order in orders]
            is_whole = readings[0] == parse(default=_DEFAULT_DATES[1], dayfirst=orders[0])
            readings[0].utcoffset()  # raises for an offset of a day or more
    except (ValueError, ArithmeticError, Warning):
        is_whole = False
    if not is_whole:
        raise InputError(f"{printable(text)!r} is not a whole date in a known time zone: {_TIME_REMEDY}.")
    if readings[0] != readings[-1]:
        raise InputError(f"{printable(text)!r} may have its day or its month first: {_TIME_REMEDY}.")
    return readings[0] if readings[0].tzinfo else readings[0].replace(tzinfo=UTC)


@dataclass(frozen=True)
class Row:
    place: str  # the file and line, for messages
    cells: dict[str, str]

    def has(self, column: str) -> bool:
        """Return whether this row's cell in `column` holds a value, and not a blank or a word such as n/a."""
        return self.cells.get(column, "").casefold() not in _MISSING

    def value(self, column: str, parse: Callable[[str], Value]) -> Value:
        if not self.cells.get(column):
            raise InputError(f"{self.place} has no {column}: fill it in, or delete the row.")
        try:
            return parse(self.cells[column])
        except InputError as error:
            raise InputError(f"{self.place}, {column}: {error}") from None


def time_parser(rows: Sequence[Row], column: str) -> Callable[[str], datetime]:
    """Return a parser for a column of dates, which infers from the column whether the day comes first.

    A number over 12 in any row settles the order for all rows with the same separator, unless another row
    contradicts it.
    """
    orders: dict[str, set[bool]] = {}
    for found in filter(None, (_DAY_AND_MONTH.search(row.cells.get(column, "")) for row in rows)):
        first, second = int(found[1]), int(found[3])
        if max(first, second) > 12:
            orders.setdefault(found[2], set()).add(first > second)

    def parse(text: str) -> datetime:
        found = _DAY_AND_MONTH.search(text)
        shown = list(orders.get(found[2], ())) if found else []
        return parse_time(text, shown[0] if len(shown) == 1 else None)

    return parse


def read_sheet(data: bytes, name: str, required: Sequence[str], optional: Sequence[str] = ()) -> list[Row]:
    """Parse a CSV file or a workbook, and return the rows below the header that has the `required` columns.

    `name` identifies the file in error messages.
    """
    if len(data) > MAX_SHEET_BYTES:
        raise TooLargeError(f"{name} is over {MAX_SHEET_BYTES // 2**20} MiB: split it.")
    try:
        if is_workbook(data):
            texts = {f"{name}, {s.name}": s.content.decode() for s in read_worksheets(data)}
        else:
            texts = {name: decode(data)}
    except InputError as error:
        raise type(error)(f"{name} cannot be read as CSV or as a workbook. {error}") from None
    headers = {place: found for place, text in texts.items() if (found := _header(place, text, required))}
    if not headers:
        raise InputError(f"{name} has no header with the columns {', '.join(required)}: add one.")
    if len(headers) > 1:
        raise InputError(f"Several worksheets have those columns ({'; '.join(headers)}): keep one.")
    ((place, (delimiter, position, names)),) = headers.items()
    if twice := [column for column in (*required, *optional) if names.count(column) > 1]:
        raise InputError(f"{place} has two columns called {twice[0]}: rename one.")
    # Strictly, now that the delimiter is known, because a stray quote would swallow the rows after it.
    return _rows(place, islice(_lines(place, texts[place], delimiter, strict=True), position, None), names)


def _header(name: str, text: str, required: Sequence[str]) -> tuple[str, int, list[str]] | None:
    """Return the delimiter, the number of filled lines up to the header, and the header's column names."""
    for delimiter in _DELIMITERS:
        for position, (_, cells) in enumerate(islice(_lines(name, text, delimiter), _MAX_TITLE_ROWS), 1):
            if set(required) <= set(names := [column_name(cell) for cell in cells]):
                return delimiter, position, names
    return None


def _lines(name: str, text: str, delimiter: str, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield line, stripped
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{name}, line {line}, cannot be read ({error}): check its quotes.") from None


def _rows(name: str, lines: Iterator[tuple[int, list[str]]], names: list[str]) -> list[Row]:
    rows: list[Row] = []
    for line, cells in lines:
        place = f"{name}, line {line}"
        if len(rows) >= MAX_SHEET_ROWS:
            raise TooLargeError(f"{name} has over {MAX_SHEET_ROWS:,} rows: split it.")
        if any(cells[len(names) :]):
            raise InputError(f"{place} has more cells than the header: quote any that holds a separator.")
        is_comment = cells[0].startswith("#") and (cells[0][1:2] == " " or not any(cells[1:]))
        if not is_comment and [column_name(cell) for cell in cells] != names:
            # A file's name must match the file exactly.
            named = zip(names, cells, strict=False)
            rows.append(Row(place, {key: cell if key == "file" else _as_seen(cell) for key, cell in named}))
    if not rows:
        raise InputError(f"{name} has no rows under its header: add some.")
    return rows


def _as_seen(cell: str) -> str:
    """Normalise a cell's spaces and remove invisible characters, so that names which look alike are equal."""
    return " ".join(cell.translate(_INVISIBLE).split())


def by_participant(data: bytes, name: str, column: str, parse: Callable[[str], Value]) -> dict[str, Value]:
    """Read one column of a sheet into a dictionary by participant. Conflicting rows raise InputError."""
    column = column_name(column)
    values: dict[str, Value] = {}
    for row in read_sheet(data, name, ["participant", column]):
        if row.has(column):
            who, value = row.value("participant", str), row.value(column, parse)
            if values.setdefault(who, value) != value:
                raise InputError(f"{row.place} gives {who} a second {column}: keep one.")
    return values


class DeclaredColumns:
    """Reads a sheet's columns of conditions and ratings, given the domain as the API describes it."""

    def __init__(self, domain: Mapping[str, Any]) -> None:
        self._specs = domain["conditions"]
        self._conditions = _by_column(domain["conditions"])
        self._ratings = _by_column({name: domain["metrics"][name] for name in domain["ratings"]})
        self.columns = [*self._conditions, *self._ratings]
        self.names = [*domain["ratings"], *domain["conditions"]]

    def conditions(self, row: Row) -> dict[str, str | float]:
        return {
            name: row.value(column, partial(_parse_condition, self._specs[name]["values"]))
            for column, name in self._conditions.items()
            if row.has(column)
        }

    def ratings(self, row: Row) -> dict[str, float]:
        return {name: row.value(key, parse_number) for key, name in self._ratings.items() if row.has(key)}

    def unused_note(self, rows: Sequence[Row], used: Collection[str]) -> list[str]:
        """Return a note that names any other filled columns, so that a misspelt heading is noticed."""
        filled = dict.fromkeys(key for row in rows for key, cell in row.cells.items() if key and cell)
        others = listing([column for column in filled if column not in (*used, *self.columns)])
        return (
            [f"These columns are no condition or rating here, and are left out: {others}."] if others else []
        )


def _by_column(parts: Mapping[str, Any]) -> dict[str, str]:
    """Map each accepted column heading to the name of the condition or rating that it stands for.

    A heading is the name alone, or the name with its declared unit, as in "Fuel (kg)".
    """
    with_unit = {column_name(f"{name} {part['unit']}"): name for name, part in parts.items()}
    return with_unit | {column_name(name): name for name in parts}


def _parse_condition(values: list[str] | None, text: str) -> str | float:
    if values is None:
        return parse_number(text)
    if text.casefold() in map(str.casefold, values):
        return text
    raise InputError(
        f"{printable(text)!r} is not a value of this condition: write one of {', '.join(values)}."
    )


@dataclass(frozen=True)
class IndexEntry:
    """One row of an index sheet: a file to upload, with its participant, context, date and conditions."""

    file: str
    participant: str | None
    context: str | None
    recorded_at: datetime | None
    rate: float | None
    conditions: dict[str, str | float]
    metrics: dict[str, float]


def read_index(
    data: bytes, name: str, declared: DeclaredColumns, stated: Mapping[str, str], *, complete: bool = True
) -> tuple[list[IndexEntry], list[str]]:
    """Parse the index sheet that lists a folder's files. Return its entries, and notes on unused columns.

    `stated` holds a participant or context that the caller gave for every file. If `complete` is false, a row
    may leave either empty, for the caller to fill in.
    """
    required = [column for column in ("file", "participant", "context") if column not in stated]
    rows = read_sheet(data, name, required, [*_INDEX_COLUMNS, *declared.columns])
    parse_recorded_at = time_parser(rows, "recorded_at")

    def placing(row: Row, column: str) -> str | None:
        if column not in stated:
            return row.value(column, str) if complete or row.cells.get(column) else None
        if row.cells.get(column, "") not in ("", stated[column]):
            raise InputError(f"{row.place} names another {column} than the one given: leave that option out.")
        return stated[column]

    def entry(row: Row) -> IndexEntry:
        # A domain's own rating or condition named "rate", such as a stroke rate, keeps its column.
        has_rate = row.has("rate") and "rate" not in declared.columns
        return IndexEntry(
            row.value("file", str),
            placing(row, "participant"),
            placing(row, "context"),
            row.value("recorded_at", parse_recorded_at) if row.has("recorded_at") else None,
            row.value("rate", parse_number) if has_rate else None,
            declared.conditions(row),
            declared.ratings(row),
        )

    return [entry(row) for row in rows], declared.unused_note(rows, _INDEX_COLUMNS)
