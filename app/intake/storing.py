"""Storing an upload that has been cut: all of it or none, and never twice."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, func, select
from sqlalchemy.exc import IntegrityError

from app.contexts.store import Setup
from app.domains.store import Domain, find_domain
from app.errors import ConflictError
from app.intake.arrival import Arrival
from app.intake.changes import annotate, require_owners
from app.intake.schemas import Created, UploadAnswer
from app.participants.store import ensure_participant
from app.storage.columns import now
from app.storage.database import Database, Record
from app.storage.tables.cohort import contexts, files, participants, trials, uploads
from app.trials.changes import evidence_of
from app.trials.copies import find_copies
from app.trials.dates import redate, redate_upload
from app.trials.holding import hold, link_old_copies
from app.trials.journal import Journal, journalled
from app.trials.matching import Matcher
from app.trials.schemas import Trial
from app.trials.store import TRIALS, attach
from app.uploads.files import keep_file, written_ahead
from app.uploads.store import UPLOADS, held_by
from sports.trial import ReadOptions

_MOVE = "If that was a mistake, move the file or its trials, or delete them and send it again."
_SAME = UPLOADS.where(uploads.c.domain_id == bindparam("domain"), uploads.c.identity == bindparam("identity"))
_LATEST = select(func.max(trials.c.recorded_at)).where(
    trials.c.participant_id == bindparam("person"), trials.c.recorded_at <= bindparam("now"), trials.c.counts
)
_INSERT = uploads.insert().returning(
    *uploads.c["id", "participant_id", "context_id", "recorded_at", "removed", "conditions"]
)
_ORDERED = TRIALS.order_by(trials.c.recorded_at, trials.c.id)
_TAKEN = _ORDERED.where(trials.c.upload_id == bindparam("upload"))


class _NotRoutineError(Exception):
    """The upload may concern other people than its sender."""


def take_in(database: Database, domain: str, arrival: Arrival, content: bytes) -> tuple[UploadAnswer, bool]:
    """The answer, and whether the upload is new. A routine one locks only its person, so that different
    people's uploads commit side by side."""

    def store(file: bytes | int, shared: bool) -> tuple[UploadAnswer, bool]:
        with database.writing() as connection:
            stored = find_domain(connection, domain, lock=True, shared=shared)
            with journalled(connection, stored) as journal:
                return _store(connection, stored, journal, arrival, file, shared)

    with written_ahead(database, content) as file:
        if arrival.placement.is_routine and not arrival.names_equipment and not database.is_sqlite:
            with suppress(_NotRoutineError, IntegrityError):  # someone else may be storing the same content
                return store(file, shared=True)
        return store(file, shared=False)


def _store(
    connection: Connection,
    domain: Domain,
    journal: Journal,
    arrival: Arrival,
    file: bytes | int,
    shared: bool,
) -> tuple[UploadAnswer, bool]:
    person, is_new_person = ensure_participant(connection, domain, arrival.participant)
    earlier = connection.execute(_SAME, {"domain": domain.id, "identity": arrival.cut.identity}).first()
    if earlier and shared:
        raise _NotRoutineError
    if earlier:
        _check_same_place(connection, earlier, person, arrival.query.context)
    else:
        arrival.check_equipment(arrival.placement.setup.equipment)
    arrival.check_trials()
    context_id, setup = arrival.placement.store(connection, domain, person)
    if not earlier:
        arrival.check_equipment(setup.equipment)  # another first upload may have named it meanwhile
    if arrival.names_equipment:
        connection.execute(contexts.update().filter_by(id=context_id), {"equipment": arrival.cut.equipment})
    intake = _Intake(connection, journal, arrival, file, person, setup)
    upload_id, rows = intake.again(earlier) if earlier else intake.first(domain)
    found = [Trial(**row._asdict()) for row in rows if arrival.caller.sees(row.participant)]
    added = len(journal.trials("trials.added") & {trial.id for trial in found})
    created = Created(participant=is_new_person, context=arrival.placement.setup.id is None)
    return arrival.answer(found, upload_id, added, created, intake.notes), bool(upload_id and not earlier)


