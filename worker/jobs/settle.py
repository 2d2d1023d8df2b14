"""Survey the courses whose uploads have changed, once those pause. Each is stored as it is done."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection, select

from app.contexts.evidence import unsettled_courses
from app.courses.settling import settle
from app.domains.store import Domain, find_domain
from app.errors import OutdatedError
from app.jobs.store import ACTIVE, ensure_job
from app.storage.tables.cohort import contexts
from app.storage.tables.operations import jobs
from app.uploads.cutter import Cutter
from worker.attempt import Attempt, Store
from worker.jobs.measure import measure_stored
from worker.pause import wait_for_pause


def cutter_for(job: Attempt) -> Cutter:
    """It can be stopped between files."""

    def run_here(work: Callable[[], Any]) -> Any:
        job.progress(job.done)
        return work()

    return Cutter(job.database, run_here)


def run(job: Attempt) -> Store:
    wait_for_pause(job)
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
