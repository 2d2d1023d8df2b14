"""Advice for drivers who are over the limit, and one answer that agrees with itself."""

from functools import cache

import numpy as np
import orjson
import pytest

from assessment.advice.debrief import debrief
from assessment.brief import next_cue
from assessment.segments import compare
from benchmarks.evaluation.cohorts import Reader, rows
from sports.catalogue import onto_preset
from sports.racing.simulator import OVER_THE_LIMIT, LapSimulator
from sports.racing.spec import RACING
from sports.spec import DomainSpec
from tests.assessment.advice.oval import (
    APEXES,
    AXIS,
    EXPERTS,
    LAYOUT,
    ask,
    lap,
    named,
    outing,
    record,
    review,
)

TURNING = np.exp(-0.5 * ((AXIS[:, None] - APEXES) / 50) ** 2).sum(1)
T3 = 6  # its index among the segments


def deep(seed, share=1.0, channels=("time", "speed", "brake", "throttle")):
    """Eight laps, of which a share brake 15 m too late for T3 and are slowest after its apex."""
    rng = np.random.default_rng(seed)
    over = {"early": {3: -25}, "slow": {3: 3}, "late": {3: 25}}
    laps = [lap(rng, **over if n < 8 * share else {}) for n in range(8)]
    return [record({name: each[name] for name in channels}, minute=3 * n) for n, each in enumerate(laps)]


def steered(trials, slides=0):
    """With a steering trace. The first `slides` laps have opposite lock on the way out of T3."""
    for number, trial in enumerate(trials):
        caught = (np.abs(AXIS - APEXES[3] - 36) < 10) & (number < slides)
        steering = np.where(caught, -70, 90 * TURNING)
        yield record(trial.aligned | {"steering": steering, "lateral_accel": 12 * TURNING}, minute=3 * number)


def held_on(trials):
    """With the brake held right to the apex of T3."""
    there = (APEXES[3] - 40 < AXIS) & (APEXES[3] > AXIS)
    return [record(t.aligned | {"brake": np.where(there, 60, t.aligned["brake"])}) for t in trials]


def orders(answer, segment):
    [said] = (each.differences for each in answer.segments if each.name == segment)
    return [phrase for phrase in said if not phrase.startswith(("the ", "your "))]


@pytest.mark.parametrize("share", [1, 0.4])
@pytest.mark.parametrize("channels", [("time", "speed"), ("time", "speed", "brake", "throttle")])
def test_someone_who_goes_in_too_deep_is_told_to_brake_earlier(share, channels):
    history = deep(1, share, channels)
    answer = ask(history)
    first = answer.focus[0]
    assert (first.segment, first.cause, first.step.fact) == ("T3", "overshoot", "brake_point")
    assert -10 <= first.step.change < 0
    assert first.example_trial in [trial.id for trial in history[: int(8 * share) + 1]]
    assert orders(answer, "T3") == []
    assert orders(compare(RACING, LAYOUT, history[0], EXPERTS[0]), "T3") == []


def test_slight_signs_of_going_in_too_deep_withhold_speed_but_name_no_overshoot():
    history, again = (outing(1, day, 1, early={3: -9}, slow={3: 0.8}, late={3: 20}) for day in (0, 1))
    [item] = (item for item in ask(history).focus if item.segment == "T3")
    assert (item.cause, item.step.change < 0) == ("brake_point", True)
    assert "showed signs of going in too deep" in item.why
    assert "no further" not in ask(history + again).follow_up[0].text


def test_braking_that_few_of_the_expert_s_laps_show_is_no_model_to_follow():
    def lifting(trials):
        """Two laps in eight brake for T3."""
        for number, trial in enumerate(trials):
            scale = np.where(np.abs(AXIS - APEXES[3]) < 300, number < 2, 1)
            yield record(trial.aligned | {"brake": scale * trial.aligned["brake"]}, minute=3 * number)

    history = held_on(outing(3, slow={3: 3}))
    assert ask(history).focus[0].advice.startswith("Release the brake ")
    advice = ask(history, [list(lifting(each)) for each in EXPERTS]).focus[0].advice
    assert ("3 km/h more at the apex" in advice, advice.startswith("Release ")) == (True, False)


