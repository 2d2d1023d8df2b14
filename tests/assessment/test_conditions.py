"""Skill holds still when conditions change, declared or not, and moves when it is skill that changed."""

from datetime import timedelta
from functools import cache

import numpy as np
import pytest

from assessment.change import change
from assessment.fitting import fit, window_of
from assessment.model import RECIPES
from assessment.records import RefusedError
from assessment.skill import expert_trial, predict
from assessment.statistics import spearman
from assessment.training import TrainingSettings, assemble
from assessment.what_if import By, what_if
from models.paper import network
from tests.assessment.rowers import (
    LAKE,
    SPEC,
    START,
    Rower,
    after,
    assess,
    joined,
    modelled,
    position,
    records,
    rowers,
)

CLUB, PAST = rowers(12, seed=0), records(12, seed=0, trials=6)


def outing(rng, rise=0.0, trials=4, **conditions):
    """The club, who trained the model, come back a week later."""
    later = (
        r.better(power=rise, catch=rise).record(rng, trials, drills=False, day=7, **conditions) for r in CLUB
    )
    return list(map(joined, PAST, later))


def positions(model, people, last=None):
    return np.array([position(model, person, last) for person in people])


@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize("last", [4, None])
def test_a_rough_day_after_training_moves_nobody(model, rng, declared, last):
    people = outing(rng, water="rough", declared=declared)
    before, then = positions(model, PAST), positions(after(model, people), people, last)
    assert abs(np.median(then - before)) < 5
    assert spearman(before, then) > 0.9
    assert np.median(positions(model, people, 4) - before) < -100, "the others' trials are what tells"


def test_a_window_within_a_rough_day_leans_on_the_past(model, rng):
    people = outing(rng, water="rough", declared=False)
    assert len(window_of(after(model, people), people[0], 1).trials) == len(people[0].trials)
    assert len(window_of(model, PAST[0], 1).trials) == 1


def test_a_rough_day_among_the_training_trials_moves_nobody(rng):
    people = outing(rng, water="rough")
    model = modelled(people)
    assert np.abs(positions(model, people, 4) - positions(model, PAST)).mean() < 8


def test_a_class_that_improves_on_one_day_keeps_its_rise(model, rng):
    people = outing(rng, rise=1)
    rise = np.mean(positions(after(model, people), people, 4) - positions(model, PAST))
    assert rise == pytest.approx(np.mean(positions(model, people, 4) - positions(model, PAST)))
    assert rise > 25


def test_a_window_that_conditions_leave_saying_little_rests_on_the_past(model, rng):
    """Each meets water of their own, so this day does not rank them at all."""
    later = (r.record(rng, drills=False, day=7, water="rough", wind=rng.uniform(-15, 15)) for r in CLUB)
    people = list(map(joined, PAST, later))
    revised = after(model, people)
    assert np.abs(positions(revised, people, 4) - positions(model, PAST)).mean() < 10
    assert assess(revised, people[0], 4).trials == 4


@cache
def all_weather():
    rng = np.random.default_rng(1)
    days = [("flat", 0), ("rough", 7)]
    people = [
        joined(
            *(
                r.record(rng, day=day, water=water, wind=rng.normal(0, 4), declared=True)
                for water, day in days
            )
        )
        for r in rowers(24, seed=1)
    ]
    return modelled(people)


@pytest.mark.parametrize("trained_on_it", [True, False])
def test_a_newcomer_in_declared_conditions_gets_what_their_twin_does(model, rng, trained_on_it):
    model = all_weather() if trained_on_it else after(model, outing(rng, water="rough", declared=True))
    gaps = []
    for rower in rowers(10, seed=5):
        flat, rough = (
            rower.record(np.random.default_rng(3), drills=False, day=30, declared=True, **conditions)
            for conditions in ({}, {"water": "rough", "wind": 6.0 * trained_on_it})
        )
        gaps.append(position(model, rough) - position(model, flat))
    assert np.abs(gaps).mean() < 8


def test_answers_are_for_the_latest_conditions_unless_others_are_asked_for(rng):
    model = all_weather()
    fitted = fit(model, Rower("new").record(rng, day=30, water="rough", declared=True))
    rough, flat = predict(model, fitted, LAKE), predict(model, fitted, LAKE, {"water": "Flat"})
    assert (rough.conditions, flat.conditions) == (
        {"water": "rough", "wind": 0},
        {"water": "flat", "wind": 0},
    )
    assert flat.performance.value / rough.performance.value == pytest.approx(0.8, abs=0.02)
    assert np.mean(rough.channels["speed"]) / np.mean(flat.channels["speed"]) == pytest.approx(0.8, abs=0.02)
    answer = what_if(model, fitted, LAKE, {"power": By(10)}, {"water": "flat"})
    assert answer.current == flat.channels
    times = [expert_trial(model, LAKE, {"water": water})["time"][-1] for water in ("flat", "rough")]
    assert times[0] < flat.performance.value < times[1] < rough.performance.value


def test_a_condition_that_the_model_cannot_allow_for_is_named(model, rng):
    fitted = fit(model, Rower("new").record(rng))
    assert "water=rough" in predict(model, fitted, LAKE, {"water": "rough"}).notes[0]
    with pytest.raises(RefusedError, match="no condition tide"):
        predict(model, fitted, LAKE, {"tide": "high"})


