"""Makes an upload's stored trials match a cut of its file: the first cut, or a later one by another layout.

A new trial that takes mostly the same seconds of the file as an earlier one replaces it, and keeps its id,
participant, date, exclusion and whatever was attached. Intake and `Relayout` both store trials through here.

A cut is stored in two steps. `carry_over` replaces the trials that were whole before. `add_waiting` stores
those that the cut has made whole or usable, unless another upload has them. Only trials on one layout can be
compared, so a new layout takes all uploads through the first step before it takes any through the second.

`find_duplicates` recognises a trial that is stored already, from another export of the same outing. It is the
one place where that is decided, for every sport.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from math import isclose
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import BindParameter, Connection, bindparam, select, union_all

from app.storage.arrays import unpack_channels
from app.storage.database import Record
from app.storage.tables import copies, trials
from app.trials.courses import ContextSetup
from app.trials.cutting import FINGERPRINT_TERMS, CutFile, CutTrial, RealignedTrials
from app.trials.store import (
    CORRECTED_DATE,
    WANTED,
    Journal,
    counts,
    hand_over,
    hold_copy,
    with_attached,
    without_removed,
)
from sports.catalogue import sport_of
from sports.signals import Array, Channels
from sports.spec import DomainSpec

_NOT_FOUND = "The context's present layout finds no trial here."
_IN_ANOTHER_FILE = "Another file holds the same trial, which counts once."
_DATE_ROUNDING = 1e-4  # s
_JUST_AFTER = timedelta(milliseconds=1)
_EARLIER = select(
    *trials.c["id", "participant_id", "context_id", "recorded_at", "start", "duration"],
    *trials.c["excluded", "restorable", "attached", "metrics"],
    WANTED.label("wanted"),
    select(copies).where(copies.c.trial_id == trials.c.id).exists().label("copied"),
).where(trials.c.upload_id == bindparam("upload"))
_LINKS = select(copies, trials.c.context_id).join(trials).where(copies.c.upload_id == bindparam("upload"))
_INSERT = trials.insert().returning(*trials.c["id", "upload_id", "participant_id", "recorded_at", "counts"])


class FileSpan(Protocol):
    """A time interval within a file, as a start and a duration in seconds."""

    @property
    def start(self) -> float: ...

    @property
    def duration(self) -> float: ...


Part = TypeVar("Part", bound=FileSpan)


def _overlap(first: FileSpan, second: FileSpan) -> float:
    ends = first.start + first.duration, second.start + second.duration
    return min(ends) - max(first.start, second.start)


def same_span(first: FileSpan, second: FileSpan) -> bool:
    """Return whether two trials, from different cuts of one file, cover mostly the same time interval."""
    return _overlap(first, second) >= max(first.duration, second.duration) / 2


def _mostly_within(span: FileSpan, parts: Iterable[Part]) -> Part | None:
    """Return the one of `parts` that overlaps at least half of `span`, or None."""
    best = max(parts, key=lambda part: _overlap(part, span), default=None)
    return best if best and _overlap(best, span) >= span.duration / 2 else None


class _Waiting(NamedTuple):
    """For a newly cut trial that awaits the check for duplicates, the stored trial that it came from."""

    old: Record | None  # the earlier trial that most of it was part of
    replaces: bool  # whether it takes that trial's row


@dataclass(frozen=True)
class Matcher:
    """Stores one upload's trials in one context."""

    connection: Connection
    journal: Journal
    upload: Record
    setup: ContextSetup
    waiting: dict[float, _Waiting] = field(default_factory=dict)  # by the trial's start

    def add(self, new: Sequence[CutTrial], not_before: datetime | None = None) -> None:
        """Insert a new upload's trials. Any that would lie before `not_before` are dated just after it."""
        rows = [self._columns(trial, None) for trial in new]
        if not_before:
            for order, row in enumerate(rows, 1):
                row["recorded_at"] = max(row["recorded_at"], not_before + order * _JUST_AFTER)
        self._insert(rows)

    def match(self, cut: CutFile) -> set[int]:
        """Replace this upload's stored trials with those of `cut`, checking every one for duplicates.

        This is for a file that is cut again by itself, perhaps with other read options. Returns the ids of
        the other uploads that became the source of a trial which this upload no longer has.
        """
        new_holders = self.carry_over(cut, compare_all=True)
        self.add_waiting(cut)
        return new_holders

    def carry_over(self, cut: CutFile, compare_all: bool = False) -> set[int]:
        """Update this upload's stored trials to match `cut`, a new division of its file into trials.

        Trials that may duplicate another upload's are left for `add_waiting` to store. A trial that was
        deleted or moved away does not come back. If the file no longer gives a whole trial of which another
        upload has a copy, that upload becomes the trial's source. Returns the ids of such uploads, which must
        be carried over again.
        """
        earlier, links = self._stored()
        reserved = {old.id for old, replaces in self.waiting.values() if old and replaces}
        unmatched = {
            old.id: old for old in earlier if old.context_id == self.setup.id and old.id not in reserved
        }
        if unlinked := [link.trial_id for link in links if link.context_id == self.setup.id]:
            own = copies.delete().filter_by(upload_id=self.upload.id)
            self.connection.execute(own.where(copies.c.trial_id.in_(unlinked)))
        stubs = []
        for trial in (trial for trial in cut.trials if trial.start not in self.waiting):
            old, link = _mostly_within(trial, earlier), _mostly_within(trial, links)
            if self._was_deleted(trial) or (old or link or self.upload).context_id != self.setup.id:
                continue
            if link and trial.restorable and same_span(link, trial):
                hold_copy(self.connection, self.upload.id, link.trial_id, trial.start, trial.duration)
            elif old and old.copied and not trial.restorable:
                stubs.append(self._columns(trial, None))
            elif old and old.id in unmatched and same_span(old, trial):
                del unmatched[old.id]
                was_compared = old.copied or (old.restorable and old.wanted and not compare_all)
                if trial.restorable and not was_compared:
                    self.waiting[trial.start] = _Waiting(old, replaces=True)
                else:
                    self._replace(old, trial)
            elif trial.restorable:
                self.waiting[trial.start] = _Waiting(old, replaces=False)
            else:
                stubs.append(self._columns(trial, old))
        new_holders = self._retire(list(unmatched.values()), _NOT_FOUND)
        self._insert(stubs)
        return new_holders

    def add_waiting(self, cut: CutFile) -> None:
        """Check the trials that `carry_over` postponed for duplicates, and store them.

        A trial that another upload already has is recorded only as a copy of that one.
        """
        sought = [trial for trial in cut.trials if trial.start in self.waiting]
        found = find_duplicates(
            self.connection, self.setup, self.upload.participant_id, cut, sought, self.upload.id
        )
        new = []
        for trial in sought:
            (old, replaces), duplicate = self.waiting[trial.start], found.get(trial.start)
            if duplicate and old and old.wanted and old.participant_id != duplicate.participant_id:
                duplicate = None  # nobody loses a trial to someone else's file
            if duplicate:
                hold_copy(self.connection, self.upload.id, duplicate.id, trial.start, trial.duration)
                self._retire([old] if old and replaces else [], _IN_ANOTHER_FILE)
            elif old and replaces:
                self._replace(old, trial)
            else:
                new.append(self._columns(trial, old))
        self._insert(new)
        self.waiting.clear()

    def lacks_trials(self, cut: CutFile) -> bool:
        """Return whether the cut has a usable trial that is neither stored nor known to have been deleted."""
        earlier, links = self._stored()
        usable = [trial for trial in cut.trials if trial.skipped is None and not self._was_deleted(trial)]
        return not all(_mostly_within(trial, [*earlier, *links]) for trial in usable)

    def realign(self, realigned: RealignedTrials) -> bool:
        """Store the new aligned channels and metrics of this upload's trials, and return True.

        Returns False if `realigned` lacks one of the trials, because that trial was added in the meantime.
        """
        for old in self._stored()[0]:
            if old.context_id != self.setup.id or not old.restorable:
                continue
            if old.id not in realigned:
                return False
            aligned, measured = realigned[old.id]
            metrics = without_removed(old.metrics | measured | old.attached.get("metrics", {}))
            self.connection.execute(
                trials.update().filter_by(id=old.id), {"aligned": aligned, "metrics": metrics}
            )
            if old.wanted:
                self.journal.changed(old)
        return True

    def set_aside(self, reason: str) -> set[int]:
        """Mark the upload's trials as skipped for `reason`, because the new layout cannot cut its file.

        Their rows stay, with their exclusions, for a later layout that can cut the file. Returns the ids of
        the uploads that became the source of one of them, as `carry_over` does.
        """
        own = [old for old in self._stored()[0] if old.context_id == self.setup.id]
        return self._retire(own, reason, keep=True)

    def _stored(self) -> tuple[Sequence[Record], Sequence[Record]]:
        """Return the rows of this upload's own trials, and of its copies of other uploads' trials."""
        key = {"upload": self.upload.id}
        return self.connection.execute(_EARLIER, key).all(), self.connection.execute(_LINKS, key).all()

    def _was_deleted(self, trial: CutTrial) -> bool:
        return any(start <= trial.start + trial.duration / 2 < end for start, end in self.upload.removed)

    def _insert(self, rows: list[dict[str, Any]]) -> None:
        for trial in self.connection.execute(_INSERT, rows) if rows else []:
            if trial.counts:
                self.journal.added(trial, self.setup.name)

    def _replace(self, old: Record, trial: CutTrial) -> None:
        values = self._columns(trial, old)
        self.connection.execute(trials.update().filter_by(id=old.id), values)
        if old.wanted or values["counts"]:
            self.journal.changed(old, values["recorded_at"])

    def _retire(self, rows: list[Record], reason: str, keep: bool = False) -> set[int]:
        """Delete stored trials that the new cut lacks, or hand them to another upload that holds a copy.

        A trial that a caller has rated, excluded or restored is kept and marked as skipped, and with `keep`
        all are. Returns the ids of the uploads that became the source of a trial.
        """
        copied = [old.id for old in rows if old.copied]
        new_holders = hand_over(self.connection, trials.c.id.in_(copied)) if copied else {}
        for old in (old for old in rows if old.id not in new_holders):
            is_kept = keep or old.excluded is not None or old.attached.get("metrics")
            if is_kept:
                skipped = {"counts": False, "restorable": False, "skipped": reason, "fingerprint": b""}
                self.connection.execute(trials.update().filter_by(id=old.id), skipped)
            else:
                self.connection.execute(trials.delete().filter_by(id=old.id))
            if old.wanted and is_kept:
                self.journal.changed(old)
            elif old.wanted:
                self.journal.removed(old)
        return set(new_holders.values())

    def _date(self, trial: CutTrial, old: Record | None) -> datetime:
        """Return a trial's date: the upload's date plus the trial's offset, unless `old` was dated otherwise.

        `old` is the trial that it replaces. If a caller corrected that date, it is kept exactly. If it came
        from another upload, it is shifted by as much as the trial's start has moved.
        """
        start: datetime = self.upload.recorded_at
        has_own = old and abs((old.recorded_at - start).total_seconds() - old.start) > _DATE_ROUNDING
        if not (old and has_own):
            return start + timedelta(seconds=trial.start)
        own: datetime = old.recorded_at
        is_corrected = CORRECTED_DATE.keys() <= old.attached.keys()
        return own if is_corrected else own + timedelta(seconds=trial.start - old.start)

    def _columns(self, trial: CutTrial, old: Record | None) -> dict[str, Any]:
        """Return the column values for a newly cut trial, inheriting from `old`, the trial that it came from.

        `old` is the trial of the earlier cut that contained most of this one, if any.
        """
        origin, excluded = old or self.upload, old.excluded if old else None
        return (
            vars(trial)
            | with_attached(trial, old.attached if old else {"conditions": self.upload.conditions})
            | {
                "upload_id": self.upload.id,
                "participant_id": origin.participant_id,
                "context_id": self.setup.id,
                "recorded_at": self._date(trial, old),
                "excluded": excluded,
                "counts": counts(trial.skipped, excluded, trial.restorable),
            }
        )


