"""What changed training's trials besides skill: declared conditions, and spells that slowed everybody.

Training takes these effects out first, and stores them with each context. `day_effects` finds the spells.
"""

from collections import defaultdict
from dataclasses import dataclass, fields, replace
from itertools import groupby
from math import nan

import numpy as np
import torch
from torch import Tensor

from models.cohort import Design, Trials
from models.sail.day_effects import BASELINE_TRIALS, NO_CONDITION, QUORUM, Departures, final_spells
from models.sail.statistics import MAD, TINY, average, group_means

PAST = 16
"""Trials of a person that a day is compared with."""
MAX_MOMENTS = 200
"""A crowded day is divided into about this many moments, which bounds the search for its spells."""
BETWEEN_PEOPLE = 4.0
"""People differ about this many times as much as one person's trials, in variance."""


@dataclass(frozen=True)
class Effects:
    """The effects of conditions and adverse spells, with one row for each."""

    column: Tensor  # [E], of `Trials.conditions`, or -1 for a spell
    centre: Tensor  # [E], the value at which a condition has no effect
    scale: Tensor  # [E]
    implied: Tensor  # [E, J], what a trial that leaves it out has of it, given its weather
    start: Tensor  # [E], the day of the first trial that it was learned from
    end: Tensor  # [E]
    variance: Tensor  # [E], that it adds to a person's mean trial, in units of one trial's
    values: Tensor  # [E, T * D + M], on the trajectory and then on the transformed metrics

    def __len__(self) -> int:
        return len(self.column)

    def __getitem__(self, rows: Tensor) -> "Effects":
        return Effects(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __add__(self, other: "Effects") -> "Effects":
        return Effects(*(torch.cat([getattr(self, f.name), getattr(other, f.name)]) for f in fields(self)))

    def design(self, conditions: Tensor, days: Tensor) -> Tensor:
        """Return the design matrix [N, E]: how much of each effect each trial has."""
        declared = torch.nn.functional.pad(conditions, (0, 1))[:, self.column]
        declared = ((declared - self.centre) / self.scale).clamp(-5, 5)
        declared = declared.where(~declared.isnan(), conditions.nan_to_num() @ self.implied.T)
        during = (self.start <= days[:, None]) & (days[:, None] <= self.end)
        return torch.where(self.column < 0, during.double(), declared)

    def among_people(self, noise: float) -> "Effects":
        """Return the effects with variance added for how they differ between people, by about a tenth.

        The added variance is at most that of one trial, `noise`.
        """
        interaction = (self.values[:, -1].double() / 10) ** 2 / noise
        return replace(self, variance=self.variance + interaction.nan_to_num().clamp_max(1))


def usual_values(conditions: Tensor, first: Tensor) -> Tensor:
    """Return [J] the values assumed for an undeclared condition: the commonest, or else the first listed."""
    undeclared = conditions.isnan().double().mean(0) > 1 / 5
    return torch.where(undeclared, first == 1, conditions.nan_to_num().mean(0) > 1 / 2) & ~first.isnan()


def candidates(conditions: Tensor, days: Tensor, design: Design, usual: Tensor, skipped: Tensor) -> Effects:
    """Return a row, with no effect yet, for each column that varies here and is not `skipped`."""
    numeric = design.first_values.isnan()
    centre = conditions.nanmedian(0).values.where(numeric, 0)
    spread = (conditions - centre).square().nanmean(0).sqrt()
    (column,) = ((spread > 0) & ~skipped).nonzero(as_tuple=True)
    start = days[:, None].where((conditions - centre).nan_to_num() != 0, torch.inf).amin(0)[column]
    centre, scale = centre[column], spread.where(numeric, 1)[column]
    # Someone in the rain who names no tyre is on what the others in the rain are on.
    amounts, weather = (conditions[:, column] - centre).T / scale[:, None], conditions.nan_to_num()
    implied = amounts.nan_to_num() @ weather / ((~amounts.isnan()).double() @ weather)
    implied = implied.nan_to_num().where(design.main & ~usual, 0)
    return Effects(column, centre, scale, implied, start, start, 0 * start, torch.zeros(len(column), 0))


def contrasts(design: Tensor, person: Tensor) -> Tensor:
    """Return [N, E] generalised least squares weights, which favour comparisons within a person."""
    _, row, counts = person.unique(return_inverse=True, return_counts=True)
    means, _ = group_means(design, row, len(counts), torch.ones(len(row)))
    share = 1 / (1 + BETWEEN_PEOPLE * counts.double())
    weights: Tensor = design - means[row] + (share[:, None] * (means - average(means, share * counts)))[row]
    return weights


def identified(gram: Tensor) -> Tensor:
    """Return [E] which effects have as much evidence as one person with a trial either way gives."""
    return gram.diagonal() >= 1 / 2


def with_day_effects(conditions: Effects, values: Tensor, trials: Trials, person: Tensor) -> Effects:
    """Return the `conditions`, and then a row for each adverse spell among one context's training trials.

    There is no model yet, so what is expected of a person is the median of their earlier trials here. The
    last column of `values` [N, X] is performance, and the effects are taken from them in place.
    """
    design = conditions.design(trials.conditions, trials.days).float()
    values.addmm_(design, conditions.values, alpha=-1)
    declared, performance = design @ conditions.values[:, -1], values[:, -1]
    order = [row for row in trials.days.argsort(stable=True).tolist() if performance[row].isfinite()]
    when, who = trials.days.tolist(), person.tolist()
    noise = max(_noise(performance.tolist(), who, order), TINY)
    spread, found = (BETWEEN_PEOPLE * noise) ** 0.5, conditions.among_people(noise)
    pasts = defaultdict[int, list[int]](list)
    for _, group in groupby(order, key=lambda row: when[row] // 1):
        rows = list(group)
        newcomers = {who[row] for row in rows if not pasts[who[row]]}
        baselines = {one: pasts[one][-PAST:] for one in {who[row] for row in rows}}
        for row in rows:
            pasts[who[row]].append(row)
        baselines |= {one: pasts[one][:BASELINE_TRIALS] for one in newcomers}
        if len(baselines) < QUORUM:
            continue
        usual = {one: float(performance[own].quantile(0.5)) for one, own in baselines.items()}
        expected = [nan if row in baselines[who[row]] else usual[who[row]] for row in rows]
        time = trials.days[rows].cpu().numpy()
        moments = time[:: len(rows) // MAX_MOMENTS + 1]
        departures = Departures(
            time=moments[np.searchsorted(moments, time, side="right") - 1],
            person=person[rows].cpu().numpy(),
            # A large declared effect came from these same trials, so a spell may lie on either side of it.
            condition=np.full(len(rows), 0 if declared[rows].median() < -spread else NO_CONDITION),
            performance=performance[rows].double().cpu().numpy() - expected,
            uncertainty=np.array([noise / len(baselines[who[row]]) for row in rows]),
            shared=np.zeros(len(rows)),
            newcomer=np.array([who[row] in newcomers for row in rows]),
            doubtful=np.zeros(len(rows), bool),
            noise=noise,
            spread=spread,
        )
        spells = []
        for pool, covered in final_spells(departures):
            evidence = [rows[index] for index in pool.rows]
            means = {one: values[baselines[one]].nanmean(0) for one in {who[row] for row in evidence}}
            missed = values[evidence] - torch.stack([means[who[row]] for row in evidence])
            effect = average(missed, missed.new_tensor(pool.weights)).nan_to_num()
            spells.append(([rows[index] for index in covered], pool.added, effect))
        for covered, added, effect in spells:
            values[covered] -= effect
            centre, scale, start, end, variance = trials.days.new_tensor(
                [[0, 1, when[covered[0]], when[covered[-1]], added]]
            ).T
            column, implied = person.new_tensor([-1]), torch.zeros_like(trials.conditions[:1])
            found += Effects(column, centre, scale, implied, start, end, variance, effect[None])
    return found


def _noise(performance: list[float], who: list[int], order: list[int]) -> float:
    """Estimate one trial's variance from each person's successive trials, which mostly share conditions."""
    last: dict[int, float] = {}
    steps = []
    for row in order:
        steps.append(abs(performance[row] - last.get(who[row], torch.nan)))
        last[who[row]] = performance[row]
    sizes = torch.tensor(steps, dtype=torch.float64)
    return float(((MAD * sizes.nanmedian()) ** 2).maximum(sizes.nanmean() ** 2 / 4).nan_to_num() / 2)
