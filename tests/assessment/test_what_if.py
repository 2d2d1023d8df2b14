from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from assessment.evaluation.measures import cosine
from assessment.fitting import fit
from assessment.records import RefusedError
from assessment.what_if import By, Donor, To, coherent, potentials, recommend, what_if
from sports.racing.spec import RACING
from sports.spec import MetricSpec
from tests.assessment.rowers import DISTANCE, LAKE, Rower, lake_model, score


@pytest.fixture
def fitted(model, rng):
    return fit(model, Rower("new", -0.5, -0.5, habit=1.5).record(rng, 8))


@pytest.mark.parametrize(("subskill", "channel"), [("power", "speed"), ("catch", "blade_angle")])
def test_a_what_if_agrees_with_simulating_the_person_again(model, subskill, channel):
    rower = Rower("new", -0.5, -0.5, habit=1)
    now, then = (r.record(np.random.default_rng(1), 16) for r in (rower, rower.better(**{subskill: 1})))
    points = score(model, then, subskill).value - score(model, now, subskill).value
    answer = what_if(model, fit(model, now), LAKE, {subskill: By(points)})

    def true_change(name):
        return np.mean(
            [b.aligned[name] - a.aligned[name] for a, b in zip(now.trials, then.trials, strict=True)], 0
        )

    assert (
        cosine(np.subtract(answer.counterfactual[channel], answer.current[channel]), true_change(channel))
        > 0.9
    )
    assert answer.gain.value == pytest.approx(-true_change("time")[-1], rel=0.3)


@given(st.floats(-2.5, 2.5), st.floats(-1e4, 1e4), st.floats(-200, 200))
def test_a_what_if_is_physically_possible_and_its_gains_add_up(level, target, points):
    model = lake_model()
    fitted = fit(model, Rower("new", level, -level).record(np.random.default_rng(0)))
    answer = what_if(model, fitted, LAKE, {"power": To(target), "catch": By(points)})
    speed, time, effort = (np.array(answer.counterfactual[name]) for name in ("speed", "time", "effort"))
    assert 0 <= effort.min() <= effort.max() <= 100
    assert np.diff(time) == pytest.approx(2 * np.diff(DISTANCE) / (speed[1:] + speed[:-1]), rel=0.03)
    assert answer.current["time"][-1] - time[-1] == pytest.approx(answer.gain.value, abs=1e-3)
    assert sum(segment.gain for segment in answer.segments) == pytest.approx(answer.gain.value, abs=1e-5)
    assert answer.gain.low <= answer.gain.value <= answer.gain.high


def test_changing_nothing_changes_nothing(model, fitted):
    for changes in ({}, {"power": By(0)}, {"catch": Donor(fitted)}):
        answer = what_if(model, fitted, LAKE, changes)
        assert answer.counterfactual == answer.current
        assert answer.gain.low == answer.gain.high == 0


def test_a_what_if_keeps_the_person_s_habits(model, fitted):
    answer = what_if(model, fitted, LAKE, {"catch": By(30)})
    assert np.mean(answer.counterfactual["blade_angle"]) == pytest.approx(4.5, abs=0.7)


def test_a_target_far_outside_the_cohort_is_bounded_and_says_so(model, fitted):
    answer = what_if(model, fitted, LAKE, {"power": To(900)})
    assert answer.scores["power"].counterfactual == 125
    assert "bounded to 125" in answer.notes[0]
    assert answer.gain == what_if(model, fitted, LAKE, {"power": To(125)}).gain


def test_a_donor_gives_one_score_and_leaves_the_others(model, fitted, rng):
    donor = Rower("donor", 1.5, 1.5).record(rng)
    answer = what_if(model, fitted, LAKE, {"power": Donor(fit(model, donor))})
    assert answer.scores["power"].counterfactual == pytest.approx(
        score(model, donor, "power").value, abs=0.02
    )
    slip = answer.metrics["catch_slip"]
    assert slip.counterfactual == pytest.approx(slip.current)


def test_no_gain_is_claimed_for_a_subskill_that_leaves_no_trace(model, fitted):
    answer = what_if(model, fitted, LAKE, {"calm": By(30)})
    assert answer.gain.high == 0
    assert answer.counterfactual == answer.current
    assert "no trace of calm" in answer.notes[0]


@pytest.mark.parametrize(("subskill", "cause"), [("rules", "is unmeasured"), ("luck", "no subskill luck")])
def test_what_cannot_be_changed_is_refused(model, fitted, subskill, cause):
    with pytest.raises(RefusedError, match=cause):
        what_if(model, fitted, LAKE, {subskill: By(10)})


def test_recommendations_put_the_largest_potential_first_and_leave_out_the_traceless(model, fitted):
    answer = recommend(model, fitted, LAKE)
    assert [item.subskill for item in answer.items] == ["power", "catch"]
    first = answer.items[0]
    assert first.clear
    whole = what_if(model, fitted, LAKE, {"power": To(first.step.counterfactual)})
    largest = sorted(whole.segments, key=lambda segment: -segment.gain)[:3]
    assert [segment.name for segment in first.segments] == [segment.name for segment in largest]


