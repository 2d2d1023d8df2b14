"""Running a native parser in a process of its own, where a corrupt file can crash or hang only that."""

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

from sports.errors import InputError, TooLargeError
from sports.formats.decoding import printable, truncated

MAX_MEMORY_BYTES = 4 * 2**30
WATCH_EVERY = 0.02  # s
PARSING = b"."  # the child's word that it has started, so that whatever fails later is the file's fault

T = TypeVar("T")


def run_isolated(
    parse: Callable[[bytes], T], data: bytes, seconds: float, memory: int = MAX_MEMORY_BYTES
) -> T:
    """`parse` must pickle. Raises InputError where the file is at fault, and RuntimeError where we are."""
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
    """Memory is watched from outside, because macOS refuses RLIMIT_DATA and so does a lower hard limit."""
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
        except Exception as error:  # a library meets damage with whatever error its next line raises
            result = truncated(f"its contents could not be decoded ({printable(str(error))})")
        pickle.dump(result, answer)


if __name__ == "__main__":
    _serve()
