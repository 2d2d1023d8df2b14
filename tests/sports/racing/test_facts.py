import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from assessment.segments import compare_segments
from sports.catalogue import facts_of
from sports.facts import stacked
from sports.layout import Axis, Layout, Segment
from sports.racing.facts.quantities import APEX, ENTRY, EXIT
from sports.racing.spec import RACING

ANY_STEP = RACING.model_copy(update={"facts": {}})  # so that a difference of any size can be an order
AXIS = np.arange(0, 1001, 10.0)
LAYOUT = Layout(
    axis=Axis(name="distance", unit="m", values=AXIS.tolist()),
    segments=[Segment(name="T1", start=0, end=1000)],
    closed=False,
)


def timed(lap):
    return lap | {"time": np.r_[0, np.cumsum(20 / (lap["speed"][1:] + lap["speed"][:-1]))]}


def corner(brake_at=300, apex=20.0, flat_at=600, pick_up=500):
    """A stop over 200 m at a steady rate, the apex speed held, and then a steady gain."""
    rising = 40**2 + (50**2 - 40**2) * np.minimum(AXIS, brake_at) / 300
    falling = apex**2 + (50**2 - 20**2) * np.maximum(brake_at + 180 - AXIS, 0) / 180
    squared = np.where(AXIS < 500, np.minimum(rising, falling), apex**2 + 4 * np.maximum(AXIS - pick_up, 0))
    return timed(
        {
            "speed": np.sqrt(squared),
            "brake_pressure": np.interp(AXIS - brake_at, [-12, 28, 120, 180], [0, 80, 80, 0]),
            "throttle": np.interp(
                AXIS,
                [brake_at - 30, brake_at - 10, pick_up, pick_up + 30, flat_at - 45, flat_at + 15],
                [100, 0, 0, 40, 40, 100],
            ),
        }
    )


def only(lap, *names):
    return {name: lap[name] for name in ("time", "speed", *names)}


def described(current, changed, layout=LAYOUT, raised=()):
    return compare_segments(ANY_STEP, layout, [current], [changed]).describe("the what-if", raised)


def phrases(current, changed, **options):
    return described(current, changed, **options)[0][1]


def blamed(lap, reference, layout=LAYOUT):
    stages, _ = facts_of(RACING).read(RACING, layout, stacked([lap, reference])).attribution()
    return stages[0] - stages[1]


def test_a_corner_s_facts_are_what_was_driven():
    facts, _ = described(corner(), corner())[0]
    expected = {
        "brake_point": (300, "m"),
        "braking_strength": (5.8, "m/s^2"),
        "brake_release": (462, "m"),
        "entry_speed": (50, "m/s"),
        "minimum_speed": (20, "m/s"),
        "minimum_at": (490, "m"),
        "throttle_point": (515, "m"),
        "full_throttle": (600, "m"),
        "exit_speed": (26.1, "m/s"),
    }
    for name, (value, unit) in expected.items():
        assert (facts[name].own, facts[name].unit) == (pytest.approx(value, rel=0.03), unit), name
    assert 40 < facts["coasting"].own < 70
    assert facts["brake_point"].place
    assert not facts["coasting"].place


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"brake_at": 314}, "the what-if brakes 14 m later"),
        ({"apex": 20 + 3 / 3.6}, "the what-if carries 3 km/h more at the apex"),
        ({"flat_at": 577}, "the what-if reaches full throttle 23 m earlier"),
    ],
)
def test_one_change_leads_the_phrases_and_is_finer_than_the_grid(change, expected):
    assert phrases(corner(), corner(**change))[0] == expected


def test_a_harder_stop_is_read_from_the_speed():
    gentle = corner()
    gentle["speed"][:48] = np.minimum(gentle["speed"][:48], np.sqrt(400 + 8 * (480 - AXIS[:48])))
    assert "the what-if brakes 0.19 g harder" in phrases(only(timed(gentle)), only(corner()))


def test_a_raised_subskill_is_not_said_to_worsen_its_own_facts():
    assert "brakes" not in phrases(corner(), corner(brake_at=294), raised=["perceptual_ability"])[0]
    assert phrases(corner(), corner(brake_at=294), raised=["know_how"]) == ["the what-if brakes 6 m earlier"]


def test_what_is_too_small_to_act_on_is_not_said():
    assert phrases(corner(), corner(brake_at=300.5, apex=20.02, flat_at=602)) == []


def test_at_most_three_come_and_the_largest_first():
    said = phrases(corner(), corner(brake_at=312, apex=22.5, flat_at=570))
    assert said[:2] == [
        "the what-if carries 9 km/h more at the apex",
        "the what-if reaches full throttle 30 m earlier",
    ]
    assert len(said) == 3


