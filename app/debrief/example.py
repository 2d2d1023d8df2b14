"""A debrief for the OpenAPI document. Its figures are made up, and its lists are cut short."""

from typing import Any

_WHEN, _LATER = "2026-03-01T14:30:00Z", "2026-03-01T14:50:00Z"
_LOSS = {"value": 0.31, "low": 0.2, "high": 0.42}
_BRAKE_POINT = {"label": "Brake point", "own": 2412, "reference": 2431, "unit": "m", "place": True}

EXAMPLE: dict[str, Any] = {
    "participant": "sim-07",
    "context": "cota",
    "model": 1,
    "against": "expert",
    "trials": 9,
    "started_at": _WHEN,
    "ended_at": _LATER,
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
            "name": "T11",
            "start": 2310,
            "end": 2790,
            "loss": _LOSS,
            "clear": True,
            "spread": 0.12,
            "facts": {"brake_point": _BRAKE_POINT | {"spread": 6, "clear": True}},
            "differences": ["brake 19 m later"],
        }
    ],
    "focus": [
        {
            "segment": "T11",
            "subskill": "perceptual_ability",
            "loss": _LOSS,
            "cause": "brake_point",
            "advice": "Brake 19 m later.",
            "why": "Brake point: 2412 m, against 2431 m for the expert. It costs 0.31 s a lap.",
            "drill": "Choose a fixed marker for each brake point.",
        }
    ],
    "strengths": [{"segment": "T1", "text": "You gain 0.08 s on the expert at T1."}],
    "patterns": [],
    "follow_up": [],
    "measured": {},
    "summary": "9 laps, with a best lap time of 2:28.210. Work first on T11: brake 19 m later.",
    "notes": [],
}
