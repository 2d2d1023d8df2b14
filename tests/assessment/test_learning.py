"""Answers describe a learner as they are now, and hold still for someone who does not improve."""

from dataclasses import replace
from datetime import timedelta
from functools import cache

import numpy as np
import pytest

from assessment.arrays import periods
from assessment.change import change
from assessment.fitting import fit
from assessment.model import Model
from assessment.skill import predict
from tests.assessment.rowers import (
    LAKE,
    RIVER,
    START,
    Rower,
    assess,
    joined,
    lake_model,
    modelled,
    position,
    rowers,
)

RISES = (-2.0, -0.7, 0.0)


def course(rower, rng, rises=RISES, places=(LAKE, LAKE, LAKE)):
    """Outings two days apart."""
    outings = enumerate(zip(rises, places, strict=True))
    return joined(
        *(
            rower.better(power=r, catch=r).record(rng, 5, at, drills=False, day=2 * n)
            for n, (r, at) in outings
        )
    )


@cache
def school():
    rng = np.random.default_rng(2)
    return modelled([course(rower, rng) for rower in rowers(20, seed=2)])


@pytest.mark.parametrize("trained", [lake_model, school])
def test_a_quick_learner_is_placed_and_predicted_as_they_are_now(trained, rng):
    model, gaps, errors = trained(), [], []
    for rower in rowers(10, seed=5):
        pupil, twin = course(rower, rng), rower.record(rng, 12, drills=False)
        gaps.append(position(model, pupil) - position(model, twin))
        usual = np.mean([trial.metrics["duration"] for trial in twin.trials])
        errors.append(predict(model, fit(model, pupil), LAKE).performance.value / usual - 1)
        assert change(model, pupil, START + timedelta(days=1), START + timedelta(days=9)).changed
    assert abs(np.mean(gaps)) < 4
    assert abs(np.mean(errors)) < 0.006


def test_learning_is_followed_from_one_context_to_another(rng):
    model = modelled([course(r, rng, places=(LAKE, RIVER, LAKE)) for r in rowers(20, seed=2)])
    gaps = [
        position(model, course(r, rng, places=(RIVER, RIVER, LAKE)))
        - position(model, r.record(rng, 12, drills=False))
        for r in rowers(10, seed=5)
    ]
    assert abs(np.mean(gaps)) < 8


def test_someone_who_does_not_improve_is_not_credited_with_the_cohort_s_learning(rng):
    gaps = [
        position(school(), course(r, rng, (0, 0, 0))) - position(school(), r.record(rng, 12, drills=False))
        for r in rowers(10, seed=5)
    ]
    assert abs(np.mean(gaps)) < 3


def test_the_share_of_learners_comes_from_the_cohort(rng):
    steady = modelled([course(rower, rng, (0, 0, 0)) for rower in rowers(20, seed=2)])
    once = joined(*(Rower("new").record(rng, 1, drills=False, day=day) for day in (0, 2)))
    gains = [m.trained._outings(m.cohort([once]))[0][0].gains[0] for m in (steady, school())]
    assert gains[0] < 0.05 < 0.2 < gains[1]


@pytest.mark.parametrize(("rises", "each"), [((0, 0, 0), 1), (RISES, 3)])
def test_training_splits_a_month_into_outings_only_if_the_cohort_improves(model, rng, rises, each):
    people = [course(rower, rng, rises) for rower in rowers(12, seed=2)]
    assert len(periods(model.columns, people)) == each * len(people)


def test_a_model_stored_without_the_learning_term_averages_as_it_did_and_says_so(rng):
    state = school().trained.state()
    del state["shared.learning.shares"]
    stored = replace(
        school(), about=school().about.model_copy(update={"format": 2}), frozen=school().recipe.load(state)
    )
    stored, pupil = Model.from_bytes(stored.to_bytes()), course(Rower("new"), rng)
    assert position(stored, pupil) < position(school(), pupil) - 2
    assert "follow people as they learn" in assess(stored, pupil).notes[0]
