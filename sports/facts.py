"""Defines facts, which are the numbers that describe each segment of a trial, such as a brake point.

Each sport has a `FactReader`, which turns aligned trials into `Facts`. The segment comparison and the advice
in `assessment` know a sport only through the `Quantity` and `Incident` descriptions that come with them.
`Facts.occurrences` detects incidents, such as slides, from the facts.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from math import floor, inf, log10
from typing import Protocol, Self

import numpy as np

from sports.layout import Layout
from sports.signals import Array, Channels, Indexes
from sports.spec import DomainSpec, ShownUnit

DECIMALS = 4
_NOISE = 2.0  # standard deviations between trials, which widen the threshold of each sign of an incident
_OFTEN = 1 / 3  # of the trials: an incident that comes this often is a fault, whatever it costs
_SEVERE = 1.7  # times the threshold of a suspicion


@dataclass(frozen=True)
class Quantity:
    """One kind of fact, such as a brake point."""

    label: str
    unit: str
    min_reported_difference: float
    """The smallest difference that an athlete can act on. Differences are ranked in multiples of it."""
    more: str
    """The instruction for raising the value, with a placeholder for the amount: "brake {} later"."""
    less: str
    better: int = 0
    """1 where more is better, -1 where less is, and 0 where only the data can tell."""
    near: float | None = None
    """The ideal value, for a quantity that is best near a target."""
    subskills: tuple[str, ...] = ()
    """The subskills whose weakness can cause a poor value, the most direct first."""
    drill: int = 0
    """The index of the drill to recommend, among the drills of the first subskill."""
    cause: bool = True
    """False for a fact that is reported, but is never named as the cause of a loss."""
    companions: tuple[str, ...] = ()
    """Other facts that are advised together with this one if they also differ from the reference. For
    example, a later brake point needs a harder stop.
    """
    requires: str | None = None
    """Another fact that must also differ for this one to count as a fault. For example, a harder stop gains
    nothing unless the brake point moves too.
    """
    follows: str = ""
    """Another fact that raises this one. For example, a faster arrival makes for a harder stop."""
    inputs: tuple[tuple[str, int], ...] = ()
    """For an outcome such as a speed: the facts that the athlete can change to improve it, the most direct
    first, each with the direction that helps (0 if either may)."""
    upstream: tuple[str, ...] = ()
    """The facts earlier in the kinematic chain that feed this one. If one is poor, it is the root cause."""
    stage: int = 0
    """The index of the part of a segment, such as a corner's entry, whose time loss this fact can explain."""
    growth: float = 1
    """The exponent with which time loss grows with the difference from the reference. Above 1, the first step
    of a correction gains the most, and below 1 the least.
    """
    plausible: float = inf
    """The largest believable difference from the reference. A larger one is ignored, because it means that
    two different events were measured.
    """
    absolute: bool = False
    """Whether a large value raises a suspicion of an incident even if the reference's is as large."""
    place: bool = False
    """Whether the value is a position on the course's axis."""
    channel: str | None = None
    """The channel on whose plot the fact can be seen."""
    peak: bool = False
    """Whether the value is the position at which `channel` peaks."""
    shown: ShownUnit | None = None
    """The unit to use in advice, if it is not the spec's display unit."""

    def text(self, spec: DomainSpec, value: float, change: float = inf) -> str:
        """Format a value with enough decimals to distinguish it from a value that differs by `change`."""
        return written(spec, value, self.unit, min(self.min_reported_difference, abs(change) / 3), self.shown)

    def order(self, spec: DomainSpec, change: float) -> str:
        """Format a change in the value as an instruction, such as "brake 14 m later"."""
        return (self.more if change > 0 else self.less).replace("{}", self.text(spec, abs(change), change))

    def direction(self, change: float) -> str:
        """Return the same instruction without its amount, such as "brake later"."""
        return " ".join((self.more if change > 0 else self.less).replace("{}", "").split())


TIME_TAKEN = Quantity("Time", "s", 0.01, "take {} longer", "take {} less", cause=False)


@dataclass(frozen=True)
class Incident:
    """A kind of loss of control, such as a slide. Advice addresses it before any advice to go faster."""

    cause: str
    signs: tuple[Mapping[str, float], ...]
    """Alternative patterns that identify the incident. A pattern maps facts to the difference from the
    reference that each must reach in one trial, in signed multiples of the fact's least reported difference.
    The first fact of a pattern is the one that the page marks, so it must be visible on an aligned trace.
    """
    happened: str
    """What the athlete did, in the past tense."""
    remedies: tuple[tuple[str, int], ...]
    """The facts to change, each with its direction. The first one measured in the segment is advised."""
    cue: str
    subskills: tuple[str, ...]
    drill: int
    tolerated: float
    """The share of trials that must have the incident for it to explain a loss, unless their mean shows it.
    A rarer incident still rules out advice to go faster, but a rarer suspicion is ignored.
    """
    overdone: tuple[str, ...] = ()
    """Facts of which one must exceed the reference's for a remedy to be advised. Otherwise the cue is all."""
    suspected: bool = False
    """Whether the signs are too weak to name the incident. They still rule out advice to go faster, but the
    cause is then a fact, and a remedy is advised only if the athlete goes further in it than the reference.
    """


