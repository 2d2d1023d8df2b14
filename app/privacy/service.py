"""Erases a participant, or exports everything that is held about them.

Foreign keys remove most of an erased participant's rows. This module handles what they cannot reach: shared
files, running jobs, layouts, and what models have learned since training.
"""

import gzip
import hashlib
import re
import tempfile
import zipfile
from collections.abc import Iterator
from typing import Any

import orjson
from sqlalchemy import Connection, exists, select

from app.contexts.store import clear_emptied
from app.domains.store import Domain
from app.drills.schemas import DrillResults
from app.events.store import record_erasure
from app.http.responses import render
from app.jobs.store import PEOPLE_PARAMS, restart_jobs
from app.keys.store import withdraw_participant
from app.lessons.service import export_lessons
from app.privacy.schemas import Erasure
from app.storage.arrays import unpack_channels
from app.storage.database import Database
from app.storage.tables.cohort import contexts, copies, drills, layouts, participants, trials, uploads
from app.storage.tables.models import Role, fits, model_trials, models
from app.storage.tables.operations import jobs
from app.trials.files import keep_file, read_file
from app.trials.schemas import Trial, Upload
from app.trials.store import LISTED_UPLOADS, TRIALS, hand_over
from sports.spec import DURATION

_RETRAIN = "The listed models learned from this person: train a new one, make it current and delete them."
_RESET = "The listed contexts align trials to a trace of this person's: reset them to make a new one."


def erase(connection: Connection, domain: Domain, person: int, name: str) -> Erasure:
    used = select(models.c.version, model_trials.c.role).join(model_trials).distinct()
    roles = connection.execute(used.where(model_trials.c.participant_id == person)).all()
    theirs = select(uploads.c.id).where(uploads.c.participant_id == person)
    taken = select(trials.c.upload_id).filter_by(participant_id=person)
    copied = select(copies.c.upload_id).join(trials).where(trials.c.participant_id == person)
    files = list(connection.scalars(theirs.union(taken, copied)))
    visited = set(connection.scalars(select(trials.c.context_id).where(trials.c.upload_id.in_(files))))
    _keep_trials_of_others(connection, domain, person, files)
    connection.execute(uploads.delete().where(uploads.c.id.in_(files)))
    # Long work that has read the person must store nothing of them, not even an error that names them.
    restart_jobs(
        connection, domain.id, select(participants.c.created_at).filter_by(id=person).scalar_subquery()
    )
    connection.execute(participants.delete().where(participants.c.id == person))
    withdraw_participant(connection, domain.name, name)
    _redact_jobs(connection, domain, person, name)
    # Nothing says whose these are.
    in_domain = layouts.c.context_id.in_(select(contexts.c.id).filter_by(domain_id=domain.id))
    connection.execute(layouts.update().where(in_domain).values(refused_rank=None, refused_sketch=None))
    record_erasure(connection, domain.id, name)
    clear_emptied(connection, domain, visited)
    shaped = _disown_layouts(connection, domain, person)
    return Erasure(
        participant=name,
        models=sorted(version for version, role in roles if role == Role.BASIS),
        trained_on=sorted({version for version, _ in roles}),
        contexts=sorted(shaped),
        notes=[note for note, applies in ((_RETRAIN, roles), (_RESET, shaped)) if applies],
    )


def _keep_trials_of_others(connection: Connection, domain: Domain, person: int, files: list[int]) -> None:
    """A file that they shared with others must go. The others' trials each become an upload."""
    others = trials.c.upload_id.in_(files) & (trials.c.participant_id != person)
    connection.execute(copies.delete().where(copies.c.upload_id.in_(files)))
    hand_over(connection, others)
    units = {name: channel.unit for name, channel in domain.spec.channels.items()}
    for trial in connection.execute(select(trials).where(others, trials.c.restorable)).all():
        samples = unpack_channels(trial.samples)
        # With its results, which its own samples no longer give exactly without those before and after.
        metrics = {n: v for n, v in trial.metrics.items() if n in domain.spec.metrics or n == DURATION}
        stated = {"units": {name: units[name] for name in samples if name in units}, "metrics": metrics}
        body = render({"channels": samples, **stated, "conditions": trial.conditions})
        digest = hashlib.sha256(body).hexdigest()
        upload = uploads.insert().values(
            domain_id=domain.id,
            participant_id=trial.participant_id,
            context_id=trial.context_id,
            identity=digest,
            digest=digest,
            options={},
            format="JSON",
            size=len(body),
            recorded_at=trial.recorded_at,
        )
        upload_id = connection.execute(upload.returning(uploads.c.id)).scalar_one()
        keep_file(connection, upload_id, gzip.compress(body, compresslevel=1))
        connection.execute(
            trials.update().where(trials.c.id == trial.id).values(upload_id=upload_id, start=0)
        )


