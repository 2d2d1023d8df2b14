"""Terms of the model that only a cohort made for them can show. Each test fails without its term."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
import torch
from scipy.stats import skew

from assessment.change import change
from assessment.fitting import fit
from assessment.records import Context
from assessment.skill import predict
from assessment.statistics import spearman
from models.sail.features import Transform
from models.sail.likelihood import minimise, trajectory_loss
from sports.spec import DomainSpec
from tests.assessment.rowers import (
    LAKE,
    LAYOUT,
    RIVER,
    SPEC,
    START,
    Rower,
    after,
    assess,
    joined,
    lake_model,
    modelled,
    position,
    records,
    rowers,
    score,
)


def slowed(trial, factor, where=slice(None)):
    speed, pace = trial.aligned["speed"].copy(), np.diff(trial.aligned["time"], prepend=0)
    speed[where] /= factor
    pace[where] *= factor
    aligned = trial.aligned | {"speed": speed, "time": pace.cumsum()}
    return replace(trial, aligned=aligned, metrics=trial.metrics | {"duration": pace.sum()})


def all_slowed(person, factor):
    return replace(person, trials=[slowed(trial, factor) for trial in person.trials])


def test_a_way_of_their_own_that_nobody_in_the_cohort_has_is_foretold(rng):
    person, bump = Rower("new").record(rng, 8), 8 * np.exp(-(((np.arange(81) - 40) / 3) ** 2))
    plain = predict(lake_model(), fit(lake_model(), person), LAKE).channels["blade_angle"]
    for trial in person.trials:
        trial.aligned["blade_angle"] += bump
    own = predict(lake_model(), fit(lake_model(), person), LAKE).channels["blade_angle"]
    assert own[40] - plain[40] > 4


def test_someone_whom_one_context_suits_is_foretold_to_do_better_there(rng):
    def both(rower, liking):
        home, away = (rower.record(rng, 6, place) for place in (LAKE, RIVER))
        return joined(all_slowed(home, 1 - liking), all_slowed(away, 1 + liking))

    model = modelled([both(rower, rng.normal(0, 0.02)) for rower in rowers(20, seed=1)])
    person = both(Rower("new"), 0.04)
    foretold = [predict(model, fit(model, person), place).performance.value for place in (LAKE, RIVER)]
    times = np.reshape([trial.metrics["duration"] for trial in person.trials], (2, -1))
    assert foretold == pytest.approx(times.mean(1), rel=0.01)


def test_wild_trials_among_those_trained_on_leave_no_dent_in_the_bases():
    people = records(16, seed=1, trials=6)
    wild = [replace(p, trials=[*p.trials[:-1], slowed(p.trials[-1], 2, slice(30, 40))]) for p in people[:6]]
    clean, spoiled = (
        modelled(cohort).trained.contexts[LAKE.key].bases.middle[30:40, 0].mean().item()
        for cohort in (people, wild + people[6:])
    )
    assert spoiled == pytest.approx(clean, rel=0.01)


def test_a_good_day_is_no_change_however_many_trials_show_it(rng):
    rower = Rower("new")
    days = rower.record(rng, 40, drills=False), rower.better(power=0.22).record(rng, 40, drills=False, day=1)
    moved = change(lake_model(), joined(*days), START + timedelta(days=0.9), START + timedelta(days=2), 40)
    assert moved.percentile.value > 0
    assert not moved.changed


def test_a_few_people_still_show_that_speed_and_time_go_together():
    """Were that doubted, what the two share would be put down to noise, and the quick called average."""
    model = modelled(records(8, seed=1))
    variance = model.trained.shared.variance.person
    speed = model.trained.shared.on_channels[0, :-1].sum(0).bool()
    assert (variance[0, speed].abs() / (variance[0, 0] * variance.diagonal()[speed]).sqrt()).max() > 0.8


def test_a_few_estimates_that_are_small_by_chance_do_not_make_the_prior_certain():
    estimates = torch.tensor([[0.8], [-0.9], [0.7], [-0.6]]).double()
    one = torch.ones(1, 1).double()
    (log_scale,) = minimise(
        lambda scale: trajectory_loss(scale, estimates, one.expand(4, 1), one), [0 * one[0]], [1]
    )
    assert log_scale.sigmoid() > 0.3  # the posterior variance of each


def with_metrics(catch, performance="duration"):
    stated = SPEC.model_dump()
    stated["metrics"] |= {name: {"better": "higher"} for name in ("first", "second", "third", "mark")}
    stated["subskills"] = {"catch": {"metrics": catch}}
    better = "lower" if performance == "duration" else "higher"
    return DomainSpec.model_validate(stated | {"performance": {"metric": performance, "better": better}})


def measured(person, rng, noise=0.2, **metrics):
    for trial in person.trials:
        trial.metrics.update({name: 10 + value + rng.normal(0, noise) for name, value in metrics.items()})
    return person


def test_a_metric_that_disagrees_with_the_others_of_its_subskill_counts_less(rng):
    def record(rower):
        values = {"first": rower.catch, "second": rower.catch, "third": 0.3 * rower.catch + rower.habit}
        return measured(rower.record(rng, drills=False), rng, **values)

    model = modelled(list(map(record, rowers(30, seed=1))), spec=with_metrics(["first", "second", "third"]))
    low, high = (score(model, record(Rower("new", habit=habit)), "catch").value for habit in (-1.5, 1.5))
    assert high - low < 15


def test_a_metric_that_repeats_only_within_each_context_still_shows_its_subskill(rng):
    def record(rower):
        visits = (rower.record(rng, 4, place, drills=False) for place in (LAKE, RIVER))
        return joined(
            *(measured(v, rng, first=s * rower.catch) for v, s in zip(visits, (1, -1), strict=True))
        )

    assert modelled(list(map(record, rowers(12, seed=1))), spec=with_metrics(["first"])).trained.space.visible


def test_marks_that_crowd_at_the_top_of_their_scale_are_made_symmetric(rng):
    marks = torch.from_numpy(10 - rng.exponential(1, (200, 1)))
    assert abs(skew(Transform.learn([marks], powers=True)(marks))) < 0.6 < 1.5 < abs(skew(marks))


def test_pieces_that_prove_alike_rank_people_who_share_none(rng):
    club, pieces = rowers(40, seed=1), [Context(n, f"piece-{n}", LAYOUT) for n in range(10)]
    people = []
    for number, rower in enumerate(club):
        person = measured(rower.record(rng, 2, drills=False), rng, first=rower.catch, mark=rower.catch)
        people.append(replace(person, trials=[replace(t, context=number // 4) for t in person.trials]))
    model = modelled(people, pieces, with_metrics(["first"], "mark"))
    assert {assess(model, person).group for person in people} == {"piece-0"}
    found = np.array([position(model, person) for person in people])
    assert spearman(found, np.array([rower.catch for rower in club])) > 0.85


def test_a_few_marks_are_enough_to_place_someone_who_has_none(rng):
    """Each of the ten has one, so no correlation with it is well known. A regression still is."""
    people = [
        joined(
            measured(r.record(rng, 1), rng, first=r.catch, mark=r.catch),
            measured(r.record(rng), rng, first=r.catch),
        )
        for r in rowers(10, seed=1)
    ]
    model = modelled(people, spec=with_metrics(["first"], "mark"))
    unmarked = (measured(Rower("new", catch=level).record(rng), rng, first=level) for level in (-1, 1))
    low, high = (predict(model, fit(model, person), LAKE).performance.value for person in unmarked)
    assert high - low == pytest.approx(2, abs=0.5)


def test_a_prediction_in_a_club_that_only_drills_link_allows_for_what_they_miss(rng):
    """A knack that no subskill holds is worth 3% of the time. The river's club may well have more of it."""
    people = [
        all_slowed(rower.record(rng, context=(LAKE, RIVER)[n % 2]), 1 + rng.normal(0, 0.03))
        for n, rower in enumerate(rowers(32, seed=1))
    ]
    model = modelled(people)
    fitted = fit(model, Rower("new").record(rng, 8))
    there = predict(model, fitted, RIVER).performance
    assert (there.high - there.low) / there.value > 0.12


