"""Content that has not come before, though its trials may have. It is kept if any of them has not."""

from datetime import datetime, timedelta

from sqlalchemy import bindparam, func, select

from app.intake.intake import IN_ORDER, Intake, stored_under
from app.storage.columns import now
from app.storage.database import Record
from app.storage.tables.cohort import trials, uploads
from app.trials.copies import find_copies
from app.trials.dates import redate
from app.trials.holding import hold
from app.trials.matching import Matcher
from app.uploads.files import keep_file
from app.uploads.store import held_by

_JUST_AFTER = timedelta(milliseconds=1)
_LATEST = select(func.max(trials.c.recorded_at)).where(
    trials.c.participant_id == bindparam("person"), trials.c.recorded_at <= bindparam("now"), trials.c.counts
)
_INSERT = uploads.insert().returning(
    *uploads.c["id", "participant_id", "context_id", "recorded_at", "removed", "conditions"]
)
_TAKEN = IN_ORDER.where(trials.c.upload_id == bindparam("upload"))


def store_new(intake: Intake, domain_id: int, context_id: int) -> tuple[int | None, list[Record]]:
    """The upload's id, if it was kept, and its trials."""
    connection, arrival, cut = intake.connection, intake.arrival, intake.arrival.cut
    copies = find_copies(connection, intake.setup.spec, context_id, intake.person, cut, cut.trials, None)
    if stranger := next((copy for copy in copies.values() if copy.participant_id != intake.person), None):
        raise stored_under(connection, stranger.participant_id)
    start, upload_id = arrival.stated_start or _start_if_undated(intake, copies), None
    if any(trial.skipped is None and trial.start not in copies for trial in cut.trials):
        upload_id = _keep(intake, domain_id, start, copies)
    if not copies and "metrics" not in arrival.attached:  # the usual case, by a statement that is ready
        return upload_id, list(connection.execute(_TAKEN, {"upload": upload_id}))
    if copies:
        intake.notes.append(f"{len(copies)} of its trials came before in another file, and count once.")
    if arrival.query.recorded_at or (upload_id and not arrival.stated_start):
        starts = {copy.id: start + timedelta(seconds=offset) for offset, copy in copies.items()}
        redate(connection, starts, intake.journal)
    held = held_by(upload_id) if upload_id else trials.c.id.in_([copy.id for copy in copies.values()])
    return upload_id, intake.attach_to(held)


def _keep(intake: Intake, domain_id: int, start: datetime, copies: dict[float, Record]) -> int:
    connection, arrival = intake.connection, intake.arrival
    values = intake.file_columns | {
        "domain_id": domain_id,
        "participant_id": intake.person,
        "context_id": intake.setup.id,
        "identity": arrival.cut.identity,
        "recorded_at": start,
        "label": arrival.query.label,
        "conditions": arrival.attached.get("conditions", {}),
    }
    upload = connection.execute(_INSERT, values).one()
    keep_file(connection, upload.id, intake.file)
    matcher = Matcher(connection, intake.journal, upload, intake.setup)
    # Undated files all end about now, and would interleave: their trials follow the person's latest.
    undated = not (arrival.stated_start or copies)
    latest = connection.scalar(_LATEST, {"person": intake.person, "now": now()}) if undated else None
    for order, trial in enumerate(arrival.cut.trials, 1):
        if trial.start in copies:
            hold(connection, upload.id, copies[trial.start].id, trial)
        else:
            matcher.add(trial, not_before=latest and latest + order * _JUST_AFTER)
    return int(upload.id)


def _start_if_undated(intake: Intake, copies: dict[float, Record]) -> datetime:
    """Trials that came before date the rest, unless the file would then end in the future."""
    for offset, copy in copies.items():
        implied: datetime = copy.recorded_at - timedelta(seconds=offset)
        return min(implied, intake.arrival.start_if_undated())
    return intake.arrival.start_if_undated()
