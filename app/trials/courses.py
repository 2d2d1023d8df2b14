"""Reads and writes contexts, each with its course and that course's layout.

Models know a context by the id of its row in the layouts table, so each context on a course has its own copy
of the course's layout. Uploads read a `ContextSetup` here, cut their file by it outside any transaction, and
call `require_unchanged` before they store the result. `layouts` decides when a layout is replaced.
"""

import uuid
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, case, exists, func, select

from app.domains.service import Domain
from app.errors import NotFoundError, OutdatedError
from app.storage.database import Record
from app.storage.tables import anchors, bases, contexts, jobs, layouts, lessons, models, trials, uploads
from assessment.advice.follow_up import LessonItem, lesson_item
from assessment.records import Context
from assessment.reference import is_race
from sports.catalogue import sport_of
from sports.layout import ContextSettings, Layout
from sports.spec import DomainSpec

CONFIRMING_FILES = 3
"""A layout may be wrong until its course has this many files."""

_ORIGIN = func.coalesce(layouts.c.origin, layouts.c.id)
_SIBLINGS = contexts.alias("siblings")
_CONFIRMING_FILE = (
    select(uploads.c.id)
    .join(_SIBLINGS, _SIBLINGS.c.id == uploads.c.context_id)
    .where(_SIBLINGS.c.domain_id == contexts.c.domain_id, _SIBLINGS.c.course == contexts.c.course)
    .offset(CONFIRMING_FILES - 1)
    .limit(1)
)
_SETUPS = (
    select(
        *contexts.c["id", "name", "settings", "course", "course_stated"],
        contexts.c.equipment.label("equipment"),
        *layouts.c["revision", "stamp", "sources", "surveyed", "disowned"],
        layouts.c.id.label("layout_id"),
        _ORIGIN.label("origin"),
        _CONFIRMING_FILE.scalar_subquery().is_(None).label("has_few_files"),
    )
    .outerjoin_from(contexts, layouts)
    .where(contexts.c.domain_id == bindparam("domain"))
    .order_by(contexts.c.id)
)
_NAMED = _SETUPS.where(contexts.c.name == bindparam("name"))
_ON_COURSE = _SETUPS.where(contexts.c.course == bindparam("name"))
_SAME_PLACE = 0.005  # of the axis
_MAX_CACHED_LAYOUTS = 64
_layouts_by_stamp: dict[str, Layout] = {}


@dataclass(frozen=True)
class CourseSetup:
    """The name, settings and layout that the contexts on one course share.

    `sources` holds the ids of the participants whose uploads the layout was surveyed from, and `surveyed`
    holds those uploads' sort keys (from `survey_rank`). `disowned` is True if one of those participants has
    been erased.
    """

    name: str
    settings: ContextSettings = field(default_factory=ContextSettings)
    layout: Layout | None = None
    origin: int | None = None  # identifies the axis and the line; None until the layout is stored
    sources: list[int] = field(default_factory=list, compare=False)
    surveyed: list[str] = field(default_factory=list, compare=False)
    disowned: bool = False


@dataclass(frozen=True)
class ContextSetup:
    """Everything that decides how a file uploaded to a context is cut. Equal setups give equal trials."""

    name: str
    spec: DomainSpec
    course: CourseSetup
    layout_id: int | None = None
    revision: int | None = None
    id: int | None = field(default=None, compare=False)  # None until the context exists
    equipment: str | None = field(default=None, compare=False)
    course_stated: bool = field(default=False, compare=False)
    has_few_files: bool = field(default=True, compare=False)  # its course has under CONFIRMING_FILES

    @property
    def layout(self) -> Layout | None:
        return self.course.layout


def no_context(name: object) -> NotFoundError:
    return NotFoundError(f"There is no context {name} in this domain: GET contexts lists them.")


def setup_of(connection: Connection, domain: Domain, name: str) -> ContextSetup:
    """Return the named context's course, layout and settings, which decide how its files are cut.

    A context that does not exist yet is given the course of the same name, which may be new too.
    """
    if row := connection.execute(_NAMED, {"domain": domain.id, "name": name}).first():
        return _setup(connection, row, domain.spec)
    sharing = setups_on(connection, domain, name)
    return ContextSetup(name, domain.spec, sharing[0].course if sharing else CourseSetup(name))


