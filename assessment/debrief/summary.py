"""A debrief in a few plain sentences, made from its own fields."""

from assessment.debrief.answers import Debrief
from assessment.debrief.words import amount, counted, listed, measure_name, result, sentence
from sports.spec import DomainSpec


def summarise(spec: DomainSpec, debrief: Debrief, reference: str) -> str:
    said = [_results(spec, debrief), *_last_time(debrief), *_next_time(spec, debrief, reference)]
    said += [f"Done well: {strength.text}" for strength in debrief.strengths[:1]]
    return " ".join(said)


def _results(spec: DomainSpec, debrief: Debrief) -> str:
    trials, best = counted(debrief.trials, spec.display.trial), debrief.best
    if best is None:
        return sentence(f"{trials}, with no {measure_name(spec)} yet")
    which = "best " if debrief.trials > 1 else ""
    text = f"{trials}, with a {which}{measure_name(spec)} of {result(spec, best.value)}"
    if best.personal_best and best.previous_best is not None:
        text += f": a personal best, from {result(spec, best.previous_best)}"
    text = sentence(text)
    if debrief.ideal is not None and debrief.trials > 1:
        text += f" Your best {spec.display.segment}s add up to {result(spec, debrief.ideal)}."
    return text


def _last_time(debrief: Debrief) -> list[str]:
    changed = [item.text for item in debrief.follow_up if item.changed]
    if changed:
        return [f"Since last time: {changed[0]}", *changed[1:]]
    names = [item.segment for item in debrief.follow_up]
    return [f"Last time's focus ({listed(names)}) shows no clear change yet."] if names else []


def _next_time(spec: DomainSpec, debrief: Debrief, reference: str) -> list[str]:
    trial, segment = spec.display.trial, spec.display.segment
    if not debrief.focus:
        losses = [(each.loss.value, each.name) for each in debrief.segments if each.loss]
        if not losses:
            return [f"There is too little to compare with yet to say what to fix: add more {trial}s."]
        value, name = max(losses)
        largest = f" The largest gap is {amount(spec, value)}, at {name}." if value > 0 else ""
        return [f"No {segment} loses more to {reference} than {trial}s vary by chance.{largest}"]
    first, *others = debrief.focus
    said = [
        f"Work first on {first.segment}, where you lose {'' if debrief.measure.additive else 'an estimated '}"
        f"{amount(spec, first.loss.value)} to {reference}: {first.advice[0].lower()}{first.advice[1:]}"
    ]
    if others:
        said.append(f"Then look at {listed([item.segment for item in others])}.")
    return said + [pattern.text.partition(". On average")[0] + "." for pattern in debrief.patterns[:1]]
