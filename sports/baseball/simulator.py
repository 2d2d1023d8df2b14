"""Implements `Simulator` for baseball: hitters with known subskills, as a motion capture would record them.

`swing` turns a hitter's subskills into the speeds of the body's segments, `joint_paths` turns those into the
positions of joints, and `SwingSimulator` adds marker noise and writes the JSON that a client would upload.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import orjson
import scipy
from scipy.special import expit

from sports.baseball.spec import BASEBALL
from sports.signals import Array
from sports.simulator import PlantedFault, SimulatedPerson
from sports.spec import Conditions

STEP = 1 / 480
TIME = np.arange(-0.65, 0.5, STEP)  # seconds from about the torso's peak
WOBBLE_HZ = np.arange(1.0, 7.0)


@dataclass(frozen=True)
class Habits:
    """A simulated hitter's lasting traits other than skill, each as a multiple of the population's median."""

    size: float
    strength: float
    tempo: float
    hip_drive: float
    leg_drive: float
    arm_use: float
    reach: float
    lean: float
    leg_kick: float
    finish: float

    @classmethod
    def draw(cls, random: np.random.Generator) -> Self:
        return cls(*random.lognormal(0, [0.04, 0.05, 0.06, 0.06, 0.2, 0.08, 0.04, 0.2, 0.4, 0.3]).tolist())


@dataclass(frozen=True)
class SwingParameters:
    """The inputs for simulating one swing: its level of each subskill, and its effort, tempo and stride."""

    kinematic_chain: float
    pelvis_pausing: float
    thigh_pausing: float
    effort: float
    tempo: float
    stride: float
    ball_height: float
    casting: float  # s by which the arms and wrists fire early, before the trunk can carry them


@dataclass(frozen=True)
class Speeds:
    """The segments' speeds at each moment of `TIME`, in deg/s. `slide`, toward the pitcher, is in m/s."""

    pelvis: Array
    torso: Array
    arms: Array  # across the chest
    wrists: Array  # of the bat past the arms
    thigh: Array
    slide: Array


def swing(habits: Habits, parameters: SwingParameters, random: np.random.Generator) -> Speeds:
    """Return the speeds of one swing, in which each segment peaks in turn from the legs to the bat."""
    power = habits.strength * parameters.effort
    time = TIME / (habits.tempo * parameters.tempo)

    def burst(peak: float, rise: float, fall: float) -> Array:
        return np.exp(-0.5 * ((time - peak) / np.where(time < peak, rise, fall)) ** 2)

    def wobble(size: float) -> Array:
        """Draw smooth noise of about this standard deviation, strongest around contact."""
        phases = 2 * np.pi * (np.outer(TIME, WOBBLE_HZ) + random.random(len(WOBBLE_HZ)))
        weights = random.normal(0, size / np.sqrt(len(WOBBLE_HZ) / 2), len(WOBBLE_HZ))
        return np.asarray(np.sin(phases) @ weights * (0.3 + 0.7 * burst(0.05, 0.2, 0.25)))

    sequence = 2 * expit(0.55 * parameters.kinematic_chain)  # 0 when all fires at once, 1 as usual, 2 at most
    hips_peak = -0.034 * sequence + random.normal(0, 0.004)
    arms_peak = 0.005 + 0.025 * sequence - parameters.casting + random.normal(0, 0.006)

    hip_turn = 520 * power * habits.hip_drive
    pelvis = hip_turn * burst(hips_peak, 0.06, 0.03 + 0.09 * expit(-0.7 * parameters.pelvis_pausing))
    braking = np.maximum(-np.gradient(pelvis, STEP), 0)
    # The hips' braking passes to the torso through the elastic trunk, which delays and spreads it.
    passed_on = np.convolve(braking, np.hanning(36) / np.hanning(36).sum())[: len(TIME)]
    torso = power * (470 + 120 * sequence) * burst(0, 0.055, 0.085) + 0.04 * passed_on

    brace = expit(0.6 * parameters.thigh_pausing)
    leg = burst(-0.09, 0.06, 0.04 + 0.06 * (1 - brace))
    giving_way = 0.6 * (1 - brace) * burst(0.11, 0.08, 0.12)
    whip = burst(0.05 - parameters.casting, 0.035, 0.05) * np.exp(-((parameters.casting / 0.06) ** 2))
    arms = (
        power * habits.arm_use * ((110 + 110 * sequence) * burst(arms_peak, 0.06, 0.1) + 240 * brace * whip)
    )

    kick = (
        110
        * habits.leg_kick
        * parameters.stride
        * (burst(-0.48, 0.06, 0.05) - 0.6 * burst(-0.3, 0.045, 0.045))
    )
    return Speeds(
        pelvis=pelvis + 130 * habits.finish * burst(0.27, 0.05, 0.08) + wobble(22),
        torso=torso
        + 210 * habits.finish * burst(0.2, 0.055, 0.1)
        - 45 * burst(-0.35, 0.1, 0.07)
        + wobble(22),
        arms=arms + 200 * habits.finish * burst(0.22, 0.06, 0.09) + wobble(25),
        wrists=1150 * power * burst(0.055 - parameters.casting, 0.035, 0.06) + wobble(30),
        thigh=kick - 170 * power * habits.leg_drive * (leg + giving_way) + wobble(12),
        slide=0.7 * parameters.stride * burst(-0.2, 0.14, 0.06 + 0.1 * (1 - brace)),
    )


