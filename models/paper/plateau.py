"""Trains a network until it stops improving. The paper's recipe and the neural baselines share the rule."""

from collections.abc import Callable

import torch
from torch import Tensor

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
