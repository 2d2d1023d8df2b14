"""Reads the trials that a participant can be compared with, for the debrief and the trial comparison.

Trials are first listed without their channels. `assessment.reference` chooses among them, and
`with_channels` then reads the channels of the chosen ones alone. Those are cached, because everyone in a
context is compared with the same few experts.
"""

from collections import defaultdict
from collections.abc import Hashable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, bindparam, exists, select, true

from app.domains.service import Domain, find_domain, find_participant
from app.errors import ConflictError, NotFoundError, OutdatedError
from app.http.access import Caller, may_see_mean_of
from app.models.service import Library
from app.services import Services, SharedCache
from app.skill.schemas import ComparisonQuery
from app.storage.arrays import unpack_channels
from app.storage.database import Record
from app.storage.tables import (
    Role,
    contexts,
    drills,
    expert_pools,
    layouts,
    model_trials,
    models,
    participants,
    pooled_trials,
    trials,
)
from app.trials.store import TRIALS, most_recent
from assessment.change import first_day_end
from assessment.records import Drill, NotReadyError, Person, TrialRecord
from assessment.reference import (
    DRAWN,
    ExpertPool,
    Others,
    People,
    SyntheticExpert,
    Trials,
    alike,
    all_trials,
    best_of,
    choose_pool,
    is_timed,
    named_conditions,
    pooled_expert,
    typical,
)
from assessment.skill import expert_trial
from sports.signals import Channels
from sports.spec import DURATION, TIME, Conditions

COHORT_TRIALS = 1000
"""The best participants of a context are chosen from only this many of its most recently uploaded trials."""
_CACHED_BYTES = 64 * 2**20
_END_OF_TIME = datetime(9999, 1, 1, tzinfo=UTC)

CONTEXTS = select(
    contexts.c.name, contexts.c.id, layouts.c.id.label("layout_id"), layouts.c.revision
).join_from(contexts, layouts, layouts.c.context_id == contexts.c.id)
LISTED = (
    select(*trials.c["id", "participant_id", "recorded_at", "metrics", "conditions", "changed_at"])
    .where(trials.c.counts, trials.c.context_id == bindparam("context"))
    .where(trials.c.recorded_at <= bindparam("until"))
    .order_by(trials.c.id.desc())
)
_ALIGNED = select(trials.c.id, trials.c.aligned).where(trials.c.id.in_(bindparam("ids", expanding=True)))
_EXPERT_TRIALS = select(model_trials.c.trial_id).filter_by(role=Role.EXPERT)
_OWN = LISTED.where(trials.c.participant_id == bindparam("person"))
_COHORT = LISTED.limit(COHORT_TRIALS)
_OTHERS = _COHORT.where(trials.c.participant_id != bindparam("person"))
_OTHER_EXPERTS = _OTHERS.where(trials.c.id.in_(_EXPERT_TRIALS.filter_by(model_id=bindparam("model"))))
_UP_TO = (trials.c.participant_id == bindparam("person")) & (trials.c.recorded_at <= bindparam("until"))
_RECENT = (
    select(trials.c.id, layouts.c.id, *trials.c["recorded_at", "metrics", "conditions", "changed_at"])
    .join_from(trials, layouts, layouts.c.context_id == trials.c.context_id)
    .where(most_recent(_UP_TO & trials.c.counts, bindparam("count")))
    .order_by(trials.c.recorded_at, trials.c.id)
)
_DRILLS = (
    select(drills.c.measured_at, drills.c.results)
    .where(drills.c.participant_id == bindparam("person"), drills.c.measured_at <= bindparam("until"))
    .order_by(drills.c.measured_at, drills.c.id)
)
_SAW_LATER_TRIALS = exists().where(
    model_trials.c.model_id == models.c.id,
    model_trials.c.role == Role.TRAINED,
    model_trials.c.trial_id == trials.c.id,
    trials.c.recorded_at > bindparam("until"),
)
_MODELS = (
    select(
        models.c.id,
        models.c.revision,
        models.c.version,
        _EXPERT_TRIALS.filter_by(model_id=models.c.id).exists().label("has_experts"),
    )
    .where(models.c.domain_id == bindparam("domain"), models.c.version <= bindparam("version"))
    .order_by(models.c.version.desc())
    .limit(1)
)
_MODELS_AS_OF = _MODELS.where(~_SAW_LATER_TRIALS)
_POOLED = (
    select(
        expert_pools.c.id.label("pool"),
        expert_pools.c.conditions.label("pool_conditions"),
        *expert_pools.c["size", "newest_trial"],
        *pooled_trials.c["participant_id", "metrics"],
        *trials.c["id", "recorded_at", "conditions", "changed_at"],
    )
    .select_from(expert_pools.join(pooled_trials).join(trials))
    .where(
        expert_pools.c.context_id == bindparam("context"),
        trials.c.counts,
        trials.c.context_id == expert_pools.c.context_id,
        trials.c.participant_id == pooled_trials.c.participant_id,
    )
    .order_by(expert_pools.c.id, trials.c.id)
)
_SPENT = select(pooled_trials.c.trial_id).join(trials).where(trials.c.context_id == bindparam("context"))


