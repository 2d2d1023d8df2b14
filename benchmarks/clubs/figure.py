"""One measured figure, and what is required of it."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf, isfinite

import numpy as np

from assessment.answers import Estimate


@dataclass(frozen=True)
class Figure:
    title: str
    value: float
    least: float = -inf
    most: float = inf
    decimals: int = 2

    @property
    def target(self) -> str:
        if isfinite(self.least) and isfinite(self.most):
            return f"{self.least:g} to {self.most:g}"
        return f"≥ {self.least:g}" if isfinite(self.least) else f"≤ {self.most:g}" * isfinite(self.most)

    @property
    def missed(self) -> bool:
        return bool(self.target) and not self.least <= round(self.value, self.decimals) <= self.most


def covered(intervals: Iterable[Estimate], truths: Iterable[float]) -> float:
    return float(np.mean([i.low <= truth <= i.high for i, truth in zip(intervals, truths, strict=True)]))


def width(intervals: Iterable[Estimate]) -> float:
    return float(np.median([interval.high - interval.low for interval in intervals]))
