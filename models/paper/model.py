"""The `paper` recipe: it trains the paper's network, and wraps it in a frozen model that answers requests.

`network.py` holds what the paper specifies. This module adds what a service needs and the paper leaves out:
scores, intervals and the use of drills. As in section 3.1, a person's embedding z is fitted to their
trajectories alone. A slice of z explains only part of its subskill, and squared error on trajectories barely
sees pace, so the latent vector is extended to [z, u, p], where u and p are what z misses:

    level_k     = probe_k(z) + u_k                 drill = loading * level_k + noise
    performance = probe(z) + p + noise

The network reads only z. Drill results and the performance measure then update all three parts. The network
overfits its own cohort, so the variances of u and p are estimated by cross-validation.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import pad

from models.cohort import (
    NOTHING,
    Cohort,
    Ridge,
    Trials,
    composites,
    period_means,
    spread,
    standard_metrics,
    standardised,
)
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
"""Gauss-Newton stops once a step lowers twice the negative log posterior by less than this."""
NUDGE = 0.01
"""The step of the finite differences that give the Jacobian, which is much faster here than autograd.

They magnify rounding errors a hundredfold, so the fit runs in float64.
"""
STEP_SIZES = torch.tensor([0, 0.1, 0.25, 0.5, 1], dtype=torch.float64)


@dataclass(frozen=True)
class TrajectoryEvidence:
    """The mean of one period's trials in one context, to which its embedding is fitted."""

    decode: Decode
    mean: Tensor  # [T * D], of the trials' deviations
    weights: Tensor  # [T * D], the number of trials over the noise variance; 0 where values are missing
    scatter: Tensor  # [T * D], the trials' variance about their mean, which adds to the misfit

    def residuals(self, z: Tensor) -> Tensor:
        """Return the residuals [B, T * D] of embeddings [B, L], in standard deviations of the noise."""
        return (self.decode(z).flatten(1) - self.mean) * self.weights.sqrt()


