"""A stated rate gives a file without a clock its time, and overrules the clock of any other."""

import json

import numpy as np
import pytest

from sports import InputError
from sports.layout import ContextSettings
from sports.racing.spec import RACING
from sports.racing.sport import Racing
from sports.trial import ReadOptions
from tests.sports.formats.outing import read
from tests.sports.formats.seeds import SEEDS

TABLES = {
    "rows": "speed (m/s),rpm\n10,1\n11,1\n,\n\n13,1\n",
    "one column": "speed (m/s)\n10\n11\nNaN\n13\n",
    "blank lines": "speed (m/s),rpm\r\r\n10,1\r\r\n11,1\r\r\n,\r\r\n13,1\r\r\n",
    "frames": "Frame #,speed (m/s)\n101,10\n102,11\n104,13\n",
    "a wrong clock": "time,speed (m/s)\n0,10\n0.5,11\n1,\n1.5,13\n",
    "a coarse clock": "time,speed (m/s)\n0,10\n0,11\n0,\n1,13\n",
    "json": json.dumps({"channels": {"speed": [10, 11, None, 13]}}),
}


@pytest.mark.parametrize("name", TABLES)
def test_samples_come_at_the_stated_rate_and_a_lost_one_keeps_its_time(name):
    speed = read(TABLES[name], rate=10).channels["speed"]
    assert (speed.time.tolist(), speed.values.tolist()) == (pytest.approx([0, 0.1, 0.3]), [10, 11, 13])


@pytest.mark.parametrize("name", ["rows", "frames", "json"])
def test_a_file_without_a_clock_asks_for_its_rate(name):
    with pytest.raises(InputError, match="rate=HZ"):
        read(TABLES[name])


@pytest.mark.parametrize("name", ["motec", "ld", "long", "garage61", "ibt"])
def test_a_loggers_clock_is_stretched_with_its_beacons_and_that_is_noted(name):
    own = read(SEEDS[name])
    rate = 1 / np.median(np.diff(own.channels["speed"].time))
    stated = read(SEEDS[name], rate=2 * rate)
    np.testing.assert_allclose(stated.channels["speed"].time, own.channels["speed"].time / 2, rtol=1e-3)
    np.testing.assert_allclose(stated.beacons, np.array(own.beacons) / 2, rtol=1e-3)
    assert f"were read as {2 * rate:g}" in " ".join(stated.notes)
    assert read(SEEDS[name], rate=rate).notes == own.notes


@pytest.mark.parametrize("rate", [None, 10])
def test_an_alfano_lap_is_read_in_its_fixed_point_units(real_data, rate):
    data = (real_data / "reported/alfano-lap.csv").read_bytes()
    (lap,) = Racing().read(data, RACING, ContextSettings(), None, ReadOptions(rate=rate)).trials
    assert (lap.skipped, lap.metrics["duration"]) == (None, pytest.approx(45.18, abs=0.15))
    assert lap.samples["speed"][0] == pytest.approx(65.8 / 3.6, rel=0.02)