def _redact_jobs(connection: Connection, domain: Domain, person: int, name: str) -> None:
    mention = re.compile(rf"(?<![\w-]){re.escape(name)}(?![\w-])")
    rows = select(*jobs.c["id", "params", "error"]).where(
        jobs.c.domain_id == domain.id, jobs.c.requested | jobs.c.error.is_not(None)
    )
    for job_id, params, error in connection.execute(rows).all():
        kept = {
            key: _without(person, value) if key in PEOPLE_PARAMS else value for key, value in params.items()
        }
        redacted = error and mention.sub("(erased)", error)
        if (kept, redacted) != (params, error):
            connection.execute(jobs.update().filter_by(id=job_id).values(params=kept, error=redacted))


def _without(person: int, entries: list[Any]) -> list[Any]:
    return [entry for entry in entries if (entry[0] if isinstance(entry, list) else entry) != person]


def _disown_layouts(connection: Connection, domain: Domain, person: int) -> list[str]:
    """The contexts whose layout they shaped."""
    kept = select(contexts.c.name, *layouts.c["id", "sources"]).join(layouts)
    rows = connection.execute(kept.where(contexts.c.domain_id == domain.id))
    shaped = [row for row in rows if person in row.sources]
    for row in shaped:
        values = {"sources": _without(person, row.sources), "disowned": True}
        connection.execute(layouts.update().filter_by(id=row.id), values)
    return [row.name for row in shaped]


_CHUNK_BYTES = 2**20


def export(database: Database, domain: str, person: int, name: str) -> Iterator[bytes]:
    """Built in full before its first byte is sent, so that a slow reader holds no transaction."""
    spool = tempfile.TemporaryFile()  # noqa: SIM115 - closed by the generator
    with zipfile.ZipFile(spool, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for path, content in _entries(database, domain, person, name):
            archive.writestr(path, content, zipfile.ZIP_STORED if path.endswith(".gz") else None)

    def chunks() -> Iterator[bytes]:
        with spool:
            spool.seek(0)
            while chunk := spool.read(_CHUNK_BYTES):
                yield chunk

    return chunks()


def _entries(database: Database, domain: str, person: int, name: str) -> Iterator[tuple[str, bytes]]:
    others = trials.c.participant_id != person
    shared = exists().where(trials.c.upload_id == uploads.c.id, others) | exists().where(
        copies.c.upload_id == uploads.c.id, copies.c.trial_id == trials.c.id, others
    )
    fitted = select(models.c.version, fits.c.skill).join(fits).where(fits.c.skill.is_not(None))
    with database.reading() as connection:
        own_trials = connection.execute(
            TRIALS.where(trials.c.participant_id == person).order_by(trials.c.id)
        ).all()
        # A file that also holds someone else's trials is not this person's to take.
        own = LISTED_UPLOADS.where(uploads.c.participant_id == person, ~shared)
        files = connection.execute(own.order_by(uploads.c.id)).all()
        results = connection.execute(
            select(drills).filter_by(participant_id=person).order_by(drills.c.id)
        ).all()
        skills = connection.execute(fitted.where(fits.c.participant_id == person).order_by(models.c.id)).all()
        summary = {
            "domain": domain,
            "participant": name,
            "uploads": [Upload(**row._asdict()) for row in files],
            "trials": [Trial(**row._asdict()) for row in own_trials],
            "metrics": [DrillResults(values=row.results, **row._asdict()) for row in results],
            "skill": [{"model": version, **orjson.loads(skill)} for version, skill in skills],
            "lessons": export_lessons(connection, person),
        }
        yield "participant.json", render(summary)
        for row in own_trials:
            samples = connection.execute(select(trials.c.samples).filter_by(id=row.id)).scalar_one()
            yield f"trials/{row.id}.json", render({"channels": unpack_channels(samples)})
        for row in files:
            yield f"uploads/{row.id}.gz", read_file(connection, row.id)
            if sidecar := row.options.get("sidecar"):
                yield f"uploads/{row.id}.sidecar", sidecar.encode()
