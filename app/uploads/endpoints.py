from contextlib import suppress
from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import select

from app.contexts.store import Setup, drop_unused_layouts, setup_of
from app.domains.store import find_domain
from app.errors import NotFoundError, OutdatedError
from app.http.fields import RowId, Slug
from app.http.pages import Page, Paging, read_page
from app.http.routes import PARTICIPANT, WRITE, Service, guarded_router
from app.participants.store import changed, find_participant
from app.storage.tables.cohort import trials, uploads
from app.trials.attached import checked
from app.trials.store import attach
from app.uploads.files import written_ahead
from app.uploads.intake import Arrival, preview, take_in
from app.uploads.receiving import compressed, needs_large_reader, received
from app.uploads.schemas import Upload, UploadAnswer, UploadChange, UploadQuery
from app.uploads.store import UPLOADS, annotate

router = guarded_router(PARTICIPANT, "trials")

_RETRIES = 4
_FILE = {"type": "string", "format": "binary"}
_BODY = {
    "required": True,
    "content": {
        "application/octet-stream": {"schema": _FILE},
        "multipart/form-data": {
            "schema": {"type": "object", "properties": {"file": _FILE}, "required": ["file"]}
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
    services: Service,
) -> UploadAnswer:
    """Upload a file as its logger saved it, or one trial as JSON. The same content again gives 200."""

    def read_setup() -> Setup:
        with services.database.reading() as connection:
            return setup_of(connection, find_domain(connection, domain), query.context)

    def store(arrival: Arrival, content: bytes) -> tuple[UploadAnswer, bool]:
        with written_ahead(services.database, content) as kept, services.database.writing() as connection:
            return take_in(connection, find_domain(connection, domain, lock=True), arrival, kept)

    async with received(request) as file, services.readers.reader(await needs_large_reader(file)) as reader:
        content = await run_in_threadpool(compressed, file.file)

        async def attempt() -> UploadAnswer:
            setup = await run_in_threadpool(read_setup)
            cut = await reader.cut(content, setup, query.options)
            arrival = Arrival(participant, query, file.size or 0, setup, cut)
            answer, is_new = (
                (preview(arrival), False)
                if query.dry_run
                else await run_in_threadpool(store, arrival, content)
            )
            response.status_code = 201 if is_new else 200
            return answer

        for _ in range(_RETRIES):
            with suppress(OutdatedError):  # another upload made the context's layout first
                return await attempt()
        return await attempt()


@router.get("/uploads")
def list_uploads(domain: Slug, participant: Slug, page: Paging, services: Service) -> Page[Upload]:
    """The files that are kept for this person, in order of arrival."""
    with services.database.reading() as connection:
        _, person = find_participant(connection, domain, participant)
        rows, cursor = read_page(
            connection, UPLOADS.where(uploads.c.participant_id == person), page, uploads.c.id
        )
    return Page(items=[Upload(**row._asdict()) for row in rows], next=cursor)


@router.patch("/uploads/{upload}", openapi_extra=WRITE)
def update_upload(
    domain: Slug, participant: Slug, upload: RowId, body: UploadChange, services: Service
) -> Upload:
    """Label a file, or set the conditions of all its trials."""
    with services.database.writing() as connection:
        stored, person = find_participant(connection, domain, participant, lock=True)
        query = UPLOADS.where(uploads.c.id == upload, uploads.c.participant_id == person)
        if (row := connection.execute(query).first()) is None:
            raise NotFoundError(f"{participant} has no upload {upload}: GET uploads lists them.")
        given = checked(stored.spec, {}, body.conditions)
        annotate(connection, row, body.label, given.get("conditions", {}))
        changed(connection, stored, attach(connection, trials.c.upload_id == upload, given))
        return Upload(**connection.execute(query).one()._asdict())


@router.delete("/uploads/{upload}", status_code=204, openapi_extra=WRITE)
def delete_upload(domain: Slug, participant: Slug, upload: RowId, services: Service) -> None:
    """Delete a file and every trial that was taken from it."""
    with services.database.writing() as connection:
        stored, person = find_participant(connection, domain, participant, lock=True)
        people = set(connection.scalars(select(trials.c.participant_id).where(trials.c.upload_id == upload)))
        if not connection.execute(uploads.delete().filter_by(id=upload, participant_id=person)).rowcount:
            raise NotFoundError(f"{participant} has no upload {upload}: GET uploads lists them.")
        drop_unused_layouts(connection, stored)
        changed(connection, stored, people)
