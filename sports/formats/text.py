"""Compressed bytes to plain bytes, and bytes to text."""

import io

import charset_normalizer
from isal import igzip, isal_zlib

from sports.formats.errors import foreign, truncated
from sports.formats.limits import MAX_UNPACKED_BYTES, MAX_UPLOAD_BYTES, check_limit

GZIP_MAGIC = b"\x1f\x8b"
ENCODINGS = {"utf_8": "utf_8_sig", "utf_16": "utf_16", "cp1252": "cp1252"}
CHUNK_BYTES = 2**20
SAMPLE_BYTES = 2**16


def unpack(data: bytes) -> bytes:
    """The content of a gzip file, or any other data as it is."""
    check_limit(len(data), MAX_UPLOAD_BYTES, "bytes")
    if not data.startswith(GZIP_MAGIC):
        return data
    unpacked = io.BytesIO()
    stream: io.BufferedIOBase = igzip.IGzipFile(fileobj=io.BytesIO(data))  # type: ignore[no-untyped-call]
    try:
        with stream:
            # Measured before it is kept, so that a small file that unpacks without end takes no memory.
            check_limit(stream.seek(MAX_UNPACKED_BYTES + 1), MAX_UNPACKED_BYTES, "bytes once unpacked")
            stream.seek(0)
            while chunk := stream.read(CHUNK_BYTES):
                unpacked.write(chunk)
    except (EOFError, OSError, isal_zlib.error) as error:  # type: ignore[misc]
        raise truncated("it cannot be unpacked") from error
    return unpacked.getvalue()


def open_text(data: bytes) -> io.TextIOWrapper:
    """The data as a stream of text with Unix line ends and no byte order mark."""
    end = data.find(b"\n", SAMPLE_BYTES, 2 * SAMPLE_BYTES)
    sample = data[: end + end % 2 if end > 0 else 2 * SAMPLE_BYTES]  # cut between characters
    found = charset_normalizer.from_bytes(sample, cp_isolation=list(ENCODINGS), threshold=1.0)
    # In our order, not the library's: numbers give it no language to judge by.
    encoding = next(
        (ENCODINGS[name] for name in ENCODINGS if name in {match.encoding for match in found}), None
    )
    if encoding is None:
        raise foreign("it is not text in UTF-8, UTF-16 or Windows-1252")
    return io.TextIOWrapper(io.BytesIO(data), encoding, errors="replace")


def decode(data: bytes) -> str:
    return open_text(data).read()


def head(data: bytes) -> str:
    """Enough of the text to tell its format by."""
    return open_text(data).read(SAMPLE_BYTES)
