"""The endpoints that return a whole cohort's skill, trials, embeddings or lessons as one table."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any

from fastapi import Query, Request, Response
from pydantic import BaseModel
from sqlalchemy import select

from app.cohort import service
from app.cohort.schemas import (
    CohortQuery,
    CohortTable,
    EmbeddingsQuery,
    LessonRow,
    LessonRows,
    LessonRowsQuery,
    PersonEmbedding,
    PersonEmbeddings,
    PersonRow,
    TableQuery,
    TrialEmbeddings,
    TrialRow,
    TrialTable,
    TrialTableRow,
)
from app.domains.service import find_domain
from app.http.access import DOMAIN, Authenticated, Service, guarded_router
from app.http.messages import PageQuery, Slug, next_link, read_page, render, response_headers
from app.lessons.service import LESSONS, with_outcomes
from app.models.freshness import wait_until_fresh
from app.models.service import Library, find_model
from app.services import Services
from app.skill.service import SkillTable
from app.storage.database import Record
from app.storage.tables import contexts, lessons, participants, trials

router = guarded_router(DOMAIN, "cohort")
lessons_router = guarded_router(DOMAIN + "/lessons", "lessons")

_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"content": {"text/csv": {}}} | response_headers("X-As-Of", "Link")
}


def _table(
    request: Request,
    query: TableQuery,
    columns: service.Paths,
    rows: Sequence[service.Row],
    cursor: str | None,
    **heading: Any,
) -> Response:
    headers = {"X-As-Of": heading["as_of"].isoformat()} | next_link(request, cursor)
    if query.format == "csv":
        return Response(
            service.flat_csv(columns, (heading | dict(row) for row in rows)), 200, headers, "text/csv"
        )
    return Response(render(heading | {"items": rows, "next": cursor}), 200, headers, "application/json")


@router.get("/cohort", response_model=CohortTable, responses=_RESPONSES)
async def get_cohort_table(
    domain: Slug, query: Annotated[CohortQuery, Query()], request: Request, services: Service
) -> Response:
    """Get a table of every participant's percentile and scores, with their intervals.

    The coach's page shows the unclamped `position`, which the CSV repeats as `percentile_on_page`.
    """

    def work() -> Response:
        stored, as_of = service.committed_until(services.database, domain)
        members = select(*participants.c["id", "name"]).filter_by(domain_id=stored.id)
        members = members.where(service.changed_since(participants.c.changed_at, query))
        library = services.part(Library)
        with services.database.reading() as connection:
            found = find_model(connection, stored, query.model)
            people, cursor = read_page(connection, members, query, participants.c.id)
            table = SkillTable.read(connection, library, stored, found, people)
        rows = [PersonRow(**answer).model_dump() for answer in table.skills(services)]
        columns = service.person_columns(table.model(library).spec)
        return _table(request, query, columns, rows, cursor, model=found.version, as_of=as_of)

    if query.wait:
        await wait_until_fresh(services, domain, None, query.model, seconds=query.wait)
    return await services.compute(work, long=True)


@router.get("/trials", response_model=TrialTable, responses=_RESPONSES)
async def get_trial_table(
    domain: Slug, query: Annotated[TableQuery, Query()], request: Request, services: Service
) -> Response:
    """Get a table of every trial's metrics and conditions, skipped trials included. No model is needed."""

    def work() -> Response:
        stored, as_of = service.committed_until(services.database, domain)
        names = participants.c.name.label("participant"), contexts.c.name.label("context")
        found = select(trials.c.id, *names, *trials.c["recorded_at", "counts", "metrics", "conditions"])
        found = found.join_from(trials, participants).join_from(trials, contexts)
        found = found.where(
            participants.c.domain_id == stored.id, service.changed_since(trials.c.changed_at, query)
        )
        with services.database.reading() as connection:
            page, cursor = read_page(connection, found, query, trials.c.id)
        rows = [vars(TrialTableRow(**row._asdict())) for row in page]
        return _table(request, query, service.trial_columns(stored.spec), rows, cursor, as_of=as_of)

    return await services.compute(work, long=True)


embeddings_router = guarded_router(DOMAIN + "/embeddings", "embeddings")

_EVERYONE = 2**30
_FORMATS: dict[str, Any] = {"content": {service.WRITERS[name][0]: {} for name in ("csv", "npz")}}
_EMBEDDING_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: _FORMATS | response_headers("ETag", "Link"),
    304: {"description": "Nothing has changed since the ETag in If-None-Match."} | response_headers("ETag"),
}


