import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sports import InputError
from tests.sports.racing.laps.synthetic import (
    FAST,
    GPS,
    TRACK,
    as_csv,
    as_json,
    circuit,
    counted,
    drive,
    lap_times,
    read,
    without,
)

PACES = [1.0, 0.97, 1.01, 0.98, 0.99, 1.0]
LAPS = [FAST * pace for pace in PACES]
TIMES = [TRACK.lap_time(lap) for lap in LAPS[1:-1]]
WITNESSES = [("speed", "distance"), ("speed", "lap"), ("distance",), GPS, ("speed", "x", "y", "lap")]


def outing(**changes):
    return drive(TRACK, LAPS, **{"start": 1700, "stop": 2100} | changes)


def layout_from(*names):
    return read(as_json(drive(TRACK, [FAST]), *names)).layout


@pytest.mark.parametrize("names", WITNESSES)
def test_an_outing_is_cut_by_whichever_witness_it_has(names):
    reading = read(as_csv(outing(), *names), start_line=TRACK.line())
    assert lap_times(reading) == pytest.approx(TIMES, abs=0.11)
    assert reading.trials[0].skipped.startswith("Out-lap")
    assert reading.trials[-1].skipped.startswith("In-lap")
    assert reading.layout.axis.values[-1] == pytest.approx(TRACK.length, rel=0.003)


@pytest.mark.parametrize(("rate", "noise", "error"), [(1, 1.5, 0.2), (5, 1.0, 0.08), (50, 0.2, 0.02)])
def test_gps_alone_gives_lap_times_and_a_usable_speed(rate, noise, error):
    channels, rng = outing(rate=rate), np.random.default_rng(0)
    for name in GPS:
        channels[name] += rng.normal(0, noise / 111_195, len(channels[name]))
    reading = read(as_csv(channels, *GPS), start_line=TRACK.line())
    assert lap_times(reading) == pytest.approx(TIMES, abs=error)
    truth = np.interp(np.linspace(0, 1, 301), np.arange(len(FAST)) / len(FAST), LAPS[2])
    assert np.std(counted(reading)[1].aligned["speed"] - truth) < 1.5 * noise + 0.2


def test_a_line_found_from_gps_is_kept_for_the_next_upload():
    first = read(as_csv(outing(), *GPS))
    second = read(as_csv(outing(start=400, stop=700), *GPS), first.layout)
    assert second.layout == first.layout
    assert first.layout.start_line is not None
    assert set(np.round(lap_times(first), 1)) <= set(np.round(lap_times(second), 1))


@pytest.mark.parametrize("names", [GPS, ("speed",), ("speed", "distance"), ("speed", "lap")])
def test_a_file_that_starts_and_ends_on_the_line_keeps_its_first_and_last_lap(names):
    reading = read(as_csv(drive(TRACK, LAPS), *names))
    assert lap_times(reading) == pytest.approx([TRACK.lap_time(lap) for lap in LAPS], abs=0.25)


@pytest.mark.parametrize("theirs", [("speed", "steering"), ("speed", *GPS)])
@pytest.mark.parametrize("ours", [("speed", "lap"), ("speed", "distance", *GPS), GPS, ("speed",)])
def test_a_file_whose_own_line_is_elsewhere_is_cut_at_the_contexts(theirs, ours):
    reading = read(as_csv(outing(line=800), *ours), layout_from(*theirs))
    assert lap_times(reading) == pytest.approx(TIMES, abs=0.25)
    crossing = TRACK.lap_time(LAPS[0][round(1700 / 1.5) :])
    assert counted(reading)[0].offset == pytest.approx(crossing, abs=0.3)


@pytest.mark.parametrize("names", [("speed",), ("speed", "x", "y")])
def test_a_single_lap_that_starts_elsewhere_is_turned_to_the_line(names):
    layout = layout_from(*names)
    (lap,) = read(as_json(drive(TRACK, [FAST, FAST], start=1100, stop=1900), *names), layout).trials
    assert lap.metrics["duration"] == pytest.approx(TRACK.lap_time(FAST), abs=0.01)
    assert lap.aligned["speed"] == pytest.approx(layout.reference["speed"], abs=0.6)
    assert np.diff(lap.aligned["time"]) == pytest.approx(10 / lap.aligned["speed"][1:], rel=0.15)


def test_a_stated_line_and_length_override_the_files():
    reading = read(as_csv(outing(), "speed", "lap", *GPS), start_line=TRACK.line(500), length=3050)
    assert reading.layout.axis.values[-1] == 3050
    assert reading.layout.start_line == TRACK.line(500)
    first = counted(reading)[0].samples
    assert first["latitude"][0] == pytest.approx(TRACK.line(500).latitude, abs=1e-4)
    assert len(counted(reading)) == 4


@pytest.mark.parametrize("fault", ["late", "missed", "flicker", "extra", "marker"])
def test_a_faulty_lap_counter_does_not_change_the_laps(fault):
    channels = outing()
    lap, change = channels["lap"], np.flatnonzero(np.diff(channels["lap"]))[2] + 1
    if fault == "late":
        lap[change : change + 25] -= 1
    elif fault == "missed":
        lap[change:] -= 1
    elif fault == "flicker":
        lap[change + 300 : change + 320] = 0
    elif fault == "extra":
        lap[change + 300 :] += 1
    else:
        lap[change - 200 : change + 30] = 32768
    assert lap_times(read(as_csv(channels, "speed", "lap"))) == pytest.approx(TIMES, abs=0.3)


