"""The four neural baselines of section 5. They share an encoder, and differ in what they ask of it."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from models.paper.bases import View
from models.paper.networks import HIDDEN, Direct
from models.paper.training import SLICE_WIDTH, masked_error

BETA = 0.003
CONSTRAINT_WEIGHT = 1.0
TEMPERATURE = 0.2


@dataclass(frozen=True)
class Batch:
    view: View
    trials: Tensor  # [B, T, D], deviations in the context's frame
    partners: Tensor  # [B, T, D], for each a trial of the same period, with some of its points hidden
    period: Tensor  # [B]
    metrics: Tensor  # [B, M], of the trial's period


class Encoder(nn.Module):
    """Reads each point of one trial beside the context's mean trial there, then pools along the trial."""

    def __init__(self, channels: int, latent: int) -> None:
        super().__init__()
        self.points = nn.Linear((1 + Direct.cues) * channels, HIDDEN)
        self.context = nn.Linear(Direct.cues * channels, HIDDEN)
        self.pooled = nn.Sequential(nn.LayerNorm(HIDDEN), nn.Linear(HIDDEN, HIDDEN), nn.SiLU())
        self.embedding = nn.Linear(HIDDEN, latent)

    def forward(self, trials: Tensor, view: View) -> Tensor:
        # A point that was not seen adds nothing to the first layer.
        deviations, cues = (trials * view.gain).nan_to_num()[:, :, None], view.cues[:, : Direct.cues]
        inputs = torch.cat([deviations, deviations * cues], 2).flatten(2)
        context = self.context(cues.flatten(1))
        features = (self.points(inputs) + context).relu().mean(1) - context.relu().mean(0)
        embedding: Tensor = self.embedding(self.pooled(features))
        return embedding


class Objective(nn.Module):
    """Calling one on a batch gives its loss."""

    def __init__(self, channels: int, shows: Tensor) -> None:
        super().__init__()
        self.latent = len(shows) * SLICE_WIDTH
        self.encoder = Encoder(channels, self.latent)


class Autoencoder(Objective):
    def __init__(self, channels: int, shows: Tensor) -> None:
        super().__init__(channels, shows)
        self.decoder = Direct(channels, self.latent, slices=1)

    def reconstruction(self, z: Tensor, batch: Batch) -> Tensor:
        return masked_error(self.decoder(batch.view)(z) * batch.view.gain, batch.trials * batch.view.gain)

    def forward(self, batch: Batch) -> Tensor:
        return self.reconstruction(self.encoder(batch.trials, batch.view), batch)


class BetaVae(Autoencoder):
    """BETA weighs the divergence against the mean, not the sum, of the squared errors."""

    def __init__(self, channels: int, shows: Tensor) -> None:
        super().__init__(channels, shows)
        self.log_variance = nn.Parameter(torch.full((self.latent,), -2.0))

    def forward(self, batch: Batch) -> Tensor:
        mean = self.encoder(batch.trials, batch.view)
        z = mean + (self.log_variance / 2).exp() * torch.randn_like(mean)
        divergence = (mean.square() + self.log_variance.exp() - self.log_variance - 1).sum(1).mean() / 2
        return torch.add(self.reconstruction(z, batch), divergence, alpha=BETA)


class ConstrainedAutoencoder(Autoencoder):
    """AE-LC: each subskill's metrics must be a linear function of its slice."""

    def __init__(self, channels: int, shows: Tensor) -> None:
        super().__init__(channels, shows)
        self.allowed = shows.repeat_interleave(SLICE_WIDTH, 0)
        self.constraints = nn.Parameter(torch.rand(self.allowed.shape))

    def forward(self, batch: Batch) -> Tensor:
        z = self.encoder(batch.trials, batch.view)
        targets = batch.metrics.where(self.allowed.any(0), torch.nan)
        constraint = masked_error(z @ (self.constraints * self.allowed), targets)
        return self.reconstruction(z, batch) + CONSTRAINT_WEIGHT * constraint


class SimClr(Objective):
    """Two trials of one person should lie nearer each other than to anyone else's."""

    def __init__(self, channels: int, shows: Tensor) -> None:
        super().__init__(channels, shows)
        self.head = nn.Sequential(nn.Linear(self.latent, HIDDEN), nn.SiLU(), nn.Linear(HIDDEN, HIDDEN))

    def forward(self, batch: Batch) -> Tensor:
        embeddings = self.encoder(torch.cat([batch.trials, batch.partners]), batch.view)
        first, second = nn.functional.normalize(self.head(embeddings)).chunk(2)
        similarity = first @ second.T / TEMPERATURE
        same = batch.period[:, None] == batch.period
        return -(similarity.log_softmax(0) + similarity.log_softmax(1))[same].mean() / 2
