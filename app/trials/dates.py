"""When trials were recorded. One that is dated ahead would stay the latest, whatever came after it."""

from datetime import datetime, timedelta

from sqlalchemy import Connection, select

from app.errors import ProblemError
from app.storage.columns import now
from app.storage.tables.cohort import copies, trials, uploads
from app.trials.journal import Journal

_LEEWAY = timedelta(hours=15)  # a local time that is written as UTC can be 14 hours ahead


def is_past(moment: datetime) -> bool:
    return moment <= now() + _LEEWAY


def check_past(moment: datetime | None) -> None:
    if moment and not is_past(moment):
        raise ProblemError(
            f"{moment:%Y-%m-%d %H:%M} UTC is in the future: correct the date, or leave it out."
        )


def redate(connection: Connection, starts: dict[int, datetime], journal: Journal) -> None:
    """`starts` is by trial."""
    rows = select(*trials.c["id", "participant_id", "recorded_at", "counts"]).where(trials.c.id.in_(starts))
    for trial in connection.execute(rows).all() if starts else []:
        if trial.recorded_at != starts[trial.id]:
            connection.execute(trials.update().filter_by(id=trial.id), {"recorded_at": starts[trial.id]})
            if trial.counts:
                journal.changed(trial.participant_id, trial.id)


def redate_upload(connection: Connection, upload_id: int, start: datetime, journal: Journal) -> None:
    """With every trial that it holds."""
    connection.execute(uploads.update().filter_by(id=upload_id), {"recorded_at": start})
    own = select(trials.c.id, trials.c.start).filter_by(upload_id=upload_id)
    held = connection.execute(
        own.union_all(select(copies.c.trial_id, copies.c.start).filter_by(upload_id=upload_id))
    )
    redate(connection, {trial: start + timedelta(seconds=offset) for trial, offset in held}, journal)
