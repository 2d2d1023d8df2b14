"""Marker recordings for tests: a simulated one, and writers for each format."""

import io
import warnings

import c3d
import numpy as np
import orjson

from sports.baseball.motion import SensorVocabulary
from sports.baseball.simulator import SwingSimulator
from sports.baseball.spec import BASEBALL
from sports.baseball.sport import Baseball
from sports.formats.markers import reading
from sports.layout import ContextSettings
from sports.trial import ReadOptions

RATE = 120


def read_capture(data):
    return reading.read_capture(data, SensorVocabulary(BASEBALL, ReadOptions()))


def simulated_markers(seed=0):
    """One right-handed swing in metres, with the torso's peak near frame 78 of 138."""
    simulator = SwingSimulator()
    return read_capture(simulator.trial(simulator.people(1, seed=0)[0], "tee", seed)).markers


def read(data, spec=BASEBALL, **options):
    return Baseball().read(data, spec, ContextSettings(), None, ReadOptions(**options))


def swings(markers, **layout):
    return read(as_json(markers, **layout)).trials


def as_json(markers, rate=RATE, unit="m", **more):
    clock = {} if "time" in more else {"rate": rate}
    body = {"markers": {name: path.tolist() for name, path in markers.items()}, **clock, **more}
    return orjson.dumps(body | ({"units": {"markers": unit}} if unit else {}))


def _cells(markers, gap=""):
    return [
        [gap if np.isnan(v) else f"{1000 * v:.3f}" for v in row] for row in np.hstack([*markers.values()])
    ]


def _text(rows, delimiter):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows).encode()


def as_trc(markers, rate=RATE, delimiter="\t", decimals=5):
    cells = _cells(markers)
    head = [
        ["PathFileType", 4, "(X/Y/Z)", "swing.trc"],
        ["DataRate", "CameraRate", "NumFrames", "NumMarkers", "Units"],
        [rate, rate, len(cells), len(markers), "mm"],
        ["Frame#", "Time", *(cell for name in markers for cell in (name, "", ""))],
        ["", "", *(f"{axis}{n + 1}" for n in range(len(markers)) for axis in "XYZ")],
        [],
    ]
    return _text(head + [[n + 1, f"{n / rate:.{decimals}f}", *row] for n, row in enumerate(cells)], delimiter)


def as_nexus(markers, rate=RATE):
    head = [
        ["Devices"],
        [10 * rate],
        ["", "", "Plate - Force", "", ""],
        ["Frame", "Sub Frame", "Fx", "Fy", "Fz"],
        ["", "", "N", "N", "N"],
        [501, 0, 1.5, 2.5, -700.0],
        [],
        ["Trajectories"],
        [rate],
        ["", "", *(cell for name in markers for cell in (name, "", ""))],
        ["Frame", "Sub Frame", *"XYZ" * len(markers)],
        ["", "", *["mm"] * 3 * len(markers)],
    ]
    return _text([*head, *([n + 501, 0, *row] for n, row in enumerate(_cells(markers))), []], ",")


def as_qualisys(markers, rate=RATE, timed=True, column_header=True):
    cells = _cells(markers, gap="0.000")
    head = [
        ["NO_OF_FRAMES", len(cells)],
        ["NO_OF_MARKERS", len(markers)],
        ["FREQUENCY", rate],
        ["TIME_STAMP", "2026-03-04, 15:19:24.317", 1483.68],
        ["DATA_INCLUDED", "3D"],
        ["EVENT", "contact", 88, 0.725],
        ["MARKER_NAMES", *markers],
    ]
    if column_header:
        head.append(["Frame", "Time"] * timed + [f"{name} {axis}" for name in markers for axis in "XYZ"])
    return _text(head + [[n + 1, f"{n / rate:.5f}"] * timed + row for n, row in enumerate(cells)], "\t")


def as_c3d(markers, rate=RATE):
    writer = c3d.Writer(point_rate=float(rate), point_units="mm  ")
    writer.set_point_labels(list(markers))
    for frame in np.stack([*markers.values()], axis=1):
        points = np.zeros((len(markers), 5), np.float32)
        points[:, :3] = np.nan_to_num(1000 * frame, nan=123.0)
        points[:, 3] = -np.isnan(frame[:, 0]).astype(float)
        writer.add_frames([(points, np.empty((0, 0)))])
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        writer.write(file)
    return file.getvalue()


def as_marker_table(markers, rate=RATE, axes=("[0]", "[1]", "[2]")):
    head = ["Time", *(name + axis for name in markers for axis in axes)]
    return _text([head, *([f"{n / rate:.5f}", *row] for n, row in enumerate(_cells(markers)))], ",")


def as_bvh(markers, rate=RATE):
    """A joint with channels of its own position for each marker, under a root that stays at the origin."""
    joint = "JOINT {}\n{{\n\tOFFSET 1 2 3\n\tCHANNELS 3 Xposition Yposition Zposition\n}}\n"
    cells = _cells(markers, gap="nan")
    head = "HIERARCHY\nROOT Origin\n{\nOFFSET 0 0 0\nCHANNELS 0\n" + "".join(map(joint.format, markers))
    return f"{head}}}\nMOTION\nFrames: {len(cells)}\nFrame Time: {1 / rate:.7f}\n".encode() + _text(
        cells, " "
    )


LANDMARKS = {"Shoulder": 11, "Elbow": 13, "Wrist": 15, "Hip": 23, "Knee": 25}


def _landmarks(markers):
    """MediaPipe's 33, each with x, y, z and visibility, as [frames, 33, 4]. Unseen ones are poor guesses."""
    points = np.full((len(markers["LHip"]), 33, 4), 0.9)
    for name, path in markers.items():
        if name[1:] in LANDMARKS:
            seen = np.isfinite(path[:, :1])
            guessed = np.hstack([np.where(seen, path, 0.3), np.where(seen, 0.99, 0.05)])
            points[:, LANDMARKS[name[1:]] + (name[0] == "R")] = guessed.round(5)
    return points


def as_mediapipe(markers, column="landmark_{number}_{part}", first=0, last="visibility"):
    names = [column.format(number=n + first, part=part) for n in range(33) for part in (*"xyz", last)]
    return _text([["frame", *names], *([n, *row.ravel()] for n, row in enumerate(_landmarks(markers)))], ",")


def as_long_mediapipe(markers):
    rows = [[n, i, *point] for n, frame in enumerate(_landmarks(markers)) for i, point in enumerate(frame)]
    return _text([["frame", "landmark", "x", "y", "z", "visibility"], *rows], ",")


def as_deeplabcut(markers, individual=None, parts="xyz"):
    columns = [(name, part) for name in markers for part in parts]
    head = [
        ["scorer", *["DLC_resnet50_swingsJan1shuffle1_1000"] * len(columns)],
        *([["individuals", *[individual] * len(columns)]] if individual else []),
        ["bodyparts", *(name for name, _ in columns)],
        ["coords", *(part for _, part in columns)],
    ]
    return _text([*head, *([n, *row] for n, row in enumerate(_cells(markers)))], ",")
