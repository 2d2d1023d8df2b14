"""Computes a participant's scores, percentile (the paper's section 5.5), history and predicted trial.

Present skill and predictions are computed from a fit that `assessment.fitting` has made. History and past
embeddings refit the participant's earlier trials. `app.skill` serves the results.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

import numpy as np
import torch

from assessment.answers import (
    Estimate,
    Evidence,
    HistoryPoint,
    Percentile,
    Prediction,
    Skill,
    SubskillAnswer,
    TrialEmbedding,
    UnusedDrill,
    traces,
)
from assessment.fitting import Fit, deviations, fit_all
from assessment.model import INSTANT, RETRAIN, Model
from assessment.records import Context, NotReadyError, Person, RefusedError, TrialRecord
from models.recipe import ExpectedTrial, State
from sports.catalogue import facts_of
from sports.signals import Array, Channels
from sports.spec import DURATION, TIME, Conditions, DomainSpec

Z90, Z99 = 1.6449, 2.5758
"""The half-widths, in standard deviations, of the central 90% and 99% intervals of a normal distribution."""
MAX_WIDENING = 4.0
LINKS = "Contexts are linked in training, by people who have been in both or by drill results."
UNWITNESSED = (
    "An outing may have met bad conditions, and too few known people met them to tell that from skill, so "
    "the intervals allow for both. If its conditions were the usual ones, declare them. Otherwise add "
    "trials that others made in them."
)


def estimate(value: float, deviation: float, decimals: int = 2) -> Estimate:
    value, low, high = (round(float(value + side * Z90 * deviation), decimals) + 0.0 for side in (0, -1, 1))
    return Estimate(value=value, low=low, high=high)


def is_unusual(model: Model, fit: Fit) -> bool:
    return fit.misfit > model.about.calibration.unusual_misfit


def misfit_widening(model: Model, fit: Fit) -> float:
    """Return the factor (1 to `MAX_WIDENING`) that widens intervals for someone the model fits badly."""
    if not is_unusual(model, fit):
        return 1.0
    return min(float(np.sqrt(fit.misfit / model.about.calibration.usual_misfit)), MAX_WIDENING)


def scores(model: Model, fit: Fit) -> tuple[Array, Array]:
    """Return the subskill scores followed by the unclamped percentile, and a second array of their errors.

    The errors are posterior standard deviations, widened by the calibration and by `misfit_widening`.
    """
    rows, offsets = model.readout
    widening = misfit_widening(model, fit) * np.array(model.about.calibration.widening)
    return rows @ fit.mean + offsets, deviations(rows, fit.covariance) * widening


def estimates(model: Model, fit: Fit) -> list[Estimate]:
    """Return the subskill scores followed by the unclamped percentile, each with its 90% interval.

    If bad conditions may explain the trials, the posterior has two components and each interval spans both.
    """
    values, spreads = scores(model, fit)
    lows, highs = values - Z90 * spreads, values + Z90 * spreads
    if fit.alternative.size:
        rows, offsets = model.readout
        # Bad conditions can hide even the highest skill, so that component gets a 99% interval.
        others, reach = rows @ fit.alternative[0] + offsets, Z99 * deviations(rows, fit.alternative[1:])
        reach *= model.about.calibration.widening
        lows, highs = np.minimum(lows, others - reach), np.maximum(highs, others + reach)
    rounded = (np.array([values, lows, highs]).T.round(2) + 0.0).tolist()
    return [Estimate(value=value, low=low, high=high) for value, low, high in rounded]


def evidence(model: Model, fit: Fit) -> list[Evidence]:
    return [
        "unmeasured" if not measured else "observed" if observed else "inferred"
        for measured, observed in zip(model.trained.space.measured.tolist(), fit.observed, strict=True)
    ]


def unused_drills(model: Model, fit: Fit) -> list[UnusedDrill]:
    """Return each metric for which the fit ignored a drill result, with the range that the model accepts."""
    unused = []
    for index in np.flatnonzero(fit.unused_drills):
        name = model.columns.metrics[index]
        low, high = np.sort(model.columns.signs[index] * model.trained.space.drill_range[:, index].numpy())
        if np.isfinite(low):
            note = (
                f"A result for {name} is kept but unused, as it is far from the cohort's, outside {low:.3g} "
                f"to {high:.3g}. Check its unit, and delete it if it is a typo."
            )
            unused.append(UnusedDrill(metric=name, low=float(low), high=float(high), note=note))
        else:
            note = (
                f"Results for {name} are kept but unused, as this model has nothing to compare them with. "
                "Train again once 4 participants have them."
            )
            unused.append(UnusedDrill(metric=name, low=None, high=None, note=note))
    return unused


def cautions(model: Model, fit: Fit) -> list[str]:
    """Return the warnings to attach to any answer from this fit, such as of unused trials or an old model."""
    notes = []
    if fit.unused_trials:
        notes.append(
            f"{fit.unused_trials} recent trials are kept but unused: the model has no bases for their "
            "context yet, "
            "or nothing links it to this person's latest."
        )
    if fit.alternative.size:
        notes.append(UNWITNESSED)
    notes += [drill.note for drill in unused_drills(model, fit)]
    if is_unusual(model, fit):
        notes.append(
            "These trials or drill results are unlike anyone's in the cohort, so the intervals are wider. "
            "Check the units, the equipment and the context."
        )
    return notes + retraining_notes(model)


def retraining_notes(model: Model) -> list[str]:
    """Return a note on what retraining would bring if the model is from an earlier release, or else none."""
    if model.about.format == 1:
        return [f"This model is from release 0.1.0. {RETRAIN}"]
    if model.about.format == 2:
        gain = "follow people as they learn" if model.sail else "use drills and calibrate its intervals"
        return [f"This model is from release 0.2.0. Train a new one to have it {gain}."]
    return []


def skill(model: Model, fit: Fit) -> Skill:
    """Return a participant's subskill scores, percentile, cohort rank and embedding, from their fit."""
    *found, position = estimates(model, fit)
    channels = fit.inputs.channels if fit.inputs else []
    measured = facts_of(model.spec).measured(channels) if channels else {}
    subskills = {
        name: SubskillAnswer(
            slice=fit.slices[k].tolist(),
            evidence=kind,
            score=None if kind == "unmeasured" else found[k],
            measured=measured.get(name) if kind == "observed" else None,
        )
        for k, (name, kind) in enumerate(zip(model.spec.subskills, evidence(model, fit), strict=True))
    }
    scales, notes = model.about.scales, cautions(model, fit)
    percentile = rank = None
    if reason := scales.no_percentile if fit.trials else "There is no percentile without a trial.":
        notes.append(reason)
    else:
        clamped = {name: min(max(value, 0.0), 100.0) for name, value in position}
        percentile = Percentile(
            **clamped, position=position.value, position_low=position.low, position_high=position.high
        )
        trained_there = fit.group in (None, *model.about.groups.of_context.values())
        if cohort := scales.group_positions.get(fit.group or "", scales.positions * trained_there):
            rank = round(float(np.interp(scores(model, fit)[0][-1], cohort, np.arange(101))), 1)
    if model.about.format > 1 and (scales.group_positions or (percentile and rank is None)):
        notes.append(f"These figures compare only within the group {fit.group}. {LINKS}")
    return Skill(
        trials=fit.trials,
        unused_trials=fit.unused_trials,
        unused_drills=unused_drills(model, fit),
        group=fit.group,
        percentile=percentile,
        cohort_rank=rank,
        embedding=fit.embedding,
        subskills=subskills,
        unusual=is_unusual(model, fit),
        notes=notes,
    )


