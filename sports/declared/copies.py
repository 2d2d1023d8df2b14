"""Whether two aligned trials are one, knowing nothing of the sport but its channels."""

import numpy as np

from sports.spec import TIME
from sports.trial import Channels

COPY_TOLERANCE = 1e-4  # of a channel's range: rounding on export, far below what anyone can repeat


def same_trial(first: Channels, second: Channels) -> bool:
    """Whether every channel that both hold agrees at every point that both saw."""
    agreeing = set()
    for name in first.keys() & second.keys():
        seen = np.isfinite(first[name]) & np.isfinite(second[name])
        if not seen.any():
            continue
        one, other = first[name][seen], second[name][seen]
        if not np.allclose(one, other, rtol=1e-6, atol=COPY_TOLERANCE * np.ptp(one)):
            return False
        agreeing.add(name)
    return bool(agreeing - {TIME})
