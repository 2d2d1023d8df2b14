"""Noticing what a frozen model has yet to learn beside its weights."""

from sqlalchemy import ColumnElement, Connection, Select, bindparam, exists, select

from app.jobs.store import ensure_job
from app.storage.tables.cohort import contexts, layouts, trials
from app.storage.tables.models import Role, bases, model_trials, models


def missing_bases(domain_id: ColumnElement[int]) -> Select[int, int]:
    """Pairs of a model's id and the id of a layout that has trials."""
    return (
        select(models.c.id, layouts.c.id)
        .join_from(models, contexts, contexts.c.domain_id == models.c.domain_id)
        .join(layouts, layouts.c.context_id == contexts.c.id)
        .where(models.c.domain_id == domain_id)
        .where(~exists().where(bases.c.model_id == models.c.id, bases.c.layout_id == layouts.c.id))
        .where(exists().where(trials.c.context_id == contexts.c.id, trials.c.counts))
    )


MISSING_BASES = missing_bases(bindparam("domain"))
_ANY_MISSING = MISSING_BASES.limit(1)


def since_training(model_id: int) -> ColumnElement[bool]:
    """Trials that count, and that this model did not train on."""
    trained = model_trials.c.model_id == model_id, model_trials.c.role == Role.TRAINED
    return trials.c.counts & ~exists().where(*trained, model_trials.c.trial_id == trials.c.id)


def ensure_bases(connection: Connection, domain_id: int) -> None:
    if connection.execute(_ANY_MISSING, {"domain": domain_id}).first():
        ensure_job(connection, domain_id, "bases")
