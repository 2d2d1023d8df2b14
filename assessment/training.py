"""Trains a model from participants' records: once per cross-validation fold, and then once on everyone.

The worker's `train` job calls `train`. The folds give the model's report and calibration. If the recipe or
the settings ask for it, a small cohort is augmented with synthetic people, made by warping and scaling real
trials.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field
from scipy.ndimage import gaussian_filter1d

from assessment import scales
from assessment.answers import Report
from assessment.arrays import Columns, periods, without_gross_outliers
from assessment.model import RECIPES, About, Calibration, Model
from assessment.records import Context, NotReadyError, Person, Progress, TrialRecord, participants_per_context
from assessment.report import Forecast, HeldOut, calibrate, folds, forecasts, report, try_on, uncalibrated
from assessment.scales import ReferenceTrials, find_groups
from models.recipe import Recipe, Trained
from sports.catalogue import sport_of
from sports.signals import Array, Channels
from sports.spec import TIME, DomainSpec

# The sizes of the random changes that make synthetic trials, as standard deviations. TEMPO and SCALE are
# drawn once for each synthetic person, and WARP and NOISE for each trial.
TEMPO = 0.04
SCALE = 0.04
WARP = 0.03  # of the pace at any one moment
NOISE = 0.015  # of a channel's range
SMOOTHNESS = 0.05  # of the axis: how long warping and noise take to change

Offsets = dict[tuple[int, int], Channels]


def synthetic_people(
    spec: DomainSpec, contexts: Sequence[Context], people: Sequence[Person], count: int, seed: int
) -> list[Person]:
    """Return `count` synthetic participants for data augmentation, each a random variation of a real one.

    `people` must contain nobody who is held out. Synthetic trials have negative ids, and only the metrics
    that can be recomputed from the changed motion. The list is empty unless the sport is a preset whose
    channels are the speeds of a kinematic chain, such as baseball, because other sports' metrics would not
    follow the change.
    """
    if not (spec.preset and spec.display.sequence):
        return []
    axes = {context.key: np.array(context.layout.axis.values) for context in contexts}
    parents = [found for person in people if (found := _by_context(person, axes, spec.window))]
    if not parents:
        return []
    random = np.random.default_rng(seed)
    offsets = _offsets(parents, axes)
    order = random.permutation(len(parents))
    measure = sport_of(spec).measure
    synthetic = []
    last_id = 0
    for number in range(count):
        tempo = random.lognormal(0, TEMPO)
        scales = {name: random.lognormal(0, SCALE) for name in spec.channels}
        trials = []
        for source, context, aligned in _in_every_context(parents[order[number % len(parents)]], offsets):
            varied = _varied(spec, axes[context], aligned, tempo, scales, random)
            last_id -= 1
            metrics = measure(varied | {TIME: axes[context]})
            trials.append(TrialRecord(last_id, context, source.recorded_at, varied, metrics))
        synthetic.append(Person(f"synthetic {number + 1}", sorted(trials, key=lambda t: t.recorded_at)))
    return synthetic


def _by_context(person: Person, axes: dict[int, Array], window: int) -> dict[int, list[TrialRecord]]:
    found = defaultdict(list)
    for trial in person.trials:
        if trial.context in axes:
            found[trial.context].append(trial)
    return {context: trials[-window:] for context, trials in found.items()}


def _offsets(parents: list[dict[int, list[TrialRecord]]], axes: dict[int, Array]) -> Offsets:
    """Return the mean difference in each channel between every two contexts, over people who did both."""
    changes = defaultdict(list)
    for parent in parents:
        means = {context: _mean([trial.aligned for trial in trials]) for context, trials in parent.items()}
        for (start, before), (end, after) in permutations(means.items(), 2):
            if np.array_equal(axes[start], axes[end]):
                changes[start, end].append({n: after[n] - before[n] for n in before if n in after})
    return {pair: _mean(each) for pair, each in changes.items()}


def _mean(trials: list[Channels]) -> Channels:
    names = dict.fromkeys(name for trial in trials for name in trial)
    stacks = {name: np.ma.masked_invalid([t[name] for t in trials if name in t]) for name in names}
    return {name: stack.mean(axis=0).filled(np.nan) for name, stack in stacks.items()}


def _in_every_context(
    parent: dict[int, list[TrialRecord]], offsets: Offsets
) -> list[tuple[TrialRecord, int, Channels]]:
    """Return a person's trials, plus copies shifted by `offsets` into contexts where they have no trial."""
    found = [(trial, context, trial.aligned) for context, trials in parent.items() for trial in trials]
    moves = {end: start for start, end in offsets if start in parent and end not in parent}
    for end, start in moves.items():
        offset = offsets[start, end]
        for trial in parent[start]:
            found.append((trial, end, {n: v + offset[n] for n, v in trial.aligned.items() if n in offset}))
    return found


