"""Keypoints from video give the right value, or none and the true reason."""

import csv
from functools import partial

import numpy as np
import pytest

from sports import InputError
from sports.formats.markers.cleaning import frame_timing
from tests.sports.baseball import damage
from tests.sports.captures import (
    RATE,
    as_deeplabcut,
    as_json,
    as_long_mediapipe,
    as_marker_table,
    as_mediapipe,
    read,
    read_capture,
    simulated_markers,
    swings,
)

PEAKS = ("hand_speed", "pelvis_peak_speed", "torso_peak_speed")
BASEBALL_PEAKS = [[5.4, 507, 632], [5.1, 465, 571]]
TENNIS_PEAKS = [[5.8, 194, 459], [5.7, 219, 485], [5.5, 168, 383]]
HITS = [
    {name: path for name, path in simulated_markers(seed).items() if name != "BatTip"} for seed in range(3)
]
TRUE = [swings(markers)[0].metrics for markers in HITS]


def peaks(trials):
    return np.array([[trial.metrics[name] for name in PEAKS] for trial in trials if not trial.skipped])


@pytest.mark.parametrize(
    ("file", "rate", "true", "said"),
    [
        ("deeplabcut-3d.csv", 60, BASEBALL_PEAKS, ""),
        ("repeated-frames-50-in-60.csv", None, TENNIS_PEAKS, "taken at 50 frames a second"),
        ("dropped-frames-swing.trc", None, BASEBALL_PEAKS, "frames are uneven"),
        ("dropped-frames-tennis.trc", None, TENNIS_PEAKS, "frames are uneven"),
        ("slow-motion-half.trc", 120, BASEBALL_PEAKS, "were read as 120"),
    ],
)
def test_a_reported_video_gives_its_true_speeds(real_data, file, rate, true, said):
    reading = read((real_data / "reported" / file).read_bytes(), rate=rate)
    np.testing.assert_allclose(peaks(reading.trials), true, rtol=0.02)
    assert {trial.tags["side"] for trial in reading.trials} == {"right"}
    assert said in " ".join(reading.notes)


@pytest.mark.parametrize(
    ("file", "rate", "true", "said"),
    [
        ("mediapipe-frames.csv", 60, BASEBALL_PEAKS, "centred on the hips"),
        ("depth-doubled.csv", None, TENNIS_PEAKS, "wrong scale by a factor of 2.0"),
    ],
)
def test_a_reported_pose_that_is_centred_on_the_hips_gives_its_true_turning(
    real_data, file, rate, true, said
):
    reading = read((real_data / "reported" / file).read_bytes(), rate=rate)
    np.testing.assert_allclose(peaks(reading.trials)[:, 1:], np.array(true)[:, 1:], rtol=0.03)
    assert "hand speed leaves out the body's own travel" in " ".join(reading.notes)
    assert said in " ".join(reading.notes)


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("one-camera-face-on.trc", "two-dimensional"),
        ("one-camera-oblique.trc", "two-dimensional"),
        ("one-camera-z-zero.trc", "two-dimensional"),
        ("repeated-frames-25-in-30.trc", "has 25 frames a second.*repeat"),
        ("pose2sim-balancing.trc", "No swing was found"),
        ("mediapipe-frames.csv", "No time column.*rate=HZ"),
        ("deeplabcut-3d.csv", "No time column.*rate=HZ"),
    ],
)
def test_a_reported_video_is_refused_with_its_true_cause(real_data, file, cause):
    with pytest.raises(InputError, match=cause):
        read((real_data / "reported" / file).read_bytes())


def test_slow_motion_is_noted_with_its_remedy(real_data):
    (note,) = read((real_data / "reported/slow-motion-half.trc").read_bytes()).notes
    assert "implausibly slow" in note
    assert "rate=HZ" in note


@pytest.mark.parametrize(
    ("harm", "said"),
    [
        (damage.repeat_frames, "repeat the one before"),
        (damage.hold_frames, "repeat the one before"),
        (damage.drop_frames, "frames are uneven"),
        (damage.scale_depth, "wrong scale"),
    ],
)
def test_a_fault_of_the_video_is_repaired_and_reported(harm, said):
    for seed in range(9):
        markers, rate = harm(HITS[seed % 3], RATE, np.random.default_rng(seed))
        reading = read(as_json(markers, rate=rate))
        (trial,) = reading.trials
        assert (trial.skipped, damage.wrong(trial.metrics, TRUE[seed % 3])) == (None, []), seed
        assert said in " ".join(reading.notes)


@pytest.mark.parametrize("noise", [0.0005, 0.002, 0.005])
def test_repeats_that_a_pose_estimator_s_noise_hides_do_not_change_the_speeds(noise):
    ratios = []
    for seed in range(9):
        random = np.random.default_rng(seed)
        markers, rate = damage.repeat_frames(HITS[seed % 3], RATE, random)
        reading = read(as_json({name: random.normal(path, noise) for name, path in markers.items()}, rate))
        assert "repeats are regular" in " ".join(reading.notes), seed
        ratios.append(peaks(reading.trials)[0] / [TRUE[seed % 3][name] for name in PEAKS])
    np.testing.assert_allclose(ratios, 1, atol=0.05 + 20 * noise)
    np.testing.assert_allclose(np.mean(ratios, axis=0), 1, atol=0.06)


@pytest.fixture
def capture(real_data):
    return read_capture((real_data / "swings/baseball/two-swings.trc").read_bytes())


def converted(capture, camera, shown):
    """Return a capture in mm as a noisy converted video: its clock, its joints and each picture's moment."""
    random, time = np.random.default_rng(0), np.arange(0, 10, 1 / shown)
    moments = np.floor(time * camera + random.random()) / camera
    joints = {
        name: random.normal(np.column_stack([np.interp(moments, capture.time, axis) for axis in path.T]), 1)
        for name, path in capture.markers.items()
    }
    return time, joints, moments