def gauss_newton(
    observations: list[TrajectoryEvidence], centre: Tensor, prior: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the most probable embedding [L] under the cohort's prior, and its Laplace covariance."""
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


def updated(
    mean: Tensor, covariance: Tensor, rows: Tensor, values: Tensor, noise: Tensor
) -> tuple[Tensor, Tensor]:
    """Return a Gaussian's mean and covariance after observing `values` [V] of the linear `rows` [V, L].

    Each value has its own `noise` variance, and one that is NaN is skipped.
    """
    seen = values.isfinite() & rows.any(1)
    rows, cross = rows[seen], rows[seen] @ covariance
    gain = torch.linalg.solve(cross @ rows.T + noise[seen].diag(), cross).T
    return mean + gain @ (values[seen] - rows @ mean), covariance - gain @ cross


DECODER = "decoder."
DRILL_BIAS = 0.25
"""The share of a drill's error variance that is the person's own bias, which repeating it does not remove."""


@dataclass(frozen=True)
class Readout:
    """The training cohort's statistics that convert an embedding to metrics and set the noise levels."""

    centre: Tensor  # [L], the mean embedding, from which latent vectors are measured
    noise: Tensor  # [], the variance of a residual, allowing for its correlation along a trial
    metrics: Tensor  # [L, M], a linear probe for the standard metrics
    performance_noise: Tensor  # [], of one trial about that probe, in the context's standard deviations
    periods: Tensor  # [], the number of periods that the probe was fitted to
    drill_mean: Tensor  # [M]
    drill_spread: Tensor  # [M]


@dataclass(frozen=True)
class Supplement:
    """How drill results and the performance measure update a latent vector after z has been fitted."""

    drill_loadings: Tensor  # [M, L], of standardised results. 0 for a metric that is no drill
    drill_reliability: Tensor  # [M], the share of each drill's variance that is skill
    trial_noise: Tensor  # [], the variance of one trial's standardised performance


class PaperModel:
    """A frozen network of the paper's recipe, which fits people, predicts trials and answers what-ifs.

    It implements `models.recipe.Extensible`. Without a `supplement`, as stored by releases 0.1.0 and 0.2.0,
    its latent vector is z alone and it ignores drills and the performance measure.
    """

    def __init__(
        self,
        decoder: Decoder,
        bases: dict[int, BasisTrajectories],
        space: Space,
        readout: Readout,
        supplement: Supplement | None = None,
    ) -> None:
        self.decoder = decoder.requires_grad_(False).double()
        self.bases = {key: own.double() for key, own in bases.items()}
        self.space, self.readout, self.supplement = space, readout, supplement
        self.width = len(readout.centre)  # the length of z, which is the first part of the latent vector

    def has_context(self, key: int) -> bool:
        return key in self.bases

    def fit(self, cohort: Cohort, with_habits: bool = False) -> Belief:
        observations: list[list[TrajectoryEvidence]] = [[] for _ in range(cohort.periods)]
        for key in sorted(cohort.contexts.keys() & self.bases.keys()):
            bases, trials = self.bases[key], cohort.contexts[key]
            decode = self.decoder(bases.view)
            owners, period = trials.period.unique(return_inverse=True)
            deviations = bases.frame.deviations(trials.trajectories).flatten(1)
            means, counts = period_means(deviations, period, len(owners))
            # Adding the trials' scatter makes the misfit independent of their number. Models of earlier
            # releases, which have no supplement, were calibrated without it.
            scatter = period_means((deviations - means[period]).square(), period, len(owners))[0]
            scatter = scatter.nan_to_num() * bool(self.supplement)
            for owner, *evidence in zip(
                owners, means.nan_to_num(), counts / self.readout.noise, scatter, strict=True
            ):
                observations[owner].append(TrajectoryEvidence(decode, *evidence))
        prior = self.space.prior[: self.width, : self.width]
        fits = [gauss_newton(own, self.readout.centre, prior) for own in observations]
        z, covariance = (torch.stack(part) for part in zip(*fits, strict=True))
        has_trials = torch.tensor([bool(own) for own in observations])
        misfit = torch.tensor(list(map(_misfit, observations, z)), dtype=torch.float64)
        belief = Belief(z - self.readout.centre, covariance, has_trials[:, None] & self.space.visible, misfit)
        return self._with_results(belief, cohort, self.supplement) if self.supplement else belief

    def _with_results(self, belief: Belief, cohort: Cohort, supplement: Supplement) -> Belief:
        """Extend a posterior over z to the full latent vector [z, u, p], and update it with further evidence.

        The evidence is each period's drill results and its median performance.
        """
        readout, rest = self.readout, self.space.prior[self.width :, self.width :]
        values, period = self.performances(cohort)
        counts = period_means(values, period, cohort.periods)[1]
        usual = torch.stack(
            [
                values[period == own].nanquantile(0.5) if count else count * torch.nan
                for own, count in enumerate(counts)
            ]
        )
        rows = torch.cat([supplement.drill_loadings, readout.metrics[:, -1:].T])
        seen = torch.cat([(cohort.drills - readout.drill_mean) / readout.drill_spread, usual[:, None]], dim=1)
        remaining = DRILL_BIAS + (1 - DRILL_BIAS) / cohort.drill_counts  # of the error, after averaging
        drill_noise = (1 - supplement.drill_reliability) * remaining
        noise = torch.cat([drill_noise, supplement.trial_noise / counts[:, None]], dim=1)
        fits = [
            updated(torch.cat([z, 0 * rest[0]]), torch.block_diag(covariance, rest), rows, *evidence)
            for z, covariance, *evidence in zip(belief.mean, belief.covariance, seen, noise, strict=True)
        ]
        mean, covariance = (torch.stack(part) for part in zip(*fits, strict=True))
        drilled = (cohort.drill_counts > 0) & supplement.drill_loadings.any(1)
        return Belief(
            mean, covariance, belief.observed | (drilled[:, None] & cohort.shows).any(2), belief.misfit
        )

    def performances(self, cohort: Cohort) -> tuple[Tensor, Tensor]:
        """Return every trial's performance, in standard deviations of its context, and its period."""
        values, periods = [NOTHING], [NOTHING.long()]
        for key in sorted(cohort.contexts.keys() & self.bases.keys()):
            trials, bases = cohort.contexts[key], self.bases[key]
            values.append((trials.metrics[:, -1] - bases.metric_mean[-1]) / bases.metric_spread[-1])
            periods.append(trials.period)
        return torch.cat(values), torch.cat(periods)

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
        """Return the gain in performance from `latent` to `moved`, and its standard deviation.

        The paper gives a gain no interval, so this is the standard error of the performance probe's
        regression.
        """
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
        """Return the direction of the percentile, which is that in which predicted performance rises.

        A model without a supplement uses the line from the novices to the experts, as the paper does.
        """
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
    """Return the mean squared residual of a fit, over the elements that the person's trials recorded."""
    squares = [
        (o.residuals(z[None])[0].square() / o.weights + o.scatter)[o.weights > 0] for o in observations
    ]
    return float(torch.cat(squares).mean().nan_to_num()) if squares else 0.0


PRIOR_SHRINKAGE = 0.05
"""The share of z's mean variance that is added to the prior's diagonal, as a small cohort does not span z."""
LEAST_VARIANCE = 1e-8


def read_space(z: Tensor, cohort: Cohort) -> Space:
    """Return the prior, the subskills' levels and the what-if steps, from the cohort's embeddings `z`.

    A subskill's level is the ridge regression of its metrics on its own slice, scaled to a variance of 1.
    """
    subskills, identity = len(cohort.shows), torch.eye(z.shape[1], dtype=z.dtype)
    covariance = z.T.cov(correction=0)
    prior = covariance + (PRIOR_SHRINKAGE * covariance.diag().mean() + LEAST_VARIANCE) * identity
    slices = identity.unflatten(0, (subskills, SLICE_WIDTH))
    targets = composites(standard_metrics(cohort, cohort), cohort.shows)
    probes = [Ridge.fit(z @ own.T, targets[:, [k]]).weights[:, 0] @ own for k, own in enumerate(slices)]
    levels = torch.stack(probes)
    measured = levels.any(1)
    levels = levels.where(measured[:, None], slices[:, 0])  # An unmeasured subskill still needs a scale.
    levels = (levels / spread(z @ levels.T)[:, None]).nan_to_num()
    # A what-if moves only one slice, along the regression of that slice on its level.
    ways = (levels @ prior) * slices.sum(1)
    steps = (ways / (ways * levels).sum(1, keepdim=True)).nan_to_num()
    # The paper assumes that trajectories show every subskill that has a metric.
    no_drills = torch.full((2, cohort.shows.shape[1]), torch.nan, dtype=z.dtype)
    return Space(prior, slices, levels, steps, measured, measured.clone(), no_drills)


def read_cohort(z: Tensor, cohort: Cohort, decoder: Decoder, bases: dict[int, BasisTrajectories]) -> Readout:
    """Return the `Readout`: regressions from embeddings `z` to metrics, and the training residuals' noise."""
    probe = Ridge.fit_each(z, standard_metrics(cohort, cohort))
    noises, misses = [], []
    for key, trials in cohort.contexts.items():
        own = bases[key]
        residuals = own.frame.deviations(trials.trajectories) - decoder(own.view)(z.float())[trials.period]
        # Neighbouring errors are correlated, so the noise is estimated from their sums over stretches.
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


def train_network(
    architecture: type[Decoder],
    swap_share: float,
    seed: int,
    device: str,
    cohort: Cohort,
    progress: Callable[[float], None],
) -> PaperModel:
    """Train the network once, and return a model that fits people from their trajectories alone."""
    bases = {key: BasisTrajectories.of(trials) for key, trials in cohort.contexts.items()}
    channels = len(next(iter(bases.values())).scale)
    # Random numbers are drawn on the CPU whatever the device, without disturbing the caller's generator.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        decoder = architecture(channels, len(cohort.shows) * SLICE_WIDTH, len(cohort.shows)).to(device)
        z = learn(decoder, cohort, bases, swap_share, device, progress).cpu().double()
    decoder.cpu().requires_grad_(False)
    readout = read_cohort(z, cohort, decoder, bases)
    return PaperModel(decoder, bases, read_space(z, cohort), readout)


def _subset(cohort: Cohort, chosen: Tensor) -> Cohort:
    """Return the trials and mean drill results of the `chosen` [U] periods, as a cohort of their own."""
    numbers = chosen.cumsum(0) - 1
    contexts = {
        key: Trials(trials.trajectories[rows], trials.metrics[rows], numbers[trials.period[rows]])
        for key, trials in cohort.contexts.items()
        if (rows := chosen[trials.period]).any()
    }
    return Cohort(
        contexts, cohort.drills[chosen], cohort.drill_counts[chosen], cohort.person[chosen], cohort.shows
    )


def _halves(cohort: Cohort, seed: int) -> tuple[Tensor, Tensor]:
    """Split the periods [U] into two random halves of whole people.

    Synthetic people, who come last, are in neither half: each is a copy of someone who may be in the other.
    """
    people = len(cohort.person.unique())
    real = cohort.person < people - cohort.design.synthetic
    turn = torch.randperm(people - cohort.design.synthetic, generator=torch.Generator().manual_seed(seed))
    first = torch.isin(cohort.person, turn[::2])
    return first, real & ~first


def _validity(model: PaperModel, cohort: Cohort, chosen: Tensor) -> Tensor:
    """Return the correlations [K + 1] between the model's estimates and measured values in `chosen` periods.

    The estimates use trajectories alone. The first K compare each subskill's level with its metrics, and the
    last compares predicted with actual performance.
    """
    metrics = standard_metrics(cohort, cohort)[chosen]
    targets = torch.cat([composites(metrics, cohort.shows), metrics[:, -1:]], 1)
    z = model.fit(_subset(cohort, chosen)).mean
    found = z @ torch.cat([model.space.levels.T, model.readout.metrics[:, -1:]], 1)
    return correlations(found.where(z.any(1, keepdim=True), torch.nan), targets).nan_to_num()


def explained_share(trained_on: Tensor, held_out: Tensor) -> Tensor:
    """Return the share of variance that a network will explain in new people, by the .632+ rule.

    The correlations in the people whom it `trained_on` are too high. Those in `held_out` people are too low,
    as they come from networks that trained on half the cohort. The rule (Efron and Tibshirani 1997) weights
    the second more, the more the network overfits.
    """
    apparent, crossed = (r.clamp_min(0).square() for r in (trained_on, held_out))
    overfitting = (1 - crossed / apparent).nan_to_num().clamp(0, 1)
    return torch.lerp(apparent, crossed, 0.632 / (1 - 0.368 * overfitting))


DRILL_RELIABILITY = 0.75
"""The share of a drill's variance that is taken to be skill, unless the cohort shows that it is less."""
PRIOR_PEOPLE = 8
"""The weight, in people, of DRILL_RELIABILITY as a prior for a drill's reliability."""
VALIDITY = 0.9
"""The assumed share of a subskill's variance that its metrics measure.

It also caps the share of those metrics' variance that a slice is credited with explaining.
"""
MIN_SHOWN = 0.2
"""The least share of its metrics' variance that a slice is credited with, which keeps u's variance finite."""
MIN_DRILLED = 4
PLAUSIBLE = 7.0
"""A drill result further than this many standard deviations from the cohort's mean is set aside."""
PRIOR_TRIAL_NOISE, PRIOR_REPEATS = 0.3, 4
"""The assumed variance of one trial's standardised performance, and how many repeated trials it counts as."""


def correlations(first: Tensor, second: Tensor) -> Tensor:
    """Return the correlation of each column with its counterpart, over the rows that have both, or NaN."""
    both = first.isfinite() & second.isfinite()
    first, second = (part.where(both, torch.nan) for part in (first, second))
    return (standardised(first, first) * standardised(second, second)).nanmean(0)


def _ceiling(cohort: Cohort, members: Tensor) -> Tensor:
    """Return the reliability of the mean of each set of metrics, which limits any correlation with it.

    `members` [sets, M] marks the sets. A set of drills alone is as noisy as a drill. A metric of trials is
    averaged over many trials, so a set that has one counts as exact.
    """
    in_trials = torch.cat([trials.metrics for trials in cohort.contexts.values()]).isfinite().any(0)
    return torch.where((members & in_trials).any(1), 1, DRILL_RELIABILITY)


def _drill_reliability(cohort: Cohort) -> Tensor:
    """Return the share [M] of each drill's variance that is skill.

    It is estimated from the drill's correlation with its subskill's other metrics, and shrunk toward
    DRILL_RELIABILITY if few people have both.
    """
    others = (cohort.shows[:, :, None] & cohort.shows[:, None]).any(0).fill_diagonal_(False)
    criterion = composites(standard_metrics(cohort, cohort), others)
    ceiling = _ceiling(cohort, others).clamp(max=VALIDITY)
    found = correlations(cohort.drills, criterion).clamp_min(0) ** 2 / ceiling
    people = (cohort.weights()[:, None] * (cohort.drills + criterion + found).isfinite()).sum(0)
    pooled = (people * found.nan_to_num() + PRIOR_PEOPLE * DRILL_RELIABILITY) / (people + PRIOR_PEOPLE)
    return pooled.clamp(max=DRILL_RELIABILITY)


def _dispersion(model: PaperModel, cohort: Cohort) -> Tensor:
    """Return the factor, at least 1, by which the fit's noise variance must be inflated to be calibrated.

    The fit assumes independent noise, but a good trial differs from a bad one much as a better person does.
    So each period is fitted from its odd and from its even trials, and the squared difference in levels is
    divided by its predicted variance. The result is the largest such ratio over subskills.
    """
    levels, fits = model.space.levels, []
    for start in (0, 1):
        contexts = {
            key: Trials(trials.trajectories[start::2], trials.metrics[start::2], trials.period[start::2])
            for key, trials in cohort.contexts.items()
            if len(trials.period) > start
        }
        belief = model.fit(replace(cohort, contexts=contexts))
        noise = belief.covariance - belief.covariance @ model.space.prior.inverse() @ belief.covariance
        found = (belief.mean @ levels.T).where(belief.observed, torch.nan)
        fits.append((found, (levels @ noise * levels).sum(2)))
    (odd, odd_noise), (even, even_noise) = fits
    ratios = ((odd - even).square() / (odd_noise + even_noise)).nanmean(0)
    return ratios.nan_to_num(1, posinf=1).max().clamp_min(1)


def supplemented(model: PaperModel, cohort: Cohort, explained: Tensor) -> PaperModel:
    """Return the model with its latent vector extended from z to [z, u, p], so that it can use drills.

    u is the part of each subskill, and p the part of performance, that the embedding z misses. Their
    variances come from `explained` [K + 1]: the share of the variance of each subskill's metrics, and then of
    performance, that z explains in people whom the network did not train on.
    """
    space = model.space
    subskills, extra = len(space.levels), len(space.levels) + 1
    drilled = (cohort.drills.isfinite().sum(0) >= MIN_DRILLED) & spread(cohort.drills).isfinite()

    shown = VALIDITY * (explained[:-1] / _ceiling(cohort, cohort.shows)).clamp(MIN_SHOWN, VALIDITY)
    # A level has variance 1 in z, of which a fit recovers `resolved`. That is taken to be the share `shown`
    # of the subskill's whole variance, and u makes up the rest.
    resolved = 1 - (space.levels @ model.fit(cohort).covariance.mean(0) * space.levels).sum(1)
    variance = (resolved / shown).clamp_min(1 / VALIDITY)

    values, period = model.performances(cohort)
    means, counts = period_means(values, period, cohort.periods)
    squares, repeats = (values - means[period]).square().nansum(), (counts - 1).clamp_min(0).sum()
    noise = (squares + PRIOR_REPEATS * PRIOR_TRIAL_NOISE) / (repeats + PRIOR_REPEATS)
    missed = 1 - explained[-1]

    own = torch.eye(subskills, extra, dtype=torch.float64)
    all_levels = torch.cat([space.levels, own], dim=1)
    tests = cohort.shows & drilled
    reach = PLAUSIBLE * spread(cohort.drills).where(tests.any(0), torch.nan)
    space = replace(
        space,
        prior=torch.block_diag(space.prior, (variance - 1).diag(), missed.clamp_min(0.01)),
        embedding=pad(space.embedding, (0, extra)),
        levels=all_levels,
        steps=pad(space.steps, (0, extra)),
        drill_range=torch.stack([cohort.drills.nanmean(0) - reach, cohort.drills.nanmean(0) + reach]),
    )
    probes = pad(model.readout.metrics, (0, 0, 0, extra))
    probes[-1, -1] = 1
    reliability = _drill_reliability(cohort)
    supplement = Supplement(
        tests.T * (reliability[:, None] / variance).sqrt() @ all_levels,
        reliability,
        noise,
    )
    return PaperModel(model.decoder, model.bases, space, replace(model.readout, metrics=probes), supplement)


SWAP_SHARE = 0.4


def _recipe(architecture: type[Decoder], swap_share: float) -> Recipe:
    """Return a `Recipe` for the paper's network with this decoder and this share of swap steps.

    It trains three times: on each half of the cohort, to calibrate on the other half, and then on everyone.
    """

    def train(cohort: Cohort, seed: int, device: str, progress: Callable[[float], None]) -> PaperModel:
        network = partial(train_network, architecture, swap_share, seed, device)
        first, second = _halves(cohort, seed)
        on_first = network(_subset(cohort, first), lambda done: progress(done / 4))
        on_second = network(_subset(cohort, second), lambda done: progress((1 + done) / 4))
        model = network(cohort, lambda done: progress((1 + done) / 2))
        tests = ((on_first, second), (on_second, first))
        dispersion = torch.stack(
            [_dispersion(half, _subset(cohort, others)) for half, others in tests]
        ).mean()
        model.readout = replace(model.readout, noise=dispersion * model.readout.noise)
        held_out = torch.stack([_validity(half, cohort, others) for half, others in tests]).mean(0)
        trained_on = _validity(model, cohort, first | second)
        return supplemented(model, cohort, explained_share(trained_on, held_out))

    return Recipe(train, partial(PaperModel.load, architecture), augments=True)


PAPER = _recipe(BlendDecoder, SWAP_SHARE)
WITHOUT_SWAPS = _recipe(BlendDecoder, swap_share=0)
WITHOUT_BASES = _recipe(DirectDecoder, swap_share=0)
