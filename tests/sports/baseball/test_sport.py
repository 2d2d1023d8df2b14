import csv
from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from sports import InputError
from sports.baseball.spec import BASEBALL
from sports.baseball.sport import LAYOUT, Baseball
from tests.sports.captures import RATE, as_json, read, read_capture, simulated_markers, swings

MARKERS = simulated_markers()
(SWING,) = swings(MARKERS)
PEAK = 78


def changed(name, frames, offset):
    path = MARKERS[name].copy()
    path[frames] += offset
    return MARKERS | {name: path}


def test_a_swing_is_aligned_on_its_torso_and_keeps_its_own_frames():
    axis = np.array(LAYOUT.axis.values)
    assert set(SWING.aligned) == set(BASEBALL.modelled_channels)
    assert set(SWING.metrics) == {*BASEBALL.metrics, "duration"}
    assert abs(axis[SWING.aligned["torso_speed"].argmax()]) < 0.02
    assert SWING.samples["time"] == pytest.approx(np.arange(len(SWING.samples["time"])) / RATE)
    edges = [edge for segment in LAYOUT.segments for edge in (segment.start, segment.end)]
    assert edges[::2] == [axis[0], *edges[1:-1:2]]
    assert edges[-1] == axis[-1]


def test_aligned_channels_measure_as_the_samples_do():
    again = Baseball().measure(SWING.aligned | {"time": np.array(LAYOUT.axis.values)})
    assert again == pytest.approx(SWING.metrics, rel=0.02)


def test_a_switch_hitter_needs_no_setting():
    other = {"L": "R", "R": "L", "B": "B"}
    pause = np.full((2 * RATE, 3), np.nan)
    both = {
        name: np.vstack([path, pause, MARKERS[other[name[0]] + name[1:]] * [1, -1, 1]])
        for name, path in MARKERS.items()
    }
    right, left = swings(both)
    assert (right.tags["side"], left.tags["side"]) == ("right", "left")
    assert left.offset - right.offset == pytest.approx(2 + 138 / RATE)
    assert left.metrics == pytest.approx(right.metrics, rel=1e-3)


def test_a_fast_turn_of_the_whole_body_is_no_swing():
    turn = 200 / (1 + np.exp(-np.linspace(-10, 10, 138)))
    rotation = Rotation.from_euler("zx", np.column_stack([turn, turn / 20]), degrees=True)
    with pytest.raises(InputError, match="No swing"):
        swings({name: rotation.apply(path[0]) for name, path in MARKERS.items()})


def test_a_clip_that_ends_soon_after_contact_counts():
    (clip,) = swings({name: path[PEAK - 36 : PEAK + 17] for name, path in MARKERS.items()})
    assert clip.skipped is None
    assert np.isnan(clip.aligned["hand_speed"][[0, -1]]).all()
    assert clip.metrics == pytest.approx(SWING.metrics | {"duration": 52 / RATE}, rel=0.08)


def test_a_clip_that_ends_before_contact_is_skipped():
    (clip,) = swings({name: path[: PEAK + 6] for name, path in MARKERS.items()})
    assert "ends during this swing" in clip.skipped


@pytest.mark.parametrize("marker", ["LHip", "RShoulder", "RWrist"])
@pytest.mark.parametrize(
    ("frames", "offset"),
    [(slice(PEAK - 2, PEAK + 3), np.nan), (slice(PEAK, PEAK + 1), 0.16), (slice(PEAK - 4, PEAK + 4), 0.1)],
    ids=["gap", "spike", "jump and return"],
)
def test_a_tracking_fault_is_not_taken_for_speed(marker, frames, offset):
    (trial,) = swings(changed(marker, frames, offset))
    for name in ("hand_speed", "pelvis_peak_speed", "torso_peak_speed"):
        assert trial.metrics[name] == pytest.approx(SWING.metrics[name], rel=0.05)