def recorded_by(until: datetime | None) -> ColumnElement[bool]:
    """Return the filter for the trials that were recorded no later than `until`."""
    return trials.c.recorded_at <= until if until else true()


@dataclass(frozen=True)
class ListedTrial(TrialRecord):
    """A trial from the database. Every write sets `changed_at`, so that and `id` identify its contents."""

    changed_at: float = field(kw_only=True)


def list_trials(
    connection: Connection,
    query: Select[*tuple[Any, ...]],
    context: int,
    until: datetime | None = None,
    **values: int,
) -> People:
    """Run a query for one context's trials, and return them without channels, by participant, oldest first.

    `query` is the SELECT statement `LISTED`, with any further filters.
    """
    people = defaultdict(list)
    rows = connection.execute(query, {"context": context, "until": until or _END_OF_TIME, **values})
    for key, person, moment, metrics, conditions, changed_at in rows.all():
        people[person].append(ListedTrial(key, 0, moment, {}, metrics, conditions, changed_at=changed_at))
    return {person: sorted(own, key=lambda t: (t.recorded_at, t.id)) for person, own in people.items()}


def list_own(connection: Connection, context: int, person: int, until: datetime | None = None) -> Trials:
    """Return one participant's trials that count in a context, without their channels, oldest first."""
    return list_trials(connection, _OWN, context, until, person=person).get(person, [])


def first_day_field(services: Services, until: datetime, layout: int) -> People:
    """Return the trials up to `until` of the people who were in a layout's context on its first day.

    At most `COHORT_TRIALS` trials are read from that day, and as many from later days, the earliest first.
    """
    earliest = LISTED.order_by(None).order_by(trials.c.recorded_at, trials.c.id).limit(COHORT_TRIALS)
    with services.database.reading() as connection:
        context = connection.scalar(select(layouts.c.context_id).filter_by(id=layout))
        if context is None or not (opening := list_trials(connection, earliest, context, until)):
            return {}
        end = first_day_end(opening)
        there = {
            p: early for p, own in opening.items() if (early := [t for t in own if t.recorded_at <= end])
        }
        returns = earliest.where(trials.c.recorded_at > end, trials.c.participant_id.in_(there))
        later = list_trials(connection, returns, context, until)
    return {person: [*early, *later.get(person, ())] for person, early in there.items()}


def identity(trial: TrialRecord) -> Hashable:
    """Return a cache key that two trials share only if all their contents are the same."""
    if isinstance(trial, ListedTrial):
        return trial.id, trial.changed_at
    channels = tuple((name, values.tobytes()) for name, values in trial.aligned.items())
    return trial.id, trial.recorded_at, repr((trial.metrics, trial.conditions)), channels


def record_identity(person: Person) -> Hashable:
    """Return a cache key that two participants' records share only if their trials and drills are equal."""
    return tuple((trial.context, identity(trial)) for trial in person.trials), repr(person.drills)


class LoadedChannels(SharedCache[Channels]):
    """One process's cache of trials' aligned channels, by `identity`."""

    def __init__(self) -> None:
        super().__init__(_CACHED_BYTES, lambda channels: sum(each.nbytes for each in channels.values()))


def with_channels(services: Services, listed: Trials, snapshot: Connection | None = None) -> Trials:
    """Return the trials with their channels, which are read-only. Those not cached are read in one query."""
    cache = services.part(LoadedChannels)
    keys = {trial.id: identity(trial) for trial in listed if not trial.aligned}
    found = {trial: channels for trial, key in keys.items() if (channels := cache.find(key))}
    if missing := keys.keys() - found.keys():
        with nullcontext(snapshot) if snapshot else services.database.reading() as connection:
            rows = connection.execute(_ALIGNED, {"ids": list(missing)}).all()
        if len(rows) < len(missing):
            raise OutdatedError("A trial has just been deleted: ask again.")
        for trial, aligned in rows:
            channels = unpack_channels(aligned)
            for values in channels.values():
                values.setflags(write=False)
            found[trial] = cache.keep(keys[trial], channels)
    return [trial if trial.aligned else replace(trial, aligned=found[trial.id]) for trial in listed]


