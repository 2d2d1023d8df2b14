"""What each fact of a corner means to a coach, and the ways in which a driver goes over the limit.

This is the racing knowledge that the advice draws on: which facts can cause a loss in which stage of a
corner, which inputs change a speed, and which subskills lie behind each. `reader` measures the facts.
"""

from dataclasses import replace
from typing import Any

from sports.facts import TIME_TAKEN, Incident, Quantity
from sports.signals import GRAVITY

ENTRY, APEX, EXIT = range(3)  # the phases of a corner

_KMH = 1 / 3.6
_CAR_LENGTH = 5.0  # m: nobody can move a pedal's point on the track by less
_JUDGING, _HANDLING, _KNOWING = "perceptual_ability", "vehicle_handling", "know_how"
_INPUTS, _GAZE = "control_inputs", "gaze_control"
BRAKE = "brake"
"""Stands for whichever channel shows the braking."""


def _fact(
    label: str, unit: str, min_difference: float, order: str, ways: str, channel: str, **rest: Any
) -> Quantity:
    """Build a `Quantity`. `ways` holds the words for more and for less, as in "later/earlier".

    Each word replaces `<>` in the instruction `order`, or else is appended to it. Only a fact that is given a
    `stage` can be named as a cause.
    """
    more, less = ((order if "<>" in order else f"{order} <>").replace("<>", way) for way in ways.split("/"))
    return Quantity(label, unit, min_difference, more, less, cause="stage" in rest, channel=channel, **rest)


def _speed(
    label: str, order: str, ways: str = "faster/slower", min_difference: float = 1, **rest: Any
) -> Quantity:
    """Build the `Quantity` of a speed, for which more is better. `min_difference` is in km/h."""
    return _fact(
        label, "m/s", min_difference * _KMH, order, ways, "speed", better=1, plausible=45 * _KMH, **rest
    )


def _place(label: str, order: str, channel: str, **rest: Any) -> Quantity:
    """Build the `Quantity` of a place on the lap, such as a brake point."""
    plausible = 80 if channel == BRAKE else 150
    return _fact(
        label,
        "m",
        _CAR_LENGTH,
        f"{order} {{}}",
        "later/earlier",
        channel,
        place=True,
        plausible=plausible,
        **rest,
    )


def _less(label: str, unit: str, min_difference: float, order: str, channel: str, **rest: Any) -> Quantity:
    """Build a `Quantity` for which less is better."""
    return _fact(label, unit, min_difference, order, "more/less", channel, better=-1, **rest)


_CORNERING = (_HANDLING, _GAZE, _KNOWING, _INPUTS)
_LINE = (("line_width", 1), ("gaze", 1))

