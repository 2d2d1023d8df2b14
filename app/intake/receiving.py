"""Taking in a body of up to a gigabyte without holding it in memory."""

import io
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from tempfile import SpooledTemporaryFile
from typing import IO

from fastapi import Request
from isal import igzip
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from app.errors import ProblemError
from app.http.limits import body_chunks
from app.uploads.readers import is_large
from sports.errors import TooLargeError
from sports.formats.decoding import GZIP_MAGIC, MAX_UPLOAD_BYTES, check_limit, decode

_CHUNK_BYTES = 2**20
_MAX_KEPT_BYTES = 450 * 2**20  # it is held in memory, here and in its reader
_MAX_SIDECAR_BYTES = 2**20
_MULTIPART = "Send one file in the field `file`, its .ldx if any in `sidecar`, and the rest in the URL."


@asynccontextmanager
async def received(request: Request) -> AsyncIterator[tuple[UploadFile, str | None]]:
    """The raw body, or the multipart field `file`, spooled to an unnamed file, and the text of `sidecar`."""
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
    """A gzip file counts as large, since it can unpack to any size."""
    await file.seek(0)
    return is_large(file.size or 0) or await file.read(len(GZIP_MAGIC)) == GZIP_MAGIC


def compressed(file: IO[bytes]) -> bytes:
    file.seek(0)
    kept = io.BytesIO()
    with igzip.IGzipFile(fileobj=kept, mode="wb", compresslevel=1, mtime=0) as stream:  # type: ignore[no-untyped-call]
        shutil.copyfileobj(file, stream, _CHUNK_BYTES)
    if kept.tell() > _MAX_KEPT_BYTES:
        raise TooLargeError(
            f"The file is over {_MAX_KEPT_BYTES // 2**20} MiB compressed: send a shorter stretch."
        )
    return kept.getvalue()
