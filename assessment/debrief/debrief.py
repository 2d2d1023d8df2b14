"""Puts a debrief together."""

from collections.abc import Mapping, Sequence
from statistics import stdev

import numpy as np

from assessment.debrief.advice import advice, drill, why
from assessment.debrief.answers import (
    Best,
    Debrief,
    EarlierOuting,
    Focus,
    Measure,
    OutingTrial,
    Pattern,
    Reference,
)
from assessment.debrief.follow_up import follow_up
from assessment.debrief.outings import Trials, best_of, sign, unlike, usual, values
from assessment.debrief.patterns import patterns
from assessment.debrief.review import Review
from assessment.debrief.samples import Sample
from assessment.debrief.selection import everyones
from assessment.debrief.strengths import strengths
from assessment.debrief.summary import summarise
from assessment.debrief.words import counted, listed, measure_name
from sports.catalogue import facts_of
from sports.facts import DECIMALS
from sports.spec import DomainSpec


def debrief(
    history: Trials,
    now: Review,
    before: Review | None = None,
    elsewhere: Mapping[str, Review] | None = None,
    has_model: bool = False,
) -> Debrief:
    """`history` is all the person's trials in the context, and `elsewhere` their other contexts, by name."""
    spec, selection = now.spec, now.selection
    outing, measure = selection.outing, spec.performance.metric
    used = {trial.id for trial in selection.used}
    recurring = patterns(now, elsewhere or {}, has_model)
    answer = Debrief(
        against=selection.against,
        trials=len(outing),
        started_at=outing[0].recorded_at,
        ended_at=outing[-1].recorded_at,
        previous=before and _earlier(before),
        conditions=outing[-1].conditions,
        measure=Measure(
            metric=measure,
            unit=spec.metric(measure).unit,
            better=spec.performance.better,
            additive=now.losses.costs.timed,
        ),
        outing=[
            OutingTrial(
                number=number,
                trial_id=t.id,
                recorded_at=t.recorded_at,
                value=t.metrics.get(measure),
                used=t.id in used,
            )
            for number, t in enumerate(outing, 1)
        ],
        best=_best(spec, history, outing),
        ideal=_ideal(now),
        spread=_spread(spec, outing),
        usual=usual(spec, selection.used),
        usual_spread=_spread(spec, selection.used),
        reference=_reference(now),
        segments=now.segments(),
        focus=_focus(now, recurring, has_model),
        strengths=strengths(now),
        patterns=recurring,
        follow_up=follow_up(before, now) if before else [],
        measured=facts_of(spec).measured({name for trial in selection.used for name in trial.aligned}),
        summary="",
        notes=[*selection.notes, *_notes(now)],
    )
    answer.summary = summarise(now, answer)
    return answer


def _best(spec: DomainSpec, history: Trials, outing: Trials) -> Best | None:
    if (best := best_of(spec, outing)) is None:
        return None
    value, record = best.metrics[spec.performance.metric], _best_value(spec, history[: -len(outing)])
    beaten = record is None or sign(spec) * (value - record) > 0
    return Best(trial_id=best.id, value=value, personal_best=beaten, previous_best=record)


def _best_value(spec: DomainSpec, trials: Trials) -> float | None:
    return best.metrics[spec.performance.metric] if (best := best_of(spec, trials)) else None


def _spread(spec: DomainSpec, trials: Trials) -> float | None:
    return round(stdev(known), DECIMALS) if len(known := values(spec, trials)) > 1 else None


def _ideal(review: Review) -> float | None:
    if not review.losses.costs.timed:
        return None
    turned, whole = -sign(review.spec), values(review.spec, review.selection.outing)
    # A trial with a gap has segments of unknown time, so it may itself be better than the known ones' sum.
    cost = np.fmin(
        np.fmin.reduce(review.losses.costs.shown[: len(whole)]).sum(), min(turned * value for value in whole)
    )
    return turned * float(cost)


def _reference(review: Review) -> Reference | None:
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


def _earlier(review: Review) -> EarlierOuting:
    spec, outing = review.spec, review.selection.outing
    return EarlierOuting(
        started_at=outing[0].recorded_at,
        ended_at=outing[-1].recorded_at,
        trials=len(outing),
        conditions=outing[-1].conditions,
        best=_best_value(spec, outing),
        usual=usual(spec, review.selection.used),
    )


def _focus(review: Review, recurring: Sequence[Pattern], has_model: bool) -> list[Focus]:
    items, given = [], {pattern.drill for pattern in recurring}
    for fault in review.focus:
        quantity = None if fault.cause is None else review.quantities[fault.cause]
        practice = drill(review.spec, quantity) if quantity else None
        items.append(
            Focus(
                segment=review.names[fault.segment],
                subskill=quantity.subskill if quantity and has_model else None,
                loss=review.losses.caused.at(fault.segment),
                cause=review.cause(fault),
                advice=advice(review, fault),
                why=why(review, fault),
                drill=None if practice in given else practice,
            )
        )
        given.add(practice)
    return items


def _notes(review: Review) -> list[str]:
    spec, selection, notes = review.spec, review.selection, []
    trial, measure = spec.display.trial, measure_name(spec)
    last = selection.outing[-1]
    differing = [names for each in selection.outing if (names := unlike(spec, each, last))]
    if differing:
        which = listed(sorted({name for each in differing for name in each}))
        notes.append(f"Losses leave out {counted(len(differing), trial)} with another {which} than the last.")
    if slow := len(selection.outing) - len(selection.used) - len(differing):
        notes.append(f"Losses leave out {counted(slow, trial)} well off the pace of the rest.")
    if review.losses.costs.prices:
        rated = counted(len(everyones(selection.field)), trial)
        notes.append(
            f"Losses are estimates, from how the facts go with {measure} in {rated}. "
            f"What goes together need not be cause and effect."
        )
    elif not review.losses.costs.timed:
        notes.append(
            f"No fact goes clearly with {measure} yet. More {trial}s that have one would show which do."
        )
    return notes
