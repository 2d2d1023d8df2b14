"""Computes a model's extensions: day effects, and bases for contexts that were added after training.

Both are pure functions from records to bytes, which the `fit` job stores and `Model.extended` loads. Their
dependencies have no cycles, so recomputing them always terminates. Day effects in trained contexts come
first, then an added context's bases, and then that context's day effects. Days are computed oldest first.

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

from assessment.arrays import DAY, without_gross_outliers
from assessment.fitting import recent, window_of
from assessment.model import ADDITION, DAY_EFFECT, INSTANT, Addition, Model, as_tensor
from assessment.records import Context, NotReadyError, Person
from assessment.scales import group_for
from models.recipe import pack
from models.sail.conditions import BASELINE_TRIALS, QUORUM
from models.sail.model import Expectation

FOUNDERS, FIRST_DAY = 64, timedelta(hours=12)
"""An added context's bases are built from the first day there of its first `FOUNDERS` participants.

Later trials are left out, so that later improvement is credited to the participant and not to the context.
"""
GROWTH = 1.5
"""An added context's bases are rebuilt whenever the number of trials available for them grows by this factor.
"""
WITNESSES_AN_HOUR = 24


class Visit(NamedTuple):
    """The participant and the time of one trial, without its measurements."""

    participant: str
    recorded_at: datetime


@dataclass(frozen=True)
class Stage:
    """One build of an added context's bases, from the trials up to a given time."""

    until: datetime  # the time of the last trial in the context that the build uses
    participants: frozenset[str]
    reads_until: datetime  # the cut-off for the participants' drills and trials in trained contexts


def visits_to(key: int, people: Iterable[Person]) -> list[Visit]:
    return [Visit(p.name, trial.recorded_at) for p in people for trial in p.trials if trial.context == key]


def bases_stages(model: Model, key: int, visits: Iterable[Visit]) -> list[Stage]:
    """Return the schedule on which the bases of a context added after training are built, oldest first.

    The bases are first built once enough participants have trials there. They are rebuilt each time that the
    number of usable trials has grown by the factor `GROWTH`. Each `Stage` gives one build's time and
    participants, and builds nothing itself. The list is empty if the model was trained on the context, or
    cannot learn new contexts.
    """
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
    """Build and serialise one stage, by default the last, of the bases of a context added after training.

    `people` must include their drills and their trials in trained contexts. Those fix each person's skill,
    which separates it from the new context's difficulty. No other added context is read.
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
    founders = [
        p for p in without_gross_outliers(model.columns, founders) if any(t.context == key for t in p.trials)
    ]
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
    """Return the names of the participants from whom a day effect is estimated, given that day's trials.

    They are the first `WITNESSES_AN_HOUR` participants to record a trial in each hour.
    """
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
    """Return the model's prediction for a participant in the context `key`, from their latest trials.

    A day effect is estimated from how far people's trials depart from it. It needs the default recipe.
    """
    assert model.sail
    return model.sail.expectation(key, model.cohort([window_of(model, person, model.spec.window)]))


def day_effect(
    model: Model,
    key: int,
    day: int,
    people: Sequence[Person],
    expect: Callable[[Model, int, Person], Expectation] = expectation,
) -> bytes | None:
    """Estimate and serialise the shared effect of unmodelled conditions, such as rain, on one context's day.

    The result is None if no effect is found. The estimate compares that day's trials with what the same
    people's earlier trials predict, so `model` must already hold the effects of earlier days. A caller can
    pass a caching `expect`, because a day is estimated again after each new trial while those predictions
    stay the same.
    """
    eve = day_start(day) - INSTANT
    model = model.as_of(eve)
    if not model.sail or not model.has_context(key):
        return None
    that_day = [
        Person(p.name, [t for t in p.trials if t.context == key and day_of(t.recorded_at) == day])
        for p in sorted(people, key=lambda person: person.name)
    ]
    hours, records = _witnesses_by_hour(visits_to(key, that_day)), {p.name: p for p in people}
    accounted = model.sail.accounted_until(key, day)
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
    effect = model.sail.day_effect(key, expected, model.cohort(today), torch.tensor(newcomers))
    if not effect:
        return None
    return safetensors.torch.save(pack(effect, DAY_EFFECT) | {DAY_EFFECT: torch.tensor([key, day])})


def _comparable(model: Model, key: int, person: Person) -> Person:
    """Return the participant with only their trials in this context and in trained contexts of its group."""
    group = model.group(key)
    return recent(
        person,
        len(person.trials),
        lambda other: other == key or (model.trained_on(other) and model.group(other) == group),
    )


def extend(model: Model, contexts: Sequence[Context], people: Sequence[Person]) -> Model:
    """Return the model with all the day effects and added bases that these trials give, computed in memory.

    This gives the same result as the worker's `fit` jobs, without a database.
    """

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
