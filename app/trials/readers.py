"""Runs `cutting` outside any transaction: in a reader process for a request, and in its own for a job.

Readers are processes, because a thread would hold the interpreter's lock against every other request, and a
native library that crashed on a damaged file would take the server with it.
"""

import asyncio
import io
import os
import pickle
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, TypeVar

from cachetools import LRUCache, cached
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import select

from app.errors import OutdatedError, ProblemError
from app.processes import SPAWN, follow_parent
from app.services import Services
from app.storage.database import Database, Record
from app.storage.tables import uploads
from app.trials.courses import CourseSetup
from app.trials.cutting import CutFile, KeptFile, cut_file
from app.trials.store import read_file
from sports import TooLargeError
from sports.layout import Layout
from sports.spec import DomainSpec
from sports.trial import ReadOptions

Result = TypeVar("Result")

MAX_READ_SECONDS = 600
_RETRIES = 4
_CACHED_OBJECTS = 32
_SMALL_READERS = min(max(os.cpu_count() or 1, 2), 8)


class _WorkPickler(pickle.Pickler):
    """Pickles each spec and layout once, and has a reader load it once, though every file comes with it."""

    def reducer_override(self, value: object) -> Any:
        return (
            (_load_once, (_dump_once(value)[1],)) if type(value) in (DomainSpec, Layout) else NotImplemented
        )


@cached(LRUCache(_CACHED_OBJECTS), key=id, lock=threading.Lock())
def _dump_once(value: object) -> tuple[object, bytes]:
    return value, pickle.dumps(value)  # the cache keeps the object alive, so its id is not reused


@lru_cache(_CACHED_OBJECTS)
def _load_once(pickled: bytes) -> Any:
    return pickle.loads(pickled)


def _run_pickled(work: bytes) -> Any:
    return pickle.loads(work)()


class ReaderProcess:
    """One process, started when it is first needed and again after it has died."""

    def __init__(self) -> None:
        self._pool = self._new_pool()

    @staticmethod
    def _new_pool() -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, SPAWN, follow_parent)

    def warm(self) -> None:
        self._pool.submit(repr, cut_file)  # unpickling the function imports the sports

    def run(self, work: Callable[[], Result]) -> Result:
        """Run `work` in the process and return its result. This blocks, so call it from a thread."""
        message = io.BytesIO()
        _WorkPickler(message).dump(work)
        for _ in range(2):  # the process may have died before it was given this file
            try:
                result: Result = self._pool.submit(_run_pickled, message.getvalue()).result(MAX_READ_SECONDS)
                return result
            except BrokenProcessPool:
                self.stop()
            except MemoryError:
                self.stop()
                raise TooLargeError(
                    "The file is too large for this server's memory: send a shorter stretch."
                ) from None
            except TimeoutError:
                self.stop()
                raise TooLargeError(
                    f"Reading took over {MAX_READ_SECONDS} s: send a shorter stretch."
                ) from None
        raise ProblemError(
            "The file is damaged, or too large for this server's memory: export it again, shorter."
        )

    def stop(self) -> None:
        for process in list(self._pool._processes.values()):  # Python 3.11 has no public way to end them
            process.kill()
        # The wait is brief, since the process is dead. Without it, the pool can race with Python's exit.
        self._pool.shutdown(cancel_futures=True)
        self._pool = self._new_pool()


class ReaderPool:
    """Large files queue apart from small ones, so that one trial never waits behind an hour of logging."""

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
        self._all[False][-1].warm()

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
                reader.stop()


@dataclass(frozen=True)
class Cutter:
    """Loads kept files, and cuts them wherever `run` runs its work."""

    database: Database
    run: Callable[[Callable[[], Any]], Any]

    def cut(self, file: KeptFile, spec: DomainSpec, course: CourseSetup) -> CutFile:
        cut: CutFile = self.run(partial(cut_file, file, spec, course.settings, course.layout))
        return cut

    def kept(self, upload: Record) -> KeptFile:
        with self.database.reading() as connection:
            if not connection.scalar(select(uploads.c.id).filter_by(id=upload.id, digest=upload.digest)):
                raise OutdatedError("A file was replaced or deleted while it was read: try again.")
            return KeptFile(read_file(connection, upload.id), ReadOptions(**upload.options))


async def with_cutter(services: Services, work: Callable[[Cutter], Result], large: bool = True) -> Result:
    """Run `work` in a thread, with a reader process to itself."""
    async with services.part(ReaderPool).reader(large) as reader:
        return await run_in_threadpool(retried, partial(work, Cutter(services.database, reader.run)))


def retried(work: Callable[[], Result]) -> Result:
    """Run `work`, and again from the start if what it read changed before it could store anything."""
    for _ in range(_RETRIES):
        with suppress(OutdatedError):
            return work()
    return work()
