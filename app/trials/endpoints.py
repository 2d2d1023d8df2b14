from typing import Annotated

from fastapi import Query, Response
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import select

from app.contexts.sharing import clear_emptied
from app.contexts.store import find_context, setup_of
from app.http.fields import RowId, Slug
from app.http.pages import Page, read_page
from app.http.responses import render, respond
from app.http.routes import PARTICIPANT, WRITE, Service, guarded_router
from app.participants.store import find_participant
from app.storage.arrays import unpack_channels
from app.storage.tables.cohort import trials, uploads
from app.trials.changes import change_trial
from app.trials.holding import remove_trial
from app.trials.journal import journalled
from app.trials.schemas import Trial, TrialChange, TrialsQuery, TrialWithSamples
from app.trials.store import TRIALS, find_trial
from app.uploads.cutter import Cutter, with_cutter
from app.uploads.placing import Placement, place
from app.uploads.store import UPLOADS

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
    """Exclude, restore, redate or rate a trial, set its conditions, or move it to a person or context."""

    def store(destination: Placement | None = None) -> Trial:
        with services.database.writing() as connection:
            stored, person = find_participant(connection, domain, participant, lock=True)
            row = find_trial(connection, person, trial)
            with journalled(connection, stored) as journal:
                owner = change_trial(connection, stored, row, body, destination, journal)
            return Trial(**find_trial(connection, owner, trial)._asdict())

    def move(cutter: Cutter) -> Trial:
        with services.database.reading() as connection:
            stored, person = find_participant(connection, domain, participant)
            row = find_trial(connection, person, trial)
            upload = connection.execute(UPLOADS.where(uploads.c.id == row.upload_id)).one()
            setup = setup_of(connection, stored, body.context or row.context)
        return store(
            None if setup.id == row.context_id else place(cutter, stored, setup, *cutter.kept(upload))
        )

    return await (with_cutter(services, move) if body.context else run_in_threadpool(store))


@router.delete("/{trial}", status_code=204, openapi_extra=WRITE)
def delete_trial(domain: Slug, participant: Slug, trial: RowId, services: Service) -> None:
    """Delete a trial, from every upload that holds it. An upload goes with its last trial."""
    with services.database.writing() as connection:
        stored, person = find_participant(connection, domain, participant, lock=True)
        with journalled(connection, stored) as journal:
            clear_emptied(
                connection, stored, remove_trial(connection, find_trial(connection, person, trial), journal)
            )
