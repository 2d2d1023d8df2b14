"""Which files an import sends, and as whose."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from subskill.sheets import Row, parse_number, read_sheet
from subskill.times import parse_time
from subskill.values import Declared
from subskill_client import UsageError

INDEX = "index.csv"

_COLUMNS = ("file", "participant", "context", "recorded_at", "rate")
_LITTER = ("thumbs.db", "desktop.ini")


@dataclass(frozen=True)
class Entry:
    name: str
    path: Path
    participant: str
    context: str
    recorded_at: datetime | None = None
    conditions: dict[str, str | float] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    rate: float | None = None


def list_files(source: Path, participant: str | None, context: str | None, declared: Declared) -> list[Entry]:
    """What the folder's index lists, or else its files. A faulty index is refused before anything is sent."""
    files = [source] if source.is_file() else sorted(source.iterdir(), key=_natural_order)
    if index := next((file for file in files if file.name.lower() == INDEX), None):
        stated = {
            name: value for name, value in (("participant", participant), ("context", context)) if value
        }
        required = [name for name in ("file", "participant", "context") if name not in stated]
        rows = read_sheet(index, required, [*stated, "recorded_at", "rate", *declared.columns])
        declared.mention_others(rows, _COLUMNS)
        entries = (_entry(index.parent, row, stated, declared) for row in rows)
        return [entry for entry in entries if not _is_sidecar(entry.path)]
    if not (participant and context):
        raise UsageError(
            f"{source} has no {INDEX}: add one with the columns file, participant and context, "
            "or give --participant and --context."
        )
    chosen = [f for f in files if f.is_file() and f.name[0] != "." and f.name.lower() not in _LITTER]
    chosen = [file for file in chosen if not _is_sidecar(file)]
    if not chosen:
        raise UsageError(f"{source} holds no files. Folders inside it are not searched: import each.")
    return [Entry(file.name, file, participant, context) for file in chosen]


def _entry(folder: Path, row: Row, stated: dict[str, str], declared: Declared) -> Entry:
    for column, value in stated.items():
        if row.cells.get(column, "") not in ("", value):
            raise UsageError(f"{row.place} names another {column} than --{column}: leave the option out.")
    name = row.value("file", str)
    participant, context = (stated.get(c) or row.value(c, str) for c in ("participant", "context"))
    recorded_at = row.value("recorded_at", parse_time) if row.cells.get("recorded_at") else None
    # A domain's own rating or condition named "rate", such as a stroke rate, keeps its column.
    has_rate = row.cells.get("rate") and "rate" not in declared.columns
    rate = row.value("rate", parse_number) if has_rate else None
    path = folder / name.replace("\\", "/")
    return Entry(
        name, path, participant, context, recorded_at, declared.conditions(row), declared.ratings(row), rate
    )


def _is_sidecar(file: Path) -> bool:
    """It goes with its log."""
    return file.suffix.lower() == ".ldx" and any(file.with_suffix(log).is_file() for log in (".ld", ".LD"))


def label_of(name: str) -> str:
    """What the service knows a file by, so that a sheet of ratings can name it."""
    return re.sub(r"[\x00-\x1f\ud800-\udfff]", "?", name.replace("\\", "/")).removeprefix("./")[-255:]


def _natural_order(file: Path) -> list[str | int]:
    """run-2 before run-10, since files with no date of their own are dated in the order of upload."""
    parts = re.split(r"(\d+)", file.name.lower())
    return [int(part) if part.isdecimal() else part for part in parts]
