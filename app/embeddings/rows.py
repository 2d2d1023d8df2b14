"""Embeddings of many people, loaded one at a time, so that their trials are never in memory together."""

from collections.abc import Iterator

from sqlalchemy import select

from app.embeddings.schemas import PersonEmbedding, TrialRow
from app.skill.everyone import Selection, skills
from app.storage.database import Database
from app.storage.tables.cohort import contexts, trials
from app.storage.tables.models import Role, model_trials
from app.trials.records import load_person
from assessment.history import trial_embeddings


def person_rows(database: Database, selection: Selection) -> Iterator[PersonEmbedding]:
    """Someone with nothing that the model can use has no row."""
    for name, answer in skills(database, selection):
        if answer:
            yield PersonEmbedding(participant=name, **answer)


def trial_rows(database: Database, selection: Selection) -> Iterator[TrialRow]:
    learned = select(model_trials.c.trial_id).where(
        model_trials.c.model_id == selection.model_id, model_trials.c.role.in_((Role.TRAINED, Role.BASIS))
    )
    places = select(trials.c.id, contexts.c.name).join(contexts)
    for row in selection.people:
        with database.reading() as connection:
            person = load_person(connection, row.id, selection.until)
            seen = set(connection.scalars(learned.where(model_trials.c.participant_id == row.id)))
            context = {
                place.id: place.name
                for place in connection.execute(places.where(trials.c.participant_id == row.id))
            }
        for found in trial_embeddings(selection.model, person, selection.last):
            yield TrialRow(
                participant=row.name,
                context=context[found.trial],
                seen_in_training=found.trial in seen,
                **vars(found),
            )
