"""Ingests an upload: cuts the file into trials, checks them, and stores them atomically and idempotently.

The file is cut outside any transaction. New content is stored with those of its trials that are not
duplicates. Content that was uploaded before keeps its existing upload, which is updated with whatever the new
request states.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import count
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, func, select
from sqlalchemy.exc import IntegrityError

from app.domains.service import Domain, ensure_participant, find_domain
from app.errors import ConflictError, ProblemError
from app.http.access import Caller
from app.http.messages import FIRST_YEAR, by_name
from app.storage.database import Record
from app.storage.tables import files, now, participants, trials, uploads
from app.trials.courses import ContextSetup, setup_of
from app.trials.cutting import CutFile, KeptFile
from app.trials.layouts import Placement, place_upload
from app.trials.matching import Matcher, find_duplicates
from app.trials.readers import Cutter
from app.trials.schemas import Created, Trial, UploadAnswer, UploadQuery
from app.trials.store import (
    TRIALS,
    UPLOADS,
    Attached,
    Journal,
    annotate_upload,
    attach,
    check_attached,
    held_by,
    hold_copy,
    is_past,
    journalled,
    keep_file,
    redate,
    redate_upload,
    require_owners,
    with_attached,
    written_ahead,
)
from sports.spec import DISTANCE, TIME, DomainSpec
from sports.trial import ReadOptions

_HOW_TO_MOVE = "If that was a mistake, move the file or its trials, or delete them and send it again."
_SAME_CONTENT = UPLOADS.where(
    uploads.c.domain_id == bindparam("domain"), uploads.c.identity == bindparam("identity")
)
_LATEST_DATE = select(func.max(trials.c.recorded_at)).where(
    trials.c.participant_id == bindparam("person"), trials.c.recorded_at <= bindparam("now"), trials.c.counts
)
_INSERT_UPLOAD = uploads.insert().returning(
    *uploads.c["id", "participant_id", "context_id", "recorded_at", "removed", "conditions"]
)
_IN_ORDER = TRIALS.order_by(trials.c.recorded_at, trials.c.id)
_TAKEN_FROM = _IN_ORDER.where(trials.c.upload_id == bindparam("upload"))


class _NeedsDomainLockError(Exception):
    """Storing this upload may affect other participants, so it needs the domain's exclusive lock."""


def take_in(
    cutter: Cutter,
    caller: Caller,
    domain: str,
    participant: str,
    query: UploadQuery,
    file: KeptFile,
    size: int,
) -> tuple[UploadAnswer, bool]:
    """Cut and store an upload of `size` bytes. Returns the answer, and whether the upload is new.

    A routine upload locks only its participant, so that different people's uploads commit side by side.
    """
    database = cutter.database
    with database.reading() as connection:
        stored = find_domain(connection, domain)
        setup = setup_of(connection, stored, query.context)
    attached = check_attached(stored.spec, query.metrics(), query.conditions())
    file = replace(file, options=_with_declared_names(file.options, stored.spec))
    placement = place_upload(cutter, stored, setup, file, caller, query.dry_run)
    arrival = _Arrival(caller, participant, query, file.options, attached, size, placement)
    if query.dry_run:
        return arrival.preview(), False

    def store(content: bytes | int, shared: bool) -> tuple[UploadAnswer, bool]:
        with database.writing() as connection:
            locked = find_domain(connection, domain, lock=True, shared=shared)
            with journalled(connection, locked) as journal:
                return _store(connection, locked, journal, arrival, content, shared)

    is_routine = placement.is_routine and not placement.names_vehicle(caller, query.any_vehicle)
    with written_ahead(database, file.content, size) as content:
        if is_routine and not database.is_sqlite:
            with suppress(_NeedsDomainLockError, IntegrityError):  # someone may be storing the same content
                return store(content, shared=True)
        return store(content, shared=False)


