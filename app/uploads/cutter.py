"""Cutting files outside any transaction: in a reader process for a request, and in its own for a job."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from fastapi.concurrency import run_in_threadpool
from sqlalchemy import select

from app.contexts.store import Course
from app.errors import OutdatedError
from app.services import Services
from app.storage.database import Database, Record
from app.storage.tables.cohort import uploads
from app.uploads.cutting import Cut, cut_upload
from app.uploads.files import read_file
from app.uploads.readers import Readers
from sports.spec import DomainSpec
from sports.trial import ReadOptions

Result = TypeVar("Result")

_RETRIES = 4


@dataclass(frozen=True)
class Cutter:
    database: Database
    run: Callable[[Callable[[], Any]], Any]

    def cut(self, content: bytes, spec: DomainSpec, course: Course, options: ReadOptions) -> Cut:
        cut: Cut = self.run(partial(cut_upload, content, spec, course.settings, course.layout, options))
        return cut

    def kept(self, upload: Record) -> tuple[bytes, ReadOptions]:
        with self.database.reading() as connection:
            if not connection.scalar(select(uploads.c.id).filter_by(id=upload.id, digest=upload.digest)):
                raise OutdatedError("A file was replaced or deleted while it was read: try again.")
            return read_file(connection, upload.id), ReadOptions(**upload.options)

    def cut_kept(self, upload: Record, spec: DomainSpec, course: Course) -> Cut:
        content, options = self.kept(upload)
        return self.cut(content, spec, course, options)


async def with_cutter(services: Services, work: Callable[[Cutter], Result], large: bool = True) -> Result:
    """Do it in a thread, with a reader to itself."""
    async with services.part(Readers).reader(large) as reader:
        return await run_in_threadpool(retried, partial(work, Cutter(services.database, reader.run)))


def retried(work: Callable[[], Result]) -> Result:
    """Again from the start if what it read changed before it could store anything."""
    for _ in range(_RETRIES):
        with suppress(OutdatedError):
            return work()
    return work()
