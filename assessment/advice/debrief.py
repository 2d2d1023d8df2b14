"""Assembles the debrief of an outing from its diagnosis: its figures, segments, praise and summary."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from assessment.advice.diagnosis import Diagnosis, amount, counted, listed, measure_name, sentence
from assessment.advice.follow_up import follow_up
from assessment.advice.losses import MIN_TRIALS, deviations
from assessment.advice.schemas import (
    Best,
    Debrief,
    EarlierOuting,
    Focus,
    Measure,
    OutingTrial,
    Pattern,
    ProvenDrill,
    Reference,
    SegmentReview,
    Strength,
)
from assessment.reference import GivenAdvice, Trials, all_trials, best_of, sign, unlike, usual, values
from assessment.statistics import Sample
from sports.catalogue import facts_of
from sports.facts import DECIMALS, written
from sports.signals import Array, robust_sd
from sports.spec import DURATION, TIME, DomainSpec

_MAX_STRENGTHS, _MAX_GAINS = 3, 2
_MIN_REPEATS = 4  # trials, before a segment is called consistent

Item = TypeVar("Item", Focus, Pattern)


def debrief(
    history: Trials,
    now: Diagnosis,
    before: Diagnosis | None = None,
    elsewhere: Mapping[str, Diagnosis] | None = None,
    given: Sequence[GivenAdvice] | None = None,
    proven: Mapping[str, ProvenDrill] | None = None,
) -> Debrief:
    """Return the debrief of the last outing in `history`, which is the person's trials in one context.

    `now` is that outing's diagnosis, and `before` the previous outing's. `given` is the advice to follow up,
    which defaults to the previous outing's focus. `elsewhere` holds the diagnoses of the person's other
    contexts, and `proven` the drill that has most helped the school's pupils with each cause.
    """
    spec, selection = now.spec, now.selection
    outing, measure, used = selection.outing, spec.performance.metric, {trial.id for trial in selection.used}
    if before and given is None:
        given = [as_given(item) for item in before.focus]
    focus, patterns, segments = (
        [with_best_drill(now, item, proven or {}) for item in now.focus],
        [with_best_drill(now, item, proven or {}) for item in now.patterns(elsewhere or {})],
        _segments(now),
    )
    drills = set()
    with_drills: list[Focus | Pattern] = [*patterns, *focus]
    for item in with_drills:
        if item.drill in drills and not item.drill_effect:
            item.drill = None
        drills.add(item.drill)
    answer = Debrief(
        against=selection.against,
        trials=len(outing),
        started_at=outing[0].recorded_at,
        ended_at=outing[-1].recorded_at,
        previous=before and _earlier(before),
        conditions=selection.used[-1].conditions,
        measure=Measure(
            metric=measure,
            unit=spec.metric(measure).unit,
            better=spec.performance.better,
            additive=now.losses.costs.timed,
        ),
        outing=[
            OutingTrial(
                number=n,
                trial_id=t.id,
                recorded_at=t.recorded_at,
                value=t.metrics.get(measure),
                used=t.id in used,
            )
            for n, t in enumerate(outing, 1)
        ],
        best=_best(spec, outing, history[: -len(outing)]),
        ideal=_ideal(now),
        spread=_spread(spec, outing),
        usual=usual(spec, selection.used),
        usual_spread=_spread(spec, selection.used),
        reference=_reference(now),
        segments=segments,
        priority=now.priority,
        focus=focus,
        strengths=_strengths(now, segments),
        patterns=patterns,
        follow_up=follow_up(before, now, given or []) if before else [],
        measured=facts_of(spec).measured({name for trial in selection.used for name in trial.aligned}),
        summary="",
        notes=[*selection.notes, *_notes(now)],
    )
    answer.summary = " ".join([result_of(now, history), *_summary(now, answer)])
    return answer


def with_best_drill(now: Diagnosis, item: Item, proven: Mapping[str, ProvenDrill]) -> Item:
    """Return a copy of the item that suggests the drill which has most helped other pupils with its cause.

    The item keeps the spec's drill if no drill has clearly helped. It also keeps it where an incident such as
    a slide is suspected, because a drill that helped with a fact teaches going faster.
    """
    occurrence = now.occurrences.get(now.names.index(item.segment))
    best = None if occurrence and occurrence.incident.suspected else proven.get(item.cause or "")
    return item.model_copy(update={"drill": best.drill, "drill_effect": best} if best else None)


def as_given(item: Focus) -> GivenAdvice:
    """Return what the next debrief needs in order to follow a focus item up."""
    step = (item.step.fact, item.step.change) if item.step else (None, None)
    return GivenAdvice(item.segment, item.cause, item.advice, *step)


# The figures


def _best_value(spec: DomainSpec, trials: Trials) -> float | None:
    return trial.metrics[spec.performance.metric] if (trial := best_of(spec, trials)) else None


def _best(spec: DomainSpec, outing: Trials, earlier: Trials) -> Best | None:
    if (trial := best_of(spec, outing)) is None:
        return None
    value, record = trial.metrics[spec.performance.metric], _best_value(spec, earlier)
    beaten = record is None or sign(spec) * (value - record) > 0
    return Best(trial_id=trial.id, value=value, personal_best=beaten, previous_best=record)


def _spread(spec: DomainSpec, trials: Trials) -> float | None:
    return round(float(np.std(known, ddof=1)), DECIMALS) if len(known := values(spec, trials)) > 1 else None


def _ideal(now: Diagnosis) -> float | None:
    """Return the ideal lap time: the outing's quickest time in each segment, added up.

    The result is None if the sport's performance measure is not a time.
    """
    if not now.losses.costs.timed:
        return None
    turned, whole = -sign(now.spec), np.array(values(now.spec, now.selection.outing))
    # A trial with a gap has segments of unknown time, so it may itself be better than the known ones' sum.
    return turned * float(
        np.fmin(np.fmin.reduce(now.losses.costs.shown[: len(whole)]).sum(), min(turned * whole))
    )


def _reference(now: Diagnosis) -> Reference | None:
    spec, losses, count = now.spec, now.losses, now.selection.reference_trials
    if np.isnan(now.compared.reference.mean).all():
        return None
    if now.selection.against != "best":
        return Reference(value=usual(spec, all_trials(now.selection.reference)), trials=count)
    total = -sign(spec) * float((Sample.of(losses.costs.shown[losses.used]).mean - losses.shown.value).sum())
    return Reference(
        value=round(total, DECIMALS) if losses.costs.timed and np.isfinite(total) else None, trials=count
    )


def _earlier(before: Diagnosis) -> EarlierOuting:
    spec, outing, used = before.spec, before.selection.outing, before.selection.used
    return EarlierOuting(
        started_at=outing[0].recorded_at,
        ended_at=outing[-1].recorded_at,
        trials=len(outing),
        conditions=used[-1].conditions,
        best=_best_value(spec, outing),
        usual=usual(spec, used),
    )


def _segments(now: Diagnosis) -> list[SegmentReview]:
    losses, compared = now.losses, now.compared
    described = compared.describe(now.reference)
    spreads, cost_spreads = _rounded(deviations(compared.own_trials)), _rounded(losses.spreads)
    reviews = []
    for index, (segment, (facts, differences)) in enumerate(zip(now.layout.segments, described, strict=True)):
        loss, clear_loss = losses.shown.at(index), bool(losses.shown.clear[index])
        for name, spread, differs in zip(
            compared.columns, spreads[index], compared.differs[index].tolist(), strict=True
        ):
            if name in facts:
                facts[name].spread, facts[name].clear = spread, differs
        if losses.costs.timed and TIME in facts:
            facts[TIME].clear = clear_loss
            if loss:
                facts[TIME].reference = round(facts[TIME].own + sign(now.spec) * loss.value, DECIMALS)
        reviews.append(
            SegmentReview.model_construct(
                **dict(segment),
                loss=loss,
                clear=clear_loss,
                spread=cost_spreads[index],
                facts=facts,
                differences=differences,
            )
        )
    return reviews


def _rounded(array: Array) -> Any:
    """Return the array as lists of rounded numbers, with None for NaN."""
    rounded = array.round(DECIMALS).astype(object)
    rounded[np.isnan(array)] = None
    return rounded.tolist()


# The words


def _strengths(now: Diagnosis, segments: list[SegmentReview]) -> list[Strength]:
    """Return up to three things that the person does well.

    A segment is not praised if it loses time, is in the focus, or is one in which they must not go faster.
    """
    losses = now.losses
    fair = ~(losses.shown.value > losses.costs.min_loss) & ~(losses.caused.clear & (losses.caused.value > 0))
    blamed = [
        each for fault in now.chosen for each in (fault.segment, losses.carried_into.get(fault.segment))
    ]
    fair[[*(each for each in blamed if each is not None), *losses.held_back]] = False
    first: dict[int, str] = {}
    for segment, text in _quick_segments(now, segments) if losses.costs.timed else _better_facts(now):
        if fair[segment]:
            first.setdefault(segment, sentence(text))
    return [Strength(segment=now.names[i], text=text) for i, text in first.items()][:_MAX_STRENGTHS]


def _quick_segments(now: Diagnosis, segments: list[SegmentReview]) -> Iterator[tuple[int, str]]:
    """Yield a segment and a phrase of praise for the largest gains in time, and for the steadiest segment."""
    shown, excess, sensitivity = now.losses.shown, now.losses.excess, now.losses.costs.sensitivity
    main = sensitivity >= np.median(sensitivity)  # praise for a flat-out kink would be empty
    if now.selection.against != "best":
        gained = [i for i in np.argsort(shown.value).tolist() if shown.clear[i] and shown.value[i] < 0]
        for index in gained[:_MAX_GAINS]:
            yield (
                index,
                f"you gain {amount(now.spec, shown.value[index])} on {now.reference} in {now.spoken(index)}",
            )
        if not gained and (main & (excess < -robust_sd(excess))).any():
            index = int(np.nanargmin(np.where(main, excess, np.nan)))
            yield index, f"you take {now.spoken(index)} better than your pace elsewhere would suggest"
    spreads = [(each.spread, index) for index, each in enumerate(segments) if each.spread is not None]
    if spreads and len(now.selection.used) >= _MIN_REPEATS:
        spread, index = min(spreads)
        yield (
            index,
            f"you are most consistent in {now.spoken(index)}, to about {amount(now.spec, max(spread, 0.01))}",
        )


def _better_facts(now: Diagnosis) -> Iterator[tuple[int, str]]:
    """Yield a segment and a phrase of praise for each fact that beats the reference's, the best first."""
    compared = now.compared
    for column, (fact, quantity) in sorted(
        enumerate(compared.quantities.items()), key=lambda each: compared.shortfall[:, each[0]].min()
    ):
        segment = int(compared.shortfall[:, column].argmin())
        if compared.shortfall[segment, column] <= -1 and now.selection.against != "best":
            done = quantity.order(now.spec, -compared.gap(segment, fact))
            where = (
                f" in {now.spoken(segment)}" if np.isfinite(compared.own.mean[:, column]).sum() > 1 else ""
            )
            yield segment, f"you {done} than {now.reference}{where}"


