"""Works out which of a model's extensions are outdated, and which answers are stale because of them.

A model version never changes. What it learns later is kept in extensions, each a pure function of trials:

    trials -> day effects in trained contexts -> bases for added contexts -> day effects there -> fits

A day effect also reads those of earlier days. Sorting extensions by their `ExtensionKey` therefore puts each
after everything that it reads, so one pass of the `fit` job brings them all up to date. Only dates and ids
are read here, never a trial's arrays.

An answer is stale if it depends on an outdated extension, or on a context whose layout a job is about to
replace. Check staleness before reading the model or the trials. If a job ends between the two reads, a fresh
answer is then marked stale, but a stale answer is never marked fresh.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property, partial
from typing import NamedTuple

from cachetools import LRUCache, cached
from sqlalchemy import ColumnElement, Connection, Integer, bindparam, exists, func, select, true

from app.domains.service import Domain, raise_revisions
from app.jobs.service import ACTIVE
from app.models.service import MODELS, Library
from app.services import Services
from app.storage.database import Record, upsert
from app.storage.tables import (
    Clock,
    Kind,
    Role,
    bases,
    changes,
    contexts,
    domains,
    extension_inputs,
    extensions,
    fits,
    jobs,
    layouts,
    model_trials,
    models,
    participants,
    trials,
)
from app.trials.courses import has_pending_work
from assessment.extension import Stage, Visit, bases_stages, day_of, day_start, witnesses
from assessment.model import Model
from models.sail.conditions import QUORUM

DAY = timedelta(days=1)

IDENTITY = ("model_id", "kind", "moment", "layout_id")
"""The columns that name one row of `extensions`."""

_KEY = extensions.c["kind", "moment", "layout_id"]
_INPUTS = select(*_KEY, extensions.c.reads_until, extension_inputs.c.participant_id).select_from(
    extensions.join(extension_inputs)
)
_COUNTED = trials.join(layouts, (layouts.c.context_id == trials.c.context_id) & trials.c.counts)


class ExtensionKey(NamedTuple):
    """Identifies one extension of a model (a day effect or a build of bases) by kind, time and layout."""

    kind: int
    moment: datetime
    layout_id: int


class Attendance(NamedTuple):
    """The id, participant and time of one trial that counts, without its measurements."""

    id: int
    person: int
    visit: Visit
    is_new: bool  # the trial is not already reflected in the model's frozen weights


def stored_keys(connection: Connection, model_id: int, *conditions: ColumnElement[bool]) -> set[ExtensionKey]:
    query = select(*_KEY).where(extensions.c.model_id == model_id, *conditions)
    return {ExtensionKey(*row) for row in connection.execute(query)}


def users_of(
    connection: Connection, keys: Iterable[ExtensionKey], until: datetime | None = None
) -> dict[int, datetime]:
    """Map each participant who has trials affected by these extensions to the time of the first one."""
    users: dict[int, datetime] = {}
    for _, moment, person in _trials_under(connection, keys):
        if until is None or moment <= until:
            users[person] = min(moment, users.get(person, moment))
    return users


def _trials_under(
    connection: Connection, keys: Iterable[ExtensionKey]
) -> Iterator[tuple[int, datetime, int]]:
    """Yield the layout, time and participant of each trial that these extensions apply to.

    A day effect applies to that day's trials in its context, and bases apply to all trials there.
    """
    by_layout: dict[int, list[ExtensionKey]] = defaultdict(list)
    for key in keys:
        by_layout[key.layout_id].append(key)
    for layout_id, own in by_layout.items():
        query = select(trials.c.recorded_at, trials.c.participant_id).select_from(_COUNTED)
        query = query.where(layouts.c.id == layout_id)
        days, has_bases = {key.moment for key in own}, any(key.kind == Kind.BASES for key in own)
        if not has_bases:
            query = query.where(trials.c.recorded_at >= min(days), trials.c.recorded_at < max(days) + DAY)
        for moment, person in connection.execute(query).all():
            if has_bases or _start_of_day(moment) in days:
                yield layout_id, moment, person


def dependents_of(connection: Connection, model_id: int, keys: Collection[ExtensionKey]) -> set[ExtensionKey]:
    """Return the keys of the stored extensions that were computed directly from any of these extensions."""
    if not keys:
        return set()
    first_in_layout = {key.layout_id: key.moment for key in sorted(keys, key=lambda key: key.moment)[::-1]}
    earliest = min(first_in_layout.values())
    later_days = extensions.c.kind != Kind.BASES, extensions.c.moment > earliest
    found = {
        key
        for key in stored_keys(connection, model_id, extensions.c.layout_id.in_(first_in_layout), *later_days)
        if key.moment > first_in_layout[key.layout_id]
    }
    # Other contexts learn what to expect of a person from that person's trials in trained contexts.
    if users := users_of(connection, (key for key in keys if key.kind == Kind.TRAINED_CONTEXT_DAY)):
        inputs = _INPUTS.where(extensions.c.model_id == model_id, extensions.c.reads_until >= earliest)
        for row in connection.execute(inputs):
            first = users.get(row.participant_id)
            if first and (first <= row.reads_until if row.kind == Kind.BASES else first < row.moment):
                found.add(ExtensionKey(row.kind, row.moment, row.layout_id))
    return found


@dataclass
class Planner:
    """Finds which of one model's day effects and added bases need recomputing, in one database snapshot."""

    connection: Connection
    stored: Record  # its row in `models`
    model: Model

    def outdated(self, until: datetime | None = None) -> set[ExtensionKey]:
        """Return the keys of the extensions that must be recomputed or removed, up to `until` if it is given.

        They are those that an earlier job marked as outdated, and those directly affected by a change to
        someone's trials or drill results, which the `changes` table logs.
        """
        changed = (
            select(changes.c.participant_id, func.min(changes.c.since).label("since"))
            .where(changes.c.model_id == self.stored.id, changes.c.since <= until if until else true())
            .group_by(changes.c.participant_id)
            .subquery()
        )
        keys = stored_keys(self.connection, self.stored.id, extensions.c.outdated)
        readers = (
            _INPUTS.join(changed, changed.c.participant_id == extension_inputs.c.participant_id)
            .join(participants, participants.c.id == extension_inputs.c.participant_id)
            .where(extensions.c.model_id == self.stored.id, extensions.c.reads_until >= changed.c.since)
            .where(extension_inputs.c.revision < participants.c.revision)
        )
        keys |= {ExtensionKey(*row[:3]) for row in self.connection.execute(readers)}

        # A changed trial may also call for a new extension, or make its participant an input of a stored one.
        visited: dict[int, dict[datetime, set[int]]] = defaultdict(lambda: defaultdict(set))
        later = select(layouts.c.id, trials.c.recorded_at, trials.c.participant_id).select_from(_COUNTED)
        later = later.join(changed, changed.c.participant_id == trials.c.participant_id)
        for layout_id, moment, person in self.connection.execute(
            later.where(trials.c.recorded_at >= changed.c.since)
        ):
            visited[layout_id][_start_of_day(moment)].add(person)
        for layout_id, people_by_day in visited.items() if self.model.sail else ():
            keys |= self._outdated_days(layout_id, people_by_day)
        for layout_id in visited.keys() | {key.layout_id for key in keys if key.kind == Kind.BASES}:
            keys |= self._outdated_stages(layout_id)
        return {key for key in keys if until is None or key.moment <= until}

    def without_idle_days(self, keys: set[ExtensionKey]) -> set[ExtensionKey]:
        """Return the extension `keys`, minus days with no stored day effect and too few people for one."""
        with_weights = stored_keys(self.connection, self.stored.id, extensions.c.weights.is_not(None))
        people: dict[tuple[int, datetime], set[int]] = defaultdict(set)
        for layout_id, moment, person in _trials_under(self.connection, keys):
            people[layout_id, _start_of_day(moment)].add(person)
        return {
            key
            for key in keys
            if key.kind == Kind.BASES
            or key in with_weights
            or may_have_effect(self.model, key.layout_id, len(people[key.layout_id, key.moment]))
        }

    def attendance(
        self, layout_id: int, start: datetime | None = None, end: datetime | None = None
    ) -> list[Attendance]:
        """Return the trials in a context from `start` to just before `end`, oldest first."""
        is_known = exists().where(
            model_trials.c.model_id == self.stored.id,
            model_trials.c.role == Role.TRAINED,
            model_trials.c.trial_id == trials.c.id,
        ) | (trials.c.id <= (self.stored.last_absorbed_trial or 0))
        query = (
            select(trials.c.id, participants.c.id, participants.c.name, trials.c.recorded_at, is_known)
            .select_from(_COUNTED.join(participants, participants.c.id == trials.c.participant_id))
            .where(layouts.c.id == layout_id)
            .where(trials.c.recorded_at >= start if start else true())
            .where(trials.c.recorded_at < end if end else true())
            .order_by(trials.c.recorded_at, trials.c.id)
        )
        is_frozen = layout_id in self._frozen_layouts
        return [
            Attendance(trial, person, Visit(name, moment), not (is_frozen and known))
            for trial, person, name, moment, known in self.connection.execute(query)
        ]

    def stages(
        self, layout_id: int, attendance: list[Attendance]
    ) -> dict[ExtensionKey, tuple[Stage, set[int]]]:
        """Return the times at which an added context's bases are built or rebuilt as these trials arrive.

        The result maps each build's extension key to its `Stage`, and to the ids of the participants whose
        trials it uses.
        """
        ids = {trial.visit.participant: trial.person for trial in attendance}
        return {
            ExtensionKey(Kind.BASES, stage.until, layout_id): (
                stage,
                {ids[name] for name in stage.participants},
            )
            for stage in bases_stages(self.model, layout_id, [trial.visit for trial in attendance])
        }

    @cached_property
    def _frozen_layouts(self) -> set[int]:
        return set(self.connection.scalars(select(bases.c.layout_id).filter_by(model_id=self.stored.id)))

    def _outdated_days(self, layout_id: int, changed_people: dict[datetime, set[int]]) -> set[ExtensionKey]:
        first, last = min(changed_people), max(changed_people)
        by_day: dict[datetime, list[Attendance]] = defaultdict(list)
        for trial in self.attendance(layout_id, first, last + DAY):
            by_day[_start_of_day(trial.visit.recorded_at)].append(trial)
        kind = Kind.TRAINED_CONTEXT_DAY if self.model.trained_on(layout_id) else Kind.ADDED_CONTEXT_DAY
        inputs = self._inputs(layout_id, extensions.c.kind == kind, extensions.c.moment.between(first, last))
        return {
            key
            for start in changed_people
            if any(trial.is_new for trial in by_day[start])
            if witnesses_of(by_day[start]) != inputs.get(key := ExtensionKey(kind, start, layout_id))
        }

    def _outdated_stages(self, layout_id: int) -> set[ExtensionKey]:
        if self.model.trained_on(layout_id):
            return set()
        wanted = {
            key: people for key, (_, people) in self.stages(layout_id, self.attendance(layout_id)).items()
        }
        stored = self._inputs(layout_id, extensions.c.kind == Kind.BASES)
        return {key for key in wanted.keys() | stored.keys() if wanted.get(key) != stored.get(key)}

    def _inputs(self, layout_id: int, *conditions: ColumnElement[bool]) -> dict[ExtensionKey, set[int]]:
        query = _INPUTS.where(extensions.c.model_id == self.stored.id, extensions.c.layout_id == layout_id)
        inputs: dict[ExtensionKey, set[int]] = defaultdict(set)
        for *key, _, person in self.connection.execute(query.where(*conditions)):
            inputs[ExtensionKey(*key)].add(person)
        return inputs


