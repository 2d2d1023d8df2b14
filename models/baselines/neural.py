"""The one loop that trains every neural baseline."""

from collections.abc import Callable

import torch
from torch import Tensor

from models.baselines.objectives import Batch, Objective
from models.cohort import Cohort
from models.paper.bases import Bases
from models.paper.plateau import minimise
from models.paper.training import BATCH, LEARNING_RATE, sample_points
from models.summary import period_means, standard_metrics

HIDDEN_SHARE = 0.3
"""Of a partner's points, so that someone with a single trial still gives two views."""

Embed = Callable[[Cohort], Tensor]
"""People -> [U, L], NaN for a period with no trial in a context that was trained on."""


def train_encoder(kind: type[Objective], cohort: Cohort, seed: int) -> Embed:
    """As in the paper, a person's embedding is the mean of their trials' embeddings."""
    bases = {key: Bases.of(trials) for key, trials in cohort.contexts.items()}
    keys = list(bases)
    sizes = torch.tensor([float(len(cohort.contexts[key].period)) for key in keys])
    deviations = {key: bases[key].frame.deviations(cohort.contexts[key].trajectories) for key in keys}
    metrics = standard_metrics(cohort, cohort).float()

    def sample() -> Batch:
        key = keys[int(sizes.multinomial(1))]
        period, trials = cohort.contexts[key].period, deviations[key]
        rows, points = torch.randperm(len(period))[:BATCH], sample_points(trials.shape[1])
        partners = trials[(period[rows, None] == period).float().multinomial(1), points]
        partners[torch.rand(partners.shape[:2]) < HIDDEN_SHARE] = torch.nan
        view = bases[key].view.at(points)
        return Batch(view, trials[rows[:, None], points], partners, period[rows], metrics[period[rows]])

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
