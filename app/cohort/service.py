"""Builds the tables of a whole cohort's skill, trials, embeddings and lessons, as JSON, CSV or .npz.

The rows come from stored fits through `app.skill`, and go to spreadsheets and to coaching models.
"""

import io
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
from pydantic import BaseModel
from sqlalchemy import Column, ColumnElement, Select, func, select, true

from app.cohort.schemas import Format, LessonRow, PersonEmbedding, TableQuery, TrialRow
from app.domains.service import Domain, find_domain
from app.http.messages import render, to_csv
from app.lessons.schemas import Lesson
from app.models.service import Library
from app.services import Services
from app.skill.service import SkillTable
from app.storage.database import Database, Record
from app.storage.tables import Clock, Role, contexts, model_trials, trials
from app.trials.store import load_person
from assessment.skill import fits_at, trial_embeddings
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
    """Add a CSV column to `paths`, which maps each heading to the keys of its value in a nested row.

    If `heading` is already in use, the column is headed by its keys joined with dots, which no name in a spec
    can equal.
    """
    paths[".".join(path) if heading in paths else heading] = path


def flat_csv(paths: Paths, rows: Iterable[Row]) -> bytes:
    """Flatten nested rows to CSV. `paths` maps each column's heading to the keys that lead to its value."""
    return to_csv(list(paths), ([_follow(row, path) for path in paths.values()] for row in rows))


def _follow(value: Any, path: tuple[str, ...]) -> object:
    for key in path:
        value = (value or {}).get(key)
    return value


def person_rows(services: Services, table: SkillTable) -> Iterator[PersonEmbedding]:
    """Yield the embedding of each participant who has a trial or a drill result that the model can use."""
    return (PersonEmbedding(**answer) for answer in table.skills(services) if "embedding" in answer)


def trial_rows(services: Services, table: SkillTable) -> Iterator[TrialRow]:
    """Yield, for each trial but a participant's first, their embedding from the trials before it."""
    model = table.model(services.part(Library))
    names = select(trials.c.id, contexts.c.name).join(contexts)
    for row in table.people:
        with services.database.reading() as connection:
            person = load_person(connection, row.id, table.until)
            seen = set(connection.scalars(_learned_from(table, row.id)))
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


def lesson_rows(
    services: Services, table: SkillTable | None, rows: Sequence[Record], described: Sequence[Lesson]
) -> Iterator[LessonRow]:
    """Yield a row for each lesson item, with the pupil's embedding at the time if there is a model."""
    known = dict(_embeddings_before(services, table, rows)) if table else {}
    for row, lesson in zip(rows, described, strict=True):
        heading = dict(lesson) | {"lesson": lesson.id, "participant": row.participant}
        yield from (LessonRow(**heading, **dict(item), **known.get(row.id, {})) for item in lesson.items)


def _embeddings_before(
    services: Services, table: SkillTable, rows: Sequence[Record]
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each lesson's id, with its pupil's embedding from only the data recorded before the lesson."""
    model, by_person = table.model(services.part(Library)), defaultdict(list)
    for row in rows:
        by_person[row.participant_id].append(row)
    for person, theirs in by_person.items():
        with services.database.reading() as connection:
            record = load_person(connection, person, theirs[-1].given_at)
            learned = trials.c.id.in_(_learned_from(table, person))
            last_learned = connection.scalar(select(func.max(trials.c.recorded_at)).where(learned))
        fits = fits_at(model, record, table.last, [row.given_at for row in theirs])
        for row, fit in zip(theirs, fits, strict=True):
            columns = {
                "trials": fit.trials,
                "seen_in_training": last_learned is not None and last_learned > row.given_at,
                "group": fit.group,
                "stale": person in table.stale_since and table.stale_since[person] <= row.given_at,
                "embedding": fit.embedding if fit.trials else None,
            }
            yield row.id, columns


def _learned_from(table: SkillTable, person: int) -> Select[int]:
    """Return a query for the ids of the trials of one participant that the model was trained on."""
    theirs = select(model_trials.c.trial_id).filter_by(model_id=table.stored_model.id, participant_id=person)
    return theirs.where(model_trials.c.role.in_((Role.TRAINED, Role.BASIS)))


_EMBEDDING = "embedding"
_DTYPES: dict[object, object] = {
    str: str,
    str | None: str,
    int: np.int64,
    float: np.float64,
    bool: bool,
    datetime: "datetime64[us]",
}


@dataclass(frozen=True)
class EmbeddingTable:
    model: int | None
    dimensions: list[str]
    row_type: type[BaseModel]
    rows: Sequence[BaseModel]
    next: str | None

    def columns(self) -> dict[str, tuple[object, list[Any]]]:
        """Return the type and the values of each of the table's columns except the embedding, by column name.

        A lesson's nested outcome is flattened into four columns.
        """
        columns: dict[str, tuple[object, list[Any]]] = {}
        for name, field in self.row_type.model_fields.items():
            values = [getattr(row, name) for row in self.rows]
            if name == "outcome":
                gains = [outcome and outcome.gain for outcome in values]
                for head, part in (("gain", "value"), ("gain_low", "low"), ("gain_high", "high")):
                    columns[head] = float, [gain and getattr(gain, part) for gain in gains]
                columns["changed"] = bool, [outcome and outcome.changed for outcome in values]
            elif name != _EMBEDDING:
                columns[name] = field.annotation, values
        return columns

    def embeddings(self) -> list[Sequence[float | None]]:
        return [getattr(row, _EMBEDDING) or [None] * len(self.dimensions) for row in self.rows]


def _json(table: EmbeddingTable) -> bytes:
    return render(
        {"model": table.model, "dimensions": table.dimensions, "items": table.rows, "next": table.next}
    )


def _csv(table: EmbeddingTable) -> bytes:
    columns = table.columns()
    rows = zip(*(values for _, values in columns.values()), table.embeddings(), strict=True)
    return to_csv(
        [*columns, "model", *table.dimensions], ([*row[:-1], table.model, *row[-1]] for row in rows)
    )


def _npz(table: EmbeddingTable) -> bytes:
    """Write the table in NumPy's .npz format, without pickle. Times are UTC. Missing is "", NaN or 0."""
    arrays: dict[str, Any] = {
        "model": np.array(table.model or 0),
        "dimensions": np.array(table.dimensions, str),
    }
    for name, (kind, values) in table.columns().items():
        plain = [value.replace(tzinfo=None) if kind is datetime else value for value in values]
        plain = [value or "" for value in plain] if _DTYPES[kind] is str else plain
        arrays[name] = np.array(plain, _DTYPES[kind])  # type: ignore[call-overload]
    arrays[_EMBEDDING] = np.array(table.embeddings(), np.float64).reshape(
        len(table.rows), len(table.dimensions)
    )
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


WRITERS: dict[Format, tuple[str, Callable[[EmbeddingTable], bytes]]] = {
    "json": ("application/json", _json),
    "csv": ("text/csv", _csv),
    "npz": ("application/octet-stream", _npz),
}


def committed_until(database: Database, domain: str) -> tuple[Domain, datetime]:
    """Return a domain and the current database time, once all earlier changes to it have committed.

    Taking the domain's lock waits for the changes that are in progress.
    """
    with database.writing() as connection:
        stored = find_domain(connection, domain, lock=True)
        return stored, datetime.fromtimestamp(connection.execute(select(Clock())).scalar_one(), UTC)


def changed_since(column: Column[float], query: TableQuery) -> ColumnElement[bool]:
    return column >= query.since.timestamp() - _TICK if query.since else true()
