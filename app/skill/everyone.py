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
class Selection:
    model_id: int
    model: Model
    people: Sequence[Record]  # id and name, by id
    last: int
    until: datetime | None = None
    usual: bool = True  # the question that stored fits answer


def skills(database: Database, selection: Selection) -> Iterator[tuple[str, dict[str, Any] | None]]:
    """Each person's skill answer, never a stale one. None if they have nothing that the model can use."""
    stored = _fresh_skills(database, selection) if selection.usual else {}
    for row in selection.people:
        if (rendered := stored.get(row.id)) is None:
            with database.reading() as connection:
                person = load_person(connection, row.id, selection.until, selection.last + PAST)
            with suppress(NotReadyError):
                rendered = render(skill(selection.model, fit(selection.model, person, selection.last)))
        yield row.name, orjson.loads(rendered) if rendered else None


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
