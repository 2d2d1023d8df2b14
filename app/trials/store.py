"""Finding trials, and the rule for which of them count."""

from sqlalchemy import ColumnElement, Connection, case, func, null, select

from app.errors import NotFoundError
from app.storage.database import Record
from app.storage.tables.cohort import contexts, participants, trials
from app.trials.attached import Attached, overlaid
from app.trials.journal import Journal

WANTED = trials.c.counts | trials.c.excluded.is_not(None)
"""It counts, or a caller has ruled on it. The rest are the stubs around those."""

TRIALS = (
    select(
        *(column for column in trials.c if column.name not in ("fingerprint", "aligned", "samples")),
        participants.c.name.label("participant"),
        contexts.c.name.label("context"),
        case(
            (trials.c.counts, null()), else_=func.coalesce(trials.c.skipped, "It was excluded on request.")
        ).label("reason"),
    )
    .join_from(trials, participants)
    .join_from(trials, contexts)
)


def counts(skipped: str | None, excluded: bool | None, restorable: bool) -> bool:
    return restorable and (skipped is None if excluded is None else not excluded)


def find_trial(connection: Connection, person: int, trial: int) -> Record:
    row = connection.execute(TRIALS.where(trials.c.id == trial, trials.c.participant_id == person)).first()
    if row is None:
        raise NotFoundError(f"This person has no trial {trial}: GET trials?status=all lists theirs.")
    return row


def attach(connection: Connection, which: ColumnElement[bool], given: Attached, journal: Journal) -> None:
    columns = trials.c["id", "participant_id", "metrics", "conditions", "attached", "counts"]
    for trial in connection.execute(select(*columns).where(which)).all() if given else []:
        values = overlaid(trial, trial.attached, given)
        if values["attached"] != trial.attached:
            connection.execute(trials.update().filter_by(id=trial.id), values)
            if trial.counts:
                journal.changed(trial.participant_id, trial.id)