def witnesses_of(day: Collection[Attendance]) -> set[int]:
    """Return the ids of the participants from whom a day effect is estimated, given that day's trials."""
    names = witnesses([trial.visit for trial in day])
    return {trial.person for trial in day if trial.visit.participant in names}


def may_have_effect(model: Model, layout_id: int, people: int) -> bool:
    """Return whether a day with this many participants could have a day effect, or inherit an earlier one."""
    return people >= QUORUM or bool(model.spec.conditions and model.day_effects.get(layout_id))


def mark_outdated(connection: Connection, model_id: int, keys: Collection[ExtensionKey]) -> None:
    """Flag these extensions for a `fit` job to recompute. Any stored weights stay in use until it does."""
    if keys:
        insert = upsert(connection, extensions).values(model_id=model_id, outdated=True)
        insert = insert.on_conflict_do_update(index_elements=IDENTITY, set_={"outdated": True})
        connection.execute(insert, [key._asdict() | {"reads_until": key.moment} for key in keys])


def outdate_fits(connection: Connection, domain: Domain, model: Record, people: Collection[int]) -> None:
    """Invalidate these participants' stored fits, because an extension of the model has changed.

    Under the current model they are marked for a refit. Under any other, which no job refits, they are
    deleted.
    """
    if model.version == domain.current_version:
        raise_revisions(connection, people)
    elif rows := [{"person": person} for person in sorted(people)]:
        connection.execute(
            fits.delete().filter_by(model_id=model.id, participant_id=bindparam("person")), rows
        )
        touch = participants.update().filter_by(id=bindparam("person")).values(changed_at=Clock())
        connection.execute(touch, rows)


