"""Estimates how much lessons improve pupils, beyond the improvement that would have happened anyway.

An observation is one segment's gain from one of a pupil's outings to their next. The untaught ones, of pairs
of outings with and without a lesson, are the controls. A linear mixed model is fitted to those alone:

    gain[pair, segment] = a * luck + b * habit + (c + d * change[pair]) * fault
        + change[pair] * sensitivity[segment] + drift[segment] + weather[day, segment] + noise

The segment's excess loss in the earlier outing is split into `luck`, which was noise, a `habit` of the size
that anyone has, and any larger `fault`. So `a` is regression to the mean, and `b` and `c` are how far the
other two fade by themselves. `change` is the pupil's ordinary learning and the conditions, and `d` lets a
fault cost more on a bad day. `drift` and `weather` are what those do unevenly to everyone.
An effect is the mean, over pupils, of what their taught segments gained beyond the model's prediction.
`app.lessons.effects` supplies the pairs, and the debrief suggests the drills that `proven_drills` finds.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from datetime import date
from math import ceil, floor, log10
from typing import Self, TypeVar

import numpy as np
import scipy
from pydantic import BaseModel, Field

from assessment.advice.diagnosis import amount
from assessment.advice.losses import MIN_TRIALS, Regression, find_costs
from assessment.advice.schemas import ProvenDrill
from assessment.answers import Estimate
from assessment.reference import Others, Trials, select_trials
from assessment.statistics import MeanDifference, Sample, benjamini_hochberg, lower_median, median_ratio
from sports.facts import DECIMALS
from sports.layout import Layout
from sports.signals import Array, Indexes, Mask, average
from sports.spec import DomainSpec

MIN_PUPILS = 5
"""The fewest pupils on whom a lesson's effect may be reported as statistically significant."""
_SLOPE_MEANS = np.array([1.0, 0, 0, 0])  # the prior means of a, b, c and d
# Tight and loose prior standard deviations of the same four slopes.
_FIRM, _LOOSE = np.array([0.2, 0.05, 0.03, 0.05]), np.array([0.3, 0.1, 0.15, 0.1])
_HABIT = 1.0  # a persistent loss beyond this many standard errors of a gain counts as a fault
_DRIFT = 0.5  # the prior standard deviation of `drift`, in standard errors of one gain
_UNEVEN = 0.3  # the standard deviation of a general change among the segments, as a share of that change
_VAGUE = 1e3  # an uninformative prior standard deviation, in standard errors of one gain
_GRID = np.sinh(np.linspace(-4.5, 4.5, 61)) * 1.5  # the prior's grid of persistent losses, in standard errors
_EM_STEPS = 30
_OWN_NOISE = 0.3  # the weight of a segment's own trials in the variance that it is given
_PRIOR_DF = 3  # degrees of freedom that a group's variance takes from all groups together

Name = TypeVar("Name", bound=Hashable)


@dataclass(frozen=True)
class Taught:
    """One item of a lesson: the segment that was taught, with its coach, cause and drill."""

    lesson: int
    segment: int
    coach: str | None = None
    cause: str | None = None
    drill: str | None = None


@dataclass(frozen=True)
class Change:
    """One pupil's loss in each of S segments in one outing, and their gain there by the next outing."""

    day: date  # of the later outing
    loss: Array  # in the earlier outing, up to a constant that is the same for the whole context
    loss_variance: Array  # this and `gain_variance` come from trial-to-trial noise
    gain: Array
    gain_variance: Array
    sensitivity: Array
    scale_error: float = 0.0  # the relative error of the costs, if they are estimated and not timed

    @classmethod
    def between(
        cls,
        spec: DomainSpec,
        layout: Layout,
        outings: tuple[Trials, Trials],
        anchor: Trials,
        regression: Regression | None = None,
    ) -> Self:
        """Measure the change in each segment between two outings, from the trials that their debriefs review.

        A segment's cost is known only up to a constant, so every loss in a context is measured relative to
        the same `anchor` trials.
        """
        earlier, later = (select_trials(spec, outing, Others(), "best").used for outing in outings)
        costs = find_costs(spec, layout, [*earlier, *later, *anchor], {}, regression, with_facts=False)
        *own, anchored = np.split(costs.stages.sum(-1), [len(earlier), len(earlier) + len(later)])
        old, new = (Sample.of(part) for part in own)
        variances = [side.variance / np.maximum(side.count, 1) for side in (old, new)]
        return cls(
            later[0].recorded_at.date(),
            old.mean - Sample.of(anchored).mean,
            np.where(old.count > 1, variances[0], np.nan),
            old.mean - new.mean,
            np.where((old.count > 1) & (new.count > 1), sum(variances), np.nan),
            costs.sensitivity,
            regression.error if regression else 0.0,
        )


