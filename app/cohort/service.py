"""Builds the tables of a whole cohort's skill, trials and embeddings, as JSON, CSV or .npz.

The rows come from stored fits through `app.skill`, and go to spreadsheets and to coaching models.
"""

import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
from pydantic import BaseModel
from sqlalchemy import Column, ColumnElement, select, true

from app.cohort.schemas import Format, PersonEmbedding, TableQuery, TrialRow
from app.domains.service import Domain, find_domain
from app.http.responses import render, to_csv
from app.models.service import Library
from app.services import Services
from app.skill.service import SkillTable
from app.storage.database import Database
from app.storage.tables import Clock, Role, contexts, model_trials, trials
from app.trials.store import load_person
from assessment.skill import trial_embeddings
from sports.spec import DURATION, DomainSpec

Row = Mapping[str, Any]
Paths = dict[str, tuple[str, ...]]  # by heading, the keys that lead to its value in a row

_TICK = 1e-5  # seconds: more than the rounding error of a time that was written as text
_ENDS = {"": "value", "_low": "low", "_high": "high"}


def person_columns(spec: DomainSpec) -> Paths:
    paths: Paths = {name: (name,) for name in ("participant", "model", "group", "trials")}
    paths |= {f"percentile{suffix}": ("percentile", end) for suffix, end in _ENDS.items()}
    paths |= {f"position{suffix}": ("percentile", f"position{suffix}") for suffix in _ENDS}
    paths |= {name: (name,) for name in ("cohort_rank", "unusual")}
    for name in spec.subskills:
        for suffix, end in _ENDS.items():
            _add(paths, name + suffix, "subskills", name, "score", end)
        _add(paths, f"{name}_evidence", "subskills", name, "evidence")
    for suffix in _ENDS:  # under headings that tell a spreadsheet's reader which figures the page shows
        _add(paths, f"percentile_on_page{suffix}", "percentile", f"position{suffix}")
    _add(paths, "stale", "stale")
    return paths


def trial_columns(spec: DomainSpec) -> Paths:
    paths: Paths = {"trial": ("id",)}
    paths |= {name: (name,) for name in ("participant", "context", "recorded_at", "counts")}
    for name in dict.fromkeys(
        [DURATION, *(name for name, metric in spec.metrics.items() if not metric.drill)]
    ):
        _add(paths, name, "metrics", name)
    for name in spec.conditions:
        _add(paths, name, "conditions", name)
    return paths


def _add(paths: Paths, heading: str, *path: str) -> None:
    """Add a CSV column. If its heading is taken, use its dotted path, which no name in a spec can equal."""
    paths[".".join(path) if heading in paths else heading] = path


def flat_csv(paths: Paths, rows: Iterable[Row]) -> bytes:
    """Return nested rows as CSV, with one column for each of `paths`."""
    return to_csv(list(paths), ([_follow(row, path) for path in paths.values()] for row in rows))


def _follow(value: Any, path: tuple[str, ...]) -> object:
    for key in path:
        value = (value or {}).get(key)
    return value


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
class EmbeddingTable:
    model: int
    dimensions: list[str]
    row_type: type[BaseModel]
    rows: Sequence[BaseModel]
    next: str | None

    @property
    def labels(self) -> dict[str, object]:
        """The type of each column other than the embedding, by name."""
        return {
            name: field.annotation for name, field in self.row_type.model_fields.items() if name != _EMBEDDING
        }

    def column(self, name: str) -> list[Any]:
        return [getattr(row, name) for row in self.rows]


def _json(table: EmbeddingTable) -> bytes:
    return render(
        {"model": table.model, "dimensions": table.dimensions, "items": table.rows, "next": table.next}
    )


def _csv(table: EmbeddingTable) -> bytes:
    rows = zip(table.rows, table.column(_EMBEDDING), strict=True)
    return to_csv(
        [*table.labels, "model", *table.dimensions],
        ([*(getattr(row, name) for name in table.labels), table.model, *values] for row, values in rows),
    )


def _npz(table: EmbeddingTable) -> bytes:
    """Write the table as plain arrays that load without pickle. Times are UTC, and missing text is ""."""
    arrays: dict[str, Any] = {"model": np.array(table.model), "dimensions": np.array(table.dimensions)}
    for name, kind in table.labels.items():
        values = [value.replace(tzinfo=None) if kind is datetime else value for value in table.column(name)]
        values = ["" if value is None else value for value in values]
        arrays[name] = np.array(values, _DTYPES[kind])  # type: ignore[call-overload]
    arrays[_EMBEDDING] = np.array(table.column(_EMBEDDING), np.float64).reshape(-1, len(table.dimensions))
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


WRITERS: dict[Format, tuple[str, Callable[[EmbeddingTable], bytes]]] = {
    "json": ("application/json", _json),
    "csv": ("text/csv", _csv),
    "npz": ("application/octet-stream", _npz),
}


def committed_until(database: Database, domain: str) -> tuple[Domain, datetime]:
    """Return the domain, and a time before which all its changes have committed.

    Taking the domain's lock waits for the changes that are in progress.
    """
    with database.writing() as connection:
        stored = find_domain(connection, domain, lock=True)
        return stored, datetime.fromtimestamp(connection.execute(select(Clock())).scalar_one(), UTC)


def changed_since(column: Column[float], query: TableQuery) -> ColumnElement[bool]:
    return column >= query.since.timestamp() - _TICK if query.since else true()
