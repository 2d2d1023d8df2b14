from dataclasses import replace

import numpy as np
import pytest

from assessment.errors import NotReadyError
from sports.catalogue import onto_preset
from sports.spec import DomainSpec
from tests.assessment.debrief.oval import EXPERTS, LAYOUT, ask, lap, named, outing, record, review

WET = {"surface": "wet"}


@pytest.mark.parametrize(
    ("fault", "cause", "subskill", "advice"),
    [
        ({"early": {3: 20}}, "brake_point", "perceptual_ability", "m later."),
        ({"slow": {3: 2}}, "minimum_speed", "vehicle_handling", "Carry 7 km/h more at the apex."),
        ({"late": {3: 20}}, "throttle_point", "know_how", "m earlier."),
        ({"early": {3: 20}, "slow": {3: 1}}, "brake_point", "perceptual_ability", "m later."),
    ],
)
def test_a_fault_is_named_by_the_cause_that_comes_first(fault, cause, subskill, advice):
    history = outing(1, **fault)
    first = ask(history, has_model=True).focus[0]
    assert (first.segment, first.cause, first.subskill) == ("T3", cause, subskill)
    assert advice in first.advice
    cost = history[0].metrics["duration"] - outing(1)[0].metrics["duration"]
    assert first.loss.value == pytest.approx(cost, abs=0.12)
    assert ask(history).focus[0].subskill is None


def test_a_poor_exit_is_blamed_on_its_corner_and_not_on_the_kink_that_shows_it():
    answer = ask(outing(2, late={3: 25}))
    shown = {segment.name: segment for segment in answer.segments}
    assert shown["kink3"].clear
    assert named(answer) == [("T3", "throttle_point")]
    assert answer.focus[0].loss.value > shown["T3"].loss.value + shown["kink3"].loss.value / 2
    assert sum(each.loss.value for each in answer.segments) == pytest.approx(
        answer.usual - answer.reference.value, abs=0.1
    )


def test_a_slow_driver_s_own_fault_is_told_from_their_habit_which_is_named_once():
    answer = ask(outing(3, early=25, late={5: 15}))
    assert named(answer)[0] == ("T5", "throttle_point")
    assert len(answer.focus) == 3
    [pattern] = answer.patterns
    assert (pattern.cause, len(pattern.segments)) == ("brake_point", 7)
    assert "marker" in pattern.drill
    assert [item.drill is None for item in answer.focus] == [False, True, True]


def test_a_driver_who_leads_the_expert_everywhere_else_is_still_told():
    answer = ask(outing(4, pace=1.02, early={2: 12}))
    assert (answer.against, named(answer)) == ("expert", [("T2", "brake_point")])
    assert "your pace elsewhere" in answer.summary
    assert answer.strengths[0].text.startswith("You gain")


def test_a_fault_in_one_corner_of_two_circuits_is_a_pattern_with_the_coach_s_drill():
    spec = DomainSpec(
        **onto_preset("racing", {"subskills": {"perceptual_ability": {"drills": ["Use the cones."]}}})
    )
    here, there = outing(5, early={1: 20}), review(outing(6, early={4: 20}))
    assert ask(here, spec=spec).patterns == []
    [pattern] = ask(here, spec=spec, elsewhere={"spa": there}).patterns
    assert (pattern.segments, pattern.contexts, pattern.drill) == (["T1"], ["spa"], "Use the cones.")


def test_a_large_change_is_to_be_made_in_steps():
    assert "Work up to it" in ask(outing(7, early={1: 60})).focus[0].advice
    assert "Work up to it" not in ask(outing(7, early={1: 15})).focus[0].advice


def test_someone_who_varies_much_is_still_told_to_take_small_steps():
    rng = np.random.default_rng(0)
    history = [record(lap(rng, early={1: 45 + 9 * n}), minute=3 * n) for n in range(8)]
    assert "Work up to it, about 15 m at a time." in ask(history).focus[0].advice


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("Corner at 2050 m", "the corner at 2050 m"),
        ("second", "the second corner"),
        ("bus_stop", "the bus stop corner"),
        ("last corner", "the last corner"),
        ("the esses", "the esses"),
        ("La Source", "La Source"),
    ],
)
def test_a_corner_s_name_is_fitted_into_sentences_and_kept_in_fields(name, said):
    layout = LAYOUT.with_segments(
        [(name if part.name == "T3" else part.name, part.start) for part in LAYOUT.segments]
    )
    answer = ask(outing(1, early={3: 20}) + outing(1, day=1, early={3: 20}), layout=layout)
    assert f"Work first on {said}, which" in answer.summary
    assert (answer.focus[0].segment, answer.follow_up[0].segment) == (name, name)