def setups_on(connection: Connection, domain: Domain, course: str | None = None) -> list[ContextSetup]:
    """Return the setups of the contexts on one course, or on all courses."""
    rows = connection.execute(_ON_COURSE if course else _SETUPS, {"domain": domain.id, "name": course})
    return [_setup(connection, row, domain.spec) for row in rows.all()]


def find_context(connection: Connection, domain: Domain, name: str) -> tuple[int, ContextSetup]:
    """Return the id and setup of a context that must exist."""
    setup = setup_of(connection, domain, name)
    if setup.id is None:
        raise no_context(name)
    return setup.id, setup


def require_unchanged(connection: Connection, domain: Domain, setup: ContextSetup) -> ContextSetup:
    """Read a context's setup again and return it. Raises OutdatedError if it differs from `setup`.

    A file is cut outside any transaction, so the layout or the settings may have changed meanwhile.
    """
    present = setup_of(connection, domain, setup.name)
    if present != setup:
        raise OutdatedError(f"The context {setup.name} kept changing while files were read: try again.")
    return present


def _setup(connection: Connection, row: Record, spec: DomainSpec) -> ContextSetup:
    course = CourseSetup(row.course, ContextSettings.model_validate(row.settings))
    if row.layout_id:
        provenance = row.origin, row.sources, row.surveyed, row.disowned
        course = CourseSetup(course.name, course.settings, _cached_layout(connection, row), *provenance)
    details = row.id, row.equipment, row.course_stated, row.has_few_files
    return ContextSetup(row.name, spec, course, row.layout_id, row.revision, *details)


def _cached_layout(connection: Connection, row: Record) -> Layout:
    if (layout := _layouts_by_stamp.get(row.stamp)) is None:
        stored = connection.execute(select(layouts.c.layout).filter_by(id=row.layout_id)).scalar_one()
        if len(_layouts_by_stamp) >= _MAX_CACHED_LAYOUTS:
            _layouts_by_stamp.clear()
        layout = _layouts_by_stamp[row.stamp] = Layout.model_validate(stored)
    return layout


def load_contexts(connection: Connection, domain_id: int) -> list[Context]:
    """Return the domain's contexts that have a layout, as the records that the assessment takes."""
    query = select(layouts.c.id, contexts.c.name, layouts.c.layout, _ORIGIN).join_from(layouts, contexts)
    rows = connection.execute(query.where(contexts.c.domain_id == domain_id).order_by(layouts.c.id))
    return [Context(key, name, Layout.model_validate(layout), course) for key, name, layout, course in rows]


def has_trials(connection: Connection, setups: Sequence[ContextSetup]) -> bool:
    theirs = trials.c.context_id.in_([setup.id for setup in setups])
    return connection.execute(select(exists().where(theirs))).scalar_one()


def _was_trained_on(layout_id: ColumnElement[int]) -> ColumnElement[bool]:
    """Return the SQL condition that a model was trained on a layout, or was imported with it."""
    layout = layouts.alias()
    known = bases.c.layout_id == layout.c.id, models.c.id == bases.c.model_id
    condition = exists().where(layout.c.id == layout_id, *known, layout.c.created_at <= models.c.created_at)
    return condition.correlate_except(layout, bases, models)


def is_trained_on(connection: Connection, setups: Sequence[ContextSetup]) -> bool:
    """Return whether a model was trained on the layout of any of these contexts, or was imported with it."""
    theirs = layouts.c.id.in_([setup.layout_id for setup in setups])
    return bool(connection.scalar(select(layouts.c.id).where(theirs, _was_trained_on(layouts.c.id)).limit(1)))


def has_pending_work(context_id: ColumnElement[int] | int) -> ColumnElement[bool]:
    """Return the SQL condition that a queued or running job may still change this context's layout or trials.

    Those jobs are a reset of its course, the measuring of a new metric, and a training that has yet to
    survey it. A training reports no progress until its surveys are stored.
    """
    context, sibling, layout, job = contexts.alias(), contexts.alias(), layouts.alias(), jobs.alias()
    on_course = (sibling.c.domain_id == context.c.domain_id) & (sibling.c.course == context.c.course)
    is_target = exists().where(on_course, sibling.c.name == job.c.params["context"].as_string())
    is_trained = exists().where(on_course, layout.c.context_id == sibling.c.id, _was_trained_on(layout.c.id))
    will_reset = (job.c.kind == "reset") & is_target.correlate(context, job)
    will_survey = (job.c.kind == "train") & (job.c.progress == 0) & ~is_trained.correlate(context)
    return (
        exists()
        .where(
            context.c.id == context_id,
            job.c.domain_id == context.c.domain_id,
            job.c.state.in_(("queued", "running")),
            job.c.queue == "train",
            will_reset | will_survey | (job.c.kind == "measure"),
        )
        .correlate_except(context, job)
    )


