from fastapi import Response
from sqlalchemy import select

from app.domains.revisions import trials_changed
from app.domains.store import find_domain
from app.drills.schemas import DrillRequest, DrillResults
from app.errors import NotFoundError, ProblemError
from app.events.store import record_event
from app.http.fields import RowId, Slug
from app.http.pages import Page, Paging, read_page
from app.http.routes import PARTICIPANT, WRITE, Service, guarded_router
from app.participants.store import ensure_participant, find_participant
from app.storage.columns import now
from app.storage.tables.cohort import drills
from app.trials.store import check_past
from sports.spec import DURATION

router = guarded_router(PARTICIPANT + "/metrics", "drills")


@router.post("", status_code=201, openapi_extra=WRITE, responses={200: {"model": DrillResults}})
def add_drill_results(
    domain: Slug, participant: Slug, body: DrillRequest, response: Response, services: Service
) -> DrillResults:
    """Store results of drills and tests. The same values and `measured_at` again give 200."""
    check_past(body.measured_at)
    measured_at = body.measured_at or now()
    with services.database.writing() as connection:
        stored = find_domain(connection, domain, lock=True, shared=True)
        if DURATION in body.values and DURATION not in stored.spec.metrics:
            raise ProblemError("A duration is a trial's own: upload the trial, or declare a metric for this.")
        stored.spec.check_metrics(body.values)
        person, _ = ensure_participant(connection, stored, participant)
        same_moment = select(drills).filter_by(participant_id=person, measured_at=measured_at)
        drill = next(
            (row.id for row in connection.execute(same_moment).all() if row.results == body.values), None
        )
        if drill:
            response.status_code = 200
        else:
            insert = drills.insert().values(
                participant_id=person, measured_at=measured_at, results=body.values
            )
            drill = connection.execute(insert.returning(drills.c.id)).scalar_one()
            record_event(connection, "drills.added", stored.id, person, id=drill)
            trials_changed(connection, stored, [person], measured_at)
    return DrillResults(id=drill, measured_at=measured_at, values=body.values)


@router.get("")
def list_drill_results(
    domain: Slug, participant: Slug, page: Paging, services: Service
) -> Page[DrillResults]:
    """The person's drill results, oldest first."""
    with services.database.reading() as connection:
        _, person = find_participant(connection, domain, participant)
        query = select(drills).where(drills.c.participant_id == person)
        rows, cursor = read_page(connection, query, page, drills.c.measured_at, drills.c.id)
    return Page(items=[DrillResults(values=row.results, **row._asdict()) for row in rows], next=cursor)


@router.delete("/{results}", status_code=204, openapi_extra=WRITE)
def delete_drill_results(domain: Slug, participant: Slug, results: RowId, services: Service) -> None:
    """Delete one set of drill results."""
    with services.database.writing() as connection:
        stored, person = find_participant(connection, domain, participant, lock=True)
        if not connection.execute(drills.delete().filter_by(id=results, participant_id=person)).rowcount:
            raise NotFoundError(f"{participant} has no drill results {results}: GET metrics lists them.")
        record_event(connection, "drills.removed", stored.id, person, id=results)
        trials_changed(connection, stored, [person])
