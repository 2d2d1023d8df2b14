from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from app.contexts.sharing import clear_emptied
from app.contexts.store import setup_of
from app.courses.outvoting import place_or_outvote
from app.domains.store import find_domain
from app.http.fields import RowId, Slug
from app.http.routes import PARTICIPANT, WRITE, Authenticated, Service, guarded_router
from app.intake.arrival import Arrival
from app.intake.changes import change_upload, cut_old_holders, link_old_holders, require_owners
from app.intake.receiving import compressed, needs_large_reader, received
from app.intake.schemas import UploadAnswer, UploadChange, UploadQuery
from app.intake.storing import take_in
from app.participants.store import find_participant
from app.trials.dates import check_past
from app.trials.holding import remove_upload
from app.trials.journal import journalled
from app.uploads.cutter import Cutter, with_cutter
from app.uploads.placing import Placement, place
from app.uploads.schemas import Upload
from app.uploads.store import find_upload

router = guarded_router(PARTICIPANT, "trials")

_FILE = {"type": "string", "format": "binary"}
_BODY = {
    "required": True,
    "content": {
        "application/octet-stream": {"schema": _FILE},
        "multipart/form-data": {
            "schema": {
                "type": "object",
                "properties": {"file": _FILE, "sidecar": _FILE},
                "required": ["file"],
            }
        },
        "application/json": {
            "schema": {"type": "object"},
            "example": {"channels": {"time": [0, 0.1], "speed": [151.2, 152.0]}, "units": {"speed": "km/h"}},
        },
    },
}


@router.post(
    "/trials",
    status_code=201,
    openapi_extra=WRITE | {"requestBody": _BODY},
    responses={200: {"model": UploadAnswer}},
)
async def upload_trials(
    domain: Slug,
    participant: Slug,
    query: Annotated[UploadQuery, Query()],
    request: Request,
    response: Response,
    caller: Authenticated,
    services: Service,
) -> UploadAnswer:
    """Upload a file as its logger saved it, or one trial as JSON. The same content again gives 200."""
    check_past(query.recorded_at)

    def receive(cutter: Cutter) -> tuple[UploadAnswer, bool]:
        with services.database.reading() as connection:
            stored = find_domain(connection, domain)
            setup = setup_of(connection, stored, query.context)
        attached, content, options = (
            query.attached(stored.spec),
            compressed(file.file),
            query.options(sidecar),
        )
        placement = place_or_outvote(
            cutter, stored, setup, content, options, caller.participants, query.dry_run
        )
        arrival = Arrival(caller, participant, query, options, attached, file.size or 0, placement)
        return (
            (arrival.preview(), False)
            if query.dry_run
            else take_in(services.database, domain, arrival, content)
        )

    async with received(request) as (file, sidecar):
        answer, is_new = await with_cutter(services, receive, await needs_large_reader(file))
    response.status_code = 201 if is_new else 200
    return answer


@router.patch("/uploads/{upload}", openapi_extra=WRITE)
async def update_upload(
    domain: Slug,
    participant: Slug,
    upload: RowId,
    body: UploadChange,
    caller: Authenticated,
    services: Service,
) -> Upload:
    """Label or redate a file, set the conditions of its trials, or move it to another person or context."""

    def store(destination: Placement | None = None) -> Upload:
        with services.database.writing() as connection:
            stored, person = find_participant(connection, domain, participant, lock=True)
            row = find_upload(connection, person, upload)
            require_owners(connection, caller, upload)
            with journalled(connection, stored) as journal:
                owner = change_upload(connection, stored, row, body, destination, journal)
            return Upload(**find_upload(connection, owner, upload)._asdict())

    def move(cutter: Cutter) -> Upload:
        with services.database.reading() as connection:
            stored, person = find_participant(connection, domain, participant)
            row = find_upload(connection, person, upload)
            setup = setup_of(connection, stored, body.context or row.context)
        return store(None if setup.id == row.context_id else place(cutter, stored, setup, *cutter.kept(row)))

    return await (with_cutter(services, move) if body.context else run_in_threadpool(store))


@router.delete("/uploads/{upload}", status_code=204, openapi_extra=WRITE)
async def delete_upload(
    domain: Slug, participant: Slug, upload: RowId, caller: Authenticated, services: Service
) -> None:
    """Delete a file, and those of its trials that no other kept file holds."""

    def delete(cutter: Cutter) -> None:
        holders = cut_old_holders(cutter, domain, participant, upload)
        with services.database.writing() as connection:
            stored, person = find_participant(connection, domain, participant, lock=True)
            link_old_holders(connection, stored, find_upload(connection, person, upload), holders)
            require_owners(connection, caller, upload)
            with journalled(connection, stored) as journal:
                clear_emptied(connection, stored, remove_upload(connection, upload, journal))

    await with_cutter(services, delete, large=False)
