import shutil
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import NullPool, create_engine, inspect, select, text

import migrations
from app.processes import SPAWN
from app.storage.maintenance import StorageError, back_up, migrate, rebuilding, restore, upgrade
from app.storage.tables import domains, drills, events, keys, metadata, now, participants

# SQLite can make this change only by building the table anew, which endangers its children and its ids.
NEXT = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "next", "{head}"

def upgrade():
    with op.batch_alter_table("participants", table_kwargs=dict(sqlite_autoincrement=True)) as table:
        table.alter_column("revision", existing_type=sa.Integer(), nullable=True)
        table.add_column(sa.Column("team", sa.Text()))
    {then}
"""


@pytest.fixture
def engine(empty_database):
    """Of a database that holds a person, their drill result, and the gap that another person left."""
    migrate(empty_database.database)
    engine = create_engine(empty_database.database, poolclass=NullPool)
    with engine.begin() as connection:
        connection.execute(domains.insert().values(name="d", spec={}))
        connection.execute(participants.insert().values(domain_id=1), [{"name": "kept"}, {"name": "gone"}])
        connection.execute(drills.insert().values(participant_id=1, measured_at=now(), results={"a": 0.1}))
        connection.execute(participants.delete().filter_by(name="gone"))
    return engine


@pytest.fixture
def next_release(engine, monkeypatch, tmp_path):
    """Adds a migration, as a later release would."""

    def install(then=""):
        folder = shutil.copytree(Path(migrations.__file__).parent, tmp_path / "migrations")
        with engine.connect() as connection:
            head = MigrationContext.configure(connection).get_current_revision()
        (folder / "versions/next.py").write_text(NEXT.format(head=head, then=then))
        monkeypatch.setattr(migrations, "__file__", str(folder / "__init__.py"))

    return install


def contents(engine):
    with engine.connect() as connection:
        rows = [connection.execute(select(table)).all() for table in (domains, participants, drills)]
    return rows, "team" in {column["name"] for column in inspect(engine).get_columns("participants")}


def test_the_migrations_make_exactly_the_tables_that_the_code_uses(empty_database):
    migrate(empty_database.database)
    with create_engine(empty_database.database, poolclass=NullPool).connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_an_upgrade_ends_the_keys_of_people_who_were_removed_as_empty(empty_database):
    with rebuilding(empty_database.database) as connection:
        upgrade(connection, "004")
        columns = "created_at, name, spec, last_version"
        connection.execute(text(f"INSERT INTO domains ({columns}) VALUES ('2026-01-01', 'd', '{{}}', 0)"))
        removal = now()
        connection.execute(
            events.insert().values(domain_id=1, type="", erased="Gus", data={}, created_at=removal)
        )
        for digest, (people, days) in enumerate([(["Gus"], -1), (["Gus", "Ida"], -1), (["Gus"], 1)]):
            key = {"name": "", "scope": "read", "domains": ["d"], "participants": people}
            connection.execute(
                keys.insert().values(digest=str(digest), created_at=removal + timedelta(days), **key)
            )
        upgrade(connection)
        left = [
            (key.participants, bool(key.revoked_at))
            for key in connection.execute(select(keys).order_by(keys.c.id))
        ]
    assert left == [([], True), (["Ida"], False), (["Gus"], False)]


def test_a_later_migration_keeps_the_data_and_never_reuses_an_id(engine, next_release):
    rows, _ = contents(engine)
    migrate(engine.url)
    assert contents(engine) == (rows, False)
    next_release()
    migrate(engine.url)
    assert contents(engine) == (rows, True)
    with engine.begin() as connection:
        added = participants.insert().values(domain_id=1, name="new")
        assert connection.scalar(added.returning(participants.c.id)) == 3


def test_a_migration_that_fails_changes_nothing(engine, next_release):
    before = contents(engine)
    next_release(then="op.execute('DELETE FROM drills'); 1 / 0")
    with pytest.raises(ZeroDivisionError):
        migrate(engine.url)
    assert contents(engine) == before


def test_an_earlier_release_refuses_later_data(engine, next_release, monkeypatch):
    next_release()
    migrate(engine.url)
    monkeypatch.undo()
    with pytest.raises(StorageError, match="later release"):
        migrate(engine.url)


def test_a_later_release_backs_up_without_migrating_and_restores_with_it(engine, next_release, tmp_path):
    rows, _ = contents(engine)
    next_release()
    back_up(engine.url, tmp_path / "backup")
    assert contents(engine) == contents(create_engine(f"sqlite:///{tmp_path}/backup")) == (rows, False)
    with engine.begin() as connection:
        for table in (drills, participants):
            connection.execute(table.delete())
    restore(tmp_path / "backup", engine.url, built_in=["d"])
    assert contents(engine) == (rows, True)


def test_processes_that_start_together_take_turns(empty_database):
    with ProcessPoolExecutor(3, SPAWN) as pool:
        assert list(pool.map(migrate, [empty_database.database] * 3)) == [None] * 3
