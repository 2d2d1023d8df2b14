"""What the assessment is given (people, their trials and their drill results), and the errors it raises.

Every error's message names the cause and the remedy.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime

from sports.layout import Layout
from sports.signals import Channels
from sports.spec import Conditions

Progress = Callable[[float], None]
"""Told the share of the work that is done. It may raise to stop the work."""


@dataclass(frozen=True)
class Context:
    key: int  # names one layout of one context: never reused, and new once the context is cut again
    name: str
    layout: Layout
    course: int | None = None  # the same for contexts that share one axis and segments


@dataclass(frozen=True)
class TrialRecord:
    id: int
    context: int  # Context.key
    recorded_at: datetime
    aligned: Channels
    metrics: dict[str, float]
    conditions: Conditions = field(default_factory=dict)


@dataclass(frozen=True)
class Drill:
    measured_at: datetime
    values: dict[str, float]


@dataclass(frozen=True)
class Person:
    name: str
    trials: list[TrialRecord]  # those that count, oldest first
    drills: list[Drill] = field(default_factory=list)  # oldest first

    def until(self, moment: datetime | None) -> "Person":
        """Return the person with only the trials and drill results that were recorded by `moment`."""
        if moment is None:
            return self
        return Person(
            self.name,
            [trial for trial in self.trials if trial.recorded_at <= moment],
            [drill for drill in self.drills if drill.measured_at <= moment],
        )


def count_visitors(people: Iterable[Person]) -> Counter[int]:
    """Return the number of participants in each context. Several periods of one person count once."""
    return Counter(key for key, _ in {(trial.context, p.name) for p in people for trial in p.trials})


class RefusedError(ValueError):
    """The question is wrong, and more data would not change that."""


class NotReadyError(ValueError):
    """The question is sound, but the data to answer it is not there yet."""
