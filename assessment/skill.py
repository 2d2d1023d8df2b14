"""Reads scores, evidence and the percentile (section 5.5) off a fit."""

import numpy as np

from assessment.answers import Estimate, Evidence, Percentile, Skill, SubskillAnswer, UnusedDrill
from assessment.fitting import Fit, deviations
from assessment.model import RETRAIN, Model
from sports.catalogue import facts_of
from sports.trial import Array

Z90, Z99 = 1.6449, 2.5758
"""Standard deviations either way that hold 90% and 99%."""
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


def strangeness(model: Model, fit: Fit) -> float:
    """Return the factor by which intervals widen for someone whom the cohort does not explain."""
    if not is_unusual(model, fit):
        return 1.0
    return min(float(np.sqrt(fit.misfit / model.about.calibration.usual_misfit)), MAX_WIDENING)


def scores(model: Model, fit: Fit) -> tuple[Array, Array]:
    """Return each score and then the unclamped percentile, and their standard deviations."""
    rows, offsets = model.readout
    widening = strangeness(model, fit) * np.array(model.about.calibration.widening)
    return rows @ fit.mean + offsets, deviations(rows, fit.covariance) * widening


def estimates(model: Model, fit: Fit) -> list[Estimate]:
    """Return each score and then the unclamped percentile, with their intervals.

    If bad conditions may explain the trials, an interval spans both components of the posterior.
    """
    values, spreads = scores(model, fit)
    lows, highs = values - Z90 * spreads, values + Z90 * spreads
    if fit.alternative.size:
        rows, offsets = model.readout
        # Bad conditions can hide the very best, so that account reaches further.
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
    """Return each metric of which the fit set a result aside, with the range that the model accepts."""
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
    """Return the notes that belong with any answer about this person."""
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
    if model.about.format == 1:
        notes.append(f"This model is from release 0.1.0. {RETRAIN}")
    elif model.about.format == 2 and model.situated:
        notes.append(
            "This model is from release 0.2.0. Train a new one to have it follow people as they learn."
        )
    return notes


def skill(model: Model, fit: Fit) -> Skill:
    """Return the answer about a person's present skill."""
    *found, position = estimates(model, fit)
    channels = fit.grounds.channels if fit.grounds else []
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
