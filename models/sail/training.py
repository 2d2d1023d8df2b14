"""Estimates the weights of `model` from a cohort, in stages that need no learning rate or stopping rule.

The stages are: conditions; features; variance components, slices and offsets, in turn; each context's bases;
and how people learn. The last maximises a marginal likelihood, and the others are least squares, empirical
Bayes or the method of moments.
"""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import fields, replace
from functools import reduce
from operator import add

import torch
from torch import Tensor

from models.cohort import NOTHING, Cohort
from models.recipe import Recipe, Trained
from models.sail import contexts
from models.sail.conditions import Effects, candidates, identified, usual_values
from models.sail.contexts import Study, effects_of, sibling_of
from models.sail.features import (
    ContextEncoder,
    Encoding,
    Features,
    Summary,
    Transform,
    learn_shapes,
    reader_for,
)
from models.sail.learning import Learning
from models.sail.model import Sail
from models.sail.slices import Drills, People, Slices, learn_slices
from models.sail.statistics import Moments, average, group_means, regress, winsorised
from models.sail.variance import (
    CONTEXT_SHARE,
    TRIAL_SHARE,
    Cells,
    Difficulty,
    Mixed,
    Solution,
    Variance,
    clubs,
    learn_forecast,
    learn_variance,
)
from models.sail.weights import Local, Shared, Transfer

ROUNDS = 2


def train(cohort: Cohort, seed: int, device: str, progress: Callable[[float], None]) -> Trained:
    # A default device is a hook on every operation, which takes a third of a small cohort's time.
    with nullcontext() if device == "cpu" else torch.device(device), torch.inference_mode():
        model = _train(cohort.to(device), seed, progress)
    return Sail.load(model.state())


def _train(cohort: Cohort, seed: int, progress: Callable[[float], None]) -> Sail:
    people, everywhere = cohort.weights(), list(cohort.contexts.values())
    transform = Transform.learn([trials.metrics for trials in everywhere], powers=not cohort.design.timed)
    summaries = (Summary.of(t.trajectories, t.period, people, torch.ones(len(t.period))) for t in everywhere)
    outlines = [(s.mean, s.scatter.nanmean(0), float(s.weights.sum())) for s in summaries]
    encoder = ContextEncoder.learn(outlines, everywhere[0].trajectories.shape[2], seed)
    encodings = [encoder(mean, scatter) for mean, scatter, _ in outlines]
    conditions, condition_slopes, usual = _conditions(cohort, transform, encodings)
    studies = []
    for trials, encoding in zip(everywhere, encodings, strict=True):
        person = cohort.person[trials.period]
        record = contexts.local_record(trials, person, transform, conditions, condition_slopes, encoding)
        studies.append(Study.of(trials, people, person, transform, encoding, record))
    progress(0.2)

    shapes = learn_shapes([study.summary for study in studies], encodings, round(float(people.sum())))
    readers = [reader_for(shapes, study.summary, study.encoding) for study in studies]
    twin = cohort.design.twin
    raw = [
        torch.cat([study.trials.metrics.masked_fill(twin, torch.nan), study.amounts(reader)], dim=1)
        for study, reader in zip(studies, readers, strict=True)
    ]
    features = Features.learn(transform, raw, [study.trials.period for study in studies])
    values = [winsorised(part[:, features.used] / features.spread) for part in raw]
    studies, values = _without_outliers(studies, values)
    cells = [
        study.cells(part, index) for index, (study, part) in enumerate(zip(studies, values, strict=True))
    ]
    progress(0.4)

    difficulty = Difficulty.learn(_joined(cells), len(features.metrics))
    variance, slices, drills, known = _embed(cohort, features, difficulty, studies, values, cells)
    progress(0.6)

    shown = slices.parts[1] * slices.visible[:, None]
    inputs = contexts.covariates(features.on_channels(*shapes.shape[:2]), slices.features, shown)
    pooled = reduce(add, (_encoded(study.moments(inputs, known), study.encoding) for study in studies))
    slopes = pooled.solve(torch.zeros_like(pooled.products))
    transfer = Transfer(
        encoder, shapes, slopes, conditions, condition_slopes, usual, _noise(studies), difficulty
    )
    taper, timed = _taper(known.mean @ shown.T, known, slices, people), torch.tensor(cohort.design.timed)
    shared = Shared(
        features,
        variance,
        slices,
        drills,
        taper,
        timed,
        torch.tensor(cohort.design.peak),
        twin,
        cohort.shows,
        transfer,
        Learning(NOTHING),
    )

    built: dict[int, Local] = {}
    keys = list(cohort.contexts)
    for index in sorted(range(len(keys)), key=lambda index: -len(cells[index].period)):
        own = replace(known, offsets=known.offsets[index, None], precision=known.precision[index])
        share, sibling = len(cells[index].period) / cohort.periods, sibling_of(keys[index], cohort, built)
        built[keys[index]] = contexts.build(
            shared, studies[index], readers[index], cells[index], own, sibling, share
        )
        progress(0.7 + 0.3 * len(built) / len(keys))
    if len((club := clubs(_joined(cells), cohort.person)).unique()) > 1:
        # Drills tell how clubs differ in the slices, and nothing tells how they differ in the rest.
        apart = slices.habits[0, 0] + slices.loadings[0] ** 2 @ slices.unshown
        for key, own_cells in zip(keys, cells, strict=True):
            others = people[club != club[own_cells.period[0]]].sum() / people.sum()
            built[key].uncertainty[1] += 2 * apart / variance.person[0, 0]
            built[key].uncertainty[2] = 2 * apart * others**2 * cohort.drill_counts.any()
    return Sail(shared, built).with_learning(cohort)


