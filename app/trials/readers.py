"""Runs `cutting` outside any transaction: in a reader process for a request, or in-process for a job.

Readers are processes, because a thread would hold the interpreter's lock against every other request, and a
native library that crashed on a damaged file would take the server with it.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from fastapi.concurrency import run_in_threadpool
from sqlalchemy import select

from app.errors import OutdatedError, ProblemError
from app.services import Services
from app.storage.database import Database, Record
from app.storage.tables import uploads
from app.trials.courses import CourseSetup
from app.trials.cutting import CutFile, KeptFile, cut_file, pickle_work
from app.trials.store import read_file
from sports.formats.isolation import ChildEndedError, IsolatedProcess
from sports.spec import DomainSpec
from sports.trial import ReadOptions

Result = TypeVar("Result")

MAX_READ_SECONDS = 600
_RETRIES = 4
_SMALL_READERS = min(max(os.cpu_count() or 1, 2), 8)


class ReaderProcess(IsolatedProcess):
    """A process that has imported the sports, and cuts one file after another."""

    def __init__(self) -> None:
        super().__init__(preloaded=cut_file.__module__)

    def call(self, work: Callable[[], Result]) -> Result:
        """Run `work` in the process and return its result. This blocks, so call it from a thread."""
        message = pickle_work(work)
        for _ in range(2):  # the process may have died before it was given this file
            with suppress(ChildEndedError):
                result: Result = self.run(message, MAX_READ_SECONDS)
                return result
        raise ProblemError(
            "The file is damaged, or too large for this server's memory: export it again, shorter."
        )


class ReaderPool:
    """The API's reader processes, with one queue for large files and another for small ones.

    A single trial therefore never waits behind an hour of logging.
    """

    def __init__(self, large: int) -> None:
        self._all = {
            False: [ReaderProcess() for _ in range(_SMALL_READERS)],
            True: [ReaderProcess() for _ in range(large)],
        }
        # Last in, first out: a second process starts only when two files arrive at once.
        self._idle = {lane: asyncio.LifoQueue[ReaderProcess]() for lane in self._all}
        for lane, readers in self._all.items():
            for reader in readers:
                self._idle[lane].put_nowait(reader)

    def warm(self) -> None:
        self._all[False][-1].start()

    @asynccontextmanager
    async def reader(self, large: bool) -> AsyncIterator[ReaderProcess]:
        """Yield an idle reader. It is held until a file is stored, which bounds the memory of uploads."""
        reader = await self._idle[large].get()
        try:
            yield reader
        finally:
            self._idle[large].put_nowait(reader)

    def close(self) -> None:
        for readers in self._all.values():
            for reader in readers:
                reader.close()


@dataclass(frozen=True)
class Cutter:
    """Loads stored files and cuts them into trials, by calling `run`, which may use a reader process."""

    database: Database
    run: Callable[[Callable[[], Any]], Any]

    def cut(
        self, file: KeptFile, spec: DomainSpec, course: CourseSetup, with_sketch: bool = False
    ) -> CutFile:
        cut: CutFile = self.run(partial(cut_file, file, spec, course.settings, course.layout, with_sketch))
        return cut

    def kept(self, upload: Record) -> KeptFile:
        with self.database.reading() as connection:
            if not connection.scalar(select(uploads.c.id).filter_by(id=upload.id, digest=upload.digest)):
                raise OutdatedError("A file was replaced or deleted while it was read: try again.")
            return KeptFile(read_file(connection, upload.id), ReadOptions(**upload.options))


async def with_cutter(services: Services, work: Callable[[Cutter], Result], large: bool = True) -> Result:
    """Call `work` in a thread with a `Cutter` that has its own reader process, and return the result."""
    async with services.part(ReaderPool).reader(large) as reader:
        return await run_in_threadpool(retried, partial(work, Cutter(services.database, reader.call)))


def retried(work: Callable[[], Result]) -> Result:
    """Run `work`, and retry it on OutdatedError: its inputs changed before it could store anything."""
    for _ in range(_RETRIES):
        with suppress(OutdatedError):
            return work()
    return work()
