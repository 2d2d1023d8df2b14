"""Decides whether a request may reach its endpoint, and what its caller may see.

A request passes `BoundedProtocol`, which limits the size of its headers, and `RequestLogger`, which gives it
an id. `GuardedRoute` then checks its key, rate, scope, domain, participants and parameter names, all before
the body is read.

A personal key is one that is limited to some participants. It may call only the operations listed here, and
may see a mean over other people only if at least three of them are in it. Its own participants do not count,
because it can subtract their data. `docs/security.md` describes how the expert, a model's traces and a
course's outline each follow that rule.
"""

import asyncio
import hashlib
import hmac
import logging
import os
import re
import time
import unicodedata
from collections.abc import Callable, Coroutine, Iterable, Iterator
from datetime import datetime
from typing import Annotated, Any, Literal, get_args

from fastapi import APIRouter, Depends, Request, Response
from fastapi.dependencies.utils import get_flat_params
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from prometheus_client import Histogram
from pydantic import BaseModel, Field, TypeAdapter, ValidationError
from sqlalchemy import ColumnElement, Connection, bindparam, select, true
from starlette.convertors import StringConvertor, register_url_convertor
from starlette.types import ASGIApp, Message, Receive, Send
from starlette.types import Scope as AsgiScope
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from app.errors import ForbiddenError, ProblemError, TooManyError, UnauthenticatedError
from app.http.messages import MAX_HEAD_BYTES, MAX_JSON_BYTES, MEDIA_TYPE, body_chunks, parse_json, problem
from app.processes import request_id
from app.services import Services
from app.settings import Settings, admin_secret
from app.storage.database import Database
from app.storage.tables import keys, now, participants
from assessment.reference import MIN_POOLED

Scope = Literal["read", "write", "admin"]
SCOPES: tuple[Scope, ...] = get_args(Scope)  # each includes those before it


class Caller(BaseModel):
    id: int | None = Field(description="Null for the server's own admin key.")
    name: str
    scope: Scope = Field(description="admin includes write, and write includes read.")
    domains: list[str] | None = Field(description="Null for all domains.")
    participants: list[str] | None = Field(description="Null for everyone in those domains.")
    expires_at: datetime | None

    @property
    def personal(self) -> bool:
        """Whether this API key is limited to some participants, and so must learn nothing about others."""
        return self.participants is not None

    def sees(self, participant: str) -> bool:
        return self.participants is None or unicodedata.normalize("NFC", participant) in self.participants

    def sees_participant(self, name: ColumnElement[str]) -> ColumnElement[bool]:
        """Return the SQL condition that this key may see the participant named in a column."""
        return true() if self.participants is None else name.in_(self.participants)

    def sees_domain(self, name: ColumnElement[str]) -> ColumnElement[bool]:
        """Return the SQL condition that this key may see the domain named in a column."""
        return true() if self.domains is None else name.in_(self.domains)

    def require(self, scope: Scope, domain: str | None) -> None:
        if SCOPES.index(self.scope) < SCOPES.index(scope):
            raise ForbiddenError(
                f"This needs the scope {scope} and the key has {self.scope}: use another key.", code="scope"
            )
        if domain is not None and self.domains is not None and domain not in self.domains:
            raise ForbiddenError(
                f"The key is limited to {', '.join(self.domains)}: use one for this domain.", code="domain"
            )

    def require_participant(self, participant: str) -> None:
        """Raise 403 unless the key covers this participant, without revealing whether they exist."""
        if not self.sees(participant):
            raise ForbiddenError(
                "The key is not for that participant: GET /v1/keys/current lists those that it is for.",
                code="participant",
            )

    def require_everyone(self) -> None:
        if self.personal:
            raise ForbiddenError(
                "This concerns other people and the key is limited to some participants: use another key.",
                code="participant",
            )

    def require_all_domains(self) -> None:
        if self.domains is not None:
            raise ForbiddenError(
                "This concerns all domains and the key is limited to some: use another key.", code="domain"
            )


_CACHE_SECONDS = 1.0  # how long another API process may still honour a revoked key
_LOOKUP = select(keys).where(keys.c.digest == bindparam("digest"))


def _refusal(code: str, detail: str) -> UnauthenticatedError:
    return UnauthenticatedError(detail, {"WWW-Authenticate": "Bearer"}, code=code)


def digest_of(secret: str) -> str:
    """Return a key's SHA-256 hash. A fast hash is safe because keys are 256 random bits, not passwords."""
    return hashlib.sha256(secret.encode()).hexdigest()


