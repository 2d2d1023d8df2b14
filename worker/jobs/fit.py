"""Fit one person under the current model, and store the answer ready to send."""

from contextlib import suppress
from typing import Any

from sqlalchemy import Connection, exists, select

from app.domains.store import Domain, find_domain
from app.events.store import record_event
from app.http.responses import render
from app.jobs.bases import since_training
from app.jobs.store import ensure_job
from app.models.store import find_model
from app.storage.tables.cohort import participants, trials
from app.storage.tables.models import fits, models
from app.trials.records import load_person
from assessment.errors import NotReadyError
from assessment.fitting import PAST, fit
from assessment.skill import skill
from worker.attempt import Attempt, Store


def run(job: Attempt) -> Store:
    who = job.row.participant_id
    with job.database.reading() as connection:
        domain = find_domain(connection, job.row.domain_id)
        revision = connection.scalar(select(participants.c.revision).where(participants.c.id == who))
        if revision is None or domain.current_version is None:
            return lambda *_: {"model": None}
        current = find_model(connection, domain, None)
        person = load_person(connection, who, recent=domain.spec.window + PAST)
        later = connection.scalar(
            select(exists().where(trials.c.participant_id == who, since_training(current.id)))
        )
    model = job.library.model(current.id, current.revision)
    values: dict[str, object] = {"revision": revision, "skill": None, "fit": None}
    with suppress(NotReadyError):  # stored all the same, so that a slower, older fit cannot take its place
        fitted = fit(model, person, domain.spec.window)
        values |= {"skill": render(skill(model, fitted)), "fit": fitted.to_bytes()}

    def store(connection: Connection, _: Domain) -> dict[str, Any]:
        key = {"participant_id": who, "model_id": current.id}
        newer = fits.update().filter_by(**key).where(fits.c.revision < revision)
        if not (stored := bool(connection.execute(newer, values).rowcount)):
            first = exists().where(models.c.id == current.id) & exists().where(participants.c.id == who)
            if stored := bool(connection.scalar(select(first & ~select(fits).filter_by(**key).exists()))):
                connection.execute(fits.insert(), key | values)
        if stored:
            record_event(connection, "skill.updated", domain.id, who, model=current.version)
        if stored and later and model.situated:  # their trials may show what others met that day
            ensure_job(connection, domain.id, "bases")
        return {"model": current.version}

    return store