def find_anchor(connection: Connection, domain: Domain, course: str) -> Layout | None:
    """Return the copy of a course's layout on which a user saved segments, or None if none were saved."""
    stored = connection.scalar(select(anchors.c.layout).filter_by(domain_id=domain.id, course=course))
    return Layout.model_validate(stored) if stored else None


def save_anchor(connection: Connection, domain: Domain, course: str, layout: Layout) -> None:
    """Store a copy of a layout as the course's anchor, so that its segments can move to later layouts."""
    key = {"domain_id": domain.id, "course": course}
    connection.execute(anchors.delete().filter_by(**key))
    connection.execute(anchors.insert(), key | {"layout": layout.as_anchor().model_dump()})


def find_displaced(connection: Connection, setup: ContextSetup) -> Layout | None:
    """Return the layout with a context's former segments, or None if the context has kept none.

    A context's segments are put aside when it joins a course that already has different ones.
    """
    stored = connection.scalar(select(contexts.c.displaced_segments).filter_by(id=setup.id))
    return Layout.model_validate_json(stored) if stored else None


def segment_names(layout: Layout | None) -> list[str]:
    return [segment.name for segment in layout.segments] if layout else []


def keeps_places(spec: DomainSpec, old: Layout, new: Layout) -> bool:
    """Return whether the old layout's segments lie at the same fractions of the axis on the new layout."""
    spans, sport = [(segment.start, segment.end) for segment in old.segments], sport_of(spec)
    before, after = (sport.locate_spans(old, layout, spans) for layout in (old, new))
    if before is None or after is None:
        return False
    shifts = (a / old.axis.values[-1] - b / new.axis.values[-1] for a, b in zip(before, after, strict=True))
    return all(abs(shift) < _SAME_PLACE for shift in shifts)


def put_on_course(
    connection: Connection, domain: Domain, setups: Sequence[ContextSetup], course: CourseSetup
) -> None:
    """Assign contexts to a course, and store a copy of the course's layout for every context on it.

    Contexts that do not exist are created. A context gets a new layout id unless the course's `origin`, which
    identifies its axis and start line, is unchanged. No trial is realigned here, so any other context on the
    course must have this layout already, or none.
    """
    names = {setup.name for setup in setups}
    others = [other for other in setups_on(connection, domain, course.name) if other.name not in names]
    if any(other.layout and other.course != course for other in others):
        raise OutdatedError(f"The course {course.name} kept changing while files were read: try again.")
    course = _with_saved_segments(connection, domain, setups, course)
    for setup in (*setups, *others):
        course = _write_context(connection, domain, setup, course)


def _with_saved_segments(
    connection: Connection, domain: Domain, setups: Sequence[ContextSetup], course: CourseSetup
) -> CourseSetup:
    """Return the course with a user's saved segments copied to the matching places on its layout.

    A course with no saved segments adopts those of a context that joins it, or of an imported layout.
    """
    anchor = find_anchor(connection, domain, course.name)
    is_taken_over = anchor is None
    for setup in setups:
        if setup.id and setup.course.name != course.name:
            anchor = _bring_segments(connection, domain, setup, anchor)
    is_resurveyed = any(
        setup.course.origin == course.origin and _version(setup.layout) != _version(course.layout)
        for setup in setups
    )
    if anchor and course.origin and not is_resurveyed and not is_taken_over:
        return course
    if anchor is None and course.layout and course.layout.fixed_segments:
        anchor = course.layout
    if anchor is None:
        return course
    placed = course.layout and sport_of(domain.spec).carry_segments(anchor, course.layout)
    if placed and any(setup.course.disowned for setup in setups):
        save_anchor(connection, domain, course.name, placed)  # the old one was shaped by an erased person
    elif is_taken_over:
        save_anchor(connection, domain, course.name, anchor)
    return replace(course, layout=placed or course.layout)


