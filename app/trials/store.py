"""Stores trials and the files that they came from, and loads trials as records for `assessment`.

A trial is taken from one upload, its source. Other uploads may hold copies of it, and it lasts as long as any
of them. Every transaction that changes trials does so inside `journalled`, which writes the events and has
the people concerned refitted.

A file is kept as gzip, or as packed text where that is smaller. A large one is written ahead, a part at a
time, and joins its upload in one short step, because writing hundreds of megabytes under the domain's lock
would hold up every other change.
"""

import io
import shutil
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from datetime import datetime, timedelta
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from fastapi import Request
from isal import igzip
from sqlalchemy import ColumnElement, Connection, case, exists, func, null, select, true
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from app.domains.service import Domain, trials_changed
from app.errors import NotFoundError, OutdatedError, ProblemError
from app.events.schemas import EventType
from app.events.service import record_event
from app.http.access import Caller
from app.http.messages import body_chunks
from app.storage.arrays import pack_text, unpack_channels, unpack_text
from app.storage.database import Database, Record
from app.storage.tables import (
    contexts,
    copies,
    drills,
    files,
    layouts,
    now,
    participants,
    parts,
    trials,
    uploads,
)
from assessment.records import Drill, Person, TrialRecord
from sports import TooLargeError
from sports.formats.decoding import GZIP_MAGIC, MAX_UPLOAD_BYTES, check_limit, decode
from sports.spec import DURATION, DomainSpec

_LARGE_BYTES = 2 * 2**20
_CHUNK_BYTES = 2**20
_MAX_KEPT_BYTES = 450 * 2**20  # it is held in memory, here and in its reader
_MAX_SIDECAR_BYTES = 2**20
_MULTIPART = "Send one file in the field `file`, its .ldx if any in `sidecar`, and the rest in the URL."
_PART_BYTES = 4 * 2**20
_TURN_SECONDS = 0.02  # SQLite's writers do not queue: they get in only if the lock is free when they look
_ABANDONED_AFTER = timedelta(hours=1)
_UNCLAIMED = files.c.upload_id.is_(None)
_NEW_FILE, _NEW_PART = files.insert().returning(files.c.id), parts.insert()


@asynccontextmanager
async def receive_file(request: Request) -> AsyncIterator[tuple[UploadFile, str | None]]:
    """Yield the raw body or the multipart field `file`, spooled to disk, and the text of `sidecar`."""
    chunks, sidecar = body_chunks(request, MAX_UPLOAD_BYTES), None
    if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        try:
            form = await MultiPartParser(request.headers, chunks, max_files=2, max_fields=0).parse()
        except (MultiPartException, ValueError):
            raise ProblemError(f"The form cannot be used. {_MULTIPART}") from None
        file = form.get("file")
        if not isinstance(file, UploadFile):
            raise ProblemError(f"The form has no file. {_MULTIPART}")
        if len(form.multi_items()) > len(form.keys() & {"file", "sidecar"}):
            raise ProblemError(f"The form has a second file. {_MULTIPART}")
        if isinstance(beside := form.get("sidecar"), UploadFile):
            with beside.file:
                check_limit(beside.size or 0, _MAX_SIDECAR_BYTES, "bytes in its sidecar")
                sidecar = decode(await beside.read()).replace("\0", "") or None
    else:
        file = UploadFile(SpooledTemporaryFile(_CHUNK_BYTES), size=0)  # type: ignore[arg-type]  # noqa: SIM115
        async for chunk in chunks:
            await file.write(chunk)
    with file.file:
        if not file.size:
            raise ProblemError(
                "The body is empty: send a file (curl --data-binary @FILE) or one trial as JSON."
            )
        yield file, sidecar


async def needs_large_reader(file: UploadFile) -> bool:
    """Return whether a file is large. A gzip file counts as large, since it can unpack to any size."""
    await file.seek(0)
    return (file.size or 0) > _LARGE_BYTES or await file.read(len(GZIP_MAGIC)) == GZIP_MAGIC


def compress(file: IO[bytes]) -> bytes:
    file.seek(0)
    kept = io.BytesIO()
    with igzip.IGzipFile(fileobj=kept, mode="wb", compresslevel=1, mtime=0) as stream:  # type: ignore[no-untyped-call]
        shutil.copyfileobj(file, stream, _CHUNK_BYTES)
    if kept.tell() > _MAX_KEPT_BYTES:
        raise TooLargeError(
            f"The file is over {_MAX_KEPT_BYTES // 2**20} MiB compressed: send a shorter stretch."
        )
    return kept.getvalue()


