"""Finding and locking domains."""

from dataclasses import dataclass
from datetime import datetime
from functools import cache, lru_cache

from sqlalchemy import Connection, Executable, Integer, Text, bindparam, cast, distinct, exists, func, select

from app.errors import NotFoundError
from app.storage.database import Database, upsert
from app.storage.tables.cohort import contexts, domains, drills, participants, trials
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
class Census:
    participants: int
    trials: int
    needs: list[str]


def no_domain(name: object) -> NotFoundError:
    return NotFoundError(f"There is no domain {name}: GET /v1/domains lists them, and PUT makes one.")


@cache
def _statements(by_name: bool, shared: bool) -> tuple[Executable, Executable]:
    """Those that lock a domain and read it, built once since every upload runs them."""
    named = (domains.c.name if by_name else domains.c.id) == bindparam("domain")
    # Advisory, since shared locks on a row would starve whoever waits for the exclusive one.
    take = func.pg_advisory_xact_lock_shared if shared else func.pg_advisory_xact_lock
    return select(take(_DOMAIN_LOCKS, cast(domains.c.id, Integer))).where(named), _DOMAINS.where(named)


def find_domain(
    connection: Connection, domain: str | int, *, lock: bool = False, shared: bool = False
) -> Domain:
    """By name or row id. Whoever changes anything in a domain takes its lock first, so changes cannot
    deadlock. They stay short: nothing is parsed or computed under the lock. A change to one person alone
    takes it `shared`, and then locks that person's row."""
    locking, reading = _statements(isinstance(domain, str), shared)
    if lock and connection.dialect.name == "postgresql":
        connection.execute(locking, {"domain": domain})
    row = connection.execute(reading, {"domain": domain}).first()
    if row is None:
        raise no_domain(domain)
    return Domain(row.id, row.created_at, row.name, _parsed(row.text), row.last_version, row.current_version)


def create_domain(connection: Connection, name: str, spec: DomainSpec) -> bool:
    """False if it exists already."""
    insert = upsert(connection, domains).values(name=name, spec=spec.model_dump()).on_conflict_do_nothing()
    return connection.scalar(insert.returning(domains.c.id)) is not None


def create_presets(database: Database) -> None:
    """Also give every domain on a preset what that preset has gained since the domain was made."""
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
    """By name, the ids of those who have a trial that counts."""
    counted = exists().where(trials.c.participant_id == participants.c.id, trials.c.counts)
    if until:
        counted = counted.where(trials.c.recorded_at <= until)
    members = select(participants.c.name, participants.c.id).filter_by(domain_id=domain.id).where(counted)
    return {row.name: row.id for row in connection.execute(members)}


def census(connection: Connection, domain: Domain, until: datetime | None = None) -> Census:
    people = func.count(distinct(trials.c.participant_id))
    counted = select(people, func.count()).join_from(trials, contexts)
    counted = counted.where(contexts.c.domain_id == domain.id, trials.c.counts)
    if until:
        counted = counted.where(trials.c.recorded_at <= until)
    everyone, all_trials = connection.execute(counted).one()
    rated, measure = everyone, domain.spec.performance.metric
    if measure != DURATION:  # every trial has that
        tested = select(drills.c.participant_id).where(drills.c.results[measure].as_float().is_not(None))
        has_it = trials.c.metrics[measure].as_float().is_not(None) | trials.c.participant_id.in_(tested)
        rated = connection.execute(counted.where(has_it)).one()[0]
    return Census(everyone, all_trials, shortfalls(domain.spec, everyone, rated))
