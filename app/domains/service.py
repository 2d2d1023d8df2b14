"""Finds and locks domains and their participants, checks changes to a spec, and records changed trials.

Every write starts here, by taking its domain's lock. A write that affects someone's skill ends here too: it
raises their revision, which marks their stored fit as outdated, adds a row to `changes`, which tells each
model which extensions to check, and queues the domain's `fit` job, which brings both up to date.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, lru_cache

from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from sqlalchemy import (
    Connection,
    Executable,
    Integer,
    Text,
    bindparam,
    cast,
    distinct,
    exists,
    func,
    literal,
    select,
)

from app.domains.schemas import DomainAnswer, DomainRequest
from app.errors import ConflictError, NotFoundError, ProblemError
from app.jobs.service import ensure_fit_job
from app.storage.database import Database, upsert
from app.storage.tables import Id, Moment, changes, contexts, domains, drills, models, participants, trials
from assessment.training import shortfalls
from sports.catalogue import PRESETS, onto_preset
from sports.spec import DURATION, DomainSpec

_DOMAIN_LOCKS = 1  # the first half of an advisory lock's key
_DOMAINS = select(
    *domains.c["id", "created_at", "name", "last_version", "current_version"],
    cast(domains.c.spec, Text).label("text"),
)
_parsed = lru_cache(256)(DomainSpec.model_validate_json)


@dataclass(frozen=True)
class Domain:
    id: int
    created_at: datetime
    name: str
    spec: DomainSpec
    last_version: int
    current_version: int | None


@dataclass(frozen=True)
class CohortSize:
    """A domain's numbers of participants and usable trials, and what is still needed before training."""

    participants: int
    trials: int
    needs: list[str]


def no_domain(name: object) -> NotFoundError:
    return NotFoundError(f"There is no domain {name}: GET /v1/domains lists them, and PUT makes one.")


@cache
def _statements(by_name: bool, shared: bool) -> tuple[Executable, Executable]:
    """Return the statements that lock a domain and read it. They are cached, since every upload runs them."""
    named = (domains.c.name if by_name else domains.c.id) == bindparam("domain")
    # Advisory, since shared locks on a row would starve whoever waits for the exclusive one.
    take = func.pg_advisory_xact_lock_shared if shared else func.pg_advisory_xact_lock
    return select(take(_DOMAIN_LOCKS, cast(domains.c.id, Integer))).where(named), _DOMAINS.where(named)


def find_domain(
    connection: Connection, domain: str | int, *, lock: bool = False, shared: bool = False
) -> Domain:
    """Return a domain by name or row id, optionally locking it until the transaction ends.

    Every writer takes this lock first, so writers cannot deadlock, and nothing is parsed or computed while it
    is held. A change to a single participant takes it `shared`, and then locks that participant's row.
    """
    locking, reading = _statements(isinstance(domain, str), shared)
    if lock and connection.dialect.name == "postgresql":
        connection.execute(locking, {"domain": domain})
    row = connection.execute(reading, {"domain": domain}).first()
    if row is None:
        raise no_domain(domain)
    return Domain(row.id, row.created_at, row.name, _parsed(row.text), row.last_version, row.current_version)


def create_domain(connection: Connection, name: str, spec: DomainSpec) -> bool:
    """Create a domain, and return False if one of that name exists already."""
    insert = upsert(connection, domains).values(name=name, spec=spec.model_dump()).on_conflict_do_nothing()
    return connection.scalar(insert.returning(domains.c.id)) is not None


def create_presets(database: Database) -> None:
    """Create the built-in domains, and add to stored specs any fields that their preset has gained."""
    with database.writing() as connection:
        for name, preset in PRESETS.items():
            create_domain(connection, name, preset.spec)
        for key, stored in connection.execute(select(domains.c.id, domains.c.spec)).all():
            if stored["preset"]:
                spec = DomainSpec.model_validate(onto_preset(stored["preset"], stored)).model_dump(
                    mode="json"
                )
                if spec != stored:
                    connection.execute(domains.update().filter_by(id=key).values(spec=spec))


def people_with_trials(
    connection: Connection, domain: Domain, until: datetime | None = None
) -> dict[str, int]:
    """Map name to row id, for each of a domain's participants who has a trial that is not skipped."""
    counted = exists().where(trials.c.participant_id == participants.c.id, trials.c.counts)
    if until:
        counted = counted.where(trials.c.recorded_at <= until)
    members = select(participants.c.name, participants.c.id).filter_by(domain_id=domain.id).where(counted)
    return {row.name: row.id for row in connection.execute(members)}


