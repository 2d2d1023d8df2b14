"""MoTeC's .ldx, the XML beside an .ld. It holds the beacons that the .ld itself often lacks."""

import re
from dataclasses import replace
from xml.etree import ElementTree

from sports.errors import InputError
from sports.formats.errors import printable, tally
from sports.formats.limits import check_xml
from sports.formats.log import Log

ROOT = "<LDXFile"
OVERHANG = 0.5  # seconds past the last sample, since a simulator closes the file on the line
_LAP_TIME = re.compile(r"(?:(\d{1,3}):)?(\d{1,4}(?:[.,]\d+)?)")


def with_sidecar(log: Log, text: str) -> Log:
    """Its beacons replace the log's own, because i2 keeps a user's corrections there."""
    root = _parse(text)
    end = max((column.time[-1] for column in log.columns if len(column.time)), default=0.0)
    try:
        stated = {
            float(marker.attrib["Time"].replace(",", ".")) / 1e6
            for marker in root.iter("Marker")
            if marker.get("ClassName", "BCN") == "BCN"
        }
    except (KeyError, ValueError):
        raise InputError(
            "A beacon in the .ldx has no time. Send it as it was saved, or leave it out."
        ) from None
    beacons = sorted(time for time in stated if 0 <= time <= end + OVERHANG)
    notes = tally(
        "Beacons in the .ldx that lie outside the recording were left out", len(stated) - len(beacons)
    )
    details = {entry.get("Id"): entry.get("Value", "") for entry in root.iterfind(".//Details/*")}
    best = _LAP_TIME.fullmatch(details.get("Fastest Time", ""))
    seconds = 60 * int(best[1] or 0) + float(best[2].replace(",", ".")) if best else 0
    return replace(
        log,
        beacons=beacons or log.beacons,
        best_lap_time=seconds if 0 < seconds <= end else log.best_lap_time,
        header=[
            *log.header,
            *((printable(label), printable(v)) for label, v in details.items() if label and v),
        ],
        notes=log.notes + notes,
    )


def _parse(text: str) -> ElementTree.Element:
    check_xml(text)
    if ROOT not in text:
        raise InputError(
            "The file sent beside the recording is not a MoTeC .ldx. Send that, or leave it out."
        )
    try:
        return ElementTree.fromstring(text[text.index(ROOT) :])
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(
            f"The .ldx is truncated or damaged: {printable(str(error))}. Copy it again, or leave it out."
        ) from None
