"""Twenty simulated musicians, each playing a few pieces once: `python -m benchmarks.scattered`.

Teachers rate each performance, and its metrics come with it. Held-out people are ranked without their
ratings, against ridge regression on the same metrics.
"""

import argparse
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from assessment.extension import build_bases
from assessment.fitting import fit
from assessment.model import RECIPES
from assessment.records import Context, Person, TrialRecord
from assessment.skill import scores
from assessment.statistics import spearman
from assessment.training import TrainingSettings, assemble
from sports.layout import Axis, Layout, Segment
from sports.signals import Array
from sports.spec import DomainSpec

SUBSKILLS = {"timing": 3, "touch": 3, "accuracy": 2}
METRICS = [f"{name}_{number}" for name, count in SUBSKILLS.items() for number in range(count)]
SPEC = DomainSpec.model_validate(
    {
        "axis": "time",
        "channels": {"beat_length": {"unit": "s"}, "loudness": {"unit": "dB"}},
        "metrics": {name: {"better": "lower"} for name in METRICS} | {"rating": {"better": "higher"}},
        "subskills": {name: {"metrics": [m for m in METRICS if m.startswith(name)]} for name in SUBSKILLS},
        "performance": {"metric": "rating", "better": "higher"},
    }
)
PEOPLE, EACH, FOLDS = 20, 4, 5
AXIS = np.linspace(0, 1, 41)
LAYOUT = Layout(
    axis=Axis(name="time", unit="", values=AXIS.tolist()), segments=[Segment(name="all", start=0, end=1)]
)


@dataclass(frozen=True)
class Case:
    pieces: int
    difficulty: float  # how much pieces differ in their metrics, in standard deviations of people


CASES = {"7 pieces": Case(7, 0.7), "7 pieces, much alike": Case(7, 0.2), "40 pieces": Case(40, 0.5)}


def cohort(case: Case, seed: int) -> tuple[list[Context], list[Person]]:
    """Some metrics say little. Teachers weigh the subskills unevenly, and also hear what no metric shows."""
    random = np.random.default_rng(seed)
    loadings = np.repeat(np.eye(len(SUBSKILLS)), list(SUBSKILLS.values()), axis=0)
    loadings *= random.uniform(0, 1, (len(METRICS), 1))
    taste = random.dirichlet(np.ones(len(SUBSKILLS)))
    hardness = case.difficulty * random.standard_normal((case.pieces, len(METRICS)))
    phrasing, people = random.standard_normal((case.pieces, 2, len(AXIS))), []
    for number in range(PEOPLE):
        skills = 0.7 * random.standard_normal() + 0.7 * random.standard_normal(len(SUBSKILLS))
        habits, unheard, trials = random.normal(0, 0.4, len(METRICS)), random.normal(0, 0.35), []
        for turn, piece in enumerate(random.choice(case.pieces, EACH, replace=False).tolist()):
            form = skills + random.normal(0, 0.5, len(SUBSKILLS))
            errors = hardness[piece] + habits - loadings @ form + random.normal(0, 0.5, len(METRICS))
            rating = np.clip(3 + taste @ form + unheard + random.normal(0, 0.4), 1, 5)
            beat, loud = phrasing[piece] + np.exp(-0.2 * form[:2, None]) * random.standard_normal(
                (2, len(AXIS))
            )
            aligned = {"beat_length": 0.6 + 0.05 * beat + 0.1 * habits[0], "loudness": 60 + 4 * loud}
            metrics = dict(zip(METRICS, np.exp(0.5 * errors).tolist(), strict=True)) | {
                "rating": float(rating)
            }
            moment = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=number, minutes=turn)
            trials.append(TrialRecord(EACH * number + turn, piece, moment, aligned, metrics))
        people.append(Person(f"p{number:02}", trials))
    return [Context(key, f"piece-{key}", LAYOUT) for key in range(case.pieces)], people


def by_model(contexts: list[Context], known: list[Person], unrated: list[Person]) -> list[float]:
    model = assemble(SPEC, contexts, known, RECIPES["default"], TrainingSettings())
    for key in sorted({trial.context for person in unrated for trial in person.trials}):
        if not model.has_context(key):
            model = model.extended(build_bases(model, contexts[key], unrated))
    return [float(scores(model, fit(model, person))[0][-1]) for person in unrated]


def by_ridge(known: list[Person], unrated: list[Person]) -> list[float]:
    def table(person: Person) -> Array:
        return np.array([[trial.metrics[name] for name in METRICS] for trial in person.trials])

    ratings = [trial.metrics["rating"] for person in known for trial in person.trials]
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-2, 3, 26)))
    ridge.fit(np.vstack(list(map(table, known))), ratings)
    return [float(ridge.predict(table(person)).mean()) for person in unrated]


def ranks(case: Case, seed: int) -> tuple[float, float]:
    """The model's rank correlation with people's mean rating, pooled over folds, and ridge regression's."""
    contexts, people = cohort(case, seed)
    ours, theirs = np.empty((2, PEOPLE))
    for fold in range(FOLDS):
        known = [person for number, person in enumerate(people) if number % FOLDS != fold]
        unrated = [
            replace(p, trials=[replace(t, metrics={m: t.metrics[m] for m in METRICS}) for t in p.trials])
            for p in people[fold::FOLDS]
        ]
        ours[fold::FOLDS], theirs[fold::FOLDS] = by_model(contexts, known, unrated), by_ridge(known, unrated)
    truth = np.array([np.mean([trial.metrics["rating"] for trial in person.trials]) for person in people])
    return float(spearman(ours, truth)), float(spearman(theirs, truth))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 12), help="from, and up to")
    seeds = range(*parser.parse_args().seeds)
    print(
        "| Simulated cohort | Subskill | Ridge regression | Difference (standard error) |\n|---|---|---|---|"
    )
    for name, case in CASES.items():
        ours, theirs = np.array([ranks(case, seed) for seed in seeds]).T
        gap = f"{np.mean(ours - theirs):.3f} ({np.std(ours - theirs, ddof=1) / len(seeds) ** 0.5:.3f})"
        print(f"| {name} | {ours.mean():.3f} | {theirs.mean():.3f} | {gap} |", flush=True)


if __name__ == "__main__":
    main()