# Duplicates

_SIGNATURE_TOLERANCE = 0.005  # of its size, between two exports
_NEIGHBOURS = 12  # on each side, among everyone's trials, so that an upload costs the same in any cohort
_BATCH = 500  # ids in one statement
_COMPARED = 2  # point by point, for each trial
_MAX_DISTANCE = 0.03  # of fingerprints: exports differ by up to 0.01, and one driver's laps by about 0.025

_LOW, _OWN, _HIGH = (BindParameter[float](name, required=True) for name in ("low", "signature", "high"))
_WHOLE = select(*trials.c["id", "signature", "fingerprint"]).where(
    trials.c.context_id == bindparam("context"), trials.c.fingerprint != b""
)
_THEIRS = _WHOLE.where(
    trials.c.participant_id == bindparam("person"), trials.c.signature.between(_LOW, _HIGH)
)
_SIDES = (
    _WHOLE.where(trials.c.signature.between(_LOW, _OWN)).order_by(trials.c.signature.desc()),
    _WHOLE.where(trials.c.signature.between(_OWN, _HIGH)).order_by(trials.c.signature),
)
_NEAREST = union_all(*(select(side.limit(_NEIGHBOURS).subquery()) for side in _SIDES))
_IN_FULL = select(*trials.c["id", "participant_id", "recorded_at", "metrics", "attached", "aligned"]).where(
    trials.c.id.in_(bindparam("ids", expanding=True)), trials.c.upload_id != bindparam("upload"), WANTED
)


