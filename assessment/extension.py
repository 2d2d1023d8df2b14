"""What is learned after training, as rows beside a model that never changes: bases and day effects.

Both are pure functions from records to bytes, which `Model.extended` takes. They depend on each other in one
order only, so recomputing them comes to rest:

    day effects in trained contexts, oldest first -> an added context's bases -> its day effects, oldest first

Both are also append-only in time. A later trial never changes what `Model.as_of` gives for an earlier moment.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import NamedTuple

import safetensors.torch
import torch

from assessment.arrays import DAY, sound
from assessment.fitting import recent, window_of
from assessment.model import ADDITION, DAY_EFFECT, INSTANT, Addition, Model, as_tensor
from assessment.records import Context, NotReadyError, Person
from assessment.scales import group_for
from models.recipe import pack
from models.sail.conditions import BASELINE_TRIALS, QUORUM
from models.sail.model import Expectation

FOUNDERS, FIRST_DAY = 64, timedelta(hours=12)
"""An added context's bases come from the first day there of its first participants. What they learn later is
their own."""
GROWTH = 1.5
"""Bases are built again each time the founders' trials have grown by this factor."""
WITNESSES_AN_HOUR = 24


class Visit(NamedTuple):
    """A trial, without its measurements."""

    participant: str
    recorded_at: datetime


@dataclass(frozen=True)
class Stage:
    """One building of an added context's bases."""

    until: datetime  # its last trial there
    participants: frozenset[str]
    reads_until: datetime  # the last of their trials in trained contexts, and drills, that it may read


def visits_to(key: int, people: Iterable[Person]) -> list[Visit]:
    return [Visit(p.name, trial.recorded_at) for p in people for trial in p.trials if trial.context == key]


def bases_stages(model: Model, key: int, visits: Iterable[Visit]) -> list[Stage]:
    """Return the moments at which a context that the model did not train on gets bases, oldest first."""
    if not model.extensible or model.trained_on(key):
        return []
    stages, arrivals, counts, built = [], dict[str, datetime](), Counter[str](), 0
    trained_until = datetime.fromtimestamp(model.about.trained_until, UTC)
    in_order = sorted(visits, key=lambda visit: (visit.recorded_at, visit.participant))
    for moment, together in groupby(in_order, key=lambda visit: visit.recorded_at):
        for name, _ in together:
            if len(arrivals) < FOUNDERS:
                arrivals.setdefault(name, moment)
            if name in arrivals and moment - arrivals[name] <= FIRST_DAY:
                counts[name] = min(counts[name] + 1, model.spec.window)
        if len(arrivals) >= model.recipe.min_participants and counts.total() >= GROWTH * built:
            built = counts.total()
            stages.append(Stage(moment, frozenset(arrivals), max(moment, trained_until)))
    kept = [at for (other, at), part in model.stages.items() if other == key and not part.addition.staged]
    return [stage for stage in stages if all(stage.until.timestamp() > built_at for built_at in kept)]


def build_bases(
    model: Model,
    context: Context,
    people: Sequence[Person],
    contexts: Sequence[Context] = (),
    stage: Stage | None = None,
) -> bytes:
    """Build one stage, by default the last, of the bases of a context that the model did not train on.

    `people` come with their drills and their trials in trained contexts, which tell how good they are and so
    how hard it is here. No other added context is read.
    """
    key, window = context.key, model.spec.window
    stage = stage or next(reversed(bases_stages(model, key, visits_to(key, people))), None)
    refusal = NotReadyError(f"This model has no bases for the context {context.name}. {model.awaited}")
    if not stage:
        raise refusal
    model, founders = model.as_of(stage.reads_until).without_added_contexts(), []
    for person in sorted(people, key=lambda person: person.name):
        here = [trial for trial in person.until(stage.until).trials if trial.context == key]
        if person.name in stage.participants and here:
            here = [trial for trial in here if trial.recorded_at - here[0].recorded_at <= FIRST_DAY][:window]
            known = person.until(stage.reads_until)
            elsewhere = recent(known.until(here[-1].recorded_at), window, model.has_context).trials
            elsewhere = elsewhere or recent(known, window, model.has_context).trials
            founders.append(Person(person.name, elsewhere + here, known.drills))
    founders = [p for p in sound(model.columns, founders) if any(t.context == key for t in p.trials)]
    if not model.extensible or len(founders) < model.recipe.min_participants:
        raise refusal
    group = group_for(model, context, founders)
    linked = [
        recent(p, len(p.trials), lambda other: other == key or model.group(other) == group) for p in founders
    ]
    state = model.extensible.bases_for(key, model.cohort(linked, [context, *contexts]))
    addition = Addition(key=key, built_at=stage.until.timestamp(), group=group, staged=True)
    return safetensors.torch.save(state | {ADDITION: as_tensor(addition)})


