from collections.abc import Callable
from typing import Annotated

from fastapi import Query, Response

from app.http.fields import Slug
from app.http.responses import render, respond
from app.http.routes import PARTICIPANT, READ, Service, guarded_router
from app.services import Services
from app.skill.schemas import (
    ByPoints,
    CounterfactualAnswer,
    CounterfactualRequest,
    FromDonor,
    PredictionAnswer,
    RecommendationsAnswer,
    SituationQuery,
    SkillAnswer,
    SkillQuery,
    ToScore,
)
from app.skill.service import (
    Subject,
    bases_are_coming,
    context_of,
    find_subject,
    fit_now,
    learned_from_others,
    model_of,
    present_fit,
    refit_is_coming,
)
from assessment.fitting import Fit
from assessment.model import Model
from assessment.prediction import predict
from assessment.records import Context
from assessment.skill import UNVOUCHED, skill
from assessment.what_if import By, Change, Donor, To, recommend, what_if
from sports.spec import Conditions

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


async def _in_context(
    services: Services,
    subject: Subject,
    participant: str,
    query: SituationQuery | CounterfactualRequest,
    answer: Callable[[Model, Fit, Context, Conditions], object],
    **heading: object,
) -> Response:
    def work() -> bytes:
        model, context = model_of(services, subject), context_of(services, subject)
        model.require(context)
        return render(answer(model, present_fit(services, subject, query), context, query.conditions))

    rendered = await services.compute(work)
    return respond(rendered, participant=participant, model=subject.version, context=query.context, **heading)


@router.get("/prediction", response_model=PredictionAnswer)
async def get_prediction(
    domain: Slug, participant: Slug, query: Annotated[SituationQuery, Query()], services: Service
) -> Response:
    """The person's expected trial in a context, and the performance of their next one."""
    subject = await find_subject(services.database, domain, participant, query.model, query.context)
    return await _in_context(services, subject, participant, query, predict)


@router.get("/recommendations", response_model=RecommendationsAnswer)
async def get_recommendations(
    domain: Slug, participant: Slug, query: Annotated[SituationQuery, Query()], services: Service
) -> Response:
    """Subskills ranked by what one realistic step would gain in a context, best first."""
    subject = await find_subject(services.database, domain, participant, query.model, query.context)
    return await _in_context(services, subject, participant, query, recommend, next=None)


@router.post("/counterfactuals", response_model=CounterfactualAnswer, openapi_extra=READ)
async def create_counterfactual(
    domain: Slug, participant: Slug, body: CounterfactualRequest, services: Service
) -> Response:
    """The same trial with some subskills changed, and what that gains. Nothing is stored."""
    subject = await find_subject(services.database, domain, participant, body.model, body.context)
    donors = {
        change.donor: await find_subject(
            services.database, domain, change.donor, subject.version, body.context
        )
        for change in body.changes.values()
        if isinstance(change, FromDonor)
    }

    def resolved(change: ToScore | ByPoints | FromDonor) -> Change:
        if isinstance(change, FromDonor):
            return Donor(present_fit(services, donors[change.donor], body))
        return To(change.to) if isinstance(change, ToScore) else By(change.by)

    def answer(model: Model, fit: Fit, context: Context, conditions: Conditions) -> object:
        changes = {name: resolved(change) for name, change in body.changes.items()}
        return what_if(model, fit, context, changes, conditions)

    return await _in_context(services, subject, participant, body, answer)
