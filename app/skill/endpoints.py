from typing import Annotated

from fastapi import Query, Response

from app.http.fields import Slug
from app.http.responses import render, respond
from app.http.routes import PARTICIPANT, Service, guarded_router
from app.services import Services
from app.skill.schemas import (
    SkillAnswer,
    SkillQuery,
)
from app.skill.service import (
    Subject,
    bases_are_coming,
    find_subject,
    fit_now,
    learned_from_others,
    model_of,
    refit_is_coming,
)
from assessment.skill import UNVOUCHED, skill

router = guarded_router(PARTICIPANT, "skill")


@router.get("/skill", response_model=SkillAnswer)
async def get_skill(
    domain: Slug, participant: Slug, query: Annotated[SkillQuery, Query()], services: Service
) -> Response:
    """Percentile, embedding and subskill scores. With `wait`, a stale answer is held until it is fresh."""
    subject, answer = await _skill(services, domain, participant, query)
    is_unsettled = query.wait and UNVOUCHED.encode() in answer.body
    if is_unsettled and await learned_from_others(services, subject, query.wait):
        _, answer = await _skill(services, domain, participant, query)
    return answer


async def _skill(
    services: Services, domain: str, participant: str, query: SkillQuery
) -> tuple[Subject, Response]:
    database, usual = services.database, not (query.last or query.until or query.context)
    subject = await find_subject(database, domain, participant, query.model, query.context)
    if query.wait and await bases_are_coming(database, subject):
        async for _ in services.polls(query.wait):
            if not await bases_are_coming(database, subject):
                break
        subject = await find_subject(database, domain, participant, query.model, query.context)
    if usual and subject.skill and not subject.fresh:
        async for _ in services.polls(query.wait):
            coming = await refit_is_coming(database, subject)
            subject = await find_subject(database, domain, participant, query.model)
            if subject.fresh or not coming:
                break
        usual = subject.fresh or coming
    if usual and subject.skill:
        stale = not subject.fresh
        return subject, respond(subject.skill, participant=participant, model=subject.version, stale=stale)

    def assess() -> bytes:
        key = subject.layout_id if query.context else None
        return render(
            skill(model_of(services, subject), fit_now(services, subject, query.last, query.until, key))
        )

    return subject, respond(
        await services.compute(assess), participant=participant, model=subject.version, stale=False
    )
