"""Describes a context, and applies what a user states about it: its course, line, length and segments.

A context that joins another course, or that takes the layout of an imported model, has its trials moved to
that layout first, outside the transaction.
"""

from dataclasses import dataclass, replace

from sqlalchemy import Connection, distinct, exists, func, select

from app.contexts.schemas import ContextAnswer, ContextRequest, ContextSegment
from app.domains.service import Domain, find_domain
from app.errors import ConflictError, OutdatedError, ProblemError
from app.http.access import Caller, own_people
from app.storage.tables import JsonContains, all_bases, contexts, models, trials
from app.trials.courses import (
    ContextSetup,
    CourseSetup,
    drop_unused_layouts,
    find_anchor,
    find_context,
    find_displaced,
    free_course_name,
    has_pending_work,
    has_trials,
    put_on_course,
    require_unchanged,
    save_anchor,
    segment_names,
    setup_of,
    setups_on,
)
from app.trials.layouts import Relayout
from app.trials.readers import Cutter
from assessment.reference import MIN_POOLED
from sports.catalogue import sport_of
from sports.layout import ContextSettings, Layout
from sports.spec import DISTANCE


def describe_context(connection: Connection, domain: Domain, name: str, caller: Caller) -> ContextAnswer:
    context_id, setup = find_context(connection, domain, name)
    counted = select(func.count(distinct(trials.c.participant_id)), func.count())
    people, count = connection.execute(
        counted.where(trials.c.context_id == context_id, trials.c.counts)
    ).one()
    current = select(models.c.id).filter_by(domain_id=domain.id, version=domain.current_version)
    modelled = exists().where(all_bases.c.layout_id == setup.layout_id, all_bases.c.model_id.in_(current))
    created_at, is_modelled, is_pending = connection.execute(
        select(contexts.c.created_at, modelled, has_pending_work(context_id)).where(
            contexts.c.id == context_id
        )
    ).one()
    layout, settings = setup.layout, setup.course.settings
    found_length = layout.axis.values[-1] if layout and domain.spec.axis == DISTANCE else None
    version = layout.version if layout else None
    segments = (
        [ContextSegment(**vars(part), layout_version=version) for part in layout.segments] if layout else []
    )
    mapped = layout if layout and _may_see_map(connection, domain, setup, caller) else None
    return ContextAnswer(
        id=name,
        created_at=created_at,
        vehicle=setup.equipment,
        course=setup.course.name,
        settings=settings,
        start_line=settings.start_line or (mapped.start_line if mapped else None),
        finish_line=settings.finish_line or (mapped.finish_line if mapped else None),
        length=settings.length or found_length,
        layout_version=version,
        segments=segments,
        fixed_segments=bool(layout and layout.fixed_segments),
        unplaced_segments=_unplaced_names(connection, domain, setup),
        settled=not is_pending,
        participants=people,
        trials=count,
        modelled=is_modelled,
        axis=layout.axis if layout else None,
        outline=mapped.outline if mapped else None,
    )


def _unplaced_names(connection: Connection, domain: Domain, setup: ContextSetup) -> list[str]:
    """Return the names of a user's saved segments that could not be located on the context's layout."""
    saved, shown = find_anchor(connection, domain, setup.course.name), set(segment_names(setup.layout))
    if saved and setup.layout and not shown.issuperset(segment_names(saved)):
        # The sport may have renamed the segments that a user left with their automatic names.
        placed = sport_of(domain.spec).carry_segments(saved, setup.layout)
        saved = None if placed and shown.issuperset(segment_names(placed)) else saved
    unplaced = [] if shown.issuperset(segment_names(saved)) else segment_names(saved)
    displaced = segment_names(find_displaced(connection, setup))
    return unplaced + [name for name in displaced if name not in {*shown, *unplaced}]


