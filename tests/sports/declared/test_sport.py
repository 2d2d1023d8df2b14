import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sports import InputError
from sports.declared.sport import Declared
from sports.layout import ContextSettings
from sports.spec import DomainSpec
from sports.trial import ReadOptions
from tests.sports.formats.outing import table

ROWING = DomainSpec.model_validate(
    {
        "axis": "distance",
        "channels": {
            "speed": {"unit": "m/s"},
            "blade_angle": {"unit": "deg"},
            "lactate": {"unit": "mmol/L", "interpolation": "hold"},
        },
        "metrics": {"erg_watts": {"better": "higher"}},
        "subskills": {"power": {"metrics": ["erg_watts"]}},
    }
)
BY_TIME = ROWING.model_copy(update={"axis": "time"})


def piece(speed=5.0, length=500, samples=501):
    """A row whose blade angle depends only on the place."""
    distance = np.linspace(0, length, samples)
    return {
        "time": distance / speed,
        "speed": np.full(samples, speed),
        "blade_angle": 30 * np.sin(distance / 40),
    }


def read(channels, layout=None, spec=ROWING, length=None, **fields):
    if isinstance(channels, dict):
        lists = {
            name: [None if np.isnan(v) else v for v in values.tolist()] for name, values in channels.items()
        }
        channels = json.dumps({"channels": lists, **fields})
    return Declared().read(channels.encode(), spec, ContextSettings(length=length), layout, ReadOptions())


def aligned(channels, layout=None):
    return read(channels, layout).trials[0].aligned


def test_a_lone_trial_gives_the_axis_and_even_segments():
    reading = read(piece(), metrics={"erg_watts": 310})
    layout = reading.layout
    assert (layout.axis.name, layout.axis.values[-1]) == ("distance", pytest.approx(500))
    assert [segment.end for segment in layout.segments] == pytest.approx(np.arange(1, 9) * 62.5)
    assert reading.trials[0].metrics == {"duration": 100, "erg_watts": 310}


def test_a_stated_length_sets_the_axis_instead():
    assert read(piece(length=490), length=500).layout.axis.values[-1] == 500


@given(speed=st.floats(1, 9), samples=st.integers(300, 900), spec=st.sampled_from([ROWING, BY_TIME]))
def test_a_trial_at_any_pace_lands_on_the_same_places_and_keeps_its_time(speed, samples, spec):
    first = read(piece(), spec=spec)
    trial = read(piece(speed, samples=samples), first.layout, spec).trials[0]
    np.testing.assert_allclose(
        trial.aligned["blade_angle"], first.trials[0].aligned["blade_angle"], atol=0.05
    )
    assert trial.aligned["time"][[0, -1]] == pytest.approx([0, 500 / speed])


def test_a_distance_channel_comes_before_speed():
    channels = piece() | {"distance": 1000 + np.linspace(0, 450, 501)}
    assert read(channels).layout.axis.values[-1] == 450


def test_waiting_at_either_end_counts_toward_the_time():
    time = np.arange(121.0)
    channels = {"time": time, "distance": np.clip(time - 10, 0, 100) * 5, "blade_angle": time}
    assert aligned(channels)["time"][[0, -1]].tolist() == [0, 120]


def test_a_given_duration_is_the_one_that_segments_add_up_to():
    trial = read(piece(), metrics={"duration": 100.4}).trials[0]
    assert trial.aligned["time"][-1] == pytest.approx(trial.metrics["duration"]) == 100.4


def test_a_gap_is_masked_and_a_missing_channel_is_not_invented():
    channels = piece()
    channels["blade_angle"][201:250] = np.nan
    reading = read(channels)
    trial, axis = reading.trials[0], np.array(reading.layout.axis.values)
    assert np.isnan(trial.aligned["blade_angle"][(axis > 201) & (axis < 249)]).all()
    assert np.isfinite(trial.aligned["blade_angle"][(axis < 199) | (axis > 251)]).all()
    assert np.isnan(trial.samples["blade_angle"]).sum() == 49
    assert "lactate" not in trial.aligned


def test_missing_samples_at_either_end_do_not_shorten_the_trial():
    time = np.arange(101.0)
    channels = {"time": time, "blade_angle": np.where((time > 9) & (time < 91), time, np.nan)}
    assert read(channels, spec=BY_TIME).trials[0].metrics == {"duration": 100}


def test_a_held_channel_takes_no_values_between_its_own():
    assert set(aligned(piece() | {"lactate": np.arange(501) // 100 * 2.0})["lactate"]) <= {0, 2, 4, 6, 8, 10}


def test_a_table_in_other_units_is_the_same_trial_as_its_json():
    channels = piece() | {"lactate": np.linspace(1, 9, 501)}
    columns = {
        "Time (ms)": channels["time"] * 1000,
        "Speed [km/h]": channels["speed"] * 3.6,
        "Blade Angle [rad]": np.radians(channels["blade_angle"]),
        "Lactate (mmol/l)": channels["lactate"],
        "Seat": np.ones(501),
    }
    reading = read(table(columns, ";").replace(".", ","))
    assert Declared().same(reading.trials[0].aligned, aligned(channels))
    assert reading.ignored == ["Seat"]


def test_trials_of_a_very_consistent_person_are_not_copies():
    nudged = piece()
    nudged["blade_angle"] += np.random.default_rng(0).normal(0, 0.02, 501)
    assert not Declared().same(aligned(piece()), aligned(nudged))
    assert not Declared().same(aligned(piece()), aligned(piece(5.001)))


@pytest.mark.parametrize(
    ("channels", "cause"),
    [
        (piece(length=250), "covers 250 m, but this context's trials cover 500 m"),
        (piece(length=1000), "covers 1000 m"),
        (piece(samples=3), "has 3 samples"),
        (piece() | {"speed": np.zeros(501)}, "next to no distance"),
        (piece() | {"distance": np.arange(501.0) % 250}, "falls back"),
        ({"time": np.arange(9.0), "blade_angle": np.arange(9.0)}, "no channel distance"),
        ({"time": np.arange(501.0), "distance": np.arange(501.0)}, "None of the channels"),
    ],
)
def test_what_is_not_one_whole_trial_is_refused(channels, cause):
    with pytest.raises(InputError, match=cause):
        read(channels, read(piece()).layout)
