"""From a kept file to rows that are ready to store. This runs in a reader process or a worker."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Protocol, TypeVar

from isal import igzip

from app.storage.arrays import pack_aligned, pack_samples, pack_sketch
from sports.catalogue import sport_of
from sports.fingerprint import fingerprint
from sports.layout import ContextSettings, Layout
from sports.spec import DURATION, Conditions, DomainSpec
from sports.statistics import measure
from sports.trial import Reading, ReadOptions, RecognisedColumn, Trial

_MAX_REASONS = 5
_HOW_TO_RESTORE = re.compile(r" Restore [^.]*\.")  # a refused file leaves no trial to restore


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
    fingerprint: bytes
    aligned: bytes
    samples: bytes


@dataclass(frozen=True)
class Cut:
    format: str
    trials: list[CutTrial]
    layout: Layout | None  # the upload's own, if it was given none
    columns: list[RecognisedColumn]
    ignored: list[str]
    recorded_at: datetime | None
    equipment: str | None
    digest: str
    identity: str
    stated_metrics: list[str]
    notes: list[str]
    rank: str | None  # None if it shows nothing of its course
    sketch: bytes | None  # None if making it was put off

    @property
    def evidence(self) -> dict[str, object]:
        """The columns of its upload that surveys read."""
        return {"rank": self.rank, "sketch": self.sketch}

    @property
    def usable(self) -> bool:
        return any(trial.skipped is None for trial in self.trials)

    @property
    def verdict(self) -> str:
        reasons = dict.fromkeys(trial.skipped.rstrip(".") + "." for trial in self.trials if trial.skipped)
        return _HOW_TO_RESTORE.sub("", " ".join(list(reasons)[:_MAX_REASONS]))


class Stretch(Protocol):
    @property
    def start(self) -> float: ...

    @property
    def duration(self) -> float: ...


Part = TypeVar("Part", bound=Stretch)


def _overlap(first: Stretch, second: Stretch) -> float:
    ends = first.start + first.duration, second.start + second.duration
    return min(ends) - max(first.start, second.start)


def same_stretch(first: Stretch, second: Stretch) -> bool:
    """Whether two cuts of one file took mostly the same seconds."""
    return _overlap(first, second) >= max(first.duration, second.duration) / 2


def mostly_within(stretch: Stretch, parts: Iterable[Part]) -> Part | None:
    """The part that holds at least half of it."""
    best = max(parts, key=lambda part: _overlap(part, stretch), default=None)
    return best if best and _overlap(best, stretch) >= stretch.duration / 2 else None


def cut_upload(
    content: bytes, spec: DomainSpec, settings: ContextSettings, layout: Layout | None, options: ReadOptions
) -> Cut:
    data = igzip.decompress(content)  # type: ignore[no-untyped-call]
    reading = sport_of(spec).read(data, spec, settings, layout, options)
    digest = hashlib.sha256(data).hexdigest()
    identity, dated = reading.identity or digest, reading.recorded_at
    deferred = reading.sketch_deferred
    return Cut(
        reading.format,
        [_packed(trial, spec) for trial in reading.trials],
        None if layout else reading.layout,
        reading.columns,
        reading.ignored,
        dated and dated.replace(tzinfo=dated.tzinfo or UTC),
        reading.vehicle,
        digest,
        identity,
        reading.stated_metrics,
        reading.notes,
        _rank(reading, spec, identity) if reading.sketch or deferred else None,
        None if deferred else pack_sketch(reading.sketch),
    )


def _rank(reading: Reading, spec: DomainSpec, identity: str) -> str:
    """Surveys use the uploads that sort first: those that record most, in an order that content decides.
    A channel that is kept without being modelled, such as latitude, is there to place the trial."""
    recorded = [spec.channels[name] for name in {c.channel for c in reading.columns} & spec.channels.keys()]
    modelled = sum(channel.modelled for channel in recorded)
    return f"{int(modelled == len(recorded))}{99 - modelled}{identity[:21]}"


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
        fingerprint=fingerprint(spec, trial.samples) if trial.aligned else b"",
        aligned=pack_aligned(trial.aligned),
        samples=pack_samples(trial.samples),
    )
