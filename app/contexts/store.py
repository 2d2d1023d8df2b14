"""Finding contexts, each with its course."""

from dataclasses import dataclass, field

from sqlalchemy import ColumnElement, Connection, bindparam, exists, func, select

from app.domains.store import Domain
from app.errors import NotFoundError, OutdatedError
from app.storage.database import Record
from app.storage.tables.cohort import contexts, layouts, trials, uploads, votes
from app.storage.tables.models import bases, models
from app.storage.tables.operations import jobs
from assessment.records import Context
from sports.layout import ContextSettings, Layout
from sports.spec import DomainSpec

FEW_UPLOADS = 2
"""A layout that rests on no more than these may be wrong."""

_FURTHER = select(uploads.c.id).where(uploads.c.context_id == contexts.c.id).offset(FEW_UPLOADS).limit(1)
_ORIGIN = func.coalesce(layouts.c.origin, layouts.c.id)
_SETUPS = (
    select(
        *contexts.c["id", "name", "settings", "course", "course_stated"],
        contexts.c.equipment.label("equipment"),
        *layouts.c["revision", "stamp", "sources", "surveyed", "checked", "pinned", "disowned"],
        layouts.c.id.label("layout_id"),
        _ORIGIN.label("origin"),
        _FURTHER.scalar_subquery().is_not(None).label("is_established"),
    )
    .outerjoin_from(contexts, layouts)
    .where(contexts.c.domain_id == bindparam("domain"))
    .order_by(contexts.c.id)
)
_NAMED = _SETUPS.where(contexts.c.name == bindparam("name"))
_ON_COURSE = _SETUPS.where(contexts.c.course == bindparam("name"))
_CACHED = 64
_layouts: dict[str, Layout] = {}  # by stamp


@dataclass(frozen=True)
class Course:
    """What the contexts on one course share. The layouts table says what the last fields mean."""

    name: str
    settings: ContextSettings = field(default_factory=ContextSettings)
    layout: Layout | None = None
    origin: int | None = None  # names the axis and line; None until the layout is stored
    sources: list[int] = field(default_factory=list, compare=False)
    surveyed: list[str] = field(default_factory=list, compare=False)
    checked: list[str] = field(default_factory=list, compare=False)
    pinned: bool = field(default=False, compare=False)
    disowned: bool = False


@dataclass(frozen=True)
class Setup:
    """All that decides how an upload to a context is cut. Equal setups cut alike."""

    name: str
    spec: DomainSpec
    course: Course
    layout_id: int | None = None
    revision: int | None = None
    id: int | None = field(default=None, compare=False)  # None until the context exists
    equipment: str | None = field(default=None, compare=False)
    course_stated: bool = field(default=False, compare=False)
    is_established: bool = field(default=False, compare=False)  # it has more than a few uploads

    @property
    def layout(self) -> Layout | None:
        return self.course.layout


def _layout(connection: Connection, row: Record) -> Layout:
    if (layout := _layouts.get(row.stamp)) is None:
        stored = connection.execute(select(layouts.c.layout).filter_by(id=row.layout_id)).scalar_one()
        if len(_layouts) >= _CACHED:
            _layouts.clear()
        layout = _layouts[row.stamp] = Layout.model_validate(stored)
    return layout


def _setup(connection: Connection, row: Record, spec: DomainSpec) -> Setup:
    course = Course(row.course, ContextSettings.model_validate(row.settings))
    if row.layout_id:
        made = row.sources, row.surveyed, row.checked, row.pinned, row.disowned
        course = Course(course.name, course.settings, _layout(connection, row), row.origin, *made)
    about = row.id, row.equipment, row.course_stated, row.is_established
    return Setup(row.name, spec, course, row.layout_id, row.revision, *about)


def no_context(name: object) -> NotFoundError:
    return NotFoundError(f"There is no context {name} in this domain: GET contexts lists them.")


def setup_of(connection: Connection, domain: Domain, name: str) -> Setup:
    """A context that does not exist yet would be on the course of its own name."""
    if row := connection.execute(_NAMED, {"domain": domain.id, "name": name}).first():
        return _setup(connection, row, domain.spec)
    sharing = setups_on(connection, domain, name)
    return Setup(name, domain.spec, sharing[0].course if sharing else Course(name))


def setups_on(connection: Connection, domain: Domain, course: str | None = None) -> list[Setup]:
    """Those of one course, or of all."""
    rows = connection.execute(_ON_COURSE if course else _SETUPS, {"domain": domain.id, "name": course})
    return [_setup(connection, row, domain.spec) for row in rows.all()]


def find_context(connection: Connection, domain: Domain, name: str) -> tuple[int, Setup]:
    setup = setup_of(connection, domain, name)
    if setup.id is None:
        raise no_context(name)
    return setup.id, setup


def require_unchanged(connection: Connection, domain: Domain, setup: Setup) -> Setup:
    """The context as it is now, under the domain's lock, provided that it still cuts as `setup` did."""
    present = setup_of(connection, domain, setup.name)
    if present != setup:
        raise OutdatedError(f"The context {setup.name} kept changing while files were read: try again.")
    return present


def load_contexts(connection: Connection, domain_id: int) -> list[Context]:
    query = select(layouts.c.id, contexts.c.name, layouts.c.layout, _ORIGIN).join_from(layouts, contexts)
    rows = connection.execute(query.where(contexts.c.domain_id == domain_id).order_by(layouts.c.id))
    return [Context(key, name, Layout.model_validate(layout), course) for key, name, layout, course in rows]


def drop_unused_layouts(connection: Connection, domain: Domain) -> None:
    """Those of the courses that have no trial and that no model knows."""
    own = select(contexts.c.id).filter_by(domain_id=domain.id)
    modelled = select(layouts.c.context_id).join(bases, bases.c.layout_id == layouts.c.id)
    used = select(contexts.c.course).filter_by(domain_id=domain.id)
    used = used.where(exists().where(trials.c.context_id == contexts.c.id) | contexts.c.id.in_(modelled))
    unused = own.where(contexts.c.course.not_in(connection.scalars(used).all()))
    gone = connection.scalars(unused).all()
    for table in (layouts, votes):
        connection.execute(table.delete().where(table.c.context_id.in_(gone)))


def has_pending_work(context_id: ColumnElement[int] | int) -> ColumnElement[bool]:
    """Return the SQL condition that a queued or running job may still change this context's layout or trials.

    Those jobs are a reset of its course, the measuring of a new metric, and a training that has yet to
    survey it. A training reports no progress until its surveys are stored.
    """
    context, sibling, layout, job = contexts.alias(), contexts.alias(), layouts.alias(), jobs.alias()
    on_course = (sibling.c.domain_id == context.c.domain_id) & (sibling.c.course == context.c.course)
    is_target = exists().where(on_course, sibling.c.name == job.c.params["context"].as_string())
    is_trained = exists().where(
        on_course,
        layout.c.context_id == sibling.c.id,
        bases.c.layout_id == layout.c.id,
        models.c.id == bases.c.model_id,
        layout.c.created_at <= models.c.created_at,
    )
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
