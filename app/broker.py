"""Each job is published as a Celery task, `subskill.KIND`, with its id. The jobs table stays the truth, and
workers also look there, so a lost or doubled message is harmless."""

import logging
import os
import ssl
import threading
from collections.abc import Sequence
from queue import SimpleQueue

from celery import Celery

from app.settings import Settings
from app.storage.database import Record

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 1
_MOST_AT_ONCE = 1000  # of a whole cohort's fits; a task first runs the jobs that are ahead of its own
# Celery prefers these variables to any configuration. Where they are set, they are another application's.
_CELERY_OVERRIDES = (
    "BROKER_URL",
    "BROKER_READ_URL",
    "BROKER_WRITE_URL",
    "RESULT_BACKEND",
    "LOADER",
    "CONFIG_MODULE",
)


def task_name(kind: str) -> str:
    return f"subskill.{kind}"


def celery_app(settings: Settings, **transport: object) -> Celery:
    assert settings.broker_url is not None
    url = settings.broker_url.get_secret_value()
    for variable in _CELERY_OVERRIDES:
        os.environ.pop(f"CELERY_{variable}", None)
    app = Celery("subskill", broker=url, set_as_current=False)
    app.conf.update(
        task_ignore_result=True,
        task_publish_retry=False,
        broker_transport_options={"global_keyprefix": settings.broker_prefix, **transport},
        # Left to itself, Celery accepts any certificate.
        broker_use_ssl=url.lower().startswith("rediss:") and {"ssl_cert_reqs": ssl.CERT_REQUIRED},
    )
    return app


class Broker:
    """Publishes from a thread of its own, so that a frozen Redis delays no request."""

    def __init__(self, settings: Settings) -> None:
        self._celery = celery_app(
            settings, socket_timeout=_TIMEOUT_SECONDS, socket_connect_timeout=_TIMEOUT_SECONDS, max_retries=0
        )
        self._pending: SimpleQueue[Record] = SimpleQueue()
        threading.Thread(target=self._keep_sending, daemon=True).start()

    def publish(self, jobs: Sequence[Record]) -> None:
        for job in jobs[-_MOST_AT_ONCE:]:
            self._pending.put(job)

    def reachable(self) -> bool:
        try:
            with self._celery.connection_for_write() as connection:
                connection.connect()
        except Exception:  # each transport has errors of its own
            return False
        return True

    def _keep_sending(self) -> None:
        while True:
            job = self._pending.get()
            try:
                self._celery.send_task(task_name(job.kind), [job.id], queue=job.queue, ignore_result=True)
            except Exception as error:
                log.warning("broker unavailable", extra={"fields": {"error": str(error)}})
                self._pending = SimpleQueue()
