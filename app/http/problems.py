"""Every error as an RFC 9457 problem document."""

import logging
from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from sqlalchemy.exc import InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from app.errors import ProblemError
from app.storage.database import full_disk_cause
from assessment.records import NotReadyError, RefusedError
from sports.errors import InputError, TooLargeError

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
    document = Problem(
        title=HTTPStatus(status).phrase, status=status, detail=detail, code=code, columns=columns
    )
    return Response(document.model_dump_json(exclude_none=True), status, headers, MEDIA_TYPE)


def _fault(fault: Mapping[str, object]) -> str:
    """Says where and what, but never echoes the value, which may be huge or unprintable."""
    location = fault["loc"]
    assert isinstance(location, tuple)
    where = ".".join(str(part)[:80] for part in location)
    if fault["type"] == "extra_forbidden":
        return f"{where} is not known here: check its spelling, or leave it out"
    return f"{where}: {str(fault['msg']).removeprefix('Value error, ')}"


def _allowed(request: Request) -> dict[str, str]:
    """Starlette names only the methods of the first route with this path."""
    methods = request.app.openapi()["paths"].get(getattr(request.scope.get("route"), "path_format", None))
    return {"Allow": ", ".join(methods or ["get"]).upper()}


async def _explain(request: Request, error: Exception) -> Response:
    match error:
        case ProblemError():
            detail = error.discreet if error.discreet and request.state.caller.personal else str(error)
            return problem(error.status, detail, error.headers, error.code)
        case RequestValidationError():
            return problem(422, "; ".join(_fault(fault) for fault in error.errors()[:_MAX_FAULTS]) + ".")
        case HTTPException():
            headers = _allowed(request) if error.status_code == 405 else error.headers
            return problem(error.status_code, _ROUTING.get(error.status_code, error.detail), headers)
        case ClientDisconnect():
            return problem(400, "The body broke off, and nothing was stored: send it again.")
    status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
    return problem(status, str(error), columns=error.columns if isinstance(error, InputError) else None)


async def _unavailable(_: Request, error: Exception) -> Response:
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
        app.add_exception_handler(kind, _explain)
    for kind in (OperationalError, InterfaceError, PoolTimeoutError, OSError):
        app.add_exception_handler(kind, _unavailable)
