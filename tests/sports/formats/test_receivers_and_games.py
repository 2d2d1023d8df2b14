"""The formats of receivers, watches, apps and games, workbooks, and the .ldx beside an .ld."""

import sys

import numpy as np
import pytest

from sports import InputError
from sports.formats.tables.loggers import place_laps
from tests.sports.formats import outing
from tests.sports.formats.outing import (
    BRAKE,
    LATITUDE,
    LONGITUDE,
    SPEED,
    START,
    THROTTLE,
    TIME,
    Y,
    assert_channel,
    ld,
    ld_channel,
    read,
)

LD = ld(ld_channel("Ground Speed", SPEED, "m/s"))


@pytest.mark.parametrize(
    "text",
    [
        outing.gpx(),
        outing.gpx("<speed>{}</speed>"),
        outing.nmea(),
        outing.nmea(("RMC",)).replace("$", "NMEA,$").replace("\r", ",1758067170\r"),
        outing.dovex(),
        outing.dovex(header=""),
    ],
    ids=["gpx", "gpx with a bare speed", "nmea", "nmea from a phone", "doves", "doves without names"],
)
def test_a_receivers_fixes_are_read_across_midnight(text):
    recording = read(text)
    for name, values in (("speed", SPEED), ("latitude", LATITUDE), ("longitude", LONGITUDE)):
        assert_channel(recording, name, values)
    assert (recording.recorded_at, recording.notes) == (START, [])


