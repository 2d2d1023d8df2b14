"""Defines the `Log` that every format's reader returns, and the `Vocabulary` that recognises its columns.

A log holds columns under the file's own names and units. A vocabulary says which of the domain's channels,
conditions and metrics each column holds. `reading` applies it to turn a log into a recording.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from typing import ClassVar

import dateutil.parser

from sports import InputError
from sports.formats.decoding import MAX_MAGNITUDE, listing, printable
from sports.layout import StartLine
from sports.signals import Array, Series, alternatives, compatible, is_unit
from sports.spec import DISTANCE, TIME, DomainSpec
from sports.trial import ReadOptions, RecognisedColumn, Statements

JSON = "JSON"
TABLE = "table"
LONG_TABLE = "long table"
FRAMES = "frames"  # the unit of a clock that numbers the samples


@dataclass(frozen=True)
class Column:
    """One column of a file, under the file's own name and unit."""

    name: str
    unit: str  # empty where the file states none
    time: Array  # seconds from the start of the file, never falling
    values: Array  # NaN where missing
    labels: Sequence[str] = ()  # of a column of words: the values are positions among these
    meaning: str = ""  # our name for it, where the format fixes that


@dataclass(frozen=True)
class Log(Statements):
    """A file's columns and metadata as its reader found them, before they are matched to a
    domain's channels.
    """

    format: str
    columns: list[Column]  # only those that the vocabulary recognises
    names: list[str]  # of all the file's columns, recognised or not
    clock: RecognisedColumn | None = None  # the column that gave the time
    header: list[tuple[str, str]] = field(default_factory=list)  # labels and their values


def unique_names(names: Iterable[str]) -> list[str]:
    """Return printable names with repeats numbered, as in "speed #2", so that a caller can refer to each."""
    seen: Counter[str] = Counter()
    unique = []
    for name in map(printable, names):
        seen[name] += 1
        unique.append(f"{name} #{seen[name]}" if name and seen[name] > 1 else name)
    return unique


def place(latitude: float, longitude: float) -> StartLine | None:
    """Return coordinates as a `StartLine`, or None if the latitude or longitude is out of range."""
    on_earth = abs(latitude) <= 90 and abs(longitude) <= 180
    return StartLine(latitude=latitude, longitude=longitude) if on_earth else None


YEARS = range(1998, 2097)  # outside these, a logger's clock was never set


def parse_date(text: str, day_first: bool | None = None) -> datetime | None:
    """Parse a logger's date as UTC. Return None if it is invalid or implausible.

    An ambiguous date such as 03/04/2025 also gives None, unless `day_first` says how to read it.
    """
    orders = [True, False] if day_first is None else [day_first]
    if re.match(r"\s*\d{4}", text):
        orders = [False]
    try:
        dates = {
            dateutil.parser.parse(text[:80], default=datetime.min, dayfirst=order, ignoretz=True)  # noqa: DTZ901
            for order in orders
        }
    except (ValueError, ArithmeticError):
        return None
    date = dates.pop()
    return None if dates or date.year not in YEARS else date.replace(tzinfo=UTC)


def from_unix(seconds: float) -> datetime | None:
    first, last = (datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in (YEARS.start, YEARS.stop))
    return datetime.fromtimestamp(seconds, UTC) if first <= seconds < last else None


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
    """Return a name in lower case without spaces or punctuation, which is the form in which names are
    compared.
    """
    return _short_key(name[:MAX_NAME_LENGTH])


def without_device(name: str) -> str:
    return _DEVICE.sub("", name)


@lru_cache(maxsize=4096)
def split_unit(name: str) -> tuple[str, str]:
    """Split a heading such as "Speed [km/h]" or "speed_kmh" into its normalised name and its unit, if any."""
    name = _SOURCE.sub("", unicodedata.normalize("NFKC", name)).strip()
    if match := _BRACKETED.fullmatch(name):
        return key(match[1]), match[2].strip()
    if match := _SUFFIXED.fullmatch(name):
        unit = re.sub("[_ ]", "/", match[2], count=1).replace("_", "")
        if is_unit(unit) and not unit.isdigit():
            return key(match[1]), unit
    return key(name), "%" if name.endswith("%") else ""


SECOND_CHOICE = 1000  # added to the rank of a name that is known only without its device: "speed-obd"


@dataclass(frozen=True)
class Term:
    """Describes a channel or condition for recognition: its unit, its names in files and its valid range."""

    unit: str
    names: str = ""  # the keys that files use for this channel, best first, between spaces
    low: float = -MAX_MAGNITUDE  # a value outside this range is no measurement
    high: float = MAX_MAGNITUDE
    needs_unit: bool = False  # of a condition: files give it in several units, so none is assumed


_remembered = lru_cache(maxsize=1024)
"""Caches what a vocabulary says of a name, which the readers ask many times, and of file after file."""


