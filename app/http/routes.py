"""The guard on every route: key, rate, scope, domain, people and parameter names, before the body is read."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.dependencies.utils import get_flat_params
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import TypeAdapter, ValidationError
from starlette.convertors import StringConvertor, register_url_convertor

from app.errors import ForbiddenError, ProblemError
from app.http.authentication import Keys
from app.http.caller import Caller, Scope
from app.http.limits import MAX_JSON_BYTES, RateLimit, body_chunks, parse_json
from app.http.personal import OPEN, require_own
from app.services import Services

DOMAIN = "/v1/domains/{domain}"
PARTICIPANT = DOMAIN + "/participants/{participant}"

# For `openapi_extra`. Unless it says otherwise, a GET needs read and any other method needs admin.
READ: dict[str, Any] = {"x-scope": "read"}
WRITE: dict[str, Any] = {"x-scope": "write"}
ADMIN: dict[str, Any] = {"x-scope": "admin"}

ADMITTED = "subskill.admitted"  # marks a request that the service makes to itself for one that it has counted

_JSON_TYPE = (b"content-type", b"application/json")


class _NotCurrent(StringConvertor):
    """For an id beside the path `current`, whose other methods must give 405."""

    regex = "(?!current$)[^/]+"


register_url_convertor("not_current", _NotCurrent())


class _JsonRequest(Request):
    """A body of bounded size and depth, read as JSON whatever its label: `curl -d` calls it a form."""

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
    """FastAPI would take `true` for the number 1, and 1 for true. It reports every other fault itself."""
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
    caller = request.state.caller = await services.part(Keys).authenticate(
        request.headers.get("authorization")
    )
    if not request.scope.get(ADMITTED):
        services.part(RateLimit).take(caller.id)
    return caller


class GuardedRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        self.openapi_extra = (READ if self.methods == {"GET"} else ADMIN) | (self.openapi_extra or {})
        is_open = self.openapi_extra["x-personal"] = self.name in OPEN
        scope: Scope = self.openapi_extra["x-scope"]
        may_end_keys = not is_open and self.methods == {"DELETE"}  # a key, or whom it was for
        repeatable = {
            parameter.alias: getattr(parameter.field_info.annotation, "__origin__", None) is list
            for parameter in get_flat_params(self.dependant)
            if parameter.name not in self.param_convertors
        }

        annotation: Any = self.body_field and self.body_field.field_info.annotation
        body = TypeAdapter(annotation) if annotation else None

        async def guarded(request: Request) -> Response:
            services: Services = request.app.state.services
            keys, authorization = services.part(Keys), request.headers.get("authorization")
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