@pytest.mark.parametrize("cohort", [EXPERTS, []], ids=["expert", "best"])
def test_noise_alone_is_seldom_a_focus_and_the_summary_says_so(cohort):
    answers = [ask(outing(seed), cohort) for seed in range(20)]
    assert sum(bool(answer.focus) for answer in answers) <= (2 if cohort else 6)
    for answer in (answer for answer in answers if not answer.focus):
        shows = any(each.clear and each.loss.value > 0 for each in answer.segments)
        assert ("cause is not clear yet" if shows else "No corner stands out") in answer.summary


def test_one_spin_is_no_fault():
    history = outing(8)
    history[4] = record(lap(np.random.default_rng(0), slow={2: 6}), minute=12)
    assert ask(history).outing[4].used
    assert ask(history).focus == []


def test_alone_a_fault_on_some_laps_or_since_last_time_is_found():
    sometimes = [
        each
        for pair in zip(outing(9, laps=4), outing(10, laps=4, early={6: 20}), strict=True)
        for each in pair
    ]
    since = outing(9, laps=3) + outing(9, day=1, laps=12, early={6: 12})
    for history in (sometimes, since):
        answer = ask(history, [])
        assert (answer.against, named(answer)[0]) == ("best", ("T6", "brake_point"))


def test_the_outing_s_figures_and_the_personal_best():
    earlier, latest = outing(11, pace=1.005), outing(11, day=1)
    times = [trial.metrics["duration"] for trial in latest]
    answer = ask(earlier + latest, [])
    assert (answer.trials, answer.previous.trials, answer.best.value) == (8, 8, min(times))
    assert (answer.best.personal_best, answer.best.previous_best) == (False, answer.previous.best)
    assert answer.spread == pytest.approx(np.std(times, ddof=1), abs=1e-4)
    alone = ask(latest, [])
    assert alone.best.personal_best
    assert alone.ideal == pytest.approx(alone.reference.value, abs=1e-3)
    assert alone.ideal == pytest.approx(
        alone.usual - sum(each.loss.value for each in alone.segments), abs=0.1
    )
    assert alone.ideal < alone.best.value


def test_one_lap_alone_gives_its_facts_and_claims_nothing():
    answer = ask(outing(12, laps=1), [])
    assert (answer.focus, answer.spread, answer.reference, answer.segments[0].loss) == ([], None, None, None)
    assert answer.segments[0].facts["minimum_speed"].reference is None
    with pytest.raises(NotReadyError, match="no expert"):
        ask(outing(12), [], "expert")


def test_a_pit_stop_does_not_end_an_outing_and_an_hour_does():
    rng = np.random.default_rng(0)
    assert ask([record(lap(rng), minute=minute) for minute in (0, 3, 70, 73, 100, 103)]).trials == 4


def test_laps_off_the_pace_are_part_of_neither_side_even_if_they_are_most_laps():
    def with_cool_downs(seed):
        laps = outing(seed, laps=4) + outing(seed + 1, laps=5, pace=0.9)
        return sorted(laps, key=lambda trial: trial.recorded_at)

    answer = ask(with_cool_downs(13), [with_cool_downs(15)])
    assert (sum(each.used for each in answer.outing), answer.reference.trials) == (4, 4)
    assert answer.usual_spread < 0.5 < answer.spread


@pytest.mark.parametrize("conditions", [WET, None], ids=["declared", "undeclared"])
def test_nobody_is_told_to_drive_in_the_wet_as_the_expert_did_in_the_dry(conditions):
    history = outing(16) + outing(16, day=1, pace=0.85, conditions=conditions)
    answer = ask(history)
    assert (answer.against, answer.reference.trials) == ("best", 8)
    assert answer.notes


def test_a_newcomer_far_off_the_pace_is_warned_until_the_conditions_are_declared():
    unknown, dry = (ask(outing(16, pace=0.85, conditions=stated)) for stated in (None, {"surface": "dry"}))
    assert unknown.against == dry.against == "expert"
    assert "if the conditions were the same" in unknown.summary
    assert "18% slower than the expert, and declares no conditions" in unknown.notes[0]
    assert ("conditions" in dry.summary, dry.notes) == (False, [])


