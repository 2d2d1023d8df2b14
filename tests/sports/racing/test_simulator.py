from dataclasses import replace

import numpy as np
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sports.racing.simulator import CAUSES, OVER_THE_LIMIT, TWO_STAGE, WEAK_CORNER, LapSimulator
from sports.racing.spec import RACING
from sports.simulator import PlantedFault, SimulatedPerson

SIMULATOR = LapSimulator()
AVERAGE = SimulatedPerson("sim-01", dict.fromkeys(RACING.subskills, 0.0), habits=5)
ON_TRACK = [name for name in RACING.subskills if name not in SIMULATOR.traceless]


def drive(person=AVERAGE, context="sim-ridge", seed=0, conditions=None, **skills):
    body = SIMULATOR.trial(replace(person, skills=person.skills | skills), context, seed, conditions)
    return {name: np.array(values) for name, values in orjson.loads(body)["channels"].items()}


def lap_time(*args, **skills):
    return drive(*args, **skills)["time"][-1]


def test_the_simulator_is_frozen():
    """Published figures rest on it. If this fails, they all need measuring again."""
    person = SIMULATOR.people(3, seed=0)[2]
    lap = drive(person, seed=1)
    spreads = [lap[name].std() for name in ("speed", "throttle", "brake", "steering", "gaze_yaw")]
    assert [lap_time(person, context) for context in SIMULATOR.contexts] == pytest.approx(
        [83.02, 74.48, 94.94, 95.24, 77.47, 85.95], abs=0.02
    )
    assert spreads == pytest.approx([7.865, 42.412, 18.014, 23.344, 11.659], rel=0.002)
    assert list(SIMULATOR.drills(person, 0).values()) == pytest.approx(
        [1.188, 60.656, 70.323, 11.685, 46.461, 70.058, 0.231, 7.594]
    )


def test_the_traceless_subskill_changes_drills_and_no_lap():
    strong = replace(AVERAGE, skills=AVERAGE.skills | {"physical_ability": 2.0})
    assert SIMULATOR.traceless == ("physical_ability",)
    assert SIMULATOR.trial(strong, "sim-ridge", 3) == SIMULATOR.trial(AVERAGE, "sim-ridge", 3)
    assert SIMULATOR.drills(strong, 0)["grip_strength"] > SIMULATOR.drills(AVERAGE, 0)["grip_strength"]


@pytest.mark.parametrize("subskill", ON_TRACK)
def test_each_step_of_skill_gains_time_and_gains_diminish(subskill):
    gains = -np.diff([lap_time(**{subskill: level}) for level in (-1, 0, 1, 2, 3)])
    assert gains.min() > 0.05
    assert gains[0] > 1.5 * gains[-1]


@pytest.mark.parametrize("subskill", ON_TRACK)
def test_a_change_of_skill_keeps_the_noise(subskill):
    assert np.abs(drive(**{subskill: 0.001})["steering"][:200] - drive()["steering"][:200]).max() < 0.5


def test_the_best_thing_to_work_on_differs_between_people():
    best = {
        min(ON_TRACK, key=lambda name: lap_time(person, **{name: person.skills[name] + 1}))
        for person in SIMULATOR.people(15, seed=0)
    }
    assert len(best) >= 3


def test_people_of_equal_skill_keep_their_own_habits():
    def steering_in_corners(habits):
        return [drive(replace(AVERAGE, habits=habits), seed=seed)["steering"].std() for seed in range(4)]

    laps = np.array([steering_in_corners(habits) for habits in range(8)])
    assert laps.mean(axis=1).std() > laps.std(axis=1, ddof=1).mean()


def test_subskills_correlate_and_drills_are_noisy_in_the_declared_direction():
    people = SIMULATOR.people(2000, seed=1)
    skills = np.array([list(person.skills.values()) for person in people])
    assert np.corrcoef(skills.T)[np.triu_indices(6, 1)] == pytest.approx(0.45, abs=0.06)
    results = [SIMULATOR.drills(person, 0) for person in people]
    for truth, subskill in zip(skills.T, RACING.subskills.values(), strict=True):
        drills = [name for name in subskill.metrics if name in results[0]]
        assert drills
        for name in drills:
            sign = 1 if RACING.metrics[name].better == "higher" else -1
            assert sign * np.corrcoef(truth, [r[name] for r in results])[0, 1] == pytest.approx(
                0.83, abs=0.04
            )


@settings(max_examples=6)
@given(st.text(max_size=8), st.lists(st.floats(-6, 6), min_size=6, max_size=6))
def test_any_driver_laps_any_circuit_within_the_laws_of_physics(context, levels):
    lap = drive(context=context, **dict(zip(RACING.subskills, levels, strict=True)))
    assert np.hypot(lap["x"][-1] - lap["x"][0], lap["y"][-1] - lap["y"][0]) < 1
    assert np.trapezoid(lap["speed"], lap["time"]) == pytest.approx(lap["distance"][-1], rel=0.002)
    assert np.percentile(np.hypot(lap["lateral_accel"], lap["longitudinal_accel"]), 99) < 1.6 * 9.81
    assert np.abs(lap["lateral_offset"]).max() < 8
    assert np.minimum(lap["throttle"], lap["brake"]).max() < 15
    assert np.corrcoef(np.gradient(lap["speed"], lap["time"]), lap["longitudinal_accel"])[0, 1] > 0.95


def with_fault(cause, place=3):
    return replace(AVERAGE, faults=(PlantedFault(cause, "sim-ridge", place),))


def time_at(lap, places):
    return np.interp(places, lap["distance"], lap["time"])


