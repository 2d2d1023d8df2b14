"""Renders the stored answers that an upgrade has dropped. The fits that they follow from stay as they are."""

from sqlalchemy import bindparam, select

from app.http.responses import render
from app.models.library import Library
from app.storage.database import Database
from app.storage.tables.models import fits, models
from assessment.fitting import Fit
from assessment.skill import skill

_BATCH = 500
_DROPPED = fits.c.skill.is_(None) & fits.c.fit.is_not(None)
_STORE = fits.update().where(
    _DROPPED, fits.c.model_id == bindparam("model"), fits.c.participant_id == bindparam("person")
)


def render_dropped_answers(database: Database, library: Library) -> None:
    waiting = select(fits.c.participant_id, fits.c.fit, models.c.id, models.c.revision).join(models)
    while True:
        with database.reading() as connection:
            rows = connection.execute(waiting.where(_DROPPED).limit(_BATCH)).all()
        if not rows:
            return
        answers = [
            {
                "model": row.id,
                "person": row.participant_id,
                "skill": render(skill(library.model(row.id, row.revision), Fit.from_bytes(row.fit))),
            }
            for row in rows
        ]
        with database.writing() as connection:
            connection.execute(_STORE, answers)
