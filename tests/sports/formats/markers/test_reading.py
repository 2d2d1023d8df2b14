import gzip
import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

import numpy as np
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sports import InputError, TooLargeError
from tests.sports.captures import (
    RATE,
    as_bvh,
    as_c3d,
    as_json,
    as_marker_table,
    as_nexus,
    as_qualisys,
    as_trc,
    read,
    read_capture,
    simulated_markers,
)

MARKERS = simulated_markers()
WRITERS = {
    "c3d": as_c3d,
    "trc": as_trc,
    "trc with commas": partial(as_trc, delimiter=","),
    "trc with coarse times": partial(as_trc, decimals=2),
    "trc with rounded times": partial(as_trc, decimals=3),
    "trc without its last empty cells": lambda markers: re.sub(rb"\t+\n", b"\n", as_trc(markers)).rstrip(),
    "table": as_marker_table,
    "table with named axes": partial(as_marker_table, axes=("_X (mm)", "_Y (mm)", "_Z (mm)")),
    "nexus": as_nexus,
    "qualisys": as_qualisys,
    "qualisys without column header": partial(as_qualisys, column_header=False),
    "qualisys without time": partial(as_qualisys, timed=False),
    "qualisys with neither": partial(as_qualisys, timed=False, column_header=False),
    "json": lambda markers: as_json({name: 1000 * path for name, path in markers.items()}, unit="mm"),
}
FILES = {name: WRITERS[name](MARKERS) for name in ("c3d", "trc", "nexus", "qualisys", "json", "table")}
FILES["bvh"] = as_bvh(MARKERS)


@pytest.mark.parametrize("writer", WRITERS)
def test_every_format_gives_the_same_paths_and_gaps(writer):
    markers = {name: path.copy() for name, path in MARKERS.items()}
    markers["LHip"][10:14] = np.nan
    markers["RElbow"][[0, 1, 2, -1]] = np.nan  # the last columns of the first rows and of the last
    capture = read_capture(WRITERS[writer](markers))
    assert capture.time == pytest.approx(np.arange(len(capture.time)) / RATE, abs=5e-4)
    assert list(capture.markers) == list(markers)
    for name, path in markers.items():
        np.testing.assert_allclose(capture.markers[name], 1000 * path, atol=0.01)


@pytest.mark.parametrize("name", ["trc", "nexus", "qualisys", "table"])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace(",", ";").replace("\t", ";").replace(".", ",").encode(),
        lambda text: gzip.compress(text.encode()),
    ],
    ids=["windows", "utf-16", "decimal commas", "gzip"],
)
def test_a_file_saved_another_way_gives_the_same_swing(name, save):
    assert read(save(FILES[name].decode())).trials[0].metrics == read(FILES[name]).trials[0].metrics


@pytest.mark.parametrize("name", FILES)
def test_a_truncated_file_is_refused(name):
    with pytest.raises(InputError, match=r"truncated|end of data"):
        read_capture(FILES[name][: len(FILES[name]) * 9 // 10])


@pytest.mark.parametrize("name", ["trc", "qualisys", "bvh"])
def test_a_file_cut_between_rows_is_refused(name):
    with pytest.raises(InputError, match="says 138 frames and it holds 133"):
        read_capture(b"".join(FILES[name].splitlines(keepends=True)[:-5]))


def test_a_zero_triplet_is_a_gap_but_one_zero_is_not():
    capture = read_capture(as_trc({"A": np.array([[0, 0, 0], [0, 1, 0], [1, 1, 1.0]])}))
    assert np.isnan(capture.markers["A"][:, 0]).tolist() == [True, False, False]


def test_dropped_rows_do_not_shift_the_clock():
    lines = FILES["nexus"].splitlines(keepends=True)
    capture = read_capture(b"".join(lines[:80] + lines[81:]))
    assert np.diff(capture.time).max() == pytest.approx(2 / RATE)


def test_unlabelled_trc_markers_are_left_out():
    data = as_trc({**MARKERS, "": MARKERS["LHip"]})
    assert list(read_capture(data).markers) == list(MARKERS)


def test_json_coordinates_can_be_channels():
    channels = {f"A_{axis}": [1, 2, None] for axis in "xyz"} | {"time": [1000, 1010, 1020]}
    capture = read_capture(orjson.dumps({"channels": channels, "units": {"time": "ms", "A_x": "cm"}}))
    assert (capture.unit, capture.time.tolist()) == ("cm", pytest.approx([0, 0.01, 0.02]))
    np.testing.assert_equal(capture.markers["A"], [[1, 1, 1], [2, 2, 2], [np.nan] * 3])


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"markers": {"A": [[1, 2, 3]] * 9}}, "no clock"),
        ({"rate": 0, "markers": {"A": [[1, 2, 3]] * 9}}, "frame rate"),
        ({"rate": 60, "markers": {"A": [[1]] * 9}}, "markers.A.0"),
        ({"rate": 60, "markers": {"A": [[1, 2, 3]] * 9, "B": [None]}}, "each frame"),
        ({"rate": 60, "markers": {"A": []}}, "fewer than two frames"),
        ({"time": [0, 2, 1], "markers": {"A": [[1, 2, 3]] * 3}}, "do not rise"),
    ],
)
def test_bad_json_names_its_cause(body, cause):
    with pytest.raises(InputError, match=cause):
        read_capture(orjson.dumps(body))


