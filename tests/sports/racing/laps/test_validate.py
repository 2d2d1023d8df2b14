import numpy as np
import pytest

from sports import InputError
from tests.sports.racing.laps.synthetic import (
    FAST,
    GPS,
    NOVICE,
    TRACK,
    as_csv,
    as_json,
    counted,
    drive,
    lap_times,
    read,
    reasons,
    slowed,
    without,
)

SAFETY_CAR = "Safety-car, warm-up or cool-down lap"
QUEUE = np.minimum(FAST * 0.9, 22 + 3 * np.sin(np.arange(len(FAST)) / 60))
KINDS = pytest.mark.parametrize("names", [("speed", "lap"), GPS])


def outing(laps):
    return drive(TRACK, [laps[0], *laps, laps[-1]], start=2500, stop=2500)


def judged(laps, names):
    return reasons(read(as_csv(outing(laps), *names), start_line=TRACK.line()))


@KINDS
@pytest.mark.parametrize("slow", [QUEUE, FAST / 1.4], ids=["in a queue", "slow throughout"])
def test_half_an_outing_behind_the_safety_car_is_left_out(names, slow):
    laps = [slow, FAST, slow, slow, FAST * 0.99, FAST, slow]
    assert judged(laps, names) == [SAFETY_CAR if lap is slow else None for lap in laps]


@KINDS
def test_the_layout_comes_from_a_racing_lap_when_most_are_slow(names):
    layout = read(as_csv(outing([QUEUE, QUEUE, FAST, QUEUE]), *names), start_line=TRACK.line()).layout
    assert np.mean(layout.reference["speed"]) == pytest.approx(FAST.mean(), rel=0.02)


@KINDS
@pytest.mark.parametrize("shares", [[0, 0.1, 0.2, 0.15, 0.35, 0.5, 0.6], [0, 0, 0, 0.6, 0.6], [0, 0.6]])
def test_a_novice_who_improves_by_a_fifth_keeps_every_lap(names, shares):
    laps = [NOVICE + share * (FAST - NOVICE) for share in shares]
    assert TRACK.lap_time(laps[-1]) < 0.8 * TRACK.lap_time(laps[0])
    assert judged(laps, names) == [None] * len(laps)


@KINDS
def test_an_erratic_novice_keeps_every_lap(names):
    assert judged([NOVICE * pace for pace in (1, 0.9, 1.02, 0.93, 0.89, 1)], names) == [None] * 6


@KINDS
def test_a_drive_through_the_pit_lane_costs_its_in_lap_and_out_lap(names):
    laps = [FAST, slowed(FAST, 2800, 3000, 14), slowed(FAST, 0, 200, 14), FAST]
    assert judged(laps, names) == [None, "In-lap", "Out-lap", None]


@KINDS
def test_spins_are_told_with_and_without_a_stop(names):
    laps = [FAST, slowed(FAST, 1200, 1203, 0.5), FAST, slowed(FAST, 1200, 1220, 5), FAST]
    assert judged(laps, names) == [None, "Pit stop or spin", None, "Spin or off", None]


def test_a_skipped_lap_is_aligned_so_that_it_can_be_restored():
    slow = read(as_csv(outing([FAST, QUEUE, FAST]), "speed", "lap")).trials[2]
    assert "slower than the driver's own" in slow.skipped
    assert slow.aligned["time"][-1] == pytest.approx(TRACK.lap_time(QUEUE), abs=0.2)


@pytest.mark.parametrize("names", [("speed", "distance"), ("speed", "x", "y")])
def test_a_gap_of_three_seconds_is_masked_and_a_longer_one_skips_the_lap(names):
    lap = drive(TRACK, [FAST])
    layout = read(as_json(lap, *names)).layout
    (masked,) = counted(read(as_json(without(lap, 30, 32.9), *names), layout))
    hole = np.isnan(masked.aligned["speed"])
    assert hole.sum() * 10 == pytest.approx(3 * np.interp(31.5, lap["time"], lap["speed"]), abs=25)
    assert np.array_equal(hole, np.isnan(masked.aligned["time"]))
    assert reasons(read(as_json(without(lap, 30, 34), *names), layout)) == ["Long gap"]


def test_a_gap_in_steering_alone_costs_only_that_stretch_of_steering():
    lap = drive(TRACK, [FAST])
    lap["steering"][200:400] = np.nan
    (trial,) = counted(read(as_json(lap, "speed", "steering")))
    assert 0.15 < np.isnan(trial.aligned["steering"]).mean() < 0.4
    assert np.isfinite(trial.aligned["speed"]).all()


def test_a_slow_lap_of_a_flat_out_oval_is_no_safety_car_lap():
    layout = read(as_json(drive(TRACK, [FAST * 0 + 60]), "speed")).layout
    assert reasons(read(as_json(drive(TRACK, [FAST * 0 + 40]), "speed"), layout)) == [None]


