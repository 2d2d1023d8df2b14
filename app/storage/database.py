"""Opens connections and transactions that behave alike on PostgreSQL and SQLite.

Every request and job reads through `Database.reading` and writes through `Database.writing`, which also
announces the transaction's new jobs to the workers once it has committed.
"""

import asyncio
import errno
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import orjson
import psycopg
from sqlalchemy import URL, Connection, Executable, Row, Table, create_engine, event
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from sqlalchemy.ext.asyncio import create_async_engine

Record = Row[*tuple[Any, ...]]

DATABASE_FULL = "The database's disk is full: free some space on it."

_POOL_SIZE = 8
_TURN_SECONDS = 30
_SQLITE = {"timeout": 60}
_POSTGRES = {
    "connect_timeout": 5,
    # A server that vanishes without closing its connections is given up after half a minute.
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "tcp_user_timeout": 30_000,
}
_SQLITE_PRAGMAS = ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON")
_JOBS = "jobs"
_SCRUB_SECONDS = 20  # inside the half minute after which clients and proxies give up
_SCRUB_HOLD_MS, _SCRUB_PAUSE_SECONDS = 50, 0.2


def _dump_json(value: object) -> str:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode()


def _prepare_sqlite(connection: Any, _: object) -> None:
    connection.isolation_level = None  # we begin transactions ourselves
    for pragma in _SQLITE_PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


class _BinaryCursor(psycopg.AsyncCursor[Any]):
    """A cursor that fetches in binary format, because text format doubles the size of a stored fit."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.format = psycopg.pq.Format.BINARY


def _prepare_postgres(connection: Any, _: object) -> None:
    """Turn off prepared statements if the connection goes through a pooler such as PgBouncer.

    A pooler may run the next transaction on a server connection that lacks them.
    """
    driver = getattr(connection, "driver_connection", connection)
    cursor = connection.cursor()
    cursor.execute("SELECT pg_backend_pid()")
    if cursor.fetchone()[0] != driver.info.backend_pid:  # a pooler reports a made-up process id
        driver.prepare_threshold = None
    cursor.close()
    connection.rollback()


def is_database_full(error: BaseException) -> bool:
    """Return whether the database refused a statement because its disk is full."""
    cause = error.orig if isinstance(error, DBAPIError) else None
    sqlite_codes = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)
    return isinstance(cause, psycopg.errors.DiskFull) or getattr(cause, "sqlite_errorcode", 0) in sqlite_codes


def full_disk_cause(error: BaseException) -> str | None:
    """Return a sentence that names the full disk behind an error, or None for any other error."""
    if is_database_full(error):
        return DATABASE_FULL
    # If the folder is full before its first use, tempfile reports that it found no usable folder.
    if isinstance(error, OSError) and (
        error.errno in (errno.ENOSPC, errno.EDQUOT) or "No usable temporary directory" in str(error)
    ):
        return "The server's temporary folder is full: free some space there, or set TMPDIR to a larger one."
    return None


def upsert(connection: Connection, table: Table) -> postgresql.Insert | sqlite.Insert:
    """Return an INSERT in this database's dialect, to which an ON CONFLICT clause can be added."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def publish(connection: Connection, jobs: Iterable[Record]) -> None:
    """Tell workers of these jobs (id, kind and queue) once this transaction has committed."""
    connection.info[_JOBS].extend(jobs)


