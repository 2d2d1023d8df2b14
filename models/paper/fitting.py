"""Section 3.1 at test time: the networks are frozen, and z alone is fitted to a person's trajectories."""

from dataclasses import dataclass

import torch
from torch import Tensor

from models.paper.networks import Decode

MAX_ITERATIONS = 8
SETTLED = 0.05
"""A step that lowers twice the negative log posterior by less than this ends the search."""
NUDGE = 0.01
"""For the Jacobian: L + 1 decodings in one batch cost far less than automatic differentiation does.
It magnifies rounding a hundredfold, and each step passes that on, so everything here is float64."""
STEP_SIZES = torch.tensor([0, 0.1, 0.25, 0.5, 1], dtype=torch.float64)


@dataclass(frozen=True)
class Observation:
    """One period's trials in one context."""

    decode: Decode
    mean: Tensor  # [T * D], of the trials' deviations
    weights: Tensor  # [T * D], their number over the noise variance; 0 where nothing was seen

    def residuals(self, z: Tensor) -> Tensor:
        """[B, L] -> [B, T * D], in standard deviations of the noise."""
        return (self.decode(z).flatten(1) - self.mean) * self.weights.sqrt()


def gauss_newton(observations: list[Observation], centre: Tensor, prior: Tensor) -> tuple[Tensor, Tensor]:
    """The most probable z [L] with the cohort as prior, and its covariance from the Hessian there."""
    if not observations:
        return centre, prior
    precision = prior.inverse()
    nudges = NUDGE * torch.cat([torch.zeros_like(centre)[None], torch.eye(len(centre))])

    def residuals(z: Tensor) -> Tensor:
        return torch.cat([observation.residuals(z) for observation in observations], 1)

    z = centre
    for _ in range(MAX_ITERATIONS):
        nudged = residuals(z + nudges)
        jacobian = (nudged[1:] - nudged[0]) / NUDGE
        hessian = jacobian @ jacobian.T + precision
        step = -torch.linalg.solve(hessian, jacobian @ nudged[0] + precision @ (z - centre))
        tried = z + STEP_SIZES[:, None] * step
        costs = residuals(tried).square().sum(1) + ((tried - centre) @ precision * (tried - centre)).sum(1)
        z = tried[costs.argmin()]
        if costs[0] - costs.min() < SETTLED:
            break
    return z, hessian.inverse()
