"""Contexts and their layouts."""

from collections.abc import Collection
from dataclasses import dataclass, field

from sqlalchemy import Connection, exists, select

from app.domains.store import Domain
from app.errors import NotFoundError, OutdatedError
from app.storage.tables.cohort import contexts, layouts, trials
from app.storage.tables.models import bases
from assessment.records import Context
from sports.layout import ContextSettings, Layout
from sports.spec import DomainSpec


@dataclass(frozen=True)
class Setup:
    """All that decides how an upload to a context is cut. Equal setups cut alike."""

    name: str
    spec: DomainSpec
    settings: ContextSettings = field(default_factory=ContextSettings)
    layout_id: int | None = None
    revision: int | None = None
    layout: Layout | None = field(default=None, compare=False)
    id: int | None = field(default=None, compare=False)  # None until the context exists
    vehicle: str | None = field(default=None, compare=False)


def no_context(name: object) -> NotFoundError:
    return NotFoundError(f"There is no context {name} in this domain: GET contexts lists them.")


def setup_of(connection: Connection, domain: Domain, name: str) -> Setup:
    query = (
        select(contexts, layouts.c.id.label("layout_id"), layouts.c.revision, layouts.c.layout)
        .outerjoin(layouts)
        .where(contexts.c.domain_id == domain.id, contexts.c.name == name)
    )
    row = connection.execute(query).first()
    if row is None:
        return Setup(name, domain.spec)
    layout = row.layout and Layout.model_validate(row.layout)
    settings = ContextSettings.model_validate(row.settings)
    return Setup(name, domain.spec, settings, row.layout_id, row.revision, layout, row.id, row.vehicle)


def find_context(connection: Connection, domain: Domain, name: str) -> tuple[int, Setup]:
    setup = setup_of(connection, domain, name)
    if setup.id is None:
        raise no_context(name)
    return setup.id, setup


def confirm(connection: Connection, domain: Domain, setup: Setup) -> Setup:
    """The context as it is now, under the domain's lock, provided that it still cuts as `setup` did."""
    present = setup_of(connection, domain, setup.name)
    if present != setup:
        raise OutdatedError(f"The context {setup.name} kept changing while the file was read: send it again.")
    return present


def ensure_context(connection: Connection, domain: Domain, setup: Setup) -> int:
    insert = contexts.insert().values(domain_id=domain.id, name=setup.name).returning(contexts.c.id)
    return setup.id or connection.execute(insert).scalar_one()


def keep_layout(
    connection: Connection,
    context_id: int,
    setup: Setup,
    layout: Layout | None,
    sources: Collection[int] = (),
) -> None:
    """Store a layout that was renamed, or that the uploads of `sources` made or added to."""
    if layout is None or layout == setup.layout:
        return
    row = layouts.c.id == setup.layout_id
    earlier = connection.scalar(select(layouts.c.sources).where(row)) or []
    values = {"layout": layout.model_dump(), "sources": sorted({*earlier, *sources})}
    if setup.layout_id is None:
        connection.execute(layouts.insert().values(context_id=context_id, **values))
    else:
        connection.execute(layouts.update().where(row).values(revision=layouts.c.revision + 1, **values))


def drop_unused_layouts(connection: Connection, domain: Domain) -> None:
    """So that a first upload from the wrong circuit, once deleted, does not shut out the right ones."""
    unused = layouts.delete().where(
        layouts.c.context_id.in_(select(contexts.c.id).where(contexts.c.domain_id == domain.id)),
        ~exists().where(trials.c.context_id == layouts.c.context_id),
        ~exists().where(bases.c.layout_id == layouts.c.id),
    )
    connection.execute(unused)


def load_contexts(connection: Connection, domain_id: int) -> list[Context]:
    query = select(layouts.c.id, contexts.c.name, layouts.c.layout).join_from(layouts, contexts)
    rows = connection.execute(query.where(contexts.c.domain_id == domain_id).order_by(layouts.c.id))
    return [Context(key, name, Layout.model_validate(layout)) for key, name, layout in rows]
