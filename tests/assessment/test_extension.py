"""What is learned after training comes to rest, uses nothing later, and leaves ordinary days alone."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from assessment.extension import Visit, bases_stages, build_bases, day_effect, day_of, visits_to, witnesses
from assessment.fitting import fit
from assessment.model import Model
from assessment.skill import history, predict, trial_embeddings
from tests.assessment.rowers import LAKE, POOL, RIVER, START, Rower, after, joined, position, records, rowers

CLUB, PAST = rowers(10, seed=0), records(10, seed=0, trials=6)


def club_day(rng, day, people=PAST, stagger=0.0, **options):
    """The club comes back, each `stagger` days after the one before."""
    later = (r.record(rng, drills=False, day=day + n * stagger, **options) for n, r in enumerate(CLUB))
    return list(map(joined, people, later))


def effect_on(model, day, people, context=LAKE):
    return day_effect(model, context.key, day_of(START) + day, people)


def test_ordinary_days_are_exactly_neutral(model, rng):
    effects = [effect_on(model, day, club_day(rng, day, stagger=0.004)) for day in range(1, 31)]
    assert sum(effect is not None for effect in effects) <= 1


def test_the_day_of_training_is_not_counted_again(model):
    assert effect_on(model, 0, PAST) is None


@pytest.mark.parametrize("stagger", [0, 0.004, 0.05])
def test_a_mildly_bad_day_is_taken_out(model, rng, stagger):
    people = club_day(rng, 7, stagger=stagger, wind=4)
    before = np.mean([position(model, person) for person in PAST])
    assert np.mean([position(model, person, 4) for person in people]) < before - 20
    assert np.mean([position(after(model, people), p, 4) for p in people]) == pytest.approx(before, abs=4)


def test_two_people_cannot_show_a_day_effect(model, rng):
    assert effect_on(model, 7, club_day(rng, 7, water="rough")[:2]) is None


def test_a_month_of_bad_days_leaves_skill_where_it_was(model, rng):
    people = PAST
    for day in range(1, 31):
        people = club_day(rng, day, people, trials=2, wind=rng.uniform(3, 8))
    revised = after(model, people)
    moves = [position(revised, now) - position(model, then) for now, then in zip(people, PAST, strict=True)]
    assert abs(np.mean(moves)) < 6


def test_ordinary_laps_by_known_people_do_not_touch_the_newcomers_who_came_before_them(model, rng):
    novices = [Rower(f"novice {n}", -4, -4).record(rng, drills=False, day=7.3) for n in range(3)]
    assert effect_on(model, 7, novices + club_day(rng, 7.35)) is None


def test_a_day_that_turns_bad_is_seen_among_people_with_no_past(model, rng):
    mornings = [replace(r, name=f"new {r.name}").record(rng, drills=False, day=7.3) for r in CLUB]
    people = club_day(rng, 7.6, mornings, wind=8)
    revised = after(model, people)
    moves = [position(revised, a) - position(model, b) for a, b in zip(people, mornings, strict=True)]
    assert np.abs(moves).mean() < 5


def test_newcomers_do_not_hide_a_bad_day_that_known_people_show(model, rng):
    known = club_day(rng, 7, trials=8, wind=8)[:3]
    newcomers = [r.record(rng, 8, drills=False, day=7, wind=8) for r in rowers(12, seed=9)]
    revised = after(model, known + newcomers)
    moves = [
        position(revised, now, 4) - position(model, then) for now, then in zip(known, PAST, strict=False)
    ]
    assert abs(np.mean(moves)) < 8


def test_a_bad_morning_is_not_credited_to_someone_who_comes_that_evening(model, rng):
    late = Rower("late").record(rng, drills=False, day=7.7)
    revised = after(model, [*club_day(rng, 7.3, water="rough"), late])
    assert position(revised, late) == position(model, late)


@pytest.mark.parametrize("options", [{"wind": 5}, {"water": "rough", "declared": True}, {"context": RIVER}])
def test_later_trials_never_move_the_past(model, rng, options):
    people = club_day(rng, 9, club_day(rng, 7, stagger=0.007, **options), stagger=0.007, **options)
    whole = after(model, people)
    for days in (7.016, 7.05, 8, 9.03):
        moment = START + timedelta(days=days)
        so_far = [person.until(moment) for person in people]
        then = after(model, so_far)
        for person, known in zip(people[:4], so_far, strict=False):
            assert fit(whole.as_of(moment), known).embedding == pytest.approx(
                fit(then, known).embedding, abs=1e-4
            )
            rows = zip(trial_embeddings(whole, person, 8), trial_embeddings(then, known, 8), strict=False)
            assert all(new.embedding == pytest.approx(old.embedding, abs=1e-4) for new, old in rows)
            points = zip(history(whole, person), history(then, known), strict=False)
            assert all(
                n.percentile.position == pytest.approx(o.percentile.position, abs=0.02) for n, o in points
            )


def test_two_added_contexts_on_one_course_come_to_rest(model, rng):
    contexts = [replace(context, course=1) for context in (RIVER, POOL)]
    people = club_day(rng, 8, club_day(rng, 7, context=RIVER), context=POOL)
    first = [build_bases(model, context, people, contexts) for context in contexts]
    assert [build_bases(model.extended(*first), context, people, contexts) for context in contexts] == first


def test_rows_load_in_any_order(model, rng):
    people = club_day(rng, 8, club_day(rng, 7, context=RIVER), wind=6)
    stages = bases_stages(model, RIVER.key, visits_to(RIVER.key, people))
    rows = [
        effect_on(model, 8, people),
        *(build_bases(model, RIVER, people, stage=stage) for stage in stages),
    ]
    one, other = (Model.from_bytes(model.to_bytes(), order) for order in (rows, rows[::-1]))
    assert predict(one, fit(one, people[0]), RIVER) == predict(other, fit(other, people[0]), RIVER)


def test_a_crowd_costs_a_bounded_number_of_stages_and_witnesses(model):
    crowd = [
        (f"p{n}", START + timedelta(days=7, seconds=3 * n + lap)) for n in range(1000) for lap in range(3)
    ]
    visits = [Visit(*visit) for visit in crowd]
    stages = bases_stages(model, RIVER.key, visits)
    assert len(stages) < 15
    assert len(stages[-1].participants) <= 64
    assert len(witnesses(visits)) == 24
    assert bases_stages(model, LAKE.key, visits) == []
