"""Validates the content of requests, and renders responses and errors.

Endpoints declare their parameters with the types here, so that bad input is refused before it reaches the
database. They return pages, JSON or CSV through the functions here, and every error becomes an RFC 9457
problem document. The limits on an uploaded file are in `sports.formats`.
"""

import csv
import io
import logging
import re
import unicodedata
from collections.abc import AsyncGenerator, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from typing import Annotated, Any, Generic, TypeVar

import orjson
from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints
from sqlalchemy import Column, Connection, Select, literal, tuple_
from sqlalchemy.exc import InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from app.errors import ProblemError
from app.storage.database import Record, full_disk_cause
from app.storage.tables import Moment
from assessment.records import NotReadyError, RefusedError
from sports import InputError, TooLargeError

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
    """The base of request bodies and queries. It refuses unknown fields, so a misspelling is not ignored."""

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


def render(answer: object) -> bytes:
    """Serialise an answer as JSON, with NaN as null. orjson writes long traces much faster than pydantic."""
    return orjson.dumps(answer, default=vars, option=orjson.OPT_UTC_Z | orjson.OPT_SERIALIZE_NUMPY)


def respond(rendered: bytes, **heading: object) -> Response:
    """Return a JSON response that adds the `heading` fields to `rendered`, an already serialised object."""
    return Response(render(heading)[:-1] + b"," + rendered[1:], media_type="application/json")


_FORMULA_STARTS = ("=", "+", "-", "@")


def to_csv(heads: Sequence[str], rows: Iterable[Iterable[object]]) -> bytes:
    """Return rows as CSV, escaping any text that a spreadsheet would run as a formula."""
    text = io.StringIO()
    # Quoted, or a spreadsheet that splits at semicolons would find a formula in the middle of a name.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(heads)
    writer.writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode()


def _cell(value: object) -> object:
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return f"'{value}"  # or a spreadsheet would run it
    if isinstance(value, datetime | bool):
        return render(value).decode().strip('"')
    return value


log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
_STATUSES: dict[type[Exception], int] = {
    TooLargeError: 413,
    InputError: 422,
    RefusedError: 422,
    NotReadyError: 409,
}
_MAX_FAULTS = 5
_ROUTING = {
    404: "There is nothing at this path: /docs lists the endpoints.",
    405: "This path does not take that method: /docs lists those that it does.",
}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str = Field(examples=["Conflict"])
    status: int = Field(examples=[409])
    detail: str = Field(
        description="The cause and the remedy.", examples=["racing has no model yet: train one."]
    )
    code: str | None = Field(
        None,
        description="Why a key was refused. With 401: missing, unknown, revoked or expired. "
        "With 403, what it lacks: scope, domain or participant.",
    )
    columns: list[str] | None = Field(None, description="The column names of a table that was refused.")


def problem(
    status: int,
    detail: str,
    headers: Mapping[str, str] | None = None,
    code: str | None = None,
    columns: list[str] | None = None,
) -> Response:
    """Return an error response as an RFC 9457 problem document."""
    document = Problem(
        title=HTTPStatus(status).phrase, status=status, detail=detail, code=code, columns=columns
    )
    return Response(document.model_dump_json(exclude_none=True), status, headers, MEDIA_TYPE)


def describe_invalid(faults: Sequence[Mapping[str, Any]]) -> str:
    """Describe where and why validation failed. The values are not repeated, because they may be huge."""

    def describe(fault: Mapping[str, Any]) -> str:
        where = ".".join(str(part)[:80] for part in fault["loc"])
        if fault["type"] == "extra_forbidden":
            return f"{where} is not known here: check its spelling, or leave it out"
        return f"{where}: {fault['msg'].removeprefix('Value error, ')}"

    return "; ".join(map(describe, faults[:_MAX_FAULTS])) + "."


def _allowed(request: Request) -> dict[str, str]:
    """Return an Allow header that lists all of a path's methods. Starlette lists only its first route's."""
    methods = request.app.openapi()["paths"].get(getattr(request.scope.get("route"), "path_format", None))
    return {"Allow": ", ".join(methods or ["get"]).upper()}


async def _handle_refusal(request: Request, error: Exception) -> Response:
    """Convert an error that the request caused into a 4xx response."""
    match error:
        case ProblemError():
            detail = error.redacted if error.redacted and request.state.caller.personal else str(error)
            return problem(error.status, detail, error.headers, error.code)
        case RequestValidationError():
            return problem(422, describe_invalid(error.errors()))
        case HTTPException():
            headers = _allowed(request) if error.status_code == 405 else error.headers
            return problem(error.status_code, _ROUTING.get(error.status_code, error.detail), headers)
        case ClientDisconnect():
            return problem(400, "The body broke off, and nothing was stored: send it again.")
    status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
    return problem(status, str(error), columns=error.columns if isinstance(error, InputError) else None)


async def _handle_outage(_: Request, error: Exception) -> Response:
    """Convert a database outage or a full disk into a 503 response that asks the caller to retry."""
    cause = full_disk_cause(error)
    if cause is None and isinstance(error, OSError):
        raise error
    fields = {"error": str(error).partition("\n")[0]}
    log.error("disk full" if cause else "database unavailable", extra={"fields": fields})
    if cause:
        return problem(503, f"{cause} Nothing was changed: try again then.", {"Retry-After": "5"})
    return problem(503, "The database did not answer: try again shortly.", {"Retry-After": "1"})


def handle_problems(app: FastAPI) -> None:
    for kind in (ProblemError, RequestValidationError, HTTPException, ClientDisconnect, *_STATUSES):
        app.add_exception_handler(kind, _handle_refusal)
    for kind in (OperationalError, InterfaceError, PoolTimeoutError, OSError):
        app.add_exception_handler(kind, _handle_outage)


def response_headers(*names: str) -> dict[str, Any]:
    """Return an OpenAPI fragment, for a route's `responses`, that documents these response headers."""
    return {"headers": {name: {"$ref": f"#/components/headers/{name}"} for name in names}}
