"""Declares the racing preset: its channels, metrics, conditions and the paper's six subskills
(section 4.1).
"""

from sports.signals import GRAVITY
from sports.spec import (
    Better,
    ChannelSpec,
    ConditionSpec,
    Display,
    DomainSpec,
    FactSpec,
    MetricSpec,
    ShownUnit,
    SubskillSpec,
)


def _pedal(description: str, opposes: str | None = None) -> ChannelSpec:
    return ChannelSpec(unit="%", minimum=0, maximum=100, opposes=opposes, description=description)


def _unmodelled(unit: str, description: str) -> ChannelSpec:
    return ChannelSpec(unit=unit, modelled=False, description=description)


def _metric(better: Better, unit: str, description: str, minimum: float | None = 0) -> MetricSpec:
    maximum = 100 if unit == "%" else None
    return MetricSpec(better=better, unit=unit, minimum=minimum, maximum=maximum, description=description)


def _drill(better: Better, unit: str, possible: tuple[float, float], description: str) -> MetricSpec:
    low, high = possible
    return MetricSpec(
        better=better, unit=unit, drill=True, minimum=low, maximum=high, description=description
    )


_CHANNELS = {
    "speed": ChannelSpec(unit="m/s", minimum=0, rate_of="distance", description="Speed over the ground."),
    "throttle": _pedal("Travel of the throttle pedal."),
    "brake": _pedal("Travel of the brake pedal.", opposes="throttle"),
    "brake_on": ChannelSpec(
        unit="%",
        interpolation="hold",
        minimum=0,
        maximum=100,
        opposes="throttle",
        description="100 while braking, else 0.",
    ),
    "brake_pressure": ChannelSpec(
        unit="bar", minimum=0, opposes="throttle", description="Pressure in the brake line."
    ),
    "steering": ChannelSpec(unit="deg", description="Angle of the steering wheel."),
    "lateral_accel": ChannelSpec(unit="m/s^2", description="Sideways acceleration."),
    "longitudinal_accel": ChannelSpec(
        unit="m/s^2", rate_of="speed", description="Forward acceleration; braking is below 0."
    ),
    "lateral_offset": ChannelSpec(
        unit="m",
        description="Distance from the middle of the track, or from the mean line where position gives it.",
    ),
    "gaze_yaw": ChannelSpec(unit="deg", description="How far to the side the driver looks."),
    "gaze_pitch": ChannelSpec(unit="deg", description="How far above the horizon the driver looks."),
    "gear": ChannelSpec(
        unit="", interpolation="hold", modelled=False, description="The gear that is engaged, from 1."
    ),
    "latitude": _unmodelled("deg", "Position north of the equator."),
    "longitude": _unmodelled("deg", "Position east of Greenwich."),
    "x": _unmodelled("m", "Position along a map's first axis."),
    "y": _unmodelled("m", "Position along a map's second axis."),
}

_METRICS = {
    "cornering_g": _metric("higher", "g", "Sideways grip used in the corners."),
    "apex_speed": _metric("higher", "m/s", "Speed through the corners, where nothing shows cornering_g."),
    "skidpad_g": _drill("higher", "g", (0, 6), "Drill: the most sideways grip held on a skidpad."),
    "gaze_lead": _metric("higher", "s", "How long before the car turns the eyes do.", minimum=None),
    "gaze_scatter": _metric("lower", "deg", "How much the eyes dart about."),
    "fixation_share": _drill(
        "higher", "%", (0, 100), "Drill: time spent looking at the next reference point."
    ),
    "corner_radius": _metric("higher", "m", "Radius of the driven line: a good line opens the corners."),
    "track_use": _metric("higher", "m", "How much of the track's width the line uses."),
    "coasting": _metric(
        "lower", "%", "Share of the lap spent on neither pedal, waiting for a corner's exit."
    ),
    "written_test": _drill("higher", "%", (0, 100), "Test: score on racing lines and technique."),
    "steering_roughness": _metric("lower", "deg", "Quick movements of the wheel that no slide calls for."),
    "throttle_roughness": _metric("lower", "%/s", "Throttle taken back while the car is gaining speed."),
    "part_throttle": _metric(
        "lower", "%", "Share of the lap spent hesitating between shut and full throttle."
    ),
    "tracking_error": _drill(
        "lower", "%", (0, 100), "Drill: error in following a target with wheel and pedals."
    ),
    "grip_strength": _drill("higher", "kg", (0, 200), "Test: hand grip on a dynamometer."),
    "neck_endurance": _drill("higher", "s", (0, 3600), "Test: how long the neck holds a sideways load."),
    "braking_g": _metric("higher", "g", "How hard the car slows: a late brake point needs a hard stop."),
    "entry_g": _metric("higher", "g", "Grip used from brake point to apex: braking early wastes it."),
    "reaction_time": _drill("lower", "s", (0.05, 5), "Test: time to respond to a light."),
    "occlusion_error": _drill(
        "lower", "m", (0, 500), "Drill: error in judging a brake point with the view hidden."
    ),
}

