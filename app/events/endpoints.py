from typing import Annotated, Any

from fastapi import Query
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import Select, select

from app.events.schemas import Event, EventPage, EventsQuery
from app.events.sequence import ANY_UNNUMBERED, extent, number_events
from app.events.store import EVENTS, PARTICIPANT_NAME
from app.http.caller import Caller
from app.http.pages import read_page
from app.http.routes import Authenticated, Service, guarded_router
from app.storage.database import Database
from app.storage.tables.cohort import domains
from app.storage.tables.operations import events

router = guarded_router("/v1/events", "events")


def _chosen(query: EventsQuery, caller: Caller) -> Select[*tuple[Any, ...]]:
    filters = ((domains.c.name, query.domain), (PARTICIPANT_NAME, query.participant))
    return EVENTS.where(
        caller.sees_domain(domains.c.name),
        caller.sees_participant(PARTICIPANT_NAME) | events.c.type.startswith("model."),
        *(column == value for column, value in filters if value),
        *([events.c.type.in_(query.type)] if query.type else []),
    )


def _read(database: Database, chosen: Select[*tuple[Any, ...]], query: EventsQuery) -> EventPage:
    with database.reading() as connection:
        is_behind = connection.scalar(select(ANY_UNNUMBERED))
    if is_behind:
        with database.writing() as connection:
            number_events(connection)
    with database.reading() as connection:
        rows, cursor = read_page(connection, chosen.where(events.c.position > 0), query, events.c.position)
        pruned, last = extent(connection)
    # A cursor past the end is from before a backup was restored.
    missed = query.cursor is not None and not pruned <= int(query.cursor) <= last
    return EventPage(items=list(map(Event.of, rows)), next=cursor, resume=cursor or str(last), missed=missed)


@router.get("")
async def list_events(
    query: Annotated[EventsQuery, Query()], caller: Authenticated, services: Service
) -> EventPage:
    """What has happened, oldest first. Following `resume` never skips an event. With `wait`, the answer is
    held until there is one."""
    database, chosen = services.database, _chosen(query, caller)
    page = await run_in_threadpool(_read, database, chosen, query)
    if page.items or page.missed or not query.wait:
        return page
    news = chosen.where(events.c.position.is_(None) | (events.c.position > int(page.resume))).limit(1)
    async for _ in services.polls(query.wait):
        if await database.first(news):
            return await run_in_threadpool(_read, database, chosen, query)
    return page