def history(
    model: Model, person: Person, last: int | None = None, trials: slice = slice(None)
) -> list[HistoryPoint]:
    """Return the participant's scores and percentile as they were known just after each selected trial."""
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
    """Return the participant's embedding just before each trial, from earlier data only (section 5.4)."""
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


def fits_at(model: Model, person: Person, last: int, moments: Sequence[datetime]) -> Iterator[Fit]:
    """Yield the participant's fit as of each moment, using no data that anyone recorded after that moment."""
    return _fit_each([_known_at(model, person.until(moment), moment) for moment in moments], last)


def _past_fits(
    model: Model, person: Person, last: int, trials: slice, including: bool
) -> Iterator[tuple[TrialRecord, Fit]]:
    """Yield each selected trial with the participant's fit as of just before it, or after if `including`."""
    asked, rows = [], []
    for index, trial in list(enumerate(person.trials))[trials]:
        moment = trial.recorded_at if including else trial.recorded_at - INSTANT
        drills = [drill for drill in person.drills if drill.measured_at <= moment]
        then = Person(person.name, person.trials[: index + including], drills)
        row = (model.as_of(moment), then) if including else _known_at(model, then, moment)
        if not including or row[0].has_context(trial.context):
            asked.append(trial)
            rows.append(row)
    yield from zip(asked, _fit_each(rows, last), strict=True)


