"""Cutting a file for a context, which may have yet to be made or to find its course."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from sqlalchemy import Connection, select

from app.contexts.evidence import changes_survey, ensure_settling
from app.contexts.sharing import put_on_course
from app.contexts.store import Course, Setup, find_context, require_unchanged, setups_on
from app.domains.store import Domain
from app.storage.arrays import unpack_sketch
from app.storage.tables.cohort import contexts, layouts
from app.uploads.cutter import Cutter
from app.uploads.cutting import Cut
from sports.catalogue import sport_of
from sports.errors import InputError
from sports.trial import ReadOptions

_ALIKE = 1.1  # the lengths of the courses that are worth a closer look


@dataclass(frozen=True)
class Placement:
    setup: Setup  # as it was read
    course: Course  # as it will be
    cut: Cut
    recut: Callable[[Connection, Domain], object] | None = None  # stores the course, with its other uploads
    notes: tuple[str, ...] = ()

    @property
    def is_routine(self) -> bool:
        """It changes nothing that people share."""
        return self.setup.layout_id is not None and self.course == self.setup.course

    def store(self, connection: Connection, domain: Domain, person: int) -> tuple[int, Setup]:
        """Make the context ready for the cut, which `person` brings."""
        setup = require_unchanged(connection, domain, self.setup)
        if self.recut:
            self.recut(connection, domain)
        if not self.is_routine:
            self._share(connection, domain, setup, person)
            setup = find_context(connection, domain, setup.name)[1]
        if changes_survey(setup.course, self.cut.rank):
            ensure_settling(connection, domain)
        assert setup.id is not None
        return setup.id, setup

    def _share(self, connection: Connection, domain: Domain, setup: Setup, person: int) -> None:
        if self.course.origin:
            put_on_course(connection, domain, [setup], self.course)
            return
        # The layout is new, and this cut is among its sources.
        sharing = {setup.name: setup} | {s.name: s for s in setups_on(connection, domain, self.course.name)}
        course = sharing[setup.name].course if self.recut else self.course
        sources = sorted({*course.sources, person})
        put_on_course(connection, domain, list(sharing.values()), replace(course, sources=sources))


def place(cutter: Cutter, domain: Domain, setup: Setup, content: bytes, options: ReadOptions) -> Placement:
    cut = cutter.cut(content, setup.spec, setup.course, options)
    if setup.layout:
        return Placement(setup, setup.course, cut)
    for course in _courses_beneath(cutter, domain, setup, cut):
        try:
            shared = cutter.cut(content, setup.spec, course, options)
        except InputError:
            continue
        if shared.usable:
            note = f"It was recorded on the course {course.name}, so it shares that line and segments."
            return Placement(setup, course, shared, notes=(note,))
    ranks = [cut.rank] if cut.rank else []
    return Placement(setup, replace(setup.course, layout=cut.layout, surveyed=ranks, checked=ranks), cut)


def _courses_beneath(cutter: Cutter, domain: Domain, setup: Setup, cut: Cut) -> list[Course]:
    """The known courses that a first upload's position puts it on, if nobody has said where it is."""
    if not cut.sketch or setup.course_stated or setup.course != Course(setup.course.name):
        return []
    sketch = unpack_sketch(cut.sketch)
    alike = layouts.c.mapped_length.between(sketch.extent / _ALIKE, sketch.extent * _ALIKE)
    names = select(contexts.c.course).join(layouts).where(contexts.c.domain_id == domain.id, alike)
    with cutter.database.reading() as connection:
        if any(other.name != setup.name for other in setups_on(connection, domain, setup.course.name)):
            return []
        known = dict.fromkeys(connection.scalars(names.order_by(contexts.c.id)))
        courses = [setups_on(connection, domain, name)[0].course for name in known]
    sport = sport_of(setup.spec)
    return [one for one in courses if one.layout and cutter.run(partial(sport.lies_on, sketch, one.layout))]