def _bring_segments(
    connection: Connection, domain: Domain, setup: ContextSetup, theirs: Layout | None
) -> Layout | None:
    """Return the segments to save for a course that a context joins: the course's, or else the context's.

    `theirs` holds the course's saved segments. If it lacks any of the context's segment names, the context's
    segments are stored in `displaced_segments`, and are used when it next joins a course that has none.
    """
    own = find_displaced(connection, setup) or find_anchor(connection, domain, setup.course.name)
    is_displaced = theirs and not {*segment_names(own)} <= {*segment_names(theirs)}
    aside = own.model_dump_json() if own and is_displaced else None
    connection.execute(contexts.update().filter_by(id=setup.id).values(displaced_segments=aside))
    return theirs or own


def _version(layout: Layout | None) -> str | None:
    return layout.version if layout else None


def _change_layout(
    connection: Connection, spec: DomainSpec, context_id: int, old: Layout | None, new: Layout | None
) -> None:
    """Update a context's lessons after its layout is replaced by `new`, or deleted if `new` is None.

    In a sport timed over a distance, also set the context's `line_moved` flag if the segments now lie
    elsewhere on the axis.
    """
    if _version(old) == _version(new):
        return
    if old and is_race(spec) and not (new and keeps_places(spec, old, new)):
        connection.execute(contexts.update().filter_by(id=context_id).values(line_moved=True))
    _move_lessons(connection, spec, context_id, old, new)


def _move_lessons(
    connection: Connection, spec: DomainSpec, context_id: int, old: Layout | None, new: Layout | None
) -> None:
    """Convert the segment positions in a context's lessons and served advice from layout `old` to `new`.

    A lesson that cannot be located on `new` keeps a copy of its own layout, and is tried again whenever the
    layout changes.
    """
    version = _version(old)
    retired = old.as_anchor().model_dump_json() if old else None
    by_anchor = defaultdict(list)
    for row in connection.execute(select(lessons).filter_by(context_id=context_id)):
        if row.items and (row.anchor or (retired and row.items[0].get("layout") == version)):
            by_anchor[row.anchor or retired].append(row)
    for anchor, rows in by_anchor.items():
        spans = list({(item["start"], item["end"]) for row in rows for item in row.items})
        moved = _moved_spans(spec, Layout.model_validate_json(anchor or ""), new, spans) if new else {}
        values = [
            {
                "lesson": row.id,
                "items": [item | moved.get((item["start"], item["end"]), {}) for item in row.items],
                "anchor": None if moved else anchor,
            }
            for row in rows
        ]
        connection.execute(lessons.update().where(lessons.c.id == bindparam("lesson")), values)


def _moved_spans(
    spec: DomainSpec, anchor: Layout, layout: Layout, spans: list[tuple[float, float]]
) -> dict[tuple[float, float], LessonItem]:
    """Map each (start, end) span on `anchor` to a lesson item for the matching segment of `layout`.

    The result is empty if the two layouts are of different courses.
    """
    places = sport_of(spec).locate_spans(anchor, layout, spans)
    return {
        span: lesson_item(layout, next((s for s in layout.segments if s.end > at), layout.segments[-1]).name)
        for span, at in zip(spans, places or [], strict=False)
    }


def _write_context(
    connection: Connection, domain: Domain, setup: ContextSetup, course: CourseSetup
) -> CourseSetup:
    """Insert or update one context's row and its copy of the course's layout, and return the course.

    If the course had no `origin`, the returned course has the id of the new layout row as its origin.
    """
    context = {"course": course.name, "settings": course.settings.model_dump()}
    if (context_id := setup.id) is None:
        insert = contexts.insert().values(domain_id=domain.id, name=setup.name, **context)
        context_id = connection.execute(insert.returning(contexts.c.id)).scalar_one()
    else:
        connection.execute(contexts.update().filter_by(id=context_id), context)
        _change_layout(connection, domain.spec, context_id, setup.layout, course.layout)
    values: dict[str, Any] = {name: vars(course)[name] for name in ("sources", "surveyed", "disowned")}
    if course.layout and setup.layout_id and setup.course.origin == course.origin:
        if course.layout != setup.layout:
            values |= _layout_columns(course.layout) | {"revision": layouts.c.revision + 1}
        connection.execute(layouts.update().filter_by(id=setup.layout_id).values(values))
        return course
    connection.execute(layouts.delete().filter_by(context_id=context_id))
    if course.layout is None:
        return course
    values |= _layout_columns(course.layout) | {"context_id": context_id, "origin": course.origin}
    layout_id = connection.execute(layouts.insert().returning(layouts.c.id), values).scalar_one()
    return replace(course, origin=course.origin or layout_id)


