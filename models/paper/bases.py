"""Section 3.2: the expert and novice bases of a context."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from math import ceil

import torch
from torch import Tensor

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
    """Bases are held as deviations in the context's frame, so that one network serves every context."""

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
