"""Finds, annotates, dates and removes stored trials and uploads, and records each change for other parts.

A trial is taken from one upload, its source. Other uploads may hold copies of it, and it lasts as long as any
of them. Every transaction that changes trials does so inside `journalled`, which writes the events and has
the people concerned refitted.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, case, exists, func, null, select

from app.domains.revisions import trials_changed
from app.domains.store import Domain
from app.errors import NotFoundError, ProblemError
from app.events.store import EventType, record_event
from app.storage.columns import now
from app.storage.database import Record
from app.storage.tables.cohort import contexts, copies, participants, trials, uploads
from sports.spec import DURATION, DomainSpec

Attached = dict[str, dict[str, Any]]
"""What a caller gave a trial, which overrules its file whenever that is cut. Under `metrics` and `conditions`
it holds values by name, where None says that the trial has no such value."""

CORRECTED_DATE: Attached = {"date": {"corrected": True}}
"""Attached to a trial whose date a caller has corrected, so that no upload overwrites it."""

WANTED = trials.c.counts | trials.c.excluded.is_not(None)
"""The trial counts, or a caller has ruled on it. The others are out-laps, stubs and the like."""

_DATE_LEEWAY = timedelta(hours=15)  # a local time that is written as UTC can be 14 hours ahead
_EARLIER = trials.alias("earlier")
_NUMBER = select(func.count()).where(
    _EARLIER.c.upload_id == trials.c.upload_id, _EARLIER.c.restorable, _EARLIER.c.start <= trials.c.start
)
# The label of someone else's file may name them.
_OWN_LABEL = select(uploads.c.label).filter_by(id=trials.c.upload_id, participant_id=trials.c.participant_id)

TRIALS = (
    select(
        *(column for column in trials.c if column.name not in ("fingerprint", "aligned", "samples")),
        participants.c.name.label("participant"),
        contexts.c.name.label("context"),
        _OWN_LABEL.correlate(trials).scalar_subquery().label("file"),
        case((trials.c.restorable, _NUMBER.correlate(trials).scalar_subquery())).label("number"),
        case(
            (trials.c.counts, null()), else_=func.coalesce(trials.c.skipped, "It was excluded on request.")
        ).label("reason"),
    )
    .join_from(trials, participants)
    .join_from(trials, contexts)
)

UPLOADS = select(
    *(column for column in uploads.c if column.name != "sketch"), contexts.c.name.label("context")
).join(contexts)

STAYS_WITH_UPLOAD = (
    trials.c.counts
    & (trials.c.participant_id == uploads.c.participant_id)
    & (trials.c.context_id == uploads.c.context_id)
)
"""The trial counts, and has not been moved away from the upload's person or context."""

_COUNTED = select(func.count()).select_from(trials).where(STAYS_WITH_UPLOAD)
_OWN = _COUNTED.where(trials.c.upload_id == uploads.c.id).scalar_subquery()
_COPIED = _COUNTED.join(copies).where(copies.c.upload_id == uploads.c.id).scalar_subquery()
LISTED_UPLOADS = UPLOADS.add_columns((_OWN + _COPIED).label("trials"))


def find_trial(connection: Connection, person: int, trial: int) -> Record:
    row = connection.execute(TRIALS.where(trials.c.id == trial, trials.c.participant_id == person)).first()
    if row is None:
        raise NotFoundError(f"This person has no trial {trial}: GET trials?status=all lists theirs.")
    return row


def find_upload(connection: Connection, person: int, upload: int) -> Record:
    query = LISTED_UPLOADS.where(uploads.c.id == upload, uploads.c.participant_id == person)
    if (row := connection.execute(query).first()) is None:
        raise NotFoundError(f"This person has no upload {upload}: GET uploads lists theirs.")
    return row


def held_by(upload: int) -> ColumnElement[bool]:
    """Return the SQL condition that a trial was taken from this upload, or that the upload holds a copy."""
    own = select(trials.c.id).filter_by(upload_id=upload).correlate(None)
    return trials.c.id.in_(own.union_all(select(copies.c.trial_id).filter_by(upload_id=upload)))


def counts(skipped: str | None, excluded: bool | None, restorable: bool) -> bool:
    """Return whether a trial counts toward skill. A caller's ruling overrules the reader's verdict."""
    return restorable and (skipped is None if excluded is None else not excluded)


_Event = tuple[EventType, int, tuple[tuple[str, object], ...]]  # its type, participant and other data


