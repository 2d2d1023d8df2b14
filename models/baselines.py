"""The methods that SAIL is compared with: plain statistics, and the paper's four neural baselines.

Each plain method learns from a `training` cohort and answers for other `people`. A model's training report
quotes them beside the model, and an evaluation compares them all. The neural baselines are one trial encoder
under four losses, with linear probes that read scores and predictions from its embedding.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn

from models.cohort import (
    Cohort,
    Frame,
    Ridge,
    composites,
    period_means,
    remembered,
    spread,
    standard_metrics,
    standardised,
)
from models.paper.network import (
    BATCH,
    HIDDEN,
    LEARNING_RATE,
    SLICE_WIDTH,
    BasisTrajectories,
    ContextView,
    DirectDecoder,
    masked_error,
    minimise,
    sample_points,
)

Predictor = Callable[[Cohort, Cohort, int], Tensor]
"""A function of (training, people, context key) that predicts each person's trial [U, T, D] in that context.

The training cohort must have trials in the context, but the people need not.
"""

UNKNOWN_REPEATABILITY = 0.5
"""The correlation between a person's trials that is assumed if no training period has two in the context."""


def median_performance(training: Cohort, people: Cohort) -> Tensor:
    """Return each period's median performance [U], in standard deviations above the training people's.

    Higher is better. Someone with trials in several contexts gets the mean over those contexts.
    """
    rows = [torch.full((people.periods,), torch.nan, dtype=torch.float64)]
    for key in sorted(people.contexts.keys() & training.contexts.keys()):
        field = _medians(training, key)
        rows.append((_medians(people, key) - field.nanquantile(0.5)) / spread(field))
    return torch.stack(rows).nanmean(0)


def _medians(cohort: Cohort, key: int) -> Tensor:
    """Return each period's median performance [U] in one context, or NaN if it has no trial there."""
    trials = cohort.contexts[key]
    ordered = trials.metrics[trials.period.argsort(stable=True), -1]
    each = ordered.split(trials.period.bincount(minlength=cohort.periods).tolist())
    return torch.stack([own.nanquantile(0.5) if len(own) else own.new_tensor(torch.nan) for own in each])


@remembered
def _mean_trials(cohort: Cohort) -> dict[int, tuple[Tensor, Tensor]]:
    """Return, by context, each period's mean standardised trajectory [U, T, D] and its counts of trials."""
    return {
        key: period_means(Frame.of(trials).deviations(trials.trajectories), trials.period, cohort.periods)
        for key, trials in cohort.contexts.items()
    }


def context_mean(training: Cohort, people: Cohort, key: int) -> Tensor:
    """Predict the training people's mean trial for everyone."""
    return Frame.of(training.contexts[key]).mean.expand(people.periods, -1, -1)


def shrunk_mean(training: Cohort, people: Cohort, key: int) -> Tensor:
    """Predict each person's own mean trial, shrunk toward the context's mean.

    A channel is shrunk more if it repeats poorly from trial to trial, or if the person has few trials.
    """
    if key not in people.contexts:
        return context_mean(training, people, key)
    frame, trials = Frame.of(training.contexts[key]), people.contexts[key]
    own, counts = period_means(frame.deviations(trials.trajectories), trials.period, people.periods)
    repeatability = _repeatability(training, key)
    trust = counts * repeatability / (1 + (counts - 1) * repeatability)
    return frame.trajectories((trust * own).nan_to_num())


def _repeatability(training: Cohort, key: int) -> Tensor:
    """Return each channel's intraclass correlation [D] in a context, between two trials of one period."""
    trials = training.contexts[key]
    deviations = Frame.of(trials).deviations(trials.trajectories)
    means, counts = _mean_trials(training)[key]
    squares, _ = period_means(deviations.square(), trials.period, training.periods)
    between = ((counts * means.square() - squares) / (counts - 1)).where(counts > 1, torch.nan)
    share = between.nanmean((0, 1)) / squares.nanmean((0, 1))
    return share.clamp(0, 1).nan_to_num(UNKNOWN_REPEATABILITY)


