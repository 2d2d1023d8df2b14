from collections.abc import Hashable
from typing import Annotated
from weakref import WeakKeyDictionary

from fastapi import Query, Response
from sqlalchemy import Text, bindparam, cast, func, select, true

from app.debrief.reading import read_debrief
from app.debrief.schemas import DebriefAnswer, DebriefQuery
from app.domains.store import no_domain
from app.http.fields import Slug
from app.http.responses import render, respond
from app.http.routes import PARTICIPANT, Authenticated, Service, guarded_router
from app.services import Services
from app.storage.tables.cohort import contexts, domains, layouts, participants
from app.storage.tables.models import models

router = guarded_router(PARTICIPANT, "debrief")

_KEPT = 256
_answers: WeakKeyDictionary[Services, dict[Hashable, bytes]] = WeakKeyDictionary()

_DOMAIN = select(domains.c.id).where(domains.c.name == bindparam("domain")).scalar_subquery()
_PEOPLE, _LAYOUTS, _MODELS = (
    select(func.count(), func.max(rows.c.id), func.sum(rows.c.revision)).where(within).subquery()
    for rows, within in (
        (participants, participants.c.domain_id == _DOMAIN),
        (layouts, layouts.c.context_id.in_(select(contexts.c.id).where(contexts.c.domain_id == _DOMAIN))),
        (models, models.c.domain_id == _DOMAIN),
    )
)
# Ids are never reused and every change raises a revision, so this differs once any debrief could.
_STATE = (
    select(domains.c.current_version, cast(domains.c.spec, Text), _PEOPLE, _LAYOUTS, _MODELS)
    .select_from(domains.join(_PEOPLE, true()).join(_LAYOUTS, true()).join(_MODELS, true()))
    .where(domains.c.name == bindparam("domain"))
)


@router.get("/debrief", response_model=DebriefAnswer)
async def get_debrief(
    domain: Slug,
    participant: Slug,
    query: Annotated[DebriefQuery, Query()],
    services: Service,
    caller: Authenticated,
) -> Response:
    """The latest outing in a context: what to fix, why, and what came of last time. Needs no model."""
    state = await services.database.first(_STATE, domain=domain)
    if state is None:
        raise no_domain(domain)
    answers = _answers.setdefault(services, {})
    key = (domain, participant, *vars(query).values(), caller.personal, *state)
    if (answer := answers.get(key)) is None:
        answer = await services.compute(
            lambda: render(read_debrief(services, domain, participant, query, caller.personal))
        )
        if await services.database.first(_STATE, domain=domain) == state:
            answers[key] = answer
        if len(answers) > _KEPT:
            del answers[next(iter(answers))]
    return respond(answer, participant=participant, context=query.context, model=state.current_version)
