"""Finding people, and noting that something about them changed."""

from collections.abc import Collection

from sqlalchemy import Connection, bindparam, select
from sqlalchemy.dialects import postgresql, sqlite

from app.domains.store import Domain, find_domain
from app.errors import NotFoundError
from app.jobs.store import ensure_job
from app.models.bases import ensure_bases
from app.storage.tables.cohort import participants

_REVISED = (
    participants.update()
    .where(participants.c.id.in_(bindparam("people", expanding=True)))
    .values(revision=participants.c.revision + 1)
)
_NAMED = select(participants.c.id).filter_by(domain_id=bindparam("domain"), name=bindparam("name"))
_LOCKED = _NAMED.with_for_update(key_share=True)
_ADDED = {
    name: dialect.insert(participants).on_conflict_do_nothing().returning(participants.c.id)
    for name, dialect in (("sqlite", sqlite), ("postgresql", postgresql))
}


def no_participant(name: str) -> NotFoundError:
    return NotFoundError(f"There is no participant {name} in this domain: upload a trial to make one.")


def participant_id(connection: Connection, domain: Domain, name: str) -> int | None:
    found: int | None = connection.scalar(_NAMED, {"domain": domain.id, "name": name})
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
    """Their id, and whether they are new. It takes their lock, so the domain's may be a shared one."""
    named = {"domain": domain.id, "name": name}
    if found := connection.scalar(_LOCKED, named):
        return found, False
    if added := connection.scalar(_ADDED[connection.dialect.name], {"domain_id": domain.id, "name": name}):
        return added, True
    return connection.execute(_LOCKED, named).scalar_one(), False  # another request has just added them


def changed(connection: Connection, domain: Domain, people: Collection[int]) -> None:
    """Raise their revisions and queue what follows, in the transaction of the change."""
    if not people:
        return
    connection.execute(_REVISED, {"people": list(people)})
    if domain.current_version is not None:
        for person in people:
            ensure_job(connection, domain.id, "fit", "fit", person)
        ensure_bases(connection, domain.id)