def test_someone_who_brakes_once_where_the_expert_only_lifts_is_not_told_to_brake_in_fewer_stages():
    elsewhere = np.abs(AXIS - APEXES[3]) > 300
    cohort = [[record(t.aligned | {"brake": elsewhere * t.aligned["brake"]}) for t in own] for own in EXPERTS]
    answer = ask(outing(3, early={3: 20}), cohort)
    count = answer.segments[T3].facts["brake_applications"]
    assert (count.own, count.reference) == (1, None)
    assert "stages" not in answer.model_dump_json()


@pytest.mark.parametrize("slides", [1, 8])
def test_a_slide_comes_before_any_advice_to_carry_more_speed(slides):
    cohort = [list(steered(each)) for each in EXPERTS]
    history = list(steered(outing(2, slow={3: 2}), slides))
    answer = ask(history, cohort)
    first = answer.focus[0]
    assert (first.segment, first.cause, first.example_trial in [t.id for t in history[:slides]]) == (
        "T3",
        "slide",
        True,
    )
    assert f"on {slides} of 8 laps" in first.why
    assert orders(answer, "T3") == []
    assert named(ask(list(steered(outing(2, slow={3: 2}))), cohort))[0] == ("T3", "minimum_speed")


@pytest.mark.parametrize(
    ("channel", "place", "value", "fact"),
    [
        ("steering", 0, 125, "steering_lock"),
        ("steering", 12, 40, "steering_corrections"),
        ("throttle", 84, 0, "throttle_lift"),
    ],
)
@pytest.mark.parametrize("timid", [{"slow": {3: 2}}, {"early": {3: 25}}, {"late": {3: 20}}])
def test_no_symptom_of_a_car_at_its_limit_is_met_with_an_order_to_go_faster(
    channel, place, value, fact, timid
):
    cohort, calm = [list(steered(each)) for each in EXPERTS], list(steered(outing(2, **timid)))
    there = np.abs(AXIS - APEXES[3] - place) < 7
    history = [record(t.aligned | {channel: np.where(there, value, t.aligned[channel])}) for t in calm]
    assert ask(calm, cohort).focus[0].step
    assert review(history, cohort).occurrences[T3].signs == (fact,)
    answer = ask(history, cohort)
    assert [item.step for item in answer.focus if item.segment == "T3"] in ([], [None])


def test_a_slide_holds_back_the_segment_that_its_loss_runs_into():
    cohort, slow_exit = [list(steered(each)) for each in EXPERTS], outing(2, late={3: 25})
    assert review(list(steered(slow_exit, 8)), cohort).losses.held_back == {T3: T3, T3 + 1: T3}
    assert review(list(steered(slow_exit)), cohort).losses.held_back == {}


def test_a_lift_counts_from_the_pick_up_and_not_far_down_the_road():
    def lift(at, to):
        trials = outing(2)
        pedal = np.where((APEXES[3] + 10 < AXIS) & (APEXES[3] + 70 > AXIS), 70, trials[0].aligned["throttle"])
        pedal = np.where(np.abs(AXIS - APEXES[3] - at) < 7, to, pedal)
        compared = review([record(t.aligned | {"throttle": pedal}) for t in trials]).compared
        return compared.own.mean[T3, compared.columns["throttle_lift"]]

    assert (lift(at=50, to=30), lift(at=270, to=0)) == pytest.approx((40, 0), abs=1)


def test_driving_on_to_the_apex_after_slowing_too_soon_is_no_lift_on_the_way_out():
    blip = 90 * (np.abs(AXIS - APEXES[3] + 36) < 13)
    history = [
        record(t.aligned | {"throttle": t.aligned["throttle"] + blip}) for t in outing(2, early={3: 50})
    ]
    assert review(history).occurrences == {}


