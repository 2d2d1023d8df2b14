"""A job's life. Each step is one UPDATE that names the attempt, so a job ends exactly once, and a worker
that was given up for dead can change nothing when it wakes."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, Update, case, literal, select

from app.storage.columns import Clock, Moment, now
from app.storage.database import Database, Record, announce
from app.storage.tables.operations import jobs


def claim(database: Database, queue: str, worker: str, seconds: float) -> Record | None:
    """Take the most urgent job of a queue."""
    first = (
        select(jobs.c.id)
        .where(jobs.c.state == "queued", jobs.c.queue == queue)
        .order_by(jobs.c.priority, jobs.c.id)
        .limit(1)
    )
    if database.is_sqlite:
        with database.reading() as connection:  # an idle worker must not keep taking the only write lock
            if connection.scalar(first) is None:
                return None
    take = jobs.update().where(jobs.c.id == first.with_for_update(skip_locked=True).scalar_subquery())
    running = take.values(
        state="running",
        attempt=jobs.c.attempt + 1,
        progress=0,
        worker=worker,
        lease_until=Clock() + seconds,
        started_at=now(),
    )
    with database.writing() as connection:
        return connection.execute(running.returning(jobs)).first()


def _held(job: Record) -> Update:
    return jobs.update().where(jobs.c.id == job.id, jobs.c.attempt == job.attempt, jobs.c.state == "running")


def renew(connection: Connection, job: Record, seconds: float, progress: float) -> bool:
    """False once the job was cancelled, deleted or taken over."""
    return bool(
        connection.execute(_held(job).values(lease_until=Clock() + seconds, progress=progress)).rowcount
    )


def succeed(connection: Connection, job: Record, result: dict[str, Any]) -> bool:
    ended = _held(job).values(state="succeeded", progress=1, result=result, error=None, ended_at=now())
    return bool(connection.execute(ended).rowcount)


def fail(connection: Connection, job: Record, error: str, max_attempts: int) -> None:
    """Queue the job again, or end it if this was its last attempt."""
    connection.execute(_after_failure(_held(job), error, max_attempts))


def release(connection: Connection, job: Record) -> None:
    """Hand the job back untried, as a worker does when it is asked to stop."""
    connection.execute(_held(job).values(state="queued", progress=0))
    announce(connection, job.queue)


def expire(connection: Connection, max_attempts: int) -> int:
    """Treat every lease that has run out as a failed attempt."""
    lapsed = jobs.update().where(jobs.c.state == "running", jobs.c.lease_until < Clock())
    error = "The worker stopped answering. Check its log, and that it has enough memory."
    return connection.execute(_after_failure(lapsed, error, max_attempts)).rowcount


def _after_failure(update: Update, error: str, max_attempts: int) -> Update:
    last: ColumnElement[bool] = jobs.c.failures + 1 >= max_attempts
    return update.values(
        failures=jobs.c.failures + 1,
        error=error,
        state=case((last, "failed"), else_="queued"),
        ended_at=case((last, literal(now(), Moment))),
    )
