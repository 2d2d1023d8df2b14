"""Simulated people, and their swings as a motion capture system would record them."""

import numpy as np
import orjson

from sports.baseball.simulator.body import joint_paths
from sports.baseball.simulator.chain import TIME, Attempt, Habits, swing
from sports.baseball.spec import BASEBALL
from sports.simulator import Fault, SimulatedPerson
from sports.spec import Conditions

RATE = 120
SKILL_CORRELATION = 0.4
MARKER_NOISE = 0.0005  # m
LEFT_HANDERS = 0.25

# How far one swing strays from the person's level, in standard deviations of the population. These make
# the metrics repeat about as well as they do in real tennis strokes.
STRAY = {"kinematic_chain": 0.75, "pelvis_pausing": 0.8, "thigh_pausing": 1.2}
EFFORT_STRAY = 0.045
TEMPO_STRAY = 0.04

# Each context's effort, stride and scatter. A moving ball leaves less time, and is less predictable.
CONTEXTS = {"tee": (1.0, 1.0, 0.9), "machine-pitch": (0.95, 0.8, 1.1)}
CONTEXT_HABIT = 0.02  # how much people differ in the effort that a context costs them
USUAL_PITCH = 30.0  # m/s. A faster one hurries the swing, shortens the stride and scatters both
HURRY = (0.6, 1.6)  # of that: a ball slower than this leaves all the time that a hitter can use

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

    def faults(self, context: str) -> list[Fault]:
        return [Fault(cause, context) for cause in (*FAULTS, "casting")]

    def trial(
        self, person: SimulatedPerson, context: str, seed: int, conditions: Conditions | None = None
    ) -> bytes:
        """The one condition is `pitch_speed`, in m/s."""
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
        attempt = Attempt(
            **{name: skills[name] + scatter * random.normal(0, stray) for name, stray in STRAY.items()},
            effort=effort * random.lognormal(0, scatter * EFFORT_STRAY),
            tempo=hurry**-0.15 * random.lognormal(0, scatter * TEMPO_STRAY),
            stride=stride * random.lognormal(0, 0.15),
            ball_height=random.normal(0, 0.04 * scatter),
            casting=casting,
        )
        frames = np.arange(TIME[0] + random.random() / RATE, TIME[-1], 1 / RATE)
        markers = {}
        for name, path in joint_paths(swing(habits, attempt, random), habits, attempt, frames).items():
            if left_handed:
                name, path = _other_side(name), path * [1, -1, 1]
            markers[name] = np.round(path + random.normal(0, MARKER_NOISE, path.shape), 4)
        body = {"rate": RATE, "markers": markers, "units": {"markers": "m"}}
        return orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)

    def drills(self, person: SimulatedPerson, seed: int) -> dict[str, float]:
        """Every baseball metric comes from the swing itself."""
        return {}


def _other_side(name: str) -> str:
    return {"L": "R", "R": "L"}.get(name[0], name[0]) + name[1:]
