"""The endpoints that list jobs, wait for one to end, and cancel one."""

from typing import Annotated, Any

from fastapi import Query, Response
from sqlalchemy import Select, false

from app.errors import ConflictError, NotFoundError
from app.http.access import WRITE, Authenticated, Caller, Service, guarded_router
from app.http.messages import Page, RowId, read_page
from app.jobs.schemas import Job, JobQuery, JobsQuery
from app.jobs.service import ACTIVE, JOBS
from app.storage.database import Record
from app.storage.tables import domains, jobs, now

router = guarded_router("/v1/jobs", "jobs")


def accepted(job: Job, response: Response) -> Job:
    """Return a newly queued job as a 202 answer, with a Location header that points to it."""
    response.headers["Location"] = f"{router.prefix}/{job.id}"
    return job


def _seen_by(caller: Caller) -> Select[*tuple[Any, ...]]:
    """Return a query for the jobs that an API key may see. A key limited to some participants sees none."""
    return JOBS.where(false() if caller.personal else caller.sees_domain(domains.c.name))


def _found(row: Record | None, job: int) -> Record:
    if row is None:
        raise NotFoundError(f"There is no job {job}, or it ended long ago: GET /v1/jobs lists them.")
    return row


@router.get("")
def list_jobs(query: Annotated[JobsQuery, Query()], caller: Authenticated, services: Service) -> Page[Job]:
    """List the jobs of the key's domains, newest first. A key limited to participants sees none."""
    filters = ((domains.c.name, query.domain), (jobs.c.kind, query.kind), (jobs.c.state, query.state))
    chosen = _seen_by(caller).where(*(column == value for column, value in filters if value))
    with services.database.reading() as connection:
        rows, cursor = read_page(connection, chosen, query, jobs.c.id, newest_first=True)
    return Page(items=[Job(**row._asdict()) for row in rows], next=cursor)


@router.get("/{job}")
async def get_job(
    job: RowId, query: Annotated[JobQuery, Query()], caller: Authenticated, services: Service
) -> Job:
    """Get a job's state and progress. With `wait`, the answer is held until the job ends."""
    async for _ in services.polls(query.wait):
        row = _found(await services.database.first(_seen_by(caller).where(jobs.c.id == job)), job)
        if row.state not in ACTIVE:
            break
    return Job(**row._asdict())


@router.post("/{job}/cancel", openapi_extra=WRITE)
def cancel_job(job: RowId, caller: Authenticated, services: Service) -> Job:
    """Cancel a queued or running job. None of its work is stored."""
    chosen = _seen_by(caller).where(jobs.c.id == job)
    with services.database.writing() as connection:
        row = _found(connection.execute(chosen.with_for_update(of=jobs)).first(), job)
        if not row.requested:
            raise ConflictError(
                f"A {row.kind} job keeps answers fresh and cannot be cancelled: let it finish."
            )
        if row.state in ACTIVE:
            connection.execute(
                jobs.update().where(jobs.c.id == job).values(state="cancelled", ended_at=now())
            )
        elif row.state != "cancelled":
            raise ConflictError(f"Job {job} has already {row.state}, so there is nothing to cancel.")
        return Job(**connection.execute(chosen).one()._asdict())
