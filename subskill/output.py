"""Printing. Results go to standard output, and progress and errors to standard error."""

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


def _inert(text: str) -> str:
    """A name must not be able to move the cursor or recolour the terminal."""
    encoding = sys.stdout.encoding  # and a letter that the locale lacks must not end the command
    return _CONTROLS.sub("?", text).encode(encoding, "replace").decode(encoding)


def say(*lines: str, style: str | None = None, stderr: bool = False) -> None:
    for line in lines:
        _console(stderr=stderr).print(_inert(line), style=style, soft_wrap=True)


def heading(text: str) -> None:
    say("", text, style="bold")


def _text(rows: Iterable[Sequence[object]]) -> list[list[str]]:
    return [["" if cell is None else _inert(str(cell)) for cell in row] for row in rows]


def table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Without the columns that are empty throughout."""
    cells = _text(rows)
    kept = [index for index in range(len(heads)) if any(row[index] for row in cells)]
    columns = (Column(_inert(heads[index]), overflow="fold") for index in kept)
    drawn = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True)
    for row in cells:
        drawn.add_row(*(row[index] for index in kept))
    if cells:
        _console().print(Padding(drawn, (1, 0), expand=False))


def figures(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A table that is too wide goes on in further ones, each led by the first column, so no figure folds."""
    cells = _text(rows)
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
    """Paragraphs and tables. It is split here and not rendered, so that no name in it is taken for markup."""
    for block in text.strip().split("\n\n"):
        if block.startswith("|"):
            heads, _, *rows = (line.strip("| ").split(" | ") for line in block.splitlines())
            figures(heads, rows)
        else:
            say(block)


def print_json(value: object) -> None:
    """As UTF-8, whatever the locale."""
    sys.stdout.buffer.write(orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY) + b"\n")


def number(value: float | None, decimals: int = 0) -> str:
    return _MISSING if value is None else f"{value:z.{decimals}f}"


def interval(estimate: Estimate | None) -> str:
    return Unit().interval(estimate, 0)


@dataclass(frozen=True)
class Unit:
    """Prints values in the unit that the domain shows them in, as the server's own sentences do."""

    unit: str = ""
    factor: float = 1

    @classmethod
    def shown_for(cls, spec: Json, unit: str) -> "Unit":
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
    return f"{count} {noun}{'' if count == 1 else 's'}"


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float, str], None]]:
    """Gives a function that takes the share that is done, and what is happening."""
    columns = (
        progress.TextColumn(_inert(label).replace("{", "{{").replace("}", "}}"), markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
    )
    with progress.Progress(*columns, console=_console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task("", total=1)
        yield lambda share, status: bar.update(task, completed=share, description=_inert(status))
        bar.update(task, completed=1, description="")


@contextmanager
def job_bar(label: str) -> Iterator[Callable[[Job], None]]:
    with progress_bar(label) as show:
        yield lambda job: show(job["progress"], "waiting for a worker" if job["state"] == "queued" else "")