@given(st.floats(-2.5, 2.5), st.floats(-2.5, 2.5))
def test_a_step_has_one_gain_and_one_verdict_however_it_is_asked_for(power, catch):
    model = lake_model()
    fitted = fit(model, Rower("new", power, catch).record(np.random.default_rng(0)))
    items = recommend(model, fitted, LAKE).items
    ranking = [(each.subskill, each.gain.value) for each in potentials(model, fitted, LAKE)]
    assert [(item.subskill, item.potential.value) for item in items] == ranking
    assert items[0].potential.value >= items[1].potential.value >= 0
    for item in items:
        for change in (To(item.step.counterfactual), By(item.step.counterfactual - item.step.current)):
            answer = what_if(model, fitted, LAKE, {item.subskill: change})
            assert (answer.gain, answer.clear) == (item.gain, item.clear)
        to_expert = {item.subskill: To(max(item.expert_score, item.step.current))}
        assert what_if(model, fitted, LAKE, to_expert).gain.value == pytest.approx(item.potential.value)
        assert item.potential.low <= item.potential.value <= item.potential.high
        assert item.gain.value <= item.potential.value + 1e-5


def test_someone_who_beats_the_expert_at_what_matters_most_is_told_of_their_weak_subskill(model, rng):
    strong, weak = recommend(model, fit(model, Rower("new", 2.5, -1.5).record(rng, 8)), LAKE).items[::-1]
    assert (weak.subskill, strong.potential.value) == ("catch", 0)
    assert weak.potential.low > 0


def test_potentials_that_are_too_close_to_rank_are_said_to_be(model):
    rowers = (Rower("new", power, -1.5) for power in np.linspace(-1.5, 2, 15))
    answers = [recommend(model, fit(model, r.record(np.random.default_rng(0), 8)), LAKE) for r in rowers]
    gaps = [answer.items[0].potential.value - answer.items[1].potential.value for answer in answers]
    assert "too close to rank" in answers[np.argmin(gaps)].notes[0]
    assert not any("too close" in note for note in answers[np.argmax(gaps)].notes)


@given(st.floats(-3, 3), st.floats(-200, 200))
def test_a_subskill_s_own_metric_follows_its_score_and_stays_possible(level, points):
    model = lake_model()
    metrics = model.spec.metrics | {"erg_watts": MetricSpec(better="higher", minimum=240, maximum=260)}
    about = model.about.model_copy(update={"spec": model.spec.model_copy(update={"metrics": metrics})})
    fitted = fit(model, Rower("new", level, level).record(np.random.default_rng(0), drills=True))
    answer = what_if(replace(model, about=about), fitted, LAKE, {"power": By(points), "catch": By(points)})
    watts, slip = answer.metrics["erg_watts"], answer.metrics["catch_slip"]
    assert 240 <= min(watts.current, watts.counterfactual) <= max(watts.current, watts.counterfactual) <= 260
    assert (watts.counterfactual - watts.current) * points >= 0
    assert (slip.counterfactual - slip.current) * points <= 0


def test_a_novice_far_below_the_cohort_is_still_told_what_to_work_on(model, rng):
    answer = recommend(model, fit(model, Rower("new", -8, 0).record(rng)), LAKE)
    assert (answer.items[0].subskill, answer.items[0].clear) == ("power", True)


@pytest.mark.parametrize("leg", range(4))
def test_a_person_s_own_weak_place_gains_most(model, rng, leg):
    plain, weak = (fit(model, Rower("new", weak_leg=own).record(rng, 8)) for own in (None, leg))
    usual, own = (
        np.array([s.gain for s in what_if(model, f, LAKE, {"power": To(100), "catch": To(100)}).segments])
        for f in (plain, weak)
    )
    assert own.argmax() == leg
    assert own[leg] / own.sum() > 1.3 * usual[leg] / usual.sum()


def test_a_what_if_shows_only_the_metrics_that_were_measured_for_this_person(model, rng):
    shown = [
        set(
            what_if(
                model, fit(model, Rower("new").record(rng, drills=drills)), LAKE, {"power": By(9)}
            ).metrics
        )
        for drills in (False, True)
    ]
    assert shown == [{"catch_slip", "duration"}, {"catch_slip", "duration", "erg_watts", "calm_test"}]


def test_drawn_channels_agree_as_well_as_those_of_the_current_trial():
    axis, random = np.linspace(0, 2000, 201), np.random.default_rng(0)

    def lap(sooner, noise):
        speed = 30 + 10 * np.sin((axis + sooner) / 100)
        rate = speed * np.gradient(speed, axis)
        pedals = {"throttle": (20 * rate).clip(0, 100), "brake": (-20 * rate).clip(0, 100)}
        pedals = {name: (values + 4 * noise).clip(0, 100) for name, values in pedals.items()}
        time = np.r_[0, np.cumsum(20 / (speed[1:] + speed[:-1]))]
        unrelated = noise * np.sin(axis / 60) + noise * random.normal(0, 0.02, len(axis))
        return {"speed": speed, "longitudinal_accel": rate + unrelated, "time": time, **pedals}

    now, drawn = lap(0, 0), lap(10, 1)
    then = coherent(RACING, axis, now, drawn)
    rates = [trial["speed"] * np.gradient(trial["speed"], axis) for trial in (now, then)]
    assert cosine(then["longitudinal_accel"] - now["longitudinal_accel"], rates[1] - rates[0]) > 0.97
    assert np.minimum(then["throttle"], then["brake"]).mean() < 0.01
    assert then["time"][-1] == pytest.approx(drawn["time"][-1])
