"""The HTTP route of a school's effects."""

from typing import Annotated

from fastapi import Query

from app.effects.schemas import EffectsAnswer, EffectsQuery
from app.effects.service import school_effects
from app.http.access import DOMAIN, Service, guarded_router
from app.http.messages import Slug

router = guarded_router(DOMAIN, "lessons")


@router.get("/effects")
async def get_effects(
    domain: Slug, query: Annotated[EffectsQuery, Query()], services: Service
) -> EffectsAnswer:
    """What each drill, coach or cause gained, beyond what would have happened anyway. Needs no model."""
    return await services.compute(lambda: school_effects(services, domain, query), long=True)