QUANTITIES = {
    "arrival_speed": _speed("Arrival speed", "arrive {}"),
    "coasting_in": _less(
        "Coasting on entry",
        "m",
        15,
        "coast {} <> before braking",
        "throttle",
        stage=ENTRY,
        subskills=(_KNOWING, _JUDGING),
        growth=2,
    ),
    "brake_point": _place(
        "Brake point",
        "brake",
        BRAKE,
        better=1,
        stage=ENTRY,
        subskills=(_JUDGING,),
        companions=("braking_strength", "brake_applications"),
    ),
    "second_brake_point": _place(
        "Second brake point",
        "start the second braking",
        BRAKE,
        better=1,
        stage=ENTRY,
        subskills=(_JUDGING,),
        companions=("braking_strength",),
    ),
    "braking_needed": _fact(
        "Braking needed", "m/s^2", 0.02 * GRAVITY, "need {} <> braking to make the apex", "more/less", BRAKE
    ),
    "braking_strength": _fact(
        "Braking strength",
        "m/s^2",
        0.06 * GRAVITY,
        "brake {}",
        "harder/more gently",
        BRAKE,
        better=1,
        stage=ENTRY,
        subskills=(_JUDGING, _HANDLING),
        drill=1,
        requires="brake_point",
        follows="entry_speed",
        growth=0.5,
    ),
    "brake_applications": _fact(
        "Brake applications",
        "",
        0.6,
        "brake in",
        "more stages/fewer stages",
        BRAKE,
        better=-1,
        stage=ENTRY,
        subskills=(_JUDGING, _INPUTS),
        drill=1,
    ),
    "linking_speed": _speed(
        "Speed between two stops",
        "carry {} <> between the two stops",
        "more/less",
        2,
        stage=ENTRY,
        subskills=(_HANDLING, _JUDGING),
        drill=2,
        inputs=(("braking_strength", -1),),
    ),
    "entry_speed": _speed("Entry speed", "enter {}"),
    "braking_speed": replace(
        _speed("Speed early in the braking", "run {} <> early in the braking", min_difference=2), better=0
    ),
    "turn_in_speed": replace(_speed("Turn-in speed", "turn in {}", min_difference=2), better=0),
    "late_entry_speed": replace(
        _speed("Speed late in the entry", "run {} <> late in the entry", min_difference=2), better=0
    ),
    "trail_braking": _fact(
        "Trail braking", "m", 8, "trail the brake {} <> into the turn", "further/less far", BRAKE
    ),
    "brake_release": _place("Brake release", "release the brake", BRAKE, subskills=(_HANDLING,), drill=2),
    "braking_again": _less(
        "Braking again at the apex", "%", 5, "go back on the brake {} <> at the apex", BRAKE
    ),
    "minimum_speed": _speed(
        "Minimum speed",
        "carry {} <> at the apex",
        "more/less",
        1.5,
        stage=APEX,
        subskills=_CORNERING,
        inputs=(
            ("brake_release", -1),
            ("braking_strength", -1),
            ("gear", 1),
            *_LINE,
            ("throttle_point", -1),
            ("acceleration_point", -1),
            ("coasting", -1),
        ),
    ),
    "lift": _less(
        "Lift through the corner",
        "%",
        4,
        "lift {} <> through the corner",
        "throttle",
        stage=APEX,
        subskills=_CORNERING,
        drill=3,
    ),
    "through_speed": _speed(
        "Speed through",
        "carry {} <> through the corner",
        "more/less",
        2.5,
        stage=APEX,
        subskills=_CORNERING,
        drill=3,
    ),
    "line_width": _fact(
        "Width of the line",
        "m",
        1,
        "take a line {}",
        "wider in and out/narrower",
        "lateral_offset",
        better=1,
        stage=APEX,
        subskills=(_KNOWING, _GAZE),
        drill=1,
    ),
    "gaze": _fact(
        "Gaze ahead",
        "deg",
        3,
        "look {} <> into the corner",
        "further/less far",
        "gaze_yaw",
        better=1,
        stage=APEX,
        subskills=(_GAZE,),
    ),
    "gear": _fact(
        "Gear", "", 0.75, "take the corner one gear", "higher/lower", "gear", subskills=(_KNOWING,), drill=2
    ),
    "steering_lock": _fact("Steering lock", "deg", 10, "use {} <> steering lock", "more/less", "steering"),
    "peak_lock": _fact("Peak lock", "deg", 10, "use {} <> lock at the peak", "more/less", "steering"),
    "steering_corrections": _fact(
        "Largest steering correction",
        "deg",
        10,
        "keep steering corrections {}",
        "larger/smaller",
        "steering",
        better=-1,
    ),
    "opposite_lock": _less("Opposite lock", "deg", 10, "use {} <> opposite lock", "steering", absolute=True),
    "opposite_lock_in": _less(
        "Opposite lock on entry", "deg", 10, "use {} <> opposite lock on entry", "steering"
    ),
    "minimum_at": _place("Slowest point", "reach the slowest point", "speed"),
    "speed_scrubbed": _less("Speed lost after the apex", "m/s", _KMH, "lose {} <> after the apex", "speed"),
    "throttle_point": _place(
        "Throttle pick-up",
        "pick up the throttle",
        "throttle",
        better=-1,
        stage=EXIT,
        subskills=(_KNOWING, _HANDLING, _GAZE),
    ),
    "acceleration_point": _place(
        "Start of acceleration",
        "get back on the throttle",
        "speed",
        better=-1,
        stage=EXIT,
        subskills=(_KNOWING, _HANDLING, _INPUTS),
    ),
    "full_throttle": _place(
        "Full throttle",
        "reach full throttle",
        "throttle",
        better=-1,
        stage=EXIT,
        subskills=(_INPUTS, _KNOWING, _HANDLING),
    ),
    "throttle_lift": _less("Lift after the exit", "%", 10, "lift {} <> after the exit", "throttle"),
    "exit_speed": _speed(
        "Exit speed",
        "leave the corner {}",
        min_difference=2.5,
        stage=EXIT,
        subskills=(_HANDLING, _INPUTS, _KNOWING),
        drill=4,
        inputs=(
            ("throttle_point", -1),
            ("full_throttle", -1),
            ("acceleration_point", -1),
            ("gear", 0),
            ("line_width", 1),
        ),
    ),
    "coasting": _less("Coasting", "m", 6, "coast {}", "throttle"),
    "mean_speed": _speed("Mean speed", "run {} <> on average"),
    "time": replace(TIME_TAKEN, min_reported_difference=0.05, better=-1),
}
"""In the order in which they happen, which is the order in which causes are sought."""

