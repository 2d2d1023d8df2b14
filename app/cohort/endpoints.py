from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import Query, Request, Response
from sqlalchemy import Column, ColumnElement, select, true

from app.cohort.schemas import CohortQuery, CohortTable, PersonRow, TableQuery, TrialTable, TrialTableRow
from app.cohort.service import Paths, Row, flat, person_columns, trial_columns
from app.domains.store import Domain, find_domain
from app.http.fields import Slug
from app.http.openapi import response_headers
from app.http.pages import next_link, read_page
from app.http.responses import render
from app.http.routes import DOMAIN, Service, guarded_router
from app.models.freshness import wait_until_fresh
from app.models.library import Library
from app.models.store import find_model
from app.skill.service import SkillTable
from app.storage.columns import Clock
from app.storage.database import Database
from app.storage.tables.cohort import contexts, participants, trials

router = guarded_router(DOMAIN, "cohort")

_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"content": {"text/csv": {}}} | response_headers("X-As-Of", "Link")
}
_TICK = 1e-5  # seconds: more than a time loses on its way through text


def _committed_until(database: Database, domain: str) -> tuple[Domain, datetime]:
    """Return the domain, and a moment before which all changes have committed: the lock waits for them."""
    with database.writing() as connection:
        stored = find_domain(connection, domain, lock=True)
        return stored, datetime.fromtimestamp(connection.execute(select(Clock())).scalar_one(), UTC)


def _changed(column: Column[float], query: TableQuery) -> ColumnElement[bool]:
    return column >= query.since.timestamp() - _TICK if query.since else true()


def _table(
    request: Request,
    query: TableQuery,
    columns: Paths,
    rows: Sequence[Row],
    cursor: str | None,
    **heading: Any,
) -> Response:
    headers = {"X-As-Of": heading["as_of"].isoformat()} | next_link(request, cursor)
    if query.format == "csv":
        return Response(flat(columns, (heading | dict(row) for row in rows)), 200, headers, "text/csv")
    return Response(render(heading | {"items": rows, "next": cursor}), 200, headers, "application/json")


@router.get("/cohort", response_model=CohortTable, responses=_RESPONSES)
async def get_cohort_table(
    domain: Slug, query: Annotated[CohortQuery, Query()], request: Request, services: Service
) -> Response:
    """Everyone's percentile and scores, with their intervals.

    The coach's page shows the unclamped `position`, which the CSV repeats as `percentile_on_page`.
    """

    def work() -> Response:
        stored, as_of = _committed_until(services.database, domain)
        members = select(*participants.c["id", "name"]).filter_by(domain_id=stored.id)
        members = members.where(_changed(participants.c.changed_at, query))
        library = services.part(Library)
        with services.database.reading() as connection:
            found = find_model(connection, stored, query.model)
            people, cursor = read_page(connection, members, query, participants.c.id)
            table = SkillTable.read(connection, library, stored, found, people)
        rows = [PersonRow(**answer).model_dump() for answer in table.skills(services)]
        columns = person_columns(table.model(library).spec)
        return _table(request, query, columns, rows, cursor, model=found.version, as_of=as_of)

    if query.wait:
        await wait_until_fresh(services, domain, None, query.model, seconds=query.wait)
    return await services.compute(work, long=True)


@router.get("/trials", response_model=TrialTable, responses=_RESPONSES)
async def get_trial_table(
    domain: Slug, query: Annotated[TableQuery, Query()], request: Request, services: Service
) -> Response:
    """Every trial's metrics and conditions, skipped ones too. It needs no model."""

    def work() -> Response:
        stored, as_of = _committed_until(services.database, domain)
        names = participants.c.name.label("participant"), contexts.c.name.label("context")
        found = select(trials.c.id, *names, *trials.c["recorded_at", "counts", "metrics", "conditions"])
        found = found.join_from(trials, participants).join_from(trials, contexts)
        found = found.where(participants.c.domain_id == stored.id, _changed(trials.c.changed_at, query))
        with services.database.reading() as connection:
            page, cursor = read_page(connection, found, query, trials.c.id)
        rows = [vars(TrialTableRow(**row._asdict())) for row in page]
        return _table(request, query, trial_columns(stored.spec), rows, cursor, as_of=as_of)

    return await services.compute(work, long=True)
