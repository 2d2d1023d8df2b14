"""Queues jobs, leases them to workers, and tracks which workers are alive.

A job is added in the transaction of the change that makes it necessary, and its `kind` names its module in
`worker/jobs`. Each later step is one UPDATE that names the attempt, so a job ends exactly once, and a worker
that was presumed dead can change nothing when it resumes. A job's result names nobody, and its parameters
refer to participants only by row id, under `PEOPLE_PARAMS`, so that an erasure can remove them.
"""

import socket
from datetime import datetime
from typing import Any, Literal, get_args

from sqlalchemy import ColumnElement, Connection, Update, bindparam, case, exists, func, literal, select

from app.errors import TooManyError
from app.events.service import record_event
from app.jobs.schemas import Job
from app.processes import request_id
from app.storage.database import Database, Record, publish
from app.storage.tables import Clock, Moment, domains, jobs, now, workers

Queue = Literal["fit", "train"]
QUEUES: tuple[Queue, ...] = get_args(Queue)
ACTIVE = ("queued", "running")
PEOPLE_PARAMS = ("experts", "novices", "groups", "ratings")  # lists of ids or of [id, value], for erasure

JOBS = select(jobs, domains.c.name.label("domain")).join(domains)
MESSAGE = jobs.c["id", "kind", "queue"]  # what is published of a job

_RETRY_SECONDS = 30
_ADD = jobs.insert().returning(*MESSAGE)
_HAS_FIT_JOB = select(
    exists().where(jobs.c.state.in_(ACTIVE), jobs.c.queue == "fit", jobs.c.domain_id == bindparam("domain"))
)


def request_job(connection: Connection, domain_id: int, kind: str, params: dict[str, Any], limit: int) -> Job:
    """Queue a job that a caller asked for. Raises 429 if the domain already has `limit` such jobs waiting."""
    waiting = select(func.count()).where(
        jobs.c.state == "queued", jobs.c.queue == "train", jobs.c.domain_id == domain_id, jobs.c.requested
    )
    if connection.execute(waiting).scalar_one() >= limit:
        raise TooManyError(
            f"The domain has {limit} jobs waiting, which is the limit: let one finish, or cancel one.",
            {"Retry-After": str(_RETRY_SECONDS)},
        )
    job_id = _add(connection, "train", domain_id=domain_id, kind=kind, params=params, requested=True)
    return Job(**connection.execute(JOBS.where(jobs.c.id == job_id)).one()._asdict())


def ensure_job(connection: Connection, domain_id: int, kind: str) -> None:
    """Queue a maintenance job on the `train` queue, unless the domain has one of that kind waiting."""
    # An update, not a select: its row lock keeps a worker from starting the job before the change commits.
    same = jobs.update().filter_by(state="queued", domain_id=domain_id, kind=kind).values(progress=0)
    if waiting := connection.execute(same.returning(*MESSAGE)).all():
        publish(connection, waiting)  # again, since a worker may have passed over the locked row
    else:
        _add(connection, "train", domain_id=domain_id, kind=kind)


def ensure_fit_job(connection: Connection, domain_id: int) -> None:
    """Queue a job that updates a domain's skill estimates, unless one is waiting or running.

    The caller holds the domain's lock. A running job checks for remaining work under that lock as it ends, so
    it cannot miss the caller's change.
    """
    if not connection.scalar(_HAS_FIT_JOB, {"domain": domain_id}):
        queue_fit_job(connection, domain_id)


def queue_fit_job(connection: Connection, domain_id: int) -> None:
    _add(connection, "fit", domain_id=domain_id, kind="fit")


def restart_jobs(connection: Connection, domain_id: int, started_since: ColumnElement[datetime]) -> None:
    """Requeue the domain's running jobs on the `train` queue that started at or after the given time.

    The results of their present attempts are then refused.
    """
    running = jobs.update().filter_by(domain_id=domain_id, queue="train", state="running")
    restart = running.where(jobs.c.started_at >= started_since).values(state="queued")
    publish(connection, connection.execute(restart.returning(*MESSAGE)))


def _add(connection: Connection, queue: Queue, **values: object) -> int:
    job = connection.execute(_ADD, {"queue": queue, "request_id": request_id.get(), **values}).one()
    publish(connection, [job])
    return int(job.id)


_RUNNING = jobs.update().filter_by(state="running")
_SILENT = "The worker stopped answering. Check its log, and that it has enough memory."
_FIRST = (
    select(jobs.c.id).filter_by(state="queued", queue=bindparam("own_queue")).order_by(jobs.c.id).limit(1)
)
_TAKE = (
    jobs.update()
    .where(jobs.c.id == _FIRST.with_for_update(skip_locked=True).scalar_subquery())
    .values(
        state="running", attempt=jobs.c.attempt + 1, progress=0, lease_until=Clock() + bindparam("seconds")
    )
    .returning(jobs)
)
_TAKE_UNTIL = _TAKE.where(select(jobs.alias()).filter_by(id=bindparam("until"), state="queued").exists())
_EXPIRED = jobs.c.lease_until < Clock()
ANY_EXPIRED = exists().where(jobs.c.state == "running", _EXPIRED)


