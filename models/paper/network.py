"""The paper's network and its training: bases (section 3.2), networks (section 3.4) and algorithm 1.

`learn` trains a decoder, which draws a trajectory from an embedding, together with an embedding for each
period of the cohort. `model.py` turns them into a model that can answer requests. The neural baselines reuse
the decoder and the stopping rule.

In tensor shapes, B is the batch. In the shapes of bases, M and K count the expert and novice bases, as in the
paper. Trajectories here are deviations from the context's mean trial, in each channel's standard deviations.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import accumulate, repeat
from math import ceil
from typing import Any

import torch
from torch import Tensor, nn

from models.cohort import Cohort, Frame, Trials, period_means, spread, standard_metrics

EXPERT_BASES = 4
NOVICE_COMPONENTS = 4
NOVICE_SHARE = 0.5
MOST_NOVICE_TRIALS = 1000
COMPONENT_REACH = 2.5
"""Each principal component gives two novice bases, this many standard deviations either side of the mean."""
CUES = 5
"""The number of features that describe each channel of a context at each point. `ContextView` lists them."""


@dataclass(frozen=True)
class BasisTrajectories:
    """The trajectories that the network blends in one context: the expert's and the novices'.

    The expert bases are the best performer's last trials. The novice bases are the mean of the weaker half
    and its principal variations. All are scaled deviations from the context's mean trial, so that one network
    serves every context.
    """

    mean: Tensor  # [T, D]
    scale: Tensor  # [D]
    expert: Tensor  # [M, T, D]
    novice: Tensor  # [K, T, D], the first being the novices' mean
    variation: Tensor  # [D], the standard deviation of the trials' scaled deviations
    metric_mean: Tensor  # [metrics]
    metric_spread: Tensor  # [metrics]

    @classmethod
    def of(cls, trials: Trials) -> "BasisTrajectories":
        frame = Frame.of(trials)
        deviations = frame.deviations(trials.trajectories)
        owners, period = trials.period.unique(return_inverse=True)
        metrics, _ = period_means(trials.metrics, period, len(owners))
        best_first = metrics[:, -1].nan_to_num(-torch.inf).argsort(descending=True, stable=True)
        # A basis cannot have missing values, so a gap in a trial is filled with the context's mean.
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

    def double(self) -> "BasisTrajectories":
        return BasisTrajectories(*(getattr(self, part.name).double() for part in fields(self)))

    @property
    def frame(self) -> Frame:
        return Frame(self.mean, self.scale)

    @cached_property
    def view(self) -> "ContextView":
        """The network's inputs for this context, which are computed from the bases alone."""
        shape, expert, novice = self.frame.shape(), self.expert.mean(0), self.novice[0]
        slope = shape.diff(dim=0, prepend=shape[:1])
        about_bases = torch.stack([expert, novice, (self.novice - novice).std(0)], 1) / self.variation
        cues = torch.cat([shape[:, None], (slope / spread(slope))[:, None], about_bases], 1)
        # A missing channel is set to 0, so that it adds nothing to a network's first layer.
        cues, gain = cues.nan_to_num().asinh(), (1 / self.variation).nan_to_num()
        bases = torch.cat([self.expert, self.novice])
        descriptions = torch.einsum("btd,tcd->bcd", bases * gain, cues).flatten(1) / len(cues)
        return ContextView(cues, self.expert, self.novice, gain, descriptions)


@dataclass(frozen=True)
class ContextView:
    """The network's inputs for one context. Points are encoded separately, so training can sample them."""

    cues: Tensor  # [T, CUES, D]: the mean trial, its slope, the expert, the novices' mean and their spread
    expert: Tensor  # [M, T, D]
    novice: Tensor  # [K, T, D]
    gain: Tensor  # [D], the factor that scales deviations to about 1, or 0 for a missing channel
    descriptions: Tensor  # [M + K, CUES * D], the mean product of each basis with each cue

    def to(self, device: str) -> "ContextView":
        return ContextView(*(tensor.to(device) for tensor in vars(self).values()))

    def at(self, points: Tensor) -> "ContextView":
        """Return a copy of these network inputs that holds only the given points of the context's grid.

        Training uses this to run the network on a random sample of the points at each step.
        """
        expert, novice = (bases.index_select(1, points) for bases in (self.expert, self.novice))
        return replace(self, cues=self.cues.index_select(0, points), expert=expert, novice=novice)


