"""Migrates a database to this release's schema, and backs it up or restores it.

The command line calls this module before the service starts. A backup is always a SQLite file, whichever
database it came from, so it can also move data between SQLite and PostgreSQL.
"""

import os
import sqlite3
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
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
    inspect,
    select,
    text,
)
from sqlalchemy.exc import DBAPIError

import migrations
from app.storage.tables import (
    Json,
    Moment,
    contexts,
    domains,
    keys,
    metadata,
    participants,
    webhooks,
    workers,
)

_MIGRATION_LOCK = 0x5B5C111
_SQLITE_COUNTERS = "SELECT name, seq FROM sqlite_sequence"
_POSTGRES_COUNTERS = "SELECT sequencename, last_value FROM pg_sequences WHERE schemaname = current_schema()"


class StorageError(Exception):
    """A database or a backup cannot be used as asked. The message names the cause and the remedy."""


@contextmanager
def rebuilding(url: URL) -> Iterator[Connection]:
    """Yield a transaction for schema changes, locked so that only one process migrates at a time."""
    # Its own engine leaves SQLite's foreign keys off: with them on, rebuilding a table deletes its children.
    with create_engine(url, poolclass=NullPool, hide_parameters=True).begin() as connection:
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("PRAGMA busy_timeout=60000")
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        yield connection


def migrate(url: URL) -> None:
    """Apply all pending migrations in one transaction, so that a failure changes nothing."""
    with rebuilding(url) as connection:
        upgrade(connection)


def upgrade(connection: Connection, revision: str = "head") -> None:
    before = revision_of(connection)
    counters = id_counters(connection) if before else {}
    command.upgrade(_config(connection), revision)
    if revision_of(connection) != before:
        raise_id_counters(connection, counters)  # SQLite forgets the deleted ids of a table that is rebuilt


def revision_of(connection: Connection) -> str | None:
    """Return the database's schema revision, or None if it is new. Refuses one from a later release."""
    revision = MigrationContext.configure(connection).get_current_revision()
    known = {script.revision for script in ScriptDirectory.from_config(_config(connection)).walk_revisions()}
    if revision and revision not in known:
        raise StorageError(f"The data was written by a later release (schema {revision}): upgrade Subskill.")
    return revision


def id_counters(connection: Connection) -> dict[str, int]:
    """Return the highest id that each table has ever issued, including those of deleted rows."""
    used = _SQLITE_COUNTERS if connection.dialect.name == "sqlite" else _POSTGRES_COUNTERS
    return {name.removesuffix("_id_seq"): last for name, last in connection.execute(text(used)) if last}


def raise_id_counters(connection: Connection, counters: Mapping[str, int]) -> None:
    """Advance each table's id counter to at least the given value, so that no id is reused."""
    present = id_counters(connection)
    for name in counters.keys() & set(inspect(connection).get_table_names()):
        values = {"name": name, "last": max(counters[name], present.get(name, 0))}
        if connection.dialect.name == "sqlite":
            connection.execute(text("DELETE FROM sqlite_sequence WHERE name = :name"), values)
            connection.execute(text("INSERT INTO sqlite_sequence VALUES (:name, :last)"), values)
        elif values["last"]:
            connection.execute(text("SELECT setval(pg_get_serial_sequence(:name, 'id'), :last)"), values)


def _config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(migrations.__file__).parent).replace("%", "%%"))
    return config


Progress = Callable[[float], None]

_BATCH, _PAGES = 1000, 4096
_VERSION_TABLE = "alembic_version"


def back_up(url: URL, path: Path, progress: Progress = lambda _: None) -> None:
    """Write a consistent snapshot of the database, which may be in use, to a new SQLite file.

    The snapshot is not migrated, so the release that wrote the data can still restore it.
    """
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
    """Copy a SQLite database page by page with its backup API.

    That is much faster than copying rows, which matters because an erasure cannot finish while the snapshot
    is open.
    """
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
    """Load a backup into a database and migrate it, in one transaction.

    Unless `replace` is set, the database must be unused: it may hold only the empty `built_in` domains.
    """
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
    """Return the tables as the database defines them, parents before children.

    They are reflected because an older release's schema differs from the one in the code.
    """
    found = MetaData()
    found.reflect(connection)
    for column in (column for table in found.tables.values() for column in table.c):
        kind = column.type.as_generic()
        column.type = Moment() if isinstance(kind, DateTime) else Json if isinstance(kind, JSON) else kind
    return found.sorted_tables