def _with_declared_names(options: ReadOptions, spec: DomainSpec) -> ReadOptions:
    """Return the options with the channel names of their column mapping in the spec's letter case."""
    declared = (TIME, DISTANCE, *spec.channels)
    spellings = {name.casefold(): name for name in declared} | {name: name for name in declared}
    pairs = [
        f"{spellings.get(name) or spellings.get(name.casefold(), name)}={column}"
        for name, column in options.columns.items()
    ]
    return options.model_copy(update={"columns": by_name("column of", pairs)})


@dataclass(frozen=True)
class _Arrival:
    """An upload that has been cut and is not yet stored."""

    caller: Caller
    participant: str
    query: UploadQuery
    options: ReadOptions
    attached: Attached
    size: int
    placement: Placement

    @property
    def cut(self) -> CutFile:
        return self.placement.cut

    @property
    def stated_start(self) -> datetime | None:
        """The start time that the caller gave, or else the file's own if it is plausible, or else None."""
        dated = self.cut.recorded_at
        is_plausible = dated and dated.year >= FIRST_YEAR and is_past(dated)
        return self.query.recorded_at or (dated if is_plausible else None)

    def start_to_end_now(self) -> datetime:
        last = self.cut.trials[-1] if self.cut.trials else None
        return now() - timedelta(seconds=last.start + last.duration if last else 0)

    def check_trials(self) -> None:
        usable = [trial for trial in self.cut.trials if trial.skipped is None]
        if not usable:
            raise ProblemError(
                f"The file holds no trial that can be used. {self.cut.verdict or 'Send a whole trial.'}"
            )
        if "metrics" in self.attached and len(usable) > 1:
            raise ProblemError(
                f"The file holds {len(usable)} trials, and a rating is for one: rate each of them afterwards."
            )
        for trial in usable:
            stated = {name: trial.metrics[name] for name in self.cut.stated_metrics if name in trial.metrics}
            self.placement.setup.spec.check_metrics(stated)

    def answer(
        self, found: Sequence[Trial], upload_id: int | None, added: int, created: Created, notes: list[str]
    ) -> UploadAnswer:
        dated = self.cut.recorded_at
        if dated and not self.stated_start:
            notes = [f"The file's date, {dated:%Y-%m-%d %H:%M}, cannot be right, so it was not used.", *notes]
        return UploadAnswer(
            upload_id=upload_id,
            trials=[trial for trial in found if trial.counts],
            added=added,
            skipped=[trial for trial in found if not trial.counts],
            created=created,
            format=self.cut.format,
            vehicle=self.cut.equipment,
            columns=self.cut.columns,
            ignored=self.cut.ignored,
            notes=[*self.cut.notes, *self.placement.notes, *notes],
        )

    def preview(self) -> UploadAnswer:
        """Return the answer to a dry run: the trials that the file would add, with nothing stored."""
        self.placement.check_vehicle(self.placement.setup, self.query.any_vehicle)
        start, numbers = self.stated_start or self.start_to_end_now(), count(1)
        found = [
            Trial(
                id=None,
                upload_id=None,
                file=self.query.label,
                number=next(numbers) if trial.restorable else None,
                participant=self.participant,
                context=self.query.context,
                recorded_at=start + timedelta(seconds=trial.start),
                counts=trial.skipped is None,
                reason=trial.skipped,
                **vars(trial) | with_attached(trial, self.attached),
            )
            for trial in self.cut.trials
        ]
        return self.answer(found, None, 0, Created(), ["This was a dry run: nothing was stored."])


