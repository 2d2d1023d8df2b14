import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sports import InputError
from sports.racing.simulator import LapSimulator
from tests.sports.racing.laps.synthetic import (
    FAST,
    GPS,
    NOVICE,
    POINTS,
    TRACK,
    as_json,
    circuit,
    counted,
    drive,
    read,
)

LOGGERS = [("speed",), ("speed", "distance"), ("speed", "steering"), ("speed", "x", "y"), GPS]
EXPERT = drive(TRACK, [FAST])


def only_lap(channels, names, layout=None):
    (lap,) = counted(read(as_json(channels, *names), layout))
    return lap


def layout_from(*names):
    return read(as_json(EXPERT, *names)).layout


def true_time(speeds):
    return np.interp(np.linspace(0, POINTS, 301), np.arange(POINTS + 1), np.r_[0, np.cumsum(1.5 / speeds)])


@pytest.mark.parametrize("theirs", LOGGERS)
@pytest.mark.parametrize("ours", LOGGERS)
def test_a_far_slower_novice_is_placed_truly_whatever_either_logger_records(theirs, ours):
    assert TRACK.lap_time(NOVICE) > 1.4 * TRACK.lap_time(FAST)
    lap = only_lap(drive(TRACK, [NOVICE]), ours, layout_from(*theirs))
    assert lap.metrics["duration"] == pytest.approx(TRACK.lap_time(NOVICE), abs=0.01)
    assert lap.aligned["time"] == pytest.approx(true_time(NOVICE), abs=0.35)


def test_an_exact_distance_is_not_warped():
    lap = only_lap(drive(TRACK, [NOVICE]), ("speed", "distance"), layout_from("speed", "distance"))
    assert lap.aligned["time"] == pytest.approx(true_time(NOVICE), abs=0.02)


@pytest.mark.parametrize("names", [("speed", "lateral_accel"), ("speed", "x", "y")])
def test_a_drifting_distance_is_corrected(names):
    channels = drive(TRACK, [FAST * 0.97])
    channels["speed"] *= 1.02 + 0.01 * np.sin(channels["time"] / 12)
    lap = only_lap(channels, names, layout_from(*names))
    assert lap.aligned["time"] == pytest.approx(true_time(FAST * 0.97), abs=0.1)


def test_a_file_cut_short_of_the_line_gets_its_true_time_and_nothing_invented():
    names = ("speed", "lateral_accel")
    lap = only_lap(drive(TRACK, [FAST], start=45), names, layout_from(*names))
    assert lap.metrics["duration"] == pytest.approx(TRACK.lap_time(FAST), abs=0.1)
    assert np.isnan(lap.aligned["speed"][:4]).all()
    assert lap.aligned["time"][6:] == pytest.approx(true_time(FAST)[6:], abs=0.1)


def test_cells_are_averaged_so_that_vibration_does_not_fold_in():
    channels = drive(TRACK, [FAST], rate=100)
    channels["steering"] = 20 * np.sin(2 * np.pi * channels["distance"] / 2.5 + 1)
    assert np.abs(only_lap(channels, ("speed", "steering")).aligned["steering"]).max() < 1


@pytest.mark.parametrize("names", LOGGERS)
@pytest.mark.parametrize("seed", [1, 2, 3, 4])
def test_another_circuit_of_the_same_length_is_refused(names, seed):
    other = circuit(seed)
    with pytest.raises(InputError, match=r"another circuit|opposite|left this context's circuit"):
        read(as_json(drive(other, [other.speeds()]), *names), layout_from(*names))


@pytest.mark.parametrize("names", LOGGERS)
def test_the_circuit_driven_backwards_is_refused(names):
    track = TRACK.backwards()
    with pytest.raises(InputError, match="opposite"):
        read(as_json(drive(track, [track.speeds()]), *names), layout_from(*names))


def test_the_same_shape_elsewhere_is_refused_without_saying_how_far_away_the_course_is():
    refusals = set()
    for north in (0.01, 1, 20):
        with pytest.raises(InputError, match="another circuit") as refusal:
            read(as_json(EXPERT | {"latitude": EXPERT["latitude"] + north}, *GPS), layout_from(*GPS))
        refusals.add(str(refusal.value))
    assert len(refusals) == 1


def test_a_map_that_is_moved_turned_and_mirrored_is_the_same_circuit():
    channels = drive(TRACK, [NOVICE])
    points = (channels["x"] - 1j * channels["y"]) * np.exp(2j) + 5000
    lap = only_lap(channels | {"x": points.real, "y": points.imag}, ("x", "y"), layout_from("x", "y"))
    assert lap.aligned["time"] == pytest.approx(true_time(NOVICE), abs=0.1)


def test_lateral_offset_is_derived_without_the_days_gps_bias():
    channels = drive(TRACK, [FAST], wide=3)
    truth = np.interp(np.linspace(0, 3000, 301), channels["distance"], channels["lateral_offset"])
    lap = only_lap(channels | {"latitude": channels["latitude"] + 4e-5}, ("speed", *GPS), layout_from(*GPS))
    assert np.std(lap.aligned["lateral_offset"] - truth) < 0.5


@pytest.mark.parametrize("first", [("speed",), ("speed", "steering", "lateral_accel", "lateral_offset")])
def test_loggers_that_disagree_on_left_and_right_are_made_to_agree(first):
    names = ("speed", "steering", "lateral_accel", "lateral_offset")
    channels = drive(TRACK, [FAST], wide=3)
    reading = read(as_json(channels, *names), read(as_json(channels, *first)).layout)
    mirrored = only_lap(channels | {name: -channels[name] for name in names[1:]}, names, reading.layout)
    for name in names:
        assert mirrored.aligned[name] == pytest.approx(reading.trials[0].aligned[name], abs=0.01)


def test_metrics_given_with_a_lap_are_kept():
    (lap,) = read(as_json(EXPERT, "speed", metrics={"skidpad_g": 0.9})).trials
    assert lap.metrics["skidpad_g"] == 0.9


@given(st.integers(0, 10_000), st.sampled_from([("speed",), GPS]))
def test_segments_cover_the_lap_and_part_the_slow_corners(seed, names):
    track = circuit(seed)
    speeds = track.speeds()
    layout = read(as_json(drive(track, [speeds]), *names)).layout
    bounds = [segment.start for segment in layout.segments] + [layout.axis.values[-1]]
    assert [segment.end for segment in layout.segments] == bounds[1:]
    assert bounds[0] == 0
    assert 3 <= len(layout.segments) <= 16
    assert np.abs(np.array(bounds) - 1.5 * np.argmin(speeds)).min() > 10


def test_every_simulated_lap_counts_with_its_own_time_span():
    simulator, layout = LapSimulator(), None
    for person in simulator.people(12, seed=0):
        reading = read(simulator.trial(person, simulator.contexts[0], 0), layout)
        (lap,), layout = counted(reading), reading.layout
        assert lap.metrics["duration"] == pytest.approx(lap.samples["time"][-1])
        assert all(np.isfinite(values).all() for values in lap.aligned.values())
