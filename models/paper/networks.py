"""The paper's bases (section 3.2) and networks (section 3.4).

B is the batch, and trajectories are deviations in their context's frame.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from math import ceil

import torch
from torch import Tensor, nn

from models.cohort import Trials
from models.summary import Frame, period_means, spread

EXPERT_BASES = 4
NOVICE_COMPONENTS = 4
NOVICE_SHARE = 0.5
MOST_NOVICE_TRIALS = 1000
COMPONENT_REACH = 2.5
"""A principal component is a direction, not a trial. Its bases lie this many standard deviations either side
of the novices' mean."""
CUES = 5
"""How many features of each channel the context encoder reads."""


@dataclass(frozen=True)
class Bases:
    """One context's example trajectories, which the paper's networks build on: the best performer's trials,
    and the novices' mean and main variations.

    They are held as scaled deviations from the context's mean, so that one network serves every context.
    """

    mean: Tensor  # [T, D]
    scale: Tensor  # [D]
    expert: Tensor  # [M, T, D]
    novice: Tensor  # [K, T, D], the first being the novices' mean
    variation: Tensor  # [D], how far trials lie from the mean
    metric_mean: Tensor  # [metrics]
    metric_spread: Tensor  # [metrics]

    @classmethod
    def of(cls, trials: Trials) -> "Bases":
        frame = Frame.of(trials)
        deviations = frame.deviations(trials.trajectories)
        owners, period = trials.period.unique(return_inverse=True)
        metrics, _ = period_means(trials.metrics, period, len(owners))
        best_first = metrics[:, -1].nan_to_num(-torch.inf).argsort(descending=True, stable=True)
        # A basis must be whole, so it follows the context's mean across a gap in its trial.
        whole = deviations.nan_to_num()
        expert = whole[period == best_first[0]][-EXPERT_BASES:]
        novices = whole[torch.isin(period, best_first[int(len(owners) * (1 - NOVICE_SHARE)) :])]
        return cls(
            frame.mean,
            frame.scale,
            expert[torch.arange(EXPERT_BASES) % len(expert)],
            _principal_bases(novices[:: ceil(len(novices) / MOST_NOVICE_TRIALS)]),
            spread(deviations.flatten(0, 1)),
            metrics.nanmean(0),
            spread(metrics),
        )

    def double(self) -> "Bases":
        return Bases(*(getattr(self, part.name).double() for part in fields(self)))

    @property
    def frame(self) -> Frame:
        return Frame(self.mean, self.scale)

    @cached_property
    def view(self) -> "View":
        shape, expert, novice = self.frame.shape(), self.expert.mean(0), self.novice[0]
        slope = shape.diff(dim=0, prepend=shape[:1])
        about_bases = torch.stack([expert, novice, (self.novice - novice).std(0)], 1) / self.variation
        cues = torch.cat([shape[:, None], (slope / spread(slope))[:, None], about_bases], 1)
        # An absent channel adds nothing to a network's first layer, which is what masking an input means.
        return View(cues.nan_to_num().asinh(), self.expert, self.novice, (1 / self.variation).nan_to_num())


@dataclass(frozen=True)
class View:
    """A context as the networks read it. Each point stands alone, so training may use only some."""

    cues: Tensor  # [T, CUES, D]: the mean trial, its slope, the expert, the novices' mean and their spread
    expert: Tensor  # [M, T, D]
    novice: Tensor  # [K, T, D]
    gain: Tensor  # [D], brings deviations to about 1; 0 for an absent channel

    def to(self, device: str) -> "View":
        return View(*(tensor.to(device) for tensor in vars(self).values()))

    def at(self, points: Tensor) -> "View":
        return replace(
            self, cues=self.cues[points], expert=self.expert[:, points], novice=self.novice[:, points]
        )


def _principal_bases(novices: Tensor) -> Tensor:
    mean = novices.mean(0)
    centred = (novices - mean).flatten(1)
    _, mixtures = torch.linalg.eigh(centred @ centred.T)
    components = mixtures.T.flip(0)[:NOVICE_COMPONENTS] @ centred / len(novices) ** 0.5
    reach = COMPONENT_REACH * components[torch.arange(NOVICE_COMPONENTS) % len(components)]
    return mean + torch.cat([torch.zeros_like(reach[:1]), reach, -reach]).reshape(-1, *mean.shape)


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
