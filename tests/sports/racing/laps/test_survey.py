import random
import re
from functools import cache

import numpy as np
import pytest

from sports import InputError
from sports.layout import ContextSettings, Layout
from sports.racing.laps.survey import carry_segments
from sports.racing.spec import RACING
from sports.racing.sport import Racing
from sports.trial import ReadOptions
from tests.sports.racing.laps.synthetic import (
    FAST,
    GPS,
    NOVICE,
    POINTS,
    TRACK,
    Circuit,
    as_csv,
    as_json,
    circuit,
    counted,
    drive,
    lap_times,
    read,
    survey,
)

CAR = ("speed", "steering", "lateral_accel")
SECONDS = TRACK.lap_time(FAST)
agree, lies_on = Racing().agree, Racing().lies_on


def lap(*names, pace=1.0, track=TRACK, **changes):
    return as_json(drive(track, [track.speeds() * pace], **changes), *names)


@cache
def reading(*names, pace=1.0, **changes):
    return read(lap(*names, pace=pace, **changes))


def turned(metres):
    """The circuit with its line that much further on."""
    return Circuit(np.roll(TRACK.points, -round(metres / TRACK.length * POINTS)), TRACK.length)


def starts(layout):
    return {segment.name: segment.start for segment in layout.segments}


def test_the_order_of_uploads_and_a_second_survey_change_nothing():
    loggers = [CAR, ("speed",), GPS, ("speed", "x", "y"), (*CAR, *GPS)]
    readings = [reading(*names, pace=1 - i / 100, wide=i) for i, names in enumerate(loggers)]
    readings.append(reading(*CAR, stop=40))
    layout = survey(*readings)
    for seed in range(3):
        shuffled = random.Random(seed).sample(readings, len(readings))
        assert survey(*shuffled, shuffled[0], previous=shuffled[0].layout) == layout
    assert survey(*readings, previous=layout) == layout
    assert layout.axis.values[-1] == pytest.approx(TRACK.length, rel=0.003)


@pytest.mark.parametrize("names", [("speed",), CAR])
@pytest.mark.parametrize("cut", [{"stop": 30}, {"stop": 90}, {"start": 90}, {"stop": 600}, {"stop": 1500}])
def test_one_whole_lap_corrects_a_first_lap_that_was_cut_short(names, cut):
    short, whole = reading(*names, pace=0.99, **cut), reading(*names)
    layout = survey(short, whole, previous=short.layout)
    assert not agree(short.layout, layout)
    assert layout.axis.values[-1] == pytest.approx(TRACK.length, abs=5)
    assert lap_times(read(lap(*names), layout)) == pytest.approx([SECONDS], abs=0.001)
    try:
        again = lap_times(read(lap(*names, pace=0.99, **cut), layout))
    except InputError:
        assert sum(cut.values()) > 60
    else:
        assert again == pytest.approx([SECONDS / 0.99], abs=0.15)


def test_a_first_file_that_runs_well_past_its_line_is_corrected_by_one_whole_lap():
    long = read(as_json(drive(TRACK, [FAST, FAST], stop=2300), "speed"))
    assert survey(long, reading("speed"), previous=long.layout) == reading("speed").layout


@pytest.mark.parametrize("length", [None, 3000])
@pytest.mark.parametrize("stop", [20, 30, 60, 90])
def test_a_layout_that_is_short_takes_nothing_off_a_whole_lap(stop, length):
    layout = read(lap(*CAR, stop=stop), length=length).layout
    assert lap_times(read(lap(*CAR), layout)) == pytest.approx([SECONDS], abs=0.001)


def test_a_confirmed_layout_times_a_file_that_runs_past_the_line_from_line_to_line():
    layout = survey(*(reading(*CAR, pace=pace) for pace in (1, 0.99, 0.98)))
    found = read(as_json(drive(TRACK, [FAST, FAST], stop=2920), *CAR), layout)
    assert lap_times(found) == pytest.approx([SECONDS], abs=0.1)
    assert "more than a whole one" in found.notes[0]


def test_part_of_a_lap_with_position_is_no_run_though_the_length_is_set():
    with pytest.raises(InputError, match="no whole lap"):
        read(lap("speed", *GPS, stop=150), length=3000)


@pytest.mark.parametrize("wrong", ["circuit", "unit"])
def test_a_tie_keeps_the_present_course_and_a_majority_replaces_it(wrong):
    channels = drive(TRACK, [FAST])
    first = read(
        lap("speed", track=circuit(3))
        if wrong == "circuit"
        else as_json(channels | {"speed": channels["speed"] * 1.609}, "speed")
    )
    second, third = reading("speed"), reading("speed", pace=0.98)
    assert survey(first, second, previous=first.layout) == first.layout
    assert survey(first, second, previous=second.layout) == second.layout
    assert survey(first, second, third, previous=first.layout) == survey(second, third)


def test_the_line_is_where_most_files_have_it_and_never_a_guess_against_one():
    odd = read(lap("speed", *GPS, track=turned(900)))
    guess = read(as_csv(drive(TRACK, [FAST] * 3, start=1000, stop=500), "speed", *GPS))
    usual = [reading("speed", *GPS, pace=pace) for pace in (1, 0.98)]
    assert guess.layout.guessed_line
    for readings, line in (([odd, *usual], TRACK.line()), ([guess, odd], TRACK.line(900))):
        layout = survey(*readings)
        assert layout.start_line.model_dump() == pytest.approx(line.model_dump(), abs=3e-5)
        assert not layout.guessed_line
    assert agree(odd.layout, guess.layout)
    assert not agree(guess.layout, odd.layout)


