"""What storing new content and storing content that came before have in common."""

from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import ColumnElement, Connection, select

from app.contexts.store import Setup
from app.errors import ConflictError
from app.intake.arrival import Arrival
from app.storage.database import Record
from app.storage.tables.cohort import participants, trials
from app.trials.journal import Journal
from app.trials.store import TRIALS, attach

MOVE = "If that was a mistake, move the file or its trials, or delete them and send it again."
IN_ORDER = TRIALS.order_by(trials.c.recorded_at, trials.c.id)


@dataclass(frozen=True)
class Intake:
    """One arrival, in the transaction that stores it."""

    connection: Connection
    journal: Journal
    arrival: Arrival
    file: bytes | int
    person: int
    setup: Setup
    notes: list[str] = field(default_factory=list)

    @property
    def file_columns(self) -> dict[str, Any]:
        """The columns of an upload that depend on its bytes and options."""
        cut, options = self.arrival.cut, self.arrival.options.model_dump(exclude_none=True)
        read = {"digest": cut.digest, "options": options, "format": cut.format, "size": self.arrival.size}
        return read | cut.evidence

    def attach_to(self, held: ColumnElement[bool]) -> list[Record]:
        """Give these trials the request's conditions, and the usable one its metrics. Returns them all."""
        given = self.arrival.attached
        if "conditions" in given:
            attach(self.connection, held, {"conditions": given["conditions"]}, self.journal)
        if "metrics" in given:
            attach(self.connection, held & trials.c.skipped.is_(None), given, self.journal)
        return list(self.connection.execute(IN_ORDER.where(held)))


def stored_under(connection: Connection, person: int) -> ConflictError:
    name = connection.scalar(select(participants.c.name).where(participants.c.id == person))
    return ConflictError(
        f"The same recording is already stored under the participant {name}. {MOVE}",
        discreet="The same recording is already stored, and cannot count twice.",
    )