def claim_job(
    database: Database, queue: str, worker: str, seconds: float, until: int | None = None
) -> Record | None:
    """Lease the oldest waiting job of a queue to a worker and return its row, or None if there is none.

    `until` is a job's id. If it is given, nothing is claimed once that job has stopped waiting.
    """
    if database.is_sqlite:
        with database.engine.connect() as connection:  # an idle worker must not keep taking the write lock
            if connection.scalar(_FIRST, {"own_queue": queue}) is None:
                return None
    values = {"own_queue": queue, "seconds": seconds, "worker": worker, "started_at": now()}
    with database.writing() as connection:
        take, awaited = (_TAKE_UNTIL, {"until": until}) if until else (_TAKE, {})
        return connection.execute(take, values | awaited).first()


def _held(job: Record) -> Update:
    return _RUNNING.filter_by(id=job.id, attempt=job.attempt)


def renew_lease(connection: Connection, job: Record, seconds: float, progress: float) -> bool:
    """Extend a job's lease and record its progress. Return False if this attempt no longer owns the job."""
    return bool(
        connection.execute(_held(job).values(lease_until=Clock() + seconds, progress=progress)).rowcount
    )


def mark_succeeded(connection: Connection, job: Record, result: dict[str, Any]) -> bool:
    """End a job with its result. Return False if this attempt no longer owns the job."""
    ended = {"state": "succeeded", "progress": 1, "result": result, "error": None, "ended_at": now()}
    return bool(connection.execute(_held(job), ended).rowcount)


def mark_failed(connection: Connection, job: Record, error: str, max_attempts: int) -> None:
    """Count a failed attempt in the job's row, and requeue the job unless it failed `max_attempts` times."""
    _count_failure(connection, _held(job), error, max_attempts)


def release_job(connection: Connection, job: Record, reason: str | None = None) -> None:
    """Requeue a running job without counting a failure, as when its worker is stopping or a disk is full."""
    queued = _held(job).values(state="queued", progress=0, error=reason)
    publish(connection, connection.execute(queued.returning(*MESSAGE)))


def expire_leases(connection: Connection, max_attempts: int) -> int:
    """Count a failed attempt in the row of each job whose lease has expired, and return how many."""
    return _count_failure(connection, _RUNNING.where(_EXPIRED), _SILENT, max_attempts)


def forfeit_jobs(connection: Connection, worker: str, max_attempts: int) -> None:
    """Fail the current attempt at a dead worker's job at once, without waiting for its lease to expire."""
    _count_failure(connection, _RUNNING.filter_by(worker=worker), _SILENT, max_attempts)


def _count_failure(connection: Connection, update: Update, error: str, max_attempts: int) -> int:
    last: ColumnElement[bool] = jobs.c.failures + 1 >= max_attempts
    counted = update.values(
        failures=jobs.c.failures + 1,
        error=error,
        state=case((last, "failed"), else_="queued"),
        ended_at=case((last, literal(now(), Moment))),
    )
    rows = connection.execute(counted.returning(*MESSAGE, *jobs.c["state", "domain_id"])).all()
    for job in rows:
        if job.state == "failed":  # without the error, which may name someone
            record_event(connection, "job.failed", job.domain_id, job=job.id, kind=job.kind)
        else:
            publish(connection, [job])
    return len(rows)


BEAT_SECONDS = 3
_ALIVE = workers.c.seen_at > Clock() - 4 * BEAT_SECONDS


def worker_name(pid: int | None) -> str:
    return f"{socket.gethostname()}:{pid}"


def check_in(connection: Connection, name: str, queue: str) -> None:
    """Write a worker's heartbeat to the `workers` table, which shows that the worker is alive now."""
    check_out(connection, name)
    connection.execute(workers.insert().values(name=name, queue=queue, seen_at=Clock()))


def check_out(connection: Connection, name: str) -> None:
    connection.execute(workers.delete().where(workers.c.name == name))


def forget_dead(connection: Connection) -> None:
    connection.execute(workers.delete().where(~_ALIVE))


def live_workers(connection: Connection, host: str | None = None) -> dict[str, int]:
    """Return the number of live workers for each queue, on one host or on all hosts."""
    counts = select(workers.c.queue, func.count()).where(_ALIVE).group_by(workers.c.queue)
    if host:
        counts = counts.where(workers.c.name.startswith(f"{host}:", autoescape=True))
    return dict.fromkeys(QUEUES, 0) | {row.queue: row[1] for row in connection.execute(counts)}