@dataclass(frozen=True)
class Pair:
    """Two consecutive outings of one pupil, and the lesson items that were given between their starts."""

    pupil: int
    context: int
    change: Change
    taught: Sequence[Taught] = ()


class Effect(BaseModel):
    lessons: int = Field(description="The lessons that have an outing before them and one after.")
    participants: int
    effect: Estimate = Field(description="In the taught segment by the next outing, positive when better.")
    clear: bool = Field(description="Whether the effect exceeds noise, allowing for multiple comparisons.")
    before_and_after: float = Field(description="The raw mean change, without any adjustment.")


def find_effects(pairs: Sequence[Pair], name_of: Callable[[Taught], Name | None]) -> dict[Name, Effect]:
    """Estimate the effect of lessons, grouped by `name_of` (such as by drill or coach), the largest first.

    A segment that was taught under two names between the same outings counts for neither.
    """
    if not any(pair.taught for pair in pairs):
        return {}
    model = _Counterfactual(pairs)
    rows: dict[Name, list[int]] = defaultdict(list)
    lessons: dict[Name, set[int]] = defaultdict(set)
    for row in np.flatnonzero(model.measured).tolist():
        items = [item for item in pairs[model.pair[row]].taught if item.segment == model.segment[row]]
        if len(names := {name for item in items if (name := name_of(item)) is not None}) == 1:
            rows[name := names.pop()].append(row)
            lessons[name] |= {item.lesson for item in items if name_of(item) == name}
    if not rows:
        return {}

    groups = [_Group.of(model, np.array(each)) for each in rows.values()]
    pupils, means, squares, noises, shared = (
        np.array([getattr(group, field) for group in groups])
        for field in ("pupils", "mean", "squares", "noise", "shared")
    )
    # A few pupils can agree by chance, so each group's variance is shrunk toward the variance of all groups,
    # or toward its trials' noise if that is larger.
    pooled = np.maximum(squares.sum() / max((pupils - 1).sum(), 1), noises)
    df = pupils - 1 + _PRIOR_DF
    scale_error = max(pair.change.scale_error for pair in pairs)
    variances = (squares + _PRIOR_DF * pooled) / df / pupils + shared
    kept = pupils / (pupils + 1)  # as if one more pupil had gained nothing
    gains = MeanDifference(kept * means, np.sqrt(kept * variances), df)
    clear = benjamini_hochberg(np.where(pupils >= MIN_PUPILS, 2 * gains.p_value(), np.nan))
    margins = MeanDifference(gains.value, np.hypot(gains.error, scale_error * gains.value), df).margin()
    estimates = (gains.value + np.array([[0], [-1], [1]]) * margins).round(DECIMALS).T.tolist()
    effects = {
        name: Effect(
            lessons=len(lessons[name]),
            participants=group.pupils,
            effect=Estimate(value=value, low=low, high=high),
            clear=bool(is_clear),
            before_and_after=round(float(model.gain[rows[name]].mean()), DECIMALS),
        )
        for name, group, (value, low, high), is_clear in zip(rows, groups, estimates, clear, strict=True)
    }
    return dict(sorted(effects.items(), key=lambda item: -item[1].effect.value))


def proven_drills(spec: DomainSpec, pairs: Sequence[Pair], *, rounded: bool) -> dict[str, ProvenDrill]:
    """Return the best drill for each cause of loss, among the drills whose benefit is significant.

    The best is the one with the highest lower bound on its gain. With `rounded`, a gain has one significant
    figure and its interval is widened to match, so that two answers cannot be subtracted to reveal one
    pupil's gain.
    """
    effects = find_effects(
        pairs, lambda item: (item.cause, item.drill) if item.cause and item.drill else None
    )
    proven = {}
    for (cause, drill), found in sorted(effects.items(), key=lambda item: item[1].effect.low):
        if found.clear and (gain := found.effect).low > 0:
            if rounded:
                step = 10.0 ** floor(log10(gain.value))
                steps = round(gain.value / step), floor(gain.low / step), ceil(gain.high / step)
                value, low, high = (round(count * step, DECIMALS) for count in steps)
                gain = Estimate(value=value, low=low, high=high)
            text = (
                f"This school's pupils gained about {amount(spec, gain.value)} from it by their next outing, "
                "though lessons were not assigned at random."
            )
            proven[cause] = ProvenDrill(drill=drill, gain=gain, text=text)
    return proven