def day_of(moment: datetime) -> int:
    """Return the number of the UTC day, counted from 1970."""
    return int(moment.timestamp() // DAY)


def day_start(day: int) -> datetime:
    return datetime.fromtimestamp(day * DAY, UTC)


def witnesses(visits: Iterable[Visit]) -> set[str]:
    """Return the participants whose trials decide a day's effect, given its visits to one context."""
    return {name for names in _witnesses_by_hour(visits).values() for name in names}


def _witnesses_by_hour(visits: Iterable[Visit]) -> dict[int, set[str]]:
    hours = defaultdict[int, set[str]](set)
    for name, moment in sorted(visits, key=lambda visit: (visit.recorded_at, visit.participant)):
        if len(names := hours[_hour(moment)]) < WITNESSES_AN_HOUR:
            names.add(name)
    return hours


def _hour(moment: datetime) -> int:
    return int(moment.timestamp() // 3600)


def expectation(model: Model, key: int, person: Person) -> Expectation:
    """Return what the person's latest trials lead a model of the default recipe to expect in a context."""
    assert model.situated
    return model.situated.expectation(key, model.cohort([window_of(model, person, model.spec.window)]))


def day_effect(
    model: Model,
    key: int,
    day: int,
    people: Sequence[Person],
    expect: Callable[[Model, int, Person], Expectation] = expectation,
) -> bytes | None:
    """Estimate what conditions that the model does not know did in one context on one day.

    The result is None for an ordinary day. It rests on that day's trials and on what was known of the same
    people before it, so `model` must hold the effects of earlier days. A caller can pass an `expect` that
    caches, since a day is estimated again after each of its trials while its people's pasts stay the same.
    """
    eve = day_start(day) - INSTANT
    model = model.as_of(eve)
    if not model.situated or not model.has_context(key):
        return None
    that_day = [
        Person(p.name, [t for t in p.trials if t.context == key and day_of(t.recorded_at) == day])
        for p in sorted(people, key=lambda person: person.name)
    ]
    hours, records = _witnesses_by_hour(visits_to(key, that_day)), {p.name: p for p in people}
    accounted = model.situated.accounted_until(key, day)
    before, today, newcomers = [], [], []
    for person in that_day:
        given = [trial for trial in person.trials if trial.recorded_at.timestamp() / DAY <= accounted]
        trials = [t for t in person.trials[len(given) :] if person.name in hours[_hour(t.recorded_at)]]
        if trials:
            past = _comparable(model, key, records[person.name].until(eve))
            newcomers.append(not past.trials and not given)
            given = trials[:BASELINE_TRIALS] if newcomers[-1] else given
            before.append(Person(past.name, past.trials + given, past.drills))
            today.append(Person(person.name, trials))
    declared = any(trial.conditions for person in today for trial in person.trials)
    if len(today) < QUORUM and not (declared and model.day_effects.get(key)):
        return None
    expected = [expect(model, key, person) for person in before]
    effect = model.situated.day_effect(key, expected, model.cohort(today), torch.tensor(newcomers))
    if not effect:
        return None
    return safetensors.torch.save(pack(effect, DAY_EFFECT) | {DAY_EFFECT: torch.tensor([key, day])})


def _comparable(model: Model, key: int, person: Person) -> Person:
    """Return the person with only their trials in this context and in the trained ones of its group."""
    group = model.group(key)
    return recent(
        person,
        len(person.trials),
        lambda other: other == key or (model.trained_on(other) and model.group(other) == group),
    )


def extend(model: Model, contexts: Sequence[Context], people: Sequence[Person]) -> Model:
    """Return the model with every row that these people's trials in these contexts give, as the jobs do."""

    def with_days(model: Model, keys: Sequence[int]) -> Model:
        pairs = {(day_of(visit.recorded_at), key) for key in keys for visit in visits_to(key, people)}
        for day, key in sorted(pairs):
            if effect := day_effect(model, key, day, people):
                model = model.extended(effect)
        return model

    model = with_days(model, [context.key for context in contexts if model.trained_on(context.key)])
    for context in (context for context in contexts if not model.trained_on(context.key)):
        for stage in bases_stages(model, context.key, visits_to(context.key, people)):
            with suppress(NotReadyError):
                model = model.extended(build_bases(model, context, people, contexts, stage))
        model = with_days(model, [context.key])
    return model
