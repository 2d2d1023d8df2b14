import numpy as np
import pytest

from assessment.records import NotReadyError
from sports.catalogue import onto_preset
from sports.spec import DomainSpec
from tests.assessment.advice.oval import EXPERTS, LAYOUT, ask, lap, named, outing, record, review

WET = {"surface": "wet"}


@pytest.mark.parametrize(
    ("fault", "cause", "subskill", "advice"),
    [
        ({"early": {3: 20}}, "brake_point", "perceptual_ability", "m later."),
        ({"slow": {3: 2}}, "minimum_speed", "vehicle_handling", "arry 3 km/h more at the apex."),
        ({"late": {3: 20}}, "throttle_point", "know_how", "m earlier."),
        ({"early": {3: 20}, "slow": {3: 1}}, "brake_point", "perceptual_ability", "m later."),
    ],
)
def test_a_fault_is_named_by_the_cause_that_comes_first(fault, cause, subskill, advice):
    history = outing(1, **fault)
    first = ask(history, ranking=[subskill]).focus[0]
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


def test_a_large_change_is_asked_for_one_step_at_a_time_and_the_summary_says_so():
    answer = ask(outing(7, early={1: 60}))
    item = answer.focus[0]
    assert (item.advice, item.step.fact, item.step.change, item.trials) == (
        "Brake 10 m later.",
        "brake_point",
        10,
        8,
    )
    gap = answer.segments[2].facts["brake_point"]
    assert f"brakes {gap.reference - gap.own:.0f} m later" in item.why
    assert item.step.gain.value == pytest.approx(item.loss.value * 10 / (gap.reference - gap.own), rel=0.3)
    assert all(words in answer.summary for words in ("Work up to it", "going by 8 laps"))
    assert all(phrase.startswith("the expert") for phrase in answer.segments[2].differences)
    assert ask(outing(7, early={1: 12})).focus[0].cautions == []


def test_a_coach_can_set_the_step():
    spec = DomainSpec(**onto_preset("racing", {"facts": {"brake_point": {"step": 5}}}))
    assert ask(outing(7, early={1: 60}), spec=spec).focus[0].advice == "Brake 5 m later."


def test_no_order_comes_from_a_difference_too_large_to_believe():
    assert "brake_point" not in [item.cause for item in ask(outing(7, early={1: 130})).focus]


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


def test_noise_alone_is_seldom_a_focus_and_the_summary_says_so():
    answers = [ask(outing(seed)) for seed in range(20)]
    assert sum(bool(answer.focus) for answer in answers) <= 2
    for answer in (answer for answer in answers if not answer.focus):
        shows = any(each.clear and each.loss.value > 0 for each in answer.segments)
        assert ("cause is not clear yet" if shows else "No corner stands out") in answer.summary


def test_alone_noise_is_something_to_try_and_never_a_proven_fault():
    for answer in (ask(outing(seed), []) for seed in range(8)):
        assert {item.cause for item in answer.focus} == {"inconsistency"}
        assert all(item.step.gain.low == 0 for item in answer.focus if item.step)
        assert "not a proven fault" in answer.summary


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
    since = outing(9, laps=5) + outing(9, day=1, laps=12, early={6: 12})
    for history, cause in ((sometimes, "inconsistency"), (since, "brake_point")):
        answer = ask(history, [])
        first = answer.focus[0]
        assert (answer.against, first.segment, first.cause, first.step.fact) == (
            "best",
            "T6",
            cause,
            "brake_point",
        )
    first = ask(sometimes, []).focus[0]
    assert first.example_trial in [trial.id for trial in sometimes[1::2]]
    assert first.reference_trial in [trial.id for trial in sometimes[::2]]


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


def test_a_best_lap_from_other_conditions_than_those_reviewed_is_said_to_be():
    rng = np.random.default_rng(0)
    wet = [record(lap(rng, 0.85), minute=3 * n, conditions=WET) for n in range(5)]
    dry = record(lap(rng, 1.0), minute=15, conditions={"surface": "dry"})
    assert "in other conditions than the 5 laps reviewed here" in ask([*wet, dry], []).summary
    assert "other conditions" not in ask(wet, []).summary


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


@pytest.mark.parametrize(("own", "theirs", "advised"), [(2, 8, False), (8, 2, False), (3, 3, True)])
def test_in_the_wet_nobody_is_told_to_go_faster_from_under_three_laps_a_side(own, theirs, advised):
    wet = {"pace": 0.88, "conditions": WET}
    answer = ask(outing(19, laps=own, slow={3: 3}, **wet), [outing(20, laps=theirs, **wet)])
    assert (bool(answer.focus), "no advice to go faster" in answer.summary) == (advised, not advised)
    orders = [each for segment in answer.segments for each in segment.differences if "expert" not in each]
    assert advised or (orders, answer.patterns) == ([], [])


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


def test_advice_from_one_lap_says_so():
    assert "rests on 1 lap" in ask(outing(1, laps=1, slow={3: 3})).summary
    assert "rests on" not in ask(outing(1, slow={3: 3})).summary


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
    assert answer.notes[0] == "The reference had another surface, and its losses include that."
    assert answer.focus == []
