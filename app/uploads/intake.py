"""Storing an upload that has been cut: all of it or none, and never twice."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import Connection, select

from app.contexts.store import Setup, confirm, ensure_context, keep_layout
from app.domains.store import Domain
from app.errors import ConflictError, ProblemError
from app.http.fields import FIRST_YEAR, LAST_YEAR
from app.participants.store import changed, ensure_participant
from app.storage.columns import now
from app.storage.database import Record
from app.storage.tables.cohort import contexts, files, participants, trials, uploads
from app.trials.attached import overlaid
from app.trials.schemas import Trial
from app.trials.store import TRIALS, attach
from app.uploads.copies import find_copy
from app.uploads.cutting import Cut, CutTrial
from app.uploads.files import keep_file
from app.uploads.schemas import Created, UploadAnswer, UploadQuery
from app.uploads.store import UPLOADS, annotate, store_trials

_MOVE = "If that was a mistake, move the trials with PATCH, or delete them and send the file again."


@dataclass(frozen=True)
class Arrival:
    participant: str
    query: UploadQuery
    size: int
    setup: Setup
    cut: Cut

    @property
    def recorded_at(self) -> datetime:
        dated = self.cut.recorded_at
        believable = dated if dated and FIRST_YEAR <= dated.year <= LAST_YEAR else None
        return self.query.recorded_at or believable or now()

    def answer(
        self, found: list[Trial], upload_id: int | None, created: Created, notes: list[str]
    ) -> UploadAnswer:
        return UploadAnswer(
            upload_id=upload_id,
            trials=[trial for trial in found if trial.counts],
            skipped=[trial for trial in found if not trial.counts],
            created=created,
            format=self.cut.format,
            vehicle=self.cut.vehicle,
            columns=self.cut.columns,
            ignored=self.cut.ignored,
            notes=[*self.cut.notes, *notes],
        )


def preview(arrival: Arrival) -> UploadAnswer:
    _check_vehicle(arrival, arrival.setup)
    start = arrival.recorded_at
    place = {"id": None, "upload_id": None, "participant": arrival.participant, "context": arrival.setup.name}
    found = [
        Trial(
            recorded_at=start + timedelta(seconds=trial.start),
            counts=trial.skipped is None,
            reason=trial.skipped,
            **place | vars(trial) | overlaid(trial, arrival.query.attached(arrival.setup.spec)),
        )
        for trial in arrival.cut.trials
    ]
    return arrival.answer(found, None, Created(), ["This was a dry run: nothing was stored."])


def take_in(
    connection: Connection, domain: Domain, arrival: Arrival, file: bytes | int
) -> tuple[UploadAnswer, bool]:
    """The answer, and whether the upload is new. The caller holds the domain's lock."""
    cut, setup = arrival.cut, confirm(connection, domain, arrival.setup)
    person, is_new_person = ensure_participant(connection, domain, arrival.participant)
    context_id = ensure_context(connection, domain, setup)
    same = UPLOADS.where(uploads.c.domain_id == domain.id, uploads.c.identity == cut.identity)
    upload = connection.execute(same).first()
    if upload:
        _check_same_place(connection, upload, person, context_id)
    else:
        _check_vehicle(arrival, setup)
    if not cut.usable:
        raise ProblemError(
            f"The file holds no trial that can be used. {cut.verdict or 'Send a whole trial.'}"
        )
    given = arrival.query.attached(domain.spec)
    if "metrics" in given and (count := sum(trial.skipped is None for trial in cut.trials)) > 1:
        raise ProblemError(
            f"The file holds {count} trials, and `metric` is for one: leave it out, and PATCH each trial."
        )
    fresh, copies = _sort_out_copies(connection, domain, context_id, person, cut, upload)
    notes = [f"{len(copies)} of its trials came before in another file, and count once."] if copies else []
    is_new = upload is None and any(trial.skipped is None for trial in fresh)
    if is_new or (upload and (upload.digest, upload.options) != (cut.digest, vars(arrival.query.options))):
        notes += [] if is_new else ["This content came before with other units or columns, and was replaced."]
        upload = _keep(connection, domain, arrival, upload, person, context_id, fresh)
        keep_file(connection, upload.id, file)
        keep_layout(connection, context_id, setup, cut.layout, [person])
        changed(connection, domain, store_trials(connection, upload, context_id, fresh))
    elif upload:
        notes.append("This content came before: nothing was added.")
    if cut.vehicle and not setup.vehicle and not arrival.query.any_vehicle:
        connection.execute(contexts.update().where(contexts.c.id == context_id).values(vehicle=cut.vehicle))
    upload_id = upload.id if upload else None
    held = trials.c.id.in_(copies) | (trials.c.upload_id == upload_id)
    if upload:
        annotate(connection, upload, arrival.query.label, given.get("conditions", {}))
    if people := attach(connection, held, given):
        changed(connection, domain, people)
    listed = TRIALS.where(held)
    found = [
        Trial(**row._asdict())
        for row in connection.execute(listed.order_by(trials.c.recorded_at, trials.c.id))
    ]
    created = Created(participant=is_new_person, context=setup.id is None)
    return arrival.answer(found, upload_id, created, notes), is_new


