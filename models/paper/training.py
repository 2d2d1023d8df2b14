"""Trains the paper's recipe by its algorithm 1, with the two ablations of its section 5.

A network trains until it stops improving, a rule that the neural baselines share. Linear probes then read
scores and metrics off the embedding, because the paper says neither what a slice scores nor how sure a fit
is.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, repeat
from typing import Any

import torch
from torch import Tensor, nn

from models.cohort import Cohort
from models.paper.model import Frozen, Readout
from models.paper.networks import WINDOWS, Bases, Blend, Critics, Decoder, Direct, View
from models.recipe import Recipe, Space
from models.summary import Ridge, composites, period_means, spread, standard_metrics

STEPS_A_PERIOD, SHORTEST_ROUND, LONGEST_ROUND = 3, 40, 200
LEAST_IMPROVEMENT = 0.01
"""Of the mean loss, over that of the best round so far."""
PLATEAUS, SLOWING = 4, 0.4
MOST_STEPS = 20_000


def minimise(
    loss: Callable[[], Tensor],
    optimiser: torch.optim.Optimizer,
    periods: int,
    progress: Callable[[float], None] = lambda _: None,
) -> None:
    """Lowers the learning rate after each round that brings too little, and stops at the fourth such."""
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


PRIOR_SHRINKAGE = 0.05
"""A small cohort spans fewer directions than z has, and a prior must allow them all."""
LEAST_VARIANCE = 1e-8


def read_space(z: Tensor, cohort: Cohort) -> Space:
    """A subskill's level is the linear probe from its slice to its metrics."""
    subskills, identity = len(cohort.shows), torch.eye(z.shape[1], dtype=z.dtype)
    covariance = z.T.cov(correction=0)
    prior = covariance + (PRIOR_SHRINKAGE * covariance.diag().mean() + LEAST_VARIANCE) * identity
    slices = identity.unflatten(0, (subskills, SLICE_WIDTH))
    targets = composites(standard_metrics(cohort, cohort), cohort.shows)
    probes = [Ridge.fit(z @ own.T, targets[:, [k]]).weights[:, 0] @ own for k, own in enumerate(slices)]
    levels = torch.stack(probes)
    measured = levels.any(1)
    levels = levels.where(measured[:, None], slices[:, 0])  # Never shown, but it must have a scale.
    levels = (levels / spread(z @ levels.T)[:, None]).nan_to_num()
    # Within its slice, a step goes the way in which the cohort's slices differ as the level rises.
    ways = (levels @ prior) * slices.sum(1)
    steps = (ways / (ways * levels).sum(1, keepdim=True)).nan_to_num()
    # The paper takes every subskill that has a metric to show in trajectories.
    no_drills = torch.full((2, cohort.shows.shape[1]), torch.nan, dtype=z.dtype)
    return Space(prior, slices, levels, steps, measured, measured.clone(), no_drills)


def read_cohort(z: Tensor, cohort: Cohort, decoder: Decoder, bases: dict[int, Bases]) -> Readout:
    probe = Ridge.fit_each(z, standard_metrics(cohort, cohort))
    noises, misses = [], []
    for key, trials in cohort.contexts.items():
        own = bases[key]
        residuals = own.frame.deviations(trials.trajectories) - decoder(own.view)(z.float())[trials.period]
        # Errors within a stretch go together, so its sum says more of the noise than its elements do.
        stretches = residuals.tensor_split(WINDOWS, 1)
        noises += [(part.nansum(1).square() / part.isfinite().sum(1)).flatten() for part in stretches]
        performance = (trials.metrics[:, -1] - own.metric_mean[-1]) / own.metric_spread[-1]
        misses.append(performance - probe(z)[trials.period, -1])
    return Readout(
        centre=z.mean(0),
        noise=torch.cat(noises).nanmean().nan_to_num() + LEAST_VARIANCE,
        metrics=probe.weights,
        performance_noise=torch.cat(misses).square().nanmean().sqrt().nan_to_num(),
        periods=z.new_tensor(cohort.periods),
        drill_mean=cohort.drills.nanmean(0),
        drill_spread=spread(cohort.drills),
    )


SWAP_SHARE = 0.4


def _recipe(architecture: type[Decoder], swap_share: float) -> Recipe:
    def train(cohort: Cohort, seed: int, device: str, progress: Callable[[float], None]) -> Frozen:
        bases = {key: Bases.of(trials) for key, trials in cohort.contexts.items()}
        channels = len(next(iter(bases.values())).scale)
        # Every random number is drawn on the CPU, whatever the device, and the caller's are left alone.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            decoder = architecture(channels, len(cohort.shows) * SLICE_WIDTH, len(cohort.shows)).to(device)
            z = learn(decoder, cohort, bases, swap_share, device, progress).cpu().double()
        decoder.cpu().requires_grad_(False)
        readout = read_cohort(z, cohort, decoder, bases)
        return Frozen(decoder, bases, read_space(z, cohort), readout).calibrated(cohort)

    return Recipe(train, partial(Frozen.load, architecture), augments=True)


PAPER = _recipe(Blend, SWAP_SHARE)
WITHOUT_SWAPS = _recipe(Blend, swap_share=0)
WITHOUT_BASES = _recipe(Direct, swap_share=0)