def test_the_brake_point_is_read_from_speed_alone_and_no_pedal_is_invented():
    facts, _ = described(only(corner()), only(corner(brake_at=325)))[0]
    # Arriving faster, the car has to start slowing at 320 m to be down to speed 25 m further on.
    assert (facts["brake_point"].own, facts["brake_point"].reference) == pytest.approx((300, 320), abs=5)
    assert facts["brake_point"].reference - facts["brake_point"].own == pytest.approx(20, abs=2)
    assert not {"throttle_point", "full_throttle", "coasting"} & facts.keys()


def test_arriving_faster_is_not_called_braking_earlier():
    lap = only(corner())
    faster = timed({"speed": lap["speed"] + np.interp(AXIS, [100, 260, 300, 500], [0, 1.0, 0.6, 0.6])})
    assert not [phrase for phrase in phrases(lap, faster) if "earlier" in phrase]


def test_a_thinly_spread_gain_is_not_worth_a_word():
    changed = timed(corner() | {"speed": corner()["speed"] + 0.5 / 3.6})
    assert phrases(corner(), changed) == []


def test_a_straight_has_no_apex():
    speed = np.linspace(30, 50, len(AXIS))
    facts, said = described(timed({"speed": speed}), timed({"speed": speed + 4 / 3.6}))[0]
    assert said == ["the what-if carries 4 km/h more through the corner"]
    assert "minimum_speed" not in facts


def test_a_downshift_blip_is_not_early_throttle():
    blipping = corner()
    blipping["throttle"][38] = 95
    assert phrases(corner(), blipping) == []


def test_a_channel_with_a_gap_or_in_one_lap_only_is_not_compared():
    changed = corner(flat_at=640)
    changed["throttle"][60:80] = np.nan
    facts, said = described(corner(), changed | {"lateral_offset": np.sin(AXIS)})[0]
    assert (said, facts["full_throttle"].reference, "line_width" in facts) == ([], None, False)


def test_a_lap_cut_short_of_the_line_still_gets_its_last_corner_described():
    changed = {name: np.where(AXIS > 970, np.nan, values) for name, values in corner(brake_at=314).items()}
    assert phrases(corner(), changed)[0] == "the what-if brakes 14 m later"


def test_a_lift_on_the_straight_is_not_late_full_throttle():
    lifting = corner()
    lifting["throttle"][70:75] = 50
    assert phrases(lifting, corner()) == ["the what-if lifts 50% less after the exit"]


def test_braking_belongs_to_the_corner_wherever_a_coach_begins_it():
    layout = LAYOUT.with_segments([("straight", 0), ("hairpin", 400), ("after", 700)])
    straight, hairpin, after = described(corner(), corner(brake_at=320), layout)
    assert hairpin[1][0] == "the what-if brakes 20 m later"
    assert "brake_point" not in straight[0] | after[0]
    assert after[1] == []


@pytest.mark.parametrize("sign", [1, -1])
def test_gaze_and_line_read_alike_in_left_and_right_corners(sign):
    bend = sign * np.interp(AXIS, [420, 470, 520, 550], [0, 1, 1, 0])
    current = corner() | {"gaze_yaw": np.full(len(AXIS), 10.0 * sign), "lateral_offset": 5 * bend}
    changed = corner() | {"gaze_yaw": np.full(len(AXIS), 19.0 * sign), "lateral_offset": 7 * bend}
    assert phrases(current, changed) == [
        "the what-if looks 9 deg further into the corner",
        "the what-if takes a line 2.0 m wider in and out",
    ]


@given(st.floats(-3, 3), st.floats(-5, 5))
def test_a_line_s_width_depends_on_neither_the_line_that_offsets_start_from_nor_a_receiver_s_bias(
    origin, bias
):
    turn = 2 * np.pi * AXIS / AXIS[-1]
    mapped = LAYOUT.model_copy(
        update={"outline": list(zip(159 * np.cos(turn), 159 * np.sin(turn), strict=True))}
    )
    bend = np.interp(AXIS, [420, 470, 520, 550], [0, 1, 1, 0])
    narrow, wide = origin * bend + bias, (origin + 2) * bend
    pair = corner() | {"lateral_offset": narrow}, corner() | {"lateral_offset": wide}
    assert phrases(*pair, layout=mapped) == ["the what-if takes a line 2.0 m wider in and out"]
    assert phrases(*pair[::-1], layout=mapped) == ["the what-if takes a line 2.0 m narrower"]


