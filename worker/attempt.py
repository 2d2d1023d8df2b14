"""What a kind of job is given, and what it gives back."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection

from app.domains.store import Domain
from app.models.library import Library
from app.settings import Settings
from app.storage.database import Database, Record

Store = Callable[[Connection, Domain], dict[str, Any]]
"""Runs under the lock of the job's person, or else its domain, in the transaction that ends the job.
Returns the job's result."""


class AbandonedError(Exception):
    """The job is no longer this worker's to finish, or the worker is stopping."""


@dataclass
class Attempt:
    row: Record
    settings: Settings
    database: Database
    library: Library
    stopping: threading.Event
    lost: threading.Event = field(default_factory=threading.Event)
    done: float = 0.0

    def progress(self, share: float) -> None:
        """Report the share of the work that is done. This is also where work is stopped."""
        if self.lost.is_set() or self.stopping.is_set():
            raise AbandonedError
        self.done = min(max(self.done, float(share)), 1.0)
