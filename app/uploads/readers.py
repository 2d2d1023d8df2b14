"""Files are read in processes of their own. A thread would hold the interpreter's lock against every other
request, and a native library that crashed on a damaged file would take the server with it."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import asynccontextmanager
from typing import TypeVar

from app.errors import ProblemError
from app.processes import SPAWN, follow_parent
from app.uploads.cutting import cut_upload
from sports.errors import TooLargeError

Result = TypeVar("Result")

MAX_READ_SECONDS = 600
_LARGE_BYTES = 2 * 2**20
_SMALL_READERS = min(max(os.cpu_count() or 1, 2), 8)


def is_large(size: int) -> bool:
    return size > _LARGE_BYTES


class Reader:
    """One process, started when it is first needed and again after it has died."""

    def __init__(self) -> None:
        self._pool = self._new_pool()

    @staticmethod
    def _new_pool() -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, SPAWN, follow_parent)

    def warm(self) -> None:
        self._pool.submit(repr, cut_upload)  # unpickling the function imports the sports

    def run(self, work: Callable[[], Result]) -> Result:
        """Waits for it, so call this from a thread."""
        for _ in range(2):  # the process may have died before it was given this file
            try:
                return self._pool.submit(work).result(MAX_READ_SECONDS)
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
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._pool = self._new_pool()


class Readers:
    """Large files queue apart from small ones, so that one trial never waits behind an hour of logging."""

    def __init__(self, large: int) -> None:
        self._all = {False: [Reader() for _ in range(_SMALL_READERS)], True: [Reader() for _ in range(large)]}
        # Last in, first out: a second process starts only when two files arrive at once.
        self._idle = {lane: asyncio.LifoQueue[Reader]() for lane in self._all}
        for lane, readers in self._all.items():
            for reader in readers:
                self._idle[lane].put_nowait(reader)

    def warm(self) -> None:
        self._all[False][-1].warm()

    @asynccontextmanager
    async def reader(self, large: bool) -> AsyncIterator[Reader]:
        """Held from loading a file until it is stored, which bounds the memory that uploads can take."""
        reader = await self._idle[large].get()
        try:
            yield reader
        finally:
            self._idle[large].put_nowait(reader)

    def close(self) -> None:
        for readers in self._all.values():
            for reader in readers:
                reader.stop()
