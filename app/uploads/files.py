"""An upload's bytes, kept in parts. A large file is written ahead, a part at a time, and joins its upload in
one short step: writing hundreds of megabytes under a lock would hold up every other change."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from sqlalchemy import Connection, select

from app.errors import OutdatedError
from app.storage.columns import now
from app.storage.database import Database
from app.storage.tables.cohort import files, parts

_PART_BYTES = 4 * 2**20
_TURN_SECONDS = 0.02  # SQLite's writers do not queue: they get in only if the lock is free when they look
_ABANDONED_AFTER = timedelta(hours=1)
_UNCLAIMED = files.c.upload_id.is_(None)
_NEW_FILE, _NEW_PART = files.insert().returning(files.c.id), parts.insert()


@contextmanager
def written_ahead(database: Database, content: bytes) -> Iterator[bytes | int]:
    """For `keep_file`: a small file as it is, or the id of a large one, which goes unless it was kept."""
    if len(content) <= _PART_BYTES:
        yield content
        return
    with database.writing() as connection:
        file_id = connection.execute(_NEW_FILE).scalar_one()
    try:
        for start in range(0, len(content), _PART_BYTES):
            with database.writing() as connection:
                _add_part(connection, file_id, start, content[start : start + _PART_BYTES])
            time.sleep(_TURN_SECONDS if database.is_sqlite else 0)
        yield file_id
    finally:
        with database.writing() as connection:
            connection.execute(files.delete().where(files.c.id == file_id, _UNCLAIMED))


def keep_file(connection: Connection, upload_id: int, file: bytes | int) -> None:
    """For an upload that has none."""
    if isinstance(file, bytes):
        _add_part(connection, connection.execute(_NEW_FILE, {"upload_id": upload_id}).scalar_one(), 0, file)
    elif not connection.execute(files.update().filter_by(id=file).values(upload_id=upload_id)).rowcount:
        raise OutdatedError("Storing the file took too long: send it again.")


def _add_part(connection: Connection, file_id: int, start: int, content: bytes) -> None:
    connection.execute(_NEW_PART, {"file_id": file_id, "start": start, "content": content})


def read_file(connection: Connection, upload_id: int) -> bytes:
    """As gzip."""
    query = select(parts.c.content).join(files).where(files.c.upload_id == upload_id)
    return b"".join(connection.scalars(query.order_by(parts.c.start)))


def drop_abandoned_files(connection: Connection) -> None:
    """Those that a server was writing ahead when it was killed."""
    connection.execute(files.delete().where(_UNCLAIMED, files.c.created_at < now() - _ABANDONED_AFTER))