def _layout_columns(layout: Layout) -> dict[str, Any]:
    length = layout.axis.values[-1] if layout.outline else None
    return {"layout": layout.model_dump(), "stamp": uuid.uuid4().hex, "mapped_length": length}


def free_course_name(connection: Connection, domain: Domain, wanted: str) -> str:
    """Return `wanted`, with a number after it if a course has that name already."""
    taken = set(connection.scalars(select(contexts.c.course).filter_by(domain_id=domain.id)))
    names = (wanted if number == 1 else f"{wanted[:58]}-{number}" for number in count(1))
    return next(name for name in names if name not in taken)


def add_source(connection: Connection, upload_id: int, giver: int, taker: int) -> None:
    """Record the participant `taker` as a contributor to each layout that was surveyed from this upload.

    This is called when one of the upload's trials moves from the participant `giver` to `taker`, so that
    erasing `taker` later reports those layouts.
    """
    kept = select(uploads.c.rank, *contexts.c["domain_id", "course"]).join_from(uploads, contexts)
    upload = connection.execute(kept.where(uploads.c.id == upload_id)).one()
    rows = select(*layouts.c["id", "sources", "surveyed"]).join(contexts)
    for row in connection.execute(rows.filter_by(domain_id=upload.domain_id, course=upload.course)).all():
        if upload.rank in row.surveyed if row.surveyed else giver in row.sources:
            sources = sorted({*row.sources, taker})
            connection.execute(layouts.update().filter_by(id=row.id).values(sources=sources))


def clear_emptied(connection: Connection, domain: Domain, context_ids: Collection[int]) -> None:
    """Clear what was detected from files, in each of these contexts that has no trials left.

    That is the vehicle, the layout, and membership of a course that the context was detected to share. Once a
    wrong first file is deleted, it then no longer causes correct files to be refused. Whatever a user stated
    is kept, including segments.
    """
    empty = contexts.c.id.in_(context_ids) & ~exists().where(trials.c.context_id == contexts.c.id)
    equipment = case((contexts.c.equipment_stated, contexts.c.equipment))
    cleared = contexts.update().where(empty).values(equipment=equipment).returning(contexts.c.name)
    names = connection.scalars(cleared).all()
    for setup in (setup_of(connection, domain, name) for name in names):
        was_found = setup.course.name != setup.name and not setup.course_stated
        is_shared = was_found and len(setups_on(connection, domain, setup.course.name)) > 1
        if is_shared and not is_trained_on(connection, [setup]):
            own = CourseSetup(free_course_name(connection, domain, setup.name))
            _write_context(connection, domain, setup, own)
    if names:
        drop_unused_layouts(connection, domain)


def drop_unused_layouts(connection: Connection, domain: Domain) -> None:
    """Delete the layouts that no trial or model needs, and the segments of courses that no context is on."""
    own = select(contexts.c.id).filter_by(domain_id=domain.id)
    courses = select(contexts.c.course).filter_by(domain_id=domain.id)
    modelled = select(layouts.c.context_id).join(bases, bases.c.layout_id == layouts.c.id)
    used = courses.where(exists().where(trials.c.context_id == contexts.c.id) | contexts.c.id.in_(modelled))
    unused = connection.scalars(own.where(contexts.c.course.not_in(connection.scalars(used).all()))).all()
    dropped = layouts.delete().where(layouts.c.context_id.in_(unused))
    for context_id, layout in connection.execute(dropped.returning(*layouts.c["context_id", "layout"])).all():
        _change_layout(connection, domain.spec, context_id, Layout.model_validate(layout), None)
    connection.execute(
        anchors.delete().filter_by(domain_id=domain.id).where(anchors.c.course.not_in(courses))
    )
