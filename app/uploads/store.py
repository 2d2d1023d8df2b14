"""Finding uploads."""

from sqlalchemy import ColumnElement, Connection, func, select

from app.errors import NotFoundError
from app.storage.database import Record
from app.storage.tables.cohort import contexts, copies, trials, uploads

UPLOADS = select(*(c for c in uploads.c if c.name != "sketch"), contexts.c.name.label("context")).join(
    contexts
)

_COUNTED = select(func.count()).select_from(trials).where(trials.c.counts)
_OWN = _COUNTED.where(trials.c.upload_id == uploads.c.id).scalar_subquery()
_COPIED = _COUNTED.join(copies).where(copies.c.upload_id == uploads.c.id).scalar_subquery()
LISTED_UPLOADS = UPLOADS.add_columns((_OWN + _COPIED).label("trials"))


def find_upload(connection: Connection, person: int, upload: int) -> Record:
    query = LISTED_UPLOADS.where(uploads.c.id == upload, uploads.c.participant_id == person)
    if (row := connection.execute(query).first()) is None:
        raise NotFoundError(f"This person has no upload {upload}: GET uploads lists theirs.")
    return row


def held_by(upload: int) -> ColumnElement[bool]:
    """The trials that were taken from an upload, and those that it holds copies of."""
    own = select(trials.c.id).filter_by(upload_id=upload).correlate(None)
    return trials.c.id.in_(own.union_all(select(copies.c.trial_id).filter_by(upload_id=upload)))
