"""The HTTP routes of a participant's history, their change between two dates, and trial comparisons."""

from typing import Annotated

from fastapi import Query, Response

from app.http.fields import RowId, Slug
from app.http.responses import respond
from app.http.routes import PARTICIPANT, Authenticated, Service, guarded_router
from app.progress.schemas import (
    ChangeAnswer,
    ChangeQuery,
    ComparisonAnswer,
    ComparisonQuery,
    HistoryAnswer,
    HistoryQuery,
)
from app.progress.service import read_change, read_comparison, read_history
from app.skill.service import fresh_subject

router = guarded_router(PARTICIPANT, "progress")


@router.get("/history", response_model=HistoryAnswer)
async def get_history(
    domain: Slug, participant: Slug, query: Annotated[HistoryQuery, Query()], services: Service
) -> Response:
    """Skill after each trial, oldest first, under one model."""
    subject = await fresh_subject(services, domain, participant, query.model, wait=query.wait)
    answer = await services.compute(lambda: read_history(services, subject, query), long=True)
    return respond(answer, participant=participant, model=subject.version, stale=subject.stale)


@router.get("/change", response_model=ChangeAnswer)
async def get_change(
    domain: Slug, participant: Slug, query: Annotated[ChangeQuery, Query()], services: Service
) -> Response:
    """How each score changed between two dates, and whether that exceeds noise."""
    subject = await fresh_subject(
        services, domain, participant, query.model, until=query.after, wait=query.wait
    )
    answer = await services.compute(lambda: read_change(services, subject, query))
    return respond(answer, participant=participant, model=subject.version, stale=subject.stale)


@router.get("/trials/{trial}/comparison", response_model=ComparisonAnswer)
def compare_trial(
    domain: Slug,
    participant: Slug,
    trial: RowId,
    query: Annotated[ComparisonQuery, Query()],
    services: Service,
    caller: Authenticated,
) -> Response:
    """One trial against their usual or best, the expert, another person or any trial. Needs no model."""
    answer = read_comparison(services, caller, domain, participant, trial, query)
    return respond(answer, participant=participant, trial_id=trial, against=query.against)
