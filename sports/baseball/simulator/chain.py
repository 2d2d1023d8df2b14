"""How one simulated swing passes speed from the legs to the bat.

Each subskill has its own mechanism:
- kinematic_chain delays the torso after the pelvis and the arms after the torso. The trunk is stretched
  by the delay, and springs back.
- pelvis_pausing stops the pelvis sooner after its peak. What it sheds while braking goes to the torso.
- thigh_pausing stops the lead thigh, and with it the body's slide, which throws the arms out at contact.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from sports.trial import Array

STEP = 1 / 480
TIME = np.arange(-0.65, 0.5, STEP)  # seconds from about the torso's peak
WOBBLE_HZ = np.arange(1.0, 7.0)


@dataclass(frozen=True)
class Habits:
    """What lasts in a person but is not skill, each as a multiple of the usual."""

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
class Attempt:
    """One swing: each subskill as it came off this time, and the circumstances."""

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
    """On TIME, in degrees a second, but for the slide toward the pitcher, in metres a second."""

    pelvis: Array
    torso: Array
    arms: Array  # across the chest
    wrists: Array  # of the bat past the arms
    thigh: Array
    slide: Array


def swing(habits: Habits, attempt: Attempt, random: np.random.Generator) -> Speeds:
    power = habits.strength * attempt.effort
    time = TIME / (habits.tempo * attempt.tempo)

    def burst(peak: float, rise: float, fall: float) -> Array:
        return np.exp(-0.5 * ((time - peak) / np.where(time < peak, rise, fall)) ** 2)

    def wobble(size: float) -> Array:
        """Smooth noise, since no two swings take quite one path."""
        phases = 2 * np.pi * (np.outer(TIME, WOBBLE_HZ) + random.random(len(WOBBLE_HZ)))
        weights = random.normal(0, size / np.sqrt(len(WOBBLE_HZ) / 2), len(WOBBLE_HZ))
        return np.asarray(np.sin(phases) @ weights * (0.3 + 0.7 * burst(0.05, 0.2, 0.25)))

    sequence = 2 * expit(0.55 * attempt.kinematic_chain)  # 0 when all fires at once, 1 as usual, 2 at most
    hips_peak = -0.034 * sequence + random.normal(0, 0.004)
    arms_peak = 0.005 + 0.025 * sequence - attempt.casting + random.normal(0, 0.006)

    hip_turn = 520 * power * habits.hip_drive
    pelvis = hip_turn * burst(hips_peak, 0.06, 0.03 + 0.09 * expit(-0.7 * attempt.pelvis_pausing))
    braking = np.maximum(-np.gradient(pelvis, STEP), 0)
    # Through the trunk's give, which delays and spreads it.
    passed_on = np.convolve(braking, np.hanning(36) / np.hanning(36).sum())[: len(TIME)]
    torso = power * (470 + 120 * sequence) * burst(0, 0.055, 0.085) + 0.04 * passed_on

    brace = expit(0.6 * attempt.thigh_pausing)
    leg = burst(-0.09, 0.06, 0.04 + 0.06 * (1 - brace))
    giving_way = 0.6 * (1 - brace) * burst(0.11, 0.08, 0.12)
    whip = burst(0.05 - attempt.casting, 0.035, 0.05) * np.exp(-((attempt.casting / 0.06) ** 2))
    arms = (
        power * habits.arm_use * ((110 + 110 * sequence) * burst(arms_peak, 0.06, 0.1) + 240 * brace * whip)
    )

    kick = (
        110 * habits.leg_kick * attempt.stride * (burst(-0.48, 0.06, 0.05) - 0.6 * burst(-0.3, 0.045, 0.045))
    )
    return Speeds(
        pelvis=pelvis + 130 * habits.finish * burst(0.27, 0.05, 0.08) + wobble(22),
        torso=torso
        + 210 * habits.finish * burst(0.2, 0.055, 0.1)
        - 45 * burst(-0.35, 0.1, 0.07)
        + wobble(22),
        arms=arms + 200 * habits.finish * burst(0.22, 0.06, 0.09) + wobble(25),
        wrists=1150 * power * burst(0.055 - attempt.casting, 0.035, 0.06) + wobble(30),
        thigh=kick - 170 * power * habits.leg_drive * (leg + giving_way) + wobble(12),
        slide=0.7 * attempt.stride * burst(-0.2, 0.14, 0.06 + 0.1 * (1 - brace)),
    )
