"""Facts: the numbers that describe each segment of a trial."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from math import floor, inf, isclose, log10
from typing import Protocol, Self

import numpy as np

from sports.layout import Layout
from sports.signals import Indexes
from sports.spec import DomainSpec, ShownUnit, Values
from sports.trial import Array, Channels

Attribution = Callable[[], tuple[Array, Array]]
"""Works out the seconds [N, S, K] that each stage of a segment causes, wherever the clock shows them, and
what a general lack of pace costs in each segment [S], in proportion."""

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
    subskill: str | None = None
    drill: int = 0
    """Which of the subskill's drills suits it."""
    cause: bool = True
    """False for a mere result of the others, which is reported and never given as advice."""
    companion: str | None = None
    """A fact that has to change with it, as a later brake point needs a harder stop."""
    stage: int = 0
    """The stage of a segment whose loss it can explain."""
    place: bool = False
    """It is a place on the axis."""
    shown: ShownUnit | None = None
    """The unit of its phrases, if not the one that the spec displays."""

    def improvement(self, own: Values, other: Values) -> Values:
        """Above 0 if `other` is the better, below 0 if it is the worse, and 0 if that is not known."""
        if self.near is not None:
            return abs(own - self.near) - abs(other - self.near)
        return self.better * (other - own)

    def text(self, spec: DomainSpec, value: float, change: float = inf) -> str:
        """With enough decimals to tell it from a value that differs by `change`."""
        return written(spec, value, self.unit, min(self.least, abs(change) / 3), self.shown)

    def both(self, spec: DomainSpec, own: float, other: float) -> tuple[str, str]:
        """With one more decimal where rounding would make them differ by another amount than `order` says."""
        change, shown = other - own, self.shown or spec.display.units.get(self.unit)
        least, factor = min(self.least, abs(change) / 3), shown.factor if shown else 1
        first, second, gap = (
            round(each * factor, _decimals(least * factor)) for each in (own, other, change)
        )
        if not isclose(second - first, gap):
            least = 10.0 ** -(_decimals(least * factor) + 1) / factor
        return written(spec, own, self.unit, least, shown), written(spec, other, self.unit, least, shown)

    def order(self, spec: DomainSpec, change: float) -> str:
        """Such as "brake 14 m later"."""
        return (self.more if change > 0 else self.less).replace("{}", self.text(spec, abs(change), change))


TIME_TAKEN = Quantity("Time", "s", 0.01, "take {} longer", "take {} less", cause=False)


@dataclass(slots=True)
class Fact:
    """One quantity in one segment. In a what-if, `own` is its present value and `reference` the new."""

    label: str
    own: float
    reference: float | None
    unit: str
    place: bool
    """It is a place on the axis."""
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
    attribution: Attribution | None = None

    @classmethod
    def of(
        cls,
        quantities: Mapping[str, Quantity],
        found: Mapping[str, Array],
        attribution: Attribution | None = None,
    ) -> Self:
        """From an array [N, S] for each quantity that was found."""
        shown = {name: quantity for name, quantity in quantities.items() if name in found}
        return cls(shown, np.stack([found[name] for name in shown], axis=-1), attribution)


class FactReader(Protocol):
    def read(self, spec: DomainSpec, layout: Layout, trials: Channels) -> Facts:
        """Of aligned trials, stacked to [N, T]."""

    def measured(self, channels: Collection[str]) -> dict[str, str]:
        """For each subskill whose name claims more than these channels show, what was really measured."""


def stacked(trials: Sequence[Channels]) -> Channels:
    """[N, T] for each channel that any trial has, with NaN for the trials that lack it."""
    names = dict.fromkeys(name for trial in trials for name in trial)
    lacking = np.full(len(next(iter(trials[0].values()))), np.nan)
    return {name: np.array([trial.get(name, lacking) for trial in trials]) for name in names}


def spans(layout: Layout) -> tuple[Indexes, Indexes]:
    """[S] each: the points of the axis that are nearest to each segment's start and end."""
    points = np.rint(_edges(layout)).astype(np.intp).clip(0, len(layout.axis.values) - 1)
    return points[:-1], points[1:]


def segment_times(layout: Layout, elapsed: Array) -> Array:
    """[N, T] -> [N, S]"""
    edges = _edges(layout)
    before = edges.astype(np.intp).clip(0, elapsed.shape[1] - 2)
    moments: Array = elapsed[:, before] + (edges - before) * (elapsed[:, before + 1] - elapsed[:, before])
    return np.diff(moments)


def _edges(layout: Layout) -> Array:
    """[S + 1]: the segments' boundaries, in steps of the axis."""
    first, second = layout.axis.values[:2]
    places = np.array([layout.segments[0].start, *(segment.end for segment in layout.segments)])
    return np.asarray((places - first) / (second - first))


def average(values: Array, axis: int = 0) -> Array:
    """The mean of what is known, and NaN where nothing is. numpy's own warns of that, and is slower."""
    known = np.isfinite(values)
    count = known.sum(axis)
    return np.asarray(np.where(known, values, 0).sum(axis) / np.where(count, count, np.nan))


def written(spec: DomainSpec, value: float, unit: str, least: float, shown: ShownUnit | None = None) -> str:
    """In the unit that the sport displays, with just enough decimals to show a difference of `least`."""
    if shown := shown or spec.display.units.get(unit):
        value, least, unit = value * shown.factor, least * shown.factor, shown.unit
    return f"{value:z.{_decimals(least)}f}{'' if unit in ('%', '°', '') else ' '}{unit}"


def _decimals(least: float) -> int:
    return max(-floor(log10(least) + 0.15), 0) if least > 0 else 2
