"""A debrief in a few plain sentences."""

from assessment.debrief.advice import order
from assessment.debrief.answers import Debrief
from assessment.debrief.review import Review
from assessment.debrief.words import amount, counted, listed, measure_name, result, sentence, spoken
from sports.spec import DomainSpec


def summarise(review: Review, debrief: Debrief) -> str:
    said = [*_results(review.spec, debrief), *_last_time(review.spec, debrief)]
    said += _fixes(review, debrief) if debrief.focus else _nothing_clear(review, debrief)
    said += [pattern.text for pattern in debrief.patterns[:1]]
    said += [f"Done well: {each.text[0].lower()}{each.text[1:]}" for each in debrief.strengths[:1]]
    return " ".join(said)


def _results(spec: DomainSpec, debrief: Debrief) -> list[str]:
    trials, best = counted(debrief.trials, spec.display.trial), debrief.best
    if best is None:
        return [sentence(f"{trials}, with no {measure_name(spec)} yet")]
    which = "best " if debrief.trials > 1 else ""
    text = f"{trials}, with a {which}{measure_name(spec)} of {result(spec, best.value)}"
    if best.personal_best and best.previous_best is not None:
        text += f": a personal best, from {result(spec, best.previous_best)}"
    if debrief.ideal is None or result(spec, debrief.ideal) == result(spec, best.value):
        return [sentence(text)]
    return [sentence(text), f"Your best {spec.display.segment}s add up to {result(spec, debrief.ideal)}."]


def _last_time(spec: DomainSpec, debrief: Debrief) -> list[str]:
    if changed := [item.text for item in debrief.follow_up if item.changed]:
        return changed
    names = [spoken(spec, item.segment) for item in debrief.follow_up]
    return [f"Last time's focus ({listed(names)}) shows no clear change yet."] if names else []


def _fixes(review: Review, debrief: Debrief) -> list[str]:
    first, *others = (review.spoken[fault.segment] for fault in review.focus)
    cost = ("" if debrief.measure.additive else "an estimated ") + amount(
        review.spec, debrief.focus[0].loss.value
    )
    against = "your pace elsewhere" if review.losses.ahead else review.reference
    if review.unexplained_gap:
        against += ", if the conditions were the same"
    said = [f"Work first on {first}, which costs {cost} against {against}: {order(review, review.focus[0])}."]
    if others:
        said.append(f"Then look at {listed(others)}.")
    costliest = review.faults[0]
    if costliest not in review.focus and not debrief.measure.additive:
        said.append(
            sentence(f"{review.spoken[costliest.segment]} costs more, but that is usual at your level")
        )
    return said


def _nothing_clear(review: Review, debrief: Debrief) -> list[str]:
    spec, words = review.spec, review.spec.display
    compared = [(each.loss.value, index) for index, each in enumerate(debrief.segments) if each.loss]
    if not compared:
        return [f"There is too little to compare with yet to say what to fix: add more {words.trial}s."]
    if clear := [(value, index) for value, index in compared if value > 0 and debrief.segments[index].clear]:
        value, index = max(clear)
        return [
            f"The clearest loss to {review.reference} is {amount(spec, value)} in {review.spoken[index]}, "
            f"but its cause is not clear yet: more {words.trial}s may show it."
        ]
    said = [
        f"No {words.segment} stands out from {words.trial}-to-{words.trial} noise against {review.reference}."
    ]
    value, index = max(compared)
    if value > review.losses.costs.least:
        largest = debrief.segments[index]
        hint = f", where {largest.differences[0]}" if largest.differences and not debrief.patterns else ""
        said.append(f"The largest gap is {amount(spec, value)} in {review.spoken[index]}{hint}.")
    return said
