"""Finding and deleting trials, and the rule for which of them count."""

from sqlalchemy import ColumnElement, Connection, case, exists, func, null, select

from app.errors import NotFoundError
from app.storage.database import Record
from app.storage.tables.cohort import contexts, participants, trials, uploads
from app.trials.attached import Attached, overlaid

WANTED = trials.c.counts | trials.c.excluded.is_not(None)
"""It counts, or a caller has ruled on it. The rest are the out-laps and stubs around those."""

TRIALS = (
    select(
        *(column for column in trials.c if column.name not in ("aligned", "samples")),
        participants.c.name.label("participant"),
        contexts.c.name.label("context"),
        case((trials.c.counts, null()), else_=func.coalesce(trials.c.skipped, "A caller excluded it.")).label(
            "reason"
        ),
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


def attach(connection: Connection, which: ColumnElement[bool], given: Attached) -> set[int]:
    """Returns the people whose trials this changed."""
    people = set()
    columns = trials.c["id", "participant_id", "metrics", "conditions", "attached"]
    for trial in connection.execute(select(*columns).where(which)).all() if given else []:
        values = overlaid(trial, trial.attached, given)
        if values["attached"] != trial.attached:
            connection.execute(trials.update().filter_by(id=trial.id), values)
            people.add(trial.participant_id)
    return people


def remove_trial(connection: Connection, trial: Record) -> None:
    """Its upload goes with its last wanted trial. Until then it notes the gap, which a reset must leave."""
    connection.execute(trials.delete().where(trials.c.id == trial.id))
    upload = uploads.c.id == trial.upload_id
    if connection.scalar(select(exists().where(trials.c.upload_id == trial.upload_id, WANTED))):
        removed = connection.execute(select(uploads.c.removed).where(upload)).scalar_one()
        span = [trial.start, trial.start + trial.duration]
        connection.execute(uploads.update().where(upload).values(removed=[*removed, span]))
    else:
        connection.execute(uploads.delete().where(upload))
