"""C3D, the binary format that every motion capture system can write.

No one library reads them all. `c3d` refuses the small inconsistencies that laboratories' software leaves,
and `ezc3d` refuses big-endian files. Both stop without a word where a truncated file ends.
"""

import io
import struct
import tempfile
import warnings

import c3d
import ezc3d
import numpy as np

from sports.errors import InputError
from sports.formats.decoding import MAX_SAMPLES, check_limit, printable, truncated
from sports.formats.isolation import run_isolated
from sports.formats.markers.capture import MAX_MARKERS, Capture, by_marker, check_complete, frame_times
from sports.trial import Array

SIGNATURE = 0x50
BLOCK = 512
PROCESSORS = (b"T", b"U", b"V")  # Intel, DEC and MIPS
RESIDUAL = 3  # the column that is negative where a marker was not seen
MAX_FRAMES = 500_000
LABELS = ("LABELS", "LABELS2", "LABELS3")  # 255 to a parameter
PATIENCE = 30.0  # seconds, and one more for each megabyte
_FRAMES = struct.Struct("<6xHH")  # the first and the last


def matches(data: bytes) -> bool:
    if len(data) < 2 or data[1] != SIGNATURE:
        return False
    parameters = (data[0] - 1) * BLOCK
    return data[0] == 2 or (b"\0" in data[:BLOCK] and data[parameters + 3 : parameters + 4] in PROCESSORS)


def read(data: bytes) -> Capture:
    if len(data) <= max(data[0], 1) * BLOCK:
        raise truncated("it ends within its header")
    try:
        with warnings.catch_warnings(action="ignore"):
            return _read_strictly(c3d.Reader(io.BytesIO(data)))
    except InputError:
        raise
    except Exception:  # the library meets a surprise with whatever error its next line raises
        return run_isolated(_read_leniently, data, PATIENCE + len(data) / 1e6)


def _read_strictly(reader: c3d.Reader) -> Capture:
    count, claimed = int(reader.point_used), int(reader.frame_count)
    _check_size(count, claimed)
    frames = [points for _, points, _ in reader.read_frames(analog_transform=False)]
    check_complete(claimed, len(frames))
    labels = (reader.get(f"POINT:{part}") for part in LABELS)
    names = [str(name) for part in labels if part is not None for name in part.string_array]
    points = np.array(frames, dtype=np.float64)
    paths = np.where(points[:, :, RESIDUAL, None] < 0, np.nan, points[:, :, :3])
    unit = reader.get("POINT:UNITS")
    return _capture(names, paths, float(reader.point_rate), unit.string_value if unit else "")


def _read_leniently(data: bytes) -> Capture:
    with tempfile.NamedTemporaryFile(suffix=".c3d") as file:
        file.write(data)
        file.flush()
        content = ezc3d.c3d(file.name)
    points, stated = content["data"]["points"], content["parameters"]["POINT"]
    first, last = _FRAMES.unpack_from(data)  # the library rewrites its own copy to what it has found
    _check_size(*points.shape[1:])
    check_complete(last - first + 1, points.shape[2])
    names = [str(name) for part in LABELS if part in stated for name in stated[part]["value"]]
    unit = "".join(stated["UNITS"]["value"][:1]) if "UNITS" in stated else ""
    return _capture(names, points[:3].T, float(content["header"]["points"]["frame_rate"]), unit)


def _check_size(markers: int, frames: int) -> None:
    if not markers:
        raise InputError("The C3D file holds no markers. Export it again with its 3D trajectories.")
    check_limit(markers, MAX_MARKERS, "markers")
    check_limit(frames, MAX_FRAMES, "frames")
    check_limit(3 * markers * frames, MAX_SAMPLES, "samples in its markers")


def _capture(names: list[str], paths: Array, rate: float, unit: str) -> Capture:
    names = names[: paths.shape[1]]
    time = frame_times(np.arange(len(paths), dtype=np.float64), rate)
    return Capture("C3D", time, by_marker(names, paths[:, : len(names)]), printable(unit) or None)
