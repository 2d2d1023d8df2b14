"""Lists participants, stores their drill results, and erases or exports everything held about one.

Foreign keys remove most of an erased participant's rows. `erase` handles what they cannot reach: shared
files, running jobs, layouts, and what models have learned since training.
"""

import gzip
import hashlib
import re
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from typing import Any

import orjson
from sqlalchemy import Connection, Select, exists, func, select

from app.domains.service import Domain, check_every_trial, ensure_participant, trials_changed
from app.errors import ProblemError
from app.events.service import record_erasure, record_event
from app.http.messages import render
from app.jobs.service import PEOPLE_PARAMS, ensure_fit_job, restart_jobs
from app.keys.service import withdraw_participant
from app.lessons.service import export_lessons
from app.models.freshness import (
    dependents_of,
    mark_outdated,
    outdate_fits,
    pending_work,
    stored_keys,
    users_of,
)
from app.models.service import MODELS, Library
from app.participants.schemas import DrillRequest, DrillResults, Erasure, Participant, SkillSummary
from app.storage.arrays import unpack_channels
from app.storage.database import Database, Record
from app.storage.tables import (
    Kind,
    Role,
    bases,
    contexts,
    copies,
    drills,
    extension_inputs,
    extensions,
    fits,
    jobs,
    layouts,
    model_trials,
    models,
    now,
    participants,
    trials,
    uploads,
)
from app.trials.courses import clear_emptied
from app.trials.schemas import Trial, Upload
from app.trials.store import LISTED_UPLOADS, TRIALS, hand_over, keep_file, read_file
from sports.spec import DURATION

_RETRAIN = "These models were trained on this person: {}. Train a new one, make it current and delete them."
_REBUILT = (
    "These models had learned from this person since training: {}. That has been removed, and a job is "
    "learning it again without them."
)
_RESET = "The listed contexts align trials to a trace of this person's: reset them to make a new one."


def erase(connection: Connection, library: Library, domain: Domain, person: int, name: str) -> Erasure:
    """Delete all of a participant's data, and report the models and layouts that were built from it.

    The caller holds the domain's lock.
    """
    rebuilt, in_bases = _withdraw_extensions(connection, library, domain, person)
    used = select(models.c.version, model_trials.c.role).join(model_trials).distinct()
    roles = connection.execute(used.where(model_trials.c.participant_id == person)).all()
    trained = {version for version, _ in roles}
    theirs = select(uploads.c.id).where(uploads.c.participant_id == person)
    taken = select(trials.c.upload_id).filter_by(participant_id=person)
    copied = select(copies.c.upload_id).join(trials).where(trials.c.participant_id == person)
    files = list(connection.scalars(theirs.union(taken, copied)))
    visited = set(connection.scalars(select(trials.c.context_id).where(trials.c.upload_id.in_(files))))
    _keep_trials_of_others(connection, domain, person, files)
    connection.execute(uploads.delete().where(uploads.c.id.in_(files)))
    # A running job that has read this person must store nothing of them, not even an error with their name.
    restart_jobs(
        connection, domain.id, select(participants.c.created_at).filter_by(id=person).scalar_subquery()
    )
    connection.execute(participants.delete().where(participants.c.id == person))
    withdraw_participant(connection, domain.name, name)
    _redact_jobs(connection, domain, person, name)
    # A refused file's sketch does not record who sent it, so all of the domain's are removed.
    in_domain = layouts.c.context_id.in_(select(contexts.c.id).filter_by(domain_id=domain.id))
    connection.execute(layouts.update().where(in_domain).values(refused_rank=None, refused_sketch=None))
    record_erasure(connection, domain.id, name)
    clear_emptied(connection, domain, visited)
    shaped = _remove_from_layouts(connection, domain, person)
    return Erasure(
        participant=name,
        models=sorted(in_bases | {version for version, role in roles if role == Role.BASIS}),
        trained_on=sorted(trained | rebuilt),
        contexts=sorted(shaped),
        notes=[
            note.format(", ".join(map(str, sorted(affected))))
            for note, affected in ((_RETRAIN, trained), (_REBUILT, rebuilt), (_RESET, shaped))
            if affected
        ],
    )


