"""Loggers disagree on which way is positive. A course has one way, so that its laps compare."""

import numpy as np

from sports.racing.laps.course import CORNERING, CURVATURE, SIDEWAYS
from sports.signals import correlation
from sports.trial import Channels

# Lines and glances differ so much between drivers that they alone must mirror this well to be flipped.
MIRRORED = 0.8


def flipped(lap: Channels, reference: Channels) -> list[str]:
    """The lap's channels that are signed the other way than the reference, which lies on the same points."""
    bend = next((reference[name] for name in (*CORNERING, CURVATURE) if name in reference), None)
    agreement = {}
    for name in (name for name in CORNERING if name in lap):
        known = reference.get(name, bend)
        # With nothing to hold it against, the way that the circuit turns on the whole is positive.
        turn = lap[name] if name == "steering" else lap[name] / np.maximum(lap["speed"], 1) ** 2
        agreement[name] = float(np.nansum(turn)) if known is None else correlation(lap[name], known)
    habit = -MIRRORED if agreement and max(agreement.values()) < 0 else MIRRORED
    for name in (name for name in SIDEWAYS if name in lap):
        agreement[name] = habit + (correlation(lap[name], reference[name]) if name in reference else 0)
    return [name for name, value in agreement.items() if value < 0]
