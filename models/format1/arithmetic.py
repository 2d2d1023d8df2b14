"""Statistics that pass over NaN, and the power transform of Yeo and Johnson."""

import torch
from torch import Tensor

from models.recipe import State


def under(state: State, prefix: str) -> State:
    return {name.removeprefix(prefix): value for name, value in state.items() if name.startswith(prefix)}


def weighted_mean(values: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Along the first dimension, with the weight behind each element."""
    seen = (~values.isnan()).to(values.dtype) * weights.to(values.dtype).view(-1, *[1] * (values.ndim - 1))
    counts = seen.sum(0).double()
    return (seen * values).nansum(0) / counts, counts


def median(values: Tensor) -> Tensor:
    """Along the first dimension. Of two middle values, the one that is nearer 0."""
    low, high = torch.stack([values, -values]).nanmedian(1).values
    return torch.zeros_like(low).clamp(low, -high)


def smooth(values: Tensor, width: float) -> Tensor:
    """A Gaussian average along the grid of [..., T, D]."""
    points = torch.arange(values.shape[-2], dtype=torch.float64)
    kernel = torch.exp(-0.5 * ((points[:, None] - points) / width).clamp(-8, 8) ** 2)
    missing = values.isnan()
    return (kernel @ values.nan_to_num() / (kernel @ (~missing).double())).masked_fill(missing, torch.nan)


def transform(values: Tensor, power: Tensor) -> Tensor:
    power = torch.where(values >= 0, power, 2 - power)
    return values.sign() * ((values.abs() + 1) ** power - 1) / power


def invert(values: Tensor, power: Tensor) -> Tensor:
    power = torch.where(values >= 0, power, 2 - power)
    return values.sign() * ((values.abs() * power + 1) ** (1 / power) - 1)
