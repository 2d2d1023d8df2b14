import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sports.layout import ContextSettings
from sports.racing.spec import RACING
from sports.racing.sport import read_laps
from sports.signals import Series
from sports.trial import Recording
from tests.sports.racing.laps import damage
from tests.sports.racing.laps.damage import DAMAGE, LOGGERS, SPOILING, outing
from tests.sports.racing.laps.synthetic import (
    FAST,
    GPS,
    POINTS,
    TRACK,
    Circuit,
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


def cut(channels, names, layout=None, line=None, **stated):
    """Without the time that writing and parsing a file would take."""
    seen = {name: np.isfinite(channels[name]) for name in names}
    series = {name: Series(channels["time"][rows], channels[name][rows]) for name, rows in seen.items()}
    return read_laps(Recording("table", series, **stated), RACING, ContextSettings(start_line=line), layout)


def damaged(harm, names, **stated):
    made = outing(seed=1)
    harm(made)
    return made, cut(made.channels, names, line=made.track.line(), **stated)


@settings(max_examples=50)
@given(
    st.integers(0, 10_000),
    st.sampled_from(DAMAGE),
    st.sampled_from(LOGGERS),
    st.sampled_from([1100.0, 3000.0, 5500.0]),
    st.booleans(),
)
def test_a_damaged_outing_gives_right_lap_times_or_skips_with_a_reason(seed, harm, names, length, pits):
    made = outing(seed, length, pits=pits)
    harm(made)
    other = drive(made.track, [made.track.speeds(grip=11)])
    layout = cut(other, [name for name in names if name not in ("lap", "lap_timer", "distance")]).layout
    reading = cut(made.channels, names, layout)
    # A counter is a sample off at either end, and speed alone shows the line to a few metres.
    error = 0.12 if GPS[0] in names else 0.3
    for lap in counted(reading):
        index = np.abs(made.crossings - lap.offset).argmin()
        assert lap.offset == pytest.approx(made.crossings[index], abs=2.5)
        assert lap.metrics["duration"] == pytest.approx(made.lap_times[index], abs=error)
    assert all(len(lap.skipped) > 30 for lap in reading.trials if lap.skipped is not None)
    lost = {damage.gap: 2, damage.hole_in_position: 4, damage.lap_without_position: 3}.get(harm, 0)
    assert len(counted(reading)) >= 5 - 2 * pits - lost


@settings(max_examples=40)
@given(
    st.integers(0, 10_000),
    st.sampled_from(list(SPOILING)),
    st.sampled_from(LOGGERS),
    st.sampled_from([1100.0, 3000.0, 5500.0]),
    st.booleans(),
)
def test_a_lap_that_is_not_one_continuous_legal_pass_is_skipped_and_spoils_no_other(
    seed, harm, names, length, known
):
    made = outing(seed, length)
    harm(made)
    other = drive(made.track, [made.track.speeds(grip=11)])
    unmarked = [name for name in names if name not in ("lap", "lap_timer", "distance")]
    layout = cut(other, unmarked).layout if known or len(unmarked) == len(names) else None
    reading = cut(made.channels, names, layout, made.track.line())
    # Rows lost up to the line distort the speed trace there, which may be all that shows the line.
    is_gradual = harm in (damage.rows_lost_singly, damage.rows_repeated_singly)
    blurs_line = is_gradual and {*names} <= {"speed", "steering"}
    for lap in counted(reading):
        index = np.abs(made.crossings - lap.offset).argmin()
        assert index != made.spoiled
        error = 0.12 if GPS[0] in names else 0.6 if blurs_line else 0.4
        assert lap.metrics["duration"] == pytest.approx(made.lap_times[index], abs=error)
    assert len(counted(reading)) >= 4 - blurs_line
    # Speed alone shows that a lap has the wrong length, and not why.
    if {"speed", GPS[0]} <= {*names} or (harm is not damage.cut and "distance" in names):
        middle = made.crossings[made.spoiled] + 0.4 * made.lap_times[made.spoiled]
        spoiled = [lap for lap in reading.trials if lap.offset < middle][-1]
        assert spoiled.skipped.split(":")[0] in SPOILING[harm]


@pytest.mark.parametrize("harm", [damage.rows_lost_singly, damage.rows_repeated_singly])
@pytest.mark.parametrize("names", [("speed", *GPS), ("speed", "distance"), ("lap_timer", *GPS)])
@pytest.mark.parametrize("wheel", [0.95, 1.03])
def test_rows_lost_or_repeated_one_at_a_time_spoil_their_lap_alone_whatever_the_wheels_size(
    harm, names, wheel
):
    made = outing(seed=1)
    harm(made)
    made.channels["speed"] *= wheel
    reading = cut(made.channels, names, line=made.track.line())
    cause = "Lost rows" if harm is damage.rows_lost_singly else "Repeated rows"
    assert reasons(reading) == [cause if lap == made.spoiled else None for lap in range(5)]
    assert lap_times(reading) == pytest.approx(np.delete(made.lap_times, made.spoiled), abs=0.06)


def test_a_lap_timer_that_runs_fast_spoils_no_lap_whose_speed_and_path_agree():
    made = outing(seed=1)
    made.channels["lap_timer"] *= 1.03
    reading = cut(made.channels, ("speed", "lap_timer", *GPS), line=made.track.line())
    assert lap_times(reading) == pytest.approx(made.lap_times, abs=0.06)


@pytest.mark.parametrize("bias", [-4.0, 1.5])
def test_a_tilted_accelerometer_gives_the_cornering_of_a_level_one(bias):
    channels, names = drive(TRACK, [FAST]), ("speed", "lateral_accel", *GPS)
    tilted = cut(channels | {"lateral_accel": channels["lateral_accel"] + bias}, names)
    assert counted(tilted)[0].metrics == pytest.approx(counted(cut(channels, names))[0].metrics, rel=0.01)
    assert "is tilted" in tilted.notes[0]


BIASES = {
    "shifts between laps": lambda laps: 4.0 * (laps > 3),
    "shifts within a lap": lambda laps: 1 - 3.0 * (laps > 1.4),
    "shifts for one lap": lambda laps: 2.0 * ((laps > 2) & (laps < 3)),
    "drifts": lambda laps: 0.7 * laps,
    "comes and goes": lambda laps: 5.0 * ((laps > 2.2) & (laps < 2.4)),
}


def with_bias(made, kind):
    laps = (made.channels["time"] - made.crossings[0]) / made.lap_times.mean()
    return made.channels | {"lateral_accel": made.channels["lateral_accel"] + BIASES[kind](laps)}


@pytest.mark.parametrize("kind", BIASES)
def test_a_bias_that_changes_spoils_no_lap_s_metrics(kind):
    made, names = outing(seed=1), ("speed", "lap", "lateral_accel", *GPS)
    level, shifted = cut(made.channels, names), cut(with_bias(made, kind), names)
    for true, lap in zip(counted(level), counted(shifted), strict=True):
        for name in ("cornering_g", "entry_g"):
            assert lap.metrics[name] == pytest.approx(true.metrics[name], rel=0.02)
    assert not level.notes
    assert ("is loose" if kind == "comes and goes" else "logger shifts") in shifted.notes[0]


def test_a_bias_that_changes_after_the_first_hour_is_corrected_too():
    channels, names = drive(TRACK, [FAST] * 4, start=2900, stop=2900), ("speed", "lateral_accel", *GPS)
    later = channels["lap"] > channels["lap"][0] + 1
    channels["time"] += 4000 * later
    shifted = cut(
        channels | {"lateral_accel": channels["lateral_accel"] + 3 * later}, names, line=TRACK.line(1500)
    )
    level = cut(channels, names, line=TRACK.line(1500))
    assert shifted.trials[-1].samples["lateral_accel"] == pytest.approx(
        level.trials[-1].samples["lateral_accel"], abs=0.2
    )


@pytest.mark.parametrize("kind", list(BIASES)[:4])
def test_a_bias_that_changes_without_position_leaves_cornering_out(kind):
    made, names = outing(seed=1), ("speed", "lap", "lateral_accel")
    assert all("cornering_g" in lap.metrics for lap in counted(cut(made.channels, names)))
    reading = cut(with_bias(made, kind), names)
    assert ["cornering_g" in lap.metrics for lap in counted(reading)] == [False] * 5
    assert "its zero changes" in reading.notes[-1]


def with_detour(laps, place, side, metres=30.0, span=120.0):
    """An outing whose laps marked True swerve that far to one side at a place, within the car's grip."""
    along = np.arange(POINTS) * TRACK.length / POINTS
    heading = np.gradient(TRACK.points)
    swerve = np.cos(np.pi * np.clip((along - place) / span, -0.5, 0.5)) ** 2
    points = TRACK.points + side * 1j * metres * swerve * heading / np.abs(heading)
    driven = np.r_[0, np.cumsum(np.abs(np.diff(points, append=points[0])))]
    even = np.interp(np.arange(POINTS) / POINTS * driven[-1], driven[:-1], points)
    other = Circuit(even, driven[-1])
    parts = [drive(track, [track.speeds()]) for track in (other if one else TRACK for one in laps)]
    channels = {name: np.concatenate([part[name][:-1] for part in parts]) for name in ("speed", *GPS)}
    channels["time"] = np.r_[0, np.cumsum(np.concatenate([np.diff(part["time"]) for part in parts]))[:-1]]
    channels["lap"] = np.concatenate(
        [np.full(len(part["time"]) - 1, i + 1.0) for i, part in enumerate(parts)]
    )
    return channels


def judged_detour(laps, place, side):
    reading = cut(with_detour([False, *laps, False], place, side), ("speed", "lap", *GPS))
    return reasons(reading)[1:-1], any("different ways round" in note for note in reading.notes)


# The middle of the straightest 120 m away from the line, and the apex of the slowest corner.
STRAIGHT = 1.5 * (200 + np.argmin(np.convolve(np.abs(TRACK.curvature), np.ones(80), "same")[200:-200]))
APEX = 1.5 * (200 + np.argmin(FAST[200:-200]))


@pytest.mark.parametrize("laps", [[True, False, False], [False, False, True], [False, True, False, True]])
def test_laps_that_drive_a_chicane_count_though_most_go_straight_across(laps):
    assert judged_detour(laps, STRAIGHT, 1) == ([None if one else "Off course" for one in laps], True)


def test_a_lap_that_runs_wide_at_a_corner_ousts_no_honest_lap():
    outside = -np.sign(TRACK.curvature[round(APEX / 1.5)])
    assert judged_detour([False, True, False], APEX, outside) == ([None, "Off course", None], True)


def test_one_detour_among_many_laps_is_not_the_course_and_the_doubt_is_noted():
    assert judged_detour([True] + [False] * 6, STRAIGHT, 1) == (["Off course"] + [None] * 6, True)


def test_without_position_a_known_course_shows_which_laps_are_cut():
    honest = cut(with_detour([True] * 4, STRAIGHT, 1), ("speed", "lap", *GPS))
    reading = cut(
        with_detour([False, False, True, False, False], STRAIGHT, 1), ("speed", "lap"), honest.layout
    )
    assert reasons(reading).count("Off course") >= 2
    assert lap_times(reading) == pytest.approx(lap_times(honest)[:1], abs=0.2)


def test_slow_laps_on_a_longer_way_such_as_the_pit_lane_do_not_set_the_course():
    channels = with_detour([False, True, True, False], STRAIGHT, 1, metres=100, span=200)
    slowness = np.where(np.isin(channels["lap"], (2, 3)), 1.7, 1.0)
    channels["speed"] /= slowness
    channels["time"] = np.r_[0, np.cumsum(np.diff(channels["time"]) * slowness[:-1])]
    reading = cut(channels, ("speed", *GPS), line=TRACK.line())
    assert reading.layout.axis.values[-1] == pytest.approx(TRACK.length, abs=10)


@pytest.mark.parametrize("kind", ["Out-lap", "Safety-car, warm-up or cool-down lap"])
def test_a_slow_lap_does_not_count_because_every_quick_one_is_spoiled(kind):
    slow = slowed(FAST, 0, 150, 8) if kind == "Out-lap" else 0.7 * FAST
    channels = drive(TRACK, [FAST, slow, FAST, FAST, FAST], start=2900, stop=2900)
    lap = channels["lap"] - channels["lap"][0]
    reading = cut(channels | {"lap_invalid": 1.0 * (lap != 1)}, ("speed", "lap", "lap_invalid", *GPS))
    assert reasons(reading) == [kind, "Invalid lap", "Invalid lap"]


def test_a_cut_that_turns_sharply_off_the_course_is_not_called_a_rewind():
    made = outing(seed=1)
    channels, row = made.channels, int(made.channels["time"].searchsorted(made.crossings[2] + 20))
    points = channels["x"] + 1j * channels["y"]
    # The car leaves at 135 degrees to its heading, and comes back two seconds later.
    away = (points[row] - points[row - 1]) * np.exp(0.75j * np.pi) * np.r_[0:20, 20:0:-1]
    rows = np.r_[:row, np.full(40, row), row : len(points)]
    channels = {name: values[rows] for name, values in channels.items()}
    channels["time"] = np.arange(len(rows)) / 10
    channels["x"][row : row + 40] += away.real
    channels["y"][row : row + 40] += away.imag
    assert reasons(cut(channels, ("speed", "lap", "x", "y"))) == [None, None, "Off course", None, None]


def test_a_lone_lap_that_cuts_the_course_loses_to_an_honest_one_whichever_comes_first():
    made = outing(seed=1)
    damage.cut(made)
    time, spans = made.channels["time"], np.array([made.crossings[:-1], made.crossings[1:]]).T
    short, honest = (
        as_json(
            {n: v[(time > first - 0.05) & (time < last + 0.05)] for n, v in made.channels.items()},
            "speed",
            *GPS,
        )
        for first, last in spans[[made.spoiled, made.spoiled - 1]]
    )
    for first, second in ((short, honest), (honest, short)):
        held = read(first)
        layout = survey(held, read(second), previous=held.layout)
        assert (reasons(read(short, layout)), reasons(read(honest, layout))) == (["Off course"], [None])


@pytest.mark.parametrize("names", [("speed", *GPS), ("speed",)])
def test_swapped_accelerometer_axes_are_left_out(names):
    channels = drive(TRACK, [FAST])
    forward = np.gradient(channels["speed"], channels["time"])
    swapped = channels | {"lateral_accel": forward, "longitudinal_accel": channels["lateral_accel"]}
    names = (*names, "lateral_accel", "longitudinal_accel")
    assert cut(channels | {"longitudinal_accel": forward}, names).notes == []
    assert counted(cut(swapped, names))[0].metrics == counted(cut(channels, names[:-2]))[0].metrics


def test_a_leaning_motorcycle_gets_its_cornering_from_its_path():
    channels = drive(TRACK, [FAST])
    reading = cut(
        channels | {"lateral_accel": channels["lateral_accel"] / 9}, ("speed", "lateral_accel", *GPS)
    )
    assert counted(reading)[0].metrics["cornering_g"] == pytest.approx(12 / 9.81, rel=0.15)
    assert "leans with a motorcycle" in reading.notes[0]


def test_steering_that_is_logged_slowly_beside_a_fast_speed_shows_no_roughness():
    channels = drive(TRACK, [FAST], rate=20)
    channels["steering"][np.arange(len(channels["time"])) % 4 > 0] = np.nan
    reading = cut(channels, ("speed", "steering"))
    assert "steering_roughness" not in counted(reading)[0].metrics
    assert "logged too slowly" in reading.notes[0]


@pytest.mark.parametrize("names", LOGGERS[2:])
def test_a_sound_outing_needs_no_repair(names):
    made, reading = damaged(damage.sound, names)
    assert lap_times(reading) == pytest.approx(made.lap_times, abs=0.001 if "lap_timer" in names else 0.1)
    assert reading.notes == ["Speed was derived from position."] * ("speed" not in names)


@pytest.mark.parametrize("harm", [damage.late_clock, damage.one_late_mark])
@pytest.mark.parametrize(
    ("others", "cause"),
    [
        (GPS, "Laps were cut by the position"),
        ((), "Laps were cut by the speed trace"),
        (("distance",), "its lap distance cut the laps"),
    ],
)
def test_a_late_lap_clock_is_overruled_by_whatever_else_the_file_has(harm, others, cause):
    made, reading = damaged(harm, ("speed", "lap_timer", *others))
    assert lap_times(reading) == pytest.approx(made.lap_times, abs=0.06)
    assert [cause in note for note in reading.notes] == [True]


def test_a_sound_clock_is_not_overruled_by_corners_that_are_taken_early_and_late():
    laps = [np.roll(FAST, cells) for cells in (0, 0, 25, 25, -25, -25)]
    channels = drive(TRACK, laps, start=1500, stop=1500)
    crossings = channels["time"][np.flatnonzero(np.diff(channels["lap"])) + 1]
    reading = cut(channels, ("speed",), beacons=crossings.tolist())
    assert (lap_times(reading), reading.notes) == (pytest.approx(np.diff(crossings), abs=1e-6), [])


def test_a_signal_that_lacks_a_mark_still_overrules_a_late_clock():
    made = outing(seed=1)
    damage.late_clock(made)
    made.channels["distance"][made.channels["time"] < made.crossings[0] + 5] = np.nan
    reading = cut(made.channels, ("speed", "lap_timer", "distance"))
    assert lap_times(reading)[-4:] == pytest.approx(made.lap_times[1:], abs=0.01)
    assert "its lap distance cut the laps" in reading.notes[0]


def test_a_lap_timer_that_resets_late_to_the_right_time_is_believed():
    made = outing(seed=1)
    time, timer = made.channels["time"], made.channels["lap_timer"]
    for crossing, before in zip(made.crossings[1:], made.crossings, strict=False):
        late = (time > crossing) & (time < crossing + 1.5)
        timer[late] = time[late] - before
    reading = read(as_csv(made.channels, "speed", "lap_timer"))
    assert (lap_times(reading), reading.notes) == (pytest.approx(made.lap_times, abs=1e-6), [])


def test_a_clock_that_counts_down_or_shows_the_last_lap_marks_nothing():
    made = outing(seed=1)
    time = made.channels["time"]
    for timer in (
        90 - made.channels["lap_timer"],
        np.r_[0, 0, made.lap_times][np.searchsorted(made.crossings, time)],
    ):
        reading = cut(made.channels | {"lap_timer": timer}, ("speed", "lap_timer"))
        assert reading.layout.guessed_line


@pytest.mark.parametrize(
    ("harm", "note"), [(damage.missed_mark, "missed 1"), (damage.extra_mark, "1 of its marks")]
)
def test_a_missed_or_extra_mark_is_repaired_and_noted(harm, note):
    made, reading = damaged(harm, ("speed", "lap_timer"))
    assert lap_times(reading) == pytest.approx(made.lap_times, abs=0.06)
    assert note in reading.notes[0]


def test_a_distance_that_restarts_above_zero_is_cut_where_it_restarts():
    made, reading = damaged(damage.distance_above_zero, ("speed", "distance"))
    assert (lap_times(reading), reading.notes) == (pytest.approx(made.lap_times, abs=0.1), [])


def test_a_lap_without_position_counts_if_both_its_ends_have_one():
    made, reading = damaged(damage.lap_without_position, ("speed", *GPS))
    assert lap_times(reading) == pytest.approx(made.lap_times, abs=0.04)
    assert ["has no position" in note for note in reading.notes] == [True]


@pytest.mark.parametrize("marks", [(), ("lap",)])
def test_without_position_at_the_line_only_the_files_own_marks_time_a_lap(marks):
    made = outing(seed=1)
    made.channels["latitude"][np.abs(made.channels["time"] - made.crossings[2]) < 15] = np.nan
    reading = cut(made.channels, ("speed", *GPS, *marks), line=made.track.line())
    assert reasons(reading) == [None, *[None if marks else "Unsure lap time"] * 2, None, None]


def test_one_lap_whose_two_signals_disagree_is_skipped():
    channels = drive(TRACK, [FAST] * 3, start=2900, stop=2900)
    crossings = channels["time"][np.flatnonzero(np.diff(channels["lap"]))]
    made = damage.Outing(TRACK, channels, crossings, None)
    made.mark(crossings + np.array([0, 1.2]))
    assert reasons(cut(channels, ("speed", "lap_timer", "distance"))) == ["Unsure lap time"]


def test_a_late_mark_that_nothing_else_checks_is_held_against_the_layout():
    layout = cut(drive(TRACK, [FAST] * 4), ("speed", "lateral_accel", "lap")).layout
    channels, seconds = drive(TRACK, [FAST] * 3, start=2900, stop=2900), TRACK.lap_time(FAST)
    start = channels["time"][np.flatnonzero(np.diff(channels["lap"]))[0]]
    for late, expected in ((0, None), (1.2, "Unsure lap time")):
        reading = cut(channels, ("speed", "lateral_accel"), layout, beacons=[start, start + seconds + late])
        assert reasons(reading) == [expected]


@pytest.mark.parametrize("rate", [1, 5, 10])
@pytest.mark.parametrize("shown_by", ["position", "header", "beacon"])
def test_an_export_that_stops_a_sample_short_gets_its_whole_time(rate, shown_by):
    seconds = TRACK.lap_time(FAST)
    channels = {name: values[:-1] for name, values in drive(TRACK, [FAST], rate).items()}
    stated = {"header": {"best_lap_time": seconds}, "beacon": {"beacons": [seconds]}}.get(shown_by, {})
    reading = cut(channels, ("speed", *GPS * (shown_by == "position")), **stated)
    assert lap_times(reading) == pytest.approx([seconds], abs=0.03)


@pytest.mark.parametrize("known", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_the_good_laps_count_of_a_speed_only_outing_with_an_out_lap_and_a_stop(seed, known):
    made = outing(seed, pits=True)
    layout = cut(drive(made.track, [made.track.speeds()]), ("speed",)).layout if known else None
    reading = cut(made.channels, ("speed",), layout)
    assert len(counted(reading)) >= 3
    assert lap_times(reading) == pytest.approx([np.median(made.lap_times)] * len(counted(reading)), rel=0.015)
    assert "Pit stop or spin" in reasons(reading)
    assert "found by how its speed repeats" in reading.notes[0]


def test_one_lap_with_stubs_and_only_speed_is_found_on_a_known_circuit():
    layout = read(as_json(drive(TRACK, [FAST]), "speed")).layout
    reading = read(as_json(drive(TRACK, [FAST * 0.98] * 3, start=2700, stop=2200), "speed"), layout)
    assert lap_times(reading) == pytest.approx([TRACK.lap_time(FAST * 0.98)], abs=0.1)


def test_what_cleaning_drops_is_noted():
    channels = drive(TRACK, [FAST])
    channels["speed"][300], channels["x"][400] = 0, 9e4
    assert cut(channels, ("speed", "x", "y")).notes == [
        "Dropped 1 of the positions as spikes.",
        "Dropped 1 of the values of speed as spikes.",
    ]


def test_position_that_disagrees_with_speed_is_set_aside_and_noted():
    channels = drive(TRACK, [FAST])
    reading = cut(channels | {name: np.roll(channels[name], 60) for name in "xy"}, ("speed", "x", "y"))
    assert (reading.layout.outline, len(counted(reading))) == (None, 1)
    assert "Position often disagrees with speed" in reading.notes[-1]


def test_split_times_do_not_make_a_circuit_a_run():
    made = outing(seed=1)
    splits = np.sort(np.r_[made.crossings, made.crossings[:-1] + 20, made.crossings[:-1] + 45])
    reading = cut(made.channels, ("speed", *GPS), line=made.track.line(), beacons=splits.tolist())
    assert lap_times(reading) == pytest.approx(made.lap_times, abs=0.04)
