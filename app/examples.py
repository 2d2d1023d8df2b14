"""Holds the example requests and answers that `app.main` adds to the OpenAPI document.

Their figures are made up, and their arrays are shortened.
"""

from typing import Any

from pydantic import BaseModel

from app.cohort.schemas import PersonEmbeddings, TrialEmbeddings
from app.contexts.schemas import ContextRequest
from app.debrief.schemas import DebriefAnswer
from app.events.schemas import Resending, SecretRotation, WebhookChange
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
