"""Embeddings of many people, loaded one at a time, so that their trials are never in memory together."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

import orjson
from sqlalchemy import select

from app.embeddings.schemas import PersonEmbedding, TrialRow
from app.models.store import Role
from app.storage.database import Database, Record
from app.storage.tables.cohort import contexts, participants, trials
from app.storage.tables.models import fits, model_trials
from app.trials.records import load_person
from assessment.errors import NotReadyError
from assessment.fitting import fit
from assessment.history import trial_embeddings
from assessment.model import Model
from assessment.skill import skill


@dataclass(frozen=True)
class Selection:
    model_id: int
    model: Model
    people: Sequence[Record]
    last: int
    until: datetime | None
    usual: bool  # the question that stored fits answer


def person_rows(database: Database, selection: Selection) -> Iterator[PersonEmbedding]:
    """Someone with nothing that the model can use has no row."""
    stored = _fresh_skills(database, selection) if selection.usual else {}
    for row in selection.people:
        if row.id in stored:
            yield PersonEmbedding(participant=row.name, **orjson.loads(stored[row.id]))
            continue
        with database.reading() as connection:
            person = load_person(connection, row.id, selection.until, selection.last)
        with suppress(NotReadyError):
            found = skill(selection.model, fit(selection.model, person, selection.last))
            yield PersonEmbedding(participant=row.name, trials=found.trials, embedding=found.embedding)


def _fresh_skills(database: Database, selection: Selection) -> dict[int, bytes]:
    ids = [row.id for row in selection.people] or [0]
    query = select(fits.c.participant_id, fits.c.skill).join(participants)
    query = query.where(
        fits.c.model_id == selection.model_id,
        fits.c.participant_id.between(ids[0], ids[-1]),
        fits.c.revision == participants.c.revision,
        fits.c.skill.is_not(None),
    )
    with database.reading() as connection:
        return {row.participant_id: row.skill for row in connection.execute(query)}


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