def _store(
    connection: Connection,
    domain: Domain,
    journal: Journal,
    arrival: _Arrival,
    content: bytes | int,
    shared: bool,
) -> tuple[UploadAnswer, bool]:
    placement, query = arrival.placement, arrival.query
    person, is_new_person = ensure_participant(connection, domain, arrival.participant)
    earlier = connection.execute(
        _SAME_CONTENT, {"domain": domain.id, "identity": arrival.cut.identity}
    ).first()
    if earlier and shared:
        raise _NeedsDomainLockError
    if earlier and earlier.participant_id != person:
        raise _stored_under(connection, earlier.participant_id)
    if earlier and earlier.context != query.context:
        raise ConflictError(
            f"The same recording is already stored in the context {earlier.context}. {_HOW_TO_MOVE}"
        )
    any_vehicle = query.any_vehicle or bool(earlier)
    placement.check_vehicle(placement.setup, any_vehicle)
    arrival.check_trials()
    _, setup = placement.store(connection, domain, person)
    placement.check_vehicle(setup, any_vehicle)  # another first upload may have named one meanwhile
    placement.name_vehicle(connection, setup, arrival.caller, query.any_vehicle)
    intake = _Intake(connection, journal, arrival, content, person, setup)
    upload_id, rows = intake.store_resent(earlier) if earlier else intake.store_new(domain)
    found = [Trial(**row._asdict()) for row in rows if arrival.caller.sees(row.participant)]
    added = len(journal.trials("trials.added") & {trial.id for trial in found})
    created = Created(participant=is_new_person, context=placement.setup.id is None)
    return arrival.answer(found, upload_id, added, created, intake.notes), bool(upload_id and not earlier)


def _stored_under(connection: Connection, person: int) -> ConflictError:
    name = connection.scalar(select(participants.c.name).where(participants.c.id == person))
    return ConflictError(
        f"The same recording is already stored under the participant {name}. {_HOW_TO_MOVE}",
        redacted="The same recording is already stored, and cannot count twice.",
    )


