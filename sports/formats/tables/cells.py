"""The cells of a table's wanted columns, and their reading as numbers."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sports.errors import InputError
from sports.formats.errors import printable
from sports.formats.tables.rows import parse_rows
from sports.formats.tables.table import Table
from sports.trial import Array

MISSING = r"(?i)^(|-+|\?|-?nan(\(ind\))?|na|n/a|null|none|nat|[-+]?inf(inity)?|#.*)$"
TRUE, FALSE = r"(?i)^(true|on|yes)$", r"(?i)^(false|off|no)$"
MAX_LABELS = 100
NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
# 1,234 may be a thousand or a fraction. 0,234 and 1,23 and 1.234,5 can only have a decimal comma.
DECIMAL = r"^[-+]?(0?|\d{{4,}}|.*{other}\d{{3}}){mark}\d|{mark}(\d{{1,2}}|\d{{4,}})([eE].*)?$"


@dataclass(frozen=True)
class Cells:
    """Text by column name, null where a cell is empty, one row for each line from the table's start."""

    table: Table
    text: dict[str, pa.ChunkedArray]

    @cached_property
    def plain(self) -> dict[str, Array]:
        """The columns that hold nothing but numbers as programs write them, which is the usual case."""
        return {name: values for name, text in self.text.items() if (values := _cast(text)) is not None}

    def numbers(self, name: str) -> Array:
        text = self.text[name]
        grouping = "," if self._decimal_mark(name) == "." else "."
        if grouping == "," and name in self.plain:
            return self.plain[name]
        for pattern, replacement in (
            (TRUE, "1"),
            (FALSE, "0"),
            ("\N{MINUS SIGN}", "-"),
            (r"[ '\x{a0}\x{202f}\x{2019}](\d{3})", r"\1"),
            (r"\s*%$", ""),
        ):
            text = pc.replace_substring_regex(text, pattern, replacement)
        text = pc.replace_substring_regex(text, rf"\{grouping}(\d{{3}})\b", r"\1")
        if grouping == ".":
            text = pc.replace_substring(text, ",", ".")
        self.require(name, pc.match_substring_regex(text, NUMBER), "a number")
        return floats(text)

    def is_numeric(self, name: str) -> bool:
        """False for a column of words or clock times, whatever its name suggests."""
        return name in self.plain or holds(self.text[name], rf"^\PL?[.,]?\d[^:]*$|{TRUE}|{FALSE}")

    def words(self, name: str) -> tuple[Array, list[str]]:
        """Each row's position among the column's different words, and those words."""
        labels = pc.unique(self.text[name]).drop_null()[:MAX_LABELS]
        return floats(pc.index_in(self.text[name], labels)), list(map(printable, labels.to_pylist()))

    def only(self, rows: pa.ChunkedArray) -> "Cells":
        """With all other rows emptied."""
        return Cells(self.table, {name: pc.if_else(rows, text, None) for name, text in self.text.items()})

    def require(self, name: str, valid: pa.ChunkedArray, expected: str) -> None:
        if (row := pc.index(valid, False).as_py()) >= 0:
            raise InputError(
                f"Line {self.line(row)} has {printable(self.text[name][row].as_py(), 40)!r} in the column "
                f"{name!r}, which is not {expected}. Correct it or leave the cell empty."
            )

    def line(self, row: int) -> int:
        return self.table.start + row + 1

    def _decimal_mark(self, name: str) -> str:
        """The mark that the column shows for certain, else the one that all other columns show."""
        if not self._has_commas:
            return "."
        text = self.text[name]
        mark = (_certain_mark(text) or self._common_mark) if holds(text, "[.,]") else "."
        if mark is None and holds(text, ","):
            raise InputError(
                f"In the column {name!r} a comma may mark either decimals or thousands. "
                "Save the file with decimal points and no thousands separators."
            )
        return mark or "."

    @cached_property
    def _has_commas(self) -> bool:
        return any(holds(text, ",") for name, text in self.text.items() if name not in self.plain)

    @cached_property
    def _common_mark(self) -> str | None:
        marks = set(map(_certain_mark, self.text.values())) - {None}
        return marks.pop() if len(marks) == 1 else None


def _certain_mark(text: pa.ChunkedArray) -> str | None:
    for mark, other in (".,", ",."):
        if holds(text, DECIMAL.format(mark=re.escape(mark), other=re.escape(other))):
            return mark
    return None


def holds(text: pa.ChunkedArray, pattern: str) -> bool:
    return any(pc.any(pc.match_substring_regex(chunk, pattern)).as_py() for chunk in text.chunks)


def floats(values: pa.ChunkedArray) -> Array:
    return np.asarray(pc.cast(values, pa.float64(), safe=False).to_numpy(), dtype=np.float64)


def _cast(text: pa.Array | pa.ChunkedArray) -> Array | None:
    try:
        pc.cast(text[:100], pa.float64())  # a cast that fails is slow, so a column of words should fail early
        values = pc.cast(text, pa.float64())
    except pa.ArrowInvalid:
        return None
    numbers = np.asarray(values.to_numpy(zero_copy_only=False), dtype=np.float64)
    return numbers if np.isfinite(numbers).sum() == len(text) - text.null_count else None


def _tidied(cells: pa.Array) -> pa.Array:
    if _cast(cells) is not None:
        return cells
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.match_substring_regex(cells, MISSING), None, cells)


def read_cells(table: Table, names: list[str]) -> Cells:
    names = list(dict.fromkeys(names))
    chunks: dict[str, list[pa.Array]] = {name: [] for name in names}
    for block in parse_rows(table, [table.names.index(name) for name in names]):
        for name, cells in zip(names, block, strict=True):
            chunks[name].append(_tidied(cells))
    return Cells(table, {name: pa.chunked_array(chunks[name], pa.string()) for name in names})
