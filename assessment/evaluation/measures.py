"""The measures of the paper's section 5 on one fold, and their summaries over folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy.stats import rankdata
from sklearn.metrics import silhouette_samples

from assessment.answers import Estimate
from assessment.evaluation.methods import Answers, Assess, Fold
from assessment.evaluation.results import Agreement, Measure, MethodName
from assessment.records import Context, Person, count_visitors
from models.summary import Ridge, composites, standard_metrics
from sports.trial import Array

MAX_SWAPPED = 12
"""People a fold, as each costs one what-if a subskill."""
MAX_RATIO = 50
"""Of RIR. One fold in which nothing else moves would otherwise decide the mean."""


@dataclass(frozen=True)
class FoldResult:
    measures: dict[str, float]
    overall: dict[str, float]  # by participant


def measure(assess: Assess, fold: Fold, given: int, groups: Mapping[str, str]) -> FoldResult:
    first = slice(given)
    answers = assess(fold.shown(fold.held_out, first))
    measures = {}
    if answers.predict:
        later = fold.shown(fold.held_out, slice(given, given + fold.columns.spec.window))
        measures["rmse_in_context"] = rmse(answers, fold, fold.trained, later)
        measures["rmse_out_of_context"] = rmse(
            answers, fold, [fold.untrained] if fold.untrained else [], fold.held_out
        )
    if answers.slices is not None:
        known = assess(fold.shown(fold.known, first)).slices
        assert known is not None
        measures["silhouette"] = _silhouette(fold, known, answers.slices, groups)
        measures["test_retest"] = _test_retest(assess, fold, given, known.mean(0))
        measures["alignment_ratio"] = _alignment_ratio(fold, known, answers.slices)
        measures |= selectivity(_influence(answers, fold))
    names = [person.name for person in fold.held_out]
    overall = {} if answers.overall is None else dict(zip(names, answers.overall.tolist(), strict=True))
    return FoldResult(measures, overall)


def mean(values: Sequence[float] | Array) -> float:
    """Return the mean of the values that are not NaN."""
    return float(torch.as_tensor(values, dtype=torch.float64).nanmean())


def in_deviations(fold: Fold, context: Context, differences: Array) -> Array:
    """Return trajectories in standard deviations of each channel, without time, which restates speed."""
    scale = fold.frames[context.key].scale.numpy()
    scaled: Array = (differences / scale)[..., :-1]
    return scaled


def cosine(first: Array, second: Array) -> float:
    """Return the cosine between two changes, or 0 if either is empty."""
    seen = np.isfinite(first + second)
    size = np.linalg.norm(first[seen]) * np.linalg.norm(second[seen])
    return float(first[seen] @ second[seen] / size) if size > 1e-12 else 0.0


def rmse(answers: Answers, fold: Fold, contexts: Sequence[Context], people: Sequence[Person]) -> float:
    assert answers.predict
    recorded = fold.columns.cohort(people).contexts
    squares: dict[int, list[float]] = {}
    for context in contexts:
        if trials := recorded.get(context.key):
            predicted = answers.predict(context)[trials.period.numpy()]
            errors = in_deviations(fold, context, predicted - trials.trajectories.numpy())
            for person, error in zip(trials.period.tolist(), errors, strict=True):
                squares.setdefault(person, []).append(mean(error**2))
    return mean([mean(own) ** 0.5 for own in squares.values()])


def _silhouette(fold: Fold, known: Array, held_out: Array, groups: Mapping[str, str]) -> float:
    """Return the held-out people's silhouette among the training people."""
    people = fold.known + fold.held_out
    grouped = np.flatnonzero([person.name in groups for person in people])
    labels = [groups[people[index].name] for index in grouped]
    if not 1 < len(set(labels)) < len(labels):
        return np.nan
    embeddings = np.concatenate([known, held_out]).reshape(len(people), -1)
    return mean(silhouette_samples(embeddings[grouped], labels)[grouped >= len(known)])


def _test_retest(assess: Assess, fold: Fold, given: int, centre: Array) -> float:
    halves = []
    for person in fold.shown(fold.held_out, slice(2 * given)):
        if half := len(person.trials) // 2:
            halves += [Person(person.name, person.trials[:half]), Person(person.name, person.trials[half:])]
    if not halves or (slices := assess(halves).slices) is None:
        return np.nan
    return mean(list(map(cosine, slices[::2] - centre, slices[1::2] - centre)))


def _alignment_ratio(fold: Fold, known: Array, held_out: Array) -> float:
    field = fold.columns.cohort(fold.training)
    taught, tested = (
        composites(standard_metrics(cohort, field), field.shows)
        for cohort in (field, fold.columns.cohort(fold.held_out))
    )
    measured = tested.isfinite().any(0).nonzero()[:, 0]
    taught, tested = taught[:, measured], tested[:, measured]
    if len(measured) < 2:
        return np.nan
    guessed = (tested - taught.nanmean(0)).square().nanmean(0)
    explained = np.zeros((len(measured), len(measured)))
    for row, k in enumerate(measured.tolist()):
        predicted = Ridge.fit_each(torch.from_numpy(known[:, k]), taught)(torch.from_numpy(held_out[:, k]))
        explained[row] = (1 - (tested - predicted).square().nanmean(0) / guessed).clamp(min=0).numpy()
    own = np.eye(len(measured), dtype=bool)
    total = explained[own].mean() + explained[~own].mean()
    return float(explained[own].mean() / total) if total > 1e-9 else np.nan


