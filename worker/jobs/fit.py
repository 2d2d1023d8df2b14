"""The `fit` job: brings a domain's extensions (day effects and added bases) and stored fits up to date.

A domain has one such job at a time. It works for about a second, and queues its successor if anything is
left, so that a large backlog holds up neither a new upload nor another domain. It computes extensions first,
and fits nobody whose extensions are still out of date, so a stored answer is never a provisional one.

`app.models.freshness` says which extensions are out of date, and `assessment.extension` computes each from
records. If a recomputed extension is unchanged, nothing that depends on it is recomputed or refitted.

Results are written only if the model's revision is still the one that they were computed from. A worker
whose lease has expired therefore cannot overwrite newer work.
"""

import logging
import time
from bisect import bisect_right
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from math import inf
from typing import Any

from sqlalchemy import Connection, bindparam, select
from sqlalchemy.exc import SQLAlchemyError

from app.domains.service import Domain, find_domain
from app.errors import ProblemError
from app.events.service import record_event
from app.http.messages import render
from app.jobs.service import queue_fit_job
from app.models.freshness import (
    DAY,
    IDENTITY,
    NEEDS_FIT_JOB,
    ExtensionKey,
    Planner,
    dependents_of,
    has_outdated_extensions,
    lacks_fresh_fit,
    mark_outdated,
    may_have_effect,
    outdate_fits,
    pending_extensions,
    witnesses_of,
)
from app.models.service import MODELS
from app.services import SharedCache
from app.skill.references import ListedTrial, record_identity
from app.storage.database import Record, upsert
from app.storage.tables import (
    Kind,
    changes,
    contexts,
    domains,
    drills,
    extension_inputs,
    extensions,
    fits,
    layouts,
    models,
    participants,
    trials,
)
from app.trials.courses import load_contexts
from app.trials.store import load_people, load_trials
from assessment.extension import build_bases, day_effect, day_of, expectation
from assessment.fitting import PAST, fit_many
from assessment.model import INSTANT, Model
from assessment.records import Drill, NotReadyError, Person
from assessment.skill import skill
from models.sail.model import Expectation
from worker.runner import JobAttempt, Store

log = logging.getLogger(__name__)

EXTENDING_SECONDS = 1.0
"""A job starts computing no further extension (day effect or bases) after running for this many seconds."""
FITS_A_JOB = 200
TRANSIENT_FAULTS = (SQLAlchemyError, MemoryError, OSError)
"""Errors after which the job is retried. Any other error would recur, so the item that raised it is skipped.
"""
_CRASHED = "Some stored trials could not be assessed, and were passed over. The worker's log has the cause."


@dataclass(frozen=True)
class _Fitted:
    """One participant's serialised skill answer and fit. Both are None if none of their data is usable."""

    skill: bytes | None = None
    fit: bytes | None = None
    crashed: bool = False


def run(job: JobAttempt) -> Store:
    deadline = time.monotonic() + EXTENDING_SECONDS
    with job.database.reading() as connection:
        current = find_domain(connection, job.row.domain_id).current_version
        versions = select(models.c.id, models.c.version).filter_by(domain_id=job.row.domain_id)
        in_order = connection.execute(
            versions.order_by(models.c.version != current, models.c.id.desc())
        ).all()
    extended, fitted, crashes = 0, 0, 0
    for model_id, version in in_order:
        computed, crashed = _update_extensions(job, model_id, deadline)
        extended, crashes = extended + computed, crashes + crashed
        if version == current:
            results = _refit(job, model_id)
            fitted, crashes = len(results), crashes + sum(result.crashed for result in results)

    def store(connection: Connection, domain: Domain) -> dict[str, Any]:
        # This holds the domain's lock, so a change has either committed or will find that this job has ended.
        if connection.scalar(select(NEEDS_FIT_JOB).where(domains.c.id == domain.id)):
            queue_fit_job(connection, domain.id)
        return {"model": current, "fits": fitted, "extensions": extended}

    if crashes:
        with job.database.writing() as connection:
            store(connection, find_domain(connection, job.row.domain_id, lock=True))
        raise ProblemError(_CRASHED)
    return store


