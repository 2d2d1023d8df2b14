"""What the text formats share: a few header rows, then a row of numbers for each frame."""

import re
from dataclasses import dataclass

import numpy as np

from sports.errors import InputError
from sports.formats.decoding import MAX_COLUMNS, check_limit, open_text, printable, truncated
from sports.formats.tables.cells import read_cells
from sports.formats.tables.table import HEAD_LENGTH, HEAD_LINES, Table, split_line
from sports.trial import Array

_NUMBER = re.compile(r"[-+]?[.,]?\d")


@dataclass(frozen=True)
class Sheet:
    data: bytes
    delimiter: str
    head: list[list[str]]  # the first rows, as cells

    @classmethod
    def of(cls, data: bytes, label: str) -> "Sheet":
        """`label` is a header cell that the delimiter follows."""
        text = open_text(data).read(HEAD_LENGTH)
        match = re.search(rf'(?i){label}"? *([\t,;]| )', text)
        if match is None:
            raise truncated(f"its header has no {label}")
        return cls(data, match[1], [split_line(line, match[1]) for line in text.split("\n")[:HEAD_LINES]])

    def find(self, label: str) -> int:
        """The first row that holds a cell."""
        for index, row in enumerate(self.head):
            if label.casefold() in map(str.casefold, row):
                return index
        raise truncated(f"its header has no {label}")

    def first_frame(self, after: int) -> int:
        for index in range(after + 1, len(self.head)):
            if self.head[index] and any(map(_NUMBER.match, self.head[index][:3])):
                return index
        raise truncated("it has a header but no frames")

    def numbers(self, start: int, width: int, positions: list[int], uneven: bool = False) -> Array:
        """The columns at `positions` of every row from `start` on that holds anything."""
        check_limit(width, MAX_COLUMNS, "columns")
        names = [f"number {position + 1}" for position in range(width)]
        wanted = [names[position] for position in positions]
        cells = read_cells(
            Table(self.data, self.delimiter, [], names, [""] * width, start, uneven=uneven), wanted
        )
        values = np.column_stack([cells.numbers(name) for name in wanted])
        return np.asarray(values[~np.isnan(values).all(axis=1)])


def header_number(text: str, label: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise InputError(
            f"The header gives {printable(text, 40)!r} as {label}, which is not a number. Correct it."
        ) from None
