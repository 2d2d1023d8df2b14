"""Packs a trial's channels, and a file's sketch of its course, into the bytes that the database stores.

Uploads pack them, and jobs and answers unpack them. The first byte of packed channels names their encoding,
and the rest holds safetensors.
"""

from collections.abc import Collection
from typing import Any

import numpy as np
from isal import isal_zlib as zlib  # the same format, at four times the speed
from numpy.typing import NDArray
from safetensors.numpy import load, save

from sports.layout import Sketch
from sports.signals import Array, Channels

_PLAIN, _DIFFERENCED = b"\x01", b"\x03"  # stored samples may also start with 2: plain arrays, compressed
_RECORDED_DIGITS, _DERIVED_DIGITS = 7, 5  # of a channel's usual range
_EXACT_DIGITS = 15  # that a double holds
_MAX_DECIMALS = 22  # the largest power of ten that a double holds exactly


def pack_aligned(channels: Channels) -> bytes:
    """Pack aligned channels in single precision, uncompressed, since training reads thousands of these."""
    return _PLAIN + save(
        {name: np.ascontiguousarray(values, np.float32) for name, values in channels.items()}
    )


def pack_samples(channels: Channels, derived: Collection[str] = ()) -> bytes:
    """Pack samples as compressed differences between rounded values. The upload itself is kept whole.

    Each channel keeps seven decimal digits of its usual range, so that a number which was written with no
    more comes back exactly. A channel that was `derived` from others keeps five.
    """
    values = np.array(list(channels.values()), np.float64)
    missing = ~np.isfinite(values)
    if missing.any():  # repeat the sample before, whose difference is zero
        seen = np.where(missing, missing.argmin(axis=1)[:, None], np.arange(values.shape[1]))
        before = np.maximum.accumulate(seen, axis=1)
        values = np.take_along_axis(np.where(missing, 0, values), before, axis=1)
    digits = np.array([_DERIVED_DIGITS if name in derived else _RECORDED_DIGITS for name in channels])
    decimals = _decimals(values, digits)
    steps = np.diff(np.rint(values * 10.0 ** decimals[:, None]).astype(np.int64), axis=1, prepend=0)
    resolutions = np.maximum(np.gcd.reduce(steps[:, 1:], axis=1), 1)
    first, steps = steps[:, 0].copy(), steps[:, 1:] // resolutions[:, None]
    # Small steps of either sign get zeros in their high bytes, which then compress together.
    planes = ((steps << 1) ^ (steps >> 63)).astype("<u8").view(np.uint8).reshape(len(channels), -1, 8)
    width = (int(2 * np.abs(steps).max(initial=1)).bit_length() + 7) // 8
    tensors = {
        "names": np.frombuffer("\n".join(channels).encode(), np.uint8),
        "scales": np.array([first, resolutions, decimals]),
        "missing": np.packbits(missing, axis=1),
        "planes": np.ascontiguousarray(planes[:, :, :width].transpose(2, 0, 1)),
    }
    return _DIFFERENCED + zlib.compress(save(tensors), level=1)


def _decimals(values: Array, digits: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return how many decimal places to keep for each channel, judged by its range without outliers."""
    ordered, tail = np.sort(values, axis=1), values.shape[1] // 10
    usual, whole = ordered[:, -1 - tail] - ordered[:, tail], ordered[:, -1] - ordered[:, 0]
    with np.errstate(divide="ignore"):
        wanted = digits - np.ceil(np.log10(np.where(usual > 0, usual, whole)))
        possible = _EXACT_DIGITS - np.ceil(np.log10(np.abs(ordered[:, [0, -1]]).max(axis=1)))
    return np.asarray(np.minimum(np.minimum(wanted, possible), _MAX_DECIMALS), np.int64)


def unpack_channels(blob: bytes) -> Channels:
    arrays = load(blob[1:] if blob[:1] == _PLAIN else zlib.decompress(blob[1:]))
    if blob[:1] == _DIFFERENCED:
        arrays = _undifferenced(arrays)
    return {name: arrays[name].astype(np.float64) for name in sorted(arrays)}


def _undifferenced(tensors: dict[str, NDArray[Any]]) -> Channels:
    first, resolutions, decimals = tensors["scales"][:, :, None]
    folded = sum(plane.astype(np.int64) << 8 * place for place, plane in enumerate(tensors["planes"]))
    steps = ((folded >> 1) ^ -(folded & 1)) * resolutions
    values = np.cumsum(np.hstack([first, steps]), axis=1) / 10.0**decimals
    values[np.unpackbits(tensors["missing"], axis=1, count=values.shape[1]).astype(bool)] = np.nan
    return dict(zip(tensors["names"].tobytes().decode().split("\n"), values, strict=True))


def pack_sketch(sketch: Sketch) -> bytes:
    return zlib.compress(sketch.model_dump_json().encode(), level=1)


def unpack_sketch(blob: bytes) -> Sketch:
    return Sketch.model_validate_json(zlib.decompress(blob))
