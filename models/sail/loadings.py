"""What each slice does to the features: section 3.3's swaps, and what keeps habits out of the bases.

In any cohort some habit goes with some subskill by chance, and plain regression credits the subskill with it.
"""

import torch
from torch import Tensor

from models.sail.statistics import ITERATIONS
from models.sail.variance import Variance, foretold, shrunk

SWAP = 0.35
"""How far a swap is expected to move another subskill's metrics, for each standard deviation swapped."""
TAIL = 8.0
"""Degrees of freedom of the Student prior on how far loadings lie from those of form."""


def learn_loadings(
    covariance: Tensor, people: Tensor, variance: Variance, weights: Tensor, visible: Tensor, own: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The loadings [P, K], the covariance [K, K] of their error for performance, and that of the habits left.

    `covariance` is that of `people`'s features, from which `weights` [K, P] read the slices.
    """
    read, loadings, identity = weights[visible], torch.zeros_like(weights.T), torch.eye(len(covariance))
    means, errors, precision = near_form(covariance, people, variance.trial, read)
    deviations = torch.zeros(len(weights), dtype=torch.float64)
    for mean, error, k in zip(means.T, errors, visible.nonzero()[:, 0].tolist(), strict=True):
        loadings[:, k], deviations[k] = with_swaps(mean, error, own.any(0) & ~own[k]), error[0, 0].sqrt()
    habits = shrunk(_left(covariance, loadings, weights), people.expand(len(identity))) + identity / 1000
    # Form may mislead about performance, by as much as the people alone are unable to show.
    errors = deviations[visible] ** 2 / precision.diagonal() + habits[0, 0] / people / 2
    scaled = torch.eye(len(weights), dtype=torch.float64)[visible] * errors.sqrt()[:, None]
    return loadings, scaled.T @ precision @ scaled, foretold(habits, variance.forecast)


def near_form(
    covariance: Tensor, people: Tensor, trial: Tensor, read: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The posterior of the loadings: means [P, K], covariances [K, P, P], and the precision of the slices.

    A subskill is a little better on one trial and worse on the next, while a habit stays put. So the prior is
    the regression between one person's trials, give or take the ways in which those trials vary.
    """
    (plain, precision), (form, _) = _regression(covariance, read), _regression(trial, read)
    # Axes, apart from the slices, along which people differ by 1 and one person's trials vary independently.
    free = torch.linalg.svd(read).Vh[len(read) :]
    root = torch.linalg.cholesky(free @ _left(covariance, plain, read) @ free.T + 1e-6 * torch.eye(len(free)))
    whitening = torch.linalg.solve(root, free)
    variation, turn = torch.linalg.eigh(whitening @ _left(trial, form, read) @ whitening.T)
    axes, variation = free.T @ root @ turn, variation.clamp_min(1e-4)[:, None]

    apart = turn.T @ whitening @ (plain - form)
    sampling = precision.diagonal() / (people - len(read) - 1).clamp_min(1)
    prior = variation.expand_as(apart)
    for _ in range(4 * ITERATIONS):
        kept = prior / (prior + sampling)
        squares = (kept * apart) ** 2 + kept * sampling
        scale = (squares / prior).sum(0) / (variation / prior).sum(0)
        prior = (TAIL * scale * variation + squares) / (TAIL + 1)
    return form + axes @ (kept * apart), axes * (kept * sampling).T[:, None] @ axes.T, precision


def with_swaps(mean: Tensor, error: Tensor, others: Tensor) -> Tensor:
    """One slice's loadings [P], once swapping it must leave the `others` [P] where they were.

    Over all pairs of people the swap loss is a quadratic penalty on those loadings, so no donor need be
    drawn.
    """
    system = error[others][:, others] + SWAP**2 * torch.eye(int(others.sum()))
    moved: Tensor = error[:, others] @ torch.linalg.solve(system, mean[others])
    return mean - moved


def _regression(covariance: Tensor, read: Tensor) -> tuple[Tensor, Tensor]:
    """Slopes [P, K] of the features on what is `read` [K, P] from them, and the precision of that."""
    precision = torch.linalg.inv(read @ covariance @ read.T + 1e-6 * torch.eye(len(read)))
    return covariance @ read.T @ precision, precision


def _left(covariance: Tensor, slopes: Tensor, read: Tensor) -> Tensor:
    away = torch.eye(len(covariance)) - slopes @ read
    return away @ covariance @ away.T
