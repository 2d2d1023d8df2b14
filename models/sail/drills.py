"""What a result from outside trials says of a person."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from models.cohort import Cohort
from models.sail.features import MIN_PEOPLE
from models.sail.statistics import average, group_means, winsorised
from models.sail.variance import PRIOR_ROWS

PLAUSIBLE = 7.0
"""Standard deviations from the cohort's mean within which a result is used."""
NOISE = 0.3
"""The share of a drill's variance that is taken for noise, until the cohort shows otherwise."""
BIAS = 0.25
"""The share of that noise which repeating the drill does not remove."""


@dataclass(frozen=True)
class Drills:
    centre: Tensor  # [M], NaN for a metric that the cohort has no values of
    spread: Tensor  # [M]
    loadings: Tensor  # [M, L]
    noise: Tensor  # [M]

    @staticmethod
    def norms(cohort: Cohort) -> tuple["Drills", Tensor]:
        """Not yet tied to any slice, with the standardised results [U, M]. Mistyped ones are left out."""
        people, results = cohort.weights(), cohort.drills
        results = results.where(results == winsorised(results), torch.nan)
        centre = average(results, people)
        spread = average((results - centre) ** 2, people).sqrt()
        enough = (people @ (~results.isnan()).double() > MIN_PEOPLE - 1) & (spread > 1e-6 * centre.abs())
        centre = centre.where(enough, torch.nan)
        return Drills(centre, spread, torch.zeros(len(centre), 0), torch.ones_like(centre)), (
            results - centre
        ) / spread

    def tied(self, loadings: Tensor, noise: Tensor) -> "Drills":
        return replace(self, loadings=loadings, noise=noise.clamp_min(0.02))

    def plausible(self) -> Tensor:
        """[2, M] The least and the most that a result can be. NaN for a metric that says nothing."""
        reach = PLAUSIBLE * self.spread.where(self.loadings.any(1), torch.nan)
        return torch.stack([self.centre - reach, self.centre + reach])

    def condition(
        self, results: Tensor, counts: Tensor, prior: Tensor, club: Tensor, shown: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The mean [U, L] and covariance of each period's latent vector, given its standardised results.

        Clubs [U] that share no context are no random samples of one cohort. Their means differ as much as
        people do, with covariance `shown`, and only drills can tell by how much.
        """
        means, people = group_means(results, club, int(club.max()) + 1, torch.ones(len(club)))
        between = self.noise + (self.loadings @ prior * self.loadings).sum(1)
        centre = self._posterior(means, people / between, shown)[0][club]
        precision = ~results.isnan() / (self.noise * (BIAS + (1 - BIAS) / counts))
        mean, covariance = self._posterior(results - centre @ self.loadings.T, precision, prior)
        return centre + mean, covariance

    def _posterior(self, results: Tensor, precision: Tensor, prior: Tensor) -> tuple[Tensor, Tensor]:
        hessian = self.loadings.T @ (precision[..., None] * self.loadings)
        covariance = torch.linalg.solve(prior @ hessian + torch.eye(len(prior)), prior.expand_as(hessian))
        return (covariance @ (precision * results.nan_to_num() @ self.loadings)[..., None])[
            ..., 0
        ], covariance


def noise_of(results: Tensor, left: float, visible: bool) -> tuple[float, float]:
    """The noise of one drill and of a person's mean drill, given the variance that trials have `left`.

    Drills of one subskill show their noise by disagreeing. Otherwise, what trials that show the subskill
    cannot foretell is mostly noise.
    """
    taken = (~results.isnan()).sum(1)
    share = float((1 / taken[taken > 0]).mean())
    people = int(taken.count_nonzero()) if visible else 0
    guess = (people * min(0.9 * left / share, 2 * NOISE) + PRIOR_ROWS * NOISE) / (people + PRIOR_ROWS)
    disagreement = (results - results.nanmean(1, keepdim=True)).square().nansum()
    noise = float((disagreement + PRIOR_ROWS * guess) / ((taken - 1).clamp_min(0).sum() + PRIOR_ROWS))
    return noise, min(noise * share, 0.9 * left)
