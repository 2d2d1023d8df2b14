"""The racing preset: its channels, its metrics and the six subskills of the paper's section 4.1."""

from sports.spec import Better, ChannelSpec, ConditionSpec, DomainSpec, MetricSpec, SubskillSpec


def _pedal(description: str) -> ChannelSpec:
    return ChannelSpec(unit="%", minimum=0, maximum=100, description=description)


def _kept(unit: str, description: str) -> ChannelSpec:
    return ChannelSpec(unit=unit, modelled=False, description=description)


def _metric(better: Better, unit: str, description: str) -> MetricSpec:
    return MetricSpec(better=better, unit=unit, description=description)


_CHANNELS = {
    "speed": ChannelSpec(unit="m/s", minimum=0, description="Speed over the ground."),
    "throttle": _pedal("Travel of the throttle pedal."),
    "brake": _pedal("Travel of the brake pedal."),
    "brake_on": ChannelSpec(
        unit="%", interpolation="hold", minimum=0, maximum=100, description="100 while braking, else 0."
    ),
    "brake_pressure": ChannelSpec(unit="bar", minimum=0, description="Pressure in the brake line."),
    "steering": ChannelSpec(unit="deg", description="Angle of the steering wheel."),
    "lateral_accel": ChannelSpec(unit="m/s^2", description="Sideways acceleration."),
    "longitudinal_accel": ChannelSpec(unit="m/s^2", description="Forward acceleration; braking is below 0."),
    "lateral_offset": ChannelSpec(unit="m", description="Distance from the middle of the track."),
    "gaze_yaw": ChannelSpec(unit="deg", description="How far to the side the driver looks."),
    "gaze_pitch": ChannelSpec(unit="deg", description="How far above the horizon the driver looks."),
    "latitude": _kept("deg", "Position north of the equator."),
    "longitude": _kept("deg", "Position east of Greenwich."),
    "x": _kept("m", "Position along a map's first axis."),
    "y": _kept("m", "Position along a map's second axis."),
}

_METRICS = {
    "cornering_g": _metric("higher", "g", "Sideways grip used in the corners."),
    "apex_speed": _metric("higher", "m/s", "Speed through the corners, where nothing shows cornering_g."),
    "skidpad_g": _metric("higher", "g", "Drill: the most sideways grip held on a skidpad."),
    "gaze_lead": _metric("higher", "s", "How long before the car turns the eyes do."),
    "gaze_scatter": _metric("lower", "deg", "How much the eyes dart about."),
    "fixation_share": _metric("higher", "%", "Drill: time spent looking at the next reference point."),
    "corner_radius": _metric("higher", "m", "Radius of the driven line: a good line opens the corners."),
    "track_use": _metric("higher", "m", "How much of the track's width the line uses."),
    "coasting": _metric(
        "lower", "%", "Share of the lap spent on neither pedal, waiting for a corner's exit."
    ),
    "written_test": _metric("higher", "%", "Test: score on racing lines and technique."),
    "steering_roughness": _metric("lower", "deg", "Quick movements of the wheel that no slide calls for."),
    "throttle_roughness": _metric("lower", "%/s", "Throttle taken back while the car is gaining speed."),
    "part_throttle": _metric(
        "lower", "%", "Share of the lap spent hesitating between shut and full throttle."
    ),
    "tracking_error": _metric("lower", "%", "Drill: error in following a target with wheel and pedals."),
    "grip_strength": _metric("higher", "kg", "Test: hand grip on a dynamometer."),
    "neck_endurance": _metric("higher", "s", "Test: how long the neck holds a sideways load."),
    "braking_g": _metric("higher", "g", "How hard the car slows: a late brake point needs a hard stop."),
    "entry_g": _metric("higher", "g", "Grip used from brake point to apex: braking early wastes it."),
    "reaction_time": _metric("lower", "s", "Test: time to respond to a light."),
    "occlusion_error": _metric("lower", "m", "Drill: error in judging a brake point with the view hidden."),
}

_SUBSKILLS = {
    "vehicle_handling": SubskillSpec(
        metrics=["cornering_g", "apex_speed", "skidpad_g"],
        description="Keeping the car at the limit of its grip through a corner.",
    ),
    "gaze_control": SubskillSpec(
        metrics=["gaze_lead", "gaze_scatter", "fixation_share"],
        description="Looking far ahead, and steadily, to where the car should go.",
    ),
    "know_how": SubskillSpec(
        metrics=["corner_radius", "track_use", "coasting", "written_test"],
        description="Knowing the racing line and the technique of a corner.",
    ),
    "control_inputs": SubskillSpec(
        metrics=["steering_roughness", "throttle_roughness", "part_throttle", "tracking_error"],
        description="Working the wheel and the pedals smoothly and precisely.",
    ),
    "physical_ability": SubskillSpec(
        metrics=["grip_strength", "neck_endurance"],
        description="Strength and stamina, which tests show and a single lap does not.",
    ),
    "perceptual_ability": SubskillSpec(
        metrics=["braking_g", "entry_g", "reaction_time", "occlusion_error"],
        description="Judging speed and distance, above all where to brake.",
    ),
}

_CONDITIONS = {
    "surface": ConditionSpec(values=["dry", "damp", "wet"], description="How wet the track is."),
    "tyre": ConditionSpec(
        values=["soft", "medium", "hard", "intermediate", "wet", "slick", "road"],
        description="The tyres' compound or kind.",
    ),
    "tyre_age": ConditionSpec(unit="laps", description="Laps that the tyres have done."),
    "fuel": ConditionSpec(unit="kg", description="Fuel on board."),
    "track_temp": ConditionSpec(unit="degC", description="Temperature of the track's surface."),
}

RACING = DomainSpec(
    preset="racing",
    axis="distance",
    channels=_CHANNELS,
    metrics=_METRICS,
    subskills=_SUBSKILLS,
    conditions=_CONDITIONS,
)