class _Counterfactual:
    """Predicts each segment's gain had it not been taught, by a mixed model fitted to untaught segments.

    Its arrays have one row for each segment of each pair of outings.
    """

    def __init__(self, pairs: Sequence[Pair]) -> None:
        by_context = defaultdict(list)
        for index, pair in enumerate(pairs):
            by_context[pair.context].append(index)
        parts = [_context_terms([pairs[index] for index in each]) for each in by_context.values()]
        self.pair, self.segment = np.array(
            [(i, s) for each in by_context.values() for i in each for s in range(len(pairs[i].change.gain))]
        ).T
        self.pupil = np.array([pair.pupil for pair in pairs])[self.pair]
        self.gain, self.noise, self.uneven, controls, self.measured = (
            np.concatenate([getattr(part, field).ravel() for part in parts])
            for field in ("gain", "noise", "uneven", "controls", "measured")
        )
        covariates = np.concatenate([part.covariates for part in parts])
        own = scipy.sparse.block_diag([part.design for part in parts])
        target = self.gain - covariates @ _SLOPE_MEANS
        # The noise is floored, or a near-constant segment such as a flat-out kink would dominate the slopes.
        weights = controls / (np.maximum(self.noise, self.noise.mean()) + self.uneven)

        # Taught segments have larger losses than the controls, so their predictions are extrapolations that
        # magnify any error in a slope. The tight priors are used, and the difference that the loose priors
        # would make is added to the uncertainty.
        loose = self._fit(scipy.sparse.hstack([covariates * _LOOSE, own]), target, weights)
        dispersion = max(weights @ loose**2 / max(controls.sum() - len(pairs), 1), 1)
        self.residual = self._fit(
            scipy.sparse.hstack([covariates * _FIRM, own]), target, weights / dispersion
        )
        self.doubt = self.residual - loose
        self.shared_columns = np.concatenate(
            [[True] * len(_SLOPE_MEANS), *(part.shared_columns for part in parts)]
        )

    def _fit(self, design: "scipy.sparse.coo_matrix", target: Array, weights: Array) -> Array:
        """Fit a ridge regression whose coefficients have standard normal priors, and return its residuals."""
        self.design = design.tocsr()
        weighted = self.design.T.multiply(weights).tocsr()
        precision = weighted @ self.design + scipy.sparse.identity(design.shape[1])
        self.solve = scipy.sparse.linalg.splu(precision.tocsc(), "MMD_AT_PLUS_A", 0).solve
        return np.asarray(target - self.design @ self.solve(weighted @ target))


@dataclass(frozen=True)
class _Group:
    """Summary statistics of the gains under one drill, coach or cause, in which each pupil counts once."""

    pupils: int
    mean: float
    squares: float  # the sum of squared deviations of the pupils' means from `mean`
    noise: float  # the variance that trial-to-trial noise alone gives a pupil's mean
    shared: float  # the variance of the mean that comes from the model's coefficients, which pupils share

    @classmethod
    def of(cls, model: _Counterfactual, rows: Indexes) -> Self:
        pupil = np.unique(model.pupil[rows], return_inverse=True)[1]
        # Downweight a pair of outings whose conditions differed greatly.
        weights = 1 / (1 + model.uneven[rows] / (2 * model.noise[rows].mean()))
        totals = np.bincount(pupil, weights)
        own = np.bincount(pupil, weights * model.residual[rows]) / totals
        shares = totals / np.bincount(pupil)
        shares /= shares.sum()
        mean = shares @ own
        row_shares = weights * (shares / totals)[pupil]
        contrast = model.design[rows].T @ row_shares * model.shared_columns
        return cls(
            len(own),
            float(mean),
            float((len(own) * shares * (own - mean)) @ (len(own) * shares * (own - mean))),
            float(average(model.noise[rows] + model.uneven[rows] * weights)),
            float(contrast @ model.solve(contrast) + (row_shares @ model.doubt[rows]) ** 2 / 2),
        )


@dataclass(frozen=True)
class _Terms:
    """One context's data and design matrix for the mixed model of gains, as arrays [pairs, segments]."""

    gain: Array
    covariates: Array  # [pairs * S, 4]: what a to d multiply
    noise: Array  # the variance of a gain from its trials' noise
    uneven: Array  # the variance from a pupil's general change affecting segments unequally
    controls: Mask
    measured: Mask  # whether the segment was taught and has controls to be compared with
    design: "scipy.sparse.coo_matrix"
    shared_columns: Mask  # marks the design's columns that are not specific to one pair


