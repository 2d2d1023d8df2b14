"""The endpoints for one participant's skill, predictions, what-ifs, history and trial comparisons."""

from typing import Annotated

from fastapi import Query, Response

from app.http.access import PARTICIPANT, READ, Authenticated, Service, guarded_router
from app.http.messages import RowId, Slug, render, respond
from app.skill.schemas import (
    ChangeAnswer,
    ChangeQuery,
    ComparisonAnswer,
    ComparisonQuery,
    CounterfactualAnswer,
    CounterfactualRequest,
    HistoryAnswer,
    HistoryQuery,
    PredictionAnswer,
    RecommendationsAnswer,
    SituationQuery,
    SkillAnswer,
    SkillQuery,
)
from app.skill.service import (
    answer_in_context,
    fit_now,
    fresh_subject,
    model_of,
    permitted_subject,
    read_change,
    read_comparison,
    read_history,
    stored_skill,
    what_if_of,
)
from assessment.skill import predict, skill
from assessment.what_if import recommend

router = guarded_router(PARTICIPANT, "skill")


@router.get("/skill", response_model=SkillAnswer)
async def get_skill(
    domain: Slug, participant: Slug, query: Annotated[SkillQuery, Query()], services: Service
) -> Response:
    """Get a participant's percentile, embedding and subskill scores. With `wait`, wait for a fresh answer."""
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


@router.get("/prediction", response_model=PredictionAnswer)
async def get_prediction(
    domain: Slug,
    participant: Slug,
    query: Annotated[SituationQuery, Query()],
    services: Service,
    caller: Authenticated,
) -> Response:
    """Predict a participant's typical trial in a context, and the performance of their next one."""
    subject = await permitted_subject(services, caller, domain, participant, query)
    answer = await answer_in_context(services, caller, subject, query, predict)
    return respond(answer, participant=participant)


@router.get("/recommendations", response_model=RecommendationsAnswer)
async def get_recommendations(
    domain: Slug,
    participant: Slug,
    query: Annotated[SituationQuery, Query()],
    services: Service,
    caller: Authenticated,
) -> Response:
    """Rank subskills by the gain from reaching the expert's level in a context, each with a next step."""
    subject = await permitted_subject(services, caller, domain, participant, query)
    answer = await answer_in_context(services, caller, subject, query, recommend)
    return respond(answer, participant=participant, next=None)


@router.post("/counterfactuals", response_model=CounterfactualAnswer, openapi_extra=READ)
async def create_counterfactual(
    domain: Slug, participant: Slug, body: CounterfactualRequest, services: Service, caller: Authenticated
) -> Response:
    """Predict a participant's trial with some subskills changed, and the gain. Nothing is stored."""
    subject = await permitted_subject(services, caller, domain, participant, body)
    question = await what_if_of(services, domain, subject, body)
    return respond(
        await answer_in_context(services, caller, subject, body, question), participant=participant
    )


progress_router = guarded_router(PARTICIPANT, "progress")


@progress_router.get("/history", response_model=HistoryAnswer)
async def get_history(
    domain: Slug, participant: Slug, query: Annotated[HistoryQuery, Query()], services: Service
) -> Response:
    """List a participant's skill after each of their trials, oldest first, under one model."""
    subject = await fresh_subject(services, domain, participant, query.model, wait=query.wait)
    answer = await services.compute(lambda: read_history(services, subject, query), long=True)
    return respond(answer, participant=participant, model=subject.version, stale=subject.stale)


@progress_router.get("/change", response_model=ChangeAnswer)
async def get_change(
    domain: Slug, participant: Slug, query: Annotated[ChangeQuery, Query()], services: Service
) -> Response:
    """Get the change in each score between two dates, and whether it exceeds measurement noise."""
    subject = await fresh_subject(
        services, domain, participant, query.model, until=query.after, wait=query.wait
    )
    answer = await services.compute(lambda: read_change(services, subject, query))
    return respond(answer, participant=participant, model=subject.version, stale=subject.stale)


@progress_router.get("/trials/{trial}/comparison", response_model=ComparisonAnswer)
def compare_trial(
    domain: Slug,
    participant: Slug,
    trial: RowId,
    query: Annotated[ComparisonQuery, Query()],
    services: Service,
    caller: Authenticated,
) -> Response:
    """Compare one trial with the participant's usual or best, the expert, another person or any trial.

    It needs no trained model.
    """
    answer = read_comparison(services, caller, domain, participant, trial, query)
    return respond(answer, participant=participant, trial_id=trial, against=query.against)
