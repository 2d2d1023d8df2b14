"""The real cohorts, read as the service reads uploads."""

import csv
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

from assessment.records import Context, Person, TrialRecord
from benchmarks.evaluation.cache import CACHE as CACHE
from benchmarks.evaluation.cache import cached
from sports import InputError
from sports.catalogue import PRESETS, sport_of
from sports.layout import ContextSettings, Layout, StartLine
from sports.spec import DURATION, DomainSpec
from sports.trial import ParsedTrial, Reading, ReadOptions

REAL = {
    "gr-cup": ("racing", "laps/gr-cup"),
    "barber-gps": ("racing", "laps/barber-gps"),
    "bahrain": ("racing", "laps/bahrain"),
    "tennis": ("baseball", "swings/tennis"),
    "melbourne": ("racing", "laps/melbourne"),
}
COMPARED = ("gr-cup", "barber-gps", "bahrain", "tennis")
"""The real cohorts on which methods are compared. Melbourne is wet, which only the default recipe models."""
GR_CUP_CIRCUITS = ("cota", "barber")
"""ranking.csv holds pace at every circuit but COTA, so only COTA may be trained on. Barber comes later."""
BARBER_LINE = StartLine(latitude=33.532623, longitude=-86.619583)
OFFICIAL_TOLERANCE = 0.3  # seconds

