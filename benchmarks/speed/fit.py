"""Fitting one person from four laps, against 300 Adam steps on the same loss of the same model.

Both sides start from the laps' arrays and end with a latent vector. Ours also gives its covariance.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from statistics import median
from typing import Any

import torch
from torch import Tensor

from assessment.fitting import fit
from assessment.records import Person
from assessment.skill import skill
from benchmarks.speed.figure import Figure
from benchmarks.speed.service import Services
from models.cohort import Cohort
from models.sail.model import Sail
from tests.models.sail.loss import at_one_moment, reconstruction_loss

LAPS, STEPS, PEOPLE, REPEATS = 4, 300, 8, 10
RATES = (0.03, 0.1, 0.3)

Loss = Callable[[Tensor], Tensor]


def measure(services: Services) -> Iterator[Figure]:
    model, (_, cohort) = services.paper.model(1), services.paper.records()
    at_one_circuit = [p for p in cohort if len({trial.context for trial in p.trials}) == 1]
    people = [Person(person.name, person.trials[:LAPS], person.drills) for person in at_one_circuit[:PEOPLE]]
    assert isinstance(model.trained, Sail)
    yield from against_adam(model.trained, [model.cohort([person]) for person in people])
    whole = _usual(lambda person=person: skill(model, fit(model, person)) for person in people)
    yield Figure("All that a worker computes: arrays, fit, habits and scores", f"{whole * 1000:.2f} ms")


def against_adam(trained: Sail, people: list[Cohort]) -> Iterator[Figure]:
    root = torch.linalg.cholesky(trained.space.prior)  # Adam does far better where the prior is round
    people = list(map(at_one_moment, people))
    losses = [reconstruction_loss(trained, person) for person in people]
    rate = min(RATES, key=lambda rate: float(losses[0](_adam(losses[0], root, rate))))
    ours = _usual(partial(trained.fit, person) for person in people)
    seconds, latents = zip(*(_timed(partial(_adam, loss, root, rate)) for loss in losses), strict=True)
    no_higher = sum(
        float(loss(trained.fit(person).mean[0].clone())) <= float(loss(latent)) * (1 + 1e-4)
        for loss, person, latent in zip(losses, people, latents, strict=True)
    )
    measured = f"{_ratio(ours, median(seconds))}, at no higher loss for {no_higher} of {len(people)}"
    met = median(seconds) >= 100 * ours and no_higher == len(people)
    yield Figure("Fit one person from four laps", measured, "100 times, no higher loss", met)
    summed = median(_timed(partial(_adam, _quadratic(loss, len(root)), root, rate))[0] for loss in losses[:3])
    yield Figure(
        "The same, if Adam is handed that loss already summed into one quadratic", _ratio(ours, summed)
    )


def _quadratic(loss: Loss, size: int) -> Loss:
    gradient = torch.func.grad(loss)
    slope = gradient(torch.zeros(size, dtype=torch.float64))
    half = torch.stack([gradient(step) - slope for step in torch.eye(size, dtype=torch.float64)]) / 2
    return lambda latent: latent @ (half @ latent + slope)


def _adam(loss: Loss, root: Tensor, rate: float) -> Tensor:
    white = torch.zeros(len(root), dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.Adam([white], rate, fused=True)
    for _ in range(STEPS):
        optimiser.zero_grad()
        loss(root @ white).backward()
        optimiser.step()
    return root @ white.detach()


def _timed(work: Callable[[], Any]) -> tuple[float, Any]:
    started = time.process_time()
    result = work()
    return time.process_time() - started, result


def _usual(works: Iterable[Callable[[], Any]]) -> float:
    return median(_timed(work)[0] for work in works for _ in range(REPEATS))


def _ratio(ours: float, adam: float) -> str:
    return f"{ours * 1000:.2f} ms against Adam's {adam * 1000:.0f} ms: {adam / ours:.0f} times faster"
