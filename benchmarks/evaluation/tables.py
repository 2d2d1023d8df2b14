"""The tables of docs/evaluation.md and docs/comparison.md, from whatever runs the cache holds."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from assessment.evaluation.measures import STOPWATCH, agreement, mean, summarise
from assessment.evaluation.results import (
    MEASURES,
    METHOD_NAMES,
    MISSING,
    TITLES,
    Agreement,
    MethodName,
    table,
    with_error,
    with_interval,
)
from benchmarks.evaluation.cohorts import COMPARED, REAL, rows
from benchmarks.evaluation.promises import COUNTS
from benchmarks.evaluation.runs import COHORTS, Run, load
from benchmarks.evaluation.simulation import SIMULATED
from benchmarks.evaluation.truth import FEW, MANY

Means = Mapping[str, float]
Column = Callable[[Means], float | str]


def averaged(runs: Iterable[Run]) -> Means:
    """Return each figure's mean over all the folds of these runs."""
    folds = [fold for run in runs for fold in run.folds]
    return {key: mean([fold.get(key, np.nan) for fold in folds]) for fold in folds for key in fold}


def under(means: Means, prefix: str) -> dict[str, float]:
    """Return the figures whose keys start with `prefix/`, such as one for each subskill, by the rest."""
    return {key.removeprefix(f"{prefix}/"): v for key, v in means.items() if key.startswith(f"{prefix}/")}


def at(key: str) -> Column:
    return lambda means: means.get(key, np.nan)


def worst(prefix: str, means: Means) -> float:
    return min(under(means, prefix).values(), default=np.nan)


def average(prefix: str, means: Means) -> float:
    return mean(list(under(means, prefix).values()))


def ratio(top: str, bottom: str, means: Means) -> float:
    return means.get(top, np.nan) / (means.get(bottom) or np.nan)


def cell(value: float | str, decimals: int = 2) -> str:
    if isinstance(value, str):
        return value
    return f"{round(value, decimals) + 0.0:.{decimals}f}" if np.isfinite(value) else MISSING


def span(values: Sequence[float]) -> str:
    return f"{cell(min(values))} to {cell(max(values))}" if values else MISSING


def by_count(prefix: str, decimals: int = 2) -> Column:
    return lambda means: ", ".join(cell(means.get(f"{prefix}/{n}", np.nan), decimals) for n in sorted(COUNTS))


def of_subskill(name: str) -> dict[str, Column]:
    return {
        "Score": at(f"score/many/{name}"),
        "With drills": at(f"score/drills/{name}"),
        f"From {FEW} trials": at(f"score/few/{name}"),
        "Corrected cosine": at(f"cosine/{name}"),
        "Raw cosine": at(f"noisy_cosine/{name}"),
        "Gain": partial(ratio, f"gain/{name}", f"true_gain/{name}"),
        "Selectivity": partial(ratio, f"own_metrics/{name}", f"other_metrics/{name}"),
    }


AGAINST_TRUTH: dict[str, Column] = {
    "Worst score": partial(worst, "score/many"),
    "With drills": partial(worst, "score/drills"),
    "Corrected cosine": partial(average, "cosine"),
    "Gain": lambda means: span([ratio(f"gain/{k}", f"true_gain/{k}", means) for k in under(means, "cosine")]),
    "Gap closed": at("untrained/many"),
}
PROMISES: dict[str, Column] = {
    "Score intervals cover the truth, at 1, 4 and 16 trials": by_count("covered"),
    "The same, lowest and highest of any subskill and count": lambda means: span(
        [share for count in COUNTS for share in under(means, f"covered/{count}").values()]
    ),
    "Their width in points": by_count("width", 0),
    "`performance` covers the next trial": by_count("next_trial"),
    "A what-if's `gain` covers the person's true gain": at("gain_covered"),
    "Traceless subskill called `observed`, with no drill": at("traceless/observed"),
    "Gain claimed for it, in seconds": at("traceless/gain"),
    f"False alarms of change, {FEW} trials against {FEW}": at(f"false_alarms/{FEW}"),
    f"False alarms of change, {MANY // 2} trials against {MANY // 2}": at(f"false_alarms/{MANY // 2}"),
    f"Gap closed in an untrained context, from {MANY} trials": at("untrained/many"),
    f"The same, from {FEW}": at("untrained/few"),
}


