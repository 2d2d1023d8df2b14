"""The limits on XML, which is parsed whole."""

from sports.formats.errors import foreign
from sports.formats.limits import MAX_XML_BYTES, MAX_XML_TAGS, check_limit


def check_xml(text: str) -> None:
    check_limit(len(text), MAX_XML_BYTES, "characters of XML")
    check_limit(text.count("<"), MAX_XML_TAGS, "tags in its XML")
    if "<!ENTITY" in text:
        raise foreign("its XML declares entities, which no logger does")
