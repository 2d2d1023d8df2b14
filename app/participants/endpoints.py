"""The endpoints that list, export and erase participants, and those for their drill results."""

from typing import Annotated

from fastapi import Query, Response
from fastapi.responses import StreamingResponse
from sqlalchemy import select

from app.domains.service import find_domain, find_participant, trials_changed
from app.errors import ConflictError, NotFoundError
from app.events.service import record_event
from app.http.access import ADMIN, DOMAIN, PARTICIPANT, WRITE, Authenticated, Service, guarded_router
from app.http.messages import Page, Paging, RowId, Slug, read_page, response_headers
from app.models.service import Library
from app.participants import service
from app.participants.schemas import DrillRequest, DrillResults, Erasure, Participant, ParticipantsQuery
from app.storage.tables import drills, model_trials, participants, trials, uploads
from app.trials.store import check_past

router = guarded_router(DOMAIN + "/participants", "participants")


@router.get("")
def list_participants(
    domain: Slug, page: Annotated[ParticipantsQuery, Query()], caller: Authenticated, services: Service
) -> Page[Participant]:
    """List the participants in the order in which they were added, each with a summary of their skill."""
    with services.database.reading() as connection:
        stored = find_domain(connection, domain)
        seen = service.select_with_skill(stored).where(caller.sees_participant(participants.c.name))
        if page.search:
            seen = seen.where(participants.c.name.icontains(page.search, autoescape=True))
        rows, cursor = read_page(connection, seen, page, participants.c.id)
        return Page(
            items=service.describe_participants(connection, services.part(Library), stored, rows), next=cursor
        )


@router.get("/{participant}")
def get_participant(domain: Slug, participant: Slug, services: Service) -> Participant:
    """Get one participant, with a summary of their skill."""
    with services.database.reading() as connection:
        stored, person = find_participant(connection, domain, participant)
        rows = connection.execute(service.select_with_skill(stored).where(participants.c.id == person)).all()
        return service.describe_participants(connection, services.part(Library), stored, rows)[0]


drills_router = guarded_router(PARTICIPANT + "/metrics", "drills")


@drills_router.post("", status_code=201, openapi_extra=WRITE, responses={200: {"model": DrillResults}})
def add_drill_results(
    domain: Slug, participant: Slug, body: DrillRequest, response: Response, services: Service
) -> DrillResults:
    """Store results of drills and tests. Repeating the same values and `measured_at` gives 200, not 201."""
    check_past(body.measured_at)
    with services.database.writing() as connection:
        stored = find_domain(connection, domain, lock=True, shared=True)
        results, is_new = service.store_drill_results(connection, stored, participant, body)
    if not is_new:
        response.status_code = 200
    return results


@drills_router.get("")
def list_drill_results(
    domain: Slug, participant: Slug, page: Paging, services: Service
) -> Page[DrillResults]:
    """List a participant's drill results, oldest first."""
    with services.database.reading() as connection:
        _, person = find_participant(connection, domain, participant)
        query = select(drills).where(drills.c.participant_id == person)
        rows, cursor = read_page(connection, query, page, drills.c.measured_at, drills.c.id)
    return Page(items=[DrillResults(values=row.results, **row._asdict()) for row in rows], next=cursor)


@drills_router.delete("/{results}", status_code=204, openapi_extra=WRITE)
def delete_drill_results(domain: Slug, participant: Slug, results: RowId, services: Service) -> None:
    """Delete one set of drill results."""
    with services.database.writing() as connection:
        stored, person = find_participant(connection, domain, participant, lock=True)
        if not connection.execute(drills.delete().filter_by(id=results, participant_id=person)).rowcount:
            raise NotFoundError(f"{participant} has no drill results {results}: GET metrics lists them.")
        record_event(connection, "drills.removed", stored.id, person, id=results)
        trials_changed(connection, stored, [person])


privacy_router = guarded_router(PARTICIPANT, "participants")

_ZIP = "application/zip"
_IN_LOG = (
    "Their data is still in the database's log, because a backup or another reader holds it or the disk is "
    "full. It is wiped as soon as that ends."
)
_HOLDINGS = {"trials": trials, "files": uploads, "drill results": drills, "a part in a model": model_trials}


@privacy_router.delete("", responses={202: {"model": Erasure}})
def erase_participant(domain: Slug, participant: Slug, response: Response, services: Service) -> Erasure:
    """Erase all of a participant's data, and list the models and contexts that had learned from it."""
    with services.database.writing() as connection:
        stored, person = find_participant(connection, domain, participant, lock=True)
        erasure = service.erase(connection, services.part(Library), stored, person, participant)
    if not services.database.scrub():
        response.status_code = 202
        erasure.notes.append(_IN_LOG)
    return erasure


@privacy_router.delete("/if-empty", status_code=204, openapi_extra=WRITE)
def remove_empty_participant(domain: Slug, participant: Slug, services: Service) -> None:
    """Remove a participant who has no stored data, such as one created by a mistyped id."""
    with services.database.writing() as connection:
        stored, person = find_participant(connection, domain, participant, lock=True)
        for what, table in _HOLDINGS.items():
            if connection.scalar(select(select(table).filter_by(participant_id=person).exists())):
                raise ConflictError(
                    f"{participant} still has {what}: move or delete them, or have an admin erase the person."
                )
        service.erase(connection, services.part(Library), stored, person, participant)


@privacy_router.get(
    "/export",
    openapi_extra=ADMIN,
    response_class=StreamingResponse,
    responses={200: {"content": {_ZIP: {}}} | response_headers("Content-Disposition")},
)
def export_participant(domain: Slug, participant: Slug, services: Service) -> StreamingResponse:
    """Download a zip file of a participant's uploads, trials, drill results and skill."""
    with services.database.reading() as connection:
        _, person = find_participant(connection, domain, participant)
    headers = {"Content-Disposition": 'attachment; filename="participant.zip"'}
    return StreamingResponse(
        service.export(services.database, domain, person, participant), 200, headers, _ZIP
    )
