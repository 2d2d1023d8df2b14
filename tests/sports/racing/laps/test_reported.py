"""Files that rebuild faults which users of other tools have reported, with their right answers."""

import pytest

from sports import InputError
from sports.layout import ContextSettings
from sports.racing.spec import RACING
from sports.racing.sport import Racing
from sports.trial import ReadOptions
from tests.sports.racing.laps.synthetic import counted, lap_times, reasons, survey

GT7 = [32.651, 32.679, 32.559, 32.722]
KART = [44.814, 45.178, 44.969, 44.928, 44.786, 44.635]
STOP = "Pit stop or spin"


@pytest.fixture
def read(real_data):
    def read(name, layout=None, options=None, **settings):
        data = (real_data / "reported" / name).read_bytes()
        return Racing().read(data, RACING, ContextSettings(**settings), layout, options or ReadOptions())

    return read


@pytest.mark.parametrize(
    ("name", "laps"),
    [
        ("cut-chicane-gps.csv", [90.693, 90.650, "Off course", 90.451, 90.602]),
        ("cut-hairpin-kart.csv", [*KART[:2], "Off course", *KART[3:]]),
        ("invalid-flag-acc.csv", [90.618, 90.539, "Invalid lap", 90.638, 90.756]),
        ("rewind-gt7.csv", [*GT7[:2], "Rewind or restart", GT7[3]]),
        ("rewind-game-clock-gt7.csv", [*GT7[:2], "Rewind or restart", GT7[3]]),
        ("pause-gt7.csv", [*GT7[:2], "Pause or rewind", GT7[3]]),
        ("jump-forward-gt7.csv", [*GT7[:2], "Jump", GT7[3]]),
        ("gt7-y-up.csv", GT7),
        ("ac-y-up.csv", [91.199, STOP, 90.901]),
        ("ac-monza-1.csv", [91.199, STOP, 90.901]),
        ("ac-monza-2.csv", [91.083]),
        ("../misread/ac-daytona.csv", [100.598]),
    ],
)
def test_each_lap_has_its_right_time_or_is_skipped_for_its_true_reason(read, name, laps):
    reading = read(name)
    assert reasons(reading) == [lap if isinstance(lap, str) else None for lap in laps]
    assert lap_times(reading) == pytest.approx([lap for lap in laps if not isinstance(lap, str)], abs=0.03)


@pytest.mark.parametrize("names", [("chicane", "straight"), ("straight", "chicane")])
def test_two_layouts_of_one_venue_stay_apart_whichever_comes_first(read, names):
    first, second = (read(f"layout1-{name}.csv") for name in names)
    assert len(counted(first)) == len(counted(second)) == 4
    assert reasons(read(f"layout1-{names[1]}.csv", first.layout)) == ["Off course"] * 4
    assert not Racing().lies_on(second.sketch, first.layout)
    assert not Racing().agree(first.layout, second.layout)
    assert Racing().agree(first.layout, survey(first, second, previous=first.layout))


def test_a_stretch_of_track_beside_the_line_is_not_taken_for_it(read):
    given = read("switchback-kart.csv", start_line={"latitude": 47, "longitude": 3})
    assert lap_times(given) == pytest.approx([72.624, 72.467, 72.453, 72.548, 72.502], abs=0.1)
    guessed = lap_times(read("switchback-kart.csv"))
    assert len(guessed) >= 4
    assert guessed == pytest.approx([72.5] * len(guessed), abs=0.2)


@pytest.mark.parametrize("columns", [{}, {"x": "", "y": "", "z": ""}], ids=["position", "distance alone"])
def test_restarted_part_laps_are_no_laps(read, columns):
    options = ReadOptions(units={"speed": "km/h", "distance": "m"}, columns=columns)
    with pytest.raises(InputError, match="Rewind or restart"):
        read("f1-game-restarts.csv", options=options)


@pytest.mark.parametrize(
    ("name", "cornering_g", "error"),
    [("swapped-axes-kart.csv", 0.99, 0.1), ("gt7-y-up.csv", 2.1, 0.05), ("ac-y-up.csv", 2.2, 0.05)],
)
def test_cornering_comes_from_the_right_axes(read, name, cornering_g, error):
    for lap in counted(read(name)):
        assert lap.metrics["cornering_g"] == pytest.approx(cornering_g, rel=error)


def test_what_is_left_out_is_noted(read):
    assert "lateral_accel was left out" in read("swapped-axes-kart.csv").notes[0]
    steering = read("ac-monza-2.csv").notes[0]
    assert "steering was not read" in steering
    assert "share of full lock" in steering


def test_speed_that_shows_no_laps_is_refused_for_that(read):
    with pytest.raises(InputError, match="speed, at 1 Hz, does not repeat"):
        read("polar-kart-speed.csv")
