"""The default recipe's generative model, frozen: it fits people, predicts trials and answers what-ifs.

`assessment` calls it through `models.recipe.Trained`. A person's latent vector x = [z, u, h] holds their
slices z, the part u of those that only drills show, and their habits h. For person i in context c at time t:

    features[i, c, t] = offset[c] + loadings[c] x_i(t)       `ContextModel.loadings`, from the bases
                        + habit[i, c]                        N(0, `Variance.context`)
                        + conditions + day[c, t]             `conditions`
                        + noise                              `Variance.trial`, with heavy tails
    drill             = loading z_ik(t) + noise              `Drills`
    x_i(t)            = the cohort's N(0, `Slices.prior`), drifting and rising with practice (`learning`)
    trial             = blend(expert, novices; alpha(z - u) + deviation) + habits    the paper's equation 1

`training` estimates the weights by the objective in `likelihood`, `bases` holds them, and `posterior` solves
for one person's x.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from models.cohort import NOTHING, Cohort, Design
from models.recipe import Belief, ExpectedTrial, Recipe, Space, State, Trained, pack, unpack
from models.sail import posterior
from models.sail.bases import REACH, ContextModel, Local, Shared, weights_for
from models.sail.conditions import DayEffect, Departures, Timeline, TrialShift, day_effect_from, estimate_day
from models.sail.learning import Learning
from models.sail.posterior import ContextTrials, OutingEvidence, Posterior, correlation
from models.sail.training import build_added, estimate

OBSERVED_SHARE = 0.4
"""A subskill counts as observed once a fit removes this share of its unique prior variance.

Its unique variance is the part that the other subskills do not explain.
"""
SLICE_AT_100 = 1.645
"""The value of a slice, in standard deviations, that gives a score of 100.

A what-if that raises a slice to this value also removes the person's local weaknesses along the trial.
"""
FAULT_MISFIT = 8.0
"""What a person's misfit rises by for each grossly wrong feature per outing, such as one in a wrong unit."""


@dataclass(frozen=True)
class Expectation:
    """The model's prediction for one person in one context, from which a day effect is measured.

    The three floats are NaN if the person has no earlier trial.
    """

    latent: Tensor  # [L]
    effect: Tensor  # [P], the person's random effect on the features in this context
    day: float  # the time of the latest trial or drill result that the prediction uses
    variance: float  # of their expected performance
    shared: float  # the variance of the context's difficulty, an error that everyone new to it shares