def _warnings(now: Diagnosis) -> list[str]:
    """Return a "Do not push" sentence for each important incident outside the focus, the worst first.

    An incident is important if it is confirmed and the person loses time there, since the loss would tempt
    them to push, or if it is severe and happened on three trials or more. Other incidents only keep advice to
    go faster out of the debrief.
    """
    losses, in_focus, warnings = now.losses, {fault.segment for fault in now.chosen}, []
    for source, each in sorted(now.occurrences.items(), key=lambda at: -at[1].severity.max()):
        held = [segment for segment, blamed in losses.held_back.items() if blamed == source]
        tempting = not each.incident.suspected and (losses.caused.value[held] > losses.costs.min_loss).any()
        if source not in in_focus and (tempting or (each.severe and each.count >= MIN_TRIALS)):
            warnings.append(_warning(now, source))
    return warnings


def _warning(now: Diagnosis, source: int) -> str:
    """Return the "Do not push" sentence for the incident in the segment `source`.

    It names that segment, and each linked corner in which the incident also rules out advice to go faster.
    """
    places = listed([now.spoken(n) for n, blamed in sorted(now.losses.held_back.items()) if blamed == source])
    happened = now.occurrences[source].incident.happened
    return f"Do not push in {places}: you {happened} {now.how_often(source)}."