_SUBSKILLS = {
    "vehicle_handling": SubskillSpec(
        label="Vehicle handling",
        metrics=["cornering_g", "apex_speed", "skidpad_g"],
        drills=[
            "Pick one safe corner. Keep the brake point fixed, ease off the brake a little sooner each "
            "lap, and stop when the car first runs wide of the apex.",
            "On a skidpad, build speed until the car drifts off the circle, then hold it just below that "
            "for a minute each way.",
            "In one slow corner, count three as you come off the brake, so that it is fully released before "
            "the apex and the car rolls through without scrubbing.",
            "In one fast corner with room outside it, make your lift a little smaller each lap, and go back "
            "a step as soon as the car needs a correction.",
            "For three laps, aim the car at the outside edge of each exit, and open the wheel as soon as "
            "you pass the apex.",
            "Drive three laps just below your pace, as if a string tied the wheel to the pedals: the more "
            "lock, the less pedal. Count every correction as a miss.",
        ],
        description="Keeping the car at the limit of its grip through a corner.",
    ),
    "gaze_control": SubskillSpec(
        label="Gaze control",
        metrics=["gaze_lead", "gaze_scatter", "fixation_share"],
        drills=[
            "For three laps at an easy pace, say aloud each point as your eyes reach it: apex before you "
            "turn in, exit before you reach the apex.",
        ],
        description="Looking far ahead, and steadily, to where the car should go.",
    ),
    "know_how": SubskillSpec(
        label="Know-how",
        metrics=["corner_radius", "track_use", "coasting", "written_test"],
        drills=[
            "For three laps, let the foot rest on no corner: go straight from the brake to a light "
            "throttle, and open it as the wheel unwinds.",
            "Mark turn-in, apex and exit for each corner, and drive three laps at an easy pace touching "
            "all three.",
            "Take the corner in each of the two gears for three laps, and keep the one that gives the higher "
            "speed at the next marker.",
        ],
        description="Knowing the racing line and the technique of a corner.",
    ),
    "control_inputs": SubskillSpec(
        label="Control inputs",
        metrics=["steering_roughness", "throttle_roughness", "part_throttle", "tracking_error"],
        drills=[
            "For three laps, open the throttle once a corner: wait until you can go to full in one "
            "squeeze, and count every lift as a miss.",
            "For three laps, turn the wheel once a corner, with a light grip: one movement in, one out.",
        ],
        description="Working the wheel and the pedals smoothly and precisely.",
    ),
    "physical_ability": SubskillSpec(
        label="Physical ability",
        metrics=["grip_strength", "neck_endurance"],
        drills=[
            "Twice a week, hold the neck against a band for 30 s to each side, and carry a heavy weight "
            "in each hand for a minute.",
        ],
        description="Strength and stamina, which tests show and a single lap does not.",
    ),
    "perceptual_ability": SubskillSpec(
        label="Perceptual ability",
        metrics=["braking_g", "entry_g", "reaction_time", "occlusion_error"],
        drills=[
            "Choose a fixed marker for each brake point. Hit it three laps running, then move it one car "
            "length later, for as long as you still make the apex.",
            "On a clear straight, practise stops that reach full pressure at once and then ease off, each"
            " a little shorter than the last.",
            "Brake one marker early for three laps and touch the apex every time. Move the marker back only "
            "while you can still be on the throttle by the apex.",
        ],
        description="Judging speed and distance, above all where to brake.",
    ),
}

_CONDITIONS = {
    "surface": ConditionSpec(
        values=["dry", "damp", "wet"], low_grip=["damp", "wet"], description="How wet the track is."
    ),
    "tyre": ConditionSpec(
        values=["soft", "medium", "hard", "intermediate", "wet", "slick", "road"],
        description="The tyres' compound or kind.",
    ),
    "tyre_age": ConditionSpec(unit="laps", minimum=0, description="Laps that the tyres have done."),
    "fuel": ConditionSpec(unit="kg", minimum=0, description="Fuel on board."),
    "track_temp": ConditionSpec(unit="degC", description="Temperature of the track's surface."),
}

_DISTANCE_STEP = FactSpec(step=10.0)  # m: about two car lengths
_SPEED_STEP = 0.8333  # m/s: 3 km/h

_FACTS = {
    **dict.fromkeys(
        (
            "coasting",
            "coasting_in",
            "brake_point",
            "second_brake_point",
            "brake_release",
            "throttle_point",
            "acceleration_point",
            "full_throttle",
        ),
        _DISTANCE_STEP,
    ),
    "linking_speed": FactSpec(step=_SPEED_STEP, cue="Make the first stop a lighter one."),
    "turn_in_speed": FactSpec(step=_SPEED_STEP),
    "minimum_speed": FactSpec(
        step=_SPEED_STEP,
        cue="Ease off the brake, or come back to the throttle, a little sooner.",
    ),
    "through_speed": FactSpec(step=_SPEED_STEP, cue="Stay on the throttle for longer, with a smaller lift."),
    "exit_speed": FactSpec(
        step=_SPEED_STEP, cue="Unwind the wheel sooner, and use all the road on the way out."
    ),
    "lift": FactSpec(step=10.0),
    "brake_applications": FactSpec(
        cue="Make each stop in one smooth application, without coming off the pedal and back on."
    ),
    "braking_strength": FactSpec(step=round(0.1 * GRAVITY, 2)),
    "line_width": FactSpec(step=1.0),
    "gaze": FactSpec(step=5.0),
    "gear": FactSpec(step=1.0),
}

RACING = DomainSpec(
    preset="racing",
    axis="distance",
    channels=_CHANNELS,
    metrics=_METRICS,
    subskills=_SUBSKILLS,
    conditions=_CONDITIONS,
    facts=_FACTS,
    display=Display(
        trial="lap",
        segment="corner",
        duration="lap time",
        context="one circuit with one car",
        equipment="vehicle",
        units={"m/s": ShownUnit(unit="km/h", factor=3.6), "m/s^2": ShownUnit(unit="g", factor=1 / GRAVITY)},
    ),
)
