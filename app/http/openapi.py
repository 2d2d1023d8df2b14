"""Adds to FastAPI's OpenAPI document what the route guard does: keys, scopes and problem documents."""

from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel

from app.http.problems import MEDIA_TYPE, Problem

_PROBLEMS = {
    400: "The body broke off or is malformed.",
    401: "The key is missing, unknown, revoked or expired.",
    403: "The key lacks the scope, the domain or the participant.",
    404: "Something that the request names does not exist.",
    409: "The request conflicts with what is stored, or comes too early.",
    413: "The body is past a limit.",
    422: "A parameter or the body cannot be used.",
    429: "Too many requests or queued jobs. See Retry-After.",
    503: "The database did not answer. See Retry-After.",
}
_ONLY_WITH_BODY = (400, 413)


Examples = dict[type[BaseModel], dict[str, Any]]


def complete_openapi(app: FastAPI, examples: Examples) -> None:
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        return app.openapi_schema or _complete(generate(), examples)

    app.openapi = openapi  # type: ignore[method-assign]


def _complete(document: dict[str, Any], examples: Examples) -> dict[str, Any]:
    components = document["components"]
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    components["schemas"]["Problem"] = Problem.model_json_schema()
    del components["schemas"]["HTTPValidationError"], components["schemas"]["ValidationError"]
    for schema, example in examples.items():
        components["schemas"][schema.__name__]["examples"] = [example]
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    for operation in (operation for path in document["paths"].values() for operation in path.values()):
        if "x-scope" not in operation:
            continue
        operation["security"] = [{"key": []}]
        whose = "" if operation["x-personal"] else ", and a key that is not limited to participants"
        operation["description"] += f"\n\nNeeds the scope `{operation['x-scope']}`{whose}."
        for status, description in _PROBLEMS.items():
            if "requestBody" in operation or status not in _ONLY_WITH_BODY:
                operation["responses"][str(status)] = {"description": description, "content": content}
        for parameter in operation.get("parameters", []):
            # A URL cannot say null: an optional parameter is simply left out.
            if choices := parameter["schema"].pop("anyOf", None):
                parameter["schema"] |= choices[0]
    return document
