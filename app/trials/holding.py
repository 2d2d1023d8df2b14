"""A trial is taken from one upload, and others may hold copies of it. It lasts as long as any of them."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, Connection, exists, select

from app.storage.database import Record
from app.storage.tables.cohort import copies, trials, uploads
from app.trials.copies import find_copies
from app.trials.journal import Journal
from app.trials.store import WANTED
from app.uploads.cutting import Cut, CutTrial, Stretch
from app.uploads.store import held_by
from sports.spec import DomainSpec

Span = list[float]


def span_of(trial: Stretch, spans: Collection[Span]) -> Span | None:
    return next((span for span in spans if span[0] <= trial.start + trial.duration / 2 < span[1]), None)


def hold(connection: Connection, upload_id: int, trial_id: int, copy: CutTrial) -> None:
    key = {"upload_id": upload_id, "trial_id": trial_id}
    connection.execute(copies.delete().filter_by(**key))
    connection.execute(copies.insert(), key | {"start": copy.start, "duration": copy.duration})


def hand_over(connection: Connection, which: ColumnElement[bool]) -> dict[int, int]:
    """Give each of these trials to the oldest upload that has a copy of it. Returns those, by trial."""
    holders = select(copies).join(trials, copies.c.trial_id == trials.c.id).where(which)
    new_holders = {
        row.trial_id: row for row in connection.execute(holders.order_by(copies.c.upload_id.desc()))
    }
    for trial_id, copy in new_holders.items():
        connection.execute(copies.delete().filter_by(upload_id=copy.upload_id, trial_id=trial_id))
        move = {"upload_id": copy.upload_id, "start": copy.start}
        connection.execute(trials.update().filter_by(id=trial_id), move)
    return {trial_id: copy.upload_id for trial_id, copy in new_holders.items()}


def remove_upload(connection: Connection, upload_id: int, journal: Journal) -> set[int]:
    """With the trials that no other upload holds. Returns the contexts that lost any."""
    own = trials.c.upload_id == upload_id
    hand_over(connection, own)
    columns = *trials.c["id", "participant_id", "context_id"], WANTED.label("wanted")
    lost = connection.execute(select(*columns).where(own)).all()
    for trial in lost:
        if trial.wanted:
            journal.removed(trial.participant_id, trial.id)
    gone = uploads.delete().filter_by(id=upload_id).returning(uploads.c.context_id)
    return {*connection.scalars(gone), *(trial.context_id for trial in lost)}


def remove_trial(connection: Connection, trial: Record, journal: Journal) -> set[int]:
    """An upload goes with its last wanted trial. Until then it notes the gap, which a new cut must leave."""
    held = select(*copies.c["upload_id", "start", "duration"]).filter_by(trial_id=trial.id)
    holders = [trial, *connection.execute(held)]
    connection.execute(trials.delete().filter_by(id=trial.id))
    journal.removed(trial.participant_id, trial.id)
    touched = {trial.context_id}
    for holder in holders:
        upload = uploads.c.id == holder.upload_id
        if connection.scalar(select(exists().where(held_by(holder.upload_id), WANTED))):
            removed = connection.execute(select(uploads.c.removed).where(upload)).scalar_one()
            span = [holder.start, holder.start + holder.duration]
            connection.execute(uploads.update().where(upload).values(removed=[*removed, span]))
        else:
            touched |= remove_upload(connection, holder.upload_id, journal)
    return touched


def link_old_copies(connection: Connection, spec: DomainSpec, upload: Record, cut: Cut) -> None:
    """Find out which of the stretches that 0.1.0 left out of an upload are copies of stored trials."""
    left_out = [trial for trial in cut.trials if span_of(trial, upload.removed)]
    found = find_copies(connection, spec, upload.context_id, upload.participant_id, cut, left_out, upload.id)
    linked = [trial for trial in left_out if trial.start in found]
    for trial in linked:
        hold(connection, upload.id, found[trial.start].id, trial)
    spans = [span_of(trial, upload.removed) for trial in linked]
    removed, unlinked = (
        [s for s in listed if s not in spans] for listed in (upload.removed, upload.unlinked)
    )
    connection.execute(
        uploads.update().filter_by(id=upload.id), {"removed": removed, "unlinked": unlinked or None}
    )