def _refit(job: JobAttempt, model_id: int) -> list[_Fitted]:
    """Refit and store a batch of the participants whose fit is out of date, most recently changed first."""
    with job.database.reading() as connection:
        domain = find_domain(connection, job.row.domain_id)
        stored = connection.execute(MODELS.filter_by(id=model_id)).first()
        if stored is None:
            return []
        waiting = pending_extensions(connection, job.library, model_id).people
        candidates = select(participants.c.id, participants.c.revision).filter_by(domain_id=domain.id)
        candidates = candidates.where(lacks_fresh_fit(model_id))
        rows = connection.execute(
            candidates.order_by(participants.c.changed_at.desc()).limit(FITS_A_JOB + len(waiting))
        )
        revisions = dict(
            [(person, revision) for person, revision in rows if person not in waiting][:FITS_A_JOB]
        )
    if not revisions:
        return []
    fitted = _fit(job, job.library.model(stored.id, stored.revision), list(revisions), domain.spec.window)
    job.progress(1)
    with job.database.writing() as connection:
        find_domain(connection, domain.id, lock=True, shared=True)
        _store_fits(connection, stored, revisions, fitted)
    return list(fitted.values())


def _fit(job: JobAttempt, model: Model, ids: list[int], window: int) -> dict[int, _Fitted]:
    """Fit the participants with these ids. If the batch raises, fit each alone to isolate the fault."""
    try:
        with job.database.reading() as connection:
            people = load_people(connection, participants.c.id.in_(ids), recent=window + PAST)
        return {
            person: _Fitted(render(skill(model, found)), found.to_bytes()) if found else _Fitted()
            for person, found in zip(people, fit_many(model, list(people.values()), window), strict=True)
        }
    except TRANSIENT_FAULTS:
        raise
    except Exception:
        if len(ids) > 1:
            return {key: value for person in ids for key, value in _fit(job, model, [person], window).items()}
        log.exception("fit crashed", extra={"fields": {"job": job.row.id}})
        return {ids[0]: _Fitted(crashed=True)}


def _store_fits(
    connection: Connection, model: Record, revisions: dict[int, int], fitted: dict[int, _Fitted]
) -> None:
    """Store the new fits, and record a `skill.updated` event for each participant whose answer changed.

    A fit is discarded if the model or the participant's data has changed since it was computed.
    """
    unchanged = select(models.c.id).filter_by(id=model.id, revision=model.revision)
    if connection.scalar(unchanged.with_for_update(key_share=True)) is None:
        return
    of_model = (fits.c.participant_id == participants.c.id) & (fits.c.model_id == model.id)
    held = select(participants.c.id, participants.c.revision, fits.c.skill).outerjoin(fits, of_model)
    rows = []
    for person, revision, answer in connection.execute(held.where(participants.c.id.in_(fitted))).all():
        if revision == revisions[person]:
            new = fitted[person]
            rows.append({"participant_id": person, "revision": revision, "skill": new.skill, "fit": new.fit})
            if new.skill != answer:
                record_event(connection, "skill.updated", model.domain_id, person, model=model.version)
    if rows:
        insert = upsert(connection, fits).values(model_id=model.id)
        replaced = {name: insert.excluded[name] for name in ("revision", "skill", "fit")}
        connection.execute(insert.on_conflict_do_update(index_elements=fits.primary_key, set_=replaced), rows)


# Extensions

_IDS_PER_QUERY = 5000
_TRIALS_BEFORE = (
    select(trials.c.id, trials.c.recorded_at)
    .filter_by(participant_id=bindparam("person"), counts=True)
    .where(trials.c.context_id.in_(bindparam("contexts", expanding=True)))
    .where(trials.c.recorded_at < bindparam("before"))
    .order_by(trials.c.recorded_at.desc(), trials.c.id.desc())
)
_LAST_TRIALS_BEFORE = _TRIALS_BEFORE.limit(bindparam("count"))
_VERSIONS = (
    select(trials.c.id, trials.c.changed_at, layouts.c.id)
    .join_from(trials, layouts, layouts.c.context_id == trials.c.context_id)
    .where(trials.c.id.in_(bindparam("ids", expanding=True)))
)

