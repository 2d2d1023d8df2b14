"""A small sound file of each racing format, for the tests and the fuzzer to damage."""

import gzip
import json

import numpy as np

from sports import InputError
from tests.sports.formats import outing
from tests.sports.formats.outing import PLAIN, SPEED, ld, ld_channel, read, table

TRIAL = {"channels": {"time": [0, 0.1, 0.2], "speed": [40, 41, 42]}, "units": {"speed": "m/s"}, "metrics": {}}
SEEDS = {
    "json": json.dumps(TRIAL).encode(),
    "table": table(PLAIN).encode(),
    "utf-16": table(PLAIN, ";").replace(".", ",").encode("utf-16"),
    "stamps": table(
        {"Time": [f"2025-01-02 10:00:{s:02}" for s in range(60)], "Speed [m/s]": SPEED[:60]}
    ).encode(),
    "long": outing.long_csv().encode(),
    "motec": outing.motec_csv('"Log Date","2023-04-04"\n"Beacon Markers","10 40"').encode(),
    "aim": outing.race_studio_2_csv().encode(),
    "racechrono": outing.racechrono_2_csv().encode(),
    "trackaddict": outing.trackaddict_csv().encode(),
    "garage61": outing.garage61_csv().encode(),
    "vbo": outing.vbo().encode(),
    "gpx": outing.gpx().encode(),
    "fit": outing.fit(),
    "laptimer": outing.laptimer((5.0, 6.0)),
    "nmea": outing.nmea().encode(),
    "racecapture": outing.racecapture_log().encode(),
    "forza": outing.forza_csv().encode(),
    "doves": outing.dovex().encode(),
    "conditions": ("Surface,wet\nFuel: 40 l\n" + table(PLAIN | {"Tyre": ["soft"] * len(SPEED)})).encode(),
    "ld": ld(ld_channel("Speed", SPEED, "m/s"), ld_channel("Beacon", np.arange(-5, 5, dtype="<i2"))),
    "ibt": outing.ibt(),
    "gzip": gzip.compress(table(PLAIN).encode()),
}
NASTY = [
    b"",
    b"\0",
    b"\n",
    b'"',
    b",",
    b";",
    b":",
    b"-",
    b"#",
    b"1e999",
    b"9" * 30,
    b"\xff\xff\xff\x7f",
    b"\xff" * 4,
]


def assert_sound_or_refused(data, **options):
    try:
        recording = read(data, **options)
    except InputError as error:
        str(error).encode()  # it must be fit to send
        return
    for series in recording.channels.values():
        assert len(series.time) == len(series.values) > 1
        assert np.isfinite(series.values).all()
        assert (np.diff(series.time) > 0).all()
    assert np.isfinite(recording.beacons).all()
    assert "\0" not in "".join([recording.vehicle or "", *recording.ignored, *recording.notes])
