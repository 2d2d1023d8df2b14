"""Splits a cohort into folds, and trains each of the compared methods on a fold.

Every entry of `METHODS` takes a fold and returns a function that assesses people. Whatever the method, that
function returns `Answers`, which `measures.py` then scores.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch

from assessment.answers import Traces
from assessment.arrays import Columns, periods
from assessment.evaluation.results import MethodName
from assessment.extension import build_bases
from assessment.fitting import fit
from assessment.model import MIN_PEOPLE_IN_CONTEXT, Model
from assessment.records import Context, NotReadyError, Person, participants_per_context
from assessment.skill import predict, skill
from assessment.training import MIN_PEOPLE, TrainingSettings, assemble, train
from assessment.what_if import By, Change, Donor, what_if
from models import baselines
from models.cohort import Cohort, Frame
from models.paper.model import PAPER, WITHOUT_BASES, WITHOUT_SWAPS
from models.recipe import Recipe
from sports.signals import Array


@dataclass(frozen=True)
class Fold:
    """One split of a cohort into training and held-out participants. Every method gets the same folds."""

    columns: Columns
    trained: list[Context]
    untrained: Context | None  # left out of training. A frozen method learns it from the trials of `known`
    known: list[Person]  # the people to train on, with their trials in the untrained context too
    held_out: list[Person]
    seed: int

    @classmethod
    def of(
        cls,
        columns: Columns,
        contexts: Sequence[Context],
        untrained: Context | None,
        known: Sequence[Person],
        held_out: Sequence[Person],
        seed: int,
    ) -> "Fold":
        """Build a fold, dropping contexts with too few training people, and people left with no trials."""
        participants = participants_per_context(known)
        shared = [context for context in contexts if participants[context.key] >= MIN_PEOPLE_IN_CONTEXT]
        trained = [context for context in shared if context != untrained]
        known, held_out = (
            [within(person, shared) for person in people if within(person, trained).trials]
            for people in (known, held_out)
        )
        if untrained and participants_per_context(known)[untrained.key] < MIN_PEOPLE_IN_CONTEXT:
            untrained = None
        return cls(columns, trained, untrained, known, held_out, seed)

    @cached_property
    def training(self) -> list[Person]:
        """The people to train on, with only their trials in the trained contexts."""
        return [within(person, self.trained) for person in self.known]

    @cached_property
    def training_cohort(self) -> Cohort:
        return self.columns.cohort(periods(self.columns, self.training))

    @cached_property
    def known_cohort(self) -> Cohort:
        return self.columns.cohort(periods(self.columns, self.known))

    @cached_property
    def frames(self) -> dict[int, Frame]:
        """The mean trial and the channel scales of each context, by its key."""
        return {key: Frame.of(trials) for key, trials in self.known_cohort.contexts.items()}

    @cached_property
    def reader(self) -> baselines.MetricRegression:
        """A linear regression, fitted to the training people, that reads metrics from a trajectory."""
        return baselines.MetricRegression(self.training_cohort)

    def shown(self, people: Sequence[Person], trials: slice) -> list[Person]:
        """Return the participants as input for a method: the slice `trials` of their trials, and no drills.

        Only trials in the trained contexts are included. Drill results are withheld so that the scores can be
        validated against them.
        """
        return [Person(person.name, within(person, self.trained).trials[trials]) for person in people]


def within(person: Person, contexts: Collection[Context]) -> Person:
    """Return the person with only their trials in these contexts."""
    keys = {context.key for context in contexts}
    return Person(person.name, [trial for trial in person.trials if trial.context in keys], person.drills)


def split(
    columns: Columns, contexts: Sequence[Context], people: Sequence[Person], count: int, seed: int
) -> list[Fold]:
    """Split the people at random into `count` folds, so that each is held out once.

    The context with the second most participants is left out of training, if every fold still has enough
    people to train on. It tests prediction in a new context.
    """
    people = sorted((person for person in people if person.trials), key=lambda person: person.name)
    participants = participants_per_context(people)
    contexts = sorted(contexts, key=lambda context: (-participants[context.key], context.key))
    turns = np.random.default_rng(seed).permutation(len(people)) % count
    for untrained in [*contexts[1:2], None]:
        folds = []
        for turn in np.unique(turns):
            known, held_out = (
                [people[i] for i in np.flatnonzero(side)] for side in (turns != turn, turns == turn)
            )
            folds.append(Fold.of(columns, contexts, untrained, known, held_out, seed))
        enough = folds and min(len(fold.known) for fold in folds) >= MIN_PEOPLE
        if enough and (untrained is None or any(fold.untrained for fold in folds)):
            return [fold for fold in folds if fold.held_out]
    raise NotReadyError(
        f"Each of {count} folds must leave {MIN_PEOPLE} participants to train on, in contexts that at least "
        f"{MIN_PEOPLE_IN_CONTEXT} of them share, and {len(people)} have trials. Add participants or folds."
    )


Effect = tuple[Array, float]
"""What a what-if predicts: the change in the trajectory [T, D], and the gain in performance."""


@dataclass(frozen=True)
class Answers:
    """One method's answers for U people.

    A field is None if the method cannot give that kind of answer, and a value is NaN if the method gave none
    for that person.
    """

    overall: Array | None = None  # [U]
    slices: Array | None = None  # [U, K, W]
    scores: Array | None = None  # [U, K]
    predict: Callable[[Context], Array] | None = None  # -> [U, T, D]
    swap: Callable[[Context, int, int, int], Effect] | None = None  # context, person, subskill, donor
    improve: Callable[[Context, int, int, float], Effect] | None = None  # context, person, subskill, points


Assess = Callable[[Sequence[Person]], Answers]
"""A trained method: a function from participants' input trials to its `Answers` for those participants."""