@dataclass(frozen=True)
class _Intake:
    """Stores one upload that has been cut into trials, within one transaction."""

    connection: Connection
    journal: Journal
    arrival: _Arrival
    content: bytes | int  # as `keep_file` takes it
    person: int
    setup: ContextSetup
    notes: list[str] = field(default_factory=list)

    def store_new(self, domain: Domain) -> tuple[int | None, Sequence[Record]]:
        """Store a file that was never uploaded before, and return its upload's id and its trials' rows.

        If every usable trial duplicates one from another file, the file is not kept and the id is None.
        """
        connection, arrival, cut = self.connection, self.arrival, self.arrival.cut
        duplicates = find_duplicates(connection, self.setup, self.person, cut, cut.trials, None)
        for duplicate in duplicates.values():
            if duplicate.participant_id != self.person:
                raise _stored_under(connection, duplicate.participant_id)
        start, upload_id = arrival.stated_start or self._start_if_undated(duplicates), None
        if any(trial.skipped is None and trial.start not in duplicates for trial in cut.trials):
            upload_id = self._insert_upload(domain, start, duplicates)
        if not duplicates and "metrics" not in arrival.attached:  # the usual case needs no more statements
            return upload_id, connection.execute(_TAKEN_FROM, {"upload": upload_id}).all()
        if duplicates:
            self.notes.append(f"{len(duplicates)} of its trials came before in another file, and count once.")
        if arrival.query.recorded_at or (upload_id and not arrival.stated_start):
            dates = {row.id: start + timedelta(seconds=offset) for offset, row in duplicates.items()}
            self._note_kept_dates(redate(connection, dates, self.journal, correcting=False))
        ids = [duplicate.id for duplicate in duplicates.values()]
        return upload_id, self._attach_to(held_by(upload_id) if upload_id else trials.c.id.in_(ids))

    def store_resent(self, earlier: Record) -> tuple[int, Sequence[Record]]:
        """Update the upload `earlier`, whose file was sent again, and return its id and its trials' rows.

        The new request may change the read options, date, label, conditions and metrics.
        """
        connection, arrival, query = self.connection, self.arrival, self.arrival.query
        is_replaced = not self._is_read_alike(earlier)
        start = None if query.recorded_at == earlier.recorded_at else query.recorded_at
        if is_replaced or start or arrival.attached or query.label not in (None, earlier.label):
            require_owners(connection, arrival.caller, earlier.id)
        if is_replaced:
            connection.execute(files.delete().filter_by(upload_id=earlier.id))
            keep_file(connection, earlier.id, self.content)
            connection.execute(uploads.update().filter_by(id=earlier.id), self._file_columns())
            self.notes.append(
                "This content came before with other units, columns, rate or conditions, and was replaced."
            )
        matcher = Matcher(connection, self.journal, earlier, self.setup)
        if is_replaced or arrival.placement.relayout or matcher.lacks_trials(arrival.cut):
            matcher.match(arrival.cut)
        if not is_replaced and not self.journal.trials("trials.added"):
            self.notes.append("This content came before: nothing was added.")
        if start:
            self._note_kept_dates(
                redate_upload(connection, earlier.id, start, self.journal, correcting=False)
            )
        annotate_upload(connection, earlier, query.label, arrival.attached)
        return earlier.id, self._attach_to(held_by(earlier.id))

    def _insert_upload(self, domain: Domain, start: datetime, duplicates: dict[float, Record]) -> int:
        connection, arrival = self.connection, self.arrival
        values = self._file_columns() | {
            "domain_id": domain.id,
            "participant_id": self.person,
            "context_id": self.setup.id,
            "identity": arrival.cut.identity,
            "recorded_at": start,
            "label": arrival.query.label,
            "conditions": arrival.attached.get("conditions", {}),
        }
        upload = connection.execute(_INSERT_UPLOAD, values).one()
        keep_file(connection, upload.id, self.content)
        for trial in arrival.cut.trials:
            if trial.start in duplicates:
                hold_copy(connection, upload.id, duplicates[trial.start].id, trial.start, trial.duration)
        # Undated files all end about now, and would interleave, so their trials follow the person's latest.
        is_undated = not (arrival.stated_start or duplicates)
        latest = (
            connection.scalar(_LATEST_DATE, {"person": self.person, "now": now()}) if is_undated else None
        )
        new = [trial for trial in arrival.cut.trials if trial.start not in duplicates]
        Matcher(connection, self.journal, upload, self.setup).add(new, not_before=latest)
        return int(upload.id)

    def _file_columns(self) -> dict[str, Any]:
        """Return the columns of an upload that depend on its bytes and on how they are read."""
        cut, options = self.arrival.cut, self.arrival.options.model_dump(exclude_none=True)
        read = {"digest": cut.digest, "options": options, "format": cut.format, "size": self.arrival.size}
        return read | cut.evidence

    def _start_if_undated(self, duplicates: dict[float, Record]) -> datetime:
        """Return a start time for an undated file, inferred from a stored trial that the file duplicates.

        With no duplicate, or if the file would then end in the future, it is dated so that it ends now.
        """
        implied = [row.recorded_at - timedelta(seconds=offset) for offset, row in duplicates.items()]
        return min([self.arrival.start_to_end_now(), *implied[:1]])

    def _is_read_alike(self, earlier: Record) -> bool:
        """Return whether the upload `earlier` has the same bytes and read options as this request.

        A sidecar file that was sent then need not be sent again. If it is left out and anything else differs,
        this raises ConflictError.
        """
        kept, sent = ReadOptions(**earlier.options), self.arrival.options
        completed = sent.model_copy(update={"sidecar": sent.sidecar or kept.sidecar})
        if earlier.digest == self.arrival.cut.digest and kept == completed:
            return True
        if completed != sent:
            raise ConflictError(
                "This file came before with its sidecar: to read it otherwise, send both again."
            )
        return False

    def _attach_to(self, held: ColumnElement[bool]) -> Sequence[Record]:
        """Store the request's conditions and metrics on the trials that `held` selects, and return those.

        Skipped trials get only the conditions.
        """
        given = self.arrival.attached
        if "conditions" in given:
            attach(self.connection, held, {"conditions": given["conditions"]}, self.journal)
        if "metrics" in given:
            attach(self.connection, held & trials.c.skipped.is_(None), given, self.journal)
        return self.connection.execute(_IN_ORDER.where(held)).all()

    def _note_kept_dates(self, kept: int) -> None:
        if kept:
            self.notes.append(
                f"The dates of {kept} of its trials were corrected earlier, and stay as they are."
            )
