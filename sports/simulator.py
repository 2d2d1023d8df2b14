"""Defines the interface of a simulator, which generates people with known skills and their trials.

The demo, the tests and the benchmarks upload simulated trials like real ones, and compare the answers with
the known truth.
"""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from sports.spec import Conditions

_MASTERY = 2.5  # the level that practice approaches, in standard deviations above the population's mean
_MONTHS_TO_LEARN = 24.0  # the months in which a typical person closes 63% of their gap to that level
_LEARNING = 7  # seeds a random stream that is separate from the others


@dataclass(frozen=True)
class PlantedFault:
    """A mistake that a simulated person makes on every trial in one context, whatever their skills."""

    cause: str
    context: str
    place: int = 0  # which corner, in a sport that has them
    size: float = 1.0  # 1 is a fault that a coach would notice


@dataclass(frozen=True)
class SimulatedPerson:
    name: str
    skills: dict[str, float]  # the truth, in standard deviations of the population; higher is better
    habits: int  # seeds everything about the person that persists but is not skill
    faults: tuple[PlantedFault, ...] = ()

    def after(self, months: float) -> "SimulatedPerson":
        """Return the person after `months` of practice, in which each subskill rises toward a ceiling."""
        random = np.random.default_rng([_LEARNING, self.habits])
        rates = random.lognormal(0, 0.4) * random.lognormal(0, 0.3, len(self.skills)) / _MONTHS_TO_LEARN
        skills = {
            name: level + max(_MASTERY - level, 0) * float(-np.expm1(-rate * months))
            for (name, level), rate in zip(self.skills.items(), rates, strict=True)
        }
        return replace(self, skills=skills)


class Simulator(Protocol):
    """A deterministic generator of people and trials for one sport.

    A trial's random noise does not depend on skills, faults or conditions, so the effect of changing one of
    them can be measured exactly.
    """

    @property
    def contexts(self) -> tuple[str, ...]: ...

    @property
    def traceless(self) -> tuple[str, ...]:
        """The subskills that have no effect on a trial, so that only drills can measure them."""

    def people(self, count: int, seed: int) -> list[SimulatedPerson]:
        """Return a random cohort, in which nobody has a fault."""

    def faults(self, context: str) -> list[PlantedFault]:
        """Return the faults that can be given to a person in this context."""

    def trial(
        self, person: SimulatedPerson, context: str, seed: int, conditions: Conditions | None = None
    ) -> bytes:
        """Simulate one trial as a JSON upload. `conditions` affect it, but are not written in the JSON."""

    def drills(self, person: SimulatedPerson, seed: int) -> dict[str, float]:
        """Return one noisy result of each drill, by metric name."""
