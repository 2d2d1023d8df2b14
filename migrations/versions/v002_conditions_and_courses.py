"""Adds conditions, values that callers attach, modification times, courses, sketches and trial copies."""

import time
import uuid
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "002"
down_revision = "001"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("participants", _changed_at())
    op.add_column("contexts", sa.Column("course", sa.Text(), nullable=False, server_default=""))
    op.add_column("contexts", _flag("course_stated"))
    op.add_column("contexts", _flag("equipment_stated"))
    op.execute("UPDATE contexts SET course = name")
    op.add_column("layouts", sa.Column("origin", ID))
    op.add_column("layouts", sa.Column("stamp", sa.Text(), nullable=False, server_default=""))
    op.add_column("layouts", sa.Column("mapped_length", sa.Double()))
    for column in (_json("surveyed", "[]"), _json("checked", "[]"), _flag("pinned"), _flag("disowned")):
        op.add_column("layouts", column)
    # A new layout would change the answers of the models that know this one.
    op.execute("UPDATE layouts SET pinned = true WHERE id IN (SELECT layout_id FROM bases)")
    _extend_uploads()
    _add_to_trials(
        _changed_at(),
        _json("conditions", "{}"),
        _json("attached", "{}"),
        sa.Column("fingerprint", sa.LargeBinary()),
    )
    likeness = ["participant_id", "context_id", "signature", "fingerprint", "id"]
    op.create_index("ix_trials_likeness", "trials", likeness)
    if op.get_bind().dialect.name == "postgresql":  # it would try, in vain, to compress these
        for table, name in (("trials", "aligned"), ("trials", "samples"), ("parts", "content")):
            op.execute(f"ALTER TABLE {table} ALTER COLUMN {name} SET STORAGE EXTERNAL")
    _create_tables()
    _mark_likely_copies()
    _complete_layouts()


def _extend_uploads() -> None:
    op.add_column("uploads", sa.Column("label", sa.Text()))
    op.add_column("uploads", _json("conditions", "{}"))
    op.add_column("uploads", sa.Column("unlinked", sa.JSON()))
    op.add_column("uploads", sa.Column("rank", sa.Text()))
    op.add_column("uploads", sa.Column("sketch", sa.LargeBinary()))
    op.drop_index("ix_uploads_context_id", "uploads")
    op.create_index("ix_uploads_context_id_rank", "uploads", ["context_id", "rank"])


def _create_tables() -> None:
    op.create_table(
        "votes",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        _reference("votes", "context"),
        sa.Column("rank", sa.Text(), nullable=False),
        sa.Column("sketch", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_votes"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_votes_context_id", "votes", ["context_id"])
    op.create_table(
        "copies",
        _reference("copies", "upload"),
        _reference("copies", "trial"),
        sa.Column("start", sa.Double(), nullable=False),
        sa.Column("duration", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("upload_id", "trial_id", name="pk_copies"),
    )
    op.create_index("ix_copies_trial_id", "copies", ["trial_id"])


def _mark_likely_copies() -> None:
    """Copy to `uploads.unlinked` the spans in `uploads.removed` that were probably duplicate trials.

    Release 0.1.0 listed an upload's duplicates in `removed`, followed by its deleted trials. An upload's
    trials got consecutive ids, so the number of missing ids is the number of deleted trials.
    """
    uploads = sa.table(
        "uploads", sa.column("id"), *(sa.column(n, sa.JSON()) for n in ("removed", "unlinked"))
    )
    gaps = "(SELECT max(t.id) - min(t.id) + 1 - count(*) FROM trials t WHERE t.upload_id = uploads.id)"
    listed: sa.Select[Any, Any, Any] = sa.select(uploads.c.id, uploads.c.removed, sa.literal_column(gaps))
    listed = listed.where(sa.cast(uploads.c.removed, sa.Text()) != "[]")
    for upload, removed, deleted in op.get_bind().execute(listed).all():
        likely = removed[: max(len(removed) - (deleted or 0), 0)]
        op.get_bind().execute(uploads.update().where(uploads.c.id == upload).values(unlinked=likely))


def _complete_layouts() -> None:
    """Fill in each layout's `mapped_length` and `stamp`, and complete its list of source participants.

    A layout was made from its context's first upload, whose trials may since have moved to another person.
    """
    plain: list[sa.ColumnClause[Any]] = [sa.column(n) for n in ("id", "context_id", "mapped_length", "stamp")]
    layouts = sa.table("layouts", *plain, *(sa.column(name, sa.JSON()) for name in ("sources", "layout")))
    owners = sa.text(
        "SELECT DISTINCT participant_id FROM trials"
        " WHERE upload_id = (SELECT min(id) FROM uploads WHERE context_id = :context)"
    )
    for row in op.get_bind().execute(sa.select(layouts)).all():
        people = sorted({*row.sources, *op.get_bind().scalars(owners, {"context": row.context_id})})
        length = row.layout["axis"]["values"][-1] if row.layout.get("outline") else None
        values = {"sources": people, "mapped_length": length, "stamp": uuid.uuid4().hex}
        op.get_bind().execute(layouts.update().where(layouts.c.id == row.id), values)


def _reference(table: str, name: str) -> sa.Column[int]:
    constraint = f"fk_{table}_{name}_id"
    return sa.Column(
        f"{name}_id", ID, sa.ForeignKey(f"{name}s.id", name=constraint, ondelete="CASCADE"), nullable=False
    )


def _flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false())


def _changed_at() -> sa.Column[Any]:
    return sa.Column("changed_at", sa.Double(), nullable=False, server_default=str(time.time()))


def _json(name: str, empty: str) -> sa.Column[Any]:
    return sa.Column(name, sa.JSON(), nullable=False, server_default=empty)


def _add_to_trials(*columns: sa.Column[Any]) -> None:
    """Add columns to the trials table.

    On SQLite they go before the large array columns, so that it can read them without reading the arrays.
    """
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    with op.batch_alter_table(
        "trials", recreate="always" if is_sqlite else "never", table_kwargs={"sqlite_autoincrement": True}
    ) as table:
        for column in columns:
            table.add_column(column, insert_before="aligned" if is_sqlite else None)