def recent_record(
    services: Services, connection: Connection, person: int, until: datetime | None, count: int
) -> Person:
    """Load a participant's drill results and last `count` trials in each context, as a nameless `Person`."""
    wanted = {"person": person, "until": until or _END_OF_TIME, "count": count}
    listed = [
        ListedTrial(key, layout_id, moment, {}, metrics, conditions, changed_at=changed_at)
        for key, layout_id, moment, metrics, conditions, changed_at in connection.execute(_RECENT, wanted)
    ]
    results = [Drill(*row) for row in connection.execute(_DRILLS, wanted)]
    return Person("", list(with_channels(services, listed, connection)), results)


@dataclass(frozen=True)
class Peers:
    """Finds the other participants that one participant can be compared with, within the caller's access."""

    services: Services
    domain: Domain
    person: int
    version: int | None  # of the model whose experts are wanted
    own: frozenset[int] | None  # the participants whom the caller's key is limited to
    _naming: dict[datetime | None, Record | None] = field(default_factory=dict)

    def at(self, connection: Connection, context: Record, like: Trials, until: datetime | None) -> Others:
        """Return the other people's trials from which a reference for the trials `like` can be chosen.

        Nothing recorded after `until` is used. `context` is a database row with the context's name, id and
        layout id. For a personal key, the expert can only be a synthetic trial.
        """
        spec, model = self.domain.spec, self.naming_model(connection, until)
        listed = partial(list_trials, connection, context=context.id, until=until, person=self.person)
        # A model that was trained on another server came without its experts' trials.
        drawn = (
            partial(self._predicted_expert, model, context, until)
            if model and not model.has_experts
            else None
        )
        if self.own is not None:
            rated = {} if is_timed(spec) else listed(_OTHERS)
            measured = [
                p for p, own in rated.items() if any(spec.performance.metric in t.metrics for t in own)
            ]
            pooled = partial(self._pooled, self.own, context.id, until)
            return Others(
                cohort=rated if may_see_mean_of(self.own, measured) else {},
                synthetic=lambda trial: pooled(trial) or (drawn(trial) if drawn else None),
                private=True,
            )
        named = listed(_OTHER_EXPERTS, model=model.id) if model else {}
        theirs = all_trials(named)
        kinds = {str(named_conditions(spec, trial.conditions)): trial for trial in like}.values()
        enough = is_timed(spec) and all(alike(spec, theirs, trial) for trial in kinds)
        return Others({} if enough else listed(_OTHERS), named, drawn)

    def naming_model(self, connection: Connection, until: datetime | None) -> Record | None:
        """Return the database row of the model version whose experts serve as the reference, or None.

        A version that was trained on trials after `until` chose its experts with hindsight, so it is skipped.
        """
        if self.version is None:
            return None
        if until not in self._naming:
            wanted = {"domain": self.domain.id, "version": self.version, "until": until}
            self._naming[until] = connection.execute(_MODELS_AS_OF if until else _MODELS, wanted).first()
        return self._naming[until]

    def _predicted_expert(
        self, stored: Record, context: Record, until: datetime | None, like: TrialRecord
    ) -> SyntheticExpert | None:
        """Return a model's predicted expert trial in the conditions of `like`, or None if it has none."""
        library, spec = self.services.part(Library), self.domain.spec
        model = library.model(stored.id, stored.revision).as_of(until)
        if self.own is not None and not model.trained_on(context.layout_id):
            return None  # bases that were added on this server hold local people's trials
        conditions = {name: value for name, value in like.conditions.items() if name in model.spec.conditions}
        try:
            channels = expert_trial(model, library.context(context.layout_id, context.revision), conditions)
        except NotReadyError:
            return None
        metrics = {DURATION: float(channels[TIME][-1])} if TIME in channels else {}
        if spec.peak_of in channels:
            metrics[spec.performance.metric] = float(channels[spec.peak_of].max())
        note = "The expert is drawn by a model that was trained elsewhere, and is smoother than a real trial."
        return SyntheticExpert(
            TrialRecord(DRAWN, 0, like.recorded_at, channels, metrics, like.conditions), 1, note
        )

    def _pooled(
        self, own: frozenset[int], context: int, until: datetime | None, like: TrialRecord
    ) -> SyntheticExpert | None:
        """Return a synthetic expert for a personal key: the mean trial of the best pool that it may see.

        A newly formed pool is stored first. The result is None if no pool has enough other participants.
        """
        database, spec = self.services.database, self.domain.spec
        conditions = named_conditions(spec, like.conditions)

        def best_pool(connection: Connection) -> ExpertPool | None:
            pools = _intact_pools(connection, self.domain, context, conditions, until)
            cohort = list_trials(connection, _COHORT, context, until)
            spent = set(connection.scalars(_SPENT, {"context": context}))
            return choose_pool(spec, cohort, pools, spent, like, own)

        with database.reading() as connection:
            pool = best_pool(connection)
        if pool and not pool.recorded:
            with database.writing() as connection:
                find_domain(connection, self.domain.id, lock=True)  # another request may be choosing too
                if (pool := best_pool(connection)) and not pool.recorded:
                    _record_pool(connection, context, conditions, pool)
        if pool is None:
            return None
        others = {
            person: with_channels(self.services, theirs) for person, theirs in pool.without(own).items()
        }
        return pooled_expert(spec, others, like)


