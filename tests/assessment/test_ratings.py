"""Performance that only some trials have, such as a teacher's mark."""

from dataclasses import replace

import numpy as np
import pytest

from assessment.fitting import fit
from assessment.statistics import spearman
from assessment.training import TrainingSettings, shortfalls, train
from assessment.what_if import By, what_if
from sports.spec import DomainSpec
from tests.assessment.rowers import LAKE, SPEC, Rower, assess, modelled, position, rowers


def spec_with(**subskills):
    stated = SPEC.model_dump()
    stated["metrics"] |= {"mark": {"better": "higher"}, "lean": {"better": {"near": 30}}}
    stated["subskills"] = {name: {"metrics": metrics} for name, metrics in subskills.items()}
    return DomainSpec.model_validate(stated | {"performance": {"metric": "mark", "better": "higher"}})


def marked(rower, rng, share):
    """The coach looks only at the catch, and the stopwatch mostly at power. Leaning either way is a fault."""
    person = rower.record(rng, drills=False)
    for trial in person.trials:
        trial.metrics["lean"] = 30 + np.sign(rower.habit) * (8 - 2 * rower.power + rng.normal(0, 0.5))
        if rng.random() < share:
            trial.metrics["mark"] = 5 + rower.catch + rng.normal(0, 0.4)
    return person


def trained(spec, rng):
    people = [marked(rower, rng, 0.5 * (n % 4 > 0)) for n, rower in enumerate(rowers(32, seed=1))]
    return modelled(people, spec=spec)


@pytest.mark.parametrize("evidence", ["catch_slip", "mark"])
def test_unrated_people_are_ranked_from_their_metrics_or_their_trajectories(rng, evidence):
    model, others = trained(spec_with(catch=[evidence]), rng), rowers(40, seed=2)
    answers, truth = [assess(model, marked(r, rng, 0)) for r in others], np.array([r.catch for r in others])
    assert spearman(np.array([answer.percentile.position for answer in answers]), truth) > 0.85
    assert spearman(np.array([answer.subskills["catch"].score.value for answer in answers]), truth) > 0.85


def test_a_person_s_own_ratings_count(rng):
    model, person = trained(spec_with(catch=["catch_slip"]), rng), marked(Rower("new"), rng, 0)
    praised = replace(person, trials=[replace(t, metrics=t.metrics | {"mark": 6.5}) for t in person.trials])
    assert position(model, praised) > position(model, person) + 3


def test_a_metric_that_is_best_near_a_value_is_as_bad_on_either_side(rng):
    model = trained(spec_with(catch=["catch_slip"], posture=["lean"]), rng)
    for side in (-1, 1):
        weak, strong = (marked(Rower("new", power, habit=side / 10), rng, 0) for power in (-1.5, 1.5))
        assert assess(model, weak).subskills["posture"].score.value < 25
        assert assess(model, strong).subskills["posture"].score.value > 75
        lean = what_if(model, fit(model, weak), LAKE, {"posture": By(30)}).metrics["lean"]
        assert 0 < side * (lean.counterfactual - 30) < side * (lean.current - 30)


def test_the_report_says_how_well_ratings_are_foretold(rng):
    people = [marked(rower, rng, 0.7) for rower in rowers(24, seed=1)]
    forecast = train(spec_with(catch=["catch_slip"]), [LAKE], people, TrainingSettings()).report.forecast
    assert forecast["duration"] < 0.75 < min(forecast["model"], forecast["best_metric"])


def test_needs_say_when_too_few_have_the_performance_measure():
    spec = spec_with(catch=["catch_slip"])
    assert shortfalls(spec, 12, 8) == []
    (need,) = shortfalls(spec, 12, 0)
    assert "performance measure mark" in need
