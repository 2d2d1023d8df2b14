import numpy as np
import orjson
import pytest
from scipy.integrate import cumulative_trapezoid

from sports import InputError
from sports.baseball.spec import BASEBALL
from sports.spec import ChannelSpec
from tests.sports.captures import read

TIME = np.arange(0, 2, 1 / 200)


def burst(peak, at, fall=0.07):
    return peak * np.exp(-0.5 * ((TIME - at) / np.where(at > TIME, 0.07, fall)) ** 2)


SPEEDS = {
    "pelvis_speed": burst(550, 0.96),
    "torso_speed": burst(750, 1.0),
    "thigh_speed": burst(200, 0.92),
    "hand_speed": burst(8, 1.05),
}


def as_trial(channels, **more):
    body = {"channels": {"time": TIME, **channels}, **more}
    return orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)


def as_table(columns):
    rows = np.column_stack([TIME, *columns.values()])
    return "\n".join(
        [",".join(["Time (s)", *columns]), *(",".join(f"{v:.5f}" for v in r) for r in rows)]
    ).encode()


def metrics(**changes):
    return read(as_trial(SPEEDS | changes)).trials[0].metrics


def test_known_speeds_give_their_known_metrics():
    known = {
        "hand_speed": 8,
        "pelvis_peak_speed": 550,
        "torso_peak_speed": 750,
        "torso_lag": 40,
        "hand_lag": 90,
    }
    assert {name: metrics()[name] for name in known} == pytest.approx(known, rel=0.02)


def test_pausing_does_not_restate_peak_speed():
    faster = metrics(pelvis_speed=1.3 * SPEEDS["pelvis_speed"], thigh_speed=2 * SPEEDS["thigh_speed"])
    for name in ("pelvis_pause", "thigh_pause"):
        assert faster[name] == pytest.approx(metrics()[name])


def test_pausing_and_sequence_are_told_apart():
    paused, early = metrics(pelvis_speed=burst(550, 0.96, 0.04)), metrics(pelvis_speed=burst(550, 0.93))
    assert paused["pelvis_pause"] > metrics()["pelvis_pause"] + 10
    assert paused["torso_lag"] == pytest.approx(40, abs=2)
    assert early["pelvis_pause"] == pytest.approx(metrics()["pelvis_pause"], abs=0.5)
    assert early["torso_lag"] == pytest.approx(70, abs=4)


def test_a_left_handers_wrapped_angles_in_radians_measure_alike():
    def angle(name):
        turned = -np.radians(cumulative_trapezoid(SPEEDS[name], TIME, initial=0)) - 2.5
        return np.angle(np.exp(1j * turned))

    columns = {
        "Pelvis Rotation (rad)": angle("pelvis_speed"),
        "Thorax angle [rad]": angle("torso_speed"),
        "Lead thigh yaw (rad)": angle("thigh_speed"),
        "Hand speed (mph)": SPEEDS["hand_speed"] / 0.44704,
    }
    (trial,) = read(as_table(columns)).trials
    assert trial.tags == {"side": "left"}
    assert trial.metrics == pytest.approx(metrics(), rel=0.01)


def test_a_compact_turn_is_a_swing_only_if_the_pelvis_leads():
    torso = burst(450, 1.0)  # 79 degrees
    assert read(as_trial({"torso_speed": torso, "pelvis_speed": burst(330, 0.97)})).trials
    with pytest.raises(InputError, match="No swing"):
        read(as_trial({"torso_speed": torso, "pelvis_speed": burst(330, 1.03)}))


def test_two_mapped_sensors_are_enough():
    data = as_table({"imu1": SPEEDS["pelvis_speed"], "imu2": SPEEDS["torso_speed"]})
    (trial,) = read(data, columns={"pelvis_speed": "imu1", "torso_speed": "imu2"}).trials
    assert trial.skipped is None
    assert metrics().keys() - trial.metrics.keys() == {"hand_speed", "hand_lag", "thigh_pause"}


def test_a_hands_turning_is_not_taken_for_its_travel():
    data = as_trial(SPEEDS | {"hand_speed": burst(1500, 1.05)}, units={"hand_speed": "deg/s"})
    assert "hand_speed" not in read(data).trials[0].metrics


def test_a_tables_hand_speed_needs_its_unit():
    with pytest.raises(InputError, match="unit of hand_speed"):
        read(as_table(SPEEDS))


def test_a_channel_that_the_domain_adds_is_kept():
    spec = BASEBALL.model_copy(update={"channels": BASEBALL.channels | {"shear": ChannelSpec(unit="N")}})
    (trial,) = read(as_trial(SPEEDS | {"shear": burst(-400, 1.0)}), spec).trials
    assert trial.samples["shear"].min() == pytest.approx(-400)
    assert trial.aligned["shear"].argmin() == trial.aligned["torso_speed"].argmax()


def test_a_missing_segment_is_named():
    with pytest.raises(InputError, match="torso_speed nor torso_angle"):
        read(as_trial({"pelvis_speed": SPEEDS["pelvis_speed"]}))