def _may_see_map(connection: Connection, domain: Domain, setup: ContextSetup, caller: Caller) -> bool:
    """Return whether the caller may see where a course is, and its outline.

    A key that is limited to some participants may see them if only those participants' files shaped the
    layout, or if at least `MIN_POOLED` other participants have trials with positions on the course.
    """
    own, course = own_people(connection, caller, domain.id), setup.course
    if own is None or (own >= set(course.sources) and not course.disowned):
        return True
    located = (
        select(trials.c.participant_id)
        .join(contexts)
        .distinct()
        .where(
            contexts.c.domain_id == domain.id,
            contexts.c.course == course.name,
            trials.c.participant_id.not_in(own),
            JsonContains(trials.c.channels, "latitude") | JsonContains(trials.c.channels, "x"),
        )
    )
    return len(connection.scalars(located.limit(MIN_POOLED)).all()) == MIN_POOLED


def remove_context(connection: Connection, domain: Domain, name: str) -> None:
    context_id, setup = find_context(connection, domain, name)
    if has_trials(connection, [setup]):
        raise ConflictError(f"The context {name} has trials: move or delete them first.")
    connection.execute(contexts.delete().where(contexts.c.id == context_id))
    drop_unused_layouts(connection, domain)


def change_context(
    connection: Connection, domain: Domain, name: str, body: ContextRequest, joining: Relayout | None
) -> None:
    """Create or change a context. `joining` is what `prepare_joining` returned for the request's course."""
    setup = setup_of(connection, domain, name)
    if joining:
        joining.store(connection, domain)
    elif body.course and body.course != setup.course.name:
        _join(connection, domain, setup, body.course)
    elif setup.id is None:
        put_on_course(connection, domain, [setup], setup.course)
    sharing = setups_on(connection, domain, body.course or setup.course.name)
    course = _with_settings(connection, sharing, name, body)
    if body.segments or body.segment_names:
        has_moved = connection.scalar(select(contexts.c.line_moved).filter_by(domain_id=domain.id, name=name))
        layout = _with_segments(course, body, bool(has_moved))
        save_anchor(connection, domain, course.name, layout)
        course = replace(course, layout=layout)
    if course != sharing[0].course:
        put_on_course(connection, domain, sharing, course)
    stated: dict[str, object] = {"course_stated": True} if body.course else {}
    if body.segments and course.name == setup.course.name:
        stated["displaced_segments"] = None
    if "vehicle" in body.model_fields_set:
        stated |= {"equipment": body.vehicle, "equipment_stated": body.vehicle is not None}
    if stated:
        connection.execute(contexts.update().filter_by(domain_id=domain.id, name=name), stated)
    if course.name != setup.course.name:
        drop_unused_layouts(connection, domain)


def _with_settings(
    connection: Connection, sharing: list[ContextSetup], name: str, body: ContextRequest
) -> CourseSetup:
    course = sharing[0].course
    stated = body.model_fields_set & set(ContextSettings.model_fields)
    settings = course.settings.model_copy(update={field: getattr(body, field) for field in stated})
    if settings == course.settings:
        return course
    if has_trials(connection, sharing):
        raise ConflictError(
            f"The trials on {name}'s course were cut by its present line and length. To cut them again, "
            f"have an admin POST the new settings to contexts/{name}/reset."
        )
    return CourseSetup(course.name, settings)


def _with_segments(course: CourseSetup, body: ContextRequest, has_moved: bool) -> Layout:
    """Return the course's layout with the segment starts and names that the request gives.

    Raises ConflictError if the course has no layout, or if the segments were drawn on an earlier one.
    """
    if (layout := course.layout) is None:
        raise ConflictError(f"The course {course.name} has no segments yet: upload a trial first.")
    versions = {body.layout_version, *(segment.layout_version for segment in body.segments or [])}
    if versions - {None, layout.version}:
        raise ConflictError(
            f"The layout of the course {course.name} has changed since these segments were read, so they "
            "would lie in the wrong places. Nothing was saved: read the context, and repeat the change.",
            code="outdated",
        )
    if body.segments and has_moved and versions == {None} and not course.settings.start_line:
        raise ConflictError(
            f"The start of the course {course.name} has been found anew, so these starts may lie in the "
            "wrong places. Nothing was saved: read the context, and send its `layout_version` with them.",
            code="outdated",
        )
    if body.segments:
        starts = [(segment.name, segment.start) for segment in body.segments]
        layout.check_distinct(starts)
        layout = layout.with_segments(starts)
    names, present = body.segment_names, [segment.name for segment in layout.segments]
    # A name that is already in place is let through, so that the request can be repeated.
    if unknown := [old for old, new in names.items() if old not in present and new not in present]:
        raise ProblemError(f"There is no segment {unknown[0]}: rename one of {', '.join(present)}.")
    return layout.with_segments([(names.get(part.name, part.name), part.start) for part in layout.segments])


