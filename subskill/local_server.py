"""Starts or finds the service on this machine, for commands that were given no `--url`.

`serve` and `demo` run a lasting server. Other commands look for that server, and otherwise run a private one
inside their own process. Commands import this module only when they need it, and its functions import the API
and torch only when they start a server.
"""

import hashlib
import logging
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import httpx
from filelock import FileLock, Timeout
from pydantic import SecretStr, ValidationError
from sqlalchemy.exc import ArgumentError, DBAPIError

from app.processes import SPAWN, configure_logs, follow_parent
from app.settings import Settings, admin_secret, new_secret, read_settings
from subskill_client import Client, SubskillError

if TYPE_CHECKING:
    from app.storage.database import Database


_LOCK_SECONDS = 0.2  # a command that is looking for a server holds the lock for an instant
_PROBE_SECONDS = 5
_STARTUP_POLL_SECONDS = 0.25
_JOB_POLL_SECONDS = 0.05
_HOST = "127.0.0.1"
_WILDCARDS = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}


def load_settings() -> Settings:
    """Read the settings from the environment. An invalid one raises an error that names its variable."""
    try:
        return read_settings()
    except ValidationError as error:
        fault = error.errors()[0]
        raise SubskillError(f"Correct SUBSKILL_{str(fault['loc'][0]).upper()}: {fault['msg']}.") from None


def prepare(settings: Settings) -> Settings:
    """Set up logging, migrate the database to this release's schema, and return `settings`."""
    from app.storage.maintenance import StorageError, migrate  # Alembic is slow to load

    configure_logs(settings.log_level)
    try:
        migrate(settings.database)
    except StorageError as error:
        raise SubskillError(str(error)) from None
    except (DBAPIError, ArgumentError) as error:
        cause = str(getattr(error, "orig", error)).partition("\n")[0]
        setting = "SUBSKILL_DATABASE_URL" if settings.database_url else "SUBSKILL_DATA_DIR"
        raise SubskillError(f"The database cannot be opened ({cause}): check {setting}.") from None
    return settings


def address(host: str, port: int) -> str:
    """Return the URL at which this machine can reach a server that listens on `host` and `port`."""
    return str(httpx.URL(scheme="http", host=_WILDCARDS.get(host, host), port=port))


def _address_file(settings: Settings) -> Path:
    """Return the path of the file in which a running server records its URL.

    Each database has its own file, because servers on different databases can share one data folder.
    """
    database = settings.database_url.get_secret_value() if settings.database_url else ""
    return settings.private_dir() / f"server-{hashlib.sha256(database.encode()).hexdigest()[:8]}"


@contextmanager
def announced(settings: Settings, url: str) -> Iterator[None]:
    """Record the server's URL in the data folder, and hold a lock beside it until the block ends.

    The lock dies with the process. A URL left by a killed server is therefore ignored, and the admin key is
    never sent to another program that has taken its port.
    """
    with ExitStack() as stack:
        with suppress(OSError):  # another server has the lock, or the folder is read-only
            stack.enter_context(FileLock(f"{_address_file(settings)}.lock", timeout=_LOCK_SECONDS))
            _address_file(settings).write_text(url)
        yield


def find_server(settings: Settings) -> Client | None:
    """Return a client for the ready server that uses the same database as `settings`, or None."""
    with suppress(OSError):
        try:
            with FileLock(f"{_address_file(settings)}.lock", timeout=0):
                return None
        except Timeout:
            return ready_client(_address_file(settings).read_text(), admin_secret(settings))
    return None


def ready_client(url: str, key: str) -> Client | None:
    """Return a client for `url` if the server there is ready and accepts `key`, or else None."""
    with suppress(SubskillError), Client(url, key, timeout=_PROBE_SECONDS, retries=0) as probe:
        if probe.get("/readyz")["status"] == "ready" and probe.get("/v1/keys/current"):
            return Client(url, key)
    return None


