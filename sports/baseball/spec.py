"""Declares the baseball preset: the speeds of the body's segments, a swing's metrics and three subskills."""

from sports.spec import (
    ChannelSpec,
    ConditionSpec,
    Display,
    DomainSpec,
    FactSpec,
    MetricSpec,
    PerformanceSpec,
    ShownUnit,
    SubskillSpec,
)


def _higher(unit: str, description: str) -> MetricSpec:
    return MetricSpec(better="higher", unit=unit, description=description)


BASEBALL = DomainSpec(
    preset="baseball",
    axis="time",
    channels={
        "pelvis_speed": ChannelSpec(unit="deg/s", description="How fast the hips turn toward the pitcher."),
        "torso_speed": ChannelSpec(
            unit="deg/s", description="How fast the shoulders turn toward the pitcher."
        ),
        "thigh_speed": ChannelSpec(unit="deg/s", minimum=0, description="How fast the lead thigh rotates."),
        "arm_speed": ChannelSpec(
            unit="deg/s",
            minimum=0,
            description="How fast the lead upper arm, or a lone swinging arm, rotates.",
        ),
        "hand_speed": ChannelSpec(unit="m/s", minimum=0, description="The speed of the faster wrist."),
        "bat_speed": ChannelSpec(
            unit="m/s", minimum=0, description="The speed of the bat's end, where the bat is tracked."
        ),
    },
    metrics={
        "hand_speed": _higher("m/s", "The top speed of the hands."),
        "bat_speed": _higher("m/s", "The top speed of the bat's end."),
        "pelvis_peak_speed": _higher("deg/s", "The top turning speed of the hips."),
        "torso_peak_speed": _higher("deg/s", "The top turning speed of the shoulders."),
        "trunk_stretch": _higher("deg", "How far the hips turn ahead of the shoulders as the swing starts."),
        "torso_lag": _higher("ms", "How long after the hips the shoulders come up to speed."),
        "hand_lag": _higher("ms", "How long after the hips the hands come up to speed."),
        "pelvis_pause": _higher(
            "%", "The hips' speed before their peak, as a share of that before and after: 100 is a dead stop."
        ),
        "thigh_pause": _higher(
            "%", "The share of its top speed that the lead thigh has shed around contact."
        ),
    },
    subskills={
        "kinematic_chain": SubskillSpec(
            label="Kinematic chain",
            metrics=["trunk_stretch", "torso_lag", "hand_lag"],
            drills=[
                "Hold the bat across your shoulders, stride, and open the hips while the chest stays closed. "
                "Feel the stretch, then let it turn you. Ten slowly, then ten swings.",
                "Throw a medicine ball sideways at a wall from your stance, hips first and arms last: three "
                "sets of five, as hard as you can.",
                "Set up with a fence a bat's length behind you, and swing without touching it, so that the "
                "hands stay in until the body has turned.",
            ],
            description="Passing speed up the body in turn: hips first, then shoulders, then hands.",
        ),
        "pelvis_pausing": SubskillSpec(
            label="Pelvis pausing",
            metrics=["pelvis_pause"],
            drills=[
                "Swing at full speed and freeze with your belt buckle facing the pitcher, letting the "
                "shoulders and hands run on past it: three sets of five.",
            ],
            description="Stopping the hips after their turn, so that their speed goes into the upper body.",
        ),
        "thigh_pausing": SubskillSpec(
            label="Thigh pausing",
            metrics=["thigh_pause"],
            drills=[
                "Start with the stride already taken. Push the front heel into the ground and straighten that"
                " knee as you swing, and hold the finish for two seconds.",
            ],
            description="Bracing the lead thigh, so that the body has a firm side to turn against.",
        ),
    },
    facts={
        "separation": FactSpec(cue="Keep your chest closed while your hips begin to open."),
        "pelvis_peak_speed": FactSpec(
            cue="Push off the back foot, and drive the back hip round to the ball."
        ),
        "pelvis_stop": FactSpec(cue="Stop your hips square to the target, and let your shoulders whip past."),
        "torso_peak_speed": FactSpec(
            cue="Turn your chest all the way through, and do not leave it to your arms."
        ),
        "thigh_brace": FactSpec(cue="Land on a firm front leg, and straighten it as you turn."),
        "hand_start": FactSpec(cue="Keep your hands back until your chest has begun to turn."),
        "arm_peak_speed": FactSpec(cue="Loosen your grip, and let your turn throw the arm through the ball."),
    },
    performance=PerformanceSpec(metric="hand_speed", better="higher"),
    conditions={
        "pitch_speed": ConditionSpec(
            unit="m/s", minimum=0, description="How fast the ball comes: 0 off a tee."
        )
    },
    display=Display(
        trial="swing",
        segment="phase",
        duration="duration",
        context="one task, such as the tee",
        units={"m/s": ShownUnit(unit="mph", factor=1 / 0.44704)},
        sequence=True,
    ),
)
