from collections.abc import Sequence
from typing import Annotated, Any

import orjson
from fastapi import Query
from sqlalchemy import Connection, Select, func, select

from app.domains.store import Domain, find_domain
from app.http.fields import Slug
from app.http.pages import Page, read_page
from app.http.routes import DOMAIN, Authenticated, Service, guarded_router
from app.models.freshness import pending_work
from app.models.library import Library
from app.participants.schemas import Participant, ParticipantsQuery, SkillSummary
from app.participants.store import find_participant
from app.storage.database import Record
from app.storage.tables.cohort import contexts, participants, trials
from app.storage.tables.models import fits, models

router = guarded_router(DOMAIN + "/participants", "participants")


def _with_skill(domain: Domain) -> Select[*tuple[Any, ...]]:
    current = select(models.c.id).where(
        models.c.domain_id == domain.id, models.c.version == domain.current_version
    )
    fitted = (fits.c.participant_id == participants.c.id) & (fits.c.model_id == current.scalar_subquery())
    stale = (fits.c.revision < participants.c.revision).label("stale")
    query = select(participants, fits.c.model_id, fits.c.skill, stale).outerjoin_from(
        participants, fits, fitted
    )
    return query.where(participants.c.domain_id == domain.id)


def _describe(
    connection: Connection, library: Library, domain: Domain, rows: Sequence[Record]
) -> list[Participant]:
    model_id = next((row.model_id for row in rows if row.skill), None)
    pending = pending_work(connection, library, domain.id, model_id).people if model_id else {}
    people = {
        row.id: Participant(
            id=row.name,
            created_at=row.created_at,
            trials=0,
            last_recorded_at=None,
            last_context=None,
            contexts={},
            skill=row.skill
            and SkillSummary(
                model=domain.current_version, stale=row.stale or row.id in pending, **orjson.loads(row.skill)
            ),
        )
        for row in rows
    }
    tallies = (
        select(trials.c.participant_id, contexts.c.name, func.count(), func.max(trials.c.recorded_at))
        .join_from(trials, contexts)
        .where(trials.c.participant_id.in_(people), trials.c.counts)
        .group_by(trials.c.participant_id, contexts.c.name)
        .order_by(func.max(trials.c.recorded_at), func.max(trials.c.id))
    )
    for person_id, context, count, latest in connection.execute(tallies):
        person = people[person_id]
        person.contexts[context] = count
        person.trials += count
        person.last_recorded_at, person.last_context = latest, context
    return list(people.values())


@router.get("")
def list_participants(
    domain: Slug, page: Annotated[ParticipantsQuery, Query()], caller: Authenticated, services: Service
) -> Page[Participant]:
    """The cohort, in order of arrival, each with a summary of their skill."""
    with services.database.reading() as connection:
        stored = find_domain(connection, domain)
        seen = _with_skill(stored).where(caller.sees_participant(participants.c.name))
        if page.search:
            seen = seen.where(participants.c.name.icontains(page.search, autoescape=True))
        rows, cursor = read_page(connection, seen, page, participants.c.id)
        return Page(items=_describe(connection, services.part(Library), stored, rows), next=cursor)


@router.get("/{participant}")
def get_participant(domain: Slug, participant: Slug, services: Service) -> Participant:
    """One person, with a summary of their skill."""
    with services.database.reading() as connection:
        stored, person = find_participant(connection, domain, participant)
        rows = connection.execute(_with_skill(stored).where(participants.c.id == person)).all()
        return _describe(connection, services.part(Library), stored, rows)[0]