async def _answer(
    services: Services,
    request: Request,
    domain: str,
    query: EmbeddingsQuery,
    row_type: type[BaseModel],
    rows_of: Callable[[Services, SkillTable], Iterator[BaseModel]],
) -> Response:
    def work() -> Response:
        library = services.part(Library)
        page = PageQuery.model_construct(limit=query.limit or _EVERYONE, cursor=query.cursor)
        with services.database.reading() as connection:
            stored = find_domain(connection, domain)
            found = find_model(connection, stored, query.model)
            members = select(*participants.c["id", "name", "revision"]).filter_by(domain_id=stored.id)
            people, cursor = read_page(connection, members, page, participants.c.id)
            table = SkillTable.read(connection, library, stored, found, people, query.last, query.until)
        question = row_type.__name__, query.model_dump(exclude={"wait"}), cursor
        inputs = (
            found.id,
            found.created_at,
            found.revision,
            list(map(tuple, people)),
            sorted(table.stale_since),
        )
        etag = f'"{hashlib.sha256(render((question, inputs))).hexdigest()[:32]}"'
        headers = {"ETag": etag, "Cache-Control": "private, no-cache"}
        held = request.headers.get("if-none-match", "")
        if etag in held or held.strip() == "*":
            return Response(status_code=304, headers=headers)
        rows = service.EmbeddingTable(
            query.model, table.model(library).dimensions, row_type, list(rows_of(services, table)), cursor
        )
        media_type, write = service.WRITERS[query.format]
        return Response(write(rows), 200, headers | next_link(request, cursor), media_type)

    if query.wait:
        await wait_until_fresh(services, domain, None, query.model, query.until, query.wait)
    return await services.compute(work, long=True)


@embeddings_router.get("", response_model=PersonEmbeddings, responses=_EMBEDDING_RESPONSES)
async def get_embeddings(
    domain: Slug, query: Annotated[EmbeddingsQuery, Query()], request: Request, services: Service
) -> Response:
    """Get every participant's embedding under one model version."""
    return await _answer(services, request, domain, query, PersonEmbedding, service.person_rows)


@embeddings_router.get("/trials", response_model=TrialEmbeddings, responses=_EMBEDDING_RESPONSES)
async def get_trial_embeddings(
    domain: Slug, query: Annotated[EmbeddingsQuery, Query()], request: Request, services: Service
) -> Response:
    """Get an embedding for each trial, computed from the participant's `last` trials before it.

    A participant's first trial has no row.
    """
    return await _answer(services, request, domain, query, TrialRow, service.trial_rows)


@lessons_router.get("", response_model=LessonRows, responses={200: _FORMATS | response_headers("Link")})
async def get_lesson_rows(
    domain: Slug,
    query: Annotated[LessonRowsQuery, Query()],
    request: Request,
    services: Service,
    caller: Authenticated,
) -> Response:
    """Get a row for each item of a lesson: what was said, the embedding from before it, and the outcome."""
    library = services.part(Library)

    def read() -> tuple[Sequence[Record], str | None, SkillTable | None]:
        page = PageQuery.model_construct(limit=query.limit or _EVERYONE, cursor=query.cursor)
        with services.database.reading() as connection:
            stored = find_domain(connection, domain)
            wanted = LESSONS.where(participants.c.domain_id == stored.id)
            rows, cursor = read_page(connection, wanted, page, lessons.c.given_at, lessons.c.id)
            if not (query.model or stored.current_version):
                return rows, cursor, None
            model = find_model(connection, stored, query.model)
            return rows, cursor, SkillTable.read(connection, library, stored, model, [], query.last)

    def write() -> Response:
        version, dimensions = (
            (table.stored_model.version, table.model(library).dimensions) if table else (None, [])
        )
        items = list(service.lesson_rows(services, table, rows, described))
        media_type, writer = service.WRITERS[query.format]
        content = writer(service.EmbeddingTable(version, dimensions, LessonRow, items, cursor))
        return Response(content, 200, next_link(request, cursor), media_type)

    if query.wait:
        await wait_until_fresh(services, domain, None, query.model, None, query.wait)
    rows, cursor, table = await services.compute(read)
    described = [await with_outcomes(services, caller, domain, row) for row in rows]
    return await services.compute(write, long=True)
