"""Cut a context's kept uploads again. Until the last is done, everything answers from the old cut."""

import pickle
import tempfile
from typing import Any

from sqlalchemy import Connection, select

from app.contexts.store import Setup, find_context, keep_layout
from app.domains.store import Domain, find_domain
from app.errors import OutdatedError, ProblemError
from app.participants.store import everyone_changed
from app.storage.tables.cohort import contexts, layouts, trials, uploads
from app.uploads.cutting import CutTrial, cut_upload
from app.uploads.files import read_file
from app.uploads.store import UPLOADS, store_trials
from sports.errors import InputError
from sports.layout import ContextSettings, Layout
from sports.spec import DomainSpec
from sports.trial import ReadOptions
from worker.attempt import Attempt, Store

Reading = tuple[int, str, str]  # an upload's id, digest and options: what must be the same when we store


class _Recut:
    """The new cut of each upload, kept on disk: a context's trials need not fit in memory."""

    def __init__(self, spec: DomainSpec, settings: ContextSettings) -> None:
        self.spec, self.settings = spec, settings
        self.layout: Layout | None = None
        self.sources: set[int] = set()
        self.places: dict[Reading, int] = {}
        self.failures: dict[Reading, str] = {}
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115 - lives until the job is stored

    def add(self, reading: Reading, content: bytes, options: ReadOptions, person: int) -> None:
        try:
            cut = cut_upload(content, self.spec, self.settings, self.layout, options)
        except InputError as error:
            self.failures[reading] = str(error)
            return
        if not cut.usable and not (self.layout and any(trial.restorable for trial in cut.trials)):
            self.failures[reading] = cut.verdict or "It holds no whole trial by the context's new settings."
            return
        if cut.layout != self.layout:
            self.layout = cut.layout
            self.sources.add(person)
        self.places[reading] = self._spool.seek(0, 2)
        pickle.dump(cut.trials, self._spool)

    def has(self, reading: Reading) -> bool:
        return reading in self.places or reading in self.failures

    def trials(self, reading: Reading) -> list[CutTrial]:
        self._spool.seek(self.places[reading])
        found: list[CutTrial] = pickle.load(self._spool)
        return found


def _uploads(connection: Connection, context_id: int) -> dict[Reading, Any]:
    holding = uploads.c.id.in_(select(trials.c.upload_id).where(trials.c.context_id == context_id))
    rows = connection.execute(
        UPLOADS.where(holding | (uploads.c.context_id == context_id)).order_by(uploads.c.id)
    )
    return {(row.id, row.digest, str(row.options)): row for row in rows}


def run(job: Attempt) -> Store:
    name = job.row.params["context"]
    with job.database.reading() as connection:
        domain = find_domain(connection, job.row.domain_id)
        context_id, _ = find_context(connection, domain, name)
    recut = _Recut(domain.spec, ContextSettings.model_validate(job.row.params["settings"]))
    while _catch_up(job, recut, context_id):  # more may arrive meanwhile
        pass
    if recut.failures and not recut.places:
        raise ProblemError(
            f"No upload can be cut that way, so nothing was changed. {min(recut.failures.items())[1]}"
        )

    def store(connection: Connection, domain: Domain) -> dict[str, Any]:
        present = _uploads(connection, context_id)
        moved = find_context(connection, domain, name)[0] != context_id or domain.spec != recut.spec
        if moved or not all(recut.has(reading) for reading in present):
            raise OutdatedError(
                "The context kept changing while it was cut again: reset it when uploads pause."
            )
        if not recut.sources <= {upload.participant_id for upload in present.values()}:
            raise OutdatedError(
                "An upload that the new layout was made from has gone: reset the context again."
            )
        connection.execute(
            contexts.update().filter_by(id=context_id).values(settings=recut.settings.model_dump())
        )
        connection.execute(layouts.delete().filter_by(context_id=context_id))
        keep_layout(connection, context_id, Setup(name, domain.spec), recut.layout, recut.sources)
        for reading, upload in present.items():
            if reading in recut.places:
                store_trials(connection, upload, context_id, recut.trials(reading))
            else:  # its rows stay, with their exclusions, for a later reset that can read it
                unreadable = trials.update().filter_by(upload_id=upload.id, context_id=context_id)
                connection.execute(
                    unreadable.values(counts=False, restorable=False, skipped=recut.failures[reading])
                )
        everyone_changed(connection, domain)
        failed = [upload.id for reading, upload in present.items() if reading in recut.failures]
        return {"context": name, "uploads": len(present), "unusable_uploads": failed}

    return store


def _catch_up(job: Attempt, recut: _Recut, context_id: int) -> bool:
    with job.database.reading() as connection:
        waiting = {key: row for key, row in _uploads(connection, context_id).items() if not recut.has(key)}
    for done, (reading, upload) in enumerate(waiting.items()):
        job.progress(done / len(waiting))
        with job.database.reading() as connection:
            unchanged = connection.scalar(select(uploads.c.id).filter_by(id=upload.id, digest=upload.digest))
            content = read_file(connection, upload.id) if unchanged else None
        if content:
            recut.add(reading, content, ReadOptions(**upload.options), upload.participant_id)
    return bool(waiting)
