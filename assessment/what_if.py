"""Predicts what a participant would gain by changing a subskill: what-ifs, potentials and recommendations.

Each answer starts from a participant's fit (`assessment.fitting`) under a frozen model, and moves their
latent skill vector along one or more subskills. `_gain` computes the performance gain of every such move, so
the same change has the same gain in every answer. `potentials` ranks the subskills, both for the
recommendations and for the debrief's priority. `app.skill` and `app.debrief` serve the results.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import isfinite

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d

from assessment.answers import (
    Counterfactual,
    Estimate,
    Recommendation,
    Recommendations,
    SegmentGain,
    Shift,
    traces,
)
from assessment.arrays import Columns
from assessment.fitting import Fit
from assessment.model import Model
from assessment.records import Context, NotReadyError, RefusedError
from assessment.segments import compare_segments
from assessment.skill import (
    LINKS,
    Z90,
    Typical,
    bounded,
    cautions,
    drawn_performance,
    estimate,
    evidence,
    expert_latent,
    misfit_widening,
    require_linked,
    scaled_to,
    scores,
    typical,
)
from sports.catalogue import PRESETS
from sports.layout import Layout
from sports.signals import Array, Channels
from sports.spec import DISTANCE, DURATION, TIME, Conditions, DomainSpec

LOWEST, HIGHEST = -25.0, 125.0
"""The range to which a what-if's target score is clipped. The cohort spans about 0 to 100."""
STEPS = {0: 25.0, 50: 20.0, 100: 12.0, 120: 0.0}
"""The size in points of one recommended improvement, by current score, interpolated linearly.

The step shrinks as the score rises, because strong participants have less room to improve.
"""
MAIN_SEGMENTS = 3
SCORE_DECIMALS, GAIN_DECIMALS = 2, 6
MIN_RATIO = 0.25
"""The lower limit on changed / original, for the speed and the time of each grid step in a what-if trial."""
SMOOTHING_STEPS = 3.0
"""The standard deviation, in grid steps, of the Gaussian filter that reconciles a rate with its integral.

Over shorter stretches the rate (speed) is trusted, and over longer ones the integral (elapsed time).
"""
_NON_NEGATIVE_STATISTICS = {"range", "sd", "variation", "mean_abs", "max_abs", "rms", "roughness"}
_STATISTICS_WITHIN_CHANNEL_RANGE = {"mean", "median", "min", "max"}


@dataclass(frozen=True)
class To:
    """A what-if change that sets a subskill's score to this value."""

    score: float


@dataclass(frozen=True)
class By:
    """A what-if change that adds this many points to a subskill's score."""

    points: float


@dataclass(frozen=True)
class Donor:
    """A what-if change that copies one subskill from the fit of another participant, the donor."""

    fit: Fit


Change = To | By | Donor


@dataclass(frozen=True)
class Changed:
    """A participant's predicted typical trial, metrics and gain after some subskill scores were changed."""

    channels: Channels
    merits: Array  # [M], the metrics, signed so that higher is better
    gain: Estimate
    scores: dict[str, Shift]
    notes: list[str]

    @property
    def clear(self) -> bool:
        """Whether the gain's 90% interval is wholly above 0, or wholly below 0 if a score was lowered."""
        lowered = any(score.counterfactual < score.current for score in self.scores.values())
        return self.gain.low > 0 or (lowered and self.gain.high < 0)


# What-ifs


@torch.inference_mode()
def what_if(
    model: Model,
    fit: Fit,
    context: Context,
    changes: Mapping[str, Change],
    conditions: Conditions | None = None,
) -> Counterfactual:
    """Predict the participant's typical trial with and without the subskill `changes`, and the gain."""
    now = typical(model, fit, context, conditions)
    then = _apply(model, fit, context, now, changes)
    return Counterfactual(
        conditions=now.conditions,
        axis=context.layout.axis,
        current=traces(now.channels),
        counterfactual=traces(then.channels),
        gain=then.gain,
        clear=then.clear,
        segments=_describe(model, context.layout, now, then),
        metrics=_metrics(model, fit, now, then),
        scores=then.scores,
        notes=then.notes + cautions(model, fit) + now.notes,
    )


