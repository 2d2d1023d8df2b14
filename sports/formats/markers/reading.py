"""Telling a motion capture file's format from its content."""

from sports.formats import json_trial
from sports.formats.markers import c3d_file, json_markers, nexus, qualisys, trc
from sports.formats.markers.capture import Capture
from sports.formats.text import SAMPLE_BYTES, open_text
from sports.spec import DomainSpec

TEXT_FORMATS = (trc, qualisys, nexus)


def read_capture(data: bytes, spec: DomainSpec) -> Capture | None:
    """None for data that is in none of the marker formats. Raises InputError for a file that is damaged."""
    if c3d_file.matches(data):
        return c3d_file.read(data)
    if json_trial.matches(data):
        return json_markers.read(data, spec) if json_markers.matches(data) else None
    head = open_text(data).read(SAMPLE_BYTES)
    return next((module.read(data) for module in TEXT_FORMATS if module.matches(head)), None)
