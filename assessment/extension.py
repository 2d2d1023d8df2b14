"""What a frozen model learns beside its weights: bases for a new context, and what trials have met since."""

from collections.abc import Sequence
from datetime import datetime
from math import inf

import safetensors.torch
import torch

from assessment.arrays import DAY
from assessment.errors import NotReadyError
from assessment.fitting import recent
from assessment.groups import group_for
from assessment.model import ADDITION, Addition, Model, as_tensor
from assessment.periods import periods
from assessment.records import Context, Person
from assessment.screening import sound
from models.recipe import State

FIRST_VISITORS = 96
"""A new context's bases are learned from this many people at most, and then stay as they are."""


def build_bases(
    model: Model,
    context: Context,
    people: Sequence[Person],
    contexts: Sequence[Context] = (),
    since: datetime | None = None,
) -> bytes:
    """What `Model.extended` takes. It replaces whatever was added for this context before.

    `people` come with their trials elsewhere, which tell how good they are and so how hard it is here. With
    `since`, their trials here go back only so far, and what was learned from earlier ones is kept.
    """
    key, state = context.key, {}
    usable = sound(model.columns, sorted(people, key=lambda person: person.name))
    visitors = [person for person in usable if any(trial.context == key for trial in person.trials)]
    if not model.has_context(key) or (key in model.additions and not since):
        state = _bases(model, context, visitors, [context, *contexts])
        model = model.extended(safetensors.torch.save(state))
    elif key in model.additions:
        state = {n: value for n, value in model.trained.state().items() if n.startswith(f"context.{key}.")}
        state[ADDITION] = as_tensor(model.additions[key])
    if model.situated:
        known = _comparable(model, key, model.group(key), visitors)
        cohort = model.cohort(
            [_with_trials_here(person, key, known, model.spec.window) for person in visitors]
        )
        state |= model.situated.revised(key, cohort, since.timestamp() / DAY if since else -inf)
    return safetensors.torch.save(state)


def is_news(model: Model, added: bytes) -> bool:
    """Whether a model that was extended by this would answer otherwise."""
    held, state = model.trained.state(), safetensors.torch.load(added)
    if ADDITION in state:
        addition = Addition.model_validate_json(state.pop(ADDITION).numpy().tobytes())
        if addition != model.additions.get(addition.key):
            return True
    return not all(
        value.shape == held[name].shape and torch.allclose(value, held[name], rtol=1e-9, equal_nan=True)
        for name, value in state.items()
    )


def _bases(model: Model, context: Context, visitors: Sequence[Person], contexts: Sequence[Context]) -> State:
    key, window = context.key, model.spec.window
    arrivals = {p.name: min(t.recorded_at for t in p.trials if t.context == key) for p in visitors}
    if not model.extensible or len(arrivals) < model.recipe.min_visitors:
        raise NotReadyError(f"This model has no bases for the context {context.name}. {model.awaited}")
    first = sorted(visitors, key=lambda person: arrivals[person.name])[
        : FIRST_VISITORS if model.situated else None
    ]
    group = group_for(model, context, first, _comparable(model, key, None, first))
    known, parts = _comparable(model, key, group, first), []
    for person in first:
        # Only their first trials here, so that whatever they learn later is theirs and not the context's.
        usable = periods(recent(person, len(person.trials), lambda other: other == key or other in known))
        period = next(part for part in usable if any(trial.context == key for trial in part.trials))
        here = [trial for trial in period.trials if trial.context == key][:window]
        then = person.until(period.trials[-1].recorded_at)
        elsewhere = recent(
            then if recent(then, 1, known.__contains__).trials else person, window, known.__contains__
        )
        parts.append(Person(person.name, elsewhere.trials + here, person.drills))
    latest = max(trial.recorded_at for part in parts for trial in part.trials if trial.context == key)
    addition = Addition(key=key, built_at=latest.timestamp(), group=group)
    return model.extensible.bases_for(key, model.cohort(parts, contexts)) | {ADDITION: as_tensor(addition)}


def _comparable(model: Model, key: int, group: str | None, people: Sequence[Person]) -> set[int]:
    """Their other contexts that can vouch for them here.

    Of two added ones, only the earlier vouches for the other.
    """
    others = {trial.context for person in people for trial in person.trials} - {key}
    settled = {
        other
        for other in others
        if model.has_context(other) and (other < key or other not in model.additions)
    }
    return {other for other in settled if group in (None, model.group(other))}


def _with_trials_here(person: Person, key: int, known: set[int], window: int) -> Person:
    here = [trial for trial in person.trials if trial.context == key]
    return Person(person.name, recent(person, window, known.__contains__).trials + here, person.drills)
