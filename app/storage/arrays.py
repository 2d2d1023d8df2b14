"""Packs a trial's channels, a small uploaded file and a sketch into the bytes that the database stores.

Uploads pack them, and jobs and answers unpack them. The first byte of packed channels names their encoding.
Channels are rounded to whole steps of a power of ten, and the differences between neighbours are compressed.
A file comes back byte for byte.
"""

import struct
from collections.abc import Collection

import numpy as np
import orjson
import pyarrow as pa
from isal import isal_zlib as zlib  # the same format, at four times the speed
from numpy.typing import NDArray
from safetensors.numpy import load

from sports.layout import Sketch
from sports.signals import Array, Channels
from sports.spec import TIME

_PLAIN, _DIFFERENCED = b"\x01", b"\x03"  # earlier releases wrote safetensors: 1 if plain, and 2 if compressed
_EXACT_DIGITS, _DERIVED_DIGITS = 7, 5  # of a channel's usual range
_DOUBLE_DIGITS = 15  # that a double holds
_MAX_DECIMALS = 22  # the largest power of ten that a double holds exactly

_TEXT_HEADER = struct.Struct("<xII")  # a NUL, which no gzip starts with, the rows and their padded length
_MAX_CELL_WIDTH = 24
_POINT, _SEPARATOR = 1, 2
_KINDS = bytes(_SEPARATOR if byte in b",;\t \n" else _POINT if byte in b"." else 0 for byte in range(256))