def test_the_expert_is_one_who_met_the_same_conditions():
    rival = outing(17, pace=0.88, conditions=WET)
    answer = ask(outing(18, pace=0.85, conditions=WET), [*EXPERTS, rival])
    assert answer.reference.value == pytest.approx(np.mean([t.metrics["duration"] for t in rival]), abs=0.1)


def test_a_drying_outing_is_judged_on_its_last_conditions():
    wet = [replace(trial, conditions=WET) for trial in outing(19, laps=4, pace=0.99)]
    answer = ask(wet + outing(20, laps=3))
    assert [each.used for each in answer.outing] == [False] * 4 + [True] * 3


@pytest.mark.parametrize("pace", [1.0, 0.9])
def test_a_cure_is_seen_even_on_a_slow_day_and_is_not_made_up_on_a_quick_one(pace):
    before = outing(21, early={3: 20})
    cured = ask(before + outing(21, day=1, pace=pace)).follow_up[0]
    assert (cured.segment, cured.changed, "better" in cured.text) == ("T3", True, True)
    assert cured.gain.value == pytest.approx(0.5, abs=0.12)
    assert not ask(before + outing(21, day=1, pace=2 - pace, early={3: 20})).follow_up[0].changed


def test_a_later_brake_point_that_spoils_the_exit_is_no_cure():
    [item] = ask(outing(22, early={3: 15}) + outing(22, day=1, late={3: 40})).follow_up
    assert (item.changed, item.gain.high < 0, "worse" in item.text) == (True, True, True)


def test_having_been_chosen_as_the_worst_is_no_gain():
    """Every corner has the same true loss, so which are chosen is luck. Uncorrected, they gain 0.06 s."""
    histories = (outing(seed, laps=4, slow=1) + outing(seed, day=1, laps=4, slow=1) for seed in range(30))
    items = [ask(history).follow_up for history in histories]
    assert sum(any(item.changed and item.gain.value > 0 for item in each) for each in items) <= 3
    assert np.mean([item.gain.value for each in items for item in each]) == pytest.approx(0, abs=0.035)


@pytest.mark.parametrize(
    ("own", "other", "said"), [(74.6, 77.4, ("74.6 km/h", "77.4 km/h")), (74.1, 77.2, ("74 km/h", "77 km/h"))]
)
def test_the_two_values_bear_out_the_advice(own, other, said):
    now = review(outing(1))
    speed = now.quantities[now.keys.index("minimum_speed")]
    assert "3 km/h" in speed.order(now.spec, (other - own) / 3.6)
    assert speed.both(now.spec, own / 3.6, other / 3.6) == said


def test_advice_from_one_lap_says_so():
    assert "one lap" in ask(outing(1, laps=1, slow={3: 3})).notes[0]
    assert ask(outing(1, slow={3: 3})).notes == []


def test_a_segment_s_time_is_clear_only_if_its_loss_is():
    assert all(each.facts["time"].clear == each.clear for each in ask(outing(7), []).segments)


def test_a_corner_that_the_rain_slows_most_is_not_put_down_to_the_driver():
    dry, rain = outing(23, day=1, early={3: 20}), {"pace": 0.85, "early": {3: 80}}
    cohort = [outing(24, pace=0.85, conditions=WET), *EXPERTS]
    for history in (dry + outing(23, day=2, **rain), outing(23, conditions=WET, **rain) + dry):
        item = next(each for each in ask(history, cohort).follow_up if each.segment == "T3")
        assert (item.changed, "conditions" in item.text) == (False, True)


def test_with_one_lap_a_side_the_other_corners_show_the_noise():
    assert named(ask(outing(26, laps=1, slow={3: 4}), [outing(25, laps=1)]))[0] == ("T3", "minimum_speed")
    answers = [ask(outing(seed, laps=1), [outing(500 + seed, laps=1)]) for seed in range(30)]
    assert sum(bool(answer.focus) for answer in answers) <= 6


def test_an_expert_who_is_asked_for_in_other_conditions_comes_with_a_note():
    answer = ask(outing(27, pace=0.85, conditions=WET), EXPERTS, "expert")
    assert answer.notes == ["The reference had another surface, and its losses include that."]