def census(connection: Connection, domain: Domain, until: datetime | None = None) -> CohortSize:
    """Count a domain's participants and trials, and list what is still needed before training."""
    people = func.count(distinct(trials.c.participant_id))
    counted = select(people, func.count()).join_from(trials, contexts)
    counted = counted.where(contexts.c.domain_id == domain.id, trials.c.counts)
    if until:
        counted = counted.where(trials.c.recorded_at <= until)
    everyone, all_trials = connection.execute(counted).one()
    rated, measure = everyone, domain.spec.performance.metric
    if measure != DURATION:  # every trial has a duration
        tested = select(drills.c.participant_id).where(drills.c.results[measure].as_float().is_not(None))
        has_it = trials.c.metrics[measure].as_float().is_not(None) | trials.c.participant_id.in_(tested)
        rated = connection.execute(counted.where(has_it)).one()[0]
    return CohortSize(everyone, all_trials, shortfalls(domain.spec, everyone, rated))


_NAMED = select(participants.c.id).filter_by(domain_id=bindparam("domain"), name=bindparam("name"))
_LOCKED = _NAMED.with_for_update(key_share=True)


def no_participant(name: str) -> NotFoundError:
    return NotFoundError(f"There is no participant {name} in this domain: upload a trial to make one.")


def find_participant(
    connection: Connection, domain: str, name: str, *, lock: bool = False
) -> tuple[Domain, int]:
    """Return a domain and the row id of one of its participants. Raises 404 if either is unknown."""
    stored = find_domain(connection, domain, lock=lock)
    found = connection.scalar(_NAMED, {"domain": stored.id, "name": name})
    if found is None:
        raise no_participant(name)
    return stored, found


def ensure_participant(connection: Connection, domain: Domain, name: str) -> tuple[int, bool]:
    """Find or create a participant and lock their row. Return their id and whether they are new."""
    named = {"domain": domain.id, "name": name}
    if found := connection.scalar(_LOCKED, named):
        return found, False
    insert = upsert(connection, participants).on_conflict_do_nothing().returning(participants.c.id)
    if added := connection.scalar(insert, {"domain_id": domain.id, "name": name}):
        return added, True
    return connection.execute(_LOCKED, named).scalar_one(), False  # another request has just added them


ALL_TIME = datetime(1000, 1, 1, tzinfo=UTC)
"""Earlier than any trial."""

_RAISE = participants.update().values(revision=participants.c.revision + 1)
_RAISE_ONE = _RAISE.where(participants.c.id == bindparam("person"))
_CHANGE = ["model_id", "participant_id", "since"]
_RECORD_CHANGE = changes.insert().from_select(
    _CHANGE,
    select(models.c.id, bindparam("person", type_=Id), bindparam("earliest", type_=Moment)).where(
        models.c.domain_id == bindparam("domain")
    ),
)


def trials_changed(
    connection: Connection, domain: Domain, people: Collection[int], since: datetime | None = None
) -> None:
    """Mark these people's stored skill as outdated after their trials or drills changed, and queue a refit.

    `since` is the earliest date that the change touches, before or after it. It is safe to leave out, but
    then every day on which these people had trials is checked again.
    """
    raise_revisions(connection, people)
    if people and domain.current_version is not None:
        rows = [{"domain": domain.id, "person": person, "earliest": since or ALL_TIME} for person in people]
        connection.execute(_RECORD_CHANGE, rows)
        ensure_fit_job(connection, domain.id)


def check_every_trial(connection: Connection, domain: Domain, model_id: int) -> None:
    """Queue a job that recomputes, from all trials, a model's extensions (what it learns after training)."""
    everyone = select(literal(model_id, Id), participants.c.id, literal(ALL_TIME, Moment))
    connection.execute(
        changes.insert().from_select(_CHANGE, everyone.where(participants.c.domain_id == domain.id))
    )
    ensure_fit_job(connection, domain.id)


def raise_revisions(connection: Connection, people: Collection[int]) -> None:
    """Mark these participants' stored skill estimates as out of date, by raising their revision numbers."""
    if people:
        connection.execute(_RAISE_ONE, [{"person": person} for person in sorted(people)])


def refit_everyone(connection: Connection, domain: Domain) -> None:
    connection.execute(_RAISE.filter_by(domain_id=domain.id))
    if domain.current_version is not None:
        ensure_fit_job(connection, domain.id)


