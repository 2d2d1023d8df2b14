import gzip
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sports import InputError
from tests.sports.formats.outing import (
    MOMENTS,
    PLAIN,
    SPEED,
    START,
    STEERING,
    THROTTLE,
    TIME,
    assert_channel,
    long_csv,
    read,
    rows,
    table,
)


def assert_plain(recording):
    assert_channel(recording, "speed", SPEED)
    assert_channel(recording, "throttle", THROTTLE)
    assert_channel(recording, "steering", STEERING)


def with_lines(*lines, at=200):
    text = table(PLAIN).splitlines()
    return "\n".join(text[:at] + list(lines) + text[at:]) + "\n"


@given(
    marks=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", "|.", " ."]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    title=st.sampled_from(
        ["", "Lap time and speed, Nürburgring\n\n", "sep=;\n", "# time, speed, throttle, steering\n"]
    ),
    case=st.sampled_from([str, str.upper, str.lower]),
    pack=st.sampled_from([bytes, gzip.compress]),
)
def test_a_table_reads_alike_however_it_was_saved(marks, encoding, newline, title, case, pack):
    title = "" if marks[0] == " " else title
    text = title + case(table(PLAIN, marks[0]).replace(".", marks[1]))
    assert_plain(read(pack(text.replace("\n", newline).encode(encoding))))


@pytest.mark.parametrize(
    "header",
    [
        "Time,Speed,Throttle,Steering\ns,km/h,%,deg",
        "Time,Speed,Throttle,Steering\n\n(s),(kph),(%),(°)\n,gps,can,can\n,,,",
        "Time,Speed,Throttle,Steering\n-,km/h,-,deg",
        "time_s,speed_km_h,throttle_pct,steering_deg",
        "Time in s,SpeedKMH,Throttle %,Steering Angle (degrees)",
        "# t,vCar [km/h],rThrottle,aSteering",
    ],
)
def test_units_are_found_wherever_they_are_written(header):
    assert_plain(read(header + "\n" + rows(*PLAIN.values())))


@pytest.mark.parametrize(
    "line", ["", ",,,", "# Pit Lane Entry, 3", "driver change", ",".join(PLAIN), "Average,108,50,0"]
)
def test_a_line_that_is_no_sample_is_passed_over(line):
    assert_plain(read(with_lines(line)))


def test_a_long_file_is_read_across_its_blocks():
    time = np.arange(120_000) / 100
    assert_channel(read(table({"Time": time, "Speed [m/s]": time % 50})), "speed", time % 50, time)


def test_rows_may_leave_off_their_empty_last_cells():
    steering = np.where(np.arange(len(TIME)) % 2, np.nan, STEERING)
    recording = read(table(PLAIN | {"Steering [°]": steering}).replace(",\n", "\n").rstrip())
    assert_channel(recording, "speed", SPEED)
    assert_channel(recording, "steering", STEERING[::2], TIME[::2])


@pytest.mark.parametrize(
    ("name", "times", "date"),
    [
        ("Time", [m.isoformat(timespec="milliseconds") for m in MOMENTS], START),
        ("Time", [f"{m + timedelta(hours=2):%Y-%m-%dT%H:%M:%S.%f}+02:00" for m in MOMENTS], START),
        ("Timestamp", [f"{m:%Y-%m-%d %H:%M:%S.%f}" for m in MOMENTS], START),
        ("Timestamp", [f"{m:%d.%m.%Y %H:%M:%S.%f}" for m in MOMENTS], START),
        ("Timestamp", [f"03/04/2025 {m:%H:%M:%S.%f}" for m in MOMENTS], None),
        ("Timestamp", [m.timestamp() for m in MOMENTS], START),
        ("Timestamp", [m.timestamp() * 1000 for m in MOMENTS], START),
        ("Time", [f"{m:%H:%M:%S.%f}" for m in MOMENTS], None),
        ("Time", [f"{m:%I:%M:%S.%f %p}" for m in MOMENTS], None),
        ("Time", [f"{m:%M:%S.%f}" for m in MOMENTS], None),
        ("Time", [f"0 days 00:00:{seconds:09.6f}" for seconds in TIME], None),
        ("time_ms", TIME * 1000, None),
    ],
)
def test_time_in_any_form_gives_the_same_seconds_even_past_midnight(name, times, date):
    recording = read(table({name: times, "Speed [m/s]": SPEED}))
    assert_channel(recording, "speed", SPEED)
    assert recording.recorded_at == date


