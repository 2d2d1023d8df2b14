"""Ranks held-out boxers from 3D keypoints and a spec alone, beside ridge regression on the same metrics.

The target, `faults`, is model-labelled from coaches' comments. It is not their rating.

python -m benchmarks.rated.boxing DATA_FOLDER
"""

import csv
import sys
from collections import defaultdict
from datetime import timedelta
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import LeaveOneGroupOut
from sklearn.preprocessing import StandardScaler

from assessment.fitting import fit
from assessment.records import Context, Person, TrialRecord
from assessment.skill import skill
from assessment.training import TrainingSettings, train
from benchmarks.rated.cohort import START, unrated
from sports.catalogue import sport_of
from sports.layout import ContextSettings
from sports.signals import Array
from sports.spec import DURATION, DomainSpec
from sports.trial import ReadOptions, measure

SPEC = DomainSpec.model_validate_json(Path(__file__).with_name("boxing.json").read_bytes())
FAULTS = SPEC.performance.metric
METRICS = [DURATION, *(name for name in SPEC.metrics if name != FAULTS)]
PENALTIES = np.logspace(-1, 4, 16)
RESAMPLES = 2000


def read_cohort(folder: Path) -> tuple[list[Context], list[Person]]:
    with (folder / "index.csv").open(newline="") as file:
        rows = list(enumerate(csv.DictReader(file)))
    sport, settings, options = sport_of(SPEC), ContextSettings(), ReadOptions()
    contexts, trials = [], defaultdict(list)
    for key, name in enumerate(sorted({row["context"] for _, row in rows})):
        own = [(n, row, (folder / row["file"]).read_bytes()) for n, row in rows if row["context"] == name]
        sketches = [sport.read(data, SPEC, settings, None, options).sketch for *_, data in own[::4]]
        layout = sport.survey([sketch for sketch in sketches if sketch], SPEC, settings, None)
        contexts.append(Context(key, name, layout))
        for number, row, data in own:
            (trial,) = sport.read(data, SPEC, settings, layout, options).trials
            metrics = (
                measure(SPEC, trial.samples, trial.aligned) | trial.metrics | {FAULTS: float(row[FAULTS])}
            )
            record = TrialRecord(number, key, START + timedelta(minutes=number), trial.aligned, metrics)
            trials[row["participant"]].append(record)
    return contexts, [Person(name, sorted(own, key=lambda trial: trial.id)) for name, own in trials.items()]


def table(people: list[Person]) -> tuple[Array, Array, Array]:
    """Return each punch's metrics and context, its faults, and the index of its boxer."""
    trials = [(index, trial) for index, person in enumerate(people) for trial in person.trials]
    inputs = np.array([[*(trial.metrics[name] for name in METRICS), trial.context] for _, trial in trials])
    return inputs, np.array([t.metrics[FAULTS] for _, t in trials]), np.array([i for i, _ in trials])


def forecasts(contexts: list[Context], known: list[Person], unknown: Person) -> dict[str, float]:
    """Return each method's forecast for one boxer, so that a higher one means more faults."""
    model = train(SPEC, contexts, known, TrainingSettings()).model
    percentile = skill(model, fit(model, unrated(unknown, FAULTS))).percentile
    (inputs, faults, boxers), (new, _, _) = table(known), table([unknown])
    scaler = StandardScaler().fit(inputs)
    # The penalty is chosen with whole people held out too.
    folds = list(LeaveOneGroupOut().split(inputs, groups=boxers))
    ridge = RidgeCV(PENALTIES, cv=folds, scoring="neg_mean_squared_error").fit(
        scaler.transform(inputs), faults
    )
    signs = [0, *(-SPEC.metrics[name].merit(1.0) for name in METRICS[1:]), 0]
    return {
        "Subskill's percentile": -percentile.position if percentile else -50.0,
        "Ridge regression on the same metrics": float(ridge.predict(scaler.transform(new)).mean()),
        "The metrics' mean z-score, in the spec's directions": float((scaler.transform(new) @ signs).mean()),
        "Duration": float(new[:, 0].mean()),
    }


def main(data: Path) -> None:
    contexts, people = read_cohort(data / "poses/boxing")
    found = [forecasts(contexts, [other for other in people if other is not one], one) for one in people]
    truth = np.array([table([person])[1].mean() for person in people])
    resamples = np.random.default_rng(0).integers(len(people), size=(RESAMPLES, len(people)))
    print("| Method | Spearman | 90% interval |\n|---|---|---|")
    for method in found[0]:
        values = np.array([one[method] for one in found])
        low, high = np.nanquantile(
            [spearmanr(values[i], truth[i]).statistic for i in resamples], [0.05, 0.95]
        )
        print(f"| {method} | {spearmanr(values, truth).statistic:.2f} | {low:.2f} to {high:.2f} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
