import csv
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from sports import InputError
from sports.layout import ContextSettings
from sports.racing.reading import read_recording
from sports.racing.spec import RACING
from sports.racing.sport import Racing, read_laps
from sports.trial import ReadOptions
from tests.sports.racing.laps.synthetic import counted, lap_times, read, reasons, survey

BARBER_LINE = {"latitude": 33.532623, "longitude": -86.619583}
AIM = [53.070, 52.207, 50.968, 49.828, 50.695, 49.878, 50.633, 49.779, 50.328]
OFFICIAL = [103.439, 100.343, 100.967, 100.292, 100.935, 100.345, 100.355, 100.271, 100.526, 100.961, 100.913]
KART_LINE = {"latitude": 45.732814, "longitude": 13.073287}
KART = [68.123, 66.812, 65.726, 67.368]
SONOMA = [128.043, 126.370, 127.898, 126.392, 127.910, 130.537, 126.720]


@pytest.fixture
def sample(real_data):
    return lambda name, layout=None: read((real_data / "laps/formats" / name).read_bytes(), layout)


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize(
    ("name", "times", "error"),
    [
        ("garage61-a.csv", [80.019], 0.005),
        ("garage61-b.csv", [83.328], 0.005),
        ("motec.csv", [165.843], 0.001),
        ("motec.ld", [165.843], 0.001),
        ("racechrono.csv", [76.33], 0.01),
        ("trackaddict.csv", [107.089], 0.001),
        ("aim.xrk", AIM, 0.001),
        ("lap-counter-glitch.csv", OFFICIAL, 0.3),
    ],
)
def test_a_loggers_file_gives_its_laps(sample, name, times, error):
    assert lap_times(sample(name)) == pytest.approx(times, abs=error)


def test_a_kart_session_with_two_pit_stops(sample):
    reading = sample("racebox.vbo")
    whole = reading.trials[1:-1]
    assert len(whole) == 15
    assert min(lap_times(reading)) == pytest.approx(65.72, abs=0.02)
    from_rest, stop = "Out-lap", "Pit stop or spin"
    assert [reason for reason in reasons(reading) if reason] == [from_rest, stop, from_rest, stop, from_rest]
    assert max(lap_times(reading)) < 72


@pytest.mark.parametrize("name", ["aim-cut-short.csv", "iracing-no-lap.ibt"])
def test_a_file_without_a_lap_says_so(sample, name):
    with pytest.raises(InputError, match=r"no (whole )?lap"):
        sample(name)


@pytest.mark.parametrize("names", [("motec.csv", "motec.ld"), ("motec.ld", "motec.csv")])
def test_one_outing_in_two_formats_is_one_lap(sample, names):
    first = sample(names[0])
    (original,), (copy,) = counted(first), counted(sample(names[1], first.layout))
    assert Racing().same(original.aligned, copy.aligned)
    assert copy.signature == pytest.approx(original.signature, rel=0.005)


def test_the_start_of_a_race_in_another_layout_holds_the_same_laps(real_data, sample):
    race = read((real_data / "laps/barber-gps/car002.csv").read_bytes(), start_line=BARBER_LINE)
    pairs = zip(counted(race), counted(sample("long-layout.csv", race.layout)), strict=False)
    assert [Racing().same(original.aligned, copy.aligned) for original, copy in pairs] == [True] * 5


def test_a_race_from_gps_matches_official_timing_and_drops_the_safety_car(real_data):
    folder, layout = real_data / "laps/barber-gps", None
    official = rows(folder / "official-laps.csv")
    for entry in rows(folder / "index.csv")[:9]:
        reading = read((folder / entry["file"]).read_bytes(), layout, start_line=BARBER_LINE)
        layout = reading.layout
        laps = [
            (reading.trials[int(row["lap"])], row)
            for row in official
            if row["participant"] == entry["participant"]
        ]
        assert all(lap.skipped for lap, row in laps if row["lap"] in ("2", "3"))
        clean = [(lap, float(row["official_time"])) for lap, row in laps if row["clean"] == "True"]
        assert sum(lap.skipped is not None for lap, _ in clean) <= 1
        assert np.median([abs(lap.metrics["duration"] - time) for lap, time in clean]) < 0.05
        assert not any(
            Racing().same(*pair) for pair in combinations([lap.aligned for lap, _ in clean[:6]], 2)
        )


@pytest.mark.parametrize(("cohort", "every"), [("gr-cup", 1), ("bahrain", 5)])
def test_every_single_lap_of_a_cohort_counts(real_data, cohort, every):
    folder, layouts = real_data / "laps" / cohort, {}
    for entry in rows(folder / "index.csv")[::every]:
        reading = read((folder / entry["file"]).read_bytes(), layouts.get(entry["context"]))
        layouts[entry["context"]] = reading.layout
        assert [lap.skipped for lap in reading.trials] == [None], entry["file"]


