"""Turns the worksheets of an Excel or OpenDocument workbook into CSV, for the readers of tables and sheets.

python-calamine parses the workbook. It is native code that holds a whole worksheet in memory, so it runs in a
process of its own.
"""

import csv
import io
import zipfile
from datetime import date, datetime, timedelta
from itertools import islice
from typing import NamedTuple

from sports.errors import InputError
from sports.formats.decoding import (
    MAX_COLUMNS,
    MAX_SAMPLES,
    MAX_UNPACKED_BYTES,
    check_limit,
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
    """Return the visible worksheets that hold anything."""
    if data.startswith(_ZIP):
        try:
            parts = zipfile.ZipFile(io.BytesIO(data)).infolist()
        except (zipfile.BadZipFile, ValueError, NotImplementedError):
            raise truncated("it begins as a workbook or zip archive, but cannot be unpacked") from None
        check_limit(sum(part.file_size for part in parts), MAX_UNPACKED_BYTES, "bytes once unpacked")
        if _WORKBOOK_PARTS.isdisjoint(part.filename for part in parts):
            raise foreign("it is a zip archive and not a workbook, so unpack it first")
    worksheets = run_isolated(_parse, data, _PARSE_SECONDS + 5 * len(data) / 1e6)
    if not worksheets:
        raise InputError("The workbook is empty. Save it again with its table in a visible worksheet.")
    return worksheets


def samples_as_csv(data: bytes) -> tuple[bytes, list[str]]:
    """Return the worksheet that holds a recording's samples, and a note on any that were left out."""
    largest, *others = sorted(read_worksheets(data), key=lambda worksheet: -worksheet.numbers)
    if rivals := [other.name for other in others if other.numbers > _MINOR_SHARE * largest.numbers]:
        raise InputError(
            f"The workbook has samples in several worksheets: {listing([largest.name, *rivals])}. "
            "Save each recording as a file of its own."
        )
    left_out = listing([other.name for other in others])
    return largest.content, [f"The worksheet {largest.name} was read, and not: {left_out}."] if others else []


def _parse(data: bytes) -> list[Worksheet]:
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
