from fastapi import Response
from sqlalchemy import Connection, distinct, exists, func, select

from app.contexts.schemas import ContextAnswer, ContextRequest, ContextSummary
from app.contexts.store import Setup, ensure_context, find_context, keep_layout, setup_of
from app.domains.store import Domain, find_domain
from app.errors import ConflictError, ProblemError
from app.http.fields import Slug
from app.http.pages import Page, Paging, read_page
from app.http.routes import DOMAIN, WRITE, Service, guarded_router
from app.jobs.endpoints import accepted
from app.jobs.schemas import Job
from app.jobs.store import request_job
from app.storage.tables.cohort import contexts, layouts, trials
from app.storage.tables.models import bases, models
from sports.layout import ContextSettings, Layout
from sports.spec import DISTANCE

router = guarded_router(DOMAIN + "/contexts", "contexts")


def _describe(connection: Connection, domain: Domain, name: str) -> ContextAnswer:
    context_id, setup = find_context(connection, domain, name)
    counted = select(func.count(distinct(trials.c.participant_id)), func.count())
    people, count = connection.execute(
        counted.where(trials.c.context_id == context_id, trials.c.counts)
    ).one()
    current = select(models.c.id).where(
        models.c.domain_id == domain.id, models.c.version == domain.current_version
    )
    modelled = exists().where(bases.c.layout_id == setup.layout_id, bases.c.model_id.in_(current))
    layout = setup.layout
    found_length = layout.axis.values[-1] if layout and domain.spec.axis == DISTANCE else None
    return ContextAnswer(
        id=name,
        created_at=connection.execute(select(contexts.c.created_at).filter_by(id=context_id)).scalar_one(),
        vehicle=setup.vehicle,
        start_line=setup.settings.start_line or (layout.start_line if layout else None),
        length=setup.settings.length or found_length,
        segments=layout.segments if layout else [],
        participants=people,
        trials=count,
        modelled=connection.execute(select(modelled)).scalar_one(),
        axis=layout.axis if layout else None,
        outline=layout.outline if layout else None,
    )


def _has_trials(connection: Connection, context_id: int) -> bool:
    return connection.execute(select(exists().where(trials.c.context_id == context_id))).scalar_one()


def _renamed(setup: Setup, names: dict[str, str]) -> Layout:
    if setup.layout is None:
        raise ConflictError(f"The context {setup.name} has no segments yet: upload a trial first.")
    present = [segment.name for segment in setup.layout.segments]
    # A name that is already in place is let through, so that the request can be repeated.
    if unknown := [old for old, new in names.items() if old not in present and new not in present]:
        raise ProblemError(f"There is no segment {unknown[0]}: rename one of {', '.join(present)}.")
    segments = [
        part.model_copy(update={"name": names.get(part.name, part.name)}) for part in setup.layout.segments
    ]
    if len({segment.name for segment in segments}) < len(segments):
        raise ProblemError("Two segments would have the same name: give each its own.")
    return setup.layout.model_copy(update={"segments": segments})


@router.get("")
def list_contexts(domain: Slug, page: Paging, services: Service) -> Page[ContextSummary]:
    """The domain's contexts, oldest first."""
    with services.database.reading() as connection:
        stored = find_domain(connection, domain)
        query = select(contexts.c.id, contexts.c.name).where(contexts.c.domain_id == stored.id)
        rows, cursor = read_page(connection, query, page, contexts.c.id)
        return Page(items=[_describe(connection, stored, row.name) for row in rows], next=cursor)


@router.get("/{context}")
def get_context(domain: Slug, context: Slug, services: Service) -> ContextAnswer:
    """A context with its axis, segments and outline."""
    with services.database.reading() as connection:
        return _describe(connection, find_domain(connection, domain), context)


@router.put("/{context}", openapi_extra=WRITE, responses={201: {"model": ContextAnswer}})
def put_context(
    domain: Slug, context: Slug, body: ContextRequest, response: Response, services: Service
) -> ContextAnswer:
    """Make a context or change it. Once it has trials, its line and length change only by a reset."""
    with services.database.writing() as connection:
        stored = find_domain(connection, domain, lock=True)
        setup = setup_of(connection, stored, context)
        context_id = ensure_context(connection, stored, setup)
        stated = {
            name: getattr(body, name) for name in body.model_fields_set & set(ContextSettings.model_fields)
        }
        settings = setup.settings.model_copy(update=stated)
        if body.segment_names:
            keep_layout(connection, context_id, setup, _renamed(setup, body.segment_names))
        if settings != setup.settings:
            if _has_trials(connection, context_id):
                raise ConflictError(
                    f"The trials of {context} were cut by its present line and length. To cut them again, "
                    f"have an admin POST the new settings to contexts/{context}/reset."
                )
            connection.execute(layouts.delete().where(layouts.c.context_id == context_id))
        vehicle = body.vehicle if "vehicle" in body.model_fields_set else setup.vehicle
        change = contexts.update().where(contexts.c.id == context_id)
        connection.execute(change.values(settings=settings.model_dump(), vehicle=vehicle))
        response.status_code = 200 if setup.id else 201
        return _describe(connection, stored, context)


@router.post("/{context}/reset", status_code=202)
def reset_context(
    domain: Slug, context: Slug, response: Response, services: Service, body: ContextSettings | None = None
) -> Job:
    """Cut the context's kept uploads again, by a new line and length. Whatever is left out is found anew,
    and with no body the present settings stay. Trials keep their ids, owners and exclusions."""
    with services.database.writing() as connection:
        stored = find_domain(connection, domain, lock=True)
        _, setup = find_context(connection, stored, context)
        params = {"context": context, "settings": (body or setup.settings).model_dump()}
        job = request_job(connection, stored.id, "reset", params, services.settings.max_queued_jobs)
    return accepted(job, response)


@router.delete("/{context}", status_code=204)
def delete_context(domain: Slug, context: Slug, services: Service) -> None:
    """Delete a context that has no trials."""
    with services.database.writing() as connection:
        context_id, _ = find_context(connection, find_domain(connection, domain, lock=True), context)
        if _has_trials(connection, context_id):
            raise ConflictError(f"The context {context} has trials: move or delete them first.")
        connection.execute(contexts.delete().where(contexts.c.id == context_id))