def _apply(model: Model, fit: Fit, context: Context, now: Typical, changes: Mapping[str, Change]) -> Changed:
    """Apply the subskill `changes` to the participant's typical trial `now`, and return the changed trial.

    The changed channels are made physically consistent, and are scaled to show the predicted gain. If no
    changed subskill affects trials, the channels stay as they were and the gain is 0.
    """
    spec, columns, latent = model.spec, model.columns, torch.from_numpy(fit.mean)
    moved, shifts, notes = _move(model, fit, changes)
    outcome, _ = model.trained.change(context.key, now.outcome, latent, moved, now.habits)
    changed = [_index(model, name) for name, shift in shifts.items() if shift.counterfactual != shift.current]
    before = now.outcome.metrics.numpy()
    if not model.trained.space.visible[changed].any():
        merits = np.where(columns.shows[changed].any(0).numpy(), outcome.metrics.numpy(), before)
        return Changed(now.channels, merits, estimate(0, 0), shifts, notes)

    gain = _gain(model, fit, context, moved)
    channels = bounded(spec, columns.aligned(outcome.trajectory.numpy()))
    if performance := drawn_performance(spec, now.channels):
        if columns.timed:
            # The time channel of `now` was rescaled to the predicted duration. Apply the same offset here.
            channels[TIME] += now.channels[TIME] - columns.aligned(now.outcome.trajectory.numpy())[TIME]
        performance += columns.signs[-1] * gain.value
        channels = scaled_to(spec, channels, performance)
    channels = coherent(spec, np.array(context.layout.axis.values), now.channels, channels)
    if performance:
        channels = scaled_to(spec, channels, performance)
    is_performance = np.array(columns.metrics) == spec.performance.metric
    merits = np.where(is_performance, before[-1] + gain.value, outcome.metrics.numpy())
    return Changed(channels, merits, gain, shifts, notes)


def _move(
    model: Model, fit: Fit, changes: Mapping[str, Change]
) -> tuple[torch.Tensor, dict[str, Shift], list[str]]:
    """Apply `changes` to the fit's latent vector. Return the new vector, each score's shift, and warnings.

    Scores are first rounded as the API shows them, so that a change `To` a score and a change `By` the
    matching number of points give exactly the same result.
    """
    space, (rows, _) = model.trained.space, model.readout
    present = scores(model, fit)[0].round(SCORE_DECIMALS).tolist()
    moved = torch.from_numpy(fit.mean)
    shifts, notes = {}, []
    for name, change in changes.items():
        k = _index(model, name)
        current = reached = present[k]
        if isinstance(change, Donor):
            if change.fit.group != fit.group:
                raise NotReadyError(
                    f"The donor of {name} is in another group, so the scores do not compare. {LINKS}"
                )
            moved = model.trained.swap(moved, torch.from_numpy(change.fit.mean), k)
            asked = reached = current + float(rows[k] @ (moved.numpy() - fit.mean))
        else:
            asked = change.score if isinstance(change, To) else current + change.points
        asked = round(asked, SCORE_DECIMALS)
        target = min(max(asked, min(LOWEST, current)), max(HIGHEST, current))
        moved = moved + (target - reached) * _latent_step_per_point(model, k)
        shifts[name] = Shift(current=current, counterfactual=target)
        if target != asked:
            notes.append(
                f"A score of {asked:.0f} in {name} is far outside the cohort, "
                f"so it was bounded to {target:.0f}."
            )
        if not space.visible[k]:
            notes.append(f"Trials show no trace of {name}, so no gain is claimed for it.")
        elif not fit.observed[k]:
            notes.append(f"This person's {name} is inferred from their other subskills, not observed.")
    return moved, shifts, notes


def _index(model: Model, name: str) -> int:
    """Return a subskill's index in the spec, or raise `RefusedError` if it is unknown or unmeasured."""
    names = list(model.spec.subskills)
    if name not in names:
        raise RefusedError(f"This model has no subskill {name}. Change one of: {', '.join(names)}.")
    if not model.trained.space.measured[names.index(name)]:
        raise RefusedError(
            f"{name} is unmeasured: the cohort has no metric for it, so it cannot be changed. "
            "Post trials or drill results that show it, and train again."
        )
    return names.index(name)


def _latent_step_per_point(model: Model, k: int) -> torch.Tensor:
    """Return the latent vector step that raises subskill `k`'s score by 1 and changes no other score."""
    step = model.trained.space.steps[k]
    return step / float(model.readout[0][k] @ step.numpy())


def _gain(model: Model, fit: Fit, context: Context, moved: torch.Tensor) -> Estimate:
    """Return the performance gain, with its 90% interval, if the participant's latent vector became `moved`.

    For a participant whom the model fits badly, the interval is widened by multiplying or dividing its ends,
    so that neither end changes sign.
    """
    gain = estimate(*model.trained.gain(context.key, torch.from_numpy(fit.mean), moved), GAIN_DECIMALS)
    factor = misfit_widening(model, fit)
    low = gain.low / factor if gain.low > 0 else gain.low * factor
    high = gain.high * factor if gain.high > 0 else gain.high / factor
    return Estimate(value=gain.value, low=round(low, GAIN_DECIMALS), high=round(high, GAIN_DECIMALS))