def serve(settings: Settings, host: str, port: int) -> None:
    """Run the API until it is stopped. In embedded mode (no broker), also run a worker for each queue."""
    configure_logs(settings.log_level)
    logging.getLogger("app.main").info("starting: migrating the database, then loading the model's libraries")
    from app.jobs.service import QUEUES
    from worker.supervisor import running_workers

    prepare(settings)
    with running_workers(settings, [] if settings.broker_url else QUEUES):
        from app.main import run_server  # loads torch, so the workers are started first

        with announced(settings, address(host, port)):
            run_server(settings, host, port)


@contextmanager
def demo_server(settings: Settings, ports: Sequence[int]) -> Iterator[tuple[Client, bool]]:
    """Yield a client for the demo, and whether a new server was started for it.

    A server that is already running is reused. Otherwise one starts on the first free port of `ports`, and
    leaving the block waits until the user presses Ctrl-C.
    """
    if running := find_server(settings):
        with running:
            yield running, False
        return
    settings = prepare(settings.model_copy(update={"broker_url": None, "log_level": "WARNING"}))
    port, key = _free_port(ports), admin_secret(settings)
    server = SPAWN.Process(target=_serve_as_child, args=(settings, port))
    server.start()
    try:
        while not (client := ready_client(address(_HOST, port), key)):
            server.join(_STARTUP_POLL_SECONDS)
            if server.exitcode is not None:
                raise SubskillError("The server did not start: its log above has the cause.")
        with client:
            yield client, True
        with suppress(KeyboardInterrupt):
            server.join()
    finally:
        server.terminate()
        server.join()


def _serve_as_child(settings: Settings, port: int) -> None:
    follow_parent()
    serve(settings, _HOST, port)


def _free_port(ports: Sequence[int]) -> int:
    """Return the first of `ports` that is free. Port 0 means any free port."""
    for port in ports:
        with suppress(OSError), socket.create_server((_HOST, port)) as probe:
            return int(probe.getsockname()[1])
    raise SubskillError(f"Port {ports[0]} is taken: choose another with --port.")


@contextmanager
def private_server(settings: Settings) -> Iterator[Client]:
    """Run the API inside this process for the length of the block, and yield a client for it.

    It listens only on the loopback address, under a random key. It is safe to run beside other servers and
    workers on the same database.
    """
    import uvicorn

    from app.main import create_app
    from app.services import Services

    key = new_secret()
    settings = prepare(settings.model_copy(update={"api_key": SecretStr(key), "log_level": "WARNING"}))
    services = Services(settings)
    server = uvicorn.Server(uvicorn.Config(create_app(services), log_config=None, access_log=False))
    # Bound here, so that the first request simply waits for the server to start.
    with socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        url = address(*listener.getsockname())
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with _running_jobs(settings, services.database), Client(url, key) as client:
                yield client
        finally:
            server.should_exit = services.closing = True
            thread.join()


@contextmanager
def _running_jobs(settings: Settings, database: "Database") -> Iterator[None]:
    """Run, in a background thread, the jobs of any queue that has no live worker.

    If the block ends normally, the jobs that are still queued are finished first.
    """
    import torch
    from sqlalchemy.exc import SQLAlchemyError

    from app.jobs.service import live_workers
    from worker.runner import Runner

    # The train queue is drained first, because training queues fit jobs.
    runners = {queue: Runner(settings, database, queue) for queue in ("train", "fit")}
    leaving = threading.Event()

    def work() -> None:
        torch.set_num_threads(settings.threads)
        is_last = False
        while not is_last:
            is_last = leaving.wait(_JOB_POLL_SECONDS)
            with suppress(SQLAlchemyError):
                with database.reading() as connection:
                    unserved = [queue for queue in runners if not live_workers(connection)[queue]]
                for queue in unserved:
                    runners[queue].drain()

    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield
        leaving.set()
        thread.join()
    finally:
        leaving.set()
        for runner in runners.values():
            runner.stopping.set()
        thread.join()
