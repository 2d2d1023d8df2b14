"""Turns one person's trials and drills into observations, and weighs two accounts of a bad day."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from models.cohort import Cohort
from models.sail.day_effects import ADVERSE_PRIOR, Shift
from models.sail.drills import BIAS, PLAUSIBLE
from models.sail.parts import Context, Shared
from models.sail.posterior import Observation, Posterior, correlation
from models.sail.variance import downweighted

GROSS = 10.0
"""Standard deviations past which a feature is a fault, such as a wrong unit, unless performance is too."""
MAX_OUTINGS = 32
POSSIBLE, PROBABLE = 0.25, 0.95
"""The chances of bad conditions at which the interval allows for them, and at which the estimate does."""


@dataclass(frozen=True)
class Outing:
    key: int
    observation: Observation
    trajectories: Tensor  # [n, T, D], as under usual conditions
    rows: Tensor  # [n], of those
    weights: Tensor  # [n]
    faults: int


@dataclass(frozen=True)
class Visit:
    """One period's trials in one context."""

    key: int
    trajectories: Tensor  # [N, T, D], everyone's
    rows: Tensor  # [n]
    values: Tensor  # [n, P]
    weights: Tensor  # [n]
    days: Tensor  # [n]
    weather: list[int]  # the column of each trial's value for the main condition, or -1
    shifts: list[Shift | None]  # each trial's day effect


def outings(
    shared: Shared, contexts: Mapping[int, Context], cohort: Cohort, shifts: Mapping[int, list[Shift | None]]
) -> list[list[Outing]]:
    """By period, oldest first."""
    visits: list[list[Visit]] = [[] for _ in range(cohort.periods)]
    for key, trials in cohort.contexts.items():
        values, weights, trajectories = contexts[key].residuals(trials, shifts[key])
        declared = torch.nn.functional.pad((trials.conditions == 1) & cohort.design.main, (1, 0))
        weather = declared.int().argmax(1) - 1
        for period, rows in _by_period(trials.period):
            own = values[rows], weights[rows], trials.days[rows], weather[rows].tolist()
            visits[period].append(
                Visit(key, trajectories, rows, *own, [shifts[key][r] for r in rows.tolist()])
            )
    return [_outings(shared, contexts, own) if own else [] for own in visits]


def _by_period(period: Tensor) -> Iterator[tuple[int, Tensor]]:
    rows: dict[int, list[int]] = {}
    for row, owner in enumerate(period.tolist()):
        rows.setdefault(owner, []).append(row)
    return ((owner, torch.tensor(own)) for owner, own in rows.items())


def _outings(shared: Shared, contexts: Mapping[int, Context], visits: Sequence[Visit]) -> list[Outing]:
    variance, found, start = shared.variance, [], 0
    now, noise = max(float(visit.days[-1]) for visit in visits), variance.trial.diagonal()
    for visit in visits:
        key, context, when = visit.key, contexts[visit.key], visit.days.tolist()
        for part in _together(when, now):
            day, own = when[part.stop - 1], visit.values[part]
            if len(own) > 2 or (len(visits) == 1 and len(own) == len(when)):
                own, trust = downweighted(own, noise.sqrt())
            else:
                # So few cannot tell which of them is wild, but the person's other trials can.
                every, dates = torch.cat([v.values for v in visits]), torch.cat([v.days for v in visits])
                drift = 2 * (1 - correlation(dates.median() - day)) * variance.person.diagonal()
                judged = downweighted(every, (noise + context.persistent.diagonal() + drift).sqrt())
                own, trust = (each[start + part.start : start + part.stop] for each in judged)
            trust = trust * visit.weights[part]
            counts = trust @ (own == own).double()
            mean = (trust @ own.nan_to_num() / counts).nan_to_num_()
            sound = mean.abs() < GROSS + 3 * abs(float(mean[0]))
            seen = Observation(
                key, day, mean, counts * sound, context.loadings, context.persistent, variance.trial,
                *_weather(context, day, visit.weather[part], visit.shifts[part.stop - 1]),
            )  # fmt: skip
            found.append(
                Outing(key, seen, visit.trajectories, visit.rows[part], trust, len(sound) - int(sound.sum()))
            )
        start += len(when)
    return sorted(found, key=lambda outing: outing.observation.day)[-MAX_OUTINGS:]


