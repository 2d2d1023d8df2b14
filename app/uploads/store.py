"""Making an upload's stored trials match a cut of it: the first, or a later one by other settings."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from sqlalchemy import Connection, select

from app.storage.database import Record
from app.storage.tables.cohort import contexts, trials, uploads
from app.trials.attached import overlaid
from app.trials.store import counts
from app.uploads.cutting import CutTrial, overlap, same_stretch

UPLOADS = select(uploads, contexts.c.name.label("context")).join(contexts)


def annotate(connection: Connection, upload: Record, label: str | None, conditions: dict[str, Any]) -> None:
    values = {"label": label or upload.label, "conditions": upload.conditions | conditions}
    if values != {"label": upload.label, "conditions": upload.conditions}:
        connection.execute(uploads.update().filter_by(id=upload.id), values)


def store_trials(
    connection: Connection, upload: Record, context_id: int, cut: Sequence[CutTrial]
) -> set[int]:
    """A trial that takes the place of an earlier one keeps its id, owner, date and exclusion. One that was
    deleted or moved to another context does not come back. Returns the people whom this touched."""
    columns = trials.c[
        "id", "participant_id", "context_id", "recorded_at", "start", "duration", "excluded", "attached"
    ]
    earlier = connection.execute(select(*columns).where(trials.c.upload_id == upload.id)).all()
    unmatched = {old.id for old in earlier if old.context_id == context_id}
    for trial in cut:
        if any(start <= trial.start + trial.duration / 2 < end for start, end in upload.removed):
            continue
        old = max(earlier, key=lambda row: overlap(row, trial), default=None)
        old = old if old and overlap(old, trial) >= trial.duration / 2 else None
        origin = old or upload
        if origin.context_id != context_id:
            continue
        excluded = old.excluded if old else None
        values = vars(trial) | {
            "upload_id": upload.id,
            "participant_id": origin.participant_id,
            "context_id": context_id,
            "recorded_at": origin.recorded_at + timedelta(seconds=trial.start - (old.start if old else 0)),
            "excluded": excluded,
            "counts": counts(trial.skipped, excluded, trial.restorable),
        }
        values |= overlaid(trial, old.attached if old else {"conditions": upload.conditions})
        if old and old.id in unmatched and same_stretch(old, trial):
            unmatched.remove(old.id)
            connection.execute(trials.update().where(trials.c.id == old.id), values)
        else:
            connection.execute(trials.insert(), values)
    if unmatched:
        connection.execute(trials.delete().where(trials.c.id.in_(unmatched)))
    return {upload.participant_id, *(old.participant_id for old in earlier)}
