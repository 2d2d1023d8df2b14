"""The HTTP routes of the debrief and the brief. `app.debrief.service` computes their answers."""

from typing import Annotated

from fastapi import BackgroundTasks, Query, Response

from app.debrief.schemas import BriefAnswer, BriefQuery, DebriefAnswer, DebriefQuery
from app.debrief.service import serve_brief, serve_debrief
from app.http.access import PARTICIPANT, Authenticated, Service, guarded_router
from app.http.messages import Slug, respond

router = guarded_router(PARTICIPANT, "debrief")


@router.get("/debrief", response_model=DebriefAnswer)
async def get_debrief(
    domain: Slug,
    participant: Slug,
    query: Annotated[DebriefQuery, Query()],
    services: Service,
    caller: Authenticated,
    afterwards: BackgroundTasks,
) -> Response:
    """Review the latest outing in a context: what to fix, why, and whether the last advice worked.

    It needs no trained model.
    """
    served, stale = await serve_debrief(services, caller, domain, participant, query, afterwards)
    return respond(served.rendered, stale=stale)


@router.get("/brief", response_model=BriefAnswer)
async def get_brief(
    domain: Slug,
    participant: Slug,
    query: Annotated[BriefQuery, Query()],
    services: Service,
    caller: Authenticated,
) -> Response:
    """Get one coaching cue, its cautions and the participant's skill, short enough for a prompt or speech."""
    answer = await serve_brief(services, caller, domain, participant, query)
    return Response(answer, media_type="application/json")
