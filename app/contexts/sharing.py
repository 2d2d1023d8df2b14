"""Putting contexts on a course, and taking them off. Each has a copy of the course's layout, because models
know a context by its layout's id."""

import uuid
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from sqlalchemy import Connection, case, exists, select

from app.contexts.evidence import settle_if_changed
from app.contexts.store import Course, Setup, drop_unused_layouts, setup_of, setups_on
from app.domains.store import Domain
from app.errors import OutdatedError
from app.storage.tables.cohort import contexts, layouts, trials, votes
from app.storage.tables.models import bases, models
from sports.layout import Layout


def put_on_course(connection: Connection, domain: Domain, setups: Sequence[Setup], course: Course) -> Course:
    """Makes those that do not exist. One whose axis changes gets a new layout id, and the caller cuts its
    trials again. Any other context that is on the course must have just this layout already."""
    names = {setup.name for setup in setups}
    if any(s.course != course for s in setups_on(connection, domain, course.name) if s.name not in names):
        raise OutdatedError(f"The course {course.name} kept changing while files were read: try again.")
    for setup in setups:
        values = {"course": course.name, "settings": course.settings.model_dump()}
        write = contexts.update().filter_by(id=setup.id)
        if setup.id is None:
            write = contexts.insert().values(domain_id=domain.id, name=setup.name)  # type: ignore[assignment]
        context_id = connection.execute(write.values(values).returning(contexts.c.id)).scalar_one()
        course = _copy_layout(connection, context_id, setup, course)
    return course


def _copy_layout(connection: Connection, context_id: int, setup: Setup, course: Course) -> Course:
    values = {name: vars(course)[name] for name in ("sources", "surveyed", "checked", "pinned", "disowned")}
    if course.layout and setup.layout_id and setup.course.origin == course.origin:
        if course.layout != setup.layout:
            values |= _stored(course.layout) | {"revision": layouts.c.revision + 1}
        connection.execute(layouts.update().filter_by(id=setup.layout_id).values(values))
        return course
    connection.execute(layouts.delete().filter_by(context_id=context_id))
    connection.execute(votes.delete().filter_by(context_id=context_id))
    if course.layout is None:
        return course
    values |= _stored(course.layout) | {"context_id": context_id, "origin": course.origin}
    layout_id = connection.execute(layouts.insert().returning(layouts.c.id), values).scalar_one()
    return replace(course, origin=course.origin or layout_id)


def _stored(layout: Layout) -> dict[str, Any]:
    length = layout.axis.values[-1] if layout.outline else None
    return {"layout": layout.model_dump(), "stamp": uuid.uuid4().hex, "mapped_length": length}


def free_course_name(connection: Connection, domain: Domain, wanted: str) -> str:
    taken = set(connection.scalars(select(contexts.c.course).filter_by(domain_id=domain.id)))
    names = (wanted if number == 1 else f"{wanted[:58]}-{number}" for number in count(1))
    return next(name for name in names if name not in taken)


def has_trials(connection: Connection, setups: Sequence[Setup]) -> bool:
    theirs = trials.c.context_id.in_([setup.id for setup in setups])
    return connection.execute(select(exists().where(theirs))).scalar_one()


def models_knowing(connection: Connection, setups: Sequence[Setup]) -> set[bool]:
    """For each model that has bases for one of their layouts: whether that was there at its training."""
    known = select(layouts.c.created_at <= models.c.created_at).join_from(bases, models)
    known = known.join(layouts, layouts.c.id == bases.c.layout_id)
    return set(connection.scalars(known.where(layouts.c.id.in_([setup.layout_id for setup in setups]))))


def clear_emptied(connection: Connection, domain: Domain, context_ids: Collection[int]) -> None:
    """Trials have left these contexts. One that has none left forgets what its uploads told it, so that a
    wrong first file, once deleted, does not shut out the right ones."""
    empty = contexts.c.id.in_(context_ids) & ~exists().where(trials.c.context_id == contexts.c.id)
    equipment = case((contexts.c.equipment_stated, contexts.c.equipment))
    cleared = contexts.update().where(empty).values(equipment=equipment).returning(contexts.c.name)
    left = connection.scalars(select(contexts.c.course).where(contexts.c.id.in_(context_ids))).all()
    names = connection.scalars(cleared).all()
    for setup in (setup_of(connection, domain, name) for name in names):
        is_modelled = True in models_knowing(connection, [setup])
        if setup.course.name != setup.name and not setup.course_stated and not is_modelled:
            put_on_course(
                connection, domain, [setup], Course(free_course_name(connection, domain, setup.name))
            )
    if names:
        drop_unused_layouts(connection, domain)
    settle_if_changed(connection, domain, set(left))