class Sail:
    """A trained model of the default recipe. It implements `models.recipe.Extensible`."""

    def __init__(self, shared: Shared, contexts: Mapping[int, Local]) -> None:
        self.shared, self.slices = shared, shared.slices
        self.contexts = {key: ContextModel(shared, local) for key, local in contexts.items()}
        self.subskills = len(shared.slices.visible)
        self.timelines: Mapping[int, Timeline] = {}

    @staticmethod
    def load(state: State) -> "Sail":
        keys = sorted({int(name.split(".")[1]) for name in state if name.startswith("context.")})
        # Models of release 0.2.0 lack these tensors, so they get values that have no effect.
        neutral = {f"context.{key}.sole": torch.tensor(False) for key in keys}
        state = neutral | {"shared.learning.shares": NOTHING} | state
        return Sail(
            unpack(Shared, "shared", state), {key: unpack(Local, f"context.{key}", state) for key in keys}
        )

    def state(self) -> State:
        state = pack(self.shared, "shared")
        for key, context in self.contexts.items():
            state |= pack(context.local, f"context.{key}")
        return state

    def has_context(self, key: int) -> bool:
        return key in self.contexts

    @cached_property
    def space(self) -> Space:
        slices, z = self.slices, self.slices.parts[0]
        return Space(
            slices.prior, z[:, None], z, z, slices.measured, slices.visible, self.shared.drills.plausible()
        )

    @torch.inference_mode()
    def fit(self, cohort: Cohort, with_habits: bool = False) -> Belief:
        """Return each period's posterior, given their trials and drill results (section 3.1)."""
        prior, periods = self.slices.prior, cohort.periods
        belief = Belief(
            prior.new_zeros(periods, len(prior)),
            prior.repeat(periods, 1, 1),
            torch.zeros(periods, self.subskills, dtype=torch.bool),
            prior.new_zeros(periods),
        )
        for period, own in enumerate(self._outings(cohort)):
            if not (seen := posterior.observations(self.shared, cohort, period, own)):
                continue
            fitted, other = posterior.mixture(seen, prior)
            belief.mean[period], belief.covariance[period] = fitted.mean, self._covariance(fitted, own)
            drilled = (cohort.drill_counts[period] > 0) & (len(seen) > len(own))
            belief.observed[period] = self._observed(fitted.covariance, own, drilled)
            faults = sum(outing.faults for outing in own) / max(len(own), 1)
            belief.misfit[period] = fitted.misfit + FAULT_MISFIT * faults
            if other:
                belief.alternatives[period] = other.mean, other.covariance
            if with_habits:
                keys = sorted({outing.key for outing in own})
                belief.habits[period] = {key: self._habits(key, own, fitted) for key in keys}
        return belief

    def _covariance(self, fitted: Posterior, own: list[OutingEvidence]) -> Tensor:
        """Return a person's posterior covariance [L, L], with performance's variance adjusted for ranking.

        If the model trained on one context, a person is ranked by their performance there, which includes
        their random effect in it, so the variance is reduced. If their group of contexts is linked to the
        others only by drills, the variance of that group's level is added.
        """
        covariance, habit = fitted.covariance.clone(), 2 * self.subskills  # performance is the first habit
        if not own:
            return covariance
        level = self.slices.features[0]
        for key in {outing.key for outing in own if self.contexts[outing.key].local.sole}:
            effect, variance = fitted.in_context(key, self.contexts[key].loadings)
            here = variance + effect[0] ** 2  # the mean omits the random effect, so that counts as bias
            removed = (1 - (here / (level @ covariance @ level)).clamp(0, 1).sqrt()) * level
            covariance[habit] -= removed @ covariance
            covariance[:, habit] -= covariance @ removed
        covariance[habit, habit] += self.contexts[own[-1].key].local.uncertainty[2:].sum()
        return covariance

    def _visits(self, cohort: Cohort) -> list[list[ContextTrials]]:
        shifts = {
            key: self._shifts(key, trials.days, trials.conditions, cohort.design)
            for key, trials in cohort.contexts.items()
        }
        return posterior.visits(self.contexts, cohort, shifts)

    def _outings(self, cohort: Cohort) -> list[list[OutingEvidence]]:
        return [posterior.outings(self.shared, self.contexts, own) for own in self._visits(cohort)]

    def with_learning(self, cohort: Cohort) -> "Sail":
        """Return a copy of the model with its learning curves estimated from the cohort.

        This is the last step of training.
        """
        people = defaultdict[int, list[ContextTrials]](list)
        for person, own in zip(cohort.person.tolist(), self._visits(cohort), strict=True):
            people[person] += own
        everyone = [posterior.series(self.shared, self.contexts, own)[0] for own in people.values() if own]
        learning = Learning.estimate(everyone)
        # The trial variance was estimated with learning inside it, so the part due to learning is removed.
        share, trial = learning.unexplained_share(everyone), self.shared.variance.trial
        variance = replace(
            self.shared.variance, trial=trial - (1 - share) * trial[0].outer(trial[0]) / trial[0, 0]
        )
        if share < 0.9:
            learning = Learning.estimate([replace(series, noise=share * series.noise) for series in everyone])
        shared = replace(self.shared, variance=variance, learning=learning)
        return Sail(shared, {key: context.local for key, context in self.contexts.items()})

    def _shifts(self, key: int, days: Tensor, conditions: Tensor, design: Design) -> list[TrialShift | None]:
        """Return the day effect on each trial of a context, or None for a trial that has none."""
        if key not in self.timelines:
            return [None] * len(days)
        unknown = self.contexts[key].unknown_values(conditions, design)
        return list(map(self.timelines[key].shift, days.tolist(), unknown))

    def _observed(self, covariance: Tensor, own: list[OutingEvidence], drilled: Tensor) -> Tensor:
        """Return a mask [K] of the subskills that one person's own trials or drill results measure.

        `covariance` is their posterior covariance, and `drilled` [M] marks the drills that they took.
        """
        observed = (self._unique_parts @ covariance * self._unique_parts).sum(1) < 1 - OBSERVED_SHARE
        observed &= self.slices.visible
        for outing in (outing for outing in own if self.contexts[outing.key].offset_is_identified):
            observed |= (self.slices.shown_by & (outing.observation.counts > 0)).any(1)
        return observed | (self._drills_by_subskill & drilled).any(1)

    @cached_property
    def _unique_parts(self) -> Tensor:
        """The matrix [K, L] that gives each slice's residual after regression on the other visible slices.

        Each residual is scaled to a prior variance of 1.
        """
        visible, z = self.slices.visible.double(), self.slices.parts[0]
        precision = torch.linalg.inv(
            z @ self.slices.prior @ z.T * visible.outer(visible) + (1 - visible).diag()
        )
        parts: Tensor = precision / precision.diagonal().sqrt()[:, None] @ z
        return parts

    @cached_property
    def _drills_by_subskill(self) -> Tensor:
        """A mask [K, M] of the metrics whose drill results measure each subskill."""
        return self.shared.shows & self.shared.drills.loadings.any(1)

    def _habits(self, key: int, own: list[OutingEvidence], fitted: Posterior) -> State:
        """Return how a person's typical trial in one context differs from their latent vector's prediction.

        "trajectory" [T, D] and "metrics" are the differences, and include one more trial's learning.
        "variance" is that of their expected performance. If performance is a time, "deviations" [K, T] holds
        their local strengths and weaknesses.
        """
        context, variance, seen, latent = (
            self.contexts[key],
            self.shared.variance,
            fitted.observations,
            fitted.mean,
        )
        here = [outing for outing in own if outing.key == key]
        here = [o for o in here if all(o.observation is not seen[bad] for bad in fitted.discounted)] or here
        effect, spread = fitted.in_context(key, context.loadings)
        ratio = float(variance.person[0, 0] / variance.trial[0, 0])
        trials, weights = posterior.weighted_trials(here, context.improving_trial, ratio)
        latest, ahead = here[-1].observation, here[-1].next_gain
        fresh = correlation(torch.tensor(seen[-1].day - latest.day), latest.learned)
        start = context.blend(latent, effect)
        typical = start + fresh * context.bases.shrunk(trials - start, weights)
        habits = {
            "trajectory": (typical + ahead * context.improving_trial - context.blend(latent))
            .nan_to_num()
            .float(),
            "metrics": (effect + ahead * context.improvement)[: len(context.local.offsets)],
            "variance": spread[None],
        }
        if self.shared.timed:
            plain = context.blend(latent, -self.slices.parts[2] @ latent)
            lost = fresh * context.bases.time_lost(trials[..., -1:] - plain[:, -1:], weights)
            habits["deviations"] = context.bases.deviations(typical - plain, lost).float()
        return habits

    def predict(
        self, key: int, latent: Tensor, covariance: Tensor, habits: State, reach: float
    ) -> ExpectedTrial:
        context, variance = self.contexts[key], self.shared.variance
        if "variance" in habits:
            spread = habits["variance"][0]
        else:
            spread = context.loadings[0] @ covariance @ context.loadings[0] + variance.context[0, 0]
            spread = spread + context.local.uncertainty[1] * variance.person[0, 0]
        reach *= float(spread + variance.trial[0, 0] * (1 + habits.get("added", 0))) ** 0.5
        metrics = self._metrics(key, latent, habits, torch.tensor([[0], [-reach], [reach]]))
        return ExpectedTrial(context.blend(latent) + habits.get("trajectory", 0), metrics[0], metrics[1:, -1])

    def _metrics(self, key: int, latent: Tensor, habits: State, shifts: Tensor) -> Tensor:
        """Return a person's predicted metrics [S, M] in natural units, once for each of the `shifts` [S, 1].

        A shift is added to the standardised metrics. A metric that the context's trials lack is predicted as
        a drill result.
        """
        context, drills, features = self.contexts[key], self.shared.drills, self.shared.features
        offsets = context.local.offsets
        values = offsets + context.loadings[: len(offsets)] @ latent + habits.get("metrics", 0) + shifts
        metrics = features.in_units(values)
        metrics = metrics.where(~metrics.isnan(), drills.centre + drills.spread * (drills.loadings @ latent))
        return metrics.where(~self.shared.twin, metrics[:, -1:])

    def swap(self, latent: Tensor, donor: Tensor, subskill: int) -> Tensor:
        """Return `latent` with one slice taken from `donor` (section 3.3)."""
        return latent.where(torch.arange(len(latent)) != subskill, donor)

    def change(
        self, key: int, now: ExpectedTrial, latent: Tensor, moved: Tensor, habits: State
    ) -> tuple[ExpectedTrial, float]:
        """Return the predicted trial after a what-if, and the standard deviation of its gain in performance.

        `now` is the prediction for the vector `latent`, which the what-if changes to `moved`. The change
        closes the same share of the person's local deviation at every point, so the weakest place gains most.
        """
        steps = (moved - latent)[: self.subskills]
        rises = self._tapered(latent, moved)[:, None] / (2 * REACH)
        if "deviations" in habits:
            gaps = (SLICE_AT_100 - latent[: self.subskills]).clamp(SLICE_AT_100 / 4, SLICE_AT_100)
            closed = (steps.abs() / gaps).clamp_max(1)[:, None]
            rises = steps.sign()[:, None] * (rises.abs() - closed * habits["deviations"]).clamp_min(0)
        trajectory = self.contexts[key].bases.altered(now.trajectory, rises * self.slices.visible[:, None])
        gain, deviation = self.gain(key, latent, moved)
        # As in a swap, the metrics of other subskills stay as they are.
        own = (self.shared.shows & (steps != 0)[:, None]).any(0)
        metrics = self._metrics(key, moved, habits, torch.zeros(1, 1))[0].where(own, now.metrics)
        metrics[-1] = now.metrics[-1] + gain
        return ExpectedTrial(
            trajectory, metrics.where(~self.shared.twin, metrics[-1]), now.performance_range + gain
        ), deviation

    def _tapered(self, latent: Tensor, moved: Tensor) -> Tensor:
        """Return the change [K] in each slice from `latent` to `moved`, scaled for diminishing returns.

        The factor is 1 at the cohort's mean, larger for a weaker person and smaller for a stronger one.
        """
        before, after = latent[: self.subskills], moved[: self.subskills]
        return (after - before) * (-self.shared.taper * ((before + after) / 2).clamp(-3, 3)).exp()

    def gain(self, key: int, latent: Tensor, moved: Tensor) -> tuple[float, float]:
        context, steps = self.contexts[key], self._tapered(latent, moved) * self.slices.visible
        gain, variance = float(context.local.worth[0] @ steps), float(steps @ context.gain_covariance @ steps)
        return context.unit * gain, context.unit * variance**0.5

    def direction(self, experts: Tensor, novices: Tensor) -> Tensor:
        """Return the direction [L] in latent space that gives predicted performance, for the percentile.

        The arguments are ignored. The paper uses the line from the novices to the experts, but that line also
        holds those few people's personal habits.
        """
        return self.slices.features[0]

    def bases_for(self, key: int, cohort: Cohort) -> State:
        elsewhere = self.fit(cohort.within(self.contexts.keys()))
        return pack(build_added(self.shared, self.contexts, key, cohort, elsewhere), f"context.{key}")

    # The methods below are not in `Trained`. They go beyond the paper, and only this recipe has them.

    def with_day_effects(self, effects: Mapping[int, Mapping[int, DayEffect]], now: float) -> "Sail":
        """Return a copy of the model that subtracts these day effects, which are keyed by context and day.

        Estimates that became known after the time `now` are ignored.
        """
        model = copy(self)
        model.timelines = {key: Timeline(days, now) for key, days in effects.items()}
        return model

    def accounted_until(self, key: int, day: int) -> float:
        """Return the time, in days, up to which a context's bases already allow for the conditions on `day`.

        Only later trials need a day effect. The result is -inf if the bases do not cover that day.
        """
        context = self.contexts[key]
        if day in context.local.record.vouched:
            return day + 1
        return float(context.local.until) if day in context.accounted_days else -torch.inf

    @torch.inference_mode()
    def expectation(self, key: int, before: Cohort) -> Expectation:
        """Return the prediction for one person in context `key`, from their earlier records `before`."""
        context, variance, prior = self.contexts[key], self.shared.variance, self.slices.prior
        no_effect = prior.new_zeros(len(variance.trial))
        if not (own := self._outings(before)[0]):
            return Expectation(prior.new_zeros(len(prior)), no_effect, torch.nan, torch.nan, torch.nan)
        seen = posterior.observations(self.shared, before, 0, own)
        fitted = posterior.mixture(seen, prior)[0]
        if any(outing.key == key for outing in own):
            effect, uncertainty = fitted.in_context(key, context.loadings)
            # The person's unshrunk mean is used. Otherwise the day effect would hold the shrinkage, and over
            # a run of bad days it would pull their skill further toward the cohort's mean each day.
            unshrunk = fitted.own_mean(key) - context.loadings @ fitted.mean
            effect = unshrunk.where(unshrunk.isfinite(), effect)
            return Expectation(fitted.mean, effect, seen[-1].day, float(uncertainty), 0)
        uncertainty = context.loadings[0] @ fitted.covariance @ context.loadings[0] + variance.context[0, 0]
        shared = context.local.uncertainty[1] * variance.person[0, 0]
        return Expectation(fitted.mean, no_effect, seen[-1].day, float(uncertainty), float(shared))

    @torch.inference_mode()
    def day_effect(
        self, key: int, before: Sequence[Expectation], today: Cohort, newcomers: Tensor
    ) -> DayEffect | None:
        """Estimate one day's effect in a context, or return None if conditions were ordinary.

        The effect is the common departure of `today`'s trials from the predictions `before`, of which there
        is one for each period. `newcomers` [U] marks the people who had no trial before that day.
        """
        context, variance, trials = self.contexts[key], self.shared.variance, today.contexts[key]
        day, spread = int(trials.days[0]), float(variance.person[0, 0]) ** 0.5
        features, _, trajectories = context.residuals(trials)
        latents, effects = torch.stack([e.latent for e in before]), torch.stack([e.effect for e in before])
        known_at, uncertainty, shared = latents.new_tensor([(e.day, e.variance, e.shared) for e in before]).T
        owner, noise = trials.period, float(variance.trial[0, 0])
        missed = (
            features - torch.stack([context.loadings @ latent for latent in latents])[owner] - effects[owner]
        )
        drift = 2 * (1 - correlation(trials.days - known_at[owner])) * spread**2
        poor = features[:, 0] < -2 * (spread**2 + noise) ** 0.5
        order = trials.days.argsort(stable=True)
        departures = Departures(
            time=trials.days[order].numpy(),
            person=owner[order].numpy(),
            condition=np.array(context.unknown_values(trials.conditions[order], today.design)),
            performance=missed[:, 0].where(trials.days > known_at[owner], torch.nan)[order].numpy(),
            uncertainty=(uncertainty[owner] + drift)[order].numpy(),
            shared=shared[owner][order].numpy(),
            newcomer=newcomers[owner][order].numpy(),
            doubtful=(poor & newcomers[owner])[order].numpy(),
            noise=noise,
            spread=spread,
        )
        earlier = self.timelines[key].lasting if key in self.timelines else {}
        lasting = {column: shift for column, (_, shift) in earlier.items() if column in departures.condition}
        scale, metrics = self.shared.features.spread, self.shared.features.metrics
        estimates = estimate_day(departures, {c: float(s.values[-1] / scale[0]) for c, s in lasting.items()})
        if not estimates and not lasting:
            return None
        expected = torch.stack([context.blend(*pair) for pair in zip(latents, effects, strict=True)])
        on_metrics = torch.zeros_like(trials.metrics)
        on_metrics[:, metrics] = (missed * scale)[:, : len(metrics)]
        values = torch.cat([(trajectories - expected[owner]).flatten(1), on_metrics], dim=1)[order].float()
        day_effect = day_effect_from(estimates, values, lasting, day)
        return replace(day_effect, values=context.smoothed(day_effect.values))

    def under(self, key: int, habits: State, conditions: Tensor, design: Design) -> tuple[State, Tensor]:
        """Return a person's `habits` with the effect of the declared `conditions` [J] added to them.

        The second result is a mask [J] of the declared conditions whose effect the model does not know.
        """
        context, features = self.contexts[key], self.shared.features
        effects = context.local.record.effects
        unknown = (conditions.nan_to_num() != 0) & context.unknown
        amounts = effects.design(conditions[None], torch.tensor([torch.nan]))[0]
        values, added = amounts.float() @ effects.values, amounts**2 @ effects.variance
        (column,) = context.unknown_values(conditions[None], design)
        if key in self.timelines and column in self.timelines[key].lasting:
            # The effect measured for this value includes those of values declared with it, such as tyres.
            _, shift = self.timelines[key].lasting[column]
            values, added, unknown = (
                values + shift.values,
                added + shift.variance,
                unknown & design.first_values.isnan(),
            )
        elif not amounts.any():
            return habits, unknown
        along, metrics = values.tensor_split([-len(features.transform)])
        metrics = metrics[features.metrics] / features.spread[: len(features.metrics)]
        shifted = {
            "trajectory": habits.get("trajectory", 0) + along.view_as(context.bases.expert),
            "metrics": habits.get("metrics", 0) + metrics,
            "added": added,
        }
        return habits | shifted, unknown

    @torch.inference_mode()
    def step(self, cohort: Cohort) -> list[tuple[Tensor, Tensor]]:
        """Return the change in one person's latent vector from the cohort's first period to its second.

        The list holds one pair from `Posterior.step`: the change, and its covariance if nothing truly
        changed. If outings were discounted for probable bad conditions, a second pair counts them in full.
        """
        earlier, later = self._outings(cohort)
        first = posterior.observations(self.shared, cohort, 0, earlier)
        second = posterior.observations(self.shared, cohort, 1, later)
        return posterior.steps(first, second, self.slices.prior)

    def effective_trials(self, key: int, days: Tensor, conditions: Tensor, design: Design) -> float:
        """Return the effective sample size of one person's trials in a context, counted in ordinary trials.

        A trial counts for less under unusual conditions, or if the context's difficulty is poorly known.
        """
        effects = self.contexts[key].local.record.effects
        added = effects.design(conditions, days) ** 2 @ effects.variance
        added += torch.tensor([s.variance if s else 0.0 for s in self._shifts(key, days, conditions, design)])
        weights = weights_for(added, torch.zeros(len(days), dtype=torch.long))
        return float(weights.sum() / self.contexts[key].local.uncertainty[0].clamp_min(1))

    def performances(self, cohort: Cohort) -> dict[int, Tensor]:
        """Return, by context, each trial's standardised performance, net of difficulty and conditions."""
        return {key: self.contexts[key].residuals(trials)[0][:, 0] for key, trials in cohort.contexts.items()}

    def participants(self, key: int) -> int:
        """Return how many people a context's bases were learned from."""
        return int(self.contexts[key].local.people)

    def contexts_are_alike(self) -> bool:
        """Return whether performance varies less between contexts than between people, and is not a time.

        People can then be compared across contexts that share no participant.
        """
        differences = self.shared.transfer.difficulty.variance[0]
        return not self.shared.timed and bool(differences < self.shared.variance.person[0, 0])


def train(cohort: Cohort, seed: int, device: str, progress: Callable[[float], None]) -> Trained:
    """Train the default recipe on a cohort, and return the model with its tensors on the CPU."""
    # `torch.device` intercepts every operation, which takes a third of a small cohort's training time, so it
    # is not used on the CPU.
    with nullcontext() if device == "cpu" else torch.device(device), torch.inference_mode():
        cohort = cohort.to(device)
        model = Sail(*estimate(cohort, seed, progress)).with_learning(cohort)
    return Sail.load(model.state())


SAIL = Recipe(train, Sail.load, min_participants=1)