def _check_vehicle(arrival: Arrival, setup: Setup) -> None:
    names = [arrival.cut.vehicle, setup.vehicle]
    spellings = {"".join(filter(str.isalnum, name.casefold())) for name in names if name}
    if len(spellings) > 1 and not arrival.query.any_vehicle:
        raise ConflictError(
            f"The file names the vehicle {arrival.cut.vehicle}, and the context {setup.name} is for "
            f"{setup.vehicle}. Use a context of its own, or add any_vehicle=true if they are the same."
        )


def _held_by(connection: Connection, person: int) -> ConflictError:
    name = connection.scalar(select(participants.c.name).where(participants.c.id == person))
    return ConflictError(f"The same recording is already stored under the participant {name}. {_MOVE}")


def _check_same_place(connection: Connection, upload: Record, person: int, context_id: int) -> None:
    if upload.participant_id != person:
        raise _held_by(connection, upload.participant_id)
    if upload.context_id != context_id:
        raise ConflictError(f"The same recording is already stored in the context {upload.context}. {_MOVE}")


def _sort_out_copies(
    connection: Connection, domain: Domain, context_id: int, person: int, cut: Cut, upload: Record | None
) -> tuple[list[CutTrial], list[int]]:
    """The trials that are new, and the ids of those that another of the person's files brought."""
    fresh, copies = [], []
    for trial in cut.trials:
        copy = find_copy(connection, domain, context_id, person, cut, trial, upload.id if upload else None)
        if copy is None:
            fresh.append(trial)
        elif copy.participant_id == person:
            copies.append(copy.id)
        else:
            raise _held_by(connection, copy.participant_id)
    return fresh, copies


def _keep(
    connection: Connection,
    domain: Domain,
    arrival: Arrival,
    earlier: Record | None,
    person: int,
    context_id: int,
    fresh: list[CutTrial],
) -> Record:
    cut, kept = arrival.cut, {trial.start for trial in fresh}
    copied = [[trial.start, trial.start + trial.duration] for trial in cut.trials if trial.start not in kept]
    values = {
        "digest": cut.digest,
        "options": vars(arrival.query.options),
        "format": cut.format,
        "size": arrival.size,
        "removed": copied + (earlier.removed if earlier else []),
    }
    place = {"domain_id": domain.id, "participant_id": person, "context_id": context_id}
    first = uploads.insert().values(identity=cut.identity, recorded_at=arrival.recorded_at, **place)
    if earlier:
        connection.execute(files.delete().filter_by(upload_id=earlier.id))
    write = uploads.update().where(uploads.c.id == earlier.id) if earlier else first
    returned = uploads.c[
        "id", "participant_id", "context_id", "recorded_at", "removed", "label", "conditions"
    ]
    return connection.execute(write.values(values).returning(*returned)).one()