def test_a_clock_that_spans_days_is_refused_before_it_is_filled():
    time = np.arange(138) / RATE + 1e6 * (np.arange(138) > 100)
    with pytest.raises(TooLargeError, match="too long"):
        read(as_json(MARKERS, time=time.tolist()))


def test_nexus_without_trajectories_says_so():
    with pytest.raises(InputError, match="no Trajectories"):
        read_capture(FILES["nexus"].split(b"Trajectories")[0])


def test_qualisys_gives_its_date():
    assert read(FILES["qualisys"]).recorded_at == datetime(2026, 3, 4, 15, 19, 24, tzinfo=UTC)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FILES)
@settings(max_examples=12)
@given(
    st.lists(
        st.tuples(st.integers(0, 1500), st.integers(0, 9), st.binary(max_size=4)), min_size=1, max_size=3
    )
)
def test_damage_gives_an_input_error_or_finite_metrics(name, edits):
    data = FILES[name]
    for start, length, new in edits:
        data = data[:start] + new + data[start + (len(new) if name == "c3d" else length) :]
    with suppress(InputError):
        assert all(np.isfinite(list(trial.metrics.values())).all() for trial in read(data).trials)


@pytest.mark.parametrize(
    ("file", "frames", "markers"),
    [("opencap-walk.trc", 222, 63), ("pyomeca-nexus.csv", 580, 51), ("qualisys.tsv", 6000, 21)],
)
def test_laboratory_files_are_read_whole(real_data, file, frames, markers):
    capture = read_capture((real_data / "swings/formats" / file).read_bytes())
    assert (len(capture.time), len(capture.markers)) == (frames, markers)


def test_a_real_c3d_agrees_with_its_nexus_export(real_data):
    binary, text = (
        read_capture((real_data / "swings/formats" / file).read_bytes()).markers
        for file in ("pyomeca-gaps.c3d", "pyomeca-nexus.csv")
    )
    assert any(np.isnan(path).any() for path in binary.values())
    for name, path in text.items():
        np.testing.assert_allclose(binary[name], path, atol=0.01)


def test_a_real_trc_that_claims_more_frames_is_refused(real_data):
    with pytest.raises(InputError, match="652 frames and it holds 93"):
        read_capture((real_data / "swings/formats/pyomeca-comma.trc").read_bytes())


def test_bvh_turns_each_bone_by_its_parents_rotations_in_their_stated_order():
    capture = read_capture(
        b"HIERARCHY\nROOT A {\nOFFSET 0 0 0\nCHANNELS 5 Xposition Yposition Zposition Zrotation Xrotation\n"
        b"JOINT B {\nOFFSET 0 2 0\nCHANNELS 1 Yrotation\nEnd Site {\nOFFSET 1 0 0\n}}}\n"
        b"MOTION\nFrames: 2\nFrame Time: 0.01\n5 0 0 90 0 0\n5 0 0 90 90 90\n"
    )
    np.testing.assert_allclose(capture.markers["B"], [[3, 0, 0], [5, 0, 2]], atol=1e-9)
    np.testing.assert_allclose(capture.markers["B end"], [[3, 1, 0], [4, 0, 2]], atol=1e-9)


def test_a_small_bvh_that_unpacks_to_one_huge_line_is_refused():
    with pytest.raises(TooLargeError, match="characters in a line"):
        read(gzip.compress(FILES["bvh"] + b"1 " * 2**22))


def test_a_skeleton_in_inches_with_bones_for_names_gives_the_same_swing():
    bones = {"Hip": "Thigh", "Knee": "Shin", "Shoulder": "Shldr", "Elbow": "ForeArm", "Wrist": "Hand"}
    renamed = {name[0] + bones.get(name[1:], name[1:]): path / 25.4 for name, path in MARKERS.items()}
    reading = read(as_bvh(renamed))
    assert reading.trials[0].metrics == pytest.approx(read(FILES["json"]).trials[0].metrics, rel=0.01)
    assert "that it is in." in reading.notes[0]


def test_a_real_bvh_gives_the_strokes_of_its_trc(real_data):
    ours, theirs = (
        [trial.metrics for trial in read((real_data / file).read_bytes()).trials if not trial.skipped]
        for file in ("misread/tennis-p01-forehand.bvh", "swings/tennis/p01-forehand-1.trc")
    )
    assert len(ours) == 8
    assert ours == [pytest.approx(metrics, rel=0.02, abs=0.5) for metrics in theirs]


def test_a_real_marker_table_gives_the_speeds_of_its_c3d(real_data):
    trials = read((real_data / "misread/serve-markers.csv").read_bytes()).trials
    speeds = [trial.metrics["hand_speed"] for trial in trials if not trial.skipped]
    assert speeds == pytest.approx([10.2, 10.1, 10.5, 10.5, 9.6], abs=0.1)


@pytest.mark.parametrize(
    ("file", "cause"),
    [("vicon-static", "No swing"), ("motionmonitor", "needs markers"), ("force-plate-rod", "needs markers")],
)
def test_a_laboratorys_untidy_c3d_is_read_and_half_of_it_is_not(real_data, file, cause):
    data = (real_data / f"misread/{file}.c3d").read_bytes()
    with pytest.raises(InputError, match=cause):
        read(data)
    with pytest.raises(InputError, match=r"truncated.*header says"):
        read(data[: len(data) // 2])
