"""NMEA 0183 sentences from a GPS receiver, parsed by pynmea2."""

import math
import re
from datetime import UTC, date, datetime, time

import numpy as np
import pynmea2

from sports.formats import fixes
from sports.formats.errors import tally
from sports.formats.limits import MAX_SENTENCES, check_limit
from sports.formats.log import Log
from sports.formats.tables.clock import DAY, unwrap
from sports.formats.text import decode
from sports.formats.vocabulary import Vocabulary
from sports.units import convert

# Phones and serial terminals write their own text around each sentence.
_SENTENCE = re.compile(r"\$[A-OQ-Z][A-Z](?:RMC|GGA|GNS|GLL|VTG),[^$*\n]{10,120}(?:\*[0-9A-Fa-f]{2})?")
KNOT = float(convert(np.ones(1), "knots", "m/s")[0])


def matches(head: str) -> bool:
    return _SENTENCE.search(head) is not None


def read(data: bytes, vocabulary: Vocabulary) -> Log:
    text = decode(data)
    check_limit(text.count("$"), MAX_SENTENCES, "sentences")
    checked = "*" in text  # where sentences have checksums, one without was cut short
    rows: list[list[float]] = []  # the time of day, then `fixes.CHANNELS`: one for each moment
    first_day: tuple[int, date] | None = None
    damaged = unfixed = 0
    for found in _SENTENCE.finditer(text):
        try:
            sentence = pynmea2.parse(found[0].rstrip('", \t'), check=checked)
            if sentence.sentence_type != "VTG":
                if not _has_fix(sentence):
                    unfixed += 1
                    continue
                fix = [_seconds(sentence.timestamp), sentence.latitude, sentence.longitude, math.nan]
                if not rows or rows[-1][0] != fix[0]:
                    rows.append(fix)
            if rows and math.isnan(rows[-1][3]):
                rows[-1][3] = _speed(sentence)
        except (ValueError, TypeError, ArithmeticError):
            damaged += 1
            continue
        if not first_day and isinstance(day := getattr(sentence, "datestamp", None), date):
            first_day = len(rows) - 1, day
    table = np.array(rows).reshape(-1, 4)
    table[:, 0] = unwrap(table[:, 0], DAY)
    if first_day:
        row, day = first_day
        table[:, 0] += datetime.combine(day, time(), UTC).timestamp() - table[row, 0] // DAY * DAY
    notes = tally("Damaged sentences were left out", damaged)
    return fixes.log_of("NMEA", table, notes + tally("Sentences without a fix were left out", unfixed))


def _has_fix(sentence: pynmea2.TalkerSentence) -> bool:
    if sentence.sentence_type == "GNS":
        valid = sentence.mode_indicator.strip("N")
    else:
        valid = sentence.gps_qual if sentence.sentence_type == "GGA" else sentence.status == "A"
    return bool(valid and sentence.lat and sentence.lon)


def _seconds(clock: object) -> float:
    if not isinstance(clock, time):  # pynmea2 hands back the text of a field that it cannot convert
        raise TypeError(clock)
    return round(clock.hour * 3600 + clock.minute * 60 + clock.second + clock.microsecond / 1e6, 4)


def _speed(sentence: pynmea2.TalkerSentence) -> float:
    knots = getattr(sentence, "spd_over_grnd", getattr(sentence, "spd_over_grnd_kts", None))
    return math.nan if knots is None else float(knots) * KNOT