def test_someone_who_is_slower_all_the_way_in_did_not_go_in_too_deep():
    def stabbing(trials, size):
        return [record(t.aligned | {" stab": size * (np.abs(AXIS - APEXES[3]) < 7)}) for t in trials]

    history = stabbing(outing(2, slow={3: 4}, early={3: 10}), 30)
    answer = ask(history, [stabbing(each, 0) for each in EXPERTS])
    assert (answer.focus[0].segment, answer.focus[0].step) == ("T3", None)
    assert "too deep" not in answer.summary


def test_a_corner_s_loss_is_given_once_whatever_the_priority():
    answer = ask(outing(4, slow={3: 3}, early={3: 25}, late={3: 20}), ranking=["perceptual_ability"])
    assert [item.segment for item in answer.focus].count("T3") == 1


@pytest.mark.parametrize("cohort", [EXPERTS, []], ids=["with experts", "alone"])
def test_one_plain_overshoot_in_many_laps_rules_out_every_order_to_go_faster_there(cohort):
    timid = [each for n in range(11) for each in outing(n, laps=1, slow={3: 2 * (n % 3 > 0)})]
    cue = next_cue(None, review(timid, cohort))
    assert cue.segment == "T3"
    history = [*timid, record(lap(np.random.default_rng(0), early={3: -40}, slow={3: 5}, late={3: 40}))]
    answer = ask(history, cohort)
    assert {cause for segment, cause in named(answer) if segment == "T3"} <= {"overshoot"}
    if cohort:
        assert "Do not push in T3 and kink3: you went in too deep on 1 of 12 laps." in answer.summary
    else:  # it is what they repeat least well
        assert answer.focus[0].why.startswith("You went in too deep on 1 of 12 laps.")
    assert next_cue(cue, review(history, cohort)) != cue


def test_an_occasional_overshoot_s_cost_is_told_against_the_expert_whom_it_was_measured_from():
    timid = [each for n in range(10) for each in outing(n, laps=1, slow={3: 2})]
    rng = np.random.default_rng(0)
    history = [*timid, *(record(lap(rng, early={3: -40}, slow={3: 5}, late={3: 40})) for _ in range(2))]
    answer = ask(history)
    assert named(answer)[0] == ("T3", "overshoot")
    assert "better laps" not in answer.summary + answer.focus[0].why


def test_last_time_s_order_to_brake_later_is_withdrawn_once_they_overshoot():
    before = outing(6, early={3: 20})
    [item] = ask(before + outing(6, day=1, early={3: -25}, slow={3: 3}, late={3: 25})).follow_up
    assert item.advice == "Brake 10 m later."
    assert "Take that advice no further: you went in too deep" in item.text


@pytest.mark.parametrize("experts_slide", [0, 8])
def test_a_slide_that_costs_no_time_is_mentioned_even_if_the_experts_slide_too(experts_slide):
    cohort = [list(steered(each, experts_slide)) for each in EXPERTS]
    answer = ask(list(steered(outing(2, early={1: 30}, slow={3: -0.5}), 8)), cohort)
    assert named(answer) == [("T1", "brake_point")]
    happened = "showed signs of" if experts_slide else "had to catch"
    assert f"Do not push in T3: you {happened} a slide on 8 of 8 laps." in answer.summary


@pytest.mark.parametrize("mirrored", [1, -1])
def test_a_slide_that_is_shorter_than_a_cell_of_the_axis_is_found(mirrored):
    simulator, reader = LapSimulator(), Reader(RACING)
    body = simulator.trial(simulator.people(1, 0)[0], "sim-ridge", 0)
    layout, upload = reader.survey([body]), orjson.loads(body)
    wheel = np.array(upload["channels"]["steering"])
    at = np.abs(wheel).argmax()
    wheel[at : at + 2] *= -0.7  # for 0.2 s
    upload["channels"]["steering"] = (mirrored * wheel).tolist()
    calm, caught = (record(reader.trials(each, layout)[0].aligned) for each in (body, orjson.dumps(upload)))
    found = [
        [each.incident.cause for each in review([own], [[calm]], layout=layout).occurrences.values()]
        for own in (calm, caught)
    ]
    assert found == [[], ["slide"]]
    assert compare(RACING, layout, caught, [calm]).trial.keys() <= {"time", *RACING.channels}


