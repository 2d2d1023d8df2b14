from datetime import timedelta

import numpy as np
import pytest

from assessment.change import change
from assessment.extension import build_bases
from assessment.records import NotReadyError
from assessment.skill import history, trial_embeddings
from tests.assessment.rowers import RIVER, START, Rower, assess, joined, position, rowers

BEFORE, AFTER = START + timedelta(days=5), START + timedelta(days=50)


def test_each_point_of_a_history_is_the_answer_that_was_due_then(model, rng):
    person = joined(*(Rower("new", n / 2).record(rng, 2, day=10 * n) for n in range(3)))
    points = history(model, person)
    assert [point.trials for point in points] == [1, 2, 3, 4, 5, 6]
    for point in points:
        then = assess(model, person.until(point.recorded_at))
        assert point.percentile.position == pytest.approx(then.percentile.position, abs=0.011)


def test_later_trials_and_drills_cannot_change_an_earlier_row(model, rng):
    early = Rower("new").record(rng, 6)
    later = Rower("new", 2, 2, 2).record(rng, 6, day=30)
    rows = trial_embeddings(model, early, 4)
    assert [row.trials for row in rows] == [1, 2, 3, 4, 4]
    assert trial_embeddings(model, joined(early, later), 4)[:5] == rows


def test_people_who_do_not_change_are_seldom_told_that_they_did(model, rng):
    people = (joined(rower.record(rng), rower.record(rng, day=40)) for rower in rowers(150, seed=1))
    assert np.mean([change(model, person, BEFORE, AFTER).changed for person in people]) <= 0.1


def test_a_real_change_is_found_in_its_own_subskill(model, rng):
    person = joined(Rower("new").record(rng, 8), Rower("new", catch=1).record(rng, 8, day=40))
    answer = change(model, person, BEFORE, AFTER)
    assert [name for name, part in answer.scores.items() if part and part.changed] == ["catch"]
    assert answer.scores["catch"].low > 10


def test_a_change_needs_trials_at_both_dates(model, rng):
    with pytest.raises(NotReadyError, match="between the two dates"):
        change(model, Rower("new").record(rng), BEFORE, AFTER)


def test_bases_that_later_trials_brought_cannot_change_an_earlier_row(model, rng):
    days = (1, 1, 1, 30)
    pairs = zip(rowers(4, seed=2), days, strict=True)
    visitors = [joined(r.record(rng), r.record(rng, context=RIVER, day=day)) for r, day in pairs]
    extended = model.extended(build_bases(model, RIVER, visitors))
    assert trial_embeddings(extended, visitors[0], 4) == trial_embeddings(model, visitors[0], 4)
    back = joined(visitors[0], Rower("back").record(rng, 1, day=40))
    assert trial_embeddings(extended, back, 4)[-1] != trial_embeddings(model, back, 4)[-1]


def test_a_year_old_past_hardly_holds_someone_back_and_this_morning_s_counts(model, rng):
    weak, strong = Rower("new", -1.5, -1.5), Rower("new", 1.5, 1.5)
    past, now = weak.record(rng, 16), strong.record(rng, 4, drills=False, day=365)
    assert position(model, joined(past, now)) == pytest.approx(position(model, now), abs=10)
    recent = joined(strong.better(power=-0.5, catch=-0.5).record(rng, 12, drills=False, day=364.8), now)
    assert position(model, recent) < position(model, now) - 5


def test_fewer_trials_at_one_date_do_not_look_like_a_change(model, rng):
    people = [
        joined(*(Rower("new", 2, 2).record(rng, n, drills=False, day=d) for n, d in ((12, 0), (1, 9))))
        for _ in range(30)
    ]
    assert abs(np.mean([change(model, person, BEFORE, AFTER).percentile.value for person in people])) < 3
