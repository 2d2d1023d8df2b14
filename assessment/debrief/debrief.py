"""Puts a debrief together."""

from collections.abc import Mapping, Sequence

from assessment.debrief import figures
from assessment.debrief.advice import advice, drill, why
from assessment.debrief.answers import Debrief, Focus, Measure, OutingTrial, Pattern
from assessment.debrief.follow_up import follow_up
from assessment.debrief.patterns import patterns
from assessment.debrief.review import Review
from assessment.debrief.strengths import strengths
from assessment.debrief.summary import summarise
from assessment.debrief.words import counted, measure_name
from assessment.reference import Trials, everyones, usual
from sports.catalogue import facts_of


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
        previous=before and figures.earlier(before),
        conditions=selection.used[-1].conditions,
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
        best=figures.best(spec, history, outing),
        ideal=figures.ideal(now),
        spread=figures.spread(spec, outing),
        usual=usual(spec, selection.used),
        usual_spread=figures.spread(spec, selection.used),
        reference=figures.reference(now),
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
    if review.unexplained_gap:
        notes.append(
            f"This outing is {review.unexplained_gap:.0%} slower than {review.reference}, and declares no "
            "conditions. If they were worse, the advice asks too much: declare them before following it."
        )
    if review.focus and len(selection.used) == 1:
        notes.append(f"This rests on one {trial}, which cannot tell a single mistake from a habit.")
    if review.losses.costs.regression:
        rated = counted(len(everyones(selection.rated)), trial)
        notes.append(
            f"Losses are estimates, from how the facts go with {measure} in {rated}. "
            f"What goes together need not be cause and effect."
        )
    elif not review.losses.costs.timed:
        notes.append(
            f"No fact goes clearly with {measure} yet. More {trial}s that have one would show which do."
        )
    return notes
