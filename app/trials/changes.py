"""Excluding, restoring, redating and moving a trial."""

from types import SimpleNamespace
from typing import Any

from sqlalchemy import Connection, select

from app.contexts.evidence import add_source
from app.contexts.sharing import clear_emptied
from app.domains.store import Domain
from app.errors import ConflictError
from app.participants.store import ensure_participant
from app.storage.database import Record
from app.storage.tables.cohort import trials, uploads
from app.storage.tables.models import model_trials
from app.trials.attached import checked, overlaid
from app.trials.copies import find_copies
from app.trials.dates import check_past
from app.trials.journal import Journal
from app.trials.schemas import TrialChange
from app.trials.store import WANTED, counts
from app.uploads.cutting import same_stretch
from app.uploads.placing import Placement
from app.uploads.store import held_by


def change_trial(
    connection: Connection,
    domain: Domain,
    trial: Record,
    change: TrialChange,
    destination: Placement | None,
    journal: Journal,
) -> int:
    """Returns the id of its owner. `destination` is its upload, as another context cuts it."""
    check_past(change.recorded_at)
    owner = ensure_participant(connection, domain, change.participant or trial.participant)[0]
    values: dict[str, Any] = {
        "participant_id": owner,
        "recorded_at": change.recorded_at or trial.recorded_at,
        "excluded": trial.excluded if change.excluded is None else change.excluded,
        "skipped": trial.skipped,
        "restorable": trial.restorable,
    }
    given = checked(domain.spec, change.metrics, change.conditions)
    values |= overlaid(trial, trial.attached, given)
    if destination:
        values |= _realigned(connection, domain, trial, owner, destination)
        values |= overlaid(SimpleNamespace(**values), values["attached"])
    if change.excluded is False and not values["restorable"]:
        raise ConflictError(f"Trial {trial.id} is not whole, so it cannot be restored. {values['skipped']}")
    values["counts"] = counts(values["skipped"], values["excluded"], values["restorable"])
    connection.execute(trials.update().where(trials.c.id == trial.id).values(values))
    if owner != trial.participant_id:
        note_new_owner(connection, trial, owner, change.context or trial.context, journal)
        _move_upload_after(connection, trial.upload_id, "participant_id", {})
    elif any(value != getattr(trial, name, None) for name, value in values.items()):
        journal.changed(owner, trial.id)
    if destination:
        _move_upload_after(connection, trial.upload_id, "context_id", destination.cut.evidence)
        clear_emptied(connection, domain, [trial.context_id])
    return owner


def note_new_owner(connection: Connection, trial: Record, owner: int, context: str, journal: Journal) -> None:
    """What was learned from the trial is now that person's to have erased."""
    connection.execute(model_trials.update().filter_by(trial_id=trial.id).values(participant_id=owner))
    add_source(connection, trial.upload_id, trial.participant_id, owner)
    journal.removed(trial.participant_id, trial.id)
    journal.added(owner, trial.id, context, trial.upload_id)


def _realigned(
    connection: Connection, domain: Domain, trial: Record, owner: int, destination: Placement
) -> dict[str, Any]:
    cut, name = destination.cut, destination.setup.name
    match = next((new for new in cut.trials if new.restorable and same_stretch(new, trial)), None)
    if match is None:
        raise ConflictError(f"Trial {trial.id} does not fit the context {name}. {cut.verdict}")
    context_id, _ = destination.store(connection, domain, owner)
    for copy in find_copies(
        connection, domain.spec, context_id, owner, cut, [match], trial.upload_id
    ).values():
        there = f"The context {name} has this trial already"
        raise ConflictError(f"{there}, as {copy.id}: delete this one.", discreet=f"{there}: delete this one.")
    return vars(match) | {"context_id": context_id}


def _move_upload_after(connection: Connection, upload: int, column: str, also: dict[str, Any]) -> None:
    """Once all its wanted trials are with one person, or in one context, the file and its stubs follow."""
    values = connection.scalars(select(trials.c[column]).where(held_by(upload), WANTED).distinct()).all()
    if len(values) == 1:
        connection.execute(uploads.update().filter_by(id=upload), {column: values[0]} | also)
        stubs = trials.update().where(trials.c.upload_id == upload, trials.c[column] != values[0])
        # A stub is still aligned to the context that it comes from.
        connection.execute(
            stubs, {column: values[0]} | ({"restorable": False} if column == "context_id" else {})
        )
