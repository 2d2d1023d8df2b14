"""Scores the default recipe without each of its terms, against simulated truth."""

import argparse
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

from assessment.evaluation.measures import cosine, in_deviations
from assessment.evaluation.methods import Fold, served
from assessment.evaluation.results import table
from assessment.fitting import fit_all
from assessment.model import RECIPES, Model
from assessment.statistics import spearman
from assessment.training import TrainingSettings, assemble
from benchmarks.evaluation.cache import CACHE
from benchmarks.evaluation.runs import SEEDS, Bench
from benchmarks.evaluation.simulation import (
    RAISE,
    SIMULATED,
    STUDIED_PEOPLE,
    Simulation,
)
from benchmarks.evaluation.truth import FEW, MANY, Truth
from models.sail import bases, likelihood, training

SIZES, TITLES = (20, 70), ("Score", "Cosine", "Gain's error")
WITHOUT: dict[str, Callable[[], AbstractContextManager[Any]]] = {
    "Nothing": nullcontext,
    "The objective, leaving its closed-form start": lambda: patch.object(
        likelihood, "objective", lambda parameters, _: 0 * parameters.common_form
    ),
    "The swap loss": lambda: patch.object(likelihood, "swap_loss", lambda *_: 0),
    "The trajectory loss's prior": lambda: patch.object(likelihood, "MIN_COMPONENTS", np.inf),
    "The time warp": lambda: patch.object(bases.LinearBases, "_warp", lambda _, gap: torch.zeros_like(gap)),
    "Diminishing returns": lambda: patch.object(training, "_taper", lambda *_: torch.zeros(()).double()),
}


def measured(model: Model, truth: Truth) -> list[float]:
    """Return the means over subskills of the score's correlation, and the what-if's cosine and gain error."""
    (rows, _), context = model.readout, truth.fold.trained[0]
    scores = np.array([rows[:-1] @ f.mean for f in fit_all(model, truth.people(slice(MANY), False), MANY)])
    ranks, points = spearman(scores.T, truth.skills.T), RAISE / truth.lines(scores)[0]
    studied = truth.people(slice(-FEW, None), drills=False)[:STUDIED_PEOPLE]
    improve, found = served(model, replace(truth.fold, untrained=None))(studied).improve, []
    assert improve
    for k, name in enumerate(truth.subskills):
        if real := truth.effects.get(name):
            drawn = [improve(context, person, k, points[k]) for person in range(STUDIED_PEOPLE)]
            ours, theirs = (
                in_deviations(truth.fold, context, np.array([e[0] for e in s])) for s in (drawn, real)
            )
            gains = np.array([[effect[1] for effect in effects] for effects in (drawn, real)])
            alike = np.mean(list(map(cosine, ours, theirs))) / truth.ceilings[name].mean()
            found.append([ranks[k], alike, np.abs(gains[0] - gains[1]).mean() / gains[1].mean()])
    return list(np.nanmean(found, axis=0))


def terms(seeds: Sequence[int], cache: Path) -> str:
    results = defaultdict(list)
    for bench in (Bench(name, seed, None, cache) for seed in seeds for name in SIMULATED):
        assert isinstance(bench.cohort, Simulation)
        truth = Truth(bench.cohort, bench.folds[0])
        for size, term in product(SIZES, WITHOUT):
            with WITHOUT[term]():
                results[term, size].append(measured(_trained(truth.fold, size), truth))
            print(bench.name, bench.seed, size, term, np.round(results[term, size][-1], 3), flush=True)
    titles = [f"{title}, {size}" for size in SIZES for title in TITLES]
    rows = (
        [term, *(f"{v:.3f}" for n in SIZES for v in np.mean(results[term, n], axis=0))] for term in WITHOUT
    )
    return table(["Without", *titles], rows)


def _trained(fold: Fold, people: int) -> Model:
    settings = TrainingSettings(seed=fold.seed)
    return assemble(fold.columns.spec, fold.trained, fold.training[:people], RECIPES["default"], settings)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.evaluation.terms", description=__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    parser.add_argument("--cache", type=Path, default=CACHE)
    options = parser.parse_args()
    torch.set_num_threads(1)
    print(terms(options.seeds, options.cache))


if __name__ == "__main__":
    main()
