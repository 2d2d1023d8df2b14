"""One outing's losses and faults, with the names that are needed to speak of them."""

from functools import cached_property
from typing import Any

import numpy as np

from assessment.debrief.answers import SegmentReview
from assessment.debrief.causes import Fault, choose, find_faults
from assessment.debrief.losses import find_losses
from assessment.debrief.words import spoken
from assessment.reference import Selection, everyones, slower
from sports.facts import DECIMALS, average
from sports.layout import Layout
from sports.phrases import paired, phrases
from sports.spec import TIME, DomainSpec
from sports.trial import Array

_REFERENCES = {"expert": "the expert", "best": "your best", "other": "the reference"}


class Review:
    def __init__(self, spec: DomainSpec, layout: Layout, selection: Selection) -> None:
        self.spec, self.layout, self.selection = spec, layout, selection
        self.losses = find_losses(spec, layout, selection)
        # That a best trial was quicker for no reason that recurs cannot be told from its sensors' noise.
        self.faults = [
            f for f in find_faults(self.losses) if f.cause is not None or selection.against != "best"
        ]
        self.names = [segment.name for segment in layout.segments]
        self.spoken = [spoken(spec, name) for name in self.names]
        self.keys = list(self.losses.costs.facts.quantities)
        self.quantities = list(self.losses.costs.facts.quantities.values())
        self.reference = _REFERENCES[selection.against]

    @cached_property
    def focus(self) -> list[Fault]:
        return choose(self.losses, self.faults)

    @cached_property
    def unexplained_gap(self) -> float:
        """The share by which an outing in undeclared conditions is slower than other people's.

        It may be skill or it may be the day, and only the conditions would tell which.
        """
        selection = self.selection
        named = {name for name, condition in self.spec.conditions.items() if condition.values}
        if selection.against == "best" or not named or named & selection.outing[-1].conditions.keys():
            return 0
        return slower(self.spec, selection.used, everyones(selection.reference))

    def segments(self) -> list[SegmentReview]:
        losses, quantities = self.losses, self.losses.costs.facts.quantities
        spreads, cost_spreads = _deviations(losses.values), _deviations(losses.costs.shown[losses.used])
        clear = losses.differs & (np.abs(losses.own - losses.reference) >= [q.least for q in self.quantities])
        if losses.costs.timed and TIME in quantities:
            clear[:, self.keys.index(TIME)] = losses.shown.clear
        faulty = {fault.segment for fault in self.faults}
        reviews = []
        for index, facts in enumerate(paired(quantities, losses.own, losses.reference)):
            segment = self.layout.segments[index]
            for name, spread, differs in zip(quantities, spreads[index], clear[index].tolist(), strict=True):
                if fact := facts.get(name):
                    fact.spread, fact.clear = spread, differs
            reviews.append(
                SegmentReview(
                    name=segment.name,
                    start=segment.start,
                    end=segment.end,
                    loss=losses.shown.at(index),
                    clear=losses.shown.clear[index],
                    spread=cost_spreads[index],
                    facts=facts,
                    differences=phrases(
                        self.spec, quantities, facts, index in faulty, self.reference, self._costly(index)
                    ),
                )
            )
        return reviews

    def _costly(self, segment: int) -> list[str] | None:
        """The facts whose difference the regression counts as a loss. None where a clock judges instead."""
        losses = self.losses
        if (regression := losses.costs.regression) is None:
            return None
        own, other = (
            regression.fact_costs(losses.costs.facts, side[segment])
            for side in (losses.own, losses.reference)
        )
        return [key for key, dearer in zip(self.keys, own > other, strict=True) if dearer]

    def cause(self, fault: Fault) -> str | None:
        return None if fault.cause is None else self.keys[fault.cause]

    def change(self, segment: int, quantity: int) -> float:
        return float(self.losses.reference[segment, quantity] - self.losses.own[segment, quantity])

    def improvement(self, segment: int, quantity: int) -> float:
        """How much better the reference clearly is, where 1 is the least worth a word."""
        losses, kind = self.losses, self.quantities[quantity]
        gain = kind.improvement(losses.own[segment, quantity], losses.reference[segment, quantity])
        return float(gain / kind.least) if losses.differs[segment, quantity] else 0.0


def _deviations(values: Array) -> Any:
    """Along the first axis, as lists, with None where fewer than two values are known."""
    count = np.isfinite(values).sum(0)
    squares = np.nansum((values - average(values)) ** 2, 0)
    deviations = np.sqrt(squares / np.maximum(count - 1, 1)).round(DECIMALS).astype(object)
    deviations[count < 2] = None
    return deviations.tolist()