def _conditions(
    cohort: Cohort, transform: Transform, encodings: list[Encoding]
) -> tuple[Effects, Tensor, Tensor]:
    """Estimate the conditions' effects over all contexts, on the metrics and on the encoded trajectories."""
    everywhere, first = list(cohort.contexts.values()), cohort.design.first_values
    declared = torch.cat([trials.conditions for trials in everywhere])
    usual = usual_values(declared, first)
    rows = candidates(
        declared, torch.cat([trials.days for trials in everywhere]), cohort.design, usual, usual
    )
    rows = rows[
        identified(
            sum(
                (contexts.condition_moments(t, t.metrics.float(), rows)[0] for t in everywhere),
                torch.zeros(()),
            )
        )
    ]
    gram = metrics = encoded = torch.zeros(())
    for trials, encoding in zip(everywhere, encodings, strict=True):
        own, products = contexts.condition_moments(trials, contexts.flat(trials, transform), rows)
        along = products[:, : -len(transform)].unflatten(1, trials.trajectories.shape[1:]).permute(2, 0, 1)
        gram, metrics, encoded = (
            gram + own,
            metrics + products[:, -len(transform) :],
            encoded + encoding.encode(along),
        )
    values, variance = effects_of(gram, metrics)
    return replace(rows, values=values, variance=variance), effects_of(gram, encoded)[0], usual


def _without_outliers(studies: list[Study], values: list[Tensor]) -> tuple[list[Study], list[Tensor]]:
    squares = spare = torch.zeros(())
    for study, part in zip(studies, values, strict=True):
        cells = study.cells(part, 0)
        squares = squares + (study.weights[:, None] * (part - cells.means[study.row]) ** 2).nansum(0)
        spare = spare + (cells.counts - 1).clamp_min(0).sum(0)
    deviation = ((squares + TRIAL_SHARE) / (spare + 1)).sqrt()
    pairs = [study.without_outliers(part, deviation) for study, part in zip(studies, values, strict=True)]
    return [study for study, _ in pairs], [part for _, part in pairs]


def _joined(parts: list[Cells]) -> Cells:
    return Cells(*(torch.cat([getattr(part, field.name) for part in parts]) for field in fields(Cells)))


