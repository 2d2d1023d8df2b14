from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from assessment.arrays import Columns
from assessment.evaluation.measures import evaluate
from assessment.evaluation.methods import split
from assessment.evaluation.results import METHOD_NAMES, Evaluation, EvaluationSettings, markdown, plots
from assessment.records import Context, NotReadyError, Person, RefusedError, TrialRecord
from models.paper import network
from sports.layout import Axis, Layout, Segment
from sports.spec import DomainSpec
from tests.models.toy import POINTS, toy_cohort

PARTS = ("reach", "drive", "finish")
SPEC = DomainSpec(
    axis="time",
    channels={f"{part}_angle": {"unit": "deg"} for part in PARTS},
    metrics={name: {"better": "higher"} for name in (*PARTS, "watts")},
    subskills={part: {"metrics": [part]} for part in PARTS},
    performance={"metric": "watts", "better": "higher"},
)
LAYOUT = Layout(
    axis=Axis(name="time", unit="s", values=list(range(POINTS))),
    segments=[Segment(name="stroke", start=0, end=POINTS - 1)],
)
CONTEXTS = [Context(0, "lake", LAYOUT), Context(1, "river", LAYOUT)]
PLAIN = ["linear_regression", "context_mean"]


def rowers(count, trials=6, contexts=(0, 1)):
    """People, and each one's true overall skill."""
    cohort, skills = toy_cohort(count, seed=0, trials=trials, contexts=contexts)
    people = [Person(f"sim-{index:02}", []) for index in range(count)]
    for key, own in cohort.contexts.items():
        for row, owner in enumerate(own.period):
            number = key * len(own.period) + row
            aligned = dict(zip(SPEC.channels, own.trajectories[row].T.double().numpy(), strict=False))
            metrics = dict(zip(SPEC.metrics, own.metrics[row].tolist(), strict=True))
            moment = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=number)
            people[owner].trials.append(TrialRecord(number, key, moment, aligned, metrics))
    return people, dict(zip((person.name for person in people), skills.sum(1).tolist(), strict=True))


@pytest.fixture(scope="module")
def evaluation():
    people, ratings = rowers(24)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(network, "MOST_STEPS", 30)
        return evaluate(SPEC, CONTEXTS, people, EvaluationSettings(folds=2, ratings=ratings))


def value(evaluation, method, measure):
    return evaluation.methods[method].measures[measure].value


@pytest.mark.parametrize("method", [*METHOD_NAMES[:8], "linear_regression"])
def test_every_method_with_an_embedding_gets_every_measure_and_beats_the_mean_trial(evaluation, method):
    result = evaluation.methods[method]
    assert all(measure.standard_error >= 0 for measure in result.measures.values())
    assert None not in result.composites.values()
    assert value(evaluation, method, "rmse_in_context") < value(evaluation, "context_mean", "rmse_in_context")


def test_regression_wins_where_skill_is_linear(evaluation):
    assert value(evaluation, "linear_regression", "targeted_change_index") > 0.7
    assert value(evaluation, "linear_regression", "alignment_ratio") > 0.8
    assert value(evaluation, "linear_regression", "test_retest") > 0.95
    assert evaluation.methods["linear_regression"].agreement.spearman.value > 0.9
    ours, plain = (value(evaluation, method, "rmse_out_of_context") for method in PLAIN)
    assert ours < 0.7 * plain


def test_what_a_method_cannot_give_is_null(evaluation):
    stopwatch, mean = evaluation.methods["median_performance"], evaluation.methods["context_mean"]
    assert set(stopwatch.measures.values()) == {None}
    assert stopwatch.agreement.over_median_performance.high == 0
    assert (mean.agreement, mean.measures["silhouette"], mean.composites["interpretability"]) == (None,) * 3


def test_an_evaluation_survives_json_and_names_nobody(evaluation):
    stored = evaluation.model_dump_json()
    assert Evaluation.model_validate_json(stored) == evaluation
    assert "sim-" not in stored + markdown(evaluation)


def test_the_table_and_plots_show_the_measures(evaluation):
    assert f"| SimCLR | {value(evaluation, 'simclr', 'silhouette'):.3f} (" in markdown(evaluation)
    pictures = {name: draw() for name, draw in plots(evaluation).items()}
    assert set(pictures) == {"measures.png", "composites.png", "ratings.png"}
    assert all(picture.startswith(b"\x89PNG") for picture in pictures.values())


def test_everyone_is_held_out_once_and_never_trained_on_in_that_fold():
    people, _ = rowers(13)
    folds = split(Columns(SPEC), CONTEXTS, people, 4, seed=0)
    assert sorted(person.name for fold in folds for person in fold.held_out) == [p.name for p in people]
    for fold in folds:
        assert not {person.name for person in fold.known} & {person.name for person in fold.held_out}
        assert fold.untrained.key not in fold.training_cohort.contexts


def test_later_trials_do_not_leak_into_their_own_prediction():
    people, _ = rowers(12, trials=5, contexts=(0,))
    for shift, person in zip(np.linspace(-5, 5, 12), people, strict=True):
        for values in person.trials[-1].aligned.values():
            values += shift
    found = evaluate(SPEC, CONTEXTS, people, EvaluationSettings(methods=["shrunk_mean", "context_mean"]))
    ours, plain = (value(found, method, "rmse_in_context") for method in found.methods)
    assert ours > 0.9 * plain


def test_one_trial_each_in_one_context_leaves_nothing_to_predict_and_says_so():
    shares = []
    people, _ = rowers(10, trials=1, contexts=(0,))
    found = evaluate(SPEC, CONTEXTS, people, EvaluationSettings(methods=PLAIN), shares.append)
    assert set(found.methods["context_mean"].measures.values()) == {None}
    assert found.untrained_context is None
    assert "none is left to predict" in markdown(found)
    assert shares == sorted(shares)
    assert shares[-1] == 1


@pytest.mark.parametrize("count", [0, 8])
def test_too_few_people_to_train_on_in_a_fold_is_not_ready(count):
    with pytest.raises(NotReadyError, match="Add participants"):
        evaluate(SPEC, CONTEXTS, rowers(8)[0][:count], EvaluationSettings(methods=PLAIN))


def test_a_mistyped_name_in_the_ratings_is_refused():
    with pytest.raises(RefusedError, match="sim-1O"):
        evaluate(SPEC, CONTEXTS, rowers(12)[0], EvaluationSettings(ratings={"sim-1O": 3}))
