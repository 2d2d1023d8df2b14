"""Runs one worker process: it claims jobs from one queue, runs them, and stores each one's result.

`work` is the entry point, which `worker.supervisor` calls. Jobs arrive from Celery and from the jobs table.
Without a broker the table is polled often. With one it is still polled once a second, so that a lost message
or a broker outage only delays a job.

The `Runner` renews a job's lease while it works, stores the result in the transaction that ends the job, and
decides whether a failed attempt is retried. The work itself is in `worker.jobs`, one module for each kind.
"""

import gc
import importlib
import logging
import os
import pkgutil
import signal
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import torch
from celery import signals
from sqlalchemy import Connection
from sqlalchemy.exc import SQLAlchemyError

import worker.jobs
from app.domains.service import Domain, find_domain
from app.errors import OutdatedError, ProblemError
from app.jobs.service import (
    BEAT_SECONDS,
    check_in,
    check_out,
    claim_job,
    forfeit_jobs,
    mark_failed,
    mark_succeeded,
    release_job,
    renew_lease,
    worker_name,
)
from app.models.service import Library
from app.processes import configure_logs, request_id
from app.services import Broker, celery_app, task_name
from app.settings import Settings
from app.storage.database import Database, Record, full_disk_cause
from assessment.records import NotReadyError, RefusedError
from sports import InputError

Store = Callable[[Connection, Domain], dict[str, Any]]
"""A function that writes a job's work to the database and returns the job's result.

The runner calls it with the domain locked, in the transaction that marks the job as succeeded.
"""


class AbandonedError(Exception):
    """Raised to abort a job, because this worker has lost the job's lease or is shutting down."""


@dataclass
class JobAttempt:
    """One attempt at a job: its row, the resources that it may use, and its progress."""

    row: Record
    settings: Settings
    database: Database
    library: Library
    stopping: threading.Event
    lost: threading.Event = field(default_factory=threading.Event)
    done: float = 0.0

    def progress(self, share: float) -> None:
        """Note the fraction of the job that is done, which is stored when its lease is next renewed.

        Raises AbandonedError if the job must stop.
        """
        if self.lost.is_set() or self.stopping.is_set():
            raise AbandonedError
        self.done = min(max(self.done, float(share)), 1.0)


log = logging.getLogger(__name__)

_RENEW_SECONDS = 0.5
_GRACE_SECONDS = 5  # how long a job may take to stop, once told to, before the process exits
_FULL_DISK_SECONDS = 2
_REFUSALS = (ProblemError, RefusedError, NotReadyError, InputError)


class Runner:
    """Runs the jobs of one queue, one at a time."""

    def __init__(self, settings: Settings, database: Database, queue: str) -> None:
        self.name, self.queue = worker_name(os.getpid()), queue
        self.stopping = threading.Event()
        self._settings, self._database = settings, database
        self._library = Library(database)
        self._busy = threading.Lock()
        self._has_celery_task = False
        self._dropped_job = False
        self._postponed: tuple[Record, str] | None = None  # a job to requeue, and its disk-full message
        self._last_job_ended = time.monotonic()

    def send_heartbeats(self) -> None:
        """Record this worker's heartbeat every few seconds, for the readiness check, until it stops."""
        while not self.stopping.is_set():
            with suppress(SQLAlchemyError), self._database.writing() as connection:
                check_in(connection, self.name, self.queue)
            self.stopping.wait(BEAT_SECONDS)
        with suppress(SQLAlchemyError), self._database.writing() as connection:
            check_out(connection, self.name)

    def poll(self, shortest: float, longest: float) -> None:
        """Check for jobs until the worker stops, pausing longer the longer it has been idle."""
        while not self.stopping.wait(min(shortest + (time.monotonic() - self._last_job_ended) / 20, longest)):
            self.drain()

    def drain(self) -> None:
        """Run waiting jobs one after another, until none is left or Celery delivers a task to this worker."""
        while not self._has_celery_task and self._run_next():
            pass

    def run(self, job_id: int) -> str:
        """Run the job that Celery delivered, and return its outcome.

        Older waiting jobs run first, so that the queue's order holds and a job whose message was lost still
        runs.
        """
        self._has_celery_task, outcome = True, "not waiting"
        try:
            while ran := self._run_next(job_id):
                outcome = ran[1] if ran[0] == job_id else outcome
        finally:
            self._has_celery_task = False
        return outcome

    def _run_next(self, until: int | None = None) -> tuple[int, str] | None:
        """Claim and run one job, under a lock. Return its id and outcome, or None if nothing ran."""
        with self._busy:
            if self.stopping.is_set():
                return None
            try:
                self._hand_back_postponed()
                if self._dropped_job:
                    with self._database.writing() as connection:
                        forfeit_jobs(connection, self.name, self._settings.max_attempts)
                    self._dropped_job = False
                row = claim_job(self._database, self.queue, self.name, self._settings.lease_seconds, until)
                return None if row is None else (row.id, self._run(row))
            except SQLAlchemyError as error:
                self._dropped_job = True  # in case a job had been claimed
                log.warning(
                    "database unavailable", extra={"fields": {"error": str(error).partition("\n")[0]}}
                )
                self.stopping.wait(1)
                return None

    def _run(self, row: Record) -> str:
        job = JobAttempt(row, self._settings, self._database, self._library, self.stopping)
        token, started, ended = request_id.set(row.request_id), time.monotonic(), threading.Event()
        threading.Thread(target=self._keep_lease, args=(job, ended), daemon=True).start()
        try:
            outcome = self._attempt(job)
            fields = {"job": row.id, "kind": row.kind, "attempt": row.attempt, "outcome": outcome}
            log.info("job", extra={"fields": fields | {"ms": round((time.monotonic() - started) * 1000)}})
        finally:
            ended.set()
            self._last_job_ended = time.monotonic()
            request_id.reset(token)
        return outcome

    def _attempt(self, job: JobAttempt) -> str:
        """Run a job and store its result, or else record why it did not finish. Return the outcome."""
        try:
            store = importlib.import_module(f"worker.jobs.{job.row.kind}").run(job)
            with self._database.writing() as connection:
                result = store(connection, find_domain(connection, job.row.domain_id, lock=True))
                if not mark_succeeded(connection, job.row, result):
                    raise AbandonedError  # rolls the transaction back
        except AbandonedError:
            with self._database.writing() as connection:
                release_job(connection, job.row)
            return "abandoned"
        except OutdatedError as error:
            self._fail(job, str(error), self._settings.max_attempts)
            return "outdated"
        except _REFUSALS as error:
            self._fail(job, str(error), 1)
            return "refused"
        except Exception as error:
            if cause := full_disk_cause(error):
                self._postponed = job.row, cause
                self._hand_back_postponed()
                return "postponed"
            log.exception("job crashed", extra={"fields": {"job": job.row.id}})
            message = f"The job crashed ({type(error).__name__}). The worker's log has the cause."
            self._fail(job, message, self._settings.max_attempts)
            return "crashed"
        return "succeeded"

    def _hand_back_postponed(self) -> None:
        """Requeue a job that failed on a full disk, without counting a failure, and then pause.

        If even that write fails, it is tried again before any other job is claimed.
        """
        if self._postponed:
            log.error("disk full", extra={"fields": {"job": self._postponed[0].id}})
            with self._database.writing() as connection:
                release_job(connection, *self._postponed)
            self._postponed = None
            self.stopping.wait(_FULL_DISK_SECONDS)

    def _fail(self, job: JobAttempt, error: str, max_attempts: int) -> None:
        with self._database.writing() as connection:
            mark_failed(connection, job.row, error, max_attempts)

    def _keep_lease(self, job: JobAttempt, ended: threading.Event) -> None:
        """Renew a running job's lease until it ends, and tell it to stop if the lease or its time runs out.

        If the job does not stop within `_GRACE_SECONDS`, the process exits so that the supervisor replaces
        it.
        """
        limit = self._settings.fit_seconds if self.queue == "fit" else self._settings.train_seconds
        deadline = time.monotonic() + limit
        while not ended.wait(_RENEW_SECONDS):
            with suppress(SQLAlchemyError):
                if time.monotonic() > deadline:
                    setting = f"SUBSKILL_{self.queue.upper()}_SECONDS"
                    self._fail(job, f"The job ran past its limit of {limit:g} s: raise {setting}.", 1)
                    break
                with self._database.writing() as connection:
                    if not renew_lease(connection, job.row, self._settings.lease_seconds, job.done):
                        break
        job.lost.set()
        if not ended.wait(_GRACE_SECONDS):
            log.error("job would not stop, so this worker is replaced", extra={"fields": {"job": job.row.id}})
            os._exit(1)