def _withdraw_extensions(
    connection: Connection, library: Library, domain: Domain, person: int
) -> tuple[set[int], set[int]]:
    """Delete the day effects and bases that were learned from a participant after a model's training.

    A job is queued to learn them again without the participant. Returns the model versions that were
    affected, and those among them whose bases used the participant.
    """
    rebuilt, in_bases = set(), set()
    theirs = extensions.c.id.in_(select(extension_inputs.c.extension_id).filter_by(participant_id=person))
    for model in connection.execute(MODELS.filter_by(domain_id=domain.id)).all():
        learned = stored_keys(connection, model.id, theirs, extensions.c.weights.is_not(None))
        outdated = stored_keys(connection, model.id, theirs) | dependents_of(connection, model.id, learned)
        mark_outdated(connection, model.id, outdated)
        outdate_fits(connection, domain, model, users_of(connection, learned))
        had_legacy_bases = _withdraw_legacy_bases(connection, library, domain, model, person)
        if had_legacy_bases or any(key.kind == Kind.BASES for key in learned):
            in_bases.add(model.version)
        if had_legacy_bases or learned:
            rebuilt.add(model.version)
        if outdated:
            ensure_fit_job(connection, domain.id)
    connection.execute(extensions.update().where(theirs).values(weights=None))
    # A job that has already read the person's trials must not store what it learns from them.
    connection.execute(models.update().filter_by(domain_id=domain.id).values(revision=models.c.revision + 1))
    return rebuilt, in_bases


def _withdraw_legacy_bases(
    connection: Connection, library: Library, domain: Domain, model: Record, person: int
) -> bool:
    """Delete a model's post-training bases from release 0.2.0 or earlier, if they may use this person.

    Those releases did not record whose trials each basis had used, so all of the model's are rebuilt. Return
    whether any were deleted.
    """
    legacy = bases.c.model_id == model.id, bases.c.weights.is_not(None)
    was_there = exists().where(
        trials.c.participant_id == person, trials.c.id <= (model.last_absorbed_trial or 0)
    ) | exists().where(model_trials.c.model_id == model.id, model_trials.c.participant_id == person)
    if not (layout_ids := connection.scalars(select(bases.c.layout_id).where(*legacy, was_there)).all()):
        return False
    loaded = library.model(model.id, model.revision)
    added = [layout_id for layout_id in layout_ids if not loaded.trained_on(layout_id)]
    connection.execute(bases.delete().where(*legacy, bases.c.layout_id.in_(added)))
    connection.execute(bases.update().where(*legacy).values(weights=None))
    roles = model_trials.alias()
    trained = select(roles.c.trial_id).filter_by(model_id=model.id, role=Role.TRAINED)
    later = model_trials.delete().filter_by(model_id=model.id, role=Role.BASIS)
    connection.execute(later.where(model_trials.c.trial_id.not_in(trained)))
    connection.execute(models.update().filter_by(id=model.id).values(last_absorbed_trial=None))
    connection.execute(extensions.delete().filter_by(model_id=model.id))
    check_every_trial(connection, domain, model.id)
    everyone = connection.scalars(select(participants.c.id).filter_by(domain_id=domain.id)).all()
    outdate_fits(connection, domain, model, everyone)
    return True


def _keep_trials_of_others(connection: Connection, domain: Domain, person: int, files: list[int]) -> None:
    """Move other people's trials out of the erased participant's files, each into an upload of its own."""
    others = trials.c.upload_id.in_(files) & (trials.c.participant_id != person)
    connection.execute(copies.delete().where(copies.c.upload_id.in_(files)))
    hand_over(connection, others)
    units = {name: channel.unit for name, channel in domain.spec.channels.items()}
    for trial in connection.execute(select(trials).where(others, trials.c.restorable)).all():
        samples = unpack_channels(trial.samples)
        # The metrics are written too, because the trial's samples alone do not reproduce them exactly.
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


