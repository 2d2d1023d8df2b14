"""The default recipe's generative model, frozen: it fits people, predicts trials and answers what-ifs.

For participant i in context c at time t, with a latent vector x = [z, u, h] (`likelihood`):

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

OBSERVED = 0.4
"""Trials show a subskill once they remove this share of the variance that the other subskills leave."""
STRONG = 1.645
"""The slice at a score of 100, which a what-if reaches with no weak place left."""
BEYOND_COHORT = 5.0
"""Standard deviations above the cohort at which better conditions are a likelier cause than skill."""
FAULT = 8.0
"""The misfit that a feature in the wrong unit adds."""


@dataclass(frozen=True)
class Expectation:
    """What is expected of one person in one context. The numbers are NaN if they have no earlier trial."""

    latent: Tensor  # [L]
    effect: Tensor  # [F], their own habit in this context
    day: float  # of the latest trial or result that this rests on
    variance: float  # of their expected performance
    shared: float  # the variance of an error that is common to all who are new to the context


class Sail:
    def __init__(self, shared: Shared, contexts: Mapping[int, Local]) -> None:
        self.shared, self.slices = shared, shared.slices
        self.contexts = {key: ContextModel(shared, local) for key, local in contexts.items()}
        self.subskills = len(shared.slices.visible)
        self.timelines: Mapping[int, Timeline] = {}

    @staticmethod
    def load(state: State) -> "Sail":
        keys = sorted({int(name.split(".")[1]) for name in state if name.startswith("context.")})
        # Release 0.2.0 had no such terms.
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
            belief.misfit[period] = fitted.misfit + FAULT * faults
            if other:
                belief.alternatives[period] = other.mean, other.covariance
            if with_habits:
                keys = sorted({outing.key for outing in own})
                belief.habits[period] = {key: self._habits(key, own, fitted) for key in keys}
        return belief

    def _covariance(self, fitted: Posterior, own: list[OutingEvidence]) -> Tensor:
        """Return the posterior covariance, with performance as uncertain as the person's rank is.

        Where everyone was ranked in one context, what suits a person there is part of their performance and
        no error in it. Where only drills link clubs, the standing of the person's club is in doubt too.
        """
        covariance, habit = fitted.covariance.clone(), 2 * self.subskills  # performance is the first habit
        if not own:
            return covariance
        level = self.slices.features[0]
        for key in {outing.key for outing in own if self.contexts[outing.key].local.sole}:
            effect, variance = fitted.in_context(key, self.contexts[key].loadings)
            here = variance + effect[0] ** 2  # the estimate leaves out their effect there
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
        """Return this model with how people learn estimated from the cohort. It is training's last step."""
        people = defaultdict[int, list[ContextTrials]](list)
        for person, own in zip(cohort.person.tolist(), self._visits(cohort), strict=True):
            people[person] += own
        everyone = [posterior.series(self.shared, self.contexts, own)[0] for own in people.values() if own]
        learning = Learning.estimate(everyone)
        # What people gained within a period was taken for noise between their trials, and now is not.
        share, trial = learning.unexplained_share(everyone), self.shared.variance.trial
        variance = replace(
            self.shared.variance, trial=trial - (1 - share) * trial[0].outer(trial[0]) / trial[0, 0]
        )
        if share < 0.9:
            learning = Learning.estimate([replace(series, noise=share * series.noise) for series in everyone])
        shared = replace(self.shared, variance=variance, learning=learning)
        return Sail(shared, {key: context.local for key, context in self.contexts.items()})

    def _shifts(self, key: int, days: Tensor, conditions: Tensor, design: Design) -> list[TrialShift | None]:
        """Return each trial's day effect."""
        if key not in self.timelines:
            return [None] * len(days)
        unknown = self.contexts[key].unknown_values(conditions, design)
        return list(map(self.timelines[key].shift, days.tolist(), unknown))

    def _observed(self, covariance: Tensor, own: list[OutingEvidence], drilled: Tensor) -> Tensor:
        """Return [K] which subskills the person's own trials, or their results for `drilled` [M], show."""
        observed = (self._own_parts @ covariance * self._own_parts).sum(1) < 1 - OBSERVED
        observed &= self.slices.visible
        for outing in (outing for outing in own if self.contexts[outing.key].offset_is_identified):
            observed |= (self.slices.shown_by & (outing.observation.counts > 0)).any(1)
        return observed | (self._tests & drilled).any(1)

    @cached_property
    def _own_parts(self) -> Tensor:
        """[K, L] Each slice's residual on the other visible slices, scaled to unit variance."""
        visible, z = self.slices.visible.double(), self.slices.parts[0]
        precision = torch.linalg.inv(
            z @ self.slices.prior @ z.T * visible.outer(visible) + (1 - visible).diag()
        )
        parts: Tensor = precision / precision.diagonal().sqrt()[:, None] @ z
        return parts

    @cached_property
    def _tests(self) -> Tensor:
        """[K, M] The results that observe each subskill."""
        return self.shared.shows & self.shared.drills.loadings.any(1)

    def _habits(self, key: int, own: list[OutingEvidence], fitted: Posterior) -> State:
        """Return the person's random effects in one context."""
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
        """Return the metrics [S, M] in their units, as trials here give them or else as drills do."""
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
        """Return the outcome `now` with other slices, and the standard deviation of the gain.

        A step closes the same share of the gap to the expert at every place, so the weakest place gains most.
        """
        steps = (moved - latent)[: self.subskills]
        rises = self._tapered(latent, moved)[:, None] / (2 * REACH)
        if "deviations" in habits:
            gaps = (STRONG - latent[: self.subskills]).clamp(STRONG / 4, STRONG)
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
        """Return [K] each step in steps of an average person, because the weak have more to gain."""
        before, after = latent[: self.subskills], moved[: self.subskills]
        return (after - before) * (-self.shared.taper * ((before + after) / 2).clamp(-3, 3)).exp()

    def gain(self, key: int, latent: Tensor, moved: Tensor) -> tuple[float, float]:
        context, steps = self.contexts[key], self._tapered(latent, moved) * self.slices.visible
        gain, variance = float(context.local.worth[0] @ steps), float(steps @ context.gain_covariance @ steps)
        return context.unit * gain, context.unit * variance**0.5

    def direction(self, experts: Tensor, novices: Tensor) -> Tensor:
        """Return the direction in which performance rises.

        The paper uses the line between the references, but that also holds their personal habits.
        """
        return self.slices.features[0]

    def bases_for(self, key: int, cohort: Cohort) -> State:
        elsewhere = self.fit(cohort.within(self.contexts.keys()))
        return pack(build_added(self.shared, self.contexts, key, cohort, elsewhere), f"context.{key}")

    # What follows is beyond the paper, and only this recipe has it.

    def with_day_effects(self, effects: Mapping[int, Mapping[int, DayEffect]], now: float) -> "Sail":
        """Return this model with these day effects, by context and day, as they were known at `now`."""
        model = copy(self)
        model.timelines = {key: Timeline(days, now) for key, days in effects.items()}
        return model

    def accounted_until(self, key: int, day: int) -> float:
        """Return the time up to which the conditions of that day are already part of the context's bases."""
        context = self.contexts[key]
        if day in context.local.record.vouched:
            return day + 1
        return float(context.local.until) if day in context.accounted_days else -torch.inf

    @torch.inference_mode()
    def expectation(self, key: int, before: Cohort) -> Expectation:
        """Return what one person's trials `before` a day lead the model to expect of them in a context."""
        context, variance, prior = self.contexts[key], self.shared.variance, self.slices.prior
        no_effect = prior.new_zeros(len(variance.trial))
        if not (own := self._outings(before)[0]):
            return Expectation(prior.new_zeros(len(prior)), no_effect, torch.nan, torch.nan, torch.nan)
        seen = posterior.observations(self.shared, before, 0, own)
        fitted = posterior.mixture(seen, prior)[0]
        if any(outing.key == key for outing in own):
            effect, uncertainty = fitted.in_context(key, context.loadings)
            # A shrunk expectation would be shrunk again tomorrow, so a run of bad days would erode skill.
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
        """Estimate the effect on `today`'s trials from what was expected of the same periods `before`.

        The `newcomers` [U] had no trial before that day. The result is None for an ordinary day.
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
        """Return `habits` with the effect of these conditions [J], and the columns [J] of unknown effect."""
        context, features = self.contexts[key], self.shared.features
        effects = context.local.record.effects
        unknown = (conditions.nan_to_num() != 0) & context.unknown
        amounts = effects.design(conditions[None], torch.tensor([torch.nan]))[0]
        values, added = amounts.float() @ effects.values, amounts**2 @ effects.variance
        (column,) = context.unknown_values(conditions[None], design)
        if key in self.timelines and column in self.timelines[key].lasting:
            # What was measured under that value includes whatever else was declared with it, such as tyres.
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
        """Return the change [L] from the first period to the second, and its covariance if there was none.

        If some of it is put down to conditions that nobody witnessed, the change with it comes second.
        """
        earlier, later = self._outings(cohort)
        first = posterior.observations(self.shared, cohort, 0, earlier)
        second = posterior.observations(self.shared, cohort, 1, later)
        # A context's first day sets its difficulty. If that day was bad, later trials beat the whole cohort.
        level = later[-1].observation.residual[0] / self.shared.variance.person[0, 0].sqrt() if later else 0
        suspect = [
            index
            for index, part in enumerate(first if level > BEYOND_COHORT else ())
            if part.source == later[-1].key and part.day // 1 == self.contexts[later[-1].key].first_day
        ]
        return posterior.steps(first, second, self.slices.prior, suspect)

    def effective_trials(self, key: int, days: Tensor, conditions: Tensor, design: Design) -> float:
        """Return how many trials under usual conditions say as much as these do."""
        effects = self.contexts[key].local.record.effects
        added = effects.design(conditions, days) ** 2 @ effects.variance
        added += torch.tensor([s.variance if s else 0.0 for s in self._shifts(key, days, conditions, design)])
        weights = weights_for(added, torch.zeros(len(days), dtype=torch.long))
        return float(weights.sum() / self.contexts[key].local.uncertainty[0].clamp_min(1))

    def performances(self, cohort: Cohort) -> dict[int, Tensor]:
        """Return each trial's performance net of its context and conditions, on one scale, by context."""
        return {key: self.contexts[key].residuals(trials)[0][:, 0] for key, trials in cohort.contexts.items()}

    def participants(self, key: int) -> int:
        """Return how many people a context's bases were learned from."""
        return int(self.contexts[key].local.people)

    def contexts_are_alike(self) -> bool:
        """Return whether contexts differ less than people do, so that none needs linking to the others."""
        differences = self.shared.transfer.difficulty.variance[0]
        return not self.shared.timed and bool(differences < self.shared.variance.person[0, 0])


def train(cohort: Cohort, seed: int, device: str, progress: Callable[[float], None]) -> Trained:
    # A default device is a hook on every operation, which takes a third of a small cohort's time.
    with nullcontext() if device == "cpu" else torch.device(device), torch.inference_mode():
        cohort = cohort.to(device)
        model = Sail(*estimate(cohort, seed, progress)).with_learning(cohort)
    return Sail.load(model.state())


SAIL = Recipe(train, Sail.load, min_participants=1)
