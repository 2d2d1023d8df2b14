import gzip
from datetime import datetime

import numpy as np
import pytest

from sports import InputError
from sports.declared.sport import Declared
from sports.layout import ContextSettings
from sports.racing.spec import RACING
from sports.racing.sport import Racing
from sports.spec import DomainSpec
from sports.trial import ReadOptions
from tests.sports.formats.outing import read

AIM_LAPS = [53.070, 52.207, 50.968, 49.828, 50.695, 49.878, 50.633, 49.779, 50.328]


@pytest.fixture
def load(real_data):
    return lambda name: (real_data / "laps" / "formats" / name).read_bytes()


@pytest.mark.parametrize(
    ("name", "format", "lap_times"),
    [
        ("motec.csv", "MoTeC CSV", [165.843]),
        ("racechrono.csv", "RaceChrono CSV", [76.33]),
        ("trackaddict.csv", "TrackAddict CSV", [444.553, 107.089, 116.145, 357.906]),
        ("aim.xrk", "AiM .xrk", AIM_LAPS),
        ("iracing-no-lap.ibt", "iRacing .ibt", []),
        ("garage61-a.csv", "Garage 61 CSV", []),
        ("racebox.vbo", "Racelogic .vbo", []),
    ],
)
def test_the_format_is_told_and_its_beacons_give_its_lap_times(load, name, format, lap_times):
    recording = read(gzip.compress(load(name), 1))
    assert recording.format == format
    assert np.diff(recording.beacons) == pytest.approx(lap_times, abs=0.002)


def test_motecs_two_exports_of_one_outing_agree_and_lose_their_nonsense_accelerations(load):
    text, binary = read(load("motec.csv")), read(load("motec.ld"))
    assert (binary.vehicle, binary.recorded_at, binary.best_lap_time) == (
        text.vehicle,
        text.recorded_at,
        165.843,
    )
    del binary.channels["gear"]  # the two exports put one shift a sample apart
    for name, series in binary.channels.items():
        np.testing.assert_allclose(series.values, text.channels[name].values[: len(series.values)], atol=1e-9)
    assert np.abs(binary.channels["lateral_accel"].values).max() < 15


def test_the_long_layout_equals_the_start_of_its_wide_one(load):
    long, wide = read(load("long-layout.csv")), read(load("../barber-gps/car002.csv"))
    ours, theirs = long.channels["latitude"], wide.channels["latitude"]
    np.testing.assert_allclose(ours.time[:4000], theirs.time[:4000], atol=1e-6)
    # Three timestamps come twice, and the wide file kept the other fix.
    assert (np.abs(ours.values[:4000] - theirs.values[:4000]) > 1e-6).sum() == 3


def test_an_export_cut_short_says_so(load):
    with pytest.raises(InputError, match=r"truncated.*536 s.*25 s"):
        read(load("aim-cut-short.csv"))


