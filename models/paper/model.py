"""A trained model of the paper's recipe, frozen: it fits people, predicts trials and answers what-ifs.

Section 3.1 fits z to trajectories alone, which is done here by Gauss-Newton. A slice explains only part of
its subskill, and plain squared error barely sees pace, so the latent vector is extended to [z, u, p]. The
networks read only z, and the drills and the performance measure then update all three:

    level_k     = probe_k(z) + u_k                 drill = loading * level_k + noise
    performance = probe(z) + p + noise

The variances of u and p are what the probes miss when the training people are fitted as newcomers are.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import pad

from models.cohort import NOTHING, Cohort, Ridge, Trials, composites, period_means, spread, standard_metrics
from models.paper.network import (
    SLICE_WIDTH,
    WINDOWS,
    BasisTrajectories,
    BlendDecoder,
    Decode,
    Decoder,
    DirectDecoder,
    learn,
)
from models.recipe import Belief, ExpectedTrial, Recipe, Space, State, pack, unpack

MAX_ITERATIONS = 8
SETTLED = 0.05
"""A step that lowers twice the negative log posterior by less than this ends the search."""
NUDGE = 0.01
"""For the Jacobian: L + 1 decodings in one batch cost far less than automatic differentiation does.
It magnifies rounding a hundredfold, and each step passes that on, so everything here is float64."""
STEP_SIZES = torch.tensor([0, 0.1, 0.25, 0.5, 1], dtype=torch.float64)


@dataclass(frozen=True)
class TrajectoryEvidence:
    """One period's trials in one context."""

    decode: Decode
    mean: Tensor  # [T * D], of the trials' deviations
    weights: Tensor  # [T * D], their number over the noise variance; 0 where nothing was seen

    def residuals(self, z: Tensor) -> Tensor:
        """[B, L] -> [B, T * D], in standard deviations of the noise."""
        return (self.decode(z).flatten(1) - self.mean) * self.weights.sqrt()


def gauss_newton(
    observations: list[TrajectoryEvidence], centre: Tensor, prior: Tensor
) -> tuple[Tensor, Tensor]:
    """The most probable z [L] with the cohort as prior, and its covariance from the Hessian there."""
    if not observations:
        return centre, prior
    precision = prior.inverse()
    nudges = NUDGE * torch.cat([torch.zeros_like(centre)[None], torch.eye(len(centre))])

    def residuals(z: Tensor) -> Tensor:
        return torch.cat([observation.residuals(z) for observation in observations], 1)

    z = centre
    for _ in range(MAX_ITERATIONS):
        nudged = residuals(z + nudges)
        jacobian = (nudged[1:] - nudged[0]) / NUDGE
        hessian = jacobian @ jacobian.T + precision
        step = -torch.linalg.solve(hessian, jacobian @ nudged[0] + precision @ (z - centre))
        tried = z + STEP_SIZES[:, None] * step
        costs = residuals(tried).square().sum(1) + ((tried - centre) @ precision * (tried - centre)).sum(1)
        z = tried[costs.argmin()]
        if costs[0] - costs.min() < SETTLED:
            break
    return z, hessian.inverse()


DRILL_RELIABILITY, DRILL_BIAS = 0.75, 0.25
"""The share of a drill's variance that is skill, and the share of the rest that repeating does not remove."""
VALIDITY = 0.9
"""The most that a slice is taken to show of its metrics' variance, and that they show of the subskill's."""
MIN_SHOWN = 0.2
OVERFITTING = 10
"""The networks explain less of newcomers than of their own cohort: half as much, were it this small."""
MIN_DRILLED, PLAUSIBLE = 4, 7.0
PRIOR_TRIAL_NOISE, PRIOR_REPEATS = 0.3, 4


@dataclass(frozen=True)
class Supplement:
    drill_loadings: Tensor  # [M, L], of standardised results. 0 for a metric that is no drill
    trial_noise: Tensor  # [], the variance of one trial's standardised performance


def updated(
    mean: Tensor, covariance: Tensor, rows: Tensor, values: Tensor, noise: Tensor
) -> tuple[Tensor, Tensor]:
    """Return a person's posterior after seeing `values` [V] of `rows` [V, L]. NaN was not seen."""
    seen = values.isfinite() & rows.any(1)
    rows, cross = rows[seen], rows[seen] @ covariance
    gain = torch.linalg.solve(cross @ rows.T + noise[seen].diag(), cross).T
    return mean + gain @ (values[seen] - rows @ mean), covariance - gain @ cross


