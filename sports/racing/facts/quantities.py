"""The facts of a corner, in the order in which they go wrong."""

from dataclasses import replace

from sports.facts import TIME_TAKEN, Quantity
from sports.racing.facts.stages import APEX, ENTRY, EXIT
from sports.units import GRAVITY

_KMH = 1 / 3.6
_JUDGING, _HANDLING, _KNOWING, _INPUTS = (
    "perceptual_ability",
    "vehicle_handling",
    "know_how",
    "control_inputs",
)


def _speed(
    label: str, order: str, least: float = 1.0, words: tuple[str, str] = ("faster", "slower")
) -> Quantity:
    more, less = (order.replace("{}", f"{{}} {word}") for word in words)
    return Quantity(label, "m/s", least * _KMH, more, less, better=1, cause=False)


def _place(label: str, order: str, least: float, better: int = 0) -> Quantity:
    return Quantity(
        label, "m", least, f"{order} {{}} later", f"{order} {{}} earlier", better, cause=False, place=True
    )


def _amount(label: str, unit: str, least: float, more: str, less: str, better: int) -> Quantity:
    return Quantity(label, unit, least, more, less, better, cause=False)


def _cause(
    quantity: Quantity, stage: int, subskill: str, drill: int = 0, companion: str | None = None
) -> Quantity:
    return replace(quantity, cause=True, stage=stage, subskill=subskill, drill=drill, companion=companion)


_MORE_OR_LESS = ("more", "less")
_COASTING_IN = _amount(
    "Coasting on entry", "m", 6, "coast {} more on the way in", "coast {} less on the way in", -1
)
_BRAKING = _amount("Braking strength", "m/s^2", 0.06 * GRAVITY, "brake {} harder", "brake {} more gently", 1)
_LINE = _amount(
    "Width of the line", "m", 1.0, "take a line {} wider in and out", "take a line {} narrower", 1
)
_LIFT = _amount(
    "Lift after the exit", "%", 3, "lift {} more after the exit", "lift {} less after the exit", -1
)
_GAZE = _amount(
    "Gaze ahead", "deg", 3, "look {} further into the corner", "look {} less far into the corner", 1
)

QUANTITIES = {
    "arrival_speed": _speed("Arrival speed", "arrive {}"),
    "coasting_in": _cause(_COASTING_IN, ENTRY, _KNOWING),
    "brake_point": _cause(_place("Brake point", "brake", 3, 1), ENTRY, _JUDGING, 0, "braking_strength"),
    "braking_strength": _cause(_BRAKING, ENTRY, _JUDGING, 1, "brake_point"),
    "entry_speed": _speed("Entry speed", "enter {}"),
    "brake_release": _place("Brake release", "release the brake", 5),
    "line_width": _cause(_LINE, APEX, _KNOWING, 1),
    "minimum_speed": _cause(
        _speed("Minimum speed", "carry {} at the apex", 1, _MORE_OR_LESS), APEX, _HANDLING
    ),
    "through_speed": _cause(
        _speed("Speed through", "carry {} through the corner", 1, _MORE_OR_LESS), APEX, _HANDLING
    ),
    "gaze": _cause(_GAZE, APEX, "gaze_control"),
    "minimum_at": _place("Slowest point", "reach the slowest point", 5),
    "throttle_point": _cause(_place("Throttle pick-up", "pick up the throttle", 5, -1), EXIT, _KNOWING),
    "full_throttle": _cause(_place("Full throttle", "reach full throttle", 5, -1), EXIT, _INPUTS),
    "throttle_lift": _cause(_LIFT, EXIT, _INPUTS),
    "exit_speed": _cause(_speed("Exit speed", "leave the corner {}", 1.5), EXIT, _HANDLING),
    "coasting": _amount("Coasting", "m", 6, "coast {} more", "coast {} less", -1),
    "mean_speed": _speed("Mean speed", "run {} on average", 0.2),
    "time": replace(TIME_TAKEN, better=-1),
}
