"""Noticing what a frozen model has yet to learn beside its weights."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, exists, select

from app.jobs.store import ensure_job
from app.storage.tables.cohort import contexts, layouts, trials
from app.storage.tables.models import bases, model_trials, models


def missing_bases(domain_id: int) -> Select[Any]:
    """Pairs of a model's id and the id of a layout that has trials, newest model first."""
    return (
        select(models.c.id, layouts.c.id)
        .join_from(models, contexts, contexts.c.domain_id == models.c.domain_id)
        .join(layouts, layouts.c.context_id == contexts.c.id)
        .where(models.c.domain_id == domain_id)
        .where(~exists().where(bases.c.model_id == models.c.id, bases.c.layout_id == layouts.c.id))
        .where(exists().where(trials.c.context_id == contexts.c.id, trials.c.counts))
        .order_by(models.c.id.desc(), layouts.c.id)
    )


def since_training(model_id: int) -> ColumnElement[bool]:
    """Trials that count, and that this model did not train on."""
    trained = model_trials.c.model_id == model_id, model_trials.c.role == "trained"
    return trials.c.counts & ~exists().where(*trained, model_trials.c.trial_id == trials.c.id)


def request_bases(connection: Connection, domain_id: int) -> None:
    ensure_job(connection, domain_id, "bases", "train")


def ensure_bases(connection: Connection, domain_id: int) -> None:
    if connection.execute(missing_bases(domain_id).limit(1)).first():
        request_bases(connection, domain_id)
