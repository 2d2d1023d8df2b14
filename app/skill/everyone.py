"""The skill of many people, loaded one at a time, so that their trials are never in memory together."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import orjson
from sqlalchemy import select

from app.http.responses import render
from app.storage.database import Database, Record
from app.storage.tables.cohort import participants
from app.storage.tables.models import fits
from app.trials.records import load_person
from assessment.errors import NotReadyError
from assessment.fitting import PAST, fit
from assessment.model import Model
from assessment.skill import skill


@dataclass(frozen=True)
class SkillRequest:
    model_id: int
    model: Model
    people: Sequence[Record]  # id and name, by id
    last: int
    until: datetime | None = None
    usual: bool = True  # the question that stored fits answer


def skills(database: Database, asked: SkillRequest) -> Iterator[tuple[str, dict[str, Any] | None]]:
    """Each person's skill answer, never a stale one. None if they have nothing that the model can use."""
    stored = _fresh_skills(database, asked) if asked.usual else {}
    for row in asked.people:
        if (rendered := stored.get(row.id)) is None:
            with database.reading() as connection:
                person = load_person(connection, row.id, asked.until, asked.last + PAST)
            with suppress(NotReadyError):
                rendered = render(skill(asked.model, fit(asked.model, person, asked.last)))
        yield row.name, orjson.loads(rendered) if rendered else None


def _fresh_skills(database: Database, asked: SkillRequest) -> dict[int, bytes]:
    ids = [row.id for row in asked.people] or [0]
    query = select(fits.c.participant_id, fits.c.skill).join(participants)
    query = query.where(
        fits.c.model_id == asked.model_id,
        fits.c.participant_id.between(ids[0], ids[-1]),
        fits.c.revision == participants.c.revision,
        fits.c.skill.is_not(None),
    )
    with database.reading() as connection:
        return {row.participant_id: row.skill for row in connection.execute(query)}
