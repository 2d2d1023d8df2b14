"""The figures of an outing as a whole."""

from statistics import stdev

import numpy as np

from assessment.debrief.answers import Best, EarlierOuting, Reference
from assessment.debrief.review import Review
from assessment.reference import Trials, best_of, everyones, sign, usual, values
from assessment.statistics import Sample
from sports.facts import DECIMALS
from sports.spec import DomainSpec


def best(spec: DomainSpec, history: Trials, outing: Trials) -> Best | None:
    if (trial := best_of(spec, outing)) is None:
        return None
    value, record = trial.metrics[spec.performance.metric], _best_value(spec, history[: -len(outing)])
    beaten = record is None or sign(spec) * (value - record) > 0
    return Best(trial_id=trial.id, value=value, personal_best=beaten, previous_best=record)


def _best_value(spec: DomainSpec, trials: Trials) -> float | None:
    return trial.metrics[spec.performance.metric] if (trial := best_of(spec, trials)) else None


def spread(spec: DomainSpec, trials: Trials) -> float | None:
    return round(stdev(known), DECIMALS) if len(known := values(spec, trials)) > 1 else None


def ideal(review: Review) -> float | None:
    if not review.losses.costs.timed:
        return None
    turned, whole = -sign(review.spec), values(review.spec, review.selection.outing)
    # A trial with a gap has segments of unknown time, so it may itself be better than the known ones' sum.
    cost = np.fmin(
        np.fmin.reduce(review.losses.costs.shown[: len(whole)]).sum(), min(turned * value for value in whole)
    )
    return turned * float(cost)


def reference(review: Review) -> Reference | None:
    spec, losses, trials = review.spec, review.losses, everyones(review.selection.reference)
    if np.isnan(losses.reference).all():
        return None
    if review.selection.against != "best":
        return Reference(value=usual(spec, trials), trials=len(trials))
    total = -sign(spec) * float((Sample.of(losses.costs.shown[losses.used]).mean - losses.shown.value).sum())
    return Reference(
        value=round(total, DECIMALS) if losses.costs.timed and np.isfinite(total) else None,
        trials=len(trials),
    )


def earlier(review: Review) -> EarlierOuting:
    spec, outing = review.spec, review.selection.outing
    return EarlierOuting(
        started_at=outing[0].recorded_at,
        ended_at=outing[-1].recorded_at,
        trials=len(outing),
        conditions=outing[-1].conditions,
        best=_best_value(spec, outing),
        usual=usual(spec, review.selection.used),
    )
