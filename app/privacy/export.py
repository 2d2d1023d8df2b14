"""Everything that is held about one person, as a zip file."""

import tempfile
import zipfile
from collections.abc import Iterator

import orjson
from sqlalchemy import exists, select

from app.drills.schemas import DrillResults
from app.http.responses import render
from app.storage.arrays import unpack_channels
from app.storage.database import Database
from app.storage.tables.cohort import copies, drills, trials, uploads
from app.storage.tables.models import fits, models
from app.trials.schemas import Trial
from app.trials.store import TRIALS
from app.uploads.files import read_file
from app.uploads.schemas import Upload
from app.uploads.store import LISTED_UPLOADS

_CHUNK_BYTES = 2**20


def export(database: Database, domain: str, person: int, name: str) -> Iterator[bytes]:
    """Built in full before its first byte is sent, so that a slow reader holds no transaction."""
    spool = tempfile.TemporaryFile()  # noqa: SIM115 - closed by the generator
    with zipfile.ZipFile(spool, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for path, content in _entries(database, domain, person, name):
            archive.writestr(path, content, zipfile.ZIP_STORED if path.endswith(".gz") else None)

    def chunks() -> Iterator[bytes]:
        with spool:
            spool.seek(0)
            while chunk := spool.read(_CHUNK_BYTES):
                yield chunk

    return chunks()


def _entries(database: Database, domain: str, person: int, name: str) -> Iterator[tuple[str, bytes]]:
    others = trials.c.participant_id != person
    shared = exists().where(trials.c.upload_id == uploads.c.id, others) | exists().where(
        copies.c.upload_id == uploads.c.id, copies.c.trial_id == trials.c.id, others
    )
    fitted = select(models.c.version, fits.c.skill).join(fits).where(fits.c.skill.is_not(None))
    with database.reading() as connection:
        own_trials = connection.execute(
            TRIALS.where(trials.c.participant_id == person).order_by(trials.c.id)
        ).all()
        # A file that also holds someone else's trials is not this person's to take.
        own = LISTED_UPLOADS.where(uploads.c.participant_id == person, ~shared)
        files = connection.execute(own.order_by(uploads.c.id)).all()
        results = connection.execute(
            select(drills).filter_by(participant_id=person).order_by(drills.c.id)
        ).all()
        skills = connection.execute(fitted.where(fits.c.participant_id == person).order_by(models.c.id)).all()
        summary = {
            "domain": domain,
            "participant": name,
            "uploads": [Upload(**row._asdict()) for row in files],
            "trials": [Trial(**row._asdict()) for row in own_trials],
            "metrics": [DrillResults(values=row.results, **row._asdict()) for row in results],
            "skill": [{"model": version, **orjson.loads(skill)} for version, skill in skills],
        }
        yield "participant.json", render(summary)
        for row in own_trials:
            samples = connection.execute(select(trials.c.samples).filter_by(id=row.id)).scalar_one()
            yield f"trials/{row.id}.json", render({"channels": unpack_channels(samples)})
        for row in files:
            yield f"uploads/{row.id}.gz", read_file(connection, row.id)
            if sidecar := row.options.get("sidecar"):
                yield f"uploads/{row.id}.sidecar", sidecar.encode()
