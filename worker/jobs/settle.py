"""Survey the courses whose uploads have changed, once those pause. Each is stored as it is done."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection, bindparam, exists, func, select

from app.contexts.evidence import unsettled_courses
from app.courses.settling import settle
from app.domains.store import Domain, find_domain
from app.errors import OutdatedError
from app.jobs.store import ACTIVE, AWAITED, ensure_job
from app.storage.columns import now
from app.storage.tables.cohort import contexts, trials, uploads
from app.storage.tables.operations import jobs
from app.uploads.cutter import Cutter
from worker.attempt import Attempt, Store
from worker.jobs.measure import measure_stored

# The more trials there are to cut again, the longer a pause must be: files of many trials come seconds apart.
_SHORTEST_PAUSE, _LONGEST_PAUSE, _PAUSE_A_TRIAL = 1, 10, 0.025  # seconds
_MAX_WAIT_SECONDS, _POLL_SECONDS = 120, 0.1
_LATEST = select(uploads.c.created_at).filter_by(domain_id=bindparam("domain")).order_by(uploads.c.id.desc())
_TRIALS = select(trials.c.id).join(contexts).where(contexts.c.domain_id == bindparam("domain"))
_STATE = select(
    _LATEST.limit(1).scalar_subquery(),
    select(func.count())
    .select_from(_TRIALS.limit(round(_LONGEST_PAUSE / _PAUSE_A_TRIAL)).subquery())
    .scalar_subquery(),
    exists().where(
        jobs.c.state.in_(ACTIVE),
        jobs.c.queue == "train",
        (jobs.c.priority == AWAITED) | ((jobs.c.state == "queued") & (jobs.c.kind != "settle")),
    ),
)


def cutter_for(job: Attempt) -> Cutter:
    """It can be stopped between files."""

    def run_here(work: Callable[[], Any]) -> Any:
        job.progress(job.done)
        return work()

    return Cutter(job.database, run_here)


def run(job: Attempt) -> Store:
    _wait_for_pause(job)
    with job.database.reading() as connection:
        courses = unsettled_courses(connection, find_domain(connection, job.row.domain_id))
    for done, course in enumerate(courses):
        job.progress(done / len(courses))
        with suppress(OutdatedError):
            settle(cutter_for(job), job.row.domain_id, course, job.row.id)

    def store(connection: Connection, domain: Domain) -> dict[str, Any]:
        if unsettled_courses(connection, domain):
            ensure_job(connection, domain.id, "settle")
        return {"courses": courses}

    return store


def bring_up_to_date(job: Attempt) -> None:
    """For work that must not depend on which of the domain's other jobs have run yet."""
    with job.database.reading() as connection:
        courses = select(contexts.c.course).filter_by(domain_id=job.row.domain_id).distinct()
        names = connection.scalars(courses).all()
        measuring = select(jobs).filter_by(domain_id=job.row.domain_id, queue="train", kind="measure")
        is_measuring = connection.scalar(select(measuring.where(jobs.c.state.in_(ACTIVE)).exists()))
    for name in names:
        for _ in range(2):  # another worker may settle it first, and uploads may not pause at all
            with suppress(OutdatedError):
                settle(cutter_for(job), job.row.domain_id, name, job.row.id, for_training=True)
                break
    if is_measuring:
        measure_stored(job)


def _wait_for_pause(job: Attempt) -> None:
    """So that an import is cut again once, and not after every file. A caller or other work ends the wait."""
    deadline = time.monotonic() + _MAX_WAIT_SECONDS
    while time.monotonic() < deadline:
        with job.database.reading() as connection:
            arrived, stored, is_awaited = connection.execute(_STATE, {"domain": job.row.domain_id}).one()
        pause = min(_SHORTEST_PAUSE + stored * _PAUSE_A_TRIAL, _LONGEST_PAUSE)
        if is_awaited or arrived is None or (now() - arrived).total_seconds() > pause:
            return
        job.progress(0)
        time.sleep(_POLL_SECONDS)