def _start_of_day(moment: datetime) -> datetime:
    return day_start(day_of(moment))


_CACHED_STATES = 32
_RECHECK_SECONDS = 0.2


def has_outdated_extensions(model_id: ColumnElement[int] | int) -> ColumnElement[bool]:
    """Return the SQL condition that a model's extensions have yet to be checked or computed."""
    return exists().where(changes.c.model_id == model_id) | exists().where(
        extensions.c.model_id == model_id, extensions.c.outdated
    )


def lacks_fresh_fit(model_id: ColumnElement[int] | int) -> ColumnElement[bool]:
    """Return the SQL condition that a row of `participants` has no stored fit from its latest revision."""
    own = fits.c.participant_id == participants.c.id, fits.c.model_id == model_id
    return ~exists().where(*own, fits.c.revision == participants.c.revision).correlate_except(fits)


_HAS_OUTDATED_FITS = exists().where(
    participants.c.domain_id == models.c.domain_id, lacks_fresh_fit(models.c.id)
)
NEEDS_FIT_JOB = exists().where(
    models.c.domain_id == domains.c.id,
    has_outdated_extensions(models.c.id)
    | ((models.c.version == domains.c.current_version) & _HAS_OUTDATED_FITS),
)
"""The SQL condition that a row of `domains` has work left for a `fit` job."""

