"""Checks and logs every request on its way from the socket to an endpoint.

A request passes `BoundedProtocol`, which limits the size of its headers, and `RequestLogger`, which gives it
an id. `GuardedRoute` then checks its key, rate, scope, domain, participants and parameter names, all before
the body is read.
"""

import logging
import os
import re
import time
from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.dependencies.utils import get_flat_params
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from prometheus_client import Histogram
from pydantic import TypeAdapter, ValidationError
from starlette.convertors import StringConvertor, register_url_convertor
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from app.errors import ForbiddenError, ProblemError
from app.http.access import OPEN, Authenticator, Caller, require_own
from app.http.requests import MAX_HEAD_BYTES, MAX_JSON_BYTES, RateLimit, body_chunks, parse_json
from app.http.responses import MEDIA_TYPE, problem
from app.processes import request_id
from app.services import Services

_TOO_LONG = problem(
    431, f"The URL and headers are over the limit of {MAX_HEAD_BYTES // 2**10} KiB: shorten them."
)
_REFUSAL = (
    "HTTP/1.1 431 Request Header Fields Too Large\r\nconnection: close\r\n"
    f"content-type: {MEDIA_TYPE}\r\ncontent-length: {len(_TOO_LONG.body)}\r\n\r\n"
).encode() + _TOO_LONG.body


class BoundedProtocol(HttpToolsProtocol):
    """Adds two limits to uvicorn: on header size, and on how much of a refused body is still read."""

    _head = 0  # bytes received since the parser last finished the headers or a piece of the body
    _discarded = 0

    def data_received(self, data: bytes) -> None:
        # In pieces, so that the limit does not depend on how the network happened to cut the request.
        for start in range(0, len(data), MAX_HEAD_BYTES):
            piece = data[start : start + MAX_HEAD_BYTES]
            self._head += len(piece)
            super().data_received(piece)
            if self._head >= MAX_HEAD_BYTES and not self.transport.is_closing():
                self.transport.write(_REFUSAL)
                self.transport.close()
            if self.transport.is_closing():
                return

    def on_headers_complete(self) -> None:
        self._head = self._discarded = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head = 0
        # An authenticated body is read to its end, since many clients read no answer until they have sent it.
        if self.cycle.response_complete and "caller" not in self.scope["state"]:
            self._discarded += len(body)
            if self._discarded > MAX_JSON_BYTES:
                self.transport.close()
        super().on_body(body)


log = logging.getLogger(__name__)

_LATENCY = Histogram("subskill_request_seconds", "Time to answer a request.", ["method", "route", "status"])
_HEADER = b"x-request-id"
_PLAIN_ID = re.compile(rb"[\w.-]{1,64}")
_PROBES = ("/healthz", "/readyz", "/metrics")


