"""The tables of docs/evaluation.md, from whatever runs the cache holds."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np

from assessment.evaluation.measures import mean
from assessment.evaluation.results import METHOD_NAMES, MethodName, MethodResult
from assessment.evaluation.summaries import MEASURES, composites, summarise
from assessment.evaluation.table import MISSING, TITLES, agreement_table, measures_table, table
from benchmarks.evaluation.cohorts import COMPARED
from benchmarks.evaluation.departures import KNOCKOUTS, SMALL, VISITORS
from benchmarks.evaluation.promises import COUNTS
from benchmarks.evaluation.ranking import RANKED, scored
from benchmarks.evaluation.runs import ABLATED, Run, load, without
from benchmarks.evaluation.simulation import SIMULATED
from benchmarks.evaluation.truth import FEW, MANY

Means = Mapping[str, float]
Column = Callable[[Means], float | str]


class Results:
    """Of one cohort."""

    def __init__(self, cache: Path, name: str) -> None:
        runs = {method: load(cache, name, method) for method in METHOD_NAMES}
        self.folds = {
            method: [fold for run in own for fold in run.folds] for method, own in runs.items() if own
        }
        self.means: dict[MethodName, Means] = {method: averaged(own) for method, own in runs.items() if own}
        self.simulator = under(next(iter(self.means.values()), {}), "simulator")

    def section_5(self) -> str:
        measures = {m: {name: summarise(folds, name) for name in MEASURES} for m, folds in self.folds.items()}
        summed = composites(measures)
        return measures_table(
            {
                m: MethodResult(measures=own, composites=summed[m], agreement=None)
                for m, own in measures.items()
            }
        )

    def by_method(self, columns: Mapping[str, Column], with_simulator: bool = False) -> str:
        sources = {TITLES[method]: means for method, means in self.means.items()}
        if with_simulator:
            sources["The true change"] = self.simulator
        rows = (
            [title, *(cell(column(means)) for column in columns.values())] for title, means in sources.items()
        )
        return table(["Method", *columns], rows)

    def by_subskill(self, column: Callable[[str, Means], float], with_simulator: bool = False) -> str:
        columns: dict[str, Column] = {
            f"`{name}`": partial(column, name) for name in under(self.simulator, "cosine")
        }
        return self.by_method(columns, with_simulator)

    def scores(self) -> str:
        each: dict[str, Column] = {f"`{n}`": at(f"score/many/{n}") for n in under(self.simulator, "cosine")}
        few: dict[str, Column] = {
            f"Worst, {FEW} trials": partial(worst, "score/few"),
            f"Worst, {FEW} trials, no drills": partial(worst, "score/plain"),
        }
        return self.by_method(each | few)

    def untrained(self) -> str:
        cases = {f"{MANY} trials": "many", f"{FEW} trials": "few", f"{FEW} trials, no drills": "plain"}
        return self.by_method({title: at(f"untrained/{case}") for title, case in cases.items()})

    def promises(self) -> str:
        recipes = [method for method, means in self.means.items() if "advice" in means]
        rows = [
            [title, *(cell(column(self.means[method])) for method in recipes)]
            for title, column in PROMISES.items()
        ]
        return table(["Measure", *(TITLES[method] for method in recipes)], rows)


def averaged(runs: list[Run]) -> Means:
    folds = [fold for run in runs for fold in run.folds]
    return {key: mean([fold.get(key, np.nan) for fold in folds]) for fold in folds for key in fold}


def under(means: Means, prefix: str) -> dict[str, float]:
    return {key.removeprefix(f"{prefix}/"): v for key, v in means.items() if key.startswith(f"{prefix}/")}


def at(key: str) -> Column:
    return lambda means: means.get(key, np.nan)


def worst(prefix: str, means: Means) -> float:
    return min(under(means, prefix).values(), default=np.nan)


def average(prefix: str, means: Means) -> float:
    return mean(list(under(means, prefix).values()))


def cell(value: float | str, decimals: int = 2) -> str:
    if isinstance(value, str):
        return value
    return f"{round(value, decimals) + 0.0:.{decimals}f}" if np.isfinite(value) else MISSING


def span(values: list[float]) -> str:
    return f"{cell(min(values))} to {cell(max(values))}" if values else MISSING


def ratio(top: str, bottom: str, name: str, means: Means) -> float:
    return means.get(f"{top}/{name}", np.nan) / (means.get(f"{bottom}/{name}") or np.nan)


gain_ratio = partial(ratio, "gain", "true_gain")
metric_ratio = partial(ratio, "own_metrics", "other_metrics")


def each(column: Callable[[str, Means], float], means: Means) -> list[float]:
    return [column(name, means) for name in under(means, "cosine")]


def by_count(prefix: str) -> Column:
    return lambda means: ", ".join(cell(means.get(f"{prefix}/{count}", np.nan)) for count in sorted(COUNTS))


def coverage_span(means: Means) -> str:
    return span([share for count in COUNTS for share in under(means, f"covered/{count}").values()])


PROMISES: dict[str, Column] = {
    "Score intervals cover the truth, at 1, 4 and 16 trials": by_count("covered"),
    "The same, lowest and highest of any subskill and count": coverage_span,
    "Their width in points": by_count("width"),
    "`performance` covers the next trial": by_count("next_trial"),
    "A what-if's `gain` covers the person's true gain": at("gain_covered"),
    "Traceless subskill called `observed`, with no drill": at("traceless/observed"),
    "Gain claimed for it, in seconds": at("traceless/gain"),
    "Share of the best gain earned by the first recommendation": at("advice"),
    f"False alarms of change, {FEW} trials against {FEW}": at(f"false_alarms/{FEW}"),
    f"False alarms of change, {MANY // 2} trials against {MANY // 2}": at(f"false_alarms/{MANY // 2}"),
}


def targets(cache: Path, results: Mapping[str, Results]) -> str:
    """The default recipe beside the paper and the plain methods, on every target."""
    shown: tuple[MethodName, ...] = (
        "default",
        "paper",
        "linear_regression",
        "shrunk_mean",
        "median_performance",
    )
    rows = []

    def add(name: str, title: str, target: str, column: Column, decimals: int = 2) -> None:
        values = (column(results[name].means.get(method, {})) for method in shown)
        rows.append([f"{title} ({name})", target, *(cell(value, decimals) for value in values)])

    for name in RANKED:
        found = [scored(cache, name, method) for method in shown]
        values = [cell(own.spearman.value) if own else MISSING for own in found]
        rows.append([f"Percentile against pace elsewhere ({name})", "0.85, and the stopwatch", *values])
    for name in ("barber-gps", "bahrain"):
        add(name, "RMSE on later laps", "lowest", at("rmse_in_context"), 3)
    add("gr-cup", "RMSE at an untrained circuit", "none", at("rmse_out_of_context"), 3)
    for name in SIMULATED:
        add(name, "Gap closed in an untrained context", "0.70", at("untrained/many"))
        add(name, "Score against truth, worst subskill", "0.90", partial(worst, "score/many"))
        add(name, "What-if cosine, mean", "0.90", partial(average, "cosine"))
        add(name, "The same, with the truth's noise left in", "none", partial(average, "noisy_cosine"))
        add(name, "What-if gain over true gain", "0.80 to 1.20", lambda means: span(each(gain_ratio, means)))
        add(
            name, "Own metrics over others', worst", "3", lambda m: min(each(metric_ratio, m), default=np.nan)
        )
    return table(["Measure", "Target", *(TITLES[method] for method in shown)], rows)


DEPARTURE_COLUMNS: dict[str, tuple[str, Column, int]] = {
    "Scores": ("simulated-racing", partial(average, "score/plain"), 3),
    "Scores, no lap metrics": ("simulated-racing", at("bare"), 3),
    "Coverage": ("simulated-racing", at(f"covered/{FEW}"), 2),
    "Next trial": ("simulated-racing", at(f"next_trial/{FEW}"), 2),
    "Wild lap": ("simulated-racing", at("wild"), 1),
    "Cosine": ("simulated-racing", partial(average, "cosine"), 3),
    f"Cosine, {SMALL} people": ("simulated-racing", partial(average, "small/cosine"), 3),
    "Gain error": ("simulated-racing", partial(average, "gain_error"), 2),
    "Gain error, hitters": ("simulated-baseball", partial(average, "gain_error"), 2),
    "Traceless gain": ("simulated-racing", at("traceless/gain"), 2),
    "New circuit": ("simulated-racing", at("untrained/many"), 3),
    f"New circuit, {VISITORS} visitors": ("simulated-racing", at("untrained/visitors"), 3),
    "RMSE, bahrain": ("bahrain", at("rmse"), 4),
    "RMSE elsewhere, gr-cup": ("gr-cup", at("rmse_elsewhere"), 4),
    "Rank, bahrain": ("bahrain", at("rank"), 2),
}


def departures(cache: Path) -> str:
    rows = []
    for part in KNOCKOUTS:
        means = {name: averaged(load(cache, name, without(part))) for name in ABLATED}
        rows.append(
            [
                part,
                *(cell(column(means[name]), places) for name, column, places in DEPARTURE_COLUMNS.values()),
            ]
        )
    return table(["Without", *DEPARTURE_COLUMNS], rows)


def tables(cache: Path) -> dict[str, str]:
    """By the name in each one's markers."""
    results = {name: Results(cache, name) for name in (*SIMULATED, *COMPARED)}
    made = {"targets": targets(cache, results), "departures": departures(cache)} | {
        name: own.section_5() for name, own in results.items()
    }
    for name in RANKED:
        found = {method: own for method in METHOD_NAMES if (own := scored(cache, name, method))}
        made[f"{name} ranking"] = agreement_table(found)
    for name in SIMULATED:
        own_results = results[name]
        made |= {
            f"{name} scores": own_results.scores(),
            f"{name} cosines": own_results.by_subskill(lambda k, means: means.get(f"cosine/{k}", np.nan)),
            f"{name} gains": own_results.by_subskill(gain_ratio),
            f"{name} metrics": own_results.by_subskill(metric_ratio, with_simulator=True),
            f"{name} untrained": own_results.untrained(),
            f"{name} promises": own_results.promises(),
        }
    return made
