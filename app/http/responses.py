"""Renders what the API sends back: JSON, CSV, errors and the OpenAPI document that describes them.

Every error becomes an RFC 9457 problem document. FastAPI generates the OpenAPI document from the endpoints'
signatures, and this module adds what they do not show: keys, scopes, errors, headers and webhook deliveries.
"""

import csv
import io
import logging
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from http import HTTPStatus
from typing import Any

import orjson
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
from sports import InputError, TooLargeError


def render(answer: object) -> bytes:
    """Serialise an answer as JSON, with NaN as null. orjson writes long traces much faster than pydantic."""
    return orjson.dumps(answer, default=vars, option=orjson.OPT_UTC_Z | orjson.OPT_SERIALIZE_NUMPY)


def respond(rendered: bytes, **heading: object) -> Response:
    """Return a response made of an already serialised JSON object, with the `heading` fields put in front."""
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


def _describe_invalid(fault: Mapping[str, object]) -> str:
    """Describe where and why validation failed, without repeating the value, which may be huge or
    unprintable.
    """
    location = fault["loc"]
    assert isinstance(location, tuple)
    where = ".".join(str(part)[:80] for part in location)
    if fault["type"] == "extra_forbidden":
        return f"{where} is not known here: check its spelling, or leave it out"
    return f"{where}: {str(fault['msg']).removeprefix('Value error, ')}"


def _allowed(request: Request) -> dict[str, str]:
    """Return an Allow header with all of this path's methods. Starlette lists only its first route's."""
    methods = request.app.openapi()["paths"].get(getattr(request.scope.get("route"), "path_format", None))
    return {"Allow": ", ".join(methods or ["get"]).upper()}


async def _handle_refusal(request: Request, error: Exception) -> Response:
    """Convert an error that the request caused into a 4xx response."""
    match error:
        case ProblemError():
            detail = error.redacted if error.redacted and request.state.caller.personal else str(error)
            return problem(error.status, detail, error.headers, error.code)
        case RequestValidationError():
            return problem(
                422, "; ".join(_describe_invalid(fault) for fault in error.errors()[:_MAX_FAULTS]) + "."
            )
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


Examples = dict[type[BaseModel], dict[str, Any]]

_PROBLEMS = {
    400: "The body broke off or is malformed.",
    401: "The key is missing, unknown, revoked or expired.",
    403: "The key lacks the scope, the domain or the participant.",
    404: "Something that the request names does not exist.",
    409: "The request conflicts with what is stored, or comes too early.",
    413: "The body is past a limit.",
    422: "A parameter or the body cannot be used.",
    429: "Too many requests or queued jobs. See Retry-After.",
    503: "The database did not answer, or a disk is full. See Retry-After.",
}
_ONLY_WITH_BODY = (400, 413)
_HEADERS = {
    "X-Request-ID": "Names this request in the service's log, and in the jobs that it started.",
    "Retry-After": "Seconds to wait before trying again.",
    "WWW-Authenticate": "Always `Bearer`.",
    "Location": "The path of the job that was started.",
    "ETag": "Send it as If-None-Match to get 304 while nothing has changed.",
    "Link": "The next page, with the relation `next`, if there is one.",
    "X-As-Of": "Send it as `since` to get what changes next.",
    "Content-Disposition": "A name to save the file under.",
}
_HEADERS_BY_STATUS = {"401": ["WWW-Authenticate"], "429": ["Retry-After"], "503": ["Retry-After"]}
_SIGNATURE_HEADERS = {
    "webhook-id": "The same in every attempt to deliver one event.",
    "webhook-timestamp": "The Unix time of this attempt.",
    "webhook-signature": "One signature for each secret that is in use, with spaces between them.",
}


def response_headers(*names: str) -> dict[str, Any]:
    """Return the part of a route's `responses` that documents these headers."""
    return {"headers": {name: {"$ref": f"#/components/headers/{name}"} for name in names}}


def complete_openapi(app: FastAPI, examples: Examples) -> None:
    """Make the application's OpenAPI document include security, errors, headers and these examples.

    Client generators read the result, so every body has a schema and no two schemas share a title.
    """
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        return app.openapi_schema or _complete(generate(), examples)

    app.openapi = openapi  # type: ignore[method-assign]


def _complete(document: dict[str, Any], examples: Examples) -> dict[str, Any]:
    components = document["components"]
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    components["headers"] = {name: _text_field(meaning) for name, meaning in _HEADERS.items()}
    components["schemas"]["Problem"] = Problem.model_json_schema()
    del components["schemas"]["HTTPValidationError"], components["schemas"]["ValidationError"]
    for schema, example in examples.items():
        components["schemas"][schema.__name__]["examples"] = [example]
    for schema in components["schemas"].values():
        # Generators name the type of a field after its title, which pydantic repeats in every schema.
        for field in schema.get("properties", {}).values():
            field.pop("title", None)
    for operation in (operation for path in document["paths"].values() for operation in path.values()):
        if "x-scope" in operation:
            _add_guard(operation)
        for status, response in operation["responses"].items():
            _complete_response(status, response)
    document["webhooks"] = {"event": {"post": _delivery()}}
    return document


def _add_guard(operation: dict[str, Any]) -> None:
    operation["security"] = [{"key": []}]
    whose = "" if operation["x-personal"] else ", and a key that is not limited to participants"
    operation["description"] += f"\n\nNeeds the scope `{operation['x-scope']}`{whose}."
    for status, description in _PROBLEMS.items():
        if "requestBody" in operation or status not in _ONLY_WITH_BODY:
            content = {MEDIA_TYPE: {"schema": _reference("Problem")}}
            operation["responses"][str(status)] = {"description": description, "content": content}
    for parameter in operation.get("parameters", []):
        # A URL cannot say null: an optional parameter is simply left out.
        if choices := parameter["schema"].pop("anyOf", None):
            parameter["schema"] |= choices[0]


def _complete_response(status: str, response: dict[str, Any]) -> None:
    content = response.get("content", {})
    for media_type, body in content.items():
        if not body.get("schema"):
            is_text = media_type.startswith("text/") or media_type.endswith("json")
            body["schema"] = {"type": "string"} if is_text else {"type": "string", "format": "binary"}
    names = ["X-Request-ID", *_HEADERS_BY_STATUS.get(status, [])]
    if status == "202" and content["application/json"]["schema"] == _reference("Job"):
        names.append("Location")
    response["headers"] = response_headers(*names)["headers"] | response.get("headers", {})


def _delivery() -> dict[str, Any]:
    return {
        "operationId": "receive_event",
        "summary": "An event, sent to each webhook that asked for it",
        "description": "It is signed as Standard Webhooks specifies, and retried until it is taken.",
        "parameters": [
            {"name": name, "in": "header", "required": True} | _text_field(meaning)
            for name, meaning in _SIGNATURE_HEADERS.items()
        ],
        "requestBody": {"required": True, "content": {"application/json": {"schema": _reference("Event")}}},
        "responses": {
            "2XX": {"description": "The receiver has taken the event."},
            "410": {"description": "The webhook is disabled."},
            "default": {"description": "The event is sent again, no sooner than any Retry-After asks."},
        },
    }


def _reference(schema: str) -> dict[str, str]:
    return {"$ref": f"#/components/schemas/{schema}"}


def _text_field(description: str) -> dict[str, Any]:
    return {"description": description, "schema": {"type": "string"}}
