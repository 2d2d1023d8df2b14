from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import spearmanr

from assessment.arrays import without_gross_outliers
from assessment.extension import build_bases
from assessment.fitting import fit
from assessment.model import Model
from assessment.records import NotReadyError, Person, RefusedError
from assessment.skill import predict
from assessment.what_if import By, recommend, what_if
from tests.assessment.rowers import (
    LAKE,
    POOL,
    RIVER,
    Rower,
    assess,
    joined,
    lake_model,
    modelled,
    records,
    rowers,
    score,
    training,
)


def seen(model):
    return [value.nan_to_num() for _, value in sorted(model.trained.state().items())]


def test_the_same_seed_and_data_give_the_same_model_in_any_order():
    people = records(10, seed=1)
    first, again, other = (
        training(order, seed=seed).model.to_bytes()
        for order, seed in ((people, 3), (people[::-1], 3), (people, 4))
    )
    assert first == again != other


def test_fitting_and_answering_change_no_weight(model, rng):
    before = model.to_bytes()
    what_if(model, fit(model, Rower("new", 1).record(rng)), LAKE, {"power": By(10)})
    assert model.to_bytes() == before


def test_a_stored_model_gives_the_same_answers(model, rng):
    person = Rower("new", 1).record(rng)
    assert assess(Model.from_bytes(model.to_bytes()), person) == assess(model, person)


def test_eight_people_with_one_trial_each_are_enough(rng):
    done = training(records(8, seed=1, trials=1))
    weak, strong = (Rower("new", level, level).record(rng) for level in (-1.5, 1.5))
    assert score(done.model, strong, "catch").value > score(done.model, weak, "catch").value
    assert assess(done.model, strong).percentile.position > assess(done.model, weak).percentile.position
    assert any("rough" in note for note in done.report.notes)


def test_seven_people_are_refused_with_the_remedy():
    with pytest.raises(NotReadyError, match=r"needs 8 participants.*has 7"):
        training(records(7, seed=1))


@settings(max_examples=8)
@given(st.integers(0, 10**6), st.integers(8, 14), st.floats(0, 0.7))
def test_a_ragged_cohort_gives_finite_answers(seed, people, missing):
    rng = np.random.default_rng(seed)

    def thinned(trial):
        aligned = {n: v.copy() for n, v in trial.aligned.items() if n == "time" or rng.random() > missing}
        for name in aligned.keys() - {"time"}:
            aligned[name][rng.integers(70) :][: rng.integers(10)] = np.nan
        metrics = {n: v for n, v in trial.metrics.items() if n == "duration" or rng.random() > missing}
        return replace(trial, aligned=aligned, metrics=metrics)

    cohort = []
    for rower in rowers(people, seed):
        whole = rower.record(rng, int(rng.integers(1, 5)), drills=bool(rng.random() > missing))
        cohort.append(replace(whole, trials=[thinned(trial) for trial in whole.trials]))
    model = modelled(cohort)
    for person in cohort[:3]:
        fitted = fit(model, person)
        scores = {name: part.score for name, part in assess(model, person).subskills.items() if part.score}
        assert all(own.low < own.value < own.high for own in scores.values())
        assert np.isfinite(what_if(model, fitted, LAKE, dict.fromkeys(scores, By(10))).gain.value)
        assert 80 < predict(model, fitted, LAKE).performance.value < 160


def test_the_report_tells_which_subskills_trials_show():
    report = training(records(40, seed=2, trials=6)).report
    assert {name for name, part in report.subskills.items() if part.seen_in_trials} == {"power", "catch"}
    assert report.subskills["power"].reliability > 0.8
    assert report.subskills["power"].drill_agreement > 0.7
    assert report.rmse["model"] < report.rmse["context_mean"]
    assert report.subskills["rules"].metrics == []


def test_people_who_do_not_differ_get_a_reason_and_no_percentile(rng):
    model = training([Rower(f"same-{n}").record(rng) for n in range(16)]).model
    answer = assess(model, Rower("new").record(rng))
    assert answer.percentile is None
    assert "beyond noise" in answer.notes[0]


def test_named_references_set_the_ends_of_the_percentile(rng):
    ends = [Rower("low", -0.8, -0.8).record(rng, 8), Rower("high", 0.8, 0.8).record(rng, 8)]
    model = training(records(20, seed=1) + ends, novices=["low"], experts=["high"]).model
    assert [assess(model, end).percentile.position for end in ends] == pytest.approx([0, 100], abs=0.1)
    with pytest.raises(RefusedError, match="nobody cannot be a reference"):
        training(records(20, seed=1), experts=["nobody"])


def test_nobody_falls_because_the_class_improved(rng):
    group = rowers(24, seed=3)
    spring = [rower.record(rng, 8) for rower in group]
    autumn = [rower.better(power=1.2, catch=1.2).record(rng, 8, day=200) for rower in group]
    first = training(spring)
    everything = list(map(joined, spring, autumn))
    kept, reanchored = training(everything, first.references).model, training(everything).model
    person = Rower("steady").record(rng, 8)
    before, after, anew = (assess(m, person) for m in (first.model, kept, reanchored))
    assert after.percentile.position == pytest.approx(before.percentile.position, abs=5)
    assert anew.percentile.position < before.percentile.position - 8
    for name in ("power", "catch"):
        assert after.subskills[name].score.value == pytest.approx(before.subskills[name].score.value, abs=5)