def _metrics(model: Model, fit: Fit, now: Typical, then: Changed) -> dict[str, Shift]:
    """Return the performance and the participant's measured metrics, before and after a what-if change.

    The model's linear estimates are unbounded, so each value is clipped to its metric's valid range. In a
    small cohort a weak loading may have the wrong sign, so a changed subskill's own metric is held at its
    current value if it would otherwise move against the score.
    """
    spec, columns = model.spec, model.columns
    measured = fit.inputs.metrics if fit.inputs else {}
    directions = {
        metric: np.sign(shift.counterfactual - shift.current)
        for name, shift in then.scores.items()
        for metric in spec.subskills[name].metrics
        if metric != spec.performance.metric
    }
    before = now.outcome.metrics.numpy()
    backwards = (then.merits - before) * [directions.get(name, 0) for name in columns.metrics] < 0
    merits = np.array([before, np.where(backwards, before, then.merits)])
    # A metric that is best near a value stays on the participant's own side of that value.
    own = np.array([measured.get(name, np.nan) for name in columns.metrics])
    near = columns.targets + np.copysign(merits.clip(max=0), own - columns.targets)
    values = np.where(np.isnan(columns.targets), columns.signs * merits, near)
    shifts = {}
    for name, pair in zip(columns.metrics, values.T.tolist(), strict=True):
        if (name in measured or name == spec.performance.metric) and isfinite(pair[0]):
            low, high = _bounds(spec, name)
            current, changed = (min(max(value, low), high) for value in pair)
            shifts[name] = Shift(current=current, counterfactual=changed)
    return shifts


def _bounds(spec: DomainSpec, name: str) -> tuple[float, float]:
    """Return a metric's (minimum, maximum): the intersection of all its declared and implied ranges.

    The current preset's range is included, because a model keeps the spec that it was trained under, which
    may lack bounds that were added later.
    """
    metric = spec.metric(name)
    ranges = [(metric.minimum, metric.maximum)]
    if spec.preset and (preset := PRESETS[spec.preset].spec.metrics.get(name)) and preset.unit == metric.unit:
        ranges.append((preset.minimum, preset.maximum))
    if name == DURATION or metric.statistic in _NON_NEGATIVE_STATISTICS:
        ranges.append((0, None))
    if metric.channel and metric.statistic in _STATISTICS_WITHIN_CHANNEL_RANGE:
        ranges.append((spec.channels[metric.channel].minimum, spec.channels[metric.channel].maximum))
    return (
        max((low for low, _ in ranges if low is not None), default=-np.inf),
        min((high for _, high in ranges if high is not None), default=np.inf),
    )


def _segment_gains(
    columns: Columns, layout: Layout, current: Channels, changed: Channels
) -> list[float | None]:
    """Return the seconds that the `changed` trial gains on the `current` one in each segment.

    Every entry is None unless the performance measure is the trial's duration.
    """
    if not columns.timed or TIME not in current:
        return [None] * len(layout.segments)
    running = columns.signs[-1] * (changed[TIME] - current[TIME])
    edges = [layout.segments[0].start, *(segment.end for segment in layout.segments)]
    return list(np.diff(np.interp(edges, layout.axis.values, running)).round(GAIN_DECIMALS + 2) + 0.0)


def _describe(model: Model, layout: Layout, now: Typical, then: Changed) -> list[SegmentGain]:
    """Return each segment's gain in a what-if, with facts and phrases that say what would differ there."""
    gains = _segment_gains(model.columns, layout, now.channels, then.channels)
    raised = [name for name, score in then.scores.items() if score.counterfactual > score.current]
    compared = compare_segments(model.spec, layout, [now.channels], [then.channels])
    described = compared.describe("the what-if", raised)
    return [
        SegmentGain(
            name=part.name, start=part.start, end=part.end, gain=gain, differences=phrases, facts=facts
        )
        for part, gain, (facts, phrases) in zip(layout.segments, gains, described, strict=True)
    ]


# Potentials and recommendations


@dataclass(frozen=True)
class Potential:
    """What a participant would gain by reaching the expert's level in one subskill."""

    subskill: str
    score: float
    expert_score: float
    gain: Estimate  # its interval ignores the uncertainty of `score`