def prepare_joining(cutter: Cutter, domain: str, context: str, course: str) -> Relayout | None:
    """Return a prepared `Relayout` that moves a context's trials to the layout of the course that it joins.

    Returns None if the course has no layout, or the same one as the context.
    """
    with cutter.database.reading() as connection:
        stored = find_domain(connection, domain)
        setup, others = setup_of(connection, stored, context), setups_on(connection, stored, course)
    if not others or others[0].course.origin in (None, setup.course.origin):
        return None
    return _prepare_move(cutter, setup, others[0].course)


def _join(connection: Connection, domain: Domain, setup: ContextSetup, name: str) -> None:
    """Make a context part of the course `name`, in the cases where its trials need no realigning.

    Those are a course that is new, has no layout, or has the same layout as the context.
    """
    others = setups_on(connection, domain, name)
    theirs = others[0].course if others else CourseSetup(name)
    if theirs.layout and theirs.origin != setup.course.origin:
        raise OutdatedError(f"The course {name} kept changing: try again.")
    if theirs.layout or (theirs.settings != ContextSettings() and not has_trials(connection, [setup])):
        put_on_course(connection, domain, [setup], theirs)
    elif theirs.settings in (ContextSettings(), setup.course.settings):
        put_on_course(connection, domain, [setup], replace(setup.course, name=name))
    else:
        raise ConflictError(
            f"The course {name} has another line or length than {setup.name}'s trials were cut by: reset "
            f"{setup.name} to those first."
        )


def _prepare_move(cutter: Cutter, setup: ContextSetup, course: CourseSetup) -> Relayout:
    """Return a prepared `Relayout` that moves a context's trials to another course's layout.

    Raises ConflictError if an upload with a trial that counts does not fit that course.
    """
    relayout = Relayout([setup], course).prepare(cutter)
    with cutter.database.reading() as connection:
        counted = select(trials.c.upload_id).filter_by(context_id=setup.id, counts=True)
        lost = connection.scalar(counted.where(trials.c.upload_id.in_(relayout.failures)).limit(1))
    if lost:
        raise ConflictError(
            f"The upload {lost} in {setup.name} does not fit the course {course.name}, so nothing was "
            f"changed. {relayout.failures[lost]}"
        )
    return relayout


@dataclass(frozen=True)
class Adoption:
    """A prepared change of a context's layout to the one that an imported model was trained on."""

    setup: ContextSetup
    relayout: Relayout | None  # None if the context has that layout already

    def store(self, connection: Connection, domain: Domain) -> int:
        """Write the context's new layout and realigned trials, and return the layout's id.

        The caller holds the domain's lock.
        """
        if self.relayout is None:
            require_unchanged(connection, domain, self.setup)
        else:
            course = self.relayout.course
            others = [
                one for one in setups_on(connection, domain, course.name) if one.name != self.setup.name
            ]
            if others and _is_same_course(others[0].course, course):
                self.relayout.course = others[0].course
            elif others:
                self.relayout.course = replace(course, name=free_course_name(connection, domain, course.name))
            self.relayout.store(connection, domain)
        layout_id = setup_of(connection, domain, self.setup.name).layout_id
        assert layout_id is not None
        return layout_id


def prepare_layout(
    cutter: Cutter, domain: Domain, context: str, course: str, layout: Layout, settings: ContextSettings
) -> Adoption:
    """Realign a context's trials to an imported model's layout, and return the result, not yet stored.

    The context need not exist yet.
    """
    with cutter.database.reading() as connection:
        setup = setup_of(connection, domain, context)
    if setup.layout_id and setup.layout and setup.layout.version == layout.version:
        return Adoption(setup, None)
    return Adoption(setup, _prepare_move(cutter, setup, CourseSetup(course, settings, layout)))


def _is_same_course(first: CourseSetup, second: CourseSetup) -> bool:
    versions = {course.layout and course.layout.version for course in (first, second)}
    return len(versions) == 1 and first.settings == second.settings