def test_someone_new_to_a_context_of_one_visitor_is_not_scored_by_that_visitor_s_habits(rng):
    visitor = Rower("visitor")
    odd = visitor.record(rng, context=RIVER, drills=False, day=1)
    for trial in odd.trials:
        trial.aligned["effort"] -= 12
    model = after(lake_model(), [joined(visitor.record(rng), odd)])
    found = score(model, Rower("new").record(rng, 8, RIVER, drills=False, day=1), "power")
    assert found.value == pytest.approx(50, abs=25)


def test_trials_from_long_ago_hardly_shape_the_trial_that_is_foretold(rng):
    rower, bump = Rower("new"), 8 * np.exp(-(((np.arange(81) - 40) / 3) ** 2))
    old, new = rower.record(rng, 8), rower.record(rng, 4, day=400)
    plain = predict(lake_model(), fit(lake_model(), joined(old, new)), LAKE).channels["blade_angle"]
    for trial in old.trials:
        trial.aligned["blade_angle"] += bump
    own = predict(lake_model(), fit(lake_model(), joined(old, new)), LAKE).channels["blade_angle"]
    assert abs(own[40] - plain[40]) < 1


def test_a_subskill_that_moves_the_metric_of_another_keeps_its_credit(rng):
    """Power adds to what is measured of the catch, and a drill of the catch shows that it does."""
    stated = SPEC.model_dump()
    stated["metrics"] |= {name: {"better": "higher"} for name in ("force", "catch_test")}
    stated["subskills"] = {
        "power": {"metrics": ["force"]},
        "catch": {"metrics": ["catch_slip", "catch_test"]},
    }
    people = []
    for rower in rowers(80, seed=1):
        slip = -rower.catch - 0.6 * rower.power
        people.append(measured(rower.record(rng), rng, force=rower.power, catch_slip=slip))
        people[-1].drills[0].values["catch_test"] = rower.catch + rng.normal(0, 0.3)
    loadings = modelled(people, spec=DomainSpec.model_validate(stated)).trained.slices.loadings
    assert loadings[2, 0] / loadings[2, 1] == pytest.approx(0.6, abs=0.25)


def test_a_better_metric_never_lowers_its_own_subskill(rng):
    def record(rower, third):
        return measured(
            rower.record(rng, drills=False), rng, first=rower.catch, second=rower.catch, third=third
        )

    people = [record(rower, -rower.catch) for rower in rowers(20, seed=1)]
    assert (
        modelled(people, spec=with_metrics(["first", "second", "third"])).trained.slices.loadings[3, 0] >= 0
    )


def test_a_cohort_with_no_metric_of_any_subskill_is_still_ranked(rng):
    model = modelled(records(10, seed=1), spec=with_metrics(["first"]))
    weak, strong = (position(model, Rower("new", power=level).record(rng)) for level in (-1, 1))
    assert not model.trained.space.measured.any()
    assert strong > weak + 20
