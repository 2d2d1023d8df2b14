"""Makes a simulated driver take the first step of a debrief, and measures what that really gains.

The driver changes only a control of the input that the step names, by as much as moves the step's fact by
the amount asked for, and drives fresh laps with and without it on the same noise. Nothing here knows the
planted fault, and the car's physics punishes a step too far.
"""

import re
from dataclasses import dataclass, replace

import numpy as np

from assessment.advice.schemas import Debrief, Step
from assessment.segments import compare_segments
from benchmarks.clubs.paddock import SIMULATOR, Paddock, true_pace
from sports.racing.spec import RACING
from sports.signals import GRAVITY
from sports.simulator import PlantedFault, SimulatedPerson

LAPS, TRIES, DAY = 6, 2, 3
CONTROLS = {
    "coasting_in": {"coasting": 100.0},
    "brake_point": {"early_brake": -30.0},
    "second_brake_point": {"early_brake": -30.0},
    "turn_in_speed": {"early_brake": -6.0},
    "braking_strength": {"soft_brake": -4.0},
    "linking_speed": {"slow_apex": -2.5},
    "minimum_speed": {"slow_apex": -2.5},
    "throttle_point": {"late_throttle": 25.0, "lifting": 15.0},
    "full_throttle": {"late_throttle": 25.0, "lifting": 15.0},
    "exit_speed": {"late_throttle": -2.0, "lifting": -2.0, "slow_apex": -2.0},
    "line_width": {"narrow_line": -2.0},
}
"""For each fact: the simulator's controls that can change it, and roughly by how much for a size of 1."""


@dataclass(frozen=True)
class Outcome:
    step: Step
    gain: float | None  # in seconds a lap. None if the simulator has no control for the step


def follow(paddock: Paddock, circuit: str, driver: SimulatedPerson, debrief: Debrief) -> Outcome | None:
    """Return what the debrief's first step gains, or None if it has no step."""
    item = next((item for item in debrief.focus if item.step), None)
    if item is None or (step := item.step) is None:
        return None
    layout = paddock.context(circuit).layout
    index, segment = next(each for each in enumerate(layout.segments) if each[1].name == item.segment)
    places = [
        n for n, corner in enumerate(SIMULATOR.corners(circuit)) if segment.start <= corner.apex < segment.end
    ]
    if not places or step.fact not in CONTROLS:
        return Outcome(step, None)

    def having(changes: tuple[PlantedFault, ...]) -> SimulatedPerson:
        return replace(driver, faults=(*driver.faults, *changes))

    def changed(changes: tuple[PlantedFault, ...], fact: str, wanted: float) -> tuple[PlantedFault, ...]:
        """Return the changes with one more, which brings the fact's whole change to what is wanted."""

        def moved(by: tuple[PlantedFault, ...]) -> float:
            pair = (
                [t.aligned for t in paddock.outing(having(each), circuit, TRIES, DAY)] for each in ((), by)
            )
            return float(np.nan_to_num(compare_segments(RACING, layout, *pair).gap(index, fact)))

        already, options = moved(changes) if changes else 0.0, []
        left = (wanted - already) or wanted
        for control, effect in CONTROLS[fact].items():
            guess = PlantedFault(control, circuit, places[0], round(left / effect, 3))
            options.append(((moved((*changes, guess)) - already) / left, guess))
        reached, guess = max(options, key=lambda option: option[0])
        return (*changes, replace(guess, size=round(guess.size / float(np.clip(reached, 1 / 3, 3)), 3)))

    # The braking advice can name two inputs, and the driver then changes both.
    changes: tuple[PlantedFault, ...] = ()
    if harder := re.search(r"([\d.]+) g harder", item.advice):
        changes = changed(changes, "braking_strength", float(harder[1]) * GRAVITY)
    if step.fact != "braking_strength":
        changes = changed(changes, step.fact, step.change)
    elif later := re.search(r"(\d+) m later", item.advice):
        changes = changed(changes, "brake_point", float(later[1]))
    before, after = (true_pace(having(each), circuit, LAPS) for each in ((), changes))
    return Outcome(step, float(before - after))