def test_a_time_that_restarts_each_lap_gives_way_to_one_that_does_not():
    assert_channel(read(table({"Time": TIME % 20, "Total Time": TIME, "Speed [m/s]": SPEED})), "speed", SPEED)


def test_time_running_backwards_is_refused_with_its_line():
    with pytest.raises(InputError, match="backwards at line 202"):
        read(table({"Time": TIME % 20, "Speed [m/s]": SPEED}))


def test_a_row_written_late_and_a_repeated_timestamp_do_no_harm():
    lines = table(PLAIN).splitlines()
    lines[100:102] = [lines[101], lines[100], lines[101]]
    assert_plain(read("\n".join(lines)))


def test_thousands_separators_are_not_taken_for_decimals():
    distance = [f"{metres:,}".replace(",", ".") for metres in range(1000, 1600)]
    text = table({"Time": [f"{t:.1f}".replace(".", ",") for t in TIME], "Distance [m]": distance}, ";")
    assert_channel(read(text), "distance", np.arange(1000, 1600))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Time;Distance [m]\n1;1,234\n2;1,244\n", "either decimals or thousands"),
        ("Time;Distance [m];Throttle\n0.5;1,234;0,5\n1;1,244;1\n", "either decimals or thousands"),
        ("Time,Speed [m/s]\n0,0,30,5\n0,1,30,7\n", "4 cells but the header has 2"),
        ("Time,Speed [km/h]\ns,mph\n0,30\n1,31\n", "also said to be in mph"),
        ("Time Car Speed Throttle\n0 30 1\n1 31 1\n", "do not match"),
        ("Distance [m],Speed [m/s]\n0,30\n3,31\n", "No time column"),
        ("a,b\n0,30\n3,31\n", "none of its columns is recognised: a, b"),
        (with_lines("19.85,fast,0,0"), "Line 201 has 'fast'"),
        (table(PLAIN)[:-30], "truncated"),
    ],
    ids=lambda value: value[:24],
)
def test_an_ambiguous_or_broken_table_is_refused_with_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_a_column_of_words_under_a_known_name_is_left_out():
    recording = read(table(PLAIN | {"Lap Time": ["1:23.4"] * len(TIME), "Brakes": ["carbon"] * len(TIME)}))
    assert recording.ignored == ["Lap Time", "Brakes"]


def test_the_caller_can_state_columns_and_units():
    text = table(
        {"tick": TIME * 1000, "Speed [m/s]": SPEED / 2, "v_x": SPEED / 0.44704, "Steering": STEERING}
    )
    recording = read(
        text, columns={"time": "tick", "speed": "v_x", "steering": ""}, units={"tick": "ms", "speed": "mph"}
    )
    assert_channel(recording, "speed", SPEED)
    assert recording.ignored == ["Speed [m/s]", "Steering"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"columns": {"speed": "v"}}, "no column 'v'"),
        ({"columns": {"sped": "Speed"}}, "'sped', which is no channel"),
        ({"units": {"sped": "mph"}}, "stated for sped"),
        ({"units": {"steering": "bar"}}, "'bar' cannot be converted"),
    ],
)
def test_a_mistaken_option_is_not_passed_over(options, cause):
    with pytest.raises(InputError, match=cause):
        read(table(PLAIN), **options)


def test_a_long_table_gives_each_channel_its_own_times():
    recording = read(long_csv())
    assert_channel(recording, "speed", SPEED)
    assert_channel(recording, "throttle", THROTTLE[::2], TIME[::2] + 0.05)
    assert "gear" in recording.ignored


def test_a_long_table_of_several_cars_is_refused_by_name():
    with pytest.raises(InputError, match=r"several cars.*'car' has sim-0, sim-1"):
        read(long_csv(car=lambda row: f"sim-{row % 2}"))
