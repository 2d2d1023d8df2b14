from datetime import UTC, datetime

import numpy as np
import pytest

from sports import InputError
from tests.sports.formats import outing
from tests.sports.formats.outing import (
    ACCELERATION,
    BRAKE,
    DISTANCE,
    LATITUDE,
    LONGITUDE,
    SPEED,
    THROTTLE,
    TIME,
    assert_channel,
    ld,
    ld_channel,
    read,
)

LD_SPEED = ld_channel("Ground Speed", SPEED.astype("<f4"), "m/s")


def test_motec_csv_leaves_out_steering_that_is_no_angle():
    recording = read(outing.motec_csv('"Beacon Markers","10.5 40.25 "'))
    assert_channel(recording, "speed", SPEED)
    assert (recording.beacons, recording.vehicle, recording.ignored) == ([10.5, 40.25], "GT4", ["Steering"])


def test_motec_csv_without_a_time_column_goes_by_its_sample_rate():
    assert_channel(read(outing.motec_csv(time=None)), "speed", SPEED)


def test_beacons_of_an_export_that_starts_mid_outing_count_from_its_start():
    assert read(outing.motec_csv('"Beacon Markers","100 210 240"', TIME + 200)).beacons == [10, 40]


def test_an_export_of_whole_laps_starts_and_ends_at_the_line():
    assert read(outing.motec_csv('"Range","Lap 3"')).single_trial
    assert read(outing.motec_csv('"Beacon Markers","199.997 259.95"', TIME + 200)).beacons == [0, 59.9]
    assert read(outing.motec_csv('"Range","Laps 3-4"\n"Beacon Markers","30"')).beacons == [0, 30, 59.9]


@pytest.mark.parametrize(
    ("date", "day"), [("19/02/2014", 19), ("2/19/2014", 19), ("2014-02-03", 3), ("03/02/2014", None)]
)
def test_a_date_that_reads_two_ways_is_not_guessed(date, day):
    recording = read(outing.motec_csv(f'"Log Date","{date}"\n"Log Time","1:16:25 PM"'))
    assert recording.recorded_at == (day and datetime(2014, 2, day, 13, 16, 25, tzinfo=UTC))


def test_race_studio_2_has_five_header_rows_and_lists_its_end_as_a_beacon():
    recording = read(outing.race_studio_2_csv())
    for name, values in (("speed", SPEED), ("distance", DISTANCE), ("brake_pressure", BRAKE)):
        assert_channel(recording, name, values)
    assert recording.beacons == [9.5, 30.25]
    assert recording.recorded_at == datetime(2023, 7, 1, 22, 3, 24, tzinfo=UTC)


def test_racechrono_counts_the_edges_of_its_empty_lap_counter_as_crossings():
    recording = read(outing.racechrono_2_csv())
    assert_channel(recording, "speed", SPEED)
    assert_channel(recording, "throttle", THROTTLE)
    assert recording.beacons == [10, 30, 50]


def test_trackaddict_keeps_only_fresh_fixes_and_readings():
    recording = read(outing.trackaddict_csv())
    assert_channel(recording, "speed", SPEED[::10], TIME[::10])
    assert_channel(recording, "throttle", THROTTLE[::5], TIME[::5])
    assert recording.beacons == [14.5, 39.75]
    assert recording.start_line.longitude == 9.001
    assert "Brake (calculated)" in recording.ignored


def test_garage61_is_one_lap_at_60_hz_and_half_of_one_is_refused():
    text = outing.garage61_csv()
    assert_channel(read(text), "brake", BRAKE, np.arange(len(TIME)) / 60)
    assert read(text).single_trial
    with pytest.raises(InputError, match="truncated"):
        read("\n".join(text.splitlines()[:400]))


@pytest.mark.parametrize(
    "gate", ["-540.0763 +2700.0 -540.0763 +2700.0005", "+2700.0 -540.0763 +2700.0005 -540.0763"]
)
def test_vbo_has_arc_minutes_west_positive_and_a_gate_in_either_order(gate):
    recording = read(outing.vbo(gate).encode("cp1252"))
    for name, values in (
        ("speed", SPEED),
        ("latitude", LATITUDE),
        ("longitude", LONGITUDE),
        ("brake_pressure", BRAKE),
    ):
        assert_channel(recording, name, values)
    assert (recording.start_line.latitude, recording.start_line.longitude) == pytest.approx(
        (45, 9.00127), abs=1e-5
    )
    assert recording.recorded_at == datetime(2025, 4, 3, 23, 59, 30, tzinfo=UTC)


def test_ld_channels_keep_their_own_type_scaling_and_rate():
    recording = read(
        ld(
            ld_channel(
                "Ground Speed", np.round((SPEED - 30) * 2e5).astype("<i4"), "m/s", scaling=(30, 1, 2, 5)
            ),
            ld_channel("Throttle Pos", np.arange(50, dtype="<i2"), "%", rate=1, scaling=(0, 2, 1, 0)),
            ld_channel("GPS Latitude", LATITUDE, "deg"),
            ld_channel("GPS Longitude", LONGITUDE, "deg"),
        )
    )
    assert_channel(recording, "speed", SPEED)
    assert_channel(recording, "throttle", np.arange(50) * 2, np.arange(50))
    assert_channel(recording, "latitude", LATITUDE)
    assert (recording.vehicle, recording.recorded_at) == ("GT4", datetime(2025, 4, 3, 13, 16, 25, tzinfo=UTC))


def test_a_simulators_ld_may_have_units_in_the_short_name_and_g_labelled_as_si():
    in_g = (ACCELERATION / 9.80665).astype("<f4")
    recording = read(
        ld(ld_channel("SPEED", SPEED.astype("<f4"), short="m/s"), ld_channel("G_LON", in_g, short="m/s2"))
    )
    assert_channel(recording, "longitudinal_accel", ACCELERATION)


def test_an_ld_beacon_is_timed_finer_than_its_channel():
    beacon = np.zeros(60, "<i2")
    beacon[10:13], beacon[30:33], beacon[40:43] = (
        (-1, 16384 + 250, 100),
        (-1, 16384, 56),
        (-1, 16384 + 875, 100),
    )
    assert read(ld(LD_SPEED, ld_channel("Beacon", beacon, rate=1))).beacons == [9.25, 39.875]


def test_an_ld_whose_channels_loop_is_refused():
    data = bytearray(ld(LD_SPEED))
    data[516:520] = (512).to_bytes(4, "little")
    with pytest.raises(InputError, match="list of channels is broken"):
        read(bytes(data))


@pytest.mark.parametrize(
    "written", [{}, {"stated": 0}, {"time": TIME % 30}], ids=["whole", "unclosed", "new session"]
)
def test_ibt_gives_percent_from_fractions_and_the_drivers_own_car(written):
    recording = read(outing.ibt(**written))
    assert_channel(recording, "speed", SPEED)
    assert_channel(recording, "throttle", THROTTLE)
    assert recording.vehicle == "GT4"
