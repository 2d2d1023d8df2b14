"""Defines the interface between `assessment` and a model, and how a model's weights are stored.

A `Recipe` is one way to train SAIL. It turns a `Cohort` into a `Trained` model, which fits people, predicts
trials and answers what-ifs. Section numbers refer to the SAIL paper.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, is_dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, runtime_checkable

from torch import Tensor

from models.cohort import Cohort

State = dict[str, Tensor]
"""A model's tensors by name, as safetensors stores them."""


@dataclass(frozen=True)
class Space:
    """A model's latent space: its prior, and the linear maps from a latent vector to slices and levels.

    A latent vector holds a person's embedding, and any other personal parameters that the recipe fits.
    """

    prior: Tensor  # [L, L], the cohort's covariance about zero
    embedding: Tensor  # [K, W, L], extracts the K slices, each of W numbers
    levels: Tensor  # [K, L], gives a person's level in each subskill, from which the score is scaled
    steps: Tensor  # [K, L], the change that raises one level by 1 and leaves the others
    measured: Tensor  # [K], true if the training cohort has a metric or a drill for the subskill
    visible: Tensor  # [K], true if trials carry information on the subskill beyond the other subskills
    drill_range: Tensor  # [2, M], the lowest and highest drill result that a fit uses. NaN if it uses none


@dataclass(frozen=True)
class Belief:
    """The result of a fit: the Gaussian posterior of the latent vector of each of U periods."""

    mean: Tensor  # [U, L]
    covariance: Tensor  # [U, L, L]
    observed: Tensor  # [U, K], true if the period's own trials or drills measure the subskill
    misfit: Tensor  # [U], how badly the model fits the period. Only its ratio to other people's matters
    alternatives: dict[int, tuple[Tensor, Tensor]] = field(default_factory=dict)
    """By period, a second posterior mean and covariance, if bad conditions may explain poor trials.

    One posterior assumes that conditions were bad, and the other that they were not.
    """
    habits: dict[int, dict[int, State]] = field(default_factory=dict)
    """By period and context, the person's systematic residuals from the prediction of their latent vector.

    It is filled only by `fit(with_habits=True)`.
    """


@dataclass(frozen=True)
class ExpectedTrial:
    """A model's prediction of one person's typical trial, with metrics signed so that higher is better."""

    trajectory: Tensor  # [T, D], NaN for a channel that the context lacks
    metrics: Tensor  # [M], NaN for a metric that the cohort lacks. The last is the performance measure
    performance_range: Tensor  # [2], the prediction interval for the next trial's performance


class Trained(Protocol):
    """The interface of a trained model, whose weights are frozen.

    Its tensors are on the CPU, and those that it returns are float64. A `key` is a context's id.
    """

    @property
    def space(self) -> Space: ...

    def has_context(self, key: int) -> bool: ...

    def fit(self, cohort: Cohort, with_habits: bool = False) -> Belief:
        """Estimate people's latent vectors from their trials and drills, without changing the model.

        The result has one Gaussian posterior for each period, which is a span of time in one person's record.
        A latent vector holds the embedding and any other personal parameters. See SAIL paper section 3.1.
        """

    def predict(
        self, key: int, latent: Tensor, covariance: Tensor, habits: State, reach: float
    ) -> ExpectedTrial:
        """Return the predicted typical trial in context `key` of a person with this latent vector [L].

        `habits` is their entry of `Belief.habits`, which is empty if they have no trial in the context. The
        performance interval extends `reach` standard deviations either way.
        """

    def gain(self, key: int, latent: Tensor, moved: Tensor) -> tuple[float, float]:
        """Return the gain in performance from `latent` to `moved`, and its standard deviation."""

    def change(
        self, key: int, now: ExpectedTrial, latent: Tensor, moved: Tensor, habits: State
    ) -> tuple[ExpectedTrial, float]:
        """Return the predicted trial after a what-if, and the standard deviation of its gain in performance.

        `now` is the prediction for the vector `latent`, which the what-if changes to `moved`.
        """

    def swap(self, latent: Tensor, donor: Tensor, subskill: int) -> Tensor:
        """Return `latent` with one subskill taken from `donor` (section 3.3)."""

    def direction(self, experts: Tensor, novices: Tensor) -> Tensor:
        """Return the direction [L] on which a latent vector is projected to give its percentile.

        `experts` and `novices` are the mean latent vectors of the two reference groups.
        """

    def state(self) -> State: ...


@runtime_checkable
class Extensible(Trained, Protocol):
    """A trained model to which a new context can be added without retraining."""

    def bases_for(self, key: int, cohort: Cohort) -> State:
        """Return the weights for a context that the model did not train on, estimated from `cohort`.

        Loading them together with the model's `state()` gives a model that has the context.
        """


@dataclass(frozen=True)
class Recipe:
    """One way to train SAIL, with the function that loads the models that it trains."""

    train: Callable[[Cohort, int, str, Callable[[float], None]], Trained]  # cohort, seed, device, progress
    load: Callable[[State], Trained]
    augments: bool = False  # whether synthetic people should be added to a small training cohort
    min_participants: int = 4  # the fewest participants from whom a context's bases can be built


if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Part = TypeVar("Part", bound="DataclassInstance")


def pack(part: "DataclassInstance", prefix: str) -> State:
    """Flatten a dataclass of tensors, which may be nested, into a `State` with names `prefix.field`."""
    state: State = {}
    for member in fields(part):
        value: Any = getattr(part, member.name)
        name = f"{prefix}.{member.name}"
        state |= pack(value, name) if is_dataclass(member.type) else {name: value.cpu().contiguous().clone()}
    return state


def unpack(kind: type[Part], prefix: str, state: State) -> Part:
    """Rebuild a dataclass of type `kind` from the tensors that `pack` stored under `prefix`."""
    values: dict[str, Any] = {}
    for member in fields(kind):
        name, inner = f"{prefix}.{member.name}", member.type
        values[member.name] = (
            unpack(inner, name, state) if isinstance(inner, type) and is_dataclass(inner) else state[name]
        )
    return kind(**values)
