"""Noticing when a context that came after a model has enough people for bases of its own."""

from sqlalchemy import Connection, distinct, exists, func, select

from app.jobs.store import ensure_job
from app.storage.tables.cohort import contexts, layouts, trials
from app.storage.tables.models import bases, models
from assessment.extension import MIN_PEOPLE


def missing_bases(connection: Connection, domain_id: int) -> list[tuple[int, int]]:
    """Pairs of a model's id and a layout's, newest model first."""
    lacking = (
        select(models.c.id, layouts.c.id, contexts.c.id)
        .join_from(models, contexts, contexts.c.domain_id == models.c.domain_id)
        .join(layouts)
        .where(models.c.domain_id == domain_id)
        .where(~exists().where(bases.c.model_id == models.c.id, bases.c.layout_id == layouts.c.id))
        .order_by(models.c.id.desc(), layouts.c.id)
    )
    people = select(func.count(distinct(trials.c.participant_id))).where(trials.c.counts)
    return [
        (model, layout)
        for model, layout, context in connection.execute(lacking).all()
        if connection.execute(people.where(trials.c.context_id == context)).scalar_one() >= MIN_PEOPLE
    ]


def ensure_bases(connection: Connection, domain_id: int) -> None:
    if missing_bases(connection, domain_id):
        ensure_job(connection, domain_id, "bases", "train")
