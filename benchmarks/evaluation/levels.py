"""Whether scores tell the tennis players whom the authors call high-performance from the rest.

python -m benchmarks.evaluation.levels FOLDER_OF_REAL_DATA rewrites that table of docs/evaluation.md.
"""

import sys
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
import torch

from assessment.evaluation.results import table
from assessment.fitting import fit
from assessment.records import Person
from assessment.skill import scores
from assessment.training import TrainingSettings, train
from benchmarks.evaluation.cache import CACHE
from benchmarks.evaluation.cohorts import Domain, real
from benchmarks.evaluation.page import rewrite
from sports.baseball.spec import BASEBALL
from sports.signals import Array
from sports.spec import DomainSpec, PerformanceSpec

EVERY_TRIAL = 200
HIPS = BASEBALL.model_copy(
    update={"performance": PerformanceSpec(metric="pelvis_peak_speed", better="higher")}
)


def held_out(domain: Domain, spec: DomainSpec) -> Array:
    """[people, K + 1] Each one's scores and position, by a model trained on the others."""
    rows = []
    for person in domain.people:
        others = [other for other in domain.people if other is not person]
        model = train(spec, list(domain.contexts.values()), others, TrainingSettings()).model
        rows.append(scores(model, fit(model, person, EVERY_TRIAL))[0])
    return np.array(rows)


def measured(people: Sequence[Person], metric: str) -> Array:
    """Each person's median in each context, in the field's standard deviations, averaged over contexts."""
    contexts = {trial.context for person in people for trial in person.trials}
    medians = np.array(
        [
            [
                np.nanmedian([t.metrics.get(metric, np.nan) for t in p.trials if t.context == c])
                for c in contexts
            ]
            for p in people
        ]
    )
    return np.asarray(((medians - medians.mean(0)) / medians.std(0)).mean(1))


def main(data: Path) -> None:
    torch.set_num_threads(1)
    domain = real("tennis", data, CACHE)
    people, found = domain.people, held_out(domain, BASEBALL)
    metrics = [m for m in BASEBALL.metrics if all(any(m in t.metrics for t in p.trials) for p in people)]
    candidates = {
        "Percentile": found[:, -1],
        "Percentile, with `pelvis_peak_speed` as performance": held_out(domain, HIPS)[:, -1],
        "Mean of the three scores": found[:, :-1].mean(1),
        **{f"Metric `{metric}`": measured(people, metric) for metric in metrics},
    }
    values = np.array(list(candidates.values()))

    def in_order(high: Sequence[int]) -> Array:
        return np.asarray((values[:, high, None] > np.delete(values, high, 1)[:, None]).sum((1, 2)))

    high = [index for index, person in enumerate(people) if domain.groups[person.name] == "high"]
    relabelled = np.array([in_order(list(other)) for other in combinations(range(len(people)), len(high))])
    rows = [
        [title, str(pairs), f"{np.mean(own >= pairs):.3f}", f"{np.mean(relabelled.max(1) >= pairs):.2f}"]
        for title, pairs, own in zip(candidates, in_order(high), relabelled.T, strict=True)
    ]
    heads = [
        "Measure",
        f"Pairs in order, of {len(high) * (len(people) - len(high))}",
        "p",
        "p, allowing for all rows",
    ]
    print(made := table(heads, rows))
    rewrite({"levels": made})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