def test_spikes_held_fixes_and_repeated_timestamps_do_not_change_the_laps():
    channels, rng = outing(rate=20), np.random.default_rng(1)
    spikes = rng.choice(len(channels["time"]) // 4, 25) * 4
    channels["latitude"][spikes] += rng.choice([-1, 1], 25) * 10 ** rng.uniform(-3.7, 0, 25)
    for name in GPS:
        channels[name] = channels[name][np.arange(len(channels[name])) // 4 * 4]
    channels["time"][103::200] = channels["time"][102::200][: len(channels["time"][103::200])]
    reading = read(as_csv(channels, *GPS), start_line=TRACK.line())
    assert lap_times(reading) == pytest.approx(TIMES, abs=0.03)
    assert max(np.nanmax(lap.aligned["speed"]) for lap in counted(reading)) < 1.04 * FAST.max()


def test_dropouts_of_speed_and_distance_are_no_stop_and_no_line():
    channels = outing()
    channels["speed"][150::333] = 0
    channels["speed"][250::777] = 6553.5
    channels["distance"][200::555] = 0
    assert lap_times(read(as_csv(channels, "speed", "distance"))) == pytest.approx(TIMES, abs=0.02)


def test_a_clock_that_jumps_by_hours_costs_only_that_lap():
    channels = outing()
    channels["time"][1500:] += 5e4
    assert len(counted(read(as_csv(channels, *GPS), start_line=TRACK.line()))) == 3


def test_a_gap_over_the_line_keeps_both_laps():
    crossing = TRACK.lap_time(LAPS[0][round(1700 / 1.5) :]) + TIMES[0]
    channels = without(outing(), crossing - 1, crossing + 1.5)
    for names in (GPS, ("speed", "distance")):
        assert lap_times(read(as_csv(channels, *names), layout_from("speed", *GPS))) == pytest.approx(
            TIMES, abs=0.15
        )


@pytest.mark.parametrize("names", [("speed",), ("speed", "distance"), ("speed", "x", "y"), GPS])
@pytest.mark.parametrize("missing", [1500, 150])
def test_part_of_a_lap_is_refused(names, missing):
    with pytest.raises(InputError, match=r"no whole lap.*Send a whole lap"):
        read(as_json(drive(TRACK, [FAST], stop=missing), *names), layout_from(*names))


def test_half_a_lap_does_not_become_a_new_contexts_layout():
    half = drive(TRACK, [FAST], stop=1500)
    with pytest.raises(InputError, match="no whole lap"):
        read(as_json(half, "speed", "x", "y"))
    with pytest.raises(InputError, match="length is set to 3000 m"):
        read(as_json(half, "speed"), length=3000)


def test_a_course_that_does_not_close_is_read_once_its_length_is_stated():
    layout = read(as_json(drive(TRACK, [FAST], stop=1000), "speed", *GPS), length=2000).layout
    reading = read(as_json(drive(TRACK, [FAST * 0.9], stop=1000), "speed", *GPS), layout)
    assert lap_times(reading) == pytest.approx([TRACK.lap_time(FAST[:1333] * 0.9)], abs=0.05)


def test_a_start_line_far_from_the_circuit_is_named():
    with pytest.raises(InputError, match="never comes within 60 m"):
        read(as_csv(outing(), *GPS), start_line={"latitude": 51, "longitude": 6})


def test_speed_in_the_wrong_unit_is_refused():
    channels = drive(TRACK, [FAST])
    channels["speed"] *= 2.237
    with pytest.raises(InputError, match=r"2\.2\d times what distance"):
        read(as_json(channels, "speed", "distance"))


@given(st.integers(0, 10_000), st.sampled_from([800, 3000, 6000]), st.sampled_from(WITNESSES))
def test_any_circuit_from_karts_up_gives_its_laps(seed, length, names):
    track = circuit(seed, length)
    laps = [track.speeds() * pace for pace in PACES[:5]]
    channels = drive(track, laps, rate=5, start=0.7 * length, stop=0.6 * length)
    reading = read(as_csv(channels, *names), start_line=track.line())
    assert lap_times(reading) == pytest.approx([track.lap_time(lap) for lap in laps[1:-1]], abs=0.25)


@given(st.integers(0, 10_000), st.sampled_from([*WITNESSES, ("speed",)]), st.booleans(), st.integers(2, 2500))
def test_a_mangled_outing_gives_laps_or_a_message(seed, names, known, rows):
    rng = np.random.default_rng(seed)
    channels = {name: values[:rows].copy() for name, values in outing().items()}
    for name in names:
        first, last = np.sort(rng.integers(0, rows, 2))
        noise = rng.normal(channels[name].mean(), channels[name].std() + 1e-9, last - first)
        channels[name][first:last] = [np.nan, 0, channels[name][first], noise][rng.integers(4)]
    try:
        reading = read(as_csv(channels, *names), layout_from("speed", *GPS) if known else None)
    except InputError:
        return
    for lap in counted(reading):
        assert np.isfinite(list(lap.metrics.values())).all()
        assert np.all(np.diff(lap.aligned["time"][np.isfinite(lap.aligned["time"])]) > 0)


def test_two_laps_with_only_speed_are_not_taken_for_one():
    reading = read(as_csv(drive(TRACK, LAPS[:2]), "speed"))
    assert lap_times(reading) == pytest.approx([TRACK.lap_time(lap) for lap in LAPS[:2]], abs=0.25)


def test_nulls_at_either_end_do_not_shorten_a_lap():
    channels = drive(TRACK, [FAST])
    channels["speed"][:5] = channels["speed"][-7:] = np.nan
    reading = read(as_json(channels, "speed"), layout_from("speed"))
    assert lap_times(reading) == pytest.approx([channels["time"][-1]])
