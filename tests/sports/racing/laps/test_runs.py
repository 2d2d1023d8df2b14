"""Hill climbs, stages and autocross: courses that end elsewhere than they start."""

import numpy as np
import pytest

from sports import InputError
from sports.racing.sport import Racing
from tests.sports.racing.laps.synthetic import (
    FAST,
    GPS,
    TRACK,
    as_csv,
    as_json,
    counted,
    drive,
    lap_times,
    read,
    reasons,
    slowed,
    survey,
)

START, FINISH, PACES = 300, 1800, (0.95, 1.0, 0.97)
LINES = {"start_line": TRACK.line(START), "finish_line": TRACK.line(FINISH)}
METRES = np.arange(len(FAST)) * 1.5


def run(pace, grid):
    """Away from a wait at `grid`, flat out to the finish, and slowly round to the start again."""
    racing = np.minimum(FAST * pace, np.sqrt(0.01 + 8 * np.abs(METRES - grid)))
    return np.minimum(
        racing,
        np.sqrt(64 + 16 * np.maximum(np.minimum(FINISH + 220 - METRES, METRES - grid + 99), 0))
        + 99 * ((grid < METRES) & (METRES < FINISH)),
    )


def day(grid=START - 30, paces=PACES, laps=None):
    channels = drive(TRACK, laps or [run(pace, grid) for pace in paces], start=100, stop=700)
    time, place = channels["time"], channels["distance"]
    number = np.cumsum(np.diff(place, prepend=0) < -100) + 1
    channels["lap"] = number * ((place > START) & (place < FINISH)) * 1.0
    spans = [np.interp([START, FINISH], place[number == n], time[number == n]) for n in np.unique(number)]
    return channels, [end - start for start, end in spans]


@pytest.mark.parametrize(
    ("names", "lines"),
    [(("speed", "lap", *GPS), {}), (("speed", "lap", "x", "y"), {}), (("speed", *GPS), LINES), (GPS, LINES)],
)
@pytest.mark.parametrize("paces", [PACES, PACES[:1]])
def test_runs_are_cut_at_the_files_marks_or_between_two_lines(names, lines, paces):
    channels, times = day(paces=paces)
    reading = read(as_csv(channels, *names), **lines)
    assert lap_times(reading) == pytest.approx(times, abs=0.1)
    assert not reading.layout.closed
    assert reading.layout.axis.values[-1] == pytest.approx(FINISH - START, abs=6)
    assert all(lap.skipped.startswith("Not a run") for lap in reading.trials[::2])
    speeds = np.interp(np.linspace(START, FINISH, 301), METRES, run(paces[0], START - 30))
    assert counted(reading)[0].aligned["speed"] == pytest.approx(speeds, abs=1.5)


@pytest.mark.parametrize("names", [GPS, ("speed", "lap"), ("speed", "steering")])
def test_the_course_that_one_file_marked_cuts_the_runs_of_the_next(names):
    layout = read(as_csv(day()[0], "speed", "steering", "lap", *GPS)).layout
    assert layout.finish_line.model_dump() == pytest.approx(LINES["finish_line"].model_dump(), abs=6e-5)
    channels, times = day(paces=(0.9, 0.92))
    assert lap_times(read(as_csv(channels, *names), layout)) == pytest.approx(times, abs=0.3)


@pytest.mark.parametrize("names", [("speed", *GPS), ("speed", "lap")])
@pytest.mark.parametrize("wait", [5, 40])
def test_a_standing_start_is_timed_from_when_the_car_pulls_away(names, wait):
    launched = np.minimum(FAST, np.sqrt(1e-4 + 8 * np.maximum(METRES - START, 0)))
    moving = drive(TRACK, [slowed(launched, FINISH + 200, 3000, 8)], start=START, stop=900)
    channels = {name: np.r_[np.full(10 * wait, values[0]), values] for name, values in moving.items()}
    channels["time"] = np.r_[np.arange(10 * wait) / 10, wait + moving["time"]]
    channels["lap"] = 1.0 * ((channels["time"] > 1) & (channels["distance"] < FINISH))
    reading = read(as_csv(channels, *names), **LINES if GPS[0] in names else {})
    (lap,) = counted(reading)
    assert lap.metrics["duration"] == pytest.approx(
        np.interp(FINISH, moving["distance"], moving["time"]), abs=0.15
    )
    expected = np.interp(np.linspace(START, FINISH, 301), moving["distance"], moving["time"])
    assert lap.aligned["time"][2:] == pytest.approx(expected[2:], abs=0.2)


def test_a_run_with_a_stop_is_skipped_and_the_others_count():
    laps = [run(1, 270), slowed(run(1, 270), 900, 903, 0.5), run(0.98, 270)]
    assert reasons(read(as_csv(day(laps=laps)[0], "speed", *GPS), **LINES)) == [
        None,
        "Pit stop or spin",
        None,
    ]


def test_runs_are_surveyed_together_and_find_their_course():
    first, second = (read(as_csv(day(paces=(pace,))[0], "speed", "lap", *GPS)) for pace in (1, 0.9))
    layout = survey(first, second)
    assert layout.axis.values[-1] == pytest.approx(FINISH - START, abs=6)
    assert Racing().agree(first.layout, layout)
    assert Racing().lies_on(second.sketch, first.layout)
    assert not Racing().lies_on(read(as_json(drive(TRACK, [FAST]), *GPS)).sketch, layout)


def test_a_run_with_no_marks_asks_for_its_two_lines():
    with pytest.raises(InputError, match="a start and a finish line"):
        read(as_csv(day(paces=(1,))[0], "speed", *GPS))


def test_a_finish_line_far_from_the_course_is_named():
    with pytest.raises(InputError, match="context's finish line"):
        read(
            as_csv(day()[0], *GPS), start_line=TRACK.line(START), finish_line={"latitude": 1, "longitude": 1}
        )


def test_a_day_of_runs_that_nothing_marks_is_refused_with_the_remedy():
    time = np.arange(0, 120, 0.1)
    speed = np.interp(time, [10, 20, 50, 60, 80, 85, 120], [0, 30, 25, 0, 0, 6, 6])
    with pytest.raises(InputError, match="a start and a finish line"):
        read(as_csv({"time": time, "speed": speed}, "speed"))


def test_a_finish_line_at_the_start_line_makes_a_circuit():
    data = as_csv(drive(TRACK, [FAST] * 3, start=2500, stop=2500), "speed", *GPS)
    reading = read(data, start_line=TRACK.line(), finish_line=TRACK.line())
    assert reading.layout.closed
    assert lap_times(reading) == pytest.approx([TRACK.lap_time(FAST)], abs=0.05)


def test_a_lap_with_position_for_only_a_third_of_it_is_placed_by_its_speed():
    channels = drive(TRACK, [FAST])
    whole = read(as_csv(channels, "speed", *GPS))
    for name in GPS:
        channels[name][channels["distance"] > 1000] = np.nan
    [lap] = counted(read(as_csv(channels, "speed", *GPS), whole.layout))
    assert lap.aligned["time"] == pytest.approx(whole.trials[0].aligned["time"], abs=0.1)
