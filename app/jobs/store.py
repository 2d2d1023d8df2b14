"""Adds jobs, in the transaction of the change that calls for them.

A job's `kind` names its module in worker/jobs. Its result names nobody, and its params name people only by
row id, under PEOPLE_PARAMS, so that an erasure can remove them.
"""

from datetime import datetime
from typing import Any, Literal, get_args

from sqlalchemy import ColumnElement, Connection, bindparam, exists, func, select

from app.errors import TooManyError
from app.jobs.schemas import Job
from app.logs import request_id
from app.storage.database import publish
from app.storage.tables.cohort import domains
from app.storage.tables.operations import jobs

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
    """Queue long work that a caller asked for, unless `limit` such jobs are waiting in the domain."""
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
    """Queue the service's own long work, unless the same is already waiting and will see this change too."""
    # An update, not a select: its row lock keeps a worker from starting the job before the change commits.
    same = jobs.update().filter_by(state="queued", domain_id=domain_id, kind=kind).values(progress=0)
    if waiting := connection.execute(same.returning(*MESSAGE)).all():
        publish(connection, waiting)  # again, since a worker may have passed over the locked row
    else:
        _add(connection, "train", domain_id=domain_id, kind=kind)


def ensure_fit_job(connection: Connection, domain_id: int) -> None:
    """Queue the domain's `fit` job, unless it is waiting or running. The caller holds the domain's lock.

    A job checks for work that is left under that lock as it ends, so it cannot miss the caller's change.
    """
    if not connection.scalar(_HAS_FIT_JOB, {"domain": domain_id}):
        queue_fit_job(connection, domain_id)


def queue_fit_job(connection: Connection, domain_id: int) -> None:
    _add(connection, "fit", domain_id=domain_id, kind="fit")


def restart_jobs(connection: Connection, domain_id: int, started_since: ColumnElement[datetime]) -> None:
    """Queue the domain's running long work again. What its present attempts would store is refused."""
    running = jobs.update().filter_by(domain_id=domain_id, queue="train", state="running")
    restart = running.where(jobs.c.started_at >= started_since).values(state="queued")
    publish(connection, connection.execute(restart.returning(*MESSAGE)))


def _add(connection: Connection, queue: Queue, **values: object) -> int:
    job = connection.execute(_ADD, {"queue": queue, "request_id": request_id.get(), **values}).one()
    publish(connection, [job])
    return int(job.id)