@dataclass(frozen=True)
class Occurrence:
    """The evidence that one person had an incident in one segment."""

    incident: Incident
    signs: tuple[str, ...]  # the facts of the pattern that matched best
    severity: Array  # [N]: each trial's evidence in multiples of the threshold, so 1 or more if it happened
    established: bool  # whether it is common enough to explain what the segment loses

    @property
    def severe(self) -> bool:
        """Whether the incident is confirmed, or is suspected and far beyond its threshold on some trial."""
        return not self.incident.suspected or bool(self.severity.max() >= _SEVERE)

    @property
    def frequent(self) -> bool:
        """Whether the incident happened on a third of the trials or more."""
        return self.count >= _OFTEN * len(self.severity)

    @property
    def count(self) -> int:
        """The number of trials on which the incident happened. It is 0 if only their mean shows it."""
        return int((self.severity >= 1).sum())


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
    """The values of Q quantities for N trials in S segments."""

    quantities: Mapping[str, Quantity]
    """The descriptions of the quantities in time order, so that a cause comes before its effects."""
    values: Array
    """[N, S, Q], NaN where a trial or a segment does not show the quantity."""
    attribution: Callable[[], tuple[Array, Array]] | None = None
    """A function that returns two arrays: the seconds [N, S, K] attributed to each of a segment's K stages,
    even if they elapse further on, and each segment's relative sensitivity [S] to a general lack of pace.
    """
    incidents: Sequence[Incident] = ()
    """The sport's kinds of incident, in the order in which they are checked."""
    linked: Sequence[tuple[int, int]] = ()
    """Pairs of segments that run together, so that more speed in one worsens an incident in the other."""

    @classmethod
    def of(cls, quantities: Mapping[str, Quantity], found: Mapping[str, Array]) -> Self:
        """Build `Facts` from one array [N, S] for each quantity, omitting any that `found` lacks."""
        shown = {name: quantity for name, quantity in quantities.items() if name in found}
        return cls(shown, np.stack([found[name] for name in shown], axis=-1))

    def occurrences(
        self, trials: Array, mean: Array, reference: Array, scatter: Array
    ) -> dict[int, Occurrence]:
        """Detect incidents, such as slides, in one person's facts, and return them by segment index.

        `trials` [N, S, Q] are the person's facts and `mean` [S, Q] their mean. They are compared with
        `reference` [S, Q], and each threshold is widened by `scatter` [S, Q], the standard deviation between
        trials. For a suspicion, the mean's threshold is not widened, so that a driver is held back when in
        doubt. If several incidents match, one that is frequent enough to explain the segment's loss is
        preferred, then one that is confirmed and not merely suspected, and then the first.
        """
        found: dict[int, Occurrence] = {}
        names, noise = list(self.quantities), _NOISE * scatter
        own = np.concatenate([trials, mean[None]])  # the last row is the mean
        relative = own - reference
        # With no reference to go by, or one that slides too, the size of some facts speaks for itself.
        absolute = np.array([quantity.absolute for quantity in self.quantities.values()])
        face_value = np.where(absolute, own, relative)
        relative = np.where(absolute & np.isnan(relative), own, relative)
        # A mean of many trials is surer than one trial, and needs down to half of the threshold.
        relative[-1] /= (1 + len(trials) ** -0.5) / 2
        face_noise = np.where(absolute, 0, noise) * (np.arange(len(own)) < len(own) - 1)[:, None, None]

        for incident in self.incidents:
            values, widening = (face_value, face_noise) if incident.suspected else (relative, noise)
            signs = [sign for sign in incident.signs if sign.keys() <= self.quantities.keys()]
            by_sign = np.zeros((len(signs), *own.shape[:2]))
            for row, sign in zip(by_sign, signs, strict=True):
                columns = [names.index(fact) for fact in sign]
                least = [self.quantities[fact].min_reported_difference * size for fact, size in sign.items()]
                thresholds = np.copysign(np.hypot(least, widening[..., columns]), least)
                np.fmax((values[..., columns] / thresholds).min(-1), 0, out=row)
            reached = by_sign.max(0, initial=0)
            severity = reached[:-1] if len(own) > 2 else reached[1:]
            share = (severity >= 1).mean(0)
            established = (reached[-1] >= 1) | (share >= incident.tolerated)
            seen = established if incident.suspected else established | (share > 0)
            for segment in np.flatnonzero(seen).tolist():
                plainest = signs[np.square(by_sign[..., segment]).sum(1).argmax()]
                new = Occurrence(incident, tuple(plainest), severity[:, segment], bool(established[segment]))
                found[segment] = max(
                    found.get(segment, new),
                    new,
                    key=lambda each: (each.established, not each.incident.suspected),
                )
        return found


class FactReader(Protocol):
    def read(self, spec: DomainSpec, layout: Layout, trials: Channels, *, times_only: bool = False) -> Facts:
        """Return the facts of aligned trials, which are stacked to [N, T].

        With `times_only`, a reader may save work by leaving out all but the segments' times and attribution.
        """

    def measured(self, channels: Collection[str]) -> dict[str, str]:
        """Return a phrase on what is really measured, for each subskill that the channels show in part."""


def stacked(trials: Sequence[Channels]) -> Channels:
    """Return [N, T] for each channel that any trial has, with NaN for the trials that lack it."""
    names = dict.fromkeys(name for trial in trials for name in trial)
    lacking = np.full(len(next(iter(trials[0].values()))), np.nan)
    return {name: np.array([trial.get(name, lacking) for trial in trials]) for name in names}


def spans(layout: Layout) -> tuple[Indexes, Indexes]:
    """Return two arrays [S]: the indexes of the axis points nearest to each segment's start and end."""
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


def written(
    spec: DomainSpec, value: float, unit: str, resolution: float, shown: ShownUnit | None = None
) -> str:
    """Format a value in the sport's display unit, with just enough decimals to show `resolution`."""
    if shown := shown or spec.display.units.get(unit):
        value, resolution, unit = value * shown.factor, resolution * shown.factor, shown.unit
    return f"{value:z.{_decimals(resolution)}f}{'' if unit in ('%', '°', '') else ' '}{unit}"


def _decimals(resolution: float) -> int:
    return max(-floor(log10(resolution) + 0.15), 0) if resolution > 0 else 2
