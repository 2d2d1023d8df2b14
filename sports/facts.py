"""Facts: the numbers that describe each segment of a trial, and what a sport says about each kind.

Each sport has a `FactReader`, which turns aligned trials into `Facts`. The segment comparison and the advice
in `assessment` know a sport only through the `Quantity` and `Incident` descriptions that come with them.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from math import floor, inf, log10
from typing import Protocol, Self

import numpy as np

from sports.layout import Layout
from sports.signals import Indexes
from sports.spec import DomainSpec, ShownUnit
from sports.trial import Array, Channels

DECIMALS = 4


@dataclass(frozen=True)
class Quantity:
    """One kind of fact, such as a brake point."""

    label: str
    unit: str
    least: float
    """The smallest difference that anyone can act on. Differences rank in multiples of it."""
    more: str
    """What to do to raise it, beginning with a verb: "brake {} later"."""
    less: str
    better: int = 0
    """1 where more is better, -1 where less is, and 0 where only the data can tell."""
    near: float | None = None
    """The value at which it is best, if there is one."""
    subskills: tuple[str, ...] = ()
    """Those whose weakness can cause it, the most direct first."""
    drill: int = 0
    """Which of the first subskill's drills suits it."""
    cause: bool = True
    """False for a fact that is reported, but is never named as the cause of a loss."""
    companions: tuple[str, ...] = ()
    """Facts that have to change with it if they differ too, as a later brake point needs a harder stop."""
    requires: str | None = None
    """A fact without which it is no fault, as a harder stop from the same brake point gains nothing."""
    inputs: tuple[tuple[str, int], ...] = ()
    """For an outcome such as a speed: the facts that the athlete can change to improve it, the most direct
    first, each with the direction that helps (0 if either may)."""
    upstream: tuple[str, ...] = ()
    """The facts earlier in a chain that feed it, of which a poor one is the real cause."""
    stage: int = 0
    """The stage of a segment whose loss it can explain."""
    growth: int = 1
    """The power of the gap with which its loss grows. Above 1, the first step gains the most."""
    plausible: float = inf
    """A larger difference means that two different events were measured, and nothing is made of it."""
    place: bool = False
    """It is a place on the axis."""
    channel: str | None = None
    """The trace that shows it."""
    peak: bool = False
    """It is the place at which that trace peaks."""
    shown: ShownUnit | None = None
    """The unit of its phrases, if not the one that the spec displays."""

    def text(self, spec: DomainSpec, value: float, change: float = inf) -> str:
        """Write a value with enough decimals to tell it from a value that differs by `change`."""
        return written(spec, value, self.unit, min(self.least, abs(change) / 3), self.shown)

    def order(self, spec: DomainSpec, change: float) -> str:
        """Write a change as an order, such as "brake 14 m later"."""
        return (self.more if change > 0 else self.less).replace("{}", self.text(spec, abs(change), change))


TIME_TAKEN = Quantity("Time", "s", 0.01, "take {} longer", "take {} less", cause=False)


@dataclass(frozen=True)
class Incident:
    """A way of going over the limit, which must be cured before any advice to go faster."""

    cause: str
    signs: tuple[Mapping[str, float], ...]
    """It happened if every fact of any one sign differs from the reference by this signed multiple of its
    `least`."""
    happened: str
    """What the athlete did, in the past tense."""
    remedies: tuple[tuple[str, int], ...]
    """Facts to change, each with its direction. The first that the segment shows is advised."""
    cue: str
    subskills: tuple[str, ...]
    drill: int
    tolerated: float
    """A severe case on less than this share of the trials is a caution, and not a fault."""


@dataclass(slots=True)
class Fact:
    """One quantity in one segment. In a what-if, `own` is its present value and `reference` the new."""

    label: str
    own: float
    reference: float | None
    unit: str
    place: bool
    """It is a place on the axis."""
    channel: str | None = None
    """The trace that shows it."""
    peak: bool = False
    """It is the place at which that trace peaks."""
    spread: float | None = None
    """In a debrief, its standard deviation over the outing."""
    clear: bool | None = None
    """In a debrief, whether it differs from the reference's by more than noise."""


@dataclass(frozen=True)
class Facts:
    """Of N trials in S segments."""

    quantities: Mapping[str, Quantity]
    """In the order in which they happen, so that a cause comes before its effects."""
    values: Array
    """[N, S, Q], NaN where a trial or a segment does not show the quantity."""
    attribution: Callable[[], tuple[Array, Array]] | None = None
    """Returns the seconds [N, S, K] that each stage of a segment causes, wherever the clock shows them, and
    what a general lack of pace costs in each segment [S], in proportion."""
    incidents: Sequence[Incident] = ()
    """In the order in which they are looked for."""

    @classmethod
    def of(cls, quantities: Mapping[str, Quantity], found: Mapping[str, Array]) -> Self:
        """Stack an array [N, S] for each quantity that was found."""
        shown = {name: quantity for name, quantity in quantities.items() if name in found}
        return cls(shown, np.stack([found[name] for name in shown], axis=-1))


class FactReader(Protocol):
    def read(self, spec: DomainSpec, layout: Layout, trials: Channels) -> Facts:
        """Return the facts of aligned trials, which are stacked to [N, T]."""

    def measured(self, channels: Collection[str]) -> dict[str, str]:
        """For each subskill whose name claims more than these channels show, what was really measured."""


def stacked(trials: Sequence[Channels]) -> Channels:
    """Return [N, T] for each channel that any trial has, with NaN for the trials that lack it."""
    names = dict.fromkeys(name for trial in trials for name in trial)
    lacking = np.full(len(next(iter(trials[0].values()))), np.nan)
    return {name: np.array([trial.get(name, lacking) for trial in trials]) for name in names}


def spans(layout: Layout) -> tuple[Indexes, Indexes]:
    """Return the points of the axis [S] that are nearest to each segment's start and end."""
    points = np.rint(_edges(layout)).astype(np.intp).clip(0, len(layout.axis.values) - 1)
    return points[:-1], points[1:]


def segment_times(layout: Layout, elapsed: Array) -> Array:
    """Return the time [N, S] spent in each segment, from the time elapsed [N, T] at each point."""
    edges = _edges(layout)
    before = edges.astype(np.intp).clip(0, elapsed.shape[1] - 2)
    moments: Array = elapsed[:, before] + (edges - before) * (elapsed[:, before + 1] - elapsed[:, before])
    return np.diff(moments)


def _edges(layout: Layout) -> Array:
    """Return the segments' boundaries [S + 1], in steps of the axis."""
    first, second = layout.axis.values[:2]
    places = np.array([layout.segments[0].start, *(segment.end for segment in layout.segments)])
    return np.asarray((places - first) / (second - first))


def average(values: Array, axis: int = 0) -> Array:
    """Return the mean of what is known, and NaN where nothing is. `np.nanmean` warns, and is slower."""
    known = np.isfinite(values)
    count = known.sum(axis)
    return np.asarray(np.where(known, values, 0).sum(axis) / np.where(count, count, np.nan))


def written(spec: DomainSpec, value: float, unit: str, least: float, shown: ShownUnit | None = None) -> str:
    """Write a value in the unit that the sport displays, with just enough decimals to show `least`."""
    if shown := shown or spec.display.units.get(unit):
        value, least, unit = value * shown.factor, least * shown.factor, shown.unit
    return f"{value:z.{_decimals(least)}f}{'' if unit in ('%', '°', '') else ' '}{unit}"


def _decimals(least: float) -> int:
    return max(-floor(log10(least) + 0.15), 0) if least > 0 else 2