@torch.inference_mode()
def potentials(model: Model, fit: Fit, context: Context) -> list[Potential]:
    """Return the participant's gain from reaching the expert's score in each subskill, the largest first.

    Only measured subskills that affect trials are listed. The gain is 0 at or above the expert's score.
    """
    require_linked(model, fit, context)
    space, (rows, offsets), present = model.trained.space, model.readout, scores(model, fit)[0]
    # If the expert and novice references do not differ there is no expert, so aim at a score of 100.
    no_expert = model.about.scales.no_percentile
    levels = np.full(len(rows), 100.0) if no_expert else rows @ expert_latent(model) + offsets
    found = []
    for k, name in enumerate(model.spec.subskills):
        if space.measured[k] and space.visible[k]:
            score, target = (round(float(value), SCORE_DECIMALS) for value in (present[k], levels[k]))
            gain = _gain_from_rise(model, fit, context, k, min(target, HIGHEST) - score)
            found.append(Potential(name, score, target, gain))
    # Among potentials of 0, the first is the subskill in which the participant leads the expert by least.
    return sorted(found, key=lambda each: (-each.gain.value, each.score - each.expert_score))


def _gain_from_rise(model: Model, fit: Fit, context: Context, k: int, points: float) -> Estimate:
    """Return the performance gain from raising subskill `k` by `points`. Negative `points` count as 0."""
    return _gain(
        model, fit, context, torch.from_numpy(fit.mean) + max(points, 0) * _latent_step_per_point(model, k)
    )


def _widened(model: Model, fit: Fit, context: Context, potential: Potential) -> Estimate:
    """Return a potential's gain, with an interval that allows for the uncertainty of the score too."""
    k, gain = _index(model, potential.subskill), potential.gain
    gap, margin = min(potential.expert_score, HIGHEST) - potential.score, Z90 * scores(model, fit)[1][k]
    least, most = sorted(
        _gain_from_rise(model, fit, context, k, gap + side * margin).value for side in (-1, 1)
    )
    low = gain.value - float(np.hypot(gain.value - gain.low, gain.value - least))
    high = gain.value + float(np.hypot(gain.high - gain.value, most - gain.value))
    low = max(low, min(gain.low, 0))  # the score's uncertainty must not make a positive gain negative
    return Estimate(value=gain.value, low=round(low, GAIN_DECIMALS), high=round(high, GAIN_DECIMALS))


@torch.inference_mode()
def recommend(
    model: Model, fit: Fit, context: Context, conditions: Conditions | None = None
) -> Recommendations:
    """Return the subskills in the order of their potential, each with one realistic step and its gain."""
    now, ranked = typical(model, fit, context, conditions), potentials(model, fit, context)
    kinds = dict(zip(model.spec.subskills, evidence(model, fit), strict=True))
    items = []
    for potential in ranked:
        # A step stops at the expert's level, so that it never gains more than the whole potential.
        name, left = potential.subskill, max(potential.expert_score - potential.score, 0)
        step = min(float(np.interp(potential.score, list(STEPS), list(STEPS.values()))), left)
        then = _apply(model, fit, context, now, {name: By(step)})
        items.append(
            Recommendation(
                subskill=name,
                evidence=kinds[name],
                potential=_widened(model, fit, context, potential),
                expert_score=potential.expert_score,
                step=then.scores[name],
                gain=then.gain,
                clear=then.clear,
                segments=_main_segments(model, context, now, then),
            )
        )
    notes = _ranking_notes(items) + cautions(model, fit) + now.notes
    shown = {item.subskill for item in items}
    if traceless := [name for name, kind in kinds.items() if kind != "unmeasured" and name not in shown]:
        notes.append(f"Trials show no trace of {', '.join(traceless)}, so no gain is claimed there.")
    return Recommendations(conditions=now.conditions, items=items, notes=notes)


def _ranking_notes(items: list[Recommendation]) -> list[str]:
    """Return a warning if the order of the recommendations is uninformative or uncertain, or else nothing."""
    if items and all(item.step.current >= item.expert_score for item in items):
        return ["This person is at the expert's level in every subskill. Their smallest lead comes first."]
    if not any(item.clear for item in items):
        return ["No subskill's gain stands out from noise. More participants would settle it."]
    best = items[0].potential
    # Two potentials are close if they are within one standard deviation of their difference.
    close = [
        item.subskill
        for item in items[1:]
        if Z90 * (best.value - item.potential.value)
        < np.hypot(best.value - best.low, item.potential.high - item.potential.value)
    ]
    names = ", ".join([items[0].subskill, *close])
    return [f"The potentials of {names} are too close to rank for sure."] if close else []


