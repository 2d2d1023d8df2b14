"""The networks of sections 3.2 and 3.4. B is the batch, and trajectories are deviations in their frame."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from models.paper.bases import CUES, View

HIDDEN = 32
CODE = 16
LEAST_CODE = 4
WINDOWS = 8
"""h_psi and q_theta read a trajectory in this many stretches."""

Decode = Callable[[Tensor], Tensor]
"""Embeddings [B, L] -> trajectories [B, T, D] in one context."""


def _mlp(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, HIDDEN), nn.SiLU(), nn.Linear(HIDDEN, outputs))


class Separate(nn.Linear):
    """A linear layer for each slice, side by side."""

    def __init__(self, inputs: int, outputs: int, slices: int) -> None:
        super().__init__(inputs, outputs * slices)
        self.slices = slices

    def forward(self, input: Tensor) -> Tensor:
        own, weights = input.unflatten(1, (self.slices, -1)), self.weight.unflatten(0, (self.slices, -1))
        return torch.einsum("bki,koi->bko", own, weights).flatten(1) + self.bias


class Decoder(nn.Module):
    """For each slice and element of a trajectory: the slice's own code times a field from the context."""

    cues = CUES

    def __init__(self, channels: int, latent: int, slices: int) -> None:
        super().__init__()
        self.slices, self.width = slices, max(CODE // slices, LEAST_CODE)
        self.code = nn.Sequential(
            Separate(latent // slices, HIDDEN, slices), nn.SiLU(), Separate(HIDDEN, self.width, slices)
        )
        self.context_encoder = _mlp(self.cues * channels, channels * slices * self.width)

    def field(self, view: View) -> Tensor:
        """[K * width, T * D]"""
        encoded: Tensor = self.context_encoder(view.cues[:, : self.cues].flatten(1))
        return encoded.view(-1, self.slices * self.width).T

    def forward(self, view: View) -> Decode:
        raise NotImplementedError


class Blend(Decoder):
    """g_phi and equation 1. It knows a context only by its bases, so it works frozen on a new one.

    Each slice has an alpha of its own at every element, and their odds multiply.
    """

    def __init__(self, channels: int, latent: int, slices: int) -> None:
        super().__init__(channels, latent, slices)
        self.weight_code = _mlp(latent, CODE)
        self.basis_encoder = nn.Sequential(nn.Linear(CUES * channels, CODE), nn.LayerNorm(CODE))

    def forward(self, view: View) -> Decode:
        field = self.field(view)
        expert_keys, novice_keys = self._keys(view.expert, view), self._keys(view.novice, view)

        def decode(z: Tensor) -> Tensor:
            query = self.weight_code(z)
            expert = (query @ expert_keys.T).softmax(-1) @ view.expert.flatten(1)
            novice = (query @ novice_keys.T).softmax(-1) @ view.novice.flatten(1)
            alpha = (self.code(z) @ field).sigmoid()
            return torch.unflatten(torch.lerp(novice, expert, alpha), 1, view.expert.shape[1:])

        return decode

    def _keys(self, bases: Tensor, view: View) -> Tensor:
        """[bases, CODE] Bases differ between contexts, so each is known by how it goes with the cues."""
        agreement = torch.einsum("btd,tcd->bcd", bases * view.gain, view.cues) / len(view.cues)
        keys: Tensor = self.basis_encoder(agreement.flatten(1))
        return torch.div(keys, CODE**0.5)


class Direct(Decoder):
    """The ablation without bases: it draws the trajectory itself, from the mean trial and its slope."""

    cues = 2

    def forward(self, view: View) -> Decode:
        field = self.field(view)
        size = view.gain.reciprocal().nan_to_num(posinf=0)
        return lambda z: (self.code(z) @ field).unflatten(1, view.expert.shape[1:]) * size


class Critics(nn.Module):
    """h_psi, which reads metrics off a trajectory, and q_theta, which reads the embedding back."""

    def __init__(self, channels: int, latent: int, metrics: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(CUES * channels, HIDDEN, batch_first=True)
        self.metrics = nn.Linear(HIDDEN, metrics)
        self.embedding = _mlp(CUES * channels, latent)

    @staticmethod
    def pooled(trajectories: Tensor, view: View) -> Tensor:
        """[B, WINDOWS, CUES * D] Plain means would cancel: a left turn's steering against a right turn's."""
        stretches = trajectories.unflatten(1, (WINDOWS, -1))
        cues = (view.cues * view.gain).unflatten(0, (WINDOWS, -1))
        return torch.einsum("bwtd,wtcd->bwcd", stretches, cues).flatten(2).div(stretches.shape[2])

    def h_psi(self, pooled: Tensor) -> Tensor:
        metrics: Tensor = self.metrics(self.lstm(pooled)[0].mean(1))
        return metrics

    def q_theta(self, pooled: Tensor) -> Tensor:
        """The mean of a Gaussian of fixed width, so that -log q_theta is a squared error."""
        embedding: Tensor = self.embedding(pooled.mean(1))
        return embedding