@pytest.mark.parametrize("conditions", [None, {"surface": "damp"}])
def test_a_drying_track_is_not_inconsistency(conditions):
    rng = np.random.default_rng(0)
    paces = np.linspace(0.88, 0.95, 9)
    drying = [record(lap(rng, pace), minute=3 * n, conditions=conditions) for n, pace in enumerate(paces)]
    answer = ask(drying, [])
    assert "inconsistency" not in [item.cause for item in answer.focus]
    assert "may just have had more grip" in answer.summary
    assert "more grip" not in ask(outing(0, pace=0.9, conditions=conditions), []).summary


def test_a_low_apex_speed_is_advised_through_the_input_that_differs():
    advice = ask(held_on(outing(3, slow={3: 3}))).focus[0].advice
    assert advice == "Release the brake earlier, to carry 3 km/h more at the apex."
    # A lower apex speed needs an earlier brake point, so that is its result and not its cause.
    assert ask(outing(3, slow={3: 3})).focus[0].advice.startswith("Carry 3 km/h more at the apex.")


def test_gentler_braking_gets_no_drill_in_harder_stops_and_is_not_asked_of_a_faster_arrival():
    def stopping_harder(arrival):
        """With the stop for T3 a third as hard again, from a speed that is `arrival` times as high."""
        for trial in outing(3, slow={3: 3}):
            speed, before = trial.aligned["speed"], np.abs(AXIS - APEXES[3] + 220) < 200
            top = speed[before].argmax() + before.argmax()
            rising = speed * np.interp(AXIS, AXIS[top] + [-200, 0], [1, arrival])
            stop = np.sqrt(17**2 + 24 * np.maximum(APEXES[3] - 40 - AXIS, 0))
            rising[top:] = rising[top]
            speed = np.where(before, np.minimum(rising, stop), speed)
            yield record(trial.aligned | {"speed": speed})

    gently, faster = (ask(list(stopping_harder(arrival))).focus[0] for arrival in (1, 1.03))
    assert gently.advice.startswith("Brake more gently")
    assert "ease off the brake" in gently.drill
    assert "gently" not in faster.advice


def test_the_example_is_a_lap_that_has_the_fault():
    history = [each for n in range(8) for each in outing(n, laps=1, early={3: 30 * (n % 4 > 0)})]
    first = ask(history).focus[0]
    assert (first.fact, first.reference_trial) == ("brake_point", None)
    assert first.example_trial not in [trial.id for trial in history[::4]]


def test_the_focus_supports_the_priority_and_each_subskill_is_the_person_s_own():
    history = outing(4, slow={1: 3, 2: 3, 3: 3}, early={6: 12})
    assert "brake_point" not in [item.cause for item in ask(history).focus]
    answer = ask(history, ranking=["perceptual_ability", "gaze_control", "vehicle_handling"])
    assert answer.priority == "perceptual_ability"
    assert "perceptual_ability" in [item.subskill for item in answer.focus]
    for first, second in (("gaze_control", "vehicle_handling"), ("vehicle_handling", "gaze_control")):
        assert ask(history, ranking=[first, second]).focus[0].subskill == first


def test_the_priority_is_told_as_an_estimate_beside_the_next():
    summary = ask(outing(5, early={3: 20}), ranking=["perceptual_ability", "know_how"]).summary
    assert (
        "You may have most to gain in perceptual ability, which shows in T3: "
        "an estimated 1.00 s, against 0.50 s in know-how."
    ) in summary


