"""The star-tracing cohort, read from its CSV files and a spec alone, as the service reads uploads."""

import csv
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from assessment.records import Context, Person, TrialRecord
from sports.catalogue import sport_of
from sports.layout import ContextSettings
from sports.signals import Array, Channels
from sports.spec import DomainSpec
from sports.trial import ReadOptions, measure

SPEC = DomainSpec.model_validate_json(Path(__file__).with_name("star_tracing.json").read_bytes())
RATING = SPEC.performance.metric
START = datetime(2026, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Rated:
    context: Context
    people: list[Person]
    samples: dict[int, Channels]  # by trial
    marks: dict[int, Array]  # by trial, for each fifth of it


def read_cohort(data: Path) -> Rated:
    folder, sport, settings = data / "rated/star-tracing", sport_of(SPEC), ContextSettings()
    with (folder / "ratings.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    files = [(folder / row["file"]).read_bytes() for row in rows]
    sketches = [sport.read(content, SPEC, settings, None, ReadOptions()).sketch for content in files]
    layout = sport.survey([sketch for sketch in sketches if sketch], SPEC, settings, None)
    people: dict[str, Person] = {}
    samples, marks = {}, {}
    for number, (row, content) in enumerate(zip(rows, files, strict=True), 1):
        (trial,) = sport.read(content, SPEC, settings, layout, ReadOptions()).trials
        metrics = measure(SPEC, trial.samples, trial.aligned) | trial.metrics | {RATING: float(row[RATING])}
        record = TrialRecord(number, 0, START + timedelta(minutes=2 * number), trial.aligned, metrics)
        people.setdefault(row["participant"], Person(row["participant"], [])).trials.append(record)
        samples[number], marks[number] = (
            trial.samples,
            np.array([float(row[f"part{i}"]) for i in range(1, 6)]),
        )
    return Rated(Context(0, "star", layout), list(people.values()), samples, marks)


def unrated(person: Person, rating: str = RATING) -> Person:
    trials = [replace(t, metrics={n: v for n, v in t.metrics.items() if n != rating}) for t in person.trials]
    return replace(person, trials=trials)