_ON_THE_WAY_IN = ("braking_speed", "turn_in_speed", "late_entry_speed")
_OVERSHOOT = Incident(
    "overshoot",
    signs=(
        *({fast: 4, "minimum_speed": -3} for fast in _ON_THE_WAY_IN),
        {"turn_in_speed": 4, "minimum_at": 2, "exit_speed": -1.5},
        {"brake_point": 1.8, "braking_speed": 2, "brake_release": 2, "minimum_speed": -3},
        # A slower driver can be over their own limit while entering no faster than the reference.
        {"brake_release": 3, "minimum_at": 3, "minimum_speed": -4},
        {"minimum_at": 1.5, "braking_again": 4, "minimum_speed": -2},
    ),
    happened="went in too deep",
    remedies=(("brake_point", -1), ("second_brake_point", -1), ("turn_in_speed", -1)),
    cue="Have the car slowed by the apex, so that you can drive out of it.",
    subskills=(_JUDGING, _HANDLING),
    drill=2,
    tolerated=0.2,
    overdone=("brake_point", "second_brake_point", *_ON_THE_WAY_IN),
)
# A slide can leave these signs too, so they are looked for after it.
_LATE_APEX = replace(_OVERSHOOT, signs=({"minimum_at": 3, "speed_scrubbed": 2, "minimum_speed": -8},))
_SUSPECTED_OVERSHOOT = replace(
    _OVERSHOOT,
    signs=(
        *({fast: 1.2, "minimum_speed": -1.5} for fast in _ON_THE_WAY_IN),
        {"brake_point": 1.2, "braking_needed": 2, "minimum_speed": -1, "exit_speed": -1},
        {"turn_in_speed": 1, "minimum_at": 1.5, "exit_speed": -1},
        {"brake_release": 1.5, "minimum_at": 2, "minimum_speed": -1.5},
        {"minimum_at": 1, "braking_again": 2, "minimum_speed": -1.5},
        {"arrival_speed": 5, "minimum_at": 1, "minimum_speed": -3},
    ),
    happened="showed signs of going in too deep",
    cue="Do more of the slowing early, so that the car is ready to turn, before you try to add any speed.",
    tolerated=1 / 3,
    suspected=True,
)
_SLIDE = Incident(
    "slide",
    # Less is needed at the wheel where the car also lost speed on the way out.
    signs=({"opposite_lock": 6}, {"steering_corrections": 5, "speed_scrubbed": 4}),
    happened="had to catch a slide",
    remedies=(),  # nothing shows by how much the throttle was too soon or too much
    cue="Be more patient with the throttle: squeeze it on only as you unwind the wheel.",
    subskills=(_HANDLING, _INPUTS),
    drill=5,
    tolerated=0.1,
)
_ENTRY_SLIDE = replace(
    _SLIDE,
    signs=({"opposite_lock_in": 6},),
    happened="had to catch a slide on the way in",
    cue="Do more of the slowing in a straight line, and come off the brake smoothly as you turn.",
)
_SCRUB = replace(
    _SLIDE,
    signs=({"speed_scrubbed": 5},),
    happened="seem to have slid or run wide after the apex",
    tolerated=0.3,  # on a lap or two, it may be a lift for traffic
)
_SUSPECTED_SLIDE = replace(
    _SLIDE,
    signs=({"opposite_lock": 3.5}, {"steering_corrections": 5}),
    happened="showed signs of a slide",
    cue="Keep the car settled: turn the wheel once, and come off the brake and onto the throttle smoothly.",
    tolerated=1 / 3,
    suspected=True,
)
_SUSPECTED_SCRUB = replace(
    _SUSPECTED_SLIDE,
    signs=({"speed_scrubbed": 2.5},),
    happened="showed signs of running wide",
    cue="Wait until the car points at the exit before you pick up the throttle, and then stay on it.",
)
# What follows are symptoms of a car at its limit. Each is reported as it was seen, since it has many causes.
_EXTRA_LOCK = replace(
    _SUSPECTED_OVERSHOOT,
    signs=({"steering_lock": 2}, {"peak_lock": 3}),
    happened="needed extra steering lock",
    cue="Let the front tyres grip: finish more of the slowing before you turn, and wait with the throttle "
    "until you can unwind the wheel.",
    subskills=(_HANDLING, _INPUTS, _JUDGING),
    drill=5,
    tolerated=0.5,
)
_EXIT_LIFT = replace(
    _SUSPECTED_SCRUB,
    signs=({"throttle_lift": 6},),
    happened="had to lift on the way out",
    subskills=(_INPUTS, _HANDLING, _GAZE),
    drill=0,
    tolerated=0.5,
)
_UNSETTLED = replace(
    _SUSPECTED_SLIDE,
    signs=(
        {"steering_corrections": 2.5},
        {"steering_corrections": 1, "brake_release": 1.5},
        {"steering_corrections": 1.5, "full_throttle": 6},
        {"minimum_speed": -2.5, "braking_again": 2},
    ),
    happened="had to correct the car",
    subskills=(_INPUTS, _HANDLING),
    drill=1,
    tolerated=0.5,
)


def incidents(has_steering: bool) -> tuple[Incident, ...]:
    """Return the kinds of incident to look for, in order of precedence.

    Speed lost after the apex is called a slide only without a steering channel, which would show one
    directly.
    """
    named = (_ENTRY_SLIDE, _OVERSHOOT, _SLIDE) if has_steering else (_OVERSHOOT, _SCRUB)
    suspected = _SUSPECTED_OVERSHOOT, _SUSPECTED_SLIDE, _SUSPECTED_SCRUB
    return (*named, _LATE_APEX, *suspected, _EXTRA_LOCK, _EXIT_LIFT, _UNSETTLED)
