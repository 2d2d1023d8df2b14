"""What every recipe learns from. NaN is the mask: it marks what was not seen, and is never read as a value.

Letters in shapes, here and throughout `models`: N trials, U periods, T points on a context's grid,
D channels, M metrics, K subskills, L latent coordinates, J columns of conditions.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

Source = TypeVar("Source", "Trials", "Cohort")
Derived = TypeVar("Derived")
Part = TypeVar("Part", "Trials", "Results", "Design", "Cohort")
NOTHING = torch.zeros(0, dtype=torch.float64)


def remembered(derive: Callable[[Source], Derived]) -> Callable[[Source], Derived]:
    """Derive something once from a cohort or its trials, and keep it as long as they live."""
    known: WeakKeyDictionary[Source, Derived] = WeakKeyDictionary()

    @wraps(derive)
    def recall(source: Source) -> Derived:
        if source not in known:
            known[source] = derive(source)
        return known[source]

    return recall


@dataclass(frozen=True, eq=False)
class Trials:
    """The trials of one context, oldest first within a period."""

    trajectories: Tensor  # [N, T, D], float32
    metrics: Tensor  # [N, M], signed so that higher is better. The last is the performance measure
    period: Tensor  # [N], whose trial it is, as an index below U
    days: Tensor = NOTHING  # [N], since 1970
    conditions: Tensor = NOTHING  # [N, J]: a number, or 1 for the declared value and 0 for the others


@dataclass(frozen=True)
class Results:
    """Every drill result, oldest first within a period."""

    values: Tensor = NOTHING  # [R, M], signed as the metrics are
    days: Tensor = NOTHING  # [R]
    period: Tensor = NOTHING  # [R]


@dataclass(frozen=True)
class Design:
    """What the domain's spec and its contexts say, beyond the trials themselves."""

    timed: bool = False  # performance is the sum of the last channel
    peak: int = -1  # or else the channel whose highest value it is, if any
    twin: Tensor = NOTHING  # [M], true for a subskill's metric that is the performance measure again
    first_values: Tensor = NOTHING  # [J], 1 for the value that a condition lists first. NaN for a number
    main: Tensor = NOTHING  # [J], true for the values of the first condition that lists any, such as weather
    synthetic: int = 0  # how many of the people are variations on the others
    courses: Mapping[int, int] = field(default_factory=dict)  # by context


@dataclass(frozen=True, eq=False)
class Cohort:
    """The arrays of U periods. A period is a stretch of one person's time, and gets one embedding."""

    contexts: dict[int, Trials]
    drills: Tensor  # [U, M], mean results, signed as the metrics are
    drill_counts: Tensor  # [U, M], how many results each mean is worth: 0 for none, below 1 for an old one
    person: Tensor  # [U], which periods belong to one person
    shows: Tensor  # [K, M], true where a metric belongs to a subskill
    results: Results = Results()
    design: Design = Design()

    @property
    def periods(self) -> int:
        return len(self.person)

    def weights(self) -> Tensor:
        """Return [U] weights under which a person counts once, however many periods they have."""
        return 1 / self.person.bincount()[self.person].double()

    def within(self, keys: Collection[int]) -> "Cohort":
        return replace(self, contexts={key: trials for key, trials in self.contexts.items() if key in keys})

    def to(self, device: str) -> "Cohort":
        contexts = {key: _moved(trials, device) for key, trials in self.contexts.items()}
        results, design = _moved(self.results, device), _moved(self.design, device)
        return replace(_moved(self, device), contexts=contexts, results=results, design=design)


def _moved(part: Part, device: str) -> Part:
    tensors: dict[str, Any] = {
        n: value.to(device) for n, value in vars(part).items() if isinstance(value, Tensor)
    }
    return replace(part, **tensors)
