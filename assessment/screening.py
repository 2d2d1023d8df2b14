"""Finds trials that cannot be right, such as those in another unit. One of them would spoil a whole model."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch

from assessment.arrays import Columns
from assessment.records import Person, TrialRecord

MIN_TRIALS = 4
APART, SIZE = 6.0, 0.8
"""A faulty trial is APART times as far from the median as three in four are. A novice can be that among
experts, so it must also be off by SIZE of the quantity itself, as one in a wrong unit is."""
MEDIAN_OF = 200


def sound(columns: Columns, people: Sequence[Person]) -> list[Person]:
    """The same people, without their faulty trials."""
    by_context = defaultdict(list)
    for person in people:
        for trial in person.trials:
            by_context[trial.context].append(trial)
    faulty = {id(trial) for trials in by_context.values() for trial in _faulty(columns, trials)}
    return [Person(p.name, [t for t in p.trials if id(t) not in faulty], p.drills) for p in people]


def _faulty(columns: Columns, trials: list[TrialRecord]) -> list[TrialRecord]:
    if len(trials) < MIN_TRIALS:
        return []
    trajectories = torch.from_numpy(columns.trajectories([trial.aligned for trial in trials]))
    performance = torch.tensor([trial.metrics.get(columns.metrics[-1], np.nan) for trial in trials])
    far = _far(trajectories) | _far(performance[:, None, None])
    return [trial for trial, bad in zip(trials, far.tolist(), strict=True) if bad]


def _far(values: torch.Tensor) -> torch.Tensor:
    """[N, T, D] -> [N]"""
    middle = values[:: len(values) // MEDIAN_OF + 1].nanmedian(0).values
    distance = (values - middle).square_().nanmean(1).sqrt()
    usual = distance.nanquantile(0.75, dim=0, interpolation="lower")
    size = middle.square().nanmean(0).sqrt()
    # A quantity that is mostly about 0 has no size to be off by.
    return ((distance > APART * usual) & (distance > SIZE * size) & (size > APART / 2 * usual)).any(1)
