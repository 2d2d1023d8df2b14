"""PostgreSQL and Redis servers that a test starts itself, and so may stop, freeze and empty."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import pytest
import redis

from tests.harness.deployment import eventually
from tests.harness.processes import frozen
from tests.harness.servers import free_port


def program(name):
    """Debian keeps some of them off the PATH."""
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    found = found or max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=None)
    return found or pytest.skip(f"needs the program {name}: install PostgreSQL, PgBouncer and Redis")


class _Server:
    user = None

    def __init__(self, folder):
        self.folder, self.port, self.process = folder, free_port(), None

    def launch(self, *command):
        with (self.folder / "log").open("ab") as log:
            arguments = list(map(str, command))
            return subprocess.Popen(arguments, cwd=self.folder, user=self.user, stdout=log, stderr=log)

    def start(self):
        def answers():
            assert self.process.poll() is None, (self.folder / "log").read_text()
            with suppress(psycopg.OperationalError, redis.RedisError):
                return self.ping()

        self.process = self.launch(*self.command())
        eventually(answers)

    def crash(self):
        self.process.send_signal(self.fatal_signal)
        self.process.wait()

    @contextmanager
    def stopped(self):
        self.crash()
        try:
            yield
        finally:
            self.start()

    def frozen(self):
        return frozen(self.process.pid)


class Postgres(_Server):
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    fatal_signal = signal.SIGQUIT  # no checkpoint: the next start replays the log

    @property
    def url(self):
        return f"postgresql://postgres@127.0.0.1:{self.port}/postgres"

    def command(self):
        data = self.folder / "data"
        if not data.exists():
            options = ("--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
            assert not self.launch(program("initdb"), *options, data).wait(), (
                self.folder / "log"
            ).read_text()
        return program("postgres"), "-D", data, "-h", "127.0.0.1", "-p", self.port, "-k", ""

    def ping(self):
        with psycopg.connect(self.url):
            return True


class Redis(_Server):
    fatal_signal = signal.SIGKILL

    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}/0"

    def command(self):
        return program("redis-server"), "--bind", "127.0.0.1", "--port", self.port, "--save", ""

    def ask(self, *command):
        with redis.Redis.from_url(self.url) as client:
            return client.execute_command(*command)

    def ping(self):
        return self.ask("PING")


class PgBouncer(_Server):
    """In front of one database, with fewer connections to it than its clients have."""

    user, fatal_signal, ping = Postgres.user, signal.SIGKILL, Postgres.ping

    def __init__(self, folder, database):
        super().__init__(folder)
        self.database = database

    @property
    def url(self):
        return f"postgresql://anyone@127.0.0.1:{self.port}/pooled"

    def command(self):
        parts = self.database.translate_connect_args(username="user", database="dbname")
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\npooled = {' '.join(f'{name}={value}' for name, value in parts.items())}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"
        )
        return program("pgbouncer"), "pgbouncer.ini"


@contextmanager
def own_server(kind, *arguments):
    with tempfile.TemporaryDirectory() as folder:  # pytest's folders are closed to the user postgres
        if kind.user:
            shutil.chown(folder, kind.user)
        server = kind(Path(folder), *arguments)
        try:
            server.start()
            yield server
        finally:
            if server.process:
                server.crash()
