"""Learn, beside the frozen models, bases for new contexts and what trials have met since training."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any
from weakref import WeakKeyDictionary

from sqlalchemy import Connection, func, select

from app.contexts.store import load_contexts
from app.domains.revisions import trials_changed
from app.domains.store import Domain, find_domain
from app.jobs.bases import MISSING_BASES, since_training
from app.models.library import Library
from app.models.store import record_roles
from app.storage.tables.cohort import contexts, layouts, participants, trials
from app.storage.tables.models import Role, bases, model_trials, models
from app.trials.records import load_people, load_trials
from assessment.errors import NotReadyError
from assessment.extension import build_bases
from assessment.model import Model
from assessment.records import Person
from worker.attempt import Attempt, Store
from worker.pause import wait_for_pause

MAX_TRIALS = 2000
"""The latest in one context that are looked at. What was learned from earlier ones is kept."""

_SEEN: WeakKeyDictionary[Library, dict[tuple[int, int], tuple[int, ...]]] = WeakKeyDictionary()
"""By model and layout, a digest of the trials that were last found to bring nothing new."""


@dataclass(frozen=True)
class _Learned:
    model_id: int
    key: int
    weights: bytes
    owners: dict[int, int]  # of the trials that were looked at
    has_bases: bool


def run(job: Attempt) -> Store:
    wait_for_pause(job)
    domain_id, seen = job.row.domain_id, _SEEN.setdefault(job.library, {})
    with job.database.reading() as connection:
        contexts_by_key = {context.key: context for context in load_contexts(connection, domain_id)}
        versions = {row.id: row for row in connection.execute(_VERSIONS.filter_by(domain_id=domain_id))}
        current = find_domain(connection, domain_id).current_version
        digests = {
            (row.id, key): digest
            for row in versions.values()
            if row.version == current
            for key, digest in _digests(connection, domain_id, row.id).items()
        }
        missing = set(map(tuple, connection.execute(MISSING_BASES, {"domain": domain_id})))
    wanted = sorted(missing | {pair for pair, digest in digests.items() if seen.get(pair) != digest})
    learned: list[_Learned] = []
    loaded: dict[int, Model] = {}
    for done, (model_id, key) in enumerate(wanted):
        job.progress(done / len(wanted))
        model = loaded.get(model_id) or job.library.model(model_id, versions[model_id].revision)
        if key not in contexts_by_key or not (
            model.situated or (model.extensible and (model_id, key) in missing)
        ):
            continue
        with job.database.reading() as connection:
            people, _ = _visitors(connection, key, model.spec.window)
        try:
            weights = build_bases(
                model, contexts_by_key[key], list(people.values()), list(contexts_by_key.values())
            )
        except NotReadyError:
            continue
        if model.extended(weights).additions != model.additions:
            owners = {t.id: who for who, person in people.items() for t in person.trials if t.context == key}
            loaded = {model_id: model.extended(weights)}
            learned.append(_Learned(model_id, key, weights, owners, key in loaded[model_id].additions))
        elif (model_id, key) in digests:
            seen[model_id, key] = digests[model_id, key]

    def store(connection: Connection, domain: Domain) -> dict[str, Any]:
        kept = [part for part in learned if _stored(connection, domain, part)]
        trials_changed(connection, domain, {who for part in kept for who in _affected(connection, part)})
        return {"contexts": sorted({contexts_by_key[part.key].name for part in kept})}

    return store


_VERSIONS = select(*models.c["id", "version", "revision"])


def _digests(connection: Connection, domain_id: int, model_id: int) -> dict[int, tuple[int, ...]]:
    """By layout. Any change to a person's trials raises their revision."""
    query = (
        select(layouts.c.id, func.count(), func.sum(trials.c.id), func.sum(participants.c.revision))
        .join_from(trials, participants, participants.c.id == trials.c.participant_id)
        .join(layouts, layouts.c.context_id == trials.c.context_id)
        .where(participants.c.domain_id == domain_id, since_training(model_id))
        .group_by(layouts.c.id)
    )
    return {key: tuple(digest) for key, *digest in connection.execute(query)}


def _here(key: int) -> Any:
    context = select(layouts.c.context_id).where(layouts.c.id == key).scalar_subquery()
    return (trials.c.context_id == context) & trials.c.counts


def _visitors(connection: Connection, key: int, window: int) -> tuple[dict[int, Person], datetime | None]:
    """With their trials here from the time that is returned, and their recent ones everywhere."""
    latest = select(trials.c.id, trials.c.recorded_at).where(_here(key))
    latest = latest.order_by(trials.c.recorded_at.desc(), trials.c.id.desc())
    since = connection.scalar(latest.with_only_columns(trials.c.recorded_at).offset(MAX_TRIALS).limit(1))
    chosen = trials.c.id.in_(latest.with_only_columns(trials.c.id).limit(MAX_TRIALS))
    visitors = participants.c.id.in_(select(trials.c.participant_id).where(chosen))
    people = load_people(connection, visitors, recent=window)
    held = {trial.id for person in people.values() for trial in person.trials}
    earlier = [row.id for row in connection.execute(latest.limit(MAX_TRIALS)) if row.id not in held]
    for who, trial in load_trials(connection, trials.c.id.in_(earlier)):
        people[who].trials.append(trial)
    for person in people.values():
        person.trials.sort(key=lambda trial: (trial.recorded_at, trial.id))
    return people, since


def _stored(connection: Connection, domain: Domain, part: _Learned) -> bool:
    """Unless the model or the layout has gone meanwhile."""
    layout = select(layouts.c.id).join(contexts).where(layouts.c.id == part.key)
    revised = models.update().where(models.c.id == part.model_id, layout.exists())
    if not connection.execute(revised.values(revision=models.c.revision + 1)).rowcount:
        return False
    row = {"model_id": part.model_id, "layout_id": part.key}
    connection.execute(bases.delete().filter_by(**row))
    connection.execute(bases.insert().values(**row, weights=part.weights))
    if not part.has_bases:
        return True
    held = select(model_trials.c.trial_id).filter_by(model_id=part.model_id, role=Role.BASIS)
    new = part.owners.keys() - set(connection.scalars(held.where(model_trials.c.trial_id.in_(part.owners))))
    record_roles(connection, domain.id, part.model_id, {Role.BASIS: new}, part.owners)
    return True


def _affected(connection: Connection, part: _Learned) -> set[int]:
    later = select(trials.c.participant_id).where(trials.c.id.in_(part.owners), since_training(part.model_id))
    return set(connection.scalars(later))
