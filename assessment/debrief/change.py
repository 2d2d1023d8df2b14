"""Whether a segment that was chosen as the worst got better, by more than it would have anyway."""

from dataclasses import replace

import numpy as np

from assessment.debrief.costs import find_costs
from assessment.debrief.review import Review
from assessment.statistics import ALPHA, Difference, Sample, lower_median, median_ratio
from sports.facts import Facts
from sports.signals import Mask
from sports.trial import Array

_FEWEST_CONTROLS = 3
_PLAIN = 2.0  # standard errors, beyond which a segment's own excess is evidence that it has a fault
_DAY = 0.1  # of the variance between trials, taken for that between days where no other segment shows it


def changes(before: Review, now: Review) -> tuple[Difference, dict[str, Difference]]:
    """Each segment's gain [S], positive where `now` is better, and how each fact moved there [S].

    The two outings are read together, since where a corner begins and ends depends on the laps in view.
    """
    trials = [*before.selection.used, *now.selection.used]
    found = find_costs(now.spec, now.layout, trials, {}, before.losses.costs.regression)
    costs, facts, count = found.stages, found.facts, len(before.selection.used)
    stages = [_gain(before, costs[..., k], before.losses.stages[:, k]) for k in range(costs.shape[-1])]
    value, error, df = np.array([(gap.value, gap.error, gap.df) for gap in stages]).swapaxes(0, 1)

    # The stage that was blamed is what the advice was about. The others add only noise unless they changed
    # too, as when a later brake point spoils the exit.
    tests = len(stages) * len(before.focus)
    counted = np.array(
        [gap.p_value() < ALPHA / np.where(gap.value < 0, len(stages), tests) for gap in stages]
    )
    for fault in before.focus:
        stage = slice(None) if fault.cause is None else before.quantities[fault.cause].stage
        counted[stage, fault.segment] = True
    gain = Difference(value.sum(0, where=counted), np.sqrt((error**2).sum(0, where=counted)), df.min(0))
    return gain, _moves(facts, count)


def _gain(before: Review, costs: Array, loss: Array) -> Difference:
    count, sensitivity = len(before.selection.used), before.losses.costs.sensitivity
    earlier, later = (
        _with_variance_floor(Sample.of(part), sensitivity) for part in (costs[:count], costs[count:])
    )
    gap = Difference.between(earlier, later)
    shown = np.isfinite(gap.value) & (gap.value != 0)
    noise = np.where(earlier.count > 2, earlier.variance / np.maximum(earlier.count, 1), gap.error**2 / 2)
    gap = replace(
        gap, value=gap.value - _regression_to_mean(np.where(shown, loss, np.nan), noise, sensitivity)
    )
    controls = shown.copy()
    controls[[fault.segment for fault in before.focus]] = False
    if before.losses.costs.timed and controls.sum() >= _FEWEST_CONTROLS:
        return _net_of_controls(gap, controls, sensitivity)
    return replace(gap, error=np.sqrt(gap.error**2 + _DAY * (earlier.variance + later.variance)))


def _with_variance_floor(sample: Sample, sensitivity: Array) -> Sample:
    """A few trials can agree by chance, and a segment is then the likelier to have been chosen."""
    deviations = np.where(sample.variance > 0, np.sqrt(sample.variance), np.nan)
    ordinary = median_ratio(deviations, sensitivity) * sensitivity
    return replace(sample, variance=np.nan_to_num(np.maximum(deviations, ordinary) ** 2))


def _net_of_controls(gap: Difference, controls: Mask, sensitivity: Array) -> Difference:
    """Grip, fuel and tyres change every segment. What the others did is put down to them."""
    # What feels the conditions most is what general pace costs most, and what varies most between trials.
    if (errors := np.nan_to_num(gap.error)).any():
        sensitivity = sensitivity + errors / errors.sum()
    value = gap.value - median_ratio(gap.value[controls], sensitivity[controls]) * sensitivity
    # Rain does not slow all corners alike. The others' scatter beyond their noise shows by how much.
    shares, noise = sensitivity[controls], np.nan_to_num(gap.error**2)
    unevenness = max((value[controls] ** 2 - noise[controls]).sum(), 0) / (shares @ shares)
    variance = noise + unevenness * sensitivity**2
    variance += sensitivity**2 * variance[controls].sum() / shares.sum() ** 2
    return Difference(value, np.sqrt(variance), np.where(np.isnan(gap.error), controls.sum() - 1, gap.df))


def _regression_to_mean(loss: Array, noise: Array, sensitivity: Array) -> Array:
    """The part of each segment's excess that was noise, and would not have recurred.

    It is the empirical Bayes share of noise. A few segments hold real faults and most hold none, so the
    variance of what persists is taken half from all of them and half from the segment itself.
    """
    excess = loss - median_ratio(loss, sensitivity) * sensitivity
    known, beyond = np.isfinite(excess + noise), excess**2 - noise
    overall = np.maximum(beyond[known].sum(), 0) / ((sensitivity[known] ** 2).sum() + 1e-18) * sensitivity**2
    persistent = (overall + np.maximum(excess**2 - _PLAIN**2 * noise, 0)) / 2
    return np.asarray(np.nan_to_num(excess * noise / np.maximum(noise + persistent, 1e-18)))


def _moves(facts: Facts, count: int) -> dict[str, Difference]:
    """Beyond how the same fact moved in most segments."""
    moves = Difference.between(Sample.of(facts.values[count:]), Sample.of(facts.values[:count]))
    enough = np.isfinite(moves.value).sum(0) > _FEWEST_CONTROLS
    moves = replace(moves, value=moves.value - np.where(enough, lower_median(moves.value), 0))
    return {name: moves.column(index) for index, name in enumerate(facts.quantities)}
