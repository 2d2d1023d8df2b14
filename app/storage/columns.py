"""Column types and SQL functions that behave alike on PostgreSQL and SQLite."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import JSON, BigInteger, Boolean, DateTime, Dialect, Double, Integer, Text, TypeDecorator
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

Id = BigInteger().with_variant(Integer, "sqlite")  # SQLite counts only in INTEGER columns
Json = JSON(none_as_null=True)  # not JSONB, which would reorder a spec's subskills


def now() -> datetime:
    return datetime.now(UTC)


class Moment(TypeDecorator[datetime]):
    """Always UTC, since SQLite drops an offset without converting it."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


class Prose(TypeDecorator[str]):
    """Text that may quote a file, and so may hold NUL, which PostgreSQL refuses."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\0", "")


class Clock(FunctionElement[float]):
    """Seconds since 1970 on the database's clock, the one clock that all workers share."""

    type = Double()
    inherit_cache = True


@compiles(Clock, "postgresql")
def _postgres_clock(*_: Any, **__: Any) -> str:
    return "date_part('epoch', clock_timestamp())"


@compiles(Clock, "sqlite")
def _sqlite_clock(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


class Lists(FunctionElement[bool]):
    """Whether a JSON array, the first argument, holds a string, the second."""

    type = Boolean()
    inherit_cache = True


@compiles(Lists, "postgresql")
def _postgres_lists(element: Lists, compiler: SQLCompiler, **options: Any) -> str:
    array, item = (compiler.process(clause, **options) for clause in element.clauses)
    return f"({item} IN (SELECT json_array_elements_text({array})))"


@compiles(Lists, "sqlite")
def _sqlite_lists(element: Lists, compiler: SQLCompiler, **options: Any) -> str:
    array, item = (compiler.process(clause, **options) for clause in element.clauses)
    return f"({item} IN (SELECT value FROM json_each({array})))"
