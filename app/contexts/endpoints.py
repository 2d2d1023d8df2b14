"""The endpoints that list, describe, change, reset and delete contexts."""

from fastapi import Response
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import select

from app.contexts.schemas import ContextAnswer, ContextRequest, ContextSummary
from app.contexts.service import change_context, describe_context, prepare_joining, remove_context
from app.domains.service import find_domain
from app.http.access import DOMAIN, WRITE, Authenticated, Service, guarded_router
from app.http.messages import Page, Paging, Slug, Wait, read_page
from app.jobs.endpoints import accepted
from app.jobs.schemas import Job
from app.jobs.service import request_job
from app.storage.tables import contexts
from app.trials.courses import find_context, setup_of
from app.trials.layouts import Relayout
from app.trials.readers import with_cutter
from sports.layout import ContextSettings

router = guarded_router(DOMAIN + "/contexts", "contexts")


@router.get("")
def list_contexts(
    domain: Slug, page: Paging, caller: Authenticated, services: Service
) -> Page[ContextSummary]:
    """List the domain's contexts, oldest first."""
    with services.database.reading() as connection:
        stored = find_domain(connection, domain)
        query = select(contexts.c.id, contexts.c.name).where(contexts.c.domain_id == stored.id)
        rows, cursor = read_page(connection, query, page, contexts.c.id)
        return Page(
            items=[describe_context(connection, stored, row.name, caller) for row in rows], next=cursor
        )


@router.get("/{context}")
async def get_context(
    domain: Slug, context: Slug, caller: Authenticated, services: Service, wait: Wait = 0
) -> ContextAnswer:
    """Get a context with its axis, segments and outline. With `wait`, wait until it is `settled`."""

    def read() -> ContextAnswer:
        with services.database.reading() as connection:
            return describe_context(connection, find_domain(connection, domain), context, caller)

    async for _ in services.polls(wait):
        if (answer := await run_in_threadpool(read)).settled:
            break
    return answer


@router.put("/{context}", openapi_extra=WRITE, responses={201: {"model": ContextAnswer}})
async def put_context(
    domain: Slug,
    context: Slug,
    body: ContextRequest,
    response: Response,
    caller: Authenticated,
    services: Service,
) -> ContextAnswer:
    """Create or change a context. Once its course has trials, only a reset changes start line and length."""

    def store(joining: Relayout | None = None) -> ContextAnswer:
        with services.database.writing() as connection:
            stored = find_domain(connection, domain, lock=True)
            response.status_code = 200 if setup_of(connection, stored, context).id else 201
            change_context(connection, stored, context, body, joining)
            return describe_context(connection, stored, context, caller)

    if (course := body.course) is None:
        return await run_in_threadpool(store)
    return await with_cutter(services, lambda cutter: store(prepare_joining(cutter, domain, context, course)))


@router.post("/{context}/reset", status_code=202)
def reset_context(
    domain: Slug, context: Slug, response: Response, services: Service, body: ContextSettings | None = None
) -> Job:
    """Start a job that cuts the course's stored files into trials again, with a new start line and length.

    A setting that is left out is detected from the files, and with no body the present settings stay. Trials
    keep their ids, participants and exclusions.
    """
    with services.database.writing() as connection:
        stored = find_domain(connection, domain, lock=True)
        _, setup = find_context(connection, stored, context)
        params = {"context": context, "settings": (body or setup.course.settings).model_dump()}
        job = request_job(connection, stored.id, "reset", params, services.settings.max_queued_jobs)
    return accepted(job, response)


@router.delete("/{context}", status_code=204)
def delete_context(domain: Slug, context: Slug, services: Service) -> None:
    """Delete a context that has no trials."""
    with services.database.writing() as connection:
        remove_context(connection, find_domain(connection, domain, lock=True), context)