def drill_noise(counts: Tensor) -> Tensor:
    return (1 - DRILL_RELIABILITY) * (DRILL_BIAS + (1 - DRILL_BIAS) / counts)


def supplemented(
    space: Space, probes: Tensor, cohort: Cohort, fitted: Tensor, performances: tuple[Tensor, Tensor]
) -> tuple[Space, Tensor, Supplement]:
    """Return the space and the metrics' probes [L, M] for [z, u, p], and how evidence bears on them.

    `fitted` [U, L] are the cohort's embeddings from trajectories alone, and NaN for those not fitted.
    `performances` are every trial's standardised performance and its period.
    """
    subskills, extra = len(space.levels), len(space.levels) + 1
    targets = composites(standard_metrics(cohort, cohort), cohort.shows)
    in_trials = torch.cat([trials.metrics for trials in cohort.contexts.values()]).isfinite().any(0)
    drilled = (cohort.drills.isfinite().sum(0) >= MIN_DRILLED) & spread(cohort.drills).isfinite()
    only_drills = ~(cohort.shows & in_trials).any(1)

    levels = (fitted @ space.levels.T).where(targets.isfinite(), torch.nan)
    targets = targets.where(levels.isfinite(), torch.nan)
    agreement = ((levels - levels.nanmean(0)) * (targets - targets.nanmean(0))).nanmean(0)
    explained = (agreement / spread(levels) / spread(targets)).nan_to_num().clamp_min(0) ** 2
    shown = (explained / torch.where(only_drills, DRILL_RELIABILITY, 1)).clamp(MIN_SHOWN, VALIDITY)
    people = len(cohort.person.unique()) - cohort.design.synthetic
    shown = VALIDITY * shown * people / (people + OVERFITTING)
    variance = spread(levels).nan_to_num(1) ** 2 / shown

    values, period = performances
    means, counts = period_means(values, period, cohort.periods)
    squares, repeats = (values - means[period]).square().nansum(), (counts - 1).clamp_min(0).sum()
    noise = (squares + PRIOR_REPEATS * PRIOR_TRIAL_NOISE) / (repeats + PRIOR_REPEATS)
    missed = (means - fitted @ probes[:, -1]).square().nanmean().nan_to_num(1)

    own = torch.eye(subskills, extra, dtype=torch.float64)
    all_levels = torch.cat([space.levels, own], dim=1)
    tests = cohort.shows & drilled
    reach = PLAUSIBLE * spread(cohort.drills).where(tests.any(0), torch.nan)
    space = replace(
        space,
        prior=torch.block_diag(space.prior, (variance * (1 - shown)).diag(), missed.clamp_min(0.01)),
        embedding=pad(space.embedding, (0, extra)),
        levels=all_levels,
        steps=pad(space.steps, (0, extra)),
        drill_range=torch.stack([cohort.drills.nanmean(0) - reach, cohort.drills.nanmean(0) + reach]),
    )
    probes = pad(probes, (0, 0, 0, extra))
    probes[-1, -1] = 1
    return space, probes, Supplement(tests.T * (DRILL_RELIABILITY / variance).sqrt() @ all_levels, noise)


DECODER = "decoder."
MAX_REFITTED = 100


@dataclass(frozen=True)
class Readout:
    """What the paper leaves out and a service needs, measured on the cohort after training."""

    centre: Tensor  # [L], the mean embedding, from which latent vectors are measured
    noise: Tensor  # [], the variance of a residual, allowing for its correlation along a trial
    metrics: Tensor  # [L, M], a linear probe for the standard metrics
    performance_noise: Tensor  # [], of one trial about that probe, in the context's standard deviations
    periods: Tensor  # [], how many the probe rests on
    drill_mean: Tensor  # [M]
    drill_spread: Tensor  # [M]