def pack_channels(channels: Channels, recorded: Collection[str] = ()) -> bytes:
    """Round and compress a trial's channels into bytes for the database.

    Time and the channels named in `recorded`, which came straight from the file, keep seven decimal digits of
    their usual range. A number that was written with no more therefore comes back exactly. Derived channels
    keep five digits. The uploaded file is stored separately, without loss.
    """
    if not channels:
        return b""
    names = sorted(channels)
    values = np.array([channels[name] for name in names], np.float64)
    is_missing = ~np.isfinite(values)
    (missing,) = is_missing.ravel().nonzero()
    if missing.size:  # repeat the sample before, whose difference is zero, or else the first that is present
        values[is_missing] = 0
        values[:, 0], is_missing[:, 0] = values[np.arange(len(names)), is_missing.argmin(axis=1)], False
        before = np.maximum.accumulate(np.arange(values.size) * ~is_missing.ravel())
        values.ravel()[missing] = values.ravel()[before[missing]]
    digits = [_EXACT_DIGITS if name == TIME or name in recorded else _DERIVED_DIGITS for name in names]
    decimals = _decimals(values, np.array(digits))
    values *= 10.0 ** decimals[:, None]
    whole = np.rint(values, out=values).astype(np.int64)
    steps = whole[:, 1:] - whole[:, :-1]
    resolutions = np.maximum(np.gcd.reduce(steps, axis=1), 1)
    steps //= resolutions[:, None]
    changes = steps.copy()
    changes[:, 1:] -= steps[:, :-1]
    is_smooth = np.abs(changes).sum(axis=1) < np.abs(steps).sum(axis=1)  # second differences are then smaller
    steps[is_smooth] = changes[is_smooth]
    # Small steps of either sign get zeros in their high bytes, which then compress together.
    folded = ((steps << 1) ^ (steps >> 63)).astype("<u8", copy=False)
    width = max((int(folded.max(initial=0)).bit_length() + 7) // 8, 1)
    planes = folded.reshape(-1, 1).view(np.uint8)[:, :width].T
    header = [
        names,
        np.array([whole[:, 0], resolutions, decimals, is_smooth]).tolist(),
        steps.shape[1],
        width,
    ]
    gaps = np.concatenate([missing[:1], missing[1:] - missing[:-1]]).astype("<u4").tobytes()
    stream, blocks = (
        zlib.compressobj(1),
        [orjson.dumps(header) + b"\n", *(plane.tobytes() for plane in planes), gaps],
    )
    # Each plane ends a block, and so gets a Huffman code of its own.
    compressed = [stream.compress(block) + stream.flush(zlib.Z_SYNC_FLUSH) for block in blocks]
    return b"".join([_DIFFERENCED, *compressed, stream.flush()])


def _decimals(values: Array, digits: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return how many decimal places to keep for each channel, judged by its range without outliers."""
    tail = values.shape[1] // 10
    lowest, low, high, highest = np.sort(values, axis=1)[:, [0, tail, -1 - tail, -1]].T
    with np.errstate(divide="ignore"):
        wanted = digits - np.ceil(np.log10(np.where(high > low, high - low, highest - lowest)))
        possible = _DOUBLE_DIGITS - np.ceil(np.log10(np.maximum(np.abs(lowest), np.abs(highest))))
    return np.asarray(np.minimum(np.minimum(wanted, possible), _MAX_DECIMALS), np.int64)


def unpack_channels(blob: bytes) -> Channels:
    """Return packed channels by name, in alphabetical order."""
    if not blob:
        return {}
    content = blob[1:] if blob[:1] == _PLAIN else zlib.decompress(blob[1:])
    if blob[:1] != _DIFFERENCED:
        return {name: values.astype(np.float64) for name, values in sorted(load(content).items())}
    header, _, body = content.partition(b"\n")
    names, scales, count, width = orjson.loads(header)
    (first, resolutions, decimals, is_smooth), size = np.array(scales)[:, :, None], len(names) * count
    planes = np.frombuffer(body, np.uint8, width * size).reshape(width, len(names), count)
    folded = planes[-1].astype(np.int64)
    for plane in planes[-2::-1]:
        folded = folded << 8 | plane
    steps = ((folded >> 1) ^ -(folded & 1)) * resolutions
    steps = np.where(is_smooth, steps.cumsum(axis=1), steps)
    values = np.concatenate([first, steps], axis=1).cumsum(axis=1) / 10.0**decimals
    values.ravel()[np.frombuffer(body[width * size :], "<u4").cumsum()] = np.nan
    return dict(zip(names, values, strict=True))


def pack_text(text: bytes) -> bytes:
    """Compress a text table or a JSON list of numbers losslessly, to about two thirds of its gzip size.

    The text must hold no NUL, because cells are padded with NULs to one width, with their decimal points in
    line. Transposing then puts each digit beside the same digit of the next sample, which compresses well. No
    number is parsed, so a wrong guess at the columns costs only space.
    """
    kinds = np.frombuffer(text.translate(_KINDS)[:-1] + bytes([_SEPARATOR]), np.uint8)
    (marks,) = (kinds > 0).nonzero()
    (lasts,) = (kinds[marks] == _SEPARATOR).nonzero()
    ends = marks[lasts] + 1
    starts = np.append(0, ends[:-1])
    before_point = marks[np.append(0, lasts[:-1] + 1)] - starts
    leading = np.maximum(_usual_length(before_point) - before_point, 0)
    filled = leading + ends - starts
    width = _usual_length(filled)  # a longer cell takes several
    trailing = -filled % width
    is_text = np.tile([False, True, False], len(ends))
    is_text = is_text.repeat(np.column_stack([leading, ends - starts, trailing]).ravel())
    middle = text[len(text) // 2 :].split(b"\n", 2)[1:-1]  # one whole line, if there is one
    columns = 1 + b"".join(middle).translate(_KINDS).count(_SEPARATOR)
    padded = np.zeros((len(is_text) // (columns * width) + 1, columns * width), np.uint8)
    padded.ravel()[: len(is_text)][is_text] = np.frombuffer(text, np.uint8)
    return _TEXT_HEADER.pack(*padded.shape) + bytes(pa.compress(padded.T.tobytes(), "zstd", asbytes=True))


def _usual_length(lengths: NDArray[np.intp]) -> int:
    """Return the cell width that fits 99.5% of these lengths, up to `_MAX_CELL_WIDTH`."""
    counts = np.bincount(np.minimum(lengths, _MAX_CELL_WIDTH)).cumsum()
    return int(counts.searchsorted(0.995 * len(lengths)))


def unpack_text(blob: bytes) -> bytes:
    rows, row_length = _TEXT_HEADER.unpack_from(blob)
    transposed = pa.decompress(blob[_TEXT_HEADER.size :], rows * row_length, "zstd", asbytes=True)
    return np.frombuffer(transposed, np.uint8).reshape(row_length, rows).T.tobytes().replace(b"\0", b"")


def pack_sketch(sketch: Sketch) -> bytes:
    return zlib.compress(sketch.model_dump_json().encode(), level=1)


def unpack_sketch(blob: bytes) -> Sketch:
    return Sketch.model_validate_json(zlib.decompress(blob))
