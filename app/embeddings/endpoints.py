import hashlib
from collections.abc import Callable, Iterator
from typing import Annotated, Any

from fastapi import Query, Request, Response
from pydantic import BaseModel
from sqlalchemy import select

from app.domains.store import find_domain
from app.embeddings.schemas import (
    EmbeddingsQuery,
    PersonEmbedding,
    PersonEmbeddings,
    TrialEmbeddings,
    TrialRow,
)
from app.embeddings.service import WRITERS, Table, person_rows, trial_rows
from app.http.fields import Slug
from app.http.openapi import response_headers
from app.http.pages import PageQuery, next_link, read_page
from app.http.responses import render
from app.http.routes import DOMAIN, Service, guarded_router
from app.models.freshness import wait_until_fresh
from app.models.library import Library
from app.models.store import find_model
from app.services import Services
from app.skill.service import SkillTable
from app.storage.tables.cohort import participants

router = guarded_router(DOMAIN + "/embeddings", "embeddings")

_EVERYONE = 2**30
_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"content": {WRITERS[name][0]: {} for name in ("csv", "npz")}} | response_headers("ETag", "Link"),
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
        rows = Table(
            query.model, table.model(library).dimensions, row_type, list(rows_of(services, table)), cursor
        )
        media_type, write = WRITERS[query.format]
        return Response(write(rows), 200, headers | next_link(request, cursor), media_type)

    if query.wait:
        await wait_until_fresh(services, domain, None, query.model, query.until, query.wait)
    return await services.compute(work, long=True)


@router.get("", response_model=PersonEmbeddings, responses=_RESPONSES)
async def get_embeddings(
    domain: Slug, query: Annotated[EmbeddingsQuery, Query()], request: Request, services: Service
) -> Response:
    """Everyone's embedding under one model."""
    return await _answer(services, request, domain, query, PersonEmbedding, person_rows)


@router.get("/trials", response_model=TrialEmbeddings, responses=_RESPONSES)
async def get_trial_embeddings(
    domain: Slug, query: Annotated[EmbeddingsQuery, Query()], request: Request, services: Service
) -> Response:
    """One row a trial, from the `last` trials before it. A person's first trial has no row."""
    return await _answer(services, request, domain, query, TrialRow, trial_rows)
