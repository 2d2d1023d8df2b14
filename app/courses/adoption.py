"""Giving a context a layout from elsewhere: another context's, or one that came with a model."""

from dataclasses import dataclass, replace

from sqlalchemy import Connection, select

from app.contexts.sharing import free_course_name, put_on_course
from app.contexts.store import Course, Setup, require_unchanged, setup_of, setups_on
from app.courses.recut import Recut
from app.domains.store import Domain
from app.errors import ConflictError
from app.storage.tables.cohort import trials
from app.uploads.cutter import Cutter
from sports.layout import ContextSettings, Layout


def prepare_move(cutter: Cutter, setup: Setup, course: Course) -> Recut:
    """Raises ConflictError rather than lose a file's trials."""
    recut = Recut([setup], course).prepare(cutter)
    with cutter.database.reading() as connection:
        counted = select(trials.c.upload_id).filter_by(context_id=setup.id, counts=True)
        lost = connection.scalar(counted.where(trials.c.upload_id.in_(recut.failures)).limit(1))
    if lost:
        raise ConflictError(
            f"The upload {lost} in {setup.name} does not fit the course {course.name}, so nothing was "
            f"changed. {recut.failures[lost]}"
        )
    return recut


@dataclass(frozen=True)
class Adoption:
    setup: Setup
    course: Course
    recut: Recut | None

    def store(self, connection: Connection, domain: Domain) -> int:
        """Under the domain's lock. Returns the id of the context's layout."""
        setup, course = require_unchanged(connection, domain, self.setup), self.course
        others = [other for other in setups_on(connection, domain, course.name) if other.name != setup.name]
        if others and (others[0].layout, others[0].course.settings) == (course.layout, course.settings):
            course = replace(others[0].course, pinned=True)
            put_on_course(
                connection, domain, others if setup.course.name != course.name else [*others, setup], course
            )
        elif others:
            course = replace(course, name=free_course_name(connection, domain, course.name))
        if self.recut:
            self.recut.course = course
            self.recut.store(connection, domain)
        else:
            put_on_course(connection, domain, [setup], course)
        layout_id = setup_of(connection, domain, setup.name).layout_id
        assert layout_id is not None
        return layout_id


def prepare_layout(
    cutter: Cutter, domain: Domain, context: str, course: str, layout: Layout, settings: ContextSettings
) -> Adoption:
    """For a model's layout, which stays as it is while a model uses it. The context need not exist."""
    with cutter.database.reading() as connection:
        setup = setup_of(connection, domain, context)
    if setup.layout_id and setup.layout == layout:
        return Adoption(setup, replace(setup.course, pinned=True), None)
    pinned = Course(course, settings, layout, pinned=True)
    return Adoption(setup, pinned, prepare_move(cutter, setup, pinned))
