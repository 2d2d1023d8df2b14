"""One round trip that finds what an answer about a person needs: domain, model, context and stored fit."""

from datetime import datetime

from sqlalchemy import Integer, Text, bindparam, exists, func, select

from app.contexts.store import no_context
from app.domains.store import find_domain, no_domain
from app.errors import ConflictError
from app.jobs.store import ACTIVE
from app.models.store import no_model
from app.participants.store import no_participant
from app.services import Services
from app.skill.schemas import FitQuery
from app.storage.database import Database, Record
from app.storage.tables.cohort import contexts, domains, layouts, participants
from app.storage.tables.models import fits, models
from app.storage.tables.operations import jobs
from app.trials.records import load_person
from assessment.fitting import Fit, fit
from assessment.model import Model

_VERSION = func.coalesce(bindparam("version", type_=Integer), domains.c.current_version)
_STANDING = (
    select(
        domains.c.id.label("domain_id"),
        participants.c.id.label("person"),
        models.c.id.label("model_id"),
        models.c.version,
        models.c.revision.label("model_revision"),
        (fits.c.revision == participants.c.revision).label("fresh"),
    )
    .select_from(domains)
    .outerjoin(
        participants, (participants.c.domain_id == domains.c.id) & (participants.c.name == bindparam("who"))
    )
    .outerjoin(models, (models.c.domain_id == domains.c.id) & (models.c.version == _VERSION))
    .outerjoin(fits, (fits.c.participant_id == participants.c.id) & (fits.c.model_id == models.c.id))
    .where(domains.c.name == bindparam("domain"))
)
_WITH_SKILL = _STANDING.add_columns(fits.c.skill)
_WITH_FIT = (
    _STANDING.add_columns(
        fits.c.fit,
        contexts.c.id.label("context_id"),
        layouts.c.id.label("layout_id"),
        layouts.c.revision.label("layout_revision"),
    )
    .outerjoin(
        contexts, (contexts.c.domain_id == domains.c.id) & (contexts.c.name == bindparam("where", type_=Text))
    )
    .outerjoin(layouts, layouts.c.context_id == contexts.c.id)
)
_REFITTING = select(
    exists().where(jobs.c.participant_id == bindparam("person"), jobs.c.state.in_(ACTIVE))
    & exists().where(
        domains.c.id == bindparam("domain_id"), domains.c.current_version == bindparam("version")
    )
)


async def find_standing(
    database: Database, domain: str, participant: str, version: int | None, context: str | None = None
) -> Record:
    """With a context it holds the stored fit and the layout's key; without, the rendered skill."""
    query = _WITH_FIT if context else _WITH_SKILL
    row = await database.first(query, domain=domain, who=participant, version=version, where=context)
    if row is None:
        raise no_domain(domain)
    if row.person is None:
        raise no_participant(participant)
    if row.model_id is None:
        raise no_model(version)
    if context and row.context_id is None:
        raise no_context(context)
    if context and row.layout_id is None:
        raise ConflictError(
            f"The context {context} has no trials yet: upload some, from four people or more."
        )
    return row


async def refit_is_coming(database: Database, standing: Record) -> bool:
    """Workers keep only the current model's fits fresh."""
    row = await database.first(
        _REFITTING, **{key: getattr(standing, key) for key in ("person", "domain_id", "version")}
    )
    return bool(row and row[0])


def model_of(services: Services, standing: Record) -> Model:
    return services.library.model(standing.model_id, standing.model_revision)


def fit_now(
    services: Services, standing: Record, last: int | None, until: datetime | None, context: int | None = None
) -> Fit:
    with services.database.reading() as connection:
        last = last or find_domain(connection, standing.domain_id).spec.window
        person = load_person(connection, standing.person, until, last)
    return fit(model_of(services, standing), person, last, context)


def present_fit(services: Services, standing: Record, query: FitQuery) -> Fit:
    """The stored fit if it answers the question and is fresh. Never a stale one."""
    if standing.fresh and standing.fit and not (query.last or query.until):
        return Fit.from_bytes(standing.fit)
    return fit_now(services, standing, query.last, query.until)
