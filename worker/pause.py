"""Holding upkeep back until uploads pause, so that it is done once for an import."""

import time

from sqlalchemy import bindparam, exists, func, select

from app.jobs.bases import missing_bases
from app.jobs.store import ACTIVE, AWAITED, PATIENT
from app.storage.columns import now
from app.storage.tables.cohort import contexts, trials, uploads
from app.storage.tables.operations import jobs
from worker.attempt import Attempt

# The more trials there are to redo, the longer a pause must be: files of many trials come seconds apart.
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
        (jobs.c.priority == AWAITED)
        | ((jobs.c.state == "queued") & jobs.c.kind.not_in(PATIENT))
        | ((jobs.c.kind == "bases") & missing_bases(jobs.c.domain_id).correlate(jobs).exists()),
    ),
)


def wait_for_pause(job: Attempt) -> None:
    """A caller or other work ends the wait. So does a context without bases, where nothing is answered."""
    deadline = time.monotonic() + _MAX_WAIT_SECONDS
    while time.monotonic() < deadline:
        with job.database.reading() as connection:
            arrived, stored, is_awaited = connection.execute(_STATE, {"domain": job.row.domain_id}).one()
        pause = min(_SHORTEST_PAUSE + stored * _PAUSE_A_TRIAL, _LONGEST_PAUSE)
        if is_awaited or arrived is None or (now() - arrived).total_seconds() > pause:
            return
        job.progress(0)
        time.sleep(_POLL_SECONDS)
