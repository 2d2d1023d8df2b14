"""The endpoints for a participant's lessons, and for the effects of all of a domain's lessons."""

from typing import Annotated

from fastapi import BackgroundTasks, Query, Response, status

from app.http.access import DOMAIN, PARTICIPANT, WRITE, Authenticated, Service, guarded_router
from app.http.messages import Page, RowId, Slug
from app.lessons import service
from app.lessons.effects import school_effects
from app.lessons.schemas import EffectsAnswer, EffectsQuery, Lesson, LessonQuery, LessonRequest

router = guarded_router(PARTICIPANT + "/lessons", "lessons")


@router.post("", status_code=201, openapi_extra=WRITE, responses={200: {"model": Lesson}})
async def add_lesson(
    domain: Slug,
    participant: Slug,
    body: LessonRequest,
    response: Response,
    services: Service,
    caller: Authenticated,
    afterwards: BackgroundTasks,
) -> Lesson:
    """Record what a person was taught, for their next debrief to follow up. A duplicate gives 200."""
    lesson, is_new = await service.add_lesson(services, caller, domain, participant, body, afterwards)
    response.status_code = status.HTTP_201_CREATED if is_new else status.HTTP_200_OK
    return lesson


@router.get("")
async def list_lessons(
    domain: Slug,
    participant: Slug,
    query: Annotated[LessonQuery, Query()],
    services: Service,
    caller: Authenticated,
) -> Page[Lesson]:
    """List a person's lessons, oldest first, each item with its outcome at the next outing."""
    return await service.list_lessons(services, caller, domain, participant, query)


@router.delete("/{lesson}", status_code=204, openapi_extra=WRITE)
def delete_lesson(domain: Slug, participant: Slug, lesson: RowId, services: Service) -> None:
    """Delete one lesson."""
    service.delete_lesson(services, domain, participant, lesson)


effects_router = guarded_router(DOMAIN, "lessons")


@effects_router.get("/effects")
async def get_effects(
    domain: Slug, query: Annotated[EffectsQuery, Query()], services: Service
) -> EffectsAnswer:
    """Estimate the gain from lessons by drill, coach or cause, beyond what was expected without them."""
    return await services.compute(lambda: school_effects(services, domain, query), long=True)
