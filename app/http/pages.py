"""Lists that are read a page at a time, by position and not by offset, so that late pages cost no more."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Generic, TypeVar

from fastapi import Query, Request
from pydantic import BaseModel, Field
from sqlalchemy import Column, Connection, Select, literal, tuple_

from app.errors import ProblemError
from app.http.fields import Input
from app.http.limits import MAX_PAGE
from app.storage.columns import Moment
from app.storage.database import Record

Item = TypeVar("Item")

_EPOCH = datetime(1, 1, 1, tzinfo=UTC)
_TICK = timedelta(microseconds=1)

Cursor = Annotated[
    str, Field(pattern=r"^([0-9]{17}_)?[0-9]{1,16}$", description="The `next` of the page before.")
]


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None


class PageQuery(Input):
    limit: int = Field(100, ge=1, le=MAX_PAGE)
    cursor: Cursor | None = None


Paging = Annotated[PageQuery, Query()]


def read_page(
    connection: Connection,
    query: Select[*tuple[Any, ...]],
    page: PageQuery,
    *order: Column[Any],
    newest_first: bool = False,
) -> tuple[Sequence[Record], str | None]:
    """The rows of one page and the cursor of the next. `order` is an id, or a time and then an id."""
    if page.cursor:
        place, cursor = tuple_(*order), tuple_(*_decode(page.cursor, order))
        query = query.where(place < cursor if newest_first else place > cursor)
    ordered = query.order_by(*(column.desc() if newest_first else column for column in order))
    rows = connection.execute(ordered.limit(page.limit + 1)).all()
    if len(rows) <= page.limit:
        return rows, None
    last = [rows[page.limit - 1]._mapping[column] for column in order]
    parts = [(value - _EPOCH) // _TICK if isinstance(value, datetime) else value for value in last]
    return rows[: page.limit], "_".join(map(str, parts))


def next_link(request: Request, cursor: str | None) -> dict[str, str]:
    """The header that leads to the next page, for formats that have no place for a cursor."""
    return (
        {"Link": f'<?{request.url.include_query_params(cursor=cursor).query}>; rel="next"'} if cursor else {}
    )


def _decode(cursor: str, order: Sequence[Column[Any]]) -> list[Any]:
    parts = [int(part) for part in cursor.split("_")]
    if len(parts) != len(order):
        raise ProblemError("The cursor belongs to another list: pass the `next` of this list's last page.")
    return [
        literal(_EPOCH + part * _TICK if isinstance(column.type, Moment) else part, column.type)
        for part, column in zip(parts, order, strict=True)
    ]