@contextmanager
def written_ahead(database: Database, content: bytes, size: int) -> Iterator[bytes | int]:
    """Yield the `file` argument for `keep_file`: a small file's bytes, or the id of a large file's row.

    `content` is the gzip of `size` bytes. A large file is written here, before the upload's transaction, and
    is deleted again on leaving unless `keep_file` has linked it to an upload.
    """
    if size <= _LARGE_BYTES and b"\0" not in (text := igzip.decompress(content)):  # type: ignore[no-untyped-call]
        content = min(content, pack_text(text), key=len)
    if len(content) <= _PART_BYTES:
        yield content
        return
    with database.writing() as connection:
        file_id = connection.execute(_NEW_FILE).scalar_one()
    try:
        for start in range(0, len(content), _PART_BYTES):
            with database.writing() as connection:
                _add_part(connection, file_id, start, content[start : start + _PART_BYTES])
            time.sleep(_TURN_SECONDS if database.is_sqlite else 0)
        yield file_id
    finally:
        with database.writing() as connection:
            connection.execute(files.delete().where(files.c.id == file_id, _UNCLAIMED))


def keep_file(connection: Connection, upload_id: int, file: bytes | int) -> None:
    """Attach a file to an upload that has none yet. `file` is its bytes, or an id from `written_ahead`."""
    if isinstance(file, bytes):
        _add_part(connection, connection.execute(_NEW_FILE, {"upload_id": upload_id}).scalar_one(), 0, file)
    elif not connection.execute(files.update().filter_by(id=file).values(upload_id=upload_id)).rowcount:
        raise OutdatedError("Storing the file took too long: send it again.")


def _add_part(connection: Connection, file_id: int, start: int, content: bytes) -> None:
    connection.execute(_NEW_PART, {"file_id": file_id, "start": start, "content": content})


def read_file(connection: Connection, upload_id: int) -> bytes:
    """Return an upload's bytes, as gzip."""
    query = select(parts.c.content).join(files).where(files.c.upload_id == upload_id)
    content = b"".join(connection.scalars(query.order_by(parts.c.start)))
    return content if content.startswith(GZIP_MAGIC) else compress(io.BytesIO(unpack_text(content)))


def drop_abandoned_files(connection: Connection) -> None:
    """Delete the large files that a server had begun to store, but was killed before linking to an upload."""
    connection.execute(files.delete().where(_UNCLAIMED, files.c.created_at < now() - _ABANDONED_AFTER))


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


def require_owners(connection: Connection, caller: Caller, upload_id: int) -> None:
    """Raise 403 if any of an upload's trials belongs to a participant whom the API key does not cover."""
    if caller.personal:
        owners = select(participants.c.name).join(trials).where(held_by(upload_id)).distinct()
        for name in connection.scalars(owners).all():
            caller.require_participant(name)


def counts(skipped: str | None, excluded: bool | None, restorable: bool) -> bool:
    """Return whether a trial counts toward skill. A caller's choice overrides the automatic validation."""
    return restorable and (skipped is None if excluded is None else not excluded)


_Event = tuple[EventType, int, tuple[tuple[str, object], ...]]  # its type, participant and other data


