"""A change of conditions is not reported as a change of skill, and a class that learns is."""

import itertools

import pytest

from tests.app.modes import embedded_only
from tests.harness import rowing
from tests.harness.cohorts import Cohort, day, ok
from tests.harness.deployment import eventually

WEATHER = rowing.SPEC | {"conditions": {"water": {"values": ["flat", "rough"]}}}
PEOPLE, PIECES = 8, 3
_seeds = itertools.count()


def row(cohort, on, rise=0.0, context="lake", **params):
    """Everyone rows on one day. Rough water and less power are alike in the simulated pieces."""
    for person, _ in itertools.product(range(PEOPLE), range(PIECES)):
        body = rowing.piece(next(_seeds), power=3 * person / PEOPLE - 1.5 + rise, catch=person % 3 - 1)
        moment = day(on + next(_seeds) % 50 / 1e4)
        ok(cohort.upload(f"r{person}", body, context, recorded_at=moment, **params), 201)


def changes(cohort, before, after):
    eventually(cohort.is_idle)
    dates = {"before": day(before + 0.2), "after": day(after + 0.2)}
    return [ok(cohort.get(f"participants/r{person}/change", **dates)) for person in range(PEOPLE)]


def is_in_doubt(answer):
    spans_both = answer["percentile"]["low"] < 0 < answer["percentile"]["value"]
    return spans_both and not answer["changed"] and any("first day" in note for note in answer["notes"])


def test_a_bad_first_day_is_no_improvement_before_or_after_retraining(service):
    cohort = Cohort(service, WEATHER)
    row(cohort, 0, -2.5)
    cohort.train()
    row(cohort, 7)
    assert all(map(is_in_doubt, changes(cohort, 0, 7)))
    ok(cohort.put("models/current", {"model": cohort.train()}))
    assert all(map(is_in_doubt, changes(cohort, 0, 7)))


@embedded_only
def test_a_bad_first_day_in_a_second_context_is_no_improvement_on_the_first_context(service):
    cohort = Cohort(service, WEATHER)
    row(cohort, 0)
    cohort.train()
    row(cohort, 7, -2.5, "river")
    row(cohort, 14, 0, "river")
    assert all(map(is_in_doubt, changes(cohort, 0, 14) + changes(cohort, 7, 14)))


@embedded_only
def test_a_bad_weekend_after_a_test_piece_is_in_doubt_until_a_model_has_seen_it_declared(service):
    cohort = Cohort(service, WEATHER)
    ok(cohort.upload("coach", rowing.piece(999), "lake", recorded_at=day(-7)), 201)
    row(cohort, 0, -2.5)
    row(cohort, 1, -2.5)
    cohort.train()
    rough = [f"participants/r{n}/trials/{t['id']}" for n in range(PEOPLE) for t in cohort.trials(f"r{n}")]
    row(cohort, 7, condition="water=flat")
    assert all(map(is_in_doubt, changes(cohort, 1, 7)))
    for path in rough:
        ok(cohort.patch(path, {"conditions": {"water": "rough"}}))
    assert all(map(is_in_doubt, changes(cohort, 1, 7)))
    ok(cohort.put("models/current", {"model": cohort.train()}))
    settled = changes(cohort, 1, 7)
    assert not any(answer["notes"] for answer in settled)
    assert sum(answer["changed"] for answer in settled) <= 1


@embedded_only
@pytest.mark.parametrize(
    ("spec", "rise", "declared"),
    [(WEATHER, 2.5, {"condition": "water=flat"}), (rowing.SPEC, 2.5, {}), (WEATHER, 0.9, {})],
    ids=["declared to be usual", "no weather in the domain", "a rise that a lesson can give"],
)
def test_a_class_that_improves_after_its_first_day_is_told_so(service, spec, rise, declared):
    cohort = Cohort(service, spec)
    row(cohort, 0, -rise, **declared)
    cohort.train()
    row(cohort, 7)
    assert all(answer["changed"] and not answer["notes"] for answer in changes(cohort, 0, 7))
