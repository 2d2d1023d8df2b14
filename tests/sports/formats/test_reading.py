"""The conditions and metrics that a file states."""

import numpy as np
import pytest

from sports import InputError
from sports.formats.log import Vocabulary
from sports.formats.reading import read_file
from sports.spec import DomainSpec
from sports.trial import ReadOptions
from tests.sports.formats import outing
from tests.sports.formats.outing import PLAIN, TIME, read, table

THROWING = DomainSpec(
    axis="time",
    channels={"x": {"unit": "pixels"}, "y": {"unit": ""}},
    metrics={"rating": {"better": "higher"}, "exit_speed": {"better": "higher", "unit": "m/s"}},
    subskills={"aim": {}},
    conditions={"hand": {"values": ["left", "right"]}, "tempo": {"unit": "bpm"}},
)


def conditions(recording, start=0, end=10):
    return {name: condition.during(start, end) for name, condition in recording.conditions.items()}


def read_throw(text):
    return read_file(text.encode(), Vocabulary(THROWING, ReadOptions()))


def test_columns_give_conditions_as_they_change_and_in_the_domains_units():
    columns = {
        "Surface": np.where(TIME < 30, "Dry", "WET").tolist(),
        "Tyre Life": 4 + TIME // 30,
        "Fuel Level [l]": 40 - TIME // 30 * 4,
        "Track Temp (°F)": np.where(TIME[-1] == TIME, 86, np.nan),
    }
    recording = read(table(PLAIN | columns))
    assert conditions(recording) == {"surface": "dry", "tyre_age": 4, "fuel": 30, "track_temp": 30}
    assert conditions(recording, 40, 50) == {"surface": "wet", "tyre_age": 5, "fuel": 27, "track_temp": 30}
    assert (recording.ignored, recording.notes) == ([], [])


@pytest.mark.parametrize(
    "preamble",
    ["# Surface: damp\n# Fuel: 20 kg\n", "Surface,damp\nFuel,20,kg\n", "Driver,Surface,Fuel\nA,damp,20\n\n"],
    ids=["comments", "labelled rows", "small table"],
)
def test_a_header_gives_conditions(preamble):
    assert conditions(read(preamble + table(PLAIN))) == {"surface": "damp", "fuel": 20}


def test_a_long_table_gives_conditions():
    assert conditions(read(outing.long_csv() + "7,0,tyre,Soft,\n7,0,fuel,12,kg\n")) == {
        "tyre": "soft",
        "fuel": 12,
    }


@pytest.mark.parametrize(
    ("column", "values", "cause"),
    [
        ("Surface", ["gravel"] * len(TIME), "holds gravel. Use: dry, damp, wet"),
        ("Fuel Level", 80 - TIME, "states no unit"),
        ("Fuel [%]", 80 - TIME, "another unit"),
        ("Track Temp [C]", 300 + TIME, "cannot be"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_condition_that_cannot_be_read_is_noted_and_the_file_opens(column, values, cause):
    recording = read(table(PLAIN | {column: values}))
    assert not recording.conditions
    assert cause in recording.notes[0]


def test_iracing_gives_its_conditions_and_the_drivers_raw_pedals():
    ones = np.ones(len(TIME), "<i4")
    more = [
        ("FuelLevel", "l", 4, 60 * ones.astype("<f4")),
        ("TrackTempCrew", "C", 4, 35.5 * ones.astype("<f4")),
        ("TrackWetness", "irsdk_TrackWetness", 2, 4 * ones),
        ("PlayerTireCompound", "", 2, ones),
        ("ThrottleRaw", "%", 4, (outing.THROTTLE[::-1] / 100).astype("<f4")),
    ]
    recording = read(outing.ibt(more=more))
    assert conditions(recording) == {"fuel": 45, "track_temp": 35.5, "surface": "damp", "tyre": "wet"}
    outing.assert_channel(recording, "throttle", outing.THROTTLE[::-1])


def test_a_declared_sports_table_has_its_own_units_metrics_and_conditions():
    recording = read_throw(
        "time,x (px),y (px),Rating,Exit speed (km/h),tempo\n0,1,5,,,90\n1,2,6,3.5,36,95\n2,3,7,,72,99\n"
    )
    assert recording.channels.keys() == {"x", "y"}
    found = {name: (s.time.tolist(), s.values.tolist()) for name, s in recording.metric_columns.items()}
    assert found == {"rating": ([1], [3.5]), "exit_speed": ([1, 2], [10, 20])}
    assert conditions(recording, 1, 1.5) == {"tempo": 95}


def test_a_metric_in_a_wrong_unit_is_refused():
    with pytest.raises(InputError, match="'kg' cannot be converted"):
        read_throw("time,x,exit_speed (kg)\n0,1,3\n1,2,\n")
