"""Trials to choose among, listed without their channels, and then the channels of those that were chosen."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

from sqlalchemy import ColumnElement, Connection, and_, select

from app.domains.store import Domain
from app.errors import OutdatedError
from app.models.store import Role
from app.storage.arrays import unpack_channels
from app.storage.tables.cohort import trials
from app.storage.tables.models import model_trials, models
from assessment.debrief.outings import Trials
from assessment.debrief.selection import Others, People
from assessment.records import TrialRecord
from sports.trial import Channels

COHORT_TRIALS = 1000
"""The latest that were uploaded to a context, among which its best people are sought."""
POOLED = 2
"""People whom a reference must pool for a key that may see none of them."""


def list_trials(connection: Connection, which: ColumnElement[bool], limit: int | None = None) -> People:
    """Those that count, oldest first, by person."""
    columns = trials.c["id", "participant_id", "recorded_at", "metrics", "conditions"]
    query = select(*columns).where(which, trials.c.counts).order_by(trials.c.id.desc()).limit(limit)
    people = defaultdict(list)
    for key, person, moment, metrics, conditions in connection.execute(query).all():
        people[person].append(TrialRecord(key, 0, moment, {}, metrics, conditions))
    return {person: sorted(own, key=lambda t: (t.recorded_at, t.id)) for person, own in people.items()}


def list_own(connection: Connection, person: int, context: int, *which: ColumnElement[bool]) -> Trials:
    theirs = and_(trials.c.participant_id == person, trials.c.context_id == context, *which)
    return list_trials(connection, theirs).get(person, [])


def list_others(connection: Connection, domain: Domain, person: int, context: int, personal: bool) -> Others:
    """Everyone but `person`, with the current model's experts named."""
    here = (trials.c.context_id == context) & (trials.c.participant_id != person)
    named: People = {}
    if domain.current_version is not None:
        experts = (
            select(model_trials.c.trial_id)
            .join(models)
            .where(models.c.domain_id == domain.id, models.c.version == domain.current_version)
            .where(model_trials.c.role == Role.EXPERT)
        )
        named = list_trials(connection, here & trials.c.id.in_(experts), COHORT_TRIALS)
    return Others(list_trials(connection, here, COHORT_TRIALS), named, POOLED if personal else 1)


class Loaded:
    """The channels of some listed trials, read in one query."""

    def __init__(self, connection: Connection, wanted: Iterable[TrialRecord]) -> None:
        rows = connection.execute(
            select(trials.c.id, trials.c.aligned).where(trials.c.id.in_({trial.id for trial in wanted}))
        )
        self._channels: dict[int, Channels] = {key: unpack_channels(aligned) for key, aligned in rows}

    def __call__(self, listed: Trials) -> Trials:
        if any(trial.id not in self._channels for trial in listed):
            raise OutdatedError("A trial has just been deleted: ask again.")
        return [replace(trial, aligned=self._channels[trial.id]) for trial in listed]


def pooled(people: People) -> People:
    """Without the channels and metrics that too few of them have, which would be one person's own."""
    channels = Counter(name for own in people.values() for name in {n for t in own for n in t.aligned})
    metrics = Counter(name for own in people.values() for name in {n for t in own for n in t.metrics})

    def shared(trial: TrialRecord) -> TrialRecord:
        return replace(
            trial,
            aligned={name: values for name, values in trial.aligned.items() if channels[name] >= POOLED},
            metrics={name: value for name, value in trial.metrics.items() if metrics[name] >= POOLED},
        )

    return {person: [shared(trial) for trial in own] for person, own in people.items()}
