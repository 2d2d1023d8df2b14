"""Turns a file into rows that are ready to store, and stored rows into those of a new layout.

This runs in a reader process or a worker, and uses no database. Arrays are packed here, so that they cross
to the storing process once, as bytes.
"""

import hashlib
import io
import pickle
import re
import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from math import isclose
from typing import Any

import numpy as np
from cachetools import LRUCache, cached
from isal import igzip

from app.storage.arrays import pack_channels, pack_sketch, unpack_channels
from sports import InputError, TooLargeError
from sports.catalogue import sport_of
from sports.formats.reading import column_names
from sports.layout import ContextSettings, Layout
from sports.signals import Channels
from sports.spec import DURATION, TIME, Conditions, DomainSpec
from sports.trial import ParsedTrial, ReadOptions, RecognisedColumn, measure, seen

FINGERPRINT_TERMS = 24
_FINGERPRINT_POINTS = 512
_MAX_REASONS = 5
_CACHED_OBJECTS = 32
_HOW_TO_RESTORE = re.compile(r" Restore [^.]*\.")  # a refused file leaves no trial to restore

RealignedTrials = dict[int, tuple[bytes, dict[str, float]]]
"""By trial id: its packed aligned channels, and the metrics that changed with them."""


@dataclass(frozen=True)
class KeptFile:
    content: bytes  # as gzip
    options: ReadOptions


@dataclass(frozen=True)
class CutTrial:
    """One trial of a file. Its fields are columns of the trials table."""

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
class CutFile:
    """The result of cutting one file: its trials, its metadata and the notes on how it was read."""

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
    channels: list[str]  # those that the file itself records
    rank: str | None  # None if it shows nothing of its course
    sketch: bytes | None  # None if the file was cut by a given layout and needed none

    @property
    def evidence(self) -> dict[str, object]:
        """The file's channel names, sort key for surveys and sketch, as values for its row in `uploads`.

        They are stored so that a later survey of the course need not read the file again.
        """
        return {"channels": self.channels, "rank": self.rank, "sketch": self.sketch}

    @property
    def usable(self) -> bool:
        return any(trial.skipped is None for trial in self.trials)

    @property
    def verdict(self) -> str:
        """A message that says why trials were skipped, with one example of each kind of reason.

        The kinds are ordered by the total duration of their trials, longest first.
        """
        kinds: dict[str, list[CutTrial]] = {}
        for trial in self.trials:
            if trial.skipped:
                kinds.setdefault(trial.skipped.partition(":")[0], []).append(trial)
        ranked = sorted(kinds.values(), key=lambda trials: -sum(trial.duration for trial in trials))
        reasons = (f"{trials[0].skipped}".rstrip(".") + "." for trials in ranked[:_MAX_REASONS])
        return _HOW_TO_RESTORE.sub("", " ".join(reasons))


def cut_file(
    file: KeptFile,
    spec: DomainSpec,
    settings: ContextSettings,
    layout: Layout | None,
    with_sketch: bool = False,
) -> CutFile:
    """Parse a file and cut it into trials that are aligned to `layout`. Raises InputError for a bad file.

    If `layout` is None, a layout is estimated from this file alone.
    """
    data = igzip.decompress(file.content)  # type: ignore[no-untyped-call]
    try:
        reading = sport_of(spec).read(data, spec, settings, layout, file.options, with_sketch)
    except InputError as error:
        error.columns = None if isinstance(error, TooLargeError) else column_names(data)
        raise
    digest = hashlib.sha256(data).hexdigest()
    identity, dated = reading.identity or digest, reading.recorded_at
    channels = sorted({column.channel for column in reading.columns})
    return CutFile(
        reading.format,
        [_packed(trial, spec, channels) for trial in reading.trials],
        None if layout else reading.layout,
        reading.columns,
        reading.ignored,
        dated and dated.replace(tzinfo=dated.tzinfo or UTC),
        reading.vehicle,
        digest,
        identity,
        reading.stated_metrics,
        reading.notes,
        channels,
        survey_rank(channels, spec, identity) if reading.sketch or reading.sketch_deferred else None,
        pack_sketch(reading.sketch) if reading.sketch else None,
    )