def _remove_from_layouts(connection: Connection, domain: Domain, person: int) -> list[str]:
    """Remove a participant from the list of people whose files each layout was surveyed from.

    Returns the names of the contexts whose layouts listed the participant.
    """
    kept = select(contexts.c.name, *layouts.c["id", "sources"]).join(layouts)
    rows = connection.execute(kept.where(contexts.c.domain_id == domain.id))
    shaped = [row for row in rows if person in row.sources]
    for row in shaped:
        values = {"sources": _without(person, row.sources), "disowned": True}
        connection.execute(layouts.update().filter_by(id=row.id), values)
    return [row.name for row in shaped]


_CHUNK_BYTES = 2**20


def export(database: Database, domain: str, person: int, name: str) -> Iterator[bytes]:
    """Return a zip file of all of a participant's data, as an iterator of chunks.

    The file is built before it is sent, so that a slow download keeps no transaction open.
    """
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


def select_with_skill(domain: Domain) -> Select[*tuple[Any, ...]]:
    """Return the query for a domain's participants, with their stored skill under the current model."""
    current = select(models.c.id).where(
        models.c.domain_id == domain.id, models.c.version == domain.current_version
    )
    fitted = (fits.c.participant_id == participants.c.id) & (fits.c.model_id == current.scalar_subquery())
    stale = (fits.c.revision < participants.c.revision).label("stale")
    query = select(participants, fits.c.model_id, fits.c.skill, stale).outerjoin_from(
        participants, fits, fitted
    )
    return query.where(participants.c.domain_id == domain.id)


def describe_participants(
    connection: Connection, library: Library, domain: Domain, rows: Sequence[Record]
) -> list[Participant]:
    """Turn rows of `select_with_skill` into the API's participants, with trial counts and skill summaries."""
    model_id = next((row.model_id for row in rows if row.skill), None)
    pending = pending_work(connection, library, domain.id, model_id).people if model_id else {}
    people = {
        row.id: Participant(
            id=row.name,
            created_at=row.created_at,
            trials=0,
            last_recorded_at=None,
            last_context=None,
            contexts={},
            skill=row.skill
            and SkillSummary(
                model=domain.current_version, stale=row.stale or row.id in pending, **orjson.loads(row.skill)
            ),
        )
        for row in rows
    }
    tallies = (
        select(trials.c.participant_id, contexts.c.name, func.count(), func.max(trials.c.recorded_at))
        .join_from(trials, contexts)
        .where(trials.c.participant_id.in_(people), trials.c.counts)
        .group_by(trials.c.participant_id, contexts.c.name)
        .order_by(func.max(trials.c.recorded_at), func.max(trials.c.id))
    )
    for person_id, context, count, latest in connection.execute(tallies):
        person = people[person_id]
        person.contexts[context] = count
        person.trials += count
        person.last_recorded_at, person.last_context = latest, context
    return list(people.values())


def store_drill_results(
    connection: Connection, domain: Domain, participant: str, request: DrillRequest
) -> tuple[DrillResults, bool]:
    """Store drill results unless the same ones are stored already. Return them, and whether they are new."""
    if DURATION in request.values and DURATION not in domain.spec.metrics:
        raise ProblemError("A duration is a trial's own: upload the trial, or declare a metric for this.")
    domain.spec.check_metrics(request.values)
    measured_at = request.measured_at or now()
    person, _ = ensure_participant(connection, domain, participant)
    for row in connection.execute(
        select(drills).filter_by(participant_id=person, measured_at=measured_at)
    ).all():
        if row.results == request.values:
            return DrillResults(id=row.id, measured_at=measured_at, values=request.values), False
    insert = drills.insert().values(participant_id=person, measured_at=measured_at, results=request.values)
    drill = connection.execute(insert.returning(drills.c.id)).scalar_one()
    record_event(connection, "drills.added", domain.id, person, id=drill)
    trials_changed(connection, domain, [person], measured_at)
    return DrillResults(id=drill, measured_at=measured_at, values=request.values), True
