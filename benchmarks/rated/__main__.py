"""python -m benchmarks.rated DATA_FOLDER"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from assessment.fitting import fit
from assessment.records import Person
from assessment.skill import skill
from assessment.training import TrainingSettings, train
from benchmarks.rated.cohort import RATING, SPEC, Rated, read_cohort, unrated
from sports.signals import Array
from sports.spec import DURATION

FOLDS, RESAMPLES = 6, 2000
METRICS = [DURATION, *(name for name in SPEC.metrics if name != RATING)]


def means(people: list[Person], names: list[str]) -> Array:
    return np.array(
        [np.mean([[t.metrics[name] for name in names] for t in p.trials], axis=0) for p in people]
    )


def foretell(cohort: Rated, known: list[Person], unknown: list[Person]) -> dict[str, Array]:
    """Each method's forecast of the unknown people's mean rating, so that folds can be pooled."""
    model = train(SPEC, [cohort.context], known, TrainingSettings()).model

    def positions(people: list[Person]) -> Array:
        answers = [skill(model, fit(model, unrated(person))).percentile for person in people]
        return np.array([answer.position if answer else 50.0 for answer in answers])

    inputs, ratings, new = means(known, METRICS), means(known, [RATING])[:, 0], means(unknown, METRICS)
    best = int(np.abs([spearmanr(column, ratings).statistic for column in inputs.T]).argmax())
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-2, 3, 26))).fit(inputs, ratings)
    return {
        "Subskill's percentile": positions(unknown),
        "Ridge regression on the same metrics": ridge.predict(new),
        "The best single metric, chosen in training": np.polyval(
            np.polyfit(inputs[:, best], ratings, 1), new[:, best]
        ),
    }


def ranking(cohort: Rated, draws: int) -> None:
    people, ratings = cohort.people, means(cohort.people, [RATING])[:, 0]
    forecasts: dict[str, Array] = defaultdict(lambda: np.empty((draws, len(people))))
    for draw in range(draws):
        for known, unknown in KFold(FOLDS, shuffle=True, random_state=draw).split(people):
            found = foretell(cohort, [people[i] for i in known], [people[i] for i in unknown])
            for method, values in found.items():
                forecasts[method][draw, unknown] = values
    forecasts["Duration, slower being better"] = means(people, [DURATION]).T
    forecasts["Mean offset, chosen in hindsight"] = -means(people, ["mean_offset"]).T
    resamples = np.random.default_rng(0).integers(len(people), size=(RESAMPLES, len(people)))
    print("| Method | Spearman | 90% interval |\n|---|---|---|")
    for method, values in forecasts.items():
        value, *resampled = (
            spearmanr(np.c_[ratings[rows], values.T[rows]]).statistic for rows in (slice(None), *resamples)
        )
        low, high = np.quantile([_first_row(each) for each in resampled], [0.05, 0.95])
        print(f"| {method} | {_first_row(value):.3f} | {low:.2f} to {high:.2f} |")


def _first_row(correlations: Array) -> float:
    """The mean correlation of the first variable with the others."""
    return float(correlations[0, 1:].mean() if np.ndim(correlations) else correlations)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--draws", type=int, default=10, help="Of the folds.")
    arguments = parser.parse_args()
    ranking(read_cohort(arguments.data), arguments.draws)


if __name__ == "__main__":
    main()