@pytest.mark.parametrize("line", range(0, 3000, 500))
def test_a_safety_car_period_is_left_out_wherever_the_line_falls(line):
    metres = np.arange(7 * len(FAST)) * 1.5
    outside = np.maximum(np.maximum(7100 - metres, metres - 9700), 0)
    laps = np.split(np.minimum(np.tile(FAST, 7), np.sqrt(np.tile(FAST * 0.74, 7) ** 2 + 16 * outside)), 7)
    reading = read(
        as_csv(drive(TRACK, laps[:6], start=2000, stop=100), "speed", *GPS), start_line=TRACK.line(line)
    )
    assert set(reasons(reading)) == {None, SAFETY_CAR}
    assert max(lap_times(reading)) < 1.025 * TRACK.lap_time(FAST)


def test_a_lap_far_off_a_settled_pace_is_left_out_and_a_new_pace_is_kept():
    laps = [FAST * pace for pace in (1, 0.99, 0.91, 1, 0.995, 1, *[0.9] * 5)]
    assert judged(laps, ("speed", "lap")) == [None, None, SAFETY_CAR, *[None] * 8]


def test_laps_in_rain_count_where_the_file_states_it_and_are_held_against_each_other():
    wet = FAST / 1.25
    channels = outing([FAST] * 5 + [wet, wet * 0.99, wet / 1.4, wet])
    header, *rows = as_csv(channels, "speed", "lap").decode().splitlines()
    surfaces = np.where(channels["lap"] - channels["lap"][0] > 5, "wet", "dry")
    stated = [f"{header},surface", *map(",".join, zip(rows, surfaces, strict=True))]
    reading = read("\n".join(stated).encode())
    assert reasons(reading) == [None] * 7 + [SAFETY_CAR, None]
    assert [lap.conditions["surface"] for lap in counted(reading)] == ["dry"] * 5 + ["wet"] * 3


@pytest.mark.parametrize(
    ("wet", "count"),
    [(FAST * (0.65 + 0.2 * FAST / FAST.max()), 1), (TRACK.speeds(grip=7, braking=6.5), 3), (FAST / 1.25, 4)],
    ids=["slow in the corners", "less grip", "slow throughout"],
)
def test_laps_in_undeclared_rain_count_and_a_safety_car_after_them_does_not(wet, count):
    assert TRACK.lap_time(wet) > 1.2 * TRACK.lap_time(FAST)
    reading = read(as_csv(outing([FAST] * 4 + [wet] * count + [slowed(wet, 300, 2700, 18)]), "speed", "lap"))
    assert reasons(reading) == [None] * (4 + count) + [SAFETY_CAR]
    assert "as in rain" in reading.notes[0]


def test_a_lone_lap_in_a_queue_is_told_from_a_slow_driver_s_by_its_shape():
    layout = read(as_csv(drive(TRACK, [FAST]), "speed", *GPS)).layout
    queue, novice = (read(as_csv(drive(TRACK, [lap]), "speed", *GPS), layout) for lap in (QUEUE, NOVICE))
    assert "does not follow the corners" in queue.trials[0].skipped
    assert len(counted(novice)) == 1


def test_a_stated_lap_time_stands_unless_the_lap_s_own_clock_rules_it_out():
    channels, seconds = drive(TRACK, [FAST]), TRACK.lap_time(FAST)
    assert lap_times(read(as_json(channels, "speed", metrics={"duration": seconds + 0.2}))) == [seconds + 0.2]
    with pytest.raises(InputError, match="Give it in seconds"):
        read(as_json(channels, "speed", metrics={"duration": 1000 * seconds}))


def test_a_long_safety_car_period_is_left_out_to_its_end():
    slow = 0.9 * FAST**0.7 * FAST.min() ** 0.3  # it follows the corners, and loses most on the straights
    assert judged([FAST, FAST * 0.99, *[slow] * 7], ("speed", "lap")) == [None, None, *[SAFETY_CAR] * 7]


def test_the_lap_timer_shows_rows_that_a_lone_lap_without_position_has_lost():
    whole = drive(TRACK, [FAST])
    lap = without(whole, 30, 31.5)
    lap |= {"lap_timer": lap["time"], "time": 0.1 * np.arange(len(lap["time"]))}
    assert reasons(read(as_csv(lap, "speed", "lap_timer"), read(as_json(whole, "speed")).layout)) == ["Jump"]


def test_fixes_from_another_continent_do_not_change_a_lap_s_time():
    channels = outing([FAST])
    channels["latitude"][400:405] -= 45
    assert lap_times(read(as_csv(channels, *GPS))) == pytest.approx([TRACK.lap_time(FAST)], abs=0.05)
