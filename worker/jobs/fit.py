"""The `fit` job: brings a domain's extensions and stored fits up to date.

A domain has one such job at a time. It works for about a second, and queues its successor if anything is
left, so that a large backlog holds up neither a new upload nor another domain. It computes extensions first,
and fits nobody whose extensions are still out of date, so a stored answer is never a provisional one.

Results are written only if the model's revision is still the one that they were computed from. A worker that
was given up for dead therefore cannot overwrite newer work.
"""

import logging
import time
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, select

from app.domains.service import Domain, find_domain
from app.errors import ProblemError
from app.events.service import record_event
from app.http.messages import render
from app.jobs.service import queue_fit_job
from app.models.freshness import NEEDS_FIT_JOB, lacks_fresh_fit, pending_extensions
from app.models.service import MODELS
from app.storage.database import Record, upsert
from app.storage.tables import domains, fits, models, participants
from app.trials.store import load_people
from assessment.fitting import PAST, fit_many
from assessment.model import Model
from assessment.skill import skill
from worker.extensions import TRANSIENT_FAULTS, update_extensions
from worker.runner import JobAttempt, Store

log = logging.getLogger(__name__)

EXTENDING_SECONDS = 1.0
"""After this long, a job starts no further extension."""
FITS_A_JOB = 200
_CRASHED = "Some stored trials could not be assessed, and were passed over. The worker's log has the cause."


@dataclass(frozen=True)
class _Fitted:
    """One participant's serialised skill answer and fit. Both are None if the model can use no trial of
    theirs.
    """

    skill: bytes | None = None
    fit: bytes | None = None
    crashed: bool = False


def run(job: JobAttempt) -> Store:
    deadline = time.monotonic() + EXTENDING_SECONDS
    with job.database.reading() as connection:
        current = find_domain(connection, job.row.domain_id).current_version
        versions = select(models.c.id, models.c.version).filter_by(domain_id=job.row.domain_id)
        in_order = connection.execute(
            versions.order_by(models.c.version != current, models.c.id.desc())
        ).all()
    extended, fitted, crashes = 0, 0, 0
    for model_id, version in in_order:
        computed, crashed = update_extensions(job, model_id, deadline)
        extended, crashes = extended + computed, crashes + crashed
        if version == current:
            results = _refit(job, model_id)
            fitted, crashes = len(results), crashes + sum(result.crashed for result in results)

    def store(connection: Connection, domain: Domain) -> dict[str, Any]:
        # This holds the domain's lock, so a change has either committed or will find that this job has ended.
        if connection.scalar(select(NEEDS_FIT_JOB).where(domains.c.id == domain.id)):
            queue_fit_job(connection, domain.id)
        return {"model": current, "fits": fitted, "extensions": extended}

    if crashes:
        with job.database.writing() as connection:
            store(connection, find_domain(connection, job.row.domain_id, lock=True))
        raise ProblemError(_CRASHED)
    return store


def _refit(job: JobAttempt, model_id: int) -> list[_Fitted]:
    """Fit and store a batch of the people whose fit is out of date, those with the latest change first."""
    with job.database.reading() as connection:
        domain = find_domain(connection, job.row.domain_id)
        stored = connection.execute(MODELS.filter_by(id=model_id)).first()
        if stored is None:
            return []
        waiting = pending_extensions(connection, job.library, model_id).people
        candidates = select(participants.c.id, participants.c.revision).filter_by(domain_id=domain.id)
        candidates = candidates.where(lacks_fresh_fit(model_id))
        rows = connection.execute(
            candidates.order_by(participants.c.changed_at.desc()).limit(FITS_A_JOB + len(waiting))
        )
        revisions = dict(
            [(person, revision) for person, revision in rows if person not in waiting][:FITS_A_JOB]
        )
    if not revisions:
        return []
    fitted = _fit(job, job.library.model(stored.id, stored.revision), list(revisions), domain.spec.window)
    job.progress(1)
    with job.database.writing() as connection:
        find_domain(connection, domain.id, lock=True, shared=True)
        _store_fits(connection, stored, revisions, fitted)
    return list(fitted.values())


def _fit(job: JobAttempt, model: Model, ids: list[int], window: int) -> dict[int, _Fitted]:
    """Fit these people together. If that crashes, fit them singly, so that one fault holds up nobody else."""
    try:
        with job.database.reading() as connection:
            people = load_people(connection, participants.c.id.in_(ids), recent=window + PAST)
        return {
            person: _Fitted(render(skill(model, found)), found.to_bytes()) if found else _Fitted()
            for person, found in zip(people, fit_many(model, list(people.values()), window), strict=True)
        }
    except TRANSIENT_FAULTS:
        raise
    except Exception:
        if len(ids) > 1:
            return {key: value for person in ids for key, value in _fit(job, model, [person], window).items()}
        log.exception("fit crashed", extra={"fields": {"job": job.row.id}})
        return {ids[0]: _Fitted(crashed=True)}


def _store_fits(
    connection: Connection, model: Record, revisions: dict[int, int], fitted: dict[int, _Fitted]
) -> None:
    """Store the fits whose inputs are unchanged, and send an event where an answer differs from the last."""
    unchanged = select(models.c.id).filter_by(id=model.id, revision=model.revision)
    if connection.scalar(unchanged.with_for_update(key_share=True)) is None:
        return
    of_model = (fits.c.participant_id == participants.c.id) & (fits.c.model_id == model.id)
    held = select(participants.c.id, participants.c.revision, fits.c.skill).outerjoin(fits, of_model)
    rows = []
    for person, revision, answer in connection.execute(held.where(participants.c.id.in_(fitted))).all():
        if revision == revisions[person]:
            new = fitted[person]
            rows.append({"participant_id": person, "revision": revision, "skill": new.skill, "fit": new.fit})
            if new.skill != answer:
                record_event(connection, "skill.updated", model.domain_id, person, model=model.version)
    if rows:
        insert = upsert(connection, fits).values(model_id=model.id)
        replaced = {name: insert.excluded[name] for name in ("revision", "skill", "fit")}
        connection.execute(insert.on_conflict_do_update(index_elements=fits.primary_key, set_=replaced), rows)
