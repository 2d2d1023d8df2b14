"""A job's life. Each step is one UPDATE that names the attempt, so a job ends exactly once, and a worker
that was given up for dead can change nothing when it wakes."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, Update, bindparam, case, exists, literal, select

from app.events.store import record_event
from app.jobs.store import MESSAGE
from app.storage.columns import Clock, Moment, now
from app.storage.database import Database, Record, publish
from app.storage.tables.operations import jobs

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
_LAPSED = jobs.c.lease_until < Clock()
ANY_LAPSED = exists().where(jobs.c.state == "running", _LAPSED)


def claim(
    database: Database, queue: str, worker: str, seconds: float, until: int | None = None
) -> Record | None:
    """Take the oldest job of a queue. With `until`, only while that job is still waiting."""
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


def renew(connection: Connection, job: Record, seconds: float, progress: float) -> bool:
    """False once the job was cancelled, deleted or taken over."""
    return bool(
        connection.execute(_held(job).values(lease_until=Clock() + seconds, progress=progress)).rowcount
    )


def succeed(connection: Connection, job: Record, result: dict[str, Any]) -> bool:
    ended = {"state": "succeeded", "progress": 1, "result": result, "error": None, "ended_at": now()}
    return bool(connection.execute(_held(job), ended).rowcount)


def fail(connection: Connection, job: Record, error: str, max_attempts: int) -> None:
    """Queue the job again, or end it if this was its last attempt."""
    _count_failure(connection, _held(job), error, max_attempts)


def release(connection: Connection, job: Record, reason: str | None = None) -> None:
    """Queue the job again without counting a failure, because its worker is stopping or a disk is full."""
    queued = _held(job).values(state="queued", progress=0, error=reason)
    publish(connection, connection.execute(queued.returning(*MESSAGE)))


def expire(connection: Connection, max_attempts: int) -> int:
    """Treat every lease that has run out as a failed attempt."""
    return _count_failure(connection, _RUNNING.where(_LAPSED), _SILENT, max_attempts)


def forfeit(connection: Connection, worker: str, max_attempts: int) -> None:
    """The same at once, for a worker that is known to have dropped its job."""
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
