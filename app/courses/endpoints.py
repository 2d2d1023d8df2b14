from fastapi import Response
from fastapi.concurrency import run_in_threadpool

from app.contexts.answers import describe_context
from app.contexts.schemas import ContextAnswer, ContextRequest
from app.contexts.store import find_context, setup_of
from app.courses.changes import change_context, prepare_joining
from app.courses.recut import Recut
from app.domains.store import find_domain
from app.http.fields import Slug
from app.http.routes import DOMAIN, WRITE, Service, guarded_router
from app.jobs.endpoints import accepted
from app.jobs.schemas import Job
from app.jobs.store import request_job
from app.uploads.cutter import with_cutter
from sports.layout import ContextSettings

router = guarded_router(DOMAIN + "/contexts", "contexts")


@router.put("/{context}", openapi_extra=WRITE, responses={201: {"model": ContextAnswer}})
async def put_context(
    domain: Slug, context: Slug, body: ContextRequest, response: Response, services: Service
) -> ContextAnswer:
    """Make a context or change it. Once its course has trials, line and length change only by a reset."""

    def store(joining: Recut | None = None) -> ContextAnswer:
        with services.database.writing() as connection:
            stored = find_domain(connection, domain, lock=True)
            response.status_code = 200 if setup_of(connection, stored, context).id else 201
            change_context(connection, stored, context, body, joining)
            return describe_context(connection, stored, context)

    if (course := body.course) is None:
        return await run_in_threadpool(store)
    return await with_cutter(services, lambda cutter: store(prepare_joining(cutter, domain, context, course)))


@router.post("/{context}/reset", status_code=202)
def reset_context(
    domain: Slug, context: Slug, response: Response, services: Service, body: ContextSettings | None = None
) -> Job:
    """Cut the kept uploads of the context's course again, by a new line and length. Whatever is left out is
    found anew, and with no body the present settings stay. Trials keep their ids, owners and exclusions."""
    with services.database.writing() as connection:
        stored = find_domain(connection, domain, lock=True)
        _, setup = find_context(connection, stored, context)
        params = {"context": context, "settings": (body or setup.course.settings).model_dump()}
        job = request_job(connection, stored.id, "reset", params, services.settings.max_queued_jobs)
    return accepted(job, response)
