"""The HTTP routes of predictions, recommendations and what-ifs."""

from typing import Annotated

from fastapi import Query, Response

from app.http.fields import Slug
from app.http.responses import respond
from app.http.routes import PARTICIPANT, READ, Authenticated, Service, guarded_router
from app.predictions.schemas import (
    CounterfactualAnswer,
    CounterfactualRequest,
    PredictionAnswer,
    RecommendationsAnswer,
    SituationQuery,
)
from app.predictions.service import answer_in_context, permitted_subject, what_if_of
from assessment.prediction import predict
from assessment.what_if import recommend

router = guarded_router(PARTICIPANT, "skill")


@router.get("/prediction", response_model=PredictionAnswer)
async def get_prediction(
    domain: Slug,
    participant: Slug,
    query: Annotated[SituationQuery, Query()],
    services: Service,
    caller: Authenticated,
) -> Response:
    """The person's expected trial in a context, and the performance of their next one."""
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
    """Subskills ranked by what reaching the expert's level would gain in a context, each with one step."""
    subject = await permitted_subject(services, caller, domain, participant, query)
    answer = await answer_in_context(services, caller, subject, query, recommend)
    return respond(answer, participant=participant, next=None)


@router.post("/counterfactuals", response_model=CounterfactualAnswer, openapi_extra=READ)
async def create_counterfactual(
    domain: Slug, participant: Slug, body: CounterfactualRequest, services: Service, caller: Authenticated
) -> Response:
    """The same trial with some subskills changed, and what that gains. Nothing is stored."""
    subject = await permitted_subject(services, caller, domain, participant, body)
    question = await what_if_of(services, domain, subject, body)
    return respond(
        await answer_in_context(services, caller, subject, body, question), participant=participant
    )