def _notes(now: Diagnosis) -> Iterator[str]:
    trial, measure = now.spec.display.trial, measure_name(now.spec)
    yield from _warnings(now)
    if now.withheld:
        yield now.withheld
    if now.unexplained_gap:
        yield (
            f"This outing is {now.unexplained_gap:.0%} slower than {now.reference}, and declares no "
            "conditions. If they were worse, the advice asks too much: declare them before following it."
        )
    if now.losses.costs.regression:
        rated = counted(len(all_trials(now.selection.rated)), trial)
        yield (
            f"Losses are estimates, from how the facts go with {measure} in {rated}. "
            "What goes together need not be cause and effect."
        )
    elif not now.losses.costs.timed:
        yield f"No fact goes clearly with {measure} yet. More {trial}s that have one would show which do."


def result_of(now: Diagnosis, history: Trials) -> str:
    """Return a summary's first sentence, such as "7 laps, with a best lap time of 1:32.406."."""
    spec, outing = now.spec, now.selection.outing
    trials, best = counted(len(outing), spec.display.trial), _best(spec, outing, history[: -len(outing)])
    if best is None:
        return sentence(f"{trials}, with no {measure_name(spec)} yet")
    which = "best " if len(outing) > 1 else ""
    text = f"{trials}, with a {which}{measure_name(spec)} of {_result(spec, best.value)}"
    if best.personal_best and best.previous_best is not None:
        text += f": a personal best, from {_result(spec, best.previous_best)}"
    used, quickest = now.selection.used, next(trial for trial in outing if trial.id == best.trial_id)
    if unlike(spec, quickest, used[-1]):
        text += f", in other conditions than the {counted(len(used), spec.display.trial)} reviewed here"
    return sentence(text)


