"""Completes FastAPI's OpenAPI document with what happens outside the endpoints' signatures.

That is the keys and scopes of the route guard, problem documents, response headers and webhook deliveries.
Client generators read the result, so every body has a schema and no two schemas share a title.
"""

from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel

from app.http.problems import MEDIA_TYPE, Problem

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
