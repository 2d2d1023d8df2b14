"""Telling a motion capture file's format from its content."""

import numpy as np

from sports.formats import json_trial
from sports.formats.decoding import head
from sports.formats.markers import bvh, c3d_file, json_markers, nexus, qualisys, table, trc
from sports.formats.markers.capture import Capture
from sports.formats.vocabulary import Vocabulary

TEXT_FORMATS = (trc, qualisys, nexus, bvh)


@np.errstate(all="ignore")  # a damaged file's numbers may overflow, and are then dropped as unseen
def read_capture(data: bytes, vocabulary: Vocabulary) -> Capture | None:
    """None for data that is in none of the marker formats. Raises InputError for a file that is damaged.

    `vocabulary` is that of the domain's sensors, whose tables are not markers.
    """
    if c3d_file.matches(data):
        return c3d_file.read(data)
    if json_trial.matches(data):
        return json_markers.read(data, vocabulary.spec) if json_markers.matches(data) else None
    opening = head(data)
    if module := next((module for module in TEXT_FORMATS if module.matches(opening)), None):
        capture: Capture = module.read(data)
        return capture
    found = table.find(data, opening, vocabulary)
    return table.read(found, vocabulary) if found else None
