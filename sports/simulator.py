"""What a simulator offers the demo, the tests and the evaluation."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from sports.spec import Conditions

_MASTERY = 2.5  # standard deviations above the population's mean: where practice leads
_MONTHS_TO_LEARN = 24.0  # for the usual person to close 63% of their gap to it
_LEARNING = 7  # keeps this random stream apart


@dataclass(frozen=True)
class Fault:
    """Something that a person does wrong on every trial in one context, whatever their skills."""

    cause: str
    context: str
    place: int = 0  # which corner, in a sport that has them
    size: float = 1.0  # 1 is a fault that a coach would notice


@dataclass(frozen=True)
class SimulatedPerson:
    name: str
    skills: dict[str, float]  # the truth, in standard deviations of the population; higher is better
    habits: int  # seeds everything about the person that persists but is not skill
    faults: tuple[Fault, ...] = ()

    def after(self, months: float) -> "SimulatedPerson":
        """The same person after practice. Each subskill nears mastery exponentially, at a rate of its own."""
        random = np.random.default_rng([_LEARNING, self.habits])
        rates = random.lognormal(0, 0.4) * random.lognormal(0, 0.3, len(self.skills)) / _MONTHS_TO_LEARN
        skills = {
            name: level + max(_MASTERY - level, 0) * float(-np.expm1(-rate * months))
            for (name, level), rate in zip(self.skills.items(), rates, strict=True)
        }
        return replace(self, skills=skills)


class Simulator(Protocol):
    """The same arguments always give the same result. Changing only skills, faults or conditions keeps the
    trial's noise."""

    @property
    def contexts(self) -> tuple[str, ...]: ...

    @property
    def traceless(self) -> tuple[str, ...]:
        """The subskills that do nothing to a trial."""

    def people(self, count: int, seed: int) -> list[SimulatedPerson]:
        """None has a fault."""

    def faults(self, context: str) -> list[Fault]:
        """Every fault that a person can be given there."""

    def trial(
        self, person: SimulatedPerson, context: str, seed: int, conditions: Conditions | None = None
    ) -> bytes:
        """One trial, as a client would post it. It does not state its conditions."""

    def drills(self, person: SimulatedPerson, seed: int) -> dict[str, float]:
        """One noisy result of each drill."""