class Authenticator:
    """Finds the caller for an Authorization header, caching each key's database lookup for one second."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._database = database
        self._admin_digest = digest_of(admin_secret(settings))
        self._admin = Caller(
            id=None, name="server", scope="admin", domains=None, participants=None, expires_at=None
        )
        self._known: dict[str, tuple[asyncio.Task[Caller], float]] = {}

    async def authenticate(self, header: str | None) -> Caller:
        scheme, _, secret = (header or "").partition(" ")
        if scheme.lower() != "bearer" or not secret.strip():
            raise _refusal("missing", "There is no key: send the header Authorization: Bearer KEY.")
        digest = digest_of(secret.strip())
        if hmac.compare_digest(digest, self._admin_digest):
            return self._admin
        moment = time.monotonic()
        if digest not in self._known or self._known[digest][1] < moment:
            # The lookup itself is kept, so that requests which arrive during it do not each make another.
            self._known[digest] = (asyncio.create_task(self._look_up(digest)), moment + _CACHE_SECONDS)
        caller = await asyncio.shield(self._known[digest][0])
        if caller.expires_at and caller.expires_at <= now():
            raise _refusal("expired", f"The key expired at {caller.expires_at:%F %R} UTC: ask for a new one.")
        return caller

    async def _look_up(self, digest: str) -> Caller:
        row = None
        try:
            row = await self._database.first(_LOOKUP, digest=digest)
        finally:
            if row is None:  # unknown keys are not cached, or guessing would fill the memory
                self._known.pop(digest, None)
        if row is None:
            raise _refusal("unknown", "The key is unknown: check it, or ask an admin for one.")
        if row.revoked_at:
            raise _refusal("revoked", "The key was revoked: ask an admin for a new one.")
        return Caller.model_validate(row, from_attributes=True)

    def forget(self) -> None:
        """Clear the cached lookups, so that a revoked key stops working at once in this process."""
        self._known.clear()


# The operations that a personal key may call. All others are refused.
# These answer about the participant in their path.
_OWN = {
    *("get_participant", "get_skill", "get_prediction", "get_recommendations", "create_counterfactual"),
    *("get_history", "get_change", "compare_trial", "get_debrief", "get_brief"),
    *("add_lesson", "list_lessons", "delete_lesson"),
    *("upload_trials", "list_uploads", "update_upload", "delete_upload"),
    *("list_trials", "get_trial", "update_trial", "delete_trial"),
    *("add_drill_results", "list_drill_results", "delete_drill_results"),
}
# These filter their answers to the caller's own participants.
_FILTERED = {
    *("get_current_key", "list_domains", "get_domain", "list_contexts", "get_context", "list_participants"),
    *("list_models", "get_current_model", "get_model", "list_jobs", "list_events"),
    "read_index",
}
OPEN = frozenset(_OWN | _FILTERED)

# Parameters and fields, at any depth, whose value is a participant.
NAMING = frozenset({"participant", "other", "donor"})


def require_own(caller: Caller, fields: Iterable[tuple[str, object]]) -> None:
    """Raise 403 if any parameter or body field names a participant whom the key does not cover."""
    for participant in _named(fields):
        caller.require_participant(participant)


def _named(fields: Iterable[tuple[str, object]]) -> Iterator[str]:
    for name, value in fields:
        if isinstance(value, dict):
            yield from _named(value.items())
        elif isinstance(value, list):
            yield from _named((name, item) for item in value)
        elif isinstance(value, str) and name in NAMING:
            yield value


def own_people(connection: Connection, caller: Caller, domain_id: int) -> frozenset[int] | None:
    """Return the row ids of the participants whom an API key is limited to, or None if it has no limit."""
    if not caller.personal:
        return None
    theirs = select(participants.c.id).where(caller.sees_participant(participants.c.name))
    return frozenset(connection.scalars(theirs.where(participants.c.domain_id == domain_id)))


def may_see_mean_of(own: frozenset[int] | None, people: Iterable[int]) -> bool:
    """Return whether a key limited to the participants `own` may see an average over `people`.

    It may not if the average includes only one or two other people, whose data it could then infer.
    """
    return own is None or not 0 < len(set(people) - own) < MIN_POOLED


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

    async def __call__(self, scope: AsgiScope, receive: Receive, send: Send) -> None:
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


def _record(scope: AsgiScope, status: int, seconds: float) -> None:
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
    """A URL path converter that matches anything but `current`, so that `/current` is never read as an id."""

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
    """Refuse a JSON body with a boolean for a number or the reverse, which FastAPI would silently convert."""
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
    """Authenticate a request's API key, count the request toward its rate limit, and return the caller."""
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
