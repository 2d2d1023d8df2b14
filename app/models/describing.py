"""A stored model, as callers see it."""

from sqlalchemy import Connection, select

from app.domains.store import Domain
from app.http.caller import Caller
from app.models.schemas import ModelAnswer, References
from app.storage.database import Record
from app.storage.tables.cohort import contexts, layouts, participants
from app.storage.tables.models import Role, bases, model_trials


def describe_model(connection: Connection, domain: Domain, model: Record, caller: Caller) -> ModelAnswer:
    def people(role: Role) -> list[str]:
        names = select(participants.c.name).join(model_trials).distinct()
        names = names.where(caller.sees_participant(participants.c.name))
        return sorted(
            connection.scalars(names.where(model_trials.c.model_id == model.id, model_trials.c.role == role))
        )

    known = select(contexts.c.name).join(layouts).join(bases, bases.c.layout_id == layouts.c.id)
    return ModelAnswer(
        model=model.version,
        current=model.version == domain.current_version,
        created_at=model.created_at,
        contexts=sorted(connection.scalars(known.where(bases.c.model_id == model.id))),
        references=References(
            experts=people(Role.EXPERT), novices=people(Role.NOVICE), gap=model.reference_gap
        ),
        report=model.report,
        **model.settings,
    )
