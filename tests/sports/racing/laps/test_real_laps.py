import csv
from itertools import combinations

import numpy as np
import pytest

from sports.errors import InputError
from sports.racing.sport import Racing
from tests.sports.racing.laps.synthetic import counted, lap_times, read, reasons

BARBER_LINE = {"latitude": 33.532623, "longitude": -86.619583}
AIM = [53.070, 52.207, 50.968, 49.828, 50.695, 49.878, 50.633, 49.779, 50.328]
OFFICIAL = [103.439, 100.343, 100.967, 100.292, 100.935, 100.345, 100.355, 100.271, 100.526, 100.961, 100.913]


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
