"""Content that came before, perhaps with other options, another date or more to attach."""

from sqlalchemy import Connection, select

from app.errors import ConflictError
from app.intake.arrival import Arrival
from app.intake.changes import annotate, require_owners
from app.intake.intake import MOVE, Intake, stored_under
from app.storage.database import Record
from app.storage.tables.cohort import files, uploads
from app.trials.dates import redate_upload
from app.trials.holding import link_old_copies
from app.trials.matching import Matcher
from app.uploads.files import keep_file
from app.uploads.store import UPLOADS, held_by
from sports.trial import ReadOptions


def check_same_place(connection: Connection, earlier: Record, person: int, context: str) -> None:
    if earlier.participant_id != person:
        raise stored_under(connection, earlier.participant_id)
    if earlier.context != context:
        raise ConflictError(f"The same recording is already stored in the context {earlier.context}. {MOVE}")


def store_resent(intake: Intake, earlier: Record) -> tuple[int, list[Record]]:
    """The upload's id and its trials."""
    connection, arrival, query = intake.connection, intake.arrival, intake.arrival.query
    is_replaced = not _is_read_alike(earlier, arrival)
    start = None if query.recorded_at == earlier.recorded_at else query.recorded_at
    if is_replaced or start or arrival.attached or earlier.unlinked:
        require_owners(connection, arrival.caller, earlier.id)
    if earlier.unlinked is not None:
        _recover(intake, earlier)
    if is_replaced:
        connection.execute(files.delete().filter_by(upload_id=earlier.id))
        keep_file(connection, earlier.id, intake.file)
        connection.execute(uploads.update().filter_by(id=earlier.id), intake.file_columns)
        intake.notes.append(
            "This content came before with other units, columns, rate or conditions, and was replaced."
        )
    if is_replaced or earlier.unlinked or arrival.placement.recut:
        upload = connection.execute(UPLOADS.where(uploads.c.id == earlier.id)).one()
        Matcher(connection, intake.journal, upload, intake.setup).match(arrival.cut, seek_copies=True)
    if not is_replaced and not intake.journal.trials("trials.added"):
        intake.notes.append("This content came before: nothing was added.")
    if start:
        redate_upload(connection, earlier.id, start, intake.journal)
    annotate(connection, earlier, query.label, arrival.attached)
    return earlier.id, intake.attach_to(held_by(earlier.id))


def _is_read_alike(earlier: Record, arrival: Arrival) -> bool:
    """A sidecar that is not sent again is not thereby withdrawn."""
    kept, sent = ReadOptions(**earlier.options), arrival.options
    completed = sent.model_copy(update={"sidecar": sent.sidecar or kept.sidecar})
    if earlier.digest == arrival.cut.digest and kept == completed:
        return True
    if completed != sent:
        raise ConflictError("This file came before with its sidecar: to read it otherwise, send both again.")
    return False


def _recover(intake: Intake, earlier: Record) -> None:
    """0.1.0 lost the trials that this file had copies of if their first file was deleted."""
    link_old_copies(intake.connection, intake.setup.spec, earlier, intake.arrival.cut)
    row = uploads.c.id == earlier.id
    removed = intake.connection.execute(select(uploads.c.removed).where(row)).scalar_one()
    deleted = [span for span in removed if span not in earlier.unlinked]
    intake.connection.execute(uploads.update().where(row), {"removed": deleted, "unlinked": None})