class MetricRegression:
    """A ridge regression from a trajectory to each subskill's metrics and to performance."""

    def __init__(self, training: Cohort) -> None:
        metrics = standard_metrics(training, training)
        targets = torch.cat([composites(metrics, training.shows), metrics[:, -1:]], 1)
        self.width = targets.shape[1]
        self.frames = {key: Frame.of(trials) for key, trials in training.contexts.items()}
        # Each channel counts by how much people differ in it, not by how much it varies along a trial.
        means = {key: mean for key, (mean, _) in _mean_trials(training).items()}
        self.scales = {key: spread(mean.flatten(0, 1)) for key, mean in means.items()}
        self.ridges = {
            key: Ridge.fit_each((mean / self.scales[key]).flatten(1), targets) for key, mean in means.items()
        }

    def read(self, key: int, trajectories: Tensor) -> Tensor:
        """Predict each subskill's mean standardised metric, and then performance, from each trajectory.

        `trajectories` is [N, T, D], and the result is [N, K + 1].
        """
        return self.ridges[key]((self.frames[key].deviations(trajectories) / self.scales[key]).flatten(1))

    def __call__(self, people: Cohort) -> Tensor:
        """Return each period's mean predicted subskill metrics, and then performance [U, K + 1]."""
        known = {key: trials for key, trials in people.contexts.items() if key in self.frames}
        if not known:
            return torch.full((people.periods, self.width), torch.nan, dtype=torch.float64)
        readings = torch.cat([self.read(key, trials.trajectories) for key, trials in known.items()])
        return period_means(readings, torch.cat([t.period for t in known.values()]), people.periods)[0]


def regress_trials(cohort: Cohort, key: int, inputs: Tensor) -> Callable[[Tensor], Tensor]:
    """Fit a ridge regression from periods' `inputs` [U, I] to their mean trials, and return its predictor."""
    frame, (means, _) = Frame.of(cohort.contexts[key]), _mean_trials(cohort)[key]
    ridge = Ridge.fit(inputs, means.flatten(1))
    return lambda rows: frame.trajectories(ridge(rows).nan_to_num().unflatten(-1, frame.mean.shape))


def linear_regression(training: Cohort, people: Cohort, key: int) -> Tensor:
    """Predict each person's trial [U, T, D] in context `key` by two ridge regressions.

    The first predicts their subskills' metrics from their trials, and the second a trial from those metrics.
    """
    reader, readings = _read(training)
    return regress_trials(training, key, readings)(reader(people))


@remembered
def _read(training: Cohort) -> tuple[MetricRegression, Tensor]:
    reader = MetricRegression(training)
    return reader, reader(training)


PREDICTORS: dict[str, Predictor] = {
    "context_mean": context_mean,
    "shrunk_mean": shrunk_mean,
    "linear_regression": linear_regression,
}


BETA = 0.003
"""The weight of beta-VAE's KL divergence, against the mean (not the sum) of the squared errors."""
CONSTRAINT_WEIGHT = 1.0
TEMPERATURE = 0.2


@dataclass(frozen=True)
class TrialBatch:
    """The trials of one training step of a neural baseline, all from one context."""

    view: ContextView
    trials: Tensor  # [B, T, D], deviations in the context's frame
    partners: Tensor  # [B, T, D], for each a trial of the same period, with some of its points hidden
    period: Tensor  # [B]
    metrics: Tensor  # [B, M], of the trial's period


class TrialEncoder(nn.Module):
    """Embeds one trial. It encodes each point with the context's mean trial there, and averages them."""

    def __init__(self, channels: int, latent: int) -> None:
        super().__init__()
        self.points = nn.Linear((1 + DirectDecoder.cues) * channels, HIDDEN)
        self.context = nn.Linear(DirectDecoder.cues * channels, HIDDEN)
        self.pooled = nn.Sequential(nn.LayerNorm(HIDDEN), nn.Linear(HIDDEN, HIDDEN), nn.SiLU())
        self.embedding = nn.Linear(HIDDEN, latent)

    def forward(self, trials: Tensor, view: ContextView) -> Tensor:
        # A missing value is set to 0, so that it adds nothing to the first layer.
        deviations, cues = (trials * view.gain).nan_to_num()[:, :, None], view.cues[:, : DirectDecoder.cues]
        inputs = torch.cat([deviations, deviations * cues], 2).flatten(2)
        context = self.context(cues.flatten(1))
        features = (self.points(inputs) + context).relu().mean(1) - context.relu().mean(0)
        embedding: Tensor = self.embedding(self.pooled(features))
        return embedding


