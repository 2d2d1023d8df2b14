"""A table in a text file, and the lines above it."""

import csv
import io
import re
from dataclasses import dataclass
from itertools import islice

from sports.formats.errors import foreign, printable
from sports.formats.limits import MAX_LINE_LENGTH, check_limit
from sports.formats.names import key
from sports.formats.text import open_text

DELIMITERS = ",;\t| "
BLANK = f"{DELIMITERS}\n"
HEAD_LENGTH = 4 * MAX_LINE_LENGTH
HEAD_LINES = 300  # that are not blank
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's #N/A or #VALUE!
WORD = re.compile(r"[^\W\d_eETZ]")
_LABELLED = re.compile(r"[#\s]*([^:=]{1,60}?)\s*[:=]\s*(.*)")


@dataclass(frozen=True)
class Table:
    data: bytes
    delimiter: str
    preamble: list[list[str]]  # the rows above the header
    names: list[str]
    units: list[str]  # one for each name, empty where no row of units gives it
    start: int  # lines above the first row of data
    clock: str | None = None  # the column of time, where the format fixes that
    uneven: bool = False  # a row may stop before the last name, or go on past it

    def field(self, label: str) -> list[str]:
        """The cells that follow a label in the preamble."""
        for row in self.preamble:
            if key(label) in (keys := [key(cell) for cell in row]):
                return row[keys.index(key(label)) + 1 :]
        return []

    def value(self, label: str) -> str:
        return next(iter(self.field(label)), "")

    def labelled(self) -> list[tuple[str, str]]:
        """What the preamble may say: "label: value", a value beside its label, or one in a small table."""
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
    """The first lines that are not blank, by how many lie above each."""
    head = open_text(data).read(HEAD_LENGTH)
    if "\0" in head.rstrip("\0"):
        raise foreign("it is not text")
    numbered = enumerate(io.StringIO(head))
    lines = dict(islice(((at, line.rstrip("\n")) for at, line in numbered if line.strip(BLANK)), HEAD_LINES))
    check_limit(max(map(len, lines.values()), default=0), MAX_LINE_LENGTH, "characters in a line")
    return lines


def is_comment(row: list[str]) -> bool:
    return bool(row) and _COMMENT.match(row[0]) is not None