@pytest.mark.parametrize("cause", [*CAUSES, *OVER_THE_LIMIT, TWO_STAGE, WEAK_CORNER])
def test_a_fault_costs_time_at_its_own_corner_and_on_no_other_circuit(cause):
    corners, faulty = SIMULATOR.corners("sim-ridge"), with_fault(cause)
    edges = [corner.start for corner in corners]
    losses = np.diff(time_at(drive(faulty), edges) - time_at(drive(), edges))
    assert losses[3] > 0.15
    assert np.abs(losses[:3]).max() < 0.03
    assert SIMULATOR.trial(faulty, "sim-harbour", 0) == SIMULATOR.trial(AVERAGE, "sim-harbour", 0)


def test_each_cause_leaves_its_own_trace():
    corner = SIMULATOR.corners("sim-ridge")[3]

    def facts(person):
        lap = drive(person)
        inside = (lap["distance"] > corner.start) & (lap["distance"] < corner.end)
        here = {name: values[inside] for name, values in lap.items()}
        slowest = here["speed"].argmin()
        return np.array(
            [
                here["distance"][(here["brake"] > 10).argmax()],
                here["brake"].max(),
                here["speed"].min(),
                here["distance"][slowest + (here["throttle"][slowest:] > 60).argmax()],
                here["distance"][(here["throttle"] < 10).argmax()],
            ]
        )

    early, soft, slow, late, coasting = (facts(with_fault(cause)) - facts(AVERAGE) for cause in CAUSES)
    brake_point, strength, least_speed, pick_up, lift = range(5)
    assert early[brake_point] < -20
    assert abs(early[strength]) < 5
    assert soft[strength] < -15
    assert slow[least_speed] < -1
    assert late[pick_up] > 10
    assert abs(late[brake_point]) < 1
    assert coasting[lift] < -50
    assert coasting[brake_point] >= 0


def in_corner(*faults):
    """The channels of one corner, driven with these (cause, size) pairs."""
    corner = SIMULATOR.corners("sim-ridge")[3]
    lap = drive(
        replace(AVERAGE, faults=tuple(PlantedFault(cause, "sim-ridge", 3, size) for cause, size in faults))
    )
    inside = (lap["distance"] > corner.start) & (lap["distance"] < corner.end)
    return {name: values[inside] for name, values in lap.items()}


@pytest.mark.parametrize(
    "fault", [("overshoot", 1), ("early_brake", -1.5)], ids=["planted", "too much advice"]
)
def test_braking_past_the_last_point_makes_the_apex_later_and_slower(fault):
    usual, deep = in_corner(), in_corner(fault)
    brake_points = [lap["distance"][(lap["brake"] > 10).argmax()] for lap in (usual, deep)]
    apexes = [lap["distance"][lap["speed"].argmin()] for lap in (usual, deep)]
    assert np.diff(brake_points) > 15
    assert np.diff(apexes) > 10
    assert deep["speed"].min() < usual["speed"].min() - 1


@pytest.mark.parametrize("fault", [("slide", 1), ("slow_apex", -1.5)], ids=["planted", "too much advice"])
def test_a_slide_takes_opposite_lock(fault):
    opposite = [
        (-np.sign(lap["lateral_accel"]) * lap["steering"]).max() for lap in (in_corner(), in_corner(fault))
    ]
    assert opposite[0] < 20 < 50 < opposite[1]


def test_two_stage_braking_releases_the_brake_in_between():
    presses = [
        np.diff((lap["brake"] > 15).astype(int)).clip(0).sum()
        for lap in (in_corner(), in_corner((TWO_STAGE, 1)))
    ]
    assert presses == [1, 2]


def test_rain_costs_most_where_grip_matters_and_keeps_the_order_of_drivers():
    dry, damp, wet = (drive(conditions={"surface": surface}) for surface in ("dry", "damp", "wet"))
    assert dry["time"][-1] == lap_time() < damp["time"][-1] - 3 < wet["time"][-1] - 6
    assert wet["speed"].min() / dry["speed"].min() < wet["speed"].max() / dry["speed"].max() - 0.05
    people = SIMULATOR.people(8, seed=0)
    times = [[lap_time(p, "sim-ridge", 0, {"surface": s}) for p in people] for s in ("dry", "wet")]
    assert np.corrcoef(times)[0, 1] > 0.9


@pytest.mark.parametrize("conditions", [{"fuel": 90}, {"tyre_age": 30}, {"track_temp": 5}, {"tyre": "road"}])
def test_other_conditions_cost_time(conditions):
    assert drive(conditions=conditions)["time"][-1] > lap_time() + 0.3


def test_another_car_laps_the_same_circuit_at_its_own_pace():
    hatch, usual, gt = (drive(context=name) for name in ("sim-ridge.hatch", "sim-ridge", "sim-ridge.gt"))
    assert hatch["time"][-1] - 5 > usual["time"][-1] > gt["time"][-1] + 5
    assert [hatch["distance"][-1], gt["distance"][-1]] == pytest.approx(
        [usual["distance"][-1]] * 2, rel=0.005
    )


def test_practice_helps_the_weak_most_and_ever_less():
    person = replace(AVERAGE, skills=AVERAGE.skills | {"know_how": -2.0, "gaze_control": 3.0})
    assert person.after(0) == person
    now, first, second = (np.array(list(person.after(months).skills.values())) for months in (0, 12, 24))
    gains = dict(zip(person.skills, first - now, strict=True))
    assert gains["gaze_control"] == 0 < gains["vehicle_handling"] < gains["know_how"]
    assert 0 < (second - first).sum() < (first - now).sum()
