"""Keeps models and layouts loaded in a process, for requests and jobs.

Ids are never reused and every change raises a revision, so a caller who names the revision that it has just
read from the database never gets an older object.
"""

import threading
from dataclasses import dataclass, field
from functools import lru_cache

from sqlalchemy import Connection, select

from app.errors import OutdatedError
from app.storage.database import Database
from app.storage.tables.cohort import contexts, layouts
from app.storage.tables.models import bases, extensions, models
from assessment.model import Model
from assessment.records import Context
from sports.layout import Layout

_MAX_MODELS, _MAX_CONTEXTS = 8, 256


@dataclass(frozen=True)
class _Loaded:
    frozen: Model  # without its extensions
    extended: Model
    revision: int
    extension_ids: frozenset[int]
    last_absorbed_trial: int | None


@dataclass
class _Slot:
    loaded: _Loaded | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class Library:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._slot = lru_cache(_MAX_MODELS)(lambda model_id: _Slot())
        self.context = lru_cache(_MAX_CONTEXTS)(self._load_context)

    def model(self, model_id: int, revision: int) -> Model:
        """Return the model with its extensions, as they were at this revision or a later one."""
        slot = self._slot(model_id)
        with slot.lock:
            if slot.loaded is None or slot.loaded.revision < revision:
                with self._database.reading() as connection:
                    slot.loaded = _load_model(connection, model_id, slot.loaded)
            return slot.loaded.extended

    def _load_context(self, layout_id: int, revision: int) -> Context:
        query = select(contexts.c.name, layouts.c.layout).join(layouts).where(layouts.c.id == layout_id)
        with self._database.reading() as connection:
            row = connection.execute(query).first()
        if row is None:
            raise OutdatedError("The context has just been reset or deleted: ask again.")
        return Context(layout_id, row.name, Layout.model_validate(row.layout))


def _load_model(connection: Connection, model_id: int, previous: _Loaded | None) -> _Loaded:
    """Load a model, reading only what has been written since `previous` unless something was removed."""
    state = select(*models.c["revision", "last_absorbed_trial"]).filter_by(id=model_id)
    stored = connection.execute(state).first()
    if stored is None:
        raise OutdatedError("The model has just been deleted: ask again.")
    if previous is None or previous.last_absorbed_trial != stored.last_absorbed_trial:
        weights = connection.scalars(select(models.c.weights).filter_by(id=model_id)).one()
        legacy = select(bases.c.weights).where(bases.c.model_id == model_id, bases.c.weights.is_not(None))
        frozen = Model.from_bytes(weights, connection.scalars(legacy.order_by(bases.c.layout_id)).all())
        previous = _Loaded(frozen, frozen, -1, frozenset(), stored.last_absorbed_trial)

    learned = extensions.c.model_id == model_id, extensions.c.weights.is_not(None)
    ids = frozenset(connection.scalars(select(extensions.c.id).where(*learned)))
    model, newer_than = previous.extended, previous.revision
    if not previous.extension_ids <= ids:
        model, newer_than = previous.frozen, -1
    newer = select(extensions.c.weights).where(*learned, extensions.c.revision > newer_than)
    if added := connection.scalars(newer.order_by(extensions.c.id)).all():
        model = model.extended(*added)
    return _Loaded(previous.frozen, model, stored.revision, ids, stored.last_absorbed_trial)