def _principal_bases(novices: Tensor) -> Tensor:
    """Return the novices' mean trial, and that mean moved each way along each principal component."""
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
"""The number of equal stretches over which a trajectory is averaged before h_psi and q_theta read it."""

Decode = Callable[[Tensor], Tensor]
"""A function from embeddings [B, L] to their trajectories [B, T, D] in one context."""


def _mlp(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, HIDDEN), nn.SiLU(), nn.Linear(HIDDEN, outputs))


class SlicewiseLinear(nn.Linear):
    """A separate linear layer for each slice of its input, so that no slice affects another's output."""

    def __init__(self, inputs: int, outputs: int, slices: int) -> None:
        super().__init__(inputs, outputs * slices)
        self.slices = slices

    def forward(self, input: Tensor) -> Tensor:
        own, weights = input.unflatten(1, (self.slices, -1)), self.weight.unflatten(0, (self.slices, -1))
        return torch.einsum("bki,koi->bko", own, weights).flatten(1) + self.bias


class Decoder(nn.Module):
    """The base class of the networks that generate a trajectory from an embedding.

    Each slice of the embedding is encoded as a short vector (its code), and the context as a weight for each
    code coordinate at each point and channel (the field). Their product is the slices' effect there. Calling
    a decoder on a context returns a `Decode` function.
    """

    cues = CUES

    def __init__(self, channels: int, latent: int, slices: int) -> None:
        super().__init__()
        self.slices, self.width = slices, max(CODE // slices, LEAST_CODE)
        self.code = nn.Sequential(
            SlicewiseLinear(latent // slices, HIDDEN, slices),
            nn.SiLU(),
            SlicewiseLinear(HIDDEN, self.width, slices),
        )
        self.context_encoder = _mlp(self.cues * channels, channels * slices * self.width)

    def field(self, view: ContextView) -> Tensor:
        """Return the effect of each coordinate of the slices' codes on each element [K * width, T * D]."""
        encoded: Tensor = self.context_encoder(view.cues[:, : self.cues].flatten(1))
        return encoded.view(-1, self.slices * self.width).T

    def forward(self, view: ContextView) -> Decode:
        raise NotImplementedError


class BlendDecoder(Decoder):
    """The paper's decoder, g_phi and equation 1: it blends expert and novice bases by a weight alpha.

    Each slice adds its own term to the log odds of alpha at every point and channel. The decoder knows a
    context only through its bases, so it works in a new context without retraining.
    """

    def __init__(self, channels: int, latent: int, slices: int) -> None:
        super().__init__(channels, latent, slices)
        self.weight_code = _mlp(latent, CODE)
        self.basis_encoder = nn.Sequential(nn.Linear(CUES * channels, CODE), nn.LayerNorm(CODE))

    def forward(self, view: ContextView) -> Decode:
        field = self.field(view)
        keys = self.basis_encoder(view.descriptions).T / CODE**0.5

        def decode(z: Tensor) -> Tensor:
            to_expert, to_novice = (self.weight_code(z) @ keys).split([len(view.expert), len(view.novice)], 1)
            expert = to_expert.softmax(-1) @ view.expert.flatten(1)
            novice = to_novice.softmax(-1) @ view.novice.flatten(1)
            alpha = (self.code(z) @ field).sigmoid()
            return torch.unflatten(torch.lerp(novice, expert, alpha), 1, view.expert.shape[1:])

        return decode


class DirectDecoder(Decoder):
    """The ablation without bases, which outputs the deviation from the context's mean trial directly."""

    cues = 2

    def forward(self, view: ContextView) -> Decode:
        field = self.field(view)
        size = view.gain.reciprocal().nan_to_num(posinf=0)
        return lambda z: (self.code(z) @ field).unflatten(1, view.expert.shape[1:]) * size


class Critics(nn.Module):
    """The networks that only training uses: h_psi predicts metrics, and q_theta recovers the embedding."""

    def __init__(self, channels: int, latent: int, metrics: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(CUES * channels, HIDDEN, batch_first=True)
        self.metrics = nn.Linear(HIDDEN, metrics)
        self.embedding = _mlp(CUES * channels, latent)

    @staticmethod
    def pooled(trajectories: Tensor, view: ContextView) -> Tensor:
        """Summarise trajectories [B, T, D] as the input [B, WINDOWS, CUES * D] of `h_psi` and `q_theta`.

        Each trajectory is multiplied by each of the context's cues, and averaged over each of WINDOWS
        stretches. A plain mean would lose the signal, because steering in a left turn cancels that in a right
        turn.
        """
        stretches = trajectories.unflatten(1, (WINDOWS, -1))
        cues = (view.cues * view.gain).unflatten(0, (WINDOWS, -1))
        return torch.einsum("bwtd,wtcd->bwcd", stretches, cues).flatten(2).div(stretches.shape[2])

    def h_psi(self, pooled: Tensor) -> Tensor:
        """Return the standardised metrics [B, M] that the pooled trajectories imply."""
        metrics: Tensor = self.metrics(self.lstm(pooled)[0].mean(1))
        return metrics

    def q_theta(self, pooled: Tensor) -> Tensor:
        """Return the embeddings [B, L] predicted from pooled trajectories, for the mutual-information loss.

        Each is the mean of a Gaussian of fixed variance.
        """
        embedding: Tensor = self.embedding(pooled.mean(1))
        return embedding


STEPS_A_PERIOD, SHORTEST_ROUND, LONGEST_ROUND = 3, 40, 200
LEAST_IMPROVEMENT = 0.01
"""A round of steps is a plateau unless its mean loss beats the best round's by at least this share."""
PLATEAUS, SLOWING = 4, 0.4
MOST_STEPS = 20_000


def minimise(
    loss: Callable[[], Tensor],
    optimiser: torch.optim.Optimizer,
    periods: int,
    progress: Callable[[float], None] = lambda _: None,
) -> None:
    """Take optimiser steps on `loss` until it stops improving.

    Steps are grouped into rounds, which are longer for a cohort of more `periods`. The learning rate falls
    after each round that is a plateau, and the fourth plateau ends the training.
    """
    length = min(max(STEPS_A_PERIOD * periods, SHORTEST_ROUND), LONGEST_ROUND)
    best, total, plateaus = torch.inf, 0.0, 0
    for step in range(1, MOST_STEPS + 1):
        optimiser.zero_grad()
        value = loss()
        value.backward()
        optimiser.step()
        total += value.item()
        if step % length == 0:
            if not total < (1 - LEAST_IMPROVEMENT) * best:
                plateaus += 1
                for group in optimiser.param_groups:
                    group["lr"] *= SLOWING
            best, total = min(best, total), 0.0
        progress(1 - (1 - plateaus / PLATEAUS) * (1 - step / MOST_STEPS))
        if plateaus == PLATEAUS:
            break


SLICE_WIDTH = 2
BATCH = 32
POINTS = 12 * WINDOWS
"""The number of points, spread along the trajectory, on which each training step computes its loss."""
LEARNING_RATE = 0.01
EMBEDDING_LEARNING_RATE = 0.05
INITIAL_SPREAD = 0.1
LAMBDA_TRAJECTORY, LAMBDA_METRIC, LAMBDA_MI = 1.0, 0.3, 0.03


@dataclass(frozen=True)
class TrainingExamples:
    """The mean trial of each of the R periods that have trials in one context.

    The squared error on a period's trials differs from the weighted error on their mean only by a constant.
    """

    view: ContextView
    period: Tensor  # [R]
    trajectories: Tensor  # [R, T, D]
    weights: Tensor  # [R, T, D], 0 where nothing was seen

    @classmethod
    def of(cls, cohort: Cohort, key: int, bases: BasisTrajectories, device: str) -> "TrainingExamples":
        trials = cohort.contexts[key]
        owners, period = trials.period.unique(return_inverse=True)
        means, counts = period_means(bases.frame.deviations(trials.trajectories), period, len(owners))
        means = means.nan_to_num()
        # Scaled so that predicting the context's mean has a loss of 1, and the lambdas suit any data.
        weights = counts / (counts * means.square()).mean()
        return cls(
            bases.view.to(device), *(t.to(device) for t in (owners, means, weights.nan_to_num(posinf=0)))
        )


def learn(
    decoder: Decoder,
    cohort: Cohort,
    bases: dict[int, BasisTrajectories],
    swap_share: float,
    device: str,
    progress: Callable[[float], None],
) -> Tensor:
    """Train `decoder` in place by the paper's algorithm 1, and return the periods' embeddings [U, L].

    `swap_share` is the share of steps that are counterfactual swaps, which the paper writes as 1 - p. The
    comments give the algorithm's line numbers.
    """
    contexts = [TrainingExamples.of(cohort, key, own, device) for key, own in bases.items()]
    sizes = torch.tensor([float(len(examples.period)) for examples in contexts])
    metrics = standard_metrics(cohort, cohort).float()
    metrics[:, -1] = torch.nan  # The paper supervises the subskills' metrics, never performance.
    measured = (cohort.shows & metrics.isfinite().any(0)).any(1).nonzero()[:, 0]
    metrics, shows = metrics.to(device), cohort.shows.to(device)
    slice_of = torch.arange(len(shows), device=device).repeat_interleave(SLICE_WIDTH)

    z = nn.Parameter(INITIAL_SPREAD * torch.randn(cohort.periods, len(slice_of)).to(device))  # Line 1
    critics = Critics(len(contexts[0].view.gain), len(slice_of), metrics.shape[1]).to(device)
    networks = [*decoder.parameters(), *critics.parameters()]
    groups: list[dict[str, Any]] = [{"params": networks}, {"params": [z], "lr": EMBEDDING_LEARNING_RATE}]
    optimiser = torch.optim.Adam(groups, LEARNING_RATE, fused=True)
    swaps = accumulate(repeat(swap_share))

    def loss() -> Tensor:
        examples = contexts[int(sizes.multinomial(1))]  # Line 3
        rows = torch.randperm(len(examples.period))[:BATCH].to(device)
        points = sample_points(len(examples.view.cues)).to(device)
        view, people = examples.view.at(points), examples.period[rows]
        decode, own = decoder(view), z.index_select(0, people)
        # Swap steps come at even intervals, not at random, so that rounds' mean losses are comparable.
        if len(measured) and next(swaps) % 1 < swap_share:  # Lines 7 to 10
            swapped = measured[torch.randint(len(measured), people.shape)].to(device)
            donors = torch.randperm(cohort.periods)[torch.arange(len(people)) % cohort.periods].to(device)
            mixed = torch.where(slice_of == swapped[:, None], z.index_select(0, donors), own)
            targets = metrics[donors].where(shows[swapped], torch.nan)
            return LAMBDA_METRIC * masked_error(critics.h_psi(critics.pooled(decode(mixed), view)), targets)
        predicted = decode(own)  # Lines 4 to 6, and equation 2
        pooled = critics.pooled(predicted, view)
        seen, weights = (
            part.index_select(0, rows).index_select(1, points)
            for part in (examples.trajectories, examples.weights)
        )
        trajectory: Tensor = (weights * (predicted - seen).square()).mean()
        return (
            LAMBDA_TRAJECTORY * trajectory
            + LAMBDA_METRIC * masked_error(critics.h_psi(pooled), metrics[people])
            + LAMBDA_MI * (critics.q_theta(pooled) - own).square().mean()
        )

    minimise(loss, optimiser, cohort.periods, progress)  # Line 12
    return z.detach()


def sample_points(length: int) -> Tensor:
    """Return the indices of POINTS random points, one from each equal stretch of a grid of this length."""
    return ((torch.arange(POINTS) + torch.rand(POINTS)) * length / POINTS).long().clamp(max=length - 1)


def masked_error(predicted: Tensor, targets: Tensor) -> Tensor:
    """Return the mean squared error over the targets that are not NaN."""
    seen = targets.isfinite()
    return (predicted - targets).where(seen, 0).square().sum() / seen.sum().clamp(min=1)