def _context_terms(pairs: Sequence[Pair]) -> _Terms:
    loss, loss_variance, gain, gain_variance, sensitivity = (
        np.array([getattr(pair.change, field) for pair in pairs])
        for field in ("loss", "loss_variance", "gain", "gain_variance", "sensitivity")
    )
    (count, segments), sensitivity = gain.shape, sensitivity.mean(0)
    taught = np.zeros(gain.shape, bool)
    for row, pair in zip(taught, pairs, strict=True):
        row[[item.segment for item in pair.taught]] = True
    known = np.isfinite(gain) & (gain != 0)
    controls = known & ~taught

    scatter = np.nan_to_num(average(np.where(known, gain - average(gain), np.nan) ** 2))
    noise, loss_variance = _moderated(gain_variance, scatter), _moderated(loss_variance, scatter / 2)

    # A pair with enough untaught segments gets its own overall change. The other pairs share one.
    own_level = controls.sum(1) >= MIN_TRIALS
    change = (
        np.array([median_ratio(row, sensitivity) for row in np.where(controls, gain, np.nan)]) * own_level
    )
    excess = loss - lower_median(loss)
    # A pupil's level explains part of each loss: by the sport's sensitivity, and then by the school's own.
    level = np.array([median_ratio(row, sensitivity) for row in excess]) * own_level
    excess -= np.outer(level, sensitivity)
    excess -= np.outer(level, [median_ratio(column * np.sign(level), np.abs(level)) for column in excess.T])
    excess = np.nan_to_num(excess - lower_median(excess))
    persistent, errors = np.zeros(gain.shape), np.sqrt(lower_median(noise))
    persistent[known] = _persistent(excess, loss_variance, known)
    fault = np.maximum(persistent - _HABIT * errors, 0)
    covariates = [excess - persistent, persistent - fault, fault, fault * change[:, None] / errors.sum()]

    days, day = np.unique([pair.change.day.toordinal() for pair in pairs], return_inverse=True)
    day_change = np.bincount(day, change) / np.bincount(day)
    pair_of, segment_of = np.meshgrid(np.arange(count), np.arange(segments), indexing="ij")
    terms: list[tuple[Indexes, int, Array]] = [
        (np.where(own_level[:, None], pair_of, count), count + 1, _VAGUE * errors.sum() * sensitivity),
        (segment_of, segments, _DRIFT * errors),
        (
            day[:, None] * segments + segment_of,
            len(days) * segments,
            _UNEVEN * np.outer(day_change[day], sensitivity),
        ),
    ]
    blocks = [
        scipy.sparse.coo_matrix(
            (np.broadcast_to(values, gain.shape).ravel(), (np.arange(gain.size), columns.ravel())),
            (gain.size, width),
        )
        for columns, width, values in terms
    ]
    design = scipy.sparse.hstack(blocks)
    comparable = own_level | (controls[~own_level].sum() >= MIN_TRIALS)
    return _Terms(
        np.nan_to_num(gain),
        np.dstack(covariates).reshape(gain.size, -1),
        noise,
        (_UNEVEN * np.outer(change, sensitivity)) ** 2,
        controls,
        taught & np.isfinite(gain) & comparable[:, None],
        design,
        np.arange(design.shape[1]) >= count,
    )


def _moderated(variances: Array, scatter: Array) -> Array:
    """Shrink noisy variance estimates [pairs, segments] toward what is typical for the segment and the pupil.

    An outing of one trial gives no estimate, so `scatter`, the variance of everyone's gains, is used for it.
    """
    usual = np.where(np.isfinite(variances).any(0), average(variances), scatter)
    usual = np.maximum(usual, 1e-4 * usual.mean() + 1e-12)
    expected = np.outer(average(variances / usual, 1), usual)
    blended = _OWN_NOISE * variances + (1 - _OWN_NOISE) * expected
    return np.asarray(np.where(np.isnan(blended), np.fmax(scatter, usual), np.fmax(blended, usual / 100)))


def _persistent(excess: Array, variance: Array, known: Mask) -> Array:
    """Estimate how much of each excess loss is real and not noise, as an empirical Bayes posterior mean.

    Most segments hold no fault and a few hold a large one, which no normal prior describes, so the prior is
    a mixture on a grid (Kiefer and Wolfowitz), fitted by EM. A posterior mean is not biased by a choice that
    was made on the same data, such as a coach's choice of the worst segment.
    """
    scale = np.broadcast_to(np.sqrt(lower_median(variance)), excess.shape)[known, None]
    points = scale * _GRID
    observed = excess[known, None].clip(points[:, :1], points[:, -1:])
    # Each grid point represents the interval around it, which adds to its variance.
    widths = variance[known, None] + (scale * np.gradient(_GRID) / 2) ** 2
    likelihood = np.exp(-((observed - points) ** 2) / widths / 2) / np.sqrt(widths) + 1e-300
    prior = np.full(len(_GRID), 1 / len(_GRID))
    for _ in range(_EM_STEPS):
        prior *= (1 / (likelihood @ prior)) @ likelihood / max(len(likelihood), 1)
    # The posterior mean within each grid point's interval.
    means = observed - (observed - points) * variance[known, None] / widths
    return np.asarray((likelihood * means) @ prior / (likelihood @ prior) + excess[known] - observed[:, 0])
