"""The log that a format's reader returns: columns under the file's own names and units, and its date.

`recognition` turns a log into a recording, whose channels have the domain's names and units.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

import dateutil.parser

from sports.formats.decoding import printable
from sports.layout import StartLine
from sports.recording import Statements
from sports.trial import Array, RecognisedColumn

JSON = "JSON"
TABLE = "table"
LONG_TABLE = "long table"
FRAMES = "frames"  # the unit of a clock that numbers the samples


@dataclass(frozen=True)
class Column:
    name: str
    unit: str  # empty where the file states none
    time: Array  # seconds from the start of the file, never falling
    values: Array  # NaN where missing
    labels: Sequence[str] = ()  # of a column of words: the values are positions among these
    meaning: str = ""  # our name for it, where the format fixes that


@dataclass(frozen=True)
class Log(Statements):
    format: str
    columns: list[Column]  # only those that the vocabulary wants
    names: list[str]  # of all that the file holds
    clock: RecognisedColumn | None = None  # the column that gave the time
    header: list[tuple[str, str]] = field(default_factory=list)  # what it says under each label


def unique_names(names: Iterable[str]) -> list[str]:
    """A repeated name is numbered, so that a caller can state which is meant."""
    seen: Counter[str] = Counter()
    unique = []
    for name in map(printable, names):
        seen[name] += 1
        unique.append(f"{name} #{seen[name]}" if name and seen[name] > 1 else name)
    return unique


def place(latitude: float, longitude: float) -> StartLine | None:
    """None for coordinates that are not on Earth."""
    on_earth = abs(latitude) <= 90 and abs(longitude) <= 180
    return StartLine(latitude=latitude, longitude=longitude) if on_earth else None


YEARS = range(1998, 2097)  # outside these, a logger's clock was never set


def parse_date(text: str, day_first: bool | None = None) -> datetime | None:
    """None for no date, and for one such as 03/04/2025 in a format that leaves the order open."""
    orders = [True, False] if day_first is None else [day_first]
    if re.match(r"\s*\d{4}", text):
        orders = [False]
    try:
        dates = {
            dateutil.parser.parse(text[:80], default=datetime.min, dayfirst=order, ignoretz=True)  # noqa: DTZ901
            for order in orders
        }
    except (ValueError, ArithmeticError):
        return None
    date = dates.pop()
    return None if dates or date.year not in YEARS else date.replace(tzinfo=UTC)


def from_unix(seconds: float) -> datetime | None:
    first, last = (datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in (YEARS.start, YEARS.stop))
    return datetime.fromtimestamp(seconds, UTC) if first <= seconds < last else None
