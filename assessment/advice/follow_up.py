"""Reports whether the person improved where they were advised to after the previous outing.

A segment that was chosen as the worst tends to improve anyway, and grip, fuel and tyres change every segment.
So a gain is measured net of regression to the mean, and of the change in the other segments. `debrief` calls
this.
"""

from collections.abc import Sequence
from dataclasses import astuple, replace
from typing import Any

import numpy as np

from assessment.advice.diagnosis import Diagnosis, amount, sentence
from assessment.advice.losses import MIN_TRIALS, Estimates, find_costs
from assessment.advice.schemas import FollowUp
from assessment.reference import GivenAdvice, slower
from assessment.statistics import ALPHA, MeanDifference, Sample, lower_median, median_ratio
from sports.layout import Layout
from sports.signals import Array

_BORNE_OUT = 0.002  # a p-value: small, since a fact goes with its time and so shares much of its noise
_PLAIN = 2.0  # standard errors, beyond which a segment's own excess is evidence that it has a fault
_DAY = 0.1  # of the variance between trials, taken for that between days where no other segment shows it


LessonItem = dict[str, Any]
"""One item of a stored lesson: a segment's name and bounds on one layout, and what was said about it."""


def lesson_item(layout: Layout, segment: str, **said: object) -> LessonItem:
    """Return a lesson item to store. It holds the segment's bounds, so that it survives a renaming."""
    found = next(each for each in layout.segments if each.name == segment)
    return {"segment": segment, "start": found.start, "end": found.end, "layout": layout.version, **said}


def present_segment(layout: Layout, item: LessonItem, version: str | None = None) -> str | None:
    """Return the present name of a lesson item's segment, or None if the item has no place on this layout.

    Stored items are moved whenever a layout is replaced, so one that is still on another could not be placed.
    A caller with many items can pass the layout's `version`, which takes a while to compute.
    """
    if item.get("layout") != (version or layout.version):
        return None
    middle = (item["start"] + item["end"]) / 2
    same_bounds = [each for each in layout.segments if (each.start, each.end) == (item["start"], item["end"])]
    same_name = [each for each in layout.segments if each.name == item["segment"] and layout.fixed_segments]
    around = [each for each in layout.segments if each.end > middle]
    return [*same_bounds, *same_name, *around, layout.segments[-1]][0].name


def follow_up(before: Diagnosis, now: Diagnosis, given: Sequence[GivenAdvice]) -> list[FollowUp]:
    """Return the gain since the outing `before` for each piece of advice that was `given`.

    An item has `changed` if its gain is significant after a Bonferroni correction for the number of items. It
    needs no correction if the advised fact has clearly moved the same way, or if the incident has ended.
    """
    if not given:
        return []
    spec, earlier, later = now.spec, before.selection.used, now.selection.used
    # The two outings are read together, so that their corners and braking zones are matched.
    costs = find_costs(spec, now.layout, [*earlier, *later], {}, before.losses.costs.regression)
    quantities, segments = costs.facts.quantities, [now.names.index(item.segment) for item in given]
    stages = [
        _gain(before, costs.stages[..., stage], before.losses.stages[:, stage], segments)
        for stage in range(costs.stages.shape[-1])
    ]
    value, error, df = np.array([(gain.value, gain.error, gain.df) for gain in stages]).swapaxes(0, 1)
    # The stage that was blamed is what the advice was about. The others add only noise unless they changed
    # too, as when a later brake point spoils the exit.
    counted = np.array(
        [g.p_value() < ALPHA / len(stages) / np.where(g.value < 0, 1, len(given)) for g in stages]
    )
    for item, segment in zip(given, segments, strict=True):
        counted[
            quantities[item.cause].stage if item.cause and item.cause in quantities else slice(None), segment
        ] = True
    gap = MeanDifference(value.sum(0, where=counted), np.sqrt((error**2).sum(0, where=counted)), df.min(0))
    # The stages' errors partly cancel, so their whole is surer than the sum of their variances says.
    whole = _gain(before, costs.stages.sum(-1), before.losses.stages.sum(-1), segments)
    gap = MeanDifference(*np.where(counted.all(0), astuple(whole), astuple(gap)))
    p_values = gap.p_value()
    gains = Estimates(gap.value, gap.value - gap.margin(), gap.value + gap.margin(), p_values < ALPHA)

    # How each fact moved, beyond how it moved in most segments.
    old, new = Sample.of(costs.facts.values[: len(earlier)]), Sample.of(costs.facts.values[len(earlier) :])
    moves = MeanDifference.between(new, old)
    everywhere = np.where(np.isfinite(moves.value).sum(0) > MIN_TRIALS, lower_median(moves.value), 0)
    moves = replace(moves, value=moves.value - everywhere)

    # Rain can turn a flat-out kink into a corner, and the other segments do not show that. So a change in the
    # direction of the day's is not claimed. Unless conditions are declared, a quicker day may be learning.
    other_conditions = earlier[-1].conditions != later[-1].conditions
    worse_day = slower(spec, later, earlier) > 0
    better_day = other_conditions and slower(spec, earlier, later) > 0
    items, incidents = [], {incident.cause for incident in costs.facts.incidents}
    remedies = {remedy for incident in costs.facts.incidents for remedy in incident.remedies}
    for item, segment in zip(given, segments, strict=True):
        name, gain, moved = now.spoken(segment), gains.at(segment), ""
        if item.fact and item.fact in quantities and item.change:
            at, quantity = (segment, list(quantities).index(item.fact)), quantities[item.fact]
            if moves.value[at] * item.change * gap.value[segment] > 0 and moves.p_value()[at] < _BORNE_OUT:
                was, became = (quantity.text(spec, side.mean[at], moves.value[at]) for side in (old, new))
                moved = f" ({quantity.label.lower()} from {was} to {became})"
        ended = item.cause in incidents and segment not in now.occurrences and gap.value[segment] > 0
        changed = bool(gains.clear[segment] and (p_values[segment] < ALPHA / len(given) or moved or ended))
        with_the_day = better_day if gap.value[segment] > 0 else worse_day
        if gain is None:
            text = f"too few {spec.display.trial}s show {name} to tell whether it changed"
        elif (changed and with_the_day) or (other_conditions and not costs.timed):
            changed, text = False, f"a change in {name} cannot be told from the change of conditions"
        elif changed:
            way = "better" if gain.value > 0 else "worse"
            text = f"{name} is {way} than last time by {amount(spec, gain.value)}"
            text += "" if worse_day or better_day else moved
        else:
            text = f"{name} has not clearly changed"
        step_back = item.cause in incidents or (item.fact, np.sign(item.change or 0)) in remedies
        step_back |= any(incident.cue in item.advice for incident in costs.facts.incidents)
        if (source := now.losses.held_back.get(segment)) is not None and not step_back:
            # Last time's advice is repeated beside this text, and may have been to go faster.
            where = "" if source == segment else f" in {now.spoken(source)}"
            happened = f"{now.occurrences[source].incident.happened}{where} {now.how_often(source)}"
            text += f". Take that advice no further: you {happened}"
        items.append(
            FollowUp(
                segment=item.segment,
                cause=item.cause,
                advice=item.advice,
                gain=gain,
                changed=changed,
                text=sentence(text),
            )
        )
    return items


