from fastapi import Response
from fastapi.responses import StreamingResponse
from sqlalchemy import select

from app.errors import ConflictError
from app.http.fields import Slug
from app.http.openapi import response_headers
from app.http.routes import ADMIN, PARTICIPANT, WRITE, Service, guarded_router
from app.models.library import Library
from app.participants.store import find_participant
from app.privacy.schemas import Erasure
from app.privacy.service import erase, export
from app.storage.tables.cohort import drills, trials, uploads
from app.storage.tables.models import model_trials

router = guarded_router(PARTICIPANT, "participants")

_ZIP = "application/zip"
_IN_LOG = (
    "A backup or another reader still holds their data in the database's log: it is wiped when that ends."
)
_HOLDINGS = {"trials": trials, "files": uploads, "drill results": drills, "a part in a model": model_trials}


@router.delete("", responses={202: {"model": Erasure}})
def erase_participant(domain: Slug, participant: Slug, response: Response, services: Service) -> Erasure:
    """Erase a person's uploads, trials, drills, embeddings and jobs, and name what learned from them."""
    with services.database.writing() as connection:
        stored, person = find_participant(connection, domain, participant, lock=True)
        erasure = erase(connection, services.part(Library), stored, person, participant)
    if not services.database.scrub():
        response.status_code = 202
        erasure.notes.append(_IN_LOG)
    return erasure


@router.delete("/if-empty", status_code=204, openapi_extra=WRITE)
def remove_empty_participant(domain: Slug, participant: Slug, services: Service) -> None:
    """Remove a person of whom nothing is stored, such as one made by a mistyped id."""
    with services.database.writing() as connection:
        stored, person = find_participant(connection, domain, participant, lock=True)
        for what, table in _HOLDINGS.items():
            if connection.scalar(select(select(table).filter_by(participant_id=person).exists())):
                raise ConflictError(
                    f"{participant} still has {what}: move or delete them, or have an admin erase the person."
                )
        erase(connection, services.part(Library), stored, person, participant)


@router.get(
    "/export",
    openapi_extra=ADMIN,
    response_class=StreamingResponse,
    responses={200: {"content": {_ZIP: {}}} | response_headers("Content-Disposition")},
)
def export_participant(domain: Slug, participant: Slug, services: Service) -> StreamingResponse:
    """A zip file of the person's uploads, trials, drill results and skill."""
    with services.database.reading() as connection:
        _, person = find_participant(connection, domain, participant)
    headers = {"Content-Disposition": 'attachment; filename="participant.zip"'}
    return StreamingResponse(export(services.database, domain, person, participant), 200, headers, _ZIP)