def _summary(now: Diagnosis, answer: Debrief) -> Iterator[str]:
    """Yield the summary's sentences after its first, which gives the outing's result.

    They cover what came of the previous advice, what to work on now, a recurring fault and a strength.
    """
    spec, words = now.spec, now.spec.display
    if (
        answer.best
        and answer.ideal is not None
        and _result(spec, answer.ideal) != _result(spec, answer.best.value)
    ):
        yield f"Your best {words.segment}s add up to {_result(spec, answer.ideal)}."
    if changed := [item.text for item in answer.follow_up if item.changed]:
        yield from changed
    elif names := dict.fromkeys(now.spoken(now.names.index(item.segment)) for item in answer.follow_up):
        yield f"Last time's focus ({listed(list(names))}) shows no clear change yet."
    advice = [*(_what_to_fix(now, answer) if answer.focus else ()), *_largest_loss(now, answer)]
    yield from advice
    yield from (warning for warning in _warnings(now)[:1] if warning not in advice)
    if now.withheld:
        yield now.withheld
    yield from _priority(now)
    yield from (pattern.text for pattern in answer.patterns[:1])
    yield from (f"Done well: {each.text[0].lower()}{each.text[1:]}" for each in answer.strengths[:1])


def _priority(now: Diagnosis) -> Iterator[str]:
    """Yield a sentence on the subskill in which the person has most to gain, unless the gain is tiny.

    The order of the subskills' gains is often uncertain, so the sentence is worded as an estimate, and gives
    the second subskill's gain too.
    """
    if not now.priority or now.potentials[now.priority] <= now.losses.costs.min_loss:
        return
    spec = now.spec
    (label, gain), *others = (
        ((spec.subskills[name].label or name.replace("_", " ")).lower(), amount(spec, potential))
        for name, potential in now.potentials.items()
        if potential > 0
    )
    shows = [now.spoken(fault.segment) for fault in now.chosen if now.subskill(fault) == now.priority]
    where = (
        f"which shows in {listed(shows)}"
        if shows
        else f"though no one {spec.display.segment} shows it clearly"
    )
    runner_up = "".join(f", against {potential} in {name}" for name, potential in others[:1])
    yield f"You may have most to gain in {label}, {where}: an estimated {gain}{runner_up}."