def test_offsets_are_measured_from_the_mean_line_and_not_from_the_first_drivers():
    laps = [lap("speed", *GPS, wide=wide) for wide in (0, 4)]
    layout = survey(*map(read, laps))
    tight, wide = (counted(read(one, layout))[0].aligned["lateral_offset"] for one in laps)
    assert np.std(wide) > 0.7
    assert tight == pytest.approx(-wide, abs=0.35)


def test_a_layout_of_several_uploads_holds_no_one_lap():
    readings = [reading(*CAR, pace=0.9), reading("speed", "steering"), reading("speed", pace=0.97)]
    reference = survey(*readings).reference
    assert reference.keys() == {"speed", "steering"}
    assert all(
        np.abs(np.subtract(reference["speed"], one.sketch.traces["speed"])).min() > 0.1 for one in readings
    )


def test_left_and_right_are_as_most_loggers_have_them():
    channels = drive(TRACK, [FAST * 0.97])
    mirrored = as_json(channels | {"steering": -channels["steering"]}, "speed", "steering")
    layout = survey(read(mirrored), reading(*CAR), reading(*CAR, pace=0.99))
    assert layout.reference["steering"] == pytest.approx(reading(*CAR).layout.reference["steering"], abs=0.5)
    assert "Left and right were swapped" in read(mirrored, layout).notes[0]


def test_a_later_lap_with_position_brings_the_outline_and_named_segments_stay():
    named = reading("speed").layout.with_segments([("Village", 0), ("Loop", 1234)])
    layout = carry_segments(named, survey(reading("speed"), reading("speed", *GPS)))
    assert not agree(named, layout)
    assert starts(layout) == {"Village": 0, "Loop": 1234}
    assert layout.start_line.latitude == pytest.approx(TRACK.line().latitude, abs=3e-5)


def test_named_segments_stay_on_their_piece_of_track_when_the_line_moves():
    named = reading(*GPS).layout.with_segments([("A", 0), ("B", 1000), ("C", 2000)])
    layout = carry_segments(named.as_anchor(), survey(reading(*GPS), start_line=TRACK.line(1200)))
    assert starts(layout) == pytest.approx({"B": 0, "C": 800, "A": 1800}, abs=3)


@pytest.mark.parametrize("names", [("speed",), ("speed", "steering"), ("speed", *GPS)])
def test_an_anchor_finds_its_places_on_its_own_circuit_and_on_no_other(names):
    anchor = reading(*names).layout.with_segments([("A", 0), ("B", 1000), ("C", 2000)]).as_anchor()
    moved = read(lap(*names, track=turned(1200))).layout
    assert starts(carry_segments(anchor, moved)) == pytest.approx({"B": 0, "C": 800, "A": 1800}, abs=15)
    for other in range(2, 6):
        assert carry_segments(anchor, read(lap(*names, track=circuit(other))).layout) is None


def test_a_layout_stored_by_the_first_release_keeps_its_names_and_its_guessed_line():
    released = read(lap("speed", *GPS, track=turned(900))).layout.with_segments([("T1", 0), ("T2", 700)])
    stored = Layout(**released.model_dump(include={"axis", "segments", "start_line", "outline", "reference"}))
    outing = as_csv(drive(TRACK, [FAST] * 4, start=500, stop=500), "speed", *GPS)
    layout = carry_segments(stored, survey(read(outing), previous=stored))
    assert agree(stored, layout)
    assert (starts(layout), layout.start_line) == (starts(stored), stored.start_line)
    assert lap_times(read(outing, stored)) == pytest.approx([SECONDS] * 3, abs=0.02)


def test_more_laps_of_the_same_course_leave_a_layout_in_use():
    later = survey(reading(*CAR), read(as_json(drive(TRACK, [NOVICE]), *CAR)), reading(*CAR, pace=1.1))
    assert agree(reading(*CAR).layout, later)


def test_only_position_on_the_same_outline_finds_a_course():
    layout, channels = reading("speed", *GPS).layout, drive(TRACK, [NOVICE], wide=3)
    assert lies_on(read(as_json(channels, *GPS)).sketch, layout)
    assert lies_on(read(lap("x", "y", track=turned(900))).sketch, layout)
    detour = 60 * np.exp(-(((channels["distance"] - 1500) / 90) ** 2))
    others = [
        as_json(channels, *CAR),
        as_json(channels | {"latitude": channels["latitude"] + 0.5}, *GPS),
        as_json(channels | {"x": channels["x"] + detour, "y": channels["y"] + detour}, "x", "y"),
        lap(*GPS, track=TRACK.backwards()),
        lap("x", "y", track=circuit(2)),
    ]
    assert [lies_on(read(other).sketch, layout) for other in others] == [False] * 5


@pytest.mark.parametrize("names", [("speed", "steering"), ("speed", "lateral_accel")])
def test_steering_or_sideways_acceleration_shows_the_corners_that_position_shows(names):
    ours, mapped = reading(*names).layout, reading("speed", *GPS).layout
    assert list(starts(ours).values()) == pytest.approx(list(starts(mapped).values()), abs=21)
    assert len(ours.segments) > len(reading("speed").layout.segments)


def test_found_corners_are_named_by_place_and_not_as_a_circuits_own_turns():
    for segment in reading(*CAR).layout.segments:
        assert segment.start <= int(re.fullmatch(r"Corner at (\d+) m", segment.name)[1]) <= segment.end


def test_a_file_gives_the_same_sketch_while_it_is_cut_by_another_file_s_layout():
    layout = read(as_csv(drive(TRACK, [FAST * 0.98]), "speed", *GPS)).layout
    data = as_csv(drive(TRACK, [FAST] * 3, start=2500, stop=2500), "speed", *GPS)
    reading = Racing().read(data, RACING, ContextSettings(), layout, ReadOptions(), with_sketch=True)
    assert (reading.sketch, reading.layout) == (read(data).sketch, layout)
