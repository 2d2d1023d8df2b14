"""Means, smoothing and regression that pass over NaN."""

from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

TINY = 1e-12
ITERATIONS = 8
"""Of MacKay's updates, by which the evidence sets a regression's prior variances."""
MAD = 1.4826
"""Standard deviations of a normal distribution in its median absolute deviation."""


def average(values: Tensor, weights: Tensor) -> Tensor:
    """Return the weighted mean over the first dimension, or NaN where nothing was seen."""
    flat, weights = values.reshape(len(values), -1), weights.to(values.dtype)
    return (weights @ flat.nan_to_num() / (weights @ (~flat.isnan()).to(flat.dtype))).view(values.shape[1:])


def group_means(values: Tensor, group: Tensor, groups: int, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Return each group's weighted mean along the first dimension, and the weight behind each element."""
    seen = ~values.isnan() * weights.to(values.dtype).view(-1, *[1] * (values.ndim - 1))
    zeros = values.new_zeros(groups, *values.shape[1:])
    counts = zeros.index_add(0, group, seen)
    return zeros.index_add_(0, group, values.nan_to_num().mul_(seen)) / counts, counts


def winsorised(values: Tensor, reach: float = 5.0) -> Tensor:
    """Clip each column to about `reach` robust standard deviations from its median."""
    median = values.nanmedian(0).values
    distance = (values - median).abs()
    # The mean distance suits a skewed column, or one that is mostly a single value.
    most = reach**2 * distance.nanquantile(0.75, dim=0, interpolation="lower")
    limit = reach * 1.25 * distance.minimum(most.where(most > 0, torch.inf)).nanmean(0)
    return values.clamp(median - limit, median + limit)


def smooth(values: Tensor, width: float) -> Tensor:
    """Return a Gaussian average along the grid of [..., T, D], `width` steps wide."""
    kernel, missing = _kernel(values.shape[-2], width, values.device), values.isnan()
    rows = values.float().mT  # in single precision, because reading the kernel takes most of the time
    if not missing.any():
        return (rows @ kernel).mT.to(values.dtype)
    sums, cover = torch.stack([rows.nan_to_num(), (~missing).float().mT]) @ kernel
    smoothed: Tensor = (sums / cover).mT.to(values.dtype).masked_fill(missing, torch.nan)
    return smoothed


@lru_cache(maxsize=32)
def _kernel(count: int, width: float, device: torch.device) -> Tensor:
    points = torch.arange(count, dtype=torch.float32, device=device)
    bell = torch.exp(-0.5 * ((points[:, None] - points) / width).clamp(-8, 8) ** 2)
    return bell / bell.sum(0)


def positive(covariance: Tensor, floor: float) -> Tensor:
    """Return the nearest matrix with no eigenvalue under `floor`, as pairwise moments may have one."""
    values, vectors = torch.linalg.eigh(covariance)
    repaired: Tensor = vectors * values.clamp_min(floor) @ vectors.T
    return repaired


@dataclass(frozen=True)
class BayesianFit:
    weights: Tensor  # [C]
    held_out: Tensor  # each row's prediction with itself left out
    residual: float  # variance
    error: float  # the variance that error in the weights adds to a prediction


def regress(inputs: Tensor, target: Tensor, rows: Tensor, kinds: Tensor, scales: Tensor) -> BayesianFit:
    """Bayesian regression, with one prior variance for each kind of input [C]. `rows` are weights.

    `scales` [C] are the prior standard deviations that the evidence starts from. They count as one weight.
    """
    rows = rows * ~target.isnan()
    centred = (inputs - average(inputs, rows)).nan_to_num()
    target = (target - average(target, rows)).nan_to_num()
    gram, moment = centred.T @ (rows[:, None] * centred), centred.T @ (rows * target)
    same, guess = (kinds == kinds[:, None]).double(), rows @ target**2 / rows.sum() / 2 + TINY
    variances, noise = scales**2, guess
    for _ in range(2 * ITERATIONS):
        covariance = torch.linalg.inv(gram / noise + (1 / variances).diag())
        weights = covariance @ moment / noise
        used = 1 - covariance.diagonal() / variances
        variances = (same @ weights**2 + scales**2) / (same @ used + 1)
        errors = target - centred @ weights
        noise = (rows @ errors**2 + guess) / ((rows.sum() - 1 - used.sum()).clamp_min(0) + 1)
    leverage = ((centred @ covariance) * centred).sum(1)
    held_out = target - errors / (1 - (rows * leverage / noise).clamp_max(0.9))
    return BayesianFit(weights, held_out, float(noise), float(leverage.mean()))


@dataclass(frozen=True)
class Moments:
    """The sums that regress each channel's T values on that channel's C covariates."""

    gram: Tensor  # [D, C, C]
    products: Tensor  # [D, C, T]
    squares: Tensor  # [D]
    rows: Tensor  # [D], degrees of freedom

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))

    def solve(self, expected: Tensor) -> Tensor:
        """Slopes [D, C, T], shrunk toward `expected` as far as the evidence asks, covariate by covariate.

        So a subskill that does nothing to a channel gets no slope there, and three people move little.
        """
        products = self.products - self.gram @ expected
        squares = self.squares - (expected * (self.products + products)).sum((1, 2))
        outer, rows = products @ products.mT, self.rows[:, None]
        # With few rows for each covariate the evidence cannot tell slopes from noise, so some is fixed.
        least = 2 * self.gram.shape[1] / (rows + 1)
        ridge = least.expand(-1, self.gram.shape[1]).clamp_min(1)
        for _ in range(ITERATIONS):
            inverse = torch.linalg.inv(self.gram + ridge.diag_embed())
            sizes = ((inverse @ outer) * inverse).sum(2)
            left = squares[:, None] - ((inverse * outer).sum(2) + ridge * sizes).sum(1, keepdim=True)
            used = (1 - inverse.diagonal(dim1=1, dim2=2) * ridge).clamp_min(TINY)
            noise = left.clamp_min(0) / (rows - used.sum(1, keepdim=True)).clamp_min(1)
            ridge = (noise * used / sizes.clamp_min(TINY**2)).clamp_max(1e6).maximum(least)
        slopes: Tensor = expected + torch.linalg.solve(self.gram + ridge.diag_embed(), products)
        return slopes
