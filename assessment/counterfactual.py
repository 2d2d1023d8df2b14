"""What a person's typical trial would be with some subskills changed and all else as it is."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch

from assessment import drawing
from assessment.answers import Counterfactual, Estimate, SegmentGain, Shift
from assessment.arrays import Columns
from assessment.errors import NotReadyError, RefusedError
from assessment.fitting import Fit
from assessment.model import Model
from assessment.prediction import Typical, typical
from assessment.records import Context
from assessment.skill import LINKS, cautions, estimate, scores, strangeness
from models.recipe import Outcome
from sports.catalogue import describe_change
from sports.layout import Layout
from sports.spec import TIME, Conditions
from sports.trial import Channels

LOWEST, HIGHEST = -25.0, 125.0
"""The cohort says nothing of scores beyond these."""
GAIN_DECIMALS = 6


@dataclass(frozen=True)
class To:
    score: float


@dataclass(frozen=True)
class By:
    points: float


@dataclass(frozen=True)
class Donor:
    fit: Fit


Change = To | By | Donor


@dataclass(frozen=True)
class Changed:
    outcome: Outcome
    channels: Channels
    gain: Estimate
    scores: dict[str, Shift]
    notes: list[str]


@torch.inference_mode()
def what_if(
    model: Model,
    fit: Fit,
    context: Context,
    changes: Mapping[str, Change],
    conditions: Conditions | None = None,
) -> Counterfactual:
    now = typical(model, fit, context, conditions)
    then = apply(model, fit, context, now, changes)
    return Counterfactual(
        conditions=now.conditions,
        axis=context.layout.axis,
        current=drawing.traces(now.channels),
        counterfactual=drawing.traces(then.channels),
        gain=then.gain,
        segments=describe(model, context.layout, now, then),
        metrics=_metrics(model.columns, fit, now.outcome, then.outcome),
        scores=then.scores,
        notes=then.notes + cautions(model, fit) + now.notes,
    )


def _metrics(columns: Columns, fit: Fit, now: Outcome, then: Outcome) -> dict[str, Shift]:
    """Performance, and the metrics that have been measured for this person."""
    measured = fit.grounds.metrics if fit.grounds else {}
    own = np.array([measured.get(name, np.nan) for name in columns.metrics])
    merits = np.array([now.metrics.numpy(), then.metrics.numpy()])
    # A metric that is best near a value stays on the person's own side of it.
    near = columns.targets + np.copysign(merits.clip(max=0), own - columns.targets)
    before, after = np.where(np.isnan(columns.targets), columns.signs * merits, near).tolist()
    return {
        name: Shift(current=current, counterfactual=changed)
        for name, current, changed in zip(columns.metrics, before, after, strict=True)
        if np.isfinite(current) and (name in measured or name == columns.metrics[-1])
    }


def apply(model: Model, fit: Fit, context: Context, now: Typical, changes: Mapping[str, Change]) -> Changed:
    space, names = model.trained.space, list(model.spec.subskills)
    rows, _ = model.readout
    current, deviations = scores(model, fit)
    latent = moved = torch.from_numpy(fit.mean)
    shifts, notes, variance = {}, [], 0.0
    for name, change in changes.items():
        k = _index(model, name)
        point = space.steps[k] / float(rows[k] @ space.steps[k].numpy())
        if isinstance(change, Donor):
            if change.fit.group != fit.group:
                raise NotReadyError(
                    f"The donor of {name} is in another group, so the scores do not compare. {LINKS}"
                )
            moved = model.trained.swap(moved, torch.from_numpy(change.fit.mean), k)
            asked = current[k] + float(rows[k] @ (moved - latent).numpy())
        else:
            asked = change.score if isinstance(change, To) else current[k] + change.points
        target = float(np.clip(asked, min(LOWEST, current[k]), max(HIGHEST, current[k])))
        moved = moved + (target - (asked if isinstance(change, Donor) else current[k])) * point
        shifts[name] = Shift(current=round(current[k], 2), counterfactual=round(target, 2))
        if target != asked:
            notes.append(
                f"A score of {asked:.0f} in {name} is far outside the cohort, "
                f"so it was bounded to {target:.0f}."
            )
        if not space.visible[k]:
            notes.append(f"Trials show no trace of {name}, so no gain is claimed for it.")
        elif not isinstance(change, By) and abs(target - current[k]) >= 0.01:
            # How far there is to go depends on where they are now, which is itself unsure.
            variance += model.trained.gain(context.key, latent, latent + deviations[k] * point)[0] ** 2
        if space.visible[k] and not fit.observed[k]:
            notes.append(f"This person's {name} is inferred from their other subskills, not observed.")

    outcome, deviation = model.trained.change(context.key, now.outcome, latent, moved, now.habits)
    if not any(space.visible[names.index(name)] for name in changes) or moved.equal(latent):
        metrics = now.outcome.metrics.where(
            ~model.columns.shows[[names.index(n) for n in changes]].any(0), outcome.metrics
        )
        return Changed(
            Outcome(now.outcome.trajectory, metrics, now.outcome.performance_range),
            now.channels,
            estimate(0, 0),
            shifts,
            notes,
        )
    spec, sign = model.spec, model.columns.signs[-1]
    gain = float(outcome.metrics[-1] - now.outcome.metrics[-1])
    channels = drawing.bounded(spec, model.columns.aligned(outcome.trajectory.numpy()))
    before = drawing.performance(spec, now.channels)
    if before and model.columns.timed:
        # The typical trial's time was brought to the predicted performance, and the change goes on top of
        # that.
        channels[TIME] += now.channels[TIME] - model.columns.aligned(now.outcome.trajectory.numpy())[TIME]
    if before and not model.situated:  # the other recipes work out a gain apart from the trial
        channels = drawing.scaled_to(spec, channels, before + sign * gain)
    channels = drawing.coherent(spec, np.array(context.layout.axis.values), now.channels, channels)
    if before and (after := drawing.performance(spec, channels)):
        gain = sign * (after - before)
        is_performance = torch.tensor([name == spec.performance.metric for name in model.columns.metrics])
        outcome = replace(
            outcome, metrics=outcome.metrics.where(~is_performance, now.outcome.metrics[-1] + gain)
        )
    sure = estimate(gain, np.sqrt(deviation**2 + variance), GAIN_DECIMALS)
    return Changed(outcome, channels, _widened(sure, strangeness(model, fit)), shifts, notes)


def _widened(gain: Estimate, times: float) -> Estimate:
    """For someone unlike the cohort, a gain's size is less sure. Which way it goes is not."""
    low = gain.low / times if gain.low > 0 else gain.low * times
    high = gain.high * times if gain.high > 0 else gain.high / times
    return Estimate(value=gain.value, low=round(low, GAIN_DECIMALS), high=round(high, GAIN_DECIMALS))


