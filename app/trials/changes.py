"""Excluding, restoring, redating and moving a trial."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from sqlalchemy import Connection, select

from app.contexts.store import Setup, confirm, drop_unused_layouts, ensure_context, keep_layout
from app.domains.store import Domain
from app.errors import ConflictError
from app.participants.store import changed, ensure_participant
from app.storage.database import Record
from app.storage.tables.cohort import trials, uploads
from app.storage.tables.models import model_trials
from app.trials.attached import checked, overlaid
from app.trials.schemas import TrialChange
from app.trials.store import WANTED, counts
from app.uploads.copies import find_copy
from app.uploads.cutting import Cut, same_stretch


@dataclass(frozen=True)
class Destination:
    """Another context, and the trial's upload as that context cuts it."""

    setup: Setup
    cut: Cut


def change_trial(
    connection: Connection,
    domain: Domain,
    trial: Record,
    change: TrialChange,
    destination: Destination | None,
) -> int:
    """Returns the id of the person who now has it."""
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
        connection.execute(model_trials.update().filter_by(trial_id=trial.id).values(participant_id=owner))
    if destination or owner != trial.participant_id:
        _bring_upload(connection, trial.upload_id)
        drop_unused_layouts(connection, domain)
    changed(connection, domain, {owner, trial.participant_id})
    return owner


def _realigned(
    connection: Connection, domain: Domain, trial: Record, owner: int, destination: Destination
) -> dict[str, Any]:
    setup, cut = confirm(connection, domain, destination.setup), destination.cut
    match = next((new for new in cut.trials if new.restorable and same_stretch(new, trial)), None)
    if match is None:
        raise ConflictError(f"Trial {trial.id} does not fit the context {setup.name}. {cut.verdict}")
    context_id = ensure_context(connection, domain, setup)
    if copy := find_copy(connection, domain, context_id, owner, cut, match, trial.upload_id):
        raise ConflictError(
            f"The context {setup.name} has this trial already, as {copy.id}: delete this one."
        )
    keep_layout(connection, context_id, setup, cut.layout, [owner])
    return vars(match) | {"context_id": context_id}


def _bring_upload(connection: Connection, upload: int) -> None:
    """Once all its wanted trials are with one person, or in one context, the file and its stubs follow."""
    for name in ("participant_id", "context_id"):
        homes = connection.scalars(
            select(trials.c[name]).where(trials.c.upload_id == upload, WANTED).distinct()
        ).all()
        if len(homes) == 1:
            connection.execute(uploads.update().where(uploads.c.id == upload).values({name: homes[0]}))
            stubs = trials.update().where(trials.c.upload_id == upload, trials.c[name] != homes[0])
            # A stub is still aligned to the context that it comes from.
            connection.execute(
                stubs.values({name: homes[0]} | ({"restorable": False} if name == "context_id" else {}))
            )
