"""Receives an upload's bytes without holding them all in memory, and keeps them in the database as gzip.

A large file is written ahead, a part at a time, and joins its upload in one short step, because writing
hundreds of megabytes under the domain's lock would hold up every other change.
"""

import io
import shutil
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from datetime import timedelta
from tempfile import SpooledTemporaryFile
from typing import IO

from fastapi import Request
from isal import igzip
from sqlalchemy import Connection, select
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from app.errors import OutdatedError, ProblemError
from app.http.limits import body_chunks
from app.storage.columns import now
from app.storage.database import Database
from app.storage.tables.cohort import files, parts
from sports.errors import TooLargeError
from sports.formats.decoding import GZIP_MAGIC, MAX_UPLOAD_BYTES, check_limit, decode

_LARGE_BYTES = 2 * 2**20
_CHUNK_BYTES = 2**20
_MAX_KEPT_BYTES = 450 * 2**20  # it is held in memory, here and in its reader
_MAX_SIDECAR_BYTES = 2**20
_MULTIPART = "Send one file in the field `file`, its .ldx if any in `sidecar`, and the rest in the URL."
_PART_BYTES = 4 * 2**20
_TURN_SECONDS = 0.02  # SQLite's writers do not queue: they get in only if the lock is free when they look
_ABANDONED_AFTER = timedelta(hours=1)
_UNCLAIMED = files.c.upload_id.is_(None)
_NEW_FILE, _NEW_PART = files.insert().returning(files.c.id), parts.insert()


@asynccontextmanager
async def receive_file(request: Request) -> AsyncIterator[tuple[UploadFile, str | None]]:
    """Yield the raw body or the multipart field `file`, spooled to disk, and the text of `sidecar`."""
    chunks, sidecar = body_chunks(request, MAX_UPLOAD_BYTES), None
    if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        try:
            form = await MultiPartParser(request.headers, chunks, max_files=2, max_fields=0).parse()
        except (MultiPartException, ValueError):
            raise ProblemError(f"The form cannot be used. {_MULTIPART}") from None
        file = form.get("file")
        if not isinstance(file, UploadFile):
            raise ProblemError(f"The form has no file. {_MULTIPART}")
        if len(form.multi_items()) > len(form.keys() & {"file", "sidecar"}):
            raise ProblemError(f"The form has a second file. {_MULTIPART}")
        if isinstance(beside := form.get("sidecar"), UploadFile):
            with beside.file:
                check_limit(beside.size or 0, _MAX_SIDECAR_BYTES, "bytes in its sidecar")
                sidecar = decode(await beside.read()).replace("\0", "") or None
    else:
        file = UploadFile(SpooledTemporaryFile(_CHUNK_BYTES), size=0)  # type: ignore[arg-type]  # noqa: SIM115
        async for chunk in chunks:
            await file.write(chunk)
    with file.file:
        if not file.size:
            raise ProblemError(
                "The body is empty: send a file (curl --data-binary @FILE) or one trial as JSON."
            )
        yield file, sidecar


async def needs_large_reader(file: UploadFile) -> bool:
    """Return whether a file is large. A gzip file counts as large, since it can unpack to any size."""
    await file.seek(0)
    return (file.size or 0) > _LARGE_BYTES or await file.read(len(GZIP_MAGIC)) == GZIP_MAGIC


def compress(file: IO[bytes]) -> bytes:
    file.seek(0)
    kept = io.BytesIO()
    with igzip.IGzipFile(fileobj=kept, mode="wb", compresslevel=1, mtime=0) as stream:  # type: ignore[no-untyped-call]
        shutil.copyfileobj(file, stream, _CHUNK_BYTES)
    if kept.tell() > _MAX_KEPT_BYTES:
        raise TooLargeError(
            f"The file is over {_MAX_KEPT_BYTES // 2**20} MiB compressed: send a shorter stretch."
        )
    return kept.getvalue()


@contextmanager
def written_ahead(database: Database, content: bytes) -> Iterator[bytes | int]:
    """Yield what `keep_file` takes: a small file as it is, or the id of a large one that is written already.

    A large file is deleted again on leaving, unless it was kept.
    """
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
    """Store the bytes of an upload that has none."""
    if isinstance(file, bytes):
        _add_part(connection, connection.execute(_NEW_FILE, {"upload_id": upload_id}).scalar_one(), 0, file)
    elif not connection.execute(files.update().filter_by(id=file).values(upload_id=upload_id)).rowcount:
        raise OutdatedError("Storing the file took too long: send it again.")


def _add_part(connection: Connection, file_id: int, start: int, content: bytes) -> None:
    connection.execute(_NEW_PART, {"file_id": file_id, "start": start, "content": content})


def read_file(connection: Connection, upload_id: int) -> bytes:
    """Return an upload's bytes, as gzip."""
    query = select(parts.c.content).join(files).where(files.c.upload_id == upload_id)
    return b"".join(connection.scalars(query.order_by(parts.c.start)))


def drop_abandoned_files(connection: Connection) -> None:
    """Delete the files that a server was writing ahead when it was killed."""
    connection.execute(files.delete().where(_UNCLAIMED, files.c.created_at < now() - _ABANDONED_AFTER))
