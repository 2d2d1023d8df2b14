"""Fitting one person from four laps, against 300 Adam steps on the same loss of the same model.

Both sides start from the laps' arrays and end with a latent vector. Ours also gives its covariance.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from statistics import mean, median
from typing import Any

import torch
from torch import Tensor

from assessment.fitting import fit
from assessment.records import Person
from assessment.skill import skill
from assessment.training import TrainingSettings, assemble
from benchmarks.speed.figure import Figure
from benchmarks.speed.service import Services
from models.cohort import Cohort
from models.paper.fitting import Observation
from models.paper.frozen import Frozen
from models.paper.recipe import PAPER
from models.sail.model import Sail

LAPS, STEPS, PEOPLE, REPEATS = 4, 300, 12, 10
RATES = (0.01, 0.03, 0.1, 0.3)

Loss = Callable[[Tensor], Tensor]


def measure(services: Services) -> Iterator[Figure]:
    model, (contexts, cohort) = services.paper.model(1), services.paper.records()
    at_one_circuit = [p for p in cohort if len({trial.context for trial in p.trials}) == 1]
    people = [Person(person.name, person.trials[:LAPS], person.drills) for person in at_one_circuit[:PEOPLE]]
    arrays = [model.columns.cohort([person]) for person in people]
    yield _against_adam("Fit one person from four laps", model.trained, _default_loss, arrays)

    precision = model.trained.space.prior.inverse()
    losses = [_default_loss(model.trained, each) for each in arrays]
    steps = median(_timed(partial(_adam, loss, len(precision), RATES[0]))[0] for loss in losses)
    solve = _usual(partial(model.trained.loss(each).solve, precision) for each in arrays)
    yield Figure("The solvers alone, once the laps are read", _ratio(solve, steps))
    whole = _usual(lambda person=person: skill(model, fit(model, person)) for person in people)
    yield Figure("All that a worker computes: arrays, fit, habits and scores", _ratio(whole, steps))

    paper = assemble(model.spec, contexts, cohort, PAPER, TrainingSettings(recipe="paper")).trained
    yield _against_adam("The paper's recipe: Gauss-Newton", paper, _paper_loss, arrays, judged=False)


def _against_adam(
    work: str, trained: Any, loss_of: Callable[[Any, Cohort], Loss], people: list[Cohort], judged: bool = True
) -> Figure:
    def by_adam(person: Cohort, rate: float) -> Tensor:
        return _adam(loss_of(trained, person), len(trained.space.prior), rate)

    def lost(person: Cohort, latent: Tensor) -> float:
        return float(loss_of(trained, person)(latent))

    rate = min(RATES, key=lambda rate: sum(lost(person, by_adam(person, rate)) for person in people[:3]))
    turns = []
    for person in people:
        seconds, latent = _timed(partial(by_adam, person, rate))
        losses = lost(person, trained.fit(person).mean[0]), lost(person, latent)
        turns.append((_usual([partial(trained.fit, person)]), seconds, *losses))
    ours, adam, our_losses, adam_losses = zip(*turns, strict=True)
    no_higher = sum(
        one <= other + 1e-9 * abs(other) for one, other in zip(our_losses, adam_losses, strict=True)
    )
    measured = (
        f"{_ratio(median(ours), median(adam))}; mean loss {mean(our_losses):.4f} against "
        f"{mean(adam_losses):.4f}, no higher for {no_higher} of {len(people)}"
    )
    met = median(adam) >= 100 * median(ours) and no_higher == len(people)
    return Figure(work, measured, "100 times, no higher loss", met) if judged else Figure(work, measured)


def _default_loss(trained: Sail, person: Cohort) -> Loss:
    """The laps are read once and summed into one quadratic, which makes Adam's steps as cheap as can be."""
    loss = trained.loss(person)
    hessian, pull = loss.hessian[0] + trained.space.prior.inverse(), 2 * loss.pull[0]
    constant = loss.constant[0]
    return lambda z: constant + z @ (hessian @ z - pull)


def _paper_loss(trained: Frozen, person: Cohort) -> Loss:
    ((key, trials),) = person.contexts.items()
    bases, readout, precision = trained.bases[key], trained.readout, trained.space.prior.inverse()
    deviations = bases.frame.deviations(trials.trajectories).flatten(1)
    weights = deviations.isfinite().sum(0) / readout.noise
    seen = Observation(trained.decoder(bases.view), deviations.nanmean(0).nan_to_num(), weights)
    return lambda z: seen.residuals(z[None] + readout.centre).square().sum() + z @ precision @ z


def _adam(loss: Loss, size: int, rate: float) -> Tensor:
    latent = torch.zeros(size, dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.Adam([latent], rate, fused=True)
    for _ in range(STEPS):
        optimiser.zero_grad()
        loss(latent).backward()
        optimiser.step()
    return latent.detach()


def _timed(work: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def _usual(works: Iterable[Callable[[], Any]]) -> float:
    return median(_timed(work)[0] for work in works for _ in range(REPEATS))


def _ratio(ours: float, adam: float) -> str:
    return f"{ours * 1000:.2f} ms against Adam's {adam * 1000:.0f} ms: {adam / ours:.0f} times faster"