def _main_segments(model: Model, context: Context, now: Typical, then: Changed) -> list[SegmentGain]:
    """Return the `MAIN_SEGMENTS` segments that gain the most time in a what-if, the largest gain first.

    If performance is not a duration, segments are ranked by the squared standardised change in their
    channels.
    """
    segments = _describe(model, context.layout, now, then)
    axis = np.array(context.layout.axis.values)
    change = np.zeros_like(axis)
    for name, values in now.channels.items() if segments[0].gain is None else ():
        if name != TIME and (spread := np.nanstd(values)) > 0:
            change += np.nan_to_num((then.channels[name] - values) / spread) ** 2
    sizes = [
        change[(axis >= part.start) & (axis <= part.end)].sum() if part.gain is None else part.gain
        for part in segments
    ]
    return [segments[index] for index in np.argsort(sizes)[::-1][:MAIN_SEGMENTS]]


# Keeping a changed trial physically possible


def coherent(spec: DomainSpec, axis: Array, current: Channels, changed: Channels) -> Channels:
    """Return the what-if trial `changed`, adjusted so that its related channels are physically consistent.

    Three relations from the spec are restored as far as they hold in the `current` trial: a rate matches the
    derivative of its channel, speed matches elapsed time, and opposing channels (such as throttle and brake)
    overlap no more than before. The duration of `changed` is approximately preserved.
    """
    changed = dict(changed)
    related = {name: channel for name, channel in spec.channels.items() if name in current}
    rates = {name: channel.rate_of for name, channel in related.items() if channel.rate_of in related}
    for name, of in rates.items():
        # A channel and its rate both describe the change. Take its high-frequency part from the rate.
        added = np.nan_to_num((changed[name] - current[name]) * np.gradient(current.get(TIME, axis)))
        apart = np.nan_to_num(added.cumsum() - added / 2 - changed[of] + current[of])
        if not np.isnan(changed[name]).any():
            changed[of] = changed[of] + apart - gaussian_filter1d(apart, SMOOTHING_STEPS / 2)
    for name in (name for name, channel in related.items() if channel.rate_of == spec.axis == DISTANCE):
        if TIME in current:
            changed[name], changed[TIME] = _reconcile_speed_and_time(
                current[name], changed[name], current[TIME], changed[TIME]
            )
    for name, of in rates.items():
        before, after = (_rate(trial, of, axis) for trial in (current, changed))
        apart = np.nan_to_num(after - before - changed[name] + current[name])
        changed[name] = changed[name] + gaussian_filter1d(apart, SMOOTHING_STEPS / 2)
    for name, channel in related.items():
        if (other := channel.opposes) in related:
            changed[name], changed[other] = _limit_overlap(
                current[name], current[other], changed[name], changed[other]
            )
    return bounded(spec, changed)


def _reconcile_speed_and_time(
    speed: Array, new_speed: Array, time: Array, new_time: Array
) -> tuple[Array, Array]:
    """Return a what-if's speed and elapsed-time traces, adjusted to agree with each other.

    Fine detail is taken from `new_speed`, and the time over longer stretches from `new_time`. `speed` and
    `time` are the traces before the change.
    """
    with np.errstate(all="ignore"):
        faster = np.where(speed > 0, np.fmax(new_speed / speed, MIN_RATIO), 1)
    faster[np.isnan(new_speed)] = 1
    by_speed = np.diff(time) * 2 / (faster[1:] + faster[:-1])
    pace = np.maximum(
        by_speed + gaussian_filter1d(np.diff(new_time) - by_speed, SMOOTHING_STEPS), MIN_RATIO * by_speed
    )
    stretch = pace / by_speed
    edges = np.concatenate([stretch[:1], stretch, stretch[-1:]])
    return speed * faster * 2 / (edges[1:] + edges[:-1]), np.append(0.0, pace.cumsum())


def _rate(trial: Channels, name: str, axis: Array) -> Array:
    """Return the derivative of the named channel with respect to time."""
    return np.asarray(np.gradient(trial[name]) / np.gradient(trial.get(TIME, axis)))


def _limit_overlap(first: Array, second: Array, new_first: Array, new_second: Array) -> tuple[Array, Array]:
    """Return two changed opposing channels, such as throttle and brake, with no net rise in their overlap.

    The overlap is the smaller of the two, each as a fraction of its original peak. If its total is larger
    than in the original `first` and `second`, the excess is subtracted from both new channels.
    """
    first_size, second_size = (max(float(np.fmax.reduce(values)), 1e-9) for values in (first, second))
    overlap = np.minimum(new_first / first_size, new_second / second_size)
    rise = np.nan_to_num(overlap - np.minimum(first / first_size, second / second_size))
    excess = rise.clip(min=0) * max(rise.sum(), 0) / max(rise.clip(min=0).sum(), 1e-9)
    return new_first - excess * first_size, new_second - excess * second_size
