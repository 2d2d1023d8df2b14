"""Runs the default models that release 0.1.0 trained, which are linear mixed models of summary measures.

`assessment.model` loads a stored model of format 1 as a `StoredModel`. Nothing here trains, and no constant
may change, because stored models must give the answers that they gave. A latent vector holds a person's P
true measures (metrics, performance, then the coefficients of trajectory shapes) and their K subskill levels.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import torch
from torch import Tensor

from models.cohort import Cohort, Trials
from models.recipe import Belief, ExpectedTrial, Space, State


def under(state: State, prefix: str) -> State:
    """Return the tensors whose names start with `prefix`, with that prefix removed from their names."""
    return {name.removeprefix(prefix): value for name, value in state.items() if name.startswith(prefix)}


def weighted_mean(values: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Return the weighted mean over the first dimension, ignoring NaN, and each element's sum of weights."""
    seen = (~values.isnan()).to(values.dtype) * weights.to(values.dtype).view(-1, *[1] * (values.ndim - 1))
    counts = seen.sum(0).double()
    return (seen * values).nansum(0) / counts, counts


def median(values: Tensor) -> Tensor:
    """Return the median over the first dimension, ignoring NaN.

    Between two middle values, it is the point that is nearest 0.
    """
    low, high = torch.stack([values, -values]).nanmedian(1).values
    return torch.zeros_like(low).clamp(low, -high)


def smooth(values: Tensor, width: float) -> Tensor:
    """Smooth `values` [..., T, D] along the grid with a Gaussian kernel of `width` steps, keeping NaN."""
    points = torch.arange(values.shape[-2], dtype=torch.float64)
    kernel = torch.exp(-0.5 * ((points[:, None] - points) / width).clamp(-8, 8) ** 2)
    missing = values.isnan()
    return (kernel @ values.nan_to_num() / (kernel @ (~missing).double())).masked_fill(missing, torch.nan)


def transform(values: Tensor, power: Tensor) -> Tensor:
    """Apply the Yeo-Johnson power transform, which `invert` undoes."""
    power = torch.where(values >= 0, power, 2 - power)
    return values.sign() * ((values.abs() + 1) ** power - 1) / power


def invert(values: Tensor, power: Tensor) -> Tensor:
    power = torch.where(values >= 0, power, 2 - power)
    return values.sign() * ((values.abs() * power + 1) ** (1 / power) - 1)


MIN_COVERAGE, SHAPE_RIDGE = 0.6, 0.03
BASIS_DISTANCE = 4.0  # standard deviations of a level, between the expert and a novice
BAND_WIDTHS, OWN_VARIANCE = (1.5, 8.0), 0.2
WARP_WIDTH, WARP_RIDGE = 3.0, 0.3
TAPERS_WITHIN = 3.0


