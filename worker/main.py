"""The entry point of one worker process, which takes jobs from Celery and from the jobs table.

Without a broker it polls the table often. With one it still polls once a second, so that a lost message or a
broker outage only delays a job.
"""

import gc
import importlib
import os
import pkgutil
import signal
import socket
import threading

import torch
from celery import signals

import worker.jobs
from app.processes import configure_logs
from app.services import Broker, celery_app, task_name
from app.settings import Settings
from app.storage.database import Database
from worker.runner import Runner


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


_POLL_SECONDS, _POLL_SECONDS_WITH_BROKER = (0.025, 0.25), (1, 1)  # just after a job, and at most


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