def _gain(before: Diagnosis, costs: Array, loss: Array, advised: list[int]) -> MeanDifference:
    """Return each segment's gain between two outings, net of regression to the mean and of the conditions.

    `costs` [N, S] has the earlier outing's trials and then the later's, and `loss` [S] is what the earlier
    one lost. The effect of the conditions is estimated from the segments that were not `advised` on.
    """
    count, sensitivity = len(before.selection.used), before.losses.costs.sensitivity
    earlier, later = (
        _with_variance_floor(Sample.of(part), sensitivity) for part in (costs[:count], costs[count:])
    )
    gap = MeanDifference.between(earlier, later)
    controls = np.isfinite(gap.value) & (gap.value != 0)
    luck = np.where(earlier.count > 2, earlier.variance / np.maximum(earlier.count, 1), gap.error**2 / 2)
    value = gap.value - _regression_to_mean(np.where(controls, loss, np.nan), luck, sensitivity)
    controls[advised] = False
    if not before.losses.costs.timed or controls.sum() < MIN_TRIALS:
        return MeanDifference(
            value, np.sqrt(gap.error**2 + _DAY * (earlier.variance + later.variance)), gap.df
        )

    # What feels the conditions most is what general pace costs most, and what varies most between trials.
    if (errors := np.nan_to_num(gap.error)).any():
        sensitivity = sensitivity + errors / errors.sum()
    shares = sensitivity[controls]
    value = value - median_ratio(value[controls], shares) * sensitivity
    # Rain does not slow all corners alike. The others' scatter beyond their noise shows by how much.
    unevenness = max((value**2 - errors**2)[controls].sum(), 0) / (shares @ shares)
    variance = errors**2 + unevenness * sensitivity**2
    variance += sensitivity**2 * variance[controls].sum() / shares.sum() ** 2
    return MeanDifference(value, np.sqrt(variance), np.where(np.isnan(gap.error), controls.sum() - 1, gap.df))


def _with_variance_floor(sample: Sample, sensitivity: Array) -> Sample:
    """Return the sample with each segment's variance raised to at least what the other segments suggest.

    A few trials can agree by chance, which would make a small change look significant.
    """
    deviations = np.where(sample.variance > 0, np.sqrt(sample.variance), np.nan)
    ordinary = median_ratio(deviations, sensitivity) * sensitivity
    return replace(sample, variance=np.nan_to_num(np.maximum(deviations, ordinary) ** 2))


def _regression_to_mean(loss: Array, noise: Array, sensitivity: Array) -> Array:
    """Return the gain [S] to expect with no real change, because part of each segment's loss was noise.

    `noise` is the sampling variance of `loss`. The loss beyond the person's general level is multiplied by
    the empirical Bayes share of noise in it. A few segments hold real faults and most hold none, so the
    variance of the real faults is estimated half from all the segments and half from the segment itself.
    """
    excess = loss - median_ratio(loss, sensitivity) * sensitivity
    known, beyond = np.isfinite(excess + noise), excess**2 - noise
    overall = np.maximum(beyond[known].sum(), 0) / ((sensitivity[known] ** 2).sum() + 1e-18) * sensitivity**2
    persistent = (overall + np.maximum(excess**2 - _PLAIN**2 * noise, 0)) / 2
    return np.asarray(np.nan_to_num(excess * noise / np.maximum(noise + persistent, 1e-18)))