def test_gpx_waypoints_give_the_start_and_the_finish():
    points = '<wpt lat="45" lon="9"><name>Start</name></wpt><wpt lat="45.1" lon="9"><name>Finish</name></wpt>'
    recording = read(outing.gpx("", points))
    assert (recording.start_line.latitude, recording.finish_line.latitude) == (45, 45.1)
    assert "speed" not in recording.channels


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (outing.gpx().replace("time>", "name>"), "recorded track, not a route"),
        ('<!DOCTYPE gpx [<!ENTITY a "b">]><gpx>&a;</gpx>', "declares entities"),
        (outing.ldx(1), "holds no samples"),
    ],
    ids=["route", "entities", "ldx alone"],
)
def test_xml_that_holds_no_recording_says_so(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


@pytest.mark.parametrize("fix", ["GLL", "GNS"])
def test_nmea_takes_speed_from_its_own_sentence_and_south_as_negative(fix):
    recording = read(outing.nmea((fix, "VTG"), north=0))
    assert_channel(recording, "speed", SPEED)
    assert_channel(recording, "latitude", -LATITUDE)
    assert recording.recorded_at is None


def test_nmea_leaves_out_damaged_sentences_and_those_without_a_fix():
    lines = outing.nmea(("RMC",)).splitlines()
    lines[5], lines[-1] = lines[5].replace("N,009", "N,019"), lines[-1][:40]
    recording = read("\n".join(["$GPRMC,235929.00,V,,,,,,,160925,,,N*72", *lines]))
    kept = np.r_[:5, 6 : len(TIME) - 1]
    assert_channel(recording, "longitude", LONGITUDE[kept], TIME[kept])
    assert recording.notes == [
        "Damaged sentences were left out: 2.",
        "Sentences without a fix were left out: 1.",
    ]


def test_racecapture_has_units_in_its_headings_and_each_channel_at_its_own_rate():
    recording = read(outing.racecapture_log())
    assert_channel(recording, "speed", SPEED[::2], TIME[::2])
    assert_channel(recording, "throttle", THROTTLE)
    assert_channel(recording, "lap_timer", TIME % 25)
    assert recording.recorded_at == START
    assert "brake was not read" in recording.notes[0]


@pytest.mark.parametrize("spelling", [str, str.lower])
def test_forza_goes_by_race_time_with_pedals_to_255_and_a_map_of_x_and_z(spelling):
    recording = read(outing.forza_csv(spelling=spelling))
    for name, values in (("throttle", THROTTLE), ("brake", BRAKE), ("y", Y), ("lap_timer", TIME % 25)):
        assert_channel(recording, name, values)
    assert not {"steering", "lap"} & recording.channels.keys()
    assert not recording.conditions


def test_the_clock_runs_on_through_a_rewind_in_forza():
    recording = read(outing.forza_csv(TIME - 5 * (TIME > 30)))
    assert recording.channels["speed"].time == pytest.approx(TIME)
    assert recording.rewinds == pytest.approx([30.1])


def test_lap_times_are_placed_where_they_bring_the_car_back_to_one_spot():
    crossings, time = np.array([-8, 12, 33, 52.5, 74, 93]), np.arange(0, 85, 0.1)
    angle = 2 * np.pi * np.interp(time, crossings, np.arange(6))
    path = 45 + np.sin(angle) / 1000, 9 + np.cos(angle) / 1000
    assert place_laps([21, 19.5, 21.5], time, *path) == pytest.approx(crossings[1:-1], abs=0.05)
    assert place_laps([25, 16, 28], time, *path) == []
    assert "cannot be placed" in read(outing.dovex(laps="15000,9000,19000")).notes[0]


def test_an_ldx_gives_its_ld_the_beacons_that_lie_within_it():
    recording = read(LD, sidecar=outing.ldx(8.5, 34, 59.95, 1100))
    assert (recording.beacons, recording.best_lap_time) == ([8.5, 34, 59.95], 25.5)
    assert "outside the recording were left out: 1" in recording.notes[0]


def test_a_sidecar_that_cannot_be_used_is_not_passed_over():
    for text, cause in ((outing.ldx(1)[:-20], "truncated"), ("Time,Speed", "not a MoTeC .ldx")):
        with pytest.raises(InputError, match=cause):
            read(LD, sidecar=text)
    assert "not used" in read(outing.vbo(), sidecar=outing.ldx(1)).notes[0]


def test_the_ends_of_a_run_come_from_the_loggers_own_gates():
    gates = "-540.0763 +2700.0 -540.0763 +2700.0005\nFinish -539.93 +2700.0 -539.93 +2700.0005"
    assert read(outing.vbo(gates)).finish_line.longitude == pytest.approx(8.99883, abs=1e-5)
    recording = read("# Start Point: 45.0, 8.999 @ 0 deg\n" + outing.trackaddict_csv())
    assert (recording.start_line.longitude, recording.finish_line.longitude) == (8.999, 9.001)
    assert read(outing.trackaddict_csv()).finish_line is None


def test_each_nmea_sentence_s_own_date_orders_outings_across_midnight():
    def rmc(clock, day):
        return f"$GPRMC,{clock},A,4500.000,N,00900.000,E,50.0,0.0,{day},,"

    evening = [rmc(f"22000{second}", "160925") for second in range(3)]
    morning = [rmc(f"01000{second}", "170925") for second in range(3)]
    undated = "$GPGGA,005959,4500.000,N,00900.000,E,1,08,1.0,9,M,,M,,"
    recording = read("\n".join([*evening, undated, *morning]))
    assert recording.recorded_at == START.replace(hour=22, minute=0, second=0)
    assert recording.channels["latitude"].time.tolist() == [0, 1, 2, 10_799, 10_800, 10_801, 10_802]


@pytest.mark.parametrize("units", ["bar\n\npsi\n\n", "bar\n\npsi\n\n\n\n", "bar\n\npsi\n"])
def test_a_blank_line_among_a_vbo_s_units_is_a_channel_without_one(units):
    head, _, samples = outing.vbo().partition("[data]\n")
    head = head.replace("bar\n\n", units).replace("Brake Pres\n", "Brake Pres\nFlag\nOil\n")
    text = head.replace("Brake_Pres", "Brake_Pres Flag Oil") + "[data]\n" + samples.replace("\n", " 1 60\n")
    assert_channel(read(text), "brake_pressure", BRAKE)


@pytest.mark.parametrize(
    ("opening", "encoding"), [(b"---\nWeekendInfo:\n Encoding: UTF8\n", "utf-8"), (b"", "cp1252")]
)
def test_iracing_s_session_text_is_read_in_the_encoding_that_it_declares(opening, encoding):
    assert read(outing.ibt(opening=opening, car="Huracán".encode(encoding))).vehicle == "Huracán"


def test_a_fit_file_gives_its_records_and_is_refused_when_cut_short():
    recording = read(outing.fit())
    for name, values in (("latitude", LATITUDE), ("longitude", LONGITUDE)):
        assert_channel(recording, name, values[::10], TIME[::10])
    assert recording.channels["speed"].values == pytest.approx(SPEED[::10], abs=1e-3)
    assert recording.recorded_at == START
    with pytest.raises(InputError, match="truncated"):
        read(outing.fit()[:-40])


def test_laptimer_s_laps_become_one_outing_with_their_lap_times_as_beacons():
    recording = read(outing.laptimer())
    assert_channel(recording, "speed", SPEED[:551], TIME[:551])
    assert (recording.beacons, recording.recorded_at, recording.vehicle) == ([0, 25, 55], START, "Café racer")
    assert read(outing.laptimer(kind=1)).beacons == []
    with pytest.raises(InputError, match="several tracks: 0, 1"):
        read(outing.laptimer(track=str))


@pytest.mark.parametrize("day", ["2025-09-16", "16-SEP-25", "16/09/2025", "9/16/2025", "20250916"])
def test_a_separate_date_column_dates_the_recording(day):
    clock = [f"{moment:%H:%M:%S.%f}" for moment in outing.MOMENTS]
    recording = read(outing.table({"Date": [day] * len(TIME), "Time": clock, "Speed [m/s]": SPEED}))
    assert (recording.recorded_at, recording.notes) == (START, [])


@pytest.mark.parametrize("day", ["03/04/2025", "030425"])
def test_a_date_column_that_reads_two_ways_is_not_used(day):
    recording = read(outing.table({"Date": [day] * len(TIME), "Time [s]": TIME, "Speed [m/s]": SPEED}))
    assert recording.recorded_at is None
    assert "State recorded_at" in recording.notes[0]


def test_a_workbook_is_read_from_its_one_worksheet_of_samples():
    moments = [moment.replace(tzinfo=None) for moment in outing.MOMENTS]
    samples = [["Track day"], [], ["Time", "Speed [m/s]"], *zip(moments, SPEED, strict=True)]
    recording = read(outing.workbook(Notes=[["Pressures", 1.9]], Run=samples))
    assert_channel(recording, "speed", SPEED)
    assert (recording.recorded_at, recording.notes) == (
        START,
        ["The worksheet Run was read, and not: Notes."],
    )
    with pytest.raises(InputError, match="several worksheets: Morning, Evening"):
        read(outing.workbook(Morning=samples, Evening=samples[:300]))
    with pytest.raises(InputError, match="Line 6 has 'fast'"):
        read(outing.workbook(Run=[[], *samples[:4], [moments[1], "fast"], *samples[5:]]))
    with pytest.raises(InputError, match="truncated"):
        read(outing.workbook(Run=samples)[:-100])


@pytest.mark.parametrize(
    ("library", "data"),
    [
        ("gpxpy", outing.gpx()),
        ("pynmea2", outing.nmea()),
        ("irsdk", outing.ibt()),
        ("fitdecode", outing.fit()),
    ],
    ids=lambda value: str(value)[:9],
)
def test_a_library_that_does_not_load_costs_only_its_format(monkeypatch, library, data):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(InputError, match=f"its library {library} does not load"):
        read(data)
