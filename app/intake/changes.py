"""Changing a kept upload, with all its trials at once."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection, Select, select

from app.contexts.sharing import clear_emptied
from app.contexts.store import find_context
from app.domains.store import Domain
from app.errors import ConflictError
from app.http.caller import Caller
from app.intake.schemas import UploadChange
from app.participants.store import ensure_participant, find_participant
from app.storage.database import Record
from app.storage.tables.cohort import participants, trials, uploads
from app.trials.attached import Attached, checked
from app.trials.changes import note_new_owner
from app.trials.copies import find_copies
from app.trials.dates import check_past, redate_upload
from app.trials.holding import link_old_copies
from app.trials.journal import Journal
from app.trials.matching import Matcher
from app.trials.store import TRIALS, WANTED, attach
from app.uploads.cutter import Cutter
from app.uploads.cutting import Cut
from app.uploads.placing import Placement
from app.uploads.store import UPLOADS, find_upload, held_by
from sports.errors import InputError


def require_owners(connection: Connection, caller: Caller, upload_id: int) -> None:
    """A file may hold trials that were moved to someone whom the key is not for."""
    if caller.personal:
        owners = select(participants.c.name).join(trials).where(held_by(upload_id)).distinct()
        for name in connection.scalars(owners).all():
            caller.require_participant(name)


def annotate(connection: Connection, upload: Record, label: str | None, given: Attached) -> None:
    values = {"label": label or upload.label, "conditions": upload.conditions | given.get("conditions", {})}
    if values != {"label": upload.label, "conditions": upload.conditions}:
        connection.execute(uploads.update().filter_by(id=upload.id), values)


def change_upload(
    connection: Connection,
    domain: Domain,
    upload: Record,
    change: UploadChange,
    destination: Placement | None,
    journal: Journal,
) -> int:
    """Returns the id of the person who now has it."""
    check_past(change.recorded_at)
    given, owner = checked(domain.spec, {}, change.conditions), upload.participant_id
    if change.participant:
        owner = ensure_participant(connection, domain, change.participant)[0]
    if owner != upload.participant_id:
        _to_person(connection, upload, owner, change.context or upload.context, journal)
    if destination:
        _to_context(connection, domain, upload, owner, destination, journal)
    if change.recorded_at:
        redate_upload(connection, upload.id, change.recorded_at, journal)
    annotate(connection, upload, change.label, given)
    attach(connection, held_by(upload.id), given, journal)
    return int(owner)


def _to_person(connection: Connection, upload: Record, owner: int, context: str, journal: Journal) -> None:
    """Trials that were moved to a third person stay there."""
    theirs = held_by(upload.id) & (trials.c.participant_id == upload.participant_id)
    for trial in connection.execute(TRIALS.where(theirs, WANTED)).all():
        note_new_owner(connection, trial, owner, context, journal)
    connection.execute(trials.update().where(theirs), {"participant_id": owner})
    connection.execute(uploads.update().filter_by(id=upload.id), {"participant_id": owner})


def _to_context(
    connection: Connection,
    domain: Domain,
    upload: Record,
    owner: int,
    destination: Placement,
    journal: Journal,
) -> None:
    cut, name = destination.cut, destination.setup.name
    if not cut.usable:
        raise ConflictError(f"The file does not fit the context {name}. {cut.verdict}")
    context_id, setup = destination.store(connection, domain, owner)
    if find_copies(connection, domain.spec, context_id, owner, cut, cut.trials, upload.id):
        raise ConflictError(
            f"The context {name} has trials of this file already: delete one of the two files."
        )
    own = trials.update().filter_by(upload_id=upload.id, context_id=upload.context_id)
    connection.execute(own, {"context_id": context_id})
    connection.execute(uploads.update().filter_by(id=upload.id), {"context_id": context_id} | cut.evidence)
    Matcher(connection, journal, find_upload(connection, owner, upload.id), setup).match(cut)
    clear_emptied(connection, domain, [upload.context_id])


def cut_old_holders(
    cutter: Cutter, domain: str, participant: str, upload_id: int
) -> list[tuple[Record, Cut]]:
    """The uploads from 0.1.0 that may hold copies of this one's trials, which that release did not note."""
    with cutter.database.reading() as connection:
        stored, person = find_participant(connection, domain, participant)
        upload = find_upload(connection, person, upload_id)
        course = find_context(connection, stored, upload.context)[1].course
        holders = connection.execute(_old_holders(upload)).all()
    cuts = []
    for holder in holders:
        with suppress(InputError):
            cuts.append((holder, cutter.cut_kept(holder, stored.spec, course)))
    return cuts


def _old_holders(upload: Record) -> Select[*tuple[Any, ...]]:
    beside = (uploads.c.participant_id == upload.participant_id) & (uploads.c.context_id == upload.context_id)
    return UPLOADS.where(beside, uploads.c.id != upload.id, uploads.c.unlinked.is_not(None))


def link_old_holders(
    connection: Connection, domain: Domain, upload: Record, cuts: Sequence[tuple[Record, Cut]]
) -> None:
    present = {row.id: row for row in connection.execute(_old_holders(upload))}
    for holder, cut in cuts:
        if holder.id in present:
            link_old_copies(connection, domain.spec, present[holder.id], cut)