MAY_BE_STALE = has_outdated_extensions(models.c.id) | exists().where(
    jobs.c.domain_id == domains.c.id,
    jobs.c.state.in_(ACTIVE),
    jobs.c.queue == "train",
    jobs.c.kind.not_in(("train", "evaluate")) | (jobs.c.progress == 0),
)
"""A cheap SQL condition on `domains` and `models` that is false only if no answer can be stale."""

ASKED_VERSION = func.coalesce(bindparam("version", type_=Integer), domains.c.current_version)
_STATE = (
    select(
        domains.c.id.label("domain_id"),
        participants.c.id.label("person"),
        models.c.id.label("model_id"),
        MAY_BE_STALE.label("may_be_stale"),
        models.c.revision,
    )
    .select_from(domains)
    .outerjoin(
        participants, (participants.c.domain_id == domains.c.id) & (participants.c.name == bindparam("who"))
    )
    .outerjoin(models, (models.c.domain_id == domains.c.id) & (models.c.version == ASKED_VERSION))
    .where(domains.c.name == bindparam("domain"))
)


@dataclass(frozen=True)
class Pending:
    """The participants and contexts whose answers could be changed by a domain's pending jobs."""

    people: dict[int, datetime]  # by participant id, the time of their first affected trial
    contexts: set[str]  # the names of contexts whose layout or bases could change, which affects everyone


