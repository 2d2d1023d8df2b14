"""What a caller states about a context: its course, and that course's line, length and segments."""

from dataclasses import replace

from sqlalchemy import Connection

from app.contexts.evidence import settle_if_changed
from app.contexts.schemas import ContextRequest
from app.contexts.sharing import has_trials, put_on_course
from app.contexts.store import Course, Setup, drop_unused_layouts, setup_of, setups_on
from app.courses.adoption import prepare_move
from app.courses.recut import Recut
from app.domains.store import Domain, find_domain
from app.errors import ConflictError, OutdatedError, ProblemError
from app.storage.tables.cohort import contexts
from app.uploads.cutter import Cutter
from sports.layout import ContextSettings, Layout


def prepare_joining(cutter: Cutter, domain: str, context: str, course: str) -> Recut | None:
    """The context's uploads as the course cuts them, if it has a layout that the context lacks."""
    with cutter.database.reading() as connection:
        stored = find_domain(connection, domain)
        setup, others = setup_of(connection, stored, context), setups_on(connection, stored, course)
    if not others or others[0].course.origin in (None, setup.course.origin):
        return None
    return prepare_move(cutter, setup, others[0].course)


def change_context(
    connection: Connection, domain: Domain, name: str, body: ContextRequest, joining: Recut | None
) -> None:
    setup = setup_of(connection, domain, name)
    if joining:
        joining.store(connection, domain)
    elif body.course and body.course != setup.course.name:
        _join(connection, domain, setup, body.course)
    elif setup.id is None:
        put_on_course(connection, domain, [setup], setup.course)
    sharing = setups_on(connection, domain, body.course or setup.course.name)
    course = _with_segments(_with_settings(connection, sharing, name, body), body)
    if course != sharing[0].course:
        put_on_course(connection, domain, sharing, course)
    stated: dict[str, object] = {"course_stated": True} if body.course else {}
    if "vehicle" in body.model_fields_set:
        stated |= {"equipment": body.vehicle, "equipment_stated": body.vehicle is not None}
    if stated:
        connection.execute(contexts.update().filter_by(domain_id=domain.id, name=name), stated)
    if course.name != setup.course.name:
        drop_unused_layouts(connection, domain)
        settle_if_changed(connection, domain, [course.name, setup.course.name])


def _join(connection: Connection, domain: Domain, setup: Setup, name: str) -> None:
    """Where no trial has to be cut again: the course is new, has no layout, or has the context's own."""
    others = setups_on(connection, domain, name)
    theirs = others[0].course if others else Course(name)
    if theirs.layout and theirs.origin != setup.course.origin:
        raise OutdatedError(f"The course {name} kept changing: try again.")
    if theirs.layout or (theirs.settings != ContextSettings() and not has_trials(connection, [setup])):
        put_on_course(connection, domain, [setup], theirs)
    elif theirs.settings in (ContextSettings(), setup.course.settings):
        put_on_course(connection, domain, [setup, *others], replace(setup.course, name=name))
    else:
        raise ConflictError(
            f"The course {name} has another line or length than {setup.name}'s trials were cut by: reset "
            f"{setup.name} to those first."
        )


def _with_settings(connection: Connection, sharing: list[Setup], name: str, body: ContextRequest) -> Course:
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
    return Course(course.name, settings)


def _with_segments(course: Course, body: ContextRequest) -> Course:
    if not body.segments and not body.segment_names:
        return course
    if course.layout is None:
        raise ConflictError(f"The course {course.name} has no segments yet: upload a trial first.")
    layout = course.layout
    if body.segments:
        layout = layout.with_segments([(segment.name, segment.start) for segment in body.segments])
    return replace(course, layout=_renamed(layout, body.segment_names))


def _renamed(layout: Layout, names: dict[str, str]) -> Layout:
    present = [segment.name for segment in layout.segments]
    # A name that is already in place is let through, so that the request can be repeated.
    if unknown := [old for old, new in names.items() if old not in present and new not in present]:
        raise ProblemError(f"There is no segment {unknown[0]}: rename one of {', '.join(present)}.")
    return layout.with_segments([(names.get(part.name, part.name), part.start) for part in layout.segments])
