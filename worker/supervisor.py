"""Starts one worker process for each queue, and replaces any that dies or freezes.

The command line runs it. Each queue has its own process, so that training never delays a fit.
"""

import itertools
import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from ctypes import c_double

from sqlalchemy.exc import SQLAlchemyError

from app.jobs.service import check_out, forfeit_jobs, worker_name
from app.processes import SPAWN, follow_parent
from app.settings import Settings
from app.storage.database import Database

log = logging.getLogger(__name__)

_CHECK_SECONDS = 0.25
_START_SECONDS = 120
_RESTART_SECONDS = 1  # the minimum time between restarts of a worker that keeps dying
_STOP_SECONDS = 4  # with the API's 5 s for shutdown, this fits within Docker's 10 s grace period


def _child(settings: Settings, queue: str, allowance: c_double) -> None:
    follow_parent()
    from worker.runner import work  # here, so that the supervisor need not load torch

    def beat() -> None:
        while True:
            allowance.value = settings.lease_seconds
            time.sleep(_CHECK_SECONDS)

    threading.Thread(target=beat, daemon=True).start()
    work(settings, queue)


class _Worker:
    def __init__(self, settings: Settings, queue: str) -> None:
        # Seconds left until its next heartbeat is overdue. They are counted down, and not read off a clock,
        # so that suspending the whole machine does not make every worker look frozen.
        self._allowance = SPAWN.RawValue(c_double, _START_SECONDS)
        self.process = SPAWN.Process(target=_child, args=(settings, queue, self._allowance), name=queue)
        self.process.start()
        self._started = time.monotonic()

    def fault(self) -> str | None:
        """Count down the worker's heartbeat timer, and return "worker froze", "worker died" or None."""
        self._allowance.value -= _CHECK_SECONDS
        if self.process.exitcode is None:
            return "worker froze" if self._allowance.value < 0 else None
        return "worker died" if time.monotonic() > self._started + _RESTART_SECONDS else None

    def end(self, seconds: float = 0) -> None:
        self.process.join(max(seconds, 0))
        self.process.kill()
        self.process.join()


def _replace(settings: Settings, worker: _Worker, fault: str) -> _Worker:
    worker.end()
    process = worker.process
    log.warning(fault, extra={"fields": {"queue": process.name, "exit": process.exitcode}})
    database, name = Database(settings.database), worker_name(process.pid)
    with suppress(SQLAlchemyError), database.writing() as connection:  # on failure, its leases expire later
        forfeit_jobs(connection, name, settings.max_attempts)
        check_out(connection, name)
    database.engine.dispose()
    return _Worker(settings, process.name)


@contextmanager
def running_workers(settings: Settings, queues: Sequence[str]) -> Iterator[None]:
    """Run one supervised worker process per queue for the duration of the `with` block.

    On leaving the block, each worker is asked to requeue its job and stop.
    """
    workers = [_Worker(settings, queue) for queue in queues]
    leaving = threading.Event()

    def watch() -> None:
        while not leaving.wait(_CHECK_SECONDS):
            faults = [worker.fault() for worker in workers]
            for worker in itertools.compress(workers, faults):
                worker.end()  # all of them first, since any may hold a lock that replacing another needs
            for index, fault in enumerate(faults):
                if fault:
                    workers[index] = _replace(settings, workers[index], fault)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        leaving.set()
        watcher.join()
        deadline = time.monotonic() + _STOP_SECONDS
        for worker in workers:
            worker.process.terminate()
        for worker in workers:
            worker.end(deadline - time.monotonic())
