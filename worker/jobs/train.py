"""Train a domain's next model."""

from datetime import datetime
from typing import Any

from sqlalchemy import Connection, select

from app.contexts.store import load_contexts
from app.domains.store import Domain, find_domain
from app.errors import OutdatedError
from app.models.bases import ensure_bases
from app.models.store import Role, make_current, record_roles, trials_in_role
from app.storage.tables.cohort import domains, participants
from app.storage.tables.models import bases, models
from app.trials.records import load_people
from assessment.references import References
from assessment.training import TrainingSettings, train
from worker.attempt import Attempt, Store

_SHOWN_SETTINGS = ("recipe", "augment", "seed", "until", "reanchor")


def run(job: Attempt) -> Store:
    params = job.row.params
    until = params["until"] and datetime.fromisoformat(params["until"])
    with job.database.reading() as connection:
        spec = find_domain(connection, job.row.domain_id).spec
        contexts = load_contexts(connection, job.row.domain_id)
        people = load_people(connection, participants.c.domain_id == job.row.domain_id, until)
        kept = None if params["reanchor"] else _last_references(connection, job.row.domain_id)
    named = {
        side: [people[who].name for who in params[side] if who in people] for side in ("experts", "novices")
    }
    settings = TrainingSettings(
        recipe=params["recipe"], seed=params["seed"], augment=params["augment"], **named
    )
    cohort = sorted((person for person in people.values() if person.trials), key=lambda person: person.name)
    contexts.sort(key=lambda context: context.name)  # the order of arrival must not change the model
    training = train(spec, contexts, cohort, settings, kept, job.settings.device, job.progress)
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
        version = domain.last_version + 1
        connection.execute(domains.update().where(domains.c.id == domain.id).values(last_version=version))
        insert = models.insert().values(
            domain_id=domain.id,
            version=version,
            settings={name: params[name] for name in _SHOWN_SETTINGS},
            report=training.report.model_dump(),
            reference_gap=training.reference_gap,
            weights=weights,
        )
        model_id = connection.execute(insert.returning(models.c.id)).scalar_one()
        record_roles(connection, domain.id, model_id, roles, owners)
        held = [context.key for context in contexts if training.model.has_context(context.key)]
        connection.execute(bases.insert(), [{"model_id": model_id, "layout_id": key} for key in held])
        if domain.current_version is None:
            make_current(connection, domain, version)
        ensure_bases(connection, domain.id)
        return {"model": version}

    return store


def _last_references(connection: Connection, domain_id: int) -> References | None:
    last = connection.scalar(
        select(models.c.id).filter_by(domain_id=domain_id).order_by(models.c.id.desc()).limit(1)
    )
    if last is None:
        return None
    return References(
        *(trials_in_role(connection, last, role) for role in (Role.COHORT, Role.EXPERT, Role.NOVICE))
    )