def test_people_who_learn_over_a_year_train_one_embedding_a_period(rng):
    """Were a person's year pooled, their drills would not match their trials, and gains would shrink."""
    year = []
    for rower in rowers(30, seed=4):
        pace = rng.normal(0.4, 0.5, 2)
        seasons = (rower.better(power=pace[0] * n, catch=pace[1] * n) for n in range(4))
        year.append(joined(*(now.record(rng, 8, day=100 * n) for n, now in enumerate(seasons))))
    model = modelled(year)
    others = rowers(30, seed=5)
    scores = [score(model, rower.record(rng, drills=False), "power").value for rower in others]
    assert spearmanr(scores, [rower.power for rower in others]).statistic > 0.93

    now, then = (Rower("new", power).record(rng, 16) for power in (0, 1))
    points = score(model, then, "power").value - score(model, now, "power").value
    true_gain = np.subtract(*(np.mean([t.metrics["duration"] for t in p.trials]) for p in (now, then)))
    assert what_if(model, fit(model, now), LAKE, {"power": By(points)}).gain.value == pytest.approx(
        true_gain, rel=0.25
    )


def test_a_new_context_needs_no_retraining(model, rng):
    visitors = [joined(r.record(rng), r.record(rng, context=RIVER, day=1)) for r in rowers(4, seed=6)]
    waiting = assess(model, visitors[0])
    assert (waiting.trials, waiting.unused_trials) == (4, 4)
    assert "kept but unused" in waiting.notes[0]

    extended = model.extended(build_bases(model, RIVER, visitors))
    assert assess(extended, visitors[0]).trials == 8
    for rower in (Rower("weak", -1.5, -1.5), Rower("strong", 1.5, 1.5)):
        at_home, away = rower.record(rng, 8), rower.record(rng, 16, RIVER)
        assert assess(extended, at_home) == assess(model, at_home)
        foretold = predict(extended, fit(extended, at_home), RIVER)
        truth = np.mean([trial.aligned["speed"] for trial in away.trials], axis=0)
        usual = np.mean(
            [trial.aligned["speed"] for trial in Rower("usual").record(rng, 16, RIVER).trials], axis=0
        )
        assert np.linalg.norm(foretold.channels["speed"] - truth) < 0.4 * np.linalg.norm(usual - truth)


def test_someone_with_nothing_usable_is_told_so(model):
    with pytest.raises(NotReadyError, match="no trial or drill"):
        fit(model, Person("new", []))


def test_one_mistyped_result_does_not_spoil_a_model(rng):
    first, *rest = records(30, seed=2)
    typo = replace(first, drills=[replace(first.drills[0], values={"erg_watts": 30000, "calm_test": 50})])
    clean, spoiled = (modelled([one, *rest]) for one in (first, typo))
    person = Rower("new", power=1).record(rng)
    assert score(spoiled, person, "power").value == pytest.approx(score(clean, person, "power").value, abs=4)


def test_a_few_alike_people_with_most_of_the_trials_do_not_cost_the_percentile(rng):
    regulars = [Rower(f"regular-{n}", 1.2, 1.2).record(rng, 8) for n in range(3)]
    model = training(regulars + records(20, seed=1, trials=1)).model
    assert assess(model, regulars[0]).percentile.value > 70


@pytest.mark.parametrize(
    ("channel", "factor"), [("time", 1000), ("speed", 3.6), ("blade_angle", np.pi / 180)]
)
def test_trials_in_the_wrong_unit_are_left_out_and_their_owner_is_flagged(channel, factor):
    first, *rest = records(13, seed=2)
    slips = [replace(t, aligned=t.aligned | {channel: factor * t.aligned[channel]}) for t in first.trials]
    spoiled = training([replace(first, trials=slips), *rest])
    assert all(map(torch.equal, *(seen(model) for model in (spoiled.model, modelled(rest)))))
    assert "left out of training: 4" in spoiled.report.notes[-1]
    assert assess(spoiled.model, replace(first, trials=slips)).unusual


def test_novices_among_experts_are_not_taken_for_faults(rng):
    experts = [Rower(f"expert-{n}", n / 20, -n / 20).record(rng) for n in range(12)]
    people = [*experts, Rower("novice", -6, -6).record(rng)]
    assert without_gross_outliers(lake_model().columns, people)[-1].trials == people[-1].trials


@pytest.mark.parametrize("trained_there", [True, False])
def test_what_a_subskill_is_worth_depends_on_the_context(rng, trained_there):
    group = rowers(40, seed=7)
    people = [joined(r.record(rng), r.record(rng, context=POOL, day=1)) for r in group]
    model = modelled(people if trained_there else [replace(p, trials=p.trials[:4]) for p in people])
    if not trained_there:
        model = model.extended(build_bases(model, POOL, people))
    fitted = fit(model, Rower("new", -1, -1).record(rng))  # with room to improve in both
    assert [recommend(model, fitted, place).items[0].subskill for place in (LAKE, POOL)] == ["power", "catch"]
    assert not recommend(model, fitted, POOL).items[1].clear
