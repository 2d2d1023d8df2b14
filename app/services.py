"""What the endpoints of one API process share."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from typing import Any, TypeVar

from anyio import CapacityLimiter, to_thread

from app.broker import Broker
from app.settings import Settings
from app.storage.database import Database

Result = TypeVar("Result")

_QUICK_THREADS, _LONG_THREADS = 4, 2
_FIRST_PAUSE, _LONGEST_PAUSE, _PAUSE_GROWTH = 0.01, 0.25, 1.25


class Services:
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
        self._parts |= {type(part): part for part in parts}

    def part(self, kind: type[Result]) -> Result:
        """Something of a higher layer, such as the library of models, that the application has added."""
        found: Result = self._parts[kind]
        return found

    async def compute(self, work: Callable[[], Result], *, long: bool = False) -> Result:
        """Run model code in a few threads of its own, leaving the rest to serve other requests."""
        return await to_thread.run_sync(work, limiter=self._long if long else self._quick)

    async def polls(self, seconds: float) -> AsyncIterator[None]:
        """Yield at once, then at growing intervals until `seconds` have passed or the server is stopping."""
        deadline, pause = time.monotonic() + seconds, _FIRST_PAUSE
        yield
        while (left := deadline - time.monotonic()) > 0 and not self.closing:
            await asyncio.sleep(min(pause, left))
            pause = min(pause * _PAUSE_GROWTH, _LONGEST_PAUSE)
            yield