def _weather(context: Context, day: float, declared: Sequence[int], shift: Shift | None) -> tuple[float, int]:
    """`Observation.adverse` and `weather`, from what an outing's trials declare."""
    unusual = [column for column in declared if column >= 0 and not context.shared.transfer.usual[column]]
    if day // 1 in context.vouched or (shift and shift.witnessed) or (min(declared) >= 0 and not unusual):
        chance = 0.0
    else:
        unknown = not shift and any(context.unknown[column] for column in unusual)
        chance = 1 - ADVERSE_PRIOR if unknown else ADVERSE_PRIOR
    return chance, unusual[-1] if unusual else -1


def _together(days: Sequence[float], now: float) -> Iterator[slice]:
    """Runs of sorted `days` that are one outing, or so long ago that the time between them matters little."""
    end = len(days)
    for index in range(len(days) - 1, -1, -1):
        if not index or days[end - 1] - days[index - 1] > max(1 / 2, (now - days[end - 1]) / 4):
            yield slice(index, end)
            end = index


def observations(shared: Shared, cohort: Cohort, period: int, own: Sequence[Outing]) -> list[Observation]:
    """The outings with the drills, oldest first.

    A drill that came after the last trial shows the same skill.
    """
    found, results, drills = [outing.observation for outing in own], cohort.results, shared.drills
    if not len(results.period) or not (rows := results.period == period).any():
        return found
    days = results.days[rows].clamp_max(found[-1].day if found else torch.inf)
    values = (results.values[rows] - drills.centre) / drills.spread
    values = values.where(values.abs() < PLAUSIBLE, torch.nan)
    (taken,) = (drills.loadings.any(1) & ~values.isnan().all(0)).nonzero(as_tuple=True)
    values, noise = values[:, taken], drills.noise[taken].diag()
    for part in list(_together(days.tolist(), float(days[-1])))[:MAX_OUTINGS] if len(taken) else ():
        counts, mean = (~values[part].isnan()).sum(0).double(), values[part].nanmean(0).nan_to_num()
        day = float(days[part.stop - 1])
        found.append(
            Observation(None, day, mean, counts, drills.loadings[taken], BIAS * noise, (1 - BIAS) * noise)
        )
    return sorted(found, key=lambda part: (part.day, part.source is not None))


@dataclass(frozen=True)
class Account:
    posterior: Posterior
    discounted: list[int]  # observations that the estimate puts down to conditions
    rival: Posterior | None  # the other account, where undeclared conditions cannot be told from skill


def account(seen: Sequence[Observation], prior: Tensor) -> Account:
    """A stranger's only outing is taken as it is. Someone's sudden fall from their own past is not."""
    plain = Posterior(seen, prior)
    chances = plain.adverse()
    possible = [index for index, chance in chances.items() if chance > POSSIBLE]
    if not possible:
        return Account(plain, [], None)
    probable = [index for index in possible if chances[index] > PROBABLE]
    if 0 < len(probable) < sum(part.source is not None for part in seen):
        return Account(Posterior(seen, prior, probable), probable, plain)
    return Account(plain, [], Posterior(seen, prior, possible))


def weighted_trials(own: Sequence[Outing], variance: float) -> tuple[Tensor, Tensor]:
    """The trials [n, T, D] of some outings in one context, and their weights. Old ones count for less.

    `variance` is people's over that of one trial.
    """
    days = torch.tensor([outing.observation.day for outing in own], dtype=torch.float64)
    faded = 1 / (1 + 2 * (1 - correlation(days[-1] - days)) * variance * sum(len(o.rows) for o in own))
    weights = torch.cat([outing.weights * share for outing, share in zip(own, faded, strict=True)])
    return own[0].trajectories[torch.cat([outing.rows for outing in own])].double(), weights
