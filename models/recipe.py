"""What a way of training SAIL must give, so that any recipe can answer every question and be stored."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, is_dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, runtime_checkable

from torch import Tensor

from models.cohort import Cohort

State = dict[str, Tensor]
"""Weights by name, as safetensors stores them."""


@dataclass(frozen=True)
class Space:
    """How to read a latent vector, which holds the embedding and whatever else a recipe fits with it."""

    prior: Tensor  # [L, L], the cohort's covariance about zero
    embedding: Tensor  # [K, W, L], the K slices, each W wide
    levels: Tensor  # [K, L], how good someone is at each subskill
    steps: Tensor  # [K, L], the change that raises one level by 1 and leaves the others
    measured: Tensor  # [K], the cohort has a metric for it
    visible: Tensor  # [K], it shows in trials, beyond what the others explain
    drill_range: Tensor  # [2, M], of the results that a fit can use. NaN for a metric that it cannot


@dataclass(frozen=True)
class Belief:
    """What is known of U people once they are fitted with the model frozen."""

    mean: Tensor  # [U, L]
    covariance: Tensor  # [U, L, L]
    observed: Tensor  # [U, K], their own trials or drills show the subskill
    misfit: Tensor  # [U], how unlike the cohort they are; only its ratio to other people's matters
    alternatives: dict[int, tuple[Tensor, Tensor]] = field(default_factory=dict)
    """By period, the other component of a mixed posterior, where bad conditions may explain the trials."""
    habits: dict[int, dict[int, State]] = field(default_factory=dict)
    """By period and context, what a person's trials show that their latent vector does not, if asked for."""


@dataclass(frozen=True)
class ExpectedTrial:
    """A typical trial, with metrics signed so that higher is better."""

    trajectory: Tensor  # [T, D], NaN for a channel that the context lacks
    metrics: Tensor  # [M], NaN for a metric that the cohort lacks. The last is the performance measure
    performance_range: Tensor  # [2], where the next trial falls, `reach` standard deviations either way


class Trained(Protocol):
    """A frozen model. Its tensors are on the CPU, and those that it returns are float64."""

    @property
    def space(self) -> Space: ...

    def has_context(self, key: int) -> bool: ...

    def fit(self, cohort: Cohort, with_habits: bool = False) -> Belief:
        """Section 3.1: find each period's latent vector, changing nothing else."""

    def predict(
        self, key: int, latent: Tensor, covariance: Tensor, habits: State, reach: float
    ) -> ExpectedTrial:
        """Return the typical trial of a latent vector [L]. `habits` is empty for a context never visited."""

    def gain(self, key: int, latent: Tensor, moved: Tensor) -> tuple[float, float]:
        """Return the gain in performance from `latent` to `moved`, and its standard deviation."""

    def change(
        self, key: int, now: ExpectedTrial, latent: Tensor, moved: Tensor, habits: State
    ) -> tuple[ExpectedTrial, float]:
        """Return the outcome `now` after `latent` is `moved`, and the standard deviation of its gain."""

    def swap(self, latent: Tensor, donor: Tensor, subskill: int) -> Tensor:
        """Return `latent` with one subskill taken from `donor` (section 3.3)."""

    def direction(self, experts: Tensor, novices: Tensor) -> Tensor:
        """Return the direction [L] of the percentile, given the references' mean latent vectors."""

    def state(self) -> State: ...


@runtime_checkable
class Extensible(Trained, Protocol):
    def bases_for(self, key: int, cohort: Cohort) -> State:
        """Return the weights of a context added after training. Merged into `state()`, they load with it."""


@dataclass(frozen=True)
class Recipe:
    train: Callable[[Cohort, int, str, Callable[[float], None]], Trained]  # cohort, seed, device, progress
    load: Callable[[State], Trained]
    augments: bool = False  # it learns better from a small cohort when synthetic people are added
    min_participants: int = 4  # people whom a context needs for bases


if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Part = TypeVar("Part", bound="DataclassInstance")


def pack(part: "DataclassInstance", prefix: str) -> State:
    state: State = {}
    for member in fields(part):
        value: Any = getattr(part, member.name)
        name = f"{prefix}.{member.name}"
        state |= pack(value, name) if is_dataclass(member.type) else {name: value.cpu().contiguous().clone()}
    return state


def unpack(kind: type[Part], prefix: str, state: State) -> Part:
    values: dict[str, Any] = {}
    for member in fields(kind):
        name, inner = f"{prefix}.{member.name}", member.type
        values[member.name] = (
            unpack(inner, name, state) if isinstance(inner, type) and is_dataclass(inner) else state[name]
        )
    return kind(**values)
