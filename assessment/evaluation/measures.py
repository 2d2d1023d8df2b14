"""Runs an evaluation: it scores every method on every fold, by the measures of the paper's section 5.

`evaluate` is the entry point, which the worker calls. It takes the folds and the methods from `methods.py`,
and returns the `Evaluation` of `results.py`. docs/comparison.md defines each measure.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial import distance
from scipy.stats import bootstrap, sem
from sklearn.metrics import silhouette_samples

from assessment.answers import Estimate
from assessment.arrays import Columns
from assessment.evaluation.methods import METHODS, Answers, Assess, Fold, split
from assessment.evaluation.results import (
    COMPOSITES,
    MEASURES,
    Agreement,
    Evaluation,
    EvaluationSettings,
    MeasureSummary,
    MethodName,
    MethodResult,
)
from assessment.records import Context, Person, Progress, RefusedError, participants_per_context
from assessment.statistics import spearman
from models.baselines import median_performance
from models.cohort import Ridge, composites, standard_metrics
from sports.signals import Array
from sports.spec import DomainSpec

STOPWATCH: MethodName = "median_performance"
MAX_NAMED = 5


def evaluate(
    spec: DomainSpec,
    contexts: Sequence[Context],
    people: Sequence[Person],
    settings: EvaluationSettings,
    progress: Progress = lambda _: None,
) -> Evaluation:
    """Train and score the chosen methods on every fold, and return each measure's mean over the folds."""
    people = [person for person in people if person.trials]
    if unknown := sorted({*settings.groups, *settings.ratings} - {person.name for person in people}):
        raise RefusedError(
            f"{len(unknown)} of those with a group or a rating have no trial here, such as "
            f"{', '.join(unknown[:MAX_NAMED])}. Check their ids, or leave them out."
        )
    columns = Columns(spec)
    folds = split(columns, contexts, people, settings.folds, settings.seed)
    groups = settings.groups or thirds(columns, people)

    results: dict[MethodName, list[FoldResult]] = {name: [] for name in (*settings.methods, STOPWATCH)}
    for done, fold in enumerate(folds):
        for index, (name, own) in enumerate(results.items(), 1):
            own.append(measure(METHODS[name](fold), fold, settings.given, groups))
            progress((done + index / len(results)) / len(folds))

    overall = {name: {k: v for r in own for k, v in r.overall.items()} for name, own in results.items()}
    measures = {
        name: {kind: summarise([result.measures for result in results[name]], kind) for kind in MEASURES}
        for name in settings.methods
    }
    summed = composite_scores(measures)
    untrained = next((fold.untrained.name for fold in folds if fold.untrained), None)
    return Evaluation(
        participants=sum(len(fold.held_out) for fold in folds),
        trials=sum(len(person.trials) for fold in folds for person in fold.held_out),
        folds=len(folds),
        seed=settings.seed,
        given=settings.given,
        untrained_context=untrained,
        methods={
            name: MethodResult(
                measures=measures[name],
                composites=summed[name],
                agreement=agreement([overall[name]], overall[STOPWATCH], settings.ratings),
            )
            for name in measures
        },
        notes=_notes(settings, folds, untrained),
    )


