"""Which uploads a course's layout is surveyed from, and noticing when those have changed."""

from collections import defaultdict
from collections.abc import Collection

from sqlalchemy import Connection, bindparam, exists, select

from app.contexts.store import Course
from app.domains.store import Domain
from app.jobs.store import ACTIVE, AWAITED, PATIENT, ensure_job
from app.storage.tables.cohort import contexts, layouts, uploads
from app.storage.tables.operations import jobs
from sports.layout import SURVEYED

_FIRST_RANKS = (
    select(uploads.c.rank)
    .where(uploads.c.context_id == bindparam("context"), uploads.c.rank.is_not(None))
    .distinct()
    .order_by(uploads.c.rank)
    .limit(SURVEYED)
)
_UNDER_WAY = jobs.c.state.in_(ACTIVE), jobs.c.queue == "train"
_IS_SETTLING = select(
    exists().where(*_UNDER_WAY, jobs.c.kind == "settle", jobs.c.domain_id == bindparam("domain"))
)


def first_ranks(connection: Connection, context_ids: Collection[int | None]) -> list[str]:
    """Of the uploads that a survey of these contexts would use."""
    found = {rank for key in context_ids for rank in connection.scalars(_FIRST_RANKS, {"context": key})}
    return sorted(found)[:SURVEYED]


def unsettled_courses(connection: Connection, domain: Domain, only: str | None = None) -> list[str]:
    """Those whose layout has not been compared with their present uploads."""
    query = select(contexts.c.course, contexts.c.id, layouts.c.checked).join(layouts)
    query = query.where(contexts.c.domain_id == domain.id, *([contexts.c.course == only] if only else []))
    members = defaultdict(list)
    for row in connection.execute(query).all():
        members[row.course].append(row)
    ranks = {name: first_ranks(connection, [row.id for row in rows]) for name, rows in members.items()}
    return [name for name, rows in members.items() if any(row.checked != ranks[name] for row in rows)]


def changes_survey(course: Course, rank: str | None) -> bool:
    """Whether an upload of this rank changes what a survey would use."""
    if rank is None or rank in course.checked:
        return False
    return len(course.checked) < SURVEYED or rank < course.checked[-1]


def ensure_settling(connection: Connection, domain: Domain) -> None:
    """A running job will do: it ends under the domain's lock, by looking for what it has missed."""
    if not connection.scalar(_IS_SETTLING, {"domain": domain.id}):
        ensure_job(connection, domain.id, "settle")


def hurry_upkeep(connection: Connection, domain_id: int | None = None) -> None:
    """Someone waits for it, so no job need wait for uploads to pause. In one domain, or in all."""
    patient = jobs.update().where(*_UNDER_WAY, jobs.c.kind.in_(PATIENT), jobs.c.priority != AWAITED)
    waiting = patient.values(priority=AWAITED)
    connection.execute(waiting.filter_by(domain_id=domain_id) if domain_id else waiting)


def settle_if_changed(connection: Connection, domain: Domain, courses: Collection[str]) -> None:
    if any(unsettled_courses(connection, domain, name) for name in courses):
        ensure_settling(connection, domain)


def add_source(connection: Connection, upload_id: int, giver: int, taker: int) -> None:
    """A trial that shaped a layout has changed hands, and erasing its new owner must name that layout."""
    kept = select(uploads.c.rank, *contexts.c["domain_id", "course"]).join_from(uploads, contexts)
    upload = connection.execute(kept.where(uploads.c.id == upload_id)).one()
    rows = select(*layouts.c["id", "sources", "surveyed"]).join(contexts)
    for row in connection.execute(rows.filter_by(domain_id=upload.domain_id, course=upload.course)).all():
        unrecorded = not row.surveyed and giver in row.sources  # 0.1.0 kept only the people
        if unrecorded or upload.rank in row.surveyed:
            sources = sorted({*row.sources, taker})
            connection.execute(layouts.update().filter_by(id=row.id).values(sources=sources))