def spec_from(request: DomainRequest) -> DomainSpec:
    stated = request.model_dump(exclude_unset=True, exclude_none=True)
    if request.preset:
        stated = onto_preset(request.preset, stated)
    performance = stated.get("performance", {})
    if metric := stated.get("metrics", {}).get(performance.get("metric")):
        performance.setdefault("better", metric["better"])
    try:
        spec = DomainSpec.model_validate(stated)
    except ValidationError as error:
        raise RequestValidationError([{**f, "loc": ("body", *f["loc"])} for f in error.errors()]) from None
    if spec.preset:
        preset = PRESETS[spec.preset].spec
        if clash := next(_redefinitions(preset, spec, set(preset.metrics)), None):
            raise ProblemError(f"The preset {spec.preset} fixes {clash}: leave it as the preset has it.")
    return spec


def _redefinitions(old: DomainSpec, new: DomainSpec, metrics: set[str]) -> Iterator[str]:
    """Yield a phrase for each change from the spec `old` to `new` that alters what stored data means.

    That covers how trials are cut and aligned, channels, conditions, and the metrics named in `metrics`.
    """
    for field in ("preset", "axis", "repetitions", "alignment", "phases"):
        if getattr(new, field) != getattr(old, field):
            yield f"the {field}"
    for name, channel in old.channels.items():
        for field in ("unit", "interpolation", "modelled"):
            if getattr(new.channels.get(name), field, None) != getattr(channel, field):
                yield f"the channel {name} ({field}: {getattr(channel, field)})"
    for name in sorted(metrics & set(old.metrics)):
        measured = ("channel", "statistic", "part") if old.metrics[name].channel else ()
        for field in ("unit", "better", *measured):
            if getattr(new.metrics.get(name), field, None) != getattr(old.metrics[name], field):
                yield f"the metric {name} ({field}: {getattr(old.metrics[name], field) or 'none'})"
    for name, condition in old.conditions.items():
        now = new.conditions.get(name)
        lost = set(condition.values or [""]) - set((now and now.values) or [""])
        if now is None or now.unit != condition.unit or lost:
            yield f"the condition {name} ({', '.join(condition.values or [condition.unit or 'a number'])})"


def spec_conflict(trained: DomainSpec, spec: DomainSpec) -> str | None:
    """Return the first difference that stops a model trained under `trained` from serving `spec`, or None."""
    lacking = [f"the subskill {name}" for name in trained.subskills if name not in spec.subskills]
    ranking = [] if trained.performance == spec.performance else ["the performance measure"]
    return next(iter([*_redefinitions(trained, spec, set(trained.metrics)), *lacking, *ranking]), None)


def check_change(connection: Connection, domain: Domain, new: DomainSpec) -> None:
    """Raise 409 if a new spec would change the meaning of a domain's stored trials, drills or models."""
    members = select(participants.c.id).where(participants.c.domain_id == domain.id)
    shown = select(trials.c.metrics).where(trials.c.participant_id.in_(members))
    stored = {frozenset(metrics) for metrics in connection.scalars(shown)}
    drilled = connection.scalars(select(drills.c.results).where(drills.c.participant_id.in_(members)))
    in_use: set[str] = set().union(*stored, *drilled)
    has_model = domain.current_version is not None
    if has_model:
        in_use |= set(domain.spec.metrics)
    remedy = "keep it as it is, or make a new domain"
    old = domain.spec if stored or has_model else new.model_copy(update={"metrics": domain.spec.metrics})
    if clash := next(_redefinitions(old, new, in_use), None):
        raise ConflictError(f"This changes {clash}, which stored results depend on: {remedy}.")
    if has_model and new.performance != domain.spec.performance:
        raise ConflictError(f"The domain's models rank people by {domain.spec.performance.metric}: {remedy}.")


def _rating_metrics(spec: DomainSpec) -> list[str]:
    """Return the metrics that people attach to trials by hand, since nothing measures them."""
    built_in = PRESETS[spec.preset].spec.metrics if spec.preset else {}
    attached = (name for name, metric in spec.metrics.items() if not (metric.drill or metric.channel))
    return [name for name in attached if name not in (*built_in, DURATION)]


def measured_metrics(spec: DomainSpec) -> set[tuple[object, ...]]:
    """Return the definitions of the metrics that are computed from channels, for comparing two specs."""
    return {(name, m.channel, m.statistic, m.part) for name, m in spec.metrics.items() if m.channel}


def describe_domain(connection: Connection, name: str) -> DomainAnswer:
    domain = find_domain(connection, name)
    return DomainAnswer(
        id=domain.name,
        created_at=domain.created_at,
        current_model=domain.current_version,
        ratings=_rating_metrics(domain.spec),
        **vars(census(connection, domain)),
        **vars(domain.spec),
    )