class Journal:
    """Gathers what one transaction does to trials, so that each person is refitted and notified once."""

    def __init__(self) -> None:
        self.entries: dict[_Event, list[int]] = defaultdict(list)
        self.dates: list[datetime] = []

    def added(self, trial: Record, context: str, person: int | None = None) -> None:
        """Note in the journal that a participant has gained a trial, so that they are refitted and notified.

        The trial is either new, or has moved here from someone else. `person` is the id of the participant
        who gains it, and defaults to the one in the trial's row.
        """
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
    """Yield a `Journal`, in which the block notes each trial that it adds, changes or removes.

    When the block ends, those changes are added to the event feed, and a job is queued to refit the
    participants concerned.
    """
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
    """Validate the metrics and conditions that a request sets on a trial, and return them in stored form.

    A value of None removes that metric or condition. A name that the spec does not declare raises an error.
    """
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
    """Return a trial's `attached`, `metrics` and `conditions` columns, with a caller's values merged in.

    The trial may be stored or freshly cut. Later `layers` override earlier ones.
    """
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
    """Store an upload's label and conditions. Its trials get these conditions whenever it is cut again."""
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
    """Set the dates of trials, given by id, and return how many were left unchanged as already corrected.

    With `correcting`, every date is set and is marked as a user's correction. Without it, a trial that has
    such a mark keeps its date.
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
    """Set an upload's start time, and date each of its trials by the trial's offset in the file.

    With `correcting`, the change is a user's correction: it replaces every trial's date, and marks each as
    corrected. Without it, a trial whose date a user has corrected keeps that date. Returns how many trials
    kept theirs. If all of them did, the upload's start time is left unchanged too.
    """
    own = select(trials.c.id, trials.c.start).filter_by(upload_id=upload_id)
    copied = select(copies.c.trial_id, copies.c.start).filter_by(upload_id=upload_id)
    offsets = connection.execute(own.union_all(copied))
    dates = {trial: start + timedelta(seconds=offset) for trial, offset in offsets}
    if (kept := redate(connection, dates, journal, correcting=correcting)) < len(dates):
        connection.execute(uploads.update().filter_by(id=upload_id), {"recorded_at": start})
    return kept


def hold_copy(connection: Connection, upload_id: int, trial_id: int, start: float, duration: float) -> None:
    """Record that this time interval of an upload duplicates a trial whose source is another upload."""
    key = {"upload_id": upload_id, "trial_id": trial_id}
    connection.execute(copies.delete().filter_by(**key))
    connection.execute(copies.insert(), key | {"start": start, "duration": duration})


def _make_source(connection: Connection, copy: Record) -> None:
    connection.execute(copies.delete().filter_by(upload_id=copy.upload_id, trial_id=copy.trial_id))
    move = {"upload_id": copy.upload_id, "start": copy.start}
    connection.execute(trials.update().filter_by(id=copy.trial_id), move)


def hand_over(connection: Connection, which: ColumnElement[bool]) -> dict[int, int]:
    """Reassign each trial that `which` selects to the oldest other upload that contains a copy of it.

    Returns the id of each reassigned trial's new upload, by trial id. A trial with no copy is unchanged.
    """
    holders = select(copies).join(trials, copies.c.trial_id == trials.c.id).where(which)
    oldest = {row.trial_id: row for row in connection.execute(holders.order_by(copies.c.upload_id.desc()))}
    for copy in oldest.values():
        _make_source(connection, copy)
    return {trial_id: copy.upload_id for trial_id, copy in oldest.items()}


def take_over(connection: Connection, upload_id: int) -> None:
    """Make this upload the source of every trial of which it contains a copy.

    Each trial's former source is then recorded as containing a copy instead.
    """
    source = trials.c.upload_id.label("source"), trials.c.start.label("source_start")
    held = select(copies, *source).join(trials).where(copies.c.upload_id == upload_id)
    for copy in connection.execute(held).all():
        _make_source(connection, copy)
        hold_copy(connection, copy.source, copy.trial_id, copy.source_start, copy.duration)


def holders_of(connection: Connection, trial_ids: Collection[int]) -> set[int]:
    """Return the ids of the uploads that contain any of these trials, as their source or as a copy."""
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

    An upload is deleted too, unless it has another trial that counts or that a caller has excluded or
    restored. An upload that stays records the deleted trial's time interval, so that cutting the file again
    does not bring the trial back.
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


_BATCH = 500


def load_trials(
    connection: Connection, which: ColumnElement[bool], *, streamed: bool = False
) -> Iterator[tuple[int, TrialRecord]]:
    """Return the selected trials as records, oldest first, each with its participant's id."""
    query = (
        select(
            *trials.c["participant_id", "id", "recorded_at", "metrics", "conditions", "aligned"],
            layouts.c.id.label("key"),
        )
        .join_from(trials, layouts, layouts.c.context_id == trials.c.context_id)
        .where(which)
        .order_by(trials.c.recorded_at, trials.c.id)
    )
    for row in connection.execute(query.execution_options(yield_per=_BATCH) if streamed else query):
        aligned = unpack_channels(row.aligned)
        yield (
            row.participant_id,
            TrialRecord(row.id, row.key, row.recorded_at, aligned, row.metrics, row.conditions),
        )


def most_recent(which: ColumnElement[bool], count: int | ColumnElement[int]) -> ColumnElement[bool]:
    """Narrow the SQL condition `which` to the last `count` trials of each person in each context."""
    rank = func.row_number().over(
        partition_by=(trials.c.participant_id, trials.c.context_id),
        order_by=(trials.c.recorded_at.desc(), trials.c.id.desc()),
    )
    ranked = select(trials.c.id, rank.label("rank")).where(which).subquery()
    return trials.c.id.in_(select(ranked.c.id).where(ranked.c.rank <= count))


def load_people(
    connection: Connection, who: ColumnElement[bool], until: datetime | None = None, recent: int | None = None
) -> dict[int, Person]:
    """Return the participants that `who` selects, with their trials and drill results, by id.

    With `recent`, only that many of each participant's latest trials in each context are loaded.
    """
    chosen = select(participants.c.id, participants.c.name).where(who).order_by(participants.c.id)
    people = {person: Person(name, []) for person, name in connection.execute(chosen)}
    ids = select(participants.c.id).where(who)
    which = (
        trials.c.participant_id.in_(ids)
        & trials.c.counts
        & (trials.c.recorded_at <= until if until else true())
    )
    for person, record in load_trials(
        connection, most_recent(which, recent) if recent else which, streamed=len(people) > 1
    ):
        people[person].trials.append(record)
    results = select(drills).where(
        drills.c.participant_id.in_(ids), drills.c.measured_at <= until if until else true()
    )
    for row in connection.execute(results.order_by(drills.c.measured_at, drills.c.id)):
        people[row.participant_id].drills.append(Drill(row.measured_at, row.results))
    return people


def load_person(connection: Connection, person: int, until: datetime | None = None) -> Person:
    """Return one participant with their trials. One who has just been erased is returned with none."""
    return load_people(connection, participants.c.id == person, until).get(person, Person("", []))