class Journal:
    """Gathers what one transaction does to trials, so that each person is refitted and notified once."""

    def __init__(self) -> None:
        self.entries: dict[_Event, list[int]] = defaultdict(list)
        self.dates: list[datetime] = []

    def added(self, trial: Record, context: str, person: int | None = None) -> None:
        """Record a new trial, or one that has moved to `person`."""
        about = ("context", context), ("upload_id", trial.upload_id)
        self._record(("trials.added", person or trial.participant_id, about), trial)

    def changed(self, trial: Record, new_date: datetime | None = None) -> None:
        self._record(("trials.changed", trial.participant_id, ()), trial)
        self.dates.append(new_date or trial.recorded_at)

    def removed(self, trial: Record) -> None:
        self._record(("trials.removed", trial.participant_id, ()), trial)

    def trials(self, kind: EventType) -> set[int]:
        return {trial for event, ids in self.entries.items() if event[0] == kind for trial in ids}

    def _record(self, event: _Event, trial: Record) -> None:
        self.entries[event].append(trial.id)
        self.dates.append(trial.recorded_at)


@contextmanager
def journalled(connection: Connection, domain: Domain) -> Iterator[Journal]:
    """Yield a journal. On leaving, write its events and queue the fits that its changes call for."""
    journal = Journal()
    yield journal
    added = journal.trials("trials.added")
    for (kind, person, about), ids in journal.entries.items():
        if reported := set(ids) - added if kind == "trials.changed" else set(ids):
            record_event(connection, kind, domain.id, person, **dict(about), trials=sorted(reported))
    if journal.entries:
        trials_changed(connection, domain, {person for _, person, _ in journal.entries}, min(journal.dates))


def check_attached(
    spec: DomainSpec, metrics: Mapping[str, float | None], conditions: Mapping[str, str | float | None]
) -> Attached:
    """Return a request's metrics and conditions as they are stored. Raises for any that the spec lacks."""
    if DURATION in metrics:
        raise ProblemError("A trial's duration comes from its own clock: leave it out of the metrics.")
    for kind, given, known in (("metric", metrics, spec.metrics), ("condition", conditions, spec.conditions)):
        if unknown := [name for name, value in given.items() if value is None and name not in known]:
            raise ProblemError(f"There is no {kind} {unknown[0]} to remove: GET the domain lists them.")
    spec.check_metrics(without_removed(metrics))
    stated: Attached = {
        "metrics": dict(metrics),
        "conditions": dict.fromkeys(conditions) | spec.read_conditions(without_removed(conditions)),
    }
    return {column: values for column, values in stated.items() if values}