@pytest.mark.parametrize("seed", range(4))
def test_a_lone_driver_s_items_agree_with_the_table_and_are_worth_trying(seed):
    history = [each for n in range(8) for each in outing(8 * seed + n, laps=1, slow={3: 2 * (n % 2)})]
    answer, least = ask(history, []), review(history, []).losses.costs.min_loss
    spreads = {segment.name: segment.spread for segment in answer.segments}
    assert "T3" in [item.segment for item in answer.focus]
    for item in answer.focus:
        assert f"You vary by {spreads[item.segment]:.2f} s here" in item.why
        assert ("repeat least well" in item.why) == (spreads[item.segment] >= sorted(spreads.values())[-3])
        assert item.step is None or item.step.gain.value >= least


def test_a_priority_that_no_corner_shows_is_said_to_be_so():
    answer = ask(outing(5, early={3: 20}), ranking=["physical_ability", "perceptual_ability"])
    assert "most to gain in physical ability, though no one corner shows it" in answer.summary


@pytest.mark.parametrize("seed", range(4))
def test_the_words_agree_with_the_table(seed):
    answer = ask(outing(seed, early=20, slow={2: 2, 4: 2, 5: 2}))
    table = {segment.name: segment for segment in answer.segments}
    drills = [item.drill for item in (*answer.focus, *answer.patterns) if item.drill]
    assert len(drills) == len(set(drills))
    assert answer.patterns
    assert all(name in pattern.text for pattern in answer.patterns for name in pattern.segments)
    for strength in answer.strengths:
        assert not (table[strength.segment].clear and table[strength.segment].loss.value > 0)
        if "most consistent" in strength.text:
            assert table[strength.segment].spread == min(each.spread for each in table.values())


@cache
def gr_cup(real_data, context):
    folder, reader = real_data / "laps/gr-cup", Reader(RACING)
    files = [
        (row["participant"], (folder / row["file"]).read_bytes())
        for row in rows(folder / "index.csv")
        if row["context"] == context
    ]
    layout, drivers = reader.survey(body for _, body in files[:8]), {}
    for name, body in files:
        drivers.setdefault(name, []).extend(
            record(t.aligned, metrics=t.metrics) for t in reader.trials(body, layout)
        )
    return layout, drivers


def test_real_slides_and_late_braking_that_were_read_from_raw_traces_are_found(real_data):
    layout, drivers = gr_cup(real_data, "cota")
    [hairpin] = (n for n, each in enumerate(layout.segments) if each.start < 2260 < each.end)
    expected = {"car003": "slide", "car055": "slide", "car086": "overshoot", "car093": "overshoot"}
    for name, cause in expected.items():
        cohort = [own for other, own in drivers.items() if own and other != name]
        assert review(drivers[name], cohort, layout=layout).occurrences[hairpin].incident.cause == cause


def test_nobody_who_brakes_again_at_a_real_apex_is_told_to_go_faster_there(real_data):
    layout, drivers = gr_cup(real_data, "cota")
    for name, place in (("car018", 360), ("car080", 360), ("car086", 2260), ("car098", 3470)):
        [corner] = (n for n, each in enumerate(layout.segments) if each.start < place < each.end)
        cohort = [own for other, own in drivers.items() if own and other != name]
        assert (
            review(drivers[name], cohort, layout=layout).occurrences[corner].incident.cause in OVER_THE_LIMIT
        )


@pytest.mark.parametrize(
    ("context", "places"),
    [
        ("barber", [("car031", 420), ("car046", 2800)]),
        ("cota", [("car073", 1570), ("car073", 5020), ("car011", 3960), ("car088", 3960)]),
    ],
)
def test_real_drivers_with_a_symptom_or_a_slide_in_a_linked_corner_are_held_back(real_data, context, places):
    layout, drivers = gr_cup(real_data, context)
    for name, place in places:
        [corner] = (n for n, each in enumerate(layout.segments) if each.start < place < each.end)
        now = review(drivers[name], [own for n, own in drivers.items() if own and n != name], layout=layout)
        assert corner in now.losses.held_back, name
        assert all(fault.incident for fault in now.faults if fault.segment == corner)


