"""The paper as written, and the two ablations of its section 5."""

from collections.abc import Callable
from functools import partial

import torch

from models.cohort import Cohort
from models.paper.bases import Bases
from models.paper.frozen import Frozen
from models.paper.networks import Blend, Decoder, Direct
from models.paper.readout import read_cohort, read_space
from models.paper.training import SLICE_WIDTH, learn
from models.recipe import Recipe

SWAP_SHARE = 0.4


def _recipe(architecture: type[Decoder], swap_share: float) -> Recipe:
    def train(cohort: Cohort, seed: int, device: str, progress: Callable[[float], None]) -> Frozen:
        bases = {key: Bases.of(trials) for key, trials in cohort.contexts.items()}
        channels = len(next(iter(bases.values())).scale)
        # Every random number is drawn on the CPU, whatever the device, and the caller's are left alone.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            decoder = architecture(channels, len(cohort.shows) * SLICE_WIDTH, len(cohort.shows)).to(device)
            z = learn(decoder, cohort, bases, swap_share, device, progress).cpu().double()
        decoder.cpu().requires_grad_(False)
        readout = read_cohort(z, cohort, decoder, bases)
        return Frozen(decoder, bases, read_space(z, cohort), readout).calibrated(cohort)

    return Recipe(train, partial(Frozen.load, architecture), augments=True)


PAPER = _recipe(Blend, SWAP_SHARE)
WITHOUT_SWAPS = _recipe(Blend, swap_share=0)
WITHOUT_BASES = _recipe(Direct, swap_share=0)