# The process


class JobError(Exception):
    """Marks the Celery task of an unsuccessful attempt as failed. The job's row has the cause."""


def listen(settings: Settings, runner: Runner) -> None:
    """Run a Celery worker that passes each task to the runner, with one task name for each kind of job."""
    app = celery_app(settings)
    app.conf.update(
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        worker_cancel_long_running_tasks_on_connection_loss=True,  # harmless: ours are acknowledged early
        worker_send_task_events=True,
        # Under any limit, Celery can take a second to notice that a thread is free: too long for a fit.
        worker_prefetch_multiplier=0,
        worker_disable_prefetch=runner.queue != "fit",
    )

    def run(job: int) -> str:
        outcome = runner.run(job)
        if outcome in ("outdated", "refused", "crashed"):
            raise JobError(f"Job {job}: {outcome}")
        return outcome

    for kind in pkgutil.iter_modules(worker.jobs.__path__):
        app.task(run, name=task_name(kind.name), throws=(JobError,))
    signals.setup_logging.connect(lambda **_: None, weak=False)  # stops Celery from replacing our logging
    signals.worker_shutting_down.connect(lambda **_: runner.stopping.set(), weak=False)
    # One thread, so that the main one can answer `celery inspect`. Forking after torch has run hangs.
    app.Worker(
        hostname=f"{runner.queue}-{os.getpid()}@{socket.gethostname()}",
        queues=[runner.queue],
        pool_cls="threads",
        concurrency=1,
        quiet=True,
        redirect_stdouts=False,
        without_gossip=True,
        without_mingle=True,
    ).start()


_POLL_SECONDS, _POLL_SECONDS_WITH_BROKER = (0.025, 0.25), (1, 1)  # (shortest, longest) pauses


def work(settings: Settings, queue: str) -> None:
    """Run the jobs of one queue in this process until SIGTERM."""
    configure_logs(settings.log_level)
    torch.set_num_threads(settings.threads if queue == "train" else 1)
    importlib.import_module(f"worker.jobs.{queue}")  # now, so that the first job does not wait for it
    gc.freeze()
    publisher = Broker(settings).publish if settings.broker_url else None
    database = Database(settings.database, publisher, settings.lock_seconds)
    runner = Runner(settings, database, queue)
    signal.signal(signal.SIGTERM, lambda *_: runner.stopping.set())
    pauses = _POLL_SECONDS_WITH_BROKER if settings.broker_url else _POLL_SECONDS
    threads = [
        threading.Thread(target=runner.send_heartbeats),
        threading.Thread(target=runner.poll, args=pauses),
    ]
    for thread in threads:
        thread.start()
    try:
        if settings.broker_url:
            listen(settings, runner)
        else:
            threads[-1].join()
    finally:
        runner.stopping.set()
        for thread in threads:
            thread.join()
