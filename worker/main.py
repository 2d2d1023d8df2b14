"""One worker process. Celery wakes it for each job. It also polls the jobs table: often if there is no
broker, and otherwise seldom, so that a lost message or a broker that is down only delays a job."""

import gc
import importlib
import signal
import threading

import torch
from celery import signals

from app.broker import WAKE_TASK, Broker, celery_app
from app.logs import configure_logs
from app.settings import Settings
from app.storage.database import Database
from worker.runner import Runner

_POLL_SECONDS, _POLL_SECONDS_WITH_BROKER = 0.05, 1


def work(settings: Settings, queue: str) -> None:
    configure_logs(settings.log_level)
    torch.set_num_threads(settings.threads if queue == "train" else 1)
    importlib.import_module(f"worker.jobs.{queue}")  # now, so that the first job does not wait for it
    gc.freeze()
    database = Database(settings.database, Broker(settings).wake if settings.broker_url else None)
    runner = Runner(settings, database, queue)
    signal.signal(signal.SIGTERM, lambda *_: runner.stopping.set())
    pause = _POLL_SECONDS_WITH_BROKER if settings.broker_url else _POLL_SECONDS
    threads = [
        threading.Thread(target=runner.stay_present),
        threading.Thread(target=runner.poll, args=(pause,)),
    ]
    for thread in threads:
        thread.start()
    try:
        if settings.broker_url:
            _listen(settings, runner, queue)
        else:
            threads[-1].join()
    finally:
        runner.stopping.set()
        for thread in threads:
            thread.join()


def _listen(settings: Settings, runner: Runner, queue: str) -> None:
    app = celery_app(settings)
    app.conf.update(
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        worker_enable_remote_control=False,
        worker_prefetch_multiplier=0,  # a solo worker that is busy reads no messages in any case
    )

    def wake() -> None:
        runner.drain()

    app.task(wake, name=WAKE_TASK)
    signals.setup_logging.connect(lambda **_: None, weak=False)  # keeps ours
    signals.worker_shutting_down.connect(lambda **_: runner.stopping.set(), weak=False)
    # The solo pool runs jobs in this process. Forking after torch has started its threads hangs.
    app.Worker(
        queues=[queue],
        pool_cls="solo",
        quiet=True,
        redirect_stdouts=False,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()
