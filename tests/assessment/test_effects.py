"""The statistics of effects, on schools whose segments' losses are drawn directly."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from assessment.effects import Change, Pair, Taught, find_effects

SCHOOLS, NOISE = 30, 0.1


def school(seed, *, pupils=40, segments=10, pairs=1, fading=0.0, taught_share=1.0, lasting=False):
    """Return pairs in which the worst segment is taught, and in which the drill `good` gains 0.3.

    With `lasting`, each pupil responds to every lesson in a way of their own.
    """
    rng, found = np.random.default_rng(seed), []
    sensitivity, variance = np.full(segments, 1 / segments), np.full(segments, NOISE**2)
    for pupil in range(pupils):
        response = rng.normal(0, 0.4) * lasting
        for _ in range(pairs):
            habits = rng.normal(0, 0.05, segments) + rng.exponential(0.4, segments) * (
                rng.random(segments) < 0.2
            )
            luck, later = rng.normal(0, NOISE, (2, segments))
            gain = luck - later + fading * habits + rng.normal(1, 0.5) * 0.1
            worst, drill, taught = int((habits + luck).argmax()), ("good", "idle")[pupil % 2], []
            if rng.random() < taught_share:
                gain[worst] += response + 0.3 * (drill == "good")
                taught = [Taught(len(found), worst, drill=drill)]
            change = Change(date(2025, 1, 1), habits + luck, variance, gain, 2 * variance, sensitivity)
            found.append(Pair(pupil, 0, change, taught))
    return found


def by_drill(pairs):
    return find_effects(pairs, lambda item: item.drill)


@pytest.mark.parametrize(
    "kind",
    [{}, {"segments": 1, "pairs": 2, "taught_share": 0.5}, {"pairs": 3, "lasting": True}],
    ids=["luck and learning", "one segment", "the same pupil again"],
)
def test_a_drill_that_does_nothing_is_not_credited_with_what_happens_anyway(kind):
    found = [by_drill(school(seed, **kind)) for seed in range(SCHOOLS)]
    idle, good = ([each[name] for each in found] for name in ("idle", "good"))
    assert np.mean([each.before_and_after for each in idle]) > 0.08
    assert np.mean([each.effect.value for each in idle]) == pytest.approx(0, abs=0.04)
    assert np.mean([each.effect.value for each in good]) == pytest.approx(0.3, abs=0.05)
    assert np.mean([each.effect.low <= 0 <= each.effect.high for each in idle]) >= 0.8
    assert np.mean([each.clear for each in idle]) <= 0.14


def test_most_of_what_faults_lose_by_themselves_is_not_credited_either():
    idle = [by_drill(school(seed, fading=0.25))["idle"] for seed in range(SCHOOLS)]
    assert sum(each.effect.value for each in idle) < 0.4 * sum(each.before_and_after for each in idle)


def test_many_lessons_to_a_few_pupils_are_shrunk_and_never_clear():
    good = by_drill(school(0, pupils=2, pairs=40))["good"]
    assert (good.lessons, good.participants, good.clear) == (40, 1, False)
    assert good.effect.value == pytest.approx(0.15, abs=0.04)


def test_nothing_is_claimed_without_controls_or_for_two_drills_at_once():
    assert by_drill(school(0, segments=1)) == {}
    both = [
        Pair(p.pupil, 0, p.change, [*p.taught, Taught(-1, p.taught[0].segment, drill="x")]) for p in school(0)
    ]
    assert by_drill(both) == {}


def test_outings_of_one_trial_are_measured_and_unknown_costs_are_not():
    def without(*fields):
        unknown = dict.fromkeys(fields, np.full(10, np.nan))
        return by_drill([replace(pair, change=replace(pair.change, **unknown)) for pair in school(0)])

    good, idle = without("loss_variance", "gain_variance").values()
    assert (good.clear, idle.clear) == (True, False)
    assert good.effect.low < 0.3 < good.effect.high
    assert without("loss", "gain", "loss_variance", "gain_variance") == {}