def real_review(real_data, context, name, place):
    """A driver's diagnosis against the others, and the number of the corner that holds a place."""
    layout, drivers = gr_cup(real_data, context)
    [corner] = (n for n, each in enumerate(layout.segments) if each.start < place < each.end)
    cohort = [own for other, own in drivers.items() if own and other != name]
    return review(drivers[name], cohort, layout=layout), corner


@pytest.mark.parametrize(
    ("context", "name", "place", "fact", "raw"),
    [
        ("cota", "car014", 360, "peak_lock", 175),
        ("sonoma", "car078", 1520, "throttle_lift", 95),
        ("barber", "car007", 440, "steering_corrections", 70),
    ],
)
def test_brief_real_movements_are_as_large_as_in_the_raw_trace_and_hold_the_driver_back(
    real_data, context, name, place, fact, raw
):
    now, corner = real_review(real_data, context, name, place)
    assert now.compared.own_trials[:, corner, now.compared.columns[fact]].max() == pytest.approx(raw, rel=0.1)
    assert corner in now.losses.held_back


def test_lock_that_is_held_counts_even_if_the_experts_peak_nearly_as_high(real_data):
    now, corner = real_review(real_data, "cota", "car057", 3470)
    assert now.occurrences[corner].signs == ("steering_lock",)


def test_a_real_driver_who_already_brakes_earlier_and_enters_slower_is_not_told_to_brake_earlier(real_data):
    now, corner = real_review(real_data, "cota", "car080", 3470)
    [item] = (item for item in now.focus if item.segment == now.names[corner])
    assert now.compared.gap(corner, "brake_point") > 5
    assert (item.cause, item.step, "earlier" in item.advice) == ("overshoot", None, False)


@pytest.mark.parametrize(
    ("context", "name", "place", "reason"),
    [
        ("barber", "car093", 2810, ", but its cause is not clear, because the data has a gap"),
        ("cota", "car057", 2260, ". Do not push in"),
    ],
)
def test_the_largest_real_loss_is_named_when_the_focus_is_elsewhere(real_data, context, name, place, reason):
    now, corner = real_review(real_data, context, name, place)
    assert now.focus
    assert f" s in {now.spoken(corner)}{reason}" in debrief(now.selection.outing, now).summary


def test_a_driver_whom_one_corner_puts_behind_is_not_said_to_lead_overall():
    answer = ask(outing(4, pace=1.005, slow={2: 6}))
    assert answer.usual > answer.reference.value
    assert "You lead the expert in most corners" in answer.focus[0].why
    assert "clearest loss" not in answer.summary


def test_the_only_advice_is_not_a_step_that_gains_next_to_nothing():
    spec = DomainSpec(**onto_preset("racing", {"facts": {"brake_point": {"step": 0.2}}}))
    answer = ask(outing(1, early={3: 20}), spec=spec)
    assert answer.focus == []
    assert "in T3, but one step there would gain little" in answer.summary


def test_at_barber_nobody_s_first_braking_is_compared_with_another_s_second(real_data):
    layout, drivers = gr_cup(real_data, "barber")
    gaps = [
        abs(fact.own - fact.reference)
        for own in drivers.values()
        if own
        for segment in ask(
            own, [each for each in drivers.values() if each and each is not own], layout=layout
        ).segments
        if (fact := segment.facts.get("brake_point")) and fact.reference
    ]
    assert len(gaps) > 60
    assert max(gaps) < 60


def test_a_clear_real_loss_is_never_left_with_neither_advice_nor_a_reason(real_data):
    layout, drivers = gr_cup(real_data, "barber")
    answers = {
        name: ask(own, [each for each in drivers.values() if each and each is not own], layout=layout)
        for name, own in drivers.items()
        if own
    }
    for name, answer in answers.items():
        if not answer.focus and any(each.clear and each.loss.value > 0 for each in answer.segments):
            assert "Do not push" in answer.summary or "cause is not clear" in answer.summary, name
    assert "you needed extra steering lock on this lap. Let the front" in answers["car098"].summary
    assert answers["car088"].focus
