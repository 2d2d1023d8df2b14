"""A few numbers by which a trial's other exports can be picked out from thousands of similar trials."""

from collections.abc import Sequence

import numpy as np

from sports.spec import TIME, DomainSpec
from sports.statistics import seen
from sports.trial import Array, Channels

_TERMS, _POINTS = 16, 256
_WAVES = np.sin(np.outer(np.arange(1, _TERMS + 1), np.linspace(0, np.pi, _POINTS))) / _POINTS


def fingerprint(spec: DomainSpec, samples: Channels) -> bytes:
    """The slowest sine terms of the first channel over time. Rounding, resampling and a sample more or less
    at either end hardly change them, and no layout does."""
    series = next(filter(None, (seen(samples, name) for name in spec.modelled_channels)), None)
    moments = np.linspace(0, samples[TIME][-1], _POINTS)
    values = np.interp(moments, series.time, series.values) if series else np.zeros(_POINTS)
    return (_WAVES @ values).astype("<f4").tobytes()


def distances(own: bytes, others: Sequence[bytes]) -> Array:
    terms = np.frombuffer(b"".join(others), "<f4").reshape(-1, _TERMS)
    return np.asarray(np.abs(terms - np.frombuffer(own, "<f4")).sum(axis=1), np.float64)
