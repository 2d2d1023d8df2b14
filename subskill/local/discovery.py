"""A server leaves its address in the data folder, and holds a lock beside it for as long as it lives. So an
address that a killed server left is never used, and no key goes to whatever has taken its port."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
from filelock import FileLock, Timeout

from app.settings import Settings, admin_secret
from subskill_client import Client, SubskillError

_LOCK_SECONDS = 0.2  # a command that is looking for a server holds the lock for an instant
_PROBE_SECONDS = 5
_WILDCARDS = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}


def address(host: str, port: int) -> str:
    """At which this machine reaches a server that listens there."""
    return str(httpx.URL(scheme="http", host=_WILDCARDS.get(host, host), port=port))


def _note(settings: Settings) -> Path:
    """One for each database, since servers on different ones can share the default data folder."""
    database = settings.database_url.get_secret_value() if settings.database_url else ""
    return settings.private_dir() / f"server-{hashlib.sha256(database.encode()).hexdigest()[:8]}"


@contextmanager
def announced(settings: Settings, url: str) -> Iterator[None]:
    with ExitStack() as stack:
        with suppress(OSError):  # another server has the lock, or the folder is read-only
            stack.enter_context(FileLock(f"{_note(settings)}.lock", timeout=_LOCK_SECONDS))
            _note(settings).write_text(url)
        yield


def find_server(settings: Settings) -> Client | None:
    """One that works on the same database, has its workers, and takes our key."""
    with suppress(OSError):
        try:
            with FileLock(f"{_note(settings)}.lock", timeout=0):
                return None
        except Timeout:
            return ready_client(_note(settings).read_text(), admin_secret(settings))
    return None


def ready_client(url: str, key: str) -> Client | None:
    with suppress(SubskillError), Client(url, key, timeout=_PROBE_SECONDS, retries=0) as probe:
        if probe.get("/readyz")["status"] == "ready" and probe.get("/v1/keys/current"):
            return Client(url, key)
    return None