def test_a_frozen_tracker_is_not_taken_for_a_pause():
    frozen = {name: path.copy() for name, path in MARKERS.items()}
    for path in frozen.values():
        path[PEAK - 3 : PEAK + 3] = path[PEAK - 4]
    assert swings(frozen)[0].metrics == pytest.approx(SWING.metrics, rel=0.1)


def test_markerless_noise_is_not_taken_for_jumps():
    random = np.random.default_rng(0)
    (noisy,) = swings({name: path + random.normal(0, 0.008, path.shape) for name, path in MARKERS.items()})
    assert noisy.metrics["hand_speed"] == pytest.approx(SWING.metrics["hand_speed"], rel=0.05)


def test_a_long_gap_is_not_invented_and_its_marker_is_named():
    (trial,) = swings(changed("LHip", slice(PEAK - 15, PEAK + 15), np.nan))
    assert "gap during this swing, in left_hip." in trial.skipped
    assert "pelvis_pause" not in trial.metrics


def test_a_long_gap_in_the_lead_knee_loses_only_the_thigh():
    (trial,) = swings(changed("LKnee", slice(PEAK - 15, PEAK + 15), np.nan))
    assert trial.skipped is None
    assert SWING.metrics.keys() - trial.metrics.keys() == {"thigh_pause"}


def test_too_low_a_rate_is_refused():
    with pytest.raises(InputError, match="20 frames a second"):
        swings({name: path[::6] for name, path in MARKERS.items()}, rate=20)


def test_given_metrics_are_kept_and_unknown_ones_refused():
    assert swings(MARKERS, metrics={"bat_speed": 31.0})[0].metrics["bat_speed"] == 31
    with pytest.raises(InputError, match="Unknown metric: exit_speed"):
        swings(MARKERS, metrics={"exit_speed": 40.0})


def test_one_hitters_swings_are_never_the_same_swing():
    trials = [swings(simulated_markers(seed))[0] for seed in range(6)]
    assert not any(Baseball().same(a.aligned, b.aligned) for a, b in combinations(trials, 2))


def test_two_real_swings_are_the_same_in_both_files(real_data):
    text, binary = (
        read((real_data / "swings/baseball" / file).read_bytes()).trials
        for file in ("two-swings.trc", "two-swings-z-up.c3d")
    )
    for one, other, frame, pelvis in zip(text, binary, (341, 1019), (490, 460), strict=True):
        assert (one.skipped, one.tags) == (None, {"side": "right"})
        assert one.offset < frame / RATE < one.offset + one.metrics["duration"]
        assert one.metrics["pelvis_peak_speed"] == pytest.approx(pelvis, rel=0.05)
        lead = one.samples["torso_speed"].argmax() - one.samples["pelvis_speed"].argmax()
        assert 0.025 <= lead / RATE <= 0.05
        assert other.metrics == pytest.approx(one.metrics, rel=0.01)
        assert other.signature == pytest.approx(one.signature, rel=0.005)
        assert Baseball().same(one.aligned, other.aligned)
    assert not Baseball().same(text[0].aligned, text[1].aligned)


@pytest.mark.parametrize("speed", [1, 1.5, 2])
def test_a_real_bunt_is_no_swing_however_fast(real_data, speed):
    capture = read_capture((real_data / "swings/baseball/bunts-only.trc").read_bytes())
    with pytest.raises(InputError, match="No swing"):
        read(as_json(capture.markers, rate=RATE * speed, unit="mm"))


def test_real_tennis_strokes_are_found_on_their_own_side(real_data):
    folder = real_data / "swings/tennis"
    rows = list(csv.DictReader((folder / "index.csv").read_text().splitlines()))
    found = 0
    for row in rows:
        trials = [trial for trial in read((folder / row["file"]).read_bytes()).trials if not trial.skipped]
        assert {trial.tags["side"] for trial in trials} == {
            "right" if row["context"] == "forehand" else "left"
        }
        assert not any(Baseball().same(a.aligned, b.aligned) for a, b in combinations(trials, 2))
        found += len(trials)
    assert found == pytest.approx(sum(int(row["swings_found"]) for row in rows), rel=0.15)
