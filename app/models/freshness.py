"""Says which answers pending work could still change, and waits for that work.

An answer is stale if it rests on an extension that is out of date, directly or through other extensions, or
on a context whose layout a job is about to replace. Ask before reading the model or the trials: work that
ends in between then leaves the answer marked stale, and never the other way round.
"""

import threading
from collections.abc import Hashable
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from cachetools import LRUCache, cached
from sqlalchemy import ColumnElement, Connection, Integer, bindparam, exists, func, select, true

from app.contexts.store import has_pending_work
from app.jobs.store import ACTIVE
from app.models.dependencies import Planner, dependents_of, users_of
from app.models.library import Library
from app.models.store import MODELS
from app.services import Services
from app.storage.database import Record
from app.storage.tables.cohort import contexts, domains, layouts, participants, trials
from app.storage.tables.models import Kind, changes, extensions, fits, models
from app.storage.tables.operations import jobs

_CACHED_STATES = 32


def has_outdated_extensions(model_id: ColumnElement[int] | int) -> ColumnElement[bool]:
    """Return the SQL condition that a model's extensions have yet to be checked or computed."""
    return exists().where(changes.c.model_id == model_id) | exists().where(
        extensions.c.model_id == model_id, extensions.c.outdated
    )


def lacks_fresh_fit(model_id: ColumnElement[int] | int) -> ColumnElement[bool]:
    """Return the SQL condition that a row of `participants` has no stored fit from its latest revision."""
    own = fits.c.participant_id == participants.c.id, fits.c.model_id == model_id
    return ~exists().where(*own, fits.c.revision == participants.c.revision).correlate_except(fits)


_HAS_OUTDATED_FITS = exists().where(
    participants.c.domain_id == models.c.domain_id, lacks_fresh_fit(models.c.id)
)
NEEDS_FIT_JOB = exists().where(
    models.c.domain_id == domains.c.id,
    has_outdated_extensions(models.c.id)
    | ((models.c.version == domains.c.current_version) & _HAS_OUTDATED_FITS),
)
"""The SQL condition that a row of `domains` has work left for a `fit` job."""

MAY_BE_STALE = has_outdated_extensions(models.c.id) | exists().where(
    jobs.c.domain_id == domains.c.id,
    jobs.c.state.in_(ACTIVE),
    jobs.c.queue == "train",
    jobs.c.kind.not_in(("train", "evaluate")) | (jobs.c.progress == 0),
)
"""A cheap test for a query over `domains` and `models`. Where it is false, nothing is stale."""

ASKED_VERSION = func.coalesce(bindparam("version", type_=Integer), domains.c.current_version)
_STATE = (
    select(
        domains.c.id.label("domain_id"),
        participants.c.id.label("person"),
        models.c.id.label("model_id"),
        MAY_BE_STALE.label("may_be_stale"),
    )
    .select_from(domains)
    .outerjoin(
        participants, (participants.c.domain_id == domains.c.id) & (participants.c.name == bindparam("who"))
    )
    .outerjoin(models, (models.c.domain_id == domains.c.id) & (models.c.version == ASKED_VERSION))
    .where(domains.c.name == bindparam("domain"))
)


@dataclass(frozen=True)
class Pending:
    """What the work that is pending in a domain could change."""

    people: dict[int, datetime]  # by id, with the time of the first of their trials that it reaches
    contexts: set[str]  # whose layout or bases it could change, also for those who have never been there


def pending_extensions(
    connection: Connection, library: Library, model_id: int, until: datetime | None = None
) -> Pending:
    """Return what a model's outdated extensions could change in answers as of `until`."""
    behind = MODELS.where(models.c.id == model_id, has_outdated_extensions(models.c.id))
    if not (stored := connection.execute(behind).first()):
        return Pending({}, set())
    recorded = select(func.count(), func.max(changes.c.id)).where(changes.c.model_id == model_id)
    state = library, model_id, stored.revision, *connection.execute(recorded).one(), until
    found = _follow_dependencies(state, connection, library, stored, until)
    return Pending(dict(found.people), set(found.contexts))


@cached(LRUCache(_CACHED_STATES), key=lambda state, *_: state, lock=threading.Lock())
def _follow_dependencies(
    state: Hashable, connection: Connection, library: Library, stored: Record, until: datetime | None
) -> Pending:
    """Follow the outdated extensions to all that they reach. Requests in one `state` share the result."""
    planner = Planner(connection, stored, library.model(stored.id, stored.revision))
    reached = frontier = planner.without_idle_days(planner.outdated(until))
    while frontier:
        found = dependents_of(connection, stored.id, frontier) - reached
        frontier = {key for key in found if until is None or key.moment <= until}
        reached = reached | frontier
    rebuilt = {key.layout_id for key in reached if key.kind == Kind.BASES}
    names = connection.scalars(select(contexts.c.name).join(layouts).where(layouts.c.id.in_(rebuilt)))
    return Pending(contexts=set(names), people=users_of(connection, reached, until))


def pending_work(
    connection: Connection,
    library: Library,
    domain_id: int,
    model_id: int | None,
    until: datetime | None = None,
) -> Pending:
    """Return what all pending work could change in answers as of `until`. The model is optional."""
    pending = pending_extensions(connection, library, model_id, until) if model_id else Pending({}, set())
    changing = select(contexts.c.id, contexts.c.name).filter_by(domain_id=domain_id)
    if names := dict(connection.execute(changing.where(has_pending_work(contexts.c.id))).all()):
        pending.contexts.update(names.values())
        first_trials = (
            select(trials.c.participant_id, func.min(trials.c.recorded_at))
            .where(trials.c.context_id.in_(names), trials.c.recorded_at <= until if until else true())
            .group_by(trials.c.participant_id)
        )
        for person, first in connection.execute(first_trials):
            pending.people[person] = min(first, pending.people.get(person, first))
    return pending


async def wait_until_fresh(
    services: Services,
    domain: str,
    participant: str | None,
    version: int | None,
    until: datetime | None = None,
    seconds: float = 0,
    context: str | None = None,
) -> bool:
    """Wait up to `seconds` for the work that could change an answer, and return whether some is left.

    The answer is about `participant`, or about everyone if that is None, and about `context` if one is
    given. Unknown names give False, and are left for the caller's own lookup to report.
    """

    def is_reached(domain_id: int, person: int | None, model_id: int | None) -> bool:
        with services.database.reading() as connection:
            pending = pending_work(connection, services.part(Library), domain_id, model_id, until)
        return (
            bool(pending.people)
            if participant is None
            else person in pending.people or context in pending.contexts
        )

    async for _ in services.polls(seconds):
        row = await services.database.first(_STATE, domain=domain, who=participant or "", version=version)
        if not (row and row.may_be_stale and await services.compute(partial(is_reached, *row[:3]))):
            return False
    return True