def _known_at(model: Model, person: Person, moment: datetime) -> tuple[Model, Person]:
    """Return the model as it was at `moment`, and the participant with only the trials that it could use.

    A trial is dropped if its context's bases were built after that moment.
    """
    known = model.as_of(moment)
    # Earlier releases kept one build of a context's bases, which may come from later trials.
    unbuilt = {key for key, added in known.additions.items() if added.built_at > moment.timestamp()}
    return known, Person(person.name, [t for t in person.trials if t.context not in unbuilt], person.drills)


def _fit_each(rows: Sequence[tuple[Model, Person]], last: int) -> Iterator[Fit]:
    for _, same in groupby(rows, key=lambda row: id(row[0])):
        models, people = zip(*same, strict=True)
        yield from fit_all(models[0], people, last)


@dataclass(frozen=True)
class Typical:
    """A participant's predicted typical trial in one context, with the conditions that it assumes."""

    outcome: ExpectedTrial
    channels: Channels
    habits: State  # in this context, under these conditions
    conditions: Conditions
    notes: list[str]


def require_linked(model: Model, fit: Fit, context: Context) -> None:
    """Raise `NotReadyError` unless the model knows the context and it is in the same group as the fit."""
    model.require(context)
    if (group := model.group(context.key)) != fit.group:
        raise NotReadyError(
            f"Nothing links this participant's trials to the context {context.name}, which is in the "
            f"group {group}, "
            f"so there is nothing to predict from. Add a trial there. {LINKS}"
        )


def typical(model: Model, fit: Fit, context: Context, conditions: Conditions | None = None) -> Typical:
    """Predict the participant's typical trial. Conditions default to those of their latest trial."""
    require_linked(model, fit, context)
    if unknown := sorted(set(conditions or ()) - set(model.spec.conditions)):
        known = ", ".join(model.spec.conditions) or "none"
        raise RefusedError(
            f"This model has no condition {unknown[0]}. It has: {known}. Declare it, and train again."
        )
    latest = fit.inputs.conditions if fit.inputs else {}
    met = {name: value for name, value in latest.items() if name in model.spec.conditions}
    met |= model.spec.read_conditions(conditions or {})
    habits, notes = with_conditions(model, context.key, fit.habits.get(context.key, {}), met)
    reach = model.about.calibration.reach * misfit_widening(model, fit)
    latent, covariance = torch.from_numpy(fit.mean), torch.from_numpy(fit.covariance)
    outcome = model.trained.predict(context.key, latent, covariance, habits, reach)
    return Typical(outcome, _to_channels(model, outcome), habits, met, notes)


def with_conditions(model: Model, key: int, habits: State, conditions: Conditions) -> tuple[State, list[str]]:
    """Return `habits` plus the modelled effect of `conditions`, and a note on any whose effect is unknown."""
    unknown = list(conditions)
    if conditions and model.sail:
        declared = torch.from_numpy(model.columns.declared([conditions])[0])
        habits, columns = model.sail.under(key, habits, declared, model.columns.design)
        unknown = [
            name
            for (name, _), lacking in zip(model.columns.conditions, columns.tolist(), strict=True)
            if lacking
        ]
    stated = ", ".join(f"{name}={conditions[name]}" for name in unknown)
    return habits, [f"The model does not know what {stated} does here, so it is not allowed for."] * bool(
        unknown
    )


