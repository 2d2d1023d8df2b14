"""Stored trials and drills, as the records that the assessment takes. Only aligned arrays are loaded."""

from collections.abc import Iterator
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, func, select, true

from app.storage.arrays import unpack_channels
from app.storage.tables.cohort import drills, layouts, participants, trials
from assessment.records import Drill, Person, TrialRecord

_BATCH = 500


def load_trials(
    connection: Connection, which: ColumnElement[bool], *, streamed: bool = False
) -> Iterator[tuple[int, TrialRecord]]:
    """Oldest first, each with its participant's id."""
    query = (
        select(
            *trials.c["participant_id", "id", "recorded_at", "metrics", "conditions", "aligned"],
            layouts.c.id.label("key"),
        )
        .join_from(trials, layouts, layouts.c.context_id == trials.c.context_id)
        .where(which)
        .order_by(trials.c.recorded_at, trials.c.id)
    )
    for row in connection.execute(query.execution_options(yield_per=_BATCH) if streamed else query):
        aligned = unpack_channels(row.aligned)
        yield (
            row.participant_id,
            TrialRecord(row.id, row.key, row.recorded_at, aligned, row.metrics, row.conditions),
        )


def most_recent(which: ColumnElement[bool], count: int) -> ColumnElement[bool]:
    """Narrow `which` to the last `count` trials of each person in each context."""
    rank = func.row_number().over(
        partition_by=(trials.c.participant_id, trials.c.context_id),
        order_by=(trials.c.recorded_at.desc(), trials.c.id.desc()),
    )
    ranked = select(trials.c.id, rank.label("rank")).where(which).subquery()
    return trials.c.id.in_(select(ranked.c.id).where(ranked.c.rank <= count))


def load_people(
    connection: Connection, who: ColumnElement[bool], until: datetime | None = None, recent: int | None = None
) -> dict[int, Person]:
    """The participants that `who` selects, by id. With `recent`, only as many trials as a fit can need."""
    chosen = select(participants.c.id, participants.c.name).where(who).order_by(participants.c.id)
    people = {person: Person(name, []) for person, name in connection.execute(chosen)}
    ids = select(participants.c.id).where(who)
    which = (
        trials.c.participant_id.in_(ids)
        & trials.c.counts
        & (trials.c.recorded_at <= until if until else true())
    )
    for person, record in load_trials(
        connection, most_recent(which, recent) if recent else which, streamed=len(people) > 1
    ):
        people[person].trials.append(record)
    results = select(drills).where(
        drills.c.participant_id.in_(ids), drills.c.measured_at <= until if until else true()
    )
    for row in connection.execute(results.order_by(drills.c.measured_at, drills.c.id)):
        people[row.participant_id].drills.append(Drill(row.measured_at, row.results))
    return people


def load_person(
    connection: Connection, person: int, until: datetime | None = None, recent: int | None = None
) -> Person:
    """Someone who has just been erased has no trials."""
    return load_people(connection, participants.c.id == person, until, recent).get(person, Person("", []))
