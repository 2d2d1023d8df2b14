from fastapi.concurrency import run_in_threadpool
from sqlalchemy import select

from app.contexts.answers import describe_context
from app.contexts.evidence import hurry_upkeep
from app.contexts.schemas import ContextAnswer, ContextSummary
from app.contexts.sharing import has_trials
from app.contexts.store import drop_unused_layouts, find_context
from app.domains.store import find_domain
from app.errors import ConflictError
from app.http.fields import Slug, Wait
from app.http.pages import Page, Paging, read_page
from app.http.routes import DOMAIN, Service, guarded_router
from app.storage.tables.cohort import contexts

router = guarded_router(DOMAIN + "/contexts", "contexts")


@router.get("")
def list_contexts(domain: Slug, page: Paging, services: Service) -> Page[ContextSummary]:
    """The domain's contexts, oldest first."""
    with services.database.reading() as connection:
        stored = find_domain(connection, domain)
        query = select(contexts.c.id, contexts.c.name).where(contexts.c.domain_id == stored.id)
        rows, cursor = read_page(connection, query, page, contexts.c.id)
        return Page(items=[describe_context(connection, stored, row.name) for row in rows], next=cursor)


@router.get("/{context}")
async def get_context(domain: Slug, context: Slug, services: Service, wait: Wait = 0) -> ContextAnswer:
    """A context with its axis, segments and outline. `wait` holds the request until it is `settled`."""

    def read() -> ContextAnswer:
        with services.database.reading() as connection:
            stored = find_domain(connection, domain)
            answer = describe_context(connection, stored, context)
        if wait and not answer.settled:
            with services.database.writing() as connection:
                hurry_upkeep(connection, stored.id)
        return answer

    async for _ in services.polls(wait):
        if (answer := await run_in_threadpool(read)).settled:
            break
    return answer


@router.delete("/{context}", status_code=204)
def delete_context(domain: Slug, context: Slug, services: Service) -> None:
    """Delete a context that has no trials."""
    with services.database.writing() as connection:
        stored = find_domain(connection, domain, lock=True)
        context_id, setup = find_context(connection, stored, context)
        if has_trials(connection, [setup]):
            raise ConflictError(f"The context {context} has trials: move or delete them first.")
        connection.execute(contexts.delete().where(contexts.c.id == context_id))
        drop_unused_layouts(connection, stored)
