"""Making an upload's stored trials match a cut of it: the first, or a later one by another layout."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, bindparam, select

from app.contexts.store import Setup
from app.storage.database import Record
from app.storage.tables.cohort import copies, trials
from app.trials.attached import overlaid
from app.trials.copies import find_copies
from app.trials.holding import hand_over, hold, span_of
from app.trials.journal import Journal
from app.trials.store import WANTED, counts
from app.uploads.cutting import Cut, CutTrial, mostly_within, same_stretch

_NOT_FOUND = "The context's present layout finds no trial here."
_ROUNDING = 1e-4  # s
_EARLIER = select(
    *trials.c[
        "id", "participant_id", "context_id", "recorded_at", "start", "duration", "excluded", "attached"
    ],
    WANTED.label("wanted"),
    select(copies).where(copies.c.trial_id == trials.c.id).exists().label("copied"),
).where(trials.c.upload_id == bindparam("upload"))
_LINKS = select(copies, trials.c.context_id).join(trials).where(copies.c.upload_id == bindparam("upload"))
_INSERT = trials.insert().returning(trials.c.id)


@dataclass(frozen=True)
class Matcher:
    """For one upload's trials in one context."""

    connection: Connection
    journal: Journal
    upload: Record
    setup: Setup

    def add(self, trial: CutTrial, old: Record | None = None, not_before: datetime | None = None) -> None:
        """`old` is an earlier trial that most of it was part of."""
        values = self._values(trial, old)
        if not_before:
            values["recorded_at"] = max(values["recorded_at"], not_before)
        trial_id = self.connection.execute(_INSERT, values).scalar_one()
        if values["counts"]:
            self.journal.added(values["participant_id"], trial_id, self.setup.name, self.upload.id)

    def match(self, cut: Cut, seek_copies: bool = False) -> set[int]:
        """A trial that takes the place of an earlier one keeps its id, owner, date, exclusion and what was
        attached. One that was deleted or moved to another context does not come back. Returns the uploads
        that have taken over a trial which this one no longer holds whole: they must be matched again."""
        key = {"upload": self.upload.id}
        earlier, links = (
            self.connection.execute(_EARLIER, key).all(),
            self.connection.execute(_LINKS, key).all(),
        )
        unmatched = {old.id: old for old in earlier if old.context_id == self.setup.id}
        self._unlink([link.trial_id for link in links if link.context_id == self.setup.id])
        new: list[tuple[CutTrial, Record | None]] = []
        for trial in cut.trials:
            old, link = mostly_within(trial, earlier), mostly_within(trial, links)
            if (
                span_of(trial, self.upload.removed)
                or (old or link or self.upload).context_id != self.setup.id
            ):
                continue
            if link and trial.restorable and same_stretch(link, trial):
                hold(self.connection, self.upload.id, link.trial_id, trial)
            elif old and old.copied and not trial.restorable:
                new.append((trial, None))
            elif old and old.id in unmatched and same_stretch(old, trial):
                self._replace(unmatched.pop(old.id), trial)
            else:
                new.append((trial, old))
        new_holders = self._retire(list(unmatched.values()), _NOT_FOUND)
        self._add_unless_copies(cut, new, seek_copies or bool(links))
        return new_holders

    def set_aside(self, reason: str) -> set[int]:
        """The upload cannot be cut. Its rows stay, with their exclusions, for a layout that can cut it."""
        earlier = self.connection.execute(_EARLIER, {"upload": self.upload.id}).all()
        return self._retire([old for old in earlier if old.context_id == self.setup.id], reason, keep=True)

    def _add_unless_copies(self, cut: Cut, new: Sequence[tuple[CutTrial, Record | None]], seek: bool) -> None:
        sought = [trial for trial, _ in new] if seek else []
        place = self.setup.id or 0, self.upload.participant_id
        found = find_copies(self.connection, self.setup.spec, *place, cut, sought, self.upload.id)
        for trial, old in new:
            if trial.start in found:
                hold(self.connection, self.upload.id, found[trial.start].id, trial)
            else:
                self.add(trial, old)

    def _unlink(self, ids: list[int]) -> None:
        if ids:
            self.connection.execute(
                copies.delete().filter_by(upload_id=self.upload.id).where(copies.c.trial_id.in_(ids))
            )

    def _replace(self, old: Record, trial: CutTrial) -> None:
        values = self._values(trial, old)
        self.connection.execute(trials.update().filter_by(id=old.id), values)
        if old.wanted or values["counts"]:
            self.journal.changed(old.participant_id, old.id)

    def _retire(self, rows: list[Record], reason: str, keep: bool = False) -> set[int]:
        """A row that a caller has rated or ruled on is kept, though it no longer counts."""
        copied = [old.id for old in rows if old.copied]
        new_holders = hand_over(self.connection, trials.c.id.in_(copied)) if copied else {}
        for old in (old for old in rows if old.id not in new_holders):
            if keep or old.excluded is not None or old.attached.get("metrics"):
                idle = {"counts": False, "restorable": False, "skipped": reason, "fingerprint": b""}
                self.connection.execute(trials.update().filter_by(id=old.id), idle)
                note = self.journal.changed
            else:
                self.connection.execute(trials.delete().filter_by(id=old.id))
                note = self.journal.removed
            if old.wanted:
                note(old.participant_id, old.id)
        return set(new_holders.values())

    def _date(self, trial: CutTrial, old: Record | None) -> datetime:
        """By its place in the file, unless the trial before it had a date of its own."""
        start: datetime = self.upload.recorded_at
        has_own = old and abs((old.recorded_at - start).total_seconds() - old.start) > _ROUNDING
        return old.recorded_at if old and has_own else start + timedelta(seconds=trial.start)

    def _values(self, trial: CutTrial, old: Record | None) -> dict[str, Any]:
        origin, excluded = old or self.upload, old.excluded if old else None
        return (
            vars(trial)
            | overlaid(trial, old.attached if old else {"conditions": self.upload.conditions})
            | {
                "upload_id": self.upload.id,
                "participant_id": origin.participant_id,
                "context_id": self.setup.id,
                "recorded_at": self._date(trial, old),
                "excluded": excluded,
                "counts": counts(trial.skipped, excluded, trial.restorable),
            }
        )