class PaperModel:
    def __init__(
        self,
        decoder: Decoder,
        bases: dict[int, BasisTrajectories],
        space: Space,
        readout: Readout,
        supplement: Supplement | None = None,
    ) -> None:
        """Models of releases 0.1.0 and 0.2.0 have no `supplement`."""
        self.decoder = decoder.requires_grad_(False).double()
        self.bases = {key: own.double() for key, own in bases.items()}
        self.space, self.readout, self.supplement = space, readout, supplement
        self.width = len(readout.centre)  # of z, with which the latent vector begins

    def has_context(self, key: int) -> bool:
        return key in self.bases

    def fit(self, cohort: Cohort, with_habits: bool = False) -> Belief:
        observations: list[list[TrajectoryEvidence]] = [[] for _ in range(cohort.periods)]
        for key in sorted(cohort.contexts.keys() & self.bases.keys()):
            bases, trials = self.bases[key], cohort.contexts[key]
            decode = self.decoder(bases.view)
            owners, period = trials.period.unique(return_inverse=True)
            deviations = bases.frame.deviations(trials.trajectories).flatten(1)
            for owner, mean, count in zip(
                owners, *period_means(deviations, period, len(owners)), strict=True
            ):
                observations[owner].append(
                    TrajectoryEvidence(decode, mean.nan_to_num(), count / self.readout.noise)
                )
        prior = self.space.prior[: self.width, : self.width]
        fits = [gauss_newton(own, self.readout.centre, prior) for own in observations]
        z, covariance = (torch.stack(part) for part in zip(*fits, strict=True))
        has_trials = torch.tensor([bool(own) for own in observations])
        misfit = torch.tensor(list(map(_misfit, observations, z)), dtype=torch.float64)
        belief = Belief(z - self.readout.centre, covariance, has_trials[:, None] & self.space.visible, misfit)
        return self._with_results(belief, cohort, self.supplement) if self.supplement else belief

    def _with_results(self, belief: Belief, cohort: Cohort, supplement: Supplement) -> Belief:
        """Return the belief about [z, u, p], given also each person's drill results and performance."""
        readout, rest = self.readout, self.space.prior[self.width :, self.width :]
        values, period = self._performances(cohort)
        counts = period_means(values, period, cohort.periods)[1]
        usual = torch.stack(
            [
                values[period == own].nanquantile(0.5) if count else count * torch.nan
                for own, count in enumerate(counts)
            ]
        )
        rows = torch.cat([supplement.drill_loadings, readout.metrics[:, -1:].T])
        seen = torch.cat([(cohort.drills - readout.drill_mean) / readout.drill_spread, usual[:, None]], dim=1)
        noise = torch.cat([drill_noise(cohort.drill_counts), supplement.trial_noise / counts[:, None]], dim=1)
        fits = [
            updated(torch.cat([z, 0 * rest[0]]), torch.block_diag(covariance, rest), rows, *evidence)
            for z, covariance, *evidence in zip(belief.mean, belief.covariance, seen, noise, strict=True)
        ]
        mean, covariance = (torch.stack(part) for part in zip(*fits, strict=True))
        drilled = (cohort.drill_counts > 0) & supplement.drill_loadings.any(1)
        return Belief(
            mean, covariance, belief.observed | (drilled[:, None] & cohort.shows).any(2), belief.misfit
        )

    def _performances(self, cohort: Cohort) -> tuple[Tensor, Tensor]:
        """Return every trial's performance, in standard deviations of its context, and its period."""
        values, periods = [NOTHING], [NOTHING.long()]
        for key in sorted(cohort.contexts.keys() & self.bases.keys()):
            trials, bases = cohort.contexts[key], self.bases[key]
            values.append((trials.metrics[:, -1] - bases.metric_mean[-1]) / bases.metric_spread[-1])
            periods.append(trials.period)
        return torch.cat(values), torch.cat(periods)

    def calibrated(self, cohort: Cohort) -> "PaperModel":
        """Return this model with a supplement, from how it does on its own cohort's trajectories."""
        step = -(-cohort.periods // MAX_REFITTED)
        sample = {
            key: Trials(trials.trajectories[rows], trials.metrics[rows], trials.period[rows])
            for key, trials in cohort.contexts.items()
            if (rows := trials.period % step == 0).any()
        }
        belief = self.fit(replace(cohort, contexts=sample))
        fitted = belief.mean.where(belief.mean.any(1, keepdim=True), torch.nan)
        space, probes, supplement = supplemented(
            self.space, self.readout.metrics, cohort, fitted, self._performances(cohort)
        )
        return PaperModel(self.decoder, self.bases, space, replace(self.readout, metrics=probes), supplement)

    def predict(
        self, key: int, latent: Tensor, covariance: Tensor, habits: State, reach: float
    ) -> ExpectedTrial:
        bases, readout = self.bases[key], self.readout
        deviations = self.decoder(bases.view)((latent[: self.width] + readout.centre)[None])[0]
        in_trials = bases.metric_mean.isfinite()
        spread = self._metric_spread(key)
        metrics = bases.metric_mean.where(in_trials, readout.drill_mean) + spread * (latent @ readout.metrics)
        probe = readout.metrics[:, -1]
        noise = self.supplement.trial_noise if self.supplement else readout.performance_noise**2
        deviation = spread[-1] * (probe @ covariance @ probe + noise).sqrt()
        performance_range = metrics[-1] + reach * deviation * torch.tensor([-1, 1])
        return ExpectedTrial(bases.frame.trajectories(deviations), metrics, performance_range)

    def gain(self, key: int, latent: Tensor, moved: Tensor) -> tuple[float, float]:
        """The paper gives a gain no interval. Its error here is that of a regression on the cohort."""
        prior, step = self.space.prior, moved - latent
        distance = (step @ torch.linalg.solve(prior, step)).sqrt()
        error = self.readout.performance_noise / self.readout.periods.sqrt()
        deviation = distance * error * self.bases[key].metric_spread[-1].nan_to_num()
        return float(self._metric_spread(key)[-1] * (step @ self.readout.metrics[:, -1])), float(deviation)

    def change(
        self, key: int, now: ExpectedTrial, latent: Tensor, moved: Tensor, habits: State
    ) -> tuple[ExpectedTrial, float]:
        outcome = self.predict(key, moved, torch.zeros_like(self.space.prior), habits, 0)
        return outcome, self.gain(key, latent, moved)[1]

    def _metric_spread(self, key: int) -> Tensor:
        bases = self.bases[key]
        return bases.metric_spread.where(bases.metric_mean.isfinite(), self.readout.drill_spread).nan_to_num()

    def swap(self, latent: Tensor, donor: Tensor, subskill: int) -> Tensor:
        return donor.where(self.space.embedding[subskill].any(0) | (self.space.levels[subskill] != 0), latent)

    def direction(self, experts: Tensor, novices: Tensor) -> Tensor:
        """The way in which performance rises. The paper takes the line between the references."""
        return self.readout.metrics[:, -1] if self.supplement else experts - novices

    def bases_for(self, key: int, cohort: Cohort) -> State:
        return pack(BasisTrajectories.of(cohort.contexts[key]), f"bases.{key}")

    def state(self) -> State:
        state = self.decoder.state_dict(prefix=DECODER)
        state |= pack(self.space, "space") | pack(self.readout, "readout")
        state |= pack(self.supplement, "supplement") if self.supplement else {}
        for key, bases in self.bases.items():
            state |= pack(bases, f"bases.{key}")
        return state

    @classmethod
    def load(cls, architecture: type[Decoder], state: State) -> "PaperModel":
        keys = sorted({int(name.split(".")[1]) for name in state if name.startswith("bases.")})
        bases = {key: unpack(BasisTrajectories, f"bases.{key}", state) for key in keys}
        if "space.traced" in state:  # format 1's name
            state = state | {"space.visible": state["space.traced"]}
        space, readout = unpack(Space, "space", state), unpack(Readout, "readout", state)
        # Release 0.1.0 had one alpha for the whole embedding, which is this decoder with a single slice.
        slices = len(readout.centre) // state[DECODER + "code.0.weight"].shape[1]
        decoder = architecture(len(bases[keys[0]].scale), len(readout.centre), slices)
        decoder.load_state_dict({name: state[DECODER + name] for name in decoder.state_dict()})
        supplement = unpack(Supplement, "supplement", state) if "supplement.trial_noise" in state else None
        return cls(decoder, bases, space, readout, supplement)


def _misfit(observations: list[TrajectoryEvidence], z: Tensor) -> float:
    """The mean squared residual, counting each element that was seen once."""
    squares = [(o.residuals(z[None])[0].square() / o.weights)[o.weights > 0] for o in observations]
    return float(torch.cat(squares).mean().nan_to_num()) if squares else 0.0


PRIOR_SHRINKAGE = 0.05
"""A small cohort spans fewer directions than z has, and a prior must allow them all."""
LEAST_VARIANCE = 1e-8


def read_space(z: Tensor, cohort: Cohort) -> Space:
    """A subskill's level is the linear probe from its slice to its metrics."""
    subskills, identity = len(cohort.shows), torch.eye(z.shape[1], dtype=z.dtype)
    covariance = z.T.cov(correction=0)
    prior = covariance + (PRIOR_SHRINKAGE * covariance.diag().mean() + LEAST_VARIANCE) * identity
    slices = identity.unflatten(0, (subskills, SLICE_WIDTH))
    targets = composites(standard_metrics(cohort, cohort), cohort.shows)
    probes = [Ridge.fit(z @ own.T, targets[:, [k]]).weights[:, 0] @ own for k, own in enumerate(slices)]
    levels = torch.stack(probes)
    measured = levels.any(1)
    levels = levels.where(measured[:, None], slices[:, 0])  # Never shown, but it must have a scale.
    levels = (levels / spread(z @ levels.T)[:, None]).nan_to_num()
    # Within its slice, a step goes the way in which the cohort's slices differ as the level rises.
    ways = (levels @ prior) * slices.sum(1)
    steps = (ways / (ways * levels).sum(1, keepdim=True)).nan_to_num()
    # The paper takes every subskill that has a metric to show in trajectories.
    no_drills = torch.full((2, cohort.shows.shape[1]), torch.nan, dtype=z.dtype)
    return Space(prior, slices, levels, steps, measured, measured.clone(), no_drills)


def read_cohort(z: Tensor, cohort: Cohort, decoder: Decoder, bases: dict[int, BasisTrajectories]) -> Readout:
    probe = Ridge.fit_each(z, standard_metrics(cohort, cohort))
    noises, misses = [], []
    for key, trials in cohort.contexts.items():
        own = bases[key]
        residuals = own.frame.deviations(trials.trajectories) - decoder(own.view)(z.float())[trials.period]
        # Errors within a stretch go together, so its sum says more of the noise than its elements do.
        stretches = residuals.tensor_split(WINDOWS, 1)
        noises += [(part.nansum(1).square() / part.isfinite().sum(1)).flatten() for part in stretches]
        performance = (trials.metrics[:, -1] - own.metric_mean[-1]) / own.metric_spread[-1]
        misses.append(performance - probe(z)[trials.period, -1])
    return Readout(
        centre=z.mean(0),
        noise=torch.cat(noises).nanmean().nan_to_num() + LEAST_VARIANCE,
        metrics=probe.weights,
        performance_noise=torch.cat(misses).square().nanmean().sqrt().nan_to_num(),
        periods=z.new_tensor(cohort.periods),
        drill_mean=cohort.drills.nanmean(0),
        drill_spread=spread(cohort.drills),
    )


SWAP_SHARE = 0.4


def _recipe(architecture: type[Decoder], swap_share: float) -> Recipe:
    def train(cohort: Cohort, seed: int, device: str, progress: Callable[[float], None]) -> PaperModel:
        bases = {key: BasisTrajectories.of(trials) for key, trials in cohort.contexts.items()}
        channels = len(next(iter(bases.values())).scale)
        # Every random number is drawn on the CPU, whatever the device, and the caller's are left alone.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            decoder = architecture(channels, len(cohort.shows) * SLICE_WIDTH, len(cohort.shows)).to(device)
            z = learn(decoder, cohort, bases, swap_share, device, progress).cpu().double()
        decoder.cpu().requires_grad_(False)
        readout = read_cohort(z, cohort, decoder, bases)
        return PaperModel(decoder, bases, read_space(z, cohort), readout).calibrated(cohort)

    return Recipe(train, partial(PaperModel.load, architecture), augments=True)


PAPER = _recipe(BlendDecoder, SWAP_SHARE)
WITHOUT_SWAPS = _recipe(BlendDecoder, swap_share=0)
WITHOUT_BASES = _recipe(DirectDecoder, swap_share=0)
