"""A column's name, without what files write around it: case, punctuation, a unit and a device."""

import re
import unicodedata
from functools import lru_cache

from sports.units import is_unit

NO_UNIT = {"", "-", "--", "..", "#", "(null)", "no", "none", "n/a", "bool", "boolean", "on/off"}
_BRACKETED = re.compile(r"(.+?)\s*[(\[{]([^()\[\]{}]*)[)\]}]")
_SUFFIXED = re.compile(
    r"(.+?)(?:\s+in\s+|[\s_,/]+)(m[_/ ]s[_^]?2?|km[_/ ]h|deg[_/]s|[^\s_,]+)", re.IGNORECASE
)
_SOURCE = re.compile(r"\s+[*#]\w.*")  # "Speed (m/s) *obd", and the "speed #2" of a repeated name
_DEVICE = re.compile(r"[-_ ](obd|calc|canbus|can|gps|imu|acc|data)(?=\s*[(\[]|$)", re.IGNORECASE)
_PUNCTUATION = re.compile(r"[\W_]")
MAX_NAME_LENGTH = 200


@lru_cache(maxsize=4096)
def _short_key(name: str) -> str:
    return _PUNCTUATION.sub("", name.casefold())


def key(name: str) -> str:
    """A name without its case, spaces and punctuation."""
    return _short_key(name[:MAX_NAME_LENGTH])


def without_device(name: str) -> str:
    return _DEVICE.sub("", name)


@lru_cache(maxsize=4096)
def split_unit(name: str) -> tuple[str, str]:
    """The key and the unit of "Speed [km/h]", "Speed (mph) *OBD", "speed_kmh" or "Speed in km/h"."""
    name = _SOURCE.sub("", unicodedata.normalize("NFKC", name)).strip()
    if match := _BRACKETED.fullmatch(name):
        return key(match[1]), match[2].strip()
    if match := _SUFFIXED.fullmatch(name):
        unit = re.sub("[_ ]", "/", match[2], count=1).replace("_", "")
        if is_unit(unit) and not unit.isdigit():
            return key(match[1]), unit
    return key(name), "%" if name.endswith("%") else ""
