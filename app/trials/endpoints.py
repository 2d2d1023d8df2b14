"""The endpoints that upload, list, change and delete a participant's trials and files."""

from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import select

from app.domains.service import find_participant
from app.http.access import PARTICIPANT, WRITE, Authenticated, Service, guarded_router
from app.http.messages import Page, Paging, RowId, Slug, read_page, render, respond
from app.storage.arrays import unpack_channels
from app.storage.tables import trials, uploads
from app.trials.courses import clear_emptied, find_context, setup_of
from app.trials.cutting import KeptFile
from app.trials.intake import take_in
from app.trials.layouts import Placement, place_file
from app.trials.readers import Cutter, with_cutter
from app.trials.schemas import (
    Trial,
    TrialChange,
    TrialsQuery,
    TrialWithSamples,
    Upload,
    UploadAnswer,
    UploadChange,
    UploadQuery,
)
from app.trials.service import change_trial, change_upload, describe_uploads
from app.trials.store import (
    LISTED_UPLOADS,
    TRIALS,
    UPLOADS,
    check_past,
    compress,
    find_trial,
    find_upload,
    journalled,
    needs_large_reader,
    receive_file,
    remove_trial,
    remove_upload,
    require_owners,
)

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
    """Upload a logger's file, or one trial as JSON. Content that is already stored gives 200, not 201."""
    check_past(query.recorded_at)

    def store(cutter: Cutter) -> tuple[UploadAnswer, bool]:
        file = KeptFile(compress(body.file), query.options(sidecar))
        return take_in(cutter, caller, domain, participant, query, file, body.size or 0)

    async with receive_file(request) as (body, sidecar):
        answer, is_new = await with_cutter(services, store, await needs_large_reader(body))
    response.status_code = 201 if is_new else 200
    return answer


@router.get("/trials")
def list_trials(
    domain: Slug, participant: Slug, query: Annotated[TrialsQuery, Query()], services: Service
) -> Page[Trial]:
    """List a participant's trials, oldest first. By default, only those that count toward skill."""
    with services.database.reading() as connection:
        stored, person = find_participant(connection, domain, participant)
        chosen = TRIALS.where(trials.c.participant_id == person)
        if query.context:
            chosen = chosen.where(trials.c.context_id == find_context(connection, stored, query.context)[0])
        if query.status != "all":
            chosen = chosen.where(trials.c.counts == (query.status == "counted"))
        rows, cursor = read_page(connection, chosen, query, trials.c.recorded_at, trials.c.id)
    return Page(items=[Trial(**row._asdict()) for row in rows], next=cursor)


@router.get("/trials/{trial}", response_model=TrialWithSamples)
def get_trial(domain: Slug, participant: Slug, trial: RowId, services: Service) -> Response:
    """Get one trial with its samples, at the rate at which they were recorded."""
    with services.database.reading() as connection:
        row = find_trial(connection, find_participant(connection, domain, participant)[1], trial)
        samples = connection.execute(select(trials.c.samples).filter_by(id=trial)).scalar_one()
    return respond(render({"samples": unpack_channels(samples)}), **vars(Trial(**row._asdict())))


@router.patch("/trials/{trial}", openapi_extra=WRITE)
async def update_trial(
    domain: Slug, participant: Slug, trial: RowId, body: TrialChange, caller: Authenticated, services: Service
) -> Trial:
    """Exclude, restore, redate or rate a trial, set its conditions, or move it to a person or context."""

    def store(destination: Placement | None = None) -> Trial:
        with services.database.writing() as connection:
            stored, person = find_participant(connection, domain, participant, lock=True)
            row = find_trial(connection, person, trial)
            with journalled(connection, stored) as journal:
                owner = change_trial(connection, stored, caller, row, body, destination, journal)
            return Trial(**find_trial(connection, owner, trial)._asdict())

    def move(cutter: Cutter) -> Trial:
        with services.database.reading() as connection:
            stored, person = find_participant(connection, domain, participant)
            row = find_trial(connection, person, trial)
            upload = connection.execute(UPLOADS.where(uploads.c.id == row.upload_id)).one()
            setup = setup_of(connection, stored, body.context or row.context)
        return store(
            None if setup.id == row.context_id else place_file(cutter, stored, setup, cutter.kept(upload))
        )

    return await (with_cutter(services, move) if body.context else run_in_threadpool(store))


@router.delete("/trials/{trial}", status_code=204, openapi_extra=WRITE)
def delete_trial(domain: Slug, participant: Slug, trial: RowId, services: Service) -> None:
    """Delete a trial from every upload that holds it. An upload left with no trial is deleted too."""
    with services.database.writing() as connection:
        stored, person = find_participant(connection, domain, participant, lock=True)
        with journalled(connection, stored) as journal:
            clear_emptied(
                connection, stored, remove_trial(connection, find_trial(connection, person, trial), journal)
            )


@router.get("/uploads")
def list_uploads(domain: Slug, participant: Slug, page: Paging, services: Service) -> Page[Upload]:
    """List a participant's stored files, in the order in which they were uploaded."""
    with services.database.reading() as connection:
        _, person = find_participant(connection, domain, participant)
        theirs = LISTED_UPLOADS.where(uploads.c.participant_id == person)
        rows, cursor = read_page(connection, theirs, page, uploads.c.id)
        return Page(items=describe_uploads(connection, person, rows), next=cursor)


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
            with journalled(connection, stored) as journal:
                owner = change_upload(connection, stored, caller, row, body, destination, journal)
            return describe_uploads(connection, owner, [find_upload(connection, owner, upload)])[0]

    def move(cutter: Cutter) -> Upload:
        with services.database.reading() as connection:
            stored, person = find_participant(connection, domain, participant)
            row = find_upload(connection, person, upload)
            setup = setup_of(connection, stored, body.context or row.context)
        return store(
            None if setup.id == row.context_id else place_file(cutter, stored, setup, cutter.kept(row))
        )

    return await (with_cutter(services, move) if body.context else run_in_threadpool(store))


@router.delete("/uploads/{upload}", status_code=204, openapi_extra=WRITE)
def delete_upload(
    domain: Slug, participant: Slug, upload: RowId, caller: Authenticated, services: Service
) -> None:
    """Delete a file, and those of its trials that no other kept file holds."""
    with services.database.writing() as connection:
        stored, person = find_participant(connection, domain, participant, lock=True)
        find_upload(connection, person, upload)
        require_owners(connection, caller, upload)
        with journalled(connection, stored) as journal:
            clear_emptied(connection, stored, remove_upload(connection, upload, journal))