def without_removed(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def with_attached(trial: Any, *layers: Attached) -> dict[str, Any]:
    """Return the columns of a stored or freshly cut trial once `layers` are attached. The last one wins."""
    attached: Attached = {}
    for layer in layers:
        attached |= {column: attached.get(column, {}) | values for column, values in layer.items() if values}
    return {
        "attached": attached,
        "metrics": without_removed(trial.metrics | attached.get("metrics", {})),
        "conditions": without_removed(trial.conditions | attached.get("conditions", {})),
    }


_CHANGEABLE = select(
    *trials.c["id", "participant_id", "recorded_at", "counts", "metrics", "conditions", "attached"]
)


def attach(connection: Connection, which: ColumnElement[bool], given: Attached, journal: Journal) -> None:
    """Attach a caller's metrics or conditions to the trials that `which` selects."""
    for trial in connection.execute(_CHANGEABLE.where(which)).all() if given else []:
        values = with_attached(trial, trial.attached, given)
        if values["attached"] != trial.attached:
            connection.execute(trials.update().filter_by(id=trial.id), values)
            if trial.counts:
                journal.changed(trial)


def annotate_upload(connection: Connection, upload: Record, label: str | None, given: Attached) -> None:
    """Set an upload's label, and the conditions that every later cut of it gives its trials."""
    values = {"label": label or upload.label, "conditions": upload.conditions | given.get("conditions", {})}
    if values != {"label": upload.label, "conditions": upload.conditions}:
        connection.execute(uploads.update().filter_by(id=upload.id), values)


def is_past(moment: datetime) -> bool:
    return moment <= now() + _DATE_LEEWAY


def check_past(moment: datetime | None) -> None:
    """Refuse a date in the future, since that trial would stay the latest whatever came after it."""
    if moment and not is_past(moment):
        raise ProblemError(
            f"{moment:%Y-%m-%d %H:%M} UTC is in the future: correct the date, or leave it out."
        )


def redate(connection: Connection, dates: dict[int, datetime], journal: Journal, *, correcting: bool) -> int:
    """Give trials these dates, by id. Returns how many kept a corrected date instead.

    A date that is set by `correcting` can be changed only by another correction.
    """
    kept = 0
    for trial in connection.execute(_CHANGEABLE.where(trials.c.id.in_(dates))).all():
        is_changed = trial.recorded_at != dates[trial.id]
        if correcting or (is_changed and "date" not in trial.attached):
            attached = trial.attached | (CORRECTED_DATE if correcting else {})
            values = {"recorded_at": dates[trial.id], "attached": attached}
            connection.execute(trials.update().filter_by(id=trial.id), values)
            if is_changed and trial.counts:
                journal.changed(trial, dates[trial.id])
        elif is_changed:
            kept += 1
    return kept


def redate_upload(
    connection: Connection, upload_id: int, start: datetime, journal: Journal, *, correcting: bool
) -> int:
    """Date an upload and every trial that it holds, as `redate` does."""
    own = select(trials.c.id, trials.c.start).filter_by(upload_id=upload_id)
    copied = select(copies.c.trial_id, copies.c.start).filter_by(upload_id=upload_id)
    offsets = connection.execute(own.union_all(copied))
    dates = {trial: start + timedelta(seconds=offset) for trial, offset in offsets}
    if (kept := redate(connection, dates, journal, correcting=correcting)) < len(dates):
        connection.execute(uploads.update().filter_by(id=upload_id), {"recorded_at": start})
    return kept


def hold_copy(connection: Connection, upload_id: int, trial_id: int, start: float, duration: float) -> None:
    """Record that these seconds of an upload are a copy of a trial that was taken from another."""
    key = {"upload_id": upload_id, "trial_id": trial_id}
    connection.execute(copies.delete().filter_by(**key))
    connection.execute(copies.insert(), key | {"start": start, "duration": duration})


def _make_source(connection: Connection, copy: Record) -> None:
    connection.execute(copies.delete().filter_by(upload_id=copy.upload_id, trial_id=copy.trial_id))
    move = {"upload_id": copy.upload_id, "start": copy.start}
    connection.execute(trials.update().filter_by(id=copy.trial_id), move)


def hand_over(connection: Connection, which: ColumnElement[bool]) -> dict[int, int]:
    """Give each of these trials to the oldest upload that has a copy of it. Returns those, by trial."""
    holders = select(copies).join(trials, copies.c.trial_id == trials.c.id).where(which)
    oldest = {row.trial_id: row for row in connection.execute(holders.order_by(copies.c.upload_id.desc()))}
    for copy in oldest.values():
        _make_source(connection, copy)
    return {trial_id: copy.upload_id for trial_id, copy in oldest.items()}


def take_over(connection: Connection, upload_id: int) -> None:
    """Make an upload the source of the trials that it has copies of. Their sources then hold the copies."""
    source = trials.c.upload_id.label("source"), trials.c.start.label("source_start")
    held = select(copies, *source).join(trials).where(copies.c.upload_id == upload_id)
    for copy in connection.execute(held).all():
        _make_source(connection, copy)
        hold_copy(connection, copy.source, copy.trial_id, copy.source_start, copy.duration)


def holders_of(connection: Connection, trial_ids: Collection[int]) -> set[int]:
    """Return the uploads that hold any of these trials."""
    sources = select(trials.c.upload_id).where(trials.c.id.in_(trial_ids))
    copying = select(copies.c.upload_id).where(copies.c.trial_id.in_(trial_ids))
    return set(connection.scalars(sources.union(copying)))


def remove_upload(connection: Connection, upload_id: int, journal: Journal) -> set[int]:
    """Delete an upload, with the trials that no other upload holds. Returns the contexts that lost any."""
    own = trials.c.upload_id == upload_id
    hand_over(connection, own)
    columns = *trials.c["id", "participant_id", "context_id", "recorded_at"], WANTED.label("wanted")
    lost = connection.execute(select(*columns).where(own)).all()
    for trial in lost:
        if trial.wanted:
            journal.removed(trial)
    gone = uploads.delete().filter_by(id=upload_id).returning(uploads.c.context_id)
    return {*connection.scalars(gone), *(trial.context_id for trial in lost)}


def remove_trial(connection: Connection, trial: Record, journal: Journal) -> set[int]:
    """Delete a trial from every upload that holds it. Returns the contexts that lost any trial.

    An upload goes with its last wanted trial. Until then it records the gap, which a new cut must leave.
    """
    held = select(*copies.c["upload_id", "start", "duration"]).filter_by(trial_id=trial.id)
    holders = [trial, *connection.execute(held)]
    connection.execute(trials.delete().filter_by(id=trial.id))
    journal.removed(trial)
    touched = {trial.context_id}
    for holder in holders:
        upload = uploads.c.id == holder.upload_id
        if connection.scalar(select(exists().where(held_by(holder.upload_id), WANTED))):
            removed = connection.execute(select(uploads.c.removed).where(upload)).scalar_one()
            span = [holder.start, holder.start + holder.duration]
            connection.execute(uploads.update().where(upload).values(removed=[*removed, span]))
        else:
            touched |= remove_upload(connection, holder.upload_id, journal)
    return touched
