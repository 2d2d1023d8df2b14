"""The facts of a corner, in the order in which a driver meets them."""

from dataclasses import replace

from sports.facts import TIME_TAKEN, Quantity

_KMH = 1 / 3.6
_G = 9.80665
_JUDGING, _HANDLING, _KNOWING = "perceptual_ability", "vehicle_handling", "know_how"
_INPUTS, _LOOKING = "control_inputs", "gaze_control"


def _speed(label: str, more: str, less: str, least: float = 1.0) -> Quantity:
    return Quantity(label, "m/s", least * _KMH, more, less, 1, subskill=_HANDLING)


def _result(quantity: Quantity) -> Quantity:
    return replace(quantity, cause=False)


def _place(label: str, least: float, order: str, better: int, subskill: str | None) -> Quantity:
    return Quantity(
        label, "m", least, f"{order} later", f"{order} earlier", better, subskill=subskill, place=True
    )


QUANTITIES = {
    "arrival_speed": _result(_speed("Arrival speed", "arrive {} faster", "arrive {} slower")),
    "gaze": Quantity(
        "Gaze into the corner",
        "deg",
        2.0,
        "look {} further into the corner",
        "look {} less far into the corner",
        1,
        subskill=_LOOKING,
    ),
    "coasting_in": Quantity(
        "Coasting before the brake",
        "m",
        6.0,
        "coast {} more before braking",
        "coast {} less before braking",
        -1,
        subskill=_KNOWING,
    ),
    "braking_strength": Quantity(
        "Braking strength",
        "m/s^2",
        0.06 * _G,
        "brake {} harder",
        "brake {} more gently",
        1,
        subskill=_JUDGING,
        drill=1,
        companion="brake_point",
    ),
    "brake_point": replace(_place("Brake point", 3.0, "brake {}", 1, _JUDGING), companion="braking_strength"),
    "entry_speed": _result(_speed("Entry speed", "enter {} faster", "enter {} slower")),
    "brake_release": _result(_place("Brake release", 5.0, "release the brake {}", 0, None)),
    "line_width": Quantity(
        "Width of the line",
        "m",
        0.5,
        "open the line by {}, from wide to the apex and out again",
        "take a line {} narrower",
        1,
        subskill=_KNOWING,
        drill=1,
        onward=True,
    ),
    "minimum_speed": replace(
        _speed("Minimum speed", "carry {} more at the apex", "carry {} less at the apex"), onward=True
    ),
    "minimum_at": _result(_place("Slowest point", 5.0, "reach the slowest point {}", 0, None)),
    "throttle_point": replace(
        _place("Throttle pick-up", 5.0, "pick up the throttle {}", -1, _KNOWING), onward=True
    ),
    "full_throttle": replace(
        _place("Full throttle", 5.0, "reach full throttle {}", -1, _INPUTS), onward=True
    ),
    "throttle_lift": Quantity(
        "Throttle held back",
        "%",
        3.0,
        "use {} less throttle once flat out",
        "lift less: {} more throttle once flat out",
        -1,
        subskill=_INPUTS,
        onward=True,
    ),
    "coasting": _result(Quantity("Coasting", "m", 6.0, "coast {} more", "coast {} less", -1)),
    "exit_speed": replace(
        _speed("Exit speed", "leave the corner {} faster", "leave the corner {} slower", 1.5), onward=True
    ),
    "through_speed": replace(
        _speed("Speed through", "carry {} more through it", "carry {} less through it"), onward=True
    ),
    "mean_speed": _result(_speed("Mean speed", "run {} faster on average", "run {} slower on average", 0.2)),
    "time": replace(TIME_TAKEN, better=-1),
}