def test_no_real_circuit_is_taken_for_another(real_data):
    folder = real_data / "laps/gr-cup"
    files = {entry["context"]: (folder / entry["file"]).read_bytes() for entry in rows(folder / "index.csv")}
    for context, data in files.items():
        layout = read(data).layout
        for other in files.keys() - {context}:
            with pytest.raises(InputError, match=r"another circuit|opposite"):
                read(files[other], layout)


@pytest.mark.parametrize(
    ("name", "line", "times", "error"),
    [
        ("lap-without-position.csv", None, KART, 0.05),
        ("lap-without-position.csv", KART_LINE, KART, 0.05),
        ("late-clock-position.csv", None, KART, 0.05),
        ("late-clock-position.csv", KART_LINE, KART, 0.05),
        ("distance-above-zero.csv", None, KART, 0.08),
        ("acc-imola.ld", None, [105.6], 0.3),
        ("forza-laguna-seca.csv", None, [75.256], 0.005),
        ("racecapture-sonoma.log", None, SONOMA, 0.15),
        ("point-to-point.csv", None, [36.52], 0.06),
    ],
)
def test_a_file_that_the_first_release_misread_gives_its_laps(real_data, name, line, times, error):
    reading = read((real_data / "misread" / name).read_bytes(), start_line=line)
    assert lap_times(reading) == pytest.approx(times, abs=error)


@pytest.mark.parametrize("name", ["misread/racecapture-sonoma.log", "misread/doves-kart.dovex"])
def test_the_speed_trace_overrules_no_right_beacon(real_data, name):
    sound = read_recording((real_data / name).read_bytes(), RACING, ReadOptions())
    whole = read_laps(sound, RACING, ContextSettings(), None)
    beacons = [trial.offset for trial in whole.trials[1:]]
    bare = replace(sound, channels={"speed": sound.channels["speed"]}, beacons=beacons)
    assert lap_times(read_laps(bare, RACING, ContextSettings(), None)) == pytest.approx(lap_times(whole))


def test_a_kart_outing_with_only_speed_and_an_out_lap(real_data):
    times = lap_times(read((real_data / "misread/speed-only-out-lap.csv").read_bytes()))
    assert times[-3:] == pytest.approx(KART[1:], abs=0.15)
    assert len(times) in (4, 5)


def test_a_watch_that_holds_its_fixes_gives_laps_or_the_gaps_that_spoil_them(real_data):
    reading = read((real_data / "misread/polar-kart.gpx").read_bytes())
    assert counted(reading)
    assert lap_times(reading) == pytest.approx([76.5] * len(counted(reading)), abs=3.5)
    # In one lap the watch's track stalls, which no signal of the file tells from a spin.
    assert set(reasons(reading)[:-1]) == {None, "Long gap"}


@pytest.mark.parametrize("length", [None, 5456])
@pytest.mark.parametrize("share", [0.5, 0.97, 0.99])
def test_a_first_lap_that_is_cut_short_spoils_no_later_one(real_data, share, length):
    first, *others = (path.read_bytes() for path in sorted(real_data.glob("laps/gr-cup/*-cota-1.csv"))[:4])
    lines = first.splitlines()
    try:
        short = read(b"\n".join(lines[: int(share * len(lines))]), length=length)
    except InputError:
        assert (share, length) == (0.5, 5456)
        return
    for other in others:
        own = read(other, length=length)
        layout = survey(short, own, previous=short.layout, length=length)
        # One of them starts the race from a rolling start, and cannot show that it is the whole one.
        unsure = share == 0.99 and own.layout.reference["speed"][0] < 35
        assert layout.axis.values[-1] == pytest.approx(5470, rel=0.02 if unsure else 0.005)
        for known in (layout, short.layout)[: 1 + (share > 0.9)]:
            assert lap_times(read(other, known)) == lap_times(own)


def test_barber_has_the_same_corners_with_position_and_without_and_cota_most_of_its_twenty(real_data):
    barber, races, cota = (
        survey(*(read(path.read_bytes()) for path in sorted(real_data.glob(f"laps/{pattern}"))[:count]))
        for pattern, count in (("gr-cup/*-barber-*", 12), ("barber-gps/car*", 1), ("gr-cup/*-cota-*", 12))
    )
    assert len(barber.segments) == len(races.segments) == 10
    assert 16 <= len(cota.segments) <= 20


def test_no_slow_lap_of_a_race_counts_though_the_line_is_guessed(real_data):
    for path in sorted(real_data.glob("laps/barber-gps/car*"))[:3]:
        times = lap_times(read(path.read_bytes()))
        assert len(times) > 20
        assert max(times) < 1.08 * np.median(times)