class Objective(nn.Module):
    """The base class of the neural baselines: a trial encoder that, called on a batch, returns its loss."""

    def __init__(self, channels: int, shows: Tensor) -> None:
        super().__init__()
        self.latent = len(shows) * SLICE_WIDTH
        self.encoder = TrialEncoder(channels, self.latent)


class Autoencoder(Objective):
    """AE: the loss is the error of reconstructing a trial from its embedding."""

    def __init__(self, channels: int, shows: Tensor) -> None:
        super().__init__(channels, shows)
        self.decoder = DirectDecoder(channels, self.latent, slices=1)

    def reconstruction(self, z: Tensor, batch: TrialBatch) -> Tensor:
        return masked_error(self.decoder(batch.view)(z) * batch.view.gain, batch.trials * batch.view.gain)

    def forward(self, batch: TrialBatch) -> Tensor:
        return self.reconstruction(self.encoder(batch.trials, batch.view), batch)


class BetaVae(Autoencoder):
    """beta-VAE: an autoencoder with a Gaussian embedding, which a KL penalty pulls toward the prior."""

    def __init__(self, channels: int, shows: Tensor) -> None:
        super().__init__(channels, shows)
        self.log_variance = nn.Parameter(torch.full((self.latent,), -2.0))

    def forward(self, batch: TrialBatch) -> Tensor:
        mean = self.encoder(batch.trials, batch.view)
        z = mean + (self.log_variance / 2).exp() * torch.randn_like(mean)
        divergence = (mean.square() + self.log_variance.exp() - self.log_variance - 1).sum(1).mean() / 2
        return torch.add(self.reconstruction(z, batch), divergence, alpha=BETA)


class ConstrainedAutoencoder(Autoencoder):
    """AE-LC: an autoencoder in which each slice must also predict its subskill's metrics linearly."""

    def __init__(self, channels: int, shows: Tensor) -> None:
        super().__init__(channels, shows)
        self.allowed = shows.repeat_interleave(SLICE_WIDTH, 0)
        self.constraints = nn.Parameter(torch.rand(self.allowed.shape))

    def forward(self, batch: TrialBatch) -> Tensor:
        z = self.encoder(batch.trials, batch.view)
        targets = batch.metrics.where(self.allowed.any(0), torch.nan)
        constraint = masked_error(z @ (self.constraints * self.allowed), targets)
        return self.reconstruction(z, batch) + CONSTRAINT_WEIGHT * constraint


class SimClr(Objective):
    """SimCLR: a contrastive loss that embeds two trials of one person nearer than those of others."""

    def __init__(self, channels: int, shows: Tensor) -> None:
        super().__init__(channels, shows)
        self.head = nn.Sequential(nn.Linear(self.latent, HIDDEN), nn.SiLU(), nn.Linear(HIDDEN, HIDDEN))

    def forward(self, batch: TrialBatch) -> Tensor:
        embeddings = self.encoder(torch.cat([batch.trials, batch.partners]), batch.view)
        first, second = nn.functional.normalize(self.head(embeddings)).chunk(2)
        similarity = first @ second.T / TEMPERATURE
        same = batch.period[:, None] == batch.period
        return -(similarity.log_softmax(0) + similarity.log_softmax(1))[same].mean() / 2


HIDDEN_SHARE = 0.3
"""The share of a partner trial's points that SimCLR hides, so that a single trial still gives two views."""

Embed = Callable[[Cohort], Tensor]
"""A function that returns a cohort's embeddings [U, L]: NaN for a period with no trial in a known context."""


