"""Whether a segment that was chosen as the worst got better, by more than it would have anyway."""

from dataclasses import replace

import numpy as np

from assessment.debrief.costs import find_costs
from assessment.debrief.review import Review
from assessment.debrief.samples import RISK, Gap, Sample, common_factor, middle
from sports.facts import Facts
from sports.signals import Mask
from sports.trial import Array

_FEWEST_CONTROLS = 3
_PLAIN = 2.0  # standard errors, beyond which a segment's own excess is evidence that it has a fault
_DAY = 0.1  # of the variance between trials, taken for that between days where no other segment shows it


def changes(before: Review, now: Review) -> tuple[Gap, dict[str, Gap]]:
    """Each segment's gain [S], positive where `now` is better, and how each fact moved there [S].

    The two outings are read together, since where a corner begins and ends depends on the laps in view.
    """
    trials = [*before.selection.used, *now.selection.used]
    found = find_costs(now.spec, now.layout, trials, {}, before.losses.costs.prices)
    costs, facts, count = found.stages, found.facts, len(before.selection.used)
    stages = [_gain(before, costs[..., k], before.losses.stages[:, k]) for k in range(costs.shape[-1])]
    value, error, freedom = (
        np.array(each) for each in zip(*(vars(gap).values() for gap in stages), strict=True)
    )

    # The stage that was blamed is what the advice was about. The others add only noise unless they changed
    # too, as when a later brake point spoils the exit.
    tests = len(stages) * len(before.focus)
    counted = np.array([gap.tail() < RISK / np.where(gap.value < 0, len(stages), tests) for gap in stages])
    for fault in before.focus:
        counted[
            slice(None) if fault.cause is None else before.quantities[fault.cause].stage, fault.segment
        ] = True
    gain = Gap(value.sum(0, where=counted), np.sqrt((error**2).sum(0, where=counted)), freedom.min(0))
    return gain, _moves(facts, count)


def _gain(before: Review, costs: Array, loss: Array) -> Gap:
    count, exposure = len(before.selection.used), before.losses.costs.exposure
    earlier, later = (
        _at_least_ordinary(Sample.of(part), exposure) for part in (costs[:count], costs[count:])
    )
    gap = Gap.between(earlier, later)
    shown = np.isfinite(gap.value) & (gap.value != 0)
    noise = np.where(earlier.count > 2, earlier.variance / np.maximum(earlier.count, 1), gap.error**2 / 2)
    gap = replace(gap, value=gap.value - _luck(np.where(shown, loss, np.nan), noise, exposure))
    controls = shown.copy()
    controls[[fault.segment for fault in before.focus]] = False
    if before.losses.costs.timed and controls.sum() >= _FEWEST_CONTROLS:
        return _beyond_the_day(gap, controls, exposure)
    return replace(gap, error=np.sqrt(gap.error**2 + _DAY * (earlier.variance + later.variance)))


def _at_least_ordinary(sample: Sample, exposure: Array) -> Sample:
    """A few trials can agree by chance, and a segment is then the likelier to have been chosen."""
    deviations = np.where(sample.variance > 0, np.sqrt(sample.variance), np.nan)
    ordinary = common_factor(deviations, exposure) * exposure
    return replace(sample, variance=np.nan_to_num(np.maximum(deviations, ordinary) ** 2))


def _beyond_the_day(gap: Gap, controls: Mask, exposure: Array) -> Gap:
    """Grip, fuel and tyres change every segment. What the others did is put down to them."""
    # What feels the conditions most is what general pace costs most, and what varies most between trials.
    if (errors := np.nan_to_num(gap.error)).any():
        exposure = exposure + errors / errors.sum()
    value = gap.value - common_factor(gap.value[controls], exposure[controls]) * exposure
    # Rain does not slow all corners alike. The others' scatter beyond their noise shows by how much.
    shares, noise = exposure[controls], np.nan_to_num(gap.error**2)
    unevenness = max((value[controls] ** 2 - noise[controls]).sum(), 0) / (shares @ shares)
    variance = noise + unevenness * exposure**2
    variance += exposure**2 * variance[controls].sum() / shares.sum() ** 2
    return Gap(value, np.sqrt(variance), np.where(np.isnan(gap.error), controls.sum() - 1, gap.freedom))


def _luck(loss: Array, noise: Array, exposure: Array) -> Array:
    """Regression to the mean: the part of each segment's excess that was noise, and would not have recurred.

    It is the empirical Bayes share of noise. A few segments hold real faults and most hold none, so the
    variance of what persists is taken half from all of them and half from the segment itself.
    """
    excess = loss - common_factor(loss, exposure) * exposure
    known, beyond = np.isfinite(excess + noise), excess**2 - noise
    overall = np.maximum(beyond[known].sum(), 0) / ((exposure[known] ** 2).sum() + 1e-18) * exposure**2
    persistent = (overall + np.maximum(excess**2 - _PLAIN**2 * noise, 0)) / 2
    return np.asarray(np.nan_to_num(excess * noise / np.maximum(noise + persistent, 1e-18)))


def _moves(facts: Facts, count: int) -> dict[str, Gap]:
    """Beyond how the same fact moved in most segments."""
    moves = Gap.between(Sample.of(facts.values[count:]), Sample.of(facts.values[:count]))
    enough = np.isfinite(moves.value).sum(0) > _FEWEST_CONTROLS
    moves = replace(moves, value=moves.value - np.where(enough, middle(moves.value), 0))
    return {name: moves.column(index) for index, name in enumerate(facts.quantities)}
