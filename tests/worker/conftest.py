import sys
from types import SimpleNamespace

import pytest
from sqlalchemy import select

from app.domains.service import create_presets
from app.jobs.service import request_job
from app.storage.database import Database
from app.storage.tables import jobs, metadata


@pytest.fixture
def database(empty_database):
    database = Database(empty_database.database)
    metadata.create_all(database.engine)  # quicker than the migrations, whose own tests show that they agree
    create_presets(database)
    yield database
    database.engine.dispose()


@pytest.fixture
def queued(database, monkeypatch):
    """Queues a job whose kind is the given function, and returns a way to look at its row."""

    def queue(run):
        monkeypatch.setitem(sys.modules, "worker.jobs.probe", SimpleNamespace(run=run))
        with database.writing() as connection:
            job = request_job(connection, 1, "probe", {}, 100)

        def row():
            with database.reading() as connection:
                return connection.execute(select(jobs).where(jobs.c.id == job.id)).one()

        return row

    return queue