# These caches help on a track day, when each new lap recomputes the day effect from the same earlier trials.
_records = SharedCache[ListedTrial](128 * 2**20, lambda trial: sum(a.nbytes for a in trial.aligned.values()))
_expectations = SharedCache[Expectation](1024)


@dataclass
class _Extension:
    reads_until: datetime
    revisions: dict[int, int] = field(default_factory=dict)  # by id, of the participants whose data it uses
    weights: bytes | None = None


_Computation = Callable[[], bytes | None]


def _update_extensions(job: JobAttempt, model_id: int, deadline: float) -> tuple[int, int]:
    """Compute outdated extensions until the deadline, and return how many were computed and how many crashed.

    At least one is computed, so that every job makes progress. The rest are left marked for the next job.
    """
    with job.database.reading() as connection:
        behind = MODELS.where(models.c.id == model_id, has_outdated_extensions(models.c.id))
        if not (stored := connection.execute(behind).first()):
            return 0, 0
        update = _ExtensionUpdate(job, connection, stored)
    while update.outdated and (not update.computed or time.monotonic() < deadline):
        job.progress(0)
        update.compute_next()
    with job.database.writing() as connection:
        update.store(connection)
    return len(update.computed), update.crashes


class _ExtensionUpdate:
    """Holds one model's outdated extensions in memory while a job recomputes them, and then stores them."""

    def __init__(self, job: JobAttempt, connection: Connection, stored: Record) -> None:
        self._job, self._stored = job, stored
        self._model = job.library.model(stored.id, stored.revision)  # with what has been computed so far
        self._change_ids = connection.scalars(select(changes.c.id).filter_by(model_id=stored.id)).all()
        self._context_ids = _context_ids(connection, stored.domain_id)
        self._changed: dict[ExtensionKey, Callable[[datetime], bool]] = {}
        self.outdated = Planner(connection, stored, self._model).outdated()
        self.computed: dict[ExtensionKey, _Extension | None] = {}  # None for one that is to be removed
        self.crashes = 0

    def compute_next(self) -> None:
        """Recompute the first outdated extension. If its value changed, mark its dependents as outdated."""
        key = min(self.outdated)
        self.outdated.remove(key)
        self.computed[key] = weights = previous = None
        try:
            with self._job.database.reading() as connection:
                previous = connection.scalar(select(extensions.c.weights).filter_by(**self._identity(key)))
                prepare = self._prepare_bases if key.kind == Kind.BASES else self._prepare_day
                compute = prepare(Planner(connection, self._stored, self._model), key)
            with suppress(NotReadyError):
                weights = compute() if compute else None
        except TRANSIENT_FAULTS:
            raise
        except Exception:
            log.exception("extension crashed", extra={"fields": {"job": self._job.row.id}})
            self.crashes += 1
        if extension := self.computed[key]:
            extension.weights = weights
        if weights == previous:
            return
        before = self._model
        self._model = before.extended(weights) if weights else _without(before, key)
        self._changed[key] = _affected_times(before, self._model, key)
        with self._job.database.reading() as connection:
            self.outdated |= dependents_of(connection, self._stored.id, [key])

    def _prepare_day(self, planner: Planner, key: ExtensionKey) -> _Computation | None:
        """Load the trials that one day effect is estimated from, and return a function that computes it.

        The participants who are used are noted, to be stored with the result. Return None if the day has no
        new trial, or too few participants to have an effect.
        """
        connection, end = planner.connection, key.moment + DAY
        attendance = planner.attendance(key.layout_id, key.moment, end)
        if not any(trial.is_new for trial in attendance):
            return None
        witnesses = witnesses_of(attendance)
        self._note_inputs(connection, key, witnesses, end - INSTANT)
        if not may_have_effect(self._model, key.layout_id, len(witnesses)):
            return None
        before = self._model.as_of(key.moment - INSTANT)
        comparable = [
            context_id
            for layout_id, context_id in self._context_ids.items()
            if layout_id == key.layout_id
            or (before.trained_on(layout_id) and before.group(layout_id) == before.group(key.layout_id))
        ]
        past = {"contexts": comparable, "before": key.moment, "count": self._model.spec.window + PAST}
        wanted = {
            who: set(connection.scalars(_LAST_TRIALS_BEFORE, past | {"person": who})) for who in witnesses
        }
        for trial in attendance:
            if trial.person in witnesses:
                wanted[trial.person].add(trial.id)
        people = _load_people(connection, wanted)
        return partial(
            day_effect, self._model, key.layout_id, day_of(key.moment), people, _cached_expectation
        )

    def _prepare_bases(self, planner: Planner, key: ExtensionKey) -> _Computation | None:
        """Return a function that computes the bases of a context that the model was not trained on.

        The bases are rebuilt as trials arrive, and this loads the trials for one such build. The participants
        who are used are noted, to be stored with the result. Return None if the context's trials have changed
        so that there is no longer a build at that time.
        """
        connection, window = planner.connection, self._model.spec.window
        attendance = planner.attendance(key.layout_id, end=key.moment + INSTANT)
        if not (found := planner.stages(key.layout_id, attendance).get(key)):
            return None
        stage, founders = found
        self._note_inputs(connection, key, founders, stage.reads_until)
        trained = [context for layout, context in self._context_ids.items() if self._model.trained_on(layout)]
        past = {"contexts": trained, "before": stage.reads_until + INSTANT}
        wanted = {}
        for person in founders:
            here = [trial for trial in attendance if trial.person == person][:window]
            elsewhere = connection.execute(_TRIALS_BEFORE, past | {"person": person}).all()[::-1]
            times = [trial.recorded_at for trial in elsewhere]
            wanted[person] = {trial.id for trial in here}
            # Add the latest trials in trained contexts, as of each trial here and as of the cut-off.
            for moment in {stage.reads_until, *(trial.visit.recorded_at for trial in here)}:
                wanted[person] |= {trial.id for trial in elsewhere[: bisect_right(times, moment)][-window:]}
        people = _load_people(connection, wanted)
        known = {context.key: context for context in load_contexts(connection, self._stored.domain_id)}
        return partial(build_bases, self._model, known[key.layout_id], people, list(known.values()), stage)

    def _note_inputs(
        self, connection: Connection, key: ExtensionKey, people: set[int], reads_until: datetime
    ) -> None:
        read = select(participants.c.id, participants.c.revision).where(participants.c.id.in_(people))
        self.computed[key] = _Extension(reads_until, dict(connection.execute(read).all()))

    def store(self, connection: Connection) -> None:
        """Store all computed extensions, or none if another job, an erasure or a new layout intervened."""
        domain = find_domain(connection, self._stored.domain_id, lock=True, shared=True)
        if not self._context_ids.keys() <= _context_ids(connection, domain.id).keys():
            return
        revision = self._stored.revision + 1
        unchanged = models.update().filter_by(id=self._stored.id, revision=self._stored.revision)
        if not connection.execute(unchanged.values(revision=revision)).rowcount:
            return
        if self._change_ids:
            seen = changes.delete().filter_by(id=bindparam("change"))
            connection.execute(seen, [{"change": change} for change in self._change_ids])
        for key, extension in self.computed.items():
            if extension is None:
                connection.execute(extensions.delete().filter_by(**self._identity(key)))
                continue
            values = {"reads_until": extension.reads_until, "outdated": False}
            if key in self._changed:
                values |= {"weights": extension.weights, "revision": revision}
            insert = upsert(connection, extensions).values(self._identity(key) | values)
            insert = insert.on_conflict_do_update(index_elements=IDENTITY, set_=values)
            row = connection.execute(insert.returning(extensions.c.id)).scalar_one()
            connection.execute(extension_inputs.delete().filter_by(extension_id=row))
            inputs = [{"participant_id": who, "revision": read} for who, read in extension.revisions.items()]
            connection.execute(extension_inputs.insert().values(extension_id=row), inputs)
        mark_outdated(connection, self._stored.id, self.outdated)
        planner = Planner(connection, self._stored, self._model)
        affected = set()
        for key, differs in self._changed.items():
            day = () if key.kind == Kind.BASES else (key.moment, key.moment + DAY)
            attendance = planner.attendance(key.layout_id, *day)
            affected |= {trial.person for trial in attendance if differs(trial.visit.recorded_at)}
        outdate_fits(connection, domain, self._stored, affected)

    def _identity(self, key: ExtensionKey) -> dict[str, object]:
        return {"model_id": self._stored.id, **key._asdict()}


