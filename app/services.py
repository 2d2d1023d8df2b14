"""Holds what the endpoints of one API process share: the database, the job broker and the thread pools.

After a transaction that added jobs has committed, the broker publishes each as the Celery task
`subskill.KIND` with the job's id. Workers also poll the jobs table, so a lost or repeated message is
harmless.
"""

import asyncio
import logging
import os
import ssl
import threading
import time
from collections.abc import AsyncIterator, Callable, Hashable, Sequence
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from anyio import CapacityLimiter, to_thread
from cachetools import LRUCache
from celery import Celery

from app.settings import Settings
from app.storage.database import Database, Record

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 1
# Publishing the newest is enough, because each task first runs the jobs ahead of its own.
_MAX_PUBLISHED = 1000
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
    """Return a Celery application that is connected to the configured broker."""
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
    """Publishes jobs to Celery from a background thread, so that an unresponsive Redis delays no request."""

    def __init__(self, settings: Settings) -> None:
        self._celery = celery_app(
            settings, socket_timeout=_TIMEOUT_SECONDS, socket_connect_timeout=_TIMEOUT_SECONDS, max_retries=0
        )
        self._pending: SimpleQueue[Record] = SimpleQueue()
        threading.Thread(target=self._keep_sending, daemon=True).start()

    def publish(self, jobs: Sequence[Record]) -> None:
        for job in jobs[-_MAX_PUBLISHED:]:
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


Result = TypeVar("Result")


class SharedCache(Generic[Result]):
    """A bounded cache for all of a process's threads, which drops what was used longest ago.

    A key must name every input of its value, so that nothing in the cache can go out of date.
    """

    def __init__(self, capacity: int, size_of: Callable[[Result], int] | None = None) -> None:
        self._kept: LRUCache[Hashable, Result] = LRUCache(capacity, size_of)
        self._lock = threading.Lock()

    def find(self, key: Hashable) -> Result | None:
        with self._lock:
            return self._kept.get(key)

    def keep(self, key: Hashable, value: Result) -> Result:
        with self._lock, suppress(ValueError):  # a value that alone exceeds the capacity is not kept
            self._kept[key] = value
        return value

    def get(self, key: Hashable, make: Callable[[], Result]) -> Result:
        """Return the value under this key, after making it if there is none."""
        return self.keep(key, make()) if (found := self.find(key)) is None else found


_QUICK_THREADS, _LONG_THREADS = 4, 2
_FIRST_PAUSE, _LONGEST_PAUSE, _PAUSE_GROWTH = 0.01, 0.25, 1.25


class Services:
    """The database, broker, thread pools and other components that all endpoints of one process share."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.broker = Broker(settings) if settings.broker_url else None
        self.database = Database(
            settings.database, self.broker.publish if self.broker else None, settings.lock_seconds
        )
        self.closing = False
        self._quick, self._long = CapacityLimiter(_QUICK_THREADS), CapacityLimiter(_LONG_THREADS)
        self._parts: dict[type, Any] = {}

    def add(self, *parts: object) -> None:
        """Register shared objects, such as the model cache, so that `part` can look them up by type.

        They come from higher layers, which this module cannot import.
        """
        self._parts |= {type(part): part for part in parts}

    def part(self, kind: type[Result]) -> Result:
        """Return the registered component of this type, such as the model cache or the rate limiter."""
        found: Result = self._parts[kind]
        return found

    async def compute(self, work: Callable[[], Result], *, long: bool = False) -> Result:
        """Run CPU-bound work in a small thread pool, so that it does not block other requests.

        `long` work has a separate pool, so that it cannot delay quick answers.
        """
        return await to_thread.run_sync(work, limiter=self._long if long else self._quick)

    async def polls(self, seconds: float) -> AsyncIterator[None]:
        """Yield once for each try of a polling loop, at growing intervals, until `seconds` or shutdown."""
        deadline, pause = time.monotonic() + seconds, _FIRST_PAUSE
        yield
        while (left := deadline - time.monotonic()) > 0 and not self.closing:
            await asyncio.sleep(min(pause, left))
            pause = min(pause * _PAUSE_GROWTH, _LONGEST_PAUSE)
            yield