def find_duplicates(
    connection: Connection,
    setup: ContextSetup,
    person: int,
    cut: CutFile,
    sought: Sequence[CutTrial],
    upload_id: int | None,
) -> dict[float, Record]:
    """Return the stored trials that duplicate any of `sought`, keyed by the sought trial's start.

    The search covers all the person's own trials in the context and the nearest of everyone's, except those
    of the upload `upload_id`. An index finds the trials with nearly the same `signature`, their fingerprints
    pick the few that look most alike, and the sport decides by comparing those point by point.
    """
    whole = [(trial, abs(trial.signature) * _SIGNATURE_TOLERANCE) for trial in sought if trial.restorable]
    if not whole:
        return {}
    low = min(trial.signature - margin for trial, margin in whole)
    high = max(trial.signature + margin for trial, margin in whole)
    theirs = connection.execute(
        _THEIRS, {"context": setup.id, "person": person, "low": low, "high": high}
    ).all()
    own_ids, own_signatures, own_fingerprints = _as_arrays(theirs)
    candidates = []
    for trial, margin in whole:
        bounds = {
            "low": trial.signature - margin,
            "signature": trial.signature,
            "high": trial.signature + margin,
        }
        ids, _, fingerprints = _as_arrays(connection.execute(_NEAREST, {"context": setup.id} | bounds).all())
        # An export that lacks the fingerprint's channel can be found only by its signature.
        same_signature = own_ids[np.abs(own_signatures - trial.signature) < 1e-6][:_COMPARED].tolist()
        alike = _most_alike(
            trial, np.concatenate([own_ids, ids]), np.concatenate([own_fingerprints, fingerprints])
        )
        candidates.append((trial, dict.fromkeys([*alike, *same_signature])))
    rows: dict[int, Record] = {}
    wanted = sorted({key for _, likely in candidates for key in likely})
    for first in range(0, len(wanted), _BATCH):
        batch = {"ids": wanted[first : first + _BATCH], "upload": upload_id or 0}
        rows |= {row.id: row for row in connection.execute(_IN_FULL, batch)}
    found = {}
    for trial, likely in candidates:
        aligned = unpack_channels(trial.aligned) if likely else {}
        for stored in filter(None, map(rows.get, likely)):
            if _states_same_results(cut, trial, stored) and _has_same_traces(setup.spec, aligned, stored):
                found[trial.start] = stored
                break
    return found


