"""Adding jobs, in the transaction of the change that calls for them. A job's `kind` names its module in
worker/jobs. Its result names nobody, and its params name people only by row id, under PEOPLE_PARAMS."""

from datetime import datetime
from typing import Any, Literal, get_args

from sqlalchemy import ColumnElement, Connection, bindparam, exists, func, literal, select

from app.errors import TooManyError
from app.jobs.schemas import Job
from app.logs import request_id
from app.storage.database import publish
from app.storage.tables.cohort import domains, participants
from app.storage.tables.operations import jobs

Queue = Literal["fit", "train"]
QUEUES: tuple[Queue, ...] = get_args(Queue)
ACTIVE = ("queued", "running")
PATIENT = ("bases",)  # kinds that wait for uploads to pause
PEOPLE_PARAMS = ("experts", "novices", "groups", "ratings")  # lists of ids or of [id, value], for erasure

JOBS = select(jobs, domains.c.name.label("domain")).join(domains)
MESSAGE = jobs.c["id", "kind", "queue"]  # what is published of a job

AWAITED, _PROMPT, _BACKLOG = -1, 0, 1  # priorities
_RETRY_SECONDS = 30
_ADD = jobs.insert().returning(*MESSAGE)
# An update, not a select: its row lock keeps a worker from starting the job before the change commits.
_HURRY = (
    jobs.update()
    .filter_by(state="queued", domain_id=bindparam("domain"), kind=bindparam("job_kind"))
    .values(priority=_PROMPT)
    .returning(*MESSAGE)
)
_HURRY_FIT, _HURRY_UPKEEP = (
    _HURRY.filter_by(participant_id=bindparam("person")),
    _HURRY.filter_by(queue="train"),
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


def ensure_job(connection: Connection, domain_id: int, kind: str, person: int | None = None) -> None:
    """Queue upkeep, unless the same is already waiting: it will see this change too."""
    same = {"domain": domain_id, "job_kind": kind, "person": person}
    if waiting := connection.execute(_HURRY_FIT if person else _HURRY_UPKEEP, same).all():
        publish(connection, waiting)  # again, since a worker may have passed over the locked row
    else:
        _add(connection, "fit" if person else "train", domain_id=domain_id, kind=kind, participant_id=person)


def hurry_upkeep(connection: Connection, domain_id: int | None = None) -> None:
    """Someone waits for it, so no job need wait for uploads to pause. In one domain, or in all."""
    patient = jobs.c.state.in_(ACTIVE), jobs.c.queue == "train", jobs.c.kind.in_(PATIENT)
    waiting = jobs.update().where(*patient, jobs.c.priority != AWAITED).values(priority=AWAITED)
    connection.execute(waiting.filter_by(domain_id=domain_id) if domain_id else waiting)


def ensure_fits(connection: Connection, domain_id: int) -> None:
    """Queue a fit for everyone in the domain, behind the fits that follow uploads."""
    waiting = (jobs.c.participant_id == participants.c.id) & (jobs.c.state == "queued")
    # Locks them, as in ensure_job.
    queued = jobs.update().filter_by(state="queued", queue="fit", domain_id=domain_id)
    publish(connection, connection.execute(queued.values(progress=0).returning(*MESSAGE)))
    values = {"kind": "fit", "queue": "fit", "priority": _BACKLOG, "request_id": request_id.get()}
    rows = select(
        participants.c.id, participants.c.domain_id, *(literal(v, jobs.c[k].type) for k, v in values.items())
    ).where(participants.c.domain_id == domain_id, ~exists().where(waiting))
    insert = jobs.insert().from_select(["participant_id", "domain_id", *values], rows)
    publish(connection, connection.execute(insert.returning(*MESSAGE)))


def restart_jobs(connection: Connection, domain_id: int, started_since: ColumnElement[datetime]) -> None:
    """Queue the domain's running long work again. What its present attempts would store is refused."""
    running = jobs.update().filter_by(domain_id=domain_id, queue="train", state="running")
    restart = running.where(jobs.c.started_at >= started_since).values(state="queued")
    publish(connection, connection.execute(restart.returning(*MESSAGE)))


def _add(connection: Connection, queue: Queue, **values: object) -> int:
    job = connection.execute(_ADD, {"queue": queue, "request_id": request_id.get(), **values}).one()
    publish(connection, [job])
    return int(job.id)
