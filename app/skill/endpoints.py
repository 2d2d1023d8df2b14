from typing import Annotated

from fastapi import Query, Response

from app.http.fields import Slug
from app.http.responses import render, respond
from app.http.routes import PARTICIPANT, Service, guarded_router
from app.skill.schemas import (
    SkillAnswer,
    SkillQuery,
)
from app.skill.service import (
    fit_now,
    fresh_subject,
    model_of,
    stored_skill,
)
from assessment.skill import skill

router = guarded_router(PARTICIPANT, "skill")


@router.get("/skill", response_model=SkillAnswer)
async def get_skill(
    domain: Slug, participant: Slug, query: Annotated[SkillQuery, Query()], services: Service
) -> Response:
    """Percentile, embedding and subskill scores. With `wait`, a stale answer is held until it is fresh."""
    if query.last or query.until or query.context:
        subject = await fresh_subject(
            services, domain, participant, query.model, query.context, query.until, query.wait
        )
        answer = None
    else:
        subject = await stored_skill(services, domain, participant, query.model, query.wait)
        answer = subject.skill

    def assess() -> bytes:
        fitted = fit_now(services, subject, query.last, query.until, subject.layout_id)
        return render(skill(model_of(services, subject, query.until), fitted))

    answer = answer or await services.compute(assess)
    return respond(answer, participant=participant, model=subject.version, stale=subject.stale)
