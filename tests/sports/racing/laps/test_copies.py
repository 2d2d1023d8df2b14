from dataclasses import astuple
from itertools import combinations

import numpy as np
import pytest
from scipy.ndimage import median_filter, uniform_filter1d
from scipy.signal import lfilter

from sports.layout import ContextSettings
from sports.racing.reading import read_recording
from sports.racing.spec import RACING
from sports.racing.sport import Racing, read_laps
from sports.signals import Series
from sports.trial import ReadOptions
from tests.sports.racing.laps.synthetic import FAST, GPS, TRACK, as_csv, as_json, counted, drive, read

FULL = ("speed", "distance", "steering", "lateral_accel", *GPS)
LAYOUT = read(as_json(drive(TRACK, [FAST * 1.02]), *FULL)).layout
same = Racing().same


def lap(channels, *names):
    return counted(read(as_csv(channels, *names), LAYOUT))[0]


@pytest.mark.parametrize("names", [FULL, ("speed", "lap"), ("speed", "distance"), ("speed", *GPS), GPS])
@pytest.mark.parametrize("every", [1, 3])
def test_an_export_with_fewer_channels_rows_and_digits_is_the_same_lap(names, every):
    channels = drive(TRACK, [FAST] * 3, rate=60, start=2500, stop=2500, wide=2)
    export = {name: values[::every] for name, values in channels.items()}
    export["speed"] = np.round(export["speed"] * 3.6, 1) / 3.6
    original, copy = lap(channels, *FULL), lap(export, *names)
    assert same(original.aligned, copy.aligned)
    assert same(copy.aligned, original.aligned)
    assert copy.signature == pytest.approx(original.signature, rel=0.005)


@pytest.mark.parametrize("names", [FULL, ("speed",), GPS])
def test_laps_of_a_noise_free_driver_a_hundredth_apart_are_different_laps(names):
    ripple = np.sin(np.linspace(0, 6 * np.pi, len(FAST)))
    speeds = [FAST, FAST * 1.0002, FAST * (1 + 0.0005 * ripple), FAST * 0.999]
    laps = [lap(drive(TRACK, [one]), *names).aligned for one in speeds]
    assert not any(same(*pair) for pair in combinations(laps, 2))


def test_laps_that_differ_only_in_steering_are_different_laps():
    channels = drive(TRACK, [FAST])
    changed = channels | {"steering": channels["steering"] + 3 * np.sin(channels["time"] / 4)}
    assert not same(*(lap(one, "speed", "steering").aligned for one in (channels, changed)))


@pytest.mark.parametrize("name", ["laps/formats/garage61-a.csv", "laps/gr-cup/car007-cota-2.csv"])
@pytest.mark.parametrize(
    "smooth",
    [
        lambda values, rate: uniform_filter1d(values, int(rate)),
        lambda values, rate: median_filter(values, int(rate / 2) | 1),
        lambda values, rate: lfilter([1], [1 + rate / 4, -rate / 4], values - values[0]) + values[0],
    ],
    ids=["moving average", "median", "delaying"],
)
def test_a_filtered_export_is_the_same_lap(real_data, name, smooth):
    recording = read_recording((real_data / name).read_bytes(), RACING, ReadOptions())
    original = read_laps(recording, RACING, ContextSettings(), None)
    for channel in recording.channels.keys() & set(RACING.modelled_channels):
        time, values = astuple(recording.channels[channel])
        recording.channels[channel] = Series(time, smooth(values, len(time) / time[-1]))
    (copy,) = read_laps(recording, RACING, ContextSettings(), original.layout).trials
    assert same(original.trials[0].aligned, copy.aligned)