def pending_extensions(
    connection: Connection, library: Library, model_id: int, until: datetime | None = None
) -> Pending:
    """Return the participants and contexts whose answers, as of `until`, depend on an outdated extension."""
    behind = MODELS.where(models.c.id == model_id, has_outdated_extensions(models.c.id))
    if not (stored := connection.execute(behind).first()):
        return Pending({}, set())
    recorded = select(func.count(), func.max(changes.c.id)).where(changes.c.model_id == model_id)
    state = library, model_id, stored.revision, *connection.execute(recorded).one(), until
    found = _follow_dependencies(state, connection, library, stored, until)
    return Pending(dict(found.people), set(found.contexts))


@cached(LRUCache(_CACHED_STATES), key=lambda state, *_: state, lock=threading.Lock())
def _follow_dependencies(
    state: Hashable, connection: Connection, library: Library, stored: Record, until: datetime | None
) -> Pending:
    """Return the participants and contexts affected by outdated extensions, directly or through others.

    The result is cached under `state`, which identifies the model's revision and its recorded changes.
    """
    planner = Planner(connection, stored, library.model(stored.id, stored.revision))
    reached = frontier = planner.without_idle_days(planner.outdated(until))
    while frontier:
        found = dependents_of(connection, stored.id, frontier) - reached
        frontier = {key for key in found if until is None or key.moment <= until}
        reached = reached | frontier
    rebuilt = {key.layout_id for key in reached if key.kind == Kind.BASES}
    names = connection.scalars(select(contexts.c.name).join(layouts).where(layouts.c.id.in_(rebuilt)))
    return Pending(contexts=set(names), people=users_of(connection, reached, until))


def pending_work(
    connection: Connection,
    library: Library,
    domain_id: int,
    model_id: int | None,
    until: datetime | None = None,
) -> Pending:
    """Return the participants and contexts whose answers, as of `until`, any pending job could change.

    This covers jobs that change a layout and, if `model_id` is given, that model's outdated extensions.
    """
    pending = pending_extensions(connection, library, model_id, until) if model_id else Pending({}, set())
    changing = select(contexts.c.id, contexts.c.name).filter_by(domain_id=domain_id)
    if names := dict(connection.execute(changing.where(has_pending_work(contexts.c.id))).all()):
        pending.contexts.update(names.values())
        first_trials = (
            select(trials.c.participant_id, func.min(trials.c.recorded_at))
            .where(trials.c.context_id.in_(names), trials.c.recorded_at <= until if until else true())
            .group_by(trials.c.participant_id)
        )
        for person, first in connection.execute(first_trials):
            pending.people[person] = min(first, pending.people.get(person, first))
    return pending


async def wait_until_fresh(
    services: Services,
    domain: str,
    participant: str | None,
    version: int | None,
    until: datetime | None = None,
    seconds: float = 0,
    context: str | None = None,
) -> bool:
    """Wait up to `seconds` for jobs that could change an answer, and return True if it is still stale.

    The answer is about `participant`, or about everyone if that is None, and about `context` if one is given.
    Unknown names give False, and are left for the caller's own lookup to report.
    """

    def is_reached(domain_id: int, person: int | None, model_id: int | None) -> bool:
        with services.database.reading() as connection:
            pending = pending_work(connection, services.part(Library), domain_id, model_id, until)
        return (
            bool(pending.people)
            if participant is None
            else person in pending.people or context in pending.contexts
        )

    checked, next_check = None, 0.0
    async for _ in services.polls(seconds):
        row = await services.database.first(_STATE, domain=domain, who=participant or "", version=version)
        if not (row and row.may_be_stale):
            return False
        # The full check takes CPU from the awaited job, so it is rate-limited while the row is unchanged.
        if row != checked or time.monotonic() >= next_check:
            if not await services.compute(partial(is_reached, *row[:3])):
                return False
            checked, next_check = row, time.monotonic() + _RECHECK_SECONDS
    return True