UP = np.array([0.0, 0.0, 1.0])
TO_PITCHER = np.array([1.0, 0.0, 0.0])
FACING_PLATE = -90.0  # deg from X
HIP_HEIGHT, HIP_HALF_WIDTH, THIGH = 0.88, 0.09, 0.43
TRUNK, SHOULDER_HALF_WIDTH = 0.5, 0.19
ARM_BONE = 0.31  # the upper arm and the forearm alike
HALF_GRIP, BAT = 0.045, 0.72


def joint_paths(
    speeds: Speeds, habits: Habits, parameters: SwingParameters, frames: Array
) -> dict[str, Array]:
    """Return a right-handed hitter's joint positions in metres, with Z up and X toward the pitcher."""

    def travelled(speed: Array) -> Array:
        return np.asarray(
            np.interp(frames, TIME, scipy.integrate.cumulative_trapezoid(speed, dx=STEP, initial=0))
        )

    pelvis = FACING_PLATE - 12 + travelled(speeds.pelvis)
    torso = FACING_PLATE - 20 + travelled(speeds.torso)
    across = travelled(speeds.arms) - 40  # the hands start by the rear shoulder
    through = np.exp(-0.5 * ((frames - 0.08) / 0.13) ** 2)  # 1 at contact

    hips = HIP_HEIGHT * UP + np.outer(travelled(speeds.slide), TO_PITCHER)
    chest = hips + TRUNK * _direction(FACING_PLATE - 25 * through, 90 - 18 * habits.lean)
    hip_line = HIP_HALF_WIDTH * _direction(pelvis + 90, 4 * through)
    shoulder_line = SHOULDER_HALF_WIDTH * _direction(torso + 90, 20 * through - 6)
    reach = habits.reach * (0.28 + 0.07 * through)
    hands = chest + reach[:, None] * _direction(torso + across, 0)
    hands += np.outer((parameters.ball_height - 0.22) * through - 0.06, UP)
    bat = _direction(torso + across - 95 + travelled(speeds.wrists), 50 - 72 * through)

    joints = {
        "LHip": hips + hip_line,
        "RHip": hips - hip_line,
        "LKnee": hips + hip_line + THIGH * _direction(-20, travelled(speeds.thigh) - 48),
        "RKnee": hips - hip_line + THIGH * _direction(pelvis - 30, -68 - 8 * through),
        "LShoulder": chest + shoulder_line,
        "RShoulder": chest - shoulder_line,
        "LWrist": hands - HALF_GRIP * bat,
        "RWrist": hands + HALF_GRIP * bat,
        "BatTip": hands + BAT * bat,
    }
    for side, outward in (("L", shoulder_line), ("R", -shoulder_line)):
        joints[f"{side}Elbow"] = _elbow(joints[f"{side}Shoulder"], joints[f"{side}Wrist"], 3 * outward - UP)
    return {name: habits.size * path for name, path in joints.items()}


def _direction(heading: Array | float, elevation: Array | float) -> Array:
    round_, up = np.broadcast_arrays(np.radians(heading), np.radians(elevation))
    return np.stack([np.cos(round_) * np.cos(up), np.sin(round_) * np.cos(up), np.sin(up)], axis=-1)


def _elbow(shoulder: Array, wrist: Array, toward: Array) -> Array:
    """Return the position of an elbow between a shoulder and a wrist, bent in the direction `toward`."""
    line = wrist - shoulder
    length = np.linalg.norm(line, axis=1, keepdims=True)
    sideways = toward - np.sum(toward * line, axis=1, keepdims=True) * line / length**2
    bend = np.sqrt(np.logaddexp(0, 200 * (ARM_BONE**2 - length**2 / 4)) / 200)
    return np.asarray(shoulder + line / 2 + bend * sideways / np.linalg.norm(sideways, axis=1, keepdims=True))


