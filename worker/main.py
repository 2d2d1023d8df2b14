"""One worker process. Celery hands it each job. It also polls the jobs table: often if there is no
broker, and otherwise seldom, so that a lost message or a broker that is down only delays a job."""

import gc
import importlib
import signal
import threading

import torch

from app.broker import Broker
from app.logs import configure_logs
from app.settings import Settings
from app.storage.database import Database
from worker.runner import Runner
from worker.tasks import listen

_POLL_SECONDS, _POLL_SECONDS_WITH_BROKER = (0.025, 0.25), (1, 1)  # just after a job, and at most


def work(settings: Settings, queue: str) -> None:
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
        threading.Thread(target=runner.stay_present),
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