@pytest.mark.parametrize(("shown", "cameras"), [(60, range(24, 60)), (30, range(24, 30))])
def test_a_noisy_conversion_from_any_whole_rate_gets_its_camera_s_clock(capture, shown, cameras):
    for camera in cameras:
        time, joints, moments = converted(capture, camera, shown)
        timing = frame_timing(time, joints)
        np.testing.assert_allclose(np.diff(timing.time), np.diff(moments[timing.frames]), rtol=0.01)


@pytest.mark.parametrize(("camera", "shown"), [(42.5, 60), (47.3, 60), (53.6, 60), (26.5, 30)])
def test_noisy_repeats_whose_cycle_is_not_found_give_no_speeds(capture, camera, shown):
    time, joints, _ = converted(capture, camera, shown)
    with pytest.raises(InputError, match="no regular cycle was found"):
        frame_timing(time, joints)
    assert "speeds cannot be trusted" in " ".join(frame_timing(time, joints, needs_speeds=False).notes)


def test_a_noisy_conversion_from_too_slow_a_camera_is_refused():
    markers = damage.filmed(HITS[0], RATE, np.floor(np.arange(60) * 0.8 + 1e-6) / 24)
    random = np.random.default_rng(0)
    with pytest.raises(InputError, match=r"has 2[45].* frames a second.*repeat"):
        swings({name: random.normal(path, 0.001) for name, path in markers.items()}, rate=30)


@pytest.mark.parametrize("height", [2, 4])
def test_image_landmarks_are_refused_for_world_landmarks(height):
    markers = {
        name: (path - [0, 0, 1])[:, [0, 2, 1]] * [1, -1, 1] / height + 0.5 for name, path in HITS[0].items()
    }
    with pytest.raises(InputError, match="Send its world landmarks"):
        swings(markers, unit=None)


@pytest.mark.parametrize("noise", [0, 0.003, 0.01])
def test_a_flat_pose_is_refused_whatever_its_angle_and_noise(noise):
    for seed in range(6):
        random = np.random.default_rng(seed)
        markers, _ = damage.flatten(HITS[seed % 3], RATE, random)
        with pytest.raises(InputError, match="two-dimensional"):
            swings({name: path + random.normal(0, noise, path.shape) for name, path in markers.items()})


def test_keypoints_with_only_x_and_y_are_refused_as_flat():
    with pytest.raises(InputError, match=r"two-dimensional.*only x and y"):
        swings({name: path[:, ::2] for name, path in HITS[0].items()})


def test_a_noisy_metric_is_near_the_truth_or_left_out_for_its_noise():
    errors, left_out = [], set()
    for seed in range(18):
        random, true = np.random.default_rng(seed), TRUE[seed % 3]
        markers, rate = damage.jitter(HITS[seed % 3], RATE, random, size := (0.004, 0.01, 0.025)[seed // 6])
        reading = read(as_json(markers, rate=rate))
        (trial,), notes = reading.trials, " ".join(reading.notes)
        assert (trial.skipped, "froze" in notes) == (None, False)
        reported = float(notes.partition("noise is about ")[2].split()[0])
        assert reported == pytest.approx(100 * size, rel=0.25)
        assert all(name in notes.partition("swamps")[2] for name in true.keys() - trial.metrics.keys())
        left_out |= true.keys() - trial.metrics.keys()
        errors += [
            abs(trial.metrics[n] - true[n]) / damage.TOLERANCE[n] for n in trial.metrics if n != "duration"
        ]
    assert np.median(errors) < 0.5
    assert np.max(errors) < 4
    assert {"pelvis_pause", "thigh_pause"} <= left_out
    assert "hand_speed" not in left_out


def test_a_centimetre_of_jitter_keeps_real_strokes_and_their_speeds(real_data):
    folder, clean, noisy = real_data / "swings/tennis", [], []
    for seed, row in enumerate(list(csv.DictReader((folder / "index.csv").read_text().splitlines()))[1::9]):
        markers = {n: p / 1000 for n, p in read_capture((folder / row["file"]).read_bytes()).markers.items()}
        shaken, rate = damage.jitter(markers, 100, np.random.default_rng(seed), 0.01)
        clean.append(peaks(swings(markers, rate=100)))
        noisy.append(peaks(swings(shaken, rate=rate)))
    clean, noisy = np.vstack(clean), np.vstack(noisy)
    assert len(noisy) == pytest.approx(len(clean), rel=0.1)
    np.testing.assert_allclose(noisy.mean(axis=0), clean.mean(axis=0), rtol=0.12)


@pytest.mark.parametrize(
    "write",
    [
        as_mediapipe,
        partial(as_mediapipe, column="{part}{number}", first=1, last="v"),
        partial(as_mediapipe, column="{part}_{number}"),
        as_long_mediapipe,
        as_deeplabcut,
        partial(as_deeplabcut, individual="individual1"),
        lambda markers: b"\n".join(row.partition(b",")[2] for row in as_marker_table(markers).splitlines()),
    ],
    ids=["landmark_0_x", "x1", "x_0", "long", "deeplabcut", "multi-animal", "no frame numbers"],
)
def test_a_pose_estimators_table_gives_the_same_swing_at_its_stated_rate(write):
    markers = {name: path.copy() for name, path in HITS[0].items()}
    markers["LWrist"][70:73] = np.nan
    for path in markers.values():
        path[60:62] = np.nan
    reading = read(write(markers), rate=RATE)
    assert reading.trials[0].metrics == pytest.approx(swings(markers)[0].metrics, rel=0.002)
    assert "Short gaps were bridged" in " ".join(reading.notes)
