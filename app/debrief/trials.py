"""Trials to choose among, listed without their channels, and then the channels of those that were chosen."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, and_, bindparam, func, select

from app.errors import OutdatedError
from app.storage.arrays import unpack_channels
from app.storage.database import Database, Record
from app.storage.tables.cohort import contexts, layouts, trials
from assessment.debrief.outings import Trials
from assessment.debrief.selection import People
from assessment.records import TrialRecord

_LISTED = (
    select(*trials.c["id", "participant_id", "recorded_at", "metrics", "conditions"])
    .where(trials.c.counts)
    .order_by(trials.c.id.desc())
)
_ALIGNED = select(trials.c.id, trials.c.aligned).where(trials.c.id.in_(bindparam("ids", expanding=True)))
CONTEXTS = select(
    contexts.c.name, contexts.c.id, layouts.c.id.label("layout_id"), layouts.c.revision
).join_from(contexts, layouts, layouts.c.context_id == contexts.c.id)
_LAST = (
    select(trials.c.context_id, func.max(trials.c.recorded_at).label("at"))
    .where(
        trials.c.participant_id == bindparam("person"),
        trials.c.counts,
        trials.c.recorded_at <= bindparam("until"),
    )
    .group_by(trials.c.context_id)
    .subquery()
)
_VISITED = CONTEXTS.join(_LAST, _LAST.c.context_id == contexts.c.id).order_by(
    _LAST.c.at.desc(), contexts.c.id
)


def visited(connection: Connection, person: int, until: datetime) -> dict[str, Record]:
    """The contexts in which they have a trial that counts, by name, the latest first."""
    return {row.name: row for row in connection.execute(_VISITED, {"person": person, "until": until})}


def trials_by_person(connection: Connection, which: ColumnElement[bool], limit: int | None = None) -> People:
    """Those that count, oldest first, by person."""
    people = defaultdict(list)
    for key, person, moment, metrics, conditions in connection.execute(
        _LISTED.where(which).limit(limit)
    ).all():
        people[person].append(TrialRecord(key, 0, moment, {}, metrics, conditions))
    return {person: sorted(own, key=lambda t: (t.recorded_at, t.id)) for person, own in people.items()}


def list_own(connection: Connection, person: int, context: int, *which: ColumnElement[bool]) -> Trials:
    theirs = and_(trials.c.participant_id == person, trials.c.context_id == context, *which)
    return trials_by_person(connection, theirs).get(person, [])


def loader(database: Database, wanted: Iterable[TrialRecord]) -> Callable[[Trials], Trials]:
    """Reads their channels in one query. The function that it returns gives listed trials theirs."""
    ids = {trial.id for trial in wanted if not trial.aligned}
    with database.reading() as connection:
        rows = connection.execute(_ALIGNED, {"ids": list(ids)}).all()
    if len(rows) < len(ids):
        raise OutdatedError("A trial has just been deleted: ask again.")
    channels = {key: unpack_channels(aligned) for key, aligned in rows}
    return lambda listed: [replace(t, aligned=t.aligned or channels[t.id]) for t in listed]
