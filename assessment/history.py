"""Answers about one person over time, under one model: their history, past embeddings and change."""

from collections.abc import Iterator
from datetime import datetime
from itertools import groupby

import numpy as np
from scipy.special import ndtri

from assessment.answers import ChangeOverTime, Difference, HistoryPoint, TrialEmbedding
from assessment.errors import NotReadyError, RefusedError
from assessment.fitting import Fit, fit_all, step, window_of
from assessment.model import INSTANT, Model
from assessment.records import Person, TrialRecord
from assessment.skill import LINKS, UNWITNESSED, estimate, skill, strangeness
from sports.trial import Array

FALSE_ALARMS = 0.05
"""The chance of claiming any change, over all the scores, in someone who has not changed."""


def history(
    model: Model, person: Person, last: int | None = None, trials: slice = slice(None)
) -> list[HistoryPoint]:
    """Return the skill that was known just after each of these trials."""
    points = []
    for trial, fitted in _past_fits(model, person, last or model.spec.window, trials, including=True):
        answer = skill(model, fitted)
        points.append(
            HistoryPoint(
                trial=trial.id,
                recorded_at=trial.recorded_at,
                trials=fitted.trials,
                group=fitted.group,
                percentile=answer.percentile,
                scores={name: part.score for name, part in answer.subskills.items()},
            )
        )
    return points


def trial_embeddings(model: Model, person: Person, last: int) -> list[TrialEmbedding]:
    """Section 5.4: for each trial, the embedding that a coaching model could have had just before it."""
    return [
        TrialEmbedding(
            trial=trial.id,
            recorded_at=trial.recorded_at,
            trials=fitted.trials,
            group=fitted.group,
            embedding=fitted.embedding,
        )
        for trial, fitted in _past_fits(model, person, last, slice(None), including=False)
        if fitted.trials
    ]


def _past_fits(
    model: Model, person: Person, last: int, trials: slice, including: bool
) -> Iterator[tuple[TrialRecord, Fit]]:
    """Yield each trial with the fit from what anyone had recorded before it, or `including` it."""
    rows = []
    for index, trial in list(enumerate(person.trials))[trials]:
        moment = trial.recorded_at if including else trial.recorded_at - INSTANT
        known, earlier = model.as_of(moment), person.trials[: index + including]
        if not including:
            # Earlier releases kept one building of a context's bases, which may come from later trials.
            unbuilt = {key for key, added in known.additions.items() if added.built_at > moment.timestamp()}
            earlier = [other for other in earlier if other.context not in unbuilt]
        elif not known.has_context(trial.context):
            continue
        drills = [drill for drill in person.drills if drill.measured_at <= moment]
        rows.append((known, trial, Person(person.name, earlier, drills)))
    for _, same in groupby(rows, key=lambda row: id(row[0])):
        models, asked, windows = zip(*same, strict=True)
        yield from zip(asked, fit_all(models[0], windows, last), strict=True)


def change(
    model: Model, person: Person, before: datetime, after: datetime, last: int | None = None
) -> ChangeOverTime:
    """Return how the person changed between two dates.

    What was known up to `before` is compared with only what came after it, so that the two share no noise.
    """
    if after <= before:
        raise RefusedError("The second date must be later than the first.")
    model, first, whole = model.as_of(after), person.until(before), person.until(after)
    second = Person(person.name, whole.trials[len(first.trials) :], whole.drills[len(first.drills) :])
    second = window_of(model, second, last := last or model.spec.window)
    first = window_of(model, first, last, model.group(second.trials[-1].context) if second.trials else None)
    for part, when in ((second, "between the two dates"), (first, "up to the first date")):
        if not part.trials:
            raise NotReadyError(f"This participant has no trial to compare {when}. Choose other dates.")
    then, now = fit_all(model, (first, second), last)
    if then.group != now.group:
        raise NotReadyError(
            f"The earlier trials are in the group {then.group} and the later in {now.group}, so they do not "
            f"compare. {LINKS}"
        )
    moved = step(model, first, second)
    deviations = moved.deviations * model.about.calibration.widening
    deviations *= max(strangeness(model, then), strangeness(model, now))

    measured = [*model.trained.space.measured.tolist(), model.about.scales.no_percentile is None]
    seen = np.r_[then.observed & now.observed, True] & measured
    threshold = -ndtri(FALSE_ALARMS / 2 / max(seen.sum(), 1))
    *scores, percentile = (
        _difference(values, deviation, threshold) if both else None
        for both, values, deviation in zip(seen, moved.plausible.T, deviations, strict=True)
    )
    unseen = ", ".join(name for k, name in enumerate(model.spec.subskills) if measured[k] and not seen[k])
    notes = [f"Not observed at both dates, so no change is claimed: {unseen}."] if unseen else []
    if moved.conditions_in_doubt:
        notes.append(f"{UNWITNESSED} A change is claimed only if it holds either way.")
    return ChangeOverTime(
        trials_before=then.trials,
        trials_after=now.trials,
        changed=any(part and part.changed for part in (*scores, percentile)),
        percentile=percentile,
        scores=dict(zip(model.spec.subskills, scores, strict=True)),
        notes=notes,
    )


def _difference(values: Array, deviation: float, threshold: float) -> Difference:
    """Return the first of `values`, with an interval that spans them all. A change must hold for each."""
    value, low, high = values[0], values.min(), values.max()
    return Difference(
        value=estimate(value, deviation).value,
        low=estimate(low, deviation).low,
        high=estimate(high, deviation).high,
        changed=bool(max(low, -high) > threshold * deviation),
    )
