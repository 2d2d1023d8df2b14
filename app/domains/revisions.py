"""Records that something which bears on people's skill has changed, in the transaction of that change.

This is the start of the path from a change to a fresh answer. A participant's revision says whether their
stored fit is up to date, a row in `changes` tells each model which extensions to check, and the domain's
`fit` job does both.
"""

from collections.abc import Collection
from datetime import UTC, datetime

from sqlalchemy import Connection, bindparam, literal, select

from app.domains.store import Domain
from app.jobs.store import ensure_fit_job
from app.storage.columns import Id, Moment
from app.storage.tables.cohort import participants
from app.storage.tables.models import changes, models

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
    """Record that these people's trials or drill results changed, and queue the work that follows.

    `since` is the earliest date that the change touches, before or after it. It is safe to leave out, but
    then every day on which these people had trials is checked again.
    """
    raise_revisions(connection, people)
    if people and domain.current_version is not None:
        rows = [{"domain": domain.id, "person": person, "earliest": since or ALL_TIME} for person in people]
        connection.execute(_RECORD_CHANGE, rows)
        ensure_fit_job(connection, domain.id)


def check_every_trial(connection: Connection, domain: Domain, model_id: int) -> None:
    """Have a model work out its extensions from all of the domain's trials, as a new model must."""
    everyone = select(literal(model_id, Id), participants.c.id, literal(ALL_TIME, Moment))
    connection.execute(
        changes.insert().from_select(_CHANGE, everyone.where(participants.c.domain_id == domain.id))
    )
    ensure_fit_job(connection, domain.id)


def raise_revisions(connection: Connection, people: Collection[int]) -> None:
    """Mark these people's stored fits as out of date."""
    if people:
        connection.execute(_RAISE_ONE, [{"person": person} for person in sorted(people)])


def refit_everyone(connection: Connection, domain: Domain) -> None:
    connection.execute(_RAISE.filter_by(domain_id=domain.id))
    if domain.current_version is not None:
        ensure_fit_job(connection, domain.id)