def served(model: Model, fold: Fold) -> Assess:
    """Wrap a trained model as an evaluation method, using the same code that answers the API's requests."""
    if fold.untrained:
        model = model.extended(build_bases(model, fold.untrained, fold.known))
    subskills = list(model.spec.subskills)

    def trajectory(traces: Traces) -> Array:
        channels = {name: np.array(values, float) for name, values in traces.items()}
        return np.asarray(fold.columns.trajectories([channels])[0])

    def assess(people: Sequence[Person]) -> Answers:
        fits = [fit(model, person) for person in people]
        skills = [skill(model, fitted) for fitted in fits]

        def effect(context: Context, person: int, subskill: int, change: Change) -> Effect:
            answer = what_if(model, fits[person], context, {subskills[subskill]: change})
            return trajectory(answer.counterfactual) - trajectory(answer.current), answer.gain.value

        return Answers(
            overall=np.array([s.percentile.position if s.percentile else np.nan for s in skills]),
            slices=np.array([fitted.slices for fitted in fits]),
            scores=np.array(
                [[k.score.value if k.score else np.nan for k in s.subskills.values()] for s in skills]
            ),
            predict=lambda context: np.array([trajectory(predict(model, f, context).channels) for f in fits]),
            swap=lambda context, person, k, donor: effect(context, person, k, Donor(fits[donor])),
            improve=lambda context, person, k, points: effect(context, person, k, By(points)),
        )

    return assess


def _default(fold: Fold) -> Assess:
    training = train(fold.columns.spec, fold.trained, fold.training, TrainingSettings(seed=fold.seed))
    return served(training.model, fold)


def _paper(recipe: Recipe, fold: Fold) -> Assess:
    """Train the paper's recipe, or an ablation of it, once. The slow held-out report is skipped."""
    settings = TrainingSettings(recipe="paper", seed=fold.seed)
    return served(assemble(fold.columns.spec, fold.trained, fold.training, recipe, settings), fold)


def _probed(embed: baselines.Embed, fold: Fold) -> Assess:
    """Return a function that assesses people by linear regressions on the embedding that `embed` gives."""
    probes = baselines.Probes(fold.known_cohort, embed(fold.known_cohort))

    def assess(people: Sequence[Person]) -> Answers:
        z = embed(fold.columns.cohort(people))

        def effect(context: Context, person: int, moved: torch.Tensor) -> Effect:
            change, gain = probes.change(context.key, z[person], moved)
            return change.numpy(), gain

        def swap(context: Context, person: int, subskill: int, donor: int) -> Effect:
            coordinates = probes.slices[subskill]
            return effect(context, person, z[person].index_copy(0, coordinates, z[donor, coordinates]))

        return Answers(
            overall=probes.performance(z)[:, 0].numpy(),
            slices=z[:, probes.slices].nan_to_num().numpy(),
            scores=probes.levels(z).numpy(),
            predict=lambda context: probes.trajectories[context.key](z).numpy(),
            swap=swap,
            improve=lambda context, u, k, points: effect(context, u, z[u] + points * probes.steps[k]),
        )

    return assess


def _neural(kind: type[baselines.Objective], fold: Fold) -> Assess:
    return _probed(baselines.train_encoder(kind, fold.training_cohort, fold.seed), fold)


def _regression(fold: Fold) -> Assess:
    """Train the linear baseline, whose embedding is its estimate of each subskill's metrics."""
    assess = _probed(lambda people: fold.reader(people)[:, :-1], fold)
    return lambda people: replace(
        assess(people), overall=fold.reader(fold.columns.cohort(people))[:, -1].numpy()
    )


def _mean(predictor: baselines.Predictor, fold: Fold) -> Assess:
    """Wrap a baseline trial predictor, such as the context's mean, as a method that only predicts trials."""

    def assess(people: Sequence[Person]) -> Answers:
        cohort = fold.columns.cohort(people)
        return Answers(predict=lambda context: predictor(fold.known_cohort, cohort, context.key).numpy())

    return assess


def _stopwatch(fold: Fold) -> Assess:
    """Return the baseline method that ranks participants by their median performance, such as lap time.

    It needs no training, so performance is standardised over the whole cohort, held-out people included.
    """
    field = fold.columns.cohort(fold.known + fold.held_out)
    return lambda people: Answers(baselines.median_performance(field, fold.columns.cohort(people)).numpy())


METHODS: dict[MethodName, Callable[[Fold], Assess]] = {
    "default": _default,
    "paper": partial(_paper, PAPER),
    "paper_without_swaps": partial(_paper, WITHOUT_SWAPS),
    "paper_without_bases": partial(_paper, WITHOUT_BASES),
    "simclr": partial(_neural, baselines.SimClr),
    "beta_vae": partial(_neural, baselines.BetaVae),
    "ae": partial(_neural, baselines.Autoencoder),
    "ae_lc": partial(_neural, baselines.ConstrainedAutoencoder),
    "median_performance": _stopwatch,
    "context_mean": partial(_mean, baselines.context_mean),
    "shrunk_mean": partial(_mean, baselines.shrunk_mean),
    "linear_regression": _regression,
}
