"""Validates what callers send: size and rate limits, the types of common fields, and pagination.

Endpoints declare their parameters with these types, so that bad input is refused before it reaches the
database. The limits on an uploaded file are in `sports.formats`.
"""

import re
import time
import unicodedata
from collections.abc import AsyncGenerator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Generic, TypeVar

import orjson
from fastapi import Query, Request
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints
from sqlalchemy import Column, Connection, Select, literal, tuple_

from app.errors import ProblemError, TooManyError
from app.storage.database import Record
from app.storage.tables import Moment
from sports import TooLargeError

MAX_HEAD_BYTES = 2**16
MAX_JSON_BYTES = 2**20
MAX_INDEX_BYTES = 2**21
MAX_NESTING = 16
MAX_PAGE = 1000
MAX_WAIT_SECONDS = 60


async def body_chunks(request: Request, limit: int) -> AsyncGenerator[bytes]:
    """Yield the request's body in chunks. Raises TooLargeError as soon as it exceeds `limit` bytes."""
    refusal = TooLargeError(f"The body is over the limit of {limit // 2**20} MiB: send less at a time.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise refusal
    size = 0
    async for chunk in request.stream():
        size += len(chunk)
        if size > limit:
            raise refusal
        yield chunk


def parse_json(body: bytes) -> object:
    """Parse a JSON body, refusing one that is malformed or nested too deeply."""
    try:
        document = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise ProblemError(f"The body is not JSON ({error}): send UTF-8 JSON with finite numbers.") from None
    level = [document]
    for _ in range(MAX_NESTING + 1):
        containers = (node.values() if isinstance(node, dict) else node for node in level)
        level = [
            child for node in containers if not isinstance(node, str | int | float | None) for child in node
        ]
    if level:
        raise ProblemError(f"The body nests deeper than {MAX_NESTING} levels: flatten it.")
    return document


class RateLimit:
    """Limits each key's request rate with a token bucket that holds one second of requests."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._buckets: dict[int | None, tuple[float, float]] = {}

    def take(self, key: int | None) -> None:
        moment, full = time.monotonic(), max(self._rate, 1)
        tokens, last = self._buckets.get(key, (full, moment))
        tokens = min(full, tokens + (moment - last) * self._rate)
        if tokens < 1:
            seconds = int((1 - tokens) / self._rate) + 1
            raise TooManyError(
                f"This key is over its limit of {self._rate:g} requests a second: try again in {seconds} s.",
                {"Retry-After": str(seconds)},
            )
        self._buckets[key] = (tokens - 1, moment)


_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d(:\d\d(\.\d+)?)?([Zz]|[+\- ]\d\d:?\d\d)")
FIRST_YEAR, LAST_YEAR = 1900, 2199


def _with_offset(text: object) -> str:
    match = _RFC_3339.fullmatch(text) if isinstance(text, str) else None
    if not match:
        raise ValueError("write a time with its offset, such as 2026-03-01T14:30:00Z")
    # A plus sign that is typed into a URL arrives as a space.
    return match.string[: match.start(3)] + match[3].replace(" ", "+")


def _in_utc(moment: datetime) -> datetime:
    if not FIRST_YEAR <= moment.year <= LAST_YEAR:
        raise ValueError(f"give a year from {FIRST_YEAR} to {LAST_YEAR}")
    return moment.astimezone(UTC)


def _composed(text: str) -> str:
    """Normalise text to Unicode NFC, so that an accented name is the same from macOS and from Windows."""
    return unicodedata.normalize("NFC", text)


Slug = Annotated[
    str,
    StringConstraints(
        pattern=r"^[^\x00-\x20\x7f/\\.]([^\x00-\x1f\x7f/\\]*[^\x00-\x20\x7f/\\])?$", max_length=64
    ),
    AfterValidator(_composed),
    Field(description="Up to 64 characters: no slash, no space at either end, no leading dot."),
]
Label = Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f]+$", max_length=100)]
Time = Annotated[datetime, BeforeValidator(_with_offset), AfterValidator(_in_utc)]
RowId = Annotated[int, Field(ge=1, le=2**53)]
Version = Annotated[int, Field(ge=1, le=2**31 - 1, description="A model's version.")]
Last = Annotated[int, Field(ge=1, le=1000, description="How many recent trials to use.")]
Wait = Annotated[float, Field(ge=0, le=MAX_WAIT_SECONDS, description="Seconds to hold the request at most.")]
Number = Annotated[float, Field(ge=-1e12, le=1e12, strict=True)]


def by_name(kind: str, pairs: list[str]) -> dict[str, str]:
    """Parse a repeatable NAME=VALUE parameter into a dictionary, refusing conflicting values."""
    values: dict[str, str] = {}
    for name, value in (pair.split("=", 1) for pair in pairs):
        if values.setdefault(name, value) != value:
            raise ProblemError(f"The {kind} {name} is given two values: give it one.")
    return values


class Input(BaseModel):
    """A misspelt field is refused, since ignoring it would answer another question."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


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
    """Return the rows of one page, and the cursor of the next page if there is one.

    `order` is an id column, or a time and then an id. The cursor holds the last row's values of these (keyset
    pagination), so a late page costs no more than the first.
    """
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
    """Return a Link header to the next page, for formats such as CSV that cannot hold a cursor."""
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
