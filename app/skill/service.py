"""Finds the model and the fit that an answer about a person rests on."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import orjson
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import Integer, Text, bindparam, exists, func, select

from app.contexts.store import no_context
from app.domains.store import find_domain, no_domain
from app.errors import ConflictError
from app.http.responses import render
from app.jobs.store import ACTIVE, hurry_upkeep
from app.models.freshness import wait_until_fresh
from app.models.library import Library
from app.models.store import no_model
from app.participants.store import no_participant
from app.services import Services
from app.skill.schemas import FitQuery
from app.storage.database import Database, Record
from app.storage.tables.cohort import contexts, domains, layouts, participants, trials
from app.storage.tables.models import bases, fits, models
from app.storage.tables.operations import jobs
from app.trials.records import load_person
from assessment.errors import NotReadyError
from assessment.fitting import PAST, Fit, fit
from assessment.model import Model
from assessment.records import Context
from assessment.skill import skill


@dataclass(frozen=True, slots=True)
class Subject:
    """Whom an answer is about, and under which model."""

    domain_id: int
    person: int
    model_id: int
    version: int
    model_revision: int
    fresh: bool | None  # the stored fit has their latest change. None if none is stored
    skill: bytes | None = None  # the stored answer, where no context was asked for
    fit: bytes | None = None  # and otherwise the stored fit, with the context's layout
    context_id: int | None = None
    layout_id: int | None = None
    layout_revision: int | None = None
    stale: bool = False


_VERSION = func.coalesce(bindparam("version", type_=Integer), domains.c.current_version)
_SUBJECT = (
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
_WITH_SKILL = _SUBJECT.add_columns(fits.c.skill)
_WITH_FIT = (
    _SUBJECT.add_columns(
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
_LEARNS = exists().where(
    jobs.c.domain_id == bindparam("domain_id"), jobs.c.kind == "bases", jobs.c.state.in_(ACTIVE)
)
_LEARNING = select(_LEARNS)
_BUILDING = select(
    _LEARNS
    & exists().where(
        trials.c.participant_id == bindparam("person"),
        trials.c.counts,
        layouts.c.context_id == trials.c.context_id,
        ~exists().where(bases.c.model_id == bindparam("model_id"), bases.c.layout_id == layouts.c.id),
    )
)


async def find_subject(
    database: Database, domain: str, participant: str, version: int | None, context: str | None = None
) -> Subject:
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
        raise ConflictError(f"The context {context} has no trials yet: upload some.")
    return Subject(**row._asdict())


async def fresh_subject(
    services: Services,
    domain: str,
    participant: str,
    version: int | None,
    context: str | None = None,
    until: datetime | None = None,
    wait: float = 0,
) -> Subject:
    stale = await wait_until_fresh(services, domain, participant, version, until, wait)
    return replace(await find_subject(services.database, domain, participant, version, context), stale=stale)


async def refit_is_coming(database: Database, subject: Subject) -> bool:
    """Workers keep only the current model's fits fresh."""
    row = await database.first(
        _REFITTING, person=subject.person, domain_id=subject.domain_id, version=subject.version
    )
    return bool(row and row[0])


async def bases_are_coming(database: Database, subject: Subject) -> bool:
    """For a context that the person has trials in."""
    row = await database.first(
        _BUILDING, person=subject.person, domain_id=subject.domain_id, model_id=subject.model_id
    )
    return bool(row and row[0])


async def learned_from_others(services: Services, subject: Subject, seconds: float) -> bool:
    """Waits for the job that tells a day's conditions from everyone's trials. False if there is none."""

    def hurry() -> None:
        with services.database.writing() as connection:
            hurry_upkeep(connection, subject.domain_id)

    waited = False
    async for _ in services.polls(seconds):
        row = await services.database.first(_LEARNING, domain_id=subject.domain_id)
        if not (row and row[0]):
            break
        await run_in_threadpool(hurry)
        waited = True
    return waited


def model_of(services: Services, subject: Subject, until: datetime | None = None) -> Model:
    return services.part(Library).model(subject.model_id, subject.model_revision)


def context_of(services: Services, subject: Subject) -> Context:
    return services.part(Library).context(subject.layout_id, subject.layout_revision)


def fit_now(
    services: Services,
    subject: Subject,
    last: int | None,
    until: datetime | None,
    context: int | None = None,
    group: str | None = None,
) -> Fit:
    with services.database.reading() as connection:
        last = last or find_domain(connection, subject.domain_id).spec.window
        person = load_person(connection, subject.person, until, last + PAST)
    return fit(model_of(services, subject), person, last, context, group)


def present_fit(services: Services, subject: Subject, query: FitQuery) -> Fit:
    """For the subject's context: the stored fit if it is fresh and answers the question."""
    group = model_of(services, subject).group(subject.layout_id) if subject.layout_id else None
    if subject.fresh and subject.fit and not (query.last or query.until):
        stored = Fit.from_bytes(subject.fit)
        if stored.grounds and stored.group == group:
            return stored
    return fit_now(services, subject, query.last, query.until, group=group)


@dataclass(frozen=True)
class SkillRequest:
    model_id: int
    model: Model
    people: Sequence[Record]  # id and name, by id
    last: int
    until: datetime | None = None
    usual: bool = True  # the question that stored fits answer


def skills(database: Database, asked: SkillRequest) -> Iterator[tuple[str, dict[str, Any] | None]]:
    """Each person's skill answer, never a stale one. None if they have nothing that the model can use."""
    stored = _fresh_skills(database, asked) if asked.usual else {}
    for row in asked.people:
        if (rendered := stored.get(row.id)) is None:
            with database.reading() as connection:
                person = load_person(connection, row.id, asked.until, asked.last + PAST)
            with suppress(NotReadyError):
                rendered = render(skill(asked.model, fit(asked.model, person, asked.last)))
        yield row.name, orjson.loads(rendered) if rendered else None


def _fresh_skills(database: Database, asked: SkillRequest) -> dict[int, bytes]:
    ids = [row.id for row in asked.people] or [0]
    query = select(fits.c.participant_id, fits.c.skill).join(participants)
    query = query.where(
        fits.c.model_id == asked.model_id,
        fits.c.participant_id.between(ids[0], ids[-1]),
        fits.c.revision == participants.c.revision,
        fits.c.skill.is_not(None),
    )
    with database.reading() as connection:
        return {row.participant_id: row.skill for row in connection.execute(query)}


_BATCH = 500
_DROPPED = fits.c.skill.is_(None) & fits.c.fit.is_not(None)
_STORE = fits.update().where(
    _DROPPED, fits.c.model_id == bindparam("model"), fits.c.participant_id == bindparam("person")
)


def render_dropped_answers(database: Database, library: Library) -> None:
    waiting = select(fits.c.participant_id, fits.c.fit, models.c.id, models.c.revision).join(models)
    while True:
        with database.reading() as connection:
            rows = connection.execute(waiting.where(_DROPPED).limit(_BATCH)).all()
        if not rows:
            return
        answers = [
            {
                "model": row.id,
                "person": row.participant_id,
                "skill": render(skill(library.model(row.id, row.revision), Fit.from_bytes(row.fit))),
            }
            for row in rows
        ]
        with database.writing() as connection:
            connection.execute(_STORE, answers)
