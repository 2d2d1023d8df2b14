"""Loaded models and layouts. Ids are never reused and a change raises the revision, so none goes stale."""

from functools import lru_cache

from sqlalchemy import select

from app.errors import OutdatedError
from app.storage.database import Database
from app.storage.tables.cohort import contexts, layouts
from app.storage.tables.models import bases, models
from assessment.model import Model
from assessment.records import Context
from sports.layout import Layout

_MODELS, _CONTEXTS = 8, 256


class Library:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.model = lru_cache(_MODELS)(self._load_model)
        self.context = lru_cache(_CONTEXTS)(self._load_context)

    def _load_model(self, model_id: int, revision: int) -> Model:
        added = select(bases.c.weights).where(bases.c.model_id == model_id, bases.c.weights.is_not(None))
        with self._database.reading() as connection:
            weights = connection.scalar(select(models.c.weights).where(models.c.id == model_id))
            extensions = connection.scalars(added.order_by(bases.c.layout_id)).all()
        if weights is None:
            raise OutdatedError("The model has just been deleted: ask again.")
        return Model.from_bytes(weights, extensions)

    def _load_context(self, layout_id: int, revision: int) -> Context:
        query = select(contexts.c.name, layouts.c.layout).join(layouts).where(layouts.c.id == layout_id)
        with self._database.reading() as connection:
            row = connection.execute(query).first()
        if row is None:
            raise OutdatedError("The context has just been reset or deleted: ask again.")
        return Context(layout_id, row.name, Layout.model_validate(row.layout))
