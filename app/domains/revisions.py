"""Whatever bears on a person's skill raises their revision and queues a fit, in the same transaction."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import Connection, bindparam

from app.domains.store import Domain
from app.jobs.bases import ensure_bases
from app.jobs.store import ensure_fits, ensure_job
from app.storage.tables.cohort import participants

_RAISE = participants.update().values(revision=participants.c.revision + 1)
_RAISE_SOME = _RAISE.where(participants.c.id.in_(bindparam("people", expanding=True)))


def trials_changed(
    connection: Connection, domain: Domain, people: Collection[int], since: datetime | None = None
) -> None:
    """Record that these people's trials or drill results changed, none of them dated before `since`."""
    if not people:
        return
    connection.execute(_RAISE_SOME, {"people": list(people)})
    if domain.current_version is not None:
        for person in people:
            ensure_job(connection, domain.id, "fit", person)
        ensure_bases(connection, domain.id)


def raise_all_revisions(connection: Connection, domain: Domain) -> None:
    """Their fits wait behind those that follow uploads."""
    connection.execute(_RAISE.filter_by(domain_id=domain.id))
    if domain.current_version is not None:
        ensure_fits(connection, domain.id)
