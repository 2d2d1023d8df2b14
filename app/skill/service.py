"""Finds the model and the fit that an answer about a participant, or a table of them, rests on.

The `fit` job stores each participant's usual answer under the current model. Any other question is answered
by fitting during the request.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import orjson
from sqlalchemy import Connection, Text, bindparam, select

from app.contexts.store import no_context
from app.domains.store import Domain, find_domain, no_domain
from app.errors import ConflictError
from app.http.responses import render
from app.models.freshness import ASKED_VERSION, MAY_BE_STALE, pending_work, wait_until_fresh
from app.models.library import Library
from app.models.store import no_model
from app.participants.store import no_participant
from app.services import Services
from app.skill.schemas import FitQuery
from app.storage.database import Database, Record
from app.storage.tables.cohort import contexts, domains, layouts, participants
from app.storage.tables.models import fits, models
from app.trials.records import load_people, load_person
from assessment.fitting import BATCH, PAST, Fit, fit, fit_many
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
    is_current: bool  # the model is the one whose fits the workers keep up to date
    stale: bool  # from `find_subject`, only that it may be; from `fresh_subject`, that it is
    fresh: bool | None  # the stored fit is from their latest revision. None if none is stored
    skill: bytes | None = None  # the stored answer, where no context was asked for
    fit: bytes | None = None  # and otherwise the stored fit, with the context's layout
    context_id: int | None = None
    layout_id: int | None = None
    layout_revision: int | None = None

    @property
    def awaits_refit(self) -> bool:
        """Whether they have a stored answer that a job is about to replace."""
        return self.is_current and self.skill is not None and not self.fresh


_SUBJECT = (
    select(
        domains.c.id.label("domain_id"),
        participants.c.id.label("person"),
        models.c.id.label("model_id"),
        models.c.version,
        models.c.revision.label("model_revision"),
        (models.c.version == domains.c.current_version).label("is_current"),
        MAY_BE_STALE.label("stale"),
        (fits.c.revision == participants.c.revision).label("fresh"),
    )
    .select_from(domains)
    .outerjoin(
        participants, (participants.c.domain_id == domains.c.id) & (participants.c.name == bindparam("who"))
    )
    .outerjoin(models, (models.c.domain_id == domains.c.id) & (models.c.version == ASKED_VERSION))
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


async def find_subject(
    database: Database, domain: str, participant: str, version: int | None, context: str | None = None
) -> Subject:
    """Look up, in one round trip, everything that an answer about a participant starts from."""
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
    """Return the subject once no pending work could change an answer about them, or else marked as stale."""
    subject = await find_subject(services.database, domain, participant, version, context)
    if not subject.stale:
        return subject
    stale = await wait_until_fresh(services, domain, participant, version, until, wait, context)
    return replace(await find_subject(services.database, domain, participant, version, context), stale=stale)


async def stored_skill(
    services: Services, domain: str, participant: str, version: int | None, wait: float
) -> Subject:
    """Return the subject with their stored answer, waiting up to `wait` seconds while it is stale.

    The answer is left out where it is out of date and no job will replace it, as under an older model.
    """
    async for _ in services.polls(wait):
        subject = await find_subject(services.database, domain, participant, version)
        if subject.stale and not subject.awaits_refit:
            subject = await fresh_subject(services, domain, participant, version)
        if not (subject.stale or subject.awaits_refit):
            break
    if subject.awaits_refit:
        return replace(subject, stale=True)
    return subject if subject.fresh else replace(subject, skill=None)


def model_of(services: Services, subject: Subject, until: datetime | None = None) -> Model:
    """Return the subject's model, with what it had learned from the trials recorded by `until`."""
    return services.part(Library).model(subject.model_id, subject.model_revision).as_of(until)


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
    """Fit the subject from their stored trials, during the request."""
    with services.database.reading() as connection:
        last = last or find_domain(connection, subject.domain_id).spec.window
        person = load_person(connection, subject.person, until, last + PAST)
    return fit(model_of(services, subject, until), person, last, context, group)


def present_fit(services: Services, subject: Subject, query: FitQuery) -> Fit:
    """Return the fit for the subject's context: the stored one if it is up to date and answers the query."""
    group = model_of(services, subject, query.until).group(subject.layout_id) if subject.layout_id else None
    if subject.fresh and subject.fit and not (query.last or query.until):
        stored = Fit.from_bytes(subject.fit)
        if stored.grounds and stored.group == group:
            return stored
    return fit_now(services, subject, query.last, query.until, group=group)


@dataclass(frozen=True)
class SkillTable:
    """A question about many participants, with what one snapshot of the database held for it."""

    stored_model: Record
    people: Sequence[Record]  # each with an id and a name, in order of id
    last: int
    until: datetime | None
    answers: dict[int, bytes | None]  # the stored ones that are up to date and answer the question
    stale_since: dict[int, datetime]  # by participant, their first trial that pending work could affect

    @staticmethod
    def read(
        connection: Connection,
        library: Library,
        domain: Domain,
        stored_model: Record,
        people: Sequence[Record],
        last: int | None = None,
        until: datetime | None = None,
    ) -> "SkillTable":
        answers: dict[int, bytes | None] = {}
        if people and last in (None, domain.spec.window) and not until:
            fresh = (
                select(fits.c.participant_id, fits.c.skill)
                .join(participants)
                .where(
                    fits.c.model_id == stored_model.id,
                    fits.c.participant_id.between(people[0].id, people[-1].id),
                    fits.c.revision == participants.c.revision,
                )
            )
            answers = dict(connection.execute(fresh).all())
        stale_since = pending_work(connection, library, domain.id, stored_model.id, until).people
        return SkillTable(stored_model, people, last or domain.spec.window, until, answers, stale_since)

    def model(self, library: Library) -> Model:
        return library.model(self.stored_model.id, self.stored_model.revision).as_of(self.until)

    def skills(self, services: Services) -> Iterator[dict[str, Any]]:
        """Yield each participant's name and `stale`, with their skill answer if the model can give one.

        Those without a stored answer are fitted in batches, so that few trials are in memory at once.
        """
        model = self.model(services.part(Library))
        for start in range(0, len(self.people), BATCH):
            batch, fitted = self.people[start : start + BATCH], {}
            if missing := [row.id for row in batch if row.id not in self.answers]:
                with services.database.reading() as connection:
                    people = load_people(
                        connection, participants.c.id.in_(missing), self.until, self.last + PAST
                    )
                found = zip(people, fit_many(model, list(people.values()), self.last), strict=True)
                fitted = {person: render(skill(model, each)) for person, each in found if each}
            for row in batch:
                answer = orjson.loads(self.answers.get(row.id) or fitted.get(row.id) or b"{}")
                yield answer | {"participant": row.name, "stale": row.id in self.stale_since}


_RENDERED_AT_ONCE = 500
_DROPPED = fits.c.skill.is_(None) & fits.c.fit.is_not(None)
_STORE = fits.update().where(
    _DROPPED, fits.c.model_id == bindparam("model"), fits.c.participant_id == bindparam("person")
)


def render_dropped_answers(database: Database, library: Library) -> None:
    """Render again the stored answers that a migration has dropped, from the fits that they follow from."""
    waiting = select(fits.c.participant_id, fits.c.fit, models.c.id, models.c.revision).join(models)
    while True:
        with database.reading() as connection:
            rows = connection.execute(waiting.where(_DROPPED).limit(_RENDERED_AT_ONCE)).all()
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
