"""Builds the tables of embeddings, and writes them as JSON, CSV or .npz."""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
from pydantic import BaseModel
from sqlalchemy import select

from app.embeddings.schemas import Format, PersonEmbedding, TrialRow
from app.http.responses import render
from app.http.spreadsheet import to_csv
from app.models.library import Library
from app.services import Services
from app.skill.service import SkillTable
from app.storage.tables.cohort import contexts, trials
from app.storage.tables.models import Role, model_trials
from app.trials.records import load_person
from assessment.skill import trial_embeddings


def person_rows(services: Services, table: SkillTable) -> Iterator[PersonEmbedding]:
    """Yield a row for each participant who has something that the model can use."""
    return (PersonEmbedding(**answer) for answer in table.skills(services) if "embedding" in answer)


def trial_rows(services: Services, table: SkillTable) -> Iterator[TrialRow]:
    """Yield a row for each trial that has an earlier one, loading one participant's trials at a time."""
    model = table.model(services.part(Library))
    learned = select(model_trials.c.trial_id).where(
        model_trials.c.model_id == table.stored_model.id, model_trials.c.role.in_((Role.TRAINED, Role.BASIS))
    )
    names = select(trials.c.id, contexts.c.name).join(contexts)
    for row in table.people:
        with services.database.reading() as connection:
            person = load_person(connection, row.id, table.until)
            seen = set(connection.scalars(learned.where(model_trials.c.participant_id == row.id)))
            context = dict(connection.execute(names.where(trials.c.participant_id == row.id)).all())
        stale_since = table.stale_since.get(row.id)
        for found in trial_embeddings(model, person, table.last):
            yield TrialRow(
                participant=row.name,
                context=context[found.trial],
                seen_in_training=found.trial in seen,
                stale=stale_since is not None and stale_since <= found.recorded_at,
                **vars(found),
            )


_EMBEDDING = "embedding"
_DTYPES: dict[object, object] = {
    str: str,
    str | None: str,
    int: np.int64,
    bool: bool,
    datetime: "datetime64[us]",
}


@dataclass(frozen=True)
class Table:
    model: int
    dimensions: list[str]
    row_type: type[BaseModel]
    rows: Sequence[BaseModel]
    next: str | None

    @property
    def labels(self) -> dict[str, object]:
        """The type of each column that comes before the embedding."""
        return {
            name: field.annotation for name, field in self.row_type.model_fields.items() if name != _EMBEDDING
        }

    def column(self, name: str) -> list[Any]:
        return [getattr(row, name) for row in self.rows]


def _json(table: Table) -> bytes:
    return render(
        {"model": table.model, "dimensions": table.dimensions, "items": table.rows, "next": table.next}
    )


def _csv(table: Table) -> bytes:
    rows = zip(table.rows, table.column(_EMBEDDING), strict=True)
    return to_csv(
        [*table.labels, "model", *table.dimensions],
        ([*(getattr(row, name) for name in table.labels), table.model, *values] for row, values in rows),
    )


def _npz(table: Table) -> bytes:
    """Plain arrays only, so that it loads without pickle. Times are UTC, and no text is ""."""
    arrays: dict[str, Any] = {"model": np.array(table.model), "dimensions": np.array(table.dimensions)}
    for name, kind in table.labels.items():
        values = [value.replace(tzinfo=None) if kind is datetime else value for value in table.column(name)]
        values = ["" if value is None else value for value in values]
        arrays[name] = np.array(values, _DTYPES[kind])  # type: ignore[call-overload]
    arrays[_EMBEDDING] = np.array(table.column(_EMBEDDING), np.float64).reshape(-1, len(table.dimensions))
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


WRITERS: dict[Format, tuple[str, Callable[[Table], bytes]]] = {
    "json": ("application/json", _json),
    "csv": ("text/csv", _csv),
    "npz": ("application/octet-stream", _npz),
}