def _load_people(connection: Connection, trial_ids: dict[int, set[int]]) -> list[Person]:
    """Return these participants with the given trials of each, and all their drill results."""
    wanted = [trial for own in trial_ids.values() for trial in own]
    records: dict[int, ListedTrial] = {}
    for start in range(0, len(wanted), _IDS_PER_QUERY):
        rows = connection.execute(_VERSIONS, {"ids": wanted[start : start + _IDS_PER_QUERY]})
        keys = {row[0]: tuple(row) for row in rows}
        records |= {trial: found for trial, key in keys.items() if (found := _records.find(key))}
        for _, record in load_trials(connection, trials.c.id.in_(keys.keys() - records.keys())):
            key = keys[record.id]
            records[record.id] = _records.keep(key, ListedTrial(**vars(record), changed_at=key[1]))
    named = select(participants.c.id, participants.c.name).where(participants.c.id.in_(trial_ids))
    people = {}
    for person, name in connection.execute(named):
        own = (records[trial] for trial in trial_ids[person])
        people[person] = Person(name, sorted(own, key=lambda trial: (trial.recorded_at, trial.id)))
    results = select(drills).where(drills.c.participant_id.in_(trial_ids))
    for row in connection.execute(results.order_by(drills.c.measured_at, drills.c.id)):
        people[row.participant_id].drills.append(Drill(row.measured_at, row.results))
    return list(people.values())


