"""Trains the default recipe: it estimates all weights from a cohort, and builds contexts added later.

`model.train` calls `estimate`, which removes the effects of conditions, reduces trials to `features`, splits
their `variance`, and minimises the objective of `likelihood`. `build` then finds each context's bases, by
regressing its people's mean trials on their latent vectors. `build_added` does that for a new context.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property, reduce
from operator import add

import torch
from torch import Tensor

from models.cohort import NOTHING, Cohort, Trials
from models.recipe import Belief
from models.sail.bases import (
    PLACE,
    REACH,
    ContextModel,
    LinearBases,
    Local,
    Record,
    Shared,
    Transfer,
    bands,
    corrected,
    weights_for,
)
from models.sail.conditions import (
    QUORUM,
    Effects,
    candidates,
    contrasts,
    identified,
    usual_values,
    with_day_effects,
)
from models.sail.features import (
    TINY,
    ContextEncoder,
    Encoding,
    Features,
    Moments,
    Summary,
    Transform,
    average,
    group_means,
    learn_shapes,
    read,
    reader_for,
    regress,
    smooth,
    winsorised,
)
from models.sail.learning import Learning
from models.sail.likelihood import Drills, People, Slices, learn_slices
from models.sail.variance import (
    CONTEXT_SHARE,
    PRIOR_ROWS,
    TRIAL_SHARE,
    Cells,
    Difficulty,
    MixedModel,
    Solution,
    Variance,
    clubs,
    downweighted,
    learn_forecast,
    learn_variance,
)

MAX_REPEATS = 200
"""The most trials of one context that are used to estimate trial noise. More would add little precision."""


@dataclass(frozen=True)
class TrainingContext:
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
    ) -> "TrainingContext":
        trajectories, metrics, added = corrected(trials, transform, record.effects)
        trials = replace(trials, trajectories=trajectories, metrics=metrics)
        return TrainingContext(trials, weights_for(added, trials.period), people, person, encoding, record)

    @cached_property
    def summary(self) -> Summary:
        return Summary.of(self.trials.trajectories, self.trials.period, self.people, self.weights)

    @cached_property
    def row(self) -> Tensor:
        """For each trial [N], the index of its period in `summary.periods`."""
        rows: Tensor = self.trials.period.unique(return_inverse=True)[1]
        return rows

    def amounts(self, reader: Tensor) -> Tensor:
        return read(self.trials.trajectories - self.summary.mean.float(), reader.float())

    def without_outliers(self, values: Tensor, deviation: Tensor) -> tuple["TrainingContext", Tensor]:
        """Return a copy with outlying trials downweighted, and their features `values` [N, P] clipped."""
        values, weights, centre = values.clone(), self.weights.clone(), values.nanmedian(0).values
        for rows in self.row.argsort(stable=True).split(self.row.bincount().tolist()):
            if len(rows) > 1:
                own, robust_weights = downweighted(values[rows] - centre, deviation)
                values[rows], weights[rows] = centre + own, weights[rows] * robust_weights
        return replace(self, weights=weights), values

    def cells(self, values: Tensor, index: int) -> Cells:
        periods = self.trials.period.unique()
        means, counts = group_means(values, self.row, len(periods), self.weights)
        return Cells(periods, torch.full_like(periods, index), means, counts)

    @cached_property
    def repeats(self) -> tuple[Tensor, Tensor]:
        """The sums of squares [B, T, D] of trials about their period's mean, by band, and their counts."""
        counts = self.row.bincount()[self.row]
        rows = (counts > 1).nonzero()[:, 0]
        rows = rows[:: len(rows) // MAX_REPEATS + 1]
        stretch = (self.weights[rows] * counts[rows] / (counts[rows] - 1)).sqrt().float()[:, None, None]
        parts = bands((self.trials.trajectories[rows] - self.summary.means[self.row[rows]]) * stretch)
        return parts.square().nansum(1).double(), (~parts.isnan()).sum(1).double()

    def moments(self, covariates: Tensor, known: Solution) -> Moments:
        """Return the sufficient statistics for regressing the periods' mean trials on their latent vectors.

        `covariates` [D, C, L] maps a latent vector to each channel's regressors. The Gram matrix includes the
        latent vectors' posterior covariance.
        """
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


def estimate(cohort: Cohort, seed: int, progress: Callable[[float], None]) -> tuple[Shared, dict[int, Local]]:
    """Train on a cohort, and return the weights that all contexts share and each context's own weights.

    The learning curves are left empty, for `Sail.with_learning` to estimate.
    """
    people, everywhere = cohort.weights(), list(cohort.contexts.values())
    transform = Transform.learn([trials.metrics for trials in everywhere], powers=not cohort.design.timed)
    summaries = (Summary.of(t.trajectories, t.period, people, torch.ones(len(t.period))) for t in everywhere)
    outlines = [(s.mean, s.scatter.nanmean(0), float(s.weights.sum())) for s in summaries]
    encoder = ContextEncoder.learn(outlines, everywhere[0].trajectories.shape[2], seed)
    encodings = [encoder(mean, scatter) for mean, scatter, _ in outlines]
    conditions, condition_slopes, usual = _conditions(cohort, transform, encodings)
    contexts = []
    for trials, encoding in zip(everywhere, encodings, strict=True):
        person = cohort.person[trials.period]
        record = local_record(trials, person, transform, conditions, condition_slopes, encoding)
        contexts.append(TrainingContext.of(trials, people, person, transform, encoding, record))
    progress(0.2)

    shapes = learn_shapes([context.summary for context in contexts], encodings, round(float(people.sum())))
    readers = [reader_for(shapes, context.summary, context.encoding) for context in contexts]
    twin = cohort.design.twin
    raw = [
        torch.cat([context.trials.metrics.masked_fill(twin, torch.nan), context.amounts(reader)], dim=1)
        for context, reader in zip(contexts, readers, strict=True)
    ]
    features = Features.learn(transform, raw, [context.trials.period for context in contexts])
    values = [winsorised(part[:, features.used] / features.spread) for part in raw]
    contexts, values = _without_outliers(contexts, values)
    cells = [
        context.cells(part, index) for index, (context, part) in enumerate(zip(contexts, values, strict=True))
    ]
    progress(0.4)

    difficulty = Difficulty.learn(_joined(cells), len(features.metrics))
    variance, slices, drills, known = _estimate_latents(cohort, features, difficulty, contexts, values, cells)
    progress(0.6)

    shown = slices.parts[1] * slices.visible[:, None]
    inputs = covariates(features.on_channels(*shapes.shape[:2]), slices.features, shown)
    pooled = reduce(add, (_encoded(context.moments(inputs, known), context.encoding) for context in contexts))
    slopes = pooled.solve(torch.zeros_like(pooled.products))
    transfer = Transfer(
        encoder, shapes, slopes, conditions, condition_slopes, usual, _noise(contexts), difficulty
    )
    taper, timed = _taper(known.mean @ shown.T, known, slices, people), torch.tensor(cohort.design.timed)
    shared = Shared(
        features,
        variance,
        slices,
        drills,
        taper,
        timed,
        torch.tensor(cohort.design.peak),
        twin,
        cohort.shows,
        transfer,
        Learning(NOTHING),
    )

    built: dict[int, Local] = {}
    keys = list(cohort.contexts)
    for index in sorted(range(len(keys)), key=lambda index: -len(cells[index].period)):
        own = replace(known, offsets=known.offsets[index, None], precision=known.precision[index])
        share, sibling = len(cells[index].period) / cohort.periods, sibling_of(keys[index], cohort, built)
        built[keys[index]] = build(shared, contexts[index], readers[index], cells[index], own, sibling, share)
        progress(0.7 + 0.3 * len(built) / len(keys))
    if len(keys) == 1:
        built[keys[0]].sole.fill_(True)
    if len((club := clubs(_joined(cells), cohort.person)).unique()) > 1:
        # Clubs share no context. Drills measure how they differ in the slices, but their other differences
        # are unknown, so that variance is added to each context's uncertainty.
        apart = slices.habits[0, 0] + slices.loadings[0] ** 2 @ slices.unshown
        for key, own_cells in zip(keys, cells, strict=True):
            others = people[club != club[own_cells.period[0]]].sum() / people.sum()
            built[key].uncertainty[1] += 2 * apart / variance.person[0, 0]
            built[key].uncertainty[2] = 2 * apart * others**2 * cohort.drill_counts.any()
    return shared, built


def _conditions(
    cohort: Cohort, transform: Transform, encodings: list[Encoding]
) -> tuple[Effects, Tensor, Tensor]:
    """Estimate the effects of declared conditions, pooled over all contexts.

    The result is the effects on the metrics, the effects on trajectories [D, E, F] as coefficients of the
    context encoder, and a mask [J] of the conditions' usual values.
    """
    everywhere, first = list(cohort.contexts.values()), cohort.design.first_values
    declared = torch.cat([trials.conditions for trials in everywhere])
    usual = usual_values(declared, first)
    rows = candidates(declared, torch.cat([trials.days for trials in everywhere]), cohort.design, usual)
    rows = rows[
        identified(
            sum(
                (condition_moments(t, t.metrics.float(), rows)[0] for t in everywhere),
                torch.zeros(()),
            )
        )
    ]
    gram = metrics = encoded = torch.zeros(())
    for trials, encoding in zip(everywhere, encodings, strict=True):
        own, products = condition_moments(trials, flat(trials, transform), rows)
        along = products[:, : -len(transform)].unflatten(1, trials.trajectories.shape[1:]).permute(2, 0, 1)
        gram, metrics, encoded = (
            gram + own,
            metrics + products[:, -len(transform) :],
            encoded + encoding.encode(along),
        )
    values, variance = effects_of(gram, metrics)
    return replace(rows, values=values, variance=variance), effects_of(gram, encoded)[0], usual


def _without_outliers(
    contexts: list[TrainingContext], values: list[Tensor]
) -> tuple[list[TrainingContext], list[Tensor]]:
    squares = dof = torch.zeros(())
    for context, part in zip(contexts, values, strict=True):
        cells = context.cells(part, 0)
        squares = squares + (context.weights[:, None] * (part - cells.means[context.row]) ** 2).nansum(0)
        dof = dof + (cells.counts - 1).clamp_min(0).sum(0)
    deviation = ((squares + TRIAL_SHARE) / (dof + 1)).sqrt()
    pairs = [
        context.without_outliers(part, deviation) for context, part in zip(contexts, values, strict=True)
    ]
    return [context for context, _ in pairs], [part for _, part in pairs]


def _joined(parts: list[Cells]) -> Cells:
    return Cells(*(torch.cat([getattr(part, field.name) for part in parts]) for field in fields(Cells)))


def _estimate_latents(
    cohort: Cohort,
    features: Features,
    difficulty: Difficulty,
    contexts: list[TrainingContext],
    values: list[Tensor],
    parts: list[Cells],
) -> tuple[Variance, Slices, Drills, Solution]:
    """Estimate the variance components and the factor model, and then solve the mixed model.

    The `Solution` holds every period's latent vector and every context's offsets.
    """
    cells, trials, weights = (
        _joined(parts),
        torch.cat(values),
        torch.cat([context.weights for context in contexts]),
    )
    starts = torch.tensor([0] + [len(part.period) for part in parts]).cumsum(0)
    cell = torch.cat([context.row + start for context, start in zip(contexts, starts, strict=False)])
    people, metrics = cohort.weights(), len(features.metrics)
    own = torch.nn.functional.pad(cohort.shows[:, features.metrics], (0, trials.shape[1] - metrics))
    own[:, 0] = cohort.shows[:, cohort.design.twin].any(1)
    drills, results = Drills.norms(cohort)
    drilled = cohort.shows & ~drills.centre.isnan()

    def from_trials(cells: Cells, variance: Variance) -> MixedModel:
        person = variance.person.expand(cohort.periods, -1, -1)
        return MixedModel(cells, variance, identity, torch.zeros_like(person[:, 0]), person)

    identity = torch.eye(trials.shape[1], dtype=torch.float64)
    guesses = (1 - TRIAL_SHARE) * identity, CONTEXT_SHARE * identity, TRIAL_SHARE / 2 * identity
    variance = Variance(*guesses, 0 * identity[0])
    known = from_trials(cells, variance).solve(difficulty)
    # So far the features are centred within each club, so the drill results are centred in the same way.
    club = clubs(cells, cohort.person)
    means, members = group_means(results, club, len(club), torch.ones(len(club)))
    targets = results - (means * members / (members + 1))[club]
    offsets = known.offsets[cells.context]
    net, net_trials = replace(cells, means=cells.means - offsets), trials - offsets[cell]
    forecast = variance.forecast
    if not cohort.design.timed:
        forecast = learn_forecast(net_trials, cells.period[cell], weights, metrics)
    variance = learn_variance(net, net_trials, cell, weights, forecast)
    shown = from_trials(net, variance)
    everyone = People(shown.mean(), average(shown.covariance, people), people, len(trials) - len(net.means))
    del shown  # it holds a matrix for each cell
    slices, drills = learn_slices(everyone, variance, own, drills, targets, drilled)
    prior = drills.condition(results, cohort.drill_counts, slices.prior, club, slices.shown_prior)
    known = MixedModel(cells, variance, slices.features, *prior).solve(difficulty)
    return variance, slices, _with_trial_metrics(drills, features, variance, slices, difficulty), known


def _with_trial_metrics(
    drills: Drills, features: Features, variance: Variance, slices: Slices, difficulty: Difficulty
) -> Drills:
    """Return `drills` extended so that a metric of trials can also be submitted as a drill result.

    Such a result is as informative as one trial in an unknown context.
    """
    metrics = len(features.metrics)
    (rows,) = (slices.shown_by.any(0)[:metrics] & drills.centre[features.metrics].isnan()).nonzero().T
    centre, noise = (
        difficulty.centre[:metrics],
        (variance.context + variance.trial).diagonal() + difficulty.seen,
    )
    norms = (part[features.metrics] for part in (features.in_units(centre), features.units(centre)))
    pairs = zip(vars(drills).values(), (*norms, slices.features, noise), strict=True)
    return Drills(*(old.index_copy(0, features.metrics[rows], new[rows]) for old, new in pairs))


def _encoded(moments: Moments, encoding: Encoding) -> Moments:
    squares = moments.squares / encoding.amplitude**2 / len(encoding.points)
    return replace(moments, products=encoding.encode(moments.products), squares=squares)


def _noise(contexts: list[TrainingContext]) -> Tensor:
    """Return the trial-to-trial variance [B, 1, D] of each channel in each frequency band, over all contexts.

    It is relative to the channel's squared amplitude. Where nobody repeats a trial, it is taken as a share of
    the variance between people.
    """
    squares = counts = torch.zeros(())
    for context in contexts:
        guess = TRIAL_SHARE * context.summary.scatter.nanmean(0) / len(context.repeats[0])
        own, dof = (part.mean(1, keepdim=True) for part in context.repeats)
        weight = ~guess.isnan() * (1 - 1 / len(context.summary.periods)) / len(contexts)
        squares = squares + (own + guess.nan_to_num() * weight) / context.encoding.amplitude**2
        counts = counts + dof + weight
    return (squares / counts).nan_to_num().clamp_min(1e-6)


def _taper(levels: Tensor, known: Solution, slices: Slices, people: Tensor) -> Tensor:
    """Return the rate of diminishing returns, from 0 (none) to 0.5 per standard deviation of a subskill.

    It is the quadratic term in a regression of people's fitted performance on their subskill levels.
    """
    loadings = slices.loadings[0]
    inputs = torch.stack([levels @ loadings, -(levels.clamp(-3, 3) ** 2) @ loadings / 2], dim=1)
    scales = torch.tensor([1.0, 0.2], dtype=torch.float64)
    return (
        regress(inputs, known.mean @ slices.features[0], people, torch.arange(2), scales)
        .weights[1]
        .clamp(0, 0.5)
    )


def flat(trials: Trials, transform: Transform) -> Tensor:
    """Return each trial's trajectory and transformed metrics as one row [N, T * D + M]."""
    return torch.cat([trials.trajectories.flatten(1), transform(trials.metrics).float()], dim=1)


def condition_moments(trials: Trials, values: Tensor, rows: Effects) -> tuple[Tensor, Tensor]:
    """Return the normal equations [E, E] and [E, X] for regressing `values` [N, X] on the effects `rows`."""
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
    """Estimate one context's effects of declared conditions, and the day effects in its training trials.

    The conditions' effects are shrunk toward those pooled over all contexts: `conditions` for the metrics,
    and `slopes` for the trajectories.
    """
    values = flat(trials, transform)
    expected = torch.cat([encoding.decode(slopes).permute(1, 2, 0).flatten(1), conditions.values], dim=1)
    gram, products = condition_moments(trials, values, conditions)
    effects = expected + torch.linalg.solve(gram + torch.eye(len(gram)), products - gram @ expected)
    conditions = replace(conditions, values=effects.float())
    return Record(with_day_effects(conditions, values, trials, person), trials.days[:0])


def covariates(on_channels: Tensor, features: Tensor, shown: Tensor) -> Tensor:
    """Return the matrix [D, C, L] that maps a latent vector to each channel's C regressors.

    The regressors are that channel's shape amounts, performance and the slices.
    """
    return torch.cat([on_channels @ features, shown.expand(len(on_channels), -1, -1)], dim=1)


def build(
    shared: Shared,
    context: TrainingContext,
    reader: Tensor,
    cells: Cells,
    known: Solution,
    sibling: Local | None,
    share: float,
) -> Local:
    """Return one context's weights, by regressing its people's mean trials on their latent vectors.

    `known` holds this context's offsets alone. `sibling` is a context on the same course, whose slopes are
    the prior. `share` is the fraction of the training cohort's periods that have trials here.
    """
    slices, summary, metrics = shared.slices, context.summary, len(shared.features.metrics)
    shown, picks = slices.parts[1] * slices.visible[:, None], shared.on_channels
    inputs, through = covariates(picks, slices.features, shown), picks @ slices.loadings  # [D, A + 1, K]
    expected = context.encoding.decode(shared.transfer.slopes)
    if sibling:
        expected = _from_sibling(sibling.bases, through, context, expected)
    moments = context.moments(inputs, known)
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
    slopes = _match_performance(shared, middle, slopes, unit * worth[0])
    expert = middle + REACH * slopes.sum(0)
    noise, personal = _variances(shared, context, left - middle, moments)
    bases = LinearBases(
        expert.float(), (expert - 2 * REACH * slopes).float(), habits.float(), noise, personal
    )

    people, person = len(context.person.unique()), shared.variance.person
    # A participant's own trials helped to estimate the offsets, so their fit omits one person's precision.
    precision = known.precision * torch.tensor([(people - 1) / people, 1])
    uncertainty = (1 - share) / (precision + 1 / shared.transfer.difficulty.variance[0]) / person[0, 0]
    uncertainty = torch.nn.functional.pad(uncertainty, (0, 1))
    misreading = (torch.arange(len(person)) >= metrics).double() * PRIOR_ROWS / (people + PRIOR_ROWS)
    visits = torch.stack([context.trials.days // 1, context.person.double()]).unique(dim=1)[0]
    days, participants = visits.unique(return_counts=True)
    known_days, until = days[participants >= QUORUM], context.trials.days.max()
    return Local(
        bases, reader.float(), offsets, worth, uncertainty.clamp_max(100), misreading, torch.tensor(people),
        known_days, until, context.record, torch.tensor(False),
    )  # fmt: skip


def _from_sibling(
    sibling: LinearBases, through: Tensor, context: TrainingContext, otherwise: Tensor
) -> Tensor:
    """Return prior slopes [D, C, T] for a context, taken from the bases of another on the same course.

    They are scaled to this context's amplitude, and `otherwise` fills in any that are missing.
    """
    habits = sibling.habits.double()
    rest = sibling.gaps.permute(2, 0, 1) / (2 * REACH) - through.mT @ habits
    here, there = (
        (m - m.nanmean(0)).square().nanmean(0).sqrt() for m in (context.summary.mean, sibling.middle)
    )
    slopes = torch.cat([habits, rest], dim=1) * (here / there).clamp(1 / 2, 2)[:, None, None]
    return slopes.where(~slopes.isnan(), otherwise)


def _local_loadings(
    residuals: Tensor, cells: Cells, summary: Summary, known: Solution, shared: Shared
) -> Tensor:
    """Return this context's loadings [metrics, K] of the metrics on the slices, minus the shared loadings."""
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


def _match_performance(shared: Shared, middle: Tensor, slopes: Tensor, worth: Tensor) -> Tensor:
    """Adjust the slopes [K, T, D] so that a predicted trajectory agrees with the predicted performance.

    A trajectory's performance is its total time or its peak. `worth` [K] is the required change for one unit
    of each slice. This is the paper's metric loss, for a metric that is a known function of the trajectory.
    """
    channel = -1 if shared.timed else int(shared.peak)
    own, level = slopes[..., channel], middle[:, channel].nan_to_num()
    if shared.timed:
        shares = smooth(own.abs().T, PLACE).T * (level != 0)
        own += shares / shares.sum(1, keepdim=True).clamp_min(TINY) * (worth - own.sum(1))[:, None]
    elif channel >= 0 and level.max() > 0:
        own += level / level.max() * (worth - own[:, level.argmax()])[:, None]
    return slopes


def _variances(
    shared: Shared, context: TrainingContext, left: Tensor, moments: Moments
) -> tuple[Tensor, Tensor]:
    """Return a context's residual variance in each frequency band, within people and between people.

    The shapes are [B, T, D] and [B, 1, D]. `left` holds the periods' mean trials minus their predictions.
    """
    summary, (squares, counts) = context.summary, context.repeats
    usual = shared.transfer.noise * context.encoding.amplitude**2
    noise = smooth((squares + PRIOR_ROWS * usual) / (counts + PRIOR_ROWS), PLACE)
    noise = (noise + noise.mean(1, keepdim=True)) / 2
    total = average(bands(left.float()).square().nanmean(2).transpose(0, 1), summary.weights)[:, None]
    # These residuals are in-sample, so their variance is inflated to what a new person would have.
    dof = (moments.rows - moments.gram.shape[1] / 2).clamp_min(0)
    total = total * (moments.rows + 1 + moments.gram.shape[1] / 2) / dof.clamp_min(1)
    level = noise.mean(1, keepdim=True)
    personal = (total - level * average(1 / summary.counts, summary.weights)).nan_to_num()
    personal = (dof * personal + level) / (dof + 1)
    return noise.float(), personal.maximum(level / 30).float()


def build_added(
    shared: Shared, built: Mapping[int, ContextModel], key: int, cohort: Cohort, elsewhere: Belief
) -> Local:
    """Return the weights of a context that is added after training, with the shared weights held fixed.

    `elsewhere` is the posterior of its people from the trained contexts, which serves as their prior.
    """
    transfer, features, trials = shared.transfer, shared.features, cohort.contexts[key]
    people, person = cohort.weights(), cohort.person[trials.period]
    raw = Summary.of(trials.trajectories, trials.period, people, torch.ones(len(person)))
    encoding = transfer.encoder(raw.mean, raw.scatter.nanmean(0))
    record = local_record(
        trials, person, features.transform, transfer.conditions, transfer.condition_slopes, encoding
    )
    context = TrainingContext.of(trials, people, person, features.transform, encoding, record)
    reader = reader_for(transfer.shapes, context.summary, encoding)
    values = features(context.trials.metrics, context.amounts(reader))
    context, values = context.without_outliers(values, shared.variance.trial.diagonal().sqrt())
    cells = context.cells(values, 0)
    prior = elsewhere.mean, elsewhere.covariance
    known = MixedModel(cells, shared.variance, shared.slices.features, *prior).solve(transfer.difficulty)
    others = {other: context.local for other, context in built.items()}
    return build(shared, context, reader, cells, known, sibling_of(key, cohort, others), share=0)


def sibling_of(key: int, cohort: Cohort, built: Mapping[int, Local]) -> Local | None:
    """Return the weights of the `built` context with the most participants on `key`'s course, or None."""
    courses, points = cohort.design.courses, cohort.contexts[key].trajectories.shape[1]
    same = (local for other, local in built.items() if key in courses and courses.get(other) == courses[key])
    return max((s for s in same if len(s.bases.expert) == points), key=lambda s: int(s.people), default=None)


def effects_of(gram: Tensor, products: Tensor) -> tuple[Tensor, Tensor]:
    """Solve the normal equations for the conditions' effects, and return the effects and their variances.

    The ridge penalty is very small, because an effect such as rain can be twenty standard deviations.
    """
    return torch.linalg.solve(gram + torch.eye(len(gram)) / 100, products), 1 / gram.diagonal()
