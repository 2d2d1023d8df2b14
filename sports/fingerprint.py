"""A few numbers by which a trial's other exports can be picked out from thousands of similar trials."""

from collections.abc import Sequence

import numpy as np

from sports.spec import TIME, DomainSpec
from sports.statistics import seen
from sports.trial import Array, Channels

_TERMS, _POINTS = 24, 512


def fingerprint(spec: DomainSpec, samples: Channels) -> bytes:
    """The start of the first channel's amplitude spectrum. Rounding, resampling and a slightly earlier or
    later cut hardly change it, and no layout does."""
    series = next(filter(None, (seen(samples, name) for name in spec.modelled_channels)), None)
    moments = np.linspace(0, samples[TIME][-1], _POINTS)
    values = np.interp(moments, series.time, series.values) if series else np.zeros(_POINTS)
    return (np.abs(np.fft.rfft(values)[:_TERMS]) / _POINTS).astype("<f4").tobytes()


def distances(own: bytes, others: Sequence[bytes]) -> Array:
    """As shares of the trial's own size."""
    ours = np.frombuffer(own, "<f4").astype(np.float64)
    theirs = np.frombuffer(b"".join(others), "<f4").reshape(-1, _TERMS)
    return np.asarray(np.abs(theirs - ours).sum(axis=1) / (ours.sum() or 1.0))
