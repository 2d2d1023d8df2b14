"""The PostgreSQL and Redis servers that tests borrow. Each gets a database or key prefix of its own."""

import os
import socket
import uuid
from contextlib import contextmanager

import psycopg
import pytest
import redis
from sqlalchemy import make_url

POSTGRES_URL = os.environ.get("SUBSKILL_TEST_DATABASE_URL", "postgresql://postgres@127.0.0.1:5432/postgres")
REDIS_URL = os.environ.get("SUBSKILL_TEST_BROKER_URL", "redis://127.0.0.1:6379/0")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def own_database(server=POSTGRES_URL):
    """The URL of a new, empty database, which is dropped afterwards."""
    name = f"subskill_test_{uuid.uuid4().hex}"
    try:
        with psycopg.connect(server, autocommit=True, connect_timeout=5) as connection:
            connection.execute(f"CREATE DATABASE {name}")
            connection.execute(f"ALTER DATABASE {name} SET synchronous_commit = off")  # no test crashes it
    except psycopg.OperationalError:
        pytest.skip("needs PostgreSQL: start one, or name it in SUBSKILL_TEST_DATABASE_URL")
    try:
        yield make_url(server).set(database=name).render_as_string(hide_password=False)
    finally:
        with psycopg.connect(server, autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def own_prefix(server=REDIS_URL):
    """A prefix for Redis keys. Those that carry it are deleted afterwards."""
    prefix = f"subskill-test-{uuid.uuid4().hex}:"
    with redis.Redis.from_url(server, socket_connect_timeout=5) as client:
        try:
            client.ping()
        except redis.RedisError:
            pytest.skip("needs Redis: start one, or name it in SUBSKILL_TEST_BROKER_URL")
        try:
            yield prefix
        finally:
            for key in client.scan_iter(f"{prefix}*"):
                client.delete(key)
