"""The endpoints that create, change, list and delete domains, and the one that parses a folder's index."""

from fastapi import Request, Response
from sqlalchemy import select

from app.domains import service
from app.domains.schemas import DomainAnswer, DomainRequest, Index
from app.errors import ConflictError
from app.events.service import unsubscribe_domain
from app.http.access import WRITE, Authenticated, Service, guarded_router
from app.http.messages import MAX_INDEX_BYTES, Page, Paging, Slug, body_chunks, read_page
from app.jobs.service import ensure_job
from app.keys.service import withdraw_domain
from app.storage.tables import domains
from sports.catalogue import PRESETS
from sports.formats import sheets

router = guarded_router("/v1/domains", "domains")


@router.get("")
def list_domains(page: Paging, caller: Authenticated, services: Service) -> Page[DomainAnswer]:
    """List the domains that this key may use."""
    query = select(domains.c.id, domains.c.name).where(caller.sees_domain(domains.c.name))
    with services.database.reading() as connection:
        rows, cursor = read_page(connection, query, page, domains.c.id)
        return Page(items=[service.describe_domain(connection, row.name) for row in rows], next=cursor)


@router.get("/{domain}")
def get_domain(domain: Slug, services: Service) -> DomainAnswer:
    """Get a domain's full spec, and what is still needed before training can start."""
    with services.database.reading() as connection:
        return service.describe_domain(connection, domain)


_SHEET = {
    "required": True,
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
}


@router.post("/{domain}/index", openapi_extra=WRITE | {"requestBody": _SHEET})
async def read_index(
    domain: Slug,
    request: Request,
    services: Service,
    participant: Slug | None = None,
    context: Slug | None = None,
) -> Index:
    """Parse a folder's index, as CSV or a workbook, the way `subskill import` does. Nothing is stored."""
    content = b"".join([chunk async for chunk in body_chunks(request, MAX_INDEX_BYTES)])
    stated = {key: value for key, value in (("participant", participant), ("context", context)) if value}

    def parse() -> Index:
        with services.database.reading() as connection:
            declared = sheets.DeclaredColumns(service.describe_domain(connection, domain).model_dump())
        items, notes = sheets.read_index(content, "The index", declared, stated, complete=False)
        return Index(items=items, notes=notes)

    return await services.compute(parse, long=True)


@router.put("/{domain}", responses={201: {"model": DomainAnswer}})
def put_domain(domain: Slug, body: DomainRequest, response: Response, services: Service) -> DomainAnswer:
    """Create a domain, or replace its spec. A spec that alters the meaning of stored trials gives 409."""
    spec = service.spec_from(body)
    with services.database.writing() as connection:
        if service.create_domain(connection, domain, spec):
            response.status_code = 201
        stored = service.find_domain(connection, domain, lock=True)
        if stored.spec != spec:
            service.check_change(connection, stored, spec)
            connection.execute(
                domains.update().where(domains.c.id == stored.id).values(spec=spec.model_dump())
            )
        if (
            service.measured_metrics(spec) - service.measured_metrics(stored.spec)
            and service.census(connection, stored).trials
        ):
            ensure_job(connection, stored.id, "measure")
        if stored.spec.window != spec.window:
            service.refit_everyone(connection, stored)
        return service.describe_domain(connection, domain)


@router.delete("/{domain}", status_code=204)
def delete_domain(domain: Slug, services: Service) -> None:
    """Delete a domain with all its people, trials, models and jobs."""
    if domain in PRESETS:
        raise ConflictError(
            f"The domain {domain} is built in: erase its people and delete its models instead."
        )
    with services.database.writing() as connection:
        stored = service.find_domain(connection, domain, lock=True)
        connection.execute(domains.delete().where(domains.c.id == stored.id))
        withdraw_domain(connection, domain)
        unsubscribe_domain(connection, domain)
    services.database.scrub()
