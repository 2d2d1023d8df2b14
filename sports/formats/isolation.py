"""Runs a native parser in a child process, so that a corrupt file cannot crash or hang the service.

The readers of AiM .xrk files and of workbooks use it.
"""

import os
import pickle
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar, cast

import psutil

from sports import InputError, TooLargeError
from sports.formats.decoding import printable, truncated

MAX_MEMORY_BYTES = 4 * 2**30
WATCH_EVERY = 0.02  # s
PARSING = b"."  # sent by the child once it has started, so that any later failure is the file's fault

T = TypeVar("T")


def run_isolated(
    parse: Callable[[bytes], T], data: bytes, seconds: float, memory: int = MAX_MEMORY_BYTES
) -> T:
    """Return `parse(data)`, computed in a child process with limits on its time and memory.

    `parse` must be picklable. Raises InputError if the file is at fault, and RuntimeError if the child could
    not start or was killed from outside.
    """
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SUBSKILL_")}
    environment |= {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"}
    command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
    with (
        subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment) as child,
        ThreadPoolExecutor(1) as pool,
    ):
        exchange = pool.submit(child.communicate, pickle.dumps((parse, data, seconds)))
        try:
            _watch(child, seconds, memory)
        finally:
            child.kill()
        answer, _ = exchange.result()
    if not answer.startswith(PARSING) or -child.returncode in (signal.SIGKILL, signal.SIGTERM):
        raise RuntimeError(f"The process for decoding a file failed or was ended ({child.returncode}).")
    if child.returncode:
        raise truncated("its contents could not be decoded")
    result = pickle.loads(memoryview(answer)[len(PARSING) :])
    if isinstance(result, InputError):
        raise result
    return cast(T, result)


def _watch(child: "subprocess.Popen[bytes]", seconds: float, memory: int) -> None:
    """Wait for the child to exit, and raise TooLargeError if it exceeds its time or memory.

    Memory is polled, because setting RLIMIT_DATA fails on macOS and wherever the hard limit is lower.
    """
    deadline, process = time.monotonic() + seconds, psutil.Process(child.pid)
    while child.poll() is None:
        with suppress(psutil.NoSuchProcess):
            if process.memory_info().rss > memory:
                raise _too_large(f"more than {memory / 2**30:.2g} GiB of memory")
        if time.monotonic() > deadline:
            raise _too_large(f"longer than {seconds:.0f} s")
        time.sleep(WATCH_EVERY)


def _too_large(cost: str) -> TooLargeError:
    return TooLargeError(f"Decoding the file takes {cost}. Export a shorter stretch, or export it as text.")


def _serve() -> None:
    """Run in the child: read the job from standard input, and write its result or error to
    standard output.
    """
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as answer:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # parsers print
        parse, data, seconds = pickle.load(sys.stdin.buffer)
        signal.alarm(int(seconds) + 5)  # so that it ends even if its watcher was killed
        os.write(answer.fileno(), PARSING)
        try:
            result = parse(data)
        except InputError as error:
            result = error
        except MemoryError:
            result = _too_large("more memory than there is")
        except Exception as error:  # a damaged file can make the library raise any kind of error
            result = truncated(f"its contents could not be decoded ({printable(str(error))})")
        pickle.dump(result, answer)


if __name__ == "__main__":
    _serve()
