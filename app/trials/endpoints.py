from typing import Annotated

from fastapi import Query, Response
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import select

from app.contexts.store import Setup, drop_unused_layouts, find_context, setup_of
from app.http.fields import RowId, Slug
from app.http.pages import Page, read_page
from app.http.responses import render, respond
from app.http.routes import PARTICIPANT, WRITE, Service, guarded_router
from app.participants.store import changed, find_participant
from app.storage.arrays import unpack_channels
from app.storage.database import Record
from app.storage.tables.cohort import trials, uploads
from app.trials.changes import Destination, change_trial
from app.trials.schemas import Trial, TrialChange, TrialsQuery, TrialWithSamples
from app.trials.store import TRIALS, find_trial, remove_trial
from app.uploads.files import read_file
from app.uploads.readers import is_large
from sports.trial import ReadOptions

router = guarded_router(PARTICIPANT + "/trials", "trials")


@router.get("")
def list_trials(
    domain: Slug, participant: Slug, query: Annotated[TrialsQuery, Query()], services: Service
) -> Page[Trial]:
    """The person's trials, oldest first. Unless `status` says otherwise, those that count."""
    with services.database.reading() as connection:
        stored, person = find_participant(connection, domain, participant)
        chosen = TRIALS.where(trials.c.participant_id == person)
        if query.context:
            chosen = chosen.where(trials.c.context_id == find_context(connection, stored, query.context)[0])
        if query.status != "all":
            chosen = chosen.where(trials.c.counts == (query.status == "counted"))
        rows, cursor = read_page(connection, chosen, query, trials.c.recorded_at, trials.c.id)
    return Page(items=[Trial(**row._asdict()) for row in rows], next=cursor)


@router.get("/{trial}", response_model=TrialWithSamples)
def get_trial(domain: Slug, participant: Slug, trial: RowId, services: Service) -> Response:
    """One trial with its samples, at the rate at which they were recorded."""
    with services.database.reading() as connection:
        row = find_trial(connection, find_participant(connection, domain, participant)[1], trial)
        samples = connection.execute(select(trials.c.samples).filter_by(id=trial)).scalar_one()
    return respond(render({"samples": unpack_channels(samples)}), **vars(Trial(**row._asdict())))


@router.patch("/{trial}", openapi_extra=WRITE)
async def update_trial(
    domain: Slug, participant: Slug, trial: RowId, body: TrialChange, services: Service
) -> Trial:
    """Exclude, restore or redate a trial, or move it to another person or context."""

    def source(context: str) -> tuple[Setup, Record, bytes] | None:
        with services.database.reading() as connection:
            stored, person = find_participant(connection, domain, participant)
            row = find_trial(connection, person, trial)
            if row.context == context:
                return None
            upload = connection.execute(select(uploads).filter_by(id=row.upload_id)).one()
            return setup_of(connection, stored, context), upload, read_file(connection, upload.id)

    def store(destination: Destination | None) -> Trial:
        with services.database.writing() as connection:
            stored, person = find_participant(connection, domain, participant, lock=True)
            owner = change_trial(connection, stored, find_trial(connection, person, trial), body, destination)
            return Trial(**find_trial(connection, owner, trial)._asdict())

    destination = None
    if body.context and (found := await run_in_threadpool(source, body.context)):
        setup, upload, content = found
        async with services.readers.reader(is_large(upload.size)) as reader:
            destination = Destination(setup, await reader.cut(content, setup, ReadOptions(**upload.options)))
    return await run_in_threadpool(store, destination)


@router.delete("/{trial}", status_code=204, openapi_extra=WRITE)
def delete_trial(domain: Slug, participant: Slug, trial: RowId, services: Service) -> None:
    """Delete a trial. Its upload goes with the last trial that was taken from it."""
    with services.database.writing() as connection:
        stored, person = find_participant(connection, domain, participant, lock=True)
        remove_trial(connection, find_trial(connection, person, trial))
        drop_unused_layouts(connection, stored)
        changed(connection, stored, [person])
