"""Embeddings of many people, loaded one at a time, so that their trials are never in memory together."""

from collections.abc import Iterator

from sqlalchemy import select

from app.embeddings.schemas import PersonEmbedding, TrialRow
from app.skill.service import SkillRequest, skills
from app.storage.database import Database
from app.storage.tables.cohort import contexts, trials
from app.storage.tables.models import Role, model_trials
from app.trials.records import load_person
from assessment.history import trial_embeddings


def person_rows(database: Database, asked: SkillRequest) -> Iterator[PersonEmbedding]:
    """Someone with nothing that the model can use has no row."""
    for name, answer in skills(database, asked):
        if answer:
            yield PersonEmbedding(participant=name, **answer)


def trial_rows(database: Database, asked: SkillRequest) -> Iterator[TrialRow]:
    learned = select(model_trials.c.trial_id).where(
        model_trials.c.model_id == asked.model_id, model_trials.c.role.in_((Role.TRAINED, Role.BASIS))
    )
    names = select(trials.c.id, contexts.c.name).join(contexts)
    for row in asked.people:
        with database.reading() as connection:
            person = load_person(connection, row.id, asked.until)
            seen = set(connection.scalars(learned.where(model_trials.c.participant_id == row.id)))
            context = dict(connection.execute(names.where(trials.c.participant_id == row.id)).all())
        for found in trial_embeddings(asked.model, person, asked.last):
            yield TrialRow(
                participant=row.name,
                context=context[found.trial],
                seen_in_training=found.trial in seen,
                **vars(found),
            )