def _as_arrays(rows: Sequence[Record]) -> tuple[NDArray[np.int64], Array, NDArray[np.float32]]:
    """Return the ids, signatures and fingerprints of stored trials."""
    ids, signatures, fingerprints = zip(*rows, strict=True) if rows else ((), (), ())
    terms = np.frombuffer(b"".join(fingerprints), "<f4").reshape(len(rows), FINGERPRINT_TERMS)
    return np.array(ids, np.int64), np.array(signatures), terms


def _most_alike(trial: CutTrial, ids: NDArray[np.int64], fingerprints: NDArray[np.float32]) -> list[int]:
    """Return the ids of the few trials whose fingerprints are nearest to this one's, the nearest first."""
    own = np.frombuffer(trial.fingerprint, "<f4")
    distances = np.abs(fingerprints - own).sum(axis=1) / (own.sum() or 1.0)
    near = np.flatnonzero(distances < _MAX_DISTANCE)
    return list(dict.fromkeys(ids[near[distances[near].argsort()]].tolist()))[:_COMPARED]


def _states_same_results(cut: CutFile, trial: CutTrial, stored: Record) -> bool:
    """Return False if two files state different results for their trials, which are then not duplicates.

    A low-resolution sensor can record equal traces for two different trials.
    """
    stated = (
        {*cut.stated_metrics} & {*stored.metrics} & {*trial.metrics} - {*stored.attached.get("metrics", {})}
    )
    return all(isclose(stored.metrics[name], trial.metrics[name]) for name in stated)


def _has_same_traces(spec: DomainSpec, ours: Channels, stored: Record) -> bool:
    theirs = unpack_channels(stored.aligned)
    on_one_axis = len({len(values) for values in (*ours.values(), *theirs.values())}) == 1
    return on_one_axis and sport_of(spec).same(theirs, ours)
