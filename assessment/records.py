"""Defines the assessment's inputs (participants, trials and drill results) and the errors that it raises.

`app` and `worker` load these records from the database and pass them to the other modules of this package.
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
"""A callback that receives the fraction of the work that is done. It may raise to cancel the work."""


@dataclass(frozen=True)
class Context:
    key: int  # the id of the context's layout. It is never reused, and changes when the layout is replaced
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
    trials: list[TrialRecord]  # only the trials that count in assessments, oldest first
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


def participants_per_context(people: Iterable[Person]) -> Counter[int]:
    """Return the number of distinct participants who have a trial in each context, by context key.

    Several entries of `people` with the same name, such as the periods of one person's record, count once.
    """
    return Counter(key for key, _ in {(trial.context, p.name) for p in people for trial in p.trials})


class RefusedError(ValueError):
    """Raised for an invalid request, such as for an unknown subskill, which more data would not fix."""


class NotReadyError(ValueError):
    """Raised for a valid request that cannot be answered until there are more trials or a new model."""
