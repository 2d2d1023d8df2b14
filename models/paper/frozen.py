"""A trained model of the paper's, answering what every recipe must."""

from dataclasses import dataclass

import torch
from torch import Tensor

from models.cohort import Cohort
from models.paper.bases import Bases
from models.paper.fitting import Observation, gauss_newton
from models.paper.networks import Decoder
from models.recipe import Belief, Outcome, Space, State
from models.state import pack, unpack
from models.summary import period_means

DECODER = "decoder."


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


class Frozen:
    def __init__(self, decoder: Decoder, bases: dict[int, Bases], space: Space, readout: Readout) -> None:
        self.decoder = decoder.requires_grad_(False).double()
        self.bases = {key: own.double() for key, own in bases.items()}
        self.space, self.readout = space, readout

    def has_context(self, key: int) -> bool:
        return key in self.bases

    def fit(self, cohort: Cohort, with_habits: bool = False) -> Belief:
        observations: list[list[Observation]] = [[] for _ in range(cohort.periods)]
        for key in sorted(cohort.contexts.keys() & self.bases.keys()):
            bases, trials = self.bases[key], cohort.contexts[key]
            decode = self.decoder(bases.view)
            owners, period = trials.period.unique(return_inverse=True)
            deviations = bases.frame.deviations(trials.trajectories).flatten(1)
            for owner, mean, count in zip(
                owners, *period_means(deviations, period, len(owners)), strict=True
            ):
                observations[owner].append(Observation(decode, mean.nan_to_num(), count / self.readout.noise))
        fits = [gauss_newton(own, self.readout.centre, self.space.prior) for own in observations]
        z, covariance = (torch.stack(part) for part in zip(*fits, strict=True))
        has_trials = torch.tensor([bool(own) for own in observations])
        misfit = torch.tensor(list(map(_misfit, observations, z)), dtype=torch.float64)
        return Belief(z - self.readout.centre, covariance, has_trials[:, None] & self.space.visible, misfit)

    def predict(self, key: int, latent: Tensor, covariance: Tensor, habits: State, reach: float) -> Outcome:
        bases, readout = self.bases[key], self.readout
        deviations = self.decoder(bases.view)((latent + readout.centre)[None])[0]
        in_trials = bases.metric_mean.isfinite()
        spread = self._metric_spread(key)
        metrics = bases.metric_mean.where(in_trials, readout.drill_mean) + spread * (latent @ readout.metrics)
        probe = readout.metrics[:, -1]
        deviation = spread[-1] * (probe @ covariance @ probe + readout.performance_noise**2).sqrt()
        performance_range = metrics[-1] + reach * deviation * torch.tensor([-1, 1])
        return Outcome(bases.frame.trajectories(deviations), metrics, performance_range)

    def gain(self, key: int, latent: Tensor, moved: Tensor) -> tuple[float, float]:
        """The paper gives a gain no interval. Its error here is that of a regression on the cohort."""
        prior, step = self.space.prior, moved - latent
        distance = (step @ torch.linalg.solve(prior, step)).sqrt()
        error = self.readout.performance_noise / self.readout.periods.sqrt()
        deviation = distance * error * self.bases[key].metric_spread[-1].nan_to_num()
        return float(self._metric_spread(key)[-1] * (step @ self.readout.metrics[:, -1])), float(deviation)

    def change(
        self, key: int, now: Outcome, latent: Tensor, moved: Tensor, habits: State
    ) -> tuple[Outcome, float]:
        outcome = self.predict(key, moved, torch.zeros_like(self.space.prior), habits, 0)
        return outcome, self.gain(key, latent, moved)[1]

    def _metric_spread(self, key: int) -> Tensor:
        bases = self.bases[key]
        return bases.metric_spread.where(bases.metric_mean.isfinite(), self.readout.drill_spread).nan_to_num()

    def swap(self, latent: Tensor, donor: Tensor, subskill: int) -> Tensor:
        return donor.where(self.space.embedding[subskill].any(0), latent)

    def direction(self, experts: Tensor, novices: Tensor) -> Tensor:
        return experts - novices

    def bases_for(self, key: int, cohort: Cohort) -> State:
        return pack(Bases.of(cohort.contexts[key]), f"bases.{key}")

    def state(self) -> State:
        state = self.decoder.state_dict(prefix=DECODER)
        state |= pack(self.space, "space") | pack(self.readout, "readout")
        for key, bases in self.bases.items():
            state |= pack(bases, f"bases.{key}")
        return state

    @classmethod
    def load(cls, architecture: type[Decoder], state: State) -> "Frozen":
        keys = sorted({int(name.split(".")[1]) for name in state if name.startswith("bases.")})
        bases = {key: unpack(Bases, f"bases.{key}", state) for key in keys}
        if "space.traced" in state:  # format 1's name
            state = state | {"space.visible": state["space.traced"]}
        space = unpack(Space, "space", state)
        # Release 0.1.0 had one alpha for the whole embedding, which is this decoder with a single slice.
        slices = len(space.prior) // state[DECODER + "code.0.weight"].shape[1]
        decoder = architecture(len(bases[keys[0]].scale), len(space.prior), slices)
        decoder.load_state_dict({name: state[DECODER + name] for name in decoder.state_dict()})
        return cls(decoder, bases, space, unpack(Readout, "readout", state))


def _misfit(observations: list[Observation], z: Tensor) -> float:
    """The mean squared residual, counting each element that was seen once."""
    squares = [(o.residuals(z[None])[0].square() / o.weights)[o.weights > 0] for o in observations]
    return float(torch.cat(squares).mean().nan_to_num()) if squares else 0.0
