"""Algorithm 1."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate, repeat
from typing import Any

import torch
from torch import Tensor, nn

from models.cohort import Cohort
from models.paper.bases import Bases, View
from models.paper.networks import WINDOWS, Critics, Decoder
from models.paper.plateau import minimise
from models.summary import period_means, standard_metrics

SLICE_WIDTH = 2
BATCH = 32
POINTS = 12 * WINDOWS
"""Each step looks at this many points, spread along the trajectory."""
LEARNING_RATE = 0.01
EMBEDDING_LEARNING_RATE = 0.05
INITIAL_SPREAD = 0.1
LAMBDA_TRAJECTORY, LAMBDA_METRIC, LAMBDA_MI = 1.0, 0.3, 0.03


@dataclass(frozen=True)
class Examples:
    """The R periods with trials in one context. Squared error on trials is squared error on their mean."""

    view: View
    period: Tensor  # [R]
    trajectories: Tensor  # [R, T, D]
    weights: Tensor  # [R, T, D], 0 where nothing was seen

    @classmethod
    def of(cls, cohort: Cohort, key: int, bases: Bases, device: str) -> "Examples":
        trials = cohort.contexts[key]
        owners, period = trials.period.unique(return_inverse=True)
        means, counts = period_means(bases.frame.deviations(trials.trajectories), period, len(owners))
        means = means.nan_to_num()
        # Predicting the context's mean scores 1, whatever the data, so that one set of lambdas serves.
        weights = counts / (counts * means.square()).mean()
        return cls(
            bases.view.to(device), *(t.to(device) for t in (owners, means, weights.nan_to_num(posinf=0)))
        )


def learn(
    decoder: Decoder,
    cohort: Cohort,
    bases: dict[int, Bases],
    swap_share: float,
    device: str,
    progress: Callable[[float], None],
) -> Tensor:
    """Trains `decoder` in place, and returns the embeddings [U, L]. `swap_share` is the paper's 1 - p."""
    contexts = [Examples.of(cohort, key, own, device) for key, own in bases.items()]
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
        decode = decoder(view)
        # Swaps are evenly spread, not drawn, so that one round's mean loss compares with another's.
        if len(measured) and next(swaps) % 1 < swap_share:  # Lines 7 to 10
            swapped = measured[torch.randint(len(measured), people.shape)].to(device)
            donors = torch.randperm(cohort.periods)[torch.arange(len(people)) % cohort.periods].to(device)
            mixed = torch.where(slice_of == swapped[:, None], z[donors], z[people])
            targets = metrics[donors].where(shows[swapped], torch.nan)
            return LAMBDA_METRIC * masked_error(critics.h_psi(critics.pooled(decode(mixed), view)), targets)
        predicted = decode(z[people])  # Lines 4 to 6, and equation 2
        pooled = critics.pooled(predicted, view)
        seen, weights = (part[rows[:, None], points] for part in (examples.trajectories, examples.weights))
        trajectory: Tensor = (weights * (predicted - seen).square()).mean()
        return (
            LAMBDA_TRAJECTORY * trajectory
            + LAMBDA_METRIC * masked_error(critics.h_psi(pooled), metrics[people])
            + LAMBDA_MI * (critics.q_theta(pooled) - z[people]).square().mean()
        )

    minimise(loss, optimiser, cohort.periods, progress)  # Line 12
    return z.detach()


def sample_points(length: int) -> Tensor:
    """[POINTS] One point from each of equal stretches of a grid."""
    return ((torch.arange(POINTS) + torch.rand(POINTS)) * length / POINTS).long().clamp(max=length - 1)


def masked_error(predicted: Tensor, targets: Tensor) -> Tensor:
    """The mean squared error over the targets that are there."""
    seen = targets.isfinite()
    return (predicted[seen] - targets[seen]).square().sum() / seen.sum().clamp(min=1)
