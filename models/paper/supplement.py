"""What the paper's embedding leaves out of a score and of the percentile, and the evidence that fills it in.

The paper fits z to trajectories alone. A slice explains only part of its subskill, and plain squared error
barely sees pace, so the latent vector is extended to [z, u, p], which the networks never read:

    level_k     = probe_k(z) + u_k                 drill       = loading * level_k + noise
    performance = probe(z) + p + noise

The variances of u and p are what the probes miss when the training people are fitted as newcomers are.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from models.cohort import Cohort
from models.recipe import Space
from models.summary import composites, period_means, spread, standard_metrics

DRILL_RELIABILITY, DRILL_BIAS = 0.75, 0.25
"""The share of a drill's variance that is skill, and the share of the rest that repeating does not remove."""
VALIDITY = 0.9
"""The most of a subskill's variance that a slice is taken to show."""
MIN_SHOWN = 0.2
MIN_DRILLED, PLAUSIBLE = 4, 7.0
PRIOR_TRIAL_NOISE, PRIOR_REPEATS = 0.3, 4


@dataclass(frozen=True)
class Supplement:
    drill_loadings: Tensor  # [M, L], of standardised results. 0 for a metric that is no drill
    trial_noise: Tensor  # [], the variance of one trial's standardised performance


def updated(
    mean: Tensor, covariance: Tensor, rows: Tensor, values: Tensor, noise: Tensor
) -> tuple[Tensor, Tensor]:
    """Return a person's posterior after seeing `values` [V] of `rows` [V, L]. NaN was not seen."""
    seen = values.isfinite() & rows.any(1)
    rows, cross = rows[seen], rows[seen] @ covariance
    gain = torch.linalg.solve(cross @ rows.T + noise[seen].diag(), cross).T
    return mean + gain @ (values[seen] - rows @ mean), covariance - gain @ cross


def drill_noise(counts: Tensor) -> Tensor:
    return (1 - DRILL_RELIABILITY) * (DRILL_BIAS + (1 - DRILL_BIAS) / counts)


def supplemented(
    space: Space, probes: Tensor, cohort: Cohort, fitted: Tensor, performances: tuple[Tensor, Tensor]
) -> tuple[Space, Tensor, Supplement]:
    """Return the space and the metrics' probes [L, M] for [z, u, p], and how evidence bears on them.

    `fitted` [U, L] are the cohort's embeddings from trajectories alone, and NaN for those not fitted.
    `performances` are every trial's standardised performance and its period.
    """
    subskills, extra = len(space.levels), len(space.levels) + 1
    targets = composites(standard_metrics(cohort, cohort), cohort.shows)
    in_trials = torch.cat([trials.metrics for trials in cohort.contexts.values()]).isfinite().any(0)
    drilled = (cohort.drills.isfinite().sum(0) >= MIN_DRILLED) & spread(cohort.drills).isfinite()
    only_drills = ~(cohort.shows & in_trials).any(1)

    levels = (fitted @ space.levels.T).where(targets.isfinite(), torch.nan)
    targets = targets.where(levels.isfinite(), torch.nan)
    agreement = ((levels - levels.nanmean(0)) * (targets - targets.nanmean(0))).nanmean(0)
    explained = (agreement / spread(levels) / spread(targets)).nan_to_num().clamp_min(0) ** 2
    shown = (explained / torch.where(only_drills, DRILL_RELIABILITY, 1)).clamp(MIN_SHOWN, VALIDITY)
    variance = spread(levels).nan_to_num(1) ** 2 / shown

    values, period = performances
    means, counts = period_means(values, period, cohort.periods)
    squares, repeats = (values - means[period]).square().nansum(), (counts - 1).clamp_min(0).sum()
    noise = (squares + PRIOR_REPEATS * PRIOR_TRIAL_NOISE) / (repeats + PRIOR_REPEATS)
    missed = (means - fitted @ probes[:, -1]).square().nanmean().nan_to_num(1)

    own = torch.eye(subskills, extra, dtype=torch.float64)
    all_levels = torch.cat([space.levels, own], dim=1)
    tests = cohort.shows & drilled
    reach = PLAUSIBLE * spread(cohort.drills).where(tests.any(0), torch.nan)
    space = replace(
        space,
        prior=torch.block_diag(space.prior, (variance * (1 - shown)).diag(), missed.clamp_min(0.01)),
        embedding=pad(space.embedding, (0, extra)),
        levels=all_levels,
        steps=pad(space.steps, (0, extra)),
        drill_range=torch.stack([cohort.drills.nanmean(0) - reach, cohort.drills.nanmean(0) + reach]),
    )
    probes = pad(probes, (0, 0, 0, extra))
    probes[-1, -1] = 1
    return space, probes, Supplement(tests.T * (DRILL_RELIABILITY / variance).sqrt() @ all_levels, noise)
