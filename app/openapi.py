"""Completes the OpenAPI document, which `app.main` serves and client generators read.

FastAPI generates the document from the endpoints' signatures. This module adds what those do not show: keys,
scopes, errors, headers, webhook deliveries and examples. The examples' figures are made up, and their arrays
are shortened.
"""

from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel

from app.cohort.schemas import PersonEmbeddings, TrialEmbeddings
from app.contexts.schemas import ContextRequest
from app.debrief.schemas import DebriefAnswer
from app.events.schemas import Resending, SecretRotation, WebhookChange
from app.http.messages import MEDIA_TYPE, Problem, response_headers
from app.jobs.schemas import Job
from app.keys.schemas import KeyRequest
from app.models.schemas import CurrentModel, TrainingRequest
from app.participants.schemas import DrillRequest, DrillResults
from app.skill.schemas import (
    ChangeAnswer,
    ComparisonAnswer,
    CounterfactualAnswer,
    HistoryAnswer,
    PredictionAnswer,
    RecommendationsAnswer,
    SkillAnswer,
)
from app.trials.schemas import UploadChange
from sports.layout import ContextSettings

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


_WHEN = "2026-03-01T14:30:00Z"
_WHO = {"participant": "sim-07", "model": 1}
_WHERE = _WHO | {"context": "cota", "stale": False, "conditions": {"surface": "dry"}, "notes": []}
_LINE = {"start_line": {"latitude": 30.1335, "longitude": -97.6422}}
_DRILL = {"values": {"skidpad_g": 0.92}, "measured_at": _WHEN}
_AXIS = {"name": "distance", "unit": "m", "values": [0.0, 5.0, 10.0]}
_SPEED, _FASTER = {"speed": [51.2, 51.4, 51.7]}, {"speed": [51.3, 51.6, 51.9]}
_PERCENTILE = {
    "value": 62.1,
    "low": 55.0,
    "high": 69.3,
    "position": 62.1,
    "position_low": 55.0,
    "position_high": 69.3,
}
_SCORE = {"value": 48.0, "low": 39.5, "high": 56.2}
_GAIN = {"value": 0.84, "low": 0.5, "high": 1.2}
_STEP = {"current": 48.0, "counterfactual": 68.0}
_FACT = {"label": "Brake point", "own": 212.0, "reference": 226.0, "unit": "m", "place": True}
_FACT |= {"channel": "brake", "peak": False, "spread": None, "clear": None}
_CORNER = {
    "name": "C1",
    "start": 0.0,
    "end": 410.0,
    "differences": ["the reference brakes 14 m later"],
    "facts": {"brake_point": _FACT},
}
_COLUMNS = {"model": 1, "dimensions": ["control_inputs_0", "control_inputs_1"], "next": None}
_ROW = {"participant": "sim-07", "trials": 4, "group": "cota", "stale": False, "embedding": [0.12, -0.4]}