START = datetime(2026, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Declared:
    """A real cohort that no preset describes. Metrics without a channel are columns of its index."""

    folder: str
    context: str
    spec: DomainSpec


_CLIMBING_JOINTS = ("pelvis", "left_wrist", "right_wrist", "left_ankle", "right_ankle")
DECLARED = {
    "bimanual": Declared(
        "learning/bimanual",
        "two-handed-jump30mm",
        DomainSpec.model_validate(
            {
                "axis": "time",
                "channels": {"sideways": {"unit": "mm"}, "sideways_velocity": {"unit": "mm/s"}},
                "metrics": {
                    "movement_time_ms": {"better": "lower"},
                    "wasted_path_cm": {"better": "lower"},
                    "reaction_time_ms": {"better": "lower"},
                    "peak_speed_cm_s": {"better": "higher"},
                },
                "subskills": {
                    "aim": {"metrics": ["wasted_path_cm"]},
                    "quickness": {"metrics": ["reaction_time_ms", "peak_speed_cm_s"]},
                },
                "performance": {"metric": "movement_time_ms", "better": "lower"},
            }
        ),
    ),
    "speed-climbing": Declared(
        "poses/speed-climbing",
        "speed-wall",
        DomainSpec.model_validate(
            {
                "axis": "time",
                "channels": {
                    f"{joint}_{axis}": {"unit": "px"} for joint in _CLIMBING_JOINTS for axis in "xy"
                },
                "metrics": {"sway": {"better": "lower", "channel": "pelvis_x", "statistic": "sd"}},
                "subskills": {"line": {"metrics": ["sway"]}},
            }
        ),
    ),
}


@dataclass
class Domain:
    preset: str
    contexts: dict[str, Context] = field(default_factory=dict)
    people: list[Person] = field(default_factory=list)
    groups: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Reader:
    spec: DomainSpec
    settings: ContextSettings = field(default_factory=ContextSettings)

    def survey(self, uploads: Iterable[bytes]) -> Layout:
        sketches = [r.sketch for upload in uploads if (r := self._reading(upload, None)) and r.sketch]
        return sport_of(self.spec).survey(sketches, self.spec, self.settings, None)

    def trials(self, upload: bytes, layout: Layout) -> list[ParsedTrial]:
        """Return the trials of an upload that the service would count."""
        reading = self._reading(upload, layout)
        return [trial for trial in reading.trials if not trial.skipped] if reading else []

    def _reading(self, upload: bytes, layout: Layout | None) -> Reading | None:
        try:
            return sport_of(self.spec).read(upload, self.spec, self.settings, layout, ReadOptions())
        except InputError:
            return None


def rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def real(name: str, data: Path | None, cache: Path) -> Domain:
    return cached(cache / "cohorts" / name, read_real, name, data)


def read_real(name: str, data: Path | None) -> Domain:
    if not data:
        raise SystemExit(f"{name} is real data: give its folder with --data, or SUBSKILL_TEST_DATA.")
    domain, folder, by_gps = Domain(REAL[name][0]), data / REAL[name][1], name == "barber-gps"
    reader = Reader(PRESETS[domain.preset].spec, ContextSettings(start_line=BARBER_LINE if by_gps else None))
    index = sorted(rows(folder / "index.csv"), key=lambda row: row.get("recorded_at", ""))
    index = [row for row in index if name != "gr-cup" or row["context"] in GR_CUP_CIRCUITS]
    for key, context in enumerate(dict.fromkeys(row["context"] for row in index)):
        uploads = ((folder / row["file"]).read_bytes() for row in index if row["context"] == context)
        domain.contexts[context] = Context(key, context, reader.survey(uploads))

    spec, ids, records = PRESETS[domain.preset].spec, count(1), defaultdict[str, list[TrialRecord]](list)
    for row in index:
        own, context = records[row["participant"]], domain.contexts[row["context"]]
        trials = reader.trials((folder / row["file"]).read_bytes(), context.layout)
        undated = START + timedelta(minutes=len(own))
        start = datetime.fromisoformat(row["recorded_at"]) if row.get("recorded_at") else undated
        stated = {
            key: value for key, kind in spec.conditions.items() if (value := kind.read(row.get(key, "")))
        }
        own += [
            TrialRecord(
                next(ids), context.key, start + timedelta(seconds=t.offset), t.aligned, t.metrics, stated
            )
            for t in (_clean(trials, row["participant"], folder) if by_gps else trials)
        ]
    domain.people = [Person(person, own) for person, own in records.items() if own]
    domain.groups = {row["participant"]: row["level"] for row in index if "level" in row}
    return domain


def declared(name: str, data: Path | None, cache: Path) -> Domain:
    return cached(cache / "cohorts" / name, _read_declared, name, data)


def _read_declared(name: str, data: Path | None) -> Domain:
    if not data:
        raise SystemExit(f"{name} is real data: give its folder with --data, or SUBSKILL_TEST_DATA.")
    cohort, folder = DECLARED[name], data / DECLARED[name].folder
    index = [row for row in rows(folder / "index.csv") if row["context"] == cohort.context]
    reader, uploads = Reader(cohort.spec), [(folder / row["file"]).read_bytes() for row in index]
    context, records = (
        Context(0, cohort.context, reader.survey(uploads)),
        defaultdict[str, list[TrialRecord]](list),
    )
    for number, (row, upload) in enumerate(zip(index, uploads, strict=True)):
        moment = datetime.fromisoformat(row["recorded_at"]).replace(tzinfo=UTC)
        moment += timedelta(minutes=10 * int(row.get("run", 0)))
        stated = {metric: float(row[metric]) for metric in cohort.spec.metrics if row.get(metric)}
        for trial in reader.trials(upload, context.layout):
            records[row["participant"]].append(
                TrialRecord(number, 0, moment, trial.aligned, trial.metrics | stated)
            )
    people = [Person(person, sorted(own, key=lambda t: t.recorded_at)) for person, own in records.items()]
    return Domain(name, {context.name: context}, people)


def _clean(trials: list[ParsedTrial], person: str, folder: Path) -> list[ParsedTrial]:
    """Return the trials whose times match one of this driver's clean laps in the official timing."""
    official = [row for row in rows(folder / "official-laps.csv") if row["participant"] == person]
    times = [float(row["official_time"]) for row in official if row["clean"] == "True"]
    return [t for t in trials if any(abs(t.metrics[DURATION] - time) < OFFICIAL_TOLERANCE for time in times)]
