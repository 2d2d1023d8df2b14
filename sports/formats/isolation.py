"""Runs work on a file in a child process, so that a corrupt file cannot crash or hang the service.

The API keeps a few such processes to read its uploads. The native parsers of AiM .xrk files and of workbooks
get a new one for each file, under tighter limits, through `run_isolated`.

The child is a plain subprocess, because a Celery worker may not start one through `multiprocessing`.
"""

import gc
import importlib
import math
import os
import pickle
import resource
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe
from typing import Any, TypeVar, cast

import psutil

from sports import InputError, TooLargeError
from sports.formats.decoding import printable, truncated

MAX_MEMORY_BYTES = 4 * 2**30
WATCH_EVERY = 0.05  # s
GRACE_SECONDS = 5  # past its limit, after which a child ends itself

T = TypeVar("T")


class ChildEndedError(RuntimeError):
    """The child process ended without an answer."""

    def __init__(self, status: int, had_started: bool) -> None:
        super().__init__(f"The process for decoding a file failed or was ended ({status}).")
        self.is_crash = had_started and -status not in (signal.SIGKILL, signal.SIGTERM)


class IsolatedProcess:
    """One child process, started when it is first needed and again after it has ended."""

    def __init__(self, preloaded: str = __name__) -> None:
        """`preloaded` names a module that the child imports as it starts."""
        self.preloaded = preloaded
        self._running: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._has_started = False

    def start(self) -> tuple["subprocess.Popen[bytes]", Connection]:
        if self._running is None:
            ours, theirs = Pipe()
            with theirs:
                self._running, self._has_started = (self.spawn(theirs), ours), False
        return self._running

    def spawn(self, connection: Connection) -> "subprocess.Popen[bytes]":
        """Start a process that serves the connection, and that sees none of the service's secrets."""
        environment = {name: value for name, value in os.environ.items() if not name.startswith("SUBSKILL_")}
        return subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(connection.fileno()), self.preloaded],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,  # parsers print
            pass_fds=[connection.fileno()],
            env=environment | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"},
        )

    def run(self, pickled_work: bytes, seconds: float, memory: float = math.inf) -> Any:
        """Call a pickled function in the child, and return its result or raise its error. This blocks.

        Raises TooLargeError if it exceeds its time or memory, and ChildEndedError if the child ends first.
        """
        child, connection = self.start()
        try:
            if not self._has_started:
                self._has_started = connection.recv()
            connection.send(seconds)
            connection.send_bytes(pickled_work)
            _watch(child.pid, connection, seconds, memory)
            has_failed, result = connection.recv()
            if isinstance(result, MemoryError):
                raise _too_large("more memory than there is")
        except (EOFError, ConnectionError):
            with suppress(subprocess.TimeoutExpired):
                child.wait(GRACE_SECONDS)
            self.close()
            raise ChildEndedError(child.wait(), self._has_started) from None
        except BaseException:
            self.close()
            raise
        if has_failed:
            raise result
        return result

    def close(self) -> None:
        if running := self._running:
            self._running, (child, connection) = None, running
            child.kill()
            child.communicate()
            connection.close()


def _watch(pid: int, connection: Connection, seconds: float, memory: float) -> None:
    """Wait for the child to answer or end, and raise TooLargeError if it exceeds its time or memory.

    Memory is polled, because setting RLIMIT_DATA fails on macOS and wherever the hard limit is lower.
    """
    deadline = time.monotonic() + seconds
    while not connection.poll(WATCH_EVERY):
        with suppress(psutil.NoSuchProcess):
            if memory < math.inf and psutil.Process(pid).memory_info().rss > memory:
                raise _too_large(f"more than {memory / 2**30:.2g} GiB of memory")
        if time.monotonic() > deadline:
            raise _too_large(f"longer than {seconds:.0f} s")


def _too_large(cost: str) -> TooLargeError:
    return TooLargeError(f"Reading the file takes {cost}. Export a shorter stretch or fewer channels.")


def run_isolated(
    parse: Callable[[bytes], T], data: bytes, seconds: float, memory: int = MAX_MEMORY_BYTES
) -> T:
    """Return `parse(data)`, computed in a new child process with limits on its time and memory.

    `parse` must be picklable. Raises InputError if the file is at fault, and RuntimeError if the child could
    not start or was killed from outside.
    """
    with closing(IsolatedProcess()) as process:
        try:
            return cast(T, process.run(pickle.dumps(partial(_parse_or_refuse, parse, data)), seconds, memory))
        except ChildEndedError as error:
            if not error.is_crash:
                raise
            raise truncated("its contents could not be decoded") from None


def _parse_or_refuse(parse: Callable[[bytes], T], data: bytes) -> T:
    try:
        return parse(data)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # a damaged file can make the library raise any kind of error
        raise truncated(f"its contents could not be decoded ({printable(str(error))})") from None


def serve(connection: Connection) -> None:
    """Run in the child: answer each piece of work with its result or its error, until the parent closes."""
    with suppress(EOFError, ConnectionError):
        connection.send(True)
        while True:
            # The alarm ends even native code that holds the interpreter's lock after its parent was killed.
            signal.alarm(int(connection.recv()) + GRACE_SECONDS)
            connection.send(_outcome(connection))
            signal.alarm(0)


def _outcome(connection: Connection) -> tuple[bool, object]:
    work = connection.recv()
    try:
        return False, work()
    except Exception as error:
        if not isinstance(error, InputError):
            error.add_note(traceback.format_exc())  # a traceback is not pickled
        return True, error


def _exit_with_parent() -> None:
    os.read(0, 1)  # the parent never writes here, so this returns when it ends
    os._exit(1)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    gc.disable()  # importing creates many objects and no garbage
    importlib.import_module(sys.argv[2])
    gc.freeze()
    gc.enable()
    serve(Connection(int(sys.argv[1])))
