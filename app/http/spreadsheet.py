"""CSV in which users' text stays text."""

import csv
import io
from collections.abc import Iterable, Sequence
from datetime import datetime

from app.http.responses import render

_FORMULA_STARTS = ("=", "+", "-", "@")


def to_csv(heads: Sequence[str], rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    # Quoted, or a spreadsheet that splits at semicolons would find a formula in the middle of a name.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(heads)
    writer.writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode()


def _cell(value: object) -> object:
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return f"'{value}"  # or a spreadsheet would run it
    if isinstance(value, datetime | bool):
        return render(value).decode().strip('"')
    return value