def train_encoder(kind: type[Objective], cohort: Cohort, seed: int) -> Embed:
    """Train a trial encoder with the objective `kind`, and return a function that embeds people.

    As in the paper, a person's embedding is the mean of their trials' embeddings.
    """
    bases = {key: BasisTrajectories.of(trials) for key, trials in cohort.contexts.items()}
    keys = list(bases)
    sizes = torch.tensor([float(len(cohort.contexts[key].period)) for key in keys])
    deviations = {key: bases[key].frame.deviations(cohort.contexts[key].trajectories) for key in keys}
    metrics = standard_metrics(cohort, cohort).float()

    def sample() -> TrialBatch:
        key = keys[int(sizes.multinomial(1))]
        period, trials = cohort.contexts[key].period, deviations[key]
        rows, points = torch.randperm(len(period))[:BATCH], sample_points(trials.shape[1])
        partners = trials[(period[rows, None] == period).float().multinomial(1), points]
        partners[torch.rand(partners.shape[:2]) < HIDDEN_SHARE] = torch.nan
        view = bases[key].view.at(points)
        return TrialBatch(view, trials[rows[:, None], points], partners, period[rows], metrics[period[rows]])

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        objective = kind(len(bases[keys[0]].scale), cohort.shows)
        optimiser = torch.optim.Adam(objective.parameters(), LEARNING_RATE, fused=True)
        minimise(lambda: objective(sample()), optimiser, cohort.periods)
    objective.requires_grad_(False)

    def embed(people: Cohort) -> Tensor:
        embeddings, owners = [torch.empty(0, objective.latent)], [people.person[:0]]
        for key in sorted(people.contexts.keys() & bases.keys()):
            trials = people.contexts[key]
            for part in bases[key].frame.deviations(trials.trajectories).split(BATCH):
                embeddings.append(objective.encoder(part, bases[key].view))
            owners.append(trials.period)
        return period_means(torch.cat(embeddings), torch.cat(owners), people.periods)[0].double()

    return embed


CUTOFF = 1e-3
"""The pseudo-inverse's relative tolerance. It stops a what-if from separating nearly collinear levels."""


class Probes:
    """Ridge regressions that read subskill levels, performance and trajectories from an embedding."""

    def __init__(self, cohort: Cohort, embeddings: Tensor) -> None:
        metrics = standard_metrics(cohort, cohort)
        targets = composites(metrics, cohort.shows)
        self.levels = Ridge.fit_each(embeddings, targets)
        self.performance = Ridge.fit(embeddings, metrics[:, -1:])
        self.trajectories = {key: regress_trials(cohort, key, embeddings) for key in cohort.contexts}
        self.performance_spread = {
            key: float(spread(period_means(trials.metrics[:, -1], trials.period, cohort.periods)[0]))
            for key, trials in cohort.contexts.items()
        }
        self.slices = _matched_slices(embeddings, targets)  # [K, W], the indices of each slice's coordinates
        centred = (embeddings - embeddings.nanmean(0)).nan_to_num()
        levels = centred @ self.levels.weights
        # [K, L] The change in the embedding that raises one level by 1 and holds the others constant.
        self.steps = torch.linalg.pinv(levels.T @ levels, rtol=CUTOFF) @ levels.T @ centred

    def change(self, key: int, embedding: Tensor, moved: Tensor) -> tuple[Tensor, float]:
        """Return the change in the trajectory [T, D] and the gain, when an embedding becomes `moved`."""
        gain = float(self.performance(moved) - self.performance(embedding)) * self.performance_spread[key]
        return self.trajectories[key](moved) - self.trajectories[key](embedding), gain


def _matched_slices(embeddings: Tensor, targets: Tensor) -> Tensor:
    """Return the indices [K, W] of the embedding's coordinates that serve as each subskill's slice.

    Each subskill gets the same number, assigned to maximise their squared correlation with its metrics.
    """
    subskills = targets.shape[1]
    coordinates, levels = (standardised(part, part).nan_to_num() for part in (embeddings, targets))
    affinity = (levels.T @ coordinates).square().repeat_interleave(embeddings.shape[1] // subskills, 0)
    _, chosen = linear_sum_assignment(affinity.numpy(), maximize=True)
    return torch.from_numpy(chosen).view(subskills, -1)
