import numpy as np
import pytest

from assessment.segments import compare_segments
from sports.baseball.spec import BASEBALL
from sports.baseball.sport import LAYOUT

AXIS = np.array(LAYOUT.axis.values)
HALF_WIDTH = 0.05 * np.sqrt(2 * np.log(2))


def burst(peak, at):
    return peak * np.exp(-0.5 * ((AXIS - at) / 0.05) ** 2)


def swing(hips_at=-0.03, hands=8.0, hips=500):
    return {
        "pelvis_speed": burst(hips, hips_at),
        "torso_speed": burst(700, 0),
        "hand_speed": burst(hands, 0.06),
    }


def described(current, changed):
    found = compare_segments(
        BASEBALL.model_copy(update={"facts": {}}), LAYOUT, [current], [changed]
    ).describe("the what-if")
    return {segment.name: each for segment, each in zip(LAYOUT.segments, found, strict=True)}


def test_each_link_s_start_peak_and_stop_lie_in_their_phase():
    phases = {name: facts for name, (facts, _) in described(swing(), swing()).items()}
    hips = phases["hip turn"]
    assert hips["pelvis_start"].own == pytest.approx(-0.03 - HALF_WIDTH, abs=0.001)
    assert hips["pelvis_peak_at"].own == pytest.approx(-0.03, abs=0.001)
    assert hips["pelvis_peak_speed"].own == pytest.approx(500, rel=0.005)
    assert phases["shoulder turn"]["pelvis_stop"].own == pytest.approx(-0.03 + HALF_WIDTH, abs=0.001)
    assert phases["contact"]["hand_peak_speed"].own == pytest.approx(8, rel=0.005)
    assert phases["stride"] == {}


def test_a_second_burst_in_the_follow_through_moves_nothing():
    late = swing() | {"pelvis_speed": swing()["pelvis_speed"] + burst(400, 0.3)}
    assert all(phrases == [] for _, phrases in described(swing(), late).values())


def test_earlier_hips_give_separation_and_their_early_start_is_no_merit_of_its_own():
    said = described(swing(), swing(hips_at=-0.06))
    assert said["hip turn"][1] == ["the what-if lets the hips get 15 deg further ahead of the shoulders"]
    assert said["stride"][1] == []


def test_nobody_is_told_to_slow_down():
    said = described(swing(), swing(hands=7, hips=410))
    assert said["contact"][1] == ["the what-if moves the hands 2.2 mph slower"]
    assert said["hip turn"][1][0] == "the what-if turns the hips 90 deg/s slower"


def test_the_brace_is_the_share_of_its_speed_that_the_lead_thigh_has_shed():
    soft, firm = (swing() | {"thigh_speed": np.maximum(burst(200, -0.09), kept)} for kept in (100, 40))
    facts, said = described(soft, firm)["contact"]
    assert (facts["thigh_brace"].own, facts["thigh_brace"].reference) == pytest.approx((50, 80), abs=0.5)
    assert said == ["the what-if braces the lead leg, shedding 30% more of the thigh's speed"]
