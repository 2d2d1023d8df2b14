"""People who seldom or never share a context are compared as far as they can be, and no further."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from assessment.change import change
from assessment.extension import build_bases
from assessment.fitting import fit
from assessment.model import Model
from assessment.records import Context, NotReadyError
from assessment.skill import history, predict, trial_embeddings
from assessment.statistics import spearman
from assessment.what_if import Donor, recommend, what_if
from tests.assessment.rowers import (
    LAKE,
    LAYOUT,
    RIVER,
    START,
    Rower,
    after,
    assess,
    joined,
    modelled,
    position,
    records,
    rowers,
    training,
)


def pace(rower):
    return 0.15 * rower.power + 0.06 * rower.catch


def two_clubs(rng, drills):
    """The weaker half row only on the river."""
    ranked = sorted(rowers(32, seed=1), key=pace)
    people = [r.record(rng, context=LAKE if n >= 16 else RIVER, drills=drills) for n, r in enumerate(ranked)]
    return modelled(people)


def test_clubs_that_share_nothing_are_groups_that_no_answer_mixes(rng):
    model = two_clubs(rng, drills=False)
    here, there = (Rower("new").record(rng, context=place, drills=False) for place in (LAKE, RIVER))
    assert [assess(model, person).group for person in (here, there)] == ["lake", "river"]
    assert "only within the group lake" in assess(model, here).notes[-1]
    with pytest.raises(NotReadyError, match="Nothing links"):
        predict(model, fit(model, here), RIVER)
    with pytest.raises(NotReadyError, match="another group"):
        what_if(model, fit(model, here), LAKE, {"catch": Donor(fit(model, there))})
    both = assess(model, joined(here, there))
    assert (both.group, both.trials, both.unused_trials) == ("river", 4, 4)
    assert fit(model, joined(here, there), group="lake").embedding == fit(model, here).embedding


def test_drills_link_clubs_that_share_no_context(rng):
    model = two_clubs(rng, drills=True)
    twins = [
        [r.record(rng, context=place, drills=False) for place in (LAKE, RIVER)] for r in rowers(8, seed=2)
    ]
    assert {assess(model, person).group for person in twins[0]} == {"lake"}
    assert abs(np.mean([position(model, here) - position(model, there) for here, there in twins])) < 20


def test_chains_of_three_people_to_a_context_rank_everyone(rng):
    club, contexts = rowers(24, seed=3), [Context(10 + n, f"reach-{n}", LAYOUT) for n in range(16)]
    seats = [rng.permutation(24) // 3 + 8 * half for half in range(2)]

    def visit(rower, index):
        record = rower.record(rng, 2, (LAKE, RIVER)[index % 2], drills=False)
        return replace(record, trials=[replace(trial, context=10 + index) for trial in record.trials])

    people = [
        joined(visit(r, first), visit(r, second)) for r, first, second in zip(club, *seats, strict=True)
    ]
    model = modelled(people, contexts)
    found = np.array([position(model, person) for person in people])
    assert spearman(found, np.array(list(map(pace, club)))) > 0.85


def test_one_known_person_alone_in_a_new_context_counts_and_is_advised(model, rng):
    rower = Rower("new", 1, -1)
    home = rower.record(rng, 8)
    person = joined(home, rower.record(rng, context=RIVER, drills=False, day=1))
    extended = after(model, [person])
    answer = assess(extended, person)
    assert (answer.trials, answer.unused_trials, answer.group) == (12, 0, "lake")
    assert answer.percentile.position == pytest.approx(position(model, home), abs=3)
    here, there = (recommend(extended, fit(extended, person), place).items[0].gain for place in (LAKE, RIVER))
    assert there.value > 0
    assert (there.high - there.low) / there.value > 1.2 * (here.high - here.low) / here.value
    assert not extended.shareable(RIVER.key), "its bases are this person's own trials"

    better = joined(person, rower.better(power=1.5).record(rng, 8, RIVER, drills=False, day=100))
    assert position(after(model, [better]), better) > answer.percentile.position + 20


def test_a_stranger_alone_in_a_new_context_is_a_group_of_their_own(model, rng):
    person = Rower("new", 2, 2).record(rng, context=RIVER, drills=False)
    answer = assess(after(model, [person]), person)
    assert (answer.group, answer.cohort_rank) == ("river", None)
    assert answer.percentile.position_high - answer.percentile.position_low > 80


def test_a_second_boat_on_a_course_starts_from_the_first_one_s_bases(model, rng):
    rower, lake = Rower("new"), replace(LAKE, course=1)
    there = [replace(trial, context=7) for trial in rower.record(rng, day=1).trials]
    person = replace(home := rower.record(rng), trials=home.trials + there)
    errors = []
    for course in (1, None):
        trained = model.extended(
            build_bases(model, Context(7, "boat", LAYOUT, course), [person], [lake])
        ).trained
        ours, theirs = (trained.contexts[key].bases.gaps for key in (7, LAKE.key))
        errors.append(float((ours - theirs).norm() / theirs.norm()))
    assert errors[0] < 0.1
    assert errors[0] < 0.9 * errors[1]


def test_a_rekeyed_model_answers_alike_and_holds_only_the_contexts_that_it_is_given(rng):
    model = two_clubs(rng, drills=True)
    moved = Model.from_bytes(model.rekeyed({RIVER.key: 5}, {RIVER.key: "river"}).to_bytes())
    person = Rower("new").record(rng, context=RIVER)
    there = replace(person, trials=[replace(trial, context=5) for trial in person.trials])
    assert assess(moved, there) == assess(model, person).model_copy(update={"group": "river"})
    assert not moved.has_context(LAKE.key)
    assert b"lake" not in moved.to_bytes()


def test_no_change_is_measured_from_one_group_to_another(rng):
    model = two_clubs(rng, drills=False)
    person = joined(
        *(Rower("new").record(rng, 4, c, drills=False, day=d) for c, d in ((LAKE, 0), (RIVER, 9)))
    )
    assert [point.group for point in history(model, person)] == ["lake"] * 4 + ["river"] * 4
    assert [row.group for row in trial_embeddings(model, person, 16)] == ["lake"] * 4 + ["river"] * 3
    with pytest.raises(NotReadyError, match="group lake and the later in river"):
        change(model, person, START + timedelta(days=1), START + timedelta(days=10))


def test_a_group_of_one_has_no_rank_and_no_observed_score_even_once_trained_on(rng):
    alone = Rower("new", -2, -2).record(rng, context=RIVER, drills=False)
    answer = assess(modelled([*records(12, seed=1, drills=False), alone]), alone)
    assert (answer.group, answer.cohort_rank) == ("river", None)
    assert answer.subskills["catch"].evidence == "inferred"


def test_many_trials_alone_in_a_new_context_do_not_push_out_those_that_place_a_person(model, rng):
    rower = Rower("new", 1, -1)
    home = rower.record(rng, 8, drills=False)
    person = joined(home, rower.record(rng, 20, RIVER, drills=False, day=1))
    arrived = replace(person, trials=person.trials[:9])  # on the same day, so that they have drifted as far
    before, now = (assess(after(model, [p]), p).percentile for p in (arrived, person))
    assert before.position_high - before.position_low < 30
    assert now.position_high - now.position_low < 1.3 * (before.position_high - before.position_low)


def test_references_that_were_chosen_in_separate_groups_are_chosen_anew_once_those_are_linked(rng):
    ranked = sorted(rowers(16, seed=1), key=pace)
    apart = [r.record(rng, 2, LAKE if n >= 8 else RIVER, drills=False) for n, r in enumerate(ranked)]
    first = training(apart)
    kept = replace(first.references, groups=first.model.about.groups.of_context)
    assert not training(apart, kept).references.widened
    visits = (r.record(rng, 2, drills=False, day=1) for r in ranked[:8:2])
    second = training([*map(joined, apart[:8:2], visits), *apart[1:8:2], *apart[8:]], kept)
    assert second.references.experts <= {trial.id for person in apart[12:] for trial in person.trials}
    assert "chosen anew" in second.report.notes[-1]
