"""One outing's losses and faults, and what a coach would say of each."""

from functools import cached_property
from math import isnan
from typing import Any

import numpy as np

from assessment.answers import Estimate
from assessment.debrief.answers import SegmentReview
from assessment.debrief.causes import Fault, choose, find_faults
from assessment.debrief.losses import find_losses
from assessment.debrief.selection import Selection
from assessment.debrief.words import amount, listed, sentence
from sports.facts import DECIMALS, average, paired, phrases, written
from sports.layout import Layout
from sports.spec import DomainSpec
from sports.trial import Array

_REFERENCES = {"expert": "the expert", "best": "your best", "other": "the reference"}


class Review:
    def __init__(self, spec: DomainSpec, layout: Layout, selection: Selection) -> None:
        self.spec, self.layout, self.selection = spec, layout, selection
        self.losses = find_losses(spec, layout, selection)
        self.faults = find_faults(self.losses, layout.closed and spec.preset is not None)
        self.names = [segment.name for segment in layout.segments]
        self.keys, self.quantities = (
            list(self.losses.facts.quantities),
            list(self.losses.facts.quantities.values()),
        )
        self.reference = _REFERENCES[selection.against]

    @cached_property
    def focus(self) -> list[Fault]:
        return choose(self.losses, self.faults)

    def loss(self, segment: int) -> Estimate | None:
        losses = self.losses
        return estimate(losses.value[segment], losses.low[segment], losses.high[segment])

    def segments(self) -> list[SegmentReview]:
        losses, quantities = self.losses, self.losses.facts.quantities
        spreads, cost_spreads = _deviations(losses.used), _deviations(losses.costs)
        rows = zip(
            losses.own.mean.tolist(), losses.reference.tolist(), spreads, losses.differs.tolist(), strict=True
        )
        reviews = []
        for index, (own, reference, spread, differs) in enumerate(rows):
            facts = paired(quantities, own, reference)
            for name, deviation, clear in zip(quantities, spread, differs, strict=True):
                if fact := facts.get(name):
                    fact.spread, fact.clear = deviation, clear
            better = bool(losses.value[index] > 0)
            reviews.append(
                SegmentReview(
                    **dict(self.layout.segments[index]),
                    loss=self.loss(index),
                    clear=losses.clear[index],
                    spread=cost_spreads[index],
                    facts=facts,
                    differences=phrases(self.spec, quantities, facts, better, self.reference),
                )
            )
        return reviews

    def cause(self, fault: Fault) -> str | None:
        return None if fault.cause is None else self.keys[fault.cause]

    def change(self, segment: int, quantity: int) -> float:
        return float(self.losses.reference[segment, quantity] - self.losses.own.mean[segment, quantity])

    def advice(self, fault: Fault) -> str:
        origin = self.names[fault.origin]
        if fault.cause is None:
            return f"Overlay {origin} on {self.reference} to see what differs: no one cause stands out."
        companion = self.quantities[fault.cause].companion
        steps = [fault.cause]
        if companion in self.keys and self.is_worse(fault.origin, other := self.keys.index(companion)):
            steps.append(other)
        steps.sort(key=lambda step: not self.quantities[step].place)
        orders = [self.quantities[step].order(self.spec, self.change(fault.origin, step)) for step in steps]
        if len(orders) > 1 and (verb := orders[0].split()[0] + " ") and orders[1].startswith(verb):
            orders[1] = orders[1].removeprefix(verb)
        return sentence(("" if fault.origin == fault.segment else f"at {origin}, ") + listed(orders))

    def why(self, fault: Fault) -> str:
        spec, value = self.spec, self.losses.value
        where = [f"{amount(spec, value[segment])} at {self.names[segment]}" for segment in fault.affected]
        cost = "you lose" if self.losses.timed else "that goes with losing about"
        said = [f"{cost} {listed(where)} to {self.reference}"]
        if fault.cause is not None:
            said.insert(0, self.stated(fault.origin, fault.cause))
        if fault.affected != [fault.origin]:
            said.append(f"a poor exit from {self.names[fault.origin]} costs time until you next slow down")
        elif fault.personal and self.selection.against != "best":
            said.append(f"that is more than your pace in the other {spec.display.segment}s explains")
        return " ".join(map(sentence, said))

    def stated(self, segment: int, index: int) -> str:
        """Such as "brake point is 2412 m, against 2431 m for the expert"."""
        quantity = self.quantities[index]
        own, reference = (
            written(self.spec, side[segment, index], quantity.unit, quantity.least, quantity.shown)
            for side in (self.losses.own.mean, self.losses.reference)
        )
        return f"{quantity.label}: {own}, against {reference} for {self.reference}"

    def is_worse(self, segment: int, index: int) -> bool:
        quantity, losses = self.quantities[index], self.losses
        gain = quantity.improvement(losses.own.mean[segment, index], losses.reference[segment, index])
        return bool(losses.differs[segment, index] and gain >= quantity.least)


def estimate(value: float, low: float, high: float) -> Estimate | None:
    if isnan(value + low + high):
        return None
    return Estimate(value=round(value, DECIMALS), low=round(low, DECIMALS), high=round(high, DECIMALS))


def _deviations(values: Array) -> Any:
    """Along the first axis, as lists, with None where fewer than two values are known."""
    count = np.isfinite(values).sum(0)
    squares = np.nansum((values - average(values)) ** 2, 0)
    return np.where(
        count > 1, np.sqrt(squares / np.maximum(count - 1, 1)).round(DECIMALS).astype(object), None
    ).tolist()