class Vocabulary:
    """Matches a file's column names to a domain's channels, conditions and metrics.

    This class knows only the names in the spec. A sport subclasses it to add its loggers' names and
    conventions.
    """

    condition_terms: ClassVar[Mapping[str, Term]] = {}
    allows_rewinds: ClassVar[bool] = False  # whether files may come from a game that sets its clock back
    reads_metrics: ClassVar[bool] = True  # whether a column may hold one of the domain's metrics

    def __init__(self, spec: DomainSpec, options: ReadOptions, terms: Mapping[str, Term] | None = None):
        declared = {name: Term(channel.unit) for name, channel in spec.channels.items() if name != TIME}
        self.spec = spec
        self.options = options
        self.terms = {DISTANCE: Term("m")} | declared | dict(terms or {})
        for channel in options.columns:
            if channel != TIME and channel not in self.terms:
                raise InputError(
                    f"The stated columns name {channel[:64]!r}, which is no channel of this domain. "
                    f"Use: {listing([TIME, *self.terms])}."
                )
        self._ranks = _ranks(self.terms)
        self._conditions = _ranks({name: self.condition_term(name) for name in spec.conditions})
        self._metrics = {key(name): name for name in spec.metrics if self.reads_metrics}

    @_remembered
    def wants(self, name: str) -> bool:
        """Whether a column with this name holds a channel, a condition or a metric, and so must be parsed."""
        return bool(self.lookup(name) or self.condition_of(name) or self.metric_of(name))

    @_remembered
    def declares(self, name: str) -> bool:
        """Whether the domain declares something with this name. If so, a column such as `tempo` is not the
        time.
        """
        declared = {*self.spec.channels, *self.spec.conditions, *self.spec.metrics} - {TIME}
        return not {key(name), split_unit(name)[0]}.isdisjoint(map(key, declared))

    @_remembered
    def lookup(self, name: str) -> tuple[str, int] | None:
        """Return the channel that a column's name denotes and the name's rank (lower is better), or None."""
        for channel in self.options.columns:
            if self.is_stated(channel, name):
                return None if channel == TIME else (channel, 0)
        found = self._ranks.get(self.parts(name)[0])
        if name in self.terms and (found is None or found[0] != name):
            found = (name, 1)  # another channel's name differs from it only by case
        if found is None and (found := self._ranks.get(self.parts(without_device(name))[0])):
            found = (found[0], found[1] + SECOND_CHOICE)
        return None if found is None or found[0] in self.options.columns else found

    def channel_of(self, column: Column) -> tuple[str, int] | None:
        """Return a column's channel and rank, or None.

        The caller's column mapping takes precedence, then the meaning that the file format fixes, then the
        name.
        """
        found = self.lookup(column.name)
        return (
            self.lookup(column.meaning)
            if column.meaning and not (found and found[0] in self.options.columns)
            else found
        )

    @_remembered
    def condition_of(self, name: str) -> tuple[str, int] | None:
        """Return the condition that a column's name denotes and the name's rank (lower is better),
        or None.
        """
        found = self._conditions.get(key(name)) or self._conditions.get(split_unit(without_device(name))[0])
        return None if found is None or self.lookup(name) else found

    def condition_term(self, condition: str) -> Term:
        return self.condition_terms.get(condition) or Term(self.spec.conditions[condition].unit)

    def metric_of(self, name: str) -> str | None:
        found = self._metrics.get(key(name)) or self._metrics.get(split_unit(name)[0])
        return None if found is None or self.lookup(name) else found

    def holds_words(self, name: str) -> bool:
        found = self.condition_of(name)
        return bool(found and self.spec.conditions[found[0]].values)

    @_remembered
    def parts(self, name: str) -> tuple[str, str]:
        """Split a heading into its normalised name and unit, unless the apparent unit is part of a known
        name.

        For example, "Lat G" is not latitude in g, and a channel named "hip_h" is not in hours.
        """
        (bare, unit), whole = split_unit(name), key(name)

        def fits(reading: str) -> bool:
            return reading in self._ranks and compatible(unit, self.terms[self._ranks[reading][0]].unit)

        if name in self.terms:
            return whole, ""
        if whole != bare and whole in self._ranks and not fits(bare):
            return whole, unit if fits(whole) else ""
        return bare, unit

    def is_stated(self, channel: str, name: str) -> bool:
        """Whether the caller's column mapping assigns this column to this channel. Its unit may be
        left off.
        """
        stated = self.options.columns.get(channel, "").strip()
        if not stated:
            return False
        return stated.casefold() == name.casefold() or (key(stated) or None) in (
            key(name),
            split_unit(name)[0],
        )

    def stated_unit(self, channel: str, name: str) -> str | None:
        if not (units := {key(column): unit for column, unit in self.options.units.items()}):
            return None
        return next((units[k] for k in (key(name), split_unit(name)[0], key(channel)) if k in units), None)

    def certain_unit(
        self, channel: str, column: Column, known: Mapping[str, Series], default: str | None
    ) -> str | None:
        """Return the unit of a column that gives none, or None if it cannot be inferred with certainty."""
        return self.terms[channel].unit

    def is_in_seconds(self, step: float) -> bool:
        """Whether a time column that states no unit, and usually rises by this step, is in seconds."""
        return True

    def refine(self, channel: str, column: Column) -> tuple[str, Column] | None:
        """Let a sport correct a column's channel or unit from its values. Return both, or None to drop the
        column.
        """
        return channel, column

    def insists(self, channel: str, column: Column, plain: bool) -> bool:
        """Whether to refuse the file, rather than drop the column, when the column's unit is unclear.

        `plain` is true for a generic table, whose columns someone chose to send, and false for a logger's
        file.
        """
        return channel in self.spec.channels or self.spec.axis == DISTANCE

    def choices(self, channel: str) -> str:
        """Return the units that a user may state for a channel, as a list for an error message."""
        return alternatives(self.terms[channel].unit)

    def in_unit_of(self, condition: str, column: Column) -> Column:
        """Let a sport convert a condition's column between physical quantities, such as litres of fuel
        to kg.
        """
        return column


def _ranks(terms: Mapping[str, Term]) -> Mapping[str, tuple[str, int]]:
    """Map each normalised column name to its term and its rank. A term's own name ranks first by default."""
    listed = {
        name: (own, rank) for own, term in terms.items() for rank, name in enumerate(term.names.split(), 2)
    }
    return listed | {key(own): (own, 1) for own in terms if listed.get(key(own), ("",))[0] != own}
