"""Cutting kept uploads by another layout. Until all are stored at once, everything answers from the old."""

import pickle
import tempfile
from collections import deque
from collections.abc import Sequence

from sqlalchemy import Connection, func, select

from app.contexts.evidence import settle_if_changed
from app.contexts.sharing import put_on_course
from app.contexts.store import Course, Setup, require_unchanged, setup_of
from app.domains.store import Domain
from app.errors import OutdatedError
from app.storage.database import Record
from app.storage.tables.cohort import participants, trials, uploads
from app.trials.holding import link_old_copies
from app.trials.journal import Journal, journalled
from app.trials.matching import Matcher
from app.uploads.cutter import Cutter
from app.uploads.cutting import Cut
from app.uploads.store import UPLOADS
from assessment.records import Progress
from sports.errors import InputError

_Version = tuple[int, str, str]  # an upload's id, digest and options


def uploads_of(connection: Connection, setups: Sequence[Setup]) -> list[Record]:
    """Those that belong to these contexts or have a trial there, oldest first."""
    ids = [setup.id for setup in setups]
    own = select(uploads.c.id).where(uploads.c.context_id.in_(ids)).correlate(None)
    holding = own.union(select(trials.c.upload_id).where(trials.c.context_id.in_(ids)))
    return list(connection.execute(UPLOADS.where(uploads.c.id.in_(holding)).order_by(uploads.c.id)))


def _version(upload: Record) -> _Version:
    return upload.id, upload.digest, str(upload.options)


class Recut:
    """Puts contexts on a course. The cuts wait on disk: a course's trials need not fit in memory."""

    def __init__(self, setups: Sequence[Setup], course: Course, without: int | None = None) -> None:
        """`without` is an upload that the caller replaces."""
        self.setups, self.course, self._without = setups, course, without
        self.failures: dict[int, str] = {}  # by upload
        self._places: dict[_Version, int | None] = {}
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115 - lives until the cuts are stored

    def __del__(self) -> None:
        self._spool.close()

    @property
    def uploads(self) -> int:
        return len(self._places)

    def prepare(self, cutter: Cutter, progress: Progress = lambda _: None) -> "Recut":
        """Cut what has not been cut. More may arrive meanwhile, so the last few are caught up with."""
        for _ in range(3):
            with cutter.database.reading() as connection:
                waiting = [row for row in self._present(connection) if _version(row) not in self._places]
            for done, upload in enumerate(waiting):
                progress(done / len(waiting))
                self._places[_version(upload)] = self._spooled(cutter, upload)
            if not waiting:
                break
        return self

    def _present(self, connection: Connection) -> list[Record]:
        return [upload for upload in uploads_of(connection, self.setups) if upload.id != self._without]

    def _spooled(self, cutter: Cutter, upload: Record) -> int | None:
        self.failures.pop(upload.id, None)
        try:
            cut = cutter.cut_kept(upload, self.setups[0].spec, self.course)
        except InputError as error:
            self.failures[upload.id] = str(error)
            return None
        if not any(trial.restorable for trial in cut.trials):
            self.failures[upload.id] = cut.verdict or "It holds no whole trial of the context's layout."
            return None
        place = self._spool.seek(0, 2)
        pickle.dump(cut, self._spool)
        return place

    def _cut(self, upload: Record) -> Cut | None:
        if (place := self._places[_version(upload)]) is None:
            return None
        self._spool.seek(place)
        cut: Cut = pickle.load(self._spool)
        return cut

    def store(self, connection: Connection, domain: Domain) -> list[Setup]:
        """Under the domain's lock. Returns the contexts as they are then."""
        before = [require_unchanged(connection, domain, setup) for setup in self.setups]
        present = {upload.id: upload for upload in self._present(connection)}
        if not all(_version(upload) in self._places for upload in present.values()):
            raise OutdatedError("The context kept changing while it was cut again: try when uploads pause.")
        sources = select(func.count()).where(participants.c.id.in_(self.course.sources))
        if connection.scalar(sources) != len(self.course.sources):
            raise OutdatedError("Someone whose upload shaped the new layout has been erased: try again.")
        put_on_course(connection, domain, before, self.course)
        setups = [setup_of(connection, domain, setup.name) for setup in self.setups]
        with journalled(connection, domain) as journal:
            self._match(connection, journal, setups, present)
        for upload in present.values():
            if upload.context_id in {setup.id for setup in setups}:
                self._store_evidence(connection, upload, before[0])
        settle_if_changed(connection, domain, [self.course.name])
        return setups

    def _match(
        self, connection: Connection, journal: Journal, setups: list[Setup], present: dict[int, Record]
    ) -> None:
        waiting = deque(present.values())
        while waiting:
            upload = waiting.popleft()
            cut = self._cut(upload)
            for matcher in (Matcher(connection, journal, upload, setup) for setup in setups):
                new_holders = matcher.match(cut) if cut else matcher.set_aside(self.failures[upload.id])
                waiting.extend(present[holder] for holder in new_holders if holder in present)

    def _store_evidence(self, connection: Connection, upload: Record, before: Setup) -> None:
        """An upload that the layout cannot use is no evidence for it, just as if it had come later."""
        row = uploads.update().filter_by(id=upload.id)
        if (cut := self._cut(upload)) is None:
            connection.execute(row, {"rank": None, "sketch": b""})
            return
        if before.course.settings != self.course.settings:
            connection.execute(row, cut.evidence)
        if upload.unlinked is not None:
            link_old_copies(connection, before.spec, upload, cut)