def default_recipe(cache: Path) -> dict[str, str]:
    """Return the tables of the default recipe alone, which are means over every seed."""
    runs = {name: load(cache, name, "default") for name in COHORTS}
    simulated = {name: averaged(runs[name]) for name in SIMULATED}
    subskills = (
        [f"`{name}`", *(cell(column(means)) for column in of_subskill(name).values())]
        for means in simulated.values()
        for name in under(means, "cosine")
    )
    promises = ([title, *(cell(of(means)) for means in simulated.values())] for title, of in PROMISES.items())
    folds = {name: [fold for run in own for fold in run.folds] for name, own in runs.items()}
    section_5 = ([f"`{name}`", *(with_error(summarise(f, m)) for m in MEASURES)] for name, f in folds.items())
    return {
        "subskills": table(["Subskill", *of_subskill("")], subskills),
        "promises": table(["Measure", "Drivers", "Hitters"], promises),
        "section 5": table(["Cohort", *(kind.title for kind in MEASURES.values())], section_5),
    }


def comparisons(cache: Path) -> dict[str, str]:
    """Return the tables that compare every method, all on the first seed's folds."""
    means = {m: {name: averaged(load(cache, name, m)[:1]) for name in COHORTS} for m in METHOD_NAMES}

    def by_method(heads: Iterable[str], cells: Callable[[Mapping[str, Means]], Iterable[str]]) -> str:
        return table(["Method", *heads], ([TITLES[method], *cells(own)] for method, own in means.items()))

    def errors(own: Mapping[str, Means], name: str) -> str:
        found = (own[name].get(key, np.nan) for key in ("rmse_in_context", "rmse_out_of_context"))
        return ", ".join(cell(value, 3) for value in found if np.isfinite(value)) or MISSING

    def over(own: Mapping[str, Means], names: Iterable[str], key: str) -> str:
        """Return a figure's mean over these cohorts, or a dash unless the method was run on them all."""
        return cell(float(np.mean([own[name].get(key, np.nan) for name in names])))

    structure = {key: kind.title for key, kind in MEASURES.items() if not key.startswith("rmse")}
    return {
        "errors": by_method(map("`{}`".format, COHORTS), lambda own: (errors(own, name) for name in COHORTS)),
        "structure": by_method(
            structure.values(),
            lambda own: (
                _both(over(own, names, key) for names in (SIMULATED, COMPARED)) for key in structure
            ),
        ),
        "truth": by_method(
            AGAINST_TRUTH,
            lambda own: (_both(cell(of(own[name])) for name in SIMULATED) for of in AGAINST_TRUTH.values()),
        ),
    }


def _both(cells: Iterable[str]) -> str:
    first, second = cells
    return MISSING if first == second == MISSING else f"{first}; {second}"


RANKED = ("gr-cup", "barber-gps")


def ranking(cache: Path, data: Path, name: str, method: MethodName) -> Agreement | None:
    """Return how a method's overall skill for real drivers agrees with their pace at other circuits.

    It is computed only on request, because settings that were tuned on it would spoil it as a test.
    """
    gaps = rows(data / REAL[name][1] / "ranking.csv")
    ratings = {row["participant"]: -float(row["pace_gap_percent"]) for row in gaps}
    runs, stopwatch = load(cache, name, method), load(cache, name, STOPWATCH)
    return agreement([r.overall for r in runs], stopwatch[0].overall, ratings) if runs and stopwatch else None


def rankings(cache: Path, data: Path) -> str:
    def cells(method: MethodName, name: str) -> list[str]:
        found = ranking(cache, data, name, method)
        return (
            [with_interval(e) for e in (found.spearman, found.over_median_performance)]
            if found
            else [MISSING] * 2
        )

    lines = ([TITLES[m], *(text for name in RANKED for text in cells(m, name))] for m in METHOD_NAMES)
    return table(["Method", *(h for name in RANKED for h in (f"`{name}`", "Lead over lap time"))], lines)


def tables(cache: Path, data: Path | None) -> dict[str, str]:
    """Return every table, by the name that marks its place in the docs. The ranking needs `data`."""
    return default_recipe(cache) | comparisons(cache) | ({"ranking": rankings(cache, data)} if data else {})
