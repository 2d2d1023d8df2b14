"""Channels as bytes: one byte that names the encoding, then safetensors."""

import numpy as np
from isal import isal_zlib as zlib  # the same format, at four times the speed
from safetensors.numpy import load, save

from sports.layout import Sketch
from sports.trial import Channels

_PLAIN, _DEFLATED = b"\x01", b"\x02"


def pack_aligned(channels: Channels) -> bytes:
    """Single precision and uncompressed: training reads thousands of these."""
    return _PLAIN + save(
        {name: np.ascontiguousarray(values, np.float32) for name, values in channels.items()}
    )


def pack_samples(channels: Channels) -> bytes:
    """Double precision, which latitude needs, and compressed: these are seldom read."""
    plain = save({name: np.ascontiguousarray(values, np.float64) for name, values in channels.items()})
    return _DEFLATED + zlib.compress(plain, level=1)


def unpack_channels(blob: bytes) -> Channels:
    arrays = load(zlib.decompress(blob[1:]) if blob[:1] == _DEFLATED else blob[1:])
    return {name: arrays[name].astype(np.float64) for name in sorted(arrays)}


def pack_sketch(sketch: Sketch | None) -> bytes:
    return zlib.compress(sketch.model_dump_json().encode(), level=1) if sketch else b""


def unpack_sketch(blob: bytes) -> Sketch:
    return Sketch.model_validate_json(zlib.decompress(blob))
