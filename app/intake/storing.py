"""Storing an upload that has been cut: all of it or none, and never twice."""

from contextlib import suppress

from sqlalchemy import Connection, bindparam
from sqlalchemy.exc import IntegrityError

from app.domains.store import Domain, find_domain
from app.intake.arrival import Arrival
from app.intake.intake import Intake
from app.intake.new import store_new
from app.intake.resent import check_same_place, store_resent
from app.intake.schemas import Created, UploadAnswer
from app.participants.store import ensure_participant
from app.storage.database import Database
from app.storage.tables.cohort import contexts, uploads
from app.trials.journal import Journal, journalled
from app.trials.schemas import Trial
from app.uploads.files import written_ahead
from app.uploads.store import UPLOADS

_SAME = UPLOADS.where(uploads.c.domain_id == bindparam("domain"), uploads.c.identity == bindparam("identity"))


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
        check_same_place(connection, earlier, person, arrival.query.context)
    else:
        arrival.check_equipment(arrival.placement.setup.equipment)
    arrival.check_trials()
    context_id, setup = arrival.placement.store(connection, domain, person)
    if not earlier:
        arrival.check_equipment(setup.equipment)  # another first upload may have named it meanwhile
    if arrival.names_equipment:
        connection.execute(contexts.update().filter_by(id=context_id), {"equipment": arrival.cut.equipment})
    intake = Intake(connection, journal, arrival, file, person, setup)
    upload_id, rows = store_resent(intake, earlier) if earlier else store_new(intake, domain.id, context_id)
    found = [Trial(**row._asdict()) for row in rows if arrival.caller.sees(row.participant)]
    added = len(journal.trials("trials.added") & {trial.id for trial in found})
    created = Created(participant=is_new_person, context=arrival.placement.setup.id is None)
    return arrival.answer(found, upload_id, added, created, intake.notes), bool(upload_id and not earlier)
