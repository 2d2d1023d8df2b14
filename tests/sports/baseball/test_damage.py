"""A damaged swing gives the right value, or none and a reason."""

import re

import numpy as np
import pytest

from tests.sports.baseball import damage
from tests.sports.baseball.test_sensors import SPEEDS, TIME, as_trial
from tests.sports.captures import RATE, as_json, read, read_capture, simulated_markers, swings

HITS = [simulated_markers(seed) for seed in range(3)]
TRUE = [swings(markers)[0].metrics for markers in HITS]
PEAK = 78


def assert_right_or_explained(reading, true):
    (trial,) = reading.trials
    if trial.skipped:
        assert "gap" in trial.skipped
        return
    assert damage.wrong(trial.metrics, true) == []
    assert all(name in " ".join(reading.notes) for name in true.keys() - trial.metrics.keys())


@pytest.mark.parametrize("harm", damage.DAMAGES)
def test_a_damaged_swing_is_right_or_explained(harm):
    for seed in range(24):
        random = np.random.default_rng(seed)
        length = random.integers(2, 37)
        start = random.integers(PEAK - 43, PEAK + 27) - length // 2
        markers = damage.damaged(HITS[seed % 3], harm, slice(start, start + length), random)
        assert_right_or_explained(read(as_json(markers)), TRUE[seed % 3])


@pytest.mark.parametrize("frames", [slice(PEAK - 3, PEAK + 3), slice(20, None), slice(None)])
def test_swapped_legs_are_put_back_however_long_they_stay_swapped(frames):
    other = {"LHip": "RHip", "RHip": "LHip", "LKnee": "RKnee", "RKnee": "LKnee"}
    markers = {name: path.copy() for name, path in HITS[0].items()}
    for name in other:
        markers[name][frames] = HITS[0][other[name]][frames]
    reading = read(as_json(markers))
    assert reading.trials[0].metrics == pytest.approx(TRUE[0])
    assert "swapped, and have been put back, in the hips, the knees" in reading.notes[0]


def test_a_swap_that_was_smoothed_is_a_gap():
    share = np.interp(np.arange(138), [PEAK - 20, PEAK - 8, PEAK + 4, PEAK + 16], [0, 1, 1, 0])[:, None]
    left, right = HITS[0]["LHip"], HITS[0]["RHip"]
    reading = read(
        as_json(HITS[0] | {"LHip": left + share * (right - left), "RHip": right + share * (left - right)})
    )
    assert_right_or_explained(reading, TRUE[0])
    assert "body's own size" in " ".join(reading.notes)


def test_a_marker_that_drifts_off_its_bone_is_a_gap():
    drift = np.interp(np.arange(138), [PEAK - 30, PEAK, PEAK + 30], [0, 0.5, 0])[:, None]
    (trial,) = swings(HITS[0] | {"LKnee": HITS[0]["LKnee"] + drift * [0, 0, -1]})
    assert TRUE[0].keys() - trial.metrics.keys() == {"thigh_pause"}


def test_a_swing_inside_a_gap_is_listed_beside_those_that_count():
    lost = {name: path.copy() for name, path in HITS[1].items()}
    lost["RShoulder"][PEAK - 40 : PEAK + 40] = np.nan
    pause = np.full((2 * RATE, 3), np.nan)
    seen, hidden = swings({name: np.vstack([path, pause, lost[name]]) for name, path in HITS[0].items()})
    assert seen.skipped is None
    assert "seems to be a swing, in right_shoulder" in hidden.skipped
    assert hidden.offset - seen.offset == pytest.approx(2 + 138 / RATE, abs=0.15)


def test_a_sound_swing_has_no_notes():
    assert read(as_json(HITS[0])).notes == []


@pytest.mark.parametrize("fault", ["stuck", "zero", "clipped", "frozen angle"])
def test_a_sensor_that_stops_measuring_is_not_scored(fault):
    speed, during = SPEEDS["pelvis_speed"], (TIME > 0.97) & (TIME < 1.25)
    angle = np.cumsum(speed) / 200
    channel = {
        "stuck": {"pelvis_speed": np.where(during, speed[during][0], speed)},
        "zero": {"pelvis_speed": np.where(during, 0, speed)},
        "clipped": {"pelvis_speed": np.minimum(speed, 300)},
        "frozen angle": {"pelvis_angle": np.where(during, angle[during][0], angle)},
    }[fault]
    others = {name: values for name, values in SPEEDS.items() if name != "pelvis_speed"}
    reading = read(as_trial(others | channel))
    assert re.search("too long a gap.*in pelvis_speed", reading.trials[0].skipped)
    assert "froze" in reading.notes[0]


@pytest.mark.parametrize(
    ("file", "counted", "said"), [("left-right-swap.trc", 2, "swapped"), ("pelvis-frozen.trc", 1, "froze")]
)
def test_damage_to_a_real_swing_changes_no_value(real_data, file, counted, said):
    sound = read((real_data / "swings/baseball/two-swings.trc").read_bytes()).trials
    reading = read((real_data / "misread" / file).read_bytes())
    assert [trial.skipped is None for trial in reading.trials] == [counted == 2, True]
    for trial, true in zip(reading.trials[-counted:], sound[-counted:], strict=True):
        assert trial.metrics == pytest.approx(true.metrics, rel=0.01)
    assert said in reading.notes[0]


@pytest.fixture
def real_swings(real_data):
    capture = read_capture((real_data / "swings/baseball/two-swings.trc").read_bytes())
    return {name: path / 1000 for name, path in capture.markers.items()}


def test_the_recoil_of_a_swing_that_a_gap_hides_is_no_swing(real_swings):
    for path in real_swings.values():
        path[950:1090] = np.nan
    first, recoil = swings(real_swings)
    assert first.skipped is None
    assert "recoil" in recoil.skipped


@pytest.mark.parametrize("start", [335, 345, 355])
def test_a_heading_that_freezes_under_jitter_and_snaps_back_changes_no_value(real_swings, start):
    sound, held = swings(real_swings), slice(start, start + 36)
    left, right = real_swings["LHip"], real_swings["RHip"]
    middle, half = (left + right)[held] / 2, (left - right)[start] / 2
    jitter = np.random.default_rng(0).normal(0, 0.001, (2, 36, 3))
    left[held], right[held] = middle + half + jitter[0], middle - half + jitter[1]
    first, second = swings(real_swings)
    assert second.metrics == pytest.approx(sound[1].metrics, rel=0.01)
    assert first.skipped or first.metrics == pytest.approx(sound[0].metrics, rel=0.03)


def test_every_real_serve_is_counted_or_skipped(real_data):
    trials = read((real_data / "misread/serve-gaps.c3d").read_bytes()).trials
    assert [trial.offset + 0.5 for trial in trials] == pytest.approx([4.0, 7.6, 11.2, 14.9, 18.6], abs=0.3)
    assert [trial.skipped is None for trial in trials] == [True, False, False, False, False]