def _varied(
    spec: DomainSpec,
    axis: Array,
    aligned: Channels,
    tempo: float,
    scales: dict[str, float],
    random: np.random.Generator,
) -> Channels:
    def drift() -> Array:
        values = gaussian_filter1d(random.standard_normal(len(axis)), SMOOTHNESS * len(axis))
        return np.asarray(values / np.sqrt(np.mean(values**2)))

    pace = tempo * np.exp(WARP * drift())
    warped = np.cumsum(pace) * (axis[1] - axis[0])
    warped -= np.interp(0, axis, warped)  # the event that trials are aligned on stays where it is
    varied = {}
    for name, values in aligned.items():
        seen = values[np.isfinite(values)]
        noise = NOISE * (np.ptp(seen) if len(seen) else 0) * drift()
        # The channels are speeds, so going through the same movement sooner raises them.
        changed = scales[name] * pace * np.interp(warped, axis, values) + noise
        varied[name] = np.clip(changed, spec.channels[name].minimum, spec.channels[name].maximum)
    return varied


MIN_PEOPLE = 8
SMALL_COHORT, SYNTHETIC_EACH = 30, 2


class TrainingSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    recipe: Literal["default", "paper"] = "default"
    seed: int = Field(0, ge=0, lt=2**31)
    experts: list[str] = []
    novices: list[str] = []
    augment: bool | None = None  # add synthetic people to a small cohort. By default, as the recipe does


@dataclass(frozen=True)
class Training:
    model: Model
    report: Report
    references: ReferenceTrials
    reference_gap: dict[str, float]
    trials: frozenset[int]  # the ids of the trials that were trained on, all of which contribute to the bases


def shortfalls(spec: DomainSpec, people: int, rated: int) -> list[str]:
    """Return a message for each unmet requirement of training, or an empty list if there is enough data.

    `people` is the number of participants with trials, and `rated` the number who have the performance
    measure.
    """
    needs, measure = [], spec.performance.metric
    if people < MIN_PEOPLE:
        needs.append(
            f"Training needs trials from {MIN_PEOPLE} participants and has {people}: "
            f"add {MIN_PEOPLE - people} more."
        )
    if rated < min(people, MIN_PEOPLE):
        needs.append(
            f"Training needs {MIN_PEOPLE} participants with the performance measure {measure}, "
            f"and has {rated}: give it for {MIN_PEOPLE - rated} more."
        )
    return needs


def train(
    spec: DomainSpec,
    contexts: Sequence[Context],
    people: Sequence[Person],
    settings: TrainingSettings,
    kept: ReferenceTrials | None = None,
    device: str = "cpu",
    progress: Progress = lambda _: None,
) -> Training:
    """Train a model on everyone, and return it with its references and its cross-validation report."""
    columns, recipe = Columns(spec), RECIPES[settings.recipe]
    usable = without_gross_outliers(columns, people)
    cohort = _trainable(columns, usable, recipe.min_participants)
    plain = scales.performances(columns, cohort) if cohort else []
    with_measure = {period.name for period, values in zip(cohort, plain, strict=True) if values}
    if (rated := len(with_measure)) < MIN_PEOPLE:
        shared = f", in contexts that at least {recipe.min_participants} of them share" * (
            recipe.min_participants > 1
        )
        raise NotReadyError(
            f"Training needs {MIN_PEOPLE} participants with the performance measure "
            f"{spec.performance.metric}{shared}, and has {rated}. Add such trials."
        )
    scales.choose(cohort, plain, settings.experts, settings.novices, kept)  # refuses bad names at once
    splits, trainer = folds(cohort, settings.seed), _Trainer(columns, contexts, recipe, settings, device)

    def stage(index: int) -> Progress:
        return lambda done: progress((index + done) / (len(splits) + 1))

    results: list[HeldOut] = []
    fold_forecasts: list[Forecast] = []
    for index, names in enumerate(splits):
        part = _shared_contexts([p for p in cohort if p.name not in names], recipe.min_participants - 1)
        if len({period.name for period in part} & with_measure) >= MIN_PEOPLE // 2:
            fold_model, _ = trainer.model(part, stage(index), uncalibrated(spec))
            held_out = [period for period in cohort if period.name in names]
            results += try_on(fold_model, contexts, part, held_out)
            fold_forecasts += forecasts(fold_model, part, held_out)
            del fold_model  # frees its memory before the next training

    calibration, named = calibrate(spec, rated, results), (settings.experts, settings.novices)
    final, chosen = trainer.model(cohort, stage(len(splits)), calibration, named, kept)
    trials = frozenset(trial.id for period in cohort for trial in period.trials)
    summary = report(final, contexts, cohort, rated, len(splits), results, fold_forecasts)
    summary.notes += chosen.notes + _left_out(recipe, people, usable, cohort)
    return Training(final, summary, chosen, scales.gaps(columns, contexts, cohort, chosen), trials)


