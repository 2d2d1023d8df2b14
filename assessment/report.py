"""Turns held-out results into a model's report, and into the corrections that its answers get."""

from collections.abc import Sequence

import numpy as np

from assessment.answers import Report, SubskillReport
from assessment.forecast import Forecast, rank_correlation
from assessment.held_out import HeldOut, Retest
from assessment.model import Calibration, Model
from assessment.records import Context, Person
from assessment.skill import Z90
from sports.spec import DomainSpec
from sports.trial import Array

MIN_PEOPLE = 6
MIN_RELIABILITY, PRIOR_RELIABILITY = 0.2, 0.5
PRIOR_PEOPLE = 8
"""This many held-out people move an interval half way from what the model claims to what they show."""
UNUSUAL = (4.0, 10.0)
"""Someone is unusual beyond nearly all of the cohort, within these multiples of its usual misfit."""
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
    calibration = uncalibrated(spec)
    if results:
        usual, high = np.quantile([result.misfit for result in results], [0.5, 0.98])
        calibration.usual_misfit = usual = max(float(usual), 1e-6)
        calibration.unusual_misfit = usual * float(np.clip(1.2 * high / usual, *UNUSUAL))
    if retests := _retests(results):
        trust = len(retests) / (len(retests) + PRIOR_PEOPLE)
        changes = np.array([r.change for r in retests])
        # What everyone gained together is learning, and no error of the model's.
        misses = np.quantile(np.abs(changes - changes.mean(0).clip(min=0)), 0.9, axis=0) / Z90
        calibration.widening = (1 + trust * np.maximum(misses - 1, 0)).tolist()
        if len(surprises := _surprises(retests)):
            calibration.reach = Z90 + trust * (float(np.quantile(surprises, 0.9)) - Z90)
    # The model's variances are themselves estimates, which is what Student's t allows for.
    calibration.widening = [share * (1 + 2 / people) for share in calibration.widening]
    calibration.reliable = [_is_reliable(results, k) for k in range(len(spec.subskills))]
    return calibration


def _is_reliable(results: Sequence[HeldOut], k: int) -> bool:
    """A correlation among a few people is rough, so it is weighed against what training found."""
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
    surprises = _surprises(retests)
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
        performance_coverage=round(float(np.mean(surprises <= Z90)), 3) if len(surprises) else None,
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


def _surprises(retests: Sequence[Retest]) -> Array:
    values = np.array([value for retest in retests for value in retest.surprises])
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
    return round(rank_correlation(*pairs.T), 3)
