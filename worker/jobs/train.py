"""The `train` job: loads a domain's cohort, trains on it, and stores the result as the next version."""

import hashlib
from collections.abc import Collection
from datetime import datetime
from itertools import accumulate
from typing import Any

from sqlalchemy import Connection, func, select, true

from app.domains.service import Domain, find_domain
from app.errors import OutdatedError
from app.events.service import record_event
from app.models.schemas import ModelSettings
from app.models.service import add_model, find_model, record_roles, trials_in_role
from app.storage.tables import Role, model_trials, models, now, participants, trials
from app.trials.courses import load_contexts
from app.trials.store import load_people
from assessment.model import Model
from assessment.records import Person
from assessment.scales import ReferenceTrials
from assessment.training import TrainingSettings, train
from worker.jobs.reset import prepare_training
from worker.runner import JobAttempt, Store

MAX_TRIALS, MAX_EACH = 7_000, 200
"""A cohort with more than `MAX_TRIALS` trials is sampled, with at most `MAX_EACH` per person and context."""
_TRIALS_PER_PERSON = 8  # in the sample's budget, each person counts as at least this many trials


def run(job: JobAttempt) -> Store:
    prepare_training(job)
    params = job.row.params
    until = params["until"] and datetime.fromisoformat(params["until"])
    with job.database.reading() as connection:
        stored = find_domain(connection, job.row.domain_id)
        spec = stored.spec
        contexts = load_contexts(connection, job.row.domain_id)
        inherits = stored.current_version is not None and not params["reanchor"]
        current = find_model(connection, stored, None).id if inherits else None
        kept = _kept_references(connection, current) if current else None
        first = {*params["experts"], *params["novices"], *_reference_people(connection, current)}
        people, everyone = _sample(connection, job.row.domain_id, until, first)
    named = {
        side: [people[who].name for who in params[side] if who in people] for side in ("experts", "novices")
    }
    settings = TrainingSettings(
        recipe=params["recipe"], seed=params["seed"], augment=params["augment"], **named
    )
    cohort = sorted((person for person in people.values() if person.trials), key=lambda person: person.name)
    contexts.sort(key=lambda context: context.name)  # the order of arrival must not change the model
    training = train(spec, contexts, cohort, settings, kept, job.settings.device, job.progress)
    if len(cohort) < everyone:
        training.report.notes.append(
            f"The model learned from a sample of {len(cohort):,} of the {everyone:,} participants. "
            "The others are assessed with it frozen, as newcomers are."
        )
    weights, references = training.model.to_bytes(), training.references
    owners = {trial.id: who for who, person in people.items() for trial in person.trials}
    roles = {
        Role.TRAINED: training.trials,
        Role.BASIS: training.trials,
        Role.COHORT: references.cohort,
        Role.EXPERT: references.experts,
        Role.NOVICE: references.novices,
    }

    def store(connection: Connection, domain: Domain) -> dict[str, Any]:
        if domain.spec != spec:
            raise OutdatedError("The domain's spec changed during training: start it again.")
        model_id, version = add_model(
            connection,
            domain,
            weights,
            [context.key for context in contexts if training.model.has_context(context.key)],
            settings={name: params[name] for name in ModelSettings.model_fields},
            trained_at=now(),
            report=training.report.model_dump(),
            reference_gap=training.reference_gap,
        )
        record_roles(connection, domain.id, model_id, roles, owners)
        record_event(connection, "model.trained", domain.id, model=version)
        return {"model": version}

    return store


def _kept_references(connection: Connection, model_id: int) -> ReferenceTrials:
    roles = Role.COHORT, Role.EXPERT, Role.NOVICE
    cohort, experts, novices = (trials_in_role(connection, model_id, role) for role in roles)
    weights = connection.scalars(select(models.c.weights).where(models.c.id == model_id)).one()
    return ReferenceTrials(cohort, experts, novices, groups=Model.from_bytes(weights).about.groups.of_context)


def _reference_people(connection: Connection, model_id: int | None) -> set[int]:
    ends = model_trials.c.role.in_((Role.EXPERT, Role.NOVICE))
    return set(
        connection.scalars(select(model_trials.c.participant_id).filter_by(model_id=model_id).where(ends))
    )


def _sample(
    connection: Connection, domain_id: int, until: datetime | None, first: Collection[int]
) -> tuple[dict[int, Person], int]:
    """Load the participants to train on, by id, and return them with the number who have any trials.

    If the domain has too many trials, a sample is loaded. It takes the participants in `first`, and then
    others in the order of a hash of their names, so that the same people are chosen each time.
    """
    members = participants.c.domain_id == domain_id
    counted = (
        select(participants.c.id, participants.c.name, func.count().label("trials"))
        .join_from(participants, trials, trials.c.participant_id == participants.c.id)
        .where(members, trials.c.counts, trials.c.recorded_at <= until if until else true())
        .group_by(participants.c.id, participants.c.name)
    )
    rows = connection.execute(counted).all()
    if sum(max(row.trials, _TRIALS_PER_PERSON) for row in rows) <= MAX_TRIALS:
        return load_people(connection, members, until), len(rows)
    rows = sorted(rows, key=lambda row: (row.id not in first, hashlib.sha256(row.name.encode()).digest()))
    totals = accumulate(min(max(row.trials, _TRIALS_PER_PERSON), MAX_EACH) for row in rows)
    chosen = [row.id for row, total in zip(rows, totals, strict=True) if total <= MAX_TRIALS]
    return load_people(connection, participants.c.id.in_(chosen), until, MAX_EACH), len(rows)
