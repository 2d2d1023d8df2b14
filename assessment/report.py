"""Cross-validates a model on held-out participants, and computes its report and calibration from that.

`assessment.training` calls this for each fold. The model is given a held-out participant's first trials and
predicts the rest. Where performance is a rating or an outcome, it is also forecast from the motion alone.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from assessment.answers import Report, SubskillReport
from assessment.fitting import fit, fit_all, step, window_of
from assessment.model import Calibration, Model
from assessment.records import Context, Person, TrialRecord, participants_per_context
from assessment.skill import Z90, typical
from assessment.statistics import spearman
from models import baselines
from models.cohort import Cohort, Frame
from models.recipe import ExpectedTrial
from sports.signals import Array
from sports.spec import DURATION, Conditions, DomainSpec

FOLDS = 4
ENOUGH_PEOPLE = 200
"""No more folds are run once this many participants have been held out in total."""
CONTEXTS_REBUILT = 400
"""The limit on folds times contexts. It bounds the cost, because each fold rebuilds every context's bases."""
COMPARED = 12
"""Baseline predictors are compared with the model in this many contexts, those with the most trials."""
GIVEN, LATER = 4, 8


@dataclass(frozen=True)
class Retest:
    """The results of fitting one held-out participant's first trials and their later trials separately."""

    first: Array  # [K + 1], scores and position from the first trials alone
    later: Array  # [K + 1], and from the later ones
    change: Array  # [K + 1], from one to the other, in the standard deviations that the model claims
    errors: dict[str, list[float]]  # by method, the mean squared error in each context
    z_errors: list[
        float
    ]  # each later trial's absolute error in performance, in predicted standard deviations
    first_performance: float  # the median, in standard deviations of the context
    later_performance: float


@dataclass(frozen=True)
class HeldOut:
    """The cross-validation results for one held-out participant."""

    scores: Array  # [K + 1], from all their trials and no drill
    observed: np.ndarray  # [K]
    drills: Array  # [M]
    misfit: float
    retest: Retest | None  # None for someone with one trial


