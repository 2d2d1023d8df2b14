"""Measures the facts of a sport that only a spec defines: statistics of its channels in each segment.

The debrief and the comparisons read them through `sports.facts`.
"""

from collections.abc import Collection, Iterator

import numpy as np

from sports.facts import TIME_TAKEN, Facts, Quantity, segment_times, spans
from sports.layout import Layout
from sports.signals import Channels, Indexes, Mask, average
from sports.spec import DURATION, TIME, DomainSpec, MetricSpec, Near, Statistic
from sports.trial import statistic_of

# The smallest reported difference, as a fraction of a fact's typical size or, for a level such as a mean, of
# its channel's standard deviation.
_NOTABLE = 0.05
_LEVELS = ("mean", "median", "min", "max", "change")


class DeclaredFacts:
    def read(self, spec: DomainSpec, layout: Layout, trials: Channels, *, times_only: bool = False) -> Facts:
        starts, ends = spans(layout)
        points = starts[:, None] + np.arange((ends - starts).max() + 1)
        clock = np.tile(layout.axis.values, (len(next(iter(trials.values()))), 1))
        times = segment_times(layout, trials.get(TIME, clock))
        quantities, found = {}, {}
        for name, channel, statistic, metric in _wanted(spec, trials):
            inside = (points <= ends[:, None]) & _in_part(spec, layout, metric, points)
            values = np.where(inside, trials[channel][:, np.minimum(points, ends[:, None])], np.nan)
            seen = np.isfinite(values).sum(-1) > np.maximum(inside.sum(-1) / 2, 1)
            found[name] = np.where(seen, statistic_of(statistic, values, times), np.nan)
            if statistic in _LEVELS:
                size = statistic_of("sd", trials[channel].ravel(), 1)
            else:
                size = average(np.abs(found[name]).ravel())
            quantities[name] = _quantity(spec, name, channel, statistic, metric, _NOTABLE * float(size))
        # If performance is not a time, a longer segment may be better, so neither direction is preferred.
        timed = spec.performance.metric == DURATION
        better = (1 if spec.performance.better == "higher" else -1) * timed
        min_difference = _NOTABLE / 5 * float(average(times.ravel()))
        quantities[TIME] = Quantity(
            "Time", "s", min_difference, TIME_TAKEN.more, TIME_TAKEN.less, better, cause=not timed
        )
        return Facts.of(quantities, found | {TIME: times})

    def measured(self, channels: Collection[str]) -> dict[str, str]:
        return {}


def _wanted(spec: DomainSpec, trials: Channels) -> Iterator[tuple[str, str, Statistic, MetricSpec | None]]:
    """Yield the facts to measure: a channel's declared statistics, or its mean and range if it has none."""
    for channel in spec.modelled_channels:
        if channel not in trials:
            continue
        own = [
            (name, m.statistic, m) for name, m in spec.metrics.items() if m.channel == channel and m.statistic
        ]
        yield from ((name, channel, statistic, metric) for name, statistic, metric in own)
        if not own:
            yield f"{channel}_mean", channel, "mean", None
            yield f"{channel}_range", channel, "range", None


def _in_part(spec: DomainSpec, layout: Layout, metric: MetricSpec | None, points: Indexes) -> Mask:
    shares = points / (len(layout.axis.values) - 1)
    part = (metric and metric.part) or (0.0, 1.0)
    if isinstance(part, str):
        # A coach may have renamed the phases. If they have redrawn them, no segment is that phase.
        phases = list(spec.phases) if len(spec.phases) == len(points) else [s.name for s in layout.segments]
        return np.array([phase == part for phase in phases])[:, None]
    return np.asarray((shares >= part[0]) & (shares <= part[1]))


def _quantity(
    spec: DomainSpec,
    name: str,
    channel: str,
    statistic: Statistic,
    metric: MetricSpec | None,
    min_difference: float,
) -> Quantity:
    words = (channel if statistic == "mean" and not metric else name).replace("_", " ")
    better = metric.better if metric else None
    return Quantity(
        words[0].upper() + words[1:],
        (metric and metric.unit) or _unit(spec.channels[channel].unit, statistic),
        min_difference if min_difference > 0 else 1e-6,
        f"keep {words} {{}} higher",
        f"keep {words} {{}} lower",
        1 if better == "higher" else -1 if better == "lower" else 0,
        near=better.near if isinstance(better, Near) else None,
        subskills=tuple(key for key, part in spec.subskills.items() if name in part.metrics),
        channel=channel,
    )


def _unit(of_channel: str, statistic: Statistic) -> str:
    if statistic == "variation" or not of_channel:
        return ""
    return f"{of_channel}/s" if statistic == "roughness" else of_channel