def segment_gains(
    columns: Columns, layout: Layout, current: Channels, changed: Channels
) -> list[float | None]:
    """How much better `changed` is in each segment, where performance is a sum along the trial."""
    if not columns.timed or TIME not in current:
        return [None] * len(layout.segments)
    running = columns.signs[-1] * (changed[TIME] - current[TIME])
    edges = [layout.segments[0].start, *(segment.end for segment in layout.segments)]
    return list(np.diff(np.interp(edges, layout.axis.values, running)).round(GAIN_DECIMALS + 2) + 0.0)


def describe(model: Model, layout: Layout, now: Typical, then: Changed) -> list[SegmentGain]:
    gains = segment_gains(model.columns, layout, now.channels, then.channels)
    better = [(then.gain.value if gain is None else gain) > 0 for gain in gains]
    raised = [name for name, score in then.scores.items() if score.counterfactual > score.current]
    described = describe_change(model.spec, layout, now.channels, then.channels, better, raised)
    return [
        SegmentGain(
            name=part.name, start=part.start, end=part.end, gain=gain, differences=phrases, facts=facts
        )
        for part, gain, (facts, phrases) in zip(layout.segments, gains, described, strict=True)
    ]


def _index(model: Model, name: str) -> int:
    names = list(model.spec.subskills)
    if name not in names:
        raise RefusedError(f"This model has no subskill {name}. Change one of: {', '.join(names)}.")
    if not model.trained.space.measured[names.index(name)]:
        raise RefusedError(
            f"{name} is unmeasured: the cohort has no metric for it, so it cannot be changed. "
            "Post trials or drill results that show it, and train again."
        )
    return names.index(name)
