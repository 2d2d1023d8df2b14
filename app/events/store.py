"""Writing events, in the transaction that causes them. Writers take no lock and never wait for each other:
an event gets its position in the list afterwards, in sequence.py."""

from typing import Literal

from sqlalchemy import Connection, func, select

from app.storage.tables.cohort import domains, participants
from app.storage.tables.operations import events

EventType = Literal[
    "trials.added",
    "trials.changed",
    "trials.removed",
    "drills.added",
    "drills.removed",
    "lessons.added",
    "lessons.removed",
    "skill.updated",
    "model.trained",
    "model.imported",
    "model.activated",
    "job.failed",
    "participant.erased",
]

PARTICIPANT_NAME = func.coalesce(participants.c.name, events.c.erased)
EVENTS = select(
    *events.c["position", "type", "created_at", "data"],
    domains.c.name.label("domain"),
    PARTICIPANT_NAME.label("participant"),
).select_from(events.join(domains).outerjoin(participants, participants.c.id == events.c.participant_id))


def record_event(
    connection: Connection,
    kind: EventType,
    domain_id: int,
    participant_id: int | None = None,
    /,
    **data: object,
) -> None:
    """`data` must name nobody: the event goes when its participant is erased, and no other is redacted."""
    values = {"type": kind, "domain_id": domain_id, "participant_id": participant_id, "data": data}
    connection.execute(events.insert(), values)


def record_erasure(connection: Connection, domain_id: int, name: str) -> None:
    """The one notice that outlasts a person, so that clients can erase them too."""
    connection.execute(events.delete().filter_by(participant_id=None, domain_id=domain_id, erased=name))
    notice = {"type": "participant.erased", "domain_id": domain_id, "erased": name, "data": {}}
    connection.execute(events.insert(), notice)