def thirds(columns: Columns, people: Sequence[Person]) -> dict[str, str]:
    """Label each participant "0", "1" or "2" by their tercile of median performance, as a skill group."""
    cohort = columns.cohort(people)
    performance = median_performance(cohort, cohort).numpy()
    order = np.argsort(performance, kind="stable")[: np.isfinite(performance).sum()]
    return {people[index].name: str(3 * rank // len(order)) for rank, index in enumerate(order)}


def _notes(settings: EvaluationSettings, folds: Sequence[Fold], untrained: str | None) -> list[str]:
    """Return a note for each measure that could not be computed, or that had to use a default."""
    notes = []
    if not settings.groups:
        notes.append("No skill groups were given, so the silhouette is of thirds by performance.")
    if len(settings.ratings) < MIN_RATED:
        notes.append(f"Agreement with a coach needs ratings of {MIN_RATED} participants or more.")
    if not any(p.trials for fold in folds for p in fold.shown(fold.held_out, slice(settings.given, None))):
        notes.append(
            f"Nobody has more than the {settings.given} trials given in the trained contexts, "
            "so none is left to predict there."
        )
    if not untrained:
        notes.append("No context could be spared from training, so nothing is predicted out of context.")
    return notes


MAX_SWAPPED = 12
"""The maximum number of people per fold in the slice-swapping test. Each costs one what-if per subskill."""
MAX_RATIO = 50
"""The cap on a relative influence ratio. Without it, one near-zero denominator would dominate the mean."""


@dataclass(frozen=True)
class FoldResult:
    """One method's measures on one fold, and its overall skill for each held-out person."""

    measures: dict[str, float]
    overall: dict[str, float]  # by participant


def measure(assess: Assess, fold: Fold, given: int, groups: Mapping[str, str]) -> FoldResult:
    """Score a trained method on the fold's held-out people, of whom it sees the first `given` trials."""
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
    """Return differences between trajectories in standard deviations of each channel.

    The last channel, which is the time spent on each step, is dropped because it repeats the speed.
    """
    scale = fold.frames[context.key].scale.numpy()
    scaled: Array = (differences / scale)[..., :-1]
    return scaled


def cosine(first: Array, second: Array) -> float:
    """Return the cosine similarity of two arrays where both have values, or 0 if either is all zero."""
    seen = np.isfinite(first + second)
    size = np.linalg.norm(first[seen]) * np.linalg.norm(second[seen])
    return 1 - float(distance.cosine(first[seen], second[seen])) if size > 1e-12 else 0.0


def rmse(answers: Answers, fold: Fold, contexts: Sequence[Context], people: Sequence[Person]) -> float:
    """Return the root mean squared error of the predicted trials in `contexts`, averaged over people."""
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
    """Return the held-out people's mean silhouette by skill group, in the space of everyone's embeddings."""
    people = fold.known + fold.held_out
    grouped = np.flatnonzero([person.name in groups for person in people])
    labels = [groups[people[index].name] for index in grouped]
    if not 1 < len(set(labels)) < len(labels):
        return np.nan
    embeddings = np.concatenate([known, held_out]).reshape(len(people), -1)
    return mean(silhouette_samples(embeddings[grouped], labels)[grouped >= len(known)])


def _test_retest(assess: Assess, fold: Fold, given: int, centre: Array) -> float:
    """Return the mean cosine similarity between the embeddings of two halves of each person's trials.

    `centre`, the training participants' mean embedding, is subtracted from both first.
    """
    halves = []
    for person in fold.shown(fold.held_out, slice(2 * given)):
        if half := len(person.trials) // 2:
            halves += [Person(person.name, person.trials[:half]), Person(person.name, person.trials[half:])]
    if not halves or (slices := assess(halves).slices) is None:
        return np.nan
    return mean(list(map(cosine, slices[::2] - centre, slices[1::2] - centre)))


def _alignment_ratio(fold: Fold, known: Array, held_out: Array) -> float:
    """Return the alignment ratio (AR): how much better a slice predicts its own subskill than the others.

    It is own / (own + other), where each term is the mean held-out R² of a ridge regression from one slice to
    a subskill's metrics.
    """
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
    """Return a matrix whose element [k, j] is how far swapping slice k moves the metrics of subskill j.

    Each slice is swapped between held-out people. A regression that was trained on real trials then reads the
    metrics from the changed trajectory.
    """
    assert answers.swap
    assert answers.scores is not None
    participants = participants_per_context(fold.training)
    context = max(fold.trained, key=lambda context: participants[context.key])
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
    """Return the targeted change index (TCI) and relative influence ratio (RIR) of an influence matrix.

    TCI is the share of all movement that falls on the swapped subskill. RIR is how far a subskill moves when
    its own slice is swapped, over how far it moves when another is.
    """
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


def summarise(folds: Sequence[Mapping[str, float]], name: str) -> MeasureSummary | None:
    """Return a measure's mean and standard error over the folds that have it, or None if none does."""
    values = np.array([fold.get(name, np.nan) for fold in folds])
    values = values[np.isfinite(values)]
    if not len(values):
        return None
    error = float(sem(values)) if len(values) > 1 else None
    return MeasureSummary(value=float(values.mean()), standard_error=error)


def composite_scores(
    methods: Mapping[MethodName, Mapping[str, MeasureSummary | None]],
) -> dict[MethodName, dict[str, float | None]]:
    """Return each method's three composite scores, as the paper defines them.

    Each measure is scaled from the worst method (0) to the best (1), and a composite is the sum of its
    measures. It is None for a method that lacks one of them.
    """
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


def agreement(
    runs: Sequence[Mapping[str, float]], stopwatch: Mapping[str, float], ratings: Mapping[str, float]
) -> Agreement | None:
    """Return a method's rank correlation with the ratings, and its lead over that of median performance.

    Each argument maps participants to a number. The correlation is averaged over `runs`, and the intervals
    come from resampling people. The result is None if too few people are rated.
    """
    table = np.array(
        [[source.get(name, np.nan) for name in sorted(ratings)] for source in (*runs, stopwatch, ratings)]
    )
    table = table[:, np.isfinite(table).all(0)]
    count = table.shape[1]
    if count < MIN_RATED:
        return None

    def statistics(people: np.ndarray, axis: int = -1) -> Array:
        correlations = spearman(table[:-1, people], table[-1, people])
        own = correlations[:-1].mean(0)
        return np.stack([own, own - correlations[-1]])

    everyone = np.arange(count)
    low, high = bootstrap(
        [everyone], statistics, n_resamples=RESAMPLES, confidence_level=0.9, method="percentile", rng=0
    ).confidence_interval
    own, lead = (
        Estimate(value=value, low=low[row], high=high[row]) for row, value in enumerate(statistics(everyone))
    )
    return Agreement(participants=count, spearman=own, over_median_performance=lead)