@pytest.mark.parametrize(
    ("fault", "stage"), [({"brake_at": 270}, ENTRY), ({"apex": 18}, APEX), ({"pick_up": 530}, EXIT)]
)
def test_lost_time_is_blamed_on_its_stage_and_on_the_corner_not_the_straight_after(fault, stage):
    layout = LAYOUT.with_segments([("corner", 0), ("straight", 600)])
    lap, reference = corner(**fault), corner()
    lost, blame = lap["time"][-1] - reference["time"][-1], blamed(lap, reference, layout)
    assert blame.sum() == pytest.approx(lost)
    assert blame[0, stage] > 0.7 * lost


def two_stops(first=200, harder=0):
    """Two applications of the brake, from `first` and from 380 m. Either may be the harder, or be missed."""
    slowing = sum(
        size * np.interp(AXIS - start, [-5, 10, 60, 80], [0, 1, 1, 0])
        for start, size in ((first, 5 + (harder == 0)), (380, 5 + (harder == 1)))
        if start
    )
    squared = 50**2 + 2 * 10 * np.cumsum(np.where(AXIS > 480, 2, 0.2) - slowing)
    return timed({"speed": np.sqrt(squared), "brake_pressure": 10 * slowing})


@pytest.mark.parametrize("channels", [(), ("brake_pressure",)], ids=["speed alone", "with the pedal"])
def test_where_everyone_brakes_twice_each_application_is_compared_with_its_like(channels):
    laps = [two_stops(harder=0), two_stops(harder=1), two_stops(212, 1), two_stops(first=None)]
    facts = facts_of(RACING).read(RACING, LAYOUT, stacked([only(lap, *channels) for lap in laps]))
    first, second = (
        facts.values[:, 0, list(facts.quantities).index(name)]
        for name in ("brake_point", "second_brake_point")
    )
    assert first == pytest.approx([197, 197, 209, np.nan], abs=6, nan_ok=True)
    assert second == pytest.approx([377] * 4, abs=6)


def test_a_mean_brake_point_never_lies_between_two_stages_even_if_no_lap_shows_both():
    laps = [only(corner(brake_at=at), "brake_pressure") for at in (200, 204, 208, 310, 314)]
    mean = compare_segments(RACING, LAYOUT, laps[:1], laps[1:]).describe("it")[0][0]["brake_point"]
    assert mean.reference == pytest.approx(mean.own, abs=15)


def test_steering_trail_braking_and_gear_are_read_whichever_way_the_logger_counts():
    turn = np.interp(AXIS, [400, 440, 540, 600], [0, 1, 1, 0])
    calm = corner() | {"lateral_accel": 12 * turn, "steering": 90 * turn, "gear": np.where(AXIS > 400, 3, 5)}
    caught = calm | {"steering": 8 - np.where(AXIS == 520, -60, calm["steering"]), "gear": calm["gear"] - 1}
    facts, said = described(caught, calm)[0]
    pairs = {name: (fact.own, fact.reference) for name, fact in facts.items()}
    assert pairs["opposite_lock"] == pytest.approx((60, 0), abs=3)
    assert pairs["steering_lock"] == pytest.approx((90, 90), abs=3)
    assert pairs["steering_corrections"] == pytest.approx((150, 0), abs=3)
    assert (pairs["gear"], 30 < facts["trail_braking"].own < 60) == ((2, 3), True)
    assert all(phrase.startswith("the what-if") for phrase in said)


def test_a_difference_is_stated_and_not_ordered_however_small():
    said = [
        compare_segments(RACING, LAYOUT, [corner()], [corner(brake_at=at)]).describe("it")[0][1][0]
        for at in (308, 314)
    ]
    assert said == ["it brakes 8 m later", "it brakes 14 m later"]


def test_what_was_really_measured_follows_the_channels():
    measured = facts_of(RACING).measured
    assert "no brake channel" in measured({"speed", "lateral_offset"})["perceptual_ability"]
    assert measured({"speed", "lateral_offset"}).keys() == {
        "perceptual_ability",
        "vehicle_handling",
        "know_how",
    }
    assert measured({"speed", "brake", "throttle", "steering", "lateral_accel"}).keys() == {
        "perceptual_ability"
    }


def test_a_gap_just_after_the_apex_of_a_lap_that_brakes_twice_hides_only_the_second_zone():
    speed = np.interp(AXIS, [0, 300, 500, 1000], [45, 50, 20, 50])
    lap = {"speed": speed, "time": np.r_[0, np.cumsum(10 / speed[1:])], "brake": np.zeros_like(AXIS)}
    lap["brake"][[31, 32, 33, 42, 43]] = 80
    lap["brake"][51:55] = np.nan
    facts = facts_of(RACING).read(RACING, LAYOUT, stacked([lap]))
    found = dict(zip(facts.quantities, facts.values[0, 0], strict=True))
    assert found["brake_point"] == pytest.approx(303)
    assert np.isnan(found["second_brake_point"])
