"""The trained model, frozen. It reads beside the paper's section 3.

trial = blend(expert, novices; alpha) + habits + conditions + session + noise        equation 1, in `Bases`
alpha = alpha(slice) + the person's deviation at that place
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from models.cohort import Cohort
from models.recipe import Belief, Outcome, Space, State
from models.sail import evidence, extension
from models.sail.bases import REACH, alpha
from models.sail.parts import Context, Local, Shared, weights_for
from models.sail.posterior import Posterior, correlation
from models.state import pack, unpack

OBSERVED = 0.4
"""Trials show a subskill once they remove this share of the variance that the other subskills leave."""
STRONG = 1.645
"""The slice at a score of 100, which a what-if reaches with no weak place left."""
FAULT = 8.0
"""The misfit that a feature in the wrong unit adds."""


class Sail:
    def __init__(self, shared: Shared, contexts: Mapping[int, Local]) -> None:
        self.shared, self.slices = shared, shared.slices
        self.contexts = {key: Context(shared, local) for key, local in contexts.items()}
        self.subskills = len(shared.slices.visible)

    @staticmethod
    def load(state: State) -> "Sail":
        keys = sorted({int(name.split(".")[1]) for name in state if name.startswith("context.")})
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
    def fit(self, cohort: Cohort) -> Belief:
        """Section 3.1: minimises the reconstruction loss, with the drills' and the prior's."""
        fits = [self._fit(cohort, period, own) for period, own in enumerate(self._outings(cohort))]
        means, covariances, observed, misfits, rivals = zip(*fits, strict=True)
        mean, covariance, seen = map(torch.stack, (means, covariances, observed))
        rival = {period: other for period, other in enumerate(rivals) if other}
        return Belief(mean, covariance, seen, torch.tensor(misfits, dtype=torch.float64), rival)

    def _outings(self, cohort: Cohort) -> list[list[evidence.Outing]]:
        return evidence.outings(self.shared, self.contexts, cohort)

    def _fit(
        self, cohort: Cohort, period: int, own: list[evidence.Outing]
    ) -> tuple[Tensor, Tensor, Tensor, float, tuple[Tensor, Tensor] | None]:
        prior = self.slices.prior
        if not (seen := evidence.observations(self.shared, cohort, period, own)):
            return torch.zeros_like(prior[0]), prior, torch.zeros_like(self.slices.visible), 0.0, None
        account = evidence.account(seen, prior)
        covariance = account.posterior.covariance
        observed = (self._own_parts @ covariance * self._own_parts).sum(1) < 1 - OBSERVED
        observed &= self.slices.visible
        for outing in (outing for outing in own if self.contexts[outing.key].comparable):
            observed |= (self.slices.shown_by & (outing.observation.counts > 0)).any(1)
        if len(seen) > len(own):
            observed |= (self._tests & (cohort.drill_counts[period] > 0)).any(1)
        misfit = account.posterior.misfit + FAULT * sum(outing.faults for outing in own) / max(len(own), 1)
        rival = (account.rival.mean, account.rival.covariance) if account.rival else None
        return account.posterior.mean, covariance, observed, misfit, rival

    @cached_property
    def _own_parts(self) -> Tensor:
        """[K, L] Each slice less what the other visible ones foretell of it, with unit variance."""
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

    def habits(self, person: Cohort, belief: Belief) -> dict[int, State]:
        (own,) = self._outings(person)
        if not own:
            return {}
        account = evidence.account(evidence.observations(self.shared, person, 0, own), self.slices.prior)
        keys = {outing.key for outing in own}
        return {
            key: self._habits(key, own, account, belief.mean[0]) for key in person.contexts if key in keys
        }

    def _habits(
        self, key: int, own: list[evidence.Outing], account: evidence.Account, latent: Tensor
    ) -> State:
        """The person's random effects in one context."""
        context, variance, seen = self.contexts[key], self.shared.variance, account.posterior.observations
        here = [outing for outing in own if outing.key == key]
        here = [o for o in here if all(o.observation is not seen[bad] for bad in account.discounted)] or here
        effect, spread = account.posterior.in_context(key, context.loadings)
        trials, weights = evidence.weighted_trials(here, float(variance.person[0, 0] / variance.trial[0, 0]))
        fresh = correlation(torch.tensor(seen[-1].day - here[-1].observation.day))
        start = self._blend(key, latent, effect)
        typical = start + fresh * context.bases.shrunk(trials - start, weights)
        habits = {
            "trajectory": (typical - self._blend(key, latent)).nan_to_num().float(),
            "metrics": effect[: len(context.local.offsets)],
            "variance": spread[None],
        }
        if self.shared.timed:
            plain = self._blend(key, latent, -self.slices.parts[2] @ latent)
            lost = fresh * context.bases.time_lost(trials[..., -1:] - plain[:, -1:], weights)
            habits["deviations"] = context.bases.deviations(typical - plain, lost).float()
        return habits

    def _blend(self, key: int, latent: Tensor, effect: Tensor | float = 0.0) -> Tensor:
        _, shown, habits = self.slices.parts
        amounts = self.shared.on_channels @ (habits @ latent + effect)
        return self.contexts[key].bases.blend(alpha(shown @ latent)[:, None], amounts)

    def predict(self, key: int, latent: Tensor, covariance: Tensor, habits: State, reach: float) -> Outcome:
        context, variance = self.contexts[key], self.shared.variance
        if "variance" in habits:
            spread = habits["variance"][0]
        else:
            spread = context.loadings[0] @ covariance @ context.loadings[0] + variance.context[0, 0]
            spread = spread + context.local.uncertainty[1] * variance.person[0, 0]
        reach *= float(spread + variance.trial[0, 0] * (1 + habits.get("added", 0))) ** 0.5
        metrics = self._metrics(key, latent, habits, torch.tensor([[0], [-reach], [reach]]))
        return Outcome(self._blend(key, latent) + habits.get("trajectory", 0), metrics[0], metrics[1:, -1])

    def _metrics(self, key: int, latent: Tensor, habits: State, shifts: Tensor) -> Tensor:
        """[S, M] In their own units: as trials here would give them, or else as drills would."""
        context, drills, features = self.contexts[key], self.shared.drills, self.shared.features
        offsets = context.local.offsets
        values = offsets + context.loadings[: len(offsets)] @ latent + habits.get("metrics", 0) + shifts
        metrics = features.in_units(values)
        metrics = metrics.where(~metrics.isnan(), drills.centre + drills.spread * (drills.loadings @ latent))
        return metrics.where(~self.shared.twin, metrics[:, -1:])

    def swap(self, latent: Tensor, donor: Tensor, subskill: int) -> Tensor:
        """Section 3.3."""
        return latent.where(torch.arange(len(latent)) != subskill, donor)

    def change(
        self, key: int, now: Outcome, latent: Tensor, moved: Tensor, habits: State
    ) -> tuple[Outcome, float]:
        """The blend again, with other slices. A step closes the same share of the gap to the expert at every
        place, so the person's weakest place gains most."""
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
        return Outcome(
            trajectory, metrics.where(~self.shared.twin, metrics[-1]), now.performance_range + gain
        ), deviation

    def _tapered(self, latent: Tensor, moved: Tensor) -> Tensor:
        """[K] What each step is worth, in steps of someone average: the weak have more to gain."""
        before, after = latent[: self.subskills], moved[: self.subskills]
        return (after - before) * (-self.shared.taper * ((before + after) / 2).clamp(-3, 3)).exp()

    def gain(self, key: int, latent: Tensor, moved: Tensor) -> tuple[float, float]:
        context, steps = self.contexts[key], self._tapered(latent, moved) * self.slices.visible
        gain, variance = float(context.local.worth[0] @ steps), float(steps @ context.worth_error @ steps)
        return context.unit * gain, context.unit * variance**0.5

    def direction(self, experts: Tensor, novices: Tensor) -> Tensor:
        """The way in which performance rises. The line between the references also holds their quirks."""
        return self.slices.features[0]

    def bases_for(self, key: int, cohort: Cohort) -> State:
        elsewhere = self.fit(cohort.within(self.contexts.keys() - {key}))
        return pack(extension.build(self.shared, self.contexts, key, cohort, elsewhere), f"context.{key}")

    # What follows is beyond the paper: `models.recipe.Situated`.

    def revised(self, key: int, cohort: Cohort, since: float) -> State:
        expected = {}
        earlier = cohort.within(self.contexts.keys() - {key})
        if earlier.contexts:
            belief = self.fit(earlier)
            for period in (
                torch.cat([trials.period for trials in earlier.contexts.values()]).unique().tolist()
            ):
                usual = self.predict(key, belief.mean[period], belief.covariance[period], {}, 0)
                metrics = self.shared.features.transform(usual.metrics)
                expected[period] = torch.cat([usual.trajectory.flatten(), metrics]).float()
        return pack(
            extension.revise(self.contexts[key], cohort, key, since, expected), f"context.{key}.record"
        )

    def under(self, key: int, habits: State, conditions: Tensor) -> tuple[State, Tensor]:
        effects, features = self.contexts[key].local.record.effects, self.shared.features
        unknown = (conditions.nan_to_num() != 0) & self.contexts[key].unknown
        design = effects.design(conditions[None], torch.tensor([torch.nan]))[0]
        if not design.any():
            return habits, unknown
        shift, metrics = (design.float() @ effects.values).tensor_split([-len(features.transform)])
        metrics = metrics[features.metrics] / features.spread[: len(features.metrics)]
        shifted = {
            "trajectory": habits.get("trajectory", 0) + shift.view_as(self.contexts[key].bases.expert),
            "metrics": habits.get("metrics", 0) + metrics,
            "added": design**2 @ effects.variance,
        }
        return habits | shifted, unknown

    @torch.inference_mode()
    def step(self, cohort: Cohort) -> list[tuple[Tensor, Tensor]]:
        first, second = (
            evidence.observations(self.shared, cohort, period, own)
            for period, own in enumerate(self._outings(cohort))
        )
        both, prior = first + second, self.slices.prior
        # A first outing has no past to have fallen from, so only what it declares can discount it.
        bad = [
            index
            for index, chance in Posterior(both, prior).adverse().items()
            if chance > evidence.PROBABLE and (index >= len(first) or both[index].adverse > 1 / 2)
        ]
        # Other weather suits other people, as another context does.
        both = [replace(part, source=(part.source, part.weather)) for part in both]
        return [Posterior(both, prior, each).step(len(first)) for each in ([bad, []] if bad else [[]])]

    def worth(self, key: int, days: Tensor, conditions: Tensor) -> float:
        effects = self.contexts[key].local.record.effects
        added = effects.design(conditions, days) ** 2 @ effects.variance
        weights = weights_for(added, torch.zeros(len(days), dtype=torch.long))
        return float(weights.sum() / self.contexts[key].local.uncertainty[0].clamp_min(1))

    def performances(self, cohort: Cohort) -> dict[int, Tensor]:
        return {key: self.contexts[key].residuals(trials)[0][:, 0] for key, trials in cohort.contexts.items()}

    def visitors(self, key: int) -> int:
        return int(self.contexts[key].local.people)

    def alike(self) -> bool:
        differences = self.shared.transfer.difficulty.variance[0]
        return not self.shared.timed and bool(differences < self.shared.variance.person[0, 0])
