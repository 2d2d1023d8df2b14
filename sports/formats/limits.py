"""What one upload may hold. An hour at 60 Hz with 300 channels is 216,000 rows and about 600 MB of text."""

from sports.errors import TooLargeError
from sports.formats.errors import foreign

MAX_UPLOAD_BYTES = 2**30
MAX_UNPACKED_BYTES = 2**30
MAX_JSON_BYTES = 2**26
MAX_JSON_VALUES = 3_000_000
MAX_XML_BYTES = 2**26
MAX_XML_TAGS = 1_500_000
MAX_SENTENCES = 1_000_000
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


def check_xml(text: str) -> None:
    """XML is parsed whole."""
    check_limit(len(text), MAX_XML_BYTES, "characters of XML")
    check_limit(text.count("<"), MAX_XML_TAGS, "tags in its XML")
    if "<!ENTITY" in text:
        raise foreign("its XML declares entities, which no logger does")
