import ctypes
import gzip
import json
import os
import pickle
import time
from contextlib import closing
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sports import InputError, TooLargeError
from sports.formats import decoding
from sports.formats.isolation import ChildEndedError, IsolatedProcess, run_isolated
from tests.sports.formats.outing import read
from tests.sports.formats.seeds import NASTY, SEEDS, TRIAL, assert_sound_or_refused

EDITS = st.lists(
    st.tuples(
        st.integers(0, 800) | st.integers(0, 30_000),
        st.integers(0, 12),
        st.sampled_from(NASTY) | st.binary(max_size=4),
    ),
    min_size=1,
    max_size=4,
)


@pytest.mark.parametrize("seed", SEEDS)
@settings(max_examples=15)
@given(edits=EDITS, overwrite=st.booleans(), kept=st.just(1) | st.floats(0, 1))
def test_a_damaged_file_is_read_soundly_or_refused(seed, edits, overwrite, kept):
    data = bytearray(SEEDS[seed])
    for at, removed, inserted in edits:
        at %= len(data)
        data[at : at + (len(inserted) if overwrite else removed)] = inserted
    assert_sound_or_refused(bytes(data[: int(len(data) * kept)]))


@pytest.mark.parametrize("seed", ["ld", "ibt", "gzip", "motec", "garage61", "vbo", "gpx"])
def test_a_truncated_file_says_so(seed):
    with pytest.raises(InputError, match="truncated"):
        read(SEEDS[seed][:-2021] if seed != "motec" else SEEDS[seed][:8000])


@pytest.mark.parametrize(
    "data",
    [
        b"7z\xbc\xaf\x27\x1c\x00\x04" * 9,
        b"\x89PNG\r\n\x1a\n\0\0\x81\x8d",
        b"<html>Sign in</html>",
        b"Dear coach, hello.",
    ],
)
def test_a_foreign_file_says_so(data):
    with pytest.raises(InputError, match="no format that is read here"):
        read(data)


def test_a_corrupt_xrk_is_refused():
    with pytest.raises(InputError):
        read(b"<hCNF\x00\xff\xff\xff\x7f\x01>" + bytes(range(256)) * 9 + b">")


def test_a_native_parser_that_crashes_or_hangs_takes_nothing_with_it():
    with pytest.raises(InputError, match="could not be decoded"):
        run_isolated(ctypes.string_at, 0, seconds=20)  # reads address 0
    with pytest.raises(TooLargeError, match="longer than"):
        run_isolated(time.sleep, 60, seconds=0.2)


def test_a_native_parser_that_takes_too_much_memory_is_stopped_and_the_file_is_not_called_damaged():
    with pytest.raises(TooLargeError, match="of memory"):
        run_isolated(time.sleep, 60, seconds=20, memory=2**20)


def test_an_isolated_process_outlives_an_error_and_is_replaced_after_it_ends():
    def call(*work):
        return process.run(pickle.dumps(partial(*work)), seconds=20)

    with closing(IsolatedProcess()) as process:
        first = call(os.getpid)
        with pytest.raises(ValueError, match="invalid literal"):
            call(int, "x")
        assert call(os.getpid) == first
        with pytest.raises(ChildEndedError):
            call(os._exit, 3)
        assert call(os.getpid) not in (first, os.getpid())


def test_a_parser_that_cannot_start_is_our_fault_and_not_the_files(monkeypatch):
    monkeypatch.setattr("sys.executable", "false")
    with pytest.raises(RuntimeError, match="failed"):
        run_isolated(len, b"", seconds=20)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"channels": {"time": [0, 1], "speed": [1, float("nan")]}}, "column 44.*not NaN"),
        ({"channels": {"time": [0, 1], "speed": [1, "2"]}}, "speed: sample 1 "),
        ({"channels": {"time": [0, 1], "speed": [1]}}, "speed has 1 samples and time has 2"),
        ({"channels": {"time": [0, 1, 0.9], "speed": [1, 2, 3]}}, "backwards at sample 2"),
        ({"channels": {"time": [0, None], "speed": [1, 2]}}, "time holds null"),
        ({"channels": {"time": [0, 1], "speed": [1, 1e300]}}, "too large"),
        ({"channels": {"time": [0, 1], "speed": [1, 2], "sped": [1, 2]}}, "Unknown channel: sped"),
        ({"channels": {"speed": [1, 2]}}, "no channel time"),
        ({"units": {"speed": "furlongs"}}, "'furlongs' is unknown.*km/h"),
        ({"units": {"sped": "mph"}}, "units name sped"),
        ({"metrics": {"talent": 1}}, "Unknown metric: talent"),
        ({"metrics": {"skidpad_g": 1e300}}, "skidpad_g"),
        ({"unit": {}}, "at unit"),
    ],
)
def test_a_bad_json_trial_is_refused_with_the_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        read(json.dumps(TRIAL | change))


def test_deep_nesting_is_refused():
    with pytest.raises(InputError, match="depth limit"):
        read('{"channels": ' + "[" * 100_000)


@pytest.mark.parametrize(
    ("text", "what"),
    [
        (lambda: "time,speed" + ",c" * decoding.MAX_COLUMNS + "\n0,1\n", "columns"),
        (lambda: "time,speed\n" + "1,2\n" * (decoding.MAX_ROWS + 1), "rows"),
        (lambda: "time,speed\n" + "1" * 2 * decoding.MAX_LINE_LENGTH, "characters in a line"),
        (lambda: "time [s],speed [m/s]\n0,1\n1,2\n1e7,3\n", "seconds"),
        (lambda: '{"channels": {"time": [' + "0," * decoding.MAX_JSON_VALUES, "values"),
    ],
)
def test_an_upload_past_a_limit_is_refused(text, what):
    with pytest.raises(TooLargeError, match=what):
        read(text())


def test_a_gzip_bomb_is_refused(monkeypatch):
    monkeypatch.setattr("sports.formats.decoding.MAX_UNPACKED_BYTES", 2**20)
    with pytest.raises(TooLargeError, match="once unpacked"):
        read(gzip.compress(bytes(2**20)) * 4000)