class RequestLogger:
    """Middleware that gives each request an id, logs it, records its latency and turns a crash into a 500."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        given = next((value for name, value in scope["headers"] if name == _HEADER), b"")
        identifier = given.decode() if _PLAIN_ID.fullmatch(given) else os.urandom(8).hex()
        request_id.set(identifier)
        started, status = time.perf_counter(), 0

        async def stamp(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                added = [(_HEADER, identifier.encode()), (b"x-content-type-options", b"nosniff")]
                message["headers"] = [*message["headers"], *added]
            await send(message)

        try:
            await self.app(scope, receive, stamp)
        except Exception:
            log.exception("request failed")
            if status:
                raise
            detail = f"The service failed. Its log has the cause, under the request id {identifier}."
            await problem(500, detail)(scope, receive, stamp)
        finally:
            _record(scope, status, time.perf_counter() - started)
        return None


def _record(scope: Scope, status: int, seconds: float) -> None:
    # The route's template, not the path: a log must not name a person who may later be erased.
    route = getattr(scope.get("route"), "path_format", "other")
    _LATENCY.labels(scope["method"], route, status).observe(seconds)
    fields = {"method": scope["method"], "route": route, "status": status, "ms": round(seconds * 1000, 1)}
    if caller := scope.get("state", {}).get("caller"):
        fields["key_id"] = caller.id
    log.log(logging.DEBUG if route in _PROBES else logging.INFO, "request", extra={"fields": fields})


DOMAIN = "/v1/domains/{domain}"
PARTICIPANT = DOMAIN + "/participants/{participant}"

# For `openapi_extra`. Unless it says otherwise, a GET needs read and any other method needs admin.
READ: dict[str, Any] = {"x-scope": "read"}
WRITE: dict[str, Any] = {"x-scope": "write"}
ADMIN: dict[str, Any] = {"x-scope": "admin"}

ADMITTED = "subskill.admitted"  # marks an internal request, which the rate limit does not count again

_JSON_TYPE = (b"content-type", b"application/json")


class _NotCurrent(StringConvertor):
    """Matches any path segment except `current`, so that `/current` is never mistaken for an id."""

    regex = "(?!current$)[^/]+"


register_url_convertor("not_current", _NotCurrent())


class _JsonRequest(Request):
    """A request whose body is limited in size and depth, and parsed as JSON whatever its Content-Type.

    The type is ignored because `curl -d` labels JSON as a form.
    """

    def __init__(self, request: Request) -> None:
        headers = [_JSON_TYPE, *(header for header in request.scope["headers"] if header[0] != _JSON_TYPE[0])]
        super().__init__({**request.scope, "headers": headers}, request.receive)

    async def load(self, expected: TypeAdapter[Any], caller: Caller) -> Request:
        self._body = b"".join([chunk async for chunk in body_chunks(self, MAX_JSON_BYTES)])
        if self._body:
            self._json = parse_json(self._body)
            if caller.personal:
                require_own(caller, [("body", self._json)])
            _check_types(self._body, expected)
        return self


def _check_types(body: bytes, expected: TypeAdapter[Any]) -> None:
    """Refuse a boolean in place of a number and the reverse, which FastAPI would silently convert."""
    try:
        expected.validate_json(body, strict=True)
    except ValidationError as error:
        mistyped = [
            {**fault, "loc": ("body", *fault["loc"])}
            for fault in error.errors()
            if fault["type"] in ("bool_type", "float_type")
            or (fault["type"] == "int_type" and not isinstance(fault["input"], float))  # 4.0 is whole
        ]
        if mistyped:
            raise RequestValidationError(mistyped) from None


async def admit(request: Request) -> Caller:
    """Return the caller whose key the request carries, and count the request toward that key's rate."""
    services: Services = request.app.state.services
    caller = request.state.caller = await services.part(Authenticator).authenticate(
        request.headers.get("authorization")
    )
    if not request.scope.get(ADMITTED):
        services.part(RateLimit).take(caller.id)
    return caller


class GuardedRoute(APIRoute):
    """A route that checks the caller's key and permissions, and the parameter names, before its endpoint."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        self.openapi_extra = (READ if self.methods == {"GET"} else ADMIN) | (self.openapi_extra or {})
        is_open = self.openapi_extra["x-personal"] = self.name in OPEN
        scope = self.openapi_extra["x-scope"]
        may_end_keys = not is_open and self.methods == {"DELETE"}  # it may delete a key or its participant
        repeatable = {
            parameter.alias: getattr(parameter.field_info.annotation, "__origin__", None) is list
            for parameter in get_flat_params(self.dependant)
            if parameter.name not in self.param_convertors
        }

        annotation: Any = self.body_field and self.body_field.field_info.annotation
        body = TypeAdapter(annotation) if annotation else None

        async def guarded(request: Request) -> Response:
            services: Services = request.app.state.services
            keys, authorization = services.part(Authenticator), request.headers.get("authorization")
            caller = await admit(request)
            caller.require(scope, request.path_params.get("domain"))
            if not is_open:
                caller.require_everyone()
            if caller.personal:
                require_own(caller, [*request.path_params.items(), *request.query_params.multi_items()])
            _check_parameters(request, repeatable)
            response = await handle(await _JsonRequest(request).load(body, caller) if body else request)
            if may_end_keys:
                keys.forget()
            # While a request waited, one of its people may have been removed and their name given to another.
            if (
                caller.personal
                and request.method == "GET"
                and await keys.authenticate(authorization) != caller
            ):
                raise ForbiddenError("The key changed during the request: ask again.", code="participant")
            return response

        return guarded


def _check_parameters(request: Request, repeatable: dict[str, bool]) -> None:
    """Refuse a query parameter that the endpoint does not know, or that is repeated but is not a list."""
    for name in request.query_params:
        if name not in repeatable:
            known = ", ".join(repeatable) or "none"
            raise ProblemError(f"There is no parameter {name[:80]!r} here: this endpoint takes {known}.")
        if not repeatable[name] and len(request.query_params.getlist(name)) > 1:
            raise ProblemError(f"The parameter {name} is given more than once: give it once.")


def guarded_router(prefix: str, tag: str) -> APIRouter:
    return APIRouter(prefix=prefix, tags=[tag], route_class=GuardedRoute)


async def _services(request: Request) -> Any:
    return request.app.state.services


async def _caller(request: Request) -> Any:
    return request.state.caller


Service = Annotated[Services, Depends(_services)]
Authenticated = Annotated[Caller, Depends(_caller)]
