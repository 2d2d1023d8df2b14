"""The context encoder: tells from a context's mean trial how a trait is likely to show there.

It describes each point of the grid by what goes on around it, such as braking or turning in. Whatever was
learned about such points in other contexts then carries over to one that few people have tried.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from models.sail.statistics import TINY, smooth

HIDDEN = 160
WIDTHS = (1.0, 3.0, 8.0)
"""Of the neighbourhoods that describe a point, in steps of the grid."""
RIDGE = 0.1


@dataclass(frozen=True)
class Encoding:
    points: Tensor  # [T, F]
    amplitude: Tensor  # [D], of each channel in this context: effects carry over as shares of it

    def encode(self, values: Tensor) -> Tensor:
        """[D, C, T] -> [D, C, F], with as much energy as the encoder can express."""
        return (values / self.amplitude[:, None, None]).float().matmul(self.points).double()

    def decode(self, output: Tensor) -> Tensor:
        """[D, C, F] -> [D, C, T]"""
        return (output.float() @ self.points.T).double() * len(self.points) * self.amplitude[:, None, None]


@dataclass(frozen=True)
class Encoder:
    layer: Tensor  # random, and never trained
    whitening: Tensor  # [F, F]

    @staticmethod
    def learn(trials: Iterable[tuple[Tensor, Tensor, float]], channels: int, seed: int) -> "Encoder":
        """From each context's mean trial, the variance about it [D], and its weight."""
        inputs, generator = 2 * len(WIDTHS) * channels, torch.Generator().manual_seed(seed)
        layer = torch.randn(inputs + 1, HIDDEN, generator=generator, dtype=torch.float64, device="cpu")
        layer = (layer / inputs**0.5).to(torch.get_default_device())
        gram, total = torch.zeros(()), 0.0
        for mean, scatter, weight in trials:
            points, _ = _describe(mean, scatter, layer)
            gram, total = gram + weight * points.T @ points / len(points), total + weight
        values, vectors = torch.linalg.eigh(gram / total)
        return Encoder(layer, vectors * (values + RIDGE).rsqrt() @ vectors.T)

    def __call__(self, mean: Tensor, scatter: Tensor) -> Encoding:
        points, amplitude = _describe(mean, scatter, self.layer)
        # Sums over points become means, so that grids of any length weigh alike.
        return Encoding((points @ self.whitening / len(points)).float(), amplitude)


def _describe(mean: Tensor, scatter: Tensor, layer: Tensor) -> tuple[Tensor, Tensor]:
    level = mean.nanmean(0)
    amplitude = ((mean - level).square().nanmean(0) + scatter + (level / 100) ** 2).nan_to_num().sqrt()
    amplitude, views = amplitude.clamp_min(TINY), []
    for width in WIDTHS:
        view = smooth((mean - level) / amplitude, width).nan_to_num()
        views += [view, 2 * width * torch.gradient(view, dim=0)[0]]
    inputs = torch.cat([*views, torch.ones_like(mean[:, :1])], dim=1)
    return torch.cat([inputs / 2, (inputs @ layer).relu()], dim=1), amplitude
