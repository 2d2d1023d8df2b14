"""Finding and adding people."""

from sqlalchemy import Connection, bindparam, select

from app.domains.store import Domain, find_domain
from app.errors import NotFoundError
from app.storage.database import upsert
from app.storage.tables.cohort import participants

_NAMED = select(participants.c.id).filter_by(domain_id=bindparam("domain"), name=bindparam("name"))
_LOCKED = _NAMED.with_for_update(key_share=True)


def no_participant(name: str) -> NotFoundError:
    return NotFoundError(f"There is no participant {name} in this domain: upload a trial to make one.")


def find_participant(
    connection: Connection, domain: str, name: str, *, lock: bool = False
) -> tuple[Domain, int]:
    stored = find_domain(connection, domain, lock=lock)
    found = connection.scalar(_NAMED, {"domain": stored.id, "name": name})
    if found is None:
        raise no_participant(name)
    return stored, found


def ensure_participant(connection: Connection, domain: Domain, name: str) -> tuple[int, bool]:
    """Their id, and whether they are new. It takes their lock, so the domain's may be a shared one."""
    named = {"domain": domain.id, "name": name}
    if found := connection.scalar(_LOCKED, named):
        return found, False
    insert = upsert(connection, participants).on_conflict_do_nothing().returning(participants.c.id)
    if added := connection.scalar(insert, {"domain_id": domain.id, "name": name}):
        return added, True
    return connection.execute(_LOCKED, named).scalar_one(), False  # another request has just added them