class StoredContext:
    """One context's weights in a model of release 0.1.0."""

    def __init__(self, weights: State) -> None:
        self.weights = weights
        self.centre, self.spread = weights["scale.centre"], weights["scale.spread"]

    def shapes(self, trajectories: Tensor) -> Tensor:
        """Return the coefficients [N, D * Q] of trajectories [N, T, D] on each channel's Q stored shapes.

        They are fitted by weighted least squares over the points that are not missing.
        """
        loadings, precision = self.weights["shapes.loadings"], self.weights["shapes.precision"]
        residual = trajectories - self.weights["shapes.origin"]
        seen = ~residual.isnan() * precision
        size = (loadings**2 * precision).sum((0, 1))[:, None, None]
        gram = torch.einsum("ntd,qrtd->ndqr", seen, loadings[:, None] * loadings)
        moment = torch.einsum("ntd,qtd->ndq", seen * residual.nan_to_num(), loadings)
        inverse = torch.linalg.inv(gram + (SHAPE_RIDGE * size + 1e-24) * torch.eye(len(loadings)))
        amounts: Tensor = (inverse @ moment[..., None])[..., 0]
        return amounts.masked_fill(seen.sum(1)[..., None] < MIN_COVERAGE, torch.nan).flatten(1)

    @cached_property
    def _middle(self) -> Tensor:
        expert = self.weights["bases.expert"]
        return expert + (self.weights["bases.novices"] - expert).sum(0) / 2

    def blend(self, levels: Tensor, habits: Tensor) -> Tensor:
        """Return the predicted trajectory [T, D] for subskill `levels` [K] and personal `habits` [D, A]."""
        slopes = (self.weights["bases.expert"] - self.weights["bases.novices"]) / BASIS_DISTANCE
        style = torch.einsum("da,atd->td", habits, self.weights["bases.habits"])
        blend: Tensor = self._middle + torch.tensordot(levels, slopes, dims=1) + style
        return blend

    def shrunk(self, residual: Tensor, counts: Tensor) -> Tensor:
        """Return a person's mean residual [T, D], denoised by shrinking three frequency bands toward 0."""
        smoothed = [residual, *(smooth(residual, width) for width in BAND_WIDTHS)]
        bands = torch.stack([fine - coarse for fine, coarse in pairwise(smoothed)] + smoothed[-1:])
        error, between = self.weights["bases.own_way.noise"] / counts, self.weights["bases.own_way.lasting"]
        own = (bands**2 - error).nanmean(1).sum(0).clamp_min(0) / between.nanmean(1).sum(0)
        between = between * (1 - OWN_VARIANCE + OWN_VARIANCE * own)
        return (bands * between / (between + error)).sum(0).nan_to_num()

    def altered(self, trajectory: Tensor, rise: Tensor) -> Tensor:
        """Return a person's `trajectory` [T, D] as it would be after a `rise` [K] in subskill levels."""
        slope = torch.gradient(self._middle, dim=0)[0].nan_to_num()
        steepness = smooth(slope**2, WARP_WIDTH)
        lead = smooth((trajectory - self._middle) * slope, WARP_WIDTH)
        lead = (lead / (steepness + WARP_RIDGE * steepness.mean(0))).nan_to_num()
        warp, reshaping = (
            torch.tensordot(rise, self.weights[name], dims=1) for name in ("bases.timing", "bases.reshaping")
        )
        return _warped(trajectory, warp) + _warped(reshaping, lead)

    def gain(self, levels: Tensor, raised: Tensor) -> tuple[float, float]:
        """Return the gain in performance from `levels` to `raised`, and the gain's standard deviation.

        Both are in standard deviations of performance. A rise gains less at a higher level.
        """
        both, taper = torch.stack([levels, raised]), self.weights["gains.taper"]
        near, taper = both.clamp(-TAPERS_WITHIN, TAPERS_WITHIN), taper.where(taper.abs() > 1e-6, 1e-6)
        (rise,) = (-(-taper * near).expm1() / taper + (both - near) * (-taper * near).exp()).diff(dim=0)
        variance = float(rise @ self.weights["gains.covariance"] @ rise)
        return float(rise @ self.weights["gains.worth"]), variance**0.5


def _warped(values: Tensor, steps: Tensor) -> Tensor:
    last = len(values) - 1
    places = (torch.arange(last + 1.0)[:, None] + steps).clamp(0, last)
    below = places.long()
    moved = values.gather(0, below).lerp(values.gather(0, (below + 1).clamp_max(last)), places.frac())
    return torch.where(moved.isnan(), values, moved)


OUTLYING_TRIAL, OUTLYING_MEASURE = 2.5, 3.5
GROSS, GROSS_BY_PERFORMANCE, GROSS_MISFIT = 10.0, 3.0, 400.0
PLAUSIBLE_DRILL, DRILL_BIAS = 7.0, 0.25
UNSEEN_VARIANCE = 0.6  # trials show a subskill once they leave less than this share of its own variance
SEEN_HABITS = 0.5