def _what_to_fix(now: Diagnosis, answer: Debrief) -> Iterator[str]:
    """Yield the summary's sentences on the focus: the first item with its cautions, then the other places."""
    (fault, *others), item, trial = now.chosen, answer.focus[0], now.spec.display.trial
    cost = "an estimated " * (not answer.measure.additive) + amount(now.spec, item.loss.value)
    against = "your pace elsewhere" if now.losses.ahead else now.reference
    lead = f"Work first on {now.spoken(fault.segment)}, which costs {cost} against {against}"
    if not fault.proven and now.selection.against == "best":
        lead = f"Your better {trial}s gain {cost} in {now.spoken(fault.segment)}"
    happened = f" You {fault.incident.happened}." if fault.incident else ""
    basis = f", going by {counted(item.trials, trial)}" * (item.trials >= MIN_TRIALS)  # or a caution says it
    yield f"{lead}{basis}.{happened} {item.advice}"
    yield from item.cautions
    if others := [other for other in others if other.segment != fault.segment]:
        places = (
            now.spoken(f.segment) + (f", where you {f.incident.happened}" if f.incident else "")
            for f in others
        )
        yield f"Then look at {', and at '.join(dict.fromkeys(places))}."


def _largest_loss(now: Diagnosis, answer: Debrief) -> Iterator[str]:
    """Yield the summary's sentences on the largest loss, unless the focus accounts for it.

    A clear loss counts before a larger one that may be noise.
    """
    spec, words, best = now.spec, now.spec.display, now.selection.against == "best"
    losses = [
        (each.clear and each.loss.value > 0, each.loss.value, i)
        for i, each in enumerate(answer.segments)
        if each.loss
    ]
    if not losses:
        yield f"There is too little to compare with yet to say what to fix: add more {words.trial}s."
        return
    clear, value, index = max(losses)
    if any(index in (f.segment, f.losing, now.losses.carried_into.get(f.segment)) for f in now.chosen):
        return
    loss, source = f"{amount(spec, value)} in {now.spoken(index)}", now.losses.held_back.get(index)
    if clear or (best and now.chosen and not now.withheld):  # a loss to one's own best is seldom clear
        which = "clearest" if clear else "largest"
        yield f"The {which} loss to {now.reference} is {loss}{_why_not(now, index)}."
        if source is not None:
            yield _warning(now, source)
            yield from [] if now.chosen else [now.occurrences[source].incident.cue]
    elif not now.chosen:
        noise = f"{words.trial}-to-{words.trial} noise"
        yield f"No {words.segment} stands out from {noise} against {now.reference}."
        if value > now.losses.costs.min_loss:
            yield f"The largest gap is {loss}."


def _why_not(now: Diagnosis, segment: int) -> str:
    """Return a clause on why a segment's loss has no advice, or "" if another sentence says why."""
    if now.withheld or segment in now.losses.held_back:
        return ""
    if fault := next((fault for fault in now.faults if fault.losing == segment and fault.fact), None):
        return ", but it can wait" if now.is_worthwhile(fault) else ", but one step there would gain little"
    if np.isnan(now.losses.caused.value[segment]):
        return ", but its cause is not clear, because the data has a gap near it"
    return f", but its cause is not clear yet: more {now.spec.display.trial}s may show it"


def _result(spec: DomainSpec, value: float) -> str:
    """Format a trial's performance, such as 1:32.406."""
    if spec.performance.metric != DURATION:
        text = written(spec, value, spec.metric(spec.performance.metric).unit, abs(value) / 100)
        return re.sub(r"^(-?\d+)(?:\.0+|(\.\d*?)0+)\b", r"\1\2", text)  # a mark of 4 is not 4.00
    minutes, seconds = divmod(round(value, 3), 60)
    return f"{minutes:.0f}:{seconds:06.3f}" if minutes else f"{seconds:.3f} s"