@pytest.mark.parametrize("name", ["aim.xrk", "motec.ld", "motec.csv", "iracing-no-lap.ibt", "garage61-b.csv"])
def test_most_of_a_file_is_refused_as_truncated(load, name):
    data = load(name)
    with pytest.raises(InputError, match="truncated"):
        read(data[: len(data) * 4 // 5])


@pytest.mark.parametrize(
    ("name", "footwork", "said"),
    [
        ("empty-when-unchanged.csv", (0.03, 13.6), "unchanged value"),
        ("trackaddict-obd-throttle.csv", (3.49, 28.4), "between 14 and 86%"),
    ],
)
def test_a_real_throttle_is_read_as_the_driver_pressed_it(load, name, footwork, said):
    reading = Racing().read(load(f"../../misread/{name}"), RACING, ContextSettings(), None, ReadOptions())
    (lap,) = (trial.metrics for trial in reading.trials if not trial.skipped)
    assert (lap["coasting"], lap["part_throttle"]) == pytest.approx(footwork, rel=0.05, abs=0.01)
    assert said in " ".join(reading.notes)


@pytest.mark.parametrize(
    ("name", "format", "channels"),
    [
        ("racechrono-suffixes.vbo", "Racelogic .vbo", {"throttle", "lateral_accel", "longitudinal_accel"}),
        ("forza-laguna-seca.csv", "Forza CSV", {"speed", "throttle", "brake", "x", "y", "lap_timer"}),
        ("racecapture-sonoma.log", "RaceCapture log", {"speed", "throttle", "latitude", "distance", "lap"}),
        ("polar-kart.gpx", "GPX", {"latitude", "longitude"}),
        ("acc-imola.ld", "MoTeC .ld", {"speed", "throttle", "brake", "steering", "lateral_accel"}),
    ],
)
def test_what_people_have_opens_with_no_options(load, name, format, channels):
    recording = read(load(f"../../misread/{name}"))
    assert recording.format == format
    assert recording.channels.keys() >= channels


def test_the_lap_times_in_a_doves_header_are_placed_near_the_true_line(load):
    recording = read(load("../../misread/doves-kart.dovex"))
    assert np.diff(recording.beacons)[[0, 10, 12]] == pytest.approx([58.648, 55.604, 57.003])
    for name, line in (("latitude", 28.412719), ("longitude", -81.379652)):
        series = recording.channels[name]
        assert np.interp(recording.beacons, series.time, series.values) == pytest.approx(line, abs=1e-4)


KART = [44.814, 45.178, 44.969, 44.928, 44.786, 44.635]
KART_LINE = {"latitude": 44.831659, "longitude": 11.223826}


@pytest.mark.parametrize(
    ("name", "settings", "times", "error", "first_lap"),
    [
        ("harrys-1.hlptr", {}, [177.51], 0.01, "2022-05-31T08:01:34Z"),
        ("harrys-2.hlptr", {}, [177.52], 0.01, "2022-06-24T08:01:34Z"),
        ("harrys-laptimer.csv", {}, KART, 0.05, "2026-07-04T09:04:03Z"),
        ("date-and-time.csv", {}, KART, 0.05, "2026-07-14T09:04:03Z"),
        ("kart.fit", {"start_line": KART_LINE}, KART, 0.1, "2026-07-04T09:04:03Z"),
        ("kart.xlsx", {}, KART, 0.05, None),
    ],
)
def test_reported_files_give_their_lap_times_and_dates(real_data, name, settings, times, error, first_lap):
    data = (real_data / "reported" / name).read_bytes()
    reading = Racing().read(data, RACING, ContextSettings(**settings), None, ReadOptions())
    laps = [trial for trial in reading.trials if not trial.skipped]
    assert [lap.metrics["duration"] for lap in laps] == pytest.approx(times, abs=error)
    if first_lap:
        late = reading.recorded_at - datetime.fromisoformat(first_lap)
        assert late.total_seconds() + laps[0].offset == pytest.approx(0, abs=2)


@pytest.mark.parametrize("stated", [b"02:47.51", b"02:56.01", b"03:07.51"])
def test_a_lap_time_that_contradicts_its_fixes_is_not_used(real_data, stated):
    data = (real_data / "reported/harrys-1.hlptr").read_bytes()
    data = data.replace(b"<lapTime>02:57.51", b"<lapTime>" + stated)
    reading = Racing().read(data, RACING, ContextSettings(), None, ReadOptions())
    assert [(lap.metrics["duration"], lap.skipped) for lap in reading.trials] == [
        (pytest.approx(177.51, abs=0.1), None)
    ]
    assert reading.layout.closed
    assert "contradict their laps' own fixes" in reading.notes[0]


def test_a_reported_workbook_gives_its_repetitions(real_data):
    spec = DomainSpec.model_validate_json((real_data / "reported/squat.json").read_bytes())
    data = (real_data / "reported/squats.xlsx").read_bytes()
    trials = Declared().read(data, spec, ContextSettings(), None, ReadOptions()).trials
    assert [trial.samples["knee_angle"].min() for trial in trials] == pytest.approx(
        [102, 100, 99, 101, 93], abs=2
    )
