"""Changes stored trials and uploads: excludes, rates, redates, labels and moves them.

A move to another context comes with a `Placement`, which is the file as that context cuts it. Once all of a
file's trials are with one person or in one context, the file follows them there.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import permutations
from types import SimpleNamespace
from typing import Any

from sqlalchemy import Connection, select

from app.domains.service import Domain, ensure_participant
from app.errors import ConflictError
from app.http.access import Caller
from app.storage.database import Record
from app.storage.tables import copies, model_trials, trials, uploads
from app.trials.courses import ContextSetup, add_source, clear_emptied
from app.trials.cutting import CutFile
from app.trials.layouts import Placement
from app.trials.matching import Matcher, find_duplicates, same_span
from app.trials.schemas import SharedTrials, TrialChange, Upload, UploadChange
from app.trials.store import (
    CORRECTED_DATE,
    STAYS_WITH_UPLOAD,
    TRIALS,
    WANTED,
    Journal,
    annotate_upload,
    attach,
    check_attached,
    check_past,
    counts,
    find_upload,
    held_by,
    holders_of,
    redate_upload,
    require_owners,
    take_over,
    with_attached,
)


def describe_uploads(connection: Connection, person: int, rows: Sequence[Record]) -> list[Upload]:
    """Return a person's uploads as the API shows them.

    Files can overlap, so each upload also lists the other uploads that hold some of the same trials, with the
    number of trials that the two have in common.
    """
    is_holder = uploads.c.id == copies.c.upload_id
    copied = select(trials.c.id, copies.c.upload_id).join_from(uploads, copies, is_holder).join(trials)
    sources = copied.with_only_columns(trials.c.id, trials.c.upload_id)
    theirs = uploads.c.participant_id == person, STAYS_WITH_UPLOAD
    holders = defaultdict(set)
    for trial_id, upload_id in connection.execute(copied.where(*theirs).union(sources.where(*theirs))):
        holders[trial_id].add(upload_id)
    own = set(connection.scalars(select(uploads.c.id).filter_by(participant_id=person))) if holders else set()
    shared = defaultdict(list)
    pairs = Counter(pair for ids in holders.values() for pair in permutations(ids & own, 2))
    for (upload_id, other), count in sorted(pairs.items()):
        shared[upload_id].append(SharedTrials(upload_id=other, trials=count))
    return [Upload(**row._asdict(), shared=shared[row.id]) for row in rows]


def change_trial(
    connection: Connection,
    domain: Domain,
    caller: Caller,
    trial: Record,
    change: TrialChange,
    destination: Placement | None,
    journal: Journal,
) -> int:
    """Apply a change to a trial. Returns the id of the participant who now has it."""
    check_past(change.recorded_at)
    owner = ensure_participant(connection, domain, change.participant or trial.participant)[0]
    values: dict[str, Any] = {
        "participant_id": owner,
        "recorded_at": change.recorded_at or trial.recorded_at,
        "excluded": trial.excluded if change.excluded is None else change.excluded,
        "skipped": trial.skipped,
        "restorable": trial.restorable,
    }
    given = check_attached(domain.spec, change.metrics, change.conditions)
    values |= with_attached(trial, trial.attached, given, CORRECTED_DATE if change.recorded_at else {})
    if destination:
        setup = _enter(connection, domain, caller, owner, destination, change.any_vehicle)
        values |= _columns_in_context(connection, trial, owner, destination.cut, setup)
        values |= with_attached(SimpleNamespace(**values), values["attached"])
    if change.excluded is False and not values["restorable"]:
        raise ConflictError(f"Trial {trial.id} is not whole, so it cannot be restored. {values['skipped']}")
    values["counts"] = counts(values["skipped"], values["excluded"], values["restorable"])
    connection.execute(trials.update().where(trials.c.id == trial.id).values(values))
    if owner != trial.participant_id:
        _record_new_owner(connection, trial, owner, change.context or trial.context, journal)
        journal.dates.append(values["recorded_at"])
        _move_files_after(connection, [trial.id], "participant_id")
    elif any(value != getattr(trial, name, None) for name, value in values.items()):
        journal.changed(trial, values["recorded_at"])
    if destination:
        _move_files_after(connection, [trial.id], "context_id")
        clear_emptied(connection, domain, [trial.context_id])
    return owner


def change_upload(
    connection: Connection,
    domain: Domain,
    caller: Caller,
    upload: Record,
    change: UploadChange,
    destination: Placement | None,
    journal: Journal,
) -> int:
    """Apply a change to an upload and all its trials. Returns the id of the participant who now has it.

    A move takes along the trials that the upload shares with other files.
    """
    require_owners(connection, caller, upload.id)
    check_past(change.recorded_at)
    given, owner = check_attached(domain.spec, {}, change.conditions), upload.participant_id
    if change.participant:
        owner = ensure_participant(connection, domain, change.participant)[0]
    if owner != upload.participant_id or destination:
        take_over(connection, upload.id)
    if owner != upload.participant_id:
        _move_to_person(connection, upload, owner, change.context or upload.context, journal)
    if destination:
        setup = _enter(connection, domain, caller, owner, destination, change.any_vehicle)
        _move_to_context(connection, upload, owner, destination.cut, setup, journal)
        clear_emptied(connection, domain, [upload.context_id])
    if change.recorded_at:
        redate_upload(connection, upload.id, change.recorded_at, journal, correcting=True)
    annotate_upload(connection, upload, change.label, given)
    attach(connection, held_by(upload.id), given, journal)
    return int(owner)


def _enter(
    connection: Connection,
    domain: Domain,
    caller: Caller,
    owner: int,
    destination: Placement,
    any_vehicle: bool,
) -> ContextSetup:
    """Create or update the context that a stored file is being moved to, and return the context's setup.

    Raises an error if the file has no whole trial on that context's layout, or names another vehicle.
    """
    if not any(trial.restorable for trial in destination.cut.trials):
        raise ConflictError(
            f"The file does not fit the context {destination.setup.name}. {destination.cut.verdict}"
        )
    _, setup = destination.store(connection, domain, owner)
    destination.check_vehicle(setup, any_vehicle)
    destination.name_vehicle(connection, setup, caller, any_vehicle)
    return setup


def _columns_in_context(
    connection: Connection, trial: Record, owner: int, cut: CutFile, setup: ContextSetup
) -> dict[str, Any]:
    """Return the column values that a trial gets when it moves to the context `setup`.

    `cut` is the trial's file, cut by that context's layout. Raises ConflictError if the cut has no matching
    trial, or if the context already has a duplicate of it.
    """
    match = next((new for new in cut.trials if new.restorable and same_span(new, trial)), None)
    if match is None:
        raise ConflictError(f"Trial {trial.id} does not fit the context {setup.name}. {cut.verdict}")
    if duplicate := find_duplicates(connection, setup, owner, cut, [match], trial.upload_id).get(match.start):
        there = f"The context {setup.name} has this trial already"
        raise ConflictError(
            f"{there}, as {duplicate.id}: delete this one.", redacted=f"{there}: delete this one."
        )
    return vars(match) | {"context_id": setup.id}


def _move_to_person(
    connection: Connection, upload: Record, owner: int, context: str, journal: Journal
) -> None:
    """Give an upload and its trials to `owner`. Trials that were moved to a third person stay there."""
    theirs = (trials.c.upload_id == upload.id) & (trials.c.participant_id == upload.participant_id)
    moved = connection.execute(TRIALS.where(theirs, WANTED)).all()
    for trial in moved:
        _record_new_owner(connection, trial, owner, context, journal)
    connection.execute(trials.update().where(theirs), {"participant_id": owner})
    connection.execute(uploads.update().filter_by(id=upload.id), {"participant_id": owner})
    _move_files_after(connection, [trial.id for trial in moved], "participant_id")


def _move_to_context(
    connection: Connection, upload: Record, owner: int, cut: CutFile, setup: ContextSetup, journal: Journal
) -> None:
    if not cut.usable:
        raise ConflictError(f"The file does not fit the context {setup.name}. {cut.verdict}")
    if find_duplicates(connection, setup, owner, cut, cut.trials, upload.id):
        raise ConflictError(
            f"The context {setup.name} has trials of this file already: delete one of the two files."
        )
    own = trials.update().filter_by(upload_id=upload.id, context_id=upload.context_id)
    moved = connection.scalars(own.values(context_id=setup.id).returning(trials.c.id)).all()
    connection.execute(uploads.update().filter_by(id=upload.id), {"context_id": setup.id} | cut.evidence)
    if new_holders := Matcher(connection, journal, find_upload(connection, owner, upload.id), setup).match(
        cut
    ):
        raise ConflictError(
            f"The context {setup.name} cuts this file elsewhere, and the upload {min(new_holders)} holds "
            "some of the same trials: delete one of the two files first."
        )
    _move_files_after(connection, moved, "context_id")


def _record_new_owner(
    connection: Connection, trial: Record, owner: int, context: str, journal: Journal
) -> None:
    """Update the journal, and models' and layouts' records, for a trial that moves to another person.

    `owner` is that person's id. Erasing them later must report whatever was learned from the trial.
    """
    connection.execute(model_trials.update().filter_by(trial_id=trial.id).values(participant_id=owner))
    add_source(connection, trial.upload_id, trial.participant_id, owner)
    journal.removed(trial)
    journal.added(trial, context, owner)


def _move_files_after(connection: Connection, moved: Collection[int], column: str) -> None:
    """Reassign the uploads of the `moved` trials to the participant or context that those trials went to.

    An upload is reassigned only if all its trials are now with the same participant or context. Trials that
    validation skipped, and that no caller has excluded or restored, are ignored for this. `column` is
    "participant_id" or "context_id".
    """
    for upload_id in holders_of(connection, moved):
        places = connection.scalars(
            select(trials.c[column]).where(held_by(upload_id), WANTED).distinct()
        ).all()
        if len(places) != 1:
            continue
        upload, stub = {column: places[0]}, {column: places[0]}
        if column == "context_id":  # the sketch and the stubs were made for the context that they come from
            upload, stub = upload | {"sketch": None}, stub | {"restorable": False}
        elsewhere = uploads.update().where(uploads.c.id == upload_id, uploads.c[column] != places[0])
        connection.execute(elsewhere, upload)
        connection.execute(
            trials.update().filter_by(upload_id=upload_id).where(trials.c[column] != places[0]), stub
        )