def _intact_pools(
    connection: Connection, domain: Domain, context: int, conditions: Conditions, until: datetime | None
) -> list[ExpertPool]:
    """Return the stored expert pools for these conditions that still have all of their trials.

    A pool that has lost a trial is never used again, because the change in its mean would reveal that trial.
    """
    by_pool = defaultdict(list)
    for row in connection.execute(_POOLED.where(recorded_by(until)), {"context": context}):
        both = (named_conditions(domain.spec, each) for each in (row.conditions, row.pool_conditions))
        if all(each == conditions for each in both):
            by_pool[row.pool].append(row)
    pools = []
    for rows in (rows for rows in by_pool.values() if len(rows) == rows[0].size):
        people = defaultdict(list)
        for row in rows:
            trial = ListedTrial(row.id, 0, row.recorded_at, {}, row.metrics, changed_at=row.changed_at)
            people[row.participant_id].append(trial)
        pools.append(ExpertPool(people, rows[0].newest_trial, recorded=True))
    return pools


def _record_pool(connection: Connection, context: int, conditions: Conditions, pool: ExpertPool) -> None:
    described = {
        "conditions": conditions,
        "size": len(all_trials(pool.people)),
        "newest_trial": pool.newest_trial,
    }
    insert = expert_pools.insert().values(context_id=context, **described)
    pool_id = connection.execute(insert.returning(expert_pools.c.id)).scalar_one()
    members = [
        {"trial_id": trial.id, "expert_pool_id": pool_id, "participant_id": person, "metrics": trial.metrics}
        for person, theirs in pool.people.items()
        for trial in theirs
    ]
    connection.execute(pooled_trials.insert(), members)


# The reference for one trial


def whole_trial(trial: Record) -> TrialRecord:
    """Convert a trial's row to a record without channels. Raise `ConflictError` for a partial trial."""
    if not trial.restorable:
        raise ConflictError(f"Trial {trial.id} is not whole, so it cannot be compared. {trial.reason}")
    return ListedTrial(
        trial.id, 0, trial.recorded_at, {}, trial.metrics, trial.conditions, changed_at=trial.changed_at
    )


def personal_reference(
    connection: Connection, domain: Domain, row: Record, trial: TrialRecord, query: ComparisonQuery
) -> Trials:
    """Return the reference for a trial from one person: their best other trial, or recent typical ones.

    That person is the trial's own participant, unless the query names an `other`.
    """
    spec, whose = domain.spec, row.participant_id
    if query.other:
        _, whose = find_participant(connection, domain.name, query.other)
    listed = [each for each in list_own(connection, row.context_id, whose, query.until) if each.id != row.id]
    if query.against != "best" and listed:
        return typical(spec, listed, trial, spec.window)
    if best := best_of(spec, alike(spec, listed, trial) or listed):
        return [best]
    lacking = f" with a {spec.performance.metric}" if listed else ""
    remedy = " by then: give a later `until`" if query.until else ": upload one"
    raise ConflictError(
        f"{query.other or row.participant} has no other trial{lacking} in {row.context}{remedy}."
    )


def find_visible(connection: Connection, caller: Caller, beside: Record, key: int) -> Record:
    """Return the trial with id `key`, if it is in the same context as `beside` and the caller may see it.

    Otherwise raise `NotFoundError`, with one message for every cause so that a hidden trial is not revealed.
    """
    there = TRIALS.where(trials.c.id == key, trials.c.context_id == beside.context_id)
    if found := connection.execute(there.where(caller.sees_participant(participants.c.name))).first():
        return found
    raise NotFoundError(f"There is no trial {key} in {beside.context}: choose one from there.")