def _cached_expectation(model: Model, layout_id: int, person: Person) -> Expectation:
    key = model.identity, layout_id, record_identity(person)
    return _expectations.get(key, partial(expectation, model, layout_id, person))


def _affected_times(before: Model, after: Model, key: ExtensionKey) -> Callable[[datetime], bool]:
    """Return a predicate on a trial's time that says whether the changed extension affects that trial.

    Changed bases affect every trial. A day effect is a sequence of estimates, each for a part of the day. New
    trials mostly leave the earlier estimates unchanged, so on a crowded day few participants need a refit.
    """
    if key.kind == Kind.BASES:
        return lambda _: True

    def estimates(model: Model) -> list[tuple[float, float, int, tuple[float, bytes]]]:
        effect = model.day_effects.get(key.layout_id, {}).get(day_of(key.moment))
        return [
            (start, end, condition, (shift.variance, shift.values.numpy().tobytes()))
            for _, start, end, condition, shift in (effect.latest_first[::-1] if effect else [])
        ]

    def in_force(rows: list[tuple[float, float, int, tuple[float, bytes]]], days: float) -> object:
        """Return the estimates that apply at the time `days`.

        An infinite start marks the lasting effect of a declared condition, which applies at any time.
        """
        return {
            (condition, start == inf): shift
            for start, end, condition, shift in rows
            if start == inf or start <= days <= end
        }

    old, new = estimates(before), estimates(after)
    return lambda moment: (
        in_force(old, days := moment.timestamp() / DAY.total_seconds()) != in_force(new, days)
    )


def _without(model: Model, key: ExtensionKey) -> Model:
    """Return a copy of the model with the extension `key` removed."""
    if key.kind == Kind.BASES:
        stage = key.layout_id, key.moment.timestamp()
        return replace(
            model, stages={other: bases for other, bases in model.stages.items() if other != stage}
        )
    effects = {layout_id: dict(days) for layout_id, days in model.day_effects.items()}
    effects.get(key.layout_id, {}).pop(day_of(key.moment), None)
    return replace(model, day_effects={layout_id: days for layout_id, days in effects.items() if days})


def _context_ids(connection: Connection, domain_id: int) -> dict[int, int]:
    """Return the id of each of the domain's contexts, by the id of its layout."""
    query = select(layouts.c.id, contexts.c.id).join_from(layouts, contexts)
    return dict(connection.execute(query.where(contexts.c.domain_id == domain_id)).all())
