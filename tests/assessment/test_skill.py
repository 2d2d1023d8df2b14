from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import spearmanr

from assessment.fitting import Fit, fit
from assessment.records import Drill, Person
from assessment.skill import predict, skill
from tests.assessment.rowers import LAKE, START, Rower, assess, joined, records, rowers, score


def width(estimate):
    return estimate.high - estimate.low


def altered(person, change):
    return replace(person, trials=[replace(t, aligned=change(t.aligned)) for t in person.trials])


@pytest.mark.parametrize("subskill", ["power", "catch"])
def test_scores_of_new_people_follow_the_truth_from_trials_alone(model, subskill):
    scores = [score(model, person, subskill).value for person in records(40, seed=1, drills=False)]
    assert spearmanr(scores, [getattr(rower, subskill) for rower in rowers(40, seed=1)]).statistic > 0.93


def test_a_habit_is_not_skill(model):
    plain, odd = (assess(model, Rower("new", habit=h).record(np.random.default_rng(1))) for h in (-1, 1))
    for name in ("power", "catch"):
        assert odd.subskills[name].score.value == pytest.approx(plain.subskills[name].score.value, abs=6)


def test_evidence_says_how_each_subskill_is_known(model, rng):
    undrilled, drilled = (assess(model, Rower("new").record(rng, 16, drills=d)) for d in (False, True))
    assert [part.evidence for part in undrilled.subskills.values()] == [
        *("observed", "observed", "inferred", "unmeasured")
    ]
    assert drilled.subskills["calm"].evidence == "observed"
    assert width(drilled.subskills["calm"].score) < 0.7 * width(undrilled.subskills["calm"].score)
    assert drilled.subskills["rules"].score is None


def test_intervals_narrow_as_trials_come(model, rng):
    person = Rower("new").record(rng, 16, drills=False)
    for name in ("power", "catch"):
        one, four, sixteen = (width(score(model, person, name, last)) for last in (1, 4, 16))
        assert one > four > sixteen


def test_the_performance_interval_holds_most_next_trials(model):
    inside = []
    for person in records(150, seed=2, trials=5):
        foretold = predict(model, fit(model, replace(person, trials=person.trials[:4])), LAKE).performance
        inside.append(foretold.low <= person.trials[4].metrics["duration"] <= foretold.high)
    assert 0.83 < np.mean(inside) < 0.97


def test_a_missing_channel_widens_the_answer_and_is_not_read_as_zero(model, rng):
    whole = Rower("new", power=1).record(rng, drills=False)
    fewer = altered(whole, lambda aligned: {n: v for n, v in aligned.items() if n != "effort"})
    full, partial = score(model, whole, "power"), score(model, fewer, "power")
    assert width(partial) > width(full)
    assert partial.low < full.value < partial.high


def test_one_wild_trial_barely_moves_a_score(model, rng):
    usual = Rower("new", 0.5, 0.5).record(rng, 6)
    wild = Rower("new", -7, -7).record(rng, 1, drills=False, day=1)
    before, after = assess(model, usual), assess(model, joined(usual, wild))
    assert after.percentile.position == pytest.approx(before.percentile.position, abs=3)
    for name in ("power", "catch"):
        assert after.subskills[name].score.value == pytest.approx(before.subskills[name].score.value, abs=3)


def test_real_improvement_shows_within_the_window(model, rng):
    window = model.spec.window
    before, after = (Rower("new", catch=c).record(rng, window, drills=False, day=c + 1) for c in (-1, 1))
    both = joined(before, after)
    start, end = (score(model, person, "catch").value for person in (before, after))
    most = score(model, replace(both, trials=both.trials[: window + 3 * window // 4]), "catch").value
    assert most > (start + end) / 2
    assert score(model, both, "catch").value == end > start + 45


def test_someone_unlike_the_cohort_is_flagged_and_ordinary_people_are_not(model, rng):
    person = Rower("new").record(rng)
    strange = assess(
        model, altered(person, lambda aligned: aligned | {"blade_angle": -aligned["blade_angle"]})
    )
    assert strange.unusual
    assert "unlike anyone" in strange.notes[0]
    assert width(strange.subskills["catch"].score) > 1.5 * width(score(model, person, "catch"))
    assert sum(assess(model, other).unusual for other in records(60, seed=3)) <= 1


def test_the_percentile_is_clamped_and_its_position_is_not(model, rng):
    answer = assess(model, Rower("new", 2.8, 2.8).record(rng))
    assert answer.percentile.value == answer.cohort_rank == 100 < answer.percentile.position


def test_a_stored_fit_gives_the_same_answers(model, rng):
    fitted = fit(model, Rower("new", 1, habit=1).record(rng))
    stored = Fit.from_bytes(fitted.to_bytes())
    assert skill(model, stored) == skill(model, fitted)
    assert predict(model, stored, LAKE) == predict(model, fitted, LAKE)


def test_a_result_counts_even_if_the_cohort_has_that_metric_only_from_trials(model):
    weak, strong = (
        assess(model, Person("new", [], [Drill(START, {"catch_slip": slip})])) for slip in (9.5, 6.5)
    )
    assert strong.subskills["catch"].evidence == "observed"
    assert weak.subskills["catch"].score.value < 20 < 80 < strong.subskills["catch"].score.value


def test_a_result_that_the_model_cannot_use_is_named(model, rng):
    person = Rower("new").record(rng)
    answer = assess(model, replace(person, drills=[*person.drills, Drill(START, {"rules_test": 80})]))
    assert answer.subskills == assess(model, person).subskills
    assert "rules_test are kept but unused" in answer.notes[0]


@pytest.mark.parametrize("drills", [False, True])
def test_a_mistyped_result_is_named_and_changes_nothing(model, rng, drills):
    person = Rower("new").record(rng, drills=drills)
    answer = assess(model, replace(person, drills=[*person.drills, Drill(START, {"calm_test": 500})]))
    assert answer.subskills == assess(model, person).subskills
    assert "calm_test is kept but unused" in answer.notes[0]


def test_a_channel_in_the_wrong_unit_is_flagged_and_the_others_still_tell(model, rng):
    person = Rower("new", 1, 1).record(rng)
    slip = altered(person, lambda aligned: aligned | {"speed": 3.6 * aligned["speed"]})
    assert assess(model, slip).unusual
    right, wrong = (predict(model, fit(model, each), LAKE).performance for each in (person, slip))
    assert right.low < wrong.value < right.high
    assert score(model, slip, "power").value == pytest.approx(score(model, person, "power").value, abs=15)
