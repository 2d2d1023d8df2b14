"""From a kept file to rows that are ready to store. This runs in a reader process or a worker."""

import gzip
import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Protocol

import orjson

from app.storage.arrays import pack_aligned, pack_samples
from sports.catalogue import sport_of
from sports.formats import json_trial
from sports.formats.text import decode
from sports.layout import ContextSettings, Layout
from sports.spec import DURATION, Conditions, DomainSpec
from sports.statistics import measure
from sports.trial import ReadOptions, RecognisedColumn, Trial

_MAX_REASONS = 5


@dataclass(frozen=True)
class CutTrial:
    """Its fields are columns of the trials table."""

    start: float
    duration: float
    signature: float
    skipped: str | None
    restorable: bool
    channels: list[str]
    metrics: dict[str, float]
    conditions: Conditions
    tags: dict[str, str]
    aligned: bytes
    samples: bytes


@dataclass(frozen=True)
class Cut:
    format: str
    trials: list[CutTrial]
    layout: Layout | None
    columns: list[RecognisedColumn]
    ignored: list[str]
    recorded_at: datetime | None
    vehicle: str | None
    digest: str
    identity: str
    stated_metrics: list[str]
    notes: list[str]

    @property
    def usable(self) -> bool:
        return any(trial.skipped is None for trial in self.trials)

    @property
    def verdict(self) -> str:
        reasons = dict.fromkeys(trial.skipped.rstrip(".") + "." for trial in self.trials if trial.skipped)
        return " ".join(list(reasons)[:_MAX_REASONS])


class Stretch(Protocol):
    @property
    def start(self) -> float: ...

    @property
    def duration(self) -> float: ...


def overlap(first: Stretch, second: Stretch) -> float:
    ends = first.start + first.duration, second.start + second.duration
    return min(ends) - max(first.start, second.start)


def same_stretch(first: Stretch, second: Stretch) -> bool:
    """Whether two cuts of one file took mostly the same seconds."""
    return overlap(first, second) >= max(first.duration, second.duration) / 2


def cut_upload(
    content: bytes, spec: DomainSpec, settings: ContextSettings, layout: Layout | None, options: ReadOptions
) -> Cut:
    data = gzip.decompress(content)
    reading = sport_of(spec).read(data, spec, settings, layout, options)
    digest = identity = hashlib.sha256(data).hexdigest()
    stated = {}
    if json_trial.matches(data):
        # Its units are statements about the content, as a file's options are: other units replace it.
        body = orjson.loads(decode(data))
        body.pop("units", None)
        stated = body.setdefault("metrics", {})
        identity = hashlib.sha256(orjson.dumps(body, option=orjson.OPT_SORT_KEYS)).hexdigest()
    dated = reading.recorded_at
    return Cut(
        reading.format,
        [_packed(trial, spec) for trial in reading.trials],
        reading.layout,
        reading.columns,
        reading.ignored,
        dated and dated.replace(tzinfo=dated.tzinfo or UTC),
        reading.vehicle,
        digest,
        identity,
        list(stated),
        reading.notes,
    )


def _packed(trial: Trial, spec: DomainSpec) -> CutTrial:
    measured = measure(spec, trial.samples, trial.aligned) if trial.aligned else {}
    return CutTrial(
        start=float(trial.offset),
        duration=float(trial.metrics[DURATION]),
        signature=float(trial.signature),
        skipped=trial.skipped,
        restorable=bool(trial.aligned),
        channels=list(trial.samples),
        metrics={name: float(value) for name, value in (measured | trial.metrics).items()},
        conditions=trial.conditions,
        tags=trial.tags,
        aligned=pack_aligned(trial.aligned),
        samples=pack_samples(trial.samples),
    )
