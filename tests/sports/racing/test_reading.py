import json

import numpy as np
import pytest

from sports import InputError
from tests.sports.formats.outing import (
    ACCELERATION,
    BRAKE,
    DISTANCE,
    LATITUDE,
    LONGITUDE,
    SPEED,
    STEERING,
    THROTTLE,
    TIME,
    X,
    Y,
    assert_channel,
    read,
    table,
)

G = 9.80665
BASE = {"Time": TIME, "Speed [m/s]": SPEED}
POSITION = {"Lat": LATITUDE, "Lon": LONGITUDE}


@pytest.mark.parametrize("per_metre_a_second", [1, 3.6, 1 / 0.44704])
@pytest.mark.parametrize("travel", [POSITION, {"Distance [m]": DISTANCE}, {"X [m]": X, "Y [m]": Y}])
def test_an_unstated_unit_of_speed_is_settled_by_where_the_car_went(per_metre_a_second, travel):
    assert_channel(read(table({"Time": TIME, "Speed": SPEED * per_metre_a_second} | travel)), "speed", SPEED)


@pytest.mark.parametrize(
    ("column", "written", "channel", "values"),
    [
        ("Throttle", THROTTLE / 100, "throttle", THROTTLE),
        ("Throttle", THROTTLE, "throttle", THROTTLE),
        ("Throttle [%]", THROTTLE / 100, "throttle", THROTTLE),
        ("Brake", BRAKE / 100, "brake", BRAKE),
        ("Brake Pos", BRAKE, "brake", BRAKE),
        ("Brake [kPa]", BRAKE * 100, "brake_pressure", BRAKE),
        ("Brake", [str(bool(value)) for value in BRAKE], "brake_on", (BRAKE > 0) * 100),
        ("Steering", STEERING, "steering", STEERING),
        ("Distance", DISTANCE / 1000, "distance", DISTANCE),
        ("Long Accel", ACCELERATION / G, "longitudinal_accel", ACCELERATION),
        ("Long Accel", ACCELERATION, "longitudinal_accel", ACCELERATION),
        ("Lateral Accel", np.sin(TIME), "lateral_accel", G * np.sin(TIME)),
        ("Lateral Accel", 12 * np.sin(TIME), "lateral_accel", 12 * np.sin(TIME)),
        ("Brake Pressure [%]", BRAKE, "brake", BRAKE),
        ("Lat G", ACCELERATION / G, "lateral_accel", ACCELERATION),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_column_goes_to_the_channel_and_unit_that_its_values_show(column, written, channel, values):
    recording = read(table(BASE | {column: written}))
    assert set(recording.channels) == {"speed", channel}
    assert_channel(recording, channel, values)


@pytest.mark.parametrize(
    ("columns", "asked"),
    [
        ({"Time": TIME, "Speed": SPEED}, "unit of speed: m/s, km/h, mph"),
        ({"Time": TIME * 1000, "Speed [m/s]": SPEED}, "unit of time"),
        (BASE | {"Brake": BRAKE}, "unit of brake.*pedal travel.*pressure"),
        (BASE | {"Steering": np.radians(STEERING)}, "unit of steering"),
        ({"Time": TIME, "Speed [m/s]": SPEED * 5}, "State its true unit"),
    ],
)
def test_an_unclear_unit_is_asked_for_by_name(columns, asked):
    with pytest.raises(InputError, match=asked):
        read(table(columns))


def test_steering_as_a_share_of_full_lock_is_left_out_with_a_note():
    recording = read(table(BASE | {"steerAngle": STEERING / 70}))
    assert set(recording.channels) == {"speed"}
    assert "steering was not read" in recording.notes[0]


@pytest.mark.parametrize("order", ["xyz", "xzy", "zxy"])
def test_the_map_is_read_from_the_two_axes_that_are_not_height(order):
    east, north, height = 300 * np.cos(DISTANCE / 300), 300 * np.sin(DISTANCE / 300), 9 * np.sin(TIME / 9)
    axes = {f"position_{axis}": values for axis, values in zip(order, (east, north, height), strict=True)}
    recording = read(table(BASE | axes))
    assert np.hypot(*(recording.channels[axis].values for axis in "xy")) == pytest.approx(300, abs=0.01)
    assert recording.ignored == [f"position_{order[2]}"]


def test_gears_and_a_games_verdict_may_be_words():
    rows = [f"{i / 10},30,{'RN12'[i % 4]},{'Invalid' if i > 5 else 'Valid'}" for i in range(8)]
    channels = read("\n".join(["time,speed [m/s],Gear,LapValidity", *rows])).channels
    assert channels["gear"].values.tolist() == [-1, 0, 1, 2] * 2
    assert channels["lap_valid"].values.tolist() == [1] * 6 + [0] * 2


@pytest.mark.parametrize("marker", [-1, -999, 65535, 6553.5, 3.4e38])
def test_invalid_value_markers_become_gaps(marker):
    lost = (TIME > 10) & (TIME < 25)
    recording = read(table({"Time": TIME, "Speed [m/s]": np.where(lost, marker, SPEED)}))
    assert_channel(recording, "speed", SPEED[~lost], TIME[~lost])


def test_an_odometer_that_passes_9999_keeps_that_sample():
    distance = np.arange(9700, 10_300)
    assert_channel(read(table(BASE | {"Distance [m]": distance})), "distance", distance)


def test_a_receiver_without_a_fix_gives_no_position():
    fixed = TIME >= 20
    recording = read(table(BASE | {name: values * fixed for name, values in POSITION.items()}))
    assert_channel(recording, "longitude", LONGITUDE[fixed], TIME[fixed])


def test_a_sensor_that_is_not_fitted_gives_way_to_one_that_is():
    recording = read(
        table({"Time": TIME, "Speed [m/s]": 0 * TIME, "GPS Speed [m/s]": SPEED, "Brake [bar]": 0 * TIME})
    )
    assert_channel(recording, "speed", SPEED)
    assert recording.ignored == ["Speed [m/s]", "Brake [bar]"]


def test_x_and_y_count_only_where_they_are_the_cars_path():
    assert_channel(read(table(BASE | {"X": X, "Y": Y})), "y", Y)
    assert read(table(BASE | {"X": X, "Y": np.sin(TIME)})).ignored == ["X", "Y"]


def test_json_is_in_the_domains_units_unless_it_says_otherwise():
    channels = {"time": [5, 5.1, 5.2], "speed": [40, None, 42], "brake": [0, 10, 20], "steering": [1, 2, 3]}
    recording = read(
        json.dumps({"channels": channels, "units": {"brake": "bar"}, "metrics": {"skidpad_g": 0.9}})
    )
    assert_channel(recording, "speed", [40, 42], [0, 0.2])
    assert_channel(recording, "brake_pressure", [0, 10, 20], [0, 0.1, 0.2])
    assert_channel(recording, "steering", [1, 2, 3], [0, 0.1, 0.2])
    assert recording.single_trial
    assert recording.metrics == {"skidpad_g": 0.9}


def test_a_json_unit_holds_for_a_channel_under_another_of_its_names():
    trial = {"channels": {"Time": [0, 100], "vCar": [72, 108]}, "units": {"time": "ms", "speed": "km/h"}}
    assert_channel(read(json.dumps(trial)), "speed", [20, 30], [0, 0.1])


def test_a_file_that_shows_no_movement_is_refused():
    with pytest.raises(InputError, match=r"no speed, position or distance.*Tempo_x"):
        read(table({"Time": TIME, "Throttle": THROTTLE, "Tempo_x": SPEED}))
