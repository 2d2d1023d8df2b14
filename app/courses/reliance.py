"""How much depends on a course's layout, and so how readily a later survey replaces it."""

from collections.abc import Sequence
from enum import IntEnum

from sqlalchemy import Connection, select

from app.contexts.store import Setup
from app.domains.store import Domain
from app.storage.tables.cohort import uploads
from app.storage.tables.models import bases
from app.storage.tables.operations import jobs

MANY_UPLOADS = 500  # cutting them all again would cost more than a slightly better survey gains


class Reliance(IntEnum):
    NONE = 0  # any change in the survey replaces it
    EXTENDED = 1  # models were given bases for it: only one that disagrees does, until the next training
    FIRM = 2  # a model was trained on it, or it has many uploads: only one that disagrees does
    PINNED = 3  # it came with a model: none does


def reliance_on(connection: Connection, domain: Domain, setups: Sequence[Setup], job: int = 0) -> Reliance:
    """`job` is the one that asks."""
    modelled = select(bases.c.weights.is_(None)).where(bases.c.layout_id.in_([s.layout_id for s in setups]))
    trained = set(connection.scalars(modelled))
    if trained and setups[0].course.pinned:
        return Reliance.PINNED
    training = select(jobs.c.id).filter_by(domain_id=domain.id, queue="train", kind="train", state="running")
    theirs = select(uploads.c.id).where(uploads.c.context_id.in_([setup.id for setup in setups]))
    if (
        True in trained
        or connection.scalar(training.where(jobs.c.id != job))
        or connection.scalar(theirs.offset(MANY_UPLOADS).limit(1))
    ):
        return Reliance.FIRM
    return Reliance.EXTENDED if trained else Reliance.NONE
