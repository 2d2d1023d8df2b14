"""Redis only wakes workers. They take jobs from the database, so a lost or doubled message is harmless."""

import logging
import threading
from queue import SimpleQueue

from celery import Celery

from app.settings import Settings

log = logging.getLogger(__name__)

WAKE_TASK = "subskill.wake"
_TIMEOUT_SECONDS = 1


def celery_app(settings: Settings, **transport: object) -> Celery:
    assert settings.broker_url is not None
    app = Celery("subskill", broker=settings.broker_url.get_secret_value(), set_as_current=False)
    app.conf.update(
        task_ignore_result=True,
        task_publish_retry=False,
        broker_transport_options={"global_keyprefix": settings.broker_prefix, **transport},
    )
    return app


class Broker:
    """Publishes from a thread of its own, so that a frozen Redis delays no request."""

    def __init__(self, settings: Settings) -> None:
        self._celery = celery_app(
            settings, socket_timeout=_TIMEOUT_SECONDS, socket_connect_timeout=_TIMEOUT_SECONDS, max_retries=0
        )
        self._pending: SimpleQueue[str] = SimpleQueue()
        threading.Thread(target=self._publish, daemon=True).start()

    def wake(self, queue: str) -> None:
        self._pending.put(queue)

    def reachable(self) -> bool:
        try:
            with self._celery.connection_for_write() as connection:
                connection.connect()
        except Exception:  # each transport has errors of its own
            return False
        return True

    def _publish(self) -> None:
        while True:
            queue = self._pending.get()
            try:
                self._celery.send_task(WAKE_TASK, queue=queue, ignore_result=True)
            except Exception as error:
                log.warning("broker unavailable", extra={"fields": {"error": str(error)}})
                self._pending = SimpleQueue()  # workers also look for jobs by themselves
