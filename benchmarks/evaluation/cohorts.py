"""The real cohorts, read as the service reads uploads."""

import csv
import os
import pickle
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from typing import TypeVar

from assessment.records import Context, Person, TrialRecord
from sports.catalogue import PRESETS
from sports.errors import InputError
from sports.layout import ContextSettings, StartLine
from sports.trial import ReadOptions, Trial

REAL = {
    "gr-cup": ("racing", "laps/gr-cup"),
    "barber-gps": ("racing", "laps/barber-gps"),
    "bahrain": ("racing", "laps/bahrain"),
    "tennis": ("baseball", "swings/tennis"),
    "melbourne": ("racing", "laps/melbourne"),
}
COMPARED = ("gr-cup", "barber-gps", "bahrain", "tennis")
"""Methods are compared on these. Of the others, only the default recipe knows conditions."""
GR_CUP_CIRCUITS = ("cota", "barber")
"""ranking.csv holds pace at every circuit but COTA, so only COTA may be trained on. Barber comes later."""
BARBER_LINE = StartLine(latitude=33.532623, longitude=-86.619583)
OFFICIAL_TOLERANCE = 0.3  # seconds

START = datetime(2026, 1, 1, tzinfo=UTC)
CACHE = Path.home() / ".cache" / "subskill" / "evaluation"

Kept = TypeVar("Kept")


def cached(path: Path, make: Callable[..., Kept], *arguments: object) -> Kept:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"{path.name}.{os.getpid()}")
        partial.write_bytes(pickle.dumps(make(*arguments)))
        partial.replace(path)
    kept: Kept = pickle.loads(path.read_bytes())
    return kept


@dataclass
class Domain:
    preset: str
    contexts: dict[str, Context] = field(default_factory=dict)
    people: list[Person] = field(default_factory=list)
    groups: dict[str, str] = field(default_factory=dict)


class Uploader:
    def __init__(self, domain: Domain) -> None:
        self.domain, self.ids = domain, count(1)

    def read(self, data: bytes, context: str, start_line: StartLine | None = None) -> list[Trial]:
        preset, contexts = PRESETS[self.domain.preset], self.domain.contexts
        known = contexts.get(context)
        settings = ContextSettings(start_line=start_line)
        try:
            reading = preset.sport.read(data, preset.spec, settings, known and known.layout, ReadOptions())
        except InputError:
            return []
        if reading.layout:
            contexts[context] = Context(known.key if known else len(contexts), context, reading.layout)
        return [trial for trial in reading.trials if not trial.skipped]

    def records(self, trials: list[tuple[str, Trial]]) -> list[TrialRecord]:
        """One a minute, in the order given."""
        return [
            TrialRecord(
                next(self.ids),
                self.domain.contexts[context].key,
                START + timedelta(minutes=minute),
                trial.aligned,
                trial.metrics,
            )
            for minute, (context, trial) in enumerate(trials)
        ]


def rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def real(name: str, data: Path | None, cache: Path) -> Domain:
    return cached(cache / "cohorts" / name, read_real, name, data)


def read_real(name: str, data: Path | None) -> Domain:
    if not data:
        raise SystemExit(f"{name} is real data: give its folder with --data, or SUBSKILL_TEST_DATA.")
    preset, folder = REAL[name][0], data / REAL[name][1]
    uploader = Uploader(Domain(preset))
    spec, trials = PRESETS[preset].spec, defaultdict(list)
    for row in sorted(rows(folder / "index.csv"), key=lambda row: row.get("recorded_at", "")):
        person, context = row["participant"], row["context"]
        if name == "gr-cup" and context not in GR_CUP_CIRCUITS:
            continue
        by_gps = name == "barber-gps"
        found = uploader.read((folder / row["file"]).read_bytes(), context, BARBER_LINE if by_gps else None)
        found = _clean(found, person, folder) if by_gps else found
        stated = {key: row[key] for key, kind in spec.conditions.items() if kind.read(row.get(key, ""))}
        undated = START + timedelta(minutes=len(trials[person]))
        start = datetime.fromisoformat(row["recorded_at"]) if row.get("recorded_at") else undated
        trials[person] += [
            replace(
                record,
                recorded_at=start + timedelta(seconds=trial.offset),
                conditions=spec.read_conditions(stated),
            )
            for trial, record in zip(found, uploader.records([(context, t) for t in found]), strict=True)
        ]
        if "level" in row:
            uploader.domain.groups[person] = row["level"]
    uploader.domain.people = [Person(person, own) for person, own in trials.items() if own]
    return uploader.domain


def _clean(trials: list[Trial], person: str, folder: Path) -> list[Trial]:
    """Those that official timing knows as clean laps."""
    official = [row for row in rows(folder / "official-laps.csv") if row["participant"] == person]
    times = [float(row["official_time"]) for row in official if row["clean"] == "True"]
    return [
        t for t in trials if any(abs(t.metrics["duration"] - time) < OFFICIAL_TOLERANCE for time in times)
    ]