def _influence(answers: Answers, fold: Fold) -> Array:
    """Return [k, j] how far swapping slice k moves what a regression on real trials reads as subskill j."""
    assert answers.swap
    assert answers.scores is not None
    visitors = count_visitors(fold.training)
    context = max(fold.trained, key=lambda context: visitors[context.key])
    usual = fold.frames[context.key].mean[None]
    measured = np.flatnonzero(np.isfinite(answers.scores).all(0))
    influence = np.zeros((len(measured), len(measured)))
    for person in range(min(len(fold.held_out) - 1, MAX_SWAPPED)):
        for row, k in enumerate(measured.tolist()):
            change, _ = answers.swap(context, person, k, person + 1)
            before, after = fold.reader.read(
                context.key, torch.cat([usual, usual + torch.from_numpy(change)])
            )
            influence[row] += (after - before)[measured].abs().nan_to_num().numpy()
    return influence


def selectivity(influence: Array) -> dict[str, float]:
    """Return TCI, the share of a slice's effect on its own subskill, and RIR, its lead over other slices."""
    own = influence.diagonal()
    if len(own) < 2 or not influence.any():
        return {}
    others = (influence.sum(0) - own) / (len(own) - 1)
    moved = own + others > 0
    ratios = own[moved] / np.maximum(others, own / MAX_RATIO)[moved]
    return {
        "targeted_change_index": float(own.sum() / influence.sum()),
        "relative_influence_ratio": float(np.median(ratios)),
    }


RESAMPLES = 2000
MIN_RATED = 5


class Kind(NamedTuple):
    title: str
    composite: str
    better: int  # 1 if higher is, -1 if lower is


MEASURES = {
    "silhouette": Kind("Silhouette", "construct_validity", 1),
    "test_retest": Kind("Test-retest", "construct_validity", 1),
    "rmse_in_context": Kind("RMSE in context", "predictive_utility", -1),
    "rmse_out_of_context": Kind("RMSE out of context", "predictive_utility", -1),
    "alignment_ratio": Kind("AR", "interpretability", 1),
    "targeted_change_index": Kind("TCI", "interpretability", 1),
    "relative_influence_ratio": Kind("RIR", "interpretability", 1),
}
COMPOSITES = list(dict.fromkeys(kind.composite for kind in MEASURES.values()))


def summarise(folds: Sequence[Mapping[str, float]], name: str) -> Measure | None:
    values = np.array([fold.get(name, np.nan) for fold in folds])
    values = values[np.isfinite(values)]
    if not len(values):
        return None
    error = float(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else None
    return Measure(value=float(values.mean()), standard_error=error)


def composite_scores(
    methods: Mapping[MethodName, Mapping[str, Measure | None]],
) -> dict[MethodName, dict[str, float | None]]:
    """Return each method's sums of measures, each scaled from the worst method (0) to the best (1)."""
    parts: dict[str, list[dict[MethodName, float]]] = {composite: [] for composite in COMPOSITES}
    for name, kind in MEASURES.items():
        values = {
            method: kind.better * found.value for method, own in methods.items() if (found := own[name])
        }
        if len(set(values.values())) > 1:
            worst, best = min(values.values()), max(values.values())
            parts[kind.composite].append(
                {method: (v - worst) / (best - worst) for method, v in values.items()}
            )
    return {
        method: {
            composite: sum(s[method] for s in scaled) if scaled and all(method in s for s in scaled) else None
            for composite, scaled in parts.items()
        }
        for method in methods
    }


def spearman(first: Array, second: Array) -> Array:
    """Return Spearman's correlation along the last axis, or 0 where either side is constant."""
    x, y = (rankdata(values, axis=-1) - (values.shape[-1] + 1) / 2 for values in (first, second))
    correlation: Array = (x * y).sum(-1) / np.sqrt((x * x).sum(-1) * (y * y).sum(-1)).clip(min=1e-12)
    return correlation


def agreement(
    runs: Sequence[Mapping[str, float]], stopwatch: Mapping[str, float], ratings: Mapping[str, float]
) -> Agreement | None:
    """Return a method's rank correlation with the ratings, averaged over `runs`, and by how much it exceeds
    the stopwatch's, each with a bootstrap interval.

    Return None if too few people are rated.
    """
    table = np.array(
        [[source.get(name, np.nan) for name in sorted(ratings)] for source in (*runs, stopwatch, ratings)]
    )
    table = table[:, np.isfinite(table).all(0)]
    count = table.shape[1]
    if count < MIN_RATED:
        return None
    draws = np.vstack([np.arange(count), np.random.default_rng(0).integers(count, size=(RESAMPLES, count))])
    correlations = spearman(table[:-1, draws], table[-1, draws])
    own = correlations[:-1].mean(0)
    return Agreement(
        participants=count, spearman=_interval(own), over_median_performance=_interval(own - correlations[-1])
    )


def _interval(draws: Array) -> Estimate:
    """Return an estimate with its bootstrap interval. The first draw is the sample itself."""
    low, high = np.quantile(draws[1:], [0.05, 0.95])
    return Estimate(value=draws[0], low=low, high=high)
