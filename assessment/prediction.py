"""Predicts a person's typical trial in a context from their fit, whether or not they have been there."""

from dataclasses import dataclass

import numpy as np
import torch

from assessment import drawing
from assessment.answers import Estimate, Prediction
from assessment.fitting import Fit
from assessment.model import Model
from assessment.records import Context, NotReadyError, RefusedError
from assessment.skill import LINKS, Z99, cautions, strangeness
from models.recipe import Outcome, State
from sports.spec import Conditions
from sports.trial import Array, Channels


@dataclass(frozen=True)
class Typical:
    outcome: Outcome
    channels: Channels
    habits: State  # in this context, under these conditions
    conditions: Conditions
    notes: list[str]


def require_linked(model: Model, fit: Fit, context: Context) -> None:
    """Refuse unless the model can carry this participant's skill over to the context."""
    model.require(context)
    if (group := model.group(context.key)) != fit.group:
        raise NotReadyError(
            f"Nothing links this participant's trials to the context {context.name}, which is in the "
            f"group {group}, "
            f"so there is nothing to predict from. Add a trial there. {LINKS}"
        )


def typical(model: Model, fit: Fit, context: Context, conditions: Conditions | None = None) -> Typical:
    """Return the person's typical trial. Conditions that are not given are those of their latest trial."""
    require_linked(model, fit, context)
    if unknown := sorted(set(conditions or ()) - set(model.spec.conditions)):
        known = ", ".join(model.spec.conditions) or "none"
        raise RefusedError(
            f"This model has no condition {unknown[0]}. It has: {known}. Declare it, and train again."
        )
    latest = fit.grounds.conditions if fit.grounds else {}
    met = {name: value for name, value in latest.items() if name in model.spec.conditions}
    met |= model.spec.read_conditions(conditions or {})
    habits, notes = _under(model, context, fit.habits.get(context.key, {}), met)
    reach = model.about.calibration.reach * strangeness(model, fit)
    latent, covariance = torch.from_numpy(fit.mean), torch.from_numpy(fit.covariance)
    outcome = model.trained.predict(context.key, latent, covariance, habits, reach)
    return Typical(outcome, _drawn(model, outcome), habits, met, notes)


def _under(model: Model, context: Context, habits: State, conditions: Conditions) -> tuple[State, list[str]]:
    unknown = list(conditions)
    if conditions and model.situated:
        declared = torch.from_numpy(model.columns.declared([conditions])[0])
        habits, columns = model.situated.under(context.key, habits, declared, model.columns.design)
        unknown = [
            name
            for (name, _), lacking in zip(model.columns.conditions, columns.tolist(), strict=True)
            if lacking
        ]
    stated = ", ".join(f"{name}={conditions[name]}" for name in unknown)
    return habits, [f"The model does not know what {stated} does here, so it is not allowed for."] * bool(
        unknown
    )


def _drawn(model: Model, outcome: Outcome) -> Channels:
    channels = drawing.bounded(model.spec, model.columns.aligned(outcome.trajectory.numpy()))
    if not model.columns.timed:
        return channels
    return drawing.scaled_to(model.spec, channels, model.columns.signs[-1] * float(outcome.metrics[-1]))


def predict(model: Model, fit: Fit, context: Context, conditions: Conditions | None = None) -> Prediction:
    trial, sign = typical(model, fit, context, conditions), model.columns.signs[-1]
    ends = trial.outcome.performance_range.tolist()
    if fit.alternative.size:  # the other account of an outing that may have met bad conditions
        other_fit, (habits, _) = (
            torch.from_numpy(fit.alternative),
            _under(model, context, {}, trial.conditions),
        )
        other = model.trained.predict(context.key, other_fit[0], other_fit[1:], habits, Z99)
        ends += other.performance_range.tolist()
    low, *_, high = sorted(sign * end for end in ends)
    notes = cautions(model, fit) + trial.notes
    if context.key not in fit.habits:
        notes.append(f"No recent trial at {context.name} is used here: this follows from skill alone.")
    return Prediction(
        conditions=trial.conditions,
        axis=context.layout.axis,
        channels=drawing.traces(trial.channels),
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
    """Return the typical trial of a participant at a percentile of 100."""
    model.require(context)
    latent, prior = torch.from_numpy(expert_latent(model)), model.trained.space.prior
    habits, _ = _under(model, context, {}, conditions)
    return _drawn(model, model.trained.predict(context.key, latent, prior, habits, 0))
