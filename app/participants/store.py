"""Finding people, and noting that something about them changed."""

from collections.abc import Collection

from sqlalchemy import Connection, select

from app.domains.store import Domain, find_domain
from app.errors import NotFoundError
from app.jobs.store import ensure_fits, ensure_job
from app.models.bases import ensure_bases
from app.storage.tables.cohort import participants

_REVISED = participants.update().values(revision=participants.c.revision + 1)


def no_participant(name: str) -> NotFoundError:
    return NotFoundError(f"There is no participant {name} in this domain: upload a trial to make one.")


def participant_id(connection: Connection, domain: Domain, name: str) -> int | None:
    query = select(participants.c.id).where(
        participants.c.domain_id == domain.id, participants.c.name == name
    )
    found: int | None = connection.scalar(query)
    return found


def find_participant(
    connection: Connection, domain: str, name: str, *, lock: bool = False
) -> tuple[Domain, int]:
    stored = find_domain(connection, domain, lock=lock)
    found = participant_id(connection, stored, name)
    if found is None:
        raise no_participant(name)
    return stored, found


def ensure_participant(connection: Connection, domain: Domain, name: str) -> tuple[int, bool]:
    """Their id, and whether they are new."""
    if found := participant_id(connection, domain, name):
        return found, False
    insert = participants.insert().values(domain_id=domain.id, name=name).returning(participants.c.id)
    return connection.execute(insert).scalar_one(), True


def changed(connection: Connection, domain: Domain, people: Collection[int]) -> None:
    """Raise their revisions and queue what follows, in the transaction of the change."""
    connection.execute(_REVISED.where(participants.c.id.in_(people)))
    if domain.current_version is not None:
        for person in people:
            ensure_job(connection, domain.id, "fit", "fit", person)
        ensure_bases(connection, domain.id)


def everyone_changed(connection: Connection, domain: Domain) -> None:
    connection.execute(_REVISED.where(participants.c.domain_id == domain.id))
    if domain.current_version is not None:
        ensure_fits(connection, domain.id)
        ensure_bases(connection, domain.id)
