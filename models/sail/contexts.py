"""Builds one context's weights from its trials, as the last step of training or for a context added later."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from models.cohort import Cohort, Trials
from models.recipe import Belief
from models.sail.bases import PLACE, REACH, LinearBases, bands
from models.sail.conditions import Effects, contrasts, with_day_effects
from models.sail.day_effects import QUORUM
from models.sail.features import Encoding, Summary, Transform, read, reader_for
from models.sail.statistics import TINY, Moments, average, group_means, smooth
from models.sail.variance import PRIOR_ROWS, Cells, Mixed, Solution, downweighted
from models.sail.weights import ContextModel, Local, Record, Shared, corrected, weights_for

MAX_REPEATS = 200
"""Trials that tell the noise as well as thousands do."""


def flat(trials: Trials, transform: Transform) -> Tensor:
    """Return each trial's trajectory and transformed metrics as one row [N, T * D + M]."""
    return torch.cat([trials.trajectories.flatten(1), transform(trials.metrics).float()], dim=1)


def condition_moments(trials: Trials, values: Tensor, rows: Effects) -> tuple[Tensor, Tensor]:
    """Return the normal equations [E, E] and [E, X] for these conditions' effects on `values` [N, X]."""
    design = rows.design(trials.conditions, trials.days)
    weights = contrasts(design, trials.period)
    return weights.T @ design, (weights.T.float() @ (values - values.nanmean(0)).nan_to_num_()).double()


def local_record(
    trials: Trials,
    person: Tensor,
    transform: Transform,
    conditions: Effects,
    slopes: Tensor,
    encoding: Encoding,
) -> Record:
    """Estimate a context's conditions, shrunk toward their effects everywhere, and its adverse spells."""
    values = flat(trials, transform)
    expected = torch.cat([encoding.decode(slopes).permute(1, 2, 0).flatten(1), conditions.values], dim=1)
    gram, products = condition_moments(trials, values, conditions)
    effects = expected + torch.linalg.solve(gram + torch.eye(len(gram)), products - gram @ expected)
    conditions = replace(conditions, values=effects.float())
    return Record(with_day_effects(conditions, values, trials, person), trials.days[:0])