def survey_rank(channels: Collection[str], spec: DomainSpec, identity: str) -> str:
    """Return the key that orders files for a survey: most channels first, with ties broken by content.

    A channel that is stored but not modelled, such as latitude, locates the trial on the course, so it has
    the most weight.
    """
    recorded = [spec.channels[name] for name in channels if name in spec.channels]
    modelled = sum(channel.modelled for channel in recorded)
    return f"{int(modelled == len(recorded))}{99 - modelled}{identity[:21]}"


def realign_trials(
    rows: Sequence[dict[str, Any]], recorded: Collection[str], spec: DomainSpec, layout: Layout
) -> RealignedTrials | None:
    """Align all of one file's stored trials to a new layout. Returns None if the file must be cut again."""
    stored = [
        ParsedTrial(
            unpack_channels(row["samples"]),
            unpack_channels(row["aligned"]),
            row["metrics"],
            skipped=row["skipped"],
        )
        for row in rows
    ]
    if not rows or any(
        bool(trial.aligned) != row["restorable"] for trial, row in zip(stored, rows, strict=True)
    ):
        return None  # an earlier layout set these aside, and this one may fit them
    try:
        results = sport_of(spec).realign(stored, recorded, spec, layout)
    except InputError:
        return None
    if results is None:
        return None
    realigned = {}
    for row, trial, aligned in zip(rows, stored, results, strict=True):
        if aligned:
            # A stored metric that differs from its measurement was stated by the file, and stays.
            before, after = (measure(spec, trial.samples, channels) for channels in (trial.aligned, aligned))
            stated = {
                n for n in before if not isclose(before[n], trial.metrics.get(n, before[n]), rel_tol=1e-3)
            }
            changed = {n: value for n, value in after.items() if n not in stated and value != before.get(n)}
            realigned[row["id"]] = pack_channels(aligned), changed
    return realigned


def fingerprint(spec: DomainSpec, samples: Channels) -> bytes:
    """Return the start of the first channel's amplitude spectrum, by which `matching` picks similar trials.

    Rounding, resampling and a slightly earlier or later cut hardly change it, and no layout does.
    """
    series = next(filter(None, (seen(samples, name) for name in spec.modelled_channels)), None)
    moments = np.linspace(0, samples[TIME][-1], _FINGERPRINT_POINTS)
    values = np.interp(moments, series.time, series.values) if series else np.zeros(len(moments))
    return (np.abs(np.fft.rfft(values)[:FINGERPRINT_TERMS]) / len(moments)).astype("<f4").tobytes()


def _packed(trial: ParsedTrial, spec: DomainSpec, recorded: Collection[str]) -> CutTrial:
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
        aligned=pack_channels(trial.aligned),
        samples=pack_channels(trial.samples, recorded),
    )


def pickle_work(work: Callable[[], object]) -> bytes:
    """Pickle a function call, such as one of `cut_file`, so that it can be sent to a reader process."""
    message = io.BytesIO()
    _WorkPickler(message).dump(work)
    return message.getvalue()


class _WorkPickler(pickle.Pickler):
    """A pickler that caches specs and layouts, which are sent to a reader process with every file.

    Each is pickled only once here, and unpickled only once in each reader.
    """

    def reducer_override(self, value: object) -> Any:
        return (
            (_load_once, (_dump_once(value)[1],)) if type(value) in (DomainSpec, Layout) else NotImplemented
        )


@cached(LRUCache(_CACHED_OBJECTS), key=id, lock=threading.Lock())
def _dump_once(value: object) -> tuple[object, bytes]:
    return value, pickle.dumps(value)  # the cache keeps the object alive, so its id is not reused


@lru_cache(_CACHED_OBJECTS)
def _load_once(pickled: bytes) -> Any:
    return pickle.loads(pickled)
