"""0.1.0 noted an upload's copies and its deleted trials in one list, and not who got a layout's trials."""

from sqlalchemy import MetaData, select

from app.storage.columns import now
from app.storage.schema import rebuilding, upgrade
from app.storage.tables.cohort import layouts, uploads

COPY, DELETED = [0.0, 90.0], [180.0, 270.0]


def test_copies_are_told_from_deletions_and_a_moved_trial_s_owner_shaped_its_layout(empty_database):
    with rebuilding(empty_database.database) as connection:
        upgrade(connection, "001")
        old = MetaData()
        old.reflect(connection)

        def add(table, **values):
            """With any value at all for what does not matter."""
            fillers = {"JSON": {}, "TEXT": str(values["id"]), "BLOB": b"", "BYTEA": b"", "BOOLEAN": True}
            required = (column for column in old.tables[table].c if not column.nullable)
            row = {c.name: now() if c.name.endswith("_at") else fillers.get(str(c.type), 1) for c in required}
            connection.execute(old.tables[table].insert(), row | values)

        for table, key in (("domains", 1), ("participants", 1), ("participants", 2), ("contexts", 1)):
            add(table, id=key)
        add("layouts", id=1, sources=[1], layout={"axis": {"values": [0, 900]}, "outline": [[0, 0]] * 2})
        add("uploads", id=1, removed=[])
        add("uploads", id=2, removed=[COPY, DELETED])
        for key, upload, person in ((1, 1, 2), (2, 2, 1), (4, 2, 1)):
            add("trials", id=key, upload_id=upload, participant_id=person)

        upgrade(connection)

        spans = connection.execute(select(uploads.c.removed, uploads.c.unlinked).order_by(uploads.c.id)).all()
        assert spans == [([], None), ([COPY, DELETED], [COPY])]
        assert connection.execute(select(*layouts.c["sources", "mapped_length"])).one() == ([1, 2], 900)
