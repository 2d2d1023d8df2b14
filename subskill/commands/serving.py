import signal
import socket
import threading
from enum import StrEnum
from typing import Annotated

import typer

from subskill_client import SubskillError

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 8000

Port = Annotated[int, typer.Option(min=1, max=65535)]


class Queue(StrEnum):
    FIT = "fit"
    TRAIN = "train"


def serve(host: str = DEFAULT_HOST, port: Port = DEFAULT_PORT) -> None:
    """Serve the API and the coach's page. With no broker set, also run its workers."""
    from subskill.local import server, settings

    server.serve(settings.load_settings(), host, port)


def worker(
    queue: Annotated[
        list[Queue] | None, typer.Option(help="One process for each. Default: fit and train.")
    ] = None,
) -> None:
    """Run Celery workers."""
    from subskill.local.settings import load_settings, prepare
    from worker.supervisor import running_workers

    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    with running_workers(prepare(load_settings()), [each.value for each in queue or Queue]):
        stopping.wait()


def check_worker(queue: Annotated[Queue, typer.Option()]) -> None:
    """Fail unless this host has a live worker. For health checks."""
    from app.jobs.service import live_workers
    from app.storage.database import Database
    from subskill.local.settings import load_settings

    with Database(load_settings().database).reading() as connection:
        if not live_workers(connection, socket.gethostname())[queue.value]:
            raise SubskillError(f"This host has no live {queue} worker: see the log of `subskill worker`.")


def migrate() -> None:
    """Bring the database up to this release's schema."""
    from subskill.local.settings import load_settings, prepare

    prepare(load_settings())
