import numpy as np
import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sports.racing.metrics import measure
from sports.racing.simulator import LapSimulator
from sports.racing.spec import RACING
from sports.simulator import SimulatedPerson

FROM_POSITION = {"braking_g", "cornering_g", "entry_g", "corner_radius"}


def drive(seed=0, **skills):
    person = SimulatedPerson("sim-01", dict.fromkeys(RACING.subskills, 0.0) | skills, habits=5)
    body = orjson.loads(LapSimulator().trial(person, "sim-ridge", seed))
    return {name: np.array(values) for name, values in body["channels"].items()}


LAP = drive()
METRICS = measure(LAP)
OWNERS = {metric: name for name, subskill in RACING.subskills.items() for metric in subskill.metrics}


def only(*names):
    return {name: LAP[name] for name in ("time", "distance", "speed", *names)}


def at(time):
    return {name: np.interp(time, LAP["time"], values) for name, values in LAP.items()}


def test_every_declared_metric_comes_from_a_lap_or_a_drill():
    drills = LapSimulator().drills(LapSimulator().people(1, 0)[0], 0)
    assert sorted([*METRICS, *drills, "apex_speed"]) == sorted(RACING.metrics) == sorted(OWNERS)


@pytest.mark.parametrize("metric", METRICS)
def test_a_metric_improves_with_its_own_subskill(metric):
    weak, strong = (measure(drive(**{OWNERS[metric]: level}))[metric] for level in (-1.5, 1.5))
    assert (strong > weak) == (RACING.metrics[metric].better == "higher")


def test_a_circle_gives_its_radius_and_its_grip():
    time = np.arange(0, 60, 0.05)
    speed = 25 + 0.01 * np.sin(time)
    found = measure({"time": time, "speed": speed, "x": 50 * np.cos(time / 2), "y": 50 * np.sin(time / 2)})
    assert found["corner_radius"] == pytest.approx(50, rel=0.01)
    assert found["cornering_g"] == pytest.approx(25**2 / 50 / 9.81, rel=0.01)


def test_gaze_lead_is_the_delay_between_eyes_and_car():
    early = np.interp(LAP["time"] + 0.84, LAP["time"], LAP["lateral_accel"] / LAP["speed"] ** 2)
    assert measure(LAP | {"gaze_yaw": 900 * early})["gaze_lead"] == pytest.approx(0.84, abs=0.03)


def test_gaze_that_ignores_the_road_has_no_lead():
    aimless = np.random.default_rng(0).normal(0, 5, len(LAP["time"]))
    assert "gaze_lead" not in measure(LAP | {"gaze_yaw": aimless})


def test_speed_alone_shows_braking_and_corner_speed():
    assert set(measure(only())) == {"braking_g", "apex_speed"}


def test_gps_agrees_with_an_accelerometer():
    degrees = np.degrees(1 / 6_371_000)
    gps = {"latitude": 60 + LAP["y"] * degrees, "longitude": 10 + 2 * LAP["x"] * degrees}
    assert measure(only() | gps) == pytest.approx({name: METRICS[name] for name in FROM_POSITION}, rel=0.04)


def test_a_frozen_position_fix_is_not_a_violent_corner():
    frozen = {name: np.where(LAP["time"] < 40, LAP[name][0], LAP[name]) for name in "xy"}
    assert set(measure(only() | frozen)) == {"braking_g"}


def test_a_position_that_jumps_out_of_step_with_the_speed_is_not_trusted():
    ahead = LAP["time"] + 3 * (LAP["time"] // 20 % 2)
    jumping = {name: np.interp(ahead, LAP["time"], LAP[name]) for name in "xy"}
    assert set(measure(only() | jumping)) == {"braking_g"}


@pytest.mark.parametrize("reading", [0.0, 3.0, np.nan])
def test_a_dead_steering_sensor_is_not_perfect_smoothness(reading):
    assert "steering_roughness" not in measure(LAP | {"steering": np.full_like(LAP["time"], reading)})


@pytest.mark.parametrize("name", ["steering", "lateral_accel", "lateral_offset", "gaze_yaw"])
def test_sign_conventions_change_nothing(name):
    assert measure(LAP | {name: -LAP[name]}) == pytest.approx(METRICS)


def test_a_fast_noisy_logger_gives_the_same_metrics():
    fast = at(np.arange(0, LAP["time"][-1], 0.01))
    rng = np.random.default_rng(0)
    for name, size in {"speed": 0.2, "steering": 0.5, "throttle": 1.0, "lateral_accel": 2.0}.items():
        fast[name] += rng.normal(0, size, len(fast["time"]))
    assert measure(fast) == pytest.approx(METRICS, rel=0.05)


@pytest.mark.parametrize("held", [False, True])
def test_a_slow_logger_gives_the_same_metrics_without_those_that_it_would_flatter(held):
    slow = at(LAP["time"][::2])
    if held:
        slow = LAP | {name: slow[name].repeat(2)[: len(LAP["time"])] for name in ("steering", "gaze_yaw")}
    kept = {name: METRICS[name] for name in METRICS.keys() - {"steering_roughness", "gaze_scatter"}}
    assert measure(slow) == pytest.approx(kept, rel=0.15)


def test_scattered_missing_samples_change_little():
    rng = np.random.default_rng(0)
    holed = {name: np.where(rng.random(len(values)) < 0.1, np.nan, values) for name, values in LAP.items()}
    assert measure(holed | {"time": LAP["time"]}) == pytest.approx(METRICS, rel=0.08)


def test_a_channel_that_misses_half_the_lap_shows_nothing():
    half = np.where(LAP["time"] < 40, np.nan, LAP["throttle"])
    lost = set(METRICS) - set(measure(LAP | {"throttle": half}))
    assert lost == {"coasting", "throttle_roughness", "part_throttle"}


def test_a_clock_that_leaps_by_years_does_not_exhaust_memory():
    assert measure(LAP | {"time": LAP["time"] + 1e9 * (LAP["time"] > 40)}) == {}


def test_downshift_blips_are_not_rough_throttle():
    blips = (LAP["longitudinal_accel"] < -7) & (np.arange(len(LAP["time"])) % 6 < 2)
    assert measure(LAP | {"throttle": np.where(blips, 70, LAP["throttle"])}) == pytest.approx(
        METRICS, rel=0.02
    )


@given(st.sets(st.sampled_from(sorted(set(LAP) - {"time"}))), st.integers(2, 900), st.integers(0, 900))
def test_any_channels_of_any_length_with_any_gap_give_finite_declared_metrics(names, length, gap):
    lap = {name: LAP[name][:length].copy() for name in {"speed", *names}}
    for values in lap.values():
        values[gap : gap + 40] = np.nan
    found = measure(lap | {"time": LAP["time"][:length]})
    assert set(found) <= set(RACING.metrics)
    assert np.isfinite(list(found.values())).all()
