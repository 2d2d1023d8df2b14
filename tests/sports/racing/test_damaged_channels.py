"""What loggers do to a channel is undone and noted, and a sound channel is left as it is."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sports.racing.metrics import measure
from sports.racing.simulator import LapSimulator
from tests.sports.formats.outing import BRAKE, PLAIN, SPEED, THROTTLE, TIME, assert_channel, read, table

FOOTWORK = ("coasting", "throttle_roughness", "part_throttle")


@pytest.fixture(scope="module")
def laps():
    simulator = LapSimulator()
    recordings = (
        read(simulator.trial(person, simulator.contexts[0], 0)) for person in simulator.people(3, 0)
    )
    return [{name: recording.channels[name] for name in ("speed", "throttle")} for recording in recordings]


def footwork(time, speed, throttle):
    metrics = measure({"time": time, "speed": speed, "throttle": throttle})
    return {name: metrics[name] for name in FOOTWORK}


def on_change(values):
    return np.where(np.diff(values, prepend=np.nan) == 0, np.nan, values)


@settings(max_examples=25, derandomize=True)
@given(
    lap=st.integers(0, 2),
    travel=st.sampled_from([(0, 100), (0, 78), (8, 100), (14, 86), (20, 80)]),
    write=st.sampled_from([np.asarray, on_change]),
    name=st.sampled_from(["Throttle [%]", "throttle_pos-obd", "Accelerator_pos-canbus (%)"]),
    above=st.sampled_from(["", "Lap,Time,Distance,Speed\n1,80.1,2,150\n2,79.4,2,152\n" + "\n" * 400]),
)
def test_a_damaged_throttle_gives_the_footwork_of_the_sound_one(laps, lap, travel, write, name, above):
    time, speed = laps[lap]["speed"].time, laps[lap]["speed"].values
    throttle = np.interp(time, laps[lap]["throttle"].time, laps[lap]["throttle"].values).round()
    written = write(np.interp(throttle, (0, 100), travel))
    recording = read(above + table({"Time [s]": time, "Speed [m/s]": speed, name: written}))
    found = recording.channels["throttle"]
    assert found.time == pytest.approx(time, abs=1e-6)
    assert footwork(time, speed, found.values) == pytest.approx(
        footwork(time, speed, throttle), rel=0.1, abs=0.3
    )
    assert len(recording.notes) == (travel != (0, 100)) + (write is on_change)


def test_a_brake_switch_that_is_written_on_change_is_filled_in():
    recording = read(table(PLAIN | {"Brake": on_change(1.0 * (BRAKE > 0))}))
    assert_channel(recording, "brake_on", 100 * (BRAKE > 0))


@pytest.mark.parametrize(
    "missing", [TIME % 12 > 8, np.arange(len(TIME)) % 10 > 0], ids=["dropouts", "a slower channel"]
)
def test_a_cell_that_was_not_measured_is_not_taken_for_unchanged(missing):
    recording = read(table(PLAIN | {"Speed [km/h]": np.where(missing, np.nan, SPEED * 3.6)}))
    assert_channel(recording, "speed", SPEED[~missing], TIME[~missing])
    assert recording.notes == []


def test_a_driver_who_never_reaches_the_pedals_ends_is_not_rescaled():
    timid = 45 + 30 * np.cos(TIME / 2) * np.linspace(1, 0.6, len(TIME))
    assert_channel(read(table(PLAIN | {"Throttle [%]": timid})), "throttle", timid)


def test_a_brake_that_rests_above_zero_is_zeroed_and_not_stretched():
    recording = read(table(PLAIN | {"Brake [bar]": BRAKE + 6, "Brake Pos [%]": 10 + 0.9 * BRAKE}))
    for name in ("brake", "brake_pressure"):
        assert recording.channels[name].values == pytest.approx(BRAKE, abs=0.5)
    assert len(recording.notes) == 2


def test_a_devices_own_speed_comes_after_the_main_one():
    text = table({"Time": TIME, "speed-obd (km/h)": (SPEED * 3.6).round(), "velocity (m/s)": SPEED})
    assert_channel(read(text), "speed", SPEED)


@pytest.mark.parametrize(
    ("lines", "note"),
    [
        (["Average,108,50,0"], "Rows without a time were left out: 1, from line 202."),
        (["19.95,65535,50,0"], "cannot be measurements were left out of 'Speed [km/h]': 1."),
        (["19.9,108,50,0"], "same time as the one before were left out: 1."),
        (["19.75,108,50,0"], "put in order: 1."),
    ],
)
def test_whatever_is_left_out_of_a_table_is_noted(lines, note):
    text = table(PLAIN).splitlines()
    (said,) = read("\n".join(text[:201] + lines + text[201:])).notes
    assert said.endswith(note)


@pytest.mark.parametrize(
    ("column", "size", "impossible"), [("Lateral offset [m]", 5, 150), ("Steering [deg]", 450, 999)]
)
def test_values_that_a_channel_cannot_take_are_left_out_and_noted(column, size, impossible):
    values = np.where(np.arange(len(TIME)) < 3, impossible, size * np.sin(TIME))
    notes = read(table({"Time [s]": TIME, "Speed [m/s]": SPEED, column: values})).notes
    assert notes == [f"Values that cannot be measurements were left out of {column!r}: 3."]


def test_a_label_that_was_overruled_is_noted():
    assert "read as fraction" in read(table(PLAIN | {"Throttle [%]": THROTTLE / 100})).notes[0]
