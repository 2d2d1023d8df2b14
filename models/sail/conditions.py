"""What changed training's trials besides skill: declared conditions, and sessions that slowed everybody.

Training takes these effects out first, and stores them with each context. `day_effects` covers later days.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from statistics import median

import torch
from torch import Tensor

from models.cohort import Design, Trials
from models.sail.day_effects import QUORUM
from models.sail.statistics import MAD, TINY, average, group_means

PAST = 16
"""Trials of a person that a session is compared with."""
SIGNIFICANT = 3.0
"""Standard errors by which a session is worse. Half as many do once that day has had a bad one."""
BETWEEN_PEOPLE = 4.0
"""People differ about this many times as much as one person's trials, in variance."""


@dataclass(frozen=True)
class Effects:
    """The effects of conditions and adverse sessions, with one row for each."""

    column: Tensor  # [E], of `Trials.conditions`, or -1 for a session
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


def with_sessions(conditions: Effects, values: Tensor, trials: Trials, person: Tensor) -> Effects:
    """Return the `conditions`, and then the training sessions in which people did worse than before.

    People do not get worse together, though a class does get better together. The last column of `values`
    [N, X] is performance, and the effects are taken from them in place.
    """
    design = conditions.design(trials.conditions, trials.days).float()
    values.addmm_(design, conditions.values, alpha=-1)
    # These same trials taught those conditions, which may hide a bad session.
    undone, order = design @ conditions.values[:, -1], trials.days.argsort(stable=True).tolist()
    when, who = trials.days.tolist(), person.tolist()
    noise = max(_noise(values[:, -1].tolist(), who, order), TINY)
    pasts: dict[int, list[Tensor]] = defaultdict(list)
    found, last_bad = conditions, -torch.inf
    for session in _sessions([row for row in order if values[row, -1].isfinite()], when, who, pasts):
        known = [row for row in session if pasts[who[row]]]
        people = len({who[row] for row in known})
        if people >= QUORUM:
            start, end = when[session[0]], when[session[-1]]
            before = torch.tensor([median(float(v[-1]) for v in pasts[who[row]][-PAST:]) for row in known])
            losses = values[known, -1].double() - before
            middle = float(losses.quantile(0.5))
            scatter = (MAD * float((losses - middle).abs().quantile(0.5))) ** 2
            error = ((scatter * (people - 1) + QUORUM * 2 * noise) / (people - 1 + QUORUM) / people) ** 0.5
            limit = error * SIGNIFICANT / (2 if start - last_bad < 1 / 2 else 1)
            if min(middle, middle + float(undone[known].mean())) < -limit:
                usual = torch.stack([torch.stack(pasts[who[row]][-PAST:]).nanmean(0) for row in known])
                # One person's spin is no part of what everybody met.
                weights = (4 * (scatter + noise) / (losses - middle).square().clamp_min(TINY)).clamp_max(1)
                effect = average(values[known] - usual, weights).nan_to_num()
                values[session] -= effect
                added = max(scatter / noise - 2, 0) + 1 / people / PAST
                zero, one, first, last, variance = torch.tensor(
                    [[0, 1, start, end, added]], dtype=torch.float64
                ).T
                column, implied = torch.tensor([-1]), torch.zeros_like(trials.conditions[:1])
                found += Effects(column, zero, one, implied, first, last, variance, effect[None].float())
                last_bad = end
        for trial in session:
            pasts[who[trial]].append(values[trial])
    return found.among_people(noise)


def _sessions(
    order: list[int], when: list[float], who: list[int], pasts: Mapping[int, list[Tensor]]
) -> Iterator[list[int]]:
    """Yield the shortest runs of trials with a quorum, such as one lap of a race, as tracks dry quickly."""
    run: list[int] = []
    present: set[int] = set()
    known: set[int] = set()
    for index, row in enumerate(order):
        if run and when[row] > when[run[-1]]:
            over = when[row] - when[run[-1]] > 1 / 4
            if not over and who[row] in present:
                # The last few of a day are not left without a quorum.
                coming = {who[r] for r in order[index : index + 4 * PAST] if when[r] - when[row] < 1 / 4}
                over = not known or min(len(known), len(coming)) >= QUORUM
            if over:
                yield run
                run, present, known = [], set(), set()
        run.append(row)
        present.add(who[row])
        if pasts.get(who[row]):
            known.add(who[row])
    if run:
        yield run


def _noise(performance: list[float], who: list[int], order: list[int]) -> float:
    """Estimate one trial's variance from each person's successive trials, which mostly share conditions."""
    last: dict[int, float] = {}
    steps = []
    for row in order:
        steps.append(abs(performance[row] - last.get(who[row], torch.nan)))
        last[who[row]] = performance[row]
    sizes = torch.tensor(steps, dtype=torch.float64)
    return float(((MAD * sizes.nanmedian()) ** 2).maximum(sizes.nanmean() ** 2 / 4).nan_to_num() / 2)
