"""The figures of docs/baseball.md: python -m benchmarks.swings FOLDER_OF_REAL_DATA"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.stats import pearsonr

from assessment.records import Person, TrialRecord
from benchmarks.evaluation.cohorts import REAL, read_real, rows
from benchmarks.evaluation.simulation import Simulating
from sports.baseball.spec import BASEBALL

HITTERS, SWINGS = 60, 6
METRICS = ("hand_speed", *(metric for part in BASEBALL.subskills.values() for metric in part.metrics))


def mean(trials: list[TrialRecord], metric: str) -> float:
    return float(np.mean([trial.metrics[metric] for trial in trials]))


def report_metrics(people: list[Person]) -> None:
    """One swing's repeatability: the share of a context's variance that lies between people."""
    trials = [trial for person in people for trial in person.trials]
    contexts = np.array([trial.context for trial in trials])
    stints = np.array([f"{person.name} {trial.context}" for person in people for trial in person.trials])

    def centred(metric: str, groups: np.ndarray) -> np.ndarray:
        values = np.array([trial.metrics[metric] for trial in trials])
        return np.asarray(values - [values[groups == group].mean() for group in groups])

    split = [halves(person) for person in people]
    for metric in METRICS:
        by_half = [[mean(half.trials, metric) for half in own] for own in split]
        by_context = [[mean([t for t in p.trials if t.context == c], metric) for c in (0, 1)] for p in people]
        within, total = (
            np.var(centred(metric, groups), ddof=len(set(groups))) for groups in (stints, contexts)
        )
        hands, pelvis = (
            np.corrcoef(centred(metric, contexts), centred(peak, contexts))[0, 1]
            for peak in ("hand_speed", "pelvis_peak_speed")
        )
        print(
            f"  {metric:14} repeatability {1 - within / total:.2f}  swing to swing {np.sqrt(within):5.2f}"
            f"  halves {pearsonr(*np.transpose(by_half))[0]:5.2f}"
            f"  contexts {pearsonr(*np.transpose(by_context))[0]:5.2f}"
            f"  with hand speed {hands:5.2f}  with pelvis peak {pelvis:5.2f}"
        )


def halves(person: Person) -> list[Person]:
    """The earlier and the later half of the trials in each context."""
    counts, seen = Counter(trial.context for trial in person.trials), Counter[int]()
    parts: list[list[TrialRecord]] = [[], []]
    for trial in person.trials:
        parts[2 * seen[trial.context] >= counts[trial.context]].append(trial)
        seen[trial.context] += 1
    return [Person(person.name, part) for part in parts]


def main(data: Path) -> None:
    people = read_real("tennis", data).people
    listed = sum(int(row["swings_found"]) for row in rows(data / REAL["tennis"][1] / "index.csv"))
    print(f"tennis: {sum(len(person.trials) for person in people)} strokes of {listed} listed")
    report_metrics(people)

    print("simulated")
    simulating = Simulating("baseball")
    report_metrics(
        [simulating.record(p, SWINGS, SWINGS) for p in simulating.simulator.people(HITTERS, seed=0)]
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
