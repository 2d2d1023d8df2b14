"""Unpacks and decodes an upload within the limits on its size, and words the refusals that readers share.

Every reader gets its bytes from `unpack` and its text from `open_text`, so a limit that is enforced here
holds for every format.
"""

import importlib
import io
import re
from typing import Any

import charset_normalizer
from isal import igzip, isal_zlib

from sports import InputError, TooLargeError

MAX_UPLOAD_BYTES = 2**30
MAX_UNPACKED_BYTES = 2**30
MAX_TEXT_BYTES = 2**28
MAX_DOCUMENT_BYTES = 2**26
MAX_JSON_VALUES = 3_000_000
MAX_XML_TAGS = 1_500_000
MAX_SENTENCES = 1_000_000
MAX_FIT_MESSAGES = 300_000
MAX_ROWS = 5_000_000
MAX_COLUMNS = 2_000
MAX_SAMPLES = 30_000_000  # in the columns that are read
MAX_LINE_LENGTH = 2**18
MAX_SECONDS = 25 * 3600
MAX_MAGNITUDE = 1e12  # its square still fits the model's 32-bit floats


def check_limit(count: float, limit: int, what: str) -> None:
    if count > limit:
        raise TooLargeError(
            f"The upload has more than {limit:,} {what}. Export a shorter stretch or fewer channels."
        )


def truncated(evidence: str) -> InputError:
    """Return the error for a file of a known format that is incomplete or damaged."""
    return InputError(f"The file is truncated or damaged: {evidence}. Export or copy it again, whole.")


def foreign(evidence: str) -> InputError:
    """Return the error for a file that is in no supported format."""
    return InputError(
        f"The file is in no format that is read here: {evidence}. "
        "Send the logger's own file, or a CSV export with a header row, time and the domain's channels."
    )


def printable(text: str, length: int = 100) -> str:
    """Return text from a file shortened and without control characters, so it is safe to store and quote."""
    return "".join(filter(str.isprintable, " ".join(text[: 4 * length].split())))[:length]


def listing(names: list[str], most: int = 30) -> str:
    """Join names with commas for a message, and count those beyond the first `most`."""
    shown = ", ".join(printable(name, 40) for name in names[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown


def tally(what: str, count: int) -> list[str]:
    """Return a list with the one note "what: count.", or an empty list if the count is 0."""
    return [f"{what}: {count:,}."] if count else []


GZIP_MAGIC = b"\x1f\x8b"
ENCODINGS = {"utf_8": "utf_8_sig", "utf_16": "utf_16", "cp1252": "cp1252"}
CHUNK_BYTES = 2**20
SAMPLE_BYTES = 2**16
_XML_DECLARATION = re.compile(r"^\s*<\?xml[^>]{0,200}>")


def unpack(data: bytes) -> bytes:
    """Return gzip data decompressed, and any other data unchanged. Raises TooLargeError past the
    size limits.
    """
    check_limit(len(data), MAX_UPLOAD_BYTES, "bytes")
    if not data.startswith(GZIP_MAGIC):
        return data
    unpacked = io.BytesIO()
    stream: io.BufferedIOBase = igzip.IGzipFile(fileobj=io.BytesIO(data))  # type: ignore[no-untyped-call]
    try:
        with stream:
            # The size is measured before anything is kept, so that a decompression bomb takes no memory.
            check_limit(stream.seek(MAX_UNPACKED_BYTES + 1), MAX_UNPACKED_BYTES, "bytes once unpacked")
            stream.seek(0)
            while chunk := stream.read(CHUNK_BYTES):
                unpacked.write(chunk)
    except (EOFError, OSError, isal_zlib.error) as error:  # type: ignore[misc]
        raise truncated("it cannot be unpacked") from error
    return unpacked.getvalue()


def open_text(data: bytes) -> io.TextIOWrapper:
    """Return a stream of the data's text, with Unix line ends and no byte order mark.

    Every format that is made of lines is read through this, so no reader meets a line that is too long.
    """
    stream = _text_stream(data)
    longest, start = MAX_LINE_LENGTH * (2 if stream.encoding == "utf_16" else 1), 0
    while (end := start + longest) < len(data):
        start = 1 + max(data.rfind(b"\n", start, end + 1), data.rfind(b"\r", start, end + 1))
        check_limit(0 if start else MAX_LINE_LENGTH + 1, MAX_LINE_LENGTH, "characters in a line")
    return stream


def decode(data: bytes) -> str:
    """Return the whole text of a format that is made of lines."""
    check_limit(len(data), MAX_TEXT_BYTES, "bytes of text in a format that is read whole")
    check_limit(max(data.count(b"\n"), data.count(b"\r")), MAX_ROWS, "rows")
    return open_text(data).read()


def decode_document(data: bytes, kind: str) -> str:
    """Return the text of JSON or XML, which is parsed whole and may be a single line."""
    check_limit(len(data), MAX_DOCUMENT_BYTES, f"bytes of {kind}")
    return _text_stream(data).read()


def checked_xml(text: str) -> str:
    """Return XML without its declaration, whose encoding no longer holds once the text is decoded."""
    check_limit(text.count("<"), MAX_XML_TAGS, "tags in its XML")
    if "<!ENTITY" in text:
        raise foreign("its XML declares entities, which no logger does")
    return _XML_DECLARATION.sub("", text, count=1)


def head(data: bytes) -> str:
    """Return the start of the data as text, which is enough to detect its format."""
    return _text_stream(data).read(SAMPLE_BYTES)


def _text_stream(data: bytes) -> io.TextIOWrapper:
    end = data.find(b"\n", SAMPLE_BYTES, 2 * SAMPLE_BYTES)
    sample = data[: end + end % 2 if end > 0 else 2 * SAMPLE_BYTES]  # cut between characters
    if sample.isascii() and b"\0" not in sample:
        return io.TextIOWrapper(io.BytesIO(data), "utf_8", errors="replace")
    found = charset_normalizer.from_bytes(sample, cp_isolation=list(ENCODINGS), threshold=1.0)
    # In our order, not the library's: numbers give it no language to judge by.
    encoding = next(
        (ENCODINGS[name] for name in ENCODINGS if name in {match.encoding for match in found}), None
    )
    if encoding is None:
        raise foreign("it is not text in UTF-8, UTF-16 or Windows-1252")
    return io.TextIOWrapper(io.BytesIO(data), encoding, errors="replace")


def load_library(name: str, format: str) -> Any:
    """Import and return the library `name`, or raise InputError saying that `format` cannot be read.

    Readers import their libraries this way, so that a missing or broken one disables only its own format.
    """
    try:
        return importlib.import_module(name)
    except (ImportError, OSError) as error:
        raise InputError(
            f"This server cannot read {format}, because its library {name} does not load "
            f"({type(error).__name__}). Send a CSV export, or have the operator install it again."
        ) from error