class StoredModel:
    """A model of release 0.1.0. It implements `models.recipe.Trained`."""

    def __init__(self, state: State) -> None:
        self._state, self.shared = state, under(state, "shared.")
        keys = {int(name.split(".")[1]) for name in state if name.startswith("context.")}
        self.contexts = {key: StoredContext(under(state, f"context.{key}.")) for key in keys}
        self.levels, self.drills = under(self.shared, "levels."), under(self.shared, "levels.drills.")
        self.between_contexts = self.shared["variance.context"]
        self.between_trials = self.shared["variance.trial"]
        self.subskills, self.width = self.levels["weights"].shape
        self.performance = len(self.drills["centre"]) - 1

    def state(self) -> State:
        return dict(self._state)

    def has_context(self, key: int) -> bool:
        return key in self.contexts

    @cached_property
    def space(self) -> Space:
        steps, shown, drills = self.shared["effects.steps"], self.levels["traced"], self.drills
        identity = torch.eye(self.width + self.subskills).double()
        readout = identity[self.width :]
        unexplained = identity[self.performance] - steps[:, self.performance] @ readout
        sharers = (shown if shown.any() else torch.ones_like(shown)).double()
        embedding = torch.stack([readout, torch.outer(sharers / sharers.norm(), unexplained)], dim=1)
        both = torch.cat([torch.eye(self.width), self.levels["weights"]])
        unseen = torch.cat([torch.zeros(self.width), self.levels["unseen"]]).diag()
        prior = both @ self.shared["variance.person"] @ both.T + unseen
        reach = PLAUSIBLE_DRILL * drills["spread"].where(drills["loadings"].any(1), torch.nan)
        plausible = torch.stack([drills["centre"] - reach, drills["centre"] + reach])
        return Space(prior, embedding, readout, steps, self.levels["measured"], shown, plausible)

    @torch.inference_mode()
    def fit(self, cohort: Cohort, with_habits: bool = False) -> Belief:
        """Return the posterior of each period's latent vector z, given its trials and drill results.

        The loss `constant - 2 z.pull + z.hessian.z` is quadratic, so one Newton step finds its minimum.
        """
        drills, width = self.drills, self.width
        results = (cohort.drills - drills["centre"]) / drills["spread"]
        noise = drills["noise"] * (DRILL_BIAS + (1 - DRILL_BIAS) / cohort.drill_counts)
        weights, results = (results.abs() < PLAUSIBLE_DRILL) / noise, results.nan_to_num()
        loadings = drills["loadings"] @ self.space.levels
        hessian, pull = loadings.T @ (weights[..., None] * loadings), (weights * results) @ loadings
        constant, terms = (weights * results**2).sum(1), weights.count_nonzero(dim=1)
        for key, trials in cohort.contexts.items():
            for period, means, counts, _ in self._summaries(key, trials):
                limit = GROSS + GROSS_BY_PERFORMANCE * means[self.performance].abs().nan_to_num()
                gross = means.abs() > limit
                seen, root, means = (counts > 0) & ~gross, counts.clamp_min(1).rsqrt(), means.nan_to_num()
                both, noise = (
                    seen & seen[:, None],
                    self.between_contexts + self.between_trials * root.outer(root),
                )
                precision = torch.linalg.inv(noise.where(both, torch.eye(width))) * both
                hessian[period, :width, :width] += precision
                pull[period, :width] += precision @ means
                constant[period] += means @ precision @ means + GROSS_MISFIT * gross.sum()
                terms[period] += seen.sum()
        covariance = torch.linalg.inv(hessian + torch.linalg.inv(self.space.prior))
        mean = (covariance @ pull[..., None])[..., 0]
        misfit = (constant - (pull * mean).sum(1)) / terms.clamp_min(1)
        habits = self._habits(cohort, mean) if with_habits else {}
        return Belief(mean, covariance, self._observed(hessian, covariance), misfit, habits=habits)

    def _summaries(self, key: int, trials: Trials) -> Iterator[tuple[int, Tensor, Tensor, Tensor]]:
        """Yield a robust summary of each period's trials in one context.

        It is the period, its winsorised mean measures [P], their sums of weights, and each trial's weight.
        """
        context, noise = self.contexts[key], self.between_trials.diagonal().sqrt()
        raw = torch.cat([trials.metrics, context.shapes(trials.trajectories)], dim=1)
        scaled = transform((raw - context.centre) / context.spread, self.shared["scaling.power"])
        for period in trials.period.unique().tolist():
            measures = scaled[trials.period == period] - self.shared["scaling.shift"]
            middle = median(measures)
            distance = (measures - middle) / noise
            size = torch.maximum((distance**2).nanmean(1), (distance**4).nanmean(1).sqrt() / 2).nan_to_num()
            usual = median(size).clamp_min(1)
            reach, weights = (
                OUTLYING_MEASURE * usual.sqrt(),
                (OUTLYING_TRIAL * usual / size).clamp_max(1) ** 2,
            )
            yield period, *weighted_mean(middle + noise * distance.clamp(-reach, reach), weights), weights

    def _observed(self, hessian: Tensor, covariance: Tensor) -> Tensor:
        shown, width = self.levels["traced"].double(), self.width
        among = torch.linalg.inv(self.space.prior[width:, width:] * shown.outer(shown) + (1 - shown).diag())
        own = (among / among.diagonal().sqrt()[:, None]) @ self.space.levels
        by_shape = (
            shown.bool() & self.levels["drilled"] & (((own @ covariance) * own).sum(2) < UNSEEN_VARIANCE)
        )
        seen = hessian.diagonal(dim1=1, dim2=2) > 0
        by_metric = seen[:, :width].double() @ self.levels["shown_by"].T.double() > 0
        observed: Tensor = seen[:, width:] | by_metric | by_shape
        return observed

    def _habits(self, cohort: Cohort, latents: Tensor) -> dict[int, dict[int, State]]:
        habits: dict[int, dict[int, State]] = {}
        for key, trials in cohort.contexts.items():
            for period, means, counts, weights in self._summaries(key, trials):
                latent = latents[period]
                mean, seen = weighted_mean(trials.trajectories[trials.period == period], weights)
                start = self._blend(key, latent, SEEN_HABITS)
                own = start + self.contexts[key].shrunk(mean - start, seen) - self._blend(key, latent)
                here = self.between_contexts.diagonal()
                share = here / (here + self.between_trials.diagonal() / counts)
                habits.setdefault(period, {})[key] = {
                    "trajectory": own.where(seen.any(0), 0).nan_to_num().float(),
                    "measures": (share * (means - latent[: self.width])).nan_to_num(),
                    "share": share[self.performance, None],
                }
        return habits

    def _blend(self, key: int, latent: Tensor, style: float = 1.0) -> Tensor:
        return self.contexts[key].blend(latent[self.width :], style * self.shared["effects.habits"] @ latent)

    def predict(
        self, key: int, latent: Tensor, covariance: Tensor, habits: State, reach: float
    ) -> ExpectedTrial:
        index, left = self.performance, 1 - habits["share"][0] if habits else 1.0
        variance = left**2 * covariance[index, index] + left * self.between_contexts[index, index]
        reach *= float(variance + self.between_trials[index, index]) ** 0.5
        measures = latent[: self.width] + habits.get("measures", 0) + torch.tensor([[0], [-reach], [reach]])
        metrics = self._metrics(key, latent, measures)
        return ExpectedTrial(
            self._blend(key, latent) + habits.get("trajectory", 0), metrics[0], metrics[1:, index]
        )

    def gain(self, key: int, latent: Tensor, moved: Tensor) -> tuple[float, float]:
        spread = float(self.contexts[key].spread[self.performance])
        gain, deviation = self.contexts[key].gain(latent[self.width :], moved[self.width :])
        return spread * gain, spread * deviation

    def change(
        self, key: int, now: ExpectedTrial, latent: Tensor, moved: Tensor, habits: State
    ) -> tuple[ExpectedTrial, float]:
        gain, deviation = self.gain(key, latent, moved)
        metrics = self._metrics(key, moved, moved[: self.width] + habits.get("measures", 0))
        metrics[self.performance] = now.metrics[self.performance] + gain
        trajectory = self.contexts[key].altered(now.trajectory, (moved - latent)[self.width :])
        return ExpectedTrial(trajectory, metrics, now.performance_range + gain), deviation

    def _metrics(self, key: int, latent: Tensor, measures: Tensor) -> Tensor:
        """Return the predicted metrics in natural units, converted from standardised `measures`.

        A metric that the context's trials lack is predicted as a drill result.
        """
        context, drills = self.contexts[key], self.drills
        standard = invert(measures + self.shared["scaling.shift"], self.shared["scaling.power"])
        in_trials = (context.centre + context.spread * standard)[..., : self.performance + 1]
        in_drills = drills["centre"] + drills["spread"] * (drills["loadings"] @ latent[self.width :])
        return in_trials.where(~in_trials.isnan(), in_drills)

    def swap(self, latent: Tensor, donor: Tensor, subskill: int) -> Tensor:
        return latent + (donor - latent)[self.width + subskill] * self.space.steps[subskill]

    def direction(self, experts: Tensor, novices: Tensor) -> Tensor:
        return torch.eye(len(experts)).double()[self.performance]
