"""Scores the default recipe without each of its terms, or both recipes, against simulated truth."""

import argparse
import time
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

from assessment.arrays import Columns
from assessment.evaluation.measures import cosine, in_deviations, spearman
from assessment.evaluation.methods import Fold, served
from assessment.evaluation.results import table
from assessment.fitting import fit_all
from assessment.model import RECIPES, Model
from assessment.training import TrainingSettings, assemble
from benchmarks.evaluation.cache import CACHE
from benchmarks.evaluation.promises import intervals
from benchmarks.evaluation.runs import SEEDS, Bench
from benchmarks.evaluation.simulation import (
    RAISE,
    SIMULATED,
    STUDIED,
    STUDIED_PEOPLE,
    TRAINING_TRIALS,
    Simulation,
)
from benchmarks.evaluation.truth import FEW, MANY, Truth
from models.sail import bases, likelihood, training
from sports.racing.spec import RACING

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
                results[term, size].append(measured(_trained(truth.fold, size, "default"), truth))
            print(bench.name, bench.seed, size, term, np.round(results[term, size][-1], 3), flush=True)
    titles = [f"{title}, {size}" for size in SIZES for title in TITLES]
    rows = (
        [term, *(f"{v:.3f}" for n in SIZES for v in np.mean(results[term, n], axis=0))] for term in WITHOUT
    )
    return table(["Without", *titles], rows)


def recipes(cache: Path) -> str:
    """The simulated drivers up to the last studied one are tested, and the others are trained on."""
    whole = Bench("simulated-racing", 0, None, cache).population
    tested = [*STUDIED, *range(STUDIED.start)]
    others = [
        replace(person, trials=person.trials[:TRAINING_TRIALS]) for person in whole.tested[STUDIED.stop :]
    ]
    simulation = replace(
        whole, tested=[whole.tested[i] for i in tested], truth=[whole.truth[i] for i in tested]
    )
    contexts, rows = list(whole.domain.contexts.values()), []
    fold = Fold.of(Columns(RACING), contexts, contexts[1], others, simulation.tested, 0)
    truth = Truth(simulation, fold)
    for size, recipe in product((*SIZES, 300), ("default", "paper")):
        started = time.process_time()
        model = _trained(fold, size, recipe)
        seconds, covered = time.process_time() - started, intervals(model, truth)
        shares = ", ".join(f"{covered[f'covered/{count}']:.2f}" for count in (1, FEW, MANY))
        rows.append(
            [
                str(size),
                f"`{recipe}`",
                *(f"{v:.2f}" for v in measured(model, truth)),
                shares,
                f"{seconds:.0f}",
            ]
        )
        print(rows[-1], flush=True)
    return table(["People", "Recipe", *TITLES, "Coverage at 1, 4 and 16 trials", "Seconds"], rows)


def _trained(fold: Fold, people: int, recipe: str) -> Model:
    settings = TrainingSettings.model_validate({"recipe": recipe, "seed": fold.seed})
    return assemble(fold.columns.spec, fold.trained, fold.training[:people], RECIPES[recipe], settings)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.evaluation.terms", description=__doc__)
    parser.add_argument("--recipes", action="store_true", help="compare the recipes at three sizes instead")
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    parser.add_argument("--cache", type=Path, default=CACHE)
    options = parser.parse_args()
    torch.set_num_threads(1)
    print(recipes(options.cache) if options.recipes else terms(options.seeds, options.cache))


if __name__ == "__main__":
    main()
