"""Raw samples made fit to differentiate: evenly spaced and smoothed alike at every rate."""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import scipy
from scipy.ndimage import uniform_filter1d

from sports.errors import InputError, TooLargeError
from sports.trial import Array, Channels

MIN_RATE = 30  # Hz
WORKING_RATE = 240  # Hz. Filters act alike from here up
MAX_POINTS = 500_000
MIN_FRAMES = 8
MAX_GAP = 0.1  # s
MAX_QUICK_GAP = 0.06  # s, in the hands and the bat. A spline across 0.1 s can miss a tenth of their peak
QUICK = ("wrist", "hand", "bat")
BODY_CUTOFF = 12.0  # Hz
BAT_CUTOFF = 30.0  # Hz. The bat turns several times faster than the body


def longest_step(part: str, frame: float) -> float:
    """Between two samples of a joint or a sensor, for the gap between them to be bridged."""
    return (MAX_QUICK_GAP if any(word in part for word in QUICK) else MAX_GAP) + 1.5 * frame


@dataclass(frozen=True)
class TimeGrid:
    """Even times that cover a recording: its frames, with points between them where the rate is low."""

    time: Array
    rate: float
    per_frame: int

    @classmethod
    def covering(cls, frames: Array) -> "TimeGrid":
        if len(frames) < MIN_FRAMES:
            raise InputError(f"The recording has only {len(frames)} frames. Upload a whole swing.")
        step = float(np.median(np.diff(frames)))
        if step * MIN_RATE > 1.05:
            raise InputError(
                f"The recording has {1 / step:.3g} frames a second, and a swing needs at least {MIN_RATE}. "
                "Export it at its full rate, with time in seconds."
            )
        per_frame = int(np.ceil(0.99 * WORKING_RATE * step))
        span = float(frames[-1] - frames[0])
        if span * per_frame > MAX_POINTS * step:
            raise TooLargeError(
                f"The recording is too long: at its rate the limit is {MAX_POINTS * step / per_frame:.0f} s. "
                "Split it into shorter ones."
            )
        steps = round(span / step) * per_frame
        return cls(np.linspace(frames[0], frames[-1], steps + 1), steps / span, per_frame)

    def low_passed(self, time: Array, signals: Channels) -> Channels:
        """Each joint or sensor on this grid, with short gaps bridged and NaN in longer ones."""
        # Those with the same gaps and cutoff are filtered in one go, which is several times faster.
        alike = defaultdict(list)
        for part, values in signals.items():
            seen = np.isfinite(values).reshape(len(time), -1).all(axis=1)
            breaks = np.flatnonzero(np.diff(time[seen]) > longest_step(part, self.per_frame / self.rate)) + 1
            cutoff = BAT_CUTOFF if part.startswith("bat") else BODY_CUTOFF
            alike[seen.tobytes(), tuple(breaks.tolist()), cutoff].append(part)
        filtered: Channels = {}
        for (pattern, starts, cutoff), parts in alike.items():
            seen = np.frombuffer(pattern, bool)
            values = np.stack([signals[part][seen] for part in parts], axis=1)
            together = self._filtered(time[seen], values, starts, cutoff)
            filtered.update(zip(parts, together.swapaxes(0, 1), strict=True))
        return {part: filtered[part] for part in signals}

    def _filtered(self, time: Array, values: Array, breaks: tuple[int, ...], cutoff: float) -> Array:
        result, slack = np.full((len(self.time), *values.shape[1:]), np.nan), 0.5 / self.rate
        for when, stretch in zip(np.split(time, breaks), np.split(values, breaks), strict=True):
            if len(when) < MIN_FRAMES:
                continue
            inside = slice(*np.searchsorted(self.time, [when[0] - slack, when[-1] + slack]))
            if inside.start == inside.stop:
                continue
            even = scipy.interpolate.CubicSpline(when, stretch)(self.time[inside])
            padding = min(len(even) - 1, round(2 * self.rate / cutoff))
            result[inside] = scipy.signal.filtfilt(
                *_butterworth(cutoff / self.rate), even, axis=0, padlen=padding
            )
        return result

    def slope(self, values: Array) -> Array:
        return np.asarray(np.gradient(values, axis=0) * self.rate)

    def moving_mean(self, values: Array, seconds: float) -> Array:
        """Of the samples that were seen."""
        width = 2 * round(seconds * self.rate / 2) + 1
        total = uniform_filter1d(np.nan_to_num(values), width, axis=0, mode="constant")
        share = uniform_filter1d(np.isfinite(values).astype(float), width, axis=0, mode="constant")
        return np.asarray(total / np.where(share > 0.5 / width, share, np.nan))


@lru_cache(maxsize=16)
def _butterworth(share_of_rate: float) -> tuple[Array, Array]:
    numerator, denominator = scipy.signal.butter(2, share_of_rate, fs=1)
    return numerator, denominator