EXAMPLES: dict[type[BaseModel], dict[str, Any]] = {
    ContextRequest: _LINE | {"vehicle": "GR86"},
    ContextSettings: _LINE,
    CurrentModel: {"model": 2},
    DrillRequest: _DRILL,
    DrillResults: {"id": 3} | _DRILL,
    KeyRequest: {"name": "pit-wall tablet", "scope": "write", "domains": ["racing"]},
    TrainingRequest: {"seed": 0},
    UploadChange: {"conditions": {"surface": "wet"}},
    WebhookChange: {"enabled": True},
    SecretRotation: {"overlap_hours": 24},
    Resending: {"deliveries": [412]},
    Job: {
        "id": 12,
        "domain": "racing",
        "kind": "train",
        "state": "succeeded",
        "progress": 1.0,
        "result": {"model": 1},
        "error": None,
        "attempt": 1,
        "request_id": "5f0c2a9e",
        "created_at": _WHEN,
        "started_at": _WHEN,
        "ended_at": "2026-03-01T14:30:09Z",
    },
    DebriefAnswer: {
        "participant": "sim-07",
        "context": "cota",
        "model": 1,
        "stale": False,
        "outings": [{"started_at": _WHEN, "ended_at": "2026-03-01T14:50:00Z", "trials": 9}],
        "condition_sets": [{"conditions": {}, "trials": 9}],
        "advice_source": None,
        "against": "expert",
        "trials": 9,
        "started_at": _WHEN,
        "ended_at": "2026-03-01T14:50:00Z",
        "previous": None,
        "conditions": {"surface": "dry"},
        "measure": {"metric": "duration", "unit": "s", "better": "lower", "additive": True},
        "outing": [{"number": 1, "trial_id": 88, "recorded_at": _WHEN, "value": 148.21, "used": True}],
        "best": {"trial_id": 88, "value": 148.21, "personal_best": True, "previous_best": None},
        "ideal": 147.6,
        "spread": 0.41,
        "usual": 148.7,
        "usual_spread": 0.41,
        "reference": {"value": 147.9, "trials": 20},
        "segments": [
            {
                "name": "C1",
                "start": 0,
                "end": 410,
                "loss": _GAIN,
                "clear": True,
                "spread": 0.12,
                "facts": {"brake_point": _FACT | {"spread": 6, "clear": True}},
                "differences": ["the reference brakes 14 m later"],
            }
        ],
        "priority": "perceptual_ability",
        "focus": [
            {
                "segment": "C1",
                "subskill": "perceptual_ability",
                "loss": _GAIN,
                "cause": "brake_point",
                "fact": "brake_point",
                "step": {
                    "fact": "brake_point",
                    "change": 10,
                    "unit": "m",
                    "gain": {"value": 0.3, "low": 0.1, "high": 0.6},
                },
                "cautions": [],
                "trials": 9,
                "example_trial": 88,
                "reference_trial": None,
                "advice": "Brake 10 m later.",
                "why": "Brake point: 212 m, against 226 m for the expert. It costs 0.84 s a lap.",
                "drill": "Choose a fixed marker for each brake point.",
            }
        ],
        "strengths": [{"segment": "C2", "text": "You gain 0.08 s on the expert at C2."}],
        "patterns": [],
        "follow_up": [],
        "measured": {},
        "summary": "9 laps, with a best lap time of 2:28.210. Work first on C1: brake 10 m later.",
        "notes": [],
    },
    SkillAnswer: _WHO
    | {
        "stale": False,
        "trials": 4,
        "unused_trials": 0,
        "percentile": _PERCENTILE,
        "group": "cota",
        "cohort_rank": 71.0,
        "embedding": [0.12, -0.4],
        "subskills": {"control_inputs": {"slice": [0.12, -0.4], "evidence": "observed", "score": _SCORE}},
        "unusual": False,
        "notes": [],
    },
    PredictionAnswer: _WHERE
    | {"axis": _AXIS, "channels": _SPEED, "performance": {"value": 150.2, "low": 149.1, "high": 151.3}},
    CounterfactualAnswer: _WHERE
    | {
        "axis": _AXIS,
        "current": _SPEED,
        "counterfactual": _FASTER,
        "gain": _GAIN,
        "clear": True,
        "segments": [_CORNER | {"gain": 0.21}],
        "metrics": {"steering_roughness": {"current": 1.9, "counterfactual": 1.2}},
        "scores": {"control_inputs": _STEP},
    },
    RecommendationsAnswer: _WHERE
    | {
        "items": [
            {
                "subskill": "control_inputs",
                "evidence": "observed",
                "potential": {"value": 1.1, "low": 0.6, "high": 1.7},
                "expert_score": 88.0,
                "step": _STEP,
                "gain": _GAIN,
                "clear": True,
                "segments": [_CORNER | {"gain": 0.21}],
            }
        ],
        "next": None,
    },
    HistoryAnswer: _WHO
    | {
        "stale": False,
        "items": [
            {
                "trial": 41,
                "outing": 3,
                "recorded_at": _WHEN,
                "trials": 4,
                "group": "cota",
                "percentile": _PERCENTILE,
                "scores": {"control_inputs": _SCORE},
            }
        ],
        "next": None,
    },
    ChangeAnswer: _WHO
    | {
        "stale": False,
        "trials_before": 8,
        "trials_after": 8,
        "changed": True,
        "percentile": {"value": 4.0, "low": -3.1, "high": 11.1, "changed": False},
        "scores": {"control_inputs": {"value": 21.0, "low": 12.4, "high": 29.6, "changed": True}},
        "notes": [],
    },
    ComparisonAnswer: {
        "participant": "sim-07",
        "trial_id": 41,
        "context": "cota",
        "against": "usual",
        "model": None,
        "axis": _AXIS,
        "trial": _SPEED,
        "reference": _FASTER,
        "reference_trials": 7,
        "against_trial": None,
        "running_gap": [0.0, 0.01, 0.02],
        "gap": 0.62,
        "segments": [_CORNER | {"gap": 0.18}],
        "metrics": {"steering_roughness": [1.9, 1.6]},
    },
    PersonEmbeddings: _COLUMNS | {"items": [_ROW]},
    TrialEmbeddings: _COLUMNS
    | {"items": [_ROW | {"trial": 41, "context": "cota", "recorded_at": _WHEN, "seen_in_training": False}]},
}
