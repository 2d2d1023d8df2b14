"""Which workers are alive, as the database knows it."""

import socket

from sqlalchemy import Connection, func, select

from app.jobs.store import QUEUES
from app.storage.columns import Clock
from app.storage.tables.operations import workers

BEAT_SECONDS = 3
_ALIVE = workers.c.seen_at > Clock() - 4 * BEAT_SECONDS


def worker_name(pid: int | None) -> str:
    return f"{socket.gethostname()}:{pid}"


def check_in(connection: Connection, name: str, queue: str) -> None:
    check_out(connection, name)
    connection.execute(workers.insert().values(name=name, queue=queue, seen_at=Clock()))


def check_out(connection: Connection, name: str) -> None:
    connection.execute(workers.delete().where(workers.c.name == name))


def forget_dead(connection: Connection) -> None:
    connection.execute(workers.delete().where(~_ALIVE))


def live_workers(connection: Connection, host: str | None = None) -> dict[str, int]:
    """How many each queue has, on one host or on all."""
    counts = select(workers.c.queue, func.count()).where(_ALIVE).group_by(workers.c.queue)
    if host:
        counts = counts.where(workers.c.name.startswith(f"{host}:", autoescape=True))
    return dict.fromkeys(QUEUES, 0) | {row.queue: row[1] for row in connection.execute(counts)}
