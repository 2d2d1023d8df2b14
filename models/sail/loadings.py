"""What each slice does to the features: section 3.3's swaps, and what keeps habits out of the bases.

In any cohort some habit goes with some subskill by chance, and plain regression credits the subskill with it.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from models.sail.statistics import ITERATIONS, average
from models.sail.variance import Variance, foretold

TAIL = 8.0
"""Degrees of freedom of the Student prior on how far loadings lie from those within a person."""


@dataclass(frozen=True)
class People:
    """What trials alone show of each period."""

    features: Tensor  # [U, P]
    error: Tensor  # [P, P], their mean posterior covariance
    weights: Tensor  # [U]
    repeats: int  # trials beyond each period's first in a context

    @cached_property
    def covariance(self) -> Tensor:
        centred = self.features - average(self.features, self.weights)
        return centred.T @ (self.weights[:, None] * centred) / self.weights.sum() + self.error


def learn_loadings(
    people: People, variance: Variance, weights: Tensor, visible: Tensor, own: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The loadings [P, K], the covariance [K, K] of their error for performance, and that of the habits left.

    `weights` [K, P] read the slices from features.
    """
    means, axes, errors = _posterior(people, variance.trial, weights[visible])
    by_slice = axes * errors.diagonal(dim1=1, dim2=2).T[:, None] @ axes.T
    to_all = torch.eye(len(weights), dtype=torch.float64)[visible]
    loadings = _swapped(means.T, by_slice, (own.any(0) & ~own)[visible]).T @ to_all
    habits = _left(variance.person, loadings, weights) + torch.eye(len(loadings)) / 1000
    worth = to_all.T @ torch.tensordot(axes[0] ** 2, errors, dims=1) @ to_all
    return loadings, worth, foretold(habits, variance.forecast)


def _posterior(people: People, trial: Tensor, read: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The loadings' means [P, K], and the axes [P, J] along which they err, each with a covariance [K, K].

    The regression between people errs along the principal components of their habits. A subskill is a little
    better on one trial and worse on the next, while a habit stays put, so the prior is the regression within
    a person. Only the components that this many people and repeats can show are evidence of how far to
    believe it: along the others, the two agree for want of data.
    """
    (between, gram), (within, _) = _regression(people.covariance, read), _regression(trial, read)
    spare, free = max(float(people.weights.sum()) - len(read) - 1, 1), len(trial) - len(read)
    sizes, vectors = (part.flip(-1) for part in torch.linalg.eigh(_left(people.covariance, between, read)))
    sizes, noise, gram = sizes.clamp_min(1e-6).sqrt(), _left(trial, within, read), gram * spare

    def along(count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Turned so that one person's trials vary independently along them, as people do."""
        whitening = (vectors / sizes).T[:count]
        variation, turn = torch.linalg.eigh(whitening @ noise @ whitening.T)
        apart = turn.T @ whitening @ (between - within)
        return (vectors * sizes)[:, :count] @ turn, apart, variation.clamp_min(1e-4)[:, None]

    shown = min(int(min(spare, people.repeats) * 2 / 3), free)
    axes, apart, variation = along(free)
    if shown < 3:
        return between, axes, torch.linalg.inv(gram).expand(free, -1, -1)
    _, _, scale = shrunk_estimates(*along(shown)[1:], gram)
    believed, errors, _ = shrunk_estimates(apart, variation, gram, scale)
    return between + axes @ (believed - apart), axes, errors


def shrunk_estimates(
    estimates: Tensor, variation: Tensor, gram: Tensor, given: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """The posterior of `estimates` [J, K] with precision `gram`, under a prior of `variation` times a scale.

    Unless it is `given`, that scale [K] is estimated. Its own prior is flat, as in James and Stein's J - 2,
    or a few estimates that are small by chance would make it 0.
    """
    prior, count = variation.expand_as(estimates), len(estimates)
    for _ in range(4 * ITERATIONS if given is None else ITERATIONS):
        errors = torch.linalg.inv(gram + (1 / prior).diag_embed())
        means = (errors @ (estimates @ gram)[..., None])[..., 0]
        squares = means**2 + errors.diagonal(dim1=1, dim2=2)
        found = count / (count - 2) * (squares / prior).sum(0) / (variation / prior).sum(0)
        scale = found if given is None else given
        prior = (TAIL * scale * variation + squares) / (TAIL + 1)
    return means, errors, scale


def _swapped(means: Tensor, errors: Tensor, others: Tensor) -> Tensor:
    """The loadings [K, P], with their errors [K, P, P], once a swap must leave the `others` [K, P] still.

    Over all pairs of people the swap loss is a quadratic penalty on those loadings, so no donor need be
    drawn. It gives way as far as they are larger than their errors explain.
    """
    squares, chance = (part[others].mean() for part in (means**2, errors.diagonal(dim1=1, dim2=2)))
    spill = (squares - chance).maximum(chance / others.sum()).nan_to_num() + 1e-6
    system = errors * (others[:, None] & others[..., None]) + spill * torch.eye(means.shape[1])
    moved: Tensor = errors @ torch.linalg.solve(system, (means * others)[..., None])
    return means - moved[..., 0]


def _regression(covariance: Tensor, read: Tensor) -> tuple[Tensor, Tensor]:
    """Slopes [P, K] of the features on what is `read` [K, P] from them, and the covariance of that."""
    gram = read @ covariance @ read.T + 1e-6 * torch.eye(len(read))
    return torch.linalg.solve(gram, read @ covariance).T, gram


def _left(covariance: Tensor, slopes: Tensor, read: Tensor) -> Tensor:
    away = torch.eye(len(covariance)) - slopes @ read
    return away @ covariance @ away.T
