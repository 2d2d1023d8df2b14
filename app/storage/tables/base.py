"""What all tables share. Large values come last in a row, so that SQLite can read the rest without them."""

from typing import Any

from sqlalchemy import Column, ForeignKey, MetaData, Table

from app.storage.columns import Id, Moment, now

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    }
)


def table(name: str, *columns: Any) -> Table:
    """A table whose ids are never reused, so that caches and old jobs cannot mistake one row for another."""
    return Table(
        name,
        metadata,
        Column("id", Id, primary_key=True),
        Column("created_at", Moment, nullable=False, default=now),
        *columns,
        sqlite_autoincrement=True,
    )


def required(name: str, kind: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, **options)


def owner(name: str, *, nullable: bool = False, **options: Any) -> Column[int]:
    """The row goes when its owner does."""
    return Column(
        f"{name}_id", Id, ForeignKey(f"{name}s.id", ondelete="CASCADE"), nullable=nullable, **options
    )
