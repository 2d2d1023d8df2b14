"""The service inside a command's own process, for when no server is running. It listens on loopback alone,
under a key that nobody else knows. It is safe beside other servers and workers on the same database."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import torch
import uvicorn
from pydantic import SecretStr
from sqlalchemy.exc import SQLAlchemyError

from app.jobs.service import live_workers
from app.main import create_app
from app.services import Services
from app.settings import Settings, new_secret
from app.storage.database import Database
from subskill.local.discovery import address
from subskill.local.settings import prepare
from subskill_client import Client
from worker.runner import Runner

_POLL_SECONDS = 0.05


@contextmanager
def private_server(settings: Settings) -> Iterator[Client]:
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
def _running_jobs(settings: Settings, database: Database) -> Iterator[None]:
    """Run the jobs of any queue that has no worker. A command that ends well leaves none of them waiting."""
    runners = {queue: Runner(settings, database, queue) for queue in ("train", "fit")}  # training adds fits
    leaving = threading.Event()

    def work() -> None:
        torch.set_num_threads(settings.threads)
        is_last = False
        while not is_last:
            is_last = leaving.wait(_POLL_SECONDS)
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
