"""Channels that a spec derives from keypoints, on a leg whose true angle, reach and speed are known."""

import csv
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from pydantic import ValidationError

from sports import InputError
from sports.declared.sport import Declared
from sports.layout import ContextSettings
from sports.spec import DomainSpec
from sports.trial import ReadOptions, measure
from tests.sports.captures import as_c3d, as_deeplabcut, as_json, as_long_mediapipe, as_trc, read_capture
from tests.sports.formats.outing import table
from tests.sports.formats.seeds import NASTY

SPECS = Path(__file__).parents[3] / "benchmarks/rated"
RATE, THIGH = 60, 0.45
TIME = np.arange(6 * RATE + 1) / RATE
KNEE = 125 + 45 * np.cos(np.pi * TIME)  # three squats, to 80 degrees
HALF = np.radians(KNEE / 2)
LEG = {
    "LHip": np.column_stack([1 + 0 * TIME, 2 * THIGH * np.sin(HALF), 0 * TIME]),
    "LKnee": np.column_stack([1 + THIGH * np.cos(HALF), THIGH * np.sin(HALF), 0 * TIME]),
    "LAnkle": np.column_stack([1 + 0 * TIME, 0 * TIME, 0 * TIME]),
}
HIP_SPEED = np.abs(np.gradient(LEG["LHip"][:, 1], TIME))
CHANNELS = {
    "knee": {"unit": "deg", "angle": ["left_hip", "left_knee", "left_ankle"]},
    "reach": {"unit": "%", "distance": ["left_hip", "left_ankle"], "relative_to": ["left_hip", "left_knee"]},
}
IN_METRES = {
    "height": {"unit": "cm", "distance": ["LHip", "LAnkle"]},
    "hip": {"unit": "km/h", "speed": "LHip"},
}


def spec(channels=CHANNELS, **fields):
    return DomainSpec.model_validate(
        {"axis": "time", "channels": channels, "subskills": {"depth": {}}} | fields
    )


def read(data, domain, **options):
    return Declared().read(data, domain, ContextSettings(), None, ReadOptions(**options))


def as_table(markers, axes="xyz", scale=1, unit="", **more):
    columns = {
        f"{n}_{a}{unit}": scale * path[:, i] for n, path in markers.items() for i, a in enumerate(axes)
    }
    return table({"time": TIME} | columns | more).encode()


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (as_table(LEG), {}),
        (as_table(LEG, scale=1000), {}),
        (as_table(LEG, "xy", 100, " (cm)"), {}),
        (as_table(LEG, "xy", 100), {"units": {"markers": "cm"}}),
        (as_trc(LEG, RATE), {}),
        (as_c3d(LEG, 2 * RATE), {"rate": RATE}),
        (as_json(LEG, RATE), {}),
        (as_deeplabcut(LEG), {"rate": RATE}),
    ],
    ids=["3D", "unstated mm", "2D", "stated unit", "trc", "c3d at the wrong rate", "json", "deeplabcut"],
)
def test_angles_distances_and_speeds_are_derived_in_the_declared_units(data, options):
    samples = read(data, spec(CHANNELS | IN_METRES), **options).trials[0].samples
    np.testing.assert_allclose(samples["time"], TIME, atol=1e-3)
    np.testing.assert_allclose(samples["knee"], KNEE, atol=0.3)
    np.testing.assert_allclose(samples["reach"], 200 * np.sin(HALF), atol=0.3)
    np.testing.assert_allclose(samples["height"], 100 * LEG["LHip"][:, 1], atol=0.1)
    np.testing.assert_allclose(samples["hip"], 3.6 * HIP_SPEED, atol=0.05)


def test_pixels_give_angles_and_relative_distances_but_no_metres():
    pixels = as_table(LEG, "xy", 400, " (px)")
    np.testing.assert_allclose(read(pixels, spec()).trials[0].samples["knee"], KNEE, atol=0.3)
    with pytest.raises(InputError, match="height in px, which cannot be converted to cm"):
        read(pixels, spec(IN_METRES))
    with pytest.raises(InputError, match="thigh of 180 is not in cm"):
        read(as_table(LEG, "xy", 400), spec(IN_METRES))


def test_other_columns_are_read_beside_the_keypoints_and_a_given_channel_is_not_derived():
    domain = spec(CHANNELS | {"bar": {"unit": "cm"}}, conditions={"load": {"unit": "kg"}})
    (trial,) = read(as_table(LEG, bar=TIME, load=60 + 0 * TIME, knee=KNEE - 10), domain).trials
    assert (trial.samples["bar"][-1], trial.conditions) == (6, {"load": 60})
    assert trial.samples["knee"].min() == pytest.approx(70)


def test_a_missing_keypoint_is_named_and_can_be_mapped():
    data = as_table({"LHip": LEG["LHip"], "LKnee": LEG["LKnee"], "M7": LEG["LAnkle"]})
    with pytest.raises(InputError, match=r"left_ankle are missing.*LHip, LKnee, M7"):
        read(data, spec())
    assert read(data, spec(), columns={"left_ankle": "M7"}).trials[0].samples["knee"].min() == pytest.approx(
        80, abs=0.3
    )


