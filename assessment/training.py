"""Trains a model, and tries it on people whom it has not seen."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from assessment import references
from assessment.answers import Report
from assessment.arrays import Columns
from assessment.augment import synthetic_people
from assessment.errors import NotReadyError
from assessment.forecast import Forecast, forecasts
from assessment.groups import find_groups
from assessment.held_out import HeldOut, folds, try_on
from assessment.model import About, Calibration, Model
from assessment.periods import periods
from assessment.records import Context, Person, Progress, count_visitors
from assessment.references import References
from assessment.report import calibrate, report, uncalibrated
from assessment.screening import sound
from models.recipe import Recipe, Trained
from models.recipes import RECIPES
from sports.spec import DomainSpec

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
    references: References
    reference_gap: dict[str, float]
    trials: frozenset[int]  # trained on. The bases hold the movement of all of them


def shortfalls(spec: DomainSpec, people: int, rated: int) -> list[str]:
    """What training still needs. `rated` of the people with trials have the performance measure."""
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
    kept: References | None = None,
    device: str = "cpu",
    progress: Progress = lambda _: None,
) -> Training:
    columns, recipe = Columns(spec), RECIPES[settings.recipe]
    usable = sound(columns, people)
    cohort = _trainable(columns, usable, recipe.min_participants)
    plain = references.performances(columns, cohort) if cohort else []
    with_measure = {period.name for period, values in zip(cohort, plain, strict=True) if values}
    if (rated := len(with_measure)) < MIN_PEOPLE:
        shared = f", in contexts that at least {recipe.min_participants} of them share" * (
            recipe.min_participants > 1
        )
        raise NotReadyError(
            f"Training needs {MIN_PEOPLE} participants with the performance measure "
            f"{spec.performance.metric}{shared}, and has {rated}. Add such trials."
        )
    references.choose(cohort, plain, settings.experts, settings.novices, kept)  # refuses bad names at once
    splits, trainer = folds(cohort, settings.seed), _Trainer(columns, contexts, recipe, settings, device)

    def stage(index: int) -> Progress:
        return lambda done: progress((index + done) / (len(splits) + 1))

    results: list[HeldOut] = []
    foretold: list[Forecast] = []
    for index, names in enumerate(splits):
        part = _shared_contexts([p for p in cohort if p.name not in names], recipe.min_participants - 1)
        if len({period.name for period in part} & with_measure) >= MIN_PEOPLE // 2:
            rehearsal, _ = trainer.model(part, stage(index), uncalibrated(spec))
            held_out = [period for period in cohort if period.name in names]
            results += try_on(rehearsal, contexts, part, held_out)
            foretold += forecasts(rehearsal, part, held_out)
            del rehearsal  # or it would be held through the next training

    calibration, named = calibrate(spec, rated, results), (settings.experts, settings.novices)
    final, chosen = trainer.model(cohort, stage(len(splits)), calibration, named, kept)
    trials = frozenset(trial.id for period in cohort for trial in period.trials)
    summary = report(final, contexts, cohort, rated, len(splits), results, foretold)
    summary.notes += chosen.notes + _left_out(recipe, people, usable, cohort)
    return Training(final, summary, chosen, references.gaps(columns, contexts, cohort, chosen), trials)


def assemble(
    spec: DomainSpec,
    contexts: Sequence[Context],
    people: Sequence[Person],
    recipe: Recipe,
    settings: TrainingSettings,
) -> Model:
    """One training by any recipe, with no held-out report and so no correction of its intervals."""
    trainer = _Trainer(Columns(spec), contexts, recipe, settings, "cpu")
    cohort = _trainable(trainer.columns, sound(trainer.columns, people), recipe.min_participants)
    return trainer.model(cohort, lambda _: None, uncalibrated(spec))[0]


@dataclass(frozen=True)
class _Trainer:
    columns: Columns
    contexts: Sequence[Context]
    recipe: Recipe
    settings: TrainingSettings
    device: str

    def weights(self, cohort: Sequence[Person], progress: Progress) -> Trained:
        """Synthetic people exist only here, so they reach no reference, rank or fold."""
        seed, people = self.settings.seed, len({period.name for period in cohort})
        augment = self.recipe.augments if self.settings.augment is None else self.settings.augment
        if augment and people < SMALL_COHORT:
            count = SYNTHETIC_EACH * people
            cohort = [*cohort, *synthetic_people(self.columns.spec, self.contexts, cohort, count, seed)]
        return self.recipe.train(
            self.columns.cohort(cohort, contexts=self.contexts), seed, self.device, progress
        )

    def model(
        self,
        cohort: Sequence[Person],
        progress: Progress,
        calibration: Calibration,
        named: tuple[Collection[str], Collection[str]] | None = None,
        kept: References | None = None,
    ) -> tuple[Model, References]:
        """`named` are the experts and the novices.

        Without it this is a rehearsal, whose people may well be alike.
        """
        trained, columns = self.weights(cohort, progress), self.columns
        performances = references.performances(columns, cohort, trained)
        groups = find_groups(trained, columns, self.contexts, cohort)
        linked = kept is not None and kept.linked_since(cohort, groups)
        chosen = references.choose(cohort, performances, *named or ((), ()), None if linked else kept)
        chosen = replace(chosen, widened=("expert", "novice")) if linked else chosen
        alike = named is not None and not all(named) and references.perform_alike(performances)
        about = About(
            spec=columns.spec,
            recipe=self.settings.recipe,
            seed=self.settings.seed,
            scales=references.scales(trained, columns, cohort, chosen, groups, alike),
            calibration=calibration,
            groups=groups,
            trained_until=max(period.trials[-1].recorded_at for period in cohort).timestamp(),
        )
        return Model(about, trained, self.recipe), chosen


def _left_out(recipe: Recipe, *stages: Sequence[Person]) -> list[str]:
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
    """Without the trials of contexts that too few have been in, and without those left with no trial."""
    visitors = count_visitors(people)
    kept = (Person(p.name, [t for t in p.trials if visitors[t.context] >= least], p.drills) for p in people)
    return [person for person in kept if person.trials]
