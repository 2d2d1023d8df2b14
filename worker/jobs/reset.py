"""The `reset` job: surveys a course's layout again from its uploads, and cuts those into trials again.

The `train` job also calls this module, to finalise the layouts of new courses before it trains.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from sqlalchemy import Connection, select

from app.domains.service import Domain
from app.errors import OutdatedError
from app.jobs.service import ACTIVE
from app.storage.tables import contexts, jobs
from app.trials.courses import is_trained_on
from app.trials.layouts import prepare_reset, survey_for_training
from app.trials.readers import Cutter, retried
from sports.layout import ContextSettings
from worker.jobs.measure import measure_stored
from worker.runner import JobAttempt, Store

_SURVEYED = 0.01  # the progress by which `has_pending_work` knows that a training's surveys are stored
_TRAIN_AGAIN = (
    "The course has a new layout, which existing models did not train on. Scores from it may move far, and "
    "contexts that it linked may fall into separate groups: train again."
)


def run(job: JobAttempt) -> Store:
    name, settings = job.row.params["context"], ContextSettings.model_validate(job.row.params["settings"])
    relayout = prepare_reset(_cutter_for(job), job.row.domain_id, name, settings, job.progress)

    def store(connection: Connection, domain: Domain) -> dict[str, Any]:
        was_trained_on = is_trained_on(connection, relayout.setups)
        relayout.store(connection, domain)
        result = {"context": name, "uploads": relayout.uploads, "unusable_uploads": sorted(relayout.failures)}
        if was_trained_on and not is_trained_on(connection, relayout.setups):
            return result | {"notes": [_TRAIN_AGAIN]}
        return result

    return store


def prepare_training(job: JobAttempt) -> None:
    """Bring the domain's course layouts and metrics up to date before training.

    The model then depends neither on the order of uploads nor on which other jobs have run.
    """
    domain_id = job.row.domain_id
    with job.database.reading() as connection:
        courses = connection.scalars(
            select(contexts.c.course).filter_by(domain_id=domain_id).distinct()
        ).all()
        measuring = select(jobs).filter_by(domain_id=domain_id, queue="train", kind="measure")
        is_measuring = connection.scalar(select(measuring.where(jobs.c.state.in_(ACTIVE)).exists()))
    for course in courses:
        with suppress(OutdatedError):  # uploads that never pause must not prevent a training
            retried(partial(survey_for_training, _cutter_for(job), domain_id, course))
    if is_measuring:
        measure_stored(job)
    job.progress(_SURVEYED)
    with job.database.writing() as connection:
        connection.execute(jobs.update().filter_by(id=job.row.id, progress=0).values(progress=_SURVEYED))


def _cutter_for(job: JobAttempt) -> Cutter:
    """Return a `Cutter` that parses uploads in this process, and checks for cancellation before each one."""

    def run_here(work: Callable[[], Any]) -> Any:
        job.progress(job.done)
        return work()

    return Cutter(job.database, run_here)
