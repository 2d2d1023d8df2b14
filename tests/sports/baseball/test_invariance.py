"""How a swing was recorded must not change what is measured."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import make_interp_spline
from scipy.spatial.transform import Rotation

from sports.baseball.sport import Baseball
from tests.sports.captures import RATE, read_capture, simulated_markers, swings

METRES = {"m": 1, "cm": 0.01, "mm": 0.001, "in": 0.0254}


@pytest.fixture(scope="module", params=["simulated", "real"])
def recording(request):
    markers = simulated_markers()
    if request.param == "real":
        file = request.getfixturevalue("real_data") / "swings/baseball/two-swings.trc"
        markers = {name: path / 1000 for name, path in read_capture(file.read_bytes()).markers.items()}
    return markers, swings(markers)


def assert_alike(found, expected, tolerance):
    for trial, original in zip(found, expected, strict=True):
        assert trial.metrics == pytest.approx(original.metrics, rel=tolerance)
        assert trial.signature == pytest.approx(original.signature, rel=0.005)


@settings(max_examples=10)
@given(
    turn=st.tuples(*[st.floats(-180, 180)] * 3),
    origin=st.tuples(*[st.floats(-20, 20)] * 3),
    unit=st.sampled_from(list(METRES)),
    start=st.floats(-100, 2e9),
)
def test_axes_units_and_clock_change_nothing(recording, turn, origin, unit, start):
    markers, expected = recording
    rotation = Rotation.from_euler("xyz", turn, degrees=True)
    moved = {name: (rotation.apply(path) + origin) / METRES[unit] for name, path in markers.items()}
    time = start + np.arange(len(markers["LHip"])) / RATE
    found = swings(moved, unit=unit, time=time.tolist())
    assert_alike(found, expected, 0.01)
    assert {trial.tags["side"] for trial in found} == {"right"}


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize(("names", "side"), [({"L": "R", "R": "L"}, "left"), ({}, "right")])
def test_a_left_hander_and_left_handed_axes_measure_alike(recording, axis, names, side):
    markers, expected = recording
    mirror = np.where(np.arange(3) == axis, -1, 1)
    found = swings({names.get(name[0], name[0]) + name[1:]: path * mirror for name, path in markers.items()})
    assert_alike(found, expected, 0.01)
    assert {trial.tags["side"] for trial in found} == {side}


@settings(max_examples=10)
@given(rate=st.integers(60, 500), phase=st.floats(0, 0.01), degree=st.sampled_from([1, 3]))
def test_resampling_changes_little(recording, rate, phase, degree):
    markers, expected = recording
    time = np.arange(len(markers["LHip"])) / RATE
    frames = np.arange(phase, time[-1], 1 / rate)
    found = swings({n: make_interp_spline(time, p, degree)(frames) for n, p in markers.items()}, rate=rate)
    assert_alike(found, expected, 0.05)
    assert all(Baseball().same(a.aligned, b.aligned) for a, b in zip(found, expected, strict=True))