@dataclass
class _Intake:
    connection: Connection
    journal: Journal
    arrival: Arrival
    file: bytes | int
    person: int
    setup: Setup
    notes: list[str] = field(default_factory=list)

    def first(self, domain: Domain) -> tuple[int | None, list[Record]]:
        """Content that has not come before, though its trials may have. It is kept if any has not."""
        arrival, cut, context_id = self.arrival, self.arrival.cut, self.setup.id or 0
        copies = find_copies(self.connection, domain.spec, context_id, self.person, cut, cut.trials, None)
        if stranger := next((copy for copy in copies.values() if copy.participant_id != self.person), None):
            raise _held_by(self.connection, stranger.participant_id)
        start, upload_id = arrival.stated_start or self._start_if_undated(copies), None
        if any(trial.skipped is None and trial.start not in copies for trial in cut.trials):
            upload_id = self._add(domain, start, copies)
        if not copies and upload_id and "metrics" not in arrival.attached:
            return upload_id, list(self.connection.execute(_TAKEN, {"upload": upload_id}))
        if copies:
            self.notes.append(f"{len(copies)} of its trials came before in another file, and count once.")
        if arrival.query.recorded_at or upload_id:
            starts = {copy.id: start + timedelta(seconds=offset) for offset, copy in copies.items()}
            redate(self.connection, starts, self.journal)
        held = held_by(upload_id) if upload_id else trials.c.id.in_([copy.id for copy in copies.values()])
        return upload_id, self._with_attached(held)

    def again(self, earlier: Record) -> tuple[int, list[Record]]:
        """The same content, perhaps with other options, another date or more to attach."""
        arrival, query = self.arrival, self.arrival.query
        is_same = _is_read_alike(earlier, arrival)
        is_redated = query.recorded_at not in (None, earlier.recorded_at)
        if not is_same or is_redated or arrival.attached or earlier.unlinked:
            require_owners(self.connection, arrival.caller, earlier.id)
        if earlier.unlinked is not None:
            self._recover(earlier)
        if not is_same:
            self.connection.execute(files.delete().filter_by(upload_id=earlier.id))
            keep_file(self.connection, earlier.id, self.file)
            self.notes.append(
                "This content came before with other units, columns or statements, and was replaced."
            )
        if not is_same or earlier.unlinked or arrival.placement.recut:
            self.connection.execute(uploads.update().filter_by(id=earlier.id), self._reading())
            upload = self.connection.execute(UPLOADS.where(uploads.c.id == earlier.id)).one()
            Matcher(self.connection, self.journal, upload, self.setup).match(arrival.cut, seek_copies=True)
        if is_same and not self.journal.trials("trials.added"):
            self.notes.append("This content came before: nothing was added.")
        if query.recorded_at and is_redated:
            redate_upload(self.connection, earlier.id, query.recorded_at, self.journal)
        annotate(self.connection, earlier, query.label, arrival.attached)
        return earlier.id, self._with_attached(held_by(earlier.id))

    def _add(self, domain: Domain, start: datetime, copies: dict[float, Record]) -> int:
        values = self._reading() | {
            "domain_id": domain.id,
            "participant_id": self.person,
            "context_id": self.setup.id,
            "identity": self.arrival.cut.identity,
            "recorded_at": start,
            "label": self.arrival.query.label,
            "conditions": self.arrival.attached.get("conditions", {}),
        }
        upload = self.connection.execute(_INSERT, values).one()
        keep_file(self.connection, upload.id, self.file)
        matcher = Matcher(self.connection, self.journal, upload, self.setup)
        for trial in self.arrival.cut.trials:
            if trial.start in copies:
                hold(self.connection, upload.id, copies[trial.start].id, trial)
            else:
                matcher.add(trial)
        return int(upload.id)

    def _reading(self) -> dict[str, Any]:
        cut, options = self.arrival.cut, self.arrival.options.model_dump(exclude_none=True)
        return {
            "digest": cut.digest,
            "options": options,
            "format": cut.format,
            "size": self.arrival.size,
        } | evidence_of(cut)

    def _start_if_undated(self, copies: dict[float, Record]) -> datetime:
        """Trials that came before date the rest, unless the file would then end in the future."""
        if copies:
            implied = (copy.recorded_at - timedelta(seconds=offset) for offset, copy in copies.items())
            return min(next(implied), self.arrival.start_if_undated())
        return self.arrival.start_if_undated(
            self.connection.scalar(_LATEST, {"person": self.person, "now": now()})
        )

    def _recover(self, earlier: Record) -> None:
        """0.1.0 lost the trials that this file had copies of if their first file was deleted."""
        link_old_copies(self.connection, self.setup.spec, earlier, self.arrival.cut)
        row = uploads.c.id == earlier.id
        removed = self.connection.execute(select(uploads.c.removed).where(row)).scalar_one()
        deleted = [span for span in removed if span not in earlier.unlinked]
        self.connection.execute(uploads.update().where(row), {"removed": deleted, "unlinked": None})

    def _with_attached(self, held: ColumnElement[bool]) -> list[Record]:
        given = self.arrival.attached
        attach(
            self.connection, held, {name: given[name] for name in given.keys() - {"metrics"}}, self.journal
        )
        if "metrics" in given:
            attach(self.connection, held & trials.c.skipped.is_(None), given, self.journal)
        return list(self.connection.execute(_ORDERED.where(held)))


def _is_read_alike(earlier: Record, arrival: Arrival) -> bool:
    """A sidecar that is not sent again is not thereby withdrawn."""
    kept, sent = ReadOptions(**earlier.options), arrival.options
    if (earlier.digest, kept) == (
        arrival.cut.digest,
        sent.model_copy(update={"sidecar": sent.sidecar or kept.sidecar}),
    ):
        return True
    if kept.sidecar and not sent.sidecar:
        raise ConflictError("This file came before with its sidecar: to read it otherwise, send both again.")
    return False


def _held_by(connection: Connection, person: int) -> ConflictError:
    name = connection.scalar(select(participants.c.name).where(participants.c.id == person))
    return ConflictError(
        f"The same recording is already stored under the participant {name}. {_MOVE}",
        discreet="The same recording is already stored, and cannot count twice.",
    )


def _check_same_place(connection: Connection, upload: Record, person: int, context: str) -> None:
    if upload.participant_id != person:
        raise _held_by(connection, upload.participant_id)
    if upload.context != context:
        raise ConflictError(f"The same recording is already stored in the context {upload.context}. {_MOVE}")
