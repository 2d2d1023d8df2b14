"""Decides which files `subskill import` sends, and for which participant and context."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from sports.formats.sheets import DeclaredColumns, read_index
from subskill import output
from subskill_client import UsageError

INDEX = "index.csv"

_INDEX_NAMES = (INDEX, "index.xlsx")
_LITTER = ("thumbs.db", "desktop.ini")


@dataclass(frozen=True)
class Entry:
    file: str
    path: Path
    participant: str
    context: str
    recorded_at: datetime | None = None
    conditions: dict[str, str | float] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    rate: float | None = None


def list_files(
    source: Path, participant: str | None, context: str | None, declared: DeclaredColumns
) -> list[Entry]:
    """Return what the folder's index lists, or else its files. A faulty index is refused as a whole."""
    files = [source] if source.is_file() else sorted(source.iterdir(), key=_natural_order)
    indexes = [file for file in files if file.name.lower() in _INDEX_NAMES]
    if len(indexes) > 1:
        raise UsageError(f"{source} has both {indexes[0].name} and {indexes[1].name}: keep one.")
    if indexes:
        (index,) = indexes
        stated = {key: value for key, value in (("participant", participant), ("context", context)) if value}
        listed, notes = read_index(index.read_bytes(), str(index), declared, stated)
        output.say(*notes, stderr=True)
        entries = (Entry(path=index.parent / each.file.replace("\\", "/"), **vars(each)) for each in listed)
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