class Database:
    def __init__(
        self, url: URL, publisher: Callable[[Sequence[Record]], None] | None = None, lock_seconds: float = 20
    ) -> None:
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self._publisher = publisher
        # A process that freezes inside a transaction must not keep its locks. This is set in each one,
        # since a pooler refuses it as a connection's option.
        limit = f"SET LOCAL idle_in_transaction_session_timeout = {round(lock_seconds * 1000)}"
        # On SQLite, a deferred transaction would fail when it met a writer.
        self._begin_writing = "BEGIN IMMEDIATE" if self.is_sqlite else limit
        defaults = _SQLITE if self.is_sqlite else _POSTGRES
        arguments = {name: value for name, value in defaults.items() if name not in url.query}
        self.needs_scrub = self.is_sqlite  # the previous run may have stopped before it scrubbed
        self.was_full = False  # a write found the disk full, and no probe has found room since
        options: dict[str, Any] = {
            "connect_args": arguments,
            "pool_size": _POOL_SIZE,
            "json_serializer": _dump_json,
            "json_deserializer": orjson.loads,
            "hide_parameters": True,  # keeps people's data out of logged errors
        }
        self.engine = create_engine(url, pool_pre_ping=not self.is_sqlite, max_overflow=_POOL_SIZE, **options)
        async_url = url.set(drivername="sqlite+aiosqlite") if self.is_sqlite else url
        if not self.is_sqlite:
            options["connect_args"] = arguments | {"cursor_factory": _BinaryCursor}
        # The pool is not first-in, first-out, so without this a few requests would starve under load.
        self._turns = asyncio.Semaphore(_POOL_SIZE)
        self._async_engine = create_async_engine(
            async_url, isolation_level="AUTOCOMMIT", max_overflow=0, pool_reset_on_return=None, **options
        )
        if self.is_sqlite:
            event.listen(self.engine, "connect", _prepare_sqlite)
        else:
            for engine in (self.engine, self._async_engine.sync_engine):
                event.listen(engine, "connect", _prepare_postgres)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Yield a connection that reads one consistent snapshot of the database."""
        with self.engine.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection
            connection.commit()  # a rollback would make psycopg drop its prepared statements

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """Yield a connection in a write transaction. On leaving, commit it and publish its new jobs."""
        jobs: list[Record] = []
        try:
            with self.engine.begin() as connection:
                connection.exec_driver_sql(self._begin_writing)
                connection.info[_JOBS] = jobs
                yield connection
        except DBAPIError as error:
            self.was_full |= is_database_full(error)
            raise
        if self._publisher:
            self._publisher(jobs)

    async def first(self, query: Executable, **values: object) -> Record | None:
        """Run a query asynchronously and return its first row, or None.

        It takes one round trip and no thread, which suits the busiest reads and polling.
        """
        try:
            return await self._first(query, values)
        except DBAPIError as error:
            if not error.connection_invalidated:
                raise
            return await self._first(query, values)  # the pool held connections from before a restart

    async def _first(self, query: Executable, values: dict[str, object]) -> Record | None:
        try:
            async with asyncio.timeout(_TURN_SECONDS):
                await self._turns.acquire()
        except TimeoutError:
            raise PoolTimeoutError("no connection came free") from None
        try:
            async with self._async_engine.connect() as connection:
                return (await connection.execute(query, values)).first()
        finally:
            self._turns.release()

    def scrub(self, *, wait: bool = True) -> bool:
        """Truncate SQLite's write-ahead log, which still holds deleted data, and return whether that worked.

        It fails if a reader, such as a backup, still needs the log after the wait, or the disk is full.
        The sweeper then keeps trying. Writers are not blocked meanwhile.
        """
        deadline = time.monotonic() + (_SCRUB_SECONDS if wait else 0)
        self.needs_scrub = False
        while self.is_sqlite and not self._truncate_log():
            if time.monotonic() >= deadline:
                self.needs_scrub = True
                return False
            time.sleep(_SCRUB_PAUSE_SECONDS)
        return True

    def _truncate_log(self) -> bool:
        with self.engine.connect() as connection:
            connection.detach()  # its timeout must not go back into the pool
            # Truncating holds the write lock while it copies pages and while it waits for readers.
            try:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").all()
                connection.exec_driver_sql(f"PRAGMA busy_timeout={_SCRUB_HOLD_MS}").all()
                return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
            except DBAPIError as error:
                if not is_database_full(error):
                    raise
                return False  # the deletion itself has been committed, so its request must not fail

    async def close(self) -> None:
        await self._async_engine.dispose()
        self.engine.dispose()
