"""Racelogic's .vbo, which RaceBox, RaceChrono and others also write: sections, then a table."""

import re
from collections import defaultdict
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np

from sports.formats.decoding import MAX_COLUMNS, check_limit, open_text, printable, truncated
from sports.formats.log import Column, Log, parse_date, place, unique_names
from sports.formats.tables.cells import DAY, clock_of, read_cells, unwrap
from sports.formats.tables.plain import log_of, wanted_columns
from sports.formats.tables.table import Table, labelled_line
from sports.formats.vocabulary import Vocabulary, key, split_unit, without_device
from sports.layout import StartLine
from sports.units import compatible, is_unit

HEAD_LENGTH = 2**21  # [circuit details] may hold an outline of the circuit
STANDARD_UNITS = {"velocity": "km/h", "latacc": "g", "longacc": "g"}
DEGREES_PER_MINUTE = {"lat": 1 / 60, "long": -1 / 60, "lng": -1 / 60, "lon": -1 / 60}  # west is positive
DEGREES_PER_MINUTE |= {"latitude": 1 / 60, "longitude": -1 / 60}
MAX_LINE_OFFSET = 0.002  # degrees from the nearest fix, about 200 m
_SECTION = re.compile(r"^\[(header|column names)\]", re.IGNORECASE | re.MULTILINE)


def matches(head: str) -> bool:
    return _SECTION.search(head, 0, 2**12) is not None


def read(data: bytes, vocabulary: Vocabulary) -> Log:
    sections, first_row = _sections(data)
    table = _table(data, sections, first_row, vocabulary)
    clock_name = next((name for name in table.names if key(name) == "time"), None)
    if clock_name is None:
        raise truncated("it names no column time")
    cells = read_cells(table, [clock_name, *wanted_columns(table, vocabulary)])
    digits = cells.numbers(clock_name)  # hhmmss.ss
    seconds = digits // 10_000 * 3600 + digits // 100 % 100 * 60 + digits % 100
    clock = clock_of(cells, clock_name, unwrap(seconds, DAY), "s")
    log = log_of("Racelogic .vbo", cells, clock, vocabulary)
    columns = [_in_degrees(column) for column in log.columns]
    start, finish = (_gate(kind, sections["laptiming"], columns) for kind in ("start", "finish"))
    return replace(
        log,
        columns=columns,
        start_line=start,
        finish_line=finish if start and finish != start else None,
        header=[said for line in sections["comments"] if (said := labelled_line(printable(line)))],
        recorded_at=_date(" ".join(sections[""]), clock.origin),
    )


def _sections(data: bytes) -> tuple[dict[str, list[str]], int]:
    """The lines of each section, with the first row as [data], and how many lines lie above that row."""
    sections: dict[str, list[str]] = defaultdict(list)
    section = ""
    for number, line in enumerate(map(str.strip, open_text(data).read(HEAD_LENGTH).split("\n"))):
        if line.startswith("[") and line.endswith("]"):
            section = line[1:-1].lower()
        elif line or section == "channel units":
            sections[section].append(line)
            if section == "data":
                return sections, number
    raise truncated("it has no rows of data")


def _table(data: bytes, sections: dict[str, list[str]], start: int, vocabulary: Vocabulary) -> Table:
    header = sections["header"]
    names = " ".join(sections["column names"]).replace(",", " ").split() or header
    check_limit(len(names), MAX_COLUMNS, "columns")
    titles = header if len(header) == len(names) else [title for title in header if "velocity" in title][:1]
    listed = _listed_units(sections["channel units"], names, vocabulary)
    units = []
    for index, name in enumerate(names):
        title = titles[index] if titles is header else "".join(titles) * (key(name) == "velocity")
        units.append(
            split_unit(printable(title))[1]
            or STANDARD_UNITS.get(key(without_device(name)))
            or printable(listed[index])
        )
    delimiter = next((mark for mark in "\t " if mark in sections["data"][0]), ",")
    return Table(data, delimiter, [], unique_names(names), units, start)


def _listed_units(lines: list[str], names: list[str], vocabulary: Vocabulary) -> list[str]:
    """Return each column's line of [channel units], where a blank line means that it has no unit.

    The section leaves out the standard channels, which come first, so it is matched from its end. One blank
    line usually closes it, but writers differ. Any other number is used only if the units then fit better.
    """
    blanks = next((count for count, line in enumerate(reversed(lines)) if line), 0)
    channels = [found[0] if (found := vocabulary.lookup(name)) else None for name in names]

    def matched(closing: int) -> list[str]:
        return ([""] * len(names) + lines[: len(lines) - closing])[-len(names) :]

    def fitting(units: list[str]) -> int:
        pairs = zip(channels, units, strict=True)
        known = [(vocabulary.terms[name].unit, unit) for name, unit in pairs if name and is_unit(unit)]
        return sum(1 if compatible(*pair) else -1 for pair in known)

    return max(map(matched, [min(blanks, 1), *range(min(blanks, len(names)) + 1)]), key=fitting)


def _in_degrees(column: Column) -> Column:
    factor = DEGREES_PER_MINUTE.get(key(column.name))
    return replace(column, unit="deg", values=column.values * factor) if factor else column


def _gate(kind: str, gates: list[str], columns: list[Column]) -> StartLine | None:
    """The middle of a gate. Makers differ on which coordinate comes first, so the fixes decide."""
    gate = next((line for line in gates if line.lower().startswith(kind)), "")
    numbers = [float(number) for number in re.findall(r"[-+]?\d{1,6}\.\d+", gate[:200])[:4]]
    fixes = {
        DEGREES_PER_MINUTE[key(c.name)] > 0: c.values
        for c in columns[::-1]
        if key(c.name) in DEGREES_PER_MINUTE
    }
    if len(numbers) < 4 or len(fixes) < 2:
        return None
    middle = np.reshape(numbers, (2, 2)).mean(axis=0) / 60
    for north, west in (middle, middle[::-1]):
        near = np.hypot(fixes[True] - north, fixes[False] + west) < MAX_LINE_OFFSET
        if near.any():
            return place(north, -west)
    return None


def _date(opening: str, time_of_day: float) -> datetime | None:
    """The day from "File created on 31/07/2026 @ 09:55", and the time from the first row."""
    found = re.search(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}", opening)
    day = parse_date(found[0], day_first=True) if found else None
    return day + timedelta(seconds=time_of_day % DAY) if day else None
