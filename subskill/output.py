"""Prints text, tables, numbers and progress bars for every command.

Results go to standard output. Progress and errors go to standard error.
"""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import orjson
from rich import box, progress
from rich.cells import cell_len
from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table

from subskill_client.answers import Estimate, Job
from subskill_client.arrays import Json

_MISSING = "-"

_PIPED_WIDTH = 140
_GUTTER = 2
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def _console(*, stderr: bool = False) -> Console:
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _PIPED_WIDTH
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def _printable(text: str) -> str:
    """Replace control characters, and characters that the locale cannot encode, with question marks.

    This stops a user's text from moving the cursor, recolouring the terminal or crashing the command.
    """
    encoding = sys.stdout.encoding
    return _CONTROLS.sub("?", text).encode(encoding, "replace").decode(encoding)


def say(*lines: str, style: str | None = None, stderr: bool = False) -> None:
    for line in lines:
        _console(stderr=stderr).print(_printable(line), style=style, soft_wrap=True)


def heading(text: str) -> None:
    say("", text, style="bold")


def _printable_cells(rows: Iterable[Sequence[object]]) -> list[list[str]]:
    return [["" if cell is None else _printable(str(cell)) for cell in row] for row in rows]


def table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table, leaving out any column that is empty in every row."""
    cells = _printable_cells(rows)
    kept = [index for index in range(len(heads)) if any(row[index] for row in cells)]
    columns = (Column(_printable(heads[index]), overflow="fold") for index in kept)
    drawn = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True)
    for row in cells:
        drawn.add_row(*(row[index] for index in kept))
    if cells:
        _console().print(Padding(drawn, (1, 0), expand=False))


def figures(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table of numbers without wrapping any cell.

    If the table is wider than the terminal, it is split into several tables that each repeat the first
    column.
    """
    cells = _printable_cells(rows)
    filled = [index for index in range(1, len(heads)) if any(row[index] for row in cells)]
    widths = [_GUTTER + max(map(cell_len, column)) for column in zip(heads, *cells, strict=True)]
    parts: list[list[int]] = []
    for index in filled:
        if not parts or sum(widths[each] for each in (*parts[-1], index)) >= _console().width:
            parts.append([0])
        parts[-1].append(index)
    for part in parts:
        table([heads[index] for index in part], ([row[index] for index in part] for row in cells))


def markdown(text: str) -> None:
    """Print the paragraphs and tables of a Markdown text.

    No other markup is interpreted, so users' names are printed as they are.
    """
    for block in text.strip().split("\n\n"):
        if block.startswith("|"):
            heads, _, *rows = (line.strip("| ").split(" | ") for line in block.splitlines())
            figures(heads, rows)
        else:
            say(block)


def print_json(value: object) -> None:
    """Print `value` as one line of UTF-8 JSON, whatever the locale."""
    sys.stdout.buffer.write(orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY) + b"\n")


def number(value: float | None, decimals: int = 0) -> str:
    return _MISSING if value is None else f"{value:z.{decimals}f}"


def interval(estimate: Estimate | None) -> str:
    return Unit().interval(estimate, 0)


@dataclass(frozen=True)
class Unit:
    """Formats values in a display unit, such as km/h, by multiplying the stored value by `factor`."""

    unit: str = ""
    factor: float = 1

    @classmethod
    def shown_for(cls, spec: Json, unit: str) -> "Unit":
        """Return the display unit that the domain's spec chooses for values stored in `unit`."""
        shown = spec["display"]["units"].get(unit)
        return cls(shown["unit"], shown["factor"]) if shown else cls(unit)

    def number(self, value: float | None, decimals: int) -> str:
        return number(value and value * self.factor, decimals)

    def amount(self, value: float, decimals: int) -> str:
        return f"{self.number(value, decimals)} {self.unit}".rstrip()

    def interval(self, estimate: Estimate | None, decimals: int) -> str:
        if estimate is None:
            return _MISSING
        low, high = self.number(estimate["low"], decimals), self.number(estimate["high"], decimals)
        return f"{self.amount(estimate['value'], decimals)} ({low} to {high})"


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 lap" or "3 laps"."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float, str], None]]:
    """Show a progress bar, and yield a function that sets its completed fraction and status text."""
    columns = (
        progress.TextColumn(_printable(label).replace("{", "{{").replace("}", "}}"), markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
    )
    with progress.Progress(*columns, console=_console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task("", total=1)
        yield lambda share, status: bar.update(task, completed=share, description=_printable(status))
        bar.update(task, completed=1, description="")


@contextmanager
def job_bar(label: str) -> Iterator[Callable[[Job], None]]:
    """Show a progress bar, and yield a function that updates it from a job's state."""
    with progress_bar(label) as show:
        yield lambda job: show(job["progress"], "waiting for a worker" if job["state"] == "queued" else "")
