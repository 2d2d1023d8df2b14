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
from app.http.pages import PageQuery, next_link, read_page
from app.http.responses import render
from app.http.routes import DOMAIN, Service, guarded_router
from app.models.library import Library
from app.models.store import find_model
from app.services import Services
from app.skill.service import SkillRequest
from app.storage.database import Database
from app.storage.tables.cohort import participants

router = guarded_router(DOMAIN + "/embeddings", "embeddings")

_EVERYONE = 2**30
_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"content": {media_type: {} for media_type, _ in WRITERS.values()}},
    304: {"description": "Nothing has changed since the ETag in If-None-Match."},
}


def _answer(
    services: Services,
    request: Request,
    domain: str,
    query: EmbeddingsQuery,
    row_type: type[BaseModel],
    rows_of: Callable[[Database, SkillRequest], Iterator[BaseModel]],
) -> Response:
    page = PageQuery.model_construct(limit=query.limit or _EVERYONE, cursor=query.cursor)
    with services.database.reading() as connection:
        stored = find_domain(connection, domain)
        found = find_model(connection, stored, query.model)
        members = select(*participants.c["id", "name", "revision"]).where(
            participants.c.domain_id == stored.id
        )
        people, cursor = read_page(connection, members, page, participants.c.id)
    state = (
        row_type.__name__,
        query,
        found.id,
        found.created_at,
        found.revision,
        cursor,
        list(map(tuple, people)),
    )
    headers = {
        "ETag": f'"{hashlib.sha256(render(state)).hexdigest()[:32]}"',
        "Cache-Control": "private, no-cache",
    }
    known = {
        tag.strip().removeprefix("W/")
        for line in request.headers.getlist("if-none-match")
        for tag in line.split(",")
    }
    if known & {headers["ETag"], "*"}:
        return Response(status_code=304, headers=headers)
    headers |= next_link(request, cursor)
    model, last = services.part(Library).model(found.id, found.revision), query.last or stored.spec.window
    usual = last == stored.spec.window and not query.until
    rows = list(rows_of(services.database, SkillRequest(found.id, model, people, last, query.until, usual)))
    media_type, write = WRITERS[query.format]
    return Response(
        write(Table(query.model, model.dimensions, row_type, rows, cursor)), 200, headers, media_type
    )


@router.get("", response_model=PersonEmbeddings, responses=_RESPONSES)
async def get_embeddings(
    domain: Slug, query: Annotated[EmbeddingsQuery, Query()], request: Request, services: Service
) -> Response:
    """Everyone's embedding under one model. None is stale."""
    return await services.compute(
        lambda: _answer(services, request, domain, query, PersonEmbedding, person_rows), long=True
    )


@router.get("/trials", response_model=TrialEmbeddings, responses=_RESPONSES)
async def get_trial_embeddings(
    domain: Slug, query: Annotated[EmbeddingsQuery, Query()], request: Request, services: Service
) -> Response:
    """One row a trial, from the `last` trials before it. A person's first trial has no row."""
    return await services.compute(
        lambda: _answer(services, request, domain, query, TrialRow, trial_rows), long=True
    )
