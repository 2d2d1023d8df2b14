"""What one transaction does to trials, gathered so that each person is refitted and told of it once."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection

from app.domains.revisions import trials_changed
from app.domains.store import Domain
from app.events.store import EventType, record_event

_Event = tuple[EventType, int, tuple[tuple[str, object], ...]]  # its type, participant and other data


class Journal:
    def __init__(self) -> None:
        self.entries: dict[_Event, list[int]] = defaultdict(list)

    def added(self, person: int, trial: int, context: str, upload: int) -> None:
        self.entries["trials.added", person, (("context", context), ("upload_id", upload))].append(trial)

    def changed(self, person: int, trial: int) -> None:
        self.entries["trials.changed", person, ()].append(trial)

    def removed(self, person: int, trial: int) -> None:
        self.entries["trials.removed", person, ()].append(trial)

    def trials(self, kind: EventType) -> set[int]:
        return {trial for key, ids in self.entries.items() if key[0] == kind for trial in ids}


@contextmanager
def journalled(connection: Connection, domain: Domain) -> Iterator[Journal]:
    journal = Journal()
    yield journal
    added = journal.trials("trials.added")
    for (kind, person, about), ids in journal.entries.items():
        if told := set(ids) - added if kind == "trials.changed" else set(ids):
            record_event(connection, kind, domain.id, person, **dict(about), trials=sorted(told))
    trials_changed(connection, domain, {person for _, person, _ in journal.entries})