def folds(periods: Sequence[Person], seed: int) -> list[set[str]]:
    """Return the names that are held out in each fold. A large cohort gets fewer folds."""
    names = np.random.default_rng(seed).permutation(sorted({period.name for period in periods})).tolist()
    parts = [set(names[start::FOLDS]) for start in range(FOLDS)]
    affordable = max(CONTEXTS_REBUILT // len(participants_per_context(periods)), 1)
    return parts[: min(-(-ENOUGH_PEOPLE // len(parts[0])), affordable)]


def try_on(
    model: Model, contexts: Sequence[Context], trained_on: Sequence[Person], held_out: Sequence[Person]
) -> Iterator[HeldOut]:
    """Yield the cross-validation results of the model for each held-out participant."""
    # One period a person, so that each counts once.
    longest = {period.name: period for period in sorted(held_out, key=lambda period: len(period.trials))}
    people = [window_of(model, period, GIVEN + LATER) for period in longest.values()]
    people = [person for person in people if person.trials]
    repeaters = [Person(person.name, person.trials) for person in people if len(person.trials) > 1]
    retests = (
        dict(_retest_each(model, contexts, model.columns.cohort(trained_on), repeaters)) if repeaters else {}
    )
    rows, offsets = model.readout
    undrilled = [Person(person.name, person.trials) for person in people]
    for person, whole in zip(people, fit_all(model, undrilled, model.spec.window), strict=True):
        drills = model.columns.cohort([Person(person.name, [], person.drills)]).drills[0].numpy()
        yield HeldOut(
            rows @ whole.mean + offsets, whole.observed, drills, whole.misfit, retests.get(person.name)
        )


def _retest_each(
    model: Model, contexts: Sequence[Context], training: Cohort, people: Sequence[Person]
) -> Iterator[tuple[str, Retest]]:
    counts = [min(GIVEN, len(person.trials) // 2) for person in people]
    firsts = [Person(p.name, p.trials[:count]) for p, count in zip(people, counts, strict=True)]
    laters = [Person(p.name, p.trials[count:]) for p, count in zip(people, counts, strict=True)]
    given, rest = model.columns.cohort(firsts), model.columns.cohort(laters)
    fits = [fit(model, first, GIVEN) for first in firsts]
    errors: list[dict[str, list[float]]] = [defaultdict(list) for _ in people]
    z_errors: list[list[float]] = [[] for _ in people]
    fullest = sorted(rest.contexts, key=lambda key: -len(training.contexts[key].period))[:COMPARED]
    taught, shown = training.within(fullest), given.within(fullest)
    for context in (context for context in contexts if context.key in rest.contexts):
        trials, frame = rest.contexts[context.key], Frame.of(training.contexts[context.key])
        predictors = baselines.PREDICTORS if context.key in fullest else {}
        baseline_guesses = {
            name: predictor(taught, shown, context.key) for name, predictor in predictors.items()
        }
        for row in trials.period.unique().tolist():
            own = trials.period == row
            here = [trial for trial in laters[row].trials if trial.context == context.key]
            predicted = typical(model, fits[row], context, _declared(model, here[0]))
            guesses = {name: guess[row] for name, guess in baseline_guesses.items()}
            if guesses:
                guesses["model"] = torch.from_numpy(model.columns.trajectories([predicted.channels])[0])
            for name, guess in guesses.items():
                misses = frame.deviations(trials.trajectories[own]) - frame.deviations(guess[None])
                errors[row][name].append(float(misses.square().nanmean()))
            same = torch.tensor([trial.conditions == here[0].conditions for trial in here])
            z_errors[row] += _standardised_misses(predicted.outcome, trials.metrics[own, -1][same])

    rows, offsets = model.readout
    medians = zip(
        *(baselines.median_performance(training, half).tolist() for half in (given, rest)), strict=True
    )
    for row, (first, later, performances) in enumerate(
        zip(fits, fit_all(model, laters, GIVEN + LATER), medians, strict=True)
    ):
        moved = step(model, firsts[row], laters[row])
        halves = rows @ first.mean + offsets, rows @ later.mean + offsets
        yield (
            people[row].name,
            Retest(*halves, moved.values / moved.deviations, errors[row], z_errors[row], *performances),
        )


def _declared(model: Model, trial: TrialRecord) -> Conditions:
    return {name: value for name, value in trial.conditions.items() if name in model.spec.conditions}


def _standardised_misses(predicted: ExpectedTrial, performances: torch.Tensor) -> list[float]:
    middle, (low, high) = predicted.metrics[-1], predicted.performance_range
    misses = performances - middle
    return (Z90 * misses / torch.where(misses > 0, high - middle, low - middle)).tolist()


MIN_TO_CHOOSE_METRIC = 4


@dataclass(frozen=True)
class Forecast:
    truth: float  # the person's mean
    guesses: dict[str, float]  # by method


def forecasts(model: Model, trained_on: Sequence[Person], held_out: Sequence[Person]) -> Iterator[Forecast]:
    """Yield each held-out participant's mean rating, with its forecasts by the model and by two baselines.

    The baselines are simple linear regressions over the training participants, on duration and on the best
    single metric. Nothing is yielded if performance is measured from the trial's own channels or duration.
    """
    spec, measure = model.spec, model.spec.performance.metric
    if measure == DURATION or spec.metric(measure).channel:
        return
    names = [DURATION, *(name for name in spec.metrics if name not in (measure, DURATION)), measure]
    known, new = (np.array([_means(spec, p, names) for p in people]) for people in (trained_on, held_out))
    agreement, guesses = np.zeros(len(names) - 1), np.full((len(new), len(names) - 1), np.nan)
    for index in range(len(agreement)):
        pairs = known[np.isfinite(known[:, [index, -1]]).all(1)][:, [index, -1]]
        if len(pairs) >= MIN_TO_CHOOSE_METRIC and (np.ptp(pairs, axis=0) > 1e-6 * np.abs(pairs).max(0)).all():
            agreement[index] = abs(spearman(*pairs.T))
            guesses[:, index] = np.polyval(np.polyfit(pairs[:, 0], pairs[:, 1], 1), new[:, index])
    rows, offsets = model.readout
    fits = fit_all(model, (_without(person, measure) for person in held_out), spec.window)
    for fitted, truth, own in zip(fits, new[:, -1], guesses, strict=True):
        if fitted.trials:
            position = float(rows[-1] @ fitted.mean + offsets[-1]) if rows[-1].any() else np.nan
            yield Forecast(
                truth, {"model": position, DURATION: own[0], "best_metric": own[agreement.argmax()]}
            )


def _means(spec: DomainSpec, person: Person, names: Sequence[str]) -> list[float]:
    rows = [trial.metrics for trial in person.trials] + [drill.values for drill in person.drills]
    values = ([spec.metric(name).merit(row[name]) for row in rows if name in row] for name in names)
    return [float(np.mean(own)) if own else np.nan for own in values]


def _without(person: Person, measure: str) -> Person:
    trials = [replace(t, metrics={n: v for n, v in t.metrics.items() if n != measure}) for t in person.trials]
    drills = [replace(d, values={n: v for n, v in d.values.items() if n != measure}) for d in person.drills]
    return Person(person.name, trials, drills)


MIN_PEOPLE = 6
MIN_RELIABILITY, PRIOR_RELIABILITY = 0.2, 0.5
PRIOR_PEOPLE = 8
"""The weight, as a number of held-out participants, given to the model's own intervals in calibration."""
UNUSUAL = (4.0, 10.0)
"""The lower and upper limits, as multiples of the median misfit, on the threshold for an unusual person.

Within these limits, the threshold is 1.2 times the 98th percentile of the held-out participants' misfit.
"""
RMSE_TIE = 0.025
FEW_PEOPLE = 30
NEVER = 1e30


def uncalibrated(spec: DomainSpec) -> Calibration:
    count = len(spec.subskills)
    return Calibration(
        widening=[1.0] * (count + 1),
        reliable=[True] * count,
        reach=Z90,
        usual_misfit=1.0,
        unusual_misfit=NEVER,
    )


def calibrate(spec: DomainSpec, people: int, results: Sequence[HeldOut]) -> Calibration:
    """Estimate from held-out results how much to widen intervals, and which subskill scores are reliable."""
    calibration = uncalibrated(spec)
    if results:
        usual, high = np.quantile([result.misfit for result in results], [0.5, 0.98])
        calibration.usual_misfit = usual = max(float(usual), 1e-6)
        calibration.unusual_misfit = usual * float(np.clip(1.2 * high / usual, *UNUSUAL))
    if retests := _retests(results):
        trust = len(retests) / (len(retests) + PRIOR_PEOPLE)
        changes = np.array([r.change for r in retests])
        # Subtract any mean improvement, which is learning and not an error of the model.
        misses = np.quantile(np.abs(changes - changes.mean(0).clip(min=0)), 0.9, axis=0) / Z90
        calibration.widening = (1 + trust * np.maximum(misses - 1, 0)).tolist()
        if len(z_errors := _finite_z_errors(retests)):
            calibration.reach = Z90 + trust * (float(np.quantile(z_errors, 0.9)) - Z90)
    # The model's variances are themselves estimates, which is what Student's t allows for.
    calibration.widening = [share * (1 + 2 / people) for share in calibration.widening]
    calibration.reliable = [_is_reliable(results, k) for k in range(len(spec.subskills))]
    return calibration


def _is_reliable(results: Sequence[HeldOut], k: int) -> bool:
    """Return whether subskill `k`'s test-retest correlation, shrunk toward a prior, is high enough."""
    if (value := _reliability(results, k)) is None:
        return True
    people = sum(result.observed[k] for result in results if result.retest)
    return bool(
        people * value + PRIOR_PEOPLE * PRIOR_RELIABILITY >= (people + PRIOR_PEOPLE) * MIN_RELIABILITY
    )


def report(
    model: Model,
    contexts: Sequence[Context],
    cohort: Sequence[Person],
    rated: int,
    folds: int,
    results: Sequence[HeldOut],
    forecasts: Sequence[Forecast],
) -> Report:
    columns, retests = model.columns, _retests(results)
    present = {name for period in cohort for trial in period.trials for name in trial.metrics}
    present |= {name for period in cohort for drill in period.drills for name in drill.values}
    subskills = {}
    for k, (name, part) in enumerate(model.spec.subskills.items()):
        shown = bool(model.trained.space.visible[k])
        subskills[name] = SubskillReport(
            metrics=[metric for metric in part.metrics if metric in present],
            reliability=_reliability(results, k) if shown else None,
            drill_agreement=_drill_agreement(results, k, columns.shows[k].numpy()),
            seen_in_trials=shown and model.about.calibration.reliable[k],
        )
    errors = [r.errors for r in retests if r.errors]
    rmse = {
        method: round(float(np.sqrt(np.nanmean([np.nanmean(own[method]) for own in errors]))), 4)
        for method in (errors[0] if errors else ())
    }
    later = [r.later_performance for r in retests]
    ranks = {
        "model": _correlation([r.first[-1] for r in retests], later),
        "median_performance": _correlation([r.first_performance for r in retests], later),
    }
    z_errors = _finite_z_errors(retests)
    people = len({period.name for period in cohort})
    return Report(
        recipe=model.about.recipe,
        participants=people,
        rated_participants=rated,
        trials=sum(len(period.trials) for period in cohort),
        contexts=sorted(context.name for context in contexts if model.has_context(context.key)),
        folds=folds,
        subskills=subskills,
        rmse=rmse,
        rank_correlation={method: value for method, value in ranks.items() if value is not None},
        forecast={
            method: value
            for method in (forecasts[0].guesses if forecasts else ())
            if (value := _correlation([f.guesses[method] for f in forecasts], [f.truth for f in forecasts]))
            is not None
        },
        # Measured before the intervals are corrected: afterwards it would be 90% by construction.
        performance_coverage=round(float(np.mean(z_errors <= Z90)), 3) if len(z_errors) else None,
        notes=_notes(model, people, len(retests), subskills, rmse),
    )


def _notes(
    model: Model, people: int, retested: int, subskills: dict[str, SubskillReport], rmse: dict[str, float]
) -> list[str]:
    notes = []
    if people < FEW_PEOPLE:
        notes.append(f"With {people} participants these figures are rough, and what-ifs are uncertain.")
    if retested < MIN_PEOPLE:
        notes.append("Too few participants have two trials to tell how well scores repeat.")
    if unseen := [name for name, part in subskills.items() if part.metrics and not part.seen_in_trials]:
        notes.append(
            f"Trials do not reliably show {', '.join(unseen)}: only a drill result counts as observing it."
        )
    if rmse and rmse["model"] > (1 + RMSE_TIE) * min(rmse.values()):
        notes.append("A plain method foretold later trials better than the model did.")
    if model.about.scales.no_percentile:
        notes.append(model.about.scales.no_percentile)
    return notes


def _retests(results: Sequence[HeldOut]) -> list[Retest]:
    return [result.retest for result in results if result.retest]


def _finite_z_errors(retests: Sequence[Retest]) -> Array:
    values = np.array([value for retest in retests for value in retest.z_errors])
    finite: Array = values[np.isfinite(values)]
    return finite


def _reliability(results: Sequence[HeldOut], k: int) -> float | None:
    retests = _retests([result for result in results if result.observed[k]])
    return _correlation([r.first[k] for r in retests], [r.later[k] for r in retests])


def _drill_agreement(results: Sequence[HeldOut], k: int, own: np.ndarray) -> float | None:
    pairs = ([[r.scores[k] for r in results], [r.drills[m] for r in results]] for m in np.flatnonzero(own))
    values = [value for pair in pairs if (value := _correlation(*pair)) is not None]
    return round(float(np.mean(values)), 3) if values else None


def _correlation(first: Sequence[float], second: Sequence[float]) -> float | None:
    pairs = np.array([first, second]).T
    pairs = pairs[np.isfinite(pairs).all(1)]
    if len(pairs) < MIN_PEOPLE or not np.ptp(pairs, axis=0).all():
        return None
    return round(float(spearman(*pairs.T)), 3)
