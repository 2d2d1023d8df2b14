"""Build bases, beside the frozen models, for contexts that came or were cut again after training."""

from typing import Any

from sqlalchemy import Connection, Select, select

from app.contexts.store import load_contexts
from app.domains.store import Domain
from app.models.bases import missing_bases
from app.models.store import Role, record_roles
from app.participants.store import changed
from app.storage.tables.cohort import layouts, participants, trials
from app.storage.tables.models import bases, models
from app.trials.records import load_people
from assessment.extension import build_bases
from worker.attempt import Attempt, Store


def run(job: Attempt) -> Store:
    domain_id = job.row.domain_id
    with job.database.reading() as connection:
        missing = missing_bases(connection, domain_id)
        contexts = {context.key: context for context in load_contexts(connection, domain_id)}
        revisions = {row.id: row.revision for row in connection.execute(select(*models.c["id", "revision"]))}
        visitors = {
            key: load_people(connection, participants.c.id.in_(_visitors(key)))
            for key in {k for _, k in missing}
        }
    built = {}
    for done, (model_id, key) in enumerate(missing):
        job.progress(done / len(missing))
        model = job.library.model(model_id, revisions[model_id])
        built[model_id, key] = build_bases(model, contexts[key], list(visitors[key].values()))

    def store(connection: Connection, domain: Domain) -> dict[str, Any]:
        wanted = [pair for pair in missing_bases(connection, domain.id) if pair in built]
        for model_id, key in wanted:
            connection.execute(
                bases.insert().values(model_id=model_id, layout_id=key, weights=built[model_id, key])
            )
            connection.execute(
                models.update().where(models.c.id == model_id).values(revision=models.c.revision + 1)
            )
            people = visitors[key].items()
            owners = {
                trial.id: who for who, person in people for trial in person.trials if trial.context == key
            }
            record_roles(connection, domain.id, model_id, {Role.BASIS: owners}, owners)
        keys = {key for _, key in wanted}
        changed(connection, domain, {who for key in keys for who in connection.scalars(_visitors(key))})
        return {"contexts": sorted(contexts[key].name for key in keys)}

    return store


def _visitors(key: int) -> Select[Any]:
    context = select(layouts.c.context_id).where(layouts.c.id == key).scalar_subquery()
    return select(trials.c.participant_id).where(trials.c.context_id == context, trials.c.counts)