@pytest.mark.parametrize("seed", range(6))
def test_jitter_glitches_and_lost_frames_change_neither_the_count_nor_the_depth(seed):
    random = np.random.default_rng(seed)
    markers = {name: path + random.normal(0, 0.01, path.shape) for name, path in LEG.items()}
    for start in random.choice(np.arange(10, 350, 20), 4, replace=False):
        path, frames = markers[random.choice(list(markers))], slice(start, start + random.integers(1, 4))
        path[frames] = random.choice([0, np.nan, 1]) * (path[frames] + 0.4)
    metrics = {
        "depth": {"better": "lower", "channel": "knee", "statistic": "min"},
        "drive": {"better": "higher", "channel": "hip", "statistic": "max"},
    }
    domain = spec(CHANNELS | IN_METRES, repetitions={"channel": "knee", "at": "min"}, metrics=metrics)
    reading = read(as_json(markers, RATE), domain)
    true = {"depth": pytest.approx(80, abs=3), "drive": pytest.approx(3.6 * HIP_SPEED.max(), rel=0.2)}
    assert [measure(domain, trial.samples, trial.aligned) for trial in reading.trials] == [true] * 3
    noise = float(" ".join(reading.notes).partition("noise is about ")[2].split()[0])
    assert noise == pytest.approx(0.01, rel=0.15)


STROKE = spec(
    {
        "knee": CHANNELS["knee"],
        "reach": {"unit": "1", "distance": ["RShoulder", "RWrist"], "relative_to": ["pelvis", "neck"]},
        "hand": {"unit": "1/s", "speed": "right_wrist", "relative_to": ["pelvis", "neck"]},
    }
)


def cut_camera(markers):
    return {
        name: np.vstack([path[:400], path[400:] + np.array([1.5, 0, 0.5])]) for name, path in markers.items()
    }


def move_camera_round(markers):
    return {name: np.vstack([path[:400], path[400:, ::-1] * [-1, 1, 1]]) for name, path in markers.items()}


def swap_sides(markers):
    other = {name: {"L": "R", "R": "L"}.get(name[0], name[0]) + name[1:] for name in markers}
    return {n: np.vstack([path[:500], markers[other[n]][500:550], path[550:]]) for n, path in markers.items()}


def double_depth(markers):
    return {name: path * [1, 1, 2] for name, path in markers.items()}


@pytest.mark.parametrize(
    ("harm", "axes", "said"),
    [
        (cut_camera, 3, "camera cut"),
        (cut_camera, 2, "camera cut"),
        (move_camera_round, 3, "camera cut"),
        (swap_sides, 3, "swapped"),
        (swap_sides, 2, "left out"),
        (double_depth, 3, "wrong scale"),
    ],
)
def test_a_fault_of_the_video_does_not_change_a_real_stroke(real_data, harm, axes, said):
    def extremes(markers):
        reading = read(as_json({name: path[:, :axes] for name, path in markers.items()}, 100), STROKE)
        knee, reach, hand = (reading.trials[0].samples[name] for name in STROKE.channels)
        return [np.nanmin(knee), np.nanmax(reach), np.nanmax(hand)], " ".join(reading.notes)

    capture = read_capture((real_data / "swings/tennis/p06-forehand-1.trc").read_bytes())
    markers = {name: path[:900] / 1000 for name, path in capture.markers.items()}
    (true, clean_notes), (found, notes) = extremes(markers), extremes(harm(markers))
    assert found == pytest.approx(true, rel=0.03)
    assert (said in notes, "uneven" in clean_notes) == (True, False)


@pytest.mark.parametrize(
    ("channel", "cause"),
    [
        ({"angle": ["a", "b", "c"], "speed": "a"}, "one of an angle"),
        ({"angle": ["a", "b", "c"], "relative_to": ["a", "b"]}, "only a distance or a speed"),
        ({"distance": ["a", "a"]}, "different keypoints"),
        ({"angle": ["a", "b", "c"], "unit": "m"}, "an angle is in deg or rad"),
    ],
)
def test_a_channel_that_cannot_be_derived_is_refused_in_the_spec(channel, cause):
    with pytest.raises(ValidationError, match=cause):
        spec({"own": {"unit": "deg"} | channel})


@pytest.mark.parametrize(("cohort", "every"), [("boxing", 20), ("speed-climbing", 30)])
def test_real_poses_are_read_as_they_are(real_data, cohort, every):
    domain = DomainSpec.model_validate_json((SPECS / f"{cohort.replace('-', '_')}.json").read_bytes())
    folder = real_data / "poses" / cohort
    rows = list(csv.DictReader((folder / "index.csv").read_text().splitlines()))
    for row in [*rows[::every], max(rows, key=lambda row: row.get("frames_missing", ""))]:
        data = (folder / row["file"]).read_bytes()
        (trial,) = read(data, domain).trials
        assert trial.metrics["duration"] == pytest.approx(float(data.splitlines()[-1].split(b",")[0]))
        assert trial.aligned.keys() == {"time", *domain.channels}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("write", [as_deeplabcut, as_long_mediapipe, as_table])
def test_a_damaged_table_gives_an_input_error_or_finite_metrics(write):
    legs = {name: path[:20] for name, path in LEG.items()}
    sound, random = (
        write(legs | {"RHip": legs["LHip"]} if write is not as_table else LEG),
        np.random.default_rng(0),
    )
    domain = spec({"hip": IN_METRES["hip"], "thigh": {"unit": "m", "distance": ["left_hip", "left_knee"]}})
    for _ in range(25):
        data, start = sound[: random.choice([150, 400, len(sound)])], random.integers(300)
        data = data[:start] + NASTY[random.integers(len(NASTY))] + data[start + random.integers(9) :]
        with suppress(InputError):
            assert np.isfinite(read(data, domain, rate=RATE).trials[0].metrics["duration"])