def assemble(
    spec: DomainSpec,
    contexts: Sequence[Context],
    people: Sequence[Person],
    recipe: Recipe,
    settings: TrainingSettings,
) -> Model:
    """Train a model once with the given recipe, skipping cross-validation and so interval calibration."""
    trainer = _Trainer(Columns(spec), contexts, recipe, settings, "cpu")
    cohort = _trainable(
        trainer.columns, without_gross_outliers(trainer.columns, people), recipe.min_participants
    )
    return trainer.model(cohort, lambda _: None, uncalibrated(spec))[0]


@dataclass(frozen=True)
class _Trainer:
    columns: Columns
    contexts: Sequence[Context]
    recipe: Recipe
    settings: TrainingSettings
    device: str

    def weights(self, cohort: Sequence[Person], progress: Progress) -> Trained:
        """Train the recipe's weights on the cohort, and return them.

        A small cohort is first enlarged with synthetic people, if the settings or the recipe ask for that.
        They are added only here, so that none becomes a reference or is held out.
        """
        seed, people = self.settings.seed, len({period.name for period in cohort})
        augment = self.recipe.augments if self.settings.augment is None else self.settings.augment
        if augment and people < SMALL_COHORT:
            count = SYNTHETIC_EACH * people
            cohort = [*cohort, *synthetic_people(self.columns.spec, self.contexts, cohort, count, seed)]
        arrays = self.columns.cohort(cohort, contexts=self.contexts)
        design = replace(arrays.design, synthetic=len(arrays.person.unique()) - people)
        return self.recipe.train(replace(arrays, design=design), seed, self.device, progress)

    def model(
        self,
        cohort: Sequence[Person],
        progress: Progress,
        calibration: Calibration,
        named: tuple[Collection[str], Collection[str]] | None = None,
        kept: ReferenceTrials | None = None,
    ) -> tuple[Model, ReferenceTrials]:
        """Train the weights, choose the references and set the scales.

        `named` are the experts and the novices that the user chose. It is None for a held-out fold, which
        gets a percentile even if its people perform alike.
        """
        trained, columns = self.weights(cohort, progress), self.columns
        performances = scales.performances(columns, cohort, trained)
        groups = find_groups(trained, columns, self.contexts, cohort)
        linked = kept is not None and kept.linked_since(cohort, groups)
        chosen = scales.choose(cohort, performances, *named or ((), ()), None if linked else kept)
        chosen = replace(chosen, widened=("expert", "novice")) if linked else chosen
        alike = named is not None and not all(named) and scales.perform_alike(performances)
        about = About(
            spec=columns.spec,
            recipe=self.settings.recipe,
            seed=self.settings.seed,
            scales=scales.set_scales(trained, columns, cohort, chosen, groups, alike),
            calibration=calibration,
            groups=groups,
            trained_until=max(period.trials[-1].recorded_at for period in cohort).timestamp(),
        )
        return Model(about, trained, self.recipe), chosen


def _left_out(recipe: Recipe, *stages: Sequence[Person]) -> list[str]:
    """Return notes on how many trials were left out of training, as outliers or for too small a context."""
    given, usable, trained = (sum(len(person.trials) for person in people) for people in stages)
    reasons = (
        (
            given - usable,
            "are off by about their own size, as a wrong unit would be. Look for unusual trials",
        ),
        (usable - trained, f"are in contexts that fewer than {recipe.min_participants} participants share"),
    )
    return [f"Trials left out of training: {count}. They {why}." for count, why in reasons if count]


def _trainable(columns: Columns, people: Sequence[Person], min_participants: int) -> list[Person]:
    usable = _shared_contexts(sorted(people, key=lambda person: person.name), min_participants)
    return periods(columns, usable)


def _shared_contexts(people: Sequence[Person], least: int) -> list[Person]:
    """Return the participants with only their trials in contexts that have `least` participants or more."""
    visitors = participants_per_context(people)
    kept = (Person(p.name, [t for t in p.trials if visitors[t.context] >= least], p.drills) for p in people)
    return [person for person in kept if person.trials]
