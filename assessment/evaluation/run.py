"""Runs an evaluation."""

from collections.abc import Sequence

import numpy as np

from assessment.arrays import Columns
from assessment.evaluation.measures import (
    MEASURES,
    MIN_RATED,
    FoldResult,
    agreement,
    composite_scores,
    measure,
    summarise,
)
from assessment.evaluation.methods import METHODS, Fold, split
from assessment.evaluation.results import Evaluation, EvaluationSettings, MethodName, MethodResult
from assessment.records import Context, Person, Progress, RefusedError
from models.baselines.plain import median_performance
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
    """Skill groups by performance, for a domain that has no others."""
    cohort = columns.cohort(people)
    performance = median_performance(cohort, cohort).numpy()
    order = np.argsort(performance, kind="stable")[: np.isfinite(performance).sum()]
    return {people[index].name: str(3 * rank // len(order)) for rank, index in enumerate(order)}


def _notes(settings: EvaluationSettings, folds: Sequence[Fold], untrained: str | None) -> list[str]:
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
