"""A backup is a SQLite file, whichever database it came from, so it also moves data between the two."""

import os
import sqlite3
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlalchemy import (
    JSON,
    URL,
    Connection,
    DateTime,
    LargeBinary,
    MetaData,
    NullPool,
    Table,
    create_engine,
    exists,
    func,
    select,
)
from sqlalchemy.exc import DBAPIError

from app.storage.columns import Json, Moment
from app.storage.schema import StorageError, id_counters, raise_id_counters, rebuilding, revision_of, upgrade
from app.storage.tables import metadata
from app.storage.tables.cohort import contexts, domains, participants
from app.storage.tables.operations import keys, webhooks, workers

Progress = Callable[[float], None]

_BATCH, _PAGES = 1000, 4096
_VERSION_TABLE = "alembic_version"


def back_up(url: URL, path: Path, progress: Progress = lambda _: None) -> None:
    """One moment of a database that may be in use. It is not migrated, so it can go back to its release."""
    if path.exists() or not path.parent.is_dir():
        raise StorageError(f"{path} cannot be written: name a new file in a folder that exists.")
    # Private, and under its own name only once it is whole.
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".subskill-") as folder:
        draft = Path(folder, path.name)
        draft.touch(0o600)
        with _snapshot(url, "The database") as source:
            if source.dialect.name == "sqlite":
                _copy_pages(source, draft, progress)
            else:
                with rebuilding(URL.create("sqlite", database=str(draft))) as target:
                    _copy(source, target, progress)
        with closing(sqlite3.connect(draft, isolation_level=None)) as copy:
            copy.execute("PRAGMA journal_mode=DELETE")  # readable from a read-only disk
        _flush(draft)
        draft.rename(path)
    _flush(path.parent)


def _copy_pages(source: Connection, draft: Path, progress: Progress) -> None:
    """Many times quicker than by rows, and an erasure cannot be finished while the snapshot is open."""
    database = source.connection.driver_connection
    assert isinstance(database, sqlite3.Connection)
    with closing(sqlite3.connect(draft)) as copy:
        copy.execute("PRAGMA synchronous=OFF")
        database.backup(copy, pages=_PAGES, progress=lambda _, left, total: progress(1 - left / total))


def _flush(path: Path) -> None:
    handle = os.open(path, os.O_RDONLY)
    os.fsync(handle)
    os.close(handle)


def restore(
    path: Path,
    url: URL,
    built_in: Collection[str],
    progress: Progress = lambda _: None,
    replace: bool = False,
) -> None:
    """All or nothing. Unless it may `replace` what is there, only into a database that holds no more than
    the `built_in` domains that a start makes."""
    file = URL.create("sqlite", database=str(path))
    with _snapshot(file, str(path)) as source:
        _check_whole(source, path)
        with rebuilding(url) as target:
            upgrade(target)
            own_domains = exists().where(domains.c.name.not_in(built_in))
            used = (
                own_domains,
                *(select(table).exists() for table in (participants, contexts, keys, webhooks)),
            )
            if not replace and any(target.execute(select(*used)).one()):
                raise StorageError(
                    "The database is in use, and restoring would replace what it holds: name an empty one in "
                    "SUBSKILL_DATABASE_URL or a new folder in SUBSKILL_DATA_DIR, or add --replace."
                )
            given_out = id_counters(target)
            metadata.drop_all(target)
            Table(_VERSION_TABLE, MetaData()).drop(target)
            _copy(source, target, progress)
            upgrade(target)
            raise_id_counters(target, given_out)  # clients may still hold those ids


@contextmanager
def _snapshot(url: URL, name: str) -> Iterator[Connection]:
    is_sqlite = url.get_backend_name() == "sqlite"
    absent = StorageError(f"{name} holds no Subskill data: check the path and the settings.")
    if is_sqlite and not Path(url.database or "").is_file():  # opening it would make it
        raise absent
    with create_engine(url, poolclass=NullPool, hide_parameters=True).connect() as connection:
        if is_sqlite:
            connection.exec_driver_sql("BEGIN")
        else:
            connection.execution_options(isolation_level="REPEATABLE READ")
        try:
            revision = revision_of(connection)
        except DBAPIError as error:
            raise StorageError(
                f"{name} cannot be read ({error.orig}): it is no backup, or not whole."
            ) from None
        if revision is None:
            raise absent
        yield connection


def _check_whole(source: Connection, path: Path) -> None:
    # SQLite reads a last page that was cut short as if it ended in zeros.
    is_cut = path.stat().st_size % source.exec_driver_sql("PRAGMA page_size").scalar_one()
    if is_cut or source.exec_driver_sql("PRAGMA quick_check").scalar() != "ok":
        raise StorageError(f"{path} is damaged or not whole: copy it again, or use another backup.")


def _copy(source: Connection, target: Connection, progress: Progress) -> None:
    upgrade(target, revision_of(source) or "")
    tables = [table for table in _tables(target) if table.name not in (_VERSION_TABLE, workers.name)]
    total = sum(source.execute(select(func.count()).select_from(table)).scalar_one() for table in tables)
    done = 0
    for table in tables:
        batch = 1 if any(isinstance(column.type, LargeBinary) for column in table.c) else _BATCH
        for rows in source.execute(select(table).execution_options(yield_per=batch)).partitions():
            target.execute(table.insert(), [row._asdict() for row in rows])
            done += len(rows)
            progress(done / total)
    raise_id_counters(target, id_counters(source))


def _tables(connection: Connection) -> list[Table]:
    """As the database has them, which for an older release's data is not as the code does. Owners first."""
    found = MetaData()
    found.reflect(connection)
    for column in (column for table in found.tables.values() for column in table.c):
        kind = column.type.as_generic()
        column.type = Moment() if isinstance(kind, DateTime) else Json if isinstance(kind, JSON) else kind
    return found.sorted_tables
