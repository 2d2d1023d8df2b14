"""A runner as a Celery worker, with one named task for each kind of job."""

import os
import pkgutil
import socket

from celery import signals

import worker.jobs
from app.broker import celery_app, task_name
from app.settings import Settings
from worker.runner import Runner


class JobError(Exception):
    """Shows an attempt that went wrong as a failed task. The job's row has the cause."""


def listen(settings: Settings, runner: Runner) -> None:
    app = celery_app(settings)
    app.conf.update(
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        worker_cancel_long_running_tasks_on_connection_loss=True,  # none of ours: they are acknowledged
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
    signals.setup_logging.connect(lambda **_: None, weak=False)  # keeps ours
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