def _to_channels(model: Model, outcome: ExpectedTrial) -> Channels:
    """Convert a model's predicted trial to named channels, in range and with the predicted duration."""
    channels = bounded(model.spec, model.columns.aligned(outcome.trajectory.numpy()))
    if not model.columns.timed:
        return channels
    return scaled_to(model.spec, channels, model.columns.signs[-1] * float(outcome.metrics[-1]))


def bounded(spec: DomainSpec, channels: Channels) -> Channels:
    """Return the channels clipped to their declared ranges, with the time channel made increasing."""
    drawn = {}
    for name, values in channels.items():
        if name == TIME:
            pace = np.diff(values)
            drawn[name] = np.append(0.0, np.maximum(pace, 1e-3 * np.abs(pace).mean()).cumsum())
        else:
            low, high = spec.channels[name].minimum, spec.channels[name].maximum
            values = values if low is None else np.maximum(values, low)
            drawn[name] = values if high is None else np.minimum(values, high)
    return drawn


def drawn_performance(spec: DomainSpec, channels: Channels) -> float | None:
    """Return the performance read from a trial's channels (its duration or a peak), or else None."""
    if spec.performance.metric == DURATION:
        return float(channels[TIME][-1]) if TIME in channels else None
    return float(np.nanmax(channels[spec.peak_of])) if spec.peak_of in channels else None


def scaled_to(spec: DomainSpec, channels: Channels, value: float) -> Channels:
    """Return the trial with its time or peak channel rescaled so that its performance equals `value`."""
    if not (drawn := drawn_performance(spec, channels)) or value / drawn <= 0:
        return channels
    name = spec.peak_of or TIME
    return channels | {name: channels[name] * (value / drawn)}


def predict(model: Model, fit: Fit, context: Context, conditions: Conditions | None = None) -> Prediction:
    trial, sign = typical(model, fit, context, conditions), model.columns.signs[-1]
    ends = trial.outcome.performance_range.tolist()
    if fit.alternative.size:  # the second posterior component, where bad conditions may explain the trials
        other_fit, (habits, _) = (
            torch.from_numpy(fit.alternative),
            with_conditions(model, context.key, {}, trial.conditions),
        )
        other = model.trained.predict(context.key, other_fit[0], other_fit[1:], habits, Z99)
        ends += other.performance_range.tolist()
    low, *_, high = sorted(sign * end for end in ends)
    notes = cautions(model, fit) + trial.notes
    if model.sail and context.key not in fit.habits:
        notes.append(f"No recent trial at {context.name} is used here: this follows from skill alone.")
    return Prediction(
        conditions=trial.conditions,
        axis=context.layout.axis,
        channels=traces(trial.channels),
        performance=Estimate(value=sign * float(trial.outcome.metrics[-1]), low=low, high=high),
        notes=notes,
    )


def expert_latent(model: Model) -> Array:
    """Return the expected latent vector of a participant at a percentile of 100."""
    if reason := model.about.scales.no_percentile:
        raise NotReadyError(reason)
    rows, offsets = model.readout
    toward = model.trained.space.prior.numpy() @ rows[-1]
    return np.asarray(toward * (100 - offsets[-1]) / (rows[-1] @ toward))


def expert_trial(model: Model, context: Context, conditions: Conditions) -> Channels:
    """Predict the channels of a typical trial by a hypothetical participant whose percentile is 100."""
    model.require(context)
    latent, prior = torch.from_numpy(expert_latent(model)), model.trained.space.prior
    habits, _ = with_conditions(model, context.key, {}, conditions)
    return _to_channels(model, model.trained.predict(context.key, latent, prior, habits, 0))
