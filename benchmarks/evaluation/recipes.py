"""Compares the two recipes with plain methods at three cohort sizes, against simulated truth.

python -m benchmarks.evaluation.recipes runs them, and rewrites that table of docs/comparison.md.
"""

import argparse
import time
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import torch

from assessment.arrays import Columns
from assessment.evaluation.methods import METHODS, Fold, served
from assessment.evaluation.results import MISSING, table
from assessment.model import RECIPES
from assessment.statistics import spearman
from assessment.training import TrainingSettings, assemble
from benchmarks.evaluation.cache import CACHE
from benchmarks.evaluation.page import rewrite
from benchmarks.evaluation.promises import intervals
from benchmarks.evaluation.runs import Bench, Run, load, run_path, save
from benchmarks.evaluation.simulation import SIMULATED, STUDIED, TRAINING_TRIALS, Simulation
from benchmarks.evaluation.tables import average, averaged, by_count, cell
from benchmarks.evaluation.truth import MANY, Truth
from models.cohort import composites, standard_metrics
from sports.catalogue import PRESETS

SEEDS_BY_SIZE = {20: (0, 1, 2), 70: (0, 1), 300: (0,)}
"""Larger cohorts get fewer seeds, because they are slower to train and their draws overlap more."""
TITLES = {
    "default": "`default`",
    "paper": "`paper`",
    "linear_regression": "Linear regression",
    "own_metrics": "Mean of own metrics",
}
PEOPLE = {"simulated-racing": "drivers", "simulated-baseball": "hitters"}


def drawn(population: Simulation, size: int, seed: int) -> Truth:
    """Return a test of the same people at every size, with a random draw of the others to train on."""
    tested = [*STUDIED, *range(STUDIED.start)]
    simulation = replace(
        population,
        tested=[population.tested[index] for index in tested],
        truth=[population.truth[index] for index in tested],
    )
    others = np.random.default_rng(seed).permutation(range(STUDIED.stop, len(population.tested)))
    training = [population.tested[index] for index in others[:size]]
    training = [replace(person, trials=person.trials[:TRAINING_TRIALS]) for person in training]
    home = next(iter(population.domain.contexts.values()))
    columns = Columns(PRESETS[population.domain.preset].spec)
    return Truth(simulation, Fold.of(columns, [home], None, training, simulation.tested, seed))


def measured(method: str, truth: Truth) -> dict[str, float]:
    fold = truth.fold
    if method == "own_metrics":
        people = fold.columns.cohort(truth.people(slice(MANY), drills=False))
        scores = composites(standard_metrics(people, fold.training_cohort), people.shows).numpy()
        ranks = dict(zip(truth.subskills, spearman(scores.T, truth.skills.T), strict=True))
        return {f"score/many/{name}": ranks[name] for name in truth.effects}
    if method == "linear_regression":
        return truth.measure(METHODS["linear_regression"](fold), False)
    settings = TrainingSettings.model_validate({"recipe": method, "seed": fold.seed})
    started = time.process_time()
    model = assemble(fold.columns.spec, fold.trained, fold.training, RECIPES[method], settings)
    found = {"seconds": time.process_time() - started}
    return found | intervals(model, truth) | truth.measure(served(model, fold), True)


def comparison(cache: Path) -> str:
    rows = []
    for name, size, (method, title) in product(SIMULATED, SEEDS_BY_SIZE, TITLES.items()):
        means = averaged(load(cache, f"{name}-{size}", method))
        scores = (cell(average(prefix, means)) for prefix in ("score/many", "cosine", "gain_error"))
        covered = cell(by_count("covered")(means)) if "covered/1" in means else MISSING
        rows.append(
            [f"{size} {PEOPLE[name]}", title, *scores, covered, cell(means.get("seconds", np.nan), 1)]
        )
    heads = ["Score", "Cosine", "Gain's error", "Coverage at 1, 4 and 16 trials", "Seconds"]
    return table(["Trained on", "Method", *heads], rows)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.evaluation.recipes", description=__doc__)
    parser.add_argument("--methods", nargs="*", choices=TITLES, default=TITLES)
    parser.add_argument("--only", nargs="+", choices=SIMULATED, default=SIMULATED, help="cohorts")
    parser.add_argument("--resume", action="store_true", help="run only what the cache lacks")
    parser.add_argument("--cache", type=Path, default=CACHE)
    options = parser.parse_args()
    torch.set_num_threads(1)
    for name in options.only:
        population = Bench(name, 0, None, options.cache).population
        for size, seeds in SEEDS_BY_SIZE.items():
            for seed, method in product(seeds, options.methods):
                path = run_path(options.cache, f"{name}-{size}", method, seed)
                if not (options.resume and path.exists()):
                    save(path, Run([measured(method, drawn(population, size, seed))], {}))
                    print(f"{name}, {size} people, seed {seed}, {method}", flush=True)
    rewrite({"recipes": comparison(options.cache)})


if __name__ == "__main__":
    main()
