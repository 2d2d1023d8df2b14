"""Ranks subskills by what one realistic step in each would gain."""

import numpy as np

from assessment.answers import Estimate, Recommendation, Recommendations, SegmentGain
from assessment.counterfactual import By, Changed, apply, describe
from assessment.fitting import Fit
from assessment.model import Model
from assessment.prediction import Typical, typical
from assessment.records import Context
from assessment.skill import Z90, cautions, evidence, scores
from sports.spec import TIME, Conditions

STEPS = {0: 25.0, 50: 20.0, 100: 12.0, 120: 0.0}
"""The points in one realistic step, by score: the strong have less to find."""
SEGMENTS = 3


def recommend(
    model: Model, fit: Fit, context: Context, conditions: Conditions | None = None
) -> Recommendations:
    now = typical(model, fit, context, conditions)
    current, _ = scores(model, fit)
    items, traceless = [], []
    for k, (name, kind) in enumerate(zip(model.spec.subskills, evidence(model, fit), strict=True)):
        if kind == "unmeasured":
            continue
        if not model.trained.space.visible[k]:
            traceless.append(name)
            continue
        step = float(np.interp(current[k], list(STEPS), list(STEPS.values())))
        then = apply(model, fit, context, now, {name: By(step)})
        items.append(
            Recommendation(
                subskill=name,
                evidence=kind,
                step=then.scores[name],
                gain=then.gain,
                clear=then.gain.low > 0,
                segments=_main_segments(model, context, now, then),
            )
        )
    items.sort(key=lambda item: -item.gain.value)
    notes = cautions(model, fit) + now.notes
    if traceless:
        notes.append(f"Trials show no trace of {', '.join(traceless)}, so no gain is claimed there.")
    if not any(item.clear for item in items):
        notes.insert(0, "No subskill's gain stands out from noise. More participants would settle it.")
    elif len(tied := [item for item in items if _is_close(items[0].gain, item.gain)]) > 1:
        weakest = min(tied, key=lambda item: item.step.current)
        notes.insert(
            0,
            f"The gains from {', '.join(item.subskill for item in tied)} are too close to rank for sure. "
            f"Of those, this person scores lowest in {weakest.subskill}.",
        )
    return Recommendations(conditions=now.conditions, items=items, notes=notes)


def _is_close(best: Estimate, other: Estimate) -> bool:
    """Within one standard deviation of their difference."""
    return bool(best.value - other.value < np.hypot(best.value - best.low, other.value - other.low) / Z90)


def _main_segments(model: Model, context: Context, now: Typical, then: Changed) -> list[SegmentGain]:
    """Those that gain most or, where gains do not add up along a trial, those that change most."""
    layout = context.layout
    segments = describe(model, layout, now, then)
    axis = np.array(layout.axis.values)
    change = np.zeros_like(axis)
    for name, values in now.channels.items():
        if name != TIME and np.nanstd(values) > 0:
            change += np.nan_to_num((then.channels[name] - values) / np.nanstd(values)) ** 2
    sizes = [
        change[(axis >= part.start) & (axis <= part.end)].sum() if part.gain is None else part.gain
        for part in segments
    ]
    return [segments[index] for index in np.argsort(sizes)[::-1][:SEGMENTS]]