@dataclass(frozen=True)
class Study:
    """One context's training trials, corrected to usual conditions."""

    trials: Trials  # with transformed metrics
    weights: Tensor  # [N]
    people: Tensor  # [U], the weight of each period
    person: Tensor  # [N]
    encoding: Encoding
    record: Record

    @staticmethod
    def of(
        trials: Trials,
        people: Tensor,
        person: Tensor,
        transform: Transform,
        encoding: Encoding,
        record: Record,
    ) -> "Study":
        trajectories, metrics, added = corrected(trials, transform, record.effects)
        trials = replace(trials, trajectories=trajectories, metrics=metrics)
        return Study(trials, weights_for(added, trials.period), people, person, encoding, record)

    @cached_property
    def summary(self) -> Summary:
        return Summary.of(self.trials.trajectories, self.trials.period, self.people, self.weights)

    @cached_property
    def row(self) -> Tensor:
        """[N] Each trial's place among the summary's periods."""
        rows: Tensor = self.trials.period.unique(return_inverse=True)[1]
        return rows

    def amounts(self, reader: Tensor) -> Tensor:
        return read(self.trials.trajectories - self.summary.mean.float(), reader.float())

    def without_outliers(self, values: Tensor, deviation: Tensor) -> tuple["Study", Tensor]:
        """Return the study with outlying trials downweighted, and their features [N, P] clipped."""
        values, weights, centre = values.clone(), self.weights.clone(), values.nanmedian(0).values
        for rows in self.row.argsort(stable=True).split(self.row.bincount().tolist()):
            if len(rows) > 1:
                own, trust = downweighted(values[rows] - centre, deviation)
                values[rows], weights[rows] = centre + own, weights[rows] * trust
        return replace(self, weights=weights), values

    def cells(self, values: Tensor, index: int) -> Cells:
        periods = self.trials.period.unique()
        means, counts = group_means(values, self.row, len(periods), self.weights)
        return Cells(periods, torch.full_like(periods, index), means, counts)

    @cached_property
    def repeats(self) -> tuple[Tensor, Tensor]:
        """[B, T, D] Summed squared deviations of trials from their period's mean, and how many."""
        counts = self.row.bincount()[self.row]
        rows = (counts > 1).nonzero()[:, 0]
        rows = rows[:: len(rows) // MAX_REPEATS + 1]
        stretch = (self.weights[rows] * counts[rows] / (counts[rows] - 1)).sqrt().float()[:, None, None]
        parts = bands((self.trials.trajectories[rows] - self.summary.means[self.row[rows]]) * stretch)
        return parts.square().nansum(1).double(), (~parts.isnan()).sum(1).double()

    def moments(self, covariates: Tensor, known: Solution) -> Moments:
        """Return the sums that regress mean trials on `covariates` [D, C, L] of the latent vector."""
        summary = self.summary
        weights = summary.weights * ~summary.means.isnan().all(1).T  # [D, U']
        values = known.mean[summary.periods] @ covariates.mT  # [D, U', C]
        total = weights.sum(1)[:, None, None].clamp_min(TINY)
        centred, target = values - weights[:, None] @ values / total, summary.centred()
        weighted, rows = weights[..., None] * centred, (weights > 0).sum(1)
        error = covariates @ average(known.covariance[summary.periods], summary.weights) @ covariates.mT
        gram = weighted.mT @ centred + total * error * ((rows - 1) / rows.clamp_min(1))[:, None, None]
        squares = (weights * target.square().sum(2)).sum(1)
        return Moments(gram, weighted.mT @ target, squares, (rows - 1).clamp_min(0).double())


def covariates(on_channels: Tensor, features: Tensor, shown: Tensor) -> Tensor:
    """Return [D, C, L] the regressors of each channel: its own features, performance and the slices."""
    return torch.cat([on_channels @ features, shown.expand(len(on_channels), -1, -1)], dim=1)


def build(
    shared: Shared,
    study: Study,
    reader: Tensor,
    cells: Cells,
    known: Solution,
    sibling: Local | None,
    share: float,
) -> Local:
    """Return one context's weights, by regressing its people's mean trials on their latent vectors.

    `known` holds this context's offsets alone. The context has `share` of the cohort that sets the scale.
    """
    slices, summary, metrics = shared.slices, study.summary, len(shared.features.metrics)
    shown, picks = slices.parts[1] * slices.visible[:, None], shared.on_channels
    inputs, through = covariates(picks, slices.features, shown), picks @ slices.loadings  # [D, A + 1, K]
    expected = study.encoding.decode(shared.transfer.slopes)
    if sibling:
        expected = _from_sibling(sibling.bases, through, study, expected)
    moments = study.moments(inputs, known)
    habits, rest = moments.solve(expected).tensor_split([picks.shape[1]], dim=1)
    values = known.mean[summary.periods] @ inputs.mT
    left = summary.means - (values @ torch.cat([habits, rest], dim=1)).permute(1, 2, 0)
    middle = average(left, summary.weights)
    slopes = (through.mT @ habits + rest).permute(1, 2, 0) * slices.visible[:, None, None]

    residuals = cells.means - known.offsets[0] - known.mean[cells.period] @ slices.features.T
    worth = slices.loadings[:metrics] + _local_loadings(residuals[:, :metrics], cells, summary, known, shared)
    offsets = known.offsets[0, :metrics].clone()
    # Here nobody may have the performance measure, and then the context is taken to be of usual difficulty.
    offsets[0] = offsets[0].nan_to_num(float(shared.transfer.difficulty.centre[0]))
    unit = shared.features.in_units(offsets)[-1].sign() * shared.features.units(offsets)[-1]
    slopes = _showing(shared, middle, slopes, unit * worth[0])
    expert = middle + REACH * slopes.sum(0)
    noise, personal = _variances(shared, study, left - middle, moments)
    bases = LinearBases(
        expert.float(), (expert - 2 * REACH * slopes).float(), habits.float(), noise, personal
    )

    people, person = len(study.person.unique()), shared.variance.person
    # Someone here helped to set the offsets, so their fit leaves one person's worth of that out.
    precision = known.precision * torch.tensor([(people - 1) / people, 1])
    uncertainty = (1 - share) / (precision + 1 / shared.transfer.difficulty.variance[0]) / person[0, 0]
    uncertainty = torch.nn.functional.pad(uncertainty, (0, 1))
    misreading = (torch.arange(len(person)) >= metrics).double() * PRIOR_ROWS / (people + PRIOR_ROWS)
    visits = torch.stack([study.trials.days // 1, study.person.double()]).unique(dim=1)[0]
    days, visitors = visits.unique(return_counts=True)
    known_days, until = days[visitors >= QUORUM], study.trials.days.max()
    return Local(
        bases, reader.float(), offsets, worth, uncertainty.clamp_max(100), misreading, torch.tensor(people),
        known_days, until, study.record,
    )  # fmt: skip


def _from_sibling(sibling: LinearBases, through: Tensor, study: Study, otherwise: Tensor) -> Tensor:
    """Return the slopes of another context on the same course, scaled to this one's amplitude."""
    habits = sibling.habits.double()
    rest = sibling.gaps.permute(2, 0, 1) / (2 * REACH) - through.mT @ habits
    here, there = (
        (m - m.nanmean(0)).square().nanmean(0).sqrt() for m in (study.summary.mean, sibling.middle)
    )
    slopes = torch.cat([habits, rest], dim=1) * (here / there).clamp(1 / 2, 2)[:, None, None]
    return slopes.where(~slopes.isnan(), otherwise)


def _local_loadings(
    residuals: Tensor, cells: Cells, summary: Summary, known: Solution, shared: Shared
) -> Tensor:
    """Return [metrics, K] how much more each slice moves the metrics here than it does elsewhere."""
    shown = shared.slices.parts[1] * shared.slices.visible[:, None]
    weights = summary.weights * ~residuals.isnan().T  # [metrics, U']
    total, levels = weights.sum(1)[:, None, None], known.mean[cells.period] @ shown.T
    centred = levels - weights[:, None] @ levels / total.clamp_min(TINY)
    target, weighted = residuals.nan_to_num().T[..., None], weights[..., None] * centred
    error = shown @ average(known.covariance[cells.period], summary.weights)
    features, rows = shared.slices.features[: len(weights)], ((weights > 0).sum(1) - 1).clamp_min(0).double()
    total = total * (rows / (rows + 1))[:, None, None]
    products = weighted.mT @ target - total * (features @ error.T)[..., None]
    usual = (shared.variance.context + shared.variance.trial / summary.counts.mean()).diagonal()[
        : len(weights)
    ]
    squares = torch.maximum((weights * target[..., 0] ** 2).sum(1), total[:, 0, 0] * usual)
    moments = Moments(weighted.mT @ centred + total * (error @ shown.T), products, squares, rows)
    return moments.solve(torch.zeros_like(products))[..., 0]


def _showing(shared: Shared, middle: Tensor, slopes: Tensor, worth: Tensor) -> Tensor:
    """Adjust the slopes [K, T, D] so that the drawn trial's time or peak changes by `worth` [K].

    This is the paper's metric loss, in the case where the metric is a known function of the trajectory.
    """
    channel = -1 if shared.timed else int(shared.peak)
    own, level = slopes[..., channel], middle[:, channel].nan_to_num()
    if shared.timed:
        shares = smooth(own.abs().T, PLACE).T * (level != 0)
        own += shares / shares.sum(1, keepdim=True).clamp_min(TINY) * (worth - own.sum(1))[:, None]
    elif channel >= 0 and level.max() > 0:
        own += level / level.max() * (worth - own[:, level.argmax()])[:, None]
    return slopes


def _variances(shared: Shared, study: Study, left: Tensor, moments: Moments) -> tuple[Tensor, Tensor]:
    """Return the variance of the residuals `left` within people [B, T, D] and between them [B, 1, D]."""
    summary, (squares, counts) = study.summary, study.repeats
    usual = shared.transfer.noise * study.encoding.amplitude**2
    noise = smooth((squares + PRIOR_ROWS * usual) / (counts + PRIOR_ROWS), PLACE)
    noise = (noise + noise.mean(1, keepdim=True)) / 2
    total = average(bands(left.float()).square().nanmean(2).transpose(0, 1), summary.weights)[:, None]
    # The blend was fitted to these same people, and leaves more of anybody else.
    spare = (moments.rows - moments.gram.shape[1] / 2).clamp_min(0)
    total = total * (moments.rows + 1 + moments.gram.shape[1] / 2) / spare.clamp_min(1)
    level = noise.mean(1, keepdim=True)
    personal = (total - level * average(1 / summary.counts, summary.weights)).nan_to_num()
    personal = (spare * personal + level) / (spare + 1)
    return noise.float(), personal.maximum(level / 30).float()


def build_added(
    shared: Shared, built: Mapping[int, ContextModel], key: int, cohort: Cohort, elsewhere: Belief
) -> Local:
    """Return the weights of an added context. `elsewhere` is what trained contexts show of its people."""
    transfer, features, trials = shared.transfer, shared.features, cohort.contexts[key]
    people, person = cohort.weights(), cohort.person[trials.period]
    raw = Summary.of(trials.trajectories, trials.period, people, torch.ones(len(person)))
    encoding = transfer.encoder(raw.mean, raw.scatter.nanmean(0))
    record = local_record(
        trials, person, features.transform, transfer.conditions, transfer.condition_slopes, encoding
    )
    study = Study.of(trials, people, person, features.transform, encoding, record)
    reader = reader_for(transfer.shapes, study.summary, encoding)
    values = features(study.trials.metrics, study.amounts(reader))
    study, values = study.without_outliers(values, shared.variance.trial.diagonal().sqrt())
    cells = study.cells(values, 0)
    prior = elsewhere.mean, elsewhere.covariance
    known = Mixed(cells, shared.variance, shared.slices.features, *prior).solve(transfer.difficulty)
    others = {other: context.local for other, context in built.items()}
    return build(shared, study, reader, cells, known, sibling_of(key, cohort, others), share=0)


def sibling_of(key: int, cohort: Cohort, built: Mapping[int, Local]) -> Local | None:
    """Return the context on the same course that has the most participants, if there is one."""
    courses, points = cohort.design.courses, cohort.contexts[key].trajectories.shape[1]
    same = (local for other, local in built.items() if key in courses and courses.get(other) == courses[key])
    return max((s for s in same if len(s.bases.expert) == points), key=lambda s: int(s.people), default=None)


def effects_of(gram: Tensor, products: Tensor) -> tuple[Tensor, Tensor]:
    """Solve the normal equations, and return the effects with their variances.

    Rain can be worth twenty standard deviations, so it is barely shrunk.
    """
    return torch.linalg.solve(gram + torch.eye(len(gram)) / 100, products), 1 / gram.diagonal()