def _embed(
    cohort: Cohort,
    features: Features,
    difficulty: Difficulty,
    studies: list[Study],
    values: list[Tensor],
    parts: list[Cells],
) -> tuple[Variance, Slices, Drills, Solution]:
    """Alternates between the shared weights, and everyone's latent vectors with the contexts' offsets."""
    cells, trials, weights = (
        _joined(parts),
        torch.cat(values),
        torch.cat([study.weights for study in studies]),
    )
    starts = torch.tensor([0] + [len(part.period) for part in parts]).cumsum(0)
    cell = torch.cat([study.row + start for study, start in zip(studies, starts, strict=False)])
    people, metrics = cohort.weights(), len(features.metrics)
    own = torch.nn.functional.pad(cohort.shows[:, features.metrics], (0, trials.shape[1] - metrics))
    own[:, 0] = cohort.shows[:, cohort.design.twin].any(1)
    drills, results = Drills.norms(cohort)
    drilled = cohort.shows & ~drills.centre.isnan()

    def from_trials(cells: Cells, variance: Variance) -> Mixed:
        person = variance.person.expand(cohort.periods, -1, -1)
        return Mixed(cells, variance, identity, torch.zeros_like(person[:, 0]), person)

    identity = torch.eye(trials.shape[1], dtype=torch.float64)
    guesses = (1 - TRIAL_SHARE) * identity, CONTEXT_SHARE * identity, TRIAL_SHARE / 2 * identity
    variance = Variance(*guesses, 0 * identity[0])
    known = from_trials(cells, variance).solve(difficulty)
    # At first each club's features are about its own mean, so its results must be too.
    club = clubs(cells, cohort.person)
    means, members = group_means(results, club, len(club), torch.ones(len(club)))
    targets = results - (means * members / (members + 1))[club]
    for _ in range(ROUNDS):
        offsets = known.offsets[cells.context]
        net, net_trials = replace(cells, means=cells.means - offsets), trials - offsets[cell]
        if not cohort.design.timed:
            variance = replace(
                variance, forecast=learn_forecast(net_trials, cells.period[cell], weights, metrics)
            )
        variance = learn_variance(net, net_trials, cell, weights, variance.forecast)
        shown = from_trials(net, variance)
        everyone = People(
            shown.mean(), average(shown.covariance, people), people, len(trials) - len(net.means)
        )
        slices, drills = learn_slices(everyone, variance, own, drills, targets, drilled)
        targets, prior = (
            results,
            drills.condition(results, cohort.drill_counts, slices.prior, club, slices.shown_prior),
        )
        del shown  # it holds a matrix for each cell
        known = Mixed(cells, variance, slices.features, *prior).solve(difficulty)
    return variance, slices, _with_trial_metrics(drills, features, variance, slices, difficulty), known


def _with_trial_metrics(
    drills: Drills, features: Features, variance: Variance, slices: Slices, difficulty: Difficulty
) -> Drills:
    """Return the drills extended so that a result for a trial metric counts as one trial anywhere."""
    metrics = len(features.metrics)
    (rows,) = (slices.shown_by.any(0)[:metrics] & drills.centre[features.metrics].isnan()).nonzero().T
    centre, noise = (
        difficulty.centre[:metrics],
        (variance.context + variance.trial).diagonal() + difficulty.seen,
    )
    norms = (part[features.metrics] for part in (features.in_units(centre), features.units(centre)))
    pairs = zip(vars(drills).values(), (*norms, slices.features, noise), strict=True)
    return Drills(*(old.index_copy(0, features.metrics[rows], new[rows]) for old, new in pairs))


def _encoded(moments: Moments, encoding: Encoding) -> Moments:
    squares = moments.squares / encoding.amplitude**2 / len(encoding.points)
    return replace(moments, products=encoding.encode(moments.products), squares=squares)


def _noise(studies: list[Study]) -> Tensor:
    """Return the variance of trials in each band [B, 1, D], in squared amplitudes of the channel.

    Where nobody repeats a trial, it is taken as a share of the variance between people.
    """
    squares = counts = torch.zeros(())
    for study in studies:
        guess = TRIAL_SHARE * study.summary.scatter.nanmean(0) / len(study.repeats[0])
        own, spare = (part.mean(1, keepdim=True) for part in study.repeats)
        weight = ~guess.isnan() * (1 - 1 / len(study.summary.periods)) / len(studies)
        squares = squares + (own + guess.nan_to_num() * weight) / study.encoding.amplitude**2
        counts = counts + spare + weight
    return (squares / counts).nan_to_num().clamp_min(1e-6)


def _taper(levels: Tensor, known: Solution, slices: Slices, people: Tensor) -> Tensor:
    """Return how fast the gain from a subskill shrinks as its level rises, from 0 (not at all) to 0.5.

    It is the quadratic term in a regression of people's fitted performance on their subskill levels.
    """
    worth = slices.loadings[0]
    inputs = torch.stack([levels @ worth, -(levels.clamp(-3, 3) ** 2) @ worth / 2], dim=1)
    scales = torch.tensor([1.0, 0.2], dtype=torch.float64)
    return (
        regress(inputs, known.mean @ slices.features[0], people, torch.arange(2), scales)
        .weights[1]
        .clamp(0, 0.5)
    )


SAIL = Recipe(train, Sail.load, min_participants=1)