def test_a_stranger_alone_on_a_bad_day_gets_an_interval_that_says_so(model, rng):
    flat, rough = (Rower("new", 1, 1).record(rng, drills=False, day=30, water=w) for w in ("flat", "rough"))
    unsure, sure = assess(model, rough), assess(model, flat)
    assert unsure.percentile.position < 0 < sure.percentile.position < unsure.percentile.position_high
    assert "bad conditions" in unsure.notes[0]
    assert sure.percentile.position_high - sure.percentile.position_low < 35


def test_a_known_person_alone_on_a_bad_day_keeps_their_level_and_is_told_why(model, rng):
    person = joined(PAST[0], CLUB[0].record(rng, drills=False, day=7, water="rough"))
    answer = assess(model, person)
    assert answer.percentile.position == pytest.approx(position(model, PAST[0]), abs=3)
    assert answer.percentile.position_low < -100
    moved = change(model, person, START + timedelta(days=1), START + timedelta(days=9))
    assert not moved.changed
    assert "bad conditions" in moved.notes[-1]


def test_a_novice_on_a_day_that_others_vouch_for_is_known_to_be_one(model, rng):
    novice = Rower("new", -5, -5).record(rng, drills=False, day=7)
    assert assess(model, novice).percentile.position_high > 50
    assert assess(after(model, [*outing(rng), novice]), novice).percentile.position_high < 0


def collapse(rng, **conditions):
    strong = Rower("new", 1.5, 1.5).record(rng, 12, drills=False, day=30)
    person = joined(strong, Rower("new", -4, -4).record(rng, drills=False, day=400, **conditions))
    return person, (START + timedelta(days=100), START + timedelta(days=500))


def test_a_lone_fall_leaves_the_change_and_the_next_trial_as_unsure_as_the_skill(model, rng):
    person, dates = collapse(rng)
    moved, foretold = change(model, person, *dates), predict(model, fit(model, person), LAKE).performance
    assert moved.percentile.low < -100 < 0 < moved.percentile.high
    assert not moved.changed
    times = [trial.metrics["duration"] for trial in person.trials]
    assert foretold.low < np.median(times[:12]) < np.median(times[12:]) < foretold.high


def test_a_lone_fall_in_conditions_that_are_declared_to_be_the_usual_ones_is_a_fall(model, rng):
    person, dates = collapse(rng, declared=True)
    answer, moved = assess(model, person), change(model, person, *dates)
    assert answer.percentile.position_high < 0
    assert moved.changed
    assert not any("bad conditions" in note for note in answer.notes + moved.notes)


def test_a_stranger_in_declared_conditions_that_nobody_has_met_may_be_much_better(model, rng):
    """Even if they look average."""
    person = Rower("new").record(rng, drills=False, day=30, declared=True)
    plain = assess(model, person).percentile
    for trial in person.trials:
        trial.conditions["water"] = "rough"
    assert plain.position_high < 75 < 110 < assess(model, person).percentile.position_high


def test_a_stranger_seen_only_in_unknown_conditions_is_not_foretold_to_be_slow_in_the_usual_ones(model, rng):
    rower = Rower("new", 1, 1)
    fitted = fit(model, rower.record(rng, drills=False, day=30, water="rough", declared=True))
    foretold = predict(model, fitted, LAKE, {"water": "flat"}).performance
    assert foretold.low < rower.piece(rng).metrics["duration"] < foretold.high


def test_a_change_from_one_weather_to_another_is_less_sure(rng):
    widths = []
    for water in ("flat", "rough"):
        days = ((30, "flat"), (31, water))
        person = joined(*(Rower("new").record(rng, 16, day=d, water=w, declared=True) for d, w in days))
        moved = change(all_weather(), person, START + timedelta(days=30.5), START + timedelta(days=32))
        widths.append(moved.scores["catch"].high - moved.scores["catch"].low)
    assert widths[1] > 1.35 * widths[0]


def test_a_recipe_that_knows_no_conditions_claims_no_change_across_them(monkeypatch, rng):
    monkeypatch.setattr(network, "MOST_STEPS", 60)
    model = assemble(SPEC, [LAKE], PAST, RECIPES["paper"], TrainingSettings())
    rough = CLUB[0].record(rng, drills=False, day=7, water="rough", declared=True)
    moved = change(model, joined(PAST[0], rough), START + timedelta(days=1), START + timedelta(days=9))
    assert moved.percentile.value < -50 < 0 < moved.percentile.high
    assert not moved.changed
    assert "different conditions" in moved.notes[-1]


def test_someone_who_leaves_out_a_condition_has_what_the_others_in_that_weather_have(model, rng):
    """The rough day was also windy, and the wind is all that one of them does not state."""
    later = [
        joined(*(r.record(rng, 2, drills=False, day=d, declared=True, **met) for d, met in days))
        for r in CLUB
        for days in [((6, {}), (7, {"water": "rough", "wind": 10 + rng.normal(0, 3)}))]
    ]
    vague = CLUB[0].record(rng, drills=False, day=7, water="rough", wind=10, declared=True)
    plain = position(revised := after(model, list(map(joined, PAST, later))), vague)
    for trial in vague.trials:
        del trial.conditions["wind"]
    assert position(revised, vague) == pytest.approx(plain, abs=20)


def test_a_window_of_declared_bad_weather_leans_on_the_past_too(model, rng):
    people = outing(rng, water="rough", declared=True)
    assert len(window_of(after(model, people), people[0], 4).trials) == len(people[0].trials)