RATE = 120
SKILL_CORRELATION = 0.4
MARKER_NOISE = 0.0005  # m
LEFT_HANDERS = 0.25

# The standard deviation of each subskill from swing to swing, in units of the population's. These make
# the metrics repeat about as well as they do in real tennis strokes.
SUBSKILL_SD = {"kinematic_chain": 0.75, "pelvis_pausing": 0.8, "thigh_pausing": 1.2}
EFFORT_SD = 0.045
TEMPO_SD = 0.04

# Each context's effort, stride and scatter. A moving ball leaves less time, and is less predictable.
CONTEXTS = {"tee": (1.0, 1.0, 0.9), "machine-pitch": (0.95, 0.8, 1.1)}
CONTEXT_HABIT = 0.02  # the standard deviation between people of a context's effect on log effort
USUAL_PITCH = 30.0  # m/s. A faster one hurries the swing, shortens the stride and scatters both
HURRY = (0.6, 1.6)  # the range, in multiples of the usual pitch, over which its speed has an effect

# A fault of size 1 takes this many standard deviations off one subskill, in one context.
FAULTS = {
    "early_shoulders": "kinematic_chain",
    "spinning_hips": "pelvis_pausing",
    "soft_leg": "thigh_pausing",
}
WEAKNESS = 2.0
CASTING = 0.04  # s, for the fault that belongs to no subskill


class SwingSimulator:
    contexts = tuple(CONTEXTS)
    traceless: tuple[str, ...] = ()

    def people(self, count: int, seed: int) -> list[SimulatedPerson]:
        people = []
        for number in range(count):
            random = np.random.default_rng([seed, number])
            shared, *own = random.standard_normal(1 + len(BASEBALL.subskills))
            skills = np.sqrt(SKILL_CORRELATION) * shared + np.sqrt(1 - SKILL_CORRELATION) * np.array(own)
            by_name = dict(zip(BASEBALL.subskills, skills.tolist(), strict=True))
            people.append(SimulatedPerson(f"sim-{number + 1:02d}", by_name, int(random.integers(2**31))))
        return people

    def faults(self, context: str) -> list[PlantedFault]:
        return [PlantedFault(cause, context) for cause in (*FAULTS, "casting")]

    def trial(
        self, person: SimulatedPerson, context: str, seed: int, conditions: Conditions | None = None
    ) -> bytes:
        """Simulate one swing as JSON marker paths. Of the conditions, only `pitch_speed` has an effect."""
        personal = np.random.default_rng(person.habits)
        habits = Habits.draw(personal)
        left_handed = personal.random() < LEFT_HANDERS
        number = self.contexts.index(context)
        effort, stride, scatter = CONTEXTS[context]
        effort *= np.exp(CONTEXT_HABIT * personal.standard_normal(len(CONTEXTS))[number])
        pitch = float(BASEBALL.read_conditions(conditions or {}).get("pitch_speed", USUAL_PITCH))
        hurry = float(np.clip(pitch / USUAL_PITCH, *HURRY))
        effort, stride, scatter = effort * hurry**-0.25, stride * hurry**-0.7, scatter * hurry**0.5

        skills, casting = dict(person.skills), 0.0
        for fault in (fault for fault in person.faults if fault.context == context):
            if fault.cause == "casting":
                casting += CASTING * fault.size
            else:
                skills[FAULTS[fault.cause]] -= WEAKNESS * fault.size

        random = np.random.default_rng([person.habits, number, seed])
        parameters = SwingParameters(
            **{name: skills[name] + scatter * random.normal(0, sd) for name, sd in SUBSKILL_SD.items()},
            effort=effort * random.lognormal(0, scatter * EFFORT_SD),
            tempo=hurry**-0.15 * random.lognormal(0, scatter * TEMPO_SD),
            stride=stride * random.lognormal(0, 0.15),
            ball_height=random.normal(0, 0.04 * scatter),
            casting=casting,
        )
        frames = np.arange(TIME[0] + random.random() / RATE, TIME[-1], 1 / RATE)
        markers = {}
        for name, path in joint_paths(swing(habits, parameters, random), habits, parameters, frames).items():
            if left_handed:
                name, path = _other_side(name), path * [1, -1, 1]
            markers[name] = np.round(path + random.normal(0, MARKER_NOISE, path.shape), 4)
        body = {"rate": RATE, "markers": markers, "units": {"markers": "m"}}
        return orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)

    def drills(self, person: SimulatedPerson, seed: int) -> dict[str, float]:
        """Return no results, because baseball has no drills: every metric is measured on the swing itself."""
        return {}


def _other_side(name: str) -> str:
    return {"L": "R", "R": "L"}.get(name[0], name[0]) + name[1:]
