"""Runs one method on one cohort with one seed, and keeps what is slow in a cache."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

from assessment.arrays import Columns
from assessment.evaluation.measures import measure, thirds
from assessment.evaluation.methods import METHODS, Fold, served, split
from assessment.evaluation.results import MethodName
from assessment.training import TrainingSettings, train
from benchmarks.evaluation.cache import cached
from benchmarks.evaluation.cohorts import COMPARED, Domain, real
from benchmarks.evaluation.promises import promises
from benchmarks.evaluation.simulation import SIMULATED, Simulating, Simulation
from benchmarks.evaluation.truth import FEW, Truth
from sports.catalogue import PRESETS

SEEDS = (0, 1, 2)
FOLDS = 4
COHORTS = (*SIMULATED, *COMPARED)


@dataclass(frozen=True)
class Run:
    """One method's figures on each fold of a cohort, and its overall skill for each held-out person."""

    folds: list[dict[str, float]]
    overall: dict[str, float]  # by participant


@dataclass(frozen=True)
class Bench:
    """One cohort and seed. The seed picks who is held out, and starts the training."""

    name: str
    seed: int
    data: Path | None
    cache: Path

    @cached_property
    def cohort(self) -> Domain | Simulation:
        if self.name not in SIMULATED:
            return real(self.name, self.data, self.cache)
        return self.population.turn(self.seed)

    @property
    def population(self) -> Simulation:
        return cached(
            self.cache / "cohorts" / self.name, lambda: Simulating(SIMULATED[self.name]).population()
        )

    @cached_property
    def folds(self) -> list[Fold]:
        cohort = self.cohort
        domain = cohort.domain if isinstance(cohort, Simulation) else cohort
        columns, contexts = Columns(PRESETS[domain.preset].spec), list(domain.contexts.values())
        if isinstance(cohort, Simulation):
            return [Fold.of(columns, contexts, contexts[1], domain.people, cohort.tested, self.seed)]
        return split(columns, contexts, domain.people, FOLDS, self.seed)

    @cached_property
    def groups(self) -> dict[str, str]:
        given = self.cohort.groups if isinstance(self.cohort, Domain) else {}
        return given or thirds(self.folds[0].columns, self.folds[0].known + self.folds[0].held_out)

    def run(self, method: MethodName) -> Run:
        if isinstance(self.cohort, Simulation):
            return Run([self._against_truth(method, Truth(self.cohort, self.folds[0]))], {})
        results = [measure(METHODS[method](fold), fold, FEW, self.groups) for fold in self.folds]
        return Run([r.measures for r in results], {k: v for r in results for k, v in r.overall.items()})

    def _against_truth(self, method: MethodName, truth: Truth) -> dict[str, float]:
        fold, found = truth.fold, {}
        if method == "default":
            model = train(
                fold.columns.spec, fold.trained, fold.training, TrainingSettings(seed=self.seed)
            ).model
            assess, found = served(model, fold), promises(model, truth)
        else:
            assess = METHODS[method](fold)
        return (
            found
            | measure(assess, fold, FEW, self.groups).measures
            | truth.measure(assess, method == "default")
        )


def run_path(cache: Path, name: str, method: str, seed: int) -> Path:
    return cache / "runs" / name / f"{method}-{seed}.json"


def save(path: Path, run: Run) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(asdict(run), default=float))


def load(cache: Path, name: str, method: str) -> list[Run]:
    """Return a method's cached runs on one cohort, one for each seed that has been run."""
    paths = (run_path(cache, name, method, seed) for seed in SEEDS)
    return [Run(**json.loads(path.read_text())) for path in paths if path.exists()]
